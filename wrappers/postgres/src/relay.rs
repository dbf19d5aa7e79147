//! Runs a client's whole statement in one round trip, and passes its rows on as they came.

use async_trait::async_trait;
use fedgate_api::{Relay, RelayEvent, RelayRequest, Result, Signature};
use tokio::sync::mpsc;

use crate::connection::PostgresConnection;
use crate::error::in_statement;
use crate::wire::{PARAMETER_DESCRIPTION, ROW_DESCRIPTION, Wire};

#[async_trait]
impl Relay for PostgresConnection {
    async fn prepare(&mut self, sql: &str, parameter_types: &[u32]) -> Result<Signature> {
        let settings = self.read_settings("UTC");
        self.wire
            .request(|request| request.command(&settings).and_then(|()| request.describe(sql, parameter_types)))?;
        signature(&mut self.wire).await.map_err(in_statement(&self.wire.server, sql))
    }

    async fn run(&mut self, relayed: &RelayRequest, events: &mpsc::Sender<RelayEvent>) -> Result<()> {
        let settings = self.read_settings(&relayed.time_zone);
        self.wire.request(|request| {
            request.command(&settings)?;
            request.select(&relayed.sql, &relayed.parameters, &relayed.result_formats)
        })?;
        forward(&mut self.wire, events).await.map_err(in_statement(&self.wire.server, &relayed.sql))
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

async fn forward(wire: &mut Wire, events: &mpsc::Sender<RelayEvent>) -> Result<()> {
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
                    described = true;
                    RelayEvent::Columns(message.columns().ok_or_else(|| wire.garbled())?)
                }
                Some(_) => continue,
                None => return Ok(()),
            }
        };
        if events.send(event).await.is_err() {
            return Ok(());
        }
    }
}
