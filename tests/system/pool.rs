//! The pool: its limit, its order, and connections that have died in it.

use futures::future::join_all;

use crate::rig::{Client, Cluster, Fault, Gateway, Proxy, Source, until};

const TABLES: &str = "
    CREATE TABLE small AS SELECT generate_series(1, 3) AS id;
    CREATE TABLE guarded (id int);
    CREATE TABLE arrivals (turn serial, client int);
    CREATE VIEW flood AS SELECT generate_series(1, 2000000000) AS id";
const USAGE: &str = "SELECT in_use, waiting FROM syscat.pools WHERE server = 's'";

async fn scene(options: &str) -> (Gateway, Client, Source) {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("s", &source, options).await;
    (gateway, client, source)
}

/// Leaves that many connections idle in the pool of `s`.
async fn fill(gateway: &Gateway, source: &Source, count: usize) {
    let (locker, observer) = (source.connect().await, gateway.connect().await);
    locker.run("BEGIN; LOCK TABLE guarded").await;
    let running = join_all((0..count).map(async |_| gateway.connect().await.start("SELECT * FROM s.guarded"))).await;
    until("all waiting", async || source.connections("wait_event = 'relation'").await == count).await;
    locker.run("COMMIT").await;
    join_all(running).await;
    observer.until("SELECT in_use FROM syscat.pools WHERE server = 's'", "0").await;
}

#[tokio::test]
async fn waiters_are_served_in_order_of_arrival() {
    let (gateway, observer, source) = scene(", MAX_CONNECTIONS '1'").await;
    observer.run("DECLARE c CURSOR FOR SELECT * FROM s.flood; FETCH c").await;
    let mut running = Vec::new();
    for client in 1..=6 {
        let load = format!("LOAD FROM (SELECT {client}) OF CURSOR INSERT INTO s.arrivals (client)");
        running.push(gateway.connect().await.start(&load));
        observer.until(USAGE, &format!("1|{client}")).await;
    }
    observer.run("CLOSE c").await;
    join_all(running).await;
    assert_eq!(source.admin.run("SELECT array_agg(client ORDER BY turn) FROM arrivals").await, "{1,2,3,4,5,6}");
}

#[tokio::test]
async fn the_limit_holds_across_changes_to_the_server() {
    let (gateway, observer, source) = scene(", MAX_CONNECTIONS '2'").await;
    let (locker, mut running) = (source.connect().await, Vec::new());
    locker.run("BEGIN; LOCK TABLE guarded").await;
    for (change, usage) in [
        ("ADD IDLE_TIMEOUT '90'", "1|0"),
        ("SET IDLE_TIMEOUT '80'", "2|0"),
        ("SET IDLE_TIMEOUT '70'", "2|1"),
        ("SET MAX_CONNECTIONS '3'", "3|1"),
        ("SET MAX_CONNECTIONS '1'", "3|2"),
    ] {
        observer.run(&format!("ALTER SERVER s OPTIONS ({change})")).await;
        running.push(gateway.connect().await.start("SELECT count(*) FROM s.guarded"));
        observer.until(USAGE, usage).await;
    }
    until("three at the source", async || source.connections("wait_event = 'relation'").await == 3).await;
    locker.run("COMMIT").await;
    assert!(join_all(running).await.into_iter().all(|outcome| outcome.unwrap().is_ok()));

    locker.run("BEGIN; LOCK TABLE guarded").await;
    let _running = join_all((0..3).map(async |_| gateway.connect().await.start("SELECT * FROM s.guarded"))).await;
    observer.until(USAGE, "1|2").await;
    until("one at the source", async || source.connections("true").await == 1).await;
}

#[tokio::test]
async fn each_mapping_has_its_own_pool() {
    let (gateway, observer, source) = scene(", MAX_CONNECTIONS '1'").await;
    observer.run("DECLARE c CURSOR FOR SELECT * FROM s.flood; FETCH c").await;
    observer.run("CREATE USER MAPPING FOR USER SERVER s OPTIONS (REMOTE_AUTHID 'postgres')").await;
    assert_eq!(gateway.connect().await.run("SELECT count(*) FROM s.small").await, "3");
    observer.until("SELECT mapping, in_use, idle FROM syscat.pools", "PUBLIC|1|0\nadmin|0|1").await;
    assert_eq!(source.connections("true").await, 1);
}

#[tokio::test]
async fn connections_that_are_not_needed_expire() {
    let (gateway, client, source) = scene(", IDLE_TIMEOUT '1'").await;
    fill(&gateway, &source, 3).await;
    until("down to what one client needs", async || {
        client.run("SELECT * FROM s.small").await;
        client.until(USAGE, "0|0").await;
        source.connections("true").await == 1
    })
    .await;
    until("closed", async || source.connections("true").await == 0).await;
    assert_eq!(client.run("SELECT count(*) FROM s.small").await, "3");
}

#[tokio::test]
async fn clients_that_wait_for_each_others_cursors_are_told() {
    let (gateway, observer, _source) = scene(", MAX_CONNECTIONS '2'").await;
    let clients = [gateway.connect().await, gateway.connect().await];
    for client in &clients {
        client.run("BEGIN; DECLARE c CURSOR FOR SELECT * FROM s.flood; FETCH c").await;
    }
    let count = "SELECT count(*) FROM s.small";
    let (innocent, first) = (gateway.connect().await.start(count), clients[0].start(count));
    observer.until(USAGE, "2|2").await;
    let mut outcomes = [clients[1].attempt(count).await, first.await.unwrap()];
    outcomes.sort_by_key(Result::is_err);
    let [survivor, victim] = outcomes;
    victim.unwrap_err().is("40P01", &["server \"s\"", "MAX_CONNECTIONS"]);
    assert_eq!((survivor.unwrap(), innocent.await.unwrap().unwrap()), ("3".to_owned(), "3".to_owned()));
}

#[tokio::test]
async fn one_who_only_waits_behind_a_deadlock_is_spared() {
    let (gateway, client, source) = scene("").await;
    gateway.attach("later", &source, ", MAX_CONNECTIONS '1'").await;
    client.run("BEGIN; DECLARE c CURSOR FOR SELECT * FROM later.flood; FETCH c").await;
    let behind = gateway.connect().await.start("SELECT count(*) FROM s.small a, later.small b");
    client.until("SELECT sum(in_use), sum(waiting) FROM syscat.pools", "2|1").await;
    client.fails("SELECT * FROM later.small").await.is("53300", &["cursors"]);
    assert_eq!(behind.await.unwrap(), Ok("9".to_owned()));
}

#[tokio::test]
async fn a_limit_counts_from_its_commit_and_for_those_who_wait_already() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.add_server("s", &source, ", MAX_CONNECTIONS '2'").await;
    client.run("BEGIN; ALTER SERVER s OPTIONS (SET MAX_CONNECTIONS '9'); SELECT * FROM s.public.small; ROLLBACK").await;
    assert_eq!(client.run("SELECT max_connections FROM syscat.pools").await, "2");

    client.run("CREATE NICKNAME guarded FOR s.public.guarded; CREATE NICKNAME flood FOR s.public.flood").await;
    client
        .run("DECLARE a CURSOR FOR SELECT * FROM flood; FETCH a; DECLARE b CURSOR FOR SELECT * FROM flood; FETCH b")
        .await;
    let locker = source.connect().await;
    locker.run("BEGIN; LOCK TABLE guarded").await;
    let _waiting = join_all((0..3).map(async |_| gateway.connect().await.start("SELECT * FROM guarded"))).await;
    client.until(USAGE, "2|3").await;
    client.run("ALTER SERVER s OPTIONS (SET MAX_CONNECTIONS '1')").await;
    client.run("CLOSE ALL").await;
    client.until(USAGE, "1|2").await;
}

#[tokio::test]
async fn connections_that_died_unnoticed_cost_no_statement() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    let proxy = Proxy::to(source.port).await;
    gateway.attach("s", &source.via(proxy.port), "").await;
    for statement in [
        "SELECT count(*) FROM s.small",
        "SELECT count(*), pg_backend_pid() FROM s.small a, s.small b",
        "DECLARE c CURSOR FOR SELECT * FROM s.small",
        "ALTER NICKNAME s.small REFRESH",
        "LOAD FROM (SELECT 1) OF CURSOR INSERT INTO s.guarded",
    ] {
        fill(&gateway, &source, 3).await;
        proxy.inflict(Fault::Forgotten);
        client.run(statement).await;
    }
    assert_eq!(source.admin.run("SELECT count(*) FROM guarded").await, "1");
    assert_eq!(gateway.log().matches("a pooled connection was dead").count(), 15);
}

#[tokio::test]
async fn a_pooled_connection_that_swallows_packets_costs_no_statement() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::with(&[("TCP_TIMEOUT", "1")]).await);
    let proxy = Proxy::to(source.port).await;
    gateway.attach("s", &source.via(proxy.port), "").await;
    proxy.inflict(Fault::Deaf);
    assert_eq!(client.run("SELECT count(*) FROM s.small").await, "3");
}

#[tokio::test]
async fn a_write_is_not_tried_again() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    let proxy = Proxy::to(source.port).await;
    gateway.attach("s", &source.via(proxy.port), "").await;
    proxy.inflict(Fault::CutAfter("SET CONSTRAINTS"));
    client.fails("LOAD FROM (SELECT 1) OF CURSOR INSERT INTO s.arrivals (client)").await.is("08006", &[]);
    source
        .admin
        .until("SELECT (SELECT count(*) FROM arrivals), last_value, is_called FROM arrivals_turn_seq", "0|1|t")
        .await;
}

#[tokio::test]
async fn a_restarted_source_costs_no_statement() {
    let (mut cluster, (gateway, client)) = (Cluster::start(), Gateway::new().await);
    let mut source = cluster.source("", TABLES).await;
    gateway.attach("s", &source, "").await;
    // A fast shutdown, and an immediate one.
    for signal in ["INT", "QUIT"] {
        fill(&gateway, &source, 3).await;
        cluster.restart(signal).await;
        assert_eq!(client.run("SELECT count(*) FROM s.small").await, "3");
        source.admin = source.connect().await;
    }
}

#[tokio::test]
async fn a_source_that_says_it_is_starting_is_waited_for() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    let proxy = Proxy::to(source.port).await;
    gateway.add_server("s", &source.via(proxy.port), ", CONNECT_TIMEOUT '1'").await;
    proxy.pretend_to_start(usize::MAX);
    client.fails("SELECT * FROM s.public.small").await.is("57P03", &["server \"s\"", "starting up"]);
    client.run("ALTER SERVER s OPTIONS (DROP CONNECT_TIMEOUT)").await;
    proxy.pretend_to_start(3);
    assert_eq!(client.run("SELECT count(*) FROM s.public.small").await, "3");
}
