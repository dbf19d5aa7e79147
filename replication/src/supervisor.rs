//! Starts and stops captures and appliers, so that they are what the catalog says.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use fedgate_api::{Error, Result, Scope, ScopeGuard};
use fedgate_catalog::{Id, Queue, Snapshot};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::capture::{Capture, Dropped, Stored};
use crate::host::{Host, Link};
use crate::journal::{Journal, failed, told};
use crate::standing::Standing;
use crate::{applier, cleanup};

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
    replication: Weak<Replication>,
}

impl Shared {
    pub fn standing(&self, queue: &Queue) -> Result<Arc<Standing>> {
        self.replication.upgrade().ok_or_else(Error::stopped)?.standing(queue)
    }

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
        let (journal, (captures, queues, suspended, tasks)) = (Journal::open(dir)?, Default::default());
        let own = Arc::new_cyclic(|own| {
            let (catalog, replication) = (watch::Sender::new(catalog.clone()), own.clone());
            let shared = Arc::new(Shared { host, settings, journal, catalog, replication });
            Self { shared, captures, queues, suspended, tasks, runtime, scope: scope.clone() }
        });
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

    /// Returns, for each slot or table of versions that is to go, a way to hear if the first attempt fails.
    async fn bring_in_line(self: &Arc<Self>) -> Result<Vec<oneshot::Receiver<Error>>> {
        let mut tasks = self.tasks.lock().await;
        let catalog = self.shared.catalog.borrow().clone();
        let before = std::mem::replace(&mut tasks.catalog, catalog.clone());
        let (mut sources, mut queues, suspended) = (BTreeSet::new(), BTreeMap::new(), self.suspended.lock().clone());
        for queue in catalog.queues() {
            let (standing, is_used) = (self.standing(queue)?, catalog.has_subscriptions(queue.id));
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
        for queue in before.queues().filter(|queue| catalog.queue_by_id(queue.id).is_err()) {
            self.queues.lock().remove(&queue.id).inspect(|standing| standing.pin.set(u64::MAX));
            cleanup::forget_queue(&self.shared, queue, &before, &self.scope).await?;
        }
        let unused =
            Vec::from_iter(self.captures.lock().values().filter(|own| !sources.contains(&own.server)).cloned());
        unused.iter().try_for_each(|capture| capture.retire())?;
        let mut dropped = self.shared.journal.names::<Dropped>()?;
        dropped.retain(|slot| tasks.removing.insert(slot.clone()));
        let remove = |slot| {
            let (shared, before, scope) = (self.shared.clone(), before.clone(), self.scope.clone());
            let (report, warning) = oneshot::channel();
            self.runtime
                .spawn(async move { scope.run(cleanup::remove_slot(&shared, slot, &before, &scope, report)).await });
            warning
        };
        let mut warnings = Vec::from_iter(dropped.into_iter().map(remove));
        for (link, server, table) in cleanup::unversioned(&self.shared.host, &before, &catalog, &self.scope)? {
            let (report, warning) = oneshot::channel();
            drop(cleanup::discard_versions(&link, server, &table).await.map_err(|error| report.send(error)));
            warnings.push(warning);
        }
        Ok(warnings)
    }

    fn spawn<F: Future<Output = Result<()>> + Send + 'static>(&self, work: impl FnOnce(Scope) -> F) -> Task {
        let scope = self.scope.owned_child();
        let (own, work) = (scope.clone(), work(scope.clone()));
        Task { scope, handle: self.runtime.spawn(async move { drop(own.run(work).await) }) }
    }

    async fn apply(self: &Arc<Self>, standing: &Arc<Standing>, scope: &Scope) -> Result<()> {
        standing.status.send_modify(|status| status.fault = None);
        let (error, Link { catalog, queue, .. }) = applier::run(standing, scope).await?;
        let (culprit, name) = (standing.status.borrow().culprit, &queue.name);
        let mend = error.hint.clone().unwrap_or(format!("Mend the cause, and run START QUEUE {name}."));
        let skipping = format!("{mend} To go on without that transaction, run SKIP TRANSACTION FOR QUEUE {name}.");
        let own_error = if culprit.is_some() { error.clone().with_hint(skipping) } else { error.clone() };
        let sibling = format!("queue \"{}\" has failed, and its ERROR_ACTION is 'S'", queue.name);
        let is_hit =
            |other: &&Arc<Queue>| other.id == queue.id || (other.source == queue.source && queue.error_action() == "S");
        for other in catalog.queues().filter(is_hit) {
            let (error, culprit) =
                if other.id == queue.id { (own_error.clone(), culprit) } else { (error.clone().about(&sibling), None) };
            let own = self.standing(other)?;
            if other.is_stopped || own.failure(other).is_some() {
                continue;
            }
            own.record(None, "stopped", &format!("The queue has stopped: {}", told(&error)));
            let stored =
                own.remember(|memory| (memory.failure, memory.culprit) = (Some((error, other.starts)), culprit));
            stored.unwrap_or_else(|error| tracing::warn!("replication: {error}"));
            own.status.send_modify(|status| status.fault = None);
        }
        scope.cancel(Error::stopped());
        drop(self.align());
        Ok(())
    }
}
