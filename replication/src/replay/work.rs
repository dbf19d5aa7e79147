//! A piece of a batch, as far as it can be prepared without the target.

use std::sync::Arc;

use fedgate_api::Result;

use super::follow::Found;
use super::{Entry, Lane, Script, Way};
use crate::conflict::{self, Exception};
use crate::standing::Standing;
use crate::target::{Step, Writing};

/// What an entry takes in memory beside its rows, with its share of the steps that it will become.
const OVERHEAD: usize = 500;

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

/// One that is being gathered.
pub(super) struct Draft {
    /// Unless the changes are kept as they are.
    script: Option<Script>,
    work: Work,
    weight: usize,
}

impl Draft {
    pub fn new(lanes: &Arc<[Lane]>, way: Way, is_shared: bool) -> Self {
        let changes = Changes { lanes: lanes.clone(), way, checks_all: way == Way::InOrder, entries: Vec::new() };
        let keeps = is_shared || (0..lanes.len()).any(|lane| changes.is_checked(lane));
        let script = (!keeps).then(|| Script::new(lanes.len(), way));
        Self { script, work: Work { steps: Vec::new(), changes, skipped: Vec::new() }, weight: 0 }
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

    pub fn finish(self) -> Work {
        Work {
            steps: self.script.map(|script| script.finish(&self.work.changes.lanes)).unwrap_or_default(),
            ..self.work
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

    /// Its changes, if those are all that it has.
    pub fn changes(&mut self) -> Option<&mut Changes> {
        (self.steps.is_empty() && self.skipped.is_empty()).then_some(&mut self.changes)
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

    /// Whether a procedure gets any. There is no telling what that does, or depends on.
    pub fn calls(&self) -> bool {
        self.entries.iter().any(|entry| self.lanes[entry.lane].route.calls())
    }

    pub fn with(&self, entries: Vec<Entry>) -> Self {
        Self { lanes: self.lanes.clone(), entries, ..*self }
    }
}
