//! Which loads the replicas call for.

use std::sync::Arc;

use fedgate_api::{Bound, Error, Result, SourceTable, SqlState, TableName};
use fedgate_catalog::{Snapshot, Subscription};

use super::loads_fill_pool;
use crate::capture::Tables;
use crate::host::Link;
use crate::position::Replicas;
use crate::replica::{Pending, State};
use crate::ties::Ties;

/// What one transaction loads, parents first. A load goes on for as long as the same job is planned.
#[derive(PartialEq)]
pub struct Job(pub Vec<Task>);

#[derive(PartialEq)]
pub struct Task {
    pub subscription: Arc<Subscription>,
    pub kept: Vec<String>,
    pub work: Work,
}

#[derive(PartialEq)]
pub enum Work {
    Refresh,
    /// The target has its rows already.
    Start,
    /// With the table as the replica has it, but for its parts.
    Parts(Box<SourceTable>, Vec<Pending>),
}

pub fn plan(subscriptions: &[Arc<Subscription>], replicas: &Replicas, tables: &Tables, ties: &Ties) -> Vec<Job> {
    let task = |subscription: &Arc<Subscription>| {
        let replica = &replicas[&subscription.id];
        let now = tables.fit(&subscription.tables.source)?;
        let work = match &replica.state {
            State::Due { loads: true } => Work::Refresh,
            State::Due { loads: false } => Work::Start,
            State::Flowing(layout) if !layout.pending.is_empty() => {
                Work::Parts(Box::new(layout.table.with_parts(Vec::new())), layout.pending.clone())
            }
            _ => return None,
        };
        // Only the detached ones, so that a new partition does not make it another job.
        let is_gone =
            |kept: &&String| !now.parts.iter().any(|part| matches!(&part.bound, Bound::Where(own, _) if own == *kept));
        Some(Task {
            subscription: subscription.clone(),
            kept: replica.kept.iter().filter(is_gone).cloned().collect(),
            work,
        })
    };
    let mut groups: Vec<Vec<Task>> = Vec::new();
    for task in subscriptions.iter().filter_map(task) {
        let is_tied = |other: &Task| {
            other.work == task.work && task.work == Work::Refresh && ties.bind(other.target(), task.target())
        };
        let tied = Vec::from_iter(groups.extract_if(.., |group| group.iter().any(is_tied)).flatten());
        groups.push(tied.into_iter().chain([task]).collect());
    }
    groups.into_iter().map(|group| Job(ties.sort(group, Task::target))).collect()
}

impl Task {
    fn target(&self) -> &TableName {
        &self.subscription.tables.target
    }

    /// The table with the parts that it is to read.
    pub fn table(&self, tables: &Tables) -> Result<SourceTable> {
        let now = tables.fit(&self.subscription.tables.source).ok_or_else(changed)?;
        match &self.work {
            Work::Parts(table, pending) => {
                let parts = Vec::from_iter(pending.iter().map(|own| own.part.clone()));
                let is_same = now.columns == table.columns && parts.iter().all(|part| now.parts.contains(part));
                is_same.then(|| now.with_parts(parts)).ok_or_else(changed)
            }
            Work::Refresh | Work::Start => Ok(now.clone()),
        }
    }
}

/// After this the load starts anew.
pub fn again(cause: &str) -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, cause)
}

pub fn changed() -> Error {
    again("the source table changed its layout meanwhile")
}

impl Job {
    pub fn subscriptions(&self) -> impl Iterator<Item = &Arc<Subscription>> {
        self.0.iter().map(|task| &task.subscription)
    }

    /// That of its transactions at the target.
    pub fn role(&self) -> String {
        format!("load {}", self.subscriptions().map(|own| own.id).min().unwrap_or_default())
    }

    pub fn is_partial(&self) -> bool {
        self.0.iter().any(|task| matches!(task.work, Work::Parts(..)))
    }

    pub fn is_defined_in(&self, catalog: &Snapshot) -> bool {
        self.subscriptions().all(|own| catalog.subscription(&own.name).is_ok_and(|now| now == own))
    }

    /// Whether the applier is sure to wait for it, or likely to.
    pub fn needs_target_alone(&self, link: &Link, ties: &Ties) -> bool {
        let has_no_room = link.target_wrapper().is_ok_and(|wrapper| wrapper.readers_block_commits())
            || link.catalog.server_by_id(link.queue.target).is_ok_and(|own| loads_fill_pool(own));
        let mut others = link
            .catalog
            .subscriptions_of(link.queue.id)
            .filter(|other| self.subscriptions().all(|own| own.id != other.id));
        let meets = |other: &Arc<Subscription>| {
            let mut refreshed = self.0.iter().filter(|task| task.work == Work::Refresh).map(Task::target);
            refreshed.any(|own| *own == other.tables.target || ties.bind(own, &other.tables.target))
        };
        has_no_room || others.any(meets)
    }
}
