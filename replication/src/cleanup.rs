//! Removes from the servers what a dropped queue, subscription or capture kept there. `before` is the catalog that
//! still had it, and may be the only one with a way to the server.

use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, Scope, SqlState, TableName};
use fedgate_catalog::{Id, Queue, Snapshot, Subscription};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::capture::Dropped;
use crate::host::{Host, Link};
use crate::journal::{Subject, told};
use crate::peers::{ends, versioned, versions_table};
use crate::position::PositionTable;
use crate::standing::Memory;
use crate::supervisor::Shared;
use crate::target::WRITES;

/// How long a DROP waits for a server.
const PATIENCE: Duration = Duration::from_secs(10);

/// A row that is left in the position table does no harm, so it is tried once.
pub async fn forget_queue(shared: &Shared, queue: &Arc<Queue>, before: &Snapshot, scope: &Scope) -> Result<()> {
    let link = Link { host: shared.host.clone(), catalog: before.clone(), queue: queue.clone(), scope: scope.clone() };
    if let Ok(Err(error)) = timeout(PATIENCE, PositionTable::forget(&link)).await {
        tracing::info!(queue = queue.name, "left the queue's rows in the position table: {}", error.message);
    }
    shared.journal.remove::<Memory>(queue.id)
}

/// It tries for as long as there is a way to the server. `report` gets a warning if the first attempt fails.
pub async fn remove_slot(
    shared: &Shared,
    slot: String,
    before: &Snapshot,
    scope: &Scope,
    report: oneshot::Sender<Error>,
) -> Result<()> {
    let Some(Dropped { server, server_name, user, slot }) = shared.journal.get(slot)? else { return Ok(()) };
    let mut report = Some(report);
    for failures in 0.. {
        let now = shared.catalog.borrow().clone();
        let pool = |catalog| shared.host.client(catalog, user, scope)?.pool(server);
        let pool = pool(&now).or_else(|_| pool(before));
        let attempt = async { pool.clone()?.log().await?.remove(&slot, false).await };
        let Some(cause) = failure(attempt).await else { break };
        if let Some(report) = report.take() {
            let (name, publication) = (&slot.name, &slot.publication);
            let message = format!("server \"{server_name}\" still has the slot {name}, which keeps its log: {cause}");
            let warning = Error::new(SqlState::WARNING, message).with_hint(format!(
                "The gateway goes on trying while it has a way there. To do it at the source: \
                 SELECT pg_drop_replication_slot('{name}'); DROP PUBLICATION {publication}."
            ));
            let subject = Subject { server: &server_name, queue: None, subscription: None };
            shared.journal.record(subject, "fault", &told(&warning));
            drop(report.send(warning));
        }
        if pool.is_err() {
            break;
        }
        sleep(crate::backoff(failures)).await;
    }
    shared.journal.remove::<Dropped>(&slot.name)
}

/// The tables that kept versions for subscriptions which are gone, and need not any more. Each has a way to its server.
pub fn unversioned(
    host: &Arc<dyn Host>,
    before: &Snapshot,
    now: &Snapshot,
    scope: &Scope,
) -> Result<Vec<(Link, Id, TableName)>> {
    let is_gone = |old: &&Arc<Subscription>| old.is_versioned() && now.subscriptions().all(|own| own.id != old.id);
    let mut found = Vec::<(Link, Id, TableName)>::new();
    for subscription in before.subscriptions().filter(is_gone) {
        let queue = before.queue_by_id(subscription.queue)?;
        for (server, table) in ends(subscription, queue) {
            if !now.keeps_versions(before, server, table)? && found.iter().all(|own| (own.1, &own.2) != (server, table))
            {
                let link =
                    Link { host: host.clone(), catalog: before.clone(), queue: queue.clone(), scope: scope.clone() };
                found.push((link, server, table.clone()));
            }
        }
    }
    Ok(found)
}

/// It is tried once, and its error is a warning.
pub async fn discard_versions(link: &Link, server: Id, table: &TableName) -> Result<()> {
    let discarding = async {
        let client = link.client()?;
        let lease = client.begin(server, WRITES).await?;
        lease.discard_versions(versioned(table, Vec::new())).await?;
        lease.commit().await
    };
    let Some(cause) = failure(discarding).await else { return Ok(()) };
    let (server, versions) = (&link.catalog.server_by_id(server)?.name, versions_table(table));
    Err(Error::new(SqlState::WARNING, format!("{table} on server \"{server}\" still keeps versions: {cause}"))
        .with_hint(format!("There, run DROP FUNCTION {versions}() CASCADE; DROP TABLE {versions}.")))
}

/// Why the attempt has failed, if it has.
async fn failure(attempt: impl Future<Output = Result<()>>) -> Option<String> {
    match timeout(PATIENCE, attempt).await {
        Ok(outcome) => outcome.err().map(|error| error.message.clone()),
        Err(_) => Some("it did not answer".to_owned()),
    }
}
