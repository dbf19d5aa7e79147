//! How long a cancel takes to end a statement at its source, through the gateway and without it.
//!
//! The statement holds an advisory lock, for which a witness at the source waits. The clock runs from just before the
//! client connects to send its cancel until the witness has the lock. The routes take turns, so they share any noise.

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../system/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use rig::{Client, Gateway, PASSWORD, Source, until};

const ROUNDS: usize = 300;
const WARM_UP: usize = 10;
const TABLES: &str = "
    CREATE TABLE guarded (id int);
    CREATE FUNCTION holding(statement text) RETURNS int LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_advisory_xact_lock(1); EXECUTE statement; RETURN 1; END';
    CREATE VIEW sleeping AS SELECT holding('SELECT pg_sleep(600)');
    CREATE VIEW locked AS SELECT holding('TABLE public.guarded')";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("relayed", &source, "").await;
    gateway.attach("scanned", &source, ", PUSHDOWN 'N'").await;
    let direct = Client::connect(source.port, &source.name, &source.name, PASSWORD).await.unwrap();
    let (witness, locker) = (source.connect().await, source.connect().await);
    locker.run("BEGIN; LOCK TABLE guarded").await;
    let routes = [("direct", &direct, "public"), ("relay", &client, "relayed"), ("engine", &client, "scanned")];

    println!("| Statement | Route | Median, ms | 99th percentile, ms | Median over direct |\n|---|---|---|---|---|");
    for (view, event) in [("sleeping", "PgSleep"), ("locked", "relation")] {
        let mut times = routes.map(|_| Vec::new());
        for round in 0..WARM_UP + ROUNDS {
            for ((_, client, schema), times) in routes.iter().zip(&mut times) {
                let time = cancel(client, &format!("SELECT * FROM {schema}.{view}"), event, &source, &witness).await;
                times.extend((round >= WARM_UP).then_some(time));
            }
        }
        times.iter_mut().for_each(|times| times.sort());
        let millis = |route: usize, percentile: usize| times[route][ROUNDS * percentile / 100].as_secs_f64() * 1000.0;
        for (route, (name, ..)) in routes.iter().enumerate() {
            let (median, worst) = (millis(route, 50), millis(route, 99));
            println!("| {view} | {name} | {median:.2} | {worst:.2} | {:.2} |", median / millis(0, 50));
        }
    }
}

async fn cancel(client: &Client, query: &str, event: &str, source: &Source, witness: &Client) -> Duration {
    let running = client.start(query);
    source.until_waiting(event).await;
    let ended = witness.start("SELECT pg_advisory_xact_lock(1)");
    let watching = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
    until("watching", async || source.admin.run(watching).await == "1").await;

    let began = Instant::now();
    client.cancel().await;
    ended.await.unwrap().unwrap();
    let time = began.elapsed();
    running.await.unwrap().unwrap_err().is("57014", &[]);
    source.until_idle().await;
    time
}
