//! Sends rows with COPY FROM. Batches go as text, so the target's own input functions have the last word on what fits.

use arrow::array::RecordBatch;
use fedgate_api::types::{ColumnReader, Value, Zone};
use fedgate_api::{
    Chunk, CopyFormat, CopyHeader, CopyOptions, Error, Layout, Result, WriteRequest, postgres_literal, quote_identifier,
};
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::error::in_statement;
use crate::scan::{HEADER, TRAILER};
use crate::wire::{COPY_IN, Wire};

/// `table` and its `columns` are SQL. Returns how many rows it took.
pub async fn run(
    wire: &mut Wire,
    table: &str,
    columns: &str,
    request: &WriteRequest,
    chunks: BoxStream<'static, Chunk>,
) -> Result<u64> {
    let columns = if columns.is_empty() { String::new() } else { format!(" ({columns})") };
    let options = match &request.layout {
        Layout::Batches => String::new(),
        Layout::Tuples => " (FORMAT binary)".to_owned(),
        Layout::Copy(options) => format!(" ({})", written(options).join(", ")),
    };
    let sql = format!("COPY {table}{columns} FROM STDIN{options}");
    wire.monitor.running(&sql);
    wire.query(&sql)?;
    let outcome = feed(wire, request, chunks).await;
    // In a client's own data, a line is a line.
    let outcome =
        outcome.map_err(|error| if matches!(request.layout, Layout::Copy(_)) { error } else { placed(error) });
    outcome.map_err(in_statement(&wire.server, &sql))
}

fn written(options: &CopyOptions) -> Vec<String> {
    let byte = |name, byte: u8| format!("{name} {}", postgres_literal(&char::from(byte).to_string()));
    let mut all = vec![format!("FORMAT {:?}", options.format).to_ascii_uppercase()];
    if options.format == CopyFormat::Binary {
        return all;
    }
    all.extend([byte("DELIMITER", options.delimiter), format!("NULL {}", postgres_literal(&options.null))]);
    all.extend(options.encoding.iter().map(|name| format!("ENCODING {}", postgres_literal(name))));
    match options.header {
        CopyHeader::None => {}
        CopyHeader::Skip => all.push("HEADER".to_owned()),
        CopyHeader::Match => all.push("HEADER MATCH".to_owned()),
    }
    if options.format == CopyFormat::Csv {
        all.extend([byte("QUOTE", options.quote), byte("ESCAPE", options.escape)]);
    }
    for (name, columns) in [("FORCE_NULL", &options.force_null), ("FORCE_NOT_NULL", &options.force_not_null)] {
        let columns: Vec<_> = columns.iter().map(|column| quote_identifier(column)).collect();
        all.extend((!columns.is_empty()).then(|| format!("{name} ({})", columns.join(", "))));
    }
    all
}

/// Repeats in the message the place that PostgreSQL gives as `COPY table, line 7, column name: "value"`.
fn placed(error: Error) -> Error {
    let place = error.context.iter().flat_map(|context| context.lines()).find_map(|line| {
        let (_, place) = line.strip_prefix("COPY ")?.split_once(", line ")?;
        let place = place.split_once(": ").map_or(place, |(place, _)| place);
        let (row, column) = place.split_once(", column ").map_or((place, None), |(row, column)| (row, Some(column)));
        Some((row.to_owned(), column.map(str::to_owned)))
    });
    match place {
        Some((row, column)) => error.in_row(row, column.as_deref()),
        None => error,
    }
}

async fn feed(wire: &mut Wire, request: &WriteRequest, mut chunks: BoxStream<'static, Chunk>) -> Result<u64> {
    while wire.next().await?.ok_or_else(|| wire.garbled())?.tag != COPY_IN {}
    let framed = request.layout == Layout::Tuples;
    wire.copy_data(framed.then_some(HEADER))?;
    loop {
        // The target is heard while the source is silent, so that its failure ends the load at once.
        tokio::select! {
            chunk = chunks.next() => match chunk {
                Some(Chunk::Batch(batch)) => wire.copy_data([encode(request, &batch)?.as_bytes()])?,
                // The body of a DataRow is laid out as a row of binary COPY.
                Some(Chunk::Tuples(rows)) => wire.copy_data(rows.tuples())?,
                Some(Chunk::Copy(data)) => wire.copy_data([&data[..]])?,
                None => break,
            },
            heard = wire.exchange() => heard?,
        }
        wire.flush().await?;
    }
    wire.copy_data(framed.then_some(TRAILER))?;
    wire.copy_done();
    Ok(wire.answer().await?.count)
}

fn encode(request: &WriteRequest, batch: &RecordBatch) -> Result<String> {
    let (readers, utc) = (ColumnReader::of_batch(batch)?, Zone::utc());
    let (mut lines, mut field) = (String::new(), String::new());
    for row in 0..batch.num_rows() {
        for (reader, column) in readers.iter().zip(request.fields()) {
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
        lines.truncate(lines.len() - usize::from(!readers.is_empty()));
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
