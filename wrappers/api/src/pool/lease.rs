//! A statement's handle on one connection. Each operation becomes a job for the task that owns it.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::{mpsc, oneshot, watch};

use super::worker::{Job, Queue, Worker};
use super::{BatchSink, Monitor, RelaySink, Spool};
use crate::{
    BatchStream, Connection, Division, Error, ReadRequest, Relay, RelayEvent, RelayRequest, RemoteQuery, Result, Scope,
    ScopeGuard, Signature, Table, TableDefinition, TableName, TableSelection, Watch, Writer, catch_panic,
};

/// How many chunks may wait for their reader. Chunks are bounded in bytes, so a stalled reader costs little memory.
pub(super) const IN_FLIGHT: usize = 2;

/// Operations run in the order of the calls. Dropping the future or stream of one stops it at the source. When the
/// scope fires or the last clone is dropped, the transaction is rolled back and the connection returns to the pool.
#[derive(Clone, Debug)]
pub struct Lease {
    pub(super) scope: Scope,
    /// Stops the operations that go through this clone, and leaves the lease.
    pub(super) statement: Scope,
    jobs: mpsc::UnboundedSender<Job>,
    /// How many jobs have not started yet.
    waiting: watch::Sender<usize>,
    pub(super) monitor: Monitor,
    spool_dir: PathBuf,
}

impl Lease {
    pub(super) fn new(scope: Scope, monitor: Monitor, spool_dir: PathBuf) -> (Self, Queue) {
        let (jobs, receiver) = mpsc::unbounded_channel();
        let waiting = watch::Sender::new(0);
        let queue = Queue { scope: scope.clone(), jobs: receiver, waiting: waiting.clone() };
        (Self { statement: scope.clone(), scope, jobs, waiting, monitor, spool_dir }, queue)
    }

    /// For one of the statements that share it.
    pub fn within(&self, statement: &Scope) -> Self {
        Self { statement: statement.clone(), ..self.clone() }
    }

    pub async fn describe(&self, schema: String, selection: TableSelection) -> Result<Vec<Table>> {
        self.open((schema, selection), |connection, (schema, selection)| connection.describe(schema, selection)).await
    }

    pub async fn find(&self, table: &TableName) -> Result<Option<Table>> {
        Ok(self.describe(table.schema.clone(), TableSelection::Only(vec![table.name.clone()])).await?.pop())
    }

    pub async fn examine(&self, definition: Arc<TableDefinition>) -> Result<Table> {
        self.open(definition, |connection, definition| connection.examine(definition)).await
    }

    /// Returns when it has its connection.
    pub async fn connected(&self) -> Result<()> {
        self.call(|_| async { Ok(()) }.boxed()).await
    }

    pub fn begin_read(&self, request: ReadRequest) -> BoxFuture<'static, Result<()>> {
        self.open(request, |connection, request| connection.begin_read(request))
    }

    pub async fn divide(&self, query: RemoteQuery, readers: usize) -> Result<Option<Division>> {
        self.call(move |worker| async move { worker.connection.divide(&query, readers).await }.boxed()).await
    }

    pub async fn join_read(&self, request: ReadRequest, snapshot: String) -> Result<()> {
        self.open((request, snapshot), |connection, (request, snapshot)| connection.join_read(request, snapshot)).await
    }

    pub fn scan(&self, query: RemoteQuery) -> BatchStream {
        let (reader, receiver) = mpsc::channel(IN_FLIGHT);
        let mut sink =
            BatchSink { reader, waiting: self.waiting.subscribe(), spool: self.spool(), monitor: self.monitor.clone() };
        let ending = self.call(|worker| {
            async move {
                worker.connection.scan(&query, &mut sink).await?;
                sink.spool.replay().await
            }
            .boxed()
        });
        received(receiver).chain(stream::once(ending).try_flatten()).boxed()
    }

    pub async fn prepare(&self, sql: String, parameter_types: Vec<u32>, schemas: Vec<String>) -> Result<Signature> {
        let preparing = self.open((sql, parameter_types, schemas), |connection, (sql, parameter_types, schemas)| {
            async move { relay_of(connection)?.prepare(sql, parameter_types, schemas).await }.boxed()
        });
        preparing.await
    }

    pub fn relay(&self, request: RelayRequest) -> BoxStream<'static, Result<RelayEvent>> {
        let (sink, receiver) = self.relay_sink();
        let ending = self.open((request, sink), |connection, (request, sink)| {
            async move { relay_of(connection)?.run(request, sink).await }.boxed()
        });
        produced(receiver, ending)
    }

    pub async fn writers(&self, watch: Watch) -> Result<Vec<Writer>> {
        self.open(watch, |connection, watch| connection.writers(watch)).await
    }

    pub fn spool(&self) -> Spool {
        Spool::new(self.spool_dir.clone())
    }

    pub(super) fn relay_sink(&self) -> (RelaySink, mpsc::Receiver<RelayEvent>) {
        // With room for the description too, a short answer is passed on without a wait.
        let (reader, receiver) = mpsc::channel(IN_FLIGHT + 1);
        (RelaySink { reader, monitor: self.monitor.clone() }, receiver)
    }

    /// As [`Lease::call`], for an operation that writes nothing and needs nothing of those before it. If the
    /// connection turns out to have died in the pool, it runs again on another.
    pub(super) fn open<A, T>(
        &self,
        arguments: A,
        operation: for<'c> fn(&'c mut dyn Connection, &'c A) -> BoxFuture<'c, Result<T>>,
    ) -> BoxFuture<'static, Result<T>>
    where
        A: Send + Sync + 'static,
        T: Send + 'static,
    {
        self.call(move |worker| {
            async move {
                loop {
                    let outcome = operation(&mut *worker.connection, &arguments).await;
                    if outcome.is_ok() || !worker.replace_if_stale().await? {
                        return outcome;
                    }
                }
            }
            .boxed()
        })
    }

    /// Queues an operation now. It stops when either scope fires or the returned future is dropped.
    pub(super) fn call<T, F>(&self, operation: F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: for<'w> FnOnce(&'w mut Worker) -> BoxFuture<'w, Result<T>> + Send + 'static,
    {
        let guard: ScopeGuard = self.statement.owned_child();
        let (scope, whole, own) = (self.scope.clone(), self.scope.clone(), guard.clone());
        let outcome = self.submit(|worker| async move { whole.run(own.run(operation(worker))).await }.boxed());
        async move {
            // An outcome that is there comes first: the scope may have fired since, because of that very failure.
            tokio::select! {
                biased;
                outcome = outcome => outcome.unwrap_or_else(|_| Err(lost(&scope))),
                reason = guard.cancelled() => Err(reason),
                reason = scope.cancelled() => Err(reason),
            }
        }
        .boxed()
    }

    pub(super) fn submit<T, F>(&self, operation: F) -> oneshot::Receiver<Result<T>>
    where
        T: Send + 'static,
        F: for<'w> FnOnce(&'w mut Worker) -> BoxFuture<'w, Result<T>> + Send + 'static,
    {
        let (report, outcome) = oneshot::channel();
        let job: Job = Box::new(|worker| {
            async move {
                let outcome = catch_panic(operation(worker)).await;
                let trusted = outcome.as_ref().map(drop).map_err(Error::clone);
                drop(report.send(outcome.flatten()));
                trusted
            }
            .boxed()
        });
        self.waiting.send_modify(|waiting| *waiting += 1);
        // If the task is gone, the job is dropped here and the receiver says so.
        drop(self.jobs.send(job));
        outcome
    }
}

/// Why a job was dropped without an outcome.
pub(super) fn lost(scope: &Scope) -> Error {
    scope.check().err().unwrap_or_else(|| Error::internal("the task that owned a remote connection failed"))
}

/// What a producer sends, and then its error if it `ended` in one.
pub fn produced<T: Send + 'static>(
    receiver: mpsc::Receiver<T>,
    ended: impl Future<Output = Result<()>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let failure = stream::once(ended).filter_map(|outcome| async { outcome.err().map(Err) });
    received(receiver).chain(failure).boxed()
}

fn received<T: Send + 'static>(mut receiver: mpsc::Receiver<T>) -> BoxStream<'static, Result<T>> {
    stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).boxed()
}

pub(super) fn relay_of(connection: &mut dyn Connection) -> Result<&mut dyn Relay> {
    connection.relay().ok_or_else(|| Error::internal("this wrapper has no relay"))
}
