//! Bank transfers under seeded faults. No reader of the target ever sees half of one, and none is lost or doubled.

use std::cell::Cell;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Kind, Origin, Pair, Target, for_each_flavor, for_each_target};
use crate::rig::{Client, Fault, Flavor, Mysql, PASSWORD, Proxy, patiently, until};

for_each_target!(the_total_always_holds_and_the_target_ends_equal);
for_each_flavor!(so_it_does_with_xa_and_a_binary_log_that_rotates);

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

/// How a transfer begins and ends. One in ten is of the first kind.
type Ways = &'static [[&'static str; 2]];
const PLAIN: Ways = &[["BEGIN", "ROLLBACK"], ["BEGIN", "COMMIT"]];
/// `?` is a name that no other teller has.
const WITH_XA: Ways = &[
    ["XA START ?", "XA END ?; XA PREPARE ?; XA ROLLBACK ?"],
    ["XA START ?", "XA END ?; XA PREPARE ?; DO SLEEP(0.005); XA COMMIT ?"],
    ["BEGIN", "COMMIT"],
    ["BEGIN", "SAVEPOINT s; INSERT INTO journal VALUES (99); ROLLBACK TO s; COMMIT"],
];

async fn the_total_always_holds_and_the_target_ends_equal(kind: Kind) {
    let more =
        "ALTER TABLE journal REPLICA IDENTITY FULL; INSERT INTO accounts SELECT i, 100 FROM generate_series(1, 200) i";
    let mut pair = Pair::of(kind, &format!("{TABLES}; {more}"), TABLES).await;
    bank(&mut pair, &["slot_created:1", "published:1"], PLAIN).await;
    assert_eq!(
        pair.source.run("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()").await,
        "1"
    );
}

async fn so_it_does_with_xa_and_a_binary_log_that_rotates(flavor: Flavor) {
    let rows = Vec::from_iter((1..=200).map(|id| format!("({id}, 100)"))).join(", ");
    let source = Mysql::logged(flavor, &format!("{TABLES}; INSERT INTO accounts VALUES {rows}")).await;
    source.ask("SET GLOBAL max_binlog_size = 65536").await;
    let mut pair = Pair::with(Kind::Postgres, source, TABLES, &[]).await;
    bank(&mut pair, &["slot_created:1"], WITH_XA).await;
    assert_eq!(pair.events("refresh").await.iter().find(|message| !message.contains("asked for")), None);
}

/// The gateway first dies at each of the `beginnings`.
async fn bank(pair: &mut Pair<impl Origin>, beginnings: &[&str], ways: Ways) {
    let seed = std::env::var("BANK_SEED").map_or(9, |seed| seed.parse().unwrap());
    let (proxies, is_done) = (pair.proxies().await, Cell::new(false));
    let tellers = [pair.source.session().await, pair.source.session().await];
    // The faults need the pair, and the reader its target.
    let target = std::mem::replace(&mut pair.target, Target::Sqlite(rusqlite::Connection::open_in_memory().unwrap()));
    let faults = async {
        let (mut random, mut mishaps) = (StdRng::seed_from_u64(seed), MISHAPS);
        for failpoint in beginnings {
            pair.admin.run("DROP SUBSCRIPTION IF EXISTS accounts, journal").await;
            die_at(pair, failpoint, &["accounts", "journal"].map(|table| Pair::subscription(table, "")).join("; "))
                .await;
        }
        mishaps.shuffle(&mut random);
        for mishap in mishaps {
            befall(mishap, pair, &proxies, &mut random).await;
        }
        is_done.set(true);
    };
    let reading = until("done", async || {
        let total = target.run("SELECT sum(balance) FROM accounts").await;
        assert!(["∅", "20000"].contains(&&*total), "seed {seed}: the total is {total}");
        is_done.get()
    });
    let telling = |teller: usize| transfer(&tellers[teller], ways, seed + 1 + teller as u64, &is_done);
    tokio::join!(faults, reading, telling(0), telling(1));
    pair.target = target;
    pair.agrees("accounts").await;
    pair.agrees("journal").await;
}

async fn transfer(teller: &impl AsyncFn(&str) -> String, ways: Ways, seed: u64, is_done: &Cell<bool>) {
    let mut random = StdRng::seed_from_u64(seed);
    until("done", async || {
        let (from, amount) = (random.random_range(1..200), random.random_range(-9..10));
        let to = random.random_range(from + 1..=200);
        let way = if random.random_ratio(1, 10) { 0 } else { random.random_range(1..ways.len()) };
        let [start, ending] = ways[way].map(|sql| sql.replace('?', &format!("'teller {seed}'")));
        teller(&format!("{start}; UPDATE accounts SET balance = balance - {amount} WHERE id = {from}")).await;
        let rest = format!(
            "UPDATE accounts SET balance = balance + {amount} WHERE id = {to}; INSERT INTO journal VALUES ({amount})"
        );
        teller(&format!("{rest}; {ending}")).await;
        is_done.get()
    })
    .await;
}

async fn befall(mishap: Mishap, pair: &mut Pair<impl Origin>, proxies: &[Proxy], random: &mut StdRng) {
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
pub async fn die_at(pair: &mut Pair<impl Origin>, failpoint: &str, sql: &str) {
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
