//! Runs a query with binary COPY, decoding each row straight into Arrow.

use fedgate_api::types::{BatchBuilder, Type};
use fedgate_api::{
    BatchSink, Column, Dialect, Error, RemoteQuery, Result, ResultColumn, TableName, Term, quote_identifier,
};
use tokio::time::timeout;

use crate::dialect::PostgresDialect;
use crate::error::in_statement;
use crate::wire::{COPY_DATA, ROW_DESCRIPTION, Wire};

/// The signature, the flags and the length of an empty extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = &[0xff, 0xff];

pub async fn run(wire: &mut Wire, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
    let (sql, shown) = (PostgresDialect.statement(query)?, PostgresDialect.statement(&query.shown())?);
    wire.monitor.running(&shown);
    // COPY does not say what types it sends, and a pushed expression hides those that it was computed from. So the same
    // request asks for each table's, and then the query's. The locks that this takes keep them so.
    wire.request(|request| {
        for (table, columns) in &query.tables {
            let names: Vec<_> = columns.iter().map(|column| quote_identifier(&column.name)).collect();
            request.describe(&format!("SELECT {} FROM {}", names.join(", "), PostgresDialect.table(table)), &[])?;
        }
        request.describe(&shown, &[])?;
        request.command(&format!("COPY ({sql}) TO STDOUT (FORMAT binary)"))
    })?;
    decode(wire, query, sink).await.map_err(in_statement(&wire.server, &shown))
}

async fn decode(wire: &mut Wire, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
    let (mut batch, mut tables) = (query.batch_builder(), query.tables.iter());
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
                match tables.next() {
                    Some((table, columns)) => columns
                        .iter()
                        .zip(&actual)
                        .try_for_each(|(column, actual)| unchanged(wire, table, column, actual)),
                    None => query
                        .select
                        .outputs
                        .iter()
                        .zip(&actual)
                        .try_for_each(|(output, actual)| as_planned(wire, output, actual)),
                }?;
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
fn unchanged(wire: &Wire, table: &TableName, column: &Column, actual: &ResultColumn) -> Result<()> {
    let actual = Type::from_oid(actual.oid, actual.modifier);
    // An enum is known by its labels, and one that the gateway has not seen is an error where its place counts.
    if actual == column.ty || (column.ty == Type::Enum && actual.internal_name().is_none()) {
        return Ok(());
    }
    Err(table.changed(&wire.server, &column.name, column.ty, actual))
}

/// The source may be of a version that gives an operation another type.
fn as_planned(wire: &Wire, output: &Term, actual: &ResultColumn) -> Result<()> {
    // Any value's binary form can be read as bytea.
    let is_raw = output.ty == Type::Bytea;
    let actual = Type::from_oid(actual.oid, -1);
    if is_raw
        || output.ty.travels_as_text()
        || actual == output.ty.unbounded()
        || (actual.is_string() && output.ty.is_string())
    {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "a value of type {actual} from server \"{}\" in place of {}",
        wire.server, output.ty
    ))
    .with_hint("Cast the expression, or SET SERVER OPTION PUSHDOWN TO 'N' for that server."))
}
