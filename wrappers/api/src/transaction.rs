//! A client's transaction at one source, and the transactions of others that a read waits for.

use crate::TableName;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    #[default]
    ReadCommitted,
    RepeatableRead,
}

#[derive(Clone, Copy, Debug)]
pub struct TransactionRequest {
    pub isolation: Isolation,
    /// Whether it begins because it is about to write. One that does not may still write later.
    pub writes: bool,
}

/// Savepoints go by their depth, so a client's names never reach a source.
#[derive(Clone, Copy, Debug)]
pub enum Savepoint {
    Set(usize),
    Release(usize),
    RollBackTo(usize),
}

impl Savepoint {
    /// In standard SQL.
    pub fn statement(self) -> String {
        match self {
            Self::Set(depth) => format!("SAVEPOINT s{depth}"),
            Self::Release(depth) => format!("RELEASE SAVEPOINT s{depth}"),
            Self::RollBackTo(depth) => format!("ROLLBACK TO SAVEPOINT s{depth}"),
        }
    }
}

/// A session at a source, named alike by all servers that lead to that source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backend {
    pub instance: String,
    pub pid: i64,
}

/// Which open writers to list.
#[derive(Clone, Debug)]
pub enum Watch {
    /// Those whose changes a read of the tables could see, or with `whole_database` a read of any table.
    Tables { tables: Vec<TableName>, whole_database: bool },
    /// Those of an earlier list that have not ended.
    Among(Vec<Writer>),
}

/// A transaction that has not ended, and has written or is writing.
#[derive(Clone, Debug)]
pub struct Writer {
    /// What its wrapper knows it by.
    pub keys: Vec<String>,
    /// For the activity views.
    pub name: String,
    /// Its session, unless it is a prepared transaction.
    pub backend: Option<Backend>,
    /// The sessions whose locks it is waiting for, directly or not.
    pub behind: Vec<Backend>,
}
