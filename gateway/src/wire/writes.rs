//! The parts of the protocol that only writes have: batches, and COPY FROM.

use std::sync::Arc;

use bytes::BytesMut;
use fedgate_api::{Error, Format, Result, Scope, SqlState};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::CopyInResponse;
use pgwire::messages::extendedquery::{Bind, Describe, Parse, TARGET_TYPE_BYTE_PORTAL as PORTAL};

use super::codec::{Incoming, violation};
use super::protocol::{Protocol, telling};
use crate::session::{Portal, Prepared};
use crate::sql::{Statement, locate};
use crate::write::CopyIn;

/// An Execute whose statement is in the batch, and whose answer is therefore still to be written.
pub(super) struct Postponed {
    /// The replies that come before that answer.
    before: BytesMut,
    prepared: Arc<Prepared>,
    formats: Vec<Format>,
    describe: bool,
}

/// Whether the message can be served while earlier ones are postponed. It then leaves nothing that would show, should
/// one of those fail, that it was not skipped.
pub(super) fn may_overtake(message: &Incoming) -> bool {
    matches!(
        message,
        Incoming::Message(
            Frontend::Parse(Parse { name: None, .. })
                | Frontend::Bind(Bind { portal_name: None, .. })
                | Frontend::Describe(Describe { target_type: PORTAL, .. })
                | Frontend::Execute(_)
                | Frontend::Terminate(_)
        )
    )
}

impl Protocol<'_> {
    /// Returns whether the portal's statement has joined the batch.
    pub(super) async fn postpone(&mut self, portal: &mut Portal, describe: bool) -> Result<bool> {
        if !matches!(portal.prepared.statement, Some(Statement::Change(_))) {
            return Ok(false);
        }
        let joins = Box::pin(self.session.postpone(portal, &mut self.batch)).await;
        let joins = joins.map_err(|error| locate(error, &portal.prepared.text))?;
        if joins {
            let (prepared, formats) = (portal.prepared.clone(), portal.formats.clone());
            self.postponed.push(Postponed { before: self.writer.take(), prepared, formats, describe });
        }
        if self.batch.is_full() {
            self.run_batch().await?;
        }
        Ok(joins)
    }

    /// After an error, the replies to all later messages are dropped, as those would have been skipped.
    pub(super) async fn run_batch(&mut self) -> Result<()> {
        if self.postponed.is_empty() { Ok(()) } else { Box::pin(self.answer_postponed()).await }
    }

    async fn answer_postponed(&mut self) -> Result<()> {
        let (postponed, after) = (std::mem::take(&mut self.postponed), self.writer.take());
        let (mut batch, mut results, scope) =
            (std::mem::take(&mut self.batch), None, self.session.application.scope.owned_child());
        let (notices, settings) = (self.session.notices.clone(), self.session.settings.clone());
        for Postponed { before, prepared, formats, describe } in postponed {
            self.writer.put(&before);
            let _running = self.session.running(&scope, &prepared.shown);
            let _timed = self.session.metrics().statements.start_timer();
            if results.is_none() {
                results = self.session.start_batch(std::mem::take(&mut batch), &scope).await?;
            }
            let results = results.as_mut().ok_or_else(|| Error::internal("a batch has lost its statements"))?;
            let outcome = telling(scope.run(results.next()), &notices, &settings, self.writer).await;
            let mut outcome = outcome.map_err(|error| locate(error, &prepared.text))?;
            self.answer(&mut outcome, &prepared, &formats, describe, u64::MAX, &scope).await?;
        }
        self.writer.put(&after);
        Ok(())
    }

    /// Returns the command tag. What the client still sends of a COPY that has failed is ignored later.
    pub(super) async fn copy_in(&mut self, copy: &mut CopyIn, scope: &Scope) -> Result<String> {
        let (format, columns) = (i8::from(copy.binary), copy.columns);
        self.writer.send(CopyInResponse::new(format, columns as i16, vec![format.into(); columns]))?;
        self.writer.flush().await?;
        // The client counts on a Sync that it sent with its Execute being swallowed, so the target's errors wait.
        let mut piece = scope.run(self.copy_data()).await?;
        let feeding = async {
            loop {
                let last = piece.is_none();
                if copy.data.send(piece).await.is_err() || last {
                    return Ok(());
                }
                piece = self.copy_data().await?;
            }
        };
        let (count, ()) = scope.run(futures::future::try_join(&mut copy.running, feeding)).await?;
        Ok(format!("COPY {count}"))
    }

    /// `None` at the end.
    async fn copy_data(&mut self) -> Result<Option<bytes::Bytes>> {
        loop {
            return match self.next().await? {
                Incoming::Message(Frontend::Sync(_) | Frontend::Flush(_)) => continue,
                Incoming::Message(Frontend::CopyData(piece)) => Ok(Some(piece.data)),
                Incoming::Message(Frontend::CopyDone(_)) => Ok(None),
                Incoming::Message(Frontend::CopyFail(failure)) => {
                    Err(Error::new(SqlState::QUERY_CANCELED, format!("COPY from stdin failed: {}", failure.message)))
                }
                _ => Err(violation("it has no place in a COPY")),
            };
        }
    }
}
