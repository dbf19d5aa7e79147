//! A piece of a batch, as far as it can be prepared without the target.

use std::sync::Arc;

use fedgate_api::Result;

use super::follow::Found;
use super::{Entry, Lane, Piece, Script, Way, share};
use crate::conflict::{self, Exception};
use crate::standing::Standing;
use crate::target::{Step, Writing};

/// What an entry takes in memory beside its rows, with its share of the steps that it will become.
const OVERHEAD: usize = 300;

pub struct Work {
    steps: Vec<Step>,
    changes: Changes,
    skipped: Vec<Exception>,
}

/// Those that become steps only once the target's rows are known, or it is known which agent takes them.
pub struct Changes {
    pub lanes: Arc<[Lane]>,
    pub way: Way,
    /// Whether each is compared with the target's row, even where a conflict would show without that.
    pub checks_all: bool,
    pub entries: Vec<Entry>,
}

/// One agent's part of a batch.
pub struct Share {
    pub work: Work,
    /// How many changes it has, and the positions of their transactions.
    pub size: usize,
    pub done: Vec<u64>,
}

/// Work that is being gathered.
pub(super) struct Draft {
    /// Unless the changes are kept as they are.
    script: Option<Script>,
    work: Work,
    agents: usize,
    weight: usize,
}

impl Draft {
    pub fn new(lanes: &Arc<[Lane]>, way: Way, agents: usize) -> Self {
        let changes = Changes { lanes: lanes.clone(), way, checks_all: way == Way::InOrder, entries: Vec::new() };
        let keeps = agents > 1 || (0..lanes.len()).any(|lane| changes.is_checked(lane));
        let script = (!keeps).then(|| Script::new(lanes.len(), way));
        Self { script, work: Work { steps: Vec::new(), changes, skipped: Vec::new() }, agents, weight: 0 }
    }

    pub fn weight(&self) -> usize {
        self.weight + self.script.as_ref().map_or(0, |script| script.weight)
    }

    pub fn add(&mut self, found: Found) {
        match (found, &mut self.script) {
            (Found::Entry(entry), Some(script)) => script.add(&self.work.changes.lanes, entry),
            (Found::Entry(entry), None) => {
                self.weight += OVERHEAD + 2 * entry.change.bytes() + entry.old.as_ref().map_or(0, |old| old.0.len());
                self.work.changes.entries.push(entry);
            }
            (Found::Skipped(exception), _) => {
                self.weight += exception.bytes();
                self.work.skipped.push(exception);
            }
        }
    }

    pub fn finish(mut self, is_last: bool) -> Piece {
        let Work { steps, changes, skipped } = &mut self.work;
        *steps = self.script.map(|script| script.finish(&changes.lanes)).unwrap_or_default();
        let may_share = self.agents > 1 && is_last && skipped.is_empty();
        let share = |changes: Changes| {
            let (size, mut done) =
                (changes.entries.len(), Vec::from_iter(changes.entries.iter().map(|own| own.origin.stamp.position)));
            done.dedup();
            Share { work: Work { steps: Vec::new(), changes, skipped: Vec::new() }.scripted(), size, done }
        };
        match may_share.then(|| share::split(changes, self.agents)).flatten() {
            Some(shares) => Piece::Shares(shares.into_iter().map(share).collect()),
            None => Piece::Work(self.work.scripted(), is_last),
        }
    }
}

impl Work {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.changes.entries.is_empty() && self.skipped.is_empty()
    }

    /// Whether it may call a procedure.
    pub fn may_call(&self) -> bool {
        self.changes.lanes.iter().any(|lane| lane.route.calls())
    }

    /// With steps for its changes, unless one of them needs the target's row.
    fn scripted(mut self) -> Self {
        let Self { steps, changes, .. } = &mut self;
        if !changes.entries.iter().any(|entry| changes.is_checked(entry.lane)) {
            let mut script = Script::new(changes.lanes.len(), changes.way);
            std::mem::take(&mut changes.entries).into_iter().for_each(|entry| script.add(&changes.lanes, entry));
            steps.extend(script.finish(&changes.lanes));
        }
        self
    }

    /// The steps that come `first` share its round trip.
    pub async fn run(self, mut first: Vec<Step>, writing: &Writing, standing: &Standing) -> Result<()> {
        first.extend(self.steps);
        conflict::apply(self.changes, first, writing, standing).await?;
        standing.keep(&self.skipped)
    }
}

impl Changes {
    /// Whether the lane's changes are compared with the target's rows.
    pub fn is_checked(&self, lane: usize) -> bool {
        let route = &self.lanes[lane].route;
        let needs_rows = self.checks_all || route.table.has_old_rows || !matches!(route.rule, conflict::Rule::Stop);
        needs_rows && !route.key.is_empty() && route.handler.is_none()
    }

    pub fn with(&self, entries: Vec<Entry>) -> Self {
        Self { lanes: self.lanes.clone(), entries, ..*self }
    }
}
