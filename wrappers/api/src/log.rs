//! What replication asks of a source: its log of committed changes, and how its tables are laid out.
//!
//! A *position* is a place in the log. A transaction is before a position if its [`Stamp::position`] is less.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::types::Type;
use crate::{Result, Row, TableName};

/// A session that looks after what the source keeps for a reader of its log. It belongs to no pool, and any operation
/// may be dropped together with it.
#[async_trait]
pub trait Log: Send {
    /// Fails, with the mend, unless the log can be read. If it `needs_slot`, there must be room for one more reader.
    async fn check(&mut self, needs_slot: bool) -> Result<()>;

    /// Whether a slot is anything at the source. If not, it is only a name, and the source keeps its log as it likes.
    fn has_slots(&self) -> bool;

    /// The position from which the source can still give the log, or `None` if it has lost the slot, has kept changes
    /// out of its log, or has been turned back to before `read`. `last` is the last transaction that was read, or
    /// zeros.
    async fn find(&mut self, slot: &Slot, read: u64, last: Stamp) -> Result<Option<u64>>;

    /// Returns the position at which the slot starts. It may wait for open transactions.
    async fn create(&mut self, slot: &Slot) -> Result<u64>;

    /// Removes the slot if it is there. The publication stays if another slot `is_to_follow`.
    async fn remove(&mut self, slot: &Slot, is_to_follow: bool) -> Result<()>;

    /// It waits for no lock, other than for a moment.
    async fn survey(&mut self, publication: &str, wanted: &[Wanted]) -> Result<Survey>;

    /// Has the log show the tables that the last survey found fit, and no others. Returns whether that took a change.
    /// A table that is locked for long is left for the next time.
    async fn publish(&mut self) -> Result<bool>;

    /// A position that all transactions committed so far are before, and that a stream will reach.
    async fn head(&mut self) -> Result<u64>;

    /// What the source has in common with its standbys, and with no other.
    async fn lineage(&mut self) -> Result<String>;

    /// For a promoted standby. It fails if that may lack changes before the position, or has written these parts.
    async fn check_successor(&mut self, position: u64, parts: &[Part]) -> Result<()>;
}

/// The committed transactions of a slot, in their order.
#[async_trait]
pub trait LogStream: Send {
    /// Waits for at least one event. Nothing is lost if the future is dropped.
    async fn read(&mut self) -> Result<Vec<LogEvent>>;

    /// Lets the source forget what is before the position. It is also a sign of life.
    async fn confirm(&mut self, position: u64) -> Result<()>;
}

/// The tables that the latest survey found fit, for a source that has no publication to keep them in.
pub type Followed = watch::Receiver<Vec<SourceTable>>;

/// The names under which a source keeps its log for one reader, and the list of that reader's tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    pub publication: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LogEvent {
    Begin(Stamp),
    /// Names the fields of a part's rows from here on. It comes before the first, and after any change to the table.
    Columns(u32, Arc<[String]>),
    /// An insert has no old row, and a delete no new one. An update may lack the old row if the key is the same. An
    /// old row has at least its key.
    Change {
        part: u32,
        old: Option<Row>,
        new: Option<Row>,
        is_update: bool,
    },
    Truncate(Vec<u32>),
    /// The transaction may have changed these parts in a way that the log does not give. That is a reload.
    Gap(Vec<u32>, Gap),
    /// With a position that the transaction is before, and no later one.
    Commit(u64),
    /// Between transactions: all before this position have come.
    Progress(u64),
}

/// The trail stores each by its place in [`Self::ALL`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    Replaced,
    Altered,
    Statement,
    PartialRows,
    Value,
    Outcome,
    Incident,
    Crash,
}

impl Gap {
    pub const ALL: [Self; 8] = [
        Self::Replaced,
        Self::Altered,
        Self::Statement,
        Self::PartialRows,
        Self::Value,
        Self::Outcome,
        Self::Incident,
        Self::Crash,
    ];

    pub fn cause(self) -> &'static str {
        match self {
            Self::Replaced => "the source table was dropped, renamed or replaced",
            Self::Altered => "the source table was altered in a way that may have changed its rows",
            Self::Statement => "the source has logged a statement in the place of its rows (binlog_format)",
            Self::PartialRows => "the source has logged rows in part (binlog_row_image, _metadata or _value_options)",
            Self::Value => "the source's log has a value that does not fit its type, such as a zero date (ZERO_DATES)",
            Self::Outcome => "it is not known which rows an XA transaction or a rollback at the source has left",
            Self::Incident => "the source has left changes out of its log",
            Self::Crash => "the source has crashed without sync_binlog and innodb_flush_log_at_trx_commit both at 1",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp {
    pub position: u64,
    /// What [`Visibility::Ids`] knows it by, or else a hash that tells it from another in its place.
    pub id: u32,
    /// When it committed, in microseconds since 1970.
    pub time: i64,
}

/// Which committed transactions a snapshot has.
#[derive(Clone, Debug)]
pub enum Visibility {
    /// They wrap around.
    Ids { first_unborn: u32, open: Vec<u32> },
    /// Of those that change its tables, just the ones before this position.
    Before(u64),
}

impl Visibility {
    pub fn sees(&self, Stamp { position, id, .. }: &Stamp) -> bool {
        match self {
            Self::Ids { first_unborn, open } => id.wrapping_sub(*first_unborn).cast_signed() < 0 && !open.contains(id),
            Self::Before(end) => position < end,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub table: TableName,
    /// Whether the log must leave a partition at the very moment of its detaching.
    pub exactly: bool,
    /// As the last survey found it.
    pub known: Option<SourceTable>,
}

pub struct Survey {
    /// For each that is wanted, its layout or why it cannot be followed.
    pub tables: Vec<Result<SourceTable>>,
    pub visibility: Visibility,
    /// All transactions that it sees are before this.
    pub position: u64,
    /// A stream that keeps up soon reaches this one.
    pub flushed: u64,
}

/// The serde form of this and the following is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceTable {
    /// Another table that takes its name has another.
    pub id: u32,
    pub columns: Vec<SourceColumn>,
    /// Columns that are unique and in every old row. Without any, old rows are whole.
    pub key: Vec<String>,
    /// Whether each update and delete has all of the old row.
    #[serde(default)]
    pub has_old_rows: bool,
    pub is_partitioned: bool,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub name: String,
    /// Another column that takes its name has another.
    pub number: i32,
    #[serde(rename = "type")]
    pub ty: Type,
    pub declared: String,
    /// The log does not have its values.
    pub generated: bool,
    /// Whether the rows that were there when it was added got a value.
    pub backfilled: bool,
}

/// What holds rows: a partition that has none of its own, or else the table itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub id: u32,
    pub name: TableName,
    /// Changes if it is detached and attached again.
    pub attachment: String,
    /// `None` unless the log shows it. It changes if the log did not for a while.
    pub membership: Option<u32>,
    /// Whether the source keeps it from being taken out of the log, other than by a new `membership`.
    pub is_guarded: bool,
    /// Changes when it is rewritten or truncated.
    pub file: u32,
    /// Changes with the definition of any column.
    pub definition: i64,
    pub bound: Bound,
}

/// Which of a table's rows belong to a part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    /// A condition in PostgreSQL's SQL that means the same in any database, and the columns in it.
    Where(String, Vec<String>),
    /// Those of no other part.
    Rest,
    /// Only the source can tell, as for a hash.
    Local,
    /// A lock has kept it from being read so far.
    Unread,
}

impl SourceTable {
    pub fn with_parts(&self, parts: Vec<Part>) -> Self {
        Self { columns: self.columns.clone(), key: self.key.clone(), parts, ..*self }
    }
}

impl Part {
    /// Whether the other is this one in another survey, and it has not been detached in between.
    pub fn is(&self, other: &Self) -> bool {
        (self.id, &self.attachment) == (other.id, &other.attachment)
    }

    pub fn among<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        others.iter().find(|other| self.is(other))
    }
}
