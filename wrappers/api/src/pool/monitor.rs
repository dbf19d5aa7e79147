//! What one lease is doing, for others to see.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;

/// How many bytes of a statement are kept for display.
const SHOWN: usize = 4096;

/// In the order of how surely the client is waiting for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The outcome of open writers.
    Awaiting,
    #[default]
    Queued,
    Connecting,
    Active,
    /// It has rows that nobody is taking.
    Suspended,
    /// Between operations.
    Idle,
    Cancelling,
    Closing,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Awaiting => "waiting for outcome",
            Self::Queued => "waiting for pool",
            Self::Connecting => "connecting",
            Self::Active => "active",
            Self::Suspended => "waiting for reader",
            Self::Idle => "idle",
            Self::Cancelling => "cancelling",
            Self::Closing => "closing",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Progress {
    pub phase: Phase,
    /// What the source calls this session.
    pub pid: Option<i64>,
    /// The current remote statement, or else the last.
    pub sql: Option<String>,
    /// Read or written by that statement.
    pub rows: u64,
    /// When that statement began, or else the wait for a connection.
    pub since: Instant,
    /// The open writers that it is waiting for.
    pub blockers: Option<String>,
}

/// The wrapper reports its session and statements here. The pool reports the rest.
#[derive(Clone, Debug)]
pub struct Monitor(Arc<Mutex<Progress>>);

impl Default for Monitor {
    fn default() -> Self {
        let (phase, since) = (Phase::default(), Instant::now());
        let progress = Progress { phase, pid: None, sql: None, rows: 0, since, blockers: None };
        Self(Arc::new(Mutex::new(progress)))
    }
}

impl Monitor {
    pub fn set_pid(&self, pid: Option<i64>) {
        self.0.lock().pid = pid;
    }

    pub fn set_blockers(&self, blockers: String) {
        self.0.lock().blockers = Some(blockers);
    }

    /// A statement is about to be sent.
    pub fn running(&self, sql: &str) {
        let mut progress = self.0.lock();
        (progress.sql, progress.rows, progress.since) = (Some(abridged(sql).to_owned()), 0, Instant::now());
    }

    pub(super) fn progress(&self) -> Progress {
        self.0.lock().clone()
    }

    pub(super) fn phase(&self) -> Phase {
        self.0.lock().phase
    }

    pub(super) fn enter(&self, phase: Phase) {
        self.0.lock().phase = phase;
    }

    pub(super) fn count(&self, rows: u64) {
        self.0.lock().rows += rows;
    }

    /// Awaits the reader of the rows.
    pub(super) async fn suspended<T>(&self, waiting: impl Future<Output = T>) -> T {
        let mut waiting = pin!(waiting);
        if let Some(at_once) = (&mut waiting).now_or_never() {
            return at_once;
        }
        self.enter(Phase::Suspended);
        let outcome = waiting.await;
        self.enter(Phase::Active);
        outcome
    }
}

/// As much of a statement as the activity views show.
pub fn abridged(sql: &str) -> &str {
    &sql[..sql.floor_char_boundary(SHOWN)]
}
