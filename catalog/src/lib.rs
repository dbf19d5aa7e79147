//! What the gateway knows: servers, user mappings, schemas, nicknames, views and users.
//!
//! Readers take an immutable [`Snapshot`] and never wait. A transaction collects [`Change`]s in a [`Draft`], which
//! shows them to that transaction alone. [`Catalog::commit`] applies them again to the newest snapshot, writes the
//! result to disk, and only then publishes it.

mod change;
mod objects;
mod secrets;
mod snapshot;
mod store;
mod view;

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState};
use parking_lot::{Mutex, RwLock};

pub use change::{Change, Draft, Existing, Name, OptionEdit};
pub use objects::{Id, Mapping, Nickname, Schema, Server, User, Verifier};
pub use secrets::Keyring;
pub use snapshot::Snapshot;
pub use view::{Binding, Target, View, ViewColumn};

use store::Store;

pub struct Catalog {
    current: RwLock<Snapshot>,
    store: Mutex<Store>,
    keyring: Arc<Keyring>,
    /// The system releases the lock however the process ends.
    _lock: File,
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
        let (store, snapshot) = Store::open(&dir.join("catalog.db"))?;
        let keyring = Arc::new(Keyring::open(dir)?);
        Ok(Self { current: RwLock::new(snapshot), store: Mutex::new(store), keyring, _lock: lock })
    }

    pub fn snapshot(&self) -> Snapshot {
        self.current.read().clone()
    }

    pub fn keyring(&self) -> &Arc<Keyring> {
        &self.keyring
    }

    /// Fails if what others have committed since keeps the draft from being committed now.
    pub fn check(&self, draft: &Draft) -> Result<()> {
        draft.clone().replay(self.snapshot()).map(drop)
    }

    /// Makes all of the draft's changes durable, or none. It blocks on the disk.
    pub fn commit(&self, draft: Draft) -> Result<()> {
        let mut store = self.store.lock();
        let (snapshot, touched) = draft.replay(self.snapshot())?;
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
