//! The cancel scope: a token that knows why it fired.
//!
//! Scopes form a tree: gateway, connection, statement, lease, remote statement. Firing one fires all below it, so each
//! way of stopping work is a single call at the right level.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

use crate::{Error, Result, SqlState};

#[derive(Clone, Debug, Default)]
pub struct Scope(Arc<Node>);

#[derive(Debug, Default)]
struct Node {
    token: CancellationToken,
    /// Set when this very node fires; to `None` if that is because its owner is gone.
    reason: OnceLock<Option<Error>>,
    parent: Option<Scope>,
}

impl Scope {
    pub fn child(&self) -> Self {
        Self(Arc::new(Node { token: self.0.token.child_token(), reason: OnceLock::new(), parent: Some(self.clone()) }))
    }

    /// A child that also fires when its owner drops it.
    pub fn owned_child(&self) -> ScopeGuard {
        ScopeGuard(self.child())
    }

    /// Fires the scope. The first reason stays.
    pub fn cancel(&self, reason: Error) {
        if !self.has_fired() {
            self.fire(Some(reason));
        }
    }

    /// Fails with the reason if the scope has fired. It takes no lock, so it can be called for every row.
    pub fn check(&self) -> Result<()> {
        if self.has_fired() { Err(self.reason()) } else { Ok(()) }
    }

    /// Waits until the scope fires, and gives the reason.
    pub async fn cancelled(&self) -> Error {
        self.0.token.cancelled().await;
        self.reason()
    }

    /// Awaits `work`, or drops it as soon as the scope fires.
    pub fn run<T>(&self, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
        Run { scope: self, fired: self.0.token.cancelled(), work }
    }

    fn fire(&self, reason: Option<Error>) {
        self.0.reason.get_or_init(|| reason);
        self.0.token.cancel();
    }

    fn lineage(&self) -> impl Iterator<Item = &Node> {
        std::iter::successors(Some(&*self.0), |node| node.parent.as_ref().map(|parent| &*parent.0))
    }

    fn has_fired(&self) -> bool {
        self.lineage().any(|node| node.reason.get().is_some())
    }

    fn reason(&self) -> Error {
        self.lineage()
            .find_map(|node| node.reason.get()?.clone())
            .unwrap_or_else(|| Error::new(SqlState::QUERY_CANCELED, "the statement has ended"))
    }
}

pin_project_lite::pin_project! {
    /// Unlike a `select!`, it listens to the token only if the work has to wait. That takes locks.
    struct Run<'s, F> {
        scope: &'s Scope,
        #[pin]
        fired: WaitForCancellationFuture<'s>,
        #[pin]
        work: F,
    }
}

impl<T, F: Future<Output = Result<T>>> Future for Run<'_, F> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        let own = self.project();
        own.scope.check()?;
        match own.work.poll(context) {
            Poll::Pending => own.fired.poll(context).map(|()| Err(own.scope.reason())),
            outcome => outcome,
        }
    }
}

/// Fires its scope when dropped: work cannot outlive the one who wanted its result.
#[derive(Debug)]
pub struct ScopeGuard(Scope);

impl Deref for ScopeGuard {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.0
    }
}

impl Drop for ScopeGuard {
    fn drop(&mut self) {
        self.0.fire(None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_reason_reaches_descendants_only() {
        let root = Scope::default();
        let (statement, sibling) = (root.child(), root.child());
        let scan = statement.child();
        statement.cancel(Error::new(SqlState::QUERY_CANCELED, "first"));
        scan.cancel(Error::internal("second"));
        assert_eq!(scan.check().unwrap_err().message, "first");
        assert!(root.check().is_ok() && sibling.check().is_ok());
    }

    #[test]
    fn dropping_the_owner_fires_the_scope() {
        let owner = Scope::default().owned_child();
        let scan = owner.child();
        drop(owner);
        assert_eq!(scan.check().unwrap_err().state, SqlState::QUERY_CANCELED);
    }
}
