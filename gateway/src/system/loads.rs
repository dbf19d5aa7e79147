//! The loads that are running, and the last that have ended.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use fedgate_api::{Error, SqlState, WriteCounts};
use fedgate_catalog::User;
use jiff::Timestamp;
use parking_lot::Mutex;

/// How many are kept after their end.
const ENDED: usize = 100;

#[derive(Default)]
pub struct Loads(Mutex<VecDeque<Arc<Load>>>);

pub struct Load {
    pub(super) id: u64,
    pub(super) handle: i32,
    pub(super) user: Arc<User>,
    pub(super) server: String,
    pub(super) target: String,
    pub(super) mode: &'static str,
    pub(super) started: Timestamp,
    pub rows_read: Arc<AtomicU64>,
    clock: Instant,
    pub(super) facts: Mutex<Facts>,
}

#[derive(Default)]
pub(super) struct Facts {
    pub estimate: Option<u64>,
    /// Once all rows are written.
    pub counts: Option<WriteCounts>,
    /// Until they were, or it failed.
    time: Option<Duration>,
    ending: Option<&'static str>,
    pub error: Option<Error>,
}

/// A load that is dropped before its end counts as rolled back.
pub struct LoadEntry(Arc<Load>);

impl Loads {
    pub fn start(&self, handle: i32, user: Arc<User>, server: &str, target: String, mode: &'static str) -> LoadEntry {
        let mut loads = self.0.lock();
        let load = Arc::new(Load {
            id: loads.back().map_or(1, |last| last.id + 1),
            handle,
            user,
            server: server.to_owned(),
            target,
            mode,
            started: Timestamp::now(),
            rows_read: Arc::default(),
            clock: Instant::now(),
            facts: Mutex::default(),
        });
        let has_ended = |load: &Arc<Load>| load.facts.lock().ending.is_some();
        let mut excess = loads.iter().filter(|load| has_ended(load)).count().saturating_sub(ENDED - 1);
        loads.retain(|load| !has_ended(load) || excess.checked_sub(1).map(|left| excess = left).is_none());
        loads.push_back(load.clone());
        LoadEntry(load)
    }

    pub fn running(&self) -> usize {
        self.0.lock().iter().filter(|load| load.state() == "running").count()
    }

    pub(super) fn all(&self) -> Vec<Arc<Load>> {
        self.0.lock().iter().cloned().collect()
    }
}

impl Load {
    pub fn expect(&self, rows: Option<u64>) {
        self.facts.lock().estimate = rows;
    }

    pub fn written(&self, counts: WriteCounts) {
        let mut facts = self.facts.lock();
        (facts.counts, facts.time) = (Some(counts), Some(self.clock.elapsed()));
    }

    /// Without an error, it has committed.
    pub fn end(&self, error: Option<&Error>) {
        let ending = match error {
            None => "committed",
            Some(error) if error.state == SqlState::OUTCOME_UNKNOWN => "outcome unknown",
            Some(_) => "failed",
        };
        self.end_as(ending, error);
    }

    fn end_as(&self, ending: &'static str, error: Option<&Error>) {
        let mut facts = self.facts.lock();
        if facts.ending.is_none() {
            facts.time.get_or_insert(self.clock.elapsed());
            (facts.ending, facts.error) = (Some(ending), error.cloned());
        }
    }

    pub(super) fn state(&self) -> &'static str {
        let facts = self.facts.lock();
        facts.ending.unwrap_or(if facts.counts.is_some() { "uncommitted" } else { "running" })
    }

    pub fn read(&self) -> u64 {
        self.rows_read.load(Ordering::Relaxed)
    }

    pub(super) fn time(&self) -> Duration {
        self.facts.lock().time.unwrap_or_else(|| self.clock.elapsed())
    }

    pub(super) fn rate(&self) -> u64 {
        (self.read() as f64 / self.time().as_secs_f64().max(1e-3)) as u64
    }

    /// It stays under 100 until all rows are written, however low the estimate was.
    pub(super) fn percent(&self) -> Option<u64> {
        let facts = self.facts.lock();
        let estimated = facts.estimate.map(|estimate| (self.read().saturating_mul(100) / estimate.max(1)).min(99));
        facts.counts.map(|_| 100).or(estimated)
    }

    pub fn progress(&self) -> Error {
        let share = self.percent().map(|percent| format!(", about {percent}%")).unwrap_or_default();
        let message = format!("loading {}: {} rows read, {} rows/s{share}", self.target, self.read(), self.rate());
        Error::new(SqlState::SUCCESS, message)
    }
}

impl Deref for LoadEntry {
    type Target = Load;

    fn deref(&self) -> &Load {
        &self.0
    }
}

impl Drop for LoadEntry {
    fn drop(&mut self) {
        self.end_as("rolled back", None);
    }
}
