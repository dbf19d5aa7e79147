//! pgbench's transactions, replicated by fedgate and by a native subscription: a backlog, and then a steady rate.

use std::time::{Duration, Instant};

use crate::figures::{Runs, heading, shell, timed, url, watched};
use crate::rig::{Cluster, Gateway, Source};

pub const TABLES: [&str; 5] = ["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history", "mark"];
pub const MARK: &str = "CREATE TABLE mark (id int PRIMARY KEY, n int)";
const BACKLOG: usize = 100_000;
const ROUNDS: usize = 5;
const RATE: usize = 1000;
const SECONDS: usize = 30;
const SUMS: &str =
    "SELECT (SELECT sum(abalance::int8 * aid) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
                           (SELECT sum(bbalance) FROM pgbench_branches), count(*), sum(delta) FROM pgbench_history";

pub async fn run() {
    let (upstream, downstream) = (Cluster::logical(), Cluster::start());
    let bank = upstream.source("", &format!("{MARK}; INSERT INTO mark VALUES (1, 0)")).await;
    pgbench(&bank, "-q -i -s 10").await;
    bank.run("ALTER TABLE pgbench_history REPLICA IDENTITY FULL").await;
    let native = copy(&downstream).await;
    // Otherwise its worker may take five seconds to start.
    native.admin.run("ALTER SYSTEM SET wal_retrieve_retry_interval = 10").await;
    native.admin.run("SELECT pg_reload_conf()").await;
    bank.run(&format!("CREATE PUBLICATION native FOR TABLE {}", TABLES.join(", "))).await;
    native.admin.run(&format!("CREATE SUBSCRIPTION native CONNECTION '{}' PUBLICATION native", url(&bank))).await;
    native.admin.until("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel", "t").await;
    let (paused, halted) = (copy(&downstream).await, copy(&downstream).await);
    let (pausing, mut halting) = (replicating(&bank, &paused).await, replicating(&bank, &halted).await);
    let admin = pausing.connect().await;

    let (mut runs, mut memory) = ([(); 3].map(|()| Runs::default()), [0; 3]);
    native.admin.run("ALTER SUBSCRIPTION native DISABLE").await;
    admin.run("STOP QUEUE q").await;
    halting.stop("TERM").await;
    for _ in 0..ROUNDS {
        pgbench(&bank, &format!("-n -M prepared -c 4 -t {}", BACKLOG / 4)).await;
        let (mark, end) = (mark(&bank).await, bank.run("SELECT pg_current_wal_lsn()").await);
        bank.admin
            .until(&format!("SELECT bool_or(confirmed_flush_lsn >= '{end}') FROM pg_replication_slots"), "t")
            .await;
        let mut note = |route: usize, (((), seconds), megabytes): (((), f64), u64)| {
            runs[route].0.push(BACKLOG as f64 / seconds);
            memory[route] = megabytes.max(memory[route]);
        };
        let draining = async {
            native.admin.run("ALTER SUBSCRIPTION native ENABLE").await;
            arrival(&native, mark).await;
        };
        note(0, (timed(draining).await, 0));
        native.admin.run("ALTER SUBSCRIPTION native DISABLE").await;
        let draining = async {
            admin.run("START QUEUE q").await;
            arrival(&paused, mark).await;
        };
        note(1, watched(&pausing, timed(draining)).await);
        admin.run("STOP QUEUE q").await;
        let (_, starting) = timed(halting.start()).await;
        let (((), seconds), megabytes) = watched(&halting, timed(arrival(&halted, mark))).await;
        note(2, (((), starting + seconds), megabytes));
        halting.stop("TERM").await;
    }
    heading(&["Route", "The backlog is in", "Median, a second", "Range", "Over the native", "Gateway's memory, MB"]);
    let routes = [
        "native subscription | the source's log",
        "fedgate, after `STOP QUEUE` | the trail",
        "fedgate, after a shutdown | the source's log",
    ];
    for ((route, own), memory) in routes.iter().zip(&runs).zip(memory) {
        println!(
            "| {route} | {} | {} |",
            own.beside(&runs[0], 0),
            if memory > 0 { memory.to_string() } else { String::new() }
        );
    }
    for target in [&native, &paused, &halted] {
        assert_eq!(target.run(SUMS).await, bank.run(SUMS).await);
    }

    heading(&["Route", "Median lag, ms", "99th percentile", "Longest", "Gateway's memory, MB"]);
    admin.run("START QUEUE q").await;
    let (figures, memory) = watched(&pausing, lag(&bank, &paused)).await;
    println!("| fedgate | {figures} | {memory} |");
    assert_eq!(admin.run("VERIFY SUBSCRIPTION pgbench_accounts; VERIFY SUBSCRIPTION pgbench_history").await, "");
    drop(pausing);
    native.admin.run("ALTER SUBSCRIPTION native ENABLE").await;
    println!("| native subscription | {} | |", lag(&bank, &native).await);
}

pub async fn pgbench(database: &Source, arguments: &str) -> String {
    shell(&format!("\"$PG_BIN/pgbench\" {arguments} {}", url(database))).await
}

async fn copy(cluster: &Cluster) -> Source {
    let target = cluster.source("", MARK).await;
    pgbench(&target, "-q -i -I dtp").await;
    target
}

async fn replicating(bank: &Source, target: &Source) -> Gateway {
    let (gateway, admin) = Gateway::new().await;
    gateway.attach("bank", bank, "").await;
    gateway.attach("copy", target, "").await;
    let subscription =
        |table| format!("CREATE SUBSCRIPTION {table} ON QUEUE q INTO copy.{table} AS SELECT * FROM bank.{table};");
    admin
        .run(&format!(
            "CREATE QUEUE q FROM SERVER bank TO SERVER copy; {} WAIT FOR QUEUE q",
            TABLES.map(subscription).concat()
        ))
        .await;
    gateway
}

/// Commits a change that comes after all others.
pub async fn mark(bank: &Source) -> u64 {
    bank.run("UPDATE mark SET n = n + 1 RETURNING n").await.parse().unwrap()
}

async fn arrival(target: &Source, mark: u64) {
    while target.admin.run("SELECT n FROM mark").await != mark.to_string() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// From a commit at the source until a reader of the target sees it.
async fn lag(bank: &Source, target: &Source) -> String {
    arrival(target, mark(bank).await).await;
    let (mut lags, end) = (Runs::default(), Instant::now() + Duration::from_secs(SECONDS as u64));
    let probing = async {
        while Instant::now() < end {
            lags.0.push(1e3 * timed(arrival(target, mark(bank).await)).await.1);
            tokio::time::sleep(Duration::from_millis(rand::random_range(10..40))).await;
        }
    };
    let arguments = format!("-n -M prepared -c 4 -R {RATE} -T {SECONDS}");
    let (report, ()) = tokio::join!(pgbench(bank, &arguments), probing);
    let rate: f64 = report.split_once("tps = ").unwrap().1.split_once(' ').unwrap().0.parse().unwrap();
    assert!(rate > 0.97 * RATE as f64, "the source managed only {rate} transactions a second");
    [50, 99, 100].map(|percent| format!("{:.1}", lags.percentile(percent))).join(" | ")
}
