//! psql and pgJDBC, with their default settings.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::rig::{Gateway, Source, assert_contains, java, output, patiently, project_file, psql};

async fn scene() -> (Gateway, Source) {
    let library = project_file("tests/cases/library.sql");
    let source = Source::new(&format!("{library} CREATE VIEW asleep AS SELECT 1 AS id FROM pg_sleep(600)")).await;
    let (gateway, _) = Gateway::new().await;
    gateway.attach("pg", &source, "").await;
    gateway.attach_sqlite("lite", &library, "").await;
    (gateway, source)
}

#[tokio::test]
async fn psql_queries_and_takes_connection_options() {
    let (gateway, _source) = scene().await;
    let query = "SELECT name, price FROM authors a JOIN lite.books b ON b.author_id = a.id WHERE b.id = 5";
    let mut command = psql(&gateway);
    command.env("PGOPTIONS", "-c search_path=pg").env("PGTZ", "Asia/Tokyo").args(["-c", query, "-c", "SHOW TimeZone"]);
    assert_contains(&output(&mut command).await, &[" Çedar | 999999.99\n(1 row)", "Asia/Tokyo"]);
}

#[tokio::test]
async fn ctrl_c_in_psql_stops_the_source_and_psql_carries_on() {
    let (gateway, source) = scene().await;
    // `script` gives psql a terminal, on which Ctrl-C is typed as a user would.
    let psql = format!("exec \"$PG_BIN/psql\" -X -n -P pager=off -v VERBOSITY=verbose {}", gateway.url());
    let mut terminal = tokio::process::Command::new("script");
    terminal.args(["-qec", &psql, "/dev/null"]).env("SHELL", "/bin/sh").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut terminal = terminal.kill_on_drop(true).spawn().unwrap();
    let (mut keys, mut screen) =
        (terminal.stdin.take().unwrap(), BufReader::new(terminal.stdout.take().unwrap()).lines());
    let mut until_shown =
        async |text: &str| while !patiently(screen.next_line()).await.unwrap().expect(text).contains(text) {};

    keys.write_all(b"SELECT * FROM pg.asleep JOIN lite.books USING (id);\n").await.unwrap();
    source.until_waiting("PgSleep").await;
    keys.write_all(b"\x03").await.unwrap();
    until_shown("57014: canceling statement due to user request").await;
    source.until_idle().await;
    keys.write_all(b"SELECT name FROM pg.authors WHERE id = 4;\n\\q\n").await.unwrap();
    until_shown("Douglas").await;
}

#[tokio::test]
async fn jdbc() {
    let (gateway, source) = scene().await;
    assert_eq!(output(&mut java("tests/clients/JdbcChecks.java", &gateway)).await, "all held\n");
    source.until_idle().await;
}
