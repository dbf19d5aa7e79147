//! How long psql takes to get all of TPC-H's `orders`.

use crate::fdw;
use crate::figures::{Runs, heading, shell, timed, url};
use crate::rig::{Gateway, PgBouncer, Source};

const ROUNDS: usize = 7;

pub async fn run(source: &Source) {
    let ((gateway, client), pooler) = (Gateway::new().await, PgBouncer::start(source, 1).await);
    gateway.add_server("src", source, "").await;
    client.run("CREATE NICKNAME orders FOR src.public.orders").await;
    let routes = [
        ("direct", url(source)),
        ("PgBouncer", url(&source.via(pooler.port()))),
        ("postgres_fdw", url(&fdw::hub(&[(source, "public", "orders")], false).await)),
        ("fedgate", gateway.url()),
    ];
    let select = async |url: &str, end: &str| {
        shell(&format!("\"$PG_BIN/psql\" -XAt {url} -c 'SELECT * FROM orders' {end}")).await
    };
    let mut sums = Vec::new();
    for (_, url) in &routes {
        sums.push(select(url, "| LC_ALL=C sort | cksum").await);
    }
    assert!(sums.iter().all(|sum| *sum == sums[0]), "{sums:?}");

    let mut runs = routes.each_ref().map(|_| Runs::default());
    for _ in 0..ROUNDS {
        for ((_, url), runs) in routes.iter().zip(&mut runs) {
            runs.0.push(timed(select(url, ">/dev/null")).await.1);
        }
    }
    heading(&["Route", "Median, s", "Range, s", "Over direct"]);
    for ((route, _), own) in routes.iter().zip(&runs) {
        println!("| {route} | {} |", own.beside(&runs[0], 2));
    }
}
