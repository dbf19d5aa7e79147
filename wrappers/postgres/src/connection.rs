//! A session at a PostgreSQL source: its transactions and what each of them sets.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use fedgate_api::tcp::Keepalive;
use fedgate_api::{
    BatchSink, Canceller, Connection, Dialect, Error, LoadCounts, LoadRequest, Monitor, ReadRequest, Relay,
    RemoteQuery, Result, Scope, SqlState, Table, TableSelection, postgres_literal, quote_identifier,
};
use futures::stream::BoxStream;

use crate::cancel::CancelRequest;
use crate::dialect::PostgresDialect;
use crate::wire::{Transaction, Wire};
use crate::{describe, load, scan};

/// With it the source notices by itself that the gateway has died, and ends the statement.
const WATCH_CLIENT: (&str, &str) = ("client_connection_check_interval", "500");

/// The text forms that clients are told to expect, whatever the source's defaults are.
const TEXT_FORMS: [(&str, &str); 6] = [
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("array_nulls", "on"),
    ("xmloption", "content"),
];

pub struct PostgresConnection {
    pub(crate) wire: Wire,
    canceller: Arc<CancelRequest>,
    /// `None` behind a pooler, where each transaction may get another backend.
    pid: Option<i32>,
    /// Whether each transaction has to set [`WATCH_CLIENT`].
    watches_locally: bool,
    /// Whether its database can hold any text.
    unicode: bool,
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
                 SET tcp_keepalives_count = {count}"
            );
            wire.ask(&probes).await?;
        }
        // Servers before version 14, and those on Windows, refuse the setting.
        let watches = wire.ask(&set_config([WATCH_CLIENT], behind_pooler)).await.is_ok();
        let encoding = wire.ask("SHOW server_encoding").await?.rows.concat().pop().flatten();
        let unicode = matches!(encoding.as_deref(), Some("UTF8" | "SQL_ASCII"));
        Ok(Self { wire, canceller, pid, watches_locally: watches && behind_pooler, unicode })
    }

    /// Comes before each transaction. Behind a pooler, it holds on to a backend in order to report its pid, and returns
    /// the statement with which the next request must start.
    pub(crate) async fn claim_backend(&mut self) -> Result<Option<&'static str>> {
        if self.pid.is_some() {
            return Ok(None);
        }
        let pid = backend_pid(&mut self.wire, "BEGIN;").await?;
        self.wire.monitor.set_pid(pid.map(i64::from));
        Ok(Some("ROLLBACK;"))
    }

    /// The statement that opens each transaction which reads. Nothing can be written in it, and only built-in names
    /// and those in `schemas` resolve.
    pub(crate) fn read_settings(&self, time_zone: &str, schemas: &[String]) -> String {
        let path = schemas.iter().fold("pg_catalog".to_owned(), |path, schema| path + ", " + &quote_identifier(schema));
        self.settings(time_zone, &[("search_path", &path), ("transaction_read_only", "on")])
    }

    fn settings(&self, time_zone: &str, more: &[(&str, &str)]) -> String {
        let watch = self.watches_locally.then_some(WATCH_CLIENT);
        let settings = TEXT_FORMS.into_iter().chain([("TimeZone", time_zone)]).chain(watch);
        set_config(settings.chain(more.iter().copied()), true)
    }
}

async fn backend_pid(wire: &mut Wire, before: &str) -> Result<Option<i32>> {
    let rows = wire.ask(&format!("{before} SELECT pg_catalog.pg_backend_pid()")).await?.rows;
    Ok(rows.iter().flatten().flatten().next().and_then(|pid| pid.parse().ok()))
}

fn set_config<'a>(settings: impl IntoIterator<Item = (&'a str, &'a str)>, local: bool) -> String {
    let call = |(name, value)| format!("pg_catalog.set_config('{name}', {}, {local})", postgres_literal(value));
    format!("SELECT {}", settings.into_iter().map(call).collect::<Vec<_>>().join(", "))
}

#[async_trait]
impl Connection for PostgresConnection {
    fn attach(&mut self, monitor: Monitor) {
        monitor.set_pid(self.pid.map(i64::from));
        (self.wire.monitor, self.wire.heard) = (monitor, false);
    }

    async fn describe(&mut self, schema: &str, selection: &TableSelection) -> Result<Vec<Table>> {
        let opening = self.claim_backend().await?.unwrap_or_default().to_owned() + &self.read_settings("UTC", &[]);
        describe::tables(&mut self.wire, &opening, schema, selection).await
    }

    async fn begin_read(&mut self, request: &ReadRequest) -> Result<()> {
        let (first, settings) =
            (self.claim_backend().await?.unwrap_or_default(), self.read_settings(&request.time_zone, &[]));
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
        match self.wire.ask(&format!("{first} {begin}; {watch} {lock}; {settings}; SAVEPOINT scan")).await {
            // LOCK refuses materialized views, foreign tables, and users who have rights on some columns only.
            Err(error) if matches!(error.state, SqlState::WRONG_OBJECT_TYPE | SqlState::INSUFFICIENT_PRIVILEGE) => {
                self.wire.ask(&format!("ROLLBACK; {begin}; {settings}; SAVEPOINT scan")).await.map(drop)
            }
            outcome => outcome.map(drop),
        }
    }

    async fn scan(&mut self, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
        if self.wire.transaction == Transaction::Failed {
            self.wire.ask("ROLLBACK TO scan").await?;
        }
        let converted = (!self.unicode).then(|| scan::with_keys_as_bytes(query));
        scan::run(&mut self.wire, converted.as_ref().unwrap_or(query), sink).await
    }

    async fn load(&mut self, request: &LoadRequest, rows: BoxStream<'static, RecordBatch>) -> Result<LoadCounts> {
        // The search path stays the user's own, because the target's triggers may rely on it.
        let (first, settings) =
            (self.claim_backend().await?.unwrap_or_default(), self.settings(&request.time_zone, &[]));
        self.wire.ask(&format!("{first} BEGIN ISOLATION LEVEL READ COMMITTED; {settings}")).await?;
        load::run(&mut self.wire, request, rows).await
    }

    async fn commit(&mut self, _scope: &Scope) -> Result<()> {
        self.wire.check()?;
        // COMMIT would answer a failed transaction with a quiet ROLLBACK.
        if self.wire.transaction != Transaction::Open {
            return Err(Error::internal("there is no transaction to commit"));
        }
        match self.wire.ask_openly("COMMIT").await {
            Err(error) if self.wire.check().is_err() => {
                self.wire.disown();
                Err(Error::outcome_unknown(&error))
            }
            outcome => outcome.map(drop),
        }
    }

    async fn rollback(&mut self) -> Result<()> {
        if self.wire.transaction != Transaction::None {
            self.wire.ask("ROLLBACK").await?;
        }
        self.wire.check()
    }

    fn relay(&mut self) -> Option<&mut dyn Relay> {
        Some(self)
    }

    fn is_busy(&self) -> bool {
        self.wire.is_busy()
    }

    async fn settle(&mut self) -> Result<()> {
        self.wire.settle().await
    }

    fn canceller(&self) -> Arc<dyn Canceller> {
        self.canceller.clone()
    }

    fn is_usable(&mut self) -> bool {
        self.wire.is_quiet()
    }

    fn is_stale(&self) -> bool {
        !self.wire.heard && self.wire.check().is_err()
    }
}
