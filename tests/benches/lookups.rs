//! Look-ups by key with pgbench: beside the peers, from a crowd of clients, and under a large catalog.

use crate::fdw;
use crate::figures::{Runs, heading, shell, timed, url, watched};
use crate::rig::{Gateway, PgBouncer, Source};

const SCRIPT: &str = "\\set aid random(1, 1000000)\nSELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n";
const CLIENTS: usize = 8;
const CROWD: usize = 500;
const POOL: usize = 20;
const NICKNAMES: usize = 10_000;
const ROUNDS: usize = 21;
const SECONDS: usize = 1;

pub async fn run() {
    let bank = Source::new("").await;
    shell(&format!("\"$PG_BIN/pgbench\" -q -i -s 10 {}", url(&bank))).await;
    bank.admin.run("UPDATE pgbench_accounts SET abalance = aid * 3 WHERE aid <= 100").await;
    let (gateway, pooler) = (serving(&bank).await, PgBouncer::start(&bank, POOL).await);
    let (hub, pooled) =
        (fdw::hub(&[(&bank, "public", "pgbench_accounts")], false).await, url(&bank.via(pooler.port())));
    heading(&["Protocol", "Route", "Median, a second", "Range", "Over PgBouncer's"]);
    for protocol in ["simple", "prepared"] {
        // Before version 1.21, PgBouncer keeps a prepared statement only in session mode.
        let pooled = if protocol == "simple" { pooled.clone() } else { format!("{pooled}?dbname=session") };
        let routes =
            [("direct", url(&bank)), ("PgBouncer", pooled), ("fedgate", gateway.url()), ("postgres_fdw", url(&hub))];
        let runs = compare(routes.each_ref().map(|(_, url)| url.as_str()), protocol).await;
        for ((route, _), own) in routes.iter().zip(&runs) {
            println!("| {protocol} | {route} | {} |", own.beside(&runs[1], 0));
        }
    }

    heading(&["Clients", "Connections to the source", "Look-ups a second", "Gateway's memory, MB"]);
    let (rate, memory) = watched(&gateway, rate(&gateway.url(), "simple", CROWD, 10)).await;
    println!("| {CROWD} | {} | {rate:.0} | {memory} |", bank.connections("application_name LIKE 'fedgate%'").await);
    large_catalog(&bank, gateway).await;
}

async fn serving(bank: &Source) -> Gateway {
    let (gateway, client) = Gateway::new().await;
    gateway.add_server("bank", bank, &format!(", MAX_CONNECTIONS '{POOL}'")).await;
    client.run("CREATE NICKNAME pgbench_accounts FOR bank.public.pgbench_accounts").await;
    gateway
}

async fn large_catalog(bank: &Source, small: Gateway) {
    let (many, large) = (Source::new("").await, serving(bank).await);
    for chunk in Vec::from_iter(1..NICKNAMES).chunks(200) {
        let table =
            |n| format!("CREATE TABLE t{n} (id int PRIMARY KEY, day date, name varchar(40), a int, b int8, c float8);");
        many.admin.run(&chunk.iter().map(table).collect::<String>()).await;
    }
    large.attach("many", &many, "").await;
    let (mut gateways, mut starts) = ([small, large], [Runs::default(), Runs::default()]);
    for _ in 0..ROUNDS {
        for (gateway, starts) in gateways.iter_mut().zip(&mut starts) {
            gateway.stop("TERM").await;
            starts.0.push(timed(gateway.start()).await.1 * 1000.0);
        }
    }
    let rates = compare([&gateways[0].url(), &gateways[1].url()], "simple").await;
    heading(&["Nicknames", "From start to login, ms", "Look-ups a second", "Range", "Over one nickname's"]);
    for ((count, starts), own) in [1, NICKNAMES].iter().zip(starts).zip(&rates) {
        println!("| {count} | {:.0} | {} |", starts.median(), own.beside(&rates[0], 0));
    }
}

async fn compare<const N: usize>(urls: [&str; N], protocol: &str) -> [Runs; N] {
    let asks: String =
        (1..=20).map(|aid| format!(" -c 'SELECT abalance FROM pgbench_accounts WHERE aid = {aid}'")).collect();
    let wanted: String = (1..=20).map(|aid| format!("{}\n", aid * 3)).collect();
    for url in urls {
        assert_eq!(shell(&format!("\"$PG_BIN/psql\" -XAt '{url}' {asks}")).await, wanted, "{url}");
    }
    let mut runs = urls.map(|_| Runs::default());
    for _ in 0..ROUNDS {
        for (url, runs) in urls.iter().zip(&mut runs) {
            runs.0.push(rate(url, protocol, CLIENTS, SECONDS).await);
        }
    }
    runs
}

/// pgbench fails if any client meets an error.
async fn rate(url: &str, protocol: &str, clients: usize, seconds: usize) -> f64 {
    let options = format!("-n -f - -j 2 -M {protocol} -c {clients} -T {seconds}");
    let report = shell(&format!("\"$PG_BIN/pgbench\" {options} '{url}' <<<'{SCRIPT}'")).await;
    report.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok()).expect(&report)
}
