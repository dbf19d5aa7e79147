//! The loop over a logged-in [`Session`]'s messages, and the simple query protocol.

use std::pin::pin;
use std::sync::Arc;

use fedgate_api::{Error, Format, Parameter, Result, Scope, SqlState, catch_panic};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::{CopyDone, CopyOutResponse};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::ParameterStatus;

use super::codec::{Incoming, Writer};
use super::inbox::Inbox;
use super::writes::{Postponed, may_overtake};
use crate::session::{Batch, CopyOut, Notices, Outcome, Session, Settings, Timer};
use crate::sql::{self, Script, Statement};
use crate::system::State;

pub(super) struct Protocol<'a> {
    pub session: Session,
    messages: &'a Inbox,
    /// A message that was looked at ahead of its turn.
    pub peeked: Option<Incoming>,
    pub writer: &'a mut Writer,
    pub batch: Batch,
    /// One for each statement of the batch.
    pub postponed: Vec<Postponed>,
    /// The settings that the client was last told of.
    reported: Option<Arc<Settings>>,
    /// Runs between requests.
    idle: Timer,
}

/// Serves the client until it leaves. An error is the reason for ending the connection.
pub async fn run(session: Session, messages: &Inbox, writer: &mut Writer) -> Result<()> {
    let (batch, postponed) = Default::default();
    let mut protocol =
        Protocol { session, messages, peeked: None, writer, batch, postponed, reported: None, idle: None };
    protocol.ready().await?;
    // After an error in the extended protocol, everything up to the next Sync is skipped.
    let mut skipping = false;
    loop {
        let message = protocol.next().await?;
        if !protocol.postponed.is_empty()
            && !may_overtake(&message)
            && let Err(error) = catch_panic(protocol.run_batch()).await.flatten()
        {
            protocol.fail(&error).await?;
            skipping = true;
        }
        let (outcome, ends_request) = match message {
            Incoming::Message(Frontend::Terminate(_)) => return Ok(()),
            Incoming::Message(Frontend::Sync(_)) => (protocol.session.sync().await, true),
            _ if skipping => continue,
            Incoming::BadText { simple, error } => (Err(error), simple),
            Incoming::Message(Frontend::Query(query)) => {
                (catch_panic(pin!(protocol.simple(query.query))).await.flatten(), true)
            }
            Incoming::Message(message) => (catch_panic(pin!(protocol.extended(message))).await.flatten(), false),
        };
        skipping = outcome.is_err() && !ends_request;
        if let Err(error) = outcome {
            // What was postponed came first, and so does its error.
            let earlier = catch_panic(protocol.run_batch()).await.flatten().err();
            protocol.fail(&earlier.unwrap_or(error)).await?;
        }
        if ends_request {
            protocol.ready().await?;
        } else if protocol.postponed.is_empty() {
            protocol.writer.flush_if_full().await?;
        }
    }
}

/// Awaits `work`, and meanwhile passes its notices on. A client that is gone stops the work by its scope.
pub(super) async fn telling<T>(
    work: impl Future<Output = T>,
    notices: &Notices,
    settings: &Settings,
    writer: &mut Writer,
) -> T {
    let mut work = pin!(work);
    loop {
        tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            () = notices.arrived() => if tell(notices, settings, writer).unwrap_or(false) {
                drop(writer.flush().await);
            },
        }
    }
}

/// Returns whether there were any that the client wants.
fn tell(notices: &Notices, settings: &Settings, writer: &mut Writer) -> Result<bool> {
    let mut told = false;
    for notice in notices.take() {
        let level = if notice.state == SqlState::SUCCESS { "notice" } else { "warning" };
        if settings.wants(level) {
            writer.notice(&level.to_ascii_uppercase(), &notice)?;
            told = true;
        }
    }
    Ok(told)
}

impl Protocol<'_> {
    pub async fn next(&mut self) -> Result<Incoming> {
        if let Some(message) = self.peeked.take() {
            return Ok(message);
        }
        let receiving = async { Ok(self.messages.next().await) };
        self.session.application.scope.run(receiving).await.inspect(|_| self.idle = None)
    }

    async fn fail(&mut self, error: &Error) -> Result<()> {
        let error = &self.session.screened(error.clone());
        self.session
            .metrics()
            .errors
            .with_label_values(&[&error.state.code()[..error.state.code().floor_char_boundary(2)]])
            .inc();
        self.session.abort();
        self.session.application.scope.check()?;
        if error.state == SqlState::INTERNAL {
            tracing::error!(error = error.message, "a statement failed");
        } else {
            tracing::debug!(state = error.state.code(), "a statement failed");
        }
        self.notices()?;
        self.writer.error("ERROR", error)?;
        // A Flush that follows will be skipped.
        self.writer.flush().await
    }

    async fn ready(&mut self) -> Result<()> {
        // A commit may have left warnings.
        self.notices()?;
        let (application, settings) = (&self.session.application, &self.session.settings);
        if !self.reported.as_ref().is_some_and(|reported| Arc::ptr_eq(reported, settings)) {
            let known = self.reported.replace(settings.clone()).map(|reported| reported.reported()).unwrap_or_default();
            for (name, value) in settings.reported().into_iter().filter(|setting| !known.contains(setting)) {
                self.writer.send(ParameterStatus::new(name.to_owned(), value))?;
            }
            application.set_name(&settings.application_name);
        }
        self.writer.send(ReadyForQuery::new(match self.session.state() {
            State::InTransaction => TransactionStatus::Transaction,
            State::InFailedTransaction => TransactionStatus::Error,
            _ => TransactionStatus::Idle,
        }))?;
        self.idle = self.session.idle();
        self.writer.flush().await
    }

    fn notices(&mut self) -> Result<()> {
        tell(&self.session.notices, &self.session.settings, self.writer).map(drop)
    }

    async fn simple(&mut self, text: String) -> Result<()> {
        if let Some(familiar) = self.session.familiar(&text) {
            let scope = self.session.application.scope.owned_child();
            let _running = self.session.running(&scope, &text.as_str().into());
            let timed = self.session.metrics().statements.start_timer();
            match self.session.start_familiar(familiar, &scope).await? {
                Some(outcome) => return self.conclude(outcome, &[], true, &scope).await,
                None => timed.stop_and_discard(),
            };
        }
        let script = Box::pin(self.session.parse(text)).await?;
        Box::pin(self.script(&script)).await.map_err(|error| sql::locate(error, &script.text))
    }

    async fn script(&mut self, Script { statements, shown, .. }: &Script) -> Result<()> {
        if statements.is_empty() {
            return self.writer.send(EmptyQueryResponse::new());
        }
        for (index, statement) in statements.iter().enumerate() {
            let scope = self.session.application.scope.owned_child();
            let (_running, formats) = (self.session.running(&scope, shown), self.session.formats(statement));
            let _timed = self.session.metrics().statements.start_timer();
            let outcome = self.start(statement, &[], formats, &scope).await?;
            self.conclude(outcome, formats, index + 1 == statements.len(), &scope).await?;
        }
        Ok(())
    }

    /// Answers one statement of a simple query.
    async fn conclude(&mut self, mut outcome: Outcome, formats: &[Format], is_last: bool, scope: &Scope) -> Result<()> {
        if let Outcome::Rows(rows) = &outcome {
            self.writer.describe_rows(&rows.columns, formats)?;
        }
        let tag = self.deliver(&mut outcome, u64::MAX, scope).await?.unwrap_or_default();
        // The last tag says that the request's changes are durable.
        if is_last {
            self.session.end_implicit_transaction(scope).await?;
        }
        self.writer.send(CommandComplete::new(tag))
    }

    pub async fn start(
        &mut self,
        statement: &Statement,
        parameters: &[Parameter],
        formats: &[Format],
        scope: &Scope,
    ) -> Result<Outcome> {
        if let Statement::Query(query) = statement
            && let Some(outcome) = self.session.look_up(query, parameters, formats, scope).await?
        {
            return Ok(outcome);
        }
        let (notices, settings) = (self.session.notices.clone(), self.session.settings.clone());
        // Its state is large, and would be moved about with every look-up.
        let work = Box::pin(self.session.execute(statement, parameters, formats, scope));
        telling(work, &notices, &settings, self.writer).await
    }

    /// Sends up to `most` rows. Returns the command tag, or `None` if it stopped at that number.
    pub async fn deliver(&mut self, outcome: &mut Outcome, most: u64, scope: &Scope) -> Result<Option<String>> {
        self.notices()?;
        let ended = |outcome: &mut Outcome, tag: String| {
            *outcome = Outcome::Done(tag.clone());
            Some(tag)
        };
        let rows = match outcome {
            Outcome::Done(tag) => return Ok(Some(tag.clone())),
            Outcome::Rows(rows) => rows,
            Outcome::CopyIn(copy) => return Box::pin(self.copy_in(copy, scope)).await.map(|tag| ended(outcome, tag)),
            Outcome::CopyOut(copy) => return Box::pin(self.copy_out(copy)).await.map(|tag| ended(outcome, tag)),
        };
        let mut sent = 0;
        while sent < most {
            let Some(chunk) = rows.next(most - sent).await? else { return Ok(Some(rows.tag(sent))) };
            sent += chunk.count;
            self.writer.rows(&chunk);
            self.writer.flush_if_full().await?;
        }
        Ok(None)
    }

    /// Returns the command tag.
    async fn copy_out(&mut self, copy: &mut CopyOut) -> Result<String> {
        let (format, columns, mut count) = (i8::from(copy.is_binary()), copy.rows.columns.len(), 0);
        self.writer.send(CopyOutResponse::new(format, columns as i16, vec![format.into(); columns]))?;
        copy.header(|line| self.writer.copy_data(line));
        while let Some(rows) = copy.rows.next(u64::MAX).await? {
            count += rows.count;
            copy.encode(&rows, |line| self.writer.copy_data(line));
            self.writer.flush_if_full().await?;
        }
        copy.trailer(|end| self.writer.copy_data(end));
        self.writer.send(CopyDone::new()).map(|()| format!("COPY {count}"))
    }
}
