//! The asynchronous face of a [`Session`]. Each operation runs on a blocking thread.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use fedgate_api::types::BatchBuilder;
use fedgate_api::{
    BatchSink, Caller, Canceller, Connection, Connector, Error, LoadCounts, LoadRequest, Login, Monitor, ReadRequest,
    RemoteQuery, Result, Scope, Table, TableSelection,
};
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use crate::session::Session;
use crate::{describe, load, scan};

pub struct File {
    pub server: String,
    pub path: PathBuf,
}

#[async_trait]
impl Connector for File {
    async fn connect(&self, _login: Option<&Login>, _caller: &Caller) -> Result<Box<dyn Connection>> {
        let (server, path) = (self.server.clone(), self.path.clone());
        let opening = spawn_blocking(move || {
            let (stop, identity) = (Arc::default(), identity(&path));
            let session = Arc::new(Mutex::new(Session::open(&server, &path, Arc::clone(&stop))?));
            Ok(SqliteConnection { session, stop, running: None, path, identity })
        });
        Ok(Box::new(opening.await.map_err(Error::internal)??))
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

struct SqliteConnection {
    session: Arc<Mutex<Session>>,
    stop: Arc<AtomicBool>,
    running: Option<JoinHandle<()>>,
    path: PathBuf,
    /// The file that was opened. Another may since have been moved to its path.
    identity: Option<(u64, u64)>,
}

impl SqliteConnection {
    async fn run<T: Send + 'static>(&mut self, work: impl FnOnce(&Session) -> Result<T> + Send + 'static) -> Result<T> {
        let (session, (report, outcome)) = (self.session.clone(), oneshot::channel());
        self.stop.store(false, Ordering::Relaxed);
        self.running = Some(spawn_blocking(move || drop(report.send(work(&session.lock())))));
        self.settle().await?;
        outcome.await.map_err(Error::internal)?
    }
}

#[async_trait]
impl Connection for SqliteConnection {
    fn attach(&mut self, monitor: Monitor) {
        self.session.lock().monitor = monitor;
    }

    async fn describe(&mut self, schema: &str, selection: &TableSelection) -> Result<Vec<Table>> {
        let (schema, selection) = (schema.to_owned(), selection.clone());
        self.run(move |session| describe::tables(session, &schema, &selection)).await
    }

    async fn begin_read(&mut self, _request: &ReadRequest) -> Result<()> {
        self.run(|session| session.execute("BEGIN")).await
    }

    async fn scan(&mut self, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
        let (query, (sender, mut receiver)) = (query.clone(), mpsc::channel(1));
        let filling = Arc::new(Mutex::new(query.batch_builder()));
        let shared = filling.clone();
        let reading = self.run(move |session| scan::run(session, &query, &shared, &sender));
        let passing = async move {
            loop {
                let batch = match timeout(BatchBuilder::LULL, receiver.recv()).await {
                    Ok(Some(batch)) => batch,
                    Ok(None) => return Ok(()),
                    // The next row may be long in coming. Rows that are in the channel by now go first.
                    Err(_) => match filling.try_lock().filter(|batch| !batch.is_empty() && receiver.is_empty()) {
                        Some(mut batch) => batch.finish()?,
                        None => continue,
                    },
                };
                sink.send(batch).await?;
            }
        };
        tokio::try_join!(reading, passing).map(drop)
    }

    async fn load(&mut self, request: &LoadRequest, mut rows: BoxStream<'static, RecordBatch>) -> Result<LoadCounts> {
        let request = Arc::new(request.clone());
        let shared = request.clone();
        let (deleted, sql) =
            self.run(move |session| Ok((load::begin(session, &shared)?, load::insert_sql(session, &shared)?))).await?;
        let mut counts = LoadCounts { loaded: 0, deleted };
        while let Some(batch) = rows.next().await {
            let (request, sql) = (request.clone(), sql.clone());
            counts.loaded += self.run(move |session| load::insert(session, &request, &sql, &batch)).await?;
        }
        Ok(counts)
    }

    /// A commit waits for the file's readers, and can be stopped until it has the lock.
    async fn commit(&mut self, scope: &Scope) -> Result<()> {
        let scope = scope.clone();
        self.run(move |session| {
            session.monitor.running("COMMIT");
            session.when_unlocked(|| match scope.check() {
                Ok(()) => session.database.execute_batch("COMMIT").map(Ok),
                Err(reason) => Ok(Err(reason)),
            })?
        })
        .await
    }

    async fn rollback(&mut self) -> Result<()> {
        self.run(|session| if session.database.is_autocommit() { Ok(()) } else { session.execute("ROLLBACK") }).await
    }

    fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    async fn settle(&mut self) -> Result<()> {
        let Some(running) = &mut self.running else { return Ok(()) };
        let outcome = running.await;
        self.running = None;
        outcome.map_err(|_| Error::panicked())
    }

    fn canceller(&self) -> Arc<dyn Canceller> {
        Arc::new(StopFlag(self.stop.clone()))
    }

    fn is_usable(&mut self) -> bool {
        identity(&self.path) == self.identity
    }
}

struct StopFlag(Arc<AtomicBool>);

#[async_trait]
impl Canceller for StopFlag {
    async fn cancel(&self) -> Result<()> {
        self.0.store(true, Ordering::Relaxed);
        Ok(())
    }
}
