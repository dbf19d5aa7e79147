//! Every lease of the process, from its wait for the pool until the source has confirmed its end.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Monitor, Phase, Progress, Quota};
use crate::{Error, Result, Scope};

#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    open: BTreeMap<u64, Entry>,
    /// The statements that need a server, with or without a lease.
    claims: BTreeMap<u64, (u32, Scope)>,
    last: u64,
    /// Statements that began before a server was dropped may still ask for it.
    dropped: BTreeMap<u32, Error>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub client: i32,
    pub server_id: u32,
    pub server: Arc<str>,
    pub quota: Arc<Quota>,
    /// The statement's or the cursor's.
    pub scope: Scope,
    pub monitor: Monitor,
}

/// One lease at one moment.
pub struct RemoteWork {
    pub client: i32,
    pub server: Arc<str>,
    pub progress: Progress,
}

/// While this lives, dropping the server stops the statement.
pub struct Claim {
    ledger: Ledger,
    number: u64,
}

/// Keeps an entry in the ledger until it is dropped.
pub struct Listing {
    claim: Claim,
    client: i32,
    pub monitor: Monitor,
}

/// Why a wait for a connection would never end.
pub(super) enum Deadlock {
    OwnCursors,
    /// With the other clients that wait.
    Cycle(Vec<i32>),
}

impl Entry {
    /// Whether it keeps its connection until its client does something.
    fn is_pinned(&self) -> bool {
        matches!(self.monitor.phase(), Phase::Suspended | Phase::Idle) && self.scope.check().is_ok()
    }
}

impl Ledger {
    /// Oldest first.
    pub fn list(&self) -> Vec<RemoteWork> {
        let work = |entry: &Entry| RemoteWork {
            client: entry.client,
            server: entry.server.clone(),
            progress: entry.monitor.progress(),
        };
        self.0.lock().open.values().map(work).collect()
    }

    /// The phase of each lease that draws on a quota.
    pub fn phases(&self, quota: &Arc<Quota>) -> Vec<Phase> {
        let entries = self.0.lock();
        let phases = entries.open.values().filter(|entry| Arc::ptr_eq(&entry.quota, quota)).map(|e| e.monitor.phase());
        phases.filter(|phase| *phase != Phase::Awaiting).collect()
    }

    /// Stops every statement that uses the server, at its other servers too, and refuses those that come later.
    pub fn drop_server(&self, server_id: u32, reason: Error) {
        let mut entries = self.0.lock();
        for (_, scope) in entries.claims.values().filter(|(claimed, _)| *claimed == server_id) {
            scope.cancel(reason.clone());
        }
        entries.dropped.insert(server_id, reason);
    }

    pub fn claim(&self, server_id: u32, scope: &Scope) -> Result<Claim> {
        let mut entries = self.0.lock();
        if let Some(reason) = entries.dropped.get(&server_id) {
            return Err(reason.clone());
        }
        entries.last += 1;
        let number = entries.last;
        entries.claims.insert(number, (server_id, scope.clone()));
        Ok(Claim { ledger: self.clone(), number })
    }

    pub(super) fn open(&self, entry: Entry) -> Result<Listing> {
        let (claim, client, monitor) =
            (self.claim(entry.server_id, &entry.scope)?, entry.client, entry.monitor.clone());
        self.0.lock().open.insert(claim.number, entry);
        Ok(Listing { claim, client, monitor })
    }
}

impl Listing {
    /// A waiting client is stuck if all the connections that it could get are pinned by stuck clients. If this one is,
    /// and they are waiting for it in turn, it stops counting as waiting, so that no second client gives up as well.
    pub(super) fn deadlock(&self) -> Option<Deadlock> {
        let entries = self.claim.ledger.0.lock();
        let all = || entries.open.values();
        all().find(|entry| entry.client == self.client && entry.is_pinned())?;
        let pinned: Vec<_> = all().filter(|entry| entry.is_pinned()).collect();
        let holders = |quota: &Arc<Quota>| -> Vec<i32> {
            pinned.iter().filter(|entry| Arc::ptr_eq(&entry.quota, quota)).map(|entry| entry.client).collect()
        };
        let queued = all().filter(|entry| entry.monitor.phase() == Phase::Queued);
        let mut stuck: HashMap<_, _> = queued.map(|entry| (entry.client, &entry.quota)).collect();
        loop {
            let before = stuck.clone();
            stuck.retain(|_, quota| holders(quota).iter().filter(|c| before.contains_key(c)).count() >= quota.size());
            if stuck.len() == before.len() {
                break;
            }
        }
        let (mut awaited, mut pending) = (BTreeSet::new(), vec![self.client]);
        while let Some(client) = pending.pop() {
            let next = stuck.get(&client).into_iter().flat_map(|quota| holders(quota));
            pending.extend(next.filter(|holder| stuck.contains_key(holder) && awaited.insert(*holder)));
        }
        let others: Vec<_> = awaited.take(&self.client).map(|_| awaited.into_iter().collect())?;
        self.monitor.enter(Phase::Closing);
        Some(if others.is_empty() { Deadlock::OwnCursors } else { Deadlock::Cycle(others) })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut entries = self.ledger.0.lock();
        entries.claims.remove(&self.number);
        entries.open.remove(&self.number);
    }
}
