//! The task that owns a connection for the length of a lease.
//!
//! It keeps two rules. Work that nobody waits for is cancelled until the source confirms its end. And a connection is
//! used again only when every cancel sent for it is known to be spent, so that none can hit another statement.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::time::timeout;
use tracing::Instrument;

use super::cancels::Cancels;
use super::ledger::Listing;
use super::{Monitor, Phase, Pool};
use crate::{Connection, Error, Result, Scope, SqlState};

/// An operation. It watches its own scope and reports its own outcome. It fails if the connection is not to be trusted.
pub(super) type Job = Box<dyn for<'w> FnOnce(&'w mut Worker) -> BoxFuture<'w, Result<()>> + Send>;

pub(super) struct Queue {
    pub scope: Scope,
    /// Unbounded, but it holds at most one job for each scan in a plan.
    pub jobs: mpsc::UnboundedReceiver<Job>,
    pub waiting: watch::Sender<usize>,
}

pub(super) struct Worker {
    pub connection: Box<dyn Connection>,
    /// Whether the connection has lain in the pool, where it may have died unnoticed.
    reused: bool,
    /// Set when the source has had its time to confirm a cancel.
    abandoned: bool,
    /// Whether nobody else may have it, as after a client's statements in the source's own dialect.
    pub dedicated: bool,
    pub pool: Arc<Pool>,
    monitor: Monitor,
}

/// Without a `worker` it gets a connection first.
pub(super) async fn run(
    pool: Arc<Pool>,
    permit: OwnedSemaphorePermit,
    listing: Listing,
    queue: Queue,
    worker: Option<Worker>,
) {
    let (scope, monitor) = (queue.scope.clone(), listing.monitor.clone());
    let mut worker = match worker {
        Some(worker) => worker,
        None => match scope.run(pool.checkout(&monitor)).await {
            Ok((connection, reused)) => Worker::new(connection, reused, pool, monitor),
            Err(error) => return scope.cancel(error),
        },
    };
    let served = worker.serve(queue).await;
    let Worker { mut connection, abandoned, dedicated, pool, monitor, .. } = worker;
    if served.is_ok() {
        monitor.enter(Phase::Closing);
        if let Some(Ok(())) = patiently(&pool, &monitor, connection.rollback()).await
            && !dedicated
        {
            pool.check_in(connection);
        }
    } else if let Some(mut cancels) = close(connection).filter(|_| !abandoned) {
        drop(permit);
        monitor.enter(Phase::Cancelling);
        patiently(&pool, &monitor, cancels.deliver()).await;
    }
}

impl Worker {
    pub fn new(connection: Box<dyn Connection>, reused: bool, pool: Arc<Pool>, monitor: Monitor) -> Self {
        Self { connection, reused, abandoned: false, dedicated: false, pool, monitor }
    }

    /// Runs jobs until the lease ends. After an error the connection must be closed.
    async fn serve(&mut self, mut queue: Queue) -> Result<()> {
        loop {
            self.monitor.enter(Phase::Idle);
            let Ok(Some(job)) = queue.scope.run(async { Ok(queue.jobs.recv().await) }).await else {
                // A look-up may have been under way from the start.
                return if self.connection.is_busy() { self.stop().await } else { Ok(()) };
            };
            queue.waiting.send_modify(|waiting| *waiting -= 1);
            self.monitor.enter(Phase::Active);
            let trusted = job(self).await;
            let stopped = if self.connection.is_busy() { self.stop().await } else { Ok(()) };
            trusted.and(stopped).inspect_err(|error| queue.scope.cancel(error.clone()))?;
        }
    }

    /// If the operation that just failed met a connection that had died in the pool, takes another and says so.
    pub async fn replace_if_stale(&mut self) -> Result<bool> {
        if !self.reused || !self.connection.is_stale() {
            return Ok(false);
        }
        tracing::info!(server = &*self.pool.endpoint.server, "a pooled connection was dead; taking another");
        let lost = Monitor::default();
        lost.set_pid(self.monitor.progress().pid);
        let (connection, reused) = self.pool.checkout(&self.monitor).await?;
        self.reused = reused;
        if let Some(mut cancels) = close(std::mem::replace(&mut self.connection, connection)) {
            let pool = self.pool.clone();
            let pursuing = async move { patiently(&pool, &lost, cancels.deliver()).await };
            self.pool.host.tasks.spawn(pursuing.in_current_span());
        }
        self.monitor.enter(Phase::Active);
        Ok(true)
    }

    /// Ends the work at the source.
    async fn stop(&mut self) -> Result<()> {
        self.monitor.enter(Phase::Cancelling);
        let server = &*self.pool.endpoint.server;
        let stopped = patiently(&self.pool, &self.monitor, cancel_until_settled(&mut *self.connection)).await;
        self.abandoned = stopped.is_none();
        if stopped.transpose()? == Some(true) {
            tracing::debug!(server, remote_pid = self.monitor.progress().pid, "stopped a remote statement");
            return Ok(());
        }
        let message = format!("closed the connection to server \"{server}\" because a cancel was not confirmed");
        Err(Error::new(SqlState::CONNECTION_FAILURE, message).with_hint("Run the statement again."))
    }
}

/// Returns whether the connection can be used again.
async fn cancel_until_settled(connection: &mut dyn Connection) -> Result<bool> {
    let mut cancels = Cancels::new(connection.canceller());
    let insisting = async {
        loop {
            cancels.deliver().await;
        }
    };
    // Output is drained meanwhile: a source that is blocked on a full socket does not act on a cancel.
    tokio::select! {
        biased;
        never = insisting => never,
        settled = connection.settle() => settled?,
    }
    Ok(cancels.are_spent().await)
}

/// Closes a connection. If it was lost in the middle of an operation, the source may not know, and needs a cancel.
fn close(connection: Box<dyn Connection>) -> Option<Cancels> {
    connection.is_busy().then(|| Cancels::new(connection.canceller()))
}

/// Gives a clean-up CANCEL_TIMEOUT to finish.
async fn patiently<T>(pool: &Pool, monitor: &Monitor, cleanup: impl Future<Output = T>) -> Option<T> {
    let outcome = timeout(pool.cancel_timeout, cleanup).await.ok();
    if outcome.is_none() {
        let abandoned = pool.quota.count_abandoned();
        tracing::warn!(
            server = &*pool.endpoint.server,
            remote_pid = monitor.progress().pid,
            abandoned,
            "the source did not confirm the end of a statement; giving up"
        );
    }
    outcome
}
