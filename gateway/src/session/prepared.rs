//! What the extended protocol keeps between its messages.

use std::sync::Arc;

use fedgate_api::{Error, Format, Parameter, Result, ResultColumn, ScopeGuard, Signature, SqlState};
use parking_lot::Mutex;

use super::Outcome;
use super::named::{Kept, parameter_bytes};
use crate::sql::Statement;

/// A statement of the extended protocol. It is planned each time it runs, so it always sees the current catalog.
pub struct Prepared {
    /// `None` for empty text.
    pub statement: Option<Statement>,
    pub shown: Arc<str>,
    /// Of its text.
    pub length: usize,
    /// One for each parameter; zero where the client left the type open.
    pub parameter_types: Vec<u32>,
    /// What the client was last told, and so encodes and decodes by.
    pub told: Mutex<Signature>,
}

impl Prepared {
    /// Fails if a change to the catalog or a source has made the client's idea of the columns wrong.
    pub fn check_columns(&self, columns: &[ResultColumn]) -> Result<()> {
        match &self.told.lock().columns {
            Some(told) if !told.iter().map(|column| column.oid).eq(columns.iter().map(|column| column.oid)) => {
                Err(Error::new(SqlState::NOT_SUPPORTED, "cached plan must not change result type")
                    .with_hint("Prepare the statement again."))
            }
            _ => Ok(()),
        }
    }
}

impl Kept for Arc<Prepared> {
    const PLURAL: &str = "prepared statements";
    const MOST: usize = 10_000;

    fn bytes(&self) -> usize {
        self.length
            + self.statement.as_ref().and_then(Statement::query).map_or(0, |query| query.bytes)
            + size_of_val(&self.parameter_types[..])
    }
}

pub struct Portal {
    pub prepared: Arc<Prepared>,
    pub parameters: Vec<Parameter>,
    pub formats: Vec<Format>,
    pub scope: ScopeGuard,
    /// The [`super::Session::era`] of its Bind.
    pub era: u64,
    /// Set once it has started.
    pub outcome: Option<Outcome>,
}

impl Kept for Portal {
    const PLURAL: &str = "portals";
    const MOST: usize = 1000;

    fn bytes(&self) -> usize {
        self.prepared.bytes() + parameter_bytes(&self.parameters)
    }
}

pub fn missing_statement(name: &str) -> Error {
    Error::new(SqlState::UNDEFINED_STATEMENT, format!("prepared statement \"{name}\" does not exist"))
}
