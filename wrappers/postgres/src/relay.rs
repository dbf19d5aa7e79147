//! Runs a client's whole statement in one round trip, and passes its rows on as they came.

use async_trait::async_trait;
use fedgate_api::{Relay, RelayEvent, RelayRequest, RelaySink, Result, Signature, failpoint};

use crate::connection::PostgresConnection;
use crate::error::in_statement;
use crate::wire::{PARAMETER_DESCRIPTION, ROW_DESCRIPTION, Request, Wire};

#[async_trait]
impl Relay for PostgresConnection {
    async fn prepare(&mut self, sql: &str, parameter_types: &[u32], schemas: &[String]) -> Result<Signature> {
        self.send(sql, "UTC", schemas, |request| request.describe(sql, parameter_types)).await?;
        signature(&mut self.wire).await.map_err(in_statement(&self.wire.server, sql))
    }

    async fn run(&mut self, relayed: &RelayRequest, events: &RelaySink) -> Result<()> {
        let RelayRequest { sql, parameters, result_formats, time_zone, schemas } = relayed;
        self.send(sql, time_zone, schemas, |request| request.select(sql, parameters, result_formats)).await?;
        forward(&mut self.wire, events).await.map_err(in_statement(&self.wire.server, sql))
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
        let (first, settings) = (self.claim_backend().await?, self.read_settings(time_zone, schemas));
        self.wire.request(|request| {
            first.into_iter().chain([&*settings]).try_for_each(|sql| request.command(sql))?;
            build(request)
        })
    }
}

async fn signature(wire: &mut Wire) -> Result<Signature> {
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

async fn forward(wire: &mut Wire, events: &RelaySink) -> Result<()> {
    // The row that comes before any description is the answer of the settings.
    let mut described = false;
    loop {
        let rows = wire.buffered_rows();
        let event = if described && rows.count > 0 {
            RelayEvent::Rows(rows)
        } else if !wire.has_message() {
            wire.exchange().await?;
            continue;
        } else {
            match wire.next().await? {
                Some(message) if message.tag == ROW_DESCRIPTION => {
                    failpoint("wrapper");
                    described = true;
                    RelayEvent::Columns(message.columns().ok_or_else(|| wire.garbled())?)
                }
                Some(_) => continue,
                None => return Ok(()),
            }
        };
        if !events.send(event).await {
            return Ok(());
        }
    }
}
