//! APPLY_AGENTS: a backlog in the trail, applied through a proxy that delays what goes to the target.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep_until};

use crate::figures::{Runs, heading, timed};
use crate::replication::{MARK, TABLES, mark, pgbench};
use crate::rig::{Client, Cluster, Gateway, Mysql, Source};

const DELAY: Duration = Duration::from_millis(5);
const AGENTS: [usize; 3] = [1, 4, 8];
const BACKLOG: usize = 40_000;
const ROUNDS: usize = 5;
/// It stands for a row that has to be read from a disk.
const WAITING: &str = "
    CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.001); RETURN NULL; END';
    CREATE TRIGGER pause AFTER UPDATE ON pgbench_accounts
        FOR EACH ROW WHEN (NEW.aid % 10 = 0) EXECUTE FUNCTION pause()";

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Postgres,
    Waiting,
    Mariadb,
}

pub async fn run() {
    let (upstream, downstream) = (Cluster::logical(), Cluster::start());
    heading(&["Transactions", "Target", "Agents", "Median, a second", "Range", "Over one agent"]);
    for (title, script, target) in [
        ("independent | PostgreSQL", "simple-update", Target::Postgres),
        ("independent | PostgreSQL, waiting", "simple-update", Target::Waiting),
        ("independent | MariaDB", "simple-update", Target::Mariadb),
        ("dependent | PostgreSQL", "tpcb-like", Target::Postgres),
    ] {
        let bank = upstream.source("", &format!("{MARK}; INSERT INTO mark VALUES (1, 0)")).await;
        pgbench(&bank, "-q -i -s 4").await;
        bank.run("ALTER TABLE pgbench_history REPLICA IDENTITY FULL").await;
        let (gateway, admin) = Gateway::new().await;
        gateway.attach("bank", &bank, "").await;
        let mut copies = Vec::new();
        for agents in AGENTS {
            copies.push(replicate(&admin, agents, target, &downstream).await);
        }
        let mut runs = AGENTS.map(|_| Runs::default());
        for _ in 0..ROUNDS {
            pgbench(&bank, &format!("-n -M prepared -b {script} -c 4 -t {}", BACKLOG / 4)).await;
            mark(&bank).await;
            let end = bank.run("SELECT pg_current_wal_lsn()").await;
            let own = "FROM pg_replication_slots WHERE database = current_database()";
            bank.admin.until(&format!("SELECT confirmed_flush_lsn >= '{end}' {own}"), "t").await;
            for (agents, runs) in AGENTS.iter().zip(&mut runs) {
                let (_, seconds) = timed(admin.run(&format!("START QUEUE q{agents}; WAIT FOR QUEUE q{agents}"))).await;
                runs.0.push(BACKLOG as f64 / seconds);
                admin.run(&format!("STOP QUEUE q{agents}")).await;
            }
        }
        let sums = |schema: &str| {
            let accounts = format!("SELECT sum(abalance::int8 * aid) FROM {schema}.pgbench_accounts");
            format!("SELECT ({accounts}), count(*), sum(delta) FROM {schema}.pgbench_history")
        };
        for ((agents, own), copy) in AGENTS.iter().zip(&runs).zip(&copies) {
            assert_eq!(admin.run(&sums(copy)).await, admin.run(&sums("bank")).await);
            println!("| {title} | {agents} | {} |", own.beside(&runs[0], 0));
        }
        assert_eq!(admin.run("SELECT message FROM syscat.events WHERE kind = 'fault'").await, "");
        admin.run("DROP SERVER bank CASCADE").await;
    }
}

/// Leaves the queue stopped, and returns the server and the schema of its target.
async fn replicate(admin: &Client, agents: usize, target: Target, cluster: &Cluster) -> String {
    let (server, mut postgres) = (format!("copy{agents}"), None::<Source>);
    let (definition, schema) = if target == Target::Mariadb {
        let database = Mysql::new("DO 0").await;
        (database.definition(&server, delayed(database.port).await, ""), database.name.clone())
    } else {
        let database = postgres.insert(cluster.source("", "").await);
        (database.via(delayed(database.port).await).definition(&server, ""), "public".to_owned())
    };
    let (queue, copy) = (format!("q{agents}"), format!("{server}.{schema}"));
    let subscription = |table| {
        format!(
            "CREATE SUBSCRIPTION {table}{agents} ON QUEUE {queue} INTO {copy}.{table} AS SELECT * FROM bank.{table};"
        )
    };
    admin.run(&definition).await;
    admin
        .run(&format!("CREATE QUEUE {queue} FROM SERVER bank TO SERVER {server} OPTIONS (APPLY_AGENTS '{agents}')"))
        .await;
    admin.run(&format!("{} WAIT FOR QUEUE {queue}; STOP QUEUE {queue}", TABLES.map(subscription).concat())).await;
    if let Some(database) = postgres.filter(|_| target == Target::Waiting) {
        database.run(WAITING).await;
    }
    copy
}

/// The port of a proxy that holds back each byte for the server by [`DELAY`], and limits nothing else.
async fn delayed(upstream: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(carry(near, upstream));
        }
    });
    port
}

async fn carry(mut near: TcpStream, upstream: u16) -> std::io::Result<()> {
    let mut far = TcpStream::connect(("127.0.0.1", upstream)).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (near.split(), far.split());
    let (sender, mut line) = tokio::sync::mpsc::unbounded_channel();
    let taking = async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from_near.read(&mut buffer).await {
            drop(sender.send((Instant::now() + DELAY, buffer[..length].to_vec())));
        }
        Ok(())
    };
    let passing = async {
        while let Some((due, bytes)) = line.recv().await {
            sleep_until(due).await;
            to_far.write_all(&bytes).await?;
        }
        to_far.shutdown().await
    };
    tokio::try_join!(taking, passing, tokio::io::copy(&mut from_far, &mut to_near)).map(drop)
}
