//! What replication asks of a target, inside a transaction that [`crate::Connection::begin`] has opened.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::types::Type;
use crate::{Column, Result, Row, TableName};

/// How long the holder of a [claim](Apply::claim) gets to end by itself.
pub const CLAIM_PATIENCE: Duration = Duration::from_secs(2);

#[async_trait]
pub trait Apply: Send {
    /// Comes first, and defers the constraints that can be. Only one transaction at a time has a name. Another that
    /// keeps it has lost its gateway without noticing, and is ended.
    async fn claim(&mut self, name: &str) -> Result<()>;

    /// Makes the edits in their order, and returns how many rows each has changed.
    async fn edit(&mut self, edits: &[Edit]) -> Result<Vec<u64>>;

    /// It takes NULL, and has the type that [`crate::Connection::create`] would give it. It may commit.
    async fn add_column(&mut self, table: &TableName, name: &str, ty: Type) -> Result<()>;

    /// All that the user can see. It needs no transaction.
    async fn references(&mut self) -> Result<Vec<Reference>>;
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
}

impl Shape {
    pub fn fields(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().chain(&self.columns)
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
