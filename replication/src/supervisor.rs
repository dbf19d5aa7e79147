//! Starts and stops captures and appliers, so that they are what the catalog says.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, Scope, ScopeGuard, SqlState, failpoint};
use fedgate_catalog::{Id, Queue, Snapshot};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::applier;
use crate::capture::{Capture, Dropped, Stored};
use crate::host::{Host, Link};
use crate::journal::{Journal, Subject, failed, told};
use crate::position::PositionTable;
use crate::standing::{Memory, Standing};

/// How long a DROP waits for a server to let go of what it kept.
const CLEAN_UP: Duration = Duration::from_secs(10);

pub struct Settings {
    pub dir: PathBuf,
    /// In bytes, for each source.
    pub trail_limit: u64,
    /// Whether queues that an error has stopped are tried again at the start.
    pub start_all_queues: bool,
}

pub struct Shared {
    pub host: Arc<dyn Host>,
    pub settings: Settings,
    pub journal: Journal,
    pub catalog: watch::Sender<Snapshot>,
}

impl Shared {
    pub fn link(&self, queue: Id, scope: &Scope) -> Result<Link> {
        let catalog = self.catalog.borrow().clone();
        Ok(Link { host: self.host.clone(), queue: catalog.queue_by_id(queue)?.clone(), catalog, scope: scope.clone() })
    }
}

pub struct Replication {
    pub(crate) shared: Arc<Shared>,
    captures: Mutex<BTreeMap<Id, Arc<Capture>>>,
    pub(crate) queues: Mutex<BTreeMap<Id, Arc<Standing>>>,
    /// The sources that are being switched.
    pub(crate) suspended: Mutex<BTreeSet<Id>>,
    /// Whoever has this may start and stop.
    tasks: tokio::sync::Mutex<Tasks>,
    runtime: Handle,
    scope: Scope,
}

#[derive(Default)]
struct Tasks {
    /// The catalog that they were last brought in line with.
    catalog: Snapshot,
    /// By the id of the server or the queue.
    running: BTreeMap<Id, Task>,
    /// The slots that are being removed.
    removing: BTreeSet<String>,
}

struct Task {
    scope: ScopeGuard,
    handle: JoinHandle<()>,
}

impl Replication {
    /// Its work runs on `runtime` until the scope fires.
    pub fn start(
        host: Arc<dyn Host>,
        catalog: Snapshot,
        settings: Settings,
        runtime: Handle,
        scope: &Scope,
    ) -> Result<Arc<Self>> {
        let dir = &settings.dir;
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(|cause| failed(dir, cause))?;
        let shared = Arc::new(Shared {
            host,
            journal: Journal::open(dir)?,
            settings,
            catalog: watch::Sender::new(catalog.clone()),
        });
        let (captures, queues, suspended, tasks) = Default::default();
        let own = Arc::new(Self { shared, captures, queues, suspended, tasks, runtime, scope: scope.clone() });
        for queue in catalog.queues() {
            own.standing(queue)?
                .remember(|memory| drop(memory.failure.take_if(|_| own.shared.settings.start_all_queues)))?;
        }
        for server in own.shared.journal.names::<Stored>()? {
            own.capture(server.parse().map_err(Error::internal)?);
        }
        drop(own.align());
        Ok(own)
    }

    /// For each catalog that is committed, in their order. The future ends once what it has stopped or dropped is so,
    /// and gives warnings about what is left over.
    pub fn follow(self: &Arc<Self>, catalog: Snapshot) -> impl Future<Output = Vec<Error>> + use<> {
        let is_concerned = catalog.queues().chain(self.shared.catalog.borrow().queues()).next().is_some();
        self.shared.catalog.send_replace(catalog);
        let aligning = is_concerned.then(|| self.align());
        async { futures::future::OptionFuture::from(aligning).await.unwrap_or_default() }
    }

    /// It goes on if the future is dropped.
    pub(crate) fn align(self: &Arc<Self>) -> futures::future::BoxFuture<'static, Vec<Error>> {
        let own = self.clone();
        let aligning = self.runtime.spawn(async move {
            let removals = own.bring_in_line().await.inspect_err(|error| tracing::warn!("replication: {error}"))?;
            Ok(futures::future::join_all(removals).await.into_iter().flatten().collect())
        });
        Box::pin(async {
            aligning.await.unwrap_or_else(|_| Err(Error::panicked())).unwrap_or_else(|error| vec![error])
        })
    }

    pub(crate) fn capture(&self, server: Id) -> Arc<Capture> {
        self.captures.lock().entry(server).or_insert_with(|| Capture::new(server, &self.shared)).clone()
    }

    pub(crate) fn standing(&self, queue: &Queue) -> Result<Arc<Standing>> {
        let mut queues = self.queues.lock();
        if let Some(known) = queues.get(&queue.id) {
            return Ok(known.clone());
        }
        let standing = Standing::new(queue.id, &self.shared, self.capture(queue.source))?;
        Ok(queues.entry(queue.id).or_insert(standing).clone())
    }

    /// Returns, for each slot that is to go, a way to hear if the first attempt fails.
    async fn bring_in_line(self: &Arc<Self>) -> Result<Vec<oneshot::Receiver<Error>>> {
        let mut tasks = self.tasks.lock().await;
        let catalog = self.shared.catalog.borrow().clone();
        let before = std::mem::replace(&mut tasks.catalog, catalog.clone());
        let (mut sources, mut queues, suspended) = (BTreeSet::new(), BTreeMap::new(), self.suspended.lock().clone());
        for queue in catalog.queues() {
            let (standing, is_used) = (self.standing(queue)?, catalog.subscriptions_of(queue.id).next().is_some());
            if let Ok(old) = before.queue_by_id(queue.id).map(|old| (old.is_stopped, standing.failure(old).is_some())) {
                match (old, queue.is_stopped) {
                    ((false, _), true) => standing.record(None, "paused", "STOP QUEUE has stopped the queue."),
                    ((true, _) | (_, true), false) if standing.failure(queue).is_none() => {
                        standing.record(None, "started", "The queue is started.")
                    }
                    _ => {}
                }
            }
            sources.extend(is_used.then_some(queue.source));
            if !is_used {
                standing.pin.set(u64::MAX);
            } else if !queue.is_stopped && standing.failure(queue).is_none() && !suspended.contains(&queue.source) {
                queues.insert(queue.id, standing);
            }
        }
        let is_wanted = |id: &Id| queues.contains_key(id) || (sources.contains(id) && !suspended.contains(id));
        let ended =
            Vec::from_iter(tasks.running.extract_if(.., |id, task| !is_wanted(id) || task.scope.check().is_err()));
        for (_, Task { scope, handle }) in ended {
            drop(scope);
            drop(handle.await);
        }
        for server in sources.iter().filter(|server| !suspended.contains(server)) {
            let capture = self.capture(*server);
            tasks.running.entry(*server).or_insert_with(|| self.spawn(async move |scope| capture.run(&scope).await));
        }
        for (id, standing) in queues {
            let own = self.clone();
            tasks
                .running
                .entry(id)
                .or_insert_with(|| self.spawn(async move |scope| own.apply(&standing, &scope).await));
        }
        self.forget_queues(&before, &catalog).await?;
        let unused =
            Vec::from_iter(self.captures.lock().values().filter(|own| !sources.contains(&own.server)).cloned());
        unused.iter().try_for_each(|capture| capture.retire())?;
        failpoint("capture_retired");
        let mut dropped = self.shared.journal.names::<Dropped>()?;
        dropped.retain(|slot| tasks.removing.insert(slot.clone()));
        Ok(dropped.into_iter().map(|slot| self.remove_slot(slot, before.clone())).collect())
    }

    fn spawn<F: Future<Output = Result<()>> + Send + 'static>(&self, work: impl FnOnce(Scope) -> F) -> Task {
        let scope = self.scope.owned_child();
        let (own, work) = (scope.clone(), work(scope.clone()));
        Task { scope, handle: self.runtime.spawn(async move { drop(own.run(work).await) }) }
    }

    async fn apply(self: &Arc<Self>, standing: &Arc<Standing>, scope: &Scope) -> Result<()> {
        standing.status.send_modify(|status| status.fault = None);
        let (error, Link { catalog, queue, .. }) = applier::run(standing, scope).await?;
        let sibling = format!("queue \"{}\" has failed, and its ERROR_ACTION is 'S'", queue.name);
        let is_hit =
            |other: &&Arc<Queue>| other.id == queue.id || (other.source == queue.source && queue.error_action() == "S");
        for other in catalog.queues().filter(is_hit) {
            let (own, error) = (
                self.standing(other)?,
                if other.id == queue.id { error.clone() } else { error.clone().about(&sibling) },
            );
            if other.is_stopped || own.failure(other).is_some() {
                continue;
            }
            own.record(None, "stopped", &format!("The queue has stopped: {}", told(&error)));
            let stored = own.remember(|memory| memory.failure = Some((error, other.starts)));
            stored.unwrap_or_else(|error| tracing::warn!("replication: {error}"));
            own.status.send_modify(|status| status.fault = None);
        }
        scope.cancel(Error::stopped());
        drop(self.align());
        Ok(())
    }

    /// A row that is left in a position table does no harm.
    async fn forget_queues(&self, before: &Snapshot, catalog: &Snapshot) -> Result<()> {
        for queue in before.queues().filter(|queue| catalog.queue_by_id(queue.id).is_err()) {
            self.queues.lock().remove(&queue.id).inspect(|standing| standing.pin.set(u64::MAX));
            self.shared.journal.remove::<Memory>(queue.id)?;
            let link = Link {
                host: self.shared.host.clone(),
                catalog: before.clone(),
                queue: queue.clone(),
                scope: self.scope.clone(),
            };
            if let Ok(Err(error)) = timeout(CLEAN_UP, PositionTable::forget(&link)).await {
                tracing::info!(queue = queue.name, "left the queue's rows in the position table: {}", error.message);
            }
        }
        Ok(())
    }

    /// It tries for as long as there is a way to the server. `before` has one if the server has just been dropped.
    fn remove_slot(&self, slot: String, before: Snapshot) -> oneshot::Receiver<Error> {
        let (shared, scope, (report, warning)) = (self.shared.clone(), self.scope.clone(), oneshot::channel());
        let removing = async move {
            let Some(Dropped { server, server_name, user, slot }) = shared.journal.get(slot)? else { return Ok(()) };
            let (mut report, subject) =
                (Some(report), Subject { server: &server_name, queue: None, subscription: None });
            for failures in 0.. {
                let now = shared.catalog.borrow().clone();
                let pool = |catalog| shared.host.client(catalog, user, &scope)?.pool(server);
                let pool = pool(&now).or_else(|_| pool(&before));
                let attempt = async { pool.clone()?.log().await?.remove(&slot, false).await };
                let cause = match timeout(CLEAN_UP, attempt).await {
                    Ok(Ok(())) => break,
                    Ok(Err(error)) => error.message.clone(),
                    Err(_) => "it did not answer".to_owned(),
                };
                if let Some(report) = report.take() {
                    let message = format!(
                        "server \"{server_name}\" still has the slot {}, which keeps its log: {cause}",
                        slot.name
                    );
                    let warning = Error::new(SqlState::WARNING, message).with_hint(format!(
                        "The gateway goes on trying while it has a way there. To do it at the source: \
                         SELECT pg_drop_replication_slot('{}'); DROP PUBLICATION {}.",
                        slot.name, slot.publication
                    ));
                    shared.journal.record(subject, "fault", &told(&warning));
                    drop(report.send(warning));
                }
                if pool.is_err() {
                    break;
                }
                sleep(crate::backoff(failures)).await;
            }
            shared.journal.remove::<Dropped>(&slot.name)
        };
        let scope = self.scope.clone();
        self.runtime.spawn(async move { scope.run(removing).await });
        warning
    }
}
