//! Wherever a query runs, it answers as one PostgreSQL database that holds all the tables.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio_postgres::types::{FromSql, Type};

use crate::oracle::{Layout, compare, library};
use crate::rig::{Client, Gateway, Source, project_file};

/// A value in binary form, whatever its type.
#[derive(Debug, PartialEq)]
pub struct Binary(pub Option<Vec<u8>>);

impl FromSql<'_> for Binary {
    fn from_sql(_: &Type, bytes: &[u8]) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self(Some(bytes.to_vec())))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self(None))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

async fn binary_rows(client: &Client, query: &str) -> Vec<Vec<Binary>> {
    let rows = client.query(query, &[]).await.expect(query);
    rows.iter().map(|row| (0..row.len()).map(|index| row.get(index)).collect()).collect()
}

/// One query a line. One that PostgreSQL must reject as it reads it ends in `-- invalid`.
pub fn cases(name: &str) -> Vec<String> {
    let text = project_file(&format!("tests/cases/{name}.sql"));
    let cases: Vec<_> =
        text.lines().filter(|line| !line.is_empty() && !line.starts_with("--")).map(str::to_owned).collect();
    assert!(!cases.is_empty());
    cases
}

/// Those of every file in `engine`.
fn engine_cases() -> Vec<String> {
    let files = std::fs::read_dir("tests/cases/engine").unwrap().map(|file| file.unwrap().path());
    files.flat_map(|path| cases(&format!("engine/{}", path.file_stem().unwrap().display()))).collect()
}

#[tokio::test]
async fn relayed() {
    let (_gateway, client, oracle) = library(Layout::OneServer).await;
    compare(&client, &oracle, &[cases("tables"), engine_cases(), cases("relay_only")].concat(), false).await;
}

#[tokio::test]
async fn across_two_servers() {
    let (_gateway, client, oracle) = library(Layout::Split).await;
    compare(&client, &oracle, &cases("tables"), false).await;
}

#[tokio::test]
async fn across_postgres_and_sqlite() {
    let (_gateway, client, oracle) = library(Layout::PostgresAndSqlite).await;
    compare(&client, &oracle, &cases("tables"), false).await;
}

#[tokio::test]
async fn in_sqlite() {
    let (_gateway, client, oracle) = library(Layout::Sqlite).await;
    compare(&client, &oracle, &cases("tables"), false).await;
}

#[tokio::test]
async fn with_nothing_pushed_down() {
    let (_gateway, client, oracle) = library(Layout::NoPushdown).await;
    compare(&client, &oracle, &[cases("tables"), engine_cases()].concat(), false).await;
    compare(&client, &oracle, &cases("relay_only"), true).await;
}

mod planner {
    use super::{Layout, cases, compare, library};

    async fn check(layout: Layout) {
        let (_gateway, client, oracle) = library(layout).await;
        compare(&client, &oracle, &cases("planner"), false).await;
    }

    #[tokio::test]
    async fn relayed() {
        check(Layout::OneServer).await;
    }

    #[tokio::test]
    async fn across_two_servers() {
        check(Layout::Split).await;
    }

    #[tokio::test]
    async fn across_postgres_and_sqlite() {
        check(Layout::PostgresAndSqlite).await;
    }

    #[tokio::test]
    async fn in_sqlite() {
        check(Layout::Sqlite).await;
    }

    #[tokio::test]
    async fn with_nothing_pushed_down() {
        check(Layout::NoPushdown).await;
    }
}

#[tokio::test]
async fn binary_results_have_postgres_bytes() {
    for layout in [Layout::OneServer, Layout::NoPushdown] {
        let (_gateway, client, oracle) = library(layout).await;
        for table in
            ["books", "loans", "numbers", "moments", "words", "(SELECT id, doc, state, key, raw FROM others) o"]
        {
            let query = format!("SELECT * FROM {table} ORDER BY id");
            assert_eq!(binary_rows(&client, &query).await, binary_rows(&oracle, &query).await, "{query}");
        }
    }
}

#[tokio::test]
async fn a_database_collation_orders_its_columns() {
    let script = "CREATE TABLE t (v text); INSERT INTO t VALUES ('b'), ('A'), ('é'), ('a b'), ('ab'), ('Z'), ('_c')";
    let (gateway, client) = Gateway::new().await;
    for (name, options) in [("libc", "LOCALE 'en_US.UTF-8'"), ("icu", "LOCALE_PROVIDER icu ICU_LOCALE 'sv'")] {
        let source = Source::with_options(options, script).await;
        gateway.attach(name, &source, ", PUSHDOWN 'N'").await;
        client.run(&format!("SET search_path = {name}")).await;
        compare(&client, &source.admin, &["SELECT v, upper(v), v < 'b' FROM t ORDER BY v".to_owned()], false).await;
    }
    client.fails("SELECT * FROM libc.t a, icu.t b WHERE a.v < b.v").await.is("42P22", &["COLLATE"]);
}

fn random_filter(random: &mut StdRng, depth: u32) -> String {
    const COLUMNS: [(&str, &[&str]); 5] = [
        ("pages", &["0", "96", "320", "-1", "320.0", "320.5", "3000000000", "NULL"]),
        ("price", &["0", "7.5", "12.99", "12.991", "0.3", "-2.5", "'NaN'", "NULL"]),
        ("title", &["''", "'Salt'", "'salt'", "'Salt '", "'It''s 100% \\ true'", "'Ørn'", "NULL"]),
        ("rating", &["0", "4.5", "0.1", "'NaN'", "-1"]),
        ("published", &["'2001-02-28'", "'2020-02-29'", "'infinity'"]),
    ];
    if depth > 0 && random.random_bool(0.6) {
        let (left, right) = (random_filter(random, depth - 1), random_filter(random, depth - 1));
        return format!(
            "{}({left} {} {right})",
            ["", "", "NOT "].choose(random).unwrap(),
            ["AND", "OR"].choose(random).unwrap()
        );
    }
    let (column, values) = COLUMNS.choose(random).unwrap();
    let (a, b) = (values.choose(random).unwrap(), values.choose(random).unwrap());
    match random.random_range(0..10) {
        0 => format!("{column} IS NULL"),
        1 => format!("{column} IN ({a}, {b}, {a}, {b}, {b})"),
        2 => format!("{column} NOT IN ({a}, {b})"),
        3 => format!("{column} BETWEEN {a} AND {b}"),
        4 => format!("{column} IS DISTINCT FROM {a}"),
        5 => format!("{a} < {column}"),
        _ => format!("{column} {} {a}", ["=", "<>", "<", "<=", ">", ">="].choose(random).unwrap()),
    }
}

#[tokio::test]
async fn pushing_a_filter_down_never_changes_the_rows() {
    let mut random = StdRng::seed_from_u64(1);
    let query = |_| format!("SELECT id FROM books, (VALUES (1)) v WHERE {} ORDER BY id", random_filter(&mut random, 2));
    let queries: Vec<_> = (0..150).map(query).collect();
    let (_gateway, client, oracle) = library(Layout::Sqlite).await;
    compare(&client, &oracle, &queries, false).await;
    // A table on a second server keeps the query off the relay.
    let (_gateway, client, oracle) = library(Layout::Split).await;
    let queries: Vec<_> =
        queries.iter().map(|query| query.replace("(VALUES (1)) v", "(SELECT 1 FROM authors LIMIT 1) v")).collect();
    compare(&client, &oracle, &queries, false).await;
}

#[tokio::test]
async fn numeric_arithmetic_is_exact() {
    let mut random = StdRng::seed_from_u64(2);
    let mut number = || {
        let sign = if random.random() { "-" } else { "" };
        let mut digits = |most| {
            (0..random.random_range(0..most))
                .map(|_| *b"0001599".choose(&mut random).unwrap() as char)
                .collect::<String>()
        };
        format!("({sign}0{}.{})", digits(24), digits(22))
    };
    let query = |_| {
        let (a, b) = (number(), number());
        format!(
            "SELECT {a} + {b}, {a} - {b}, {a} * {b}, {a} / {b}, {a} % {b}, {a} < {b}, round({a}, 3), {a}::float8, {b}::float4::numeric"
        )
    };
    let queries: Vec<_> = (0..300).map(query).collect();
    let ((_gateway, client), source) = (Gateway::new().await, Source::new("").await);
    compare(&client, &source.admin, &queries, false).await;
}

/// Each input is empty, small, wide, or pauses midway. The LIMIT is never reached, but makes joins run in rounds.
#[tokio::test]
async fn joins_answer_alike_whichever_side_streams_and_however_it_is_cut() {
    let script = "
        CREATE TABLE nothing (k int, v text);
        CREATE TABLE few AS SELECT nullif(n % 5, 3) AS k, n::text AS v FROM generate_series(1, 7) n;
        CREATE TABLE wide AS SELECT n * 2 AS k, repeat(n::text, 300000) AS v FROM generate_series(0, 5) n;
        ANALYZE;
        CREATE VIEW pausing AS WITH all_rows AS MATERIALIZED (
            SELECT nullif(n % 400, 2) AS k, lpad(n::text, 30) AS v FROM generate_series(1, 400) n
            UNION ALL SELECT n, 'late' FROM pg_sleep(0.06), generate_series(0, 9) n) TABLE all_rows";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("one", &source, ", PUSHDOWN 'N'").await;
    gateway.attach("two", &source, ", PUSHDOWN 'N'").await;
    let mut random = StdRng::seed_from_u64(4);
    let mut pick = |choices: &[&'static str]| *choices.choose(&mut random).unwrap();
    for _ in 0..120 {
        let kinds = ["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"];
        let (any, narrow) =
            (["nothing", "few", "wide", "pausing", "pausing"], ["nothing", "few", "few", "few", "pausing"]);
        let [a, b, c, d] =
            [any, narrow, any, narrow].map(|tables| format!("{}.{}", pick(&["one", "two"]), pick(&tables)));
        let (first, second) = (pick(&kinds), pick(&kinds));
        let unequal = first != "FULL JOIN" && !(a.ends_with("pausing") && b.ends_with("pausing"));
        let on = if unequal {
            pick(&["a.k = b.k", "a.k = b.k AND a.v < b.v", "a.k > b.k + 390 OR a.k < b.k"])
        } else {
            "a.k = b.k"
        };
        let test = pick(&[
            "true",
            "a.k IN (SELECT k FROM D)",
            "a.k NOT IN (SELECT k FROM D)",
            "NOT EXISTS (SELECT FROM D d WHERE d.k = b.k)",
        ]);
        let query = format!(
            "SELECT count(*), sum(x), sum(y), sum(z), count(x), count(y), count(z), sum(n) FROM (
                SELECT a.k AS x, b.k AS y, c.k AS z, length(a.v) + length(b.v) AS n
                FROM {c} c {second} ({a} a {first} {b} b ON {on}) ON c.k = b.k WHERE {} LIMIT 1000000) j",
            test.replace('D', &d)
        );
        let local = query.replace("one.", "").replace("two.", "");
        let (got, wanted) = tokio::join!(client.run(&query), source.admin.run(&local));
        assert_eq!(got, wanted, "{query}");
    }
}
