//! What all connections share.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fedgate_api::{Caller, Error, Ledger, PoolHost, Result, Scope, SqlState, WrapperDir};
use fedgate_catalog::{Catalog, Draft, Snapshot, Subscription};
use fedgate_replication::{Replication, Settings};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::task::TaskTracker;

use crate::audit::Audit;
use crate::compute::Threads;
use crate::config::Config;
use crate::engine::Engine;
use crate::metrics::Metrics;
use crate::replicas::GatewayHost;
use crate::session::Texts;
use crate::sources::Sources;
use crate::system::{Applications, Loads, Stop};
use crate::waits::Waiters;
use crate::wire::{Lobby, Throttle, Tls};

/// The PostgreSQL whose behaviour clients should expect, and our own version.
pub const SERVER_VERSION: &str = concat!("15.0 (fedgate ", env!("CARGO_PKG_VERSION"), ")");

pub struct Gateway {
    pub catalog: Catalog,
    pub sources: Sources,
    pub engine: Engine,
    pub texts: Texts,
    pub threads: Threads,
    pub applications: Applications,
    pub loads: Loads,
    pub waiters: Waiters,
    pub lobby: Lobby,
    pub throttle: Throttle,
    pub tls: Option<Tls>,
    /// Whether a client on another machine may log in without TLS.
    pub takes_plaintext: bool,
    pub audit: Audit,
    pub metrics: Metrics,
    pub started: jiff::Timestamp,
    pub tcp_timeout: Duration,
    /// The root of all scopes. It fires at shutdown.
    pub scope: Scope,
    /// From when the catalog is set up.
    replication: OnceLock<Arc<Replication>>,
    /// Makes the sources follow the catalog's commits in their order.
    committing: Mutex<()>,
}

impl Gateway {
    pub fn new(catalog: Catalog, data_dir: &Path, config: &Config, port: u16, threads: Threads) -> Result<Arc<Self>> {
        let (tcp_timeout, max_clients) = (config.tcp_timeout(), config.max_clients.into());
        let (place, started) = (whoami::hostname().unwrap_or_default() + &catalog.identity()?, jiff::Timestamp::now());
        let caller = Caller {
            application_name: config.application_name(port),
            tcp_timeout,
            instance: hex::encode(&Sha256::digest(place)[..8]),
            run: started.as_microsecond().to_string(),
            wrapper_dir: WrapperDir(config.wrapper_dir.clone()),
        };
        let host = PoolHost {
            runtime: tokio::runtime::Handle::current(),
            tasks: TaskTracker::new(),
            ledger: Ledger::default(),
            spool_dir: data_dir.into(),
            caller,
        };
        Ok(Arc::new(Self {
            sources: Sources::new(catalog.keyring().clone(), host),
            catalog,
            engine: Engine::new(config.memory_limit, &data_dir.join("spill"))?,
            texts: Texts::default(),
            threads,
            applications: Applications::new(max_clients),
            loads: Loads::default(),
            waiters: Waiters::default(),
            lobby: Lobby::new(max_clients),
            throttle: Throttle::default(),
            tls: config.tls_files().map(|(certificate, key)| Tls::load(certificate, key)).transpose()?,
            takes_plaintext: config.allow_plaintext,
            audit: Audit::open(config.audit.file(data_dir).as_path())?,
            metrics: Metrics::new().map_err(Error::internal)?,
            started,
            tcp_timeout,
            scope: Scope::default(),
            replication: OnceLock::new(),
            committing: Mutex::default(),
        }))
    }

    pub fn start_replication(self: &Arc<Self>, settings: Settings) -> Result<()> {
        let (host, runtime) = (Arc::new(GatewayHost(self.clone())), self.threads.0.clone());
        let replication = Replication::start(host, self.catalog.snapshot(), settings, runtime, &self.scope)?;
        self.replication.get_or_init(|| replication);
        Ok(())
    }

    pub fn replication(&self) -> Result<&Arc<Replication>> {
        self.replication.get().ok_or_else(|| {
            Error::new(SqlState::WRONG_STATE, "replication starts only after the start-up script")
                .with_hint("Run this from a client.")
        })
    }

    /// Returns warnings about what replication could not follow. The scope can end only the wait for that.
    pub async fn commit(self: &Arc<Self>, draft: Draft, scope: &Scope) -> Result<Vec<Error>> {
        let gateway = self.clone();
        let committing = tokio::task::spawn_blocking(move || {
            let _turn = gateway.committing.lock();
            let before = gateway.catalog.snapshot();
            gateway.catalog.commit(draft)?;
            let after = gateway.catalog.snapshot();
            gateway.sources.follow(&before, &after);
            let orphans = gateway.applications.all().into_iter().filter(|own| after.user_by_id(own.user.id).is_err());
            orphans.for_each(|application| application.stop(Stop::Connection));
            let following = gateway.replication.get().map(|replication| replication.follow(after.clone()));
            Ok::<_, Error>((following, before, after))
        });
        let (Some(following), before, after) = committing.await.map_err(|_| Error::panicked())?? else {
            return Ok(Vec::new());
        };
        let mut warnings = scope.run(async { Ok(following.await) }).await.unwrap_or_default();
        warnings.extend(self.await_starts(&before, &after, scope).await);
        Ok(warnings)
    }

    /// A new subscription without a refresh must have every change that follows its statement.
    async fn await_starts(&self, before: &Snapshot, after: &Snapshot, scope: &Scope) -> Vec<Error> {
        let is_new = |own: &&Arc<Subscription>| before.subscriptions().all(|old| old.id != own.id);
        let mut warnings = Vec::new();
        for own in Vec::from_iter(after.subscriptions().filter(|own| !own.loads() && !own.is_restored).filter(is_new)) {
            if let Err(error) = scope.run(async { self.replication()?.wait(own.queue, Some(own.id)).await }).await {
                let message =
                    format!("subscription \"{}\" is created, but has not started: {}", own.name, error.message);
                warnings.push(
                    Error::new(SqlState::WARNING, message)
                        .with_hint("Changes before its start do not reach the target."),
                );
            }
        }
        warnings
    }
}
