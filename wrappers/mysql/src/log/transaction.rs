//! One transaction of the log. Its changes are held back, since the log may yet say that some were rolled back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fedgate_api::{Gap, LogEvent, Row, Stamp};

use super::event::Placed;
use super::shape::Shape;

/// Past this, a transaction's changes are passed on, and to take any back is a gap. Those of an XA transaction cannot
/// be passed on, and become one.
const HELD_BYTES: usize = 64 << 20;
/// What a change takes beside its values.
const OVERHEAD: usize = 200;

/// An event, with the names of the fields if it is a change.
pub type Held = (LogEvent, Option<Arc<[String]>>);

pub struct Transaction {
    pub stamp: Stamp,
    /// Whether the stamp takes in further events.
    is_signing: bool,
    /// Whether it ends with its first statement.
    pub is_single: bool,
    /// Whether it ends by being prepared, and under which name.
    pub is_xa: bool,
    pub xid: Option<String>,
    pub held: Vec<Held>,
    bytes: usize,
    /// Each with how many were held then.
    savepoints: Vec<(String, usize)>,
    /// The parts that it has changed.
    parts: BTreeSet<u32>,
    has_begun: bool,
}

/// The events that are ready.
#[derive(Default)]
pub struct Output {
    pub events: Vec<LogEvent>,
    pub bytes: usize,
    /// By part, the last that were given.
    fields: HashMap<u32, Arc<[String]>>,
}

impl Transaction {
    pub fn new(first: &Placed, is_single: bool, is_xa: bool) -> Self {
        let (xid, held, bytes, savepoints, parts, has_begun) = Default::default();
        let mut stamp = first.stamp();
        let is_signing = first.sign(&mut stamp);
        Self { stamp, is_signing, is_single, is_xa, xid, held, bytes, savepoints, parts, has_begun }
    }

    pub fn sign(&mut self, placed: &Placed) {
        self.is_signing = self.is_signing && placed.sign(&mut self.stamp);
    }

    pub fn change(&mut self, shape: &Shape, [old, new]: [Option<Row>; 2], out: &mut Output) {
        let (part, is_update) = (shape.part, old.is_some() && new.is_some());
        self.bytes += OVERHEAD + old.iter().chain(&new).map(|row| row.0.len()).sum::<usize>();
        self.parts.insert(part);
        self.held.push((LogEvent::Change { part, old, new, is_update }, Some(shape.fields.clone())));
        if self.bytes > HELD_BYTES && self.is_xa {
            self.held.retain(|(_, fields)| fields.is_none());
            self.bytes = 0;
            self.doubt();
        } else if self.bytes > HELD_BYTES {
            self.pass(out);
        }
    }

    pub fn note(&mut self, event: LogEvent) {
        let is_void = matches!(&event, LogEvent::Gap(parts, _) | LogEvent::Truncate(parts) if parts.is_empty());
        if !is_void && self.held.last().is_none_or(|(last, _)| *last != event) {
            self.held.push((event, None));
        }
    }

    pub fn save(&mut self, name: String) {
        self.savepoints.retain(|(own, _)| *own != name);
        self.savepoints.push((name, self.held.len()));
    }

    /// The source logs this only where it could not drop the rows itself, as after a write to a MyISAM table. It
    /// ignores accents in names, so only where all are ASCII is it sure which one is meant.
    pub fn roll_back_to(&mut self, name: &str) {
        let is_plain = self.savepoints.iter().all(|(own, _)| own.is_ascii());
        match self.savepoints.iter().position(|(own, _)| own == name).filter(|_| is_plain) {
            Some(place) => {
                self.held.truncate(self.savepoints[place].1);
                self.savepoints.truncate(place + 1);
            }
            None => self.doubt(),
        }
    }

    pub fn roll_back(&mut self) {
        self.held.retain(|(_, fields)| fields.is_none());
        if self.has_begun {
            self.doubt();
        }
    }

    fn doubt(&mut self) {
        self.savepoints.clear();
        self.note(LogEvent::Gap(self.parts.iter().copied().collect(), Gap::Outcome));
    }

    pub fn commit(mut self, end: u64, out: &mut Output) {
        self.pass(out);
        out.events.push(LogEvent::Commit(end));
    }

    /// Gaps go first, so that no queue starts on changes that it cannot finish.
    fn pass(&mut self, out: &mut Output) {
        out.events.extend((!std::mem::replace(&mut self.has_begun, true)).then_some(LogEvent::Begin(self.stamp)));
        out.bytes += std::mem::take(&mut self.bytes) + OVERHEAD;
        self.savepoints.clear();
        out.events.extend(self.held.extract_if(.., |(event, _)| matches!(event, LogEvent::Gap(..))).map(|own| own.0));
        for (event, fields) in self.held.drain(..) {
            match (&event, fields) {
                (LogEvent::Change { part, .. }, Some(fields)) if out.fields.get(part) != Some(&fields) => {
                    out.fields.insert(*part, fields.clone());
                    out.events.push(LogEvent::Columns(*part, fields));
                }
                (LogEvent::Columns(part, _), _) => drop(out.fields.remove(part)),
                _ => {}
            }
            out.events.push(event);
        }
    }
}
