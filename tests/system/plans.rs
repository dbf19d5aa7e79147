//! The sqllogictest files in `tests/cases/plans`. `PLANS_FILE` picks one by its stem, and `PLANS_REWRITE=1` writes
//! what the gateway answers into them.
//!
//! A row is one text column, as [`Client::attempt`] writes it. An error reads `SQLSTATE: message`.

use std::io;
use std::path::Path;

use async_trait::async_trait;
use sqllogictest::{
    AsyncDB, DBOutput, DefaultColumnType, Normalizer, Runner, default_column_validator, default_validator, parse_file,
};

use crate::oracle::setting;
use crate::rig::{Client, Gateway, Source, project_file};

const FACTS: &str = "
    CREATE TABLE facts (id integer PRIMARY KEY, book_id integer, kind text, amount numeric(8,2));
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
    INSERT INTO facts SELECT i, i % 1000, 'k' || (i % 10), i % 100 / 4.0 FROM n;
    CREATE INDEX facts_book ON facts (book_id);
    ANALYZE";

const KEEP_INDENTATION: Normalizer = |line| line.trim_end().to_owned();

struct Session(Client);

#[async_trait]
impl AsyncDB for Session {
    type Error = io::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> io::Result<DBOutput<DefaultColumnType>> {
        let text = self.0.attempt(sql).await.map_err(|failure| {
            io::Error::other(format!("{}: {}", failure.state, failure.text.lines().next().unwrap_or_default()))
        })?;
        // An empty line would end the record.
        let rows = text.lines().map(|row| vec![if row.trim().is_empty() { "(empty)" } else { row }.to_owned()]);
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Text], rows: rows.collect() })
    }

    async fn shutdown(&mut self) {}
}

/// Runs a file on a gateway of its own, and returns its failures.
async fn run(path: &Path, source: &Source, portable: &str) -> Vec<String> {
    let (gateway, _) = Gateway::new().await;
    for (server, options) in [("a", ""), ("b", ""), ("plain", ", PUSHDOWN 'N'")] {
        gateway.attach(server, source, options).await;
    }
    gateway.attach_sqlite("lite", portable, "").await;
    let mut runner = Runner::new(|| async { Ok(Session(gateway.connect().await)) });
    runner.with_normalizer(KEEP_INDENTATION);
    let mut failures = Vec::new();
    if setting("PLANS_REWRITE") == Some(1) {
        runner.update_test_file(path, "", default_validator, KEEP_INDENTATION, default_column_validator).await.unwrap();
    } else {
        for record in parse_file(path).unwrap() {
            failures.extend(runner.run_async(record).await.err().map(|error| error.display(false).to_string()));
        }
    }
    failures
}

#[tokio::test]
async fn files_show_the_plans_and_rows() {
    let portable = project_file("tests/cases/library.sql") + FACTS;
    let source = Source::new(&(project_file("tests/cases/postgres_types.sql") + &portable)).await;
    let only = setting::<String>("PLANS_FILE");
    let mut paths: Vec<_> = std::fs::read_dir("tests/cases/plans").unwrap().map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "slt"));
    paths.retain(|path| only.as_deref().is_none_or(|only| path.file_stem().unwrap() == only));
    paths.sort();
    assert!(!paths.is_empty());
    let mut failures = Vec::new();
    for path in paths {
        failures.extend(run(&path, &source, &portable).await);
    }
    assert!(failures.is_empty(), "{} records fail:\n{}", failures.len(), failures.join("\n"));
}
