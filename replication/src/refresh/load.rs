//! One load, from its snapshot to the applier.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fedgate_api::types::{BatchBuilder, Zone};
use fedgate_api::{
    Action, Bound, Chunk, CopyOptions, EditKind, Error, Field, Layout as ChunkLayout, LoadMode, Result, Row, Savepoint,
    SourceTable, SqlState, TableName, WriteRequest, failpoint,
};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Moment;
use super::feed::Feed;
use super::job::{Job, Task, Work, again, changed};
use super::joining::{self, Sieve};
use crate::CursorLoad;
use crate::capture::Tables;
use crate::host::Link;
use crate::peers;
use crate::position::{self, PositionTable, Replicas};
use crate::replay::{Lane, Piece, Replay};
use crate::replica::{Layout, State};
use crate::route::Route;
use crate::standing::Standing;
use crate::target::{Expectation, Step, Writing};
use crate::ties::Ties;

/// A load that has caught up within this time is near enough for the applier to wait for the rest.
const NEAR: Duration = Duration::from_millis(50);

/// How long it keeps its locks at the source while it can only wait for the applier.
const LOCKED_IDLE: Duration = Duration::from_secs(60);

pub struct Load {
    pub job: Arc<Job>,
    link: Link,
    standing: Arc<Standing>,
    ties: Arc<Ties>,
    table: PositionTable,
    moment: Moment,
    /// For each task, as is the next: the source's node, if it keeps versions.
    routes: Vec<Arc<Route>>,
    nodes: Vec<Option<String>>,
    replay: Replay,
    /// Its transaction while that only keeps writers out, and once the snapshot's rows are in it.
    holding: Option<Writing>,
    writing: Option<Writing>,
    began: Instant,
    _turn: OwnedSemaphorePermit,
}

impl Load {
    /// Returns when only the applier can take it further. One that `is_exclusive` has then not written yet.
    pub async fn prepare(
        job: Arc<Job>,
        link: Link,
        standing: Arc<Standing>,
        ties: Arc<Ties>,
        turns: Arc<Semaphore>,
        is_exclusive: bool,
    ) -> Result<Box<Self>> {
        let (capture, began) = (&standing.capture, Instant::now());
        let (table, nodes) = (PositionTable::open(&link).await?, joining::prepare(&job, &link, &standing).await?);
        let companions =
            Vec::from_iter(job.subscriptions().flat_map(|own| peers::companions(&*link.host, &link.catalog, own)));
        let pick = |tables: &Tables| {
            let own = job.0.iter().map(|task| task.table(tables)).collect::<Result<Vec<SourceTable>>>()?;
            Ok([own, peers::surveyed(tables, &companions)?].concat())
        };
        let approach = Moment::approach(&link, capture, pick, true).await?;
        let mut statuses = standing.status.subscribe();
        statuses.wait_for(|status| status.reached >= approach.head).await.map_err(Error::internal)?;
        let turn = turns.acquire_owned().await.map_err(Error::internal)?;
        let holding = joining::hold_writers(&job, &link, &standing).await?;
        let moment = approach.arrive(&link, capture, pick).await?;
        let (mut routes, mut lanes, tables) = (Vec::new(), Vec::new(), capture.view.borrow().tables.clone());
        for (task, table) in job.0.iter().zip(&moment.tables) {
            let route = Arc::new(Route::bind(&link, &task.subscription, table, |_| task.work == Work::Refresh).await?);
            let is_whole = !matches!(task.work, Work::Parts(..));
            lanes.push(
                Lane::new(route.clone(), &Layout::new(table.clone()), is_whole, &task.kept, &ties).among_peers(&tables),
            );
            routes.push(route);
        }
        let replay = moment.replay(lanes);
        // From there on the other tables have all that the snapshot has, so its rows find those that they refer to.
        let passing = async { statuses.wait_for(|status| status.reached >= moment.head).await.map(drop) };
        timeout(LOCKED_IDLE, passing)
            .await
            .map_err(|_| again("the queue's other tables do not keep up"))?
            .map_err(Error::internal)?;
        let mut load = Box::new(Self {
            job,
            link,
            standing,
            ties,
            table,
            moment,
            routes,
            nodes,
            replay,
            holding,
            writing: None,
            began,
            _turn: turn,
        });
        if !is_exclusive {
            let writing = load.write().await?;
            loop {
                let (started, reached) = (Instant::now(), statuses.borrow().reached);
                load.catch_up(&writing, reached).await?;
                if started.elapsed() < NEAR {
                    break;
                }
            }
            load.writing = Some(writing);
        }
        Ok(load)
    }

    /// Returns its transaction, with all changes before the position.
    pub async fn finish(&mut self, reached: u64) -> Result<Writing> {
        let writing = match self.writing.take() {
            Some(writing) => writing,
            None => self.write().await?,
        };
        self.catch_up(&writing, reached).await?;
        // A partition's changes after its detaching may be outside its bound, where nothing would remove them again.
        if self.replay.position() != reached || self.has_lost(|part| self.replay.has_met(part)) {
            return Err(changed());
        }
        writing.claim(position::ROLE).await.map(|()| writing)
    }

    pub fn install(&self, replicas: &mut Replicas) {
        for (task, table) in self.job.0.iter().zip(&self.moment.tables) {
            match (replicas.get_mut(&task.subscription.id).map(|replica| &mut replica.state), &task.work) {
                (Some(State::Flowing(layout)), Work::Parts(..)) => {
                    layout.table.parts.extend(layout.pending.drain(..).map(|pending| pending.part));
                }
                (Some(state), _) => *state = State::Flowing(Layout::new(table.clone())),
                (None, _) => {}
            }
        }
    }

    pub fn announce(&self) {
        for Task { subscription, work, .. } in &self.job.0 {
            let (rows, seconds) =
                (self.standing.counters(subscription.id).loaded.load(Relaxed), self.began.elapsed().as_secs_f64());
            let message = match work {
                Work::Refresh => format!("The full refresh has loaded {rows} rows in {seconds:.1} s."),
                Work::Start => "Changes are applied from now on, without a refresh.".to_owned(),
                Work::Parts(_, pending) => {
                    let names = Vec::from_iter(pending.iter().map(|own| own.part.name.to_string())).join(", ");
                    format!("Loaded {rows} rows of {names} in {seconds:.1} s.")
                }
            };
            self.standing.record(Some(&subscription.name), "loaded", &message);
        }
    }

    /// Whether a part that `matters` is no longer in its table.
    fn has_lost(&self, matters: impl Fn(u32) -> bool) -> bool {
        let tables = self.standing.capture.view.borrow().tables.clone();
        self.job.subscriptions().zip(&self.moment.tables).any(|(subscription, table)| {
            let now = tables.fit(&subscription.tables.source);
            table.parts.iter().any(|part| matters(part.id) && now.is_none_or(|now| part.among(&now.parts).is_none()))
        })
    }

    async fn write(&mut self) -> Result<Writing> {
        let role = self.job.role();
        let mut feeds = Vec::from_iter((0..self.routes.len()).map(|index| self.feed(index)));
        for feed in &mut feeds {
            if let Some(feed) = feed.as_mut().filter(|feed| feed.may_commit()) {
                feed.run_apart(&self.link, &self.table, &role).await?;
            }
        }
        let writing = match self.holding.take() {
            Some(writing) => writing,
            None => Writing::begin(&self.link, &role).await?,
        };
        writing.run(self.table.mark(&role)).await?;
        let mut modes = Vec::new();
        for (index, task) in self.job.0.iter().enumerate().rev() {
            let (step, mode) = self.clearing(index, task)?;
            writing.run(Vec::from_iter(step)).await?;
            self.clear_latecomers(&writing, index).await?;
            modes.push((index, mode));
        }
        for (index, mode) in modes.into_iter().rev().filter(|(index, _)| self.job.0[*index].work != Work::Start) {
            let about =
                |error: Error| error.about(format_args!("subscription \"{}\"", self.job.0[index].subscription.name));
            match &mut feeds[index] {
                Some(feed) => feed.run(&writing).await?,
                None => self.copy(&writing, index, mode).await.map_err(about)?,
            }
        }
        drop(feeds);
        self.moment.release();
        failpoint("rows_loaded");
        Ok(writing)
    }

    /// For a task whose rows go to the target as changes.
    fn feed(&self, index: usize) -> Option<Feed> {
        let (task, route, table) = (&self.job.0[index], &self.routes[index], &self.moment.tables[index]);
        let lane = || Lane::new(route.clone(), &Layout::new(table.clone()), true, &[], &self.ties);
        let is_fed = task.work != Work::Start && (route.handler.is_some() || route.subscription.merges());
        let (node, is_refresh) = (self.nodes[index].clone(), task.work == Work::Refresh);
        let needs_sieve = route.subscription.merges() && node.is_none();
        let sieve =
            needs_sieve.then(|| Sieve::new(&self.link, &self.standing, self.moment.replay(vec![lane().of_echoes()])));
        is_fed.then(|| Feed::new(lane(), &self.moment, table, node, sieve, is_refresh, &self.standing))
    }

    /// What removes a task's old rows before any table is loaded, and how its table is loaded then.
    fn clearing(&self, index: usize, Task { kept, work, .. }: &Task) -> Result<(Option<Step>, LoadMode)> {
        let route = &self.routes[index];
        let condition = match work {
            Work::Start => return Ok((None, LoadMode::Insert)),
            Work::Refresh if route.handler.is_some() || route.subscription.merges() => {
                return Ok((None, LoadMode::Insert));
            }
            Work::Parts(_, pending) => {
                let stale = Vec::from_iter(pending.iter().filter(|own| own.has_rows).map(|own| &own.part));
                let condition = (!stale.is_empty()).then(|| route.rows_of(stale).ok_or_else(changed)).transpose()?;
                return Ok((condition.map(|own| Step::clear(route, Some(own))), LoadMode::Insert));
            }
            Work::Refresh => route.all_rows(&self.moment.tables[index].parts, kept)?,
        };
        let is_child = self.routes.iter().any(|other| self.ties.refers(&route.target, &other.target));
        if condition.is_none() && !is_child {
            return Ok((None, LoadMode::Replace));
        }
        // REPLACE refuses this by itself.
        let is_outside = |table: &TableName| self.routes.iter().all(|other| other.target != *table);
        if let Some(key) =
            self.ties.0.iter().find(|key| key.acts && key.parent == route.target && is_outside(&key.child))
        {
            let message = format!("a refresh of {} would change rows of {}", route.target, key.child);
            return Err(Error::new(SqlState::DEPENDENT_OBJECTS, message).with_hint(
                "Replicate that table in the same queue, or make its foreign key NO ACTION and DEFERRABLE.",
            ));
        }
        let mode = if condition.is_none() { LoadMode::Replace } else { LoadMode::Insert };
        Ok((Some(Step::clear(route, condition)), mode))
    }

    /// A default partition takes the late rows of a range that is kept, and only their keys tell them from the history.
    async fn clear_latecomers(&self, writing: &Writing, index: usize) -> Result<()> {
        let (task, route) = (&self.job.0[index], &self.routes[index]);
        let may_have = task.work == Work::Refresh
            && !task.subscription.merges()
            && task.subscription.keeps_detached()
            && !task.kept.is_empty();
        let rest = self.moment.tables[index].parts.iter().filter(|part| may_have && part.bound == Bound::Rest);
        let mut chunks = self.moment.rows(rest.cloned().collect(), route);
        while let Some(rows) = chunks.try_next().await? {
            let edit = route.edit(EditKind::Delete, [], rows.iter().map(|row| route.key_of(row)).collect());
            writing.run(vec![Step::Edit(edit, Expectation::Nothing)]).await?;
        }
        Ok(())
    }

    async fn copy(&self, writing: &Writing, index: usize, mode: LoadMode) -> Result<()> {
        let (route, takes_lines) = (self.routes[index].clone(), self.link.target_wrapper()?.relays());
        let request = WriteRequest {
            table: route.target.clone(),
            columns: route.columns.clone(),
            action: Action::Load(mode),
            layout: if takes_lines { ChunkLayout::Copy(CopyOptions::text()) } else { ChunkLayout::Batches },
            returning: None,
            time_zone: "UTC".to_owned(),
        };
        let counters = self.standing.counters(route.subscription.id);
        counters.loaded.store(0, Relaxed);
        let rows = self.moment.rows(self.moment.tables[index].parts.clone(), &route);
        let chunks = rows.map(move |rows| {
            let rows = rows?;
            counters.loaded.fetch_add(rows.len() as u64, Relaxed);
            chunk(&route, &rows, takes_lines)
        });
        let (chunks, target) = (chunks.boxed(), writing.lease.clone());
        CursorLoad { chunks, target, request, reads_target_server: false, rows_read: Arc::default() }
            .run()
            .await
            .map(drop)
    }

    async fn catch_up(&mut self, writing: &Writing, until: u64) -> Result<()> {
        while self.replay.position() < until {
            let before = self.replay.position();
            writing.lease.savepoint(Savepoint::Set(0)).await?;
            match self.batch(writing, until).await? {
                Ok(()) if self.replay.position() == before => return Err(changed()),
                Ok(()) => drop(self.replay.succeeded()),
                Err(_) if self.has_lost(|_| true) => return Err(changed()),
                Err(error) => {
                    self.replay.failed(error)?;
                    writing.lease.savepoint(Savepoint::RollBackTo(0)).await?;
                }
            }
            writing.lease.savepoint(Savepoint::Release(0)).await?;
            self.moment.pin.set(self.replay.position());
        }
        Ok(())
    }

    /// The inner error is that of one of its transactions.
    async fn batch(&mut self, writing: &Writing, until: u64) -> Result<Result<()>> {
        loop {
            match self.replay.gather(until) {
                Err(error) if error.state == SqlState::DATA_CORRUPTED => return Err(again(&error.message)),
                Err(error) => return Ok(Err(error)),
                Ok(Piece::Outdated(_, cause)) => return Err(again(cause)),
                Ok(Piece::Shares(_)) => return Err(Error::internal("a load has several agents")),
                Ok(Piece::Work(work, is_last)) => match work.run(Vec::new(), writing, &self.standing).await {
                    Ok(()) if !is_last => {}
                    outcome => return Ok(outcome),
                },
            }
        }
    }
}

fn chunk(route: &Route, rows: &[Row], as_lines: bool) -> Result<Chunk> {
    if as_lines {
        let mut lines = Vec::new();
        rows.iter().for_each(|row| row.write_line(&mut lines));
        return Ok(Chunk::Copy(lines.into()));
    }
    let (mut batch, utc) = (BatchBuilder::new(route.columns.iter().map(|own| (&*own.name, own.ty))), Zone::utc());
    for row in rows {
        let mut fields = row.fields();
        batch.push_row(|place, _| fields.next().unwrap_or(Field::Null).value(&route.columns[place], &utc))?;
    }
    batch.finish().map(Chunk::Batch)
}
