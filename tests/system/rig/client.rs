//! tokio-postgres with the conveniences that tests want.

use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use futures::SinkExt;
use tokio::task::JoinHandle;
use tokio_postgres::{Config, NoTls, SimpleQueryMessage, SimpleQueryRow};
use tokio_util::task::AbortOnDropHandle;

use super::{assert_contains, patiently, until};

/// Dropping the last clone closes the socket without a goodbye.
#[derive(Clone)]
pub struct Client(Arc<(tokio_postgres::Client, AbortOnDropHandle<Result<(), tokio_postgres::Error>>)>);

#[derive(Debug, PartialEq)]
pub struct Failure {
    pub state: String,
    /// The message, detail, hint and context.
    pub text: String,
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(report) = error.as_db_error() else {
            return Self { state: String::new(), text: format!("{error:?}") };
        };
        let parts = [Some(report.message()), report.detail(), report.hint(), report.where_()];
        Self {
            state: report.code().code().to_owned(),
            text: parts.into_iter().flatten().collect::<Vec<_>>().join("\n"),
        }
    }
}

impl Failure {
    #[track_caller]
    pub fn is(&self, state: &str, mentions: &[&str]) {
        assert_eq!(self.state, state, "{}", self.text);
        assert_contains(&self.text, mentions);
    }
}

impl Client {
    pub async fn connect(port: u16, database: &str, user: &str, password: &str) -> Result<Self, Failure> {
        let mut config = Config::new();
        config.host("127.0.0.1").port(port).dbname(database).user(user).password(password);
        let (client, connection) = patiently(config.connect(NoTls)).await?;
        Ok(Self(Arc::new((client, AbortOnDropHandle::new(tokio::spawn(connection))))))
    }

    /// The rows, one a line, with `|` between values and `∅` for NULL.
    pub async fn attempt(&self, sql: &str) -> Result<String, Failure> {
        let rows = patiently(self.simple_query(sql)).await?.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(line(&row)),
            _ => None,
        });
        Ok(rows.collect::<Vec<_>>().join("\n"))
    }

    pub async fn run(&self, sql: &str) -> String {
        self.attempt(sql).await.unwrap_or_else(|failure| panic!("{sql}\n{}: {}", failure.state, failure.text))
    }

    pub async fn fails(&self, sql: &str) -> Failure {
        self.attempt(sql).await.expect_err(sql)
    }

    /// The rows in sorted order and the count in the command tag, or the SQLSTATE.
    pub async fn outcome(&self, sql: &str) -> String {
        let messages = match patiently(self.simple_query(sql)).await {
            Ok(messages) => messages,
            Err(error) => return format!("error {}", Failure::from(error).state),
        };
        let line = |message| match message {
            SimpleQueryMessage::Row(row) => Some(line(&row)),
            SimpleQueryMessage::CommandComplete(count) => Some(format!("count {count}")),
            SimpleQueryMessage::RowDescription(columns) => {
                Some(format!("columns {:?}", columns.iter().map(|column| column.name()).collect::<Vec<_>>()))
            }
            _ => None,
        };
        let mut lines: Vec<_> = messages.into_iter().filter_map(line).collect();
        lines.sort();
        lines.join("\n")
    }

    /// Runs a COPY FROM STDIN, sending the data in pieces of that size.
    pub async fn copy(&self, sql: &str, data: &[u8], piece: usize) -> Result<u64, Failure> {
        let mut sink = std::pin::pin!(self.copy_in(sql).await?);
        for piece in data.chunks(piece) {
            sink.send(Bytes::copy_from_slice(piece)).await?;
        }
        Ok(patiently(sink.finish()).await?)
    }

    /// Runs a statement in the background.
    pub fn start(&self, sql: &str) -> JoinHandle<Result<String, Failure>> {
        let (client, sql) = (self.clone(), sql.to_owned());
        tokio::spawn(async move { client.attempt(&sql).await })
    }

    /// Waits until a query gives these rows.
    pub async fn until(&self, sql: &str, rows: &str) {
        until(&format!("{rows:?} from {sql}"), async || self.run(sql).await == rows).await;
    }

    pub async fn cancel(&self) {
        self.cancel_token().cancel_query(NoTls).await.unwrap();
    }

    /// The `Remote SQL` lines of a query's plan, sorted.
    pub async fn remote_sql(&self, query: &str) -> Vec<String> {
        let plan = self.run(&format!("EXPLAIN {query}")).await;
        let mut lines: Vec<_> =
            plan.lines().filter_map(|line| line.trim().strip_prefix("Remote SQL: ")).map(str::to_owned).collect();
        lines.sort();
        lines
    }
}

fn line(row: &SimpleQueryRow) -> String {
    (0..row.len()).map(|index| row.get(index).unwrap_or("∅")).collect::<Vec<_>>().join("|")
}

impl Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &Self::Target {
        &self.0.0
    }
}
