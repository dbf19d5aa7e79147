//! Loads: full refreshes, and those of single partitions. They run beside the applier, which goes on with the rest.
//!
//! A load is one transaction at the target. It replaces the rows with those of a snapshot (`moment`), applies the
//! changes that the snapshot could not see until it has reached the applier, and is then committed by the applier with
//! the position (`load`). So the table goes from its old rows straight to the queue's position, and a crash at any
//! point leaves only a load to do again.

mod feed;
mod job;
mod joining;
mod load;
mod moment;

use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, catch_panic};
use fedgate_catalog::{Id, Server};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

pub use job::{Job, changed, plan};
pub use load::Load;
pub use moment::{Moment, published};

use crate::host::Link;
use crate::journal::told;
use crate::standing::{Condition, Standing};
use crate::ties::Ties;

/// How many loads of one queue read at once.
pub const AT_ONCE: usize = 4;
/// How long a load that is ready keeps its locks and its connection at the target. The applier may be waiting for them.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether a queue's loads can leave its applier no connection to the server.
pub fn loads_fill_pool(server: &Server) -> bool {
    server.options.number("MAX_CONNECTIONS").is_some_and(|most: usize| most <= AT_ONCE)
}

pub struct Loads {
    standing: Arc<Standing>,
    entries: Vec<Entry>,
    ties: Arc<Ties>,
    turns: Arc<Semaphore>,
    news: Arc<Notify>,
}

struct Entry {
    job: Arc<Job>,
    state: Arc<Mutex<State>>,
    task: Option<AbortOnDropHandle<()>>,
    failures: u32,
    /// The last, while it is tried again.
    fault: Option<Error>,
    /// Whether the applier must stand still while it writes.
    is_exclusive: bool,
}

#[derive(Default)]
enum State {
    /// In its task, or with the applier.
    #[default]
    Running,
    Ended(Result<Box<Load>>),
    /// It was ready for too long.
    Expired,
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
            news: Arc::default(),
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
                    state: Arc::default(),
                    task: None,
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
        let (state, news, is_exclusive) = (Arc::<Mutex<State>>::default(), self.news.clone(), *is_exclusive);
        self.entries[index].state = state.clone();
        let running = async move {
            sleep(pause).await;
            let outcome = catch_panic(load).await.flatten();
            *state.lock() = State::Ended(outcome);
            news.notify_one();
            sleep(PATIENCE).await;
            let mut state = state.lock();
            if matches!(*state, State::Ended(Ok(_))) && !is_exclusive {
                *state = State::Expired;
            }
        };
        self.entries[index].task = Some(AbortOnDropHandle::new(tokio::spawn(running)));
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
            *entry.state.lock() = State::Failed(error, link.queue.starts);
        } else {
            (entry.failures, entry.fault) = (entry.failures + 1, Some(error));
            self.start(index, link);
        }
    }

    /// One that is ready. It first deals with those that have ended otherwise.
    pub fn take_ready(&mut self, link: &Link) -> Option<Box<Load>> {
        let mut ready = None;
        for index in 0..self.entries.len() {
            let entry = &mut self.entries[index];
            let mut state = entry.state.lock();
            match std::mem::take(&mut *state) {
                State::Ended(Ok(load)) if ready.is_none() => ready = Some(load),
                State::Ended(Err(error)) => {
                    drop(state);
                    self.failed(&self.entries[index].job.clone(), error, link);
                }
                State::Expired => {
                    drop(state);
                    entry.is_exclusive = true;
                    self.start(index, link);
                }
                State::Failed(_, starts) if starts != link.queue.starts => {
                    drop(state);
                    (entry.failures, entry.fault) = (0, None);
                    self.start(index, link);
                }
                other => *state = other,
            }
        }
        ready
    }

    /// Waits until one has ended.
    pub async fn changed(&self) {
        self.news.notified().await;
    }

    pub fn condition(&self, subscription: Id) -> Condition {
        let entry = self.entries.iter().find(|entry| entry.job.subscriptions().any(|own| own.id == subscription));
        match entry.map(|entry| entry.state.lock()).as_deref() {
            Some(State::Failed(error, _)) => Condition::Unfit(error.clone().about("its load has failed")),
            _ => Condition::Loading(entry.and_then(|entry| entry.fault.clone())),
        }
    }
}
