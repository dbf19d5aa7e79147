//! The catalog's file: an SQLite database with one JSON row for each object.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use fedgate_api::{Error, Result, SqlState};
use rusqlite::Connection;

use crate::{Id, Snapshot};

/// Entry N takes a file from format N to N + 1. A released entry never changes.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE objects (id INTEGER PRIMARY KEY, definition TEXT NOT NULL) STRICT;
    CREATE TABLE state (next_id INTEGER NOT NULL, set_up INTEGER NOT NULL) STRICT;
    INSERT INTO state VALUES (0, 0);
"];

pub struct Store {
    path: PathBuf,
    database: Connection,
}

impl Store {
    pub fn open(path: &Path) -> Result<(Self, Snapshot)> {
        crate::private_file(path).map_err(|cause| failed(path, cause))?;
        let database = Connection::open(path).map_err(|cause| failed(path, cause))?;
        let mut store = Self { path: path.to_owned(), database };
        let version: u32 = store.with(|database| database.query_one("PRAGMA user_version", [], |row| row.get(0)))?;
        let Some(pending) = MIGRATIONS.get(version as usize..) else {
            let message = format!(
                "the catalog {} has format {version}; this fedgate knows up to {}",
                path.display(),
                MIGRATIONS.len()
            );
            return Err(Error::new(SqlState::NOT_SUPPORTED, message).with_hint("Run the newer fedgate that wrote it."));
        };
        store.with(|database| {
            // EXTRA also syncs the journal's removal, which is the commit. Freed pages may have held secrets.
            database.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")?;
            let transaction = database.transaction()?;
            pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            transaction.execute("DELETE FROM objects WHERE NOT (SELECT set_up FROM state)", [])?;
            transaction.commit()
        })?;
        let snapshot = store.read()?;
        Ok((store, snapshot))
    }

    fn read(&mut self) -> Result<Snapshot> {
        let (next_id, definitions): (Id, Vec<String>) = self.with(|database| {
            let mut objects = database.prepare("SELECT definition FROM objects")?;
            let definitions = objects.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
            Ok((database.query_one("SELECT next_id FROM state", [], |row| row.get(0))?, definitions))
        })?;
        let mut snapshot = Snapshot::default();
        snapshot.next_id.fetch_max(next_id, Relaxed);
        for definition in definitions {
            snapshot.put(serde_json::from_str(&definition).map_err(|cause| failed(&self.path, cause))?);
        }
        Ok(snapshot)
    }

    /// Makes the file agree with the snapshot about the `touched` objects.
    pub fn write(&mut self, snapshot: &Snapshot, touched: &BTreeSet<Id>) -> Result<()> {
        let definition = |id: &Id| Ok((*id, snapshot.objects.get(id).map(serde_json::to_string).transpose()?));
        let rows: Vec<_> =
            touched.iter().map(definition).collect::<serde_json::Result<_>>().map_err(Error::internal)?;
        self.with(|database| {
            let transaction = database.transaction()?;
            for (id, definition) in rows {
                match definition {
                    Some(json) => {
                        transaction.prepare_cached("REPLACE INTO objects VALUES (?1, ?2)")?.execute((id, json))
                    }
                    None => transaction.prepare_cached("DELETE FROM objects WHERE id = ?1")?.execute([id]),
                }?;
            }
            transaction.execute("UPDATE state SET next_id = ?1", [snapshot.next_id.load(Relaxed)])?;
            transaction.commit()
        })
    }

    pub fn is_set_up(&mut self) -> Result<bool> {
        self.with(|database| database.query_one("SELECT set_up FROM state", [], |row| row.get(0)))
    }

    pub fn finish_set_up(&mut self) -> Result<()> {
        self.with(|database| database.execute_batch("UPDATE state SET set_up = 1"))
    }

    fn with<T>(&mut self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut self.database).map_err(|cause| failed(&self.path, cause))
    }
}

fn failed(path: &Path, cause: impl Display) -> Error {
    Error::io(format_args!("use the catalog {}", path.display()), cause)
        .with_hint("Check the disk's free space and the file's permissions. If the file is damaged, restore a backup.")
}
