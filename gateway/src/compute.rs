//! Work that keeps a processor busy: parsing a long text, planning, and running a plan.
//!
//! Each piece gets a thread to itself. One step of a join can take seconds, and on a shared thread it would hold up
//! other statements, among them the `pg_cancel_backend` that is meant to stop it. The statement does not wait for the
//! thread once its scope has fired; the work ends at its next [`checkpoint`].

use fedgate_api::{Error, Result, Scope};
use tokio::runtime::Handle;
use tracing::Span;

tokio::task_local! {
    static SCOPE: Scope;
}

/// A runtime apart from that of the connections, since DataFusion spawns tasks on whichever it finds itself in.
#[derive(Clone)]
pub struct Threads(pub Handle);

impl Threads {
    /// Dropping the future stops the work too.
    pub async fn run<T: Send + 'static>(
        &self,
        scope: &Scope,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let guard = scope.owned_child();
        let (scope, runtime, span) = (guard.clone(), self.0.clone(), Span::current());
        let thread = self
            .0
            .spawn_blocking(move || span.in_scope(|| runtime.block_on(SCOPE.scope(scope.clone(), scope.run(work)))));
        guard.run(async { thread.await.map_err(|_| Error::panicked())? }).await
    }
}

/// For work that is on a thread which it may keep busy already.
pub fn within<T>(scope: &Scope, work: impl FnOnce() -> T) -> T {
    SCOPE.sync_scope(scope.clone(), work)
}

/// Fails if the work that calls it is no longer wanted. Every loop that can run long calls it.
pub fn checkpoint() -> Result<()> {
    SCOPE.try_with(Scope::check).unwrap_or(Ok(()))
}
