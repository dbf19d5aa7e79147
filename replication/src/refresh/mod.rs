//! Loads: full refreshes, and those of single partitions. They run beside the applier, which goes on with the rest.
//!
//! A load is one transaction at the target. It replaces the rows with those of a snapshot (`moment`), applies the
//! changes that the snapshot could not see until it has reached the applier, and is then committed by the applier with
//! the position (`load`). So the table goes from its old rows straight to the queue's position, and a crash at any point
//! leaves only a load to do again.

mod job;
mod load;
mod moment;

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use fedgate_api::{Error, Result};
use fedgate_catalog::Id;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use job::{Job, plan};
pub use load::Load;
pub use moment::Moment;

use crate::host::Link;
use crate::journal::told;
use crate::standing::{Condition, Standing};
use crate::ties::Ties;

/// How many loads of one queue read at once.
pub const AT_ONCE: usize = 4;
/// How long a load that is ready keeps its locks while the applier is in a batch. The batch may be waiting for them.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Loads {
    standing: Arc<Standing>,
    entries: Vec<Entry>,
    ties: Arc<Ties>,
    turns: Arc<Semaphore>,
}

struct Entry {
    job: Arc<Job>,
    state: State,
    failures: u32,
    /// The last, while it is tried again.
    fault: Option<Error>,
    /// Whether the applier must stand still while it writes.
    is_exclusive: bool,
}

enum State {
    Running(AbortOnDropHandle<Result<Box<Load>>>),
    Ready(Box<Load>, Instant),
    /// With the applier, or about to start.
    Away,
    /// Until the queue's [starts](fedgate_catalog::Queue::starts) are more than these.
    Failed(Error, u32),
}

impl Loads {
    pub fn new(standing: &Arc<Standing>) -> Self {
        Self {
            standing: standing.clone(),
            entries: Vec::new(),
            ties: Arc::default(),
            turns: Arc::new(Semaphore::new(AT_ONCE)),
        }
    }

    /// Ends those that are not among the jobs.
    pub fn keep(&mut self, jobs: &[Job]) {
        self.entries.retain(|entry| jobs.contains(&entry.job));
    }

    pub fn run(&mut self, jobs: Vec<Job>, ties: &Arc<Ties>, link: &Link) {
        self.keep(&jobs);
        self.ties = ties.clone();
        for job in jobs {
            if self.entries.iter().all(|entry| *entry.job != job) {
                let is_exclusive = job.needs_target_alone(link, ties);
                self.entries.push(Entry {
                    job: Arc::new(job),
                    state: State::Away,
                    failures: 0,
                    fault: None,
                    is_exclusive,
                });
                self.start(self.entries.len() - 1, link);
            }
        }
    }

    fn start(&mut self, index: usize, link: &Link) {
        let Entry { job, failures, is_exclusive, .. } = &self.entries[index];
        let pause = failures.checked_sub(1).map_or(Duration::ZERO, crate::backoff);
        let load = Load::prepare(
            job.clone(),
            link.clone(),
            self.standing.clone(),
            self.ties.clone(),
            self.turns.clone(),
            *is_exclusive,
        );
        let running = async move {
            sleep(pause).await;
            load.await
        };
        self.entries[index].state = State::Running(AbortOnDropHandle::new(tokio::spawn(running.in_current_span())));
    }

    /// The rows that a partition refers to can vanish after its snapshot, so its load gets a second try in any case.
    pub fn failed(&mut self, job: &Arc<Job>, error: Error, link: &Link) {
        let Some(index) = self.entries.iter().position(|entry| Arc::ptr_eq(&entry.job, job)) else { return };
        let entry = &mut self.entries[index];
        let is_final = !error.state.is_passing() && (entry.failures > 0 || !job.is_partial());
        let is_news = is_final || entry.fault.as_ref().is_none_or(|known| known.state != error.state);
        let (kind, verb) =
            if is_final { ("stopped", "has failed") } else { ("fault", "is interrupted, and will start again") };
        for name in job
            .subscriptions()
            .map(|own| &own.name)
            .filter(|_| is_news && job.is_defined_in(&self.standing.shared.catalog.borrow()))
        {
            self.standing.record(Some(name), kind, &format!("The load {verb}: {}", told(&error)));
        }
        if is_final {
            entry.state = State::Failed(error, link.queue.starts);
        } else {
            (entry.failures, entry.fault) = (entry.failures + 1, Some(error));
            self.start(index, link);
        }
    }

    /// It also starts again those that failed before the queue was last started.
    pub fn take_ready(&mut self, link: &Link) -> Option<Box<Load>> {
        for index in 0..self.entries.len() {
            if matches!(self.entries[index].state, State::Failed(_, starts) if starts != link.queue.starts) {
                (self.entries[index].failures, self.entries[index].fault) = (0, None);
                self.start(index, link);
            }
        }
        let entry = self.entries.iter_mut().find(|entry| matches!(entry.state, State::Ready(..)))?;
        if let State::Ready(load, _) = std::mem::replace(&mut entry.state, State::Away) { Some(load) } else { None }
    }

    /// Waits until one is ready or has failed.
    pub async fn changed(&mut self, link: &Link) {
        let (index, outcome) = std::future::poll_fn(|context| {
            let ended = self.entries.iter_mut().enumerate().find_map(|(index, entry)| match &mut entry.state {
                State::Running(task) => match Pin::new(task).poll(context) {
                    Poll::Ready(outcome) => Some((index, outcome)),
                    Poll::Pending => None,
                },
                _ => None,
            });
            ended.map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        match outcome.unwrap_or_else(|_| Err(Error::panicked())) {
            Ok(load) => self.entries[index].state = State::Ready(load, Instant::now()),
            Err(error) => self.failed(&self.entries[index].job.clone(), error, link),
        }
    }

    /// For the time of a batch. It never ends.
    pub async fn give_way(&mut self, link: &Link) {
        loop {
            let holding = |(index, entry): (usize, &Entry)| match entry.state {
                State::Ready(_, since) if !entry.is_exclusive => Some((since + PATIENCE, index)),
                _ => None,
            };
            let Some((deadline, index)) = self.entries.iter().enumerate().filter_map(holding).min() else {
                self.changed(link).await;
                continue;
            };
            sleep_until(deadline).await;
            self.entries[index].is_exclusive = true;
            self.start(index, link);
        }
    }

    pub fn condition(&self, subscription: Id) -> Condition {
        match self.entries.iter().find(|entry| entry.job.subscriptions().any(|own| own.id == subscription)) {
            Some(Entry { state: State::Failed(error, _), .. }) => {
                Condition::Stopped(error.clone().about("its load has failed"))
            }
            entry => Condition::Loading(entry.and_then(|entry| entry.fault.clone())),
        }
    }
}
