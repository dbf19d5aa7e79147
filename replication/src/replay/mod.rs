//! Turns the trail's transactions into steps for the target, a batch of whole transactions at a time.
//!
//! Merged changes can break a constraint that the source's own order kept, as when two rows swap a unique value. So a
//! batch that fails is halved until one transaction is left, and that is tried in the other [`Way`]s. Only if those
//! fail too is the error the target's last word.

mod follow;
mod lane;
mod script;
mod share;
mod work;

use std::collections::{BTreeSet, HashMap};

use fedgate_api::{Error, LogEvent, Result, Row, SqlState, Visibility};
use fedgate_catalog::Id;
use tokio::task::block_in_place;

pub use lane::{Change, Entry, Lane, Origin};
pub use script::Script;
pub use work::{Changes, Share, Work};

use crate::trail::Reader;
use follow::{Follower, Found, Open, Outdated};
use work::Draft;

/// A batch ends with the transaction that takes it past this weight, which is about the memory that it takes.
const BATCH: usize = 24 << 20;
/// The same for one that the target is waiting for, since none was prepared.
const FIRST_BATCH: usize = BATCH / 4;
/// A transaction that takes it past this one goes to the target in pieces.
const PIECE: usize = BATCH + (4 << 20);
/// Of an event that is passed over, so that a batch also ends in time.
const GLANCE: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Merged,
    /// Each change by itself.
    InOrder,
    /// Merged, with updates as deletes and inserts: for a swap that the source made under a deferred constraint.
    Reinserted,
}

pub struct Replay {
    follower: Follower,
    /// How many may share a batch.
    agents: usize,
    place: Place,
    /// Where the batch began.
    start: Reader,
    /// The first piece of the next batch, and the place after it.
    ahead: Option<(Piece, Place)>,
    /// The most transactions in a batch.
    limit: u64,
    way: Way,
    /// The error of the way that could name the row.
    refusal: Option<Error>,
}

/// How far a batch has got.
struct Place {
    reader: Reader,
    open: Option<Open>,
    batch: Tally,
}

impl Place {
    fn at(reader: &Reader) -> Self {
        Self { reader: reader.clone(), open: None, batch: Tally::default() }
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    /// Those that concern the queue.
    pub transactions: u64,
    /// The position of the last of them.
    last: Option<u64>,
    /// By subscription.
    pub changes: HashMap<Id, u64>,
    /// When the last of any committed.
    pub time: Option<i64>,
}

pub enum Piece {
    /// With whether the batch is complete.
    Work(Work, bool),
    /// A complete batch, for several agents.
    Shares(Vec<Share>),
    /// A subscription cannot follow what comes next, for this cause. The batch is to be given up.
    Outdated(Id, &'static str),
}

impl Replay {
    /// It passes over the transactions that the snapshot has.
    pub fn new(reader: Reader, snapshot: Option<Visibility>) -> Self {
        let (mut follower, ahead, refusal) = <(Follower, _, _)>::default();
        follower.snapshot = snapshot;
        let (place, limit, way) = (Place::at(&reader), u64::MAX, Way::Merged);
        Self { follower, agents: 1, place, start: reader, ahead, limit, way, refusal }
    }

    /// Between batches, as are the next three. The lanes come parents first.
    pub fn set_lanes(&mut self, lanes: Vec<Lane>) {
        self.follower.set_lanes(lanes);
        self.ahead = None;
    }

    pub fn share(&mut self, agents: usize) {
        self.ahead.take_if(|_| agents != self.agents);
        self.agents = agents;
    }

    /// Has the changes of the transaction at that position become exceptions.
    pub fn skip(&mut self, position: Option<u64>) {
        self.follower.skipped = position;
    }

    /// The positions of the transactions that agents have applied out of turn.
    pub fn done(&mut self) -> &mut BTreeSet<u64> {
        &mut self.follower.done
    }

    /// After the last whole transaction that has been read.
    pub fn position(&self) -> u64 {
        self.place.reader.position()
    }

    /// Whether it has met a change of the part.
    pub fn has_met(&self, part: u32) -> bool {
        self.follower.has_met(part)
    }

    /// The next piece of the batch, from the transactions before `until`.
    pub fn gather(&mut self, until: u64) -> Result<Piece> {
        if let Some((piece, place)) = self.ahead.take() {
            self.place = place;
            return Ok(piece);
        }
        self.gather_up_to(FIRST_BATCH, until)
    }

    fn gather_up_to(&mut self, most: usize, until: u64) -> Result<Piece> {
        block_in_place(|| {
            let agents = if self.way == Way::Merged && self.place.open.is_none() { self.agents } else { 1 };
            let (mut draft, mut glances) = (Draft::new(&self.follower.lanes, self.way, agents), 0);
            let mut changes = vec![0; self.follower.lanes.len()];
            let is_last = loop {
                match (&self.place.open, draft.weight() + glances) {
                    (None, weight) if self.place.batch.transactions >= self.limit || weight >= most => break true,
                    (Some(_), PIECE..) => break false,
                    _ => glances += GLANCE,
                }
                let Some(event) = self.place.reader.next(until)? else { break true };
                let take = |found| {
                    if let Found::Entry(entry) = &found {
                        changes[entry.lane] += 1;
                    }
                    draft.add(found);
                };
                if let Some((subscription, cause)) = self.read(event, take)? {
                    return Ok(Piece::Outdated(subscription, cause));
                }
            };
            for (lane, count) in self.follower.lanes.iter().zip(changes).filter(|(_, count)| *count > 0) {
                *self.place.batch.changes.entry(lane.route.subscription.id).or_default() += count;
            }
            Ok(draft.finish(is_last))
        })
    }

    /// Prepares the next batch while the target works on a complete one.
    pub fn look_ahead(&mut self, until: u64) {
        if self.way == Way::Merged && self.place.open.is_none() && self.position() < until {
            let next = Place::at(&self.place.reader);
            let own = std::mem::replace(&mut self.place, next);
            let piece = self.gather_up_to(BATCH, until).ok();
            self.ahead = piece.zip(Some(std::mem::replace(&mut self.place, own)));
        }
    }

    /// Gives the keys of each change before `until`. Returns whether those are all the rows that have changed, which
    /// they are not if the lanes could not follow, or after a TRUNCATE.
    pub fn keys(&mut self, until: u64, mut take: impl FnMut(&Row)) -> Result<bool> {
        let mut is_cleared = false;
        while let Some(event) = self.place.reader.next(until)? {
            let note = |found| {
                if let Found::Entry(Entry { change, .. }) = found {
                    is_cleared |= matches!(change, Change::Clear(_));
                    change.keys().for_each(&mut take);
                }
            };
            if self.read(event, note)?.is_some() {
                return Ok(false);
            }
        }
        Ok(!is_cleared)
    }

    /// A transaction concerns the queue once it has given a change, or failed to.
    fn read(&mut self, event: LogEvent, mut take: impl FnMut(Found)) -> Result<Option<Outdated>> {
        let Place { reader, open, batch } = &mut self.place;
        match (event, &mut *open) {
            (LogEvent::Begin(stamp), _) => (*open, batch.time) = (Some(self.follower.open(stamp)), Some(stamp.time)),
            (LogEvent::Commit(_), _) => *open = None,
            (event, Some(open)) => {
                let (position, mut concerns) = (Some(open.origin.stamp.position), false);
                let outcome = self.follower.read(event, reader, open, &mut |found| {
                    concerns = true;
                    take(found);
                });
                if (concerns || outcome.is_err()) && std::mem::replace(&mut batch.last, position) != position {
                    batch.transactions += 1;
                }
                return outcome;
            }
            _ => {}
        }
        Ok(None)
    }

    /// The position of the batch's transaction, if it has but one.
    pub fn only_transaction(&self) -> Option<u64> {
        self.place.batch.last.filter(|_| self.place.batch.transactions == 1)
    }

    /// The batch is in the target.
    pub fn succeeded(&mut self) -> Tally {
        if self.way == Way::Merged && self.place.batch.transactions > 0 {
            self.limit = self.limit.saturating_mul(2);
        }
        (self.start, self.way, self.refusal) = (self.place.reader.clone(), Way::Merged, None);
        std::mem::take(&mut self.place.batch)
    }

    pub fn rewind(&mut self) {
        (self.place, self.ahead) = (Place::at(&self.start), None);
    }

    /// The batch has been rolled back. It fails unless there is another way to try.
    pub fn failed(&mut self, error: Error) -> Result<()> {
        let transactions = self.place.batch.transactions;
        self.rewind();
        (self.limit, self.way) = match self.way {
            // Each try would leave more behind.
            _ if error.state == SqlState::INVALID_TERMINATION => return Err(error),
            // A smaller batch holds fewer locks that the target's own writers may want.
            Way::Merged if transactions > 1 && (crate::is_contention(&error) || !error.state.is_passing()) => {
                (transactions / 2, Way::Merged)
            }
            _ if error.state.is_passing() || transactions == 0 => return Err(error),
            Way::Merged => (1, Way::InOrder),
            Way::InOrder if error.state == SqlState::UNIQUE_VIOLATION => {
                self.refusal = Some(error);
                (1, Way::Reinserted)
            }
            _ => return Err(self.refusal.take().unwrap_or(error)),
        };
        Ok(())
    }
}
