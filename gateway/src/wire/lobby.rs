//! The connections that have not logged in yet.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use fedgate_api::{Error, Scope, SqlState};
use parking_lot::Mutex;

/// How many more may be logging in than may be logged in.
const SPARE: usize = 100;

/// When it is full, the oldest must leave. Turning the newest away would let idle sockets shut out cancel requests.
pub struct Lobby {
    size: usize,
    arrivals: AtomicU64,
    waiting: Mutex<BTreeMap<u64, Scope>>,
}

/// Keeps a connection's place until it is dropped.
pub struct Place<'a>(&'a Lobby, u64);

impl Lobby {
    pub fn new(max_clients: usize) -> Self {
        Self { size: max_clients + SPARE, arrivals: AtomicU64::new(0), waiting: Mutex::default() }
    }

    /// `scope` ends the connection.
    pub fn enter(&self, scope: &Scope) -> Place<'_> {
        let (mut waiting, arrival) = (self.waiting.lock(), self.arrivals.fetch_add(1, Ordering::Relaxed));
        if waiting.len() >= self.size
            && let Some((_, oldest)) = waiting.pop_first()
        {
            let message = format!("more than {} connections are logging in at once", self.size);
            oldest.cancel(Error::new(SqlState::TOO_MANY_CONNECTIONS, message).with_hint("Try again."));
        }
        waiting.insert(arrival, scope.clone());
        Place(self, arrival)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}
