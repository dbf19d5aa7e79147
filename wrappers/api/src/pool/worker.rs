//! The task that owns a connection for the length of a lease.
//!
//! It keeps two rules. Work that nobody waits for is cancelled until the source confirms its end. And a connection is
//! used again only when every cancel sent for it is known to be spent, so that none can hit another statement.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::time::timeout;

use super::Pool;
use crate::{Connection, Error, Result, Scope, SqlState};

/// A cancel that arrives before the statement has started is lost, so it is sent again after this long, then less
/// often.
const FIRST_RESEND: Duration = Duration::from_millis(20);
const LAST_RESEND: Duration = Duration::from_secs(1);
/// How long to keep trying to reach a source that does not answer, before the connection is simply closed.
const GIVE_UP: Duration = Duration::from_secs(300);

/// An operation. It watches its own scope and reports its own outcome.
pub(super) type Job = Box<dyn for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, ()> + Send>;

pub(super) struct Queue {
    pub scope: Scope,
    /// Unbounded, but it holds at most one job for each scan in a plan.
    pub jobs: mpsc::UnboundedReceiver<Job>,
    pub waiting: watch::Sender<usize>,
}

pub(super) async fn run(pool: Arc<Pool>, _permit: Arc<OwnedSemaphorePermit>, mut queue: Queue) {
    let scope = queue.scope.clone();
    let mut connection = match scope.run(pool.checkout()).await {
        Ok(connection) => connection,
        Err(error) => return scope.cancel(error),
    };
    while let Ok(Some(job)) = scope.run(async { Ok(queue.jobs.recv().await) }).await {
        queue.waiting.send_modify(|waiting| *waiting -= 1);
        job(&mut *connection).await;
        if connection.is_busy()
            && let Err(error) = patiently(&pool.server, stop(&pool.server, &mut *connection)).await
        {
            return scope.cancel(error);
        }
    }
    drop(queue);
    if patiently(&pool.server, connection.rollback()).await.is_ok() {
        pool.idle.lock().push(connection);
    }
}

/// Ends the work at the source. After an error the connection must not be used.
async fn stop(server: &str, connection: &mut dyn Connection) -> Result<()> {
    let canceller = connection.canceller();
    let mut settling = pin!(connection.settle());
    let mut pause = FIRST_RESEND;
    let mut in_doubt = false;
    let settled = loop {
        // Output is drained meanwhile: a source that is blocked on a full socket does not act on a cancel.
        let mut cancelling = pin!(canceller.cancel());
        tokio::select! {
            outcome = &mut cancelling => in_doubt |= outcome.is_err(),
            settled = &mut settling => {
                in_doubt |= cancelling.await.is_err();
                break settled;
            }
        }
        if let Ok(settled) = timeout(pause, &mut settling).await {
            break settled;
        }
        pause = (pause * 2).min(LAST_RESEND);
    };
    settled?;
    if in_doubt {
        let message = format!("closed the connection to server \"{server}\" because a cancel was not confirmed");
        return Err(Error::new(SqlState::CONNECTION_FAILURE, message).with_hint("Run the statement again."));
    }
    Ok(())
}

async fn patiently(server: &str, cleanup: impl Future<Output = Result<()>>) -> Result<()> {
    timeout(GIVE_UP, cleanup).await.unwrap_or_else(|_| {
        tracing::warn!(server, "the source did not confirm the end of a statement; closing the connection");
        Err(Error::new(SqlState::CONNECTION_FAILURE, format!("server \"{server}\" has stopped answering")))
    })
}
