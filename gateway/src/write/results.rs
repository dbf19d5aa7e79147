//! The results of statements that a source runs whole and that may write.
//!
//! Each is taken to its end before the client sees any of it, so a statement is done however few of its rows the client
//! fetches.

use fedgate_api::{Error, RelayEvent, Result};
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::context::Context;
use crate::relay::for_client;
use crate::session::{Outcome, RowStream};

pub struct Results {
    events: BoxStream<'static, Result<RelayEvent>>,
    /// How many are still to come.
    left: usize,
    context: Context,
}

impl Results {
    pub fn new(events: BoxStream<'static, Result<RelayEvent>>, count: usize, context: &Context) -> Self {
        Self { events, left: count, context: context.clone() }
    }

    pub async fn next(&mut self) -> Result<Outcome> {
        let (mut columns, mut tag, mut spool) = (None, None, self.context.gateway.sources.spool());
        self.left = self.left.saturating_sub(1);
        // After the last one, the source may yet report that it could not commit.
        while (tag.is_none() || self.left == 0)
            && let Some(event) = self.events.try_next().await?
        {
            match event {
                RelayEvent::Columns(described) => columns = Some(for_client(described)),
                RelayEvent::Rows(rows) => spool.push_rows(rows).await?,
                RelayEvent::Done(done) => tag = Some(done),
                RelayEvent::Notice(notice) => self.context.notices.send(notice).await,
            }
        }
        let tag = tag.ok_or_else(|| Error::internal("a source did not say how a statement ended"))?;
        let Some(columns) = columns else { return Ok(Outcome::Done(tag)) };
        Ok(Outcome::Rows(RowStream::complete(tag, columns, spool.replay_rows().await?)))
    }
}
