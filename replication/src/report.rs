//! The figures of the views and the metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fedgate_api::{Error, Result};
use fedgate_catalog::{Queue, Subscription};

use crate::standing::Condition;
use crate::{Event, Kept, Replication};

pub struct SourceReport {
    pub server: String,
    pub slot: String,
    pub trail_bytes: u64,
}

pub struct QueueReport {
    pub queue: Arc<Queue>,
    /// One of [`Self::STATES`].
    pub state: &'static str,
    pub error: Option<Error>,
    pub source: Option<SourceReport>,
    pub position: Option<u64>,
    /// How old the target may be.
    pub lag: Option<Duration>,
    /// These count since the gateway started.
    pub transactions: u64,
    pub transactions_per_second: u64,
    pub subscriptions: Vec<SubscriptionReport>,
}

#[derive(Clone)]
pub struct SubscriptionReport {
    pub subscription: Arc<Subscription>,
    /// One of [`Self::STATES`].
    pub state: &'static str,
    pub error: Option<Error>,
    pub lag: Option<Duration>,
    pub rows_loaded: u64,
    pub changes: u64,
    pub changes_per_second: u64,
}

impl QueueReport {
    pub const STATES: [&str; 5] = ["starting", "running", "retrying", "stopped", "failed"];
}

impl SubscriptionReport {
    pub const STATES: [&str; 5] = ["waiting", "loading", "active", "stale", "stopped"];
}

impl Replication {
    pub fn report(&self) -> Result<Vec<QueueReport>> {
        let catalog = self.shared.catalog.borrow().clone();
        let report = |queue: &Arc<Queue>| {
            let standing = self.standing(queue)?;
            let (status, view) = (standing.status.borrow().clone(), standing.capture.view.borrow().clone());
            let is_used = catalog.has_subscriptions(queue.id);
            let epoch = view.epoch.as_ref().filter(|_| is_used);
            let has_started = epoch.is_some_and(|epoch| epoch.slot == status.slot);
            let (state, error) = match (standing.failure(queue), status.fault.clone().or(view.fault.clone())) {
                (Some(error), _) => ("failed", Some(error)),
                _ if queue.is_stopped => ("stopped", None),
                (_, Some(fault)) if is_used => ("retrying", Some(fault)),
                _ => (if has_started || !is_used { "running" } else { "starting" }, None),
            };
            let is_current = view.is_current
                && has_started
                && epoch.is_some_and(|own| own.trail.end.borrow().changed <= status.reached);
            let age = |time| jiff::Timestamp::now().duration_since(time).try_into().unwrap_or_default();
            let lag = if is_current { Some(Duration::ZERO) } else { status.as_of.map(age) };
            let subscription = |subscription: &Arc<Subscription>| {
                let (state, error) = match status.subscriptions.get(&subscription.id) {
                    Some(Condition::Stale(error)) => ("stale", Some(error.clone())),
                    Some(Condition::Stopped(error) | Condition::Unfit(error)) => ("stopped", Some(error.clone())),
                    _ if matches!(state, "stopped" | "failed") => ("waiting", None),
                    Some(Condition::Active) => ("active", None),
                    Some(Condition::Loading(fault)) => ("loading", fault.clone()),
                    None => ("waiting", None),
                };
                let counters = standing.counters(subscription.id);
                let (changes, lag) = (counters.changes.lock(), lag.filter(|_| state == "active"));
                let (rows_loaded, changes_per_second) = (counters.loaded.load(Relaxed), changes.per_second());
                let subscription = subscription.clone();
                SubscriptionReport {
                    subscription,
                    state,
                    error,
                    lag,
                    rows_loaded,
                    changes: changes.total,
                    changes_per_second,
                }
            };
            let transactions = standing.transactions.lock();
            Ok(QueueReport {
                queue: queue.clone(),
                state,
                error,
                source: epoch.map(|own| SourceReport {
                    server: standing.capture.server_name(),
                    slot: own.slot.clone(),
                    trail_bytes: own.trail.bytes(),
                }),
                position: has_started.then_some(status.reached),
                lag,
                transactions: transactions.total,
                transactions_per_second: transactions.per_second(),
                subscriptions: catalog.subscriptions_of(queue.id).map(subscription).collect(),
            })
        };
        catalog.queues().map(report).collect()
    }

    /// The oldest first.
    pub fn events(&self) -> Result<Vec<Event>> {
        self.shared.journal.events()
    }

    /// The oldest first, and whether there are more than it has room for.
    pub fn exceptions(&self) -> Result<(Vec<Kept>, bool)> {
        self.shared.journal.exceptions()
    }

    /// Returns how many there were up to that id.
    pub fn clear_exceptions(&self, last: i64) -> Result<usize> {
        self.shared.journal.clear_exceptions(last)
    }
}
