//! The branches of a client's transaction: its transactions at sources.
//!
//! One begins when the client first writes a server, or first reads it under REPEATABLE READ, and keeps its connection
//! to the end. Every later statement of the transaction uses that connection for that server. Only one server may be
//! written, so the commit is that server's alone and cannot be half done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use fedgate_api::{Backend, Error, Lease, Result, Rows, Savepoint, Scope, ScopeGuard, SqlState, TransactionRequest};
use fedgate_catalog::{Id, Server};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use crate::context::Context;
use crate::sources;
use crate::system::LoadEntry;

/// A lease that outlasts a statement.
pub struct Held {
    pub lease: Lease,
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
    /// The results that may still be coming over these servers' branches.
    readers: Vec<(BTreeSet<Id>, Weak<Reader>)>,
}

type Reader = tokio::sync::Mutex<BoxStream<'static, Result<Rows>>>;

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
        self.park(Some(server), context).await?;
        Ok(self.state.lock().open.get(&server).map(|branch| branch.held.clone()))
    }

    /// A connection that lasts until it is dropped or the client leaves.
    pub async fn hold(&self, server: Id, context: &Context) -> Result<Arc<Held>> {
        let (pool, scope) = (context.pool(server)?, self.scope.owned_child());
        let lease = context.scope.run(pool.lease(context.handle, &scope)).await?;
        Ok(Arc::new(Held { lease, _scope: scope }))
    }

    /// Fails unless the transaction may write the server.
    pub fn admit_write(&self, server: &Server) -> Result<()> {
        match &self.state.lock().written {
            Some(first) if first.id != server.id => Err(Error::unsupported(format!(
                "writing server \"{}\" in a transaction that has written server \"{}\"",
                server.name, first.name
            ))
            .with_detail("The two could not be committed together.")
            .with_hint("COMMIT first, and write the second server in a transaction of its own.")),
            _ => Ok(()),
        }
    }

    /// The statement's lease on the server's branch, which begins here if need be, on `own` if that is given.
    pub async fn join(
        &self,
        server: &Arc<Server>,
        writes: bool,
        own: Option<&Arc<Held>>,
        context: &Context,
    ) -> Result<Lease> {
        if writes {
            self.admit_write(server)?;
        }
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
                branch.backend = held.lease.within(&context.scope).begin(request).await?;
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
        let (depth, set) = {
            let state = self.state.lock();
            let set = state.open.get(&server.id).map_or(&[][..], |branch| &branch.savepoints);
            (state.savepoints.len(), (set.last().copied().unwrap_or(0), set.len()))
        };
        if let (deepest, count) = set
            && deepest < depth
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

    /// Lets a result that is read bit by bit give way to the transaction's later statements.
    pub fn reader(
        &self,
        servers: BTreeSet<Id>,
        rows: BoxStream<'static, Result<Rows>>,
    ) -> BoxStream<'static, Result<Rows>> {
        let mut state = self.state.lock();
        let servers: BTreeSet<_> = servers.into_iter().filter(|server| state.open.contains_key(server)).collect();
        if servers.is_empty() {
            return rows;
        }
        let reader = Arc::new(Reader::new(rows));
        state.readers.push((servers, Arc::downgrade(&reader)));
        let reading = stream::try_unfold(reader, |reader| async {
            let rows = reader.lock().await.try_next().await?;
            Ok(rows.map(|rows| (rows, reader)))
        });
        reading.boxed()
    }

    /// Moves the rest of each result that uses the server's branch, or any, to a spool. That frees the connection, and
    /// keeps later writes out of the result.
    async fn park(&self, server: Option<Id>, context: &Context) -> Result<()> {
        let in_the_way = |(servers, _): &mut (BTreeSet<Id>, _)| server.is_none_or(|server| servers.contains(&server));
        let readers: Vec<_> = self.state.lock().readers.extract_if(.., in_the_way).collect();
        for reader in readers.into_iter().filter_map(|(_, reader)| reader.upgrade()) {
            let parking = async {
                let lost =
                    Error::new(SqlState::WRONG_STATE, "the rest of this result was lost with a failed statement");
                let (mut slot, mut spool) = (reader.lock().await, context.gateway.sources.spool());
                let mut rows = std::mem::replace(&mut *slot, stream::iter([Err(lost)]).boxed());
                let failure = loop {
                    match rows.try_next().await {
                        Ok(Some(rows)) => spool.push(rows.packed()?).await?,
                        end => break end.err(),
                    }
                };
                *slot = spool.replay().await?.map_ok(Rows::unpacked).chain(stream::iter(failure.map(Err))).boxed();
                Ok(())
            };
            context.scope.run(parking).await?;
        }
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
        self.park(None, context).await?;
        let Some(server) = self.state.lock().written.clone() else { return Ok(()) };
        let lease = context.lease(server.id).await?;
        refuse_to_wait_for_own_cursor(&server, context).await?;
        lease.commit().await
    }

    /// Nobody waits for the sources to do it.
    pub fn roll_back(&self) {
        let ended = std::mem::take(&mut *self.state.lock());
        drop(ended);
    }
}

/// For a server that is about to be committed.
pub async fn refuse_to_wait_for_own_cursor(server: &Server, context: &Context) -> Result<()> {
    let own = usize::from(context.branches.has(server.id));
    let held = async || Ok(context.gateway.sources.ledger().is_held_by(server.id, context.handle, own).await);
    if sources::wrapper(&server.wrapper)?.readers_block_commits() && context.scope.run(held()).await? {
        let message = format!("a cursor of this connection is still reading server \"{}\"", server.name);
        return Err(
            Error::new(SqlState::OBJECT_IN_USE, message).with_hint("CLOSE it first: the commit would wait for it.")
        );
    }
    Ok(())
}
