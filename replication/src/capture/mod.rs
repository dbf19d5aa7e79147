//! One source's capture, which all of its queues share: a slot that is read into a trail, and a survey of the tables.
//!
//! It never gives up, since a slot that nobody reads keeps the source's log for ever.

mod slot;
mod stream;
mod survey;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use fedgate_api::{Error, Part, Pool, Result, Scope, SourceTable, SqlState, TableName, catch_panic};
use fedgate_catalog::{Id, Snapshot};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use slot::{Dropped, Stored, Succession, leftover};

use crate::journal::{Subject, told};
use crate::supervisor::Shared;
use crate::trail::Trail;

pub struct Capture {
    pub server: Id,
    shared: Arc<Shared>,
    pub view: watch::Sender<View>,
    /// Counts the requests for a new survey and a head.
    asked: watch::Sender<u64>,
    pins: Mutex<Vec<Weak<AtomicU64>>>,
}

#[derive(Clone, Default)]
pub struct View {
    pub epoch: Option<Arc<Epoch>>,
    /// They are at least as new as any change that the trail shows.
    pub tables: Arc<Tables>,
    /// The last request that has been answered, and the head that was taken after its survey.
    pub answered: u64,
    pub head: u64,
    /// Why it is not reading.
    pub fault: Option<Error>,
    /// Whether the trail has all that the source had a moment ago.
    pub is_current: bool,
}

/// The life of one slot. Positions of different ones cannot be compared.
pub struct Epoch {
    pub slot: String,
    pub trail: Arc<Trail>,
    pub succession: Option<Succession>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tables {
    /// All changes that led to these layouts are before it.
    pub position: u64,
    found: Vec<(TableName, Result<SourceTable>)>,
}

impl Tables {
    /// `None` until it has been surveyed.
    pub fn get(&self, table: &TableName) -> Option<&Result<SourceTable>> {
        self.found.iter().find(|(name, _)| name == table).map(|(_, found)| found)
    }

    /// `None` also if it cannot be followed.
    pub fn fit(&self, table: &TableName) -> Option<&SourceTable> {
        self.get(table)?.as_ref().ok()
    }

    pub fn parts(&self) -> Vec<Part> {
        self.all_fit().flat_map(|table| &table.parts).cloned().collect()
    }

    fn all_fit(&self) -> impl Iterator<Item = &SourceTable> {
        self.found.iter().flat_map(|(_, found)| found)
    }
}

/// Keeps the trail from a position on, within its limit.
pub struct Pin(Arc<AtomicU64>);

impl Pin {
    pub fn set(&self, position: u64) {
        self.0.store(position, Ordering::Release);
    }
}

impl Capture {
    pub fn new(server: Id, shared: &Arc<Shared>) -> Arc<Self> {
        let (view, asked, pins) = Default::default();
        Arc::new(Self { server, shared: shared.clone(), view, asked, pins })
    }

    pub fn pin(&self, position: u64) -> Pin {
        let (pin, mut pins) = (Arc::new(AtomicU64::new(position)), self.pins.lock());
        pins.retain(|other| other.strong_count() > 0);
        pins.push(Arc::downgrade(&pin));
        Pin(pin)
    }

    /// Returns what [`View::answered`] will reach.
    pub fn ask(&self) -> u64 {
        self.asked.send_modify(|asked| *asked += 1);
        *self.asked.borrow()
    }

    /// The view once it has a survey and a head from after now.
    pub async fn renewed(&self) -> Result<View> {
        let (round, mut views) = (self.ask(), self.view.subscribe());
        views.wait_for(|view| view.answered >= round).await.map(|view| view.clone()).map_err(Error::internal)
    }

    pub async fn run(&self, scope: &Scope) -> Result<()> {
        let (mut failures, mut catalogs) = (0, self.shared.catalog.subscribe());
        loop {
            let Err(error) = catch_panic(self.session(scope)).await.flatten() else { continue };
            scope.check()?;
            let mut known = None;
            self.view.send_modify(|view| (known, view.is_current) = (view.fault.replace(error.clone()), false));
            failures = if known.is_some() { failures + 1 } else { 0 };
            if known.is_none_or(|known| known.state != error.state) {
                self.record("fault", &format!("The capture is interrupted, and will try again: {}", told(&error)));
            }
            drop(tokio::time::timeout(crate::backoff(failures), catalogs.changed()).await);
        }
    }

    /// It ends without an error if the server has been altered.
    async fn session(&self, scope: &Scope) -> Result<()> {
        let stored = self.recover()?;
        let (user, pool) = self.pool(&self.shared.catalog.borrow().clone(), scope)?;
        let mut log = pool.log().await?;
        let following = async {
            let (stored, trail, confirmed) = self.attach(&mut *log, stored, user).await?;
            let (slot, surveys) = (stored.slot.clone(), survey::Surveys::new(&stored.tables));
            tokio::select! {
                outcome = self.survey(&mut *log, stored, &surveys, &pool, scope) => outcome,
                outcome = self.read(&pool, &slot, &trail, confirmed, &surveys) => outcome,
            }
        };
        let outcome = following.await;
        if outcome.as_ref().is_err_and(|error| error.state == SqlState::WRONG_STATE) {
            self.give_up_if_lost(&mut *log).await?;
        }
        outcome
    }

    /// That of the owner of the source's oldest queue, with that owner.
    pub fn pool(&self, catalog: &Snapshot, scope: &Scope) -> Result<(Id, Arc<Pool>)> {
        let oldest = catalog.queues().filter(|queue| queue.source == self.server).map(|queue| queue.id).min();
        let user = oldest.and_then(|queue| catalog.properties(queue).owner).ok_or_else(Error::stopped)?;
        Ok((user, self.shared.host.client(catalog, user, scope)?.pool(self.server)?))
    }

    /// Each of its epochs has a directory in there.
    pub fn dir(&self) -> PathBuf {
        self.shared.settings.dir.join(self.server.to_string())
    }

    pub fn server_name(&self) -> String {
        self.shared.catalog.borrow().server_by_id(self.server).map(|server| server.name.clone()).unwrap_or_default()
    }

    pub fn record(&self, kind: &str, message: &str) {
        self.shared.journal.record(
            Subject { server: &self.server_name(), queue: None, subscription: None },
            kind,
            message,
        );
    }

    fn trim(&self, trail: &Trail) -> Result<()> {
        let needed = self.pins.lock().iter().filter_map(Weak::upgrade).map(|pin| pin.load(Ordering::Acquire)).min();
        let was_whole = needed.is_some_and(|needed| trail.first_floor() <= needed);
        if trail.trim(needed.unwrap_or(u64::MAX), self.shared.settings.trail_limit)? && was_whole {
            self.record(
                "fault",
                "The trail has reached --trail-limit. The queue that is furthest behind will be refreshed.",
            );
        }
        Ok(())
    }
}
