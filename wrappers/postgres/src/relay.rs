//! Runs a client's whole statement in one round trip, and passes its rows on as they came.

use async_trait::async_trait;
use fedgate_api::{
    Answer, Error, Relay, RelayEvent, RelayRequest, RelaySink, Result, ResultColumn, Signature, SqlState, failpoint,
};

use crate::connection::PostgresConnection;
use crate::error::{self, in_statement};
use crate::message::Request;
use crate::settings::pinned_path;
use crate::transaction::OWN_PATH;
use crate::wire::{
    BIND_COMPLETE, COMMAND_COMPLETE, COPY_IN, COPY_OUT, DATA_ROW, NO_DATA, NOTICE, PARAMETER_DESCRIPTION,
    PARAMETER_STATUS, ROW_DESCRIPTION, Transaction, Wire,
};

const PORTAL: &str = "fedgate";
/// The settings by which clients read and write text.
const PROMISED: [(&str, &str); 3] = [("client_encoding", "UTF8"), ("DateStyle", "ISO"), ("IntervalStyle", "postgres")];

#[async_trait]
impl Relay for PostgresConnection {
    async fn prepare(&mut self, sql: &str, parameter_types: &[u32], schemas: &[String]) -> Result<Signature> {
        self.send(sql, "UTC", schemas, |request| request.describe(sql, parameter_types)).await?;
        signature(&mut self.wire).await.map_err(in_statement(&self.wire.server, sql))
    }

    async fn run(&mut self, relayed: &RelayRequest, events: &RelaySink) -> Result<()> {
        let RelayRequest { sql, parameters, result_formats, time_zone, schemas, .. } = relayed;
        let outcome = if self.may_reuse(relayed) {
            self.run_reusing(relayed, events).await
        } else {
            self.send(sql, time_zone, schemas, |request| request.select(sql, parameters, result_formats)).await?;
            forward(&mut self.wire, events, false, &mut Seen::default()).await
        };
        outcome.map_err(in_statement(&self.wire.server, sql))
    }

    async fn look_up(&mut self, relayed: &RelayRequest) -> Option<Answer> {
        if self.may_reuse(relayed) { self.run_briefly(relayed).await } else { None }
    }

    /// Each statement is planned under the pinned search path, so it can name nothing but what was checked. It then
    /// runs under the user's own path, on which the target's triggers may rely.
    async fn change(&mut self, requests: &[RelayRequest], events: &RelaySink) -> Result<()> {
        let Some(first) = requests.first() else { return Ok(()) };
        self.stop_reading().await?;
        let settings = self.settings(&first.time_zone, &[]);
        self.wire.monitor.running(&first.sql);
        self.wire.request(|request| {
            request.command(&settings)?;
            requests.iter().try_for_each(|RelayRequest { sql, parameters, result_formats, schemas, .. }| {
                request.command(&format!("SET LOCAL search_path TO {}", pinned_path(schemas)))?;
                request.bind(PORTAL, sql, parameters, result_formats)?;
                request.command(OWN_PATH)?;
                request.execute(PORTAL)?;
                request.close(PORTAL)
            })
        })?;
        let mut seen = Seen::default();
        let outcome = forward(&mut self.wire, events, true, &mut seen).await;
        outcome.map_err(in_statement(&self.wire.server, &requests.get(seen.done).unwrap_or(first).sql))
    }
}

impl PostgresConnection {
    /// Queues a request about `sql`, with the settings in the same implicit transaction.
    async fn send(
        &mut self,
        sql: &str,
        time_zone: &str,
        schemas: &[String],
        build: impl FnOnce(&mut Request) -> std::io::Result<()>,
    ) -> Result<()> {
        self.wire.monitor.running(sql);
        let (first, settings) = (self.start_reading().await?, self.read_settings(time_zone, schemas));
        self.wire.request(|request| {
            first.into_iter().chain([&*settings]).try_for_each(|sql| request.command(sql))?;
            build(request)
        })
    }

    pub(crate) async fn run_native(&mut self, native: &RelayRequest, events: &RelaySink) -> Result<()> {
        let RelayRequest { sql, parameters, result_formats, .. } = native;
        if self.isolation.is_some() {
            self.stop_reading().await?;
        }
        self.wire.monitor.running(sql);
        self.wire.request(|request| request.select(sql, parameters, result_formats))?;
        let mut seen = Seen::default();
        forward(&mut self.wire, events, true, &mut seen).await?;
        if let Some((name, value)) = seen.broken_promise {
            self.wire.ask(&format!("SET {name} = '{value}'")).await?;
            return Err(Error::new(SqlState::FIXED_SETTING, format!("parameter \"{name}\" cannot be changed"))
                .with_hint(format!("The client has been told that it is '{value}', which it now is again.")));
        }
        if self.isolation.is_some() == (self.wire.transaction != Transaction::None) {
            return Ok(());
        }
        self.wire.ask("ROLLBACK").await?;
        Err(Error::new(SqlState::INVALID_TERMINATION, "the statement began or ended a transaction at the source")
            .with_hint("Use BEGIN, COMMIT and ROLLBACK, which the gateway passes on."))
    }
}

pub async fn signature(wire: &mut Wire) -> Result<Signature> {
    let mut signature = Signature::default();
    while let Some(message) = wire.next().await? {
        match message.tag {
            PARAMETER_DESCRIPTION => signature.parameters = message.parameter_types().ok_or_else(|| wire.garbled())?,
            ROW_DESCRIPTION => signature.columns = Some(message.columns().ok_or_else(|| wire.garbled())?),
            _ => {}
        }
    }
    Ok(signature)
}

#[derive(Default)]
pub struct Seen {
    /// The last that were described. If they are known from the start, the only statement is not described.
    pub columns: Option<Vec<ResultColumn>>,
    /// Whether anything has been passed on.
    pub answered: bool,
    pub reported_a_setting: bool,
    /// How many statements have ended.
    done: usize,
    /// One of [`PROMISED`] that the source has reported another value of.
    broken_promise: Option<(&'static str, &'static str)>,
}

impl Seen {
    pub fn expecting(columns: Option<Vec<ResultColumn>>) -> Self {
        Self { columns, ..Self::default() }
    }
}

pub async fn forward(wire: &mut Wire, events: &RelaySink, with_notices: bool, seen: &mut Seen) -> Result<()> {
    // Only the client's statements are described. All else is the answer of the settings.
    let mut described = false;
    loop {
        let rows = wire.buffered_rows(DATA_ROW);
        let event = if described && rows.count > 0 {
            RelayEvent::Rows(rows)
        } else if !wire.has_message() {
            wire.exchange().await?;
            continue;
        } else {
            let Some(message) = wire.next().await? else { return Ok(()) };
            match message.tag {
                ROW_DESCRIPTION => {
                    failpoint("wrapper");
                    described = true;
                    RelayEvent::Columns(seen.columns.insert(message.columns().ok_or_else(|| wire.garbled())?).clone())
                }
                BIND_COMPLETE if let Some(columns) = seen.columns.as_ref().filter(|_| !seen.answered) => {
                    described = true;
                    RelayEvent::Columns(columns.clone())
                }
                COMMAND_COMPLETE if std::mem::take(&mut described) => {
                    seen.done += 1;
                    RelayEvent::Done(message.command_tag().ok_or_else(|| wire.garbled())?.to_owned())
                }
                NOTICE if with_notices => RelayEvent::Notice(error::notice(&message.body)),
                PARAMETER_STATUS => {
                    let broken = |(name, value): &(&str, &str)| {
                        let reported = message.body.strip_prefix(format!("{name}\0").as_bytes());
                        reported.is_some_and(|reported| !reported.starts_with(value.as_bytes()))
                    };
                    seen.reported_a_setting = true;
                    seen.broken_promise = PROMISED.into_iter().find(broken).or(seen.broken_promise);
                    continue;
                }
                COPY_IN | COPY_OUT => {
                    return Err(Error::unsupported("COPY with the client under SET PASSTHRU")
                        .with_hint("SET PASSTHRU RESET, and name the table as server.schema.table."));
                }
                tag => {
                    described |= tag == NO_DATA;
                    continue;
                }
            }
        };
        seen.answered = true;
        if !events.send(event).await {
            return Ok(());
        }
    }
}
