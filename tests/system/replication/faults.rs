//! Servers that restart or go back in time, a disk that fills, and a trail that breaks.

use std::path::PathBuf;

use rlimit::{Resource, prlimit};

use super::{FILLED, Kind, Pair, TABLE, Target};
use crate::rig::{Cluster, Fault, Source, assert_contains};

const BULK: &str =
    "UPDATE t SET n = n + 1, doc = (SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 150))";
const QUEUE: &str = "SELECT state, sqlstate FROM syscat.queues WHERE name = 'q'";

fn segments(pair: &Pair) -> Vec<PathBuf> {
    let within = |dir: PathBuf| std::fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut all = Vec::from_iter(within(pair.gateway.path("data/replication")).flat_map(within).flat_map(within));
    all.sort();
    all
}

async fn until_confirmed(source: &Source) {
    let end = source.run("SELECT pg_current_wal_lsn()").await;
    let sql =
        format!("SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE database = current_database()");
    source.admin.until(&sql, "t").await;
}

/// Both are databases of the cluster.
async fn within(cluster: &Cluster) -> Pair {
    let (source, target) = (cluster.source("", FILLED).await, cluster.source("", TABLE).await);
    let (gateway, admin) = crate::rig::Gateway::new().await;
    gateway.attach("src", &source, "").await;
    gateway.attach("dst", &target, "").await;
    admin
        .run(&format!(
            "CREATE QUEUE q FROM SERVER src TO SERVER dst; {}; WAIT FOR QUEUE q",
            Pair::subscription("t", "")
        ))
        .await;
    Pair { gateway, admin, source, target: Target::Postgres(target) }
}

async fn restart(pair: &mut Pair, cluster: &mut Cluster, how: &str) {
    cluster.restart(how).await;
    pair.source.admin = pair.source.connect().await;
    let Target::Postgres(target) = &mut pair.target else { unreachable!() };
    target.admin = target.connect().await;
}

#[tokio::test]
async fn both_servers_may_restart_or_crash() {
    let mut cluster = Cluster::logical();
    let mut pair = within(&cluster).await;
    for signal in ["INT", "QUIT", "QUIT"] {
        pair.source.run("UPDATE t SET n = n + 1; INSERT INTO t SELECT max(id) + 1 FROM t").await;
        restart(&mut pair, &mut cluster, signal).await;
        pair.after("INSERT INTO t SELECT max(id) + 1 FROM t", &["t"]).await;
    }
    assert_eq!(pair.refreshes().await, 1);
}

#[tokio::test]
async fn a_source_that_is_turned_back_with_its_slot_is_found_out() {
    let mut cluster = Cluster::logical();
    let source = cluster.source("", FILLED).await;
    let mut pair = Pair::with(Kind::Postgres, source, TABLE, &[]).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    cluster.restart("INT cp -a data backup").await;
    pair.source.admin = pair.source.connect().await;
    pair.after("UPDATE t SET n = 1", &["t"]).await;
    pair.gateway.stop("KILL").await;
    cluster.restart("INT rm -r data; mv backup data").await;
    pair.source.admin = pair.source.connect().await;
    // This takes its log past where the gateway had read.
    pair.source.run("INSERT INTO t SELECT generate_series(101, 9000)").await;
    pair.admin = pair.gateway.start().await;
    pair.is_stopped().await.is("55000", &["turned back", "REFRESH SUBSCRIPTION t"]);
    assert_eq!(pair.target.run("SELECT sum(n), count(*) FROM t").await, "100|100");
    pair.admin.run("REFRESH SUBSCRIPTION t").await;
    pair.agrees("t").await;
}

#[tokio::test]
async fn a_lost_slot_publication_or_position_demands_a_refresh() {
    let mut pair = Pair::flowing().await;
    let slots = "FROM pg_replication_slots WHERE database = current_database()";
    for (loss, cause) in
        [("slot", "slot was lost"), ("publication", "slot was lost"), ("position", "position table is gone")]
    {
        pair.gateway.stop("KILL").await;
        pair.source.admin.until(&format!("SELECT active {slots}"), "f").await;
        let publication = pair.source.run("SELECT pubname FROM pg_publication").await;
        match loss {
            "slot" => pair.source.run(&format!("SELECT pg_drop_replication_slot(slot_name) {slots}")).await,
            "publication" => pair.source.run(&format!("DROP PUBLICATION {publication}")).await,
            _ => pair.target.run("DROP TABLE fedgate_position").await,
        };
        pair.source.run("UPDATE t SET n = n + 1").await;
        pair.admin = pair.gateway.start().await;
        pair.is_stopped().await.is("55000", &[cause, "REFRESH SUBSCRIPTION t"]);
        pair.admin.run("REFRESH SUBSCRIPTION t").await;
        pair.after("DELETE FROM t WHERE id = (SELECT min(id) FROM t)", &["t"]).await;
        assert_eq!(pair.source.run(&format!("SELECT count(*) {slots}")).await, "1");
    }
    assert_eq!(segments(&pair).len(), 1);
}

#[tokio::test]
async fn a_target_that_is_turned_back_gets_the_changes_again() {
    let pair = Pair::flowing().await;
    pair.target.run("CREATE TABLE rows AS TABLE t; CREATE TABLE place AS TABLE fedgate_position").await;
    pair.after("DELETE FROM t WHERE id < 50", &["t"]).await;
    pair.target
        .run("TRUNCATE t, fedgate_position; INSERT INTO t TABLE rows; INSERT INTO fedgate_position TABLE place")
        .await;
    pair.after("DELETE FROM t WHERE id > 60", &["t"]).await;
    assert_eq!(pair.refreshes().await, 1);
}

#[tokio::test]
async fn a_torn_trail_is_cut_and_one_that_has_lost_changes_means_a_refresh() {
    let mut pair = Pair::flowing().await;
    type Damage = fn(Vec<u8>) -> Vec<u8>;
    let damages: [(Damage, usize); 4] = [
        (|bytes| [&bytes[..], &[0, 0, 0, 9, 1, 2, 3]].concat(), 1),
        (|bytes| [&bytes[..], &[0; 4096]].concat(), 1),
        (|bytes| bytes[..bytes.len() / 3].to_vec(), 2),
        (|_| Vec::new(), 3),
    ];
    for (damage, refreshes) in damages {
        pair.admin.run("STOP QUEUE q").await;
        pair.source.run(BULK).await;
        until_confirmed(&pair.source).await;
        pair.gateway.stop("KILL").await;
        let last = segments(&pair).pop().unwrap();
        std::fs::write(&last, damage(std::fs::read(&last).unwrap())).unwrap();
        pair.admin = pair.gateway.start().await;
        pair.admin.run("START QUEUE q").await;
        pair.after("DELETE FROM t WHERE id = (SELECT min(id) FROM t)", &["t"]).await;
        assert_eq!(pair.refreshes().await, refreshes);
    }
}

#[tokio::test]
async fn a_full_disk_holds_the_changes_at_the_source_until_there_is_room() {
    let pair = Pair::flowing().await;
    let limit =
        |bytes| prlimit(pair.gateway.pid() as i32, Resource::FSIZE, Some((bytes, rlimit::INFINITY)), None).unwrap();
    limit(300 << 10);
    pair.source.run(BULK).await;
    pair.admin.until(QUEUE, "retrying|58030").await;
    assert_eq!(pair.target.run("SELECT count(doc) FROM t").await, "0");
    limit(rlimit::INFINITY);
    pair.after(BULK, &["t"]).await;
    assert_eq!((pair.admin.run(QUEUE).await, pair.refreshes().await), ("running|∅".to_owned(), 1));
}

#[tokio::test]
async fn a_stopped_queue_costs_the_trail_and_not_the_sources_log_up_to_the_limit() {
    let pair = Pair::with(Kind::Postgres, Source::logical(FILLED).await, TABLE, &[("TRAIL_LIMIT", "2MB")]).await;
    pair.subscribe("t", "").await;
    for (rounds, refreshes) in [(2, 1), (8, 2)] {
        pair.admin.run("WAIT FOR QUEUE q; STOP QUEUE q").await;
        for _ in 0..rounds {
            pair.source.run(BULK).await;
        }
        until_confirmed(&pair.source).await;
        pair.admin.until("SELECT trail_bytes BETWEEN 900000 AND 2 << 20 FROM syscat.queues", "t").await;
        pair.admin.run("START QUEUE q").await;
        pair.agrees("t").await;
        assert_eq!(pair.refreshes().await, refreshes);
        crate::rig::until("trimmed", async || segments(&pair).len() == 1).await;
    }
    assert_contains(&pair.events("fault").await.concat(), &["--trail-limit"]);
}

/// The target has not noticed, so the lost transaction still has its locks.
#[tokio::test]
async fn a_cut_network_is_outlasted_and_its_leftovers_are_ended() {
    let pair = Pair::flowing().await;
    let proxies = pair.proxies().await;
    for (proxy, fault) in [(&proxies[0], Fault::Cut), (&proxies[1], Fault::CutAfter("unnest"))] {
        pair.after("UPDATE t SET n = n + 1", &["t"]).await;
        proxy.refuse(true);
        proxy.inflict(fault);
        pair.source.run("UPDATE t SET n = n + 1").await;
        pair.admin.until("SELECT state, left(sqlstate, 2), lag_seconds > 0 FROM syscat.queues", "retrying|08|t").await;
        proxy.refuse(false);
        pair.agrees("t").await;
    }
    assert_eq!(pair.refreshes().await, 1);
}
