//! What the gateway itself remembers of replication, in an SQLite file: a few JSON notes, the events, and
//! the exceptions.

use std::path::{Path, PathBuf};

use fedgate_api::{Error, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::block_in_place;

/// Entry N takes a file from format N to N + 1. A released entry never changes.
const MIGRATIONS: [&str; 2] = [
    "CREATE TABLE notes (kind TEXT NOT NULL, name TEXT NOT NULL, note TEXT NOT NULL, PRIMARY KEY (kind, name)) STRICT;
     CREATE TABLE events (
         id INTEGER PRIMARY KEY, time INTEGER NOT NULL, server TEXT NOT NULL, queue TEXT, subscription TEXT,
         kind TEXT NOT NULL, message TEXT NOT NULL) STRICT",
    "CREATE TABLE exceptions (
         id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, queue TEXT NOT NULL, subscription TEXT NOT NULL,
         position INTEGER NOT NULL, committed INTEGER NOT NULL, ordinal INTEGER NOT NULL, operation TEXT NOT NULL,
         key TEXT NOT NULL, conflict TEXT, outcome TEXT NOT NULL, old_row TEXT, new_row TEXT, target_row TEXT,
         UNIQUE (subscription, position, committed, ordinal, key)) STRICT",
];
const KEPT_EVENTS: i64 = 10_000;

pub struct Journal {
    path: PathBuf,
    database: Mutex<Connection>,
}

/// Something that is stored under a name.
pub trait Note: Serialize + DeserializeOwned {
    const KIND: &str;
}

/// What an event is about. The server is the source.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub server: &'a str,
    pub queue: Option<&'a str>,
    pub subscription: Option<&'a str>,
}

pub struct Event {
    pub id: i64,
    pub time: jiff::Timestamp,
    pub server: String,
    pub queue: Option<String>,
    pub subscription: Option<String>,
    pub kind: String,
    pub message: String,
}

impl Journal {
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("journal.db");
        let database = Connection::open(&path).map_err(|cause| failed(&path, cause))?;
        let journal = Self { path, database: Mutex::new(database) };
        journal.with(|database| database.execute_batch("PRAGMA synchronous = EXTRA"))?;
        let format: u32 = journal.with(|database| database.query_one("PRAGMA user_version", [], |row| row.get(0)))?;
        let known = MIGRATIONS.len() as u32;
        let pending = MIGRATIONS
            .get(format as usize..)
            .ok_or_else(|| Error::newer_format(journal.path.display(), format, known))?;
        let migration = format!("BEGIN; {}; PRAGMA user_version = {known}; COMMIT", pending.join(";"));
        if pending.is_empty() {
            Ok(journal)
        } else {
            journal.with(|database| database.execute_batch(&migration)).map(|()| journal)
        }
    }

    pub fn get<T: Note>(&self, name: impl ToString) -> Result<Option<T>> {
        let sql = "SELECT note FROM notes WHERE (kind, name) = (?, ?)";
        let note = self.with(|own| own.query_one(sql, [T::KIND, &name.to_string()], |row| row.get(0)).optional())?;
        note.map(|note: String| serde_json::from_str(&note).map_err(|cause| failed(&self.path, cause))).transpose()
    }

    pub fn names<T: Note>(&self) -> Result<Vec<String>> {
        let sql = "SELECT name FROM notes WHERE kind = ?";
        self.with(|database| database.prepare(sql)?.query_map([T::KIND], |row| row.get(0))?.collect())
    }

    pub fn put<T: Note>(&self, name: impl ToString, note: &T) -> Result<()> {
        let row = [T::KIND.to_owned(), name.to_string(), serde_json::to_string(note).map_err(Error::internal)?];
        self.with(|database| database.execute("REPLACE INTO notes VALUES (?, ?, ?)", row)).map(drop)
    }

    pub fn remove<T: Note>(&self, name: impl ToString) -> Result<()> {
        let sql = "DELETE FROM notes WHERE (kind, name) = (?, ?)";
        self.with(|database| database.execute(sql, [T::KIND, &name.to_string()])).map(drop)
    }

    /// It goes to the gateway's log too, and only there if the disk is full.
    pub fn record(&self, Subject { server, queue, subscription }: Subject, kind: &str, message: &str) {
        if matches!(kind, "fault" | "stopped" | "stale") {
            tracing::warn!(server, queue, subscription, kind, text = message, "replication");
        } else {
            tracing::info!(server, queue, subscription, kind, text = message, "replication");
        }
        let row = (jiff::Timestamp::now().as_microsecond(), server, queue, subscription, kind, message);
        let outcome = self.with(|database| {
            let transaction = database.unchecked_transaction()?;
            transaction.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)?;
            transaction.execute("DELETE FROM events WHERE id <= last_insert_rowid() - ?", [KEPT_EVENTS])?;
            transaction.commit()
        });
        outcome.unwrap_or_else(|error| tracing::warn!("did not keep an event: {}", error.message));
    }

    pub fn events(&self) -> Result<Vec<Event>> {
        let event = |row: &rusqlite::Row| {
            let (id, time, server, queue, subscription, kind, message) = row.try_into()?;
            let time = jiff::Timestamp::from_microsecond(time).unwrap_or_default();
            Ok(Event { id, time, server, queue, subscription, kind, message })
        };
        self.with(|database| database.prepare("SELECT * FROM events ORDER BY id")?.query_map([], event)?.collect())
    }

    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        block_in_place(|| work(&self.database.lock())).map_err(|cause| failed(&self.path, cause))
    }
}

/// An error's message and its mend, for an event.
pub fn told(error: &Error) -> String {
    let more = [&error.detail, &error.hint].into_iter().flatten();
    more.fold(format!("{}.", error.message), |text, more| text + " " + more)
}

pub fn failed(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io(format_args!("use {}", path.display()), cause)
        .with_hint("Check the free space in the gateway's data directory, and its permissions.")
}
