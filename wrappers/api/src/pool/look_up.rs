//! A look-up, which its caller's own task runs. Passing it to another would take longer than the source does.
//!
//! That is safe since the caller waits for nothing else meanwhile, and so hears its scope. Whatever does not end with
//! the source's first reply goes to a worker after all, and so does the connection if the caller stops waiting.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::worker::Worker;
use super::{Lease, Listing, Phase, Pool};
use crate::{Answer, RelayRequest, Result, Scope};

pub enum LookedUp {
    Whole(Answer),
    /// Its first operation must be [`Lease::relay`] with the same request.
    Unfinished(Lease),
}

struct Loan<'a> {
    scope: &'a Scope,
    held: Option<(OwnedSemaphorePermit, Listing, Worker)>,
}

impl Pool {
    /// Waits its turn as [`Pool::lease`] does.
    pub async fn look_up(self: &Arc<Self>, client: i32, scope: &Scope, request: &RelayRequest) -> Result<LookedUp> {
        let (permit, listing) = self.admit(client, scope).await?;
        let Some(connection) = self.take_idle(&listing.monitor) else {
            return Ok(LookedUp::Unfinished(self.start(permit, listing, scope, None)));
        };
        listing.monitor.enter(Phase::Active);
        let worker = Worker::new(connection, true, self.clone(), listing.monitor.clone());
        let mut loan = Loan { scope, held: None };
        let answer = match loan.held.insert((permit, listing, worker)).2.connection.relay() {
            Some(relay) => scope.run(async { Ok(relay.look_up(request).await) }).await?,
            None => None,
        };
        let (permit, listing, worker) = loan.held.take().expect("it has just been put there");
        let Some(answer) = answer else {
            return Ok(LookedUp::Unfinished(self.start(permit, listing, scope, Some(worker))));
        };
        self.check_in(worker.connection);
        Ok(LookedUp::Whole(answer))
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some((permit, listing, mut worker)) = self.held.take() {
            // After a panic the connection is not to be trusted.
            worker.dedicated = std::thread::panicking();
            drop(worker.pool.clone().start(permit, listing, self.scope, Some(worker)));
        }
    }
}
