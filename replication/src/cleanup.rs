//! Removes from the servers what a dropped queue or capture kept there. `before` is the catalog that still had it, and
//! may be the only one with a way to the server.

use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, Scope, SqlState};
use fedgate_catalog::{Queue, Snapshot};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::capture::Dropped;
use crate::host::Link;
use crate::journal::{Subject, told};
use crate::position::PositionTable;
use crate::standing::Memory;
use crate::supervisor::Shared;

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
        let cause = match timeout(PATIENCE, attempt).await {
            Ok(Ok(())) => break,
            Ok(Err(error)) => error.message.clone(),
            Err(_) => "it did not answer".to_owned(),
        };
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
