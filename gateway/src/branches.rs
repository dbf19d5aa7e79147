//! The branches of a client's transaction: its transactions at sources.
//!
//! One begins when the client first writes a server, or first reads it under REPEATABLE READ, and keeps its connection
//! to the end. Every later statement of the transaction uses that connection for that server. Only one server may be
//! written, so the commit is that server's alone and cannot be half done.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::{Backend, Error, Lease, Result, Savepoint, Scope, ScopeGuard, TransactionRequest};
use fedgate_catalog::{Id, Server};
use parking_lot::Mutex;

use crate::context::Context;
use crate::readers::Using;
use crate::sources;
use crate::system::LoadEntry;

/// A lease that outlasts a statement.
pub struct Held {
    pub lease: Lease,
    /// Whose user mapping it was opened under.
    login: Id,
    _scope: ScopeGuard,
}

pub struct Branches {
    /// The client connection's.
    scope: Scope,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: BTreeMap<Id, Branch>,
    written: Option<Arc<Server>>,
    /// For each of the client's savepoints, what was written and how many loads there were.
    savepoints: Vec<(Option<Arc<Server>>, usize)>,
    /// Those that wait for the commit.
    loads: Vec<LoadEntry>,
}

struct Branch {
    held: Arc<Held>,
    backend: Option<Backend>,
    /// Whether it began after a wait for the outcome of open writers.
    waited: bool,
    /// A savepoint is set at the source only before a write, where it stands for all of the client's since the last
    /// write. For each, the depth of the deepest of those.
    savepoints: Vec<usize>,
}

impl Drop for Branch {
    fn drop(&mut self) {
        if Arc::strong_count(&self.held) > 1 {
            self.held.lease.roll_back();
        }
    }
}

impl Branches {
    pub fn new(connection: &Scope) -> Arc<Self> {
        Arc::new(Self { scope: connection.clone(), state: Mutex::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().open.is_empty()
    }

    pub fn has_written(&self) -> bool {
        self.state.lock().written.is_some()
    }

    pub fn has(&self, server: Id) -> bool {
        self.state.lock().open.contains_key(&server)
    }

    /// [`Branch::waited`], or `None` if the server has no branch.
    pub fn waited(&self, server: Id) -> Option<bool> {
        self.state.lock().open.get(&server).map(|branch| branch.waited)
    }

    pub fn backends(&self) -> Vec<Backend> {
        self.state.lock().open.values().filter_map(|branch| branch.backend.clone()).collect()
    }

    /// The server's branch if it has one, free for the statement.
    pub async fn held(&self, server: Id, context: &Context) -> Result<Option<Arc<Held>>> {
        context.readers.park(Using::Branch(server), context).await?;
        match self.state.lock().open.get(&server) {
            Some(branch) if !context.logs_in_like(server, branch.held.login) => {
                Err(context.two_logins(server, "transaction"))
            }
            branch => Ok(branch.map(|branch| branch.held.clone())),
        }
    }

    /// A connection that lasts until it is dropped or the client leaves.
    pub async fn hold(&self, server: Id, context: &Context) -> Result<Arc<Held>> {
        let (pool, scope) = (context.pool(server)?, self.scope.owned_child());
        let lease = context.scope.run(pool.lease(context.handle, &scope)).await?;
        Ok(Arc::new(Held { lease, login: context.login(server), _scope: scope }))
    }

    /// Comes before the statement takes any lease. It fails unless the transaction may write the server.
    pub async fn admit_write(&self, server: &Server, context: &Context) -> Result<()> {
        let written = self.state.lock().written.clone();
        match written {
            Some(first) if first.id != server.id => Err(Error::unsupported(format!(
                "writing server \"{}\" in a transaction that has written server \"{}\"",
                server.name, first.name
            ))
            .with_detail("The two could not be committed together.")
            .with_hint("COMMIT first, and write the second server in a transaction of its own.")),
            _ if sources::wrapper(&server.wrapper)?.readers_block_commits() => {
                context.readers.park(Using::Server(server.id), context).await
            }
            _ => Ok(()),
        }
    }

    /// The statement's lease on the server's branch, which begins here if need be, on `own` if that is given. One that
    /// `writes` has passed [`Self::admit_write`].
    pub async fn join(
        &self,
        server: &Arc<Server>,
        writes: bool,
        own: Option<&Arc<Held>>,
        context: &Context,
    ) -> Result<Lease> {
        let held = match self.held(server.id, context).await? {
            Some(held) => held,
            None => {
                let held = match own {
                    Some(own) => own.clone(),
                    None => self.hold(server.id, context).await?,
                };
                let waited = own.is_none() && context.waits(server);
                // If the begin is stopped halfway, dropping this undoes it.
                let mut branch = Branch { held: held.clone(), backend: None, waited, savepoints: Vec::new() };
                let request = TransactionRequest { isolation: context.isolation, writes };
                branch.backend = Some(held.lease.within(&context.scope).begin(request).await?);
                self.state.lock().open.insert(server.id, branch);
                held
            }
        };
        let lease = held.lease.within(&context.scope);
        if writes {
            self.prepare_write(server, &lease).await?;
        }
        Ok(lease)
    }

    async fn prepare_write(&self, server: &Arc<Server>, lease: &Lease) -> Result<()> {
        let depth = self.state.lock().savepoints.len();
        let set = self
            .state
            .lock()
            .open
            .get(&server.id)
            .map(|branch| (branch.savepoints.last().copied(), branch.savepoints.len()));
        if let Some((deepest, count)) = set
            && deepest.unwrap_or(0) < depth
        {
            lease.savepoint(Savepoint::Set(count)).await?;
            self.state.lock().open.entry(server.id).and_modify(|branch| branch.savepoints.push(depth));
        }
        self.state.lock().written = Some(server.clone());
        Ok(())
    }

    pub fn add_load(&self, load: LoadEntry) {
        self.state.lock().loads.push(load);
    }

    pub fn set_savepoint(&self) {
        let mut state = self.state.lock();
        let saved = (state.written.clone(), state.loads.len());
        state.savepoints.push(saved);
    }

    /// Ends the savepoint at this depth, counted from 1, and those after it. If it is to `roll_back`, that one stays.
    pub async fn leave_savepoint(&self, depth: usize, roll_back: bool, context: &Context) -> Result<()> {
        let left = if roll_back { depth } else { depth - 1 };
        let branches: Vec<_> =
            self.state.lock().open.iter().map(|(id, branch)| (*id, branch.savepoints.clone())).collect();
        for (server, mut set) in branches {
            let Some(first) = set.iter().position(|deepest| *deepest >= depth) else { continue };
            let still_needed = set[..first].last().copied().unwrap_or(0) < left;
            let kept = first + usize::from(still_needed);
            if roll_back || kept < set.len() {
                let step = if roll_back { Savepoint::RollBackTo(first) } else { Savepoint::Release(kept) };
                context.lease(server).await?.savepoint(step).await?;
            }
            set.truncate(first);
            set.extend(still_needed.then_some(left));
            self.state.lock().open.entry(server).and_modify(|branch| branch.savepoints = set);
        }
        let mut state = self.state.lock();
        if roll_back {
            let (written, loads) = state.savepoints[depth - 1].clone();
            state.written = written;
            state.loads.truncate(loads);
        }
        state.savepoints.truncate(left);
        Ok(())
    }

    /// Commits the written server's branch, and ends the others.
    pub async fn commit(&self, context: &Context) -> Result<()> {
        let outcome = self.commit_written(context).await;
        let ended = std::mem::take(&mut *self.state.lock());
        ended.loads.iter().for_each(|load| load.end(outcome.as_ref().err()));
        outcome
    }

    async fn commit_written(&self, context: &Context) -> Result<()> {
        context.readers.park(Using::AnyBranch, context).await?;
        let Some(server) = self.state.lock().written.clone() else { return Ok(()) };
        context.lease(server.id).await?.commit().await
    }

    /// Nobody waits for the sources to do it.
    pub fn roll_back(&self) {
        let ended = std::mem::take(&mut *self.state.lock());
        drop(ended);
    }
}
