//! Writes rows with COPY inside an open transaction.
//!
//! The rows go as text, so the target's own input functions have the last word on what fits.

use arrow::array::RecordBatch;
use fedgate_api::types::{ColumnReader, Value, Zone};
use fedgate_api::{Dialect, LoadCounts, LoadMode, LoadRequest, Result, postgres_literal, quote_identifier};
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::dialect::PostgresDialect;
use crate::error::in_statement;
use crate::wire::{COPY_IN, Wire};

pub async fn run(wire: &mut Wire, request: &LoadRequest, rows: BoxStream<'static, RecordBatch>) -> Result<LoadCounts> {
    let table = PostgresDialect.table(&request.table);
    let kind = format!(
        "SELECT FROM pg_catalog.pg_class WHERE oid = {}::pg_catalog.regclass AND relkind = 'v'",
        postgres_literal(&table)
    );
    if wire.ask(&kind).await?.count > 0 {
        return Err(request.is_a_view(&wire.server));
    }
    let deleted = match request.mode {
        LoadMode::Insert => 0,
        LoadMode::Replace => clear(wire, request, &table).await?,
    };
    let names: Vec<_> = request.columns.iter().map(|column| quote_identifier(&column.name)).collect();
    let sql = format!("COPY {table} ({}) FROM STDIN", names.join(", "));
    wire.monitor.running(&sql);
    wire.query(&sql)?;
    let loaded = copy(wire, request, rows).await.map_err(in_statement(&wire.server, &sql))?;
    // Deferred checks can take long or wait for locks. Here they can be cancelled; in the commit they could not.
    wire.ask_openly("SET CONSTRAINTS ALL IMMEDIATE").await?;
    Ok(LoadCounts { loaded, deleted })
}

/// DELETE, not TRUNCATE: readers go on seeing the old rows until the commit. The lock shuts out only other writers,
/// without which two REPLACEs at once would leave the rows of both.
async fn clear(wire: &mut Wire, request: &LoadRequest, table: &str) -> Result<u64> {
    wire.ask_openly(&format!("LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")).await?;
    let referrers = format!(
        "WITH RECURSIVE family (oid) AS (
             SELECT {}::pg_catalog.regclass::pg_catalog.oid
             UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = family.oid)
         SELECT conrelid::pg_catalog.regclass FROM pg_catalog.pg_constraint
         WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd')
           AND confrelid IN (SELECT oid FROM family) AND conrelid NOT IN (SELECT oid FROM family)",
        postgres_literal(table)
    );
    if let Some(referrer) = wire.ask(&referrers).await?.rows.into_iter().flatten().flatten().next() {
        return Err(request.would_cascade(&wire.server, &referrer));
    }
    let sql = format!("DELETE FROM {table}");
    Ok(wire.ask_openly(&sql).await.map_err(in_statement(&wire.server, &sql))?.count)
}

async fn copy(wire: &mut Wire, request: &LoadRequest, mut rows: BoxStream<'static, RecordBatch>) -> Result<u64> {
    while wire.next().await?.ok_or_else(|| wire.garbled())?.tag != COPY_IN {}
    loop {
        // The target is heard while the source is silent, so that its failure ends the load at once.
        tokio::select! {
            batch = rows.next() => match batch {
                Some(batch) => wire.copy_data(encode(request, &batch)?.as_bytes())?,
                None => break,
            },
            heard = wire.exchange() => heard?,
        }
        wire.flush().await?;
    }
    wire.copy_done();
    Ok(wire.answer().await?.count)
}

fn encode(request: &LoadRequest, batch: &RecordBatch) -> Result<String> {
    let (readers, utc) = (ColumnReader::of_batch(batch)?, Zone::utc());
    let (mut lines, mut field) = (String::new(), String::new());
    for row in 0..batch.num_rows() {
        for (reader, column) in readers.iter().zip(&request.columns) {
            match reader.get(row) {
                Value::Null => lines.push_str("\\N"),
                value => {
                    field.clear();
                    column.ty.write_text(&value, &utc, &mut field)?;
                    escape(&field, &mut lines);
                }
            }
            lines.push('\t');
        }
        lines.pop();
        lines.push('\n');
    }
    Ok(lines)
}

fn escape(field: &str, lines: &mut String) {
    for character in field.chars() {
        match character {
            '\\' => lines.push_str("\\\\"),
            '\t' => lines.push_str("\\t"),
            '\n' => lines.push_str("\\n"),
            '\r' => lines.push_str("\\r"),
            _ => lines.push(character),
        }
    }
}
