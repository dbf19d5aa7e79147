//! The connected clients, which Db2 calls applications: what each is doing, and the means to stop it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use fedgate_api::{Error, Result, Scope, SqlState};
use fedgate_catalog::User;
use jiff::Timestamp;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use crate::context::Context;

pub struct Applications {
    registry: Arc<Mutex<Registry>>,
    most: usize,
}

#[derive(Default)]
struct Registry {
    by_handle: BTreeMap<i32, Arc<Application>>,
    last_handle: i32,
}

pub struct Application {
    /// What PostgreSQL's clients know as the backend's pid.
    pub handle: i32,
    /// Proves that a cancel request comes from this client. Protocol 3.0 has room for four bytes of it.
    pub secret: Mutex<Vec<u8>>,
    /// Fires when the connection must end.
    pub scope: Scope,
    /// As they logged in.
    pub user: Arc<User>,
    /// The start-up script has none.
    pub peer: Option<Peer>,
    pub(super) connected: Timestamp,
    activity: Mutex<Activity>,
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    /// Its version, if the connection has TLS.
    pub tls: Option<&'static str>,
}

#[derive(Clone)]
pub(super) struct Activity {
    pub name: String,
    pub state: State,
    pub since: Timestamp,
    /// The current statement, or else the last.
    pub statement: Option<Arc<str>>,
    pub statement_start: Option<Timestamp>,
    pub transaction_start: Option<Timestamp>,
}

#[derive(Clone)]
pub enum State {
    /// With the scope that a cancel request fires.
    Active(Scope),
    Idle,
    InTransaction,
    InFailedTransaction,
}

#[derive(Clone, Copy)]
pub enum Stop {
    Statement,
    Connection,
}

/// Keeps an application listed until it is dropped.
pub struct Registration {
    application: Arc<Application>,
    registry: Arc<Mutex<Registry>>,
}

impl Applications {
    pub fn new(most: usize) -> Self {
        Self { registry: Arc::default(), most }
    }

    pub fn register(&self, user: Arc<User>, peer: Option<Peer>, scope: Scope) -> Result<Registration> {
        let mut registry = self.registry.lock();
        if registry.by_handle.len() >= self.most {
            return Err(Error::new(SqlState::TOO_MANY_CONNECTIONS, "sorry, too many clients already")
                .with_detail(format!("The gateway takes {}.", self.most))
                .with_hint("Close some connections, or start the gateway with a higher --max-clients."));
        }
        let own = || registry.by_handle.values().filter(|other| other.user.id == user.id).count();
        if let Some(limit) = user.connection_limit.filter(|limit| !user.superuser && own() >= *limit as usize) {
            let message = format!("too many connections for role \"{}\"", user.name);
            return Err(Error::new(SqlState::TOO_MANY_CONNECTIONS, message)
                .with_hint(format!("Close one, or have its CONNECTION LIMIT of {limit} raised.")));
        }
        let mut handle = registry.last_handle % i32::MAX + 1;
        while registry.by_handle.contains_key(&handle) {
            handle = handle % i32::MAX + 1;
        }
        let connected = Timestamp::now();
        let activity = Mutex::new(Activity {
            name: String::new(),
            state: State::Idle,
            since: connected,
            statement: None,
            statement_start: None,
            transaction_start: None,
        });
        let secret = Mutex::new(rand::random::<[u8; 32]>().to_vec());
        let application = Arc::new(Application { handle, secret, scope, user, peer, connected, activity });
        registry.last_handle = handle;
        registry.by_handle.insert(handle, application.clone());
        Ok(Registration { application, registry: self.registry.clone() })
    }

    /// Returns whether there is such an application.
    pub fn stop(&self, handle: i32, stop: Stop, context: &Context) -> Result<bool> {
        let Some(application) = self.find(handle) else { return Ok(false) };
        application.check_stop(context).map(|()| application.stop(stop)).map(|()| true)
    }

    pub(super) fn seen_by(&self, context: &Context) -> Vec<Arc<Application>> {
        self.all().into_iter().filter(|application| application.is_seen_by(context)).collect()
    }

    /// A client's cancel request. One with a wrong secret is ignored, and gets no answer either way.
    pub fn cancel(&self, handle: i32, secret: &[u8]) {
        if let Some(application) =
            self.find(handle).filter(|application| application.secret.lock().ct_eq(secret).into())
        {
            application.stop(Stop::Statement);
        }
    }

    pub fn all(&self) -> Vec<Arc<Application>> {
        self.registry.lock().by_handle.values().cloned().collect()
    }

    pub fn find(&self, handle: i32) -> Option<Arc<Application>> {
        self.registry.lock().by_handle.get(&handle).cloned()
    }
}

impl Application {
    pub fn start(&self, scope: Scope, statement: &Arc<str>) {
        let (mut activity, now) = (self.activity.lock(), Timestamp::now());
        (activity.state, activity.since) = (State::Active(scope), now);
        (activity.statement, activity.statement_start) = (Some(statement.clone()), Some(now));
        activity.transaction_start.get_or_insert(now);
    }

    /// After a request, or between the messages of one.
    pub fn rest(&self, state: State) {
        let mut activity = self.activity.lock();
        activity.transaction_start.take_if(|_| !matches!(state, State::InTransaction));
        (activity.state, activity.since) = (state, Timestamp::now());
    }

    /// The current one, or else the last.
    pub fn statement(&self) -> Option<Arc<str>> {
        self.activity.lock().statement.clone()
    }

    pub fn set_name(&self, name: &str) {
        name.clone_into(&mut self.activity.lock().name);
    }

    pub fn state(&self) -> &'static str {
        self.activity.lock().state.name()
    }

    /// A role's members count as the role, unless it is a superuser.
    pub(super) fn is_seen_by(&self, Context { catalog, user, handle, .. }: &Context) -> bool {
        let is_own = catalog.acts_as(user.id, self.user.id) && !catalog.is_superuser(self.user.id);
        self.handle == *handle || is_own || catalog.is_superuser(user.id)
    }

    pub fn check_stop(&self, context: &Context) -> Result<()> {
        let refusal = || Error::denied("to stop another user's work").with_hint("It takes that user or a superuser.");
        if self.is_seen_by(context) { Ok(()) } else { Err(refusal()) }
    }

    pub fn stop(&self, stop: Stop) {
        match (stop, &self.activity.lock().state) {
            (Stop::Connection, _) => {
                self.scope.cancel(Error::new(
                    SqlState::ADMIN_SHUTDOWN,
                    "terminating connection due to administrator command",
                ));
            }
            (Stop::Statement, State::Active(scope)) => {
                scope.cancel(Error::new(SqlState::QUERY_CANCELED, "canceling statement due to user request"));
            }
            (Stop::Statement, _) => {}
        }
    }

    pub(super) fn activity(&self) -> Activity {
        self.activity.lock().clone()
    }
}

impl State {
    pub const NAMES: [&str; 4] = ["active", "idle", "idle in transaction", "idle in transaction (aborted)"];

    pub(super) fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Active(_) => 0,
            Self::Idle => 1,
            Self::InTransaction => 2,
            Self::InFailedTransaction => 3,
        }]
    }
}

impl Deref for Registration {
    type Target = Arc<Application>;

    fn deref(&self) -> &Arc<Application> {
        &self.application
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.registry.lock().by_handle.remove(&self.application.handle);
    }
}
