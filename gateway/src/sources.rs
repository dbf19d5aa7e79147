//! The wrappers of this build, and the pools of the servers in use. This is the one place that names concrete wrappers.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use fedgate_api::{
    Connector, Endpoint, Error, Lease, Ledger, LoginUse, OptionKind, OptionSpec, Phase, Pool, PoolHost, Quota, Result,
    Scope, Spool, SqlState, Wrapper, WrapperDir,
};
use fedgate_catalog::{Catalog, Id, Keyring, Mapping, Server, Snapshot, User};
use parking_lot::Mutex;

const BUILT_IN: &[&dyn Wrapper] = &[
    &fedgate_postgres::Postgres,
    &fedgate_sqlite::Sqlite,
    &fedgate_mysql::Mysql,
    &fedgate_file::File,
    &fedgate_odbc::Odbc,
];
/// Drives the libraries of CREATE WRAPPER.
pub const PLUGIN_HOST: &dyn Wrapper = &fedgate_adbc::Adbc;
/// Those that a program has added to the gateway.
pub static ADDED: OnceLock<&[&dyn Wrapper]> = OnceLock::new();

pub const PUSHDOWN: OptionSpec = OptionSpec::optional("PUSHDOWN", OptionKind::Choice(&["Y", "N"]));
pub const EXTENSIONS: OptionSpec = OptionSpec::optional("EXTENSIONS", OptionKind::Text);
pub const CONCURRENT_ACCESS: OptionSpec =
    OptionSpec::optional("CONCURRENT_ACCESS_RESOLUTION", OptionKind::Choice(&["W", "C"]));
/// The server options that a connection may set for itself. None is an address, a credential or a limit.
pub const SESSION_OPTIONS: &[OptionSpec] = &[CONCURRENT_ACCESS, PUSHDOWN];

/// A statement's connections, by server.
pub type Leases = BTreeMap<Id, Lease>;

/// Those that CREATE SERVER can name without a CREATE WRAPPER.
pub fn wrappers() -> impl Iterator<Item = &'static dyn Wrapper> {
    BUILT_IN.iter().chain(ADDED.get().copied().unwrap_or_default()).copied()
}

pub fn wrapper(name: &str) -> Result<&'static dyn Wrapper> {
    let found = wrappers().chain([PLUGIN_HOST]).find(|own| own.name() == name || own.aliases().contains(&name));
    found.ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_OBJECT, format!("wrapper \"{name}\" does not exist"))
            .with_hint("Run the build of the gateway that has it, or drop its servers.")
    })
}

fn connector(server: &Server, catalog: &Snapshot) -> Result<Box<dyn Connector>> {
    let mut options = server.options.clone();
    if let Some(plugin) = catalog.plugin_of(server) {
        for (name, value) in plugin.options.iter().chain([("LIBRARY", plugin.library.as_str())]) {
            options.insert(name, value.to_owned());
        }
    }
    wrapper(&server.wrapper)?.connector(&server.name, &options)
}

/// Only the wrapper knows which of a server's options go together.
pub fn check_options(server: &Server, catalog: &Snapshot) -> Result<()> {
    connector(server, catalog).map_err(|error| error.about(format_args!("server \"{}\"", server.name)))?;
    require_honoured(server, server.options.iter())
}

/// Refuses a value of an option that every server has, if this one's wrapper cannot give it its effect.
pub fn require_honoured<'a>(server: &Server, options: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
    let waits = |(name, value): (&str, &str)| name == CONCURRENT_ACCESS.name && value.eq_ignore_ascii_case("W");
    if options.into_iter().any(waits) && !wrapper(&server.wrapper)?.waits() {
        return Err(Error::cannot_wait(&server.name, "its wrapper cannot see them")
            .with_hint("Leave CONCURRENT_ACCESS_RESOLUTION at 'C', which reads what is committed."));
    }
    Ok(())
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
        let needs_mapping = match wrapper(&server.wrapper)?.login_use() {
            LoginUse::None => false,
            LoginUse::Optional => catalog.has_mappings(server.id),
            LoginUse::Required => true,
        };
        let mapping = catalog.mapping_for(server.id, user.id).cloned();
        if needs_mapping && mapping.is_none() {
            let (server, user) = (&server.name, &user.name);
            return Err(Error::new(
                SqlState::UNDEFINED_OBJECT,
                format!("server \"{server}\" has no user mapping for \"{user}\""),
            )
            .with_hint(format!(
                "Run CREATE USER MAPPING FOR USER SERVER {server} OPTIONS (REMOTE_AUTHID '...', REMOTE_PASSWORD '...')."
            )));
        }
        self.pool_under(server, mapping, catalog, committed)
    }

    fn pool_under(
        &self,
        server: &Arc<Server>,
        mapping: Option<Arc<Mapping>>,
        catalog: &Snapshot,
        committed: &Catalog,
    ) -> Result<Arc<Pool>> {
        let holder = |mapping: &Arc<Mapping>| {
            mapping.user.and_then(|id| catalog.user_by_id(id).ok()).map_or("PUBLIC", |user| &user.name).to_owned()
        };
        let mut groups = self.groups.lock();
        let group = groups.entry((server.id, mapping.as_ref().map(|mapping| mapping.id))).or_insert_with(|| Group {
            quota: Quota::new(&committed.snapshot().server_by_id(server.id).unwrap_or(server).options),
            server: server.name.clone(),
            mapping: mapping.as_ref().map(holder),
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
        let connector = connector(server, catalog)?;
        let endpoint = Endpoint { server_id: server.id, server: server.name.as_str().into(), connector, login };
        let pool = Pool::new(endpoint, &server.options, group.quota.clone(), self.host.clone());
        group.pools.push(Entry { server: server.clone(), mapping, pool: pool.clone() });
        Ok(pool)
    }

    /// See [`Wrapper::leaves_orphans`].
    pub async fn end_orphans(&self, committed: &Catalog, scope: &Scope) {
        let catalog = committed.snapshot();
        let connect = async |mapping: &Arc<Mapping>| {
            let server = catalog.server_by_id(mapping.server)?;
            if wrapper(&server.wrapper)?.leaves_orphans() {
                let pool = self.pool_under(server, Some(mapping.clone()), &catalog, committed)?;
                pool.lease(0, scope).await?.connected().await?;
            }
            Ok::<_, Error>(())
        };
        let connecting: Vec<_> = catalog.mappings().map(connect).collect();
        for error in futures::future::join_all(connecting).await.into_iter().filter_map(Result::err) {
            tracing::info!("did not look for the statements of an earlier run: {}", error.message);
        }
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

    pub fn wrapper_dir(&self) -> &WrapperDir {
        &self.host.caller.wrapper_dir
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
