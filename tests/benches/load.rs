//! How long TPC-H's `lineitem` takes from one PostgreSQL database into another, and in how much of the gateway's memory.

use crate::duckdb::DuckDb;
use crate::fdw;
use crate::figures::{Runs, heading, shell, timed, url, watched};
use crate::rig::{Gateway, Source, project_file};

const WHOLE: &str = "SELECT * FROM src.lineitem";
/// The cast keeps its rows from passing undecoded.
const DECODED: &str = "SELECT l_orderkey::int, l_partkey, l_suppkey, l_linenumber, l_quantity, l_extendedprice, \
    l_discount, l_tax, l_returnflag, l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode, \
    l_comment FROM src.lineitem";
const COLUMNS: [&str; 6] = ["Target", "Route", "Median, s", "Range, s", "Over the pipe", "Gateway's memory, MB"];

#[derive(Clone, Copy)]
enum Route {
    Pipe,
    Load(&'static str),
    DuckDb,
    Fdw,
}

struct Bench<'a> {
    source: &'a Source,
    target: Source,
}

pub async fn beside_peers(source: &Source) {
    heading(&COLUMNS);
    let routes = [
        ("pipe", Route::Pipe, 7),
        ("fedgate", Route::Load(WHOLE), 7),
        ("fedgate, through Arrow", Route::Load(DECODED), 3),
        ("DuckDB", Route::DuckDb, 3),
        ("postgres_fdw", Route::Fdw, 1),
    ];
    Bench::new(source).await.compare("empty", "plain", &routes).await;
}

/// Into a table with rows and indexes, and with ten times the rows.
pub async fn at_length(source: &Source) {
    heading(&COLUMNS);
    let bench = Bench::new(source).await;
    bench.load(Route::Pipe, "lineitem").await;
    let routes = [("pipe", Route::Pipe, 3), ("fedgate", Route::Load(WHOLE), 3)];
    bench.compare("full, with two indexes", "lineitem", &routes).await;
    let (seconds, memory) =
        bench.load(Route::Load("SELECT l.* FROM src.lineitem l, generate_series(1, 10)"), "plain").await;
    assert_eq!(count(&bench.target, "plain").await, 10 * count(source, "lineitem").await);
    println!("| empty, ten times the rows | fedgate | {seconds:.1} | | | {} |", memory.unwrap());
    bench.reset("plain").await;
}

async fn count(source: &Source, table: &str) -> i64 {
    source.admin.query_one(&format!("SELECT count(*) FROM {table}"), &[]).await.unwrap().get(0)
}

async fn checksum(source: &Source, table: &str) -> String {
    source.admin.run(&format!("SELECT count(*), sum(hash_record(t)) FROM {table} t")).await
}

impl<'a> Bench<'a> {
    async fn new(source: &'a Source) -> Self {
        let tables = project_file("tests/cases/tpch_tables.sql")
            + "CREATE TABLE plain (LIKE lineitem) WITH (autovacuum_enabled = off)";
        Self { source, target: Source::new(&tables).await }
    }

    /// Each route has a name and a number of turns.
    async fn compare(&self, state: &str, table: &str, routes: &[(&str, Route, usize)]) {
        let (mut runs, wanted) = (vec![(Runs::default(), None); routes.len()], checksum(self.source, "lineitem").await);
        for round in 0..routes[0].2 {
            for ((name, route, _), (runs, most)) in routes.iter().zip(&mut runs).filter(|(own, _)| round < own.2) {
                self.reset(table).await;
                let (seconds, memory) = self.load(*route, table).await;
                runs.0.push(seconds);
                *most = memory.max(*most);
                if round == 0 {
                    assert_eq!(checksum(&self.target, table).await, wanted, "{name}");
                }
            }
        }
        for ((name, ..), (own, memory)) in routes.iter().zip(&runs) {
            let memory = memory.map(|most| most.to_string()).unwrap_or_default();
            println!("| {state} | {name} | {} | {memory} |", own.beside(&runs[0].0, 1));
        }
        self.reset("plain").await;
    }

    /// Empties the plain table, or rids the other of its dead rows.
    async fn reset(&self, table: &str) {
        for sql in [if table == "plain" { "TRUNCATE plain" } else { "VACUUM FULL lineitem" }, "CHECKPOINT"] {
            self.target.admin.batch_execute(sql).await.unwrap();
        }
    }

    /// In one transaction. Returns the seconds, and the megabytes of a new gateway if it takes one.
    async fn load(&self, route: Route, table: &str) -> (f64, Option<u64>) {
        let Self { source, target } = self;
        let seconds = match route {
            Route::Pipe => {
                let [from, to] = [source, target].map(|own| format!("\"$PG_BIN/psql\" {} -X -1", url(own)));
                let script = format!(
                    "{from} -c 'COPY lineitem TO STDOUT (FORMAT binary)' |
                     {to} -c 'DELETE FROM {table}' -c 'COPY {table} FROM STDIN (FORMAT binary)'"
                );
                timed(shell(&script)).await.1
            }
            Route::DuckDb => {
                let mut duckdb = DuckDb::start(&[("src", source), ("dw", target)]).await;
                timed(duckdb.run(&format!("INSERT INTO dw.{table} {WHOLE}"))).await.1
            }
            Route::Fdw => {
                let hub = fdw::hub(&[(source, "src", "lineitem"), (target, "dw", table)], false).await;
                let (outcome, seconds) =
                    timed(hub.admin.batch_execute(&format!("INSERT INTO dw.{table} {WHOLE}"))).await;
                outcome.map(|()| seconds).unwrap()
            }
            Route::Load(query) => {
                let (gateway, client) = Gateway::new().await;
                gateway.attach("src", source, "").await;
                gateway.attach("dw", target, "").await;
                let sql = format!("LOAD FROM ({query}) OF CURSOR REPLACE INTO dw.{table}");
                let ((outcome, seconds), memory) = watched(&gateway, timed(client.batch_execute(&sql))).await;
                return outcome.map(|()| (seconds, Some(memory))).unwrap();
            }
        };
        (seconds, None)
    }
}
