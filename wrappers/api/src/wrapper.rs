//! The traits of a wrapper, from the kind of source ([`Wrapper`]) down to one session at it ([`Connection`]).

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::{
    Apply, Backend, BatchSink, Chunk, Column, Dialect, Error, Followed, Log, LogStream, Monitor, NewTable, OptionSpec,
    Options, Relay, RelayRequest, RelaySink, RemoteQuery, Result, Savepoint, Scope, Signature, Slot, Spool, Table,
    TableDefinition, TableName, TableSelection, TransactionRequest, TruncateRequest, Visibility, Watch, WrapperDir,
    WriteCounts, WriteRequest, Writer,
};

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// A kind of source. Each capability is absent unless the wrapper claims it.
pub trait Wrapper: Send + Sync {
    /// The name in `CREATE SERVER ... WRAPPER name`.
    fn name(&self) -> &'static str;

    /// The names that PostgreSQL's extensions for this kind of source have.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

    /// Its own server options; the gateway adds those that every server has.
    fn server_options(&self) -> &'static [OptionSpec];

    /// Those of `CREATE NICKNAME ... FOR SERVER`, which takes [`Connection::examine`]. Without any, that is refused.
    fn nickname_options(&self) -> &'static [OptionSpec] {
        &[]
    }

    /// For the wrapper behind `CREATE WRAPPER`: checks that the library is a driver, and the options. It may block.
    /// [`Self::connector`] gets these options with the server's, and the library's name as `LIBRARY`.
    fn load(&self, _library: &Path, _options: &mut Options) -> Result<()> {
        Err(Error::unsupported("loading a library"))
    }

    /// For a server with these options.
    fn dialect(&self, options: &Options) -> &dyn Dialect;

    /// `options` have passed validation. It does no I/O: a server can be defined while its source is down.
    fn connector(&self, server: &str, options: &Options) -> Result<Box<dyn Connector>>;

    fn login_use(&self) -> LoginUse {
        LoginUse::None
    }

    /// Whether its connections offer [`Connection::writers`].
    fn waits(&self) -> bool {
        false
    }

    /// Whether a source goes on with the statements of a gateway that was killed. The next start then connects under
    /// each user mapping, so that the connector can end them.
    fn leaves_orphans(&self) -> bool {
        false
    }

    /// Whether its connections offer [`Connection::relay`].
    fn relays(&self) -> bool {
        false
    }

    /// How many connections may share a large scan. More than one takes [`Connection::divide`].
    fn scan_connections(&self, _options: &Options) -> usize {
        1
    }

    /// Whether a commit may have to wait until every reader of the source has finished.
    fn readers_block_commits(&self) -> bool {
        false
    }

    /// Whether each scan has a snapshot of its own in a client's transaction under READ COMMITTED. Its dialect must
    /// then take [`RemoteQuery::together`].
    fn snapshots_each_scan(&self) -> bool {
        false
    }

    /// Whether it can be the source of a queue, which takes [`Connector::log`] and [`Connection::copy`].
    fn has_log(&self) -> bool {
        false
    }

    /// The schema for the position table, if it can be the target of a queue. That takes [`Connection::applier`].
    fn position_schema<'a>(&self, _options: &'a Options) -> Option<&'a str> {
        None
    }

    /// Whether a scan can deliver a column as any type, so that a nickname may override the declared one.
    fn converts_types(&self) -> bool {
        false
    }
}

/// Whether connecting takes a user mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoginUse {
    None,
    /// Only at a server that has one for anybody.
    Optional,
    Required,
}

/// Who to be at the source. It has no `Debug`, to keep the password out of logs.
pub struct Login {
    pub user: String,
    pub password: Option<String>,
    /// Whether to refuse a source that lets the user in without asking for the password.
    pub password_required: bool,
}

/// How the gateway connects to every source.
#[derive(Clone, Default)]
pub struct Caller {
    /// What tells this gateway's sessions from all others at a source.
    pub application_name: String,
    /// For [`crate::tcp`].
    pub tcp_timeout: Duration,
    /// Hexadecimal digits that are the same for each start on one data directory, and for no other gateway.
    pub instance: String,
    /// Digits that differ with each start.
    pub run: String,
    pub wrapper_dir: WrapperDir,
}

/// Knows where one server is.
#[async_trait]
pub trait Connector: Send + Sync {
    /// The pool applies the time limit and may drop the future. Errors name the server and the mend. After 57P03,
    /// which says that the source is starting, the pool tries again.
    async fn connect(&self, login: Option<&Login>, caller: &Caller) -> Result<Box<dyn Connection>>;

    /// As [`Self::connect`], and so is the next.
    async fn log(&self, _login: Option<&Login>, _caller: &Caller) -> Result<Box<dyn Log>> {
        Err(no_log())
    }

    /// It starts with the first transaction that is neither before `from` nor confirmed.
    async fn log_stream(
        &self,
        _login: Option<&Login>,
        _caller: &Caller,
        _slot: &Slot,
        _from: u64,
        _tables: Followed,
    ) -> Result<Box<dyn LogStream>> {
        Err(no_log())
    }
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

    /// The table that a definition stands for, with just the declared columns if there are any. Its name must hold
    /// the definition.
    async fn examine(&mut self, _definition: &Arc<TableDefinition>) -> Result<Table> {
        Err(Error::unsupported("a nickname with options at this kind of server"))
    }

    /// Starts the transaction that the following scans share. They all see one snapshot, even if one is cancelled,
    /// unless [`Wrapper::snapshots_each_scan`].
    async fn begin_read(&mut self, request: &ReadRequest) -> Result<()>;

    /// Sends batches whose columns are those of the query, as [`crate::types::Type::arrow`] lays them out.
    async fn scan(&mut self, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()>;

    /// Cuts a query that only filters and computes on one table into parts for so many connections, if that pays.
    async fn divide(&mut self, _query: &RemoteQuery, _readers: usize) -> Result<Option<Division>> {
        Ok(None)
    }

    /// As [`Self::begin_read`], with the snapshot of a [`Division`]. It fails rather than wait for another session.
    async fn join_read(&mut self, _request: &ReadRequest, _snapshot: &str) -> Result<()> {
        Err(Error::unsupported("sharing a snapshot at this kind of server"))
    }

    /// Lists open writers other than itself, blocking none of them. It fails where it cannot see them all.
    async fn writers(&mut self, _watch: &Watch) -> Result<Vec<Writer>> {
        Err(Error::unsupported("waiting for the outcome at this kind of server"))
    }

    /// Starts a client's transaction, which the writes below need. Reads join it, and one that fails or is stopped
    /// leaves it unharmed. After a write that fails, only a rollback follows, whole or to a savepoint.
    ///
    /// Returns what [`Self::writers`] calls this session.
    async fn begin(&mut self, _request: TransactionRequest) -> Result<Backend> {
        Err(cannot_write())
    }

    async fn savepoint(&mut self, _savepoint: Savepoint) -> Result<()> {
        Err(cannot_write())
    }

    /// Columns that a scan can read, and that together name one row of a table. It needs no transaction.
    async fn row_identity(&mut self, _table: &TableName) -> Result<Vec<Column>> {
        Err(cannot_write())
    }

    /// Comes before a REPLACE reads its source. It keeps the table's other writers out, and lets its readers in.
    async fn lock(&mut self, _table: &TableName) -> Result<()> {
        Err(cannot_write())
    }

    /// An error about one of the rows gives its number.
    async fn write(
        &mut self,
        _request: &WriteRequest,
        _chunks: BoxStream<'static, Chunk>,
        _returned: &mut Spool,
    ) -> Result<WriteCounts> {
        Err(cannot_write())
    }

    async fn truncate(&mut self, _request: &TruncateRequest) -> Result<()> {
        Err(cannot_write())
    }

    /// Its columns get the source's types that hold all values of the given ones.
    async fn create(&mut self, _table: &NewTable) -> Result<()> {
        Err(cannot_write())
    }

    /// Does the part of a commit that can be cancelled. Returns what [`Self::outcome`] needs, if it can tell.
    async fn prepare_commit(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// It may give way to `scope` only while the transaction is sure not to have committed.
    async fn commit(&mut self, _scope: &Scope) -> Result<()> {
        Err(cannot_write())
    }

    /// Whether the transaction of a connection that was lost during its commit has committed, or `None` while it is
    /// still open. It fails if there is no telling.
    async fn outcome(&mut self, _ticket: &str) -> Result<Option<bool>> {
        Err(cannot_write())
    }

    /// Ends the transaction if there is one, leaving the connection fit for another user.
    async fn rollback(&mut self) -> Result<()>;

    /// Comes before the two below. The connection will not be used by anybody else.
    async fn dedicate(&mut self, _time_zone: &str) -> Result<()> {
        Err(no_passthru())
    }

    async fn prepare_native(&mut self, _sql: &str, _parameter_types: &[u32]) -> Result<Signature> {
        Err(no_passthru())
    }

    /// Runs one statement in the source's own dialect. Outside a client's transaction it commits by itself.
    async fn pass_through(&mut self, _request: &RelayRequest, _events: &RelaySink) -> Result<()> {
        Err(no_passthru())
    }

    fn relay(&mut self) -> Option<&mut dyn Relay> {
        None
    }

    /// Starts a transaction for copies of these [parts](crate::Part), whose definitions then cannot change.
    async fn begin_copy(&mut self, _parts: &[TableName]) -> Result<Visibility> {
        Err(no_log())
    }

    /// Sends all rows of a part, with each value as the log would have it.
    async fn copy(&mut self, _part: &TableName, _columns: &[String], _rows: &RelaySink) -> Result<()> {
        Err(no_log())
    }

    fn applier(&mut self) -> Option<&mut dyn Apply> {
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
    /// Whether they group nothing, and all their rows are taken as fast as they come.
    pub bulk: bool,
    /// Whether a scan may be [divided](Connection::divide).
    pub divided: bool,
    /// The client's, for the text of opaque values.
    pub time_zone: String,
}

/// Queries that together have the rows of one.
pub struct Division {
    /// It lasts as long as the transaction that made it.
    pub snapshot: String,
    pub parts: Vec<RemoteQuery>,
}

fn cannot_write() -> Error {
    Error::unsupported("writing to this kind of server")
}

fn no_passthru() -> Error {
    Error::unsupported("SET PASSTHRU for this kind of server")
}

fn no_log() -> Error {
    Error::unsupported("replicating from this kind of server")
}
