//! Aggregates over joins across servers, which the large table's source starts on.

use crate::oracle::{add_servers, compare, place};
use crate::rig::{Client, Gateway, Source};

/// Some facts have no kind, and some kinds have no facts or come twice.
const PORTABLE: &str = "
    CREATE TABLE facts (id integer, kind integer, shop integer, amount numeric(8,2), units integer, word text, day date);
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12000)
    INSERT INTO facts SELECT i, nullif(i % 7, 6), i % 3, nullif(i % 5, 0) / 4.0, nullif(i % 7, 1), 'w' || (i % 4), '2020-01-01' FROM n;
    CREATE TABLE kinds (id integer, name text, price numeric(6,1));
    INSERT INTO kinds VALUES (0, 'a', 1.5), (1, 'b', NULL), (2, 'a', 3), (2, 'c', -1), (9, 'z', 2), (NULL, NULL, 7);
    CREATE TABLE shops (id integer, town text);
    INSERT INTO shops VALUES (0, 'x'), (1, 'x'), (5, 'y');
    ANALYZE";

const JOINS: [&str; 9] = [
    "facts f JOIN kinds k ON k.id = f.kind",
    "facts f LEFT JOIN kinds k ON k.id = f.kind * 2",
    "kinds k LEFT JOIN facts f ON k.id = f.kind AND f.shop < k.price",
    "kinds k LEFT JOIN (SELECT kind, shop, coalesce(amount, 0) AS amount, 1 AS units, word FROM facts) f ON k.id = f.kind",
    "facts f JOIN kinds k ON k.id < f.kind JOIN shops s ON s.id = f.shop",
    "shops s LEFT JOIN (facts f JOIN kinds k ON k.id = f.kind) ON s.id = f.shop",
    "facts f JOIN kinds k ON k.id = f.kind WHERE NOT EXISTS (SELECT FROM shops s WHERE s.id = f.shop)",
    "facts f JOIN kinds k ON k.id = f.kind WHERE f.shop IN (SELECT id FROM shops) OR k.price > 2",
    "facts f JOIN kinds k ON k.id = f.kind WHERE k.name = 'none'",
];
const CALLS: [&str; 7] = [
    "count(*), count(f.amount), count(k.price), sum(1)",
    "sum(f.amount), sum(f.units), avg(f.amount), avg(f.units)",
    "min(f.word), max(f.amount), min(k.name), bool_and(f.units > 0), max(coalesce(f.units, 99))",
    "sum(f.amount * k.price), sum(k.id), avg(k.price), sum(coalesce(f.amount, 1))",
    "count(DISTINCT f.shop), sum(DISTINCT f.amount), count(DISTINCT k.name), count(*)",
    "count(*) FILTER (WHERE f.shop = 1), sum(f.amount) FILTER (WHERE k.price > 0), count(f.units) FILTER (WHERE k.id = 0)",
    // It divides by zero in rows that the join drops.
    "sum(60 / (f.kind - 5)) FILTER (WHERE k.id = f.kind)",
];

/// How many rows came from the sources.
async fn sent(client: &Client, query: &str) -> usize {
    let plan = client.run(&format!("EXPLAIN ANALYZE {query}")).await;
    plan.split("work: rows=").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

#[tokio::test]
async fn a_source_sends_one_row_for_each_group_and_the_answer_is_the_same() {
    let (source, (gateway, _)) = (Source::new(PORTABLE).await, Gateway::new().await);
    add_servers(&gateway, &source).await;
    let client = place(&gateway, ("apart", &[("one", "facts"), ("two", "kinds"), ("three", "shops")])).await;
    let mut queries = Vec::new();
    for (from, calls) in JOINS.iter().flat_map(|from| CALLS.map(|calls| (from, calls))) {
        queries.push(format!("SELECT {calls} FROM {from}"));
        queries.push(format!("SELECT k.name, f.shop % 2, {calls} FROM {from} GROUP BY 1, 2 ORDER BY 1, 2"));
        if !from.contains("coalesce") {
            assert!(sent(&client, &queries[queries.len() - 1]).await < 1500, "{}", queries[queries.len() - 1]);
        }
    }
    for test in ["IN (SELECT kind FROM facts)", "NOT IN (SELECT kind FROM facts WHERE kind > 0)"] {
        queries.push(format!("SELECT name FROM kinds WHERE id {test} ORDER BY 1"));
        assert!(sent(&client, &queries[queries.len() - 1]).await < 20, "{test}");
    }
    let from = JOINS[0];
    queries.extend([
        format!("SELECT DISTINCT k.name, f.word FROM {from} ORDER BY 1, 2"),
        format!("SELECT k.name, sum(f.units::float8), avg(f.units::float8) FROM {from} GROUP BY ROLLUP (1) ORDER BY 1"),
        format!("SELECT md5(string_agg(f.word, '' ORDER BY f.id, k.name)), stddev(f.units), count(*) FROM {from}"),
        format!("SELECT s.id, (SELECT sum(f.amount) FROM {from} WHERE f.shop > s.id) FROM shops s ORDER BY 1"),
        "SELECT count(*), max(k.name) FROM kinds k, facts f WHERE f.word = 'none'".to_owned(),
        "SELECT count(*), sum(f.units) FROM kinds k FULL JOIN facts f ON k.id = f.kind".to_owned(),
    ]);
    compare(&client, &source.admin, &queries, false).await;
}

#[tokio::test]
async fn a_summary_that_is_mentioned_twice_is_read_once() {
    let (source, (gateway, _)) = (Source::new(PORTABLE).await, Gateway::new().await);
    add_servers(&gateway, &source).await;
    let client = place(&gateway, ("apart", &[("one", "facts"), ("two", "kinds")])).await;
    let query = |how: &str, shown: &str| {
        format!(
            "WITH totals AS {how} (SELECT kind, sum(amount) AS total FROM facts GROUP BY kind)
             SELECT name, {shown} FROM totals JOIN kinds ON id = kind WHERE total < (SELECT max(total) FROM totals) + 1 ORDER BY 1, 2"
        )
    };
    // Only a source can compute the last.
    for (query, runs) in
        [(query("", "total"), 1), (query("NOT MATERIALIZED", "total"), 2), (query("", "total::money"), 2)]
    {
        let plan = client.run(&format!("EXPLAIN ANALYZE {query}")).await;
        assert_eq!(plan.matches("statements=1").count(), runs + 1, "{plan}");
        compare(&client, &source.admin, &[query], false).await;
    }
    let once = "WITH facts AS (SELECT kind, 60 / (max(kind) - 5) FROM facts GROUP BY kind)
                SELECT * FROM facts JOIN kinds ON id = kind WHERE kind = 1";
    compare(&client, &source.admin, &[once.to_owned()], false).await;
}
