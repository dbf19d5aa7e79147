//! The connected clients, which Db2 calls applications: what each is doing, and the means to stop it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Scope, SqlState};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

#[derive(Default)]
pub struct Applications(Arc<Mutex<Registry>>);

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
    user: String,
    address: Option<SocketAddr>,
    activity: Mutex<Activity>,
}

struct Activity {
    name: String,
    state: State,
    since: Instant,
    /// The current statement, or else the last.
    statement: Option<Arc<str>>,
}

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
    pub const COLUMNS: [(&str, Type); 7] = [
        ("handle", Type::Int4),
        ("user_name", Type::Text),
        ("application_name", Type::Text),
        ("client_address", Type::Text),
        ("state", Type::Text),
        ("seconds", Type::decimal(18, 3)),
        ("statement", Type::Text),
    ];

    pub fn register(&self, user: &str, address: Option<SocketAddr>, scope: Scope) -> Registration {
        let mut registry = self.0.lock();
        let mut handle = registry.last_handle % i32::MAX + 1;
        while registry.by_handle.contains_key(&handle) {
            handle = handle % i32::MAX + 1;
        }
        let activity = Activity { name: String::new(), state: State::Idle, since: Instant::now(), statement: None };
        let secret = Mutex::new(rand::random::<[u8; 32]>().to_vec());
        let application = Arc::new(Application {
            handle,
            secret,
            scope,
            user: user.to_owned(),
            address,
            activity: Mutex::new(activity),
        });
        registry.last_handle = handle;
        registry.by_handle.insert(handle, application.clone());
        Registration { application, registry: self.0.clone() }
    }

    pub fn handles(&self) -> Vec<i32> {
        self.0.lock().by_handle.keys().copied().collect()
    }

    /// Returns whether there is such an application.
    pub fn stop(&self, handle: i32, stop: Stop) -> bool {
        self.find(handle).inspect(|application| application.stop(stop)).is_some()
    }

    /// A client's cancel request. One with a wrong secret is ignored, and gets no answer either way.
    pub fn cancel(&self, handle: i32, secret: &[u8]) {
        if let Some(application) =
            self.find(handle).filter(|application| application.secret.lock().ct_eq(secret).into())
        {
            application.stop(Stop::Statement);
        }
    }

    /// Rows with the [`Applications::COLUMNS`].
    pub fn list(&self) -> Vec<Vec<Value<'static>>> {
        self.0.lock().by_handle.values().map(|application| application.row()).collect()
    }

    fn find(&self, handle: i32) -> Option<Arc<Application>> {
        self.0.lock().by_handle.get(&handle).cloned()
    }
}

impl Application {
    pub fn start(&self, scope: Scope, statement: &Arc<str>) {
        let mut activity = self.activity.lock();
        (activity.state, activity.since, activity.statement) =
            (State::Active(scope), Instant::now(), Some(statement.clone()));
    }

    /// After a request, or between the messages of one.
    pub fn rest(&self, state: State) {
        let mut activity = self.activity.lock();
        (activity.state, activity.since) = (state, Instant::now());
    }

    pub fn set_name(&self, name: &str) {
        name.clone_into(&mut self.activity.lock().name);
    }

    fn stop(&self, stop: Stop) {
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

    fn row(&self) -> Vec<Value<'static>> {
        let activity = self.activity.lock();
        let text = |text: &str| Value::Text(text.to_owned().into());
        vec![
            Value::Int(self.handle.into()),
            text(&self.user),
            text(&activity.name),
            self.address.map_or(Value::Null, |address| text(&address.to_string())),
            text(match activity.state {
                State::Active(_) => "active",
                State::Idle => "idle",
                State::InTransaction => "idle in transaction",
                State::InFailedTransaction => "idle in transaction (aborted)",
            }),
            Value::Decimal(activity.since.elapsed().as_millis() as i128),
            activity.statement.as_deref().map_or(Value::Null, text),
        ]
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
