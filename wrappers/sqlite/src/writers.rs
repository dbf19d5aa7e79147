//! A file has one writer at a time, and nothing says who that is or which tables it has written.

use std::time::{Duration, Instant};

use fedgate_api::{Error, Result};
use rusqlite::{ErrorCode, MAIN_DB, TransactionState};

use crate::session::{LOCK_POLL, Session};

const WATCH_TIME: Duration = Duration::from_millis(100);

/// Whether one transaction has the write lock now and keeps it for a while. The lock is tried and given back at once.
/// Writers that follow each other leave no gap for that, but a commit also shows that the first of them is done.
pub fn has_writer(session: &Session) -> Result<bool> {
    let (database, failed) = (&session.database, |error| session.error(error));
    if database.is_readonly(MAIN_DB).map_err(failed)? {
        return Err(Error::cannot_wait(
            &session.server,
            "the gateway may not write the file, so it cannot try its lock",
        ));
    }
    // Inside a transaction this connection is the writer, or has a snapshot that no wait could change.
    if database.transaction_state(Some(MAIN_DB)).map_err(failed)? != TransactionState::None {
        return Ok(false);
    }
    let version = || database.query_one("PRAGMA data_version", [], |row| row.get::<_, i64>(0)).ok();
    let (started, mut first) = (Instant::now(), None);
    while started.elapsed() < WATCH_TIME && !session.stop.is_wanted() {
        match database.execute_batch("BEGIN IMMEDIATE; ROLLBACK") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {}
            outcome => return outcome.map(|()| false).map_err(failed),
        }
        if version().is_some_and(|now| *first.get_or_insert(now) != now) {
            return Ok(false);
        }
        std::thread::sleep(LOCK_POLL);
    }
    Ok(true)
}
