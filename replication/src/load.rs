//! The cursor load: a query's rows into a table, in one transaction at the target.
//!
//! Nothing is committed until the source has delivered its last row. Every other ending (an error on either side, a
//! cancel, a crash) drops the lease or the connection, and the target rolls back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fedgate_api::{BatchStream, Lease, LoadRequest, Result, Scope};
use futures::{StreamExt, TryStreamExt};

pub struct CursorLoad {
    /// With the types of the request's columns.
    pub rows: BatchStream,
    pub target: Lease,
    pub request: LoadRequest,
    /// Whether `rows` are read through `target` itself.
    pub reads_target_server: bool,
}

pub struct LoadOutcome {
    pub rows_read: u64,
    pub rows_loaded: u64,
    pub rows_deleted: u64,
}

impl CursorLoad {
    /// It gives way to `scope` until the commit has begun.
    pub async fn run(self, scope: &Scope) -> Result<LoadOutcome> {
        let target = self.target.clone();
        let outcome = scope.run(self.write()).await?;
        target.commit().await?;
        Ok(outcome)
    }

    async fn write(self) -> Result<LoadOutcome> {
        let Self { mut rows, target, request, reads_target_server } = self;
        if reads_target_server {
            // A connection cannot send and receive at once. Reading first also lets a table be loaded from itself.
            let mut spool = target.spool();
            while let Some(batch) = rows.try_next().await? {
                spool.push(batch).await?;
            }
            rows = spool.replay().await?;
            target.rollback().await?;
        }
        let read = Arc::new(AtomicU64::new(0));
        let counter = read.clone();
        let counted = rows.inspect_ok(move |batch| {
            counter.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
        });
        let counts = target.load(request, counted.boxed()).await?;
        Ok(LoadOutcome {
            rows_read: read.load(Ordering::Relaxed),
            rows_loaded: counts.loaded,
            rows_deleted: counts.deleted,
        })
    }
}
