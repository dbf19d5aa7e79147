//! A statement that is stopped stops at its sources. The sources' work here would far outlast the tests' patience.

use crate::rig::{Client, Gateway, Raw, Source, until};

const POSTGRES: &str = "
    CREATE TABLE small AS SELECT generate_series(1, 3) AS id;
    CREATE TABLE guarded (id int);
    CREATE VIEW asleep AS SELECT 1 AS id FROM pg_sleep(600);
    CREATE VIEW halfway AS SELECT generate_series(1, 30000) AS id UNION ALL SELECT 0 FROM pg_sleep(600);
    CREATE VIEW flood AS SELECT generate_series(1, 2000000000) AS id, repeat('x', 500) AS filler";
const SQLITE: &str = "
    CREATE TABLE small (id integer); INSERT INTO small VALUES (1), (2), (3);
    CREATE VIEW spinning AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS i FROM n, small";

/// `relayed` and `scanned` are the same database. Every pool has one connection, so a leaked one blocks the next query.
async fn scene() -> (Gateway, Client, Source) {
    let (source, (gateway, client)) = (Source::new(POSTGRES).await, Gateway::new().await);
    gateway.attach("relayed", &source, ", MAX_CONNECTIONS '1'").await;
    gateway.attach("scanned", &source, ", MAX_CONNECTIONS '1', PUSHDOWN 'N'").await;
    (gateway, client, source)
}

async fn until_active(observer: &Client, text: &str) {
    let running = |line: &str| line.contains("|active|") && line.ends_with(text);
    until("active", async || observer.run("LIST APPLICATIONS").await.lines().any(running)).await;
}

#[tokio::test]
async fn a_cancel_stops_the_source_and_the_client_carries_on() {
    let (_gateway, client, source) = scene().await;
    let holder = source.connect().await;
    holder.run("BEGIN; LOCK TABLE guarded").await;
    for server in ["relayed", "scanned"] {
        for (table, event) in [("asleep", "PgSleep"), ("halfway", "PgSleep"), ("guarded", "relation")] {
            for query in
                [format!("SELECT * FROM {server}.{table}"), format!("SELECT 1 FROM {server}.{table}, {server}.small")]
            {
                let running = client.start(&query);
                source.until_waiting(event).await;
                client.cancel().await;
                running.await.unwrap().unwrap_err().is("57014", &["user request"]);
                source.until_idle().await;
                assert_eq!(client.run(&format!("SELECT count(*) FROM {server}.small")).await, "3");
            }
        }
    }
    assert_eq!(source.connections("application_name = 'fedgate'").await, 2, "the connections are kept");
}

#[tokio::test]
async fn a_cancel_reaches_every_source_of_a_query() {
    let (_gateway, client, source) = scene().await;
    let running = client.start("SELECT * FROM relayed.asleep UNION ALL SELECT * FROM scanned.asleep");
    source.until_waiting("PgSleep").await;
    assert_eq!(source.connections("state <> 'idle'").await, 2);
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    source.until_idle().await;
}

#[tokio::test]
async fn a_timeout_stops_the_source() {
    let (_gateway, client, source) = scene().await;
    client.run("SET statement_timeout = '200ms'").await;
    for server in ["relayed", "scanned"] {
        client.fails(&format!("SELECT * FROM {server}.asleep")).await.is("57014", &["statement timeout"]);
        source.until_idle().await;
    }
}

#[tokio::test]
async fn a_client_that_vanishes_leaves_nothing_running() {
    let (gateway, observer, source) = scene().await;
    for pipelined in [1, 100] {
        let mut client = Raw::log_in(&gateway).await;
        for _ in 0..pipelined {
            client.query("SELECT * FROM relayed.asleep");
        }
        client.send().await;
        source.until_waiting("PgSleep").await;
        drop(client);
        source.until_idle().await;
    }
    until("unlisted", async || observer.run("LIST APPLICATIONS").await.lines().count() == 1).await;
}

#[tokio::test]
async fn another_connection_can_stop_a_statement_or_its_connection() {
    let (gateway, observer, source) = scene().await;
    for (stop, state) in [
        ("SELECT pg_cancel_backend", "57014"),
        ("SELECT pg_terminate_backend", "57P01"),
        ("FORCE APPLICATION", "57P01"),
    ] {
        let client = gateway.connect().await;
        let handle = client.run("SELECT pg_backend_pid()").await;
        let running = client.start("SELECT * FROM scanned.asleep");
        source.until_waiting("PgSleep").await;
        observer.run(&format!("{stop} ({handle})")).await;
        running.await.unwrap().unwrap_err().is(state, &[]);
        source.until_idle().await;
    }
    observer.fails("FORCE APPLICATION (999)").await.is("42704", &["999", "LIST APPLICATIONS"]);
}

#[tokio::test]
async fn a_cancel_needs_the_secret() {
    let (gateway, client, source) = scene().await;
    let holder = source.connect().await;
    holder.run("BEGIN; LOCK TABLE guarded").await;
    let handle: u32 = client.run("SELECT pg_backend_pid()").await.parse().unwrap();
    let running = client.start("SELECT count(*) FROM relayed.guarded");
    source.until_waiting("relation").await;
    let mut stranger = Raw::open(&gateway).await;
    stranger.bytes(&[16, 80_877_102, handle, 0].map(u32::to_be_bytes).concat());
    assert_eq!(stranger.replies().await, "");
    holder.run("COMMIT").await;
    assert_eq!(running.await.unwrap(), Ok("0".to_owned()));
}

#[tokio::test]
async fn the_end_of_the_gateway_is_the_end_of_its_statements() {
    for signal in ["TERM", "INT", "KILL"] {
        let (mut gateway, client, source) = scene().await;
        let running = client.start("SELECT * FROM relayed.asleep UNION ALL SELECT * FROM scanned.asleep");
        source.until_waiting("PgSleep").await;
        assert_eq!(gateway.stop(signal).await.success(), signal != "KILL");
        running.await.unwrap().unwrap_err().is(if signal == "KILL" { "" } else { "57P01" }, &[]);
        source.until_idle().await;
    }
}

#[tokio::test]
async fn a_waiter_for_the_pool_can_be_cancelled_without_harming_the_holder() {
    let (gateway, first, source) = scene().await;
    let (second, holder) = (gateway.connect().await, source.connect().await);
    holder.run("BEGIN; LOCK TABLE guarded").await;
    let holding = first.start("SELECT count(*) FROM relayed.guarded");
    source.until_waiting("relation").await;
    let waiting = second.start("SELECT * FROM relayed.small");
    until_active(&gateway.connect().await, "relayed.small").await;
    second.cancel().await;
    waiting.await.unwrap().unwrap_err().is("57014", &[]);
    holder.run("COMMIT").await;
    assert_eq!(holding.await.unwrap(), Ok("0".to_owned()));
}

#[tokio::test]
async fn a_satisfied_limit_stops_a_scan_and_the_next_scan_goes_on() {
    let (_gateway, client, source) = scene().await;
    let query = "SELECT count(*) FROM (SELECT id FROM scanned.halfway LIMIT 5) h, scanned.small, (SELECT 1 FROM scanned.halfway LIMIT 2) g";
    assert_eq!(client.run(query).await, "30");
    source.until_idle().await;
}

#[tokio::test]
async fn a_stalled_reader_holds_the_source_back_and_can_still_be_stopped() {
    let (gateway, observer, source) = scene().await;
    for server in ["relayed", "scanned"] {
        let mut client = Raw::log_in(&gateway).await;
        let handle = client.query("SELECT pg_backend_pid()").replies().await;
        client.query(&format!("SELECT * FROM {server}.flood")).send().await;
        // A source that is blocked this often in a row is blocked for good.
        let mut blocked = 0;
        until("held back", async || {
            blocked = if source.connections("wait_event = 'ClientWrite'").await == 1 { blocked + 1 } else { 0 };
            blocked == 100
        })
        .await;
        assert!(gateway.resident_megabytes() < 100);
        observer
            .run(&format!("SELECT pg_cancel_backend{}", handle.split(' ').nth(1).unwrap().trim_start_matches('D')))
            .await;
        source.until_idle().await;
        assert!(client.replies().await.ends_with("E(57014) Z(I)"));
    }
}

#[tokio::test]
async fn sqlite_stops_computing_and_stops_waiting() {
    let (gateway, client) = Gateway::new().await;
    let (file, observer) =
        (gateway.attach_sqlite("lite", SQLITE, ", MAX_CONNECTIONS '1'").await, gateway.connect().await);
    file.busy_timeout(std::time::Duration::ZERO).unwrap();
    let is_free = || file.execute_batch("BEGIN EXCLUSIVE; COMMIT").is_ok();

    let running = client.start("SELECT * FROM lite.spinning");
    until("reading the file", async || !is_free()).await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    until("done with the file", async || is_free()).await;

    file.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let running = client.start("SELECT * FROM lite.small");
    until_active(&observer, "lite.small").await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    let waiting = client.start("SELECT count(*) FROM lite.small");
    file.execute_batch("INSERT INTO small VALUES (4); COMMIT").unwrap();
    assert_eq!(waiting.await.unwrap(), Ok("4".to_owned()));
}

#[tokio::test]
async fn work_inside_the_gateway_can_be_cancelled() {
    let (gateway, client) = Gateway::new().await;
    let query = "SELECT count(*) FROM generate_series(1, 1000000) a, generate_series(1, 2000000000) b WHERE a + b < 0";
    // As many as the engine has threads: the last statement finds one free only if the work itself has stopped.
    for _ in 0..std::thread::available_parallelism().unwrap().get() {
        let (before, running) = (gateway.processor_ticks(), client.start(query));
        until("computing", async || gateway.processor_ticks() > before + 50).await;
        client.cancel().await;
        running.await.unwrap().unwrap_err().is("57014", &[]);
    }
    assert_eq!(client.run("SELECT 1").await, "1");
}
