//! Subscriptions that compute columns and filter rows.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{FILLED, Kind, Pair, TABLE, for_each_flavor, for_each_target, sorted};
use crate::rig::{Flavor, Mysql};

for_each_target!(changes_and_refreshes_give_what_the_source_computes);

for_each_flavor!(a_binary_log_has_all_that_a_filter_needs);

const FULL: &str = "; ALTER TABLE t REPLICA IDENTITY FULL";
const LONG: &str = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i)";

fn subscription(into: &str, query: &str) -> String {
    format!("CREATE SUBSCRIPTION t ON QUEUE q INTO {into} AS {query}")
}

async fn changes_and_refreshes_give_what_the_source_computes(kind: Kind) {
    let target = "CREATE TABLE t (id int PRIMARY KEY, share bigint, label text, doc text)";
    let pair = Pair::of(kind, &[FILLED, FULL].concat(), target).await;
    let query = |table: &str| {
        format!(
            r"SELECT o.id, 1000 / n AS share, upper(left(doc, 3)) || E'\'' || n % 7 AS label, doc FROM {table} o
              WHERE n <> 0 AND coalesce(length(doc), 0) <> 2"
        )
    };
    pair.admin.run(&subscription("dst.t", &query("src.t"))).await;
    let mut random = StdRng::seed_from_u64(10);
    for round in 0..4 {
        for _ in 0..40 {
            let (id, other, n) = (random.random_range(0..30), random.random_range(-9..30), random.random_range(-2..3));
            let doc = ["NULL", "'ab'", "'größe'", LONG][random.random_range(0..4)];
            let change = match random.random_range(0..5) {
                0 => format!("INSERT INTO t VALUES ({id}, {n}, {doc}) ON CONFLICT DO NOTHING"),
                1 => format!("DELETE FROM t WHERE id = {id}"),
                2 => format!("UPDATE t SET id = {other} WHERE id = {id} AND {other} NOT IN (SELECT id FROM t)"),
                3 => format!("UPDATE t SET doc = {doc} WHERE id % 5 = {n}"),
                _ => format!("UPDATE t SET n = {n} WHERE id BETWEEN {other} AND {id}"),
            };
            pair.source.run(&change).await;
        }
        if round == 2 {
            pair.admin.run("REFRESH SUBSCRIPTION t").await;
        }
        assert_eq!(pair.settled("t").await, sorted(&pair.source.run(&query("t")).await), "round {round}");
    }
    assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t; TABLE syscat.exceptions").await, "");
    assert_eq!(pair.refreshes().await, 2);
}

#[tokio::test]
async fn a_key_and_short_values_need_no_old_rows() {
    let pair = Pair::new(&format!("{FILLED}; UPDATE t SET doc = {LONG} WHERE id = 2"), "").await;
    let query = "SELECT 'eu' AS region, id + 1000 AS id, n * 1.19 AS gross, doc FROM src.t WHERE id % 2 = 0 AND id < 7";
    pair.admin.run(&subscription("dst.public.t", query)).await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    let changes = "UPDATE t SET n = 1 WHERE id < 3; DELETE FROM t WHERE id IN (3, 4); UPDATE t SET id = 0 WHERE id = 1;
                   UPDATE t SET id = -1 WHERE id = 6";
    pair.source.run(changes).await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    let rows = pair.target.run("SELECT region, id, gross, length(doc) FROM t ORDER BY id").await;
    assert_eq!((&*rows, pair.refreshes().await), ("eu|1000|1.19|∅\neu|1002|1.19|12800", 1));
    let key = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass";
    assert_eq!(pair.target.run(key).await, "PRIMARY KEY (id)");

    // The row enters the filter, and the log lacks its long value.
    pair.source.run("UPDATE t SET id = 3 WHERE id = 2; UPDATE t SET id = 4 WHERE id = 3").await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    assert_eq!(pair.target.run("SELECT id, length(doc) FROM t WHERE doc > ''").await, "1004|12800");
}

#[tokio::test]
async fn what_could_disagree_is_refused() {
    let source = format!("{TABLE}; ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED");
    let pair = Pair::new(&source, TABLE).await;
    let full = "ALTER TABLE public.t REPLICA IDENTITY FULL";
    for (query, state, mention) in [
        ("id FROM src.t WHERE n > 1", "55000", full),
        ("id, upper(doc) AS doc FROM src.t", "55000", full),
        ("id, random() AS n FROM src.t", "0A000", "volatile function random"),
        ("id, now()::text AS doc FROM src.t", "0A000", "volatile function now"),
        ("id FROM src.t WHERE current_date > '2020-01-01'", "0A000", "volatile"),
        ("id, current_user AS doc FROM src.t", "0A000", "volatile"),
        ("id, current_setting('TimeZone') AS doc FROM src.t", "0A000", "volatile"),
        ("id, age(timestamp '2020-01-01')::text AS doc FROM src.t", "0A000", "volatile"),
        ("id, (SELECT max(n) FROM src.t) AS n FROM src.t", "0A000", "subquery"),
        ("id, sum(n) OVER () AS n FROM src.t", "0A000", "window"),
        ("id, generate_series(1, n) AS n FROM src.t", "0A000", "returns a set"),
        ("id, twice + 1 AS n FROM src.t", "0A000", "generated at the source"),
        ("id, nothing + 1 AS n FROM src.t", "42703", "nothing"),
        ("id, n + 1 FROM src.t", "42703", "?column?"),
        ("id + n AS id FROM src.t", "42P17", "lacks column \"id\""),
        ("id % 2 AS n FROM src.t", "42P17", "lacks column \"id\""),
        ("id FROM src.t WHERE id", "42804", "boolean"),
        ("id FROM src.t WHERE id > $1", "42P02", "$1"),
    ] {
        pair.admin.fails(&subscription("dst.t", &format!("SELECT {query}"))).await.is(state, &[mention]);
    }
}

#[tokio::test]
async fn a_row_that_cannot_be_computed_stops_the_queue_at_its_transaction() {
    let pair = Pair::new(TABLE, TABLE).await;
    pair.admin.run(&subscription("dst.t", "SELECT id, 10 / n AS n FROM src.t")).await;
    pair.admin.run("WAIT FOR QUEUE q; STOP QUEUE q").await;
    for values in ["(1, 1)", "(2, 2), (3, 0)", "(4, 5)"] {
        pair.source.run(&format!("INSERT INTO t VALUES {values}")).await;
    }
    pair.admin.run("START QUEUE q").await;
    pair.is_stopped().await.is("55000", &["subscription \"t\": division by zero", "SKIP TRANSACTION FOR QUEUE q"]);
    assert_eq!(pair.target.run("TABLE t").await, "1|10|∅");
    pair.admin.run("SKIP TRANSACTION FOR QUEUE q").await;
    assert_eq!(pair.settled("t").await, "1|10|∅\n4|2|∅");
    assert_eq!(
        pair.admin.run("SELECT key, outcome, new_row FROM syscat.exceptions ORDER BY key").await,
        r#"(id)=(2)|skipped|{"n": 5, "id": 2}
(id)=(3)|skipped|{"n": 0, "id": 3, "doc": null}"#
    );
    pair.admin.run("REFRESH SUBSCRIPTION t").await;
    pair.is_stopped().await.is("55000", &["its load has failed", "division by zero"]);
}

#[tokio::test]
async fn a_filter_outlasts_a_lapse_of_old_rows_and_a_new_type() {
    let mut pair = Pair::new(&[FILLED, FULL].concat(), TABLE).await;
    pair.admin.run(&subscription("dst.t", "SELECT id, doc FROM src.t WHERE n > 1 AND id < 4")).await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    pair.meanwhile(&format!("ALTER TABLE t REPLICA IDENTITY DEFAULT;; DELETE FROM t WHERE id = 1;{FULL}")).await;
    assert_eq!(pair.settled("t").await, "2|∅|∅\n3|∅|∅");
    pair.source.run("ALTER TABLE t ALTER n TYPE numeric; UPDATE t SET n = 0.5 WHERE id = 2").await;
    pair.is_stopped().await.is("55000", &["column \"n\" has changed"]);
    pair.admin.run("REFRESH SUBSCRIPTION t").await;
    assert_eq!(pair.settled("t").await, "3|∅|∅");
}

#[tokio::test]
async fn expressions_have_the_sources_names_types_and_collations_and_survive_a_dump() {
    let source = r#"CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
        CREATE TABLE t (id int PRIMARY KEY, word text COLLATE "und-x-icu", mood mood, at timestamptz, facts jsonb);
        INSERT INTO t VALUES (1, 'a', 'glad', '2026-01-01 23:30+00', '{"k": [1]}'), (2, 'c', 'glad', NULL, NULL)"#;
    let mut pair = Pair::new(&[source, FULL].concat(), "").await;
    let nickname =
        "CREATE FOREIGN TABLE own (id int, name text OPTIONS (column_name 'word'), mood text, at timestamptz,
                    facts jsonb) SERVER src OPTIONS (table_name 't')";
    pair.admin.run(&nickname.replace(" mood text,", "")).await;
    let query = "SELECT id, at::date AS day, facts -> 'k' AS k FROM own WHERE name < 'B' -- A comment ends it.";
    pair.admin.run(&format!("SET TimeZone = 'Asia/Tokyo'; {}", subscription("dst.public.t", query))).await;
    let moods = "CREATE SUBSCRIPTION m ON QUEUE q INTO dst.public.m AS SELECT id FROM src.t WHERE mood > 'fine'";
    pair.admin.run(&format!("{moods}; ALTER NICKNAME own RENAME TO renamed")).await;
    assert_eq!(pair.settled("t").await, "1|2026-01-01|[1]");

    pair.admin = pair.gateway.move_by_dump().await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    pair.source.run("UPDATE t SET word = 'A', mood = 'sad' WHERE id = 2").await;
    assert_eq!((&*pair.settled("t").await, &*pair.settled("m").await), ("1|2026-01-01|[1]\n2|∅|∅", "1"));
}

#[tokio::test]
async fn xml_is_wrapped_alike_by_a_refresh_and_by_changes() {
    let rows = r#"INSERT INTO t SELECT (SELECT count(*) FROM t) + place, doc FROM unnest(ARRAY[
        '<a>aa</a>', 'あいうえお', E'<?xml version="1.0"?>\n<a x="&lt;"/>', NULL]::xml[]) WITH ORDINALITY d (doc, place)"#;
    let pair = Pair::new(&format!("CREATE TABLE t (id int PRIMARY KEY, doc xml){FULL}; {rows}"), "").await;
    let query = r#"SELECT id, XMLDOCUMENT(XMLQUERY('<root>{$a}</root>' PASSING doc AS "a")) AS doc,
                          XMLELEMENT(NAME e, XMLATTRIBUTES(id % 4 AS n), XMLFOREST(doc AS d)) AS element FROM src.t"#;
    pair.admin.run(&format!("{}; WAIT FOR QUEUE q", subscription("dst.public.t", query))).await;
    pair.source.run(rows).await;
    assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t").await, "");
    let half = async |which| pair.target.run(&format!("SELECT doc, element FROM t WHERE id {which} ORDER BY id")).await;
    assert_eq!(half("<= 4").await, half("> 4").await);
    let wrapped = "<root><a>aa</a></root>|<e n=\"1\"><d><a>aa</a></d></e>\n<root>あいうえお</root>|<e \
     n=\"2\"><d>あいうえお</d></e>";
    assert_eq!(half("<= 2").await, wrapped);
}

#[tokio::test]
async fn an_old_row_needs_only_its_key() {
    for identity in ["", FULL] {
        let pair = Pair::new(&[TABLE, identity].concat(), TABLE).await;
        let create = "CREATE SUBSCRIPTION t ON QUEUE q INTO dst.t OPTIONS (CONFLICT_ACTION 'FORCE')
                      AS SELECT id, 10 / coalesce(n, 0) AS n FROM src.t; WAIT FOR QUEUE q";
        pair.admin.run(create).await;
        pair.source.run("INSERT INTO t VALUES (1, 0)").await;
        pair.is_stopped().await;
        pair.admin.run("SKIP TRANSACTION FOR QUEUE q").await;
        pair.source.run("UPDATE t SET n = 5; INSERT INTO t VALUES (2, 1); DELETE FROM t WHERE id = 2").await;
        assert_eq!(pair.settled("t").await, "1|2|∅");
    }
}

#[tokio::test]
async fn a_row_passes_between_two_filters_of_one_target() {
    let pair = Pair::new(&format!("{TABLE}{FULL}; INSERT INTO t VALUES (1, 1), (2, 20)"), TABLE).await;
    for (name, filter) in [("low", "n < 10"), ("high", "n >= 10")] {
        let query = format!("SELECT id, n, '{name}' AS doc FROM src.t WHERE {filter}");
        pair.admin
            .run(&format!("CREATE SUBSCRIPTION {name} ON QUEUE q INTO dst.t OPTIONS (OWNS '{filter}') AS {query}"))
            .await;
    }
    pair.admin.run("WAIT FOR QUEUE q").await;
    pair.source.run("UPDATE t SET n = 21 - n").await;
    assert_eq!(pair.settled("t").await, "1|20|high\n2|1|low");
}

async fn a_binary_log_has_all_that_a_filter_needs(flavor: Flavor) {
    let source = Mysql::logged(flavor, &format!("{TABLE}; INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'A')")).await;
    let pair = Pair::with(Kind::Postgres, source, TABLE, &[]).await;
    pair.admin.run(&subscription("dst.t", "SELECT id, n * 2 AS n, doc || '!' AS doc FROM src.t WHERE doc = 'a'")).await;
    assert_eq!(pair.settled("t").await, "1|2|a!");
    pair.source.admin.run("UPDATE t SET doc = IF(id = 1, 'b', 'a')").await;
    assert_eq!(pair.settled("t").await, "2|4|a!");
}
