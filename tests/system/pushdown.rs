//! What each source is asked, as EXPLAIN shows it, and what the relay keeps from a source.

use crate::rig::{Client, Gateway, Source, assert_contains, project_file, until};

async fn scene() -> (Gateway, Client, Source) {
    let script = project_file("tests/cases/library.sql");
    let source = Source::new(&(script.clone() + &project_file("tests/cases/postgres_types.sql"))).await;
    let (gateway, client) = Gateway::new().await;
    gateway.attach("pg", &source, "").await;
    gateway.attach_sqlite("lite", &script, "").await;
    (gateway, client, source)
}

#[tokio::test]
async fn a_query_on_one_postgres_server_is_relayed_whole() {
    let (_gateway, client, _source) = scene().await;
    let query = "SELECT country, count(*) FROM pg.authors WHERE name <> 'it''s' GROUP BY 1";
    assert_eq!(
        client.run(&format!("EXPLAIN {query}")).await,
        r#"Relay to server pg
  Remote SQL: SELECT country, count(*) FROM (SELECT "id", "name", "country", "born" FROM "public"."authors") AS "authors" WHERE name <> 'it''s' GROUP BY 1"#
    );
    client.run("ALTER SERVER pg OPTIONS (ADD PUSHDOWN 'N')").await;
    assert_eq!(client.remote_sql(query).await, [r#"SELECT t1."name", t1."country" FROM "public"."authors" t1"#]);
    assert_eq!(
        client.remote_sql("SELECT id FROM pg.books LIMIT 1").await,
        [r#"SELECT t1."id" FROM "public"."books" t1"#]
    );
}

#[tokio::test]
async fn the_relay_reaches_nothing_but_nicknames() {
    let (_gateway, client, source) = scene().await;
    source
        .admin
        .run("CREATE TABLE unlisted AS SELECT 1; CREATE SEQUENCE counter; GRANT ALL ON unlisted, counter TO PUBLIC")
        .await;
    for (query, state) in [
        ("SELECT 1 FROM pg.books, unlisted", "42P01"),
        ("SELECT 1 FROM pg.books, pg_locks", "42P01"),
        ("WITH a AS (SELECT * FROM pg_locks), pg_locks AS (SELECT 1) SELECT 1 FROM a, pg.books", "42P01"),
        ("SELECT 1 FROM (WITH pg_locks AS (SELECT 1) SELECT 1) s, pg_locks, pg.books", "42P01"),
        ("SELECT ctid FROM pg.books", "42703"),
        ("SELECT nextval('counter') FROM pg.books", "0A000"),
        ("SELECT public.lower(title) FROM pg.books", "0A000"),
        ("SELECT 'unlisted'::regclass FROM pg.books", "42P01"),
        ("SELECT NULL::unlisted[] FROM pg.books", "0A000"),
        ("SELECT ('port'::text).current_setting FROM pg.books", "0A000"),
        ("SELECT s.current_setting FROM pg.books, lower('port') s", "42703"),
        ("SELECT 1 FROM pg.books, pg_show_all_settings()", "0A000"),
        ("SELECT 1 OPERATOR(public.+) 1 FROM pg.books", "0A000"),
        ("DECLARE c CURSOR FOR SELECT 1 FROM pg.books FOR UPDATE", "0A000"),
        ("SELECT 1 INTO made FROM pg.books", "0A000"),
        ("SELECT * FROM (WITH gone AS (DELETE FROM pg.books RETURNING 1) SELECT * FROM gone) g", "0A000"),
    ] {
        assert_eq!(client.fails(query).await.state, state, "{query}");
    }
    assert_contains(
        &client.fails("SELECT pg_stat_get_numscans(id) FROM pg.books").await.text,
        &["function pg_stat_get_numscans", "allow-list", "view"],
    );
    let own = "SELECT current_user, current_schema, current_setting('server_version_num'), pg_backend_pid() FROM pg.books LIMIT 1";
    assert_eq!(client.run(own).await, "admin|public|150000|1");
}

#[tokio::test]
async fn the_scans_of_one_server_share_a_snapshot_and_a_connection() {
    let script = "CREATE TABLE t AS SELECT generate_series(1, 60000) AS n;
                  CREATE VIEW gate AS SELECT 1 AS n FROM pg_advisory_xact_lock(1);
                  CREATE MATERIALIZED VIEW unlockable AS SELECT 1 AS n";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("pg", &source, ", PUSHDOWN 'N', MAX_CONNECTIONS '1'").await;
    client.run("SET search_path = pg").await;
    let four_scans = "SELECT count(*) FROM (SELECT n FROM t UNION ALL SELECT a.n FROM t a JOIN t b USING (n) UNION ALL SELECT n FROM unlockable) s";
    assert_eq!(client.run(four_scans).await, "120001");

    source.admin.run("SELECT pg_advisory_lock(1)").await;
    let running = client.start("SELECT count(*) FROM t a JOIN (SELECT max(n) AS n FROM gate) g ON a.n >= g.n");
    source.until_waiting("advisory").await;
    source.admin.run("INSERT INTO t VALUES (1)").await;
    source.admin.run("SELECT pg_advisory_unlock(1)").await;
    assert_eq!(running.await.unwrap().unwrap(), "60000");

    let writer = source.connect().await;
    writer.run("BEGIN; TRUNCATE t; INSERT INTO t VALUES (1)").await;
    let running = client.start("SELECT count(*) FROM t a, t b");
    until("waiting", async || source.connections("wait_event = 'relation'").await == 1).await;
    writer.run("COMMIT").await;
    assert_eq!(running.await.unwrap().unwrap(), "1", "a refilled table never reads as empty");
}

#[tokio::test]
async fn a_sources_own_settings_change_no_answer() {
    let script = r"CREATE TABLE t AS SELECT date '2024-02-01' AS d, 0.1::float8 + 0.2 AS f, '\x41'::bytea AS b, interval '1 day' AS i, 'a\b' AS s;
                   CREATE FUNCTION public.length(int) RETURNS int RETURN 0";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    for setting in [
        "DateStyle = German",
        "extra_float_digits = -5",
        "bytea_output = escape",
        "IntervalStyle = iso_8601",
        "standard_conforming_strings = off",
    ] {
        source.admin.run(&format!("ALTER DATABASE {} SET {setting}", source.name)).await;
    }
    gateway.attach("pg", &source, "").await;
    assert_eq!(
        client.run(r"SELECT * FROM pg.t WHERE s = 'a\b'").await,
        r"2024-02-01|0.30000000000000004|\x41|1 day|a\b"
    );
    client.fails("SELECT length(1) FROM pg.t").await.is("42883", &[]);
}
