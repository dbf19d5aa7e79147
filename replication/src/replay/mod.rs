//! Turns the trail's transactions into steps for the target, a batch of whole transactions at a time.
//!
//! Merged changes can break a constraint that the source's own order kept, as when two rows swap a unique value. So a
//! batch that fails is halved until one transaction is left, and that is tried in the other [`Way`]s. Only if those
//! fail too is the error the target's last word.

mod lane;
mod script;

use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::{Error, LogEvent, Result, SqlState, Stamp, Visibility};
use fedgate_catalog::Id;
use tokio::task::block_in_place;

pub use lane::{Change, Lane};

use crate::target::Step;
use crate::trail::Reader;
use script::Script;

/// A batch ends with the transaction that takes it past this weight, which is about the memory that it takes.
const BATCH: usize = 24 << 20;
/// A transaction that takes it past this one goes to the target in pieces.
const PIECE: usize = BATCH + (4 << 20);
/// Of an event that is passed over, so that a batch also ends in time.
const GLANCE: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Merged,
    /// Each change by itself.
    InOrder,
    /// Merged, with updates as deletes and inserts: for a swap that the source made under a deferred constraint.
    Reinserted,
}

pub struct Replay {
    /// Parents first.
    lanes: Vec<Lane>,
    readings: HashMap<u32, Reading>,
    place: Place,
    /// Where the batch began.
    start: Reader,
    /// The first piece of the next batch, and the place after it.
    ahead: Option<(Piece, Place)>,
    /// The transactions that a snapshot has are passed over.
    snapshot: Option<Visibility>,
    /// The most transactions in a batch.
    limit: u64,
    way: Way,
    /// The error of the way that could name the row.
    refusal: Option<Error>,
}

/// How far a batch has got.
struct Place {
    reader: Reader,
    open: Option<Stamp>,
    batch: Tally,
}

impl Place {
    fn at(reader: &Reader) -> Self {
        Self { reader: reader.clone(), open: None, batch: Tally::default() }
    }
}

/// How the lanes read one part's rows.
#[derive(Default)]
struct Reading {
    /// Each with the position at which it leaves the part.
    lanes: Vec<(usize, u64)>,
    /// The fields of the last change, and each lane's places in them.
    fields: Option<Arc<[String]>>,
    places: Vec<Option<Vec<Option<usize>>>>,
}

#[derive(Clone, Default)]
pub struct Tally {
    /// Those that concern the queue.
    pub transactions: u64,
    /// By subscription.
    pub changes: HashMap<Id, u64>,
    /// When the last of any committed.
    pub time: Option<i64>,
}

pub enum Piece {
    /// With whether the batch is complete.
    Steps(Vec<Step>, bool),
    /// A subscription cannot follow what comes next, for this cause. The batch is to be given up.
    Outdated(Id, &'static str),
}

impl Replay {
    pub fn new(reader: Reader, snapshot: Option<Visibility>) -> Self {
        let (lanes, readings, ahead, refusal) = Default::default();
        Self {
            lanes,
            readings,
            place: Place::at(&reader),
            start: reader,
            ahead,
            snapshot,
            limit: u64::MAX,
            way: Way::Merged,
            refusal,
        }
    }

    /// Between batches.
    pub fn set_lanes(&mut self, lanes: Vec<Lane>) {
        self.readings.clear();
        for (index, lane) in lanes.iter().enumerate() {
            lane.parts
                .iter()
                .for_each(|(part, until)| self.readings.entry(part.id).or_default().lanes.push((index, *until)));
        }
        (self.lanes, self.ahead) = (lanes, None);
    }

    /// After the last whole transaction that has been read.
    pub fn position(&self) -> u64 {
        self.place.reader.position()
    }

    /// Whether it has met a change of the part.
    pub fn has_met(&self, part: u32) -> bool {
        self.readings.get(&part).is_some_and(|reading| reading.fields.is_some())
    }

    /// The next piece of the batch, from the transactions before `until`.
    pub fn gather(&mut self, until: u64) -> Result<Piece> {
        if let Some((piece, place)) = self.ahead.take() {
            self.place = place;
            return Ok(piece);
        }
        block_in_place(|| {
            let (mut script, mut is_counted) = (Script::new(self.lanes.len(), self.way), self.place.open.is_some());
            let mut changes = vec![0; self.lanes.len()];
            let is_last = loop {
                match self.place.open {
                    None if self.place.batch.transactions >= self.limit || script.weight >= BATCH => break true,
                    Some(_) if script.weight >= PIECE => break false,
                    _ => script.weight += GLANCE,
                }
                let mut take = |lanes: &[Lane], lane: usize, change| {
                    changes[lane] += 1;
                    script.change(lanes, lane, change);
                };
                let concerns = match self.place.reader.next(until)? {
                    None => break true,
                    Some(event) => match self.read(event, &mut take)? {
                        Err((subscription, cause)) => return Ok(Piece::Outdated(subscription, cause)),
                        Ok(concerns) => concerns,
                    },
                };
                self.place.batch.transactions += u64::from(concerns && !is_counted);
                is_counted = self.place.open.is_some() && (is_counted || concerns);
            };
            for (lane, count) in self.lanes.iter().zip(changes).filter(|(_, count)| *count > 0) {
                *self.place.batch.changes.entry(lane.route.subscription.id).or_default() += count;
            }
            Ok(Piece::Steps(script.finish(&self.lanes), is_last))
        })
    }

    /// Prepares the next batch while the target works on a complete one.
    pub fn look_ahead(&mut self, until: u64) {
        if self.way == Way::Merged && self.place.open.is_none() && self.position() < until {
            let next = Place::at(&self.place.reader);
            let own = std::mem::replace(&mut self.place, next);
            let piece = self.gather(until).ok();
            self.ahead = piece.zip(Some(std::mem::replace(&mut self.place, own)));
        }
    }

    /// Gives each change before `until` as it is. Returns whether the lanes could follow them all.
    pub fn each(&mut self, until: u64, mut take: impl FnMut(Change)) -> Result<bool> {
        while let Some(event) = self.place.reader.next(until)? {
            if self.read(event, &mut |_, _, change| take(change))?.is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns whether the event concerns a lane, or else which cannot follow it.
    fn read(
        &mut self,
        event: LogEvent,
        take: &mut impl FnMut(&[Lane], usize, Change),
    ) -> Result<Result<bool, (Id, &'static str)>> {
        let (lanes, mut concerns) = (&self.lanes, false);
        let outdated = |lane: usize, cause| Ok(Err((lanes[lane].route.subscription.id, cause)));
        let wanted =
            self.place.open.filter(|stamp| self.snapshot.as_ref().is_none_or(|snapshot| !snapshot.sees(stamp)));
        match (event, wanted) {
            (LogEvent::Begin(stamp), _) => (self.place.open, self.place.batch.time) = (Some(stamp), Some(stamp.time)),
            (LogEvent::Commit(_), _) => self.place.open = None,
            (LogEvent::Change { part, old, new, is_update }, Some(stamp))
                if let Some(reading) = self.readings.get_mut(&part) =>
            {
                let fields = self.place.reader.columns(part)?;
                if reading.fields.as_ref().is_none_or(|known| !Arc::ptr_eq(known, fields)) {
                    reading.places = reading.lanes.iter().map(|(lane, _)| lanes[*lane].route.places(fields)).collect();
                    reading.fields = Some(fields.clone());
                }
                for ((lane, _), places) in
                    reading.lanes.iter().zip(&reading.places).filter(|((_, until), _)| stamp.position < *until)
                {
                    let change = places
                        .as_ref()
                        .and_then(|places| lanes[*lane].change(places, old.as_ref(), new.as_ref(), is_update));
                    let Some(change) = change else {
                        return outdated(*lane, "the source table had other columns or another key for a while");
                    };
                    take(lanes, *lane, change);
                    concerns = true;
                }
            }
            (LogEvent::Gap(parts, gap), Some(stamp))
                if let Some(lane) = lanes.iter().position(|lane| lane.is_hit(&parts, &stamp)) =>
            {
                return outdated(lane, gap.cause());
            }
            // Children first.
            (LogEvent::Truncate(parts), Some(stamp)) => {
                for (index, lane) in lanes.iter().enumerate().rev().filter(|(_, lane)| lane.is_hit(&parts, &stamp)) {
                    let Some(change) = lane.truncation(&parts, &stamp) else {
                        return outdated(
                            index,
                            "a partition was truncated whose rows the target cannot tell from others",
                        );
                    };
                    take(lanes, index, change);
                    concerns = true;
                }
            }
            _ => {}
        }
        Ok(Ok(concerns))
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
            _ if error.state.is_passing() || transactions == 0 => return Err(error),
            Way::Merged if transactions > 1 => (transactions / 2, Way::Merged),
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
