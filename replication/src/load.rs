//! The cursor load: a query's rows into a table, within one transaction at the target.
//!
//! It does not commit. Its caller does that once it has returned, and so after the source has delivered its last row.
//! Every other ending (an error on either side, a cancel, a crash) drops the lease or the connection, and the target
//! rolls back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fedgate_api::{Chunk, Error, Layout, Lease, Result, Spooled, WriteCounts, WriteRequest};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

pub struct CursorLoad {
    /// In the request's layout.
    pub chunks: BoxStream<'static, Result<Chunk>>,
    /// With its transaction open.
    pub target: Lease,
    pub request: WriteRequest,
    /// Whether `chunks` are read through `target` itself.
    pub reads_target_server: bool,
    /// Counts up as they come.
    pub rows_read: Arc<AtomicU64>,
}

impl CursorLoad {
    /// Also returns the rows that the request asks to have back.
    pub async fn run(self) -> Result<(WriteCounts, Spooled)> {
        let Self { chunks, target, request, reads_target_server, rows_read } = self;
        let mut chunks =
            chunks.inspect_ok(move |chunk| _ = rows_read.fetch_add(chunk.rows(), Ordering::Relaxed)).boxed();
        if reads_target_server {
            // A connection cannot send and receive at once. Reading first also lets a table be loaded from itself.
            let mut spool = target.spool();
            while let Some(chunk) = chunks.try_next().await? {
                match chunk {
                    Chunk::Batch(batch) => spool.push(batch).await?,
                    Chunk::Tuples(rows) => spool.push_rows(rows).await?,
                    Chunk::Copy(_) => return Err(Error::internal("a query gave COPY data")),
                }
            }
            chunks = match request.layout {
                Layout::Tuples => spool.replay_rows().await?.map_ok(Chunk::Tuples).boxed(),
                _ => spool.replay().await?.map_ok(Chunk::Batch).boxed(),
            };
        }
        target.write(request, chunks).await
    }
}
