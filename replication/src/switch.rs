//! SWITCH SERVER: a planned move of a source to its promoted standby.
//!
//! A standby has no copy of the slot. But if every queue has all of the old source's changes, and the successor has had
//! no others, then a new slot there carries on with nothing in between.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::{Error, Result, Scope, SqlState, Stamp, failpoint};
use fedgate_catalog::{Id, Snapshot};

use crate::Replication;
use crate::capture::{Capture, Stored, Succession};

/// While it lives, nothing reads the source or applies its changes.
struct Suspension<'a>(&'a Arc<Replication>, Id);

impl Drop for Suspension<'_> {
    fn drop(&mut self) {
        self.0.suspended.lock().remove(&self.1);
        drop(self.0.align());
    }
}

impl Replication {
    /// `commit` makes the catalog the `switched` one, in which the server has the successor's address. Returns
    /// warnings.
    pub async fn switch(
        self: &Arc<Self>,
        server: Id,
        switched: &Snapshot,
        commit: impl Future<Output = Result<()>>,
        scope: &Scope,
    ) -> Result<Vec<Error>> {
        let (catalog, capture) = (self.shared.catalog.borrow().clone(), self.capture(server));
        let fed = catalog.queues().filter(|queue| queue.source == server && catalog.has_subscriptions(queue.id));
        let queues = Vec::from_iter(fed.map(|queue| queue.id));
        if queues.is_empty() {
            return commit.await.map(|()| Vec::new());
        }
        let (_, successor) = capture.pool(switched, scope)?;
        let drain = async || futures::future::try_join_all(queues.iter().map(|queue| self.wait(*queue, None))).await;
        let meeting = async {
            let old = capture.pool(&catalog, scope)?.1.log().await.map_err(|error| {
                error.about("the old source cannot be drained").with_hint(
                    "Start it. If it is lost, run ALTER SERVER, and then REFRESH SUBSCRIPTION for each of its \
                     subscriptions.",
                )
            });
            let (mut old, mut new) = (old?, successor.log().await?);
            new.check(true).await?;
            if old.lineage().await? != new.lineage().await? {
                return Err(Error::new(
                    SqlState::WRONG_STATE,
                    "the new address leads to no former standby of the source",
                )
                .with_hint("To go there all the same, run ALTER SERVER, and then REFRESH SUBSCRIPTION for each."));
            }
            drain().await.map(|_| (old, new))
        };
        let (mut old, mut new) = scope.run(meeting).await?;
        if !self.suspended.lock().insert(server) {
            return Err(Error::new(SqlState::OBJECT_IN_USE, "the server is being switched already"));
        }
        let suspension = Suspension(self, server);
        self.align().await;
        let mut stored: Stored =
            self.shared.journal.get(server)?.ok_or_else(|| Error::internal("a capture has no slot"))?;
        if scope.run(new.find(&stored.slot, 0, Stamp::default())).await?.is_some() {
            // It is the same source under another address.
            return commit.await.map(|()| Vec::new());
        }
        let (changed, drained) = self.drained(&capture, &queues)?;
        let (slot, mut succession) =
            (stored.another_slot(), Succession { old_slot: stored.slot.name.clone(), drained, start: 0 });
        let mut save = |next| {
            stored.next = next;
            self.shared.journal.put(server, &stored)
        };
        let (old_slot, parts) = (succession.old_slot.clone(), capture.view.borrow().tables.parts());
        let preparing = async {
            save(Some((slot.clone(), succession.clone())))?;
            succession.start = new.create(&slot).await?;
            new.check_successor(changed, &parts).await?;
            save(Some((slot.clone(), succession)))
        };
        let mut outcome = scope.run(preparing).await;
        failpoint("switch_prepared");
        if outcome.is_ok() {
            outcome = commit.await;
            failpoint("switch_committed");
        }
        if let Err(error) = outcome {
            drop(new);
            let undoing = async { successor.log().await?.remove(&slot, true).await };
            // If this fails, the capture tells of the slot.
            drop(undoing.await.and_then(|()| save(None)));
            return Err(error);
        }
        drop(suspension);
        let old_slot = fedgate_api::Slot { name: old_slot, ..slot };
        let left = |error: Error| {
            Error::new(
                SqlState::WARNING,
                format!("the old source still has the slot {}: {}", old_slot.name, error.message),
            )
            .with_hint(format!("If it stays in use, run there: SELECT pg_drop_replication_slot('{}').", old_slot.name))
        };
        let removed = scope.run(old.remove(&old_slot, false)).await.map_err(left);
        let resumed = scope.run(drain()).await.map_err(|error| {
            Error::new(
                SqlState::WARNING,
                format!("the server is switched, but its queues have not gone on yet: {}", error.message),
            )
        });
        Ok(removed.err().into_iter().chain(resumed.err()).collect())
    }

    /// The position after the source's last change, and that of each queue in its target.
    fn drained(&self, capture: &Capture, queues: &[Id]) -> Result<(u64, BTreeMap<Id, u64>)> {
        let changed = capture.view.borrow().epoch.as_ref().map_or(u64::MAX, |epoch| epoch.trail.end.borrow().changed);
        let catalog = self.shared.catalog.borrow().clone();
        let position = |queue: &Id| match self.standing(catalog.queue_by_id(*queue)?)?.status.borrow().clone() {
            status if status.reached >= changed => Ok((*queue, status.committed)),
            _ => Err(Error::new(SqlState::OBJECT_IN_USE, "the old source is still being written")
                .with_hint("Hold the writes to it, then run SWITCH SERVER again.")),
        };
        Ok((changed, queues.iter().map(position).collect::<Result<_>>()?))
    }
}
