//! The catalog's file: an SQLite database with one JSON row for each object.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fedgate_api::{Error, Result};
use rusqlite::backup::Backup;
use rusqlite::{Connection, OpenFlags};

use crate::{Id, Snapshot};

/// Entry N takes a file from format N to N + 1. A released entry never changes.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE objects (id INTEGER PRIMARY KEY, definition TEXT NOT NULL) STRICT;
    CREATE TABLE state (next_id INTEGER NOT NULL, set_up INTEGER NOT NULL) STRICT;
    INSERT INTO state VALUES (0, 0);
    ",
    // Format 1 had one user, who now owns everything. Others get what they would have in a new catalog.
    "
    ALTER TABLE objects ADD COLUMN properties TEXT;
    INSERT INTO objects (id, definition) VALUES (5, json_object('kind', 'database'));
    UPDATE objects
    SET definition = json_set(
        definition, '$.login', json('true'), '$.inherit', json('true'), '$.roles', json('[]'), '$.settings', json('{}'))
    WHERE definition ->> 'kind' = 'user';
    UPDATE objects SET properties = json_object('owner', admin)
    FROM (SELECT min(id) AS admin FROM objects WHERE definition ->> 'kind' = 'user')
    WHERE definition ->> 'kind' NOT IN ('user', 'mapping');
    UPDATE objects
    SET properties = json_set(properties, '$.grants', json_array(json_object(
        'grantor', properties ->> 'owner', 'privilege', iif(id = 5, 'connect', 'usage'), 'grantable', json('false'))))
    WHERE id = 5 OR (definition ->> 'kind', definition ->> 'name') = ('schema', 'public');
    ",
    // Format 3 only adds: plugins, and tables with a definition.
    "",
    // So does format 4: queues and subscriptions.
    "",
    // And format 5: subscriptions that compute, have peers, or hand their changes over.
    "",
];

pub struct Store {
    path: PathBuf,
    database: Connection,
}

impl Store {
    pub fn open(path: &Path) -> Result<(Self, Snapshot)> {
        crate::private_file(path).map_err(|cause| failed(path, cause))?;
        let database = Connection::open(path).map_err(|cause| failed(path, cause))?;
        Self { path: path.to_owned(), database }.load()
    }

    /// What the file holds now, though a gateway may be using it. The file stays as it is, whatever its format.
    pub fn peek(path: &Path) -> Result<Snapshot> {
        let copying = || {
            let file = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            let mut database = Connection::open_in_memory()?;
            Backup::new(&file, &mut database)?.run_to_completion(i32::MAX, Duration::from_millis(10), None)?;
            Ok::<_, rusqlite::Error>(database)
        };
        let database = copying().map_err(|cause| failed(path, cause))?;
        Ok(Self { path: path.to_owned(), database }.load()?.1)
    }

    fn load(mut self) -> Result<(Self, Snapshot)> {
        let version: u32 = self.with(|database| database.query_one("PRAGMA user_version", [], |row| row.get(0)))?;
        let Some(pending) = MIGRATIONS.get(version as usize..) else {
            let known = MIGRATIONS.len() as u32;
            return Err(Error::newer_format(format_args!("the catalog {}", self.path.display()), version, known));
        };
        self.with(|database| {
            // EXTRA also syncs the journal's removal, which is the commit. Freed pages may have held secrets.
            database.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")?;
            let transaction = database.transaction()?;
            pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            transaction.execute("DELETE FROM objects WHERE NOT (SELECT set_up FROM state)", [])?;
            transaction.commit()
        })?;
        let snapshot = self.read()?;
        Ok((self, snapshot))
    }

    fn read(&mut self) -> Result<Snapshot> {
        let (next_id, rows): (Id, Vec<(Id, String, Option<String>)>) = self.with(|database| {
            let mut objects = database.prepare("SELECT id, definition, properties FROM objects")?;
            let rows = objects.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
            Ok((database.query_one("SELECT next_id FROM state", [], |row| row.get(0))?, rows))
        })?;
        let (mut snapshot, damaged) = (Snapshot::default(), |cause| failed(&self.path, cause));
        snapshot.next_id.fetch_max(next_id, Relaxed);
        for (id, definition, properties) in rows {
            snapshot.put(serde_json::from_str(&definition).map_err(damaged)?);
            if let Some(properties) = properties {
                snapshot.properties.insert(id, serde_json::from_str(&properties).map_err(damaged)?);
            }
        }
        Ok(snapshot)
    }

    /// Makes the file agree with the snapshot about the `touched` objects.
    pub fn write(&mut self, snapshot: &Snapshot, touched: &BTreeSet<Id>) -> Result<()> {
        let row = |id: &Id| {
            let properties = snapshot.properties.get(id).map(serde_json::to_string).transpose()?;
            Ok((*id, snapshot.objects.get(id).map(serde_json::to_string).transpose()?, properties))
        };
        let rows: Vec<_> = touched.iter().map(row).collect::<serde_json::Result<_>>().map_err(Error::internal)?;
        self.with(|database| {
            let transaction = database.transaction()?;
            for row in rows {
                match row {
                    (_, Some(_), _) => {
                        transaction.prepare_cached("REPLACE INTO objects VALUES (?, ?, ?)")?.execute(row)
                    }
                    (id, None, _) => transaction.prepare_cached("DELETE FROM objects WHERE id = ?")?.execute([id]),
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
