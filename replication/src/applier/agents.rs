//! APPLY_AGENTS: a batch as several transactions at the target, side by side.
//!
//! No agent commits before all have written, and the first, which moves the position, commits last. So the usual
//! failure leaves nothing, and any other leaves agents' rows that say what is done. Whatever fails is then left to one
//! agent, which finds the cause.

use std::pin::pin;
use std::time::Duration;

use fedgate_api::{Error, Result, SqlState, failpoint};
use futures::future::{join_all, try_join_all};
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

use super::Applier;
use crate::journal::told;
use crate::position;
use crate::replay::Share;
use crate::target::Writing;

/// An agent may wait for a lock of another, which waits for it to be done. The target cannot see that cycle. So once
/// the first is done, the rest get this time, and up to so many times as long as that one took.
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_TIMES: usize = 32;

/// After a failure one agent goes on alone for a time, which doubles with each.
#[derive(Default)]
pub struct Rest {
    until: Option<Instant>,
    failures: u32,
}

impl Applier<'_> {
    /// Gives each agent its row, and no others.
    pub(super) async fn enlist(&mut self) -> Result<()> {
        let (agents, position) = (self.link.queue.agents(), &self.position);
        if position.agents.len() + 1 != agents {
            let writing = Writing::begin(&self.link, position::ROLE).await?;
            let fence = self.table.advance(position, position.trx_id, None, 1)?;
            writing.run(fence.into_iter().chain(self.table.enlist(position, agents)?).collect()).await?;
            writing.commit().await?;
            self.position.agents = vec![position.trx_id; agents - 1];
        }
        Ok(())
    }

    /// How many may share the next batch.
    pub(super) fn free_agents(&mut self) -> usize {
        let is_free = self.rest.until.is_none_or(|until| until < Instant::now()) && self.replay.done().is_empty();
        if is_free { self.position.agents.len() + 1 } else { 1 }
    }

    /// Returns whether the batch is in the target. If not, it is to be read again.
    pub(super) async fn spread(&mut self, shares: Vec<Share>, until: u64) -> Result<bool> {
        match self.apply(shares, until).await {
            Ok(()) => self.rest.failures = 0,
            Err(error) if is_interruption(&error) => return Err(error),
            Err(error) => {
                let pause = PATIENCE * (4 << self.rest.failures.min(7));
                let message = format!("One agent goes on alone for {} s: {}", pause.as_secs(), told(&error));
                self.standing.record(None, "fault", &message);
                self.rest = Rest { until: Some(Instant::now() + pause), failures: self.rest.failures + 1 };
                self.replay.rewind();
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn apply(&mut self, shares: Vec<Share>, until: u64) -> Result<()> {
        let (reached, began, first_done) = (self.replay.position(), Instant::now(), SetOnce::new());
        let (busy, largest) = (shares.len(), shares.iter().map(|own| own.size).max().unwrap_or(0));
        let (link, table, position, standing, first_done) =
            (&self.link, &self.table, &self.position, self.standing, &first_done);
        let write = |(agent, Share { work, size, done }): (usize, Share)| async move {
            let first = match agent {
                0 => table.advance(position, reached, None, busy)?,
                _ => vec![table.record(position, agent, reached, done.clone())?],
            };
            let writing = Writing::begin(link, &position::role(agent)).await?;
            work.run(first, &writing, standing).await?;
            drop(first_done.set(began.elapsed() * (2 * largest / size).min(MOST_TIMES) as u32));
            Ok::<_, Error>((agent, writing, done))
        };
        let writing = async {
            tokio::select! {
                written = try_join_all(shares.into_iter().enumerate().map(write)) => written,
                () = async { sleep(PATIENCE + *first_done.wait().await).await } => Err(stuck()),
            }
        };
        let mut written = tokio::join!(biased; writing, async { self.replay.look_ahead(until) }).0?;
        failpoint("batch_written");
        let commit = |(agent, writing, done): (usize, Writing, _)| async move {
            writing.commit().await.inspect(|()| failpoint("agent_committed")).map(|()| (agent, done))
        };
        // A deferred constraint can make a commit wait for the first agent, which then has to give way.
        let (mut commits, mut refusal) = (pin!(join_all(written.split_off(1).into_iter().map(commit))), None);
        let outcomes = match timeout(PATIENCE + 2 * began.elapsed(), &mut commits).await {
            Ok(outcomes) => outcomes,
            Err(_) => {
                (written, refusal) = (Vec::new(), Some(stuck()));
                commits.await
            }
        };
        for outcome in outcomes {
            match outcome {
                Ok((agent, done)) => {
                    self.position.agents[agent - 1] = reached;
                    self.replay.done().extend::<Vec<u64>>(done);
                }
                // One whose outcome may be unknown comes before any other.
                Err(error) => refusal = refusal.filter(is_interruption).or(Some(error)),
            }
        }
        refusal.map_or(Ok(()), Err)?;
        try_join_all(written.into_iter().map(commit)).await?;
        failpoint("batch_committed");
        self.moved(reached, None)
    }
}

/// Whether one agent alone would have met it too.
fn is_interruption(error: &Error) -> bool {
    error.state.is_passing() && !crate::is_contention(error)
}

fn stuck() -> Error {
    Error::new(SqlState::DEADLOCK, "the agents seem to wait for each other")
        .with_detail("A trigger or a constraint at the target may lock the same rows for different changes.")
}
