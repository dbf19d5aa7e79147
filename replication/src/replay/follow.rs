//! Picks from the trail's events what concerns the lanes.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use fedgate_api::{LogEvent, Result, Row, Stamp, Visibility};
use fedgate_catalog::Id;

use super::lane::{Halt, Hears};
use super::{Change, Entry, Lane, Origin};
use crate::conflict::Exception;
use crate::peers::Version;
use crate::position;
use crate::trail::Reader;

const UNVERSIONED: &str = "a row was changed without a new version, as if the trigger fedgate_version was off";
const UNTOLD: &str = "a partition was truncated whose rows the target cannot tell from others";

#[derive(Default)]
pub struct Follower {
    /// Parents first.
    pub lanes: Arc<[Lane]>,
    readings: HashMap<u32, Reading>,
    /// The transactions that a snapshot has are passed over, and so are those at these positions.
    pub snapshot: Option<Visibility>,
    pub done: BTreeSet<u64>,
    /// The position of one whose changes become exceptions.
    pub skipped: Option<u64>,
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

/// A transaction that is being read.
pub struct Open {
    pub origin: Origin,
    is_wanted: bool,
    /// The token of the queue that has made it, if that is known.
    writer: Option<String>,
    /// By lane.
    ahead: HashMap<usize, Ahead>,
}

/// A statement's versions come after all its rows, and in their order. So a second reader goes ahead for them.
struct Ahead {
    /// `None` at the transaction's end.
    reader: Option<Reader>,
    /// By key, those that it has passed and no change has taken yet.
    found: HashMap<Row, VecDeque<Version>>,
}

pub enum Found {
    Entry(Entry),
    Skipped(Exception),
}

/// A subscription that cannot follow an event, and the cause.
pub type Outdated = (Id, &'static str);

impl Follower {
    pub fn set_lanes(&mut self, lanes: Vec<Lane>) {
        self.readings.clear();
        for (index, lane) in lanes.iter().enumerate() {
            for (part, until) in &lane.parts {
                self.readings.entry(part.id).or_default().lanes.push((index, *until));
            }
        }
        self.lanes = lanes.into();
    }

    pub fn has_met(&self, part: u32) -> bool {
        self.readings.get(&part).is_some_and(|reading| reading.fields.is_some())
    }

    pub fn open(&self, stamp: Stamp) -> Open {
        let is_had = self.done.contains(&stamp.position) || self.snapshot.as_ref().is_some_and(|own| own.sees(&stamp));
        Open {
            origin: Origin { stamp, ordinal: 0, is_load: false },
            is_wanted: !is_had,
            writer: None,
            ahead: HashMap::new(),
        }
    }

    /// For an event that the reader has just given within a transaction.
    pub fn read(
        &mut self,
        event: LogEvent,
        reader: &Reader,
        open: &mut Open,
        take: &mut impl FnMut(Found),
    ) -> Result<Option<Outdated>> {
        open.origin.ordinal += 1;
        let (lanes, origin) = (&*self.lanes, open.origin);
        let is_skipped = self.skipped == Some(origin.stamp.position);
        let outdated = |lane: &Lane, cause| Ok(Some((lane.route.subscription.id, cause)));
        let mut give = |entry: Entry| match is_skipped {
            true => take(Found::Skipped(Exception::of(&lanes[entry.lane].route, &entry))),
            false => take(Found::Entry(entry)),
        };
        match event {
            _ if !open.is_wanted => {}
            LogEvent::Change { part, old, new, is_update } if let Some(reading) = self.readings.get_mut(&part) => {
                let (fields, rows) = (reader.columns(part)?, [old.as_ref(), new.as_ref()]);
                if reading.fields.as_ref().is_none_or(|known| !Arc::ptr_eq(known, fields)) {
                    reading.places = reading.lanes.iter().map(|(lane, _)| lanes[*lane].route.places(fields)).collect();
                    reading.fields = Some(fields.clone());
                }
                let (mut later, mut unreadable) = (Vec::new(), Vec::new());
                for (&(index, until), places) in reading.lanes.iter().zip(&reading.places) {
                    let lane = &lanes[index];
                    if origin.stamp.position >= until || open.is_muted(lane) {
                        continue;
                    }
                    let change = lane.change(places.as_deref(), rows, is_update);
                    match change.and_then(|own| own.map(|own| open.entry(lane, index, own, reader)).transpose()) {
                        // A row may leave one filter and enter another that has the same target.
                        Ok(Some(entry)) if reading.lanes.len() > 1 && entry.change.row().is_some() => later.push(entry),
                        Ok(entry) => entry.into_iter().for_each(&mut give),
                        Err(Halt::Outdated(cause)) => return outdated(lane, cause),
                        Err(Halt::Failed(_)) if is_skipped => {
                            unreadable.push(Exception::uncomputed(&lane.route, origin, fields, rows, is_update));
                        }
                        Err(Halt::Failed(error)) => {
                            return Err(error.about(format_args!("subscription \"{}\"", lane.route.subscription.name)));
                        }
                    }
                }
                later.into_iter().for_each(give);
                unreadable.into_iter().for_each(|exception| take(Found::Skipped(exception)));
            }
            LogEvent::Change { part, new: Some(row), .. } => {
                if open.writer.is_none() && lanes.iter().any(|lane| lane.hears != Hears::All) {
                    open.writer = position::writer(reader.columns(part)?, &row);
                }
                for (lane, own) in lanes.iter().enumerate().filter(|(_, own)| !open.is_muted(own)) {
                    if let Some((key, version, true)) = version_in(own, reader, part, &row)? {
                        give(Entry {
                            lane,
                            change: Change::Delete { key },
                            old: None,
                            versions: vec![version],
                            origin,
                        });
                    }
                }
            }
            LogEvent::Gap(parts, gap)
                if let Some(lane) = lanes.iter().find(|own| own.is_hit(&parts, &origin.stamp)) =>
            {
                return outdated(lane, gap.cause());
            }
            // Children first. Where there are versions, those have told of each row.
            LogEvent::Truncate(parts) => {
                let is_hit = |lane: &Lane| lane.is_hit(&parts, &origin.stamp) && lane.versions.is_none();
                for (lane, own) in lanes.iter().enumerate().rev().filter(|(_, own)| is_hit(own) && !open.is_muted(own))
                {
                    let Some(change) = own.truncation(&parts, &origin.stamp) else { return outdated(own, UNTOLD) };
                    give(Entry { lane, change, old: None, versions: Vec::new(), origin });
                }
            }
            _ => {}
        }
        Ok(None)
    }
}

impl Open {
    fn is_muted(&self, lane: &Lane) -> bool {
        let is_echo = || self.writer.as_ref().is_some_and(|own| lane.route.subscription.peering.muted.contains(own));
        lane.hears != Hears::All && is_echo() != (lane.hears == Hears::Echoes)
    }

    fn entry(
        &mut self,
        own: &Lane,
        lane: usize,
        (change, old): (Change, Option<Row>),
        reader: &Reader,
    ) -> Result<Entry, Halt> {
        let mut versions = Vec::new();
        for key in change.keys().filter(|_| own.versions.is_some()) {
            let first = || Ahead { reader: Some(reader.clone()), found: HashMap::new() };
            versions
                .push(self.ahead.entry(lane).or_insert_with(first).next(own, key)?.ok_or(Halt::Outdated(UNVERSIONED))?);
        }
        Ok(Entry { lane, change, old, versions, origin: self.origin })
    }
}

impl Ahead {
    fn next(&mut self, lane: &Lane, wanted: &Row) -> Result<Option<Version>> {
        while let Some(reader) = self.reader.as_mut().filter(|_| !self.found.contains_key(wanted)) {
            match reader.next(u64::MAX)? {
                Some(LogEvent::Change { part, new: Some(row), .. }) => {
                    if let Some((key, version, false)) = version_in(lane, reader, part, &row)? {
                        self.found.entry(key).or_default().push_back(version);
                    }
                }
                Some(LogEvent::Commit(_)) | None => self.reader = None,
                _ => {}
            }
        }
        let Some((key, mut waiting)) = self.found.remove_entry(wanted) else { return Ok(None) };
        let version = waiting.pop_front();
        self.found.extend((!waiting.is_empty()).then_some((key, waiting)));
        Ok(version)
    }
}

/// If the part holds the lane's versions: the row's key, its version, and whether that is bare.
fn version_in(lane: &Lane, reader: &Reader, part: u32, row: &Row) -> Result<Option<(Row, Version, bool)>> {
    let holds = lane.versions.as_ref().is_some_and(|parts| parts.contains(&part));
    Ok(if holds { Version::logged(&lane.route, reader.columns(part)?, row) } else { None })
}
