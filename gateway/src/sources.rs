//! The wrappers of this build, and the pools of the servers in use. This is the one place that names concrete wrappers.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::{
    Endpoint, Error, Lease, Ledger, OptionKind, OptionSpec, Phase, Pool, PoolHost, Quota, Result, Spool, SqlState,
    Wrapper,
};
use fedgate_catalog::{Catalog, Id, Keyring, Mapping, Server, Snapshot, User};
use parking_lot::Mutex;

pub const WRAPPERS: &[&dyn Wrapper] = &[&fedgate_postgres::Postgres, &fedgate_sqlite::Sqlite];
pub const PUSHDOWN: OptionSpec = OptionSpec::optional("PUSHDOWN", OptionKind::Choice(&["Y", "N"]));
pub const EXTENSIONS: OptionSpec = OptionSpec::optional("EXTENSIONS", OptionKind::Text);
pub const CONCURRENT_ACCESS: OptionSpec =
    OptionSpec::optional("CONCURRENT_ACCESS_RESOLUTION", OptionKind::Choice(&["W", "C"]));
/// The server options that a connection may set for itself. None is an address, a credential or a limit.
pub const SESSION_OPTIONS: &[OptionSpec] = &[CONCURRENT_ACCESS, PUSHDOWN];

/// A statement's connections, by server.
pub type Leases = BTreeMap<Id, Lease>;

pub fn wrapper(name: &str) -> Result<&'static dyn Wrapper> {
    WRAPPERS.iter().copied().find(|wrapper| wrapper.name() == name || wrapper.aliases().contains(&name)).ok_or_else(
        || {
            let names: Vec<_> = WRAPPERS.iter().map(|wrapper| wrapper.name()).collect();
            Error::new(SqlState::UNDEFINED_OBJECT, format!("wrapper \"{name}\" does not exist"))
                .with_hint(format!("Valid wrappers: {}.", names.join(", ")))
        },
    )
}

/// Every option that a server of this wrapper takes.
pub fn server_options(wrapper: &dyn Wrapper) -> Vec<OptionSpec> {
    let relay: &[_] = if wrapper.relays() { &[EXTENSIONS] } else { &[] };
    [wrapper.server_options(), relay, Pool::OPTIONS, SESSION_OPTIONS].concat()
}

pub struct Sources {
    /// By server and user mapping.
    groups: Mutex<BTreeMap<(Id, Option<Id>), Group>>,
    keyring: Arc<Keyring>,
    host: PoolHost,
}

/// There is more than one pool while statements see different definitions, as an uncommitted ALTER SERVER does.
struct Group {
    quota: Arc<Quota>,
    server: String,
    /// Whose mapping it is, if there is one.
    mapping: Option<String>,
    pools: Vec<Entry>,
}

/// A pool and the definitions that it was made from.
struct Entry {
    server: Arc<Server>,
    mapping: Option<Arc<Mapping>>,
    pool: Arc<Pool>,
}

pub struct PoolReport {
    pub server: String,
    pub mapping: Option<String>,
    pub size: usize,
    pub in_use: usize,
    pub idle: usize,
    pub waiting: usize,
    pub abandoned: u64,
}

impl Sources {
    pub fn new(keyring: Arc<Keyring>, host: PoolHost) -> Self {
        Self { groups: Mutex::default(), keyring, host }
    }

    /// `catalog` is the statement's. The limit, which others share, is that of the `committed` one.
    pub fn pool(&self, catalog: &Snapshot, committed: &Catalog, server: Id, user: &User) -> Result<Arc<Pool>> {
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
        let mut groups = self.groups.lock();
        let group = groups.entry((server.id, mapping.as_ref().map(|mapping| mapping.id))).or_insert_with(|| Group {
            quota: Quota::new(&committed.snapshot().server_by_id(server.id).unwrap_or(server).options),
            server: server.name.clone(),
            mapping: mapping.as_ref().map(|mapping| mapping.user.map_or("PUBLIC", |_| &user.name).to_owned()),
            pools: Vec::new(),
        });
        if let Some(entry) = group.pools.iter().find(|entry| entry.server == *server && entry.mapping == mapping) {
            return Ok(entry.pool.clone());
        }
        let (keyring, source, name) = (self.keyring.clone(), mapping.clone(), server.name.clone());
        let login = Box::new(move || {
            let login = source.as_ref().map(|mapping| mapping.login(&keyring)).transpose();
            login.map_err(|error| error.about(format_args!("could not connect to server \"{name}\"")))
        });
        let connector = wrapper.connector(&server.name, &server.options)?;
        let endpoint = Endpoint { server_id: server.id, server: server.name.as_str().into(), connector, login };
        let pool = Pool::new(endpoint, &server.options, group.quota.clone(), self.host.clone());
        group.pools.push(Entry { server: server.clone(), mapping, pool: pool.clone() });
        Ok(pool)
    }

    /// After a commit to the catalog. The statements on a dropped server stop. Those on a changed one run on, and their
    /// connections close as they end.
    pub fn follow(&self, before: &Snapshot, catalog: &Snapshot) {
        for server in before.servers().filter(|server| catalog.server_by_id(server.id).is_err()) {
            let message = format!("canceling statement because server \"{}\" was dropped", server.name);
            self.host.ledger.drop_server(server.id, Error::new(SqlState::QUERY_CANCELED, message));
        }
        self.groups.lock().retain(|(server, mapping), group| {
            let (server, current) =
                (catalog.server_by_id(*server).ok(), mapping.and_then(|id| catalog.mapping_by_id(id)));
            let outdated = |entry: &mut Entry| server != Some(&entry.server) || current != entry.mapping.as_ref();
            group.pools.extract_if(.., outdated).for_each(|entry| entry.pool.retire());
            let Some(server) = server else { return false };
            group.quota.resize(&server.options);
            group.server.clone_from(&server.name);
            mapping.is_some() == current.is_some()
        });
    }

    pub fn spool(&self) -> Spool {
        Spool::new(self.host.spool_dir.clone())
    }

    pub fn spool_dir(&self) -> &std::path::Path {
        &self.host.spool_dir
    }

    pub fn ledger(&self) -> &Ledger {
        &self.host.ledger
    }

    pub fn report(&self) -> Vec<PoolReport> {
        let report = |group: &Group| {
            let phases = self.host.ledger.phases(&group.quota);
            let waiting = phases.iter().filter(|phase| **phase == Phase::Queued).count();
            PoolReport {
                server: group.server.clone(),
                mapping: group.mapping.clone(),
                size: group.quota.size(),
                in_use: phases.len() - waiting,
                idle: group.pools.iter().map(|entry| entry.pool.idle_connections()).sum(),
                waiting,
                abandoned: group.quota.abandoned(),
            }
        };
        self.groups.lock().values().map(report).collect()
    }

    /// Waits until all remote work has ended, then closes the idle connections.
    pub async fn drain(&self) {
        self.host.tasks.close();
        self.host.tasks.wait().await;
        self.groups.lock().clear();
    }
}
