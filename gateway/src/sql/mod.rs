//! From text to statements. Queries, INSERT, UPDATE and DELETE are parsed by sqlparser; all other statements by our own
//! grammar on its tokens.

mod access;
mod change;
mod copy;
mod cursors;
mod ddl;
mod definition;
mod dialect;
mod forms;
mod grammar;
mod infix;
mod keywords;
mod names;
mod native;
mod operators;
mod prefix;
mod replication;
mod script;
mod shape;
mod spelling;
mod text;
mod tokens;
mod usage;
mod writes;

use std::sync::Arc;

pub use datafusion::sql::sqlparser::ast;
use fedgate_api::{CopyOptions, Isolation, LoadMode, Result, TableName};

pub use change::{Change, Kind, assigned, changes, is_default};
pub use cursors::{Declaration, Motion};
pub use definition::{Definition, ForeignColumn, GrantTarget, Object, Role, UserOption};
pub use forms::form_pieces;
pub use grammar::isolation;
pub use keywords::{RESERVED, quote_ident};
pub use names::{Name, TableReference, factors, fold, function_name, may_be_same, may_use, mentions, table_references};
pub use operators::opens_comment;
pub use replication::{NewSubscription, Oversight, Replicate};
pub use script::{HIDDEN, MAX_DEPTH, Script, hints_at_password, name_needs_escaping, needs_escaping};
pub use shape::Shape;
pub use spelling::Mark;
pub use text::{at, locate};
pub use usage::{Usage, usage};

/// From this many bytes on, even the work that is linear in a text is done apart from the connections.
pub const LONG_TEXT: usize = 16 << 10;
/// The same for [`Query::bytes`].
pub const LARGE_TREE: usize = 1 << 20;

pub enum Statement {
    Query(Arc<Query>),
    /// A query that [writes](Query::writes).
    Change(Arc<Query>),
    Explain {
        query: Arc<Query>,
        analyze: bool,
    },
    Prepare {
        name: String,
        /// Those of its first parameters, as they are spelled.
        types: Vec<String>,
        query: Arc<Query>,
    },
    Execute {
        name: String,
        arguments: Option<Arc<Query>>,
    },
    Declare(Declaration),
    /// Or, if it `moves`, MOVE.
    Fetch {
        cursor: String,
        motion: Motion,
        moves: bool,
    },
    /// A missing name is ALL, in this and the next two.
    Close(Option<String>),
    Deallocate(Option<String>),
    Force(Option<Vec<i32>>),
    Load(Load),
    Copy(Copy),
    CopyOut(CopyOut),
    CreateTable(CreateTable),
    Truncate {
        /// Each with whether it has ONLY.
        tables: Vec<(Name, bool)>,
        restart_identity: bool,
    },
    /// `None` is RESET.
    SetPassthru(Option<String>),
    /// One in a source's own dialect, with its highest `$n`.
    Native {
        sql: String,
        parameters: usize,
    },
    ListApplications,
    Oversee(Oversight),
    /// A `value` of `None` is DEFAULT.
    Set {
        name: String,
        value: Option<Vec<String>>,
        local: bool,
    },
    /// As in `Set`, a `value` of `None` is DEFAULT.
    SetServerOption {
        name: String,
        value: Option<String>,
        server: String,
        local: bool,
    },
    Reset(Option<String>),
    /// `None` is ALL.
    Show(Option<String>),
    DiscardAll,
    /// One that ends what no session of the gateway has, with its command tag.
    Vacuous(&'static str),
    Begin(Modes),
    SetModes {
        modes: Modes,
        for_session: bool,
    },
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    /// With its text for the audit log.
    Define(Definition, Arc<str>),
}

/// Those of a transaction, as far as they are given.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Modes {
    pub isolation: Option<Isolation>,
    pub read_only: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub tree: ast::Query,
    /// About how much memory the tree takes.
    pub bytes: usize,
    /// The highest `$n`.
    pub parameters: usize,
    /// How many of its strings and names sqlparser would print wrongly.
    pub escapes: usize,
    /// An upper bound on the depth of the tree.
    pub depth: usize,
    /// Whether it has FOR UPDATE or FOR SHARE anywhere.
    pub locks: bool,
    /// A clause that the tree holds only as a [`Mark`], which the engine would overlook.
    pub relay_only: Option<&'static str>,
    pub memo: crate::session::Memo,
}

pub struct Load {
    pub source: LoadSource,
    pub mode: LoadMode,
    pub target: Name,
    pub columns: Option<Vec<String>>,
}

pub struct Copy {
    pub target: Name,
    pub columns: Option<Vec<String>>,
    pub options: CopyOptions,
}

pub struct CopyOut {
    pub source: CopySource,
    pub options: CopyOptions,
    /// The columns whose values are always quoted. An empty list is all.
    pub force_quote: Option<Vec<String>>,
}

pub enum CopySource {
    Table(Name, Option<Vec<String>>),
    Query(Arc<Query>),
}

pub struct CreateTable {
    /// For the audit log.
    pub text: Arc<str>,
    pub server: String,
    pub table: TableName,
    pub if_not_exists: bool,
    /// Names for the query's first columns.
    pub columns: Vec<String>,
    pub query: Arc<Query>,
    pub with_data: bool,
}

pub enum LoadSource {
    Cursor(String),
    Query(Arc<Query>),
}

impl Statement {
    /// The query that it runs or plans, which is where its parameters are.
    pub fn query(&self) -> Option<&Arc<Query>> {
        match self {
            Self::Query(query) | Self::Explain { query, .. } | Self::Declare(Declaration { query, .. }) => Some(query),
            Self::CopyOut(CopyOut { source: CopySource::Query(query), .. }) => Some(query),
            Self::Execute { arguments, .. } => arguments.as_ref(),
            Self::Load(Load { source: LoadSource::Query(query), .. }) => Some(query),
            Self::Change(query) | Self::CreateTable(CreateTable { query, .. }) => Some(query),
            _ => None,
        }
    }

    pub fn of_query(query: Arc<Query>) -> Self {
        if query.writes() { Self::Change(query) } else { Self::Query(query) }
    }

    /// The highest `$n`.
    pub fn parameters(&self) -> usize {
        match self {
            Self::Native { parameters, .. } => *parameters,
            _ => self.query().map_or(0, |query| query.parameters),
        }
    }

    /// Whether it writes, and answers with nothing but a count.
    pub fn only_counts(&self) -> bool {
        let Self::Change(query) = self else { return false };
        Change::of(&query.tree.body).is_ok_and(|change| change.returning.is_none())
    }

    /// The tables that an INSERT, UPDATE, DELETE, COPY or TRUNCATE writes.
    pub fn targets(&self) -> Result<Vec<Name>> {
        match self {
            Self::Change(query) => changes(&query.tree).map(|body| Name::of(Change::of(body)?.table)).collect(),
            Self::Copy(copy) => Ok(vec![copy.target.clone()]),
            Self::Truncate { tables, .. } => Ok(tables.iter().map(|(name, _)| name.clone()).collect()),
            _ => Ok(Vec::new()),
        }
    }

    pub fn may_write(&self) -> bool {
        use Statement::{Change, Copy, CreateTable, Define, Load, Native, Truncate};
        matches!(self, Change(_) | Load(_) | Copy(_) | CreateTable(_) | Truncate { .. } | Native { .. } | Define(..))
            || matches!(self, Self::Oversee(own) if own.deed().is_some())
    }

    /// Whether a text would also be read as this under SET PASSTHRU.
    pub fn goes_with_passthru(&self) -> bool {
        use Statement::{Begin, Commit, Native, Release, Rollback, RollbackTo, Savepoint, SetModes, SetPassthru};
        matches!(self, Native { .. } | SetPassthru(_) | Begin(_) | SetModes { .. } | Commit | Rollback)
            || matches!(self, Savepoint(_) | Release(_) | RollbackTo(_))
    }
}

impl Query {
    /// Locking rows counts.
    pub fn writes(&self) -> bool {
        self.locks || changes(&self.tree).next().is_some()
    }

    /// For a tree made of its parts.
    pub fn with_tree(&self, tree: ast::Query) -> Self {
        let Self { bytes, parameters, escapes, depth, locks, relay_only, .. } = *self;
        Self { tree, bytes, parameters, escapes, depth, locks, relay_only, memo: Default::default() }
    }
}
