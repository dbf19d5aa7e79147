//! Scans a table with binary COPY, decoding each row straight into Arrow.

use fedgate_api::types::{BatchBuilder, Type};
use fedgate_api::{BatchSink, Column, Dialect, RemoteQuery, Result, ResultColumn};
use tokio::time::timeout;

use crate::dialect::PostgresDialect;
use crate::error::in_statement;
use crate::wire::{COPY_DATA, ROW_DESCRIPTION, Wire};

/// The signature, the flags and the length of an empty extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = &[0xff, 0xff];

pub async fn run(wire: &mut Wire, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
    let sql = PostgresDialect.select(query)?;
    wire.monitor.running(&sql);
    // COPY does not say what types it sends, so the same request asks. The lock that this takes keeps them so.
    wire.request(|request| {
        request.describe(&sql, &[])?;
        request.command(&format!("COPY ({sql}) TO STDOUT (FORMAT binary)"))
    })?;
    decode(wire, query, sink).await.map_err(in_statement(&wire.server, &sql))
}

async fn decode(wire: &mut Wire, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
    let mut batch = BatchBuilder::new(query.columns.iter().map(|column| (column.name.as_str(), column.ty)));
    let mut header = HEADER;
    loop {
        while !batch.is_empty() && !wire.has_message() {
            match timeout(BatchBuilder::LULL, wire.exchange()).await {
                Ok(exchanged) => exchanged?,
                Err(_) => sink.send(batch.finish()?).await?,
            }
        }
        let Some(message) = wire.next().await? else { break };
        match message.tag {
            ROW_DESCRIPTION => {
                let actual = message.columns().ok_or_else(|| wire.garbled())?;
                query
                    .columns
                    .iter()
                    .zip(&actual)
                    .try_for_each(|(column, actual)| unchanged(wire, query, column, actual))?;
            }
            // The server sends each row as one message.
            COPY_DATA => match message.body.strip_prefix(std::mem::take(&mut header)).ok_or_else(|| wire.garbled())? {
                TRAILER => {}
                tuple => batch.push_tuple(tuple)?,
            },
            _ => {}
        }
        if batch.is_full() {
            sink.send(batch.finish()?).await?;
        }
    }
    if batch.is_empty() { Ok(()) } else { sink.send(batch.finish()?).await }
}

/// Bytes of one type must not be read as another.
fn unchanged(wire: &Wire, query: &RemoteQuery, column: &Column, actual: &ResultColumn) -> Result<()> {
    let actual = Type::from_oid(actual.oid, actual.modifier);
    if actual == column.ty || column.ty.travels_as_text() {
        return Ok(());
    }
    Err(query.table.changed(&wire.server, &column.name, column.ty, actual))
}
