//! How long TPC-H's lineitem takes from one PostgreSQL database into another, by LOAD and by a pipe of two psql
//! processes, and how much memory the gateway needs for that. The routes take turns, so they share any noise.

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../system/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use rig::{Gateway, PASSWORD, Source, project_file, tpch};
use tokio::process::Command;

const SCALE: f64 = 1.0;
const SAMPLE_TIME: Duration = Duration::from_millis(50);
const PLAIN: &str = "CREATE TABLE plain (LIKE lineitem)";

struct Bench {
    source: Source,
    target: Source,
    rows: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let source = tpch(SCALE).await;
    let target = Source::new(&(project_file("tests/cases/tpch_tables.sql") + PLAIN)).await;
    source.admin.batch_execute("VACUUM FREEZE lineitem").await.unwrap();
    let bench =
        Bench { rows: source.admin.run("SELECT count(*) FROM lineitem").await.parse().unwrap(), source, target };

    println!(
        "| Target | Route | Median, s | Range, s | Median over pipe | Gateway's memory, MB |\n|---|---|---|---|---|---|"
    );
    let decoded = "SELECT l_orderkey::int, l_partkey, l_suppkey, l_linenumber, l_quantity, l_extendedprice, \
        l_discount, l_tax, l_returnflag, l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, \
        l_shipmode, l_comment FROM src.lineitem";
    let whole = ("LOAD", "SELECT * FROM src.lineitem");
    bench.compare("empty", "plain", 7, &[whole, ("LOAD through Arrow", decoded)]).await;
    bench.pipe("lineitem").await;
    bench.compare("full, with two indexes", "lineitem", 3, &[whole]).await;

    bench.reset("plain").await;
    let (seconds, memory) = bench.load("SELECT l.* FROM src.lineitem l, generate_series(1, 10)", "plain", 10).await;
    println!("| empty, ten times the rows | LOAD | {seconds:.1} | | | {memory} |");
}

impl Bench {
    async fn compare(&self, state: &str, table: &str, rounds: usize, loads: &[(&str, &str)]) {
        let mut runs = vec![Vec::new(); 1 + loads.len()];
        for _ in 0..rounds {
            self.reset(table).await;
            runs[0].push((self.pipe(table).await, 0));
            for ((_, query), runs) in loads.iter().zip(&mut runs[1..]) {
                self.reset(table).await;
                runs.push(self.load(query, table, 1).await);
            }
        }
        runs.iter_mut().for_each(|runs| runs.sort_by(|a, b| a.0.total_cmp(&b.0)));
        let (pipe, routes) = (runs[0][rounds / 2].0, ["pipe"].into_iter().chain(loads.iter().map(|(route, _)| *route)));
        for (route, runs) in routes.zip(runs) {
            let (median, least, most) = (runs[rounds / 2].0, runs[0].0, runs[rounds - 1].0);
            let memory = runs.iter().map(|run| run.1).max().filter(|most| *most > 0).map(|most| most.to_string());
            let memory = memory.unwrap_or_default();
            println!("| {state} | {route} | {median:.1} | {least:.1} to {most:.1} | {:.2} | {memory} |", median / pipe);
        }
    }

    /// Empties the plain table, or rids the other of its dead rows.
    async fn reset(&self, table: &str) {
        for sql in [if table == "plain" { "TRUNCATE plain" } else { "VACUUM FULL lineitem" }, "CHECKPOINT"] {
            self.target.admin.batch_execute(sql).await.unwrap();
        }
    }

    /// In seconds. It replaces the rows in one transaction, as LOAD does.
    async fn pipe(&self, table: &str) -> f64 {
        let psql = |Source { name, port, .. }: &Source| {
            format!("\"$PG_BIN/psql\" postgresql://{name}:{PASSWORD}@127.0.0.1:{port}/{name} -X -1")
        };
        let (from, to) = (psql(&self.source), psql(&self.target));
        let script = format!(
            "{from} -c 'COPY lineitem TO STDOUT (FORMAT binary)' |
             {to} -c 'DELETE FROM {table}' -c 'COPY {table} FROM STDIN (FORMAT binary)'"
        );
        let began = Instant::now();
        let output = Command::new("sh").args(["-c", &script]).output().await.unwrap();
        assert!(output.stdout.ends_with(format!("COPY {}\n", self.rows).as_bytes()), "{output:?}");
        began.elapsed().as_secs_f64()
    }

    /// In seconds and megabytes, in a new gateway. The query gives each row so many `times`.
    async fn load(&self, query: &str, table: &str, times: u64) -> (f64, u64) {
        let (gateway, client) = Gateway::new().await;
        gateway.attach("src", &self.source, "").await;
        gateway.attach("dw", &self.target, "").await;
        let (sql, began, mut most) =
            (format!("LOAD FROM ({query}) OF CURSOR REPLACE INTO dw.{table}"), Instant::now(), 0);
        let mut loading = std::pin::pin!(client.query_one(&sql, &[]));
        // The kernel's own peak includes pages of the program file, which come and go with the machine's cache.
        let counts = loop {
            most = most.max(gateway.kilobytes("RssAnon:"));
            if let Ok(counts) = tokio::time::timeout(SAMPLE_TIME, &mut loading).await {
                break counts.unwrap();
            }
        };
        assert_eq!(counts.get::<_, i64>("rows_loaded") as u64, self.rows * times);
        (began.elapsed().as_secs_f64(), most.div_ceil(1024))
    }
}
