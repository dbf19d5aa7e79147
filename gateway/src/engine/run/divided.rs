//! Reads the parts of one scan over several connections, each of which takes the next part when it is free.
//!
//! The statement's own connection starts at once, and can do all. Others join if the pool has them to spare, and one
//! that fails to join is not missed.

use std::sync::Arc;

use fedgate_api::{BatchStream, Division, Lease, Pool, ReadRequest, RemoteQuery, Result, Scope};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// What it takes to get more connections for a statement.
#[derive(Clone)]
pub struct Helpers {
    pub pool: Arc<Pool>,
    pub client: i32,
    pub scope: Scope,
    pub request: ReadRequest,
}

struct Parts {
    left: Mutex<std::vec::IntoIter<RemoteQuery>>,
    /// Fires when the last has been taken.
    taken: CancellationToken,
}

impl Helpers {
    /// The rows of a query on `readers` connections, of which `lease` is the first.
    pub fn scan(self, lease: Lease, query: RemoteQuery, readers: usize) -> BatchStream {
        let dividing = async move {
            let Some(Division { snapshot, parts }) = lease.divide(query.clone(), readers).await? else {
                return Result::<_>::Ok(lease.scan(query));
            };
            let spare = (1..readers.min(parts.len())).map_while(|_| self.pool.spare_lease(self.client, &self.scope));
            let spare: Vec<_> = spare.collect();
            if spare.is_empty() {
                return Ok(lease.scan(query));
            }
            let parts = Arc::new(Parts { left: Mutex::new(parts.into_iter()), taken: CancellationToken::new() });
            let request =
                ReadRequest { tables: query.tables.into_iter().map(|(table, _)| table).collect(), ..self.request };
            let helping = spare.into_iter().map(|own| help(own, request.clone(), snapshot.clone(), parts.clone()));
            Ok(stream::select_all(helping.chain([read(lease, parts.clone())])).boxed())
        };
        stream::once(dividing).try_flatten().boxed()
    }
}

fn help(lease: Lease, request: ReadRequest, snapshot: String, parts: Arc<Parts>) -> BatchStream {
    let joining = async move {
        let joined = parts.taken.run_until_cancelled(lease.join_read(request, snapshot)).await?;
        joined.inspect_err(|error| tracing::debug!(cause = error.message, "a connection did not join a scan")).ok()?;
        Some(read(lease, parts))
    };
    stream::once(joining).filter_map(std::future::ready).flatten().boxed()
}

fn read(lease: Lease, parts: Arc<Parts>) -> BatchStream {
    let next = move || {
        let mut left = parts.left.lock();
        let part = left.next();
        if left.len() == 0 {
            parts.taken.cancel();
        }
        part
    };
    stream::iter(std::iter::from_fn(next)).flat_map(move |part| lease.scan(part)).boxed()
}
