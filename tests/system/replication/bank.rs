//! Bank transfers under seeded faults. No reader of the target ever sees half of one, and none is lost or doubled.

use std::cell::Cell;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Kind, Pair, Target, for_each_target};
use crate::rig::{Client, Fault, PASSWORD, Proxy, patiently, until};

for_each_target!(the_total_always_holds_and_the_target_ends_equal);

const TABLES: &str = "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint); CREATE TABLE journal (amount int)";

#[derive(Clone, Copy)]
enum Mishap {
    /// The gateway dies at a place on a change's way, or on a refresh's.
    Flowing(&'static str),
    Loading(&'static str),
    Kill,
    /// At the source's proxy or the target's.
    Cut(usize, Fault),
    Pause,
}

const MISHAPS: [Mishap; 14] = [
    Mishap::Flowing("trail_written"),
    Mishap::Flowing("trail_synced"),
    Mishap::Flowing("batch_written"),
    Mishap::Flowing("batch_committed"),
    Mishap::Loading("snapshot_taken"),
    Mishap::Loading("rows_loaded"),
    Mishap::Loading("replicas_written"),
    Mishap::Loading("handed_over"),
    Mishap::Kill,
    Mishap::Cut(0, Fault::Cut),
    Mishap::Cut(1, Fault::Cut),
    Mishap::Cut(1, Fault::CutAfter("COMMIT\0")),
    Mishap::Cut(1, Fault::CutBefore("COMMIT")),
    Mishap::Pause,
];

async fn the_total_always_holds_and_the_target_ends_equal(kind: Kind) {
    let seed = std::env::var("BANK_SEED").map_or(9, |seed| seed.parse().unwrap());
    let more =
        "ALTER TABLE journal REPLICA IDENTITY FULL; INSERT INTO accounts SELECT i, 100 FROM generate_series(1, 200) i";
    let mut pair = Pair::of(kind, &format!("{TABLES}; {more}"), TABLES).await;
    let (proxies, is_done) = (pair.proxies().await, Cell::new(false));
    let tellers = [pair.source.connect().await, pair.source.connect().await];
    // The faults need the pair, and the reader its target.
    let target = std::mem::replace(&mut pair.target, Target::Postgres(pair.source.clone()));
    let faults = async {
        let (mut random, mut mishaps) = (StdRng::seed_from_u64(seed), MISHAPS);
        for failpoint in ["slot_created:1", "published:1"] {
            pair.admin.run("DROP SUBSCRIPTION IF EXISTS accounts, journal").await;
            die_at(
                &mut pair,
                failpoint,
                &["accounts", "journal"].map(|table| Pair::subscription(table, "")).join("; "),
            )
            .await;
        }
        mishaps.shuffle(&mut random);
        for mishap in mishaps {
            befall(mishap, &mut pair, &proxies, &mut random).await;
        }
        is_done.set(true);
    };
    let reading = until("done", async || {
        let total = target.run("SELECT sum(balance) FROM accounts").await;
        assert!(["∅", "20000"].contains(&&*total), "seed {seed}: the total is {total}");
        is_done.get()
    });
    tokio::join!(faults, reading, transfer(&tellers[0], seed + 1, &is_done), transfer(&tellers[1], seed + 2, &is_done));
    pair.target = target;
    pair.agrees("accounts").await;
    pair.agrees("journal").await;
    assert_eq!(
        pair.source.run("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()").await,
        "1"
    );
}

async fn transfer(teller: &Client, seed: u64, is_done: &Cell<bool>) {
    let mut random = StdRng::seed_from_u64(seed);
    until("done", async || {
        let (from, amount) = (random.random_range(1..200), random.random_range(-9..10));
        let to = random.random_range(from + 1..=200);
        let ending = if random.random_ratio(1, 10) { "ROLLBACK" } else { "COMMIT" };
        teller.run(&format!("BEGIN; UPDATE accounts SET balance = balance - {amount} WHERE id = {from}")).await;
        let rest = format!(
            "UPDATE accounts SET balance = balance + {amount} WHERE id = {to}; INSERT INTO journal VALUES ({amount})"
        );
        teller.run(&format!("{rest}; {ending}")).await;
        is_done.get()
    })
    .await;
}

async fn befall(mishap: Mishap, pair: &mut Pair, proxies: &[Proxy], random: &mut StdRng) {
    let refresh = format!("REFRESH SUBSCRIPTION {}", ["accounts", "journal"][random.random_range(0..2)]);
    match mishap {
        Mishap::Flowing(failpoint) => die_at(pair, &format!("{failpoint}:{}", random.random_range(1..20)), "").await,
        Mishap::Loading(failpoint) => die_at(pair, &format!("{failpoint}:1"), &refresh).await,
        Mishap::Kill => pair.meanwhile("").await,
        Mishap::Pause => drop(pair.admin.run(&format!("STOP QUEUE q; {refresh}; COMMIT; START QUEUE q")).await),
        Mishap::Cut(side, fault) => {
            let Some(proxy) = proxies.get(side) else { return };
            pair.admin.run("WAIT FOR QUEUE q").await;
            proxy.inflict(fault);
            pair.admin.run("WAIT FOR QUEUE q").await;
        }
    }
}

/// Starts the gateway so that it dies there, runs the statement, and starts it again once it has died.
pub async fn die_at(pair: &mut Pair, failpoint: &str, sql: &str) {
    let gateway = &mut pair.gateway;
    gateway.stop("KILL").await;
    let log = std::fs::File::create(gateway.path("log")).unwrap();
    let mut doomed = gateway.command("serve").env("FEDGATE_FAILPOINTS", failpoint).stderr(log).spawn().unwrap();
    // It may die before it answers, or even before it listens.
    let asking = async {
        until("listening", async || gateway.announced("listening on 127.0.0.1:").is_some()).await;
        let port = gateway.announced("listening on 127.0.0.1:").unwrap();
        if let Ok(client) = Client::connect(port, "fedgate", "admin", PASSWORD).await {
            drop(client.attempt(sql).await);
        }
        std::future::pending().await
    };
    let status = tokio::select! {
        status = patiently(doomed.wait()) => status,
        never = asking => never,
    };
    assert_eq!(status.unwrap().code(), Some(137), "{failpoint}:\n{}", gateway.log());
    pair.admin = gateway.start().await;
}
