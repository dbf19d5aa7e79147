//! Reads a trail from a position on. A clone goes on from the same place, which is how work is done again.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use fedgate_api::{Error, LogEvent, Result, SqlState};

use super::{Trail, format};

#[derive(Clone)]
pub struct Reader {
    trail: Arc<Trail>,
    position: u64,
    segment: Option<Segment>,
    /// What is left of the current block, and the position after it if it has a mark.
    events: Bytes,
    after: u64,
    /// Whether it is within a transaction that is before its position.
    is_skipping: bool,
    is_in_transaction: bool,
    columns: Arc<HashMap<u32, Arc<[String]>>>,
}

#[derive(Clone)]
struct Segment {
    floor: u64,
    path: Arc<Path>,
    /// It stays readable if the trail removes it.
    file: Arc<File>,
    length: Arc<AtomicU64>,
    offset: u64,
}

impl Reader {
    pub fn new(trail: &Arc<Trail>, position: u64) -> Self {
        let (segment, events, after, is_skipping, is_in_transaction, columns) = Default::default();
        Self { trail: trail.clone(), position, segment, events, after, is_skipping, is_in_transaction, columns }
    }

    /// All transactions before it have been given, and no part of any other unless it is in one.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The names of the fields of the part's last change.
    pub fn columns(&self, part: u32) -> Result<&Arc<[String]>> {
        self.columns.get(&part).ok_or_else(lost)
    }

    /// `None` between transactions, once those before `until` have been given or the trail has no more. It fails with
    /// DATA_CORRUPTED where the trail has lost what comes next.
    pub fn next(&mut self, until: u64) -> Result<Option<LogEvent>> {
        loop {
            if self.events.is_empty() {
                self.position = self.position.max(self.after.min(until));
            }
            if self.position >= until && !self.is_in_transaction {
                return Ok(None);
            } else if self.events.is_empty() {
                match self.read_block()? {
                    true => continue,
                    false if self.is_in_transaction => return Err(lost()),
                    false => return Ok(None),
                }
            }
            let before = (self.events[0] == b'B').then(|| self.events.clone());
            let event = format::event(&mut self.events).ok_or_else(lost)?;
            match &event {
                LogEvent::Begin(stamp) if stamp.position >= until => {
                    (self.events, self.position) = (before.unwrap_or_default(), until);
                    continue;
                }
                LogEvent::Begin(stamp) => {
                    (self.is_skipping, self.is_in_transaction) = (stamp.position < self.position, true);
                }
                LogEvent::Columns(part, names) => {
                    Arc::make_mut(&mut self.columns).insert(*part, names.clone());
                    continue;
                }
                LogEvent::Commit(position) => {
                    (self.position, self.is_in_transaction) = (self.position.max(*position), false);
                }
                _ => {}
            }
            if !self.is_skipping {
                return Ok(Some(event));
            }
        }
    }

    /// Returns whether there was one.
    fn read_block(&mut self) -> Result<bool> {
        loop {
            // A segment has its last length once there is another after it.
            let next = self.next_segment()?;
            if let Some(Segment { file, path, length, offset, .. }) = &mut self.segment
                && let length = length.load(Ordering::Acquire)
                && *offset < length
            {
                let block = format::read_block(file, path, *offset, length)?.ok_or_else(lost)?;
                (*offset, self.events, self.after) =
                    (block.end, block.events, block.mark.map_or(0, |mark| mark.position));
                return Ok(true);
            }
            let Some((floor, length)) = next else { return Ok(false) };
            if floor > self.position || self.is_in_transaction {
                return Err(lost());
            }
            let path = self.trail.path(floor);
            let file = File::open(&path).map_err(|cause| match cause.kind() {
                std::io::ErrorKind::NotFound => lost(),
                _ => self.trail.failed(cause),
            })?;
            self.segment =
                Some(Segment { floor, path: path.into(), file: file.into(), length, offset: format::FIRST_BLOCK });
        }
    }

    fn next_segment(&self) -> Result<Option<(u64, Arc<AtomicU64>)>> {
        let segments = self.trail.segments.lock();
        let found = match &self.segment {
            Some(own) => segments.range((Bound::Excluded(own.floor), Bound::Unbounded)).next(),
            None => Some(segments.range(..=self.position).next_back().ok_or_else(lost)?),
        };
        Ok(found.map(|(floor, length)| (*floor, length.clone())))
    }
}

fn lost() -> Error {
    Error::new(SqlState::DATA_CORRUPTED, "the trail no longer has the changes that come next")
        .with_detail("It has been damaged, or has reached --trail-limit.")
}
