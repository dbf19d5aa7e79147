//! One queue's applier. It alone moves the queue's position, so it is also where a finished load joins the stream.
//!
//! It keeps nothing that matters: after any fault it starts again from what the target says.

mod agents;
mod review;
mod start;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, Scope, SqlState, catch_panic, failpoint};
use fedgate_catalog::Id;
use tokio::time::timeout;

use crate::capture::{Epoch, View};
use crate::host::Link;
use crate::journal::told;
use crate::position::{self, Position, PositionTable, Replicas};
use crate::refresh::{Load, Loads};
use crate::replay::{Piece, Replay, Work};
use crate::route::Route;
use crate::standing::Standing;
use crate::target::{Step, Writing};
use crate::ties::Ties;

/// How long a queue that is about to stop waits for a survey that may explain its error.
const SECOND_LOOK: Duration = Duration::from_secs(2);

/// So many times it gives way before that counts as a fault, which also ends its loads.
const YIELDS: u32 = 20;

struct Applier<'a> {
    standing: &'a Arc<Standing>,
    link: Link,
    epoch: Arc<Epoch>,
    table: PositionTable,
    /// As the target has it.
    position: Position,
    replay: Replay,
    routes: HashMap<Id, Arc<Route>>,
    ties: Arc<Ties>,
    /// What the replicas were last compared with.
    reviewed: Option<review::Basis>,
    /// When the last transaction that it has passed committed.
    time: Option<i64>,
    rest: agents::Rest,
    /// How often in a row it has given way to the target's own writers.
    yields: u32,
}

/// It goes on until an error stops the queue. Returns that error, and the definitions that it came under.
pub async fn run(standing: &Arc<Standing>, scope: &Scope) -> Result<(Error, Link)> {
    let (mut failures, mut doubted, mut catalogs) = (0, None, standing.shared.catalog.subscribe());
    loop {
        let Err(error) = catch_panic(session(standing, scope)).await.flatten() else { continue };
        let known = standing.status.borrow().fault.as_ref().map(|fault| fault.state);
        catalogs.mark_unchanged();
        let link = scope.check().and_then(|()| standing.shared.link(standing.id, scope))?;
        let place = Some((standing.status.borrow().committed, link.catalog.version));
        if !error.state.is_passing() {
            // The tables on either side or the definitions may have changed under it, so it first looks again.
            if std::mem::replace(&mut doubted, place) == place || error.state == SqlState::INVALID_TERMINATION {
                return Ok((error, link));
            }
            drop(timeout(SECOND_LOOK, standing.capture.renewed()).await);
            continue;
        }
        failures = if known.is_some() { failures + 1 } else { 0 };
        if known != Some(error.state) {
            standing.record(None, "fault", &format!("The queue is interrupted, and will try again: {}", told(&error)));
        }
        standing.status.send_modify(|status| status.fault = Some(error));
        drop(timeout(crate::backoff(failures), catalogs.changed()).await);
    }
}

/// It ends without an error if the capture has another trail.
async fn session(standing: &Arc<Standing>, scope: &Scope) -> Result<()> {
    standing.status.send_modify(|status| status.culprit = None);
    let (mut views, mut catalogs) = (standing.capture.view.subscribe(), standing.shared.catalog.subscribe());
    let epoch = views.wait_for(|view| view.epoch.is_some()).await.map_err(Error::internal)?.epoch.clone();
    let epoch = epoch.ok_or_else(|| Error::internal("a capture has no trail"))?;
    let (mut ends, mut loads) = (epoch.trail.end.subscribe(), Loads::new(standing));
    let mut applier = Applier::start(standing, standing.shared.link(standing.id, scope)?, epoch).await?;
    loop {
        // In this order, so that the view and the definitions are as new as anything that is read.
        let until = ends.borrow_and_update().position;
        let view = views.borrow_and_update().clone();
        catalogs.mark_unchanged();
        if !applier.is_in(&view) {
            return Ok(());
        }
        applier.link = standing.shared.link(standing.id, scope)?;
        applier.review(&view, &mut loads).await?;
        // A load would miss what agents have applied out of turn.
        let is_in_turn = applier.replay.done().is_empty();
        if is_in_turn {
            applier.enlist().await?;
        }
        let ready = is_in_turn.then(|| loads.take_ready(&applier.link)).flatten();
        applier.publish(&view, &loads, until);
        if let Some(load) = ready {
            applier.take_over(load, &mut loads).await?;
        } else if applier.replay.position() < until {
            applier.advance(until).await?;
        } else {
            tokio::select! {
                _ = ends.changed() => {}
                _ = views.changed() => {}
                _ = catalogs.changed() => {}
                () = loads.changed() => {}
            }
        }
    }
}

impl Applier<'_> {
    fn is_in(&self, view: &View) -> bool {
        view.epoch.as_ref().is_some_and(|epoch| Arc::ptr_eq(epoch, &self.epoch))
    }

    /// By one batch, or else to where another can be tried.
    async fn advance(&mut self, until: u64) -> Result<()> {
        let (mut writing, agents) = (None, self.free_agents());
        self.replay.share(agents);
        loop {
            let (work, is_last) = match self.replay.gather(until) {
                Ok(Piece::Work(work, is_last)) => (work, is_last),
                Ok(Piece::Shares(shares)) => match self.spread(shares, until).await? {
                    true => break,
                    false => return Ok(()),
                },
                Ok(Piece::Outdated(subscription, cause)) => {
                    drop(writing);
                    self.replay.rewind();
                    return self.outdate(|id| id == subscription, cause).await;
                }
                Err(error) if error.state == SqlState::DATA_CORRUPTED => {
                    drop(writing);
                    // The files of a trail that has been replaced are removed, with nothing lost.
                    let is_current = self.is_in(&self.standing.capture.view.borrow());
                    return if is_current { self.skip_to(until, &error.message).await } else { Ok(()) };
                }
                Err(error) => return self.refused(error),
            };
            match self.write(&mut writing, work, is_last, until).await {
                Ok(()) if is_last => break,
                Ok(()) => {}
                Err(error) => return self.refused(error),
            }
        }
        let tally = self.replay.succeeded();
        (self.time, self.yields) = (tally.time.or(self.time), 0);
        self.standing.count(&tally);
        self.standing.status.send_if_modified(|status| status.fault.take().is_some());
        Ok(())
    }

    /// It fails unless there is another way to try the batch.
    fn refused(&mut self, error: Error) -> Result<()> {
        let culprit = self.replay.only_transaction();
        if culprit.is_some() && crate::is_contention(&error) && self.yields < YIELDS {
            self.yields += 1;
            self.replay.rewind();
            return Ok(());
        }
        self.replay.failed(error).inspect_err(|_| self.standing.status.send_modify(|status| status.culprit = culprit))
    }

    /// `open` has the batch's transaction. A batch that changes nothing has none, unless the old position keeps a
    /// segment of the trail, or what an agent has done.
    async fn write(&mut self, open: &mut Option<Writing>, work: Work, is_last: bool, until: u64) -> Result<()> {
        let (reached, is_first) = (self.replay.position(), open.is_none());
        let kept = self.replay.done().last().map_or(0, |last| last + 1).max(self.epoch.trail.last_floor());
        let writing = match open {
            Some(open) => open,
            None if work.is_empty() && !(is_last && self.position.trx_id < reached.min(kept)) => return Ok(()),
            None => open.insert(Writing::begin(&self.link, position::ROLE).await?),
        };
        // A procedure that commits must not take the position with it.
        let moving = if is_last { self.table.advance(&self.position, reached, None, 1)? } else { Vec::new() };
        let (first, last) = match is_last && !work.may_call() {
            true => (moving, Vec::new()),
            false => (if is_first { self.table.mark(position::ROLE) } else { Vec::new() }, moving),
        };
        let running = async {
            work.run(first, writing, self.standing).await?;
            writing.run(last).await
        };
        tokio::join!(biased; running, async { self.replay.look_ahead(until) }).0?;
        failpoint("batch_written");
        if let Some(writing) = open.take_if(|_| is_last) {
            writing.commit().await?;
            failpoint("batch_committed");
            self.moved(reached, None)?;
        }
        Ok(())
    }

    async fn take_over(&mut self, mut load: Box<Load>, loads: &mut Loads) -> Result<()> {
        let (job, reached, mut replicas) = (load.job.clone(), self.replay.position(), self.position.replicas.clone());
        let mut catalogs = self.standing.shared.catalog.subscribe();
        let finished = tokio::select! {
            finished = load.finish(reached) => finished,
            _ = catalogs.wait_for(|catalog| !job.is_defined_in(catalog)) => Err(Error::stopped()),
        };
        let committed = match finished {
            Ok(writing) => {
                load.install(&mut replicas);
                match self.commit(writing, Vec::new(), replicas).await {
                    Err(error) if error.state.is_passing() => return Err(error),
                    outcome => outcome,
                }
            }
            Err(error) => Err(error),
        };
        failpoint("handed_over");
        match committed {
            Ok(()) => load.announce(),
            Err(error) => loads.failed(&job, error, &self.link),
        }
        self.reviewed = None;
        Ok(())
    }

    /// Ends a transaction with the steps, the position and the replicas.
    async fn commit(&mut self, writing: Writing, steps: Vec<Step>, replicas: Replicas) -> Result<()> {
        let reached = self.replay.position();
        let moving = self.table.advance(&self.position, reached, Some(&replicas), 1)?;
        writing.run(moving.into_iter().chain(steps).collect()).await?;
        failpoint("replicas_written");
        writing.commit().await?;
        self.moved(reached, Some(replicas))
    }

    /// After a commit. The journal is written only when that may free a segment, or the replicas have changed.
    fn moved(&mut self, trx_id: u64, replicas: Option<Replicas>) -> Result<()> {
        self.position.trx_id = trx_id;
        self.standing.pin.set(trx_id);
        self.replay.done().retain(|position| *position >= trx_id);
        if replicas.is_none() && self.standing.memory.lock().position >= self.epoch.trail.last_floor() {
            return Ok(());
        }
        self.position.replicas = replicas.unwrap_or_else(|| std::mem::take(&mut self.position.replicas));
        let subscriptions = self.position.replicas.iter().map(|(id, replica)| (*id, replica.refreshes)).collect();
        self.standing.remember(|memory| (memory.position, memory.subscriptions) = (trx_id, subscriptions))
    }

    fn publish(&self, view: &View, loads: &Loads, until: u64) {
        let (reached, subscriptions) = (self.replay.position(), self.conditions(view, loads));
        let is_current = view.is_current && reached >= until;
        let time = if is_current {
            Some(jiff::Timestamp::now())
        } else {
            self.time.and_then(|time| jiff::Timestamp::from_microsecond(time).ok())
        };
        self.standing.status.send_modify(|status| {
            status.slot.clone_from(&self.position.slot);
            (status.reached, status.committed, status.subscriptions) = (reached, self.position.trx_id, subscriptions);
            (status.version, status.answered, status.as_of) =
                (self.link.catalog.version, view.answered, status.as_of.max(time));
            status.fault.take_if(|_| reached >= until);
        });
    }
}
