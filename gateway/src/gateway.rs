//! What all connections share.

use std::path::Path;
use std::sync::Arc;

use fedgate_api::{Error, PoolHost, Result, Scope};
use fedgate_catalog::{Catalog, Draft};
use tokio_util::task::TaskTracker;

use crate::engine::Engine;
use crate::sources::Sources;
use crate::system::Applications;

/// The one database.
pub const DATABASE: &str = "fedgate";
/// The PostgreSQL whose behaviour clients should expect, and our own version.
pub const SERVER_VERSION: &str = concat!("15.0 (fedgate ", env!("CARGO_PKG_VERSION"), ")");

pub struct Gateway {
    pub catalog: Catalog,
    pub sources: Sources,
    pub engine: Engine,
    pub applications: Applications,
    /// The root of all scopes. It fires at shutdown.
    pub scope: Scope,
}

impl Gateway {
    pub fn open(data_dir: &Path, engine: Engine) -> Result<Arc<Self>> {
        let catalog = Catalog::open(data_dir)?;
        let host = PoolHost { tasks: TaskTracker::new(), spool_dir: data_dir.to_owned() };
        let sources = Sources::new(catalog.keyring().clone(), host);
        Ok(Arc::new(Self { catalog, sources, engine, applications: Applications::default(), scope: Scope::default() }))
    }

    pub async fn commit(self: &Arc<Self>, draft: Draft) -> Result<()> {
        let gateway = self.clone();
        let committing = tokio::task::spawn_blocking(move || {
            let outcome = gateway.catalog.commit(draft);
            gateway.sources.retain(&gateway.catalog.snapshot());
            outcome
        });
        committing.await.map_err(Error::internal)?
    }
}
