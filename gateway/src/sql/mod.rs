//! From text to statements. Queries, INSERT, UPDATE and DELETE are parsed by sqlparser; all other statements by our own
//! grammar on its tokens.

mod change;
mod ddl;
mod dialect;
mod forms;
mod grammar;
mod infix;
mod keywords;
mod names;
mod native;
mod operators;
mod prefix;
mod script;
mod spelling;
mod tokens;
mod writes;

use std::sync::Arc;

pub use datafusion::sql::sqlparser::ast;
use fedgate_api::types::Type;
use fedgate_api::{CopyOptions, Isolation, LoadMode, Result, TableName, TableSelection};
use fedgate_catalog::{Existing, OptionEdit};

pub use change::{Change, Kind, assigned, changes, is_default};
pub use forms::form_pieces;
pub use grammar::isolation;
pub use keywords::RESERVED;
pub use names::{Name, TableReference, fold, function_name, may_use, mentions, table_references};
pub use operators::opens_comment;
pub use script::{HIDDEN, MAX_DEPTH, Script, hints_at_password, name_needs_escaping, needs_escaping};
pub use spelling::Mark;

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
    Declare {
        cursor: String,
        hold: bool,
        query: Arc<Query>,
    },
    /// A `count` of `None` is ALL, as is a missing name in the next three.
    Fetch {
        cursor: String,
        count: Option<u64>,
    },
    Close(Option<String>),
    Deallocate(Option<String>),
    Force(Option<Vec<i32>>),
    Load(Load),
    Copy(Copy),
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
    Show(String),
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
    Define(Definition),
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

pub struct CreateTable {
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

/// A statement that changes the catalog.
#[derive(Clone)]
pub enum Definition {
    CreateServer { name: String, wrapper: String, options: Vec<OptionEdit>, existing: Existing },
    CreateMapping { user: MappingUser, server: String, options: Vec<OptionEdit>, existing: Existing },
    CreateSchema { name: String, existing: Existing },
    CreateNickname { name: Name, server: String, table: TableName, existing: Existing },
    CreateView { name: Name, columns: Vec<String>, sql: String, query: Arc<Query>, existing: Existing },
    Import { remote_schema: String, selection: TableSelection, server: String, schema: String },
    AlterServer { name: String, options: Vec<OptionEdit> },
    AlterMapping { user: MappingUser, server: String, options: Vec<OptionEdit> },
    RefreshNickname(Name),
    RetypeColumn { name: Name, column: String, ty: Type },
    Rename { object: Object, to: String },
    Drop { objects: Vec<Object>, if_exists: bool, cascade: bool },
}

#[derive(Clone)]
pub enum Object {
    Server(String),
    Mapping(MappingUser, String),
    Schema(String),
    Nickname(Name),
    View(Name),
}

#[derive(Clone)]
pub enum MappingUser {
    Public,
    Current,
    Named(String),
}

impl Statement {
    /// The query that it runs or plans, which is where its parameters are.
    pub fn query(&self) -> Option<&Arc<Query>> {
        match self {
            Self::Query(query) | Self::Explain { query, .. } | Self::Declare { query, .. } => Some(query),
            Self::Load(Load { source: LoadSource::Query(query), .. }) => Some(query),
            Self::Change(query) | Self::CreateTable(CreateTable { query, .. }) => Some(query),
            _ => None,
        }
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
        matches!(self, Change(_) | Load(_) | Copy(_) | CreateTable(_) | Truncate { .. } | Native { .. } | Define(_))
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
        Self { tree, bytes, parameters, escapes, depth, locks, relay_only }
    }
}

impl Definition {
    /// Its command tag.
    pub fn tag(&self) -> String {
        let (verb, noun) = match self {
            Self::CreateServer { .. } => ("CREATE", "SERVER"),
            Self::CreateMapping { .. } => ("CREATE", "USER MAPPING"),
            Self::CreateSchema { .. } => ("CREATE", "SCHEMA"),
            Self::CreateNickname { .. } => ("CREATE", "NICKNAME"),
            Self::CreateView { .. } => ("CREATE", "VIEW"),
            Self::Import { .. } => ("IMPORT", "FOREIGN SCHEMA"),
            Self::AlterServer { .. } => ("ALTER", "SERVER"),
            Self::AlterMapping { .. } => ("ALTER", "USER MAPPING"),
            Self::RefreshNickname(_) | Self::RetypeColumn { .. } => ("ALTER", "NICKNAME"),
            Self::Rename { object, .. } => ("ALTER", object.noun()),
            Self::Drop { objects, .. } => ("DROP", objects.first().map_or("", Object::noun)),
        };
        format!("{verb} {noun}")
    }
}

impl Object {
    fn noun(&self) -> &'static str {
        match self {
            Self::Server(_) => "SERVER",
            Self::Mapping(..) => "USER MAPPING",
            Self::Schema(_) => "SCHEMA",
            Self::Nickname(_) => "NICKNAME",
            Self::View(_) => "VIEW",
        }
    }
}
