//! Copies data between sources: once, by the cursor load, and from then on from the source's log. It knows no query
//! engine, and gets what it needs of one through [`Host`].
//!
//! A committed transaction takes this way:
//!
//! 1. `capture` reads it from the source's one slot, and appends it to the `trail`, a log on the gateway's disk. Only
//!    then may the source forget it.
//! 2. Each queue's `applier` reads the trail at its own pace. `replay` picks the changes of its subscriptions, and
//!    leaves out what `peers` have already. `route` turns them into the target's columns, `conflict` settles those that
//!    do not find their row as it was, and `merge` leaves one edit for each row that many transactions changed. A
//!    `handler` gets each change as it is.
//! 3. One transaction at the target has those edits and the queue's new `position`. So after any failure, the target
//!    itself says where to go on.
//!
//! The log does not show everything. `capture` also surveys the source's tables, and `replica` compares what it finds
//! with what the target holds, which is stored beside the position. Where they part, `refresh` loads the rows anew.

mod applier;
mod capture;
mod cleanup;
mod conflict;
mod handler;
mod host;
mod journal;
mod load;
mod merge;
mod peers;
mod position;
mod preflight;
mod refresh;
mod replay;
mod replica;
mod report;
mod route;
mod skip;
mod standing;
mod supervisor;
mod switch;
mod target;
mod ties;
mod trail;
mod verify;
mod wait;

use std::time::Duration;

use fedgate_api::{Error, SqlState};

pub use conflict::{Exception, Kept};
pub use host::{Client, Formula, Host, Link, Output};
pub use journal::Event;
pub use load::CursorLoad;
pub use preflight::{check_agents, check_queue, check_subscription, create_target};
pub use report::{QueueReport, SourceReport, SubscriptionReport};
pub use supervisor::{Replication, Settings};
pub use verify::{Difference, Verdict};

/// A name that no other gateway will choose.
pub fn token() -> String {
    format!("{:016x}", rand::random::<u64>())
}

/// The pause before work is tried again that has failed so many times in a row.
fn backoff(failures: u32) -> Duration {
    Duration::from_millis(25 << failures.min(7))
}

/// Whether work has given way to another transaction.
fn is_contention(error: &Error) -> bool {
    matches!(error.state, SqlState::DEADLOCK | SqlState::LOCK_NOT_AVAILABLE)
}
