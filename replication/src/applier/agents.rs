//! APPLY_AGENTS: a batch as several transactions at the target, side by side.
//!
//! Transactions that depend on each other go to the same agent, in their order. No agent commits before all have
//! written, and the first, which moves the position, commits last. So the usual failure leaves nothing, and any other
//! leaves agents' rows that say what is done. Whatever fails is then left to one agent, which finds the cause.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::time::Duration;

use fedgate_api::{Error, Result, SqlState, failpoint};
use futures::future::{join_all, try_join_all};
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

use super::Applier;
use crate::journal::told;
use crate::position;
use crate::replay::{Change, Changes, Entry, Way, Work};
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

    /// Takes the changes of a complete batch, if more than one agent can have some.
    pub(super) fn shares(&mut self, work: &mut Work) -> Option<Vec<Changes>> {
        let is_free = self.rest.until.is_none_or(|until| until < Instant::now()) && self.replay.done().is_empty();
        let changes = work.changes().filter(|own| own.way == Way::Merged && is_free && !own.calls())?;
        let agents = assign(changes, self.position.agents.len() + 1)?;
        let mut shares = Vec::from_iter((0..=*agents.iter().max()?).map(|_| changes.with(Vec::new())));
        std::mem::take(&mut changes.entries)
            .into_iter()
            .zip(agents)
            .for_each(|(entry, agent)| shares[agent].entries.push(entry));
        Some(shares)
    }

    /// Returns whether the batch is in the target. If not, it is to be read again.
    pub(super) async fn spread(&mut self, shares: Vec<Changes>, until: u64) -> Result<bool> {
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

    async fn apply(&mut self, shares: Vec<Changes>, until: u64) -> Result<()> {
        let (reached, began, first_done) = (self.replay.position(), Instant::now(), SetOnce::new());
        let (busy, largest) = (shares.len(), shares.iter().map(|own| own.entries.len()).max().unwrap_or(0));
        let (link, table, position, standing, first_done) =
            (&self.link, &self.table, &self.position, self.standing, &first_done);
        let write = |(agent, share): (usize, Changes)| async move {
            let (size, mut done) = (share.entries.len(), Vec::from_iter(share.entries.iter().map(transaction)));
            done.dedup();
            let first = match agent {
                0 => table.advance(position, reached, None, busy)?,
                _ => vec![table.record(position, agent, reached, done.clone())?],
            };
            let writing = Writing::begin(link, &position::role(agent)).await?;
            crate::conflict::apply(share, first, &writing, standing).await?;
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

fn transaction(entry: &Entry) -> u64 {
    entry.origin.stamp.position
}

/// For each entry its agent, numbered without gaps. `None` if one would have them all.
fn assign(Changes { lanes, entries, .. }: &Changes, agents: usize) -> Option<Vec<usize>> {
    if agents == 1 || entries.iter().any(|entry| matches!(entry.change, Change::Clear(_))) {
        return None;
    }
    // Inserts cannot take a value from each other.
    let frees = entries.iter().filter(|entry| !matches!(entry.change, Change::Insert { .. }));
    let mut is_serial = vec![false; lanes.len()];
    frees.for_each(|Entry { lane, .. }| {
        is_serial[*lane] = lanes[*lane].has_other_keys || lanes[*lane].route.key.is_empty()
    });
    let is_table_serial =
        |lane: usize| (0..lanes.len()).any(|own| is_serial[own] && lanes[own].route.target == lanes[lane].route.target);
    let (is_serial, hasher) = (Vec::from_iter((0..lanes.len()).map(is_table_serial)), RandomState::new());
    let transactions = Vec::from_iter(entries.chunk_by(|a, b| transaction(a) == transaction(b)));
    let (mut groups, mut users) = (Groups(Vec::from_iter(0..transactions.len())), HashMap::new());
    for (index, entry) in
        transactions.iter().enumerate().flat_map(|(index, own)| own.iter().map(move |entry| (index, entry)))
    {
        let (lane, mut uses) =
            (&lanes[entry.lane], |hash: u64| groups.join(index, *users.entry(hash).or_insert(index)));
        let table = (&lane.route.target.schema, &lane.route.target.name);
        match () {
            // Any row may be the one that another refers to.
            () if lane.rules.is_tied => uses(0),
            () if is_serial[entry.lane] => uses(hasher.hash_one(table)),
            () if lane.route.key.is_empty() => {}
            () => entry.change.keys().for_each(|key| uses(hasher.hash_one((table, key)))),
        }
    }
    let mut sizes = vec![0; transactions.len()];
    transactions.iter().enumerate().for_each(|(index, own)| sizes[groups.find(index)] += own.len());
    let mut leaders = Vec::from_iter((0..sizes.len()).filter(|index| sizes[*index] > 0));
    leaders.sort_by_key(|leader| std::cmp::Reverse(sizes[*leader]));
    let (mut loads, mut chosen) = (vec![0; agents], vec![0; sizes.len()]);
    for leader in &leaders {
        chosen[*leader] = (0..agents).min_by_key(|agent| loads[*agent])?;
        loads[chosen[*leader]] += sizes[*leader];
    }
    let each = transactions
        .iter()
        .enumerate()
        .flat_map(|(index, own)| std::iter::repeat_n(chosen[groups.find(index)], own.len()));
    (leaders.len() > 1).then(|| each.collect())
}

/// For each transaction an earlier one of its group, or else itself.
struct Groups(Vec<usize>);

impl Groups {
    fn find(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }
}
