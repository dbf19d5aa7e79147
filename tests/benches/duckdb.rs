//! DuckDB's shell with its postgres extension, kept running between statements.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::figures::url;
use crate::rig::Source;

const END: &str = "(end of answer)";

pub struct DuckDb {
    shell: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl DuckDb {
    /// Each source is attached under its name.
    pub async fn start(sources: &[(&str, &Source)]) -> Self {
        let home = std::env::var("DUCKDB_HOME").expect("run the benchmark with tests/bench");
        let mut command = Command::new(format!("{home}/duckdb_cli/duckdb"));
        command.args(["-init", "/dev/null", "-batch", "-bail", "-list", "-noheader"]);
        let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut duckdb = Self { output: BufReader::new(shell.stdout.take().unwrap()).lines(), shell };
        duckdb.run("SET autoinstall_known_extensions = false").await;
        duckdb.run(&format!("LOAD '{home}/postgres_scanner.duckdb_extension'")).await;
        for (name, source) in sources {
            duckdb.run(&format!("ATTACH '{}' AS {name} (TYPE postgres)", url(source))).await;
        }
        duckdb
    }

    /// The rows, one a line, with `|` between values.
    pub async fn run(&mut self, sql: &str) -> String {
        self.shell.stdin.as_mut().unwrap().write_all(format!("{sql};\n.print {END}\n").as_bytes()).await.unwrap();
        let mut rows = Vec::new();
        loop {
            match self.output.next_line().await.unwrap().expect(sql) {
                end if end == END => return rows.join("\n"),
                row => rows.push(row),
            }
        }
    }
}
