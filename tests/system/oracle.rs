//! Comparing the gateway, with the tables laid out over servers, to one PostgreSQL database that holds them all.

use std::str::FromStr;

use tokio_postgres::types::Type;

use crate::rig::{Client, Failure, Gateway, Source, project_file};

const FIRST_USER_OID: u32 = 16_384;
/// Under the rig's patience, so that a query that hangs is reported as one that differs.
const TIMEOUT: &str = "SET statement_timeout = '50s'";

/// The environment variable `name`, if it is set.
pub fn setting<T: FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok().map(|text| text.parse().ok().expect(name))
}

/// Column names and types, and the rows as text. A source's own types count as text.
pub async fn answer(client: &Client, query: &str) -> Result<String, Failure> {
    let rows = client.attempt(query).await?;
    let statement = client.prepare(query).await?;
    let columns = statement.columns().iter().map(|column| {
        format!(
            "{} {}",
            column.name(),
            if column.type_().oid() < FIRST_USER_OID { column.type_() } else { &Type::TEXT }
        )
    });
    Ok(format!("{}\n{rows}", columns.collect::<Vec<_>>().join(", ")))
}

/// Where two answers first differ, or how two SQLSTATEs do.
pub fn difference(got: &Result<String, Failure>, wanted: &Result<String, Failure>) -> Option<String> {
    let (got, wanted) = match (got, wanted) {
        (Ok(got), Ok(wanted)) if got == wanted => return None,
        (Err(got), Err(wanted)) if got.state == wanted.state => return None,
        (Ok(got), Ok(wanted)) => {
            let same = got.lines().zip(wanted.lines()).take_while(|(got, wanted)| got == wanted).count();
            let show = |answer: &str| {
                let (line, rows) = (answer.lines().nth(same).unwrap_or("no more"), answer.lines().count() - 1);
                format!("{line}  (row {same} of {rows})")
            };
            (show(got), show(wanted))
        }
        _ => {
            let show = |outcome: &Result<String, Failure>| match outcome {
                Ok(answer) => format!("{} rows", answer.lines().count() - 1),
                Err(failure) => format!("{} {:.300}", failure.state, failure.text.replace('\n', " / ")),
            };
            (show(got), show(wanted))
        }
    };
    Some(format!("     got: {got}\n  wanted: {wanted}"))
}

/// Compares answers, or SQLSTATEs, and reports all differences together.
pub async fn compare(gateway: &Client, oracle: &Client, queries: &[String], may_refuse: bool) {
    let mut differences = Vec::new();
    for query in queries {
        match (answer(gateway, query).await, answer(oracle, query).await) {
            (_, Err(broken)) if broken.state.starts_with("42") != query.ends_with("-- invalid") => {
                panic!("{query}\n{broken:?}")
            }
            (Err(got), _) if may_refuse && got.state == "0A000" => {}
            (got, wanted) => differences.extend(difference(&got, &wanted).map(|how| format!("{query}\n{how}"))),
        }
    }
    assert!(differences.is_empty(), "{} of {} differ:\n{}", differences.len(), queries.len(), differences.join("\n"));
}

/// A schema's name, and which tables it takes from which server.
pub type Placement = (&'static str, &'static [(&'static str, &'static str)]);

/// Makes the source the servers `one`, `two`, `three`, and `plain`, to which nothing is pushed down.
pub async fn add_servers(gateway: &Gateway, source: &Source) {
    for (server, options) in [("one", ""), ("two", ""), ("three", ""), ("plain", ", PUSHDOWN 'N'")] {
        gateway.add_server(server, source, options).await;
    }
}

/// A client that finds the tables as they are placed. A server named `lite` is SQLite.
pub async fn place(gateway: &Gateway, (schema, parts): Placement) -> Client {
    let client = gateway.connect().await;
    client.run(&format!("CREATE SCHEMA {schema}; SET search_path = {schema}; {TIMEOUT}")).await;
    for (server, tables) in parts {
        let remote = if *server == "lite" { "main" } else { "public" };
        client
            .run(&format!("IMPORT FOREIGN SCHEMA {remote} LIMIT TO ({tables}) FROM SERVER {server} INTO {schema}"))
            .await;
    }
    client
}

/// Of the tables in `library.sql` and `postgres_types.sql`.
pub enum Layout {
    OneServer,
    /// `books` on one server and the other tables on a second.
    Split,
    NoPushdown,
    /// `books` in SQLite.
    PostgresAndSqlite,
    Sqlite,
}

/// The gateway, a client whose search path finds the tables, and the oracle.
pub async fn library(layout: Layout) -> (Gateway, Client, Client) {
    let portable = project_file("tests/cases/library.sql");
    let source = Source::new(&(portable.clone() + &project_file("tests/cases/postgres_types.sql"))).await;
    let (gateway, client) = Gateway::new().await;
    gateway.attach("main", &source, if matches!(layout, Layout::NoPushdown) { ", PUSHDOWN 'N'" } else { "" }).await;
    match layout {
        Layout::OneServer | Layout::NoPushdown => {}
        Layout::Split => gateway.attach("other", &source, "").await,
        Layout::PostgresAndSqlite | Layout::Sqlite => drop(gateway.attach_sqlite("other", &portable, "").await),
    }
    if matches!(layout, Layout::Split | Layout::PostgresAndSqlite) {
        client.run("DROP NICKNAME other.authors, other.loans").await;
    }
    client.run(&format!("SET search_path = other, main; {TIMEOUT}")).await;
    for session in [&client, &source.admin] {
        session.run("SET TimeZone = 'America/St_Johns'").await;
    }
    (gateway, client, source.admin)
}
