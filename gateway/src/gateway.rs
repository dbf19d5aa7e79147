//! What all connections share.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Caller, Error, Ledger, PoolHost, Result, Scope, WrapperDir};
use fedgate_catalog::{Catalog, Draft};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::task::TaskTracker;

use crate::audit::Audit;
use crate::compute::Threads;
use crate::config::Config;
use crate::engine::Engine;
use crate::metrics::Metrics;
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
            committing: Mutex::default(),
        }))
    }

    pub async fn commit(self: &Arc<Self>, draft: Draft) -> Result<()> {
        let gateway = self.clone();
        let committing = tokio::task::spawn_blocking(move || {
            let _turn = gateway.committing.lock();
            let before = gateway.catalog.snapshot();
            gateway.catalog.commit(draft)?;
            let after = gateway.catalog.snapshot();
            gateway.sources.follow(&before, &after);
            let orphans = gateway.applications.all().into_iter().filter(|own| after.user_by_id(own.user.id).is_err());
            orphans.for_each(|application| application.stop(Stop::Connection));
            Ok(())
        });
        committing.await.map_err(|_| Error::panicked())?
    }
}
