//! The wrappers of this build, and the pools of the servers in use. This is the one place that names concrete wrappers.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fedgate_api::{Error, Lease, OptionKind, OptionSpec, Pool, PoolHost, Result, SqlState, Wrapper};
use fedgate_catalog::{Id, Keyring, Mapping, Server, Snapshot, User};
use parking_lot::Mutex;

const WRAPPERS: &[&dyn Wrapper] = &[&fedgate_postgres::Postgres, &fedgate_sqlite::Sqlite];
const PUSHDOWN: OptionSpec = OptionSpec::optional("PUSHDOWN", OptionKind::Choice(&["Y", "N"]));

/// A statement's connections, by server.
pub type Leases = BTreeMap<Id, Lease>;

pub fn wrapper(name: &str) -> Result<&'static dyn Wrapper> {
    WRAPPERS.iter().copied().find(|wrapper| wrapper.name() == name).ok_or_else(|| {
        let names: Vec<_> = WRAPPERS.iter().map(|wrapper| wrapper.name()).collect();
        Error::new(SqlState::UNDEFINED_OBJECT, format!("wrapper \"{name}\" does not exist"))
            .with_hint(format!("Valid wrappers: {}.", names.join(", ")))
    })
}

/// Every option that a server of this wrapper takes.
pub fn server_options(wrapper: &dyn Wrapper) -> Vec<OptionSpec> {
    [wrapper.server_options(), Pool::OPTIONS, &[PUSHDOWN]].concat()
}

pub fn pushes_down(server: &Server) -> bool {
    server.options.get(PUSHDOWN.name) != Some("N")
}

pub struct Sources {
    pools: Mutex<HashMap<(Id, Option<Id>), Entry>>,
    keyring: Arc<Keyring>,
    host: PoolHost,
}

/// A pool and the definitions that it was made from.
struct Entry {
    server: Arc<Server>,
    mapping: Option<Arc<Mapping>>,
    pool: Arc<Pool>,
}

impl Sources {
    pub fn new(keyring: Arc<Keyring>, host: PoolHost) -> Self {
        Self { pools: Mutex::default(), keyring, host }
    }

    pub fn pool(&self, catalog: &Snapshot, server: Id, user: &User) -> Result<Arc<Pool>> {
        let server = catalog.server_by_id(server)?;
        let wrapper = wrapper(&server.wrapper)?;
        let mapping = catalog.mapping_for(server.id, user.id).cloned();
        if wrapper.needs_login() && mapping.is_none() {
            let (server, user) = (&server.name, &user.name);
            return Err(Error::new(
                SqlState::UNDEFINED_OBJECT,
                format!("server \"{server}\" has no user mapping for \"{user}\""),
            )
            .with_hint(format!(
                "Run CREATE USER MAPPING FOR USER SERVER {server} OPTIONS (REMOTE_AUTHID '...', REMOTE_PASSWORD '...')."
            )));
        }
        let key = (server.id, mapping.as_ref().map(|mapping| mapping.id));
        let mut pools = self.pools.lock();
        if let Some(entry) = pools.get(&key).filter(|entry| entry.server == *server && entry.mapping == mapping) {
            return Ok(entry.pool.clone());
        }
        let (keyring, source, name) = (self.keyring.clone(), mapping.clone(), server.name.clone());
        let login = Box::new(move || {
            let login = source.as_ref().map(|mapping| mapping.login(&keyring)).transpose();
            login.map_err(|error| error.about(format_args!("could not connect to server \"{name}\"")))
        });
        let connector = wrapper.connector(&server.name, &server.options)?;
        let pool = Pool::new(&server.name, &server.options, connector, login, self.host.clone());
        pools.insert(key, Entry { server: server.clone(), mapping, pool: pool.clone() });
        Ok(pool)
    }

    /// Lets go of the pools whose definitions are not in `catalog`. Their connections close as their statements end.
    pub fn retain(&self, catalog: &Snapshot) {
        self.pools.lock().retain(|(server, mapping), entry| {
            catalog.server_by_id(*server).is_ok_and(|server| *server == entry.server)
                && mapping.and_then(|id| catalog.mapping_by_id(id)) == entry.mapping.as_ref()
        });
    }

    /// Waits until all remote work has ended, then closes the idle connections.
    pub async fn drain(&self) {
        self.host.tasks.close();
        self.host.tasks.wait().await;
        self.pools.lock().clear();
    }
}
