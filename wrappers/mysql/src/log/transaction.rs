//! One transaction of the log. Its changes are held back, since the log may yet say that some were rolled back.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use fedgate_api::{Gap, LogEvent, Row, Stamp};

use super::event::Placed;
use super::shape::Shape;

/// Past this, a transaction's changes are passed on, and to take any back is a gap. Those of XA transactions cannot
/// be passed on, and become one if they have as much together.
const HELD_BYTES: usize = 64 << 20;
/// What a change takes beside its values.
const OVERHEAD: usize = 200;

/// The log does not tell which have been released. A rollback to an older one is a gap.
const KEPT_SAVEPOINTS: usize = 100_000;

/// An event, with the names of the fields if it is a change.
pub type Held = (LogEvent, Option<Arc<[String]>>);

#[derive(Default)]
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
    savepoints: VecDeque<(String, usize)>,
    /// The parts that it has changed.
    parts: BTreeSet<u32>,
    has_begun: bool,
}

/// What the XA transactions hold whose outcome is open, by their names and with its bytes.
#[derive(Default)]
pub struct Prepared {
    each: HashMap<String, (Vec<Held>, usize)>,
    bytes: usize,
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
        let mut stamp = first.stamp();
        let is_signing = first.sign(&mut stamp);
        Self { stamp, is_signing, is_single, is_xa, ..Self::default() }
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
            self.give_up();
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
        if self.savepoints.len() == KEPT_SAVEPOINTS {
            self.savepoints.pop_front();
        }
        self.savepoints.push_back((name, self.held.len()));
    }

    /// The source logs this only where it could not drop the rows itself, as after a write to a MyISAM table. It
    /// ignores accents in names, so only if it and all later ones are ASCII is it sure which one is meant.
    pub fn roll_back_to(&mut self, name: &str) {
        let found = self.savepoints.iter().rposition(|(own, _)| own == name || !own.is_ascii());
        match found.filter(|place| name.is_ascii() && self.savepoints[*place].0 == name) {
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

    fn give_up(&mut self) {
        self.roll_back();
        self.held.shrink_to_fit();
        self.bytes = 0;
        self.doubt();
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

impl Prepared {
    /// Leaves the transaction empty. `None` if it has no name.
    pub fn keep(&mut self, transaction: &mut Transaction) -> Option<()> {
        let xid = transaction.xid.take()?;
        self.take(&xid);
        if self.bytes + transaction.bytes > HELD_BYTES {
            transaction.give_up();
        }
        self.bytes += transaction.bytes;
        self.each.insert(xid, (std::mem::take(&mut transaction.held), std::mem::take(&mut transaction.bytes)));
        Some(())
    }

    pub fn has(&self, xid: &str) -> bool {
        self.each.contains_key(xid)
    }

    pub fn take(&mut self, xid: &str) -> Option<Vec<Held>> {
        let (held, bytes) = self.each.remove(xid)?;
        self.bytes -= bytes;
        Some(held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changing(bytes: usize) -> Transaction {
        let change = LogEvent::Change { part: 1, old: None, new: None, is_update: false };
        Transaction { held: vec![(change, Some([].into()))], bytes, parts: [1].into(), ..Transaction::default() }
    }

    fn is_doubted(held: &[Held]) -> bool {
        held.iter().any(|(event, _)| *event == LogEvent::Gap(vec![1], Gap::Outcome))
    }

    #[test]
    fn only_the_latest_savepoints_are_kept() {
        for (name, is_lost) in [("0", true), ("1", false)] {
            let mut transaction = changing(0);
            (0..=KEPT_SAVEPOINTS).for_each(|number| transaction.save(number.to_string()));
            transaction.roll_back_to(name);
            assert_eq!(is_doubted(&transaction.held), is_lost);
        }
    }

    #[test]
    fn prepared_transactions_share_one_limit() {
        let mut prepared = Prepared::default();
        for _ in 0..2 {
            for xid in ["a", "b", "c"] {
                prepared.keep(&mut Transaction { xid: Some(xid.to_owned()), ..changing(HELD_BYTES / 2) }).unwrap();
            }
            assert_eq!(["a", "b", "c"].map(|xid| is_doubted(&prepared.take(xid).unwrap())), [false, false, true]);
        }
    }
}
