//! The pool of one server and user mapping. It never lends a connection.
//!
//! A statement takes a [`Lease`], which is a handle to a task that owns one connection (see `worker`). The task
//! listens to the statement's scope itself, because a client that has stopped reading polls nothing. So the statement
//! is free the moment its scope fires, while the task stays behind to stop the source and clean up.

mod lease;
mod spool;
mod worker;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::TaskTracker;

pub use lease::Lease;
pub use spool::{BatchSink, Spool};

use crate::{Connection, Connector, Error, Login, OptionKind, OptionSpec, Options, Result, Scope, SqlState};

const DEFAULT_MAX_CONNECTIONS: usize = 20;
const DEFAULT_CONNECT_SECONDS: u64 = 10;
const HOLD_CHECKS: u32 = 200;
const HOLD_CHECK_PAUSE: Duration = Duration::from_millis(10);

/// What the pools of one process share.
#[derive(Clone)]
pub struct PoolHost {
    /// The tasks that own connections. A clean shutdown waits for them.
    pub tasks: TaskTracker,
    pub spool_dir: PathBuf,
}

/// Asked at each connect, so that a password in a file can be rotated.
type LoginSource = Box<dyn Fn() -> Result<Option<Login>> + Send + Sync>;

pub struct Pool {
    server: String,
    connector: Box<dyn Connector>,
    login: LoginSource,
    connect_timeout: Duration,
    size: usize,
    permits: Arc<Semaphore>,
    holders: Mutex<Vec<Holder>>,
    idle: Mutex<Vec<Box<dyn Connection>>>,
    host: PoolHost,
}

struct Holder {
    client: i32,
    scope: Scope,
    permit: Weak<OwnedSemaphorePermit>,
}

impl Holder {
    fn is_live(&self) -> bool {
        self.permit.strong_count() > 0 && self.scope.check().is_ok()
    }
}

impl Pool {
    /// The server options that the pool reads.
    pub const OPTIONS: &[OptionSpec] = &[
        OptionSpec::optional("CONNECT_TIMEOUT", OptionKind::Integer(1..=3600)),
        OptionSpec::optional("MAX_CONNECTIONS", OptionKind::Integer(1..=10_000)),
    ];

    pub fn new(
        server: &str,
        options: &Options,
        connector: Box<dyn Connector>,
        login: LoginSource,
        host: PoolHost,
    ) -> Arc<Self> {
        let size = options.number("MAX_CONNECTIONS").unwrap_or(DEFAULT_MAX_CONNECTIONS);
        Arc::new(Self {
            server: server.to_owned(),
            connector,
            login,
            connect_timeout: Duration::from_secs(options.number("CONNECT_TIMEOUT").unwrap_or(DEFAULT_CONNECT_SECONDS)),
            size,
            permits: Arc::new(Semaphore::new(size)),
            holders: Mutex::default(),
            idle: Mutex::default(),
            host,
        })
    }

    /// Waits, in order of arrival, for the right to a connection. Connecting goes on in the background; if it fails, so
    /// does every operation on the lease. It is an error to wait for connections that `client` itself holds.
    pub async fn lease(self: &Arc<Self>, client: i32, scope: &Scope) -> Result<Lease> {
        let waiting = async {
            tokio::select! {
                biased;
                permit = self.permits.clone().acquire_owned() => permit.map_err(Error::internal),
                true = self.is_held_by(client, self.size) => {
                    let message = format!("this connection's open cursors hold all {} connections to server \"{}\"", self.size, self.server);
                    Err(Error::new(SqlState::TOO_MANY_CONNECTIONS, message).with_hint("Close one, or raise MAX_CONNECTIONS."))
                }
            }
        };
        let permit = Arc::new(scope.run(waiting).await?);
        let mut holders = self.holders.lock();
        holders.retain(Holder::is_live);
        holders.push(Holder { client, scope: scope.clone(), permit: Arc::downgrade(&permit) });
        let (lease, queue) = Lease::new(scope.child(), self.host.spool_dir.clone());
        self.host.tasks.spawn(worker::run(self.clone(), permit, queue));
        Ok(lease)
    }

    /// Whether the client's unfinished statements hold that many connections, and are not just about to return one.
    pub async fn is_held_by(&self, client: i32, count: usize) -> bool {
        for _ in 0..HOLD_CHECKS {
            if self.holders.lock().iter().filter(|holder| holder.client == client && holder.is_live()).count() < count {
                return false;
            }
            tokio::time::sleep(HOLD_CHECK_PAUSE).await;
        }
        true
    }

    async fn checkout(&self) -> Result<Box<dyn Connection>> {
        while let Some(mut connection) = self.take_idle() {
            if connection.is_usable() {
                return Ok(connection);
            }
        }
        let login = (self.login)()?;
        let connecting = tokio::time::timeout(self.connect_timeout, self.connector.connect(login.as_ref()));
        connecting.await.unwrap_or_else(|_| {
            let (server, seconds) = (&self.server, self.connect_timeout.as_secs());
            let message = format!("could not connect to server \"{server}\": no answer within {seconds} s");
            Err(Error::new(SqlState::CANNOT_CONNECT, message).with_hint(format!(
                "Check that the source is running and reachable, or raise CONNECT_TIMEOUT with ALTER SERVER {server}."
            )))
        })
    }

    fn take_idle(&self) -> Option<Box<dyn Connection>> {
        self.idle.lock().pop()
    }
}
