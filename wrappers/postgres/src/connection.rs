//! A session at a PostgreSQL source: its transactions and what each of them sets.

use std::sync::Arc;

use async_trait::async_trait;
use fedgate_api::tcp::Keepalive;
use fedgate_api::{
    Apply, Backend, BatchSink, Canceller, Chunk, Column, Connection, Dialect, Division, Error, Isolation, Monitor,
    NewTable, ReadRequest, Relay, RelayRequest, RelaySink, RemoteQuery, Result, Savepoint, Scope, Signature, Spool,
    SqlState, Table, TableName, TableSelection, TransactionRequest, TruncateRequest, Visibility, Watch, WriteCounts,
    WriteRequest, Writer,
};
use futures::stream::BoxStream;

use crate::cancel::{CancelRequest, Patience};
use crate::dialect::PostgresDialect;
use crate::reuse::Kept;
use crate::settings::{COMPILE_LESS, MORE_IN_PARALLEL, TEXT_FORMS, WATCH_CLIENT, pinned_path, set_config};
use crate::wire::{Transaction, Wire};
use crate::write::Target;
use crate::{describe, relay, scan, write, writers};

pub struct PostgresConnection {
    pub(crate) wire: Wire,
    canceller: Arc<CancelRequest>,
    /// `None` behind a pooler, where each transaction may get another backend.
    pub(crate) pid: Option<i32>,
    /// Whether each transaction has to set [`WATCH_CLIENT`].
    pub(crate) watches_locally: bool,
    /// Whether its database can hold any text.
    unicode: bool,
    /// Set while a client's transaction is open.
    pub(crate) isolation: Option<Isolation>,
    /// Whether that is under the savepoint of its reads.
    pub(crate) reading: bool,
    /// Whether one of those has pinned the search path.
    pub(crate) pinned_path: bool,
    /// What the current scans rely on, and a return to that savepoint would undo.
    pub(crate) scan_settings: String,
    /// The name under which other sessions can take the snapshot of those scans.
    pub(crate) exported: Option<String>,
    pub(crate) kept: Kept,
    /// Those of SET PASSTHRU, while they were made in a transaction that may yet undo them.
    pub(crate) session_settings: Option<String>,
}

impl PostgresConnection {
    pub async fn new(mut wire: Wire, canceller: Arc<CancelRequest>) -> Result<Self> {
        let pid = backend_pid(&mut wire, "").await?.filter(|pid| canceller.is_for(*pid));
        let behind_pooler = pid.is_none();
        if !behind_pooler {
            // With these the source also notices when the gateway's machine vanishes.
            let Keepalive { idle_seconds, interval_seconds, count } = Keepalive::within(wire.tcp_timeout);
            let probes = format!(
                "SET tcp_keepalives_idle = {idle_seconds}; SET tcp_keepalives_interval = {interval_seconds}; \
                 SET tcp_keepalives_count = {count}; {COMPILE_LESS}"
            );
            wire.ask(&probes).await?;
        }
        // Servers before version 14, and those on Windows, refuse the setting.
        let watches = wire.ask(&set_config([WATCH_CLIENT], behind_pooler)).await.is_ok();
        let encoding = wire.ask("SHOW server_encoding").await?.rows.concat().pop().flatten();
        let unicode = matches!(encoding.as_deref(), Some("UTF8" | "SQL_ASCII"));
        Ok(Self {
            wire,
            canceller,
            pid,
            watches_locally: watches && behind_pooler,
            unicode,
            isolation: None,
            reading: false,
            pinned_path: false,
            scan_settings: String::new(),
            exported: None,
            kept: Kept::default(),
            session_settings: None,
        })
    }

    /// Comes before each transaction that only reads. Behind a pooler, it holds on to a backend in order to report its
    /// pid, and returns the statement with which the next request must start.
    pub(crate) async fn claim_backend(&mut self) -> Result<Option<&'static str>> {
        if self.pid.is_some() {
            return Ok(None);
        }
        let pid = backend_pid(&mut self.wire, "BEGIN;").await?;
        self.wire.monitor.set_pid(pid.map(i64::from));
        Ok(Some("ROLLBACK;"))
    }

    /// Comes before each request among a statement's scans, since the last may have been cancelled.
    pub(crate) async fn resume_scans(&mut self) -> Result<()> {
        if self.wire.transaction == Transaction::Failed {
            self.wire.ask_briefly(&format!("ROLLBACK TO scan; {}", self.scan_settings)).await?;
        }
        Ok(())
    }

    /// Comes before each write of the gateway's own making.
    async fn target(&mut self, table: &TableName, time_zone: &str) -> Result<Target> {
        self.stop_reading().await?;
        let settings = self.settings(time_zone, &[("search_path", &pinned_path(&[]))]);
        Target::read(&mut self.wire, &settings, table).await
    }

    pub(crate) async fn execute(&mut self, sql: &str) -> Result<()> {
        self.stop_reading().await?;
        write::execute(&mut self.wire, sql).await.map(drop)
    }
}

async fn backend_pid(wire: &mut Wire, before: &str) -> Result<Option<i32>> {
    let rows = wire.ask(&format!("{before} SELECT pg_catalog.pg_backend_pid()")).await?.rows;
    Ok(rows.iter().flatten().flatten().next().and_then(|pid| pid.parse().ok()))
}

#[async_trait]
impl Connection for PostgresConnection {
    fn attach(&mut self, monitor: Monitor) {
        monitor.set_pid(self.pid.map(i64::from));
        (self.wire.monitor, self.wire.heard) = (monitor, false);
    }

    async fn describe(&mut self, schema: &str, selection: &TableSelection) -> Result<Vec<Table>> {
        let opening = self.start_reading().await?.unwrap_or_default().to_owned() + &self.read_settings("UTC", &[]);
        describe::tables(&mut self.wire, &opening, schema, selection).await
    }

    async fn begin_read(&mut self, request: &ReadRequest) -> Result<()> {
        let (first, mut settings) =
            (self.start_reading().await?.unwrap_or_default(), self.read_settings(&request.time_zone, &[]));
        if request.bulk && self.isolation.is_none() {
            settings = format!("{settings}; {MORE_IN_PARALLEL}");
        }
        (self.scan_settings, self.exported) = (settings.clone(), None);
        if self.isolation.is_some() {
            return self.wire.ask(&settings).await.map(drop);
        }
        if request.single {
            return self.wire.ask(&format!("{first} BEGIN ISOLATION LEVEL READ COMMITTED; {settings}")).await.map(drop);
        }
        // The locks come before the snapshot. Otherwise a table that is truncated and refilled while a scan waits for
        // it would read as empty. The savepoint keeps the snapshot alive when a scan is cancelled.
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ";
        let tables: Vec<_> = request.tables.iter().map(|table| PostgresDialect.table(table)).collect();
        let (name, interval) = WATCH_CLIENT;
        let watch = if self.watches_locally { format!("SET LOCAL {name} = {interval};") } else { String::new() };
        let lock = format!("LOCK TABLE {} IN ACCESS SHARE MODE", tables.join(", "));
        self.wire.monitor.running(&lock);
        let export = if request.divided { "SELECT pg_export_snapshot();" } else { "" };
        match self.wire.ask(&format!("{first} {begin}; {watch} {lock}; {settings}; {export} SAVEPOINT scan")).await {
            // LOCK refuses materialized views, foreign tables, and users who have rights on some columns only.
            Err(error) if matches!(error.state, SqlState::WRONG_OBJECT_TYPE | SqlState::INSUFFICIENT_PRIVILEGE) => {
                self.wire.ask(&format!("ROLLBACK; {begin}; {settings}; SAVEPOINT scan")).await.map(drop)
            }
            outcome => {
                outcome.map(|answer| self.exported = answer.row().filter(|_| request.divided).map(|[name]| name))
            }
        }
    }

    async fn divide(&mut self, query: &RemoteQuery, readers: usize) -> Result<Option<Division>> {
        self.divide_by_pages(query, readers).await
    }

    async fn join_read(&mut self, request: &ReadRequest, snapshot: &str) -> Result<()> {
        self.import_snapshot(request, snapshot).await
    }

    async fn scan(&mut self, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
        self.resume_scans().await?;
        let converted = (!self.unicode).then(|| scan::with_keys_as_bytes(query));
        scan::run(&mut self.wire, converted.as_ref().unwrap_or(query), sink).await
    }

    async fn writers(&mut self, watch: &Watch) -> Result<Vec<Writer>> {
        if self.isolation.is_some() {
            self.start_reading().await?;
        }
        let opening = self.settings("UTC", &[("search_path", &pinned_path(&[])), ("jit", "off")]);
        writers::list(&mut self.wire, &opening, watch).await
    }

    async fn begin(&mut self, request: TransactionRequest) -> Result<Backend> {
        self.begin_transaction(request).await
    }

    async fn savepoint(&mut self, savepoint: Savepoint) -> Result<()> {
        self.set_savepoint(savepoint).await
    }

    async fn row_identity(&mut self, table: &TableName) -> Result<Vec<Column>> {
        let opening = self.start_reading().await?.unwrap_or_default().to_owned() + &self.read_settings("UTC", &[]);
        write::row_identity(&mut self.wire, &opening, table).await
    }

    /// Without the lock, two REPLACEs at once would leave the rows of both. So would one with an earlier snapshot.
    async fn lock(&mut self, table: &TableName) -> Result<()> {
        if self.isolation == Some(Isolation::RepeatableRead) {
            return Err(Error::replace_after_snapshot());
        }
        let target = self.target(table, "UTC").await?;
        target.require_stored(table, &self.wire.server)?;
        self.execute(&format!("LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", target.name)).await
    }

    async fn write(
        &mut self,
        request: &WriteRequest,
        chunks: BoxStream<'static, Chunk>,
        returned: &mut Spool,
    ) -> Result<WriteCounts> {
        let target = self.target(&request.table, &request.time_zone).await?;
        write::run(&mut self.wire, &target, request, chunks, returned).await
    }

    async fn truncate(&mut self, request: &TruncateRequest) -> Result<()> {
        self.execute(&write::truncate(request)).await
    }

    async fn create(&mut self, table: &NewTable) -> Result<()> {
        self.execute(&write::create(table)?).await
    }

    async fn prepare_commit(&mut self) -> Result<Option<String>> {
        self.check_deferred().await
    }

    async fn commit(&mut self, _scope: &Scope) -> Result<()> {
        self.commit_transaction().await
    }

    async fn outcome(&mut self, ticket: &str) -> Result<Option<bool>> {
        self.outcome_of(ticket).await
    }

    async fn rollback(&mut self) -> Result<()> {
        (self.isolation, self.reading) = (None, false);
        if self.wire.transaction != Transaction::None {
            self.wire.ask("ROLLBACK").await?;
        }
        if let Some(settings) = self.session_settings.take() {
            self.wire.ask(&settings).await?;
        }
        self.wire.check()
    }

    async fn dedicate(&mut self, time_zone: &str) -> Result<()> {
        if self.pid.is_none() {
            return Err(Error::unsupported(format!(
                "SET PASSTHRU through the pooler of server \"{}\"",
                self.wire.server
            ))
            .with_detail("What a statement sets would stay on the pooler's connection, for others to meet.")
            .with_hint("Define a second server with the address of PostgreSQL itself."));
        }
        let settings = set_config(TEXT_FORMS.into_iter().chain([("TimeZone", time_zone)]), false);
        if self.isolation.is_some() {
            self.stop_reading().await?;
            self.session_settings = Some(settings.clone());
        }
        let restoring = self.kept.restoring();
        self.wire.ask(&format!("{restoring} {settings}")).await.map(|_| self.kept.restored())
    }

    async fn prepare_native(&mut self, sql: &str, parameter_types: &[u32]) -> Result<Signature> {
        if self.isolation.is_some() {
            // Under the client's own search path, and a savepoint in case it fails.
            self.stop_reading().await?;
            self.start_reading().await?;
            self.pinned_path = false;
        }
        self.wire.monitor.running(sql);
        self.wire.request(|request| request.describe(sql, parameter_types))?;
        relay::signature(&mut self.wire).await
    }

    async fn pass_through(&mut self, request: &RelayRequest, events: &RelaySink) -> Result<()> {
        self.run_native(request, events).await
    }

    fn relay(&mut self) -> Option<&mut dyn Relay> {
        Some(self)
    }

    async fn begin_copy(&mut self, parts: &[TableName]) -> Result<Visibility> {
        self.lock_and_snapshot(parts).await
    }

    async fn copy(&mut self, part: &TableName, columns: &[String], rows: &RelaySink) -> Result<()> {
        self.read_part(part, columns, rows).await
    }

    fn applier(&mut self) -> Option<&mut dyn Apply> {
        Some(self)
    }

    fn is_busy(&self) -> bool {
        self.wire.is_busy()
    }

    async fn settle(&mut self) -> Result<()> {
        self.wire.settle().await
    }

    fn canceller(&self) -> Arc<dyn Canceller> {
        if self.wire.brief && self.wire.check().is_ok() { Arc::new(Patience) } else { self.canceller.clone() }
    }

    fn is_usable(&mut self) -> bool {
        self.wire.is_quiet()
    }

    fn is_stale(&self) -> bool {
        !self.wire.heard && self.wire.check().is_err()
    }
}
