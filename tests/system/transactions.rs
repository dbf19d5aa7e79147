//! A client's transaction is real at the servers that it touches.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::rig::{Client, Gateway, PgBouncer, Raw, Source, assert_contains, until};

const TABLES: &str = "CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1);
    CREATE TABLE many (id integer);
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000) INSERT INTO many SELECT i FROM n";
const SCHEMAS: [&str; 3] = ["pg", "plain", "lite"];

struct Scene {
    gateway: Gateway,
    client: Client,
    source: Source,
    file: rusqlite::Connection,
}

/// Each server has one connection.
async fn scene() -> Scene {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("pg", &source, ", MAX_CONNECTIONS '1'").await;
    gateway.attach("plain", &source, ", MAX_CONNECTIONS '1', PUSHDOWN 'N'").await;
    let file =
        gateway.attach_sqlite("lite", &format!("PRAGMA journal_mode = wal; {TABLES}"), ", MAX_CONNECTIONS '1'").await;
    Scene { gateway, client, source, file }
}

#[tokio::test]
async fn random_savepoints_and_errors_end_as_in_postgres() {
    let Scene { gateway, client, source, .. } = scene().await;
    let (oracle, pooler) = (Source::new(TABLES).await, PgBouncer::start(&source, 2).await);
    gateway.attach("pooled", &source.via(pooler.port()), "").await;
    let mut random = StdRng::seed_from_u64(5);
    for schema in ["pg", "plain", "lite", "pooled"] {
        client.run(&format!("SET search_path = {schema}; DELETE FROM t")).await;
        oracle.admin.run("DELETE FROM t").await;
        let mut history = Vec::new();
        for _ in 0..500 {
            let (name, id) = (["a", "b", "c"][random.random_range(0..3)], random.random_range(0..30));
            history.push(match random.random_range(0..20) {
                0..3 => "BEGIN".to_owned(),
                3 => "COMMIT".to_owned(),
                4 => "ROLLBACK".to_owned(),
                5..9 => format!("SAVEPOINT {name}"),
                9 => format!("RELEASE {name}"),
                10..13 => format!("ROLLBACK TO SAVEPOINT {name}"),
                13..17 => format!("INSERT INTO t VALUES ({id})"),
                17 => format!("DELETE FROM t WHERE id % 5 = {id} % 5"),
                _ => "SELECT a.id FROM t a JOIN t b USING (id)".to_owned(),
            });
            let sql = history.last().unwrap();
            assert_eq!(client.outcome(sql).await, oracle.admin.outcome(sql).await, "{schema}: {history:#?}");
        }
        assert_eq!(client.outcome("ROLLBACK; TABLE t").await, oracle.admin.outcome("ROLLBACK; TABLE t").await);
    }
}

#[tokio::test]
async fn one_server_is_written_and_others_see_it_at_the_commit() {
    let Scene { client, source, gateway: _gateway, .. } = scene().await;
    let outside = async || source.admin.run("SELECT count(*) FROM t").await;
    assert_eq!(client.run("BEGIN; INSERT INTO pg.t SELECT id + 1 FROM lite.t; SELECT count(*) FROM pg.t").await, "2");
    assert_eq!(outside().await, "1");
    for second in ["DELETE FROM lite.t", "TRUNCATE plain.many", "LOAD FROM (SELECT 5) OF CURSOR INSERT INTO lite.t"] {
        client.fails(&format!("SAVEPOINT a; {second}")).await.is("0A000", &["has written server \"pg\"", "COMMIT"]);
        client.run("ROLLBACK TO a").await;
    }
    client.run("COMMIT").await;
    assert_eq!(outside().await, "2");

    client.fails("DELETE FROM pg.t; DELETE FROM lite.t").await.is("0A000", &["\"lite\"", "\"pg\""]);
    client.run("BEGIN; SAVEPOINT a; DELETE FROM pg.t; ROLLBACK TO a; INSERT INTO lite.t VALUES (7); COMMIT").await;
    assert_eq!((outside().await, client.run("SELECT max(id) FROM lite.t").await), ("2".to_owned(), "7".to_owned()));
    source.until_idle().await;
}

#[tokio::test]
async fn a_transaction_whose_connection_is_lost_commits_nothing() {
    let Scene { client, source, gateway: _gateway, .. } = scene().await;
    for next in ["COMMIT", "INSERT INTO pg.t VALUES (3)", "SELECT * FROM pg.t"] {
        client.run("BEGIN; INSERT INTO pg.t VALUES (2)").await;
        source
            .admin
            .run(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{}'", source.name))
            .await;
        until("gone", async || source.connections("true").await == 0).await;
        client.fails(next).await.is("08006", &["server \"pg\""]);
        assert_eq!(client.run("COMMIT; TABLE pg.t").await, "1");
    }
}

#[tokio::test]
async fn repeatable_read_holds_one_snapshot_of_each_server() {
    let Scene { client, source, file, gateway: _gateway } = scene().await;
    let counts = "SELECT count(*) FROM pg.t; SELECT count(*) FROM plain.t a, plain.t b; SELECT count(*) FROM lite.t";
    assert_eq!(client.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {counts}")).await, "1\n1\n1");
    let changes = "UPDATE t SET id = 2; INSERT INTO t VALUES (3)";
    source.admin.run(changes).await;
    file.execute_batch(changes).unwrap();
    assert_eq!(client.run(&format!("{counts}; SHOW transaction_isolation")).await, "1\n1\n1\nrepeatable read");
    for schema in SCHEMAS {
        client.fails(&format!("SAVEPOINT a; DELETE FROM {schema}.t")).await.is("40001", &[]);
        client.run("ROLLBACK TO a").await;
    }
    client.fails("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").await.is("25001", &["before any query"]);
    client.run("ROLLBACK; SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ").await;
    assert_eq!(client.run(&format!("{counts}; SHOW transaction_isolation")).await, "2\n4\n2\nrepeatable read");
    client.run("LOAD FROM (SELECT 1) OF CURSOR REPLACE INTO pg.t").await;
    source.until_idle().await;
}

#[tokio::test]
async fn read_only_is_enforced() {
    let Scene { client, gateway: _gateway, .. } = scene().await;
    for sql in [
        "INSERT INTO pg.t VALUES (2)",
        "WITH d AS (DELETE FROM pg.t RETURNING 1) TABLE d",
        "UPDATE lite.t SET id = 2",
        "TRUNCATE pg.t",
        "COPY pg.t FROM STDIN",
        "CREATE TABLE pg.public.u AS SELECT 1",
        "SET PASSTHRU pg; DELETE FROM t",
    ] {
        client.fails(&format!("BEGIN READ ONLY; {sql}")).await.is("25006", &[]);
        client.run("ROLLBACK").await;
    }
    client.run("SET PASSTHRU RESET; SET default_transaction_read_only = on").await;
    assert_eq!(client.execute("DELETE FROM pg.t", &[]).await.unwrap_err().code().unwrap().code(), "25006");
    client.fails("BEGIN; TABLE pg.t; SET TRANSACTION READ WRITE").await.is("25001", &["before any query"]);
    client.run("ROLLBACK; BEGIN READ WRITE; DELETE FROM pg.t; COMMIT").await;
}

#[tokio::test]
async fn reads_that_are_stopped_or_left_open_do_not_harm_the_transaction() {
    let Scene { gateway, client, source, .. } = scene().await;
    for schema in SCHEMAS {
        client.run(&format!("SET search_path = {schema}; BEGIN; INSERT INTO many VALUES (0)")).await;
        let endless = "SELECT a.id FROM many a, generate_series(1, 1000) b";
        client.run(&format!("DECLARE c CURSOR FOR {endless}; FETCH 5 FROM c; CLOSE c")).await;
        client.run("SELECT * FROM many WHERE abs(id) > pg_backend_pid() LIMIT 1").await;
        client.fails("SAVEPOINT a; SELECT 1 / id FROM many").await.is("22012", &[]);
        client
            .run(
                "ROLLBACK TO a; DECLARE c CURSOR WITH HOLD FOR SELECT id FROM many UNION ALL SELECT id FROM t; FETCH c",
            )
            .await;
        client.run("SAVEPOINT b; DECLARE d CURSOR FOR TABLE many; FETCH d; ROLLBACK TO b").await;
        assert_eq!(
            client.outcome("DELETE FROM many WHERE id > 90000; INSERT INTO t VALUES (2)").await,
            "count 1\ncount 10000"
        );
        client.fails("SAVEPOINT e; FETCH d").await.is("34000", &[]);
        client.run("ROLLBACK TO e; COMMIT").await;
        assert_eq!(client.run("FETCH ALL FROM c; CLOSE c").await.lines().count(), 100_001, "{schema}");
        client.run("DELETE FROM t WHERE id = 2; DELETE FROM many WHERE id = 0; INSERT INTO many SELECT generate_series(90001, 100000)").await;

        // A driver that pages through a result while it writes.
        let mut raw = Raw::log_in(&gateway).await;
        raw.query(&format!("SET search_path = {schema}; BEGIN; DELETE FROM t")).replies().await;
        raw.parse("", "SELECT id FROM many ORDER BY id").bind("p", "", &[]).execute("p", 1);
        raw.parse("", "DELETE FROM many WHERE id = 2").bind("", "", &[]).execute("", 0).execute("p", 1);
        assert_eq!(raw.sync().await, "1 2 D(1) s 1 2 C(DELETE 1) D(2) s Z(T)");
    }
    source.until_idle().await;
}

#[tokio::test]
async fn a_statement_reads_one_snapshot_of_a_server_that_its_transaction_has_written() {
    let script = "CREATE TABLE a (n int); CREATE TABLE b (n int); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1);
        CREATE VIEW gated AS SELECT n FROM a, pg_advisory_xact_lock_shared(1)";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("s", &source, ", PUSHDOWN 'N'").await;
    source.admin.run("SELECT pg_advisory_lock(1)").await;
    client.run("BEGIN; INSERT INTO s.a VALUES (10)").await;
    let running = client.start("SELECT sum(n) FROM (TABLE s.gated UNION ALL TABLE s.b UNION ALL TABLE s.gated) u");
    source.until_waiting("advisory").await;
    source.admin.run("UPDATE a SET n = 0; UPDATE b SET n = 2").await;
    source.admin.run("SELECT pg_advisory_unlock(1)").await;
    assert_eq!(running.await.unwrap().unwrap(), "23");
    assert_eq!(client.run("SELECT (SELECT sum(n) FROM s.a), (SELECT count(*) FROM s.b)").await, "10|1");
}

#[tokio::test]
async fn savepoints_cover_settings_and_the_catalog() {
    let Scene { gateway, client, source, .. } = scene().await;
    client.run("BEGIN; CREATE SCHEMA kept; SAVEPOINT a; CREATE SCHEMA lost; SET TimeZone = 'Asia/Tokyo'").await;
    assert_eq!(client.run("ROLLBACK TO a; COMMIT; CREATE SCHEMA lost; DROP SCHEMA kept; SHOW TimeZone").await, "UTC");
    client.run("CREATE TABLE pg.public.made AS SELECT 4 AS n; CREATE NICKNAME made FOR pg.public.made").await;

    client.run("BEGIN; CREATE SCHEMA taken; DELETE FROM made").await;
    gateway.connect().await.run("CREATE SCHEMA taken").await;
    client.fails("COMMIT").await.is("42P06", &[]);
    assert_eq!(source.admin.run("TABLE made").await, "4");
}

#[tokio::test]
async fn a_cancelled_write_goes_back_to_its_savepoint() {
    let Scene { gateway, client, source, .. } = scene().await;
    let rival = source.connect().await;
    rival.run("BEGIN; INSERT INTO t VALUES (3)").await;
    let running = client.start("BEGIN; INSERT INTO pg.t VALUES (2); SAVEPOINT a; INSERT INTO pg.t VALUES (3)");
    source.until_waiting("transactionid").await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    assert_eq!(client.run("ROLLBACK TO a; COMMIT; TABLE pg.t ORDER BY id").await, "1\n2");

    let mut raw = Raw::log_in(&gateway).await;
    source.admin.run("CREATE TABLE late (id int UNIQUE INITIALLY DEFERRED); GRANT ALL ON late TO PUBLIC").await;
    assert_eq!(raw.query("INSERT INTO pg.public.late VALUES (1), (1)").replies().await, "E(23505) Z(I)");
    assert_contains(
        &raw.query("BEGIN; INSERT INTO pg.public.late VALUES (1), (1); COMMIT").replies().await,
        &["0 2) E(23505) Z(I)"],
    );
}

#[tokio::test]
async fn for_update_locks_rows_until_the_end() {
    let Scene { client, source, gateway: _gateway, .. } = scene().await;
    let try_it = async || source.admin.outcome("SELECT FROM t FOR UPDATE NOWAIT").await;
    assert_eq!(client.run("BEGIN; SELECT id FROM pg.t FOR UPDATE").await, "1");
    assert_eq!(try_it().await, "error 55P03");
    client.run("COMMIT").await;
    assert_contains(&try_it().await, &["count 1"]);
    client.fails("SELECT id FROM lite.t FOR UPDATE").await.is("0A000", &["one PostgreSQL server"]);
    client.fails("BEGIN READ ONLY; SELECT id FROM pg.t FOR SHARE").await.is("25006", &[]);
}
