//! Cancels on a bad network: late, lost, or toward a source that does not answer. `conformance` has the ordinary ones.

use crate::rig::{Client, Fault, Gateway, PASSWORD, PgBouncer, Proxy, Raw, Source, assert_contains, go_deaf, until};

const TABLES: &str = "
    CREATE TABLE small AS SELECT generate_series(1, 3) AS id;
    CREATE TABLE guarded (id int);
    CREATE TABLE target (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
    CREATE VIEW asleep AS SELECT 1 AS id FROM pg_sleep(600);
    CREATE VIEW halfway AS SELECT generate_series(1, 5000) AS id UNION ALL TABLE asleep;
    CREATE VIEW flood AS SELECT generate_series(1, 2000000000) AS id";
const LOAD: &str = "LOAD FROM (SELECT 1) OF CURSOR INSERT INTO s.target";

/// The server `s` has one connection, through the proxy.
struct Scene {
    gateway: Gateway,
    client: Client,
    source: Source,
    proxy: Proxy,
}

async fn scene(settings: &[(&str, &str)], options: &str) -> Scene {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::with(settings).await);
    let proxy = Proxy::to(source.port).await;
    gateway.attach("s", &source.via(proxy.port), &format!(", MAX_CONNECTIONS '1'{options}")).await;
    Scene { gateway, client, source, proxy }
}

/// Starts a statement, and cancels it once it sleeps at the source and `meanwhile` has run.
async fn cancel_a_sleeper(client: &Client, source: &Source, meanwhile: impl FnOnce()) {
    let running = client.start("SELECT * FROM s.asleep");
    source.until_waiting("PgSleep").await;
    meanwhile();
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &["user request"]);
}

#[tokio::test]
async fn a_cancel_needs_the_whole_key() {
    let Scene { gateway, source, proxy: _proxy, .. } = scene(&[], "").await;
    let locker = source.connect().await;
    for (asked, offered, key_length) in [(0, None, 4), (1, Some(0), 4), (2, None, 32), (9, Some(2), 32)] {
        let mut client = Raw::log_in_with(&gateway, asked).await;
        assert_eq!((client.negotiated, client.key.len()), (offered, key_length));
        Raw::cancel(&gateway, client.handle, &client.key).await;
        locker.run("BEGIN; LOCK TABLE guarded").await;
        client.query("SELECT count(*) FROM s.guarded").send().await;
        source.until_waiting("relation").await;
        let (mut altered, longer) = (client.key.clone(), [&client.key[..], b"more"].concat());
        altered[key_length - 1] ^= 1;
        for key in [&altered, &longer, &client.key[..key_length / 2]] {
            Raw::cancel(&gateway, client.handle, key).await;
        }
        Raw::cancel(&gateway, client.handle - 1, &client.key).await;
        locker.run("COMMIT").await;
        assert_eq!(client.replies().await, "T D(0) C(SELECT 1) Z(I)");
    }
}

#[tokio::test]
async fn a_cancelled_connection_is_used_again() {
    let Scene { client, source, proxy: _proxy, gateway: _gateway } = scene(&[], "").await;
    let pids = format!("SELECT pid FROM pg_stat_activity WHERE usename = '{}'", source.name);
    let before = source.admin.run(&pids).await;
    cancel_a_sleeper(&client, &source, || ()).await;
    assert_eq!(client.run("SELECT count(*) FROM s.small").await, "3");
    assert_eq!(source.admin.run(&pids).await, before);
}

#[tokio::test]
async fn a_client_is_seen_to_leave_behind_a_long_pipeline() {
    let Scene { gateway, source, proxy: _proxy, .. } = scene(&[], "").await;
    let mut client = Raw::log_in(&gateway).await;
    (0..100).fold(&mut client, |client, _| client.query("SELECT * FROM s.asleep")).send().await;
    source.until_waiting("PgSleep").await;
    drop(client);
    source.until_idle().await;
}

#[tokio::test]
async fn a_client_that_only_stops_reading_is_not_taken_for_dead() {
    let Scene { gateway, client: observer, proxy: _proxy, .. } = scene(&[("TCP_TIMEOUT", "1")], "").await;
    let mut stalled = Raw::log_in(&gateway).await;
    stalled.query("SELECT * FROM s.flood").send().await;
    observer.until("SELECT remote_state FROM syscat.remote_queries", "waiting for reader").await;
    // Each of these outlasts the timeout.
    for _ in 0..2 {
        let dead = Raw::log_in(&gateway).await;
        go_deaf(dead.socket.get_ref());
        observer.until(&format!("SELECT count(*) FROM pg_stat_activity WHERE pid = {}", dead.handle), "0").await;
    }
    assert_eq!(observer.run("SELECT remote_state FROM syscat.remote_queries").await, "waiting for reader");
}

/// The first statement ends by itself while its cancel is held up. The cancel arrives while the second runs.
async fn outrun_a_cancel(client: &Client, source: &Source, proxy: &Proxy, bystander: &Client) {
    let (first_lock, second_lock) = (source.connect().await, source.connect().await);
    first_lock.run("BEGIN; LOCK TABLE guarded").await;
    second_lock.run("BEGIN; LOCK TABLE small").await;
    let first = client.start("SELECT * FROM s.guarded");
    source.until_waiting("relation").await;
    proxy.hold_cancels(true);
    client.cancel().await;
    first.await.unwrap().unwrap_err().is("57014", &[]);
    until("held", async || proxy.cancels().0 > proxy.cancels().1).await;
    first_lock.run("COMMIT").await;
    source.until_idle().await;

    let second = bystander.start("SELECT count(*) FROM s.small");
    source.until_waiting("relation").await;
    proxy.hold_cancels(false);
    proxy.until_cancels_are_delivered().await;
    second_lock.run("COMMIT").await;
    assert_eq!(second.await.unwrap(), Ok("3".to_owned()));
}

#[tokio::test]
async fn a_late_cancel_hits_no_other_statement() {
    let Scene { client, source, proxy, gateway: _gateway } = scene(&[], "").await;
    outrun_a_cancel(&client, &source, &proxy, &client).await;
}

#[tokio::test]
async fn a_late_cancel_hits_no_other_statement_on_either_side_of_pgbouncer() {
    let source = Source::new(TABLES).await;
    let behind = Proxy::to(source.port).await;
    let pooler = PgBouncer::start(&source.via(behind.port), 2).await;
    let before = Proxy::to(pooler.port()).await;
    let (gateway, client) = Gateway::new().await;
    gateway.attach("s", &source.via(before.port), "").await;
    // PgBouncer opens no backend while it is passing on a cancel, so it needs both beforehand.
    let neighbour = Client::connect(pooler.port(), &source.name, &source.name, PASSWORD).await.unwrap();
    neighbour.run("BEGIN; SELECT 1").await;
    client.run("SELECT * FROM s.small").await;
    neighbour.run("COMMIT").await;
    for proxy in [&before, &behind] {
        outrun_a_cancel(&client, &source, proxy, &gateway.connect().await).await;
    }
}

#[tokio::test]
async fn nothing_is_left_set_on_a_poolers_backend() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    let pooler = PgBouncer::start(&source, 1).await;
    gateway.attach("s", &source.via(pooler.port()), "").await;
    client.run("SET TimeZone = 'Asia/Tokyo'; SELECT * FROM s.small").await;
    client.run(LOAD).await;
    let neighbour = Client::connect(pooler.port(), &source.name, &source.name, PASSWORD).await.unwrap();
    assert_eq!(
        neighbour.run("SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'").await,
        ""
    );
}

#[tokio::test]
async fn the_client_is_freed_at_once_and_the_cancel_arrives_after_an_outage() {
    let Scene { client, source, proxy, gateway: _gateway } = scene(&[], "").await;
    for outage in [Proxy::freeze, Proxy::refuse] {
        cancel_a_sleeper(&client, &source, || outage(&proxy, true)).await;
        client.until("SELECT remote_state FROM syscat.remote_queries", "cancelling").await;
        assert_eq!(source.connections("wait_event = 'PgSleep'").await, 1);
        outage(&proxy, false);
        source.until_idle().await;
        assert_eq!(client.run("SELECT count(*) FROM s.small").await, "3");
    }
}

#[tokio::test]
async fn a_cancel_that_gets_no_answer_is_followed_by_another() {
    let Scene { client, source, proxy, gateway: _gateway } = scene(&[], "").await;
    cancel_a_sleeper(&client, &source, || proxy.hold_cancels(true)).await;
    until("sent again", async || proxy.cancels() == (2, 0)).await;
    proxy.hold_cancels(false);
    source.until_idle().await;
}

#[tokio::test]
async fn a_cancel_that_overtakes_its_statement_is_sent_again() {
    let Scene { gateway, client, source, proxy } = scene(&[], "").await;
    proxy.hold_statements(true);
    let running = client.start("SELECT * FROM s.asleep");
    gateway.connect().await.until("SELECT remote_sql LIKE '%asleep%' FROM syscat.remote_queries", "t").await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    until("too early", async || proxy.cancels().1 > 0).await;
    proxy.hold_statements(false);
    assert_eq!(client.run("SELECT count(*) FROM s.small").await, "3");
    source.until_idle().await;
}

#[tokio::test]
async fn a_statement_whose_connection_is_lost_is_cancelled_all_the_same() {
    let Scene { client, source, proxy, gateway: _gateway } = scene(&[("TCP_TIMEOUT", "1")], "").await;
    for fault in [Fault::Cut, Fault::Deaf] {
        client.run("DECLARE c CURSOR FOR SELECT * FROM s.halfway; FETCH c").await;
        source.until_waiting("PgSleep").await;
        proxy.refuse(true);
        proxy.inflict(fault);
        client.fails("FETCH ALL c").await.is("08006", &["server \"s\""]);
        assert_eq!(source.connections("wait_event = 'PgSleep'").await, 1, "the source has not noticed");
        proxy.refuse(false);
        source.until_idle().await;
    }
}

#[tokio::test]
async fn a_source_notices_that_the_gateways_machine_has_vanished() {
    let Scene { client, source, proxy, gateway: _gateway } = scene(&[("TCP_TIMEOUT", "1")], "").await;
    let _running = client.start("SELECT * FROM s.asleep");
    source.until_waiting("PgSleep").await;
    proxy.inflict(Fault::DeafToSource);
    source.until_idle().await;
    assert_eq!(proxy.cancels().0, 0);
}

#[tokio::test]
async fn a_cancel_that_is_never_confirmed_is_logged_and_counted() {
    let Scene { gateway, client, source, proxy } = scene(&[], ", CANCEL_TIMEOUT '1'").await;
    cancel_a_sleeper(&client, &source, || proxy.hold_cancels(true)).await;
    client.until("SELECT abandoned_cancels, in_use, idle FROM syscat.pools", "1|0|0").await;
    assert_contains(&gateway.log(), &["WARN", "giving up", "server=\"s\"", "remote_pid="]);
    source.until_idle().await;
}

#[tokio::test]
async fn a_shutdown_does_not_wait_for_ever_for_a_frozen_source() {
    let Scene { mut gateway, client, source, proxy } = scene(&[], "").await;
    let running = client.start("SELECT * FROM s.asleep");
    source.until_waiting("PgSleep").await;
    proxy.freeze(true);
    assert!(gateway.stop("TERM").await.success());
    running.await.unwrap().unwrap_err().is("57P01", &[]);
    proxy.freeze(false);
    source.until_idle().await;
}

#[tokio::test]
async fn a_loads_deferred_checks_can_be_cancelled() {
    let Scene { client, source, proxy: _proxy, gateway: _gateway } = scene(&[], "").await;
    let rival = source.connect().await;
    rival.run("BEGIN; INSERT INTO target VALUES (1)").await;
    let running = client.start(LOAD);
    source.until_waiting("transactionid").await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    source.until_idle().await;
}

#[tokio::test]
async fn a_commit_is_neither_cancelled_nor_repeated() {
    let Scene { gateway, client, source, proxy } = scene(&[], "").await;
    proxy.inflict(Fault::CutAfter("COMMIT\0"));
    client.run(LOAD).await;
    assert_eq!(source.admin.run("SELECT count(*) FROM target").await, "1");

    client.run("SELECT * FROM s.small").await;
    proxy.inflict(Fault::FrozenAt("COMMIT\0"));
    let running = client.start(&LOAD.replace('1', "2"));
    gateway.connect().await.until("SELECT remote_sql FROM syscat.remote_queries", "COMMIT").await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("08007", &["unknown", "user request"]);
    proxy.freeze(false);
    client.until("SELECT count(*) FROM s.target", "2").await;
    assert_eq!(proxy.cancels().0, 0);
}

#[tokio::test]
async fn a_lost_commit_is_resolved_or_reported_as_unknown() {
    let Scene { client, source, proxy, gateway: _gateway } = scene(&[], ", CONNECT_TIMEOUT '1'").await;
    let rows = async || source.admin.run("SELECT count(*) FROM target").await;
    proxy.inflict(Fault::CutBefore("COMMIT\0"));
    client.fails(LOAD).await.is("08006", &["did not happen"]);
    source.until_idle().await;
    assert_eq!(rows().await, "0");

    client.run("BEGIN; INSERT INTO s.target VALUES (1)").await;
    proxy.inflict(Fault::CutAfter("COMMIT\0"));
    client.run("COMMIT").await;
    assert_eq!(rows().await, "1");

    client.run(&format!("BEGIN; {}", LOAD.replace('1', "2"))).await;
    proxy.inflict(Fault::CutAfter("COMMIT\0"));
    proxy.refuse(true);
    client.fails("COMMIT").await.is("08007", &["unknown", "lost the connection"]);
    source.admin.until("SELECT count(*) FROM target", "2").await;
    assert_eq!(client.run("SELECT state FROM syscat.loads ORDER BY id").await, "failed\noutcome unknown");
}

#[tokio::test]
async fn runaway_statements_cannot_keep_the_one_that_stops_them_from_running() {
    let (gateway, client) = Gateway::new().await;
    let runaways = [
        "SELECT count(*) FROM generate_series(1, 1000000) a, generate_series(1, 2000000000) b WHERE a < -b",
        "SELECT max(length(reverse(repeat('ab', 500000 + n)))) FROM generate_series(1, 100000) n",
        "SELECT repeat('a', 1000000) LIKE '%' || repeat('a', 100000 + n) || 'b' FROM generate_series(1, 2) n",
        "SELECT count(*) FROM generate_series(1, 1000000) a, generate_series(1, 2000000000) b",
    ];
    let count = std::thread::available_parallelism().unwrap().get().max(runaways.len());
    let mut running = Vec::new();
    for sql in runaways.iter().cycle().take(count) {
        running.push(gateway.connect().await.start(sql));
    }
    let others = "FROM pg_stat_activity WHERE state = 'active' AND pid <> pg_backend_pid()";
    client.until(&format!("SELECT count(*) {others}"), &count.to_string()).await;
    gateway.until_computing().await;
    client.run(&format!("SELECT pg_cancel_backend(pid) {others}")).await;
    for statement in running {
        statement.await.unwrap().unwrap_err().is("57014", &[]);
    }
    gateway.until_resting().await;
}

#[tokio::test]
async fn the_idle_timeout_is_only_for_idle_transactions() {
    let Scene { gateway, client, source, proxy: _proxy } = scene(&[], "").await;
    let (set, locker) = ("SET idle_in_transaction_session_timeout = 200", source.connect().await);
    let (outside, mut failed) = (gateway.connect().await, Raw::log_in(&gateway).await);
    outside.run(&format!("{set}; BEGIN; COMMIT")).await;
    locker.run("BEGIN; LOCK TABLE guarded").await;
    let waiting = client.start(&format!("{set}; BEGIN; SELECT count(*) FROM s.guarded; COMMIT"));
    source.until_waiting("relation").await;

    failed.query(set).replies().await;
    assert_eq!(failed.query("BEGIN; SELECT 1 / 0").replies().await.rsplit(' ').next(), Some("Z(E)"));
    assert_eq!(failed.replies().await, "E(25P03)");
    locker.run("COMMIT").await;
    assert_eq!((waiting.await.unwrap(), outside.run("SELECT 1").await), (Ok("0".to_owned()), "1".to_owned()));
}

#[tokio::test]
async fn only_a_committed_drop_of_its_own_server_stops_a_statement() {
    let Scene { gateway, client, source, proxy: _proxy } = scene(&[], "").await;
    let (admin, locker) = (gateway.connect().await, source.connect().await);
    gateway.attach("spare", &source, "").await;
    locker.run("BEGIN; LOCK TABLE guarded").await;
    let running = client.start("SELECT count(*) FROM s.guarded");
    source.until_waiting("relation").await;
    admin.run("BEGIN; DROP SERVER s CASCADE; ROLLBACK").await;
    admin.run("DROP SERVER spare CASCADE; ALTER SERVER s OPTIONS (ADD IDLE_TIMEOUT '9')").await;
    locker.run("COMMIT").await;
    assert_eq!(running.await.unwrap(), Ok("0".to_owned()));

    // This transaction has changed the catalog, and sees what others commit all the same.
    client.run("BEGIN; CREATE SCHEMA mine").await;
    admin.run("DROP SERVER s CASCADE").await;
    client.fails("SELECT * FROM s.small").await.is("42P01", &[]);
    until("closed", async || source.connections("true").await == 0).await;
}
