//! How a statement gets one snapshot of a server.
//!
//! Mostly a transaction holds it. But a client's READ COMMITTED transaction that has written must read its own writes
//! on its own connection, where each remote statement has a new snapshot. So there the server is asked only once.

use std::sync::Arc;

use arrow::compute::{filter_record_batch, is_not_null};
use fedgate_api::{BatchStream, Error, Isolation, Lease, ReadRequest, RemoteQuery, Result, Spooled};
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, TryStreamExt};

use super::divided::Helpers;
use crate::context::Context;
use crate::engine::plan::Remote;
use crate::sources;

#[derive(Clone)]
pub struct Access {
    lease: Lease,
    /// Whether a scan may be made as several statements.
    pub in_batches: bool,
    helpers: Option<Helpers>,
    /// The rows of each scan, if they were all fetched together.
    fetched: Arc<Vec<(Remote, Spooled)>>,
}

impl Access {
    /// `remotes` are all that the statement has at the lease's server.
    pub fn begin<'a>(
        lease: Lease,
        request: ReadRequest,
        remotes: impl Iterator<Item = &'a Remote>,
        context: &Context,
    ) -> BoxFuture<'static, Result<Self>> {
        let asks_once = |remote: &&Remote| {
            context.isolation == Isolation::ReadCommitted
                && context.branches.has(remote.server.id)
                && sources::wrapper(&remote.server.wrapper).is_ok_and(|wrapper| wrapper.snapshots_each_scan())
        };
        let mut remotes = remotes.peekable();
        let pool = remotes.peek().filter(|_| request.divided).and_then(|remote| context.pool(remote.server.id).ok());
        let (client, scope) = (context.handle, context.scope.clone());
        let helpers = pool.map(|pool| Helpers { pool, client, scope, request: request.clone() });
        let (remotes, beginning) = (Vec::from_iter(remotes.filter(asks_once).cloned()), lease.begin_read(request));
        async move {
            beginning.await?;
            let in_batches = remotes.is_empty();
            let fetched = if remotes.len() > 1 { fetch_together(&lease, remotes).await? } else { Vec::new() };
            Ok(Self { lease, in_batches, helpers, fetched: Arc::new(fetched) })
        }
        .boxed()
    }

    /// `query` is that of `remote`, with any keys.
    pub fn scan(&self, remote: &Remote, query: RemoteQuery) -> BatchStream {
        match self.fetched.iter().find(|(fetched, _)| Arc::ptr_eq(&fetched.work, &remote.work)) {
            Some((_, rows)) => rows.clone().replay(),
            // Keys may lead to an index, and would be sent with each part.
            None if let Some(helpers) =
                self.helpers.as_ref().filter(|_| remote.readers > 1 && query.keys.is_empty()) =>
            {
                helpers.clone().scan(self.lease.clone(), query, remote.readers)
            }
            None => self.lease.scan(query),
        }
    }
}

async fn fetch_together(lease: &Lease, remotes: Vec<Remote>) -> Result<Vec<(Remote, Spooled)>> {
    let queries: Vec<_> = remotes.iter().map(|remote| remote.query.clone()).collect();
    let (mut batches, mut spools) =
        (lease.scan(RemoteQuery::together(&queries)), Vec::from_iter(queries.iter().map(|_| lease.spool())));
    while let Some(batch) = batches.try_next().await? {
        let mut marker = 0;
        for (query, spool) in queries.iter().zip(&mut spools) {
            let columns: Vec<_> = (marker + 1..=marker + query.select.outputs.len()).collect();
            let own =
                is_not_null(batch.column(marker)).and_then(|own| filter_record_batch(&batch.project(&columns)?, &own));
            if let Some(own) = Some(own.map_err(Error::internal)?).filter(|own| own.num_rows() > 0) {
                spool.push(own).await?;
            }
            marker += 1 + columns.len();
        }
    }
    Ok(remotes.into_iter().zip(try_join_all(spools.into_iter().map(|spool| spool.finish())).await?).collect())
}
