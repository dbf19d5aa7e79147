//! CONCURRENT_ACCESS_RESOLUTION 'W': a read waits for the outcome of the transactions that were writing its tables when
//! it began, and only then takes its snapshot.
//!
//! The writers are listed once and then polled, so a newcomer never lengthens the wait. Between polls the statement has
//! no connection, which a writer might need. A source cannot see such a wait, so cycles are found here.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use fedgate_api::{Backend, Error, Isolation, Result, SqlState, TableName, Watch, Writer};
use fedgate_catalog::Server;
use futures::FutureExt;
use parking_lot::Mutex;

use crate::context::{Context, Reads};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LAST_PAUSE: Duration = Duration::from_millis(50);
/// By then every other waiter has polled again, so a cycle is not one that has just been broken.
const DEADLOCK_CHECK: Duration = Duration::from_secs(1);

/// The clients that wait, by handle.
#[derive(Default)]
pub struct Waiters(Mutex<HashMap<i32, Waiter>>);

struct Waiter {
    /// Those of its own transaction.
    holds: Vec<Backend>,
    awaits: Vec<Backend>,
}

/// Keeps a client among the waiters.
struct Waiting<'a>(&'a Waiters, i32);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Waiting<'_> {
    /// Fails if it may `give_up` and is waiting for itself. It then stops counting, so that the others go on waiting.
    fn update(&self, waiter: Waiter, give_up: bool) -> Result<()> {
        let (mut waiters, own) = (self.0.0.lock(), self.1);
        waiters.insert(own, waiter);
        let (mut awaited, mut pending) = (HashSet::new(), Vec::from_iter(give_up.then_some(own)));
        while let Some(Waiter { awaits, .. }) = pending.pop().map(|handle| &waiters[&handle]) {
            let next = waiters.iter().filter(|(_, other)| other.holds.iter().any(|held| awaits.contains(held)));
            pending.extend(next.map(|(handle, _)| *handle).filter(|handle| awaited.insert(*handle)));
        }
        if !awaited.contains(&own) {
            return Ok(());
        }
        waiters.remove(&own);
        Err(Error::new(SqlState::DEADLOCK, "deadlock detected")
            .with_detail("The read waits for the outcome of a writer that is waiting for this transaction.")
            .with_hint("Run the transaction again. One that reads before it writes cannot meet this."))
    }
}

/// Returns when the servers that have 'W' may be read.
pub async fn for_outcome(reads: &Reads, context: &Context) -> Result<()> {
    let mut open = Vec::new();
    for (server, tables) in reads {
        let server = context.catalog.server_by_id(*server)?;
        let writers = if context.waits(server) { writers(server, tables, context).await? } else { Vec::new() };
        if !writers.is_empty() {
            open.push((server.id, writers, context.pool(server.id)?.awaiting(context.handle, &context.scope)?));
        }
    }
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    let waiting = (!open.is_empty()).then(|| Waiting(&context.gateway.waiters, context.handle));
    while let Some(waiting) = waiting.as_ref().filter(|_| !open.is_empty()) {
        for (_, writers, listing) in &open {
            listing.monitor.set_blockers(writers.iter().map(|writer| &*writer.name).collect::<Vec<_>>().join(", "));
        }
        let give_up = started.elapsed() >= DEADLOCK_CHECK;
        let leases = if give_up { context.gateway.sources.ledger().list() } else { Vec::new() };
        let mut waiter = Waiter { holds: context.branches.backends(), awaits: Vec::new() };
        for (server, writers, _) in &open {
            // A writer may be waiting for the locks of this client's cursors.
            let name = &context.catalog.server_by_id(*server)?.name;
            let own = leases.iter().filter(|work| work.client == context.handle && *work.server == **name);
            let is_own = |backend: &&Backend| own.clone().any(|work| work.progress.pid == Some(backend.pid));
            waiter.holds.extend(writers.iter().flat_map(|writer| &writer.behind).filter(is_own).cloned());
            waiter
                .awaits
                .extend(writers.iter().flat_map(|writer| writer.backend.iter().chain(&writer.behind)).cloned());
        }
        waiting.update(waiter, give_up)?;
        context.scope.run(tokio::time::sleep(pause).map(Ok)).await?;
        pause = LAST_PAUSE.min(pause * 2);
        for (server, writers, _) in &mut open {
            *writers = context.lease(*server).await?.writers(Watch::Among(std::mem::take(writers))).await?;
        }
        open.retain(|(_, writers, _)| !writers.is_empty());
    }
    Ok(())
}

/// One snapshot serves all of a REPEATABLE READ transaction, so that waits once, and for the writers of every table.
async fn writers(server: &Server, tables: &[TableName], context: &Context) -> Result<Vec<Writer>> {
    let repeatable = context.isolation == Isolation::RepeatableRead;
    let snapshot = context.branches.waited(server.id).filter(|_| repeatable);
    let whole_database = repeatable && snapshot.is_none();
    if tables.is_empty() && !whole_database {
        return Ok(Vec::new());
    } else if snapshot == Some(false) {
        return Err(Error::cannot_wait(&server.name, "this transaction has taken its snapshot without waiting"));
    }
    // Even where there is nothing left to wait for, the source may have to refuse these tables.
    let watch = Watch::Tables { tables: tables.to_vec(), whole_database };
    let (mut writers, own) = (context.lease(server.id).await?.writers(watch).await?, context.branches.backends());
    // Two servers may lead to one database, so that the transaction meets itself.
    writers.retain(|writer| snapshot.is_none() && writer.backend.as_ref().is_none_or(|backend| !own.contains(backend)));
    Ok(writers)
}
