//! What the gateway asks of a target: to apply a stream of rows to one table, or to empty or create a table.

use arrow::array::RecordBatch;
use bytes::Bytes;

use crate::types::Type;
use crate::{Column, Error, Rows, SqlState, TableName, quote_identifier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadMode {
    Insert,
    /// The rows take the place of the old ones, which must not change any other table.
    Replace,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// As COPY writes.
    Load(LoadMode),
    Insert(Option<Conflict>),
    /// Each row starts with the values of these columns, from [`crate::Connection::row_identity`]. Several may name
    /// one stored row, which then changes once. It fails if a row that is named is no longer there as it was read.
    Update(Vec<Column>),
    Delete(Vec<Column>),
}

/// `ON CONFLICT`.
#[derive(Clone, Debug)]
pub struct Conflict {
    /// Empty for any unique key.
    pub key: Vec<String>,
    /// The columns that take the new row's values. With none, that row is left out.
    pub update: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct WriteRequest {
    pub table: TableName,
    /// Those that get values.
    pub columns: Vec<Column>,
    pub action: Action,
    pub layout: Layout,
    /// The columns to send back of each row that is written or deleted. Not for a load.
    pub returning: Option<Vec<Column>>,
    /// The client's, for what the target computes itself, such as defaults.
    pub time_zone: String,
}

/// Which kind of [`Chunk`] a write gets. Only a wrapper that relays gets other than batches.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Batches,
    Tuples,
    Copy(CopyOptions),
}

pub enum Chunk {
    /// With the types of [`WriteRequest::fields`].
    Batch(RecordBatch),
    /// With each value in the binary form of its column's type.
    Tuples(Rows),
    /// Any piece of a client's COPY data.
    Copy(Bytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyFormat {
    Text,
    Csv,
    Binary,
}

impl CopyFormat {
    /// The signature, no flags and no extension.
    pub const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyHeader {
    None,
    Skip,
    Match,
}

/// Those of PostgreSQL's COPY FROM, with the defaults of their format filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct CopyOptions {
    pub format: CopyFormat,
    pub delimiter: u8,
    pub null: String,
    pub header: CopyHeader,
    pub quote: u8,
    pub escape: u8,
    pub force_null: Vec<String>,
    pub force_not_null: Vec<String>,
    /// `None` for UTF-8.
    pub encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteCounts {
    /// Inserted, updated, or for [`Action::Delete`] deleted.
    pub written: u64,
    /// The rows that a REPLACE found.
    pub replaced: u64,
}

#[derive(Clone, Debug)]
pub struct TruncateRequest {
    /// Each with whether the tables that inherit from it are spared.
    pub tables: Vec<(TableName, bool)>,
    pub restart_identity: bool,
}

#[derive(Clone, Debug)]
pub struct NewTable {
    pub name: TableName,
    pub columns: Vec<(String, Type)>,
    /// The names of those in its primary key. Only replication asks for one.
    pub key: Vec<String>,
}

impl NewTable {
    /// What follows its columns in standard SQL, with names as `quote` writes them.
    pub fn key_clause(&self, quote: fn(&str) -> String) -> String {
        let names = Vec::from_iter(self.key.iter().map(|name| quote(name)));
        if names.is_empty() { String::new() } else { format!(", PRIMARY KEY ({})", names.join(", ")) }
    }
}

impl CopyOptions {
    /// Those of the lines that [`crate::Row::write_line`] writes.
    pub fn text() -> Self {
        Self {
            format: CopyFormat::Text,
            delimiter: b'\t',
            null: "\\N".to_owned(),
            header: CopyHeader::None,
            quote: b'"',
            escape: b'"',
            force_null: Vec::new(),
            force_not_null: Vec::new(),
            encoding: None,
        }
    }
}

impl Chunk {
    /// As far as they are known without reading it.
    pub fn rows(&self) -> u64 {
        match self {
            Self::Batch(batch) => batch.num_rows() as u64,
            Self::Tuples(rows) => rows.count,
            Self::Copy(_) => 0,
        }
    }
}

impl Conflict {
    /// As PostgreSQL and SQLite spell it.
    pub fn clause(&self) -> String {
        let key: Vec<_> = self.key.iter().map(|name| quote_identifier(name)).collect();
        let key = if key.is_empty() { String::new() } else { format!(" ({})", key.join(", ")) };
        let set = self.update.iter().map(|name| format!("{0} = excluded.{0}", quote_identifier(name)));
        match set.collect::<Vec<_>>().join(", ") {
            set if set.is_empty() => format!(" ON CONFLICT{key} DO NOTHING"),
            set => format!(" ON CONFLICT{key} DO UPDATE SET {set}"),
        }
    }
}

impl WriteRequest {
    /// The columns by which its rows name stored ones.
    pub fn identity(&self) -> &[Column] {
        match &self.action {
            Action::Update(identity) | Action::Delete(identity) => identity,
            Action::Load(_) | Action::Insert(_) => &[],
        }
    }

    /// What each value of a row is for.
    pub fn fields(&self) -> impl Iterator<Item = &Column> {
        self.identity().iter().chain(&self.columns)
    }

    /// Values are rounded to the nickname's types, which must not be narrower than the table's have become. `declared`
    /// gives a column's type now.
    pub fn check_types<'a>(&self, server: &str, declared: impl Fn(&str) -> Option<&'a str>) -> crate::Result<()> {
        self.columns.iter().chain(self.returning.iter().flatten()).try_for_each(|known| match declared(&known.name) {
            Some(now) if now != known.declared => Err(self.table.changed(server, &known.name, &known.declared, now)),
            _ => Ok(()),
        })
    }

    /// The refusal of a REPLACE that would reach into the table `other`, and why it would.
    pub fn would_cascade(&self, server: &str, other: &str, reason: &str) -> Error {
        let message = format!("REPLACE of {} on server \"{server}\" would change rows of {other}", self.table);
        Error::new(SqlState::DEPENDENT_OBJECTS, message).with_detail(format!("{other} {reason}."))
    }

    /// For rows that were named and not found.
    pub fn outdated(&self, server: &str) -> Error {
        let message = format!("could not serialize access to {} on server \"{server}\"", self.table);
        Error::new(SqlState::SERIALIZATION_FAILURE, message)
            .with_detail("Another transaction changed a row between its being read and its being written.")
            .with_hint("Run the transaction again.")
    }
}
