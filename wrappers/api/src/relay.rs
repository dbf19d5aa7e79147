//! The relay: a source that speaks PostgreSQL's SQL and wire format runs a whole statement, and its rows pass through
//! undecoded.

use async_trait::async_trait;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::stream::BoxStream;

use crate::types::{BatchBuilder, Type, Value, Zone};
use crate::{Error, RelaySink, Result};

pub type RowsStream = BoxStream<'static, Result<Rows>>;

#[async_trait]
pub trait Relay: Send {
    /// The parameter and column types of `sql`. A zero in `parameter_types` leaves that one to the source.
    async fn prepare(&mut self, sql: &str, parameter_types: &[u32], schemas: &[String]) -> Result<Signature>;

    /// Runs a read-only statement, in a transaction of its own unless a client's is open.
    async fn run(&mut self, request: &RelayRequest, events: &RelaySink) -> Result<()>;

    /// The same outside a transaction, if the whole answer comes at once. Otherwise it passes nothing on, and the next
    /// operation is either [`Self::run`] with the same request, which goes on where this has left off, or a stop.
    async fn look_up(&mut self, request: &RelayRequest) -> Option<Answer>;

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
    pub reuse: Reuse,
}

/// What a connection may keep of a statement that only reads, for those that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Nothing,
    /// It reads no view and has no `schemas`, so it calls nothing that could change a setting.
    Settings,
    /// Besides, it is likely to come again, and one plan suits all values of its parameters.
    Plan,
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

impl Parameter {
    /// For a statement in a source's own dialect, where one of an unknown type is text.
    pub fn read(&self) -> Result<(Value<'_>, Type)> {
        let ty = Some(Type::from_oid(self.oid, -1)).filter(|ty| ty.is_readable()).unwrap_or(Type::Text);
        let value = match (&self.value, self.format) {
            (None, _) => Value::Null,
            (Some(bytes), Format::Binary) => ty.from_binary(bytes)?,
            (Some(bytes), Format::Text) => ty.parse(Type::utf8(bytes)?, &Zone::utc())?,
        };
        Ok((value, ty))
    }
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

/// All of a short result.
pub struct Answer {
    pub columns: Vec<ResultColumn>,
    pub rows: Rows,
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

/// Collects the rows of a statement in a source's own dialect, whose columns are all given as text.
#[derive(Default)]
pub struct TextRows {
    messages: BytesMut,
    unsent: u64,
    /// Of all that were pushed.
    pub count: u64,
}

impl TextRows {
    pub fn column(name: &str) -> ResultColumn {
        ResultColumn { name: name.to_owned(), oid: Type::Text.oid(), size: -1, modifier: -1, origin: None }
    }

    /// Returns the rows so far once they are worth sending. A row must be under 2 GB.
    pub fn push(&mut self, values: &[Option<String>]) -> Option<Rows> {
        let length: usize = values.iter().map(|value| 4 + value.as_ref().map_or(0, String::len)).sum();
        self.messages.put_u8(b'D');
        self.messages.put_u32(length as u32 + 6);
        self.messages.put_u16(values.len() as u16);
        for value in values {
            self.messages.put_i32(value.as_ref().map_or(-1, |text| text.len() as i32));
            self.messages.put_slice(value.as_deref().unwrap_or_default().as_bytes());
        }
        (self.unsent, self.count) = (self.unsent + 1, self.count + 1);
        (self.messages.len() >= BatchBuilder::FULL_BYTES).then(|| self.take())
    }

    pub fn take(&mut self) -> Rows {
        Rows { messages: self.messages.split().freeze(), count: std::mem::take(&mut self.unsent) }
    }

    /// The command tag of a statement that has `changed` so many rows, or else given these.
    pub fn tag(&self, sql: &str, has_columns: bool, changed: u64) -> String {
        let verb = sql.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default().to_ascii_uppercase();
        match verb.as_str() {
            "INSERT" | "REPLACE" => format!("INSERT 0 {changed}"),
            "UPDATE" | "DELETE" => format!("{verb} {changed}"),
            _ if has_columns => format!("SELECT {}", self.count),
            _ => verb,
        }
    }
}
