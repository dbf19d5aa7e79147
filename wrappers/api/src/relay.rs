//! The relay: a source that speaks PostgreSQL's SQL and wire format runs a whole statement, and its rows pass through
//! undecoded.

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use futures::stream::BoxStream;

use crate::types::Type;
use crate::{Error, RelaySink, Result};

pub type RowsStream = BoxStream<'static, Result<Rows>>;

#[async_trait]
pub trait Relay: Send {
    /// The parameter and column types of `sql`. A zero in `parameter_types` leaves that one to the source.
    async fn prepare(&mut self, sql: &str, parameter_types: &[u32], schemas: &[String]) -> Result<Signature>;

    /// Runs a read-only statement, in a transaction of its own unless a client's is open.
    async fn run(&mut self, request: &RelayRequest, events: &RelaySink) -> Result<()>;

    /// Runs statements that write, in the open transaction and in one round trip. It stops at the first that fails.
    async fn change(&mut self, requests: &[RelayRequest], events: &RelaySink) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct RelayRequest {
    pub sql: String,
    pub parameters: Vec<Parameter>,
    /// One for each column, or none for all text.
    pub result_formats: Vec<Format>,
    pub time_zone: String,
    /// Where names are looked for after `pg_catalog`.
    pub schemas: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

impl Format {
    /// The one in which [`crate::types::BatchBuilder::push_tuple`] takes a type.
    pub fn for_batches(ty: Type) -> Self {
        if ty.travels_as_text() { Self::Text } else { Self::Binary }
    }
}

/// A parameter as the client sent it.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Zero leaves the type to the statement.
    pub oid: u32,
    pub format: Format,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultColumn {
    pub name: String,
    pub oid: u32,
    pub size: i16,
    pub modifier: i32,
    /// The OID and the column number of the gateway's table from which it comes unchanged.
    pub origin: Option<(u32, i16)>,
}

#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub parameters: Vec<u32>,
    /// `None` for a statement that returns no rows.
    pub columns: Option<Vec<ResultColumn>>,
}

/// A statement that returns rows sends `Columns` once, then its rows. Each ends in `Done`.
#[derive(Debug)]
pub enum RelayEvent {
    Columns(Vec<ResultColumn>),
    Rows(Rows),
    /// With the command tag.
    Done(String),
    /// What a statement that may write has to say on its way. One whose state is not SUCCESS is a warning.
    Notice(Error),
}

/// Whole DataRow messages, ready to write to a client.
#[derive(Debug, Default)]
pub struct Rows {
    pub messages: Bytes,
    pub count: u64,
}

impl Rows {
    const HEADER: usize = 5;

    /// Removes and returns the first `count` rows, or all if there are fewer.
    pub fn take(&mut self, count: u64) -> Self {
        if count >= self.count {
            return std::mem::take(self);
        }
        let length = self.tuples().take(count as usize).map(|tuple| Self::HEADER + tuple.len()).sum();
        self.count -= count;
        Self { messages: self.messages.split_to(length), count }
    }

    /// Each message without its header.
    pub fn tuples(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.messages[..];
        std::iter::from_fn(move || {
            let length = 1 + rest.get(1..Self::HEADER)?.get_u32() as usize;
            rest.split_off(..length)?.get(Self::HEADER..)
        })
    }
}
