//! How long a cancel takes to end a statement at its source, through the gateway and without it.
//!
//! The statement holds an advisory lock, for which a witness at the source waits. The clock runs from just before the
//! client connects to send its cancel until the witness has the lock.

use std::time::Instant;

use crate::fdw;
use crate::figures::{Runs, heading};
use crate::rig::{Client, Gateway, PASSWORD, Source, until};

const ROUNDS: usize = 300;
const WARM_UP: usize = 10;
const TABLES: &str = "
    CREATE TABLE guarded (id int);
    CREATE FUNCTION holding(statement text) RETURNS int LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_advisory_xact_lock(1); EXECUTE statement; RETURN 1; END';
    CREATE VIEW sleeping AS SELECT holding('SELECT pg_sleep(600)');
    CREATE VIEW locked AS SELECT holding('TABLE public.guarded')";

pub async fn run() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("relayed", &source, "").await;
    gateway.attach("scanned", &source, ", PUSHDOWN 'N'").await;
    let direct = Client::connect(source.port, &source.name, &source.name, PASSWORD).await.unwrap();
    let (witness, locker) = (source.connect().await, source.connect().await);
    locker.run("BEGIN; LOCK TABLE guarded").await;
    let hub = fdw::hub(&[(&source, "public", "sleeping, locked")], true).await;
    let routes = [
        ("direct", &direct, "public"),
        ("postgres_fdw", &hub.admin, "public"),
        ("fedgate, relay", &client, "relayed"),
        ("fedgate, engine", &client, "scanned"),
    ];

    heading(&["Statement", "Route", "Median, ms", "99th percentile, ms", "Over direct"]);
    for (view, event) in [("sleeping", "PgSleep"), ("locked", "relation")] {
        let mut runs = routes.map(|_| Runs::default());
        for round in 0..WARM_UP + ROUNDS {
            for ((_, client, schema), runs) in routes.iter().zip(&mut runs) {
                let time = cancel(client, &format!("SELECT * FROM {schema}.{view}"), event, &source, &witness).await;
                runs.0.extend((round >= WARM_UP).then_some(time));
            }
        }
        for ((name, ..), own) in routes.iter().zip(&runs) {
            let (median, worst) = (own.median(), own.percentile(99));
            println!("| {view} | {name} | {median:.2} | {worst:.2} | {:.2} |", median / runs[0].median());
        }
    }
}

/// In milliseconds.
async fn cancel(client: &Client, query: &str, event: &str, source: &Source, witness: &Client) -> f64 {
    let running = client.start(query);
    source.until_waiting(event).await;
    let ended = witness.start("SELECT pg_advisory_xact_lock(1)");
    let watching = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
    until("watching", async || source.admin.run(watching).await == "1").await;

    let began = Instant::now();
    client.cancel().await;
    ended.await.unwrap().unwrap();
    let time = began.elapsed().as_secs_f64() * 1000.0;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    source.until_idle().await;
    time
}
