//! The results that a client is still reading bit by bit, through cursors and portals.
//!
//! One that is in the way of the client's next statement is *parked*: its remaining rows go to a spool. That frees its
//! connections and their locks, and keeps later writes out of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use fedgate_api::{Error, Result, RowsStream, SqlState};
use fedgate_catalog::Id;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::context::Context;

type Reader = tokio::sync::Mutex<RowsStream>;
/// Those that a result comes from, each with whether it comes over the transaction's branch.
type Servers = BTreeMap<Id, bool>;

#[derive(Clone, Default)]
pub struct Readers(Arc<Mutex<Vec<Entry>>>);

struct Entry(Servers, Weak<Reader>);

/// Which results are in the way.
#[derive(Clone, Copy)]
pub enum Using {
    Server(Id),
    Branch(Id),
    AnyBranch,
}

impl Readers {
    pub fn add(&self, servers: Servers, rows: RowsStream) -> RowsStream {
        let (reader, mut readers) = (Arc::new(Reader::new(rows)), self.0.lock());
        readers.retain(|Entry(_, reader)| reader.strong_count() > 0);
        readers.push(Entry(servers, Arc::downgrade(&reader)));
        let reading = stream::try_unfold(reader, |reader| async {
            let rows = reader.lock().await.try_next().await?;
            Ok(rows.map(|rows| (rows, reader)))
        });
        reading.boxed()
    }

    pub async fn park(&self, using: Using, context: &Context) -> Result<()> {
        let in_the_way = |Entry(servers, _): &mut Entry| match using {
            Using::Server(server) => servers.contains_key(&server),
            Using::Branch(server) => servers.get(&server) == Some(&true),
            Using::AnyBranch => servers.values().any(|on_branch| *on_branch),
        };
        loop {
            let Some(Entry(_, reader)) = self.0.lock().extract_if(.., in_the_way).next() else { return Ok(()) };
            if let Some(reader) = reader.upgrade() {
                context.scope.run(park(&reader, context)).await?;
            }
        }
    }
}

/// An error in the rows waits for their reader.
async fn park(reader: &Reader, context: &Context) -> Result<()> {
    let lost = Error::new(SqlState::WRONG_STATE, "the rest of this result was lost with a failed statement");
    let (mut slot, mut spool) = (reader.lock().await, context.gateway.sources.spool());
    let mut rows = std::mem::replace(&mut *slot, stream::iter([Err(lost)]).boxed());
    let failure = loop {
        match rows.try_next().await {
            Ok(Some(rows)) => spool.push_rows(rows).await?,
            end => break end.err(),
        }
    };
    *slot = spool.replay_rows().await?.chain(stream::iter(failure.map(Err))).boxed();
    Ok(())
}
