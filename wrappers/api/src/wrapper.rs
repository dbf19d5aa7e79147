//! The traits of a wrapper, from the kind of source ([`Wrapper`]) down to one session at it ([`Connection`]).

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::{
    BatchSink, Column, Dialect, Error, Monitor, OptionSpec, Options, Relay, RemoteQuery, Result, Scope, SqlState,
    Table, TableName, TableSelection,
};

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// A kind of source. Each capability is absent unless the wrapper claims it.
pub trait Wrapper: Send + Sync {
    /// The name in `CREATE SERVER ... WRAPPER name`.
    fn name(&self) -> &'static str;

    /// Its own server options; the gateway adds those that every server has.
    fn server_options(&self) -> &'static [OptionSpec];

    fn dialect(&self) -> &dyn Dialect;

    /// `options` have passed validation. It does no I/O: a server can be defined while its source is down.
    fn connector(&self, server: &str, options: &Options) -> Result<Box<dyn Connector>>;

    /// Whether connecting takes a user mapping.
    fn needs_login(&self) -> bool {
        false
    }

    /// Whether its connections offer [`Connection::relay`].
    fn relays(&self) -> bool {
        false
    }

    /// Whether a commit may have to wait until every reader of the source has finished.
    fn readers_block_commits(&self) -> bool {
        false
    }

    /// Whether a scan can deliver a column as any type, so that a nickname may override the declared one.
    fn converts_types(&self) -> bool {
        false
    }
}

/// Who to be at the source. It has no `Debug`, to keep the password out of logs.
pub struct Login {
    pub user: String,
    pub password: Option<String>,
}

/// How the gateway connects to every source.
#[derive(Clone)]
pub struct Caller {
    /// What tells this gateway's sessions from all others at a source.
    pub application_name: String,
    /// For [`crate::tcp`].
    pub tcp_timeout: Duration,
}

/// Knows where one server is.
#[async_trait]
pub trait Connector: Send + Sync {
    /// The pool applies the time limit and may drop the future. Errors name the server and the mend. After 57P03,
    /// which says that the source is starting, the pool tries again.
    async fn connect(&self, login: Option<&Login>, caller: &Caller) -> Result<Box<dyn Connection>>;
}

/// One session at a source. It runs one operation at a time.
///
/// The pool may drop the future of any operation but `commit`. Dropping stops nothing at the source, so the connection
/// must remember that work is under way: it stays [busy](Self::is_busy) until [`settle`](Self::settle) has seen the
/// end.
#[async_trait]
pub trait Connection: Send {
    /// A lease begins. From now on the session and each statement that may take long are reported to `monitor`.
    fn attach(&mut self, monitor: Monitor);

    /// The selected tables and views of a schema, by name. A missing table is left out; a missing schema is an error.
    async fn describe(&mut self, schema: &str, selection: &TableSelection) -> Result<Vec<Table>>;

    /// Starts the transaction that the following scans share. They all see one snapshot, even if one is cancelled.
    async fn begin_read(&mut self, request: &ReadRequest) -> Result<()>;

    /// Sends batches whose columns are those of the query, as [`crate::types::Type::arrow`] lays them out.
    async fn scan(&mut self, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()>;

    /// Starts a transaction and writes the rows, which have the types of the request's columns. It does not commit.
    async fn load(&mut self, _request: &LoadRequest, _rows: BoxStream<'static, RecordBatch>) -> Result<LoadCounts> {
        Err(Error::unsupported("loading into this kind of server"))
    }

    /// It may give way to `scope` only while the transaction is sure not to have committed.
    async fn commit(&mut self, scope: &Scope) -> Result<()>;

    /// Ends the transaction if there is one, leaving the connection fit for another user.
    async fn rollback(&mut self) -> Result<()>;

    fn relay(&mut self) -> Option<&mut dyn Relay> {
        None
    }

    /// Whether the source may still be working on an operation that failed or was dropped. That stays so if the
    /// connection is lost, unless the source said that it was ending the session, or the operation was a commit.
    fn is_busy(&self) -> bool;

    /// Discards output until the source is idle. An error means that the connection is lost.
    async fn settle(&mut self) -> Result<()>;

    fn canceller(&self) -> Arc<dyn Canceller>;

    /// Whether an idle connection can still be used, as far as can be told without waiting.
    fn is_usable(&mut self) -> bool;

    /// Whether the connection is lost, and the source has answered no part of any request since [`Self::attach`].
    fn is_stale(&self) -> bool {
        false
    }
}

/// Interrupts a connection from outside.
#[async_trait]
pub trait Canceller: Send + Sync {
    /// Asks the source to stop the running operation; the pool repeats it until the connection settles. `Ok` promises
    /// that the request is spent and cannot hit a later operation. The pool may call it again before it has an
    /// answer, and may drop the future.
    async fn cancel(&self) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct ReadRequest {
    /// Those that the scans will read.
    pub tables: Vec<TableName>,
    /// Whether there will be only one scan, which then has a snapshot without any help.
    pub single: bool,
    /// The client's, for the text of opaque values.
    pub time_zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadMode {
    Insert,
    /// Deletes the old rows first, and must not change any other table by doing so.
    Replace,
}

#[derive(Clone, Debug)]
pub struct LoadRequest {
    pub table: TableName,
    pub columns: Vec<Column>,
    pub mode: LoadMode,
    /// The client's, for what the target computes itself, such as defaults.
    pub time_zone: String,
}

impl LoadRequest {
    /// The refusal of a view, behind which there is no telling what a write does.
    pub fn is_a_view(&self, server: &str) -> Error {
        Error::new(SqlState::WRONG_OBJECT_TYPE, format!("{} on server \"{server}\" is a view", self.table))
            .with_hint("Load into the table behind it.")
    }

    /// The refusal of a REPLACE whose delete would reach into the table `referrer`.
    pub fn would_cascade(&self, server: &str, referrer: &str) -> Error {
        let message = format!("REPLACE of {} on server \"{server}\" would change rows of {referrer}", self.table);
        Error::new(SqlState::DEPENDENT_OBJECTS, message)
            .with_detail(format!("{referrer} has a foreign key to it with an ON DELETE action."))
            .with_hint("Load with INSERT, or drop the ON DELETE action of that foreign key.")
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LoadCounts {
    pub loaded: u64,
    pub deleted: u64,
}
