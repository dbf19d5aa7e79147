//! Joins across servers: what is sent each way, and what happens when a source is not as its nicknames say.

use crate::oracle::compare;
use crate::rig::{Client, Gateway, Source, assert_contains, until};

const FACTS: &str = "
    CREATE TABLE facts AS SELECT n AS id, n % 10 AS kind, md5(n::text) AS tag, n::numeric(9,1) AS amount
    FROM generate_series(1, 100000) n;
    CREATE INDEX ON facts (id);
    CREATE TABLE picks AS SELECT n * 4::bigint AS id, md5((n * 4)::text) AS tag FROM generate_series(1, 25000) n;
    CREATE TABLE few AS SELECT * FROM picks WHERE id <= 600 UNION ALL VALUES (NULL, NULL), (4, '\"{,}\\'), (5000000000, '');
    CREATE VIEW hidden_few AS TABLE few;
    CREATE VIEW hidden_facts AS TABLE facts;
    ANALYZE";

/// Its tables are on the servers `big` and `small`.
async fn scene(source: &Source) -> (Gateway, Client) {
    let (gateway, client) = Gateway::new().await;
    gateway.attach("big", source, "").await;
    gateway.attach("small", source, "").await;
    (gateway, client)
}

/// The sum of one figure over the statements of the server `big`, from EXPLAIN ANALYZE.
async fn at_big(client: &Client, query: &str, figure: &str) -> u64 {
    let plan = client.run(&format!("EXPLAIN ANALYZE {query}")).await;
    let work =
        plan.split("on server big").skip(1).filter_map(|rest| rest.lines().find(|line| line.contains("Remote work")));
    work.filter_map(|line| line.split_once(&format!("{figure}="))?.1.split(' ').next()?.parse::<u64>().ok()).sum()
}

#[tokio::test]
async fn the_small_sides_keys_keep_the_big_table_from_being_read_whole() {
    let source = Source::new(FACTS).await;
    let (_gateway, client) = scene(&source).await;
    for (tables, most_rows) in [
        ("big.facts f JOIN small.few p ON p.id = f.id", 150),
        ("small.few p JOIN big.facts f ON p.tag = f.tag", 150),
        ("small.few p LEFT JOIN big.facts f ON p.id = f.amount", 150),
        ("small.few p JOIN big.facts f ON p.id = f.id AND p.tag = f.tag", 150),
        ("small.hidden_few p JOIN big.facts f USING (id)", 150),
        ("small.few p JOIN big.hidden_facts f USING (id)", 150),
        ("small.picks p JOIN big.facts f USING (id) WHERE p.tag LIKE 'ab%'", 150),
        ("small.few p JOIN (SELECT id, max(kind) FROM big.facts GROUP BY id) f USING (id)", 150),
        ("small.few p JOIN (SELECT id FROM big.facts UNION ALL SELECT 8) f USING (id)", 151),
        ("big.facts f WHERE id IN (SELECT id FROM small.few)", 150),
        ("small.few f WHERE EXISTS (SELECT FROM big.facts b WHERE b.id = f.id)", 150),
        ("small.few f WHERE id NOT IN (SELECT id FROM big.facts)", 151),
        ("small.few f WHERE (SELECT kind FROM big.facts b WHERE b.id = f.id) = 4", 150),
        ("small.few p JOIN big.facts f USING (id) WHERE p.id < 0", 0),
        ("small.few p JOIN big.facts f ON p.id = f.id + 1", 150),
        ("small.few p JOIN big.facts f ON p.tag = lower(f.tag)", 150),
        ("small.few p JOIN big.facts f ON p.id = f.id + 9 / f.kind WHERE f.kind::text::int <> 0", 400),
        (
            "small.few p JOIN (SELECT id, max(kind) FROM big.facts GROUP BY id) g USING (id) JOIN big.hidden_facts f USING (id)",
            300,
        ),
    ] {
        let query = format!("SELECT count(*), sum(f.id) FROM {tables}");
        let direct = source.admin.run(&query.replace("big.", "").replace("small.", "")).await;
        assert_eq!(client.run(&query).await, direct, "{query}");
        assert!(at_big(&client, &query, "rows").await <= most_rows, "{query}");
    }
}

#[tokio::test]
async fn keys_are_still_sent_where_the_estimates_are_missing_or_old() {
    let source = Source::new(&format!("CREATE TABLE grown (id int); {FACTS}")).await;
    let (_gateway, client) = scene(&source).await;
    source.admin.run("INSERT INTO grown SELECT id FROM facts").await;
    for tables in ["big.hidden_facts JOIN small.hidden_few", "big.grown JOIN small.few"] {
        let query = format!("SELECT count(*) FROM {tables} USING (id)");
        assert_eq!(client.run(&query).await, "151");
        assert!(at_big(&client, &query, "rows").await < 50_000, "{query}");
    }
}

#[tokio::test]
async fn keys_go_in_one_statement_unless_they_cost_more_than_they_save() {
    let source = Source::new(FACTS).await;
    let (_gateway, client) = scene(&source).await;
    for (key, last, rows) in [("id", 60_000, 15_000), ("tag", 60_000, 15_000), ("id", 100_000, 100_000)] {
        let query =
            format!("SELECT count(f.amount) FROM big.facts f JOIN small.picks p USING ({key}) WHERE p.id <= {last}");
        assert_eq!(client.run(&query).await, (last / 4).to_string());
        assert_eq!((at_big(&client, &query, "statements").await, at_big(&client, &query, "rows").await), (1, rows));
    }
    client.run("SET SERVER OPTION PUSHDOWN TO 'N' FOR SERVER big").await;
    assert_eq!(at_big(&client, "SELECT count(*) FROM big.facts JOIN small.few USING (id)", "rows").await, 100_000);
}

#[tokio::test]
async fn an_index_in_sqlite_gets_many_keys_in_batches() {
    let (source, (gateway, client)) = (Source::new(FACTS).await, Gateway::new().await);
    gateway.attach("small", &source, "").await;
    let script = "CREATE TABLE facts (id integer PRIMARY KEY);
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 90000) INSERT INTO facts SELECT i FROM n";
    gateway.attach_sqlite("big", script, "").await;
    let query = "SELECT count(*) FROM big.facts JOIN small.picks p USING (id) WHERE p.id <= 60000";
    assert_eq!(client.run(query).await, "15000");
    assert_eq!((at_big(&client, query, "statements").await, at_big(&client, query, "rows").await), (2, 15_000));
}

#[tokio::test]
async fn ranges_are_estimated_from_the_sources_statistics() {
    let dated = "CREATE TABLE dated AS SELECT date '2000-01-01' + n / 10 AS day, least(n % 100, 60) / 2.0 AS capped
                 FROM generate_series(1, 20000) n; ANALYZE";
    let source = Source::new(&format!("{FACTS}; {dated}")).await;
    let (_gateway, client) = scene(&source).await;
    for rows in [
        "facts WHERE id < 10000",
        "facts WHERE 30000.5 <= amount AND amount < '35000'",
        "dated WHERE day BETWEEN '2001-01-01' AND date '2001-01-01' + interval '6 months'",
        "dated WHERE capped >= 30",
        "dated WHERE capped < 10 OR day > timestamp '2005-01-01'",
    ] {
        let plan = client.run(&format!("EXPLAIN SELECT FROM big.{rows} UNION ALL SELECT FROM small.few")).await;
        let estimate: f64 = plan.split_once("big (about ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
        let actual: f64 = source.admin.run(&format!("SELECT count(*) FROM {rows}")).await.parse().unwrap();
        assert!((0.7..1.4).contains(&(estimate / actual)), "{rows}: {estimate} for {actual}");
    }
}

#[tokio::test]
async fn the_branches_of_a_union_on_different_servers_start_together() {
    let source = Source::new("CREATE VIEW gate AS SELECT 1 AS id FROM pg_advisory_xact_lock_shared(1)").await;
    let (_gateway, client) = scene(&source).await;
    source.admin.run("SELECT pg_advisory_lock(1)").await;
    let running = client.start("SELECT id FROM big.gate UNION ALL SELECT id + 1 FROM small.gate");
    until("both started", async || source.connections("wait_event = 'advisory'").await == 2).await;
    source.admin.run("SELECT pg_advisory_unlock(1)").await;
    assert_eq!(running.await.unwrap().unwrap(), "1\n2");
}

#[tokio::test]
async fn equal_keys_that_are_spelled_differently_fetch_a_row_once() {
    let script = "CREATE INDEX ON facts (amount); CREATE TABLE twice AS
                  SELECT round(n, places) AS amount FROM generate_series(1, 6000) n, generate_series(0, 1) places";
    let source = Source::new(&format!("{FACTS}; {script}; ANALYZE")).await;
    let (_gateway, client) = scene(&source).await;
    let query = "SELECT count(*) FROM big.facts JOIN small.twice USING (amount)";
    assert_eq!(client.run(query).await, "12000");
    assert_eq!(at_big(&client, query, "rows").await, 6000);
    let query = "SELECT min(count) FROM (SELECT amount, count(*) FROM big.twice GROUP BY 1) g
                 JOIN (SELECT id || '.0' AS word FROM small.few UNION ALL SELECT (id + 1)::text FROM small.few) p ON word = amount::text";
    assert_eq!(client.run(query).await, "2");
}

#[tokio::test]
async fn a_types_modifier_is_no_way_to_send_sql() {
    let source = Source::new(FACTS).await;
    let (_gateway, client) = scene(&source).await;
    for query in [
        "SELECT tag::bpchar('3)) is null and (length(version()) in (1') FROM big.few",
        "SELECT p.tag::bpchar('3)) is null and (length(version()) in (1') FROM big.few p, small.few",
        "SELECT localtime(length(version())) FROM big.few p, small.few",
    ] {
        client.fails(query).await.is("0A000", &["a cast to"]);
    }
}

#[tokio::test]
async fn an_input_that_starts_again_with_keys_can_repeat_its_other_scans() {
    let gate = |n| format!("CREATE VIEW gate{n} AS SELECT id FROM few, pg_advisory_xact_lock_shared({n})");
    let source = Source::new(&format!("{FACTS}; {}; {}", gate(1), gate(2))).await;
    let (gateway, client) = scene(&source).await;
    gateway.attach("third", &source, ", PUSHDOWN 'N'").await;
    source.admin.run("SELECT pg_advisory_lock(1), pg_advisory_lock(2)").await;
    let running = client.start(
        "SELECT count(*) FROM small.gate1 JOIN (TABLE third.gate2 UNION ALL SELECT id FROM big.facts) u USING (id)",
    );
    let waits = "FROM pg_locks JOIN pg_database d ON d.oid = database WHERE datname = current_database() AND objid = 2";
    source.admin.until(&format!("SELECT count(waitstart) {waits}"), "1").await;
    let first = source.admin.run(&format!("SELECT max(waitstart) {waits}")).await;
    source.admin.run("SELECT pg_advisory_unlock(1)").await;
    source.admin.until(&format!("SELECT count(*) {waits} AND waitstart > '{first}'"), "1").await;
    source.admin.run("SELECT pg_advisory_unlock(2)").await;
    assert_eq!(running.await.unwrap().unwrap(), "305");
}

#[tokio::test]
async fn explain_analyze_gives_the_work_of_a_relayed_statement_too() {
    let source = Source::new("CREATE TABLE t AS SELECT generate_series(1, 9) AS n").await;
    let (_gateway, client) = scene(&source).await;
    let plan = client.run("EXPLAIN (ANALYZE, VERBOSE) SELECT n FROM big.t").await;
    assert_contains(&plan, &["Relay to server big", "rows=9 bytes=108 time=", "Execution Time"]);
    let plan = client.run("EXPLAIN ANALYZE SELECT n FROM big.t UNION ALL SELECT n FROM small.t LIMIT 2").await;
    assert_contains(&plan, &["rows=2 bytes=8 time=", "never run"]);
}

#[tokio::test]
async fn keys_that_a_databases_encoding_lacks_match_nothing() {
    let script = "CREATE TABLE t (word text, padded char(4)); INSERT INTO t VALUES ('é', 'é'), ('a', 'a')";
    let (source, (gateway, client)) = (Source::with_options("ENCODING 'LATIN1'", script).await, Gateway::new().await);
    gateway.attach("latin", &source, "").await;
    gateway
        .attach_sqlite(
            "lite",
            "CREATE TABLE k (word text, padded char(3)); INSERT INTO k VALUES ('é', 'é'), ('塩', '塩')",
            "",
        )
        .await;
    for key in ["word", "padded"] {
        assert_eq!(client.run(&format!("SELECT t.word FROM lite.k JOIN latin.t USING ({key})")).await, "é");
    }
}

#[tokio::test]
async fn a_changed_column_is_named_even_where_only_the_source_computes_on_it() {
    let script = "CREATE TYPE pair AS (a int, b int); CREATE TYPE other AS (a text);
                  CREATE TABLE t AS SELECT 1 AS id, 1.23::numeric(5,2) AS price, 'a' AS word, ARRAY[1] AS list, NULL::pair AS duo";
    let source = Source::new(script).await;
    let (_gateway, client) = scene(&source).await;
    for (column, change, computed) in [
        ("price", "numeric(7,4) USING 1.2345", "sum(price)"),
        ("word", "text COLLATE \"en-x-icu\"", "max(word)"),
        ("list", "real[]", "max(list[1])"),
        ("duo", "other USING NULL", "count(duo)"),
        ("id", "text", "max(id)"),
    ] {
        let query = format!("SELECT * FROM (SELECT {computed} FROM big.t) b, (SELECT count(*) FROM small.t) s");
        client.run(&query).await;
        source.admin.run(&format!("ALTER TABLE t ALTER {column} TYPE {change}")).await;
        client.fails(&query).await.is("42804", &[&format!("column \"{column}\""), "ALTER NICKNAME ... REFRESH"]);
        client.run("ALTER NICKNAME big.t REFRESH").await;
        assert_eq!(client.run(&query).await, source.admin.run(&format!("SELECT {computed}, 1 FROM t")).await);
    }
}

#[tokio::test]
async fn text_from_no_column_has_the_databases_collation() {
    let script =
        "CREATE TABLE t AS SELECT * FROM (VALUES (1, 'b', 'B' COLLATE \"C\"), (2, 'A', 'a')) v (id, word, bytes)";
    let source = Source::with_options("LOCALE 'en_US.UTF-8'", script).await;
    let (gateway, client) = scene(&source).await;
    gateway.attach("plain", &source, ", PUSHDOWN 'N'").await;
    let queries = [
        "SELECT CASE id WHEN 1 THEN 'B' ELSE 'a' END, upper('é'), 'a' < 'B' FROM t, (SELECT 1 FROM syscat.pools LIMIT 1) p ORDER BY 1",
        "SELECT x.id, x.word < y.bytes FROM t x, t y, (SELECT 1 FROM syscat.pools LIMIT 1) p ORDER BY x.id, y.id",
    ];
    source.admin.run("CREATE SCHEMA syscat; CREATE TABLE syscat.pools AS SELECT 1").await;
    for schema in ["big", "plain"] {
        client.run(&format!("SET search_path = {schema}")).await;
        compare(&client, &source.admin, &queries.map(str::to_owned), false).await;
    }
}

#[tokio::test]
async fn the_source_ranks_text_in_a_locale_that_the_gateway_lacks() {
    let script = "CREATE COLLATION numbers (provider = icu, locale = 'en-u-kn');
                  CREATE TABLE t AS SELECT id, word COLLATE numbers AS word FROM unnest('{a10,a9,NULL,A1}'::text[]) WITH ORDINALITY u (word, id)";
    let source = Source::new(script).await;
    let (_gateway, client) = scene(&source).await;
    let query = "SELECT b.word FROM big.t b JOIN small.t s USING (id) ORDER BY b.word DESC";
    assert_eq!(client.run(query).await, "∅\na10\na9\nA1");
    client.run("SET SERVER OPTION PUSHDOWN TO 'N' FOR SERVER big").await;
    client.fails(query).await.is("0A000", &["locale", "COLLATE"]);
}
