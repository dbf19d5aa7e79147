//! What replication asks of a target, inside a transaction that [`crate::Connection::begin`] has opened.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::types::Type;
use crate::{Column, RelaySink, Result, Row, TableName};

/// How long the holder of a [claim](Apply::claim) gets to end by itself.
pub const CLAIM_PATIENCE: Duration = Duration::from_secs(2);

#[async_trait]
pub trait Apply: Send {
    /// Comes first, and defers the constraints that can be. Only one transaction at a time has a name. Another that
    /// keeps it has lost its gateway without noticing, and is ended.
    async fn claim(&mut self, name: &str) -> Result<()>;

    /// Makes the edits in their order, and returns how many rows each has changed.
    async fn edit(&mut self, edits: &[Edit]) -> Result<Vec<u64>>;

    /// For each row of each [`EditKind::Fetch`], the stored values of its `columns`, if there is such a row. Those rows
    /// stay locked.
    async fn fetch(&mut self, fetches: &[Edit]) -> Result<Vec<Vec<Option<Row>>>>;

    /// It takes NULL, and has the type that [`crate::Connection::create`] would give it. It may commit.
    async fn add_column(&mut self, table: &TableName, name: &str, ty: Type) -> Result<()>;

    /// All that the user can see. It needs no transaction.
    async fn references(&mut self) -> Result<Vec<Reference>>;

    /// How many indexes keep the table's rows apart, its primary key among them. It needs no transaction.
    async fn unique_keys(&mut self, table: &TableName) -> Result<u64>;

    /// Whether an [`EditKind::Call`] of it can have so many values. It needs no transaction.
    async fn has_procedure(&mut self, name: &TableName, arguments: usize) -> Result<bool>;

    fn versions(&mut self) -> Option<&mut dyn Versions> {
        None
    }
}

/// Keeps a version for each key of a table, and for keys that are gone, in a table of its own.
///
/// Each change of a row is followed in its transaction, and so in the log, by a change of its key's version. That gets
/// the time, or else one more than it had, and the name of this table's *node*.
#[async_trait]
pub trait Versions: Send {
    /// Sets that up, as far as it is not. A new table is that `node`. Returns the one that it is.
    async fn keep(&mut self, table: &Versioned, node: &str) -> Result<String>;

    async fn discard(&mut self, table: &Versioned) -> Result<()>;

    /// Locks the rows that a fetch names, and gives those of their keys that have no version one without a time. For
    /// the rest of the transaction its caller sets the table's versions itself, and gives way in a wait for a lock.
    async fn reserve(&mut self, table: &Versioned, fetch: &Edit) -> Result<()>;

    /// In the snapshot of a copy, sends for each row and each version: the time, the node, whether there is a row, and
    /// the columns. Those of the key have values in any case.
    async fn read(&mut self, table: &Versioned, columns: &[String], sink: &RelaySink) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct Versioned {
    pub table: TableName,
    /// Its columns are the key's, and the four that are named below. This is a stored format.
    pub versions: TableName,
    pub key: Vec<String>,
}

impl Versioned {
    /// In microseconds since 1970.
    pub const TIME: &str = "fedgate_time";
    pub const NODE: &str = "fedgate_node";
    /// Whether it is that of a delete for which the log has no change of a row.
    pub const BARE: &str = "fedgate_bare";
    /// The time of the version that it has replaced at its own node.
    pub const PRIOR: &str = "fedgate_prior";
}

/// Each row has values for the shape's `key` and then for its `columns`, which the target reads as their types.
#[derive(Clone, Debug)]
pub struct Edit {
    pub shape: Arc<Shape>,
    pub rows: Vec<Row>,
}

#[derive(Debug)]
pub struct Shape {
    pub table: TableName,
    pub kind: EditKind,
    /// The columns that name a stored row.
    pub key: Vec<Column>,
    /// Those that get values.
    pub columns: Vec<Column>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditKind {
    Insert,
    Update,
    Delete,
    /// Deletes one stored row for each, of those that have exactly its values, NULL among them.
    DeleteAlike,
    /// Deletes all rows, and has none itself.
    Clear,
    /// Calls the procedure of that name, with each row's values for its arguments.
    Call,
    /// Only for [`Apply::fetch`]. Its rows have just their keys.
    Fetch,
}

impl Shape {
    /// Those that its rows have values for.
    pub fn fields(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().chain(self.columns.iter().filter(|_| self.kind != EditKind::Fetch))
    }
}

/// A foreign key.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub child: TableName,
    pub parent: TableName,
    /// The parent's. None stands for its primary key.
    pub columns: Vec<String>,
    /// Whether a delete or an update of the parent changes the child.
    pub acts: bool,
}
