//! The 22 queries of TPC-H, with `lineitem` and `orders` on one server and the other tables on a second.

use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::error::SqlState;

use crate::duckdb::DuckDb;
use crate::figures::{Runs, geometric_mean, heading, timed};
use crate::rig::tpch::fill_tpch;
use crate::rig::{Client, Cluster, Gateway, Source, project_file, tpch, tpch_query};
use crate::trino::Trino;
use crate::{chart, fdw};

const SALES: &str = "lineitem, orders";
const REST: &str = "part, partsupp, supplier, customer, nation, region";
/// A placement in which nearly every join crosses.
const ACROSS: [&str; 2] = ["lineitem, part, customer, region", "orders, partsupp, supplier, nation"];
const ROUNDS: usize = 3;
/// In seconds. A query that is stopped counts as this long.
const CAP: u64 = 60;
const SMALL_SCALE: f64 = 0.1;
const CHART: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/tpch.svg");

enum Route {
    Wire(Client),
    DuckDb(DuckDb),
    Trino(Trino),
}

/// `whole` has all the tables, and is the first of the two servers too.
pub async fn run(whole: &Source) {
    let second = Cluster::start();
    let (rest, (gateway, _)) = (rest_of(&second, 1.0).await, Gateway::new().await);
    let (mut duckdb, trino) = {
        let sources = [("sales", whole), ("rest", &rest)];
        (DuckDb::start(&sources).await, Trino::start(&sources).await)
    };
    for (server, tables) in [("sales", SALES), ("rest", REST)] {
        for table in tables.split(", ") {
            let view = format!("CREATE VIEW {table} AS SELECT * FROM {server}.public.{table}");
            duckdb.run(&view).await;
            trino.run(&view, CAP).unwrap();
        }
    }
    let hub = fdw::hub(&[(whole, "public", SALES), (&rest, "public", REST)], false).await;
    hub.admin.run(&format!("SET statement_timeout = '{CAP}s'")).await;
    let names = ["One PostgreSQL", "fedgate", "DuckDB", "Trino", "postgres_fdw", "fedgate, cut across"];
    // postgres_fdw takes minutes for each round.
    let times = measure(
        1.0,
        [
            (Route::Wire(whole.connect().await), ROUNDS),
            (placed(&gateway, "usual", [(whole, SALES), (&rest, REST)]).await, ROUNDS),
            (Route::DuckDb(duckdb), ROUNDS),
            (Route::Trino(trino), ROUNDS),
            (Route::Wire(hub.admin), 1),
            (placed(&gateway, "across", ACROSS.map(|tables| (whole, tables))).await, ROUNDS),
        ],
    )
    .await;

    heading(&[&["Query"], &names[..], &["fedgate over DuckDB"]].concat());
    for query in 0..times[0].len() {
        let cells = times.each_ref().map(|own| format!("{:.2}", own[query])).join(" | ");
        println!("| {} | {cells} | {:.2} |", query + 1, times[1][query] / times[2][query]);
    }
    let means = times.each_ref().map(|own| geometric_mean(own.iter().copied()));
    println!("| geometric mean | {} | {:.2} |", means.map(|own| format!("{own:.2}")).join(" | "), means[1] / means[2]);
    println!("| over DuckDB's | {} | |", means.map(|own| format!("{:.2}", own / means[2])).join(" | "));
    chart::draw(CHART, &Vec::from_iter(names.into_iter().zip(times.clone()).take(5))).unwrap();
    println!("\nThe chart is in {CHART}");

    let (small, rest) = (tpch(SMALL_SCALE).await, rest_of(&second, SMALL_SCALE).await);
    let routes =
        [Route::Wire(small.connect().await), placed(&gateway, "small", [(&small, SALES), (&rest, REST)]).await];
    heading(&["Route", "Scale 1 over scale 0.1, geometric mean", "Greatest", "In query"]);
    for ((name, small), large) in
        names.iter().zip(measure(SMALL_SCALE, routes.map(|own| (own, ROUNDS))).await).zip(times)
    {
        let growth = Vec::from_iter(large.iter().zip(small).map(|(large, small)| large / small));
        let (most, query) = growth.iter().zip(1..).max_by(|a, b| a.0.total_cmp(b.0)).unwrap();
        println!("| {name} | {:.1} | {most:.1} | {query} |", geometric_mean(growth.iter().copied()));
    }
}

async fn rest_of(cluster: &Cluster, scale: f64) -> Source {
    let rest = cluster.source("", &project_file("tests/cases/tpch_tables.sql")).await;
    fill_tpch(&rest.admin, scale, false).await;
    rest
}

async fn placed(gateway: &Gateway, schema: &str, parts: [(&Source, &str); 2]) -> Route {
    let client = gateway.connect().await;
    client.run(&format!("CREATE SCHEMA {schema}; SET search_path = {schema}")).await;
    for (number, (source, tables)) in parts.into_iter().enumerate() {
        gateway.add_server(&format!("{schema}{number}"), source, "").await;
        client
            .run(&format!(
                "IMPORT FOREIGN SCHEMA public LIMIT TO ({tables}) FROM SERVER {schema}{number} INTO {schema}"
            ))
            .await;
    }
    Route::Wire(client)
}

/// Each route comes with its number of rounds, and gets the median of each query. The first has the right answers.
async fn measure<const N: usize>(scale: f64, mut routes: [(Route, usize); N]) -> [Vec<f64>; N] {
    let mut times = [(); N].map(|()| vec![Runs::default(); 22]);
    for round in 0..ROUNDS {
        for number in 1..=22 {
            let (sql, mut wanted) = (tpch_query(number, scale), None);
            for ((route, _), times) in routes.iter_mut().zip(&mut times).filter(|((_, rounds), _)| round < *rounds) {
                let (answer, seconds) = timed(route.answer(&sql)).await;
                times[number - 1].0.push(seconds.min(CAP as f64));
                let Some(answer) = answer else { continue };
                let wanted = wanted.get_or_insert_with(|| answer.clone());
                let agrees = if let Route::Wire(_) = route { answer == *wanted } else { is_close(&answer, wanted) };
                assert!(agrees, "Q{number} gives\n{answer:.500}\nin place of\n{wanted:.500}");
            }
        }
    }
    times.map(|queries| queries.iter().map(Runs::median).collect())
}

impl Route {
    /// `None` if it met the cap.
    async fn answer(&mut self, sql: &str) -> Option<String> {
        match self {
            Self::DuckDb(duckdb) => Some(duckdb.run(sql).await),
            Self::Trino(trino) => trino.run(sql, CAP),
            Self::Wire(client) => match client.simple_query(sql).await {
                Err(error) if error.code() == Some(&SqlState::QUERY_CANCELED) => None,
                messages => {
                    let line = |message| {
                        let SimpleQueryMessage::Row(row) = message else { return None };
                        Some(Vec::from_iter((0..row.len()).map(|place| row.get(place).unwrap_or("NULL"))).join("|"))
                    };
                    Some(Vec::from_iter(messages.expect(sql).into_iter().filter_map(line)).join("\n"))
                }
            },
        }
    }
}

/// DuckDB and Trino pad no strings, and give quotients as floats or with as few as two places.
fn is_close(answer: &str, wanted: &str) -> bool {
    let [answer, wanted] = [answer, wanted].map(|rows| Vec::from_iter(rows.split(['|', '\n']).map(str::trim)));
    let alike = |(a, b): (&&str, &&str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => (a - b).abs() <= 0.005 + 1e-12 * b.abs(),
        _ => a == b,
    };
    answer.len() == wanted.len() && answer.iter().zip(&wanted).all(alike)
}
