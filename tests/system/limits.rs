//! The limits on clients and on what they send, and faults that must stay within one statement.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::rig::{Client, Fault, Gateway, PASSWORD, Proxy, Raw, Source, until};

const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 9000000000000000000)";

#[tokio::test]
async fn a_full_gateway_refuses_clients_and_still_takes_cancels() {
    let (gateway, first) = Gateway::with(&[("MAX_CLIENTS", "2")]).await;
    let second = gateway.connect().await;
    let connect = || Client::connect(gateway.port, "fedgate", "admin", PASSWORD);
    connect().await.err().unwrap().is("53300", &["too many clients", "--max-clients"]);

    let running = second.start(ENDLESS);
    first.until("SELECT count(*) FROM pg_stat_activity WHERE state = 'active'", "2").await;
    let mut loiterers = Vec::new();
    for _ in 0..150 {
        loiterers.push(Raw::open(&gateway).await);
    }
    assert_eq!(loiterers[0].replies().await, "E(53300)");
    second.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    drop(second);
    until("admitted", async || connect().await.is_ok()).await;
}

#[tokio::test]
async fn too_many_bytes_are_refused_before_they_are_read() {
    let (gateway, _client) = Gateway::new().await;
    assert_eq!(Raw::open(&gateway).await.bytes(&20_000_u32.to_be_bytes()).replies().await, "E(54000)");
    assert_eq!(Raw::log_in(&gateway).await.bytes(b"Q\x7f\0\0\0").replies().await, "E(54000)");

    let mut raw = Raw::open(&gateway).await;
    raw.untagged(&[b"\0\x03\0\0user\0admin\0application_name\0", &[b'x'; 6000], b"\0\0"]).bytes(b"p\0\0\x13\x88");
    assert_eq!(raw.replies().await, "R E(54000)");
}

#[tokio::test]
async fn a_text_of_too_many_tokens_is_refused_before_they_fill_memory() {
    let (gateway, client) = Gateway::new().await;
    for filler in [" ", "1,", ";"] {
        client.fails(&format!("SELECT {}1", filler.repeat(15_000_000))).await.is("54000", &["1000000 tokens"]);
    }
    assert!(gateway.peak_megabytes() < 400, "{} MB", gateway.peak_megabytes());
    assert_eq!(client.run(&format!("SELECT length('{}')", "x ".repeat(1_500_000))).await, "3000000");
}

#[tokio::test]
async fn a_connection_keeps_only_so_many_statements_portals_and_cursors() {
    let (gateway, client) = Gateway::new().await;
    let mut raw = Raw::log_in(&gateway).await;
    for batch in 0..10 {
        (0..1000).fold(&mut raw, |raw, n| raw.parse(&format!("s{batch}_{n}"), "SHOW TimeZone"));
        assert!(raw.sync().await.ends_with("1 1 Z(I)"));
    }
    assert_eq!(raw.parse("", "SELECT 1").parse("more", "SELECT 1").sync().await, "1 E(54000) Z(I)");
    assert_eq!(raw.message(b'C', &[b"Ss0_0\0"]).parse("more", "SELECT 1").sync().await, "3 1 Z(I)");
    (0..=1000).fold(&mut raw, |raw, n| raw.bind(&format!("p{n}"), "more", &[]));
    assert_eq!(raw.sync().await, "2 ".repeat(1000) + "E(54000) Z(I)");

    raw.query("DEALLOCATE ALL").replies().await;
    let large = format!("SELECT 1 IN (1{})", ",1".repeat(200_000));
    assert_eq!(
        raw.parse("a", &large).parse("b", &large).parse("", &large).parse("c", &large).sync().await,
        "1 1 1 E(54000) Z(I)"
    );
    assert_eq!(raw.bind("p", "a", &[]).bind("q", "a", &[]).bind("r", "a", &[]).sync().await, "2 2 E(54000) Z(I)");
    assert_eq!(raw.bind("r", "a", &[]).sync().await, "2 Z(I)");

    client.run(&(0..1000).map(|n| format!("DECLARE c{n} CURSOR FOR SELECT 1;")).collect::<String>()).await;
    client.fails("DECLARE more CURSOR FOR SELECT 1").await.is("54000", &["1000 cursors"]);
    client.run("CLOSE c0; DECLARE more CURSOR FOR SELECT 1").await;
}

#[cfg(debug_assertions)]
#[tokio::test]
async fn a_panic_fails_only_its_statement() {
    // Only the gateway has this function, so the query is not relayed.
    const LOCAL: &str = "pg_cancel_backend(-id)";
    let script = "CREATE TABLE small AS SELECT generate_series(1, 3) AS id;
                  CREATE VIEW halfway AS SELECT generate_series(1, 30000) AS id UNION ALL SELECT 0 FROM pg_sleep(600)";
    let source = Source::new(script).await;
    for (failpoint, columns) in [("wrapper", "id"), ("planner", LOCAL), ("engine", LOCAL), ("connection", LOCAL)] {
        let (gateway, client) = Gateway::with(&[("FAILPOINTS", failpoint)]).await;
        let pushdown = if failpoint == "wrapper" { 'Y' } else { 'N' };
        gateway.attach("s", &source, &format!(", MAX_CONNECTIONS '1', PUSHDOWN '{pushdown}'")).await;
        client.fails(&format!("SELECT {columns} FROM s.halfway")).await.is("XX000", &["bug"]);
        source.until_idle().await;
        assert_eq!(client.run(&format!("SELECT {columns} FROM s.small")).await.lines().count(), 3);
        assert!(gateway.log().contains(&format!("panicked cause=\"failpoint {failpoint}\"")), "{}", gateway.log());
    }
}

/// A wrong length makes the gateway wait for bytes that never come, hence the timeouts.
#[tokio::test]
async fn garbage_from_a_source_harms_only_its_statement() {
    let script = "CREATE TABLE t AS SELECT n, n * 1.5 AS m, n::text AS s, now() AS at FROM generate_series(1, 3) n";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    let (proxy, mut random) = (Proxy::to(source.port).await, StdRng::seed_from_u64(11));
    gateway.attach("s", &source.via(proxy.port), ", PUSHDOWN 'N', CANCEL_TIMEOUT '1', MAX_CONNECTIONS '60'").await;
    let (expected, mut failed) = (client.run("SELECT count(*) FROM s.t").await, 0);
    for round in 0..60 {
        proxy.inflict(Fault::Garbled(random.random_range(0..900), random.random()));
        let table = if round % 3 == 0 { "s.public.t" } else { "s.t" };
        let outcome = client.attempt(&format!("SET LOCAL statement_timeout = 300; SELECT * FROM {table}")).await;
        failed += usize::from(outcome.is_err());
    }
    client.run("ALTER SERVER s OPTIONS (DROP CANCEL_TIMEOUT)").await;
    assert_eq!(client.run("SELECT count(*) FROM s.t").await, expected);
    assert!(failed > 0 && !gateway.log().contains("panicked"), "{failed} failed:\n{}", gateway.log());
    source.until_idle().await;
}
