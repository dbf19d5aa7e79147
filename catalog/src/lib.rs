//! What the gateway knows: plugins, servers, user mappings, schemas, nicknames, views, queues, subscriptions, users and
//! their privileges.
//!
//! Readers take an immutable [`Snapshot`] and never wait. A transaction collects [`Change`]s in a [`Draft`], which
//! shows them to that transaction alone. [`Catalog::commit`] applies them again to the newest snapshot, writes the
//! result to disk, and only then publishes it.

mod change;
mod objects;
mod privilege;
mod replication;
mod secrets;
mod snapshot;
mod store;
mod user;
mod view;

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState};
use parking_lot::{Mutex, RwLock};

pub use change::{Change, Draft, Existing, Granting, Membership, Name, OptionEdit, ReplicationChange, Revocation};
pub use objects::{Id, ListedColumn, Mapping, Nickname, Plugin, Schema, Server};
pub use privilege::{Grant, Part, Privilege, Properties};
pub use replication::{Computation, ConflictAction, Peering, Queue, Subscription, Tables, TargetType};
pub use secrets::Keyring;
pub use snapshot::{DATABASE, DATABASE_ID, Snapshot};
pub use user::{ADMIN, User, UserEdit, Verifier};
pub use view::{Binding, Target, View, ViewColumn};

use store::Store;

const FILE: &str = "catalog.db";

pub struct Catalog {
    current: RwLock<Snapshot>,
    store: Mutex<Store>,
    keyring: Arc<Keyring>,
    /// The system releases the lock however the process ends.
    lock: File,
}

impl Catalog {
    /// Opens the catalog in `dir`, creating both if need be. One whose set-up never finished is emptied.
    pub fn open(dir: &Path) -> Result<Self> {
        let failed = |cause| Error::io(format_args!("use the data directory {}", dir.display()), cause);
        DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(failed)?;
        let lock = private_file(&dir.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(cause) => failed(cause),
            TryLockError::WouldBlock => Error::new(
                SqlState::OBJECT_IN_USE,
                format!("another fedgate is using the data directory {}", dir.display()),
            )
            .with_hint("Stop it, or give this one its own --data-dir."),
        })?;
        let (store, snapshot) = Store::open(&dir.join(FILE))?;
        let keyring = Arc::new(Keyring::open(dir)?);
        Ok(Self { current: RwLock::new(snapshot), store: Mutex::new(store), keyring, lock })
    }

    /// The catalog in `dir`, without a change to it or a wait for the gateway that may be running there.
    pub fn peek(dir: &Path) -> Result<Snapshot> {
        let missing = || {
            Error::new(SqlState::UNDEFINED_OBJECT, format!("there is no catalog in {}", dir.display()))
                .with_hint("Name the gateway's data directory with --data-dir.")
        };
        let path = Some(dir.join(FILE)).filter(|path| !path.try_exists().is_ok_and(|exists| !exists));
        Some(Store::peek(&path.ok_or_else(missing)?)?).filter(|catalog| catalog.user(ADMIN).is_ok()).ok_or_else(missing)
    }

    pub fn snapshot(&self) -> Snapshot {
        self.current.read().clone()
    }

    /// That of the newest snapshot.
    pub fn version(&self) -> u64 {
        self.current.read().version
    }

    /// Differs between data directories on one machine, even if one is a copy.
    pub fn identity(&self) -> Result<String> {
        let lock = self.lock.metadata().map_err(|cause| Error::io("examine the data directory", cause))?;
        Ok(format!("{} {}.{}", lock.ino(), lock.mtime(), lock.mtime_nsec()))
    }

    pub fn keyring(&self) -> &Arc<Keyring> {
        &self.keyring
    }

    /// Fails if what others have committed since keeps the draft from being committed now.
    pub fn check(&self, draft: &Draft) -> Result<()> {
        draft.clone().rebase(self.snapshot())
    }

    /// Makes all of the draft's changes durable, or none. It blocks on the disk.
    pub fn commit(&self, mut draft: Draft) -> Result<()> {
        let mut store = self.store.lock();
        draft.rebase(self.snapshot())?;
        let (mut snapshot, touched) = draft.finish();
        snapshot.version += 1;
        store.write(&snapshot, &touched)?;
        *self.current.write() = snapshot;
        Ok(())
    }

    pub fn is_set_up(&self) -> Result<bool> {
        self.store.lock().is_set_up()
    }

    /// Ends the first start. Until then, nothing that was committed survives a restart.
    pub fn finish_set_up(&self) -> Result<()> {
        self.store.lock().finish_set_up()
    }
}

/// Opens a file, creating it for its owner alone.
fn private_file(path: &Path) -> std::io::Result<File> {
    File::options().create(true).truncate(false).write(true).mode(0o600).open(path)
}
