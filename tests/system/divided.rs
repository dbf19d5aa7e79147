//! A large scan that several connections share.

use crate::rig::{Client, Gateway, Source, assert_contains, until};

/// Every 10,000th row of `big` waits for lock 2, so each connection that reads a part comes to a halt.
const TABLES: &str = "
    CREATE TABLE big AS SELECT n AS id, md5(n::text) AS pad FROM generate_series(1, 260000) n;
    CREATE POLICY gate ON big USING (id % 10000 <> 0 OR pg_advisory_xact_lock_shared(2)::text = '');
    ALTER TABLE big ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE VIEW gate AS SELECT 0 AS id FROM pg_advisory_xact_lock_shared(1);
    ANALYZE";
const TOTAL: &str = "SELECT count(*), sum(id) FROM pg.big";
const AFTER_GATE: &str = "SELECT count(*) - 1, sum(id) FROM (TABLE pg.gate UNION ALL SELECT id FROM pg.big) both_ways";
const ANSWER: &str = "260000|33800130000";

async fn scene(source: &Source, options: &str) -> (Gateway, Client) {
    let (gateway, client) = Gateway::new().await;
    gateway.attach("pg", source, &format!(", PUSHDOWN 'N'{options}")).await;
    (gateway, client)
}

async fn until_halted(source: &Source, count: usize) {
    let halted = "wait_event = 'advisory' AND query LIKE '%big%'";
    until("halted", async || source.connections(halted).await == count).await;
}

#[tokio::test]
async fn all_connections_have_the_statements_snapshot_and_stop_with_it() {
    let source = Source::new(TABLES).await;
    let (_gateway, client) = scene(&source, ", SCAN_CONNECTIONS '3'").await;
    assert_contains(&client.run(&format!("EXPLAIN {TOTAL}")).await, &["on up to 3 connections"]);
    source.admin.run("SELECT pg_advisory_lock(2)").await;
    let running = client.start(TOTAL);
    until_halted(&source, 3).await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    source.until_idle().await;

    source.admin.run("SELECT pg_advisory_lock(1)").await;
    let running = client.start(AFTER_GATE);
    source.until_waiting("advisory").await;
    source.admin.run("UPDATE big SET id = -id WHERE id % 7 = 1").await;
    source.admin.run("SELECT pg_advisory_unlock(1)").await;
    until_halted(&source, 3).await;
    source.admin.run("SELECT pg_advisory_unlock(2)").await;
    assert_eq!(running.await.unwrap().unwrap(), ANSWER);
    source.until_idle().await;
}

#[tokio::test]
async fn one_connection_reads_all_where_no_other_can_join() {
    let source = Source::new(TABLES).await;
    for options in [", SCAN_CONNECTIONS '1'", ", MAX_CONNECTIONS '2'"] {
        let (_gateway, client) = scene(&source, options).await;
        assert_contains(&client.run(&format!("EXPLAIN ANALYZE {TOTAL}")).await, &["rows=260000"]);
        assert_eq!(client.run("SELECT in_use + idle FROM syscat.pools").await, "1");
    }
    let ((_gateway, client), changer) = (scene(&source, "").await, source.connect().await);
    assert!(!client.run("EXPLAIN SELECT id FROM pg.big").await.contains("connections"));

    // A second connection would wait behind this, which waits for the first.
    source.admin.run("SELECT pg_advisory_lock(1)").await;
    let running = client.start(AFTER_GATE);
    source.until_waiting("advisory").await;
    let changing = changer.start("ALTER TABLE big ADD more int");
    source.admin.until("SELECT count(*) FROM pg_locks WHERE relation = 'big'::regclass AND NOT granted", "1").await;
    source.admin.run("SELECT pg_advisory_unlock(1)").await;
    assert_eq!(running.await.unwrap().unwrap(), ANSWER);
    changing.await.unwrap().unwrap();

    client.run("BEGIN; INSERT INTO pg.big VALUES (1)").await;
    assert_eq!(client.run(TOTAL).await, "260001|33800130001");
    client.run("ROLLBACK").await;
    source
        .admin
        .run("CREATE TABLE child () INHERITS (big); INSERT INTO child SELECT 1 FROM big, generate_series(1, 2)")
        .await;
    assert_eq!(client.run("SELECT count(*) FROM pg.big").await, "780000");
}

#[tokio::test]
async fn losing_any_of_the_connections_fails_the_statement() {
    let source = Source::new(TABLES).await;
    let (_gateway, client) = scene(&source, ", SCAN_CONNECTIONS '2'").await;
    source.admin.run("SELECT pg_advisory_lock(2)").await;
    for order in ["ASC", "DESC"] {
        let running = client.start(TOTAL);
        until_halted(&source, 2).await;
        let one = format!("usename = '{}' AND state = 'active' ORDER BY xact_start {order} LIMIT 1", source.name);
        source.admin.run(&format!("SELECT pg_terminate_backend((SELECT pid FROM pg_stat_activity WHERE {one}))")).await;
        running.await.unwrap().unwrap_err().is("08006", &[]);
        source.until_idle().await;
    }
}
