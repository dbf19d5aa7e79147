//! What a peer's load does so that it neither echoes nor undoes the work of the queues around it.
//!
//! Without versions, a row that only one side has may be one to load or to remove, or one whose change at the target is
//! still on its way to the source. Only waiting for the other queues tells which.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{EditKind, Error, Result, Row};
use fedgate_catalog::Subscription;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::job::{Job, Work, again, changed};
use super::published;
use crate::host::Link;
use crate::peers;
use crate::position::PositionTable;
use crate::replay::Replay;
use crate::route::Route;
use crate::standing::{Condition, Standing};
use crate::target::Writing;
use crate::wait::require_running;

/// How long a load waits for another queue, which may be waiting for that load's locks.
const PATIENCE: Duration = Duration::from_secs(10);

/// Another peer that writes a subscription's source or its target.
struct Fellow {
    subscription: Arc<Subscription>,
    standing: Arc<Standing>,
    writes_source: bool,
}

impl Fellow {
    /// There are none for a subscription that is no peer, or has versions.
    fn all(own: &Subscription, link: &Link, standing: &Standing) -> Result<Vec<Self>> {
        let (mut fellows, needs_any) = (Vec::new(), own.peering.is_peer && !own.is_versioned());
        for other in
            link.catalog.subscriptions().filter(|other| needs_any && other.peering.is_peer && other.id != own.id)
        {
            let (queue, target) = (link.catalog.queue_by_id(other.queue)?, &other.tables.target);
            let writes_source = own.peering.muted.contains(&queue.token) && *target == own.tables.source;
            if writes_source || (queue.target, target) == (link.queue.target, &own.tables.target) {
                let (subscription, standing) = (other.clone(), standing.shared.standing(queue)?);
                fellows.push(Self { subscription, standing, writes_source });
            }
        }
        Ok(fellows)
    }

    fn condition(&self) -> Result<Option<Condition>> {
        let queue = self.standing.shared.catalog.borrow().queue_by_id(self.subscription.queue)?.clone();
        require_running(&queue, &self.standing).map_err(|error| error.about("a peer's changes must arrive first"))?;
        Ok(self.standing.status.borrow().subscriptions.get(&self.subscription.id).cloned())
    }

    /// Returns once its own load has ended, in whatever way.
    async fn loaded(&self) -> Result<()> {
        let mut statuses = self.standing.status.subscribe();
        while matches!(self.condition()?, None | Some(Condition::Loading(_))) {
            statuses.changed().await.map_err(Error::internal)?;
        }
        Ok(())
    }

    /// Returns once its target has what its source has now.
    async fn drained(&self) -> Result<()> {
        self.condition()?;
        let draining = async {
            let (head, mut statuses) = (self.standing.capture.renewed().await?.head, self.standing.status.subscribe());
            statuses.wait_for(|status| status.reached >= head).await.map(drop).map_err(Error::internal)
        };
        let name = &self.subscription.name;
        timeout(PATIENCE, draining).await.map_err(|_| again(&format!("subscription \"{name}\" does not keep up")))?
    }
}

/// Comes before the job's snapshot. Returns for each task its source's node, if that keeps versions.
pub async fn prepare(job: &Job, link: &Link, standing: &Standing) -> Result<Vec<Option<String>>> {
    let mut nodes = Vec::new();
    for task in &job.0 {
        let own = &task.subscription;
        let keeping = async {
            let table = task.table(&standing.capture.view.borrow().tables)?;
            peers::keep_versions(link, &Route::bind(link, own, &table, |_| task.work == Work::Refresh).await?).await
        };
        nodes.push(if own.is_versioned() { Some(keeping.await?) } else { None });
        // Loads that could undo each other take turns.
        for fellow in Fellow::all(own, link, standing)?.iter().filter(|_| task.work == Work::Refresh) {
            let other = &fellow.subscription;
            if (other.queue, other.id) < (own.queue, own.id) && job.subscriptions().all(|own| own != other) {
                fellow.loaded().await?;
            }
            fellow.drained().await?;
        }
    }
    // All who must not pass the queue's writes on have to be able to tell them.
    let own = [PositionTable::name(&*link.host, &link.catalog, &link.queue)?];
    for listener in link.catalog.subscriptions().filter(|other| other.peering.muted.contains(&link.queue.token)) {
        let standing = standing.shared.standing(link.catalog.queue_by_id(listener.queue)?)?;
        published(&standing.capture, |tables| peers::surveyed(tables, &own)).await?;
    }
    Ok(nodes)
}

/// Comes just before the snapshot, for the peers whose rows the job replaces. It keeps their other writers out from now
/// on, and returns once the source has all that those have written, which would otherwise be lost at the target alone.
pub async fn hold_writers(job: &Job, link: &Link, standing: &Standing) -> Result<Option<Writing>> {
    let replaced = job.0.iter().filter(|task| task.work == Work::Refresh).map(|task| &task.subscription);
    let replaced = Vec::from_iter(replaced.filter(|own| own.peering.is_peer && !own.merges()));
    if replaced.is_empty() {
        return Ok(None);
    }
    let writing = Writing::begin(link, &job.role()).await?;
    for own in &replaced {
        writing.lease.lock(own.tables.target.clone()).await?;
    }
    for own in replaced {
        for fellow in Fellow::all(own, link, standing)?.iter().filter(|fellow| fellow.writes_source) {
            fellow.drained().await?;
        }
    }
    Ok(Some(writing))
}

/// Picks from a snapshot's rows those that the target is to get.
pub struct Sieve {
    link: Link,
    standing: Arc<Standing>,
    /// It gives the echoes that the snapshot lacks, and these are their keys.
    echoes: Replay,
    overtaken: HashSet<Row>,
}

impl Sieve {
    pub fn new(link: &Link, standing: &Arc<Standing>, echoes: Replay) -> Self {
        Self { link: link.clone(), standing: standing.clone(), echoes, overtaken: HashSet::new() }
    }

    /// It looks in a transaction of its own, so that the rows that are equal do not stay locked.
    pub async fn sift(&mut self, route: &Route, rows: Vec<Row>) -> Result<Vec<Row>> {
        let fetch =
            route.edit(EditKind::Fetch, 0..route.columns.len(), rows.iter().map(|row| route.key_of(row)).collect());
        let looking = Writing::begin(&self.link, &format!("look {}", route.subscription.id)).await?;
        let stored = looking.lease.fetch(vec![fetch]).await?.concat();
        looking.commit().await?;
        let differs =
            |(row, stored): (Row, Option<Row>)| stored.is_none_or(|own| !route.agree(&row, &own)).then_some(row);
        let mut rows = Vec::from_iter(rows.into_iter().zip(stored).filter_map(differs));
        if !rows.is_empty() {
            for fellow in Fellow::all(&route.subscription, &self.link, &self.standing)? {
                fellow.drained().await?;
            }
            self.follow().await?;
            rows.retain(|row| !self.overtaken.contains(&route.key_of(row)));
        }
        Ok(rows)
    }

    async fn follow(&mut self) -> Result<()> {
        let view = self.standing.capture.renewed().await?;
        let mut ends = view.epoch.ok_or_else(changed)?.trail.end.subscribe();
        ends.wait_for(|end| end.position >= view.head).await.map_err(Error::internal)?;
        let note = |key: &Row| _ = self.overtaken.insert(key.clone());
        if block_in_place(|| self.echoes.keys(view.head, note))? { Ok(()) } else { Err(changed()) }
    }
}
