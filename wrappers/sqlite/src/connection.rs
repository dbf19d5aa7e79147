//! The asynchronous face of a [`Session`]. Each operation runs on a blocking thread.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use fedgate_api::types::Type;
use fedgate_api::{
    Apply, Backend, BatchSink, Blocking, Caller, Canceller, Chunk, Column, Connection, Connector, Edit, Error, Login,
    Monitor, NewTable, ReadRequest, Reference, RelayRequest, RelaySink, RemoteQuery, Result, Row, Savepoint, Scope,
    Signature, Spool, Table, TableName, TableSelection, TransactionRequest, TruncateRequest, Watch, WriteCounts,
    WriteRequest, Writer,
};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::mpsc;

use crate::session::Session;
use crate::write::Write;
use crate::{apply, describe, native, scan, write, writers};

pub struct File {
    pub server: String,
    pub path: PathBuf,
}

#[async_trait]
impl Connector for File {
    async fn connect(&self, _login: Option<&Login>, _caller: &Caller) -> Result<Box<dyn Connection>> {
        let (server, path, identity) = (self.server.clone(), self.path.clone(), identity(&self.path));
        let session = Blocking::open(move |stop| Session::open(&server, &path, stop)).await?;
        Ok(Box::new(SqliteConnection { session, path: self.path.clone(), identity }))
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

struct SqliteConnection {
    session: Blocking<Session>,
    path: PathBuf,
    /// The file that was opened. Another may since have been moved to its path.
    identity: Option<(u64, u64)>,
}

impl SqliteConnection {
    async fn run<T: Send + 'static>(&mut self, work: impl FnOnce(&Session) -> Result<T> + Send + 'static) -> Result<T> {
        self.session.run(|session| work(session)).await
    }

    /// All of a file's writers go by one name.
    fn backend(&self) -> Backend {
        Backend { instance: format!("{:?}", self.identity), pid: 0 }
    }
}

#[async_trait]
impl Connection for SqliteConnection {
    fn attach(&mut self, monitor: Monitor) {
        self.session.session().monitor = monitor;
    }

    async fn describe(&mut self, schema: &str, selection: &TableSelection) -> Result<Vec<Table>> {
        let (schema, selection) = (schema.to_owned(), selection.clone());
        self.run(move |session| describe::tables(session, &schema, &selection)).await
    }

    async fn begin_read(&mut self, _request: &ReadRequest) -> Result<()> {
        self.run(|session| if session.database.is_autocommit() { session.execute("BEGIN") } else { Ok(()) }).await
    }

    async fn scan(&mut self, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
        self.session.scan(query, sink, |session, query, outlet| scan::run(session, query, outlet)).await
    }

    async fn writers(&mut self, _watch: &Watch) -> Result<Vec<Writer>> {
        let writer = Writer {
            keys: Vec::new(),
            name: "the file's writer".to_owned(),
            backend: Some(self.backend()),
            behind: Vec::new(),
        };
        Ok(self.run(writers::has_writer).await?.then_some(writer).into_iter().collect())
    }

    /// Either way the file stays as it is for this transaction, whatever its isolation level.
    async fn begin(&mut self, request: TransactionRequest) -> Result<Backend> {
        let statements: &[_] = if request.writes { &["BEGIN IMMEDIATE"] } else { &["BEGIN", "PRAGMA schema_version"] };
        let beginning = self.run(|session| {
            session.monitor.running(statements[0]);
            statements.iter().try_for_each(|sql| session.execute(sql))
        });
        beginning.await.map(|()| self.backend())
    }

    async fn savepoint(&mut self, savepoint: Savepoint) -> Result<()> {
        self.run(move |session| session.require_transaction().and_then(|()| session.execute(&savepoint.statement())))
            .await
    }

    async fn row_identity(&mut self, table: &TableName) -> Result<Vec<Column>> {
        let table = table.clone();
        self.run(move |session| write::row_identity(session, &table)).await
    }

    async fn lock(&mut self, table: &TableName) -> Result<()> {
        let table = table.clone();
        self.run(move |session| write::lock(session, &table)).await
    }

    async fn write(
        &mut self,
        request: &WriteRequest,
        mut chunks: BoxStream<'static, Chunk>,
        returned: &mut Spool,
    ) -> Result<WriteCounts> {
        let (request, (sender, mut receiver)) = (request.clone(), mpsc::channel(1));
        let writing = async move {
            let (mut write, replaced) = self.run(|session| Write::start(session, request)).await?;
            while let Some(chunk) = chunks.next().await {
                let (Chunk::Batch(batch), sender) = (chunk, sender.clone()) else {
                    return Err(Error::internal("SQLite was sent undecoded rows"));
                };
                write = self.run(move |session| write.push(session, &batch, &sender).map(|()| write)).await?;
            }
            let written = self.run(move |session| write.finish(session, &sender)).await?;
            Ok(WriteCounts { written, replaced })
        };
        let keeping = async move {
            while let Some(batch) = receiver.recv().await {
                returned.push(batch).await?;
            }
            Ok(())
        };
        Ok(tokio::try_join!(writing, keeping)?.0)
    }

    async fn truncate(&mut self, request: &TruncateRequest) -> Result<()> {
        let request = request.clone();
        self.run(move |session| write::truncate(session, &request)).await
    }

    async fn create(&mut self, table: &NewTable) -> Result<()> {
        let table = table.clone();
        self.run(move |session| write::create(session, &table)).await
    }

    /// A commit waits for the file's readers, and can be stopped until it has the lock.
    async fn commit(&mut self, scope: &Scope) -> Result<()> {
        let scope = scope.clone();
        self.run(move |session| {
            session.require_transaction()?;
            session.monitor.running("COMMIT");
            session.when_unlocked(|| match scope.check() {
                Ok(()) => session.database.execute_batch("COMMIT").map(Ok),
                Err(reason) => Ok(Err(reason)),
            })?
        })
        .await
    }

    async fn rollback(&mut self) -> Result<()> {
        self.run(Session::roll_back).await
    }

    async fn dedicate(&mut self, _time_zone: &str) -> Result<()> {
        native::confine(&mut self.session.session())
    }

    async fn prepare_native(&mut self, sql: &str, parameter_types: &[u32]) -> Result<Signature> {
        let (sql, parameter_types) = (sql.to_owned(), parameter_types.to_vec());
        self.run(move |session| native::prepare(session, &sql, &parameter_types)).await
    }

    async fn pass_through(&mut self, request: &RelayRequest, events: &RelaySink) -> Result<()> {
        let request = request.clone();
        self.session.pass_through(events, move |session, send| native::run(session, &request, send)).await
    }

    fn applier(&mut self) -> Option<&mut dyn Apply> {
        Some(self)
    }

    fn is_busy(&self) -> bool {
        self.session.is_busy()
    }

    async fn settle(&mut self) -> Result<()> {
        self.session.settle().await
    }

    fn canceller(&self) -> Arc<dyn Canceller> {
        self.session.canceller()
    }

    fn is_usable(&mut self) -> bool {
        identity(&self.path) == self.identity
    }
}

#[async_trait]
impl Apply for SqliteConnection {
    /// The file's lock is the claim, and ends with the process that has it.
    async fn claim(&mut self, _name: &str) -> Result<()> {
        self.run(|session| session.execute("PRAGMA defer_foreign_keys = ON")).await
    }

    async fn edit(&mut self, edits: &[Edit]) -> Result<Vec<u64>> {
        let edits = edits.to_vec();
        self.run(move |session| edits.iter().map(|edit| apply::edit(session, edit)).collect()).await
    }

    async fn fetch(&mut self, fetches: &[Edit]) -> Result<Vec<Vec<Option<Row>>>> {
        let fetches = fetches.to_vec();
        self.run(move |session| fetches.iter().map(|fetch| apply::fetch(session, fetch)).collect()).await
    }

    async fn add_column(&mut self, table: &TableName, name: &str, ty: Type) -> Result<()> {
        let sql = apply::column_addition(table, name, ty);
        self.run(move |session| session.change(&sql).map(drop)).await
    }

    async fn references(&mut self) -> Result<Vec<Reference>> {
        self.run(apply::references).await
    }

    /// A file has one writer, so nothing depends on it.
    async fn unique_keys(&mut self, _table: &TableName) -> Result<u64> {
        Err(Error::unsupported("applying to SQLite in parallel"))
    }

    async fn has_procedure(&mut self, _name: &TableName, _arguments: usize) -> Result<bool> {
        Ok(false)
    }
}
