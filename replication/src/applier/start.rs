//! Finds where a queue is to go on.

use std::collections::BTreeSet;
use std::sync::Arc;

use fedgate_api::Result;

use super::Applier;
use crate::capture::{Epoch, leftover};
use crate::host::Link;
use crate::position::{self, Position, PositionTable, Replicas};
use crate::replay::Replay;
use crate::replica::{Consequences, Replica, State, Step, needs_refresh};
use crate::standing::Standing;
use crate::target::Writing;
use crate::trail::Reader;

const SLOT_LOST: &str =
    "the source's binary log or replication slot was lost, or the source was turned back, so changes may be missing";
const ROW_LOST: &str = "the queue's row in the target's position table is gone, so changes may be missing";

impl<'a> Applier<'a> {
    /// The claim waits for a commit whose outcome was not learned.
    pub(super) async fn start(standing: &'a Arc<Standing>, link: Link, epoch: Arc<Epoch>) -> Result<Self> {
        let table = PositionTable::open(&link).await?;
        let writing = Writing::begin(&link, position::ROLE).await?;
        // An agent's may be in flight too, while the first agent's is not.
        for agent in 0..table.read(&*writing.client).await?.map_or(0, |(position, _)| position.agents.len()) {
            writing.claim(&position::role(agent + 1)).await?;
        }
        let (position, done) = match table.read(&*writing.client).await?.unzip() {
            (Some(position), done) if position.slot == epoch.slot => (position, done.unwrap_or_default()),
            (old, _) => {
                let (position, events) = successor(old.as_ref(), standing, &link, &epoch);
                writing.run(table.replace(old.as_ref(), &position)?).await?;
                writing.commit().await?;
                events
                    .iter()
                    .for_each(|(subscription, kind, message)| standing.record(subscription.as_deref(), kind, message));
                (position, BTreeSet::new())
            }
        };
        let (mut replay, replicas) =
            (Replay::new(Reader::new(&epoch.trail, position.trx_id), None), position.replicas.clone());
        *replay.done() = done;
        replay.skip(standing.memory.lock().skipped);
        let (routes, ties, reviewed, time, rest, yields) = Default::default();
        let mut applier =
            Self { standing, link, epoch, table, position, replay, routes, ties, reviewed, time, rest, yields };
        applier.moved(applier.position.trx_id, Some(replicas)).map(|()| applier)
    }
}

type Events = Vec<(Option<String>, &'static str, String)>;

/// The row for a slot that has none yet. Unless a switchover vouches for it, it does not carry on from the `old` one.
/// Whether to overwrite the target is then for the operator to say, since it may hold what the source has lost.
fn successor(old: Option<&Position>, standing: &Standing, link: &Link, epoch: &Epoch) -> (Position, Events) {
    let slot = epoch.slot.clone();
    if let Some((old, succession)) = old.zip(epoch.succession.as_ref())
        && old.slot == succession.old_slot
        && succession.drained.get(&standing.id).is_some_and(|drained| old.trx_id >= *drained)
    {
        let event = (
            None,
            "switched",
            format!("The old position is retired, and the successor carries on. {}", leftover(&old.slot)),
        );
        return (Position { slot, trx_id: succession.start, agents: Vec::new(), ..old.clone() }, vec![event]);
    }
    let (known, mut replicas, mut events) =
        (standing.memory.lock().subscriptions.clone(), Replicas::new(), Events::new());
    for subscription in link.catalog.subscriptions_of(standing.id) {
        let forgotten = |refreshes: &u32| Replica {
            refreshes: *refreshes,
            state: State::Unfit(needs_refresh(subscription, ROW_LOST)),
            ..Replica::new(subscription)
        };
        let (replica, cause) = match old {
            Some(old) => (old.replicas.get(&subscription.id).cloned(), SLOT_LOST),
            None => (known.get(&subscription.id).map(forgotten), ROW_LOST),
        };
        let (Some(mut replica), mut out) = (replica, Consequences::default()) else { continue };
        Step { replica: &mut replica, subscription, out: &mut out }.stop(needs_refresh(subscription, cause));
        events.extend(out.events.into_iter().map(|(kind, message)| (Some(subscription.name.clone()), kind, message)));
        replicas.insert(subscription.id, replica);
    }
    (Position { slot, trx_id: epoch.trail.end.borrow().position, replicas, agents: Vec::new() }, events)
}
