//! The pool of one server and user mapping. It never lends a connection.
//!
//! A statement takes a [`Lease`], which is a handle to a task that owns one connection (see `worker`). The task
//! listens to the statement's scope itself, because a client that has stopped reading polls nothing. So the statement
//! is free the moment its scope fires, while the task stays behind to stop the source and clean up. Only a
//! short answer is fetched without such a task (see `look_up`).

mod cancels;
mod lease;
mod ledger;
mod look_up;
mod monitor;
mod quota;
mod replicating;
mod sink;
mod spool;
mod worker;
mod writing;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub use lease::{Lease, produced};
pub use ledger::{Claim, Ledger, Listing, RemoteWork};
pub use look_up::LookedUp;
pub use monitor::{Monitor, Phase, Progress, abridged};
pub use quota::Quota;
pub use sink::{BatchSink, RelaySink};
pub use spool::{Spool, Spooled};

use crate::{
    Caller, Connection, Connector, Error, Followed, Log, LogStream, Login, OptionKind, OptionSpec, Options, Result,
    Scope, Slot, SqlState,
};
use ledger::{Deadlock, Entry};
use worker::Worker;

/// How often a statement that waits for a connection looks for a deadlock.
const DEADLOCK_CHECK: Duration = Duration::from_secs(1);
/// The pause before asking again a source that says it is starting.
const START_UP_PAUSE: Duration = Duration::from_millis(50);
/// The pause before asking again how a commit ended.
const OUTCOME_PAUSE: Duration = Duration::from_millis(50);

/// What the pools of one process share.
#[derive(Clone)]
pub struct PoolHost {
    /// The tasks that own connections. A clean shutdown waits for them.
    pub tasks: TaskTracker,
    /// Where they run, whoever takes the lease.
    pub runtime: Handle,
    pub ledger: Ledger,
    pub spool_dir: PathBuf,
    pub caller: Caller,
}

/// Where a pool's connections lead.
pub struct Endpoint {
    pub server_id: u32,
    pub server: Arc<str>,
    pub connector: Box<dyn Connector>,
    /// Asked at each connect, so that a password in a file can be rotated.
    pub login: Box<dyn Fn() -> Result<Option<Login>> + Send + Sync>,
}

pub struct Pool {
    endpoint: Endpoint,
    connect_timeout: Duration,
    cancel_timeout: Duration,
    idle_timeout: Duration,
    quota: Arc<Quota>,
    /// Each with the time when it expires. The newest is used first, so that those not needed do expire. `None` once
    /// the pool is retired.
    idle: Mutex<Option<VecDeque<Idle>>>,
    host: PoolHost,
}

type Idle = (Instant, Box<dyn Connection>);

impl Pool {
    /// The server options that the pool reads.
    pub const OPTIONS: &[OptionSpec] = &[
        OptionSpec::optional("CANCEL_TIMEOUT", OptionKind::Integer(1..=86_400)),
        OptionSpec::optional("CONNECT_TIMEOUT", OptionKind::Integer(1..=3600)),
        OptionSpec::optional("IDLE_TIMEOUT", OptionKind::Integer(1..=86_400)),
        OptionSpec::optional("MAX_CONNECTIONS", OptionKind::Integer(1..=10_000)),
    ];

    pub fn new(endpoint: Endpoint, options: &Options, quota: Arc<Quota>, host: PoolHost) -> Arc<Self> {
        let seconds = |name, default| Duration::from_secs(options.number(name).unwrap_or(default));
        let pool = Arc::new(Self {
            endpoint,
            connect_timeout: seconds("CONNECT_TIMEOUT", 10),
            cancel_timeout: seconds("CANCEL_TIMEOUT", 300),
            idle_timeout: seconds("IDLE_TIMEOUT", 60),
            quota,
            idle: Mutex::new(Some(VecDeque::new())),
            host,
        });
        tokio::spawn(expire(Arc::downgrade(&pool)));
        pool
    }

    /// Waits, in order of arrival, for the right to a connection. Connecting goes on in the background; if it fails, so
    /// does every operation on the lease. A wait that could never end is an error.
    pub async fn lease(self: &Arc<Self>, client: i32, scope: &Scope) -> Result<Lease> {
        let (permit, listing) = self.admit(client, scope).await?;
        Ok(self.start(permit, listing, scope, None))
    }

    async fn admit(&self, client: i32, scope: &Scope) -> Result<(OwnedSemaphorePermit, Listing)> {
        let listing = self.list(client, scope, Phase::Queued)?;
        let waiting = || async {
            tokio::select! {
                biased;
                permit = self.quota.acquire() => permit,
                error = self.deadlock(&listing) => Err(error),
            }
        };
        let permit = match scope.check().map(|()| self.quota.acquire_leaving(0))? {
            Some(permit) => permit,
            None => scope.run(waiting()).await?,
        };
        Ok((permit, listing))
    }

    /// For a statement that has a connection, and can do without more. Half of the pool is left for others.
    pub fn spare_lease(self: &Arc<Self>, client: i32, scope: &Scope) -> Option<Lease> {
        let permit = self.quota.acquire_leaving(self.quota.size().div_ceil(2))?;
        Some(self.start(permit, self.list(client, scope, Phase::Connecting).ok()?, scope, None))
    }

    fn start(
        self: &Arc<Self>,
        permit: OwnedSemaphorePermit,
        listing: Listing,
        scope: &Scope,
        worker: Option<Worker>,
    ) -> Lease {
        listing.monitor.enter(if worker.is_some() { Phase::Active } else { Phase::Connecting });
        let (lease, queue) = Lease::new(scope.child(), listing.monitor.clone(), self.host.spool_dir.clone());
        let serving = worker::run(self.clone(), permit, listing, queue, worker);
        self.host.tasks.spawn_on(serving.in_current_span(), &self.host.runtime);
        lease
    }

    /// Shows in the ledger that a statement waits for the server's open writers. That takes no connection.
    pub fn awaiting(&self, client: i32, scope: &Scope) -> Result<Listing> {
        self.list(client, scope, Phase::Awaiting)
    }

    fn list(&self, client: i32, scope: &Scope, phase: Phase) -> Result<Listing> {
        let (Endpoint { server_id, server, .. }, monitor) = (&self.endpoint, Monitor::default());
        monitor.enter(phase);
        self.host.ledger.open(Entry {
            client,
            server_id: *server_id,
            server: server.clone(),
            quota: self.quota.clone(),
            scope: scope.clone(),
            monitor,
        })
    }

    /// Whether a transaction committed whose connection was lost. A new connection takes that one's place in the quota,
    /// and the source gets CONNECT_TIMEOUT to answer.
    async fn outcome(&self, ticket: &str) -> Result<bool> {
        let asking = async {
            loop {
                let Ok(mut connection) = self.connect().await else {
                    sleep(OUTCOME_PAUSE).await;
                    continue;
                };
                loop {
                    match connection.outcome(ticket).await? {
                        Some(committed) => return Ok(committed),
                        None => sleep(OUTCOME_PAUSE).await,
                    }
                }
            }
        };
        timeout_at(Instant::now() + self.connect_timeout, asking).await.map_err(Error::internal)?
    }

    async fn deadlock(&self, waiter: &Listing) -> Error {
        let deadlock = loop {
            sleep(DEADLOCK_CHECK).await;
            if let Some(deadlock) = waiter.deadlock() {
                break deadlock;
            }
        };
        let all = format!("all {} connections to server \"{}\"", self.quota.size(), self.endpoint.server);
        let error = match deadlock {
            Deadlock::OwnCursors => {
                Error::new(SqlState::TOO_MANY_CONNECTIONS, format!("this connection's open cursors hold {all}"))
            }
            Deadlock::Cycle(others) => Error::new(SqlState::DEADLOCK, "deadlock detected").with_detail(format!(
                "Applications that wait for this one hold {all}. The cycle includes the handles {others:?}."
            )),
        };
        error.with_hint("Close cursors before starting other statements, or raise MAX_CONNECTIONS.")
    }

    pub fn idle_connections(&self) -> usize {
        self.idle.lock().as_ref().map_or(0, VecDeque::len)
    }

    /// Closes the idle connections now, and the others as their statements end.
    pub fn retire(&self) {
        let idle = self.idle.lock().take();
        drop(idle);
    }

    /// A connection that reports to `monitor`, and whether it has been used before.
    async fn checkout(&self, monitor: &Monitor) -> Result<(Box<dyn Connection>, bool)> {
        monitor.enter(Phase::Connecting);
        if let Some(connection) = self.take_idle(monitor) {
            return Ok((connection, true));
        }
        let mut connection = self.connect().await?;
        connection.attach(monitor.clone());
        Ok((connection, false))
    }

    fn take_idle(&self, monitor: &Monitor) -> Option<Box<dyn Connection>> {
        let newest = || Some(self.idle.lock().as_mut()?.pop_back()?.1);
        let mut connection = std::iter::from_fn(newest).find_map(|mut idle| idle.is_usable().then_some(idle))?;
        connection.attach(monitor.clone());
        Some(connection)
    }

    fn check_in(&self, connection: Box<dyn Connection>) {
        if let Some(idle) = &mut *self.idle.lock() {
            idle.push_back((Instant::now() + self.idle_timeout, connection));
        }
    }

    /// It takes no place in the quota, and nor does the next.
    pub async fn log(&self) -> Result<Box<dyn Log>> {
        let login = (self.endpoint.login)()?;
        self.reach(|| self.endpoint.connector.log(login.as_ref(), &self.host.caller)).await
    }

    pub async fn log_stream(&self, slot: &Slot, from: u64, tables: &Followed) -> Result<Box<dyn LogStream>> {
        let login = (self.endpoint.login)()?;
        let (connector, caller) = (&self.endpoint.connector, &self.host.caller);
        self.reach(|| connector.log_stream(login.as_ref(), caller, slot, from, tables.clone())).await
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let login = (self.endpoint.login)()?;
        self.reach(|| self.endpoint.connector.connect(login.as_ref(), &self.host.caller)).await
    }

    async fn reach<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let (server, deadline) = (&self.endpoint.server, Instant::now() + self.connect_timeout);
        let mut starting = None;
        while let Ok(outcome) = timeout_at(deadline, attempt()).await {
            match outcome {
                Err(error) if error.state == SqlState::CANNOT_CONNECT_NOW => starting = Some(error),
                outcome => return outcome.inspect(|_| tracing::debug!(server = &**server, "connected to a source")),
            }
            sleep(START_UP_PAUSE).await;
        }
        Err(starting.unwrap_or_else(|| {
            let seconds = self.connect_timeout.as_secs();
            let message = format!("could not connect to server \"{server}\": no answer within {seconds} s");
            Error::new(SqlState::CANNOT_CONNECT, message).with_hint(format!(
                "Check that the source is running and reachable, or raise CONNECT_TIMEOUT with ALTER SERVER {server}."
            ))
        }))
    }

    /// Closes the connections that have expired. Returns when to look again.
    fn close_expired(&self) -> Option<Instant> {
        let (mut guard, now) = (self.idle.lock(), Instant::now());
        let idle = guard.as_mut()?;
        let expired: Vec<_> = idle.drain(..idle.partition_point(|(expiry, _)| *expiry <= now)).collect();
        let next = idle.front().map_or(now + self.idle_timeout, |(expiry, _)| *expiry);
        drop((guard, expired));
        Some(next)
    }
}

async fn expire(pool: Weak<Pool>) {
    while let Some(next) = pool.upgrade().and_then(|pool| pool.close_expired()) {
        sleep_until(next).await;
    }
}
