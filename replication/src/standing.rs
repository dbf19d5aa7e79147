//! How one queue stands: what its applier tells those who wait for it or watch it, and what outlasts the process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use fedgate_api::{Error, Result};
use fedgate_catalog::{Id, Queue};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::capture::{Capture, Pin};
use crate::conflict::Exception;
use crate::journal::{Note, Subject};
use crate::replay::Tally;
use crate::supervisor::Shared;

/// Over which rates are taken.
const WINDOW: Duration = Duration::from_secs(5);

pub struct Standing {
    pub id: Id,
    pub shared: Arc<Shared>,
    pub capture: Arc<Capture>,
    /// At the position that the target has.
    pub pin: Pin,
    pub status: watch::Sender<Status>,
    pub memory: Mutex<Memory>,
    pub transactions: Mutex<Meter>,
    counters: Mutex<BTreeMap<Id, Arc<Counters>>>,
}

#[derive(Clone, Default)]
pub struct Status {
    /// Whose positions these are. It is empty until the applier has read its row.
    pub slot: String,
    /// All transactions before this are in the target. The position there may be less if they changed nothing.
    pub reached: u64,
    pub committed: u64,
    /// The catalog's version and the capture's answer that `subscriptions` follow from.
    pub version: u64,
    pub answered: u64,
    pub subscriptions: BTreeMap<Id, Condition>,
    /// Why it is going to try again.
    pub fault: Option<Error>,
    /// The position of the one transaction that its last error is about.
    pub culprit: Option<u64>,
    /// The last moment up to which the target is known to have everything.
    pub as_of: Option<jiff::Timestamp>,
}

#[derive(Clone)]
pub enum Condition {
    Active,
    /// With the fault after which it is trying again.
    Loading(Option<Error>),
    /// It is stopped, but the next survey may let it go on.
    Unfit(Error),
    Stale(Error),
    Stopped(Error),
}

/// By the id of the queue.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// What stopped it, with its [`Queue::starts`] then.
    pub failure: Option<(Error, u32)>,
    /// The position of the transaction at which that was, and of the last that is to be skipped.
    pub culprit: Option<u64>,
    pub skipped: Option<u64>,
    /// A position that the target has had.
    pub position: u64,
    /// By subscription that the position row has had, its refreshes.
    pub subscriptions: BTreeMap<Id, u32>,
}

impl Note for Memory {
    const KIND: &str = "queue";
}

#[derive(Default)]
pub struct Counters {
    /// By the last load.
    pub loaded: AtomicU64,
    pub changes: Mutex<Meter>,
}

/// A count since the gateway started, and its rate.
#[derive(Default)]
pub struct Meter {
    pub total: u64,
    recent: VecDeque<(Instant, u64)>,
}

impl Meter {
    fn add(&mut self, count: u64) {
        self.total += count;
        self.recent.drain(..self.recent.partition_point(|(time, _)| time.elapsed() > WINDOW));
        self.recent.push_back((Instant::now(), count));
    }

    pub fn per_second(&self) -> u64 {
        self.recent.iter().filter(|(time, _)| time.elapsed() <= WINDOW).map(|(_, count)| count).sum::<u64>()
            / WINDOW.as_secs()
    }
}

impl Standing {
    pub fn new(id: Id, shared: &Arc<Shared>, capture: Arc<Capture>) -> Result<Arc<Self>> {
        let memory: Memory = shared.journal.get(id)?.unwrap_or_default();
        let (status, transactions, counters) = Default::default();
        let (shared, pin) = (shared.clone(), capture.pin(memory.position));
        Ok(Arc::new(Self { id, shared, capture, pin, status, memory: Mutex::new(memory), transactions, counters }))
    }

    /// The change holds from now on even if it cannot be stored.
    pub fn remember(&self, change: impl FnOnce(&mut Memory)) -> Result<()> {
        let mut memory = self.memory.lock();
        let before = memory.clone();
        change(&mut memory);
        if *memory == before { Ok(()) } else { self.shared.journal.put(self.id, &*memory) }
    }

    /// What has stopped it, unless it has been started since.
    pub fn failure(&self, queue: &Queue) -> Option<Error> {
        self.memory.lock().failure.clone().filter(|(_, starts)| *starts == queue.starts).map(|(error, _)| error)
    }

    pub fn counters(&self, subscription: Id) -> Arc<Counters> {
        self.counters.lock().entry(subscription).or_default().clone()
    }

    pub fn count(&self, tally: &Tally) {
        self.transactions.lock().add(tally.transactions);
        tally.changes.iter().for_each(|(subscription, count)| self.counters(*subscription).changes.lock().add(*count));
    }

    pub fn keep(&self, exceptions: &[Exception]) -> Result<()> {
        if exceptions.is_empty() {
            return Ok(());
        }
        let queue = self.shared.catalog.borrow().queue_by_id(self.id)?.name.clone();
        self.shared.journal.keep(&queue, exceptions)
    }

    pub fn record(&self, subscription: Option<&str>, kind: &str, message: &str) {
        let queue = self.shared.catalog.borrow().queue_by_id(self.id).map(|queue| queue.name.clone()).ok();
        let subject = Subject { server: &self.capture.server_name(), queue: queue.as_deref(), subscription };
        self.shared.journal.record(subject, kind, message);
    }
}
