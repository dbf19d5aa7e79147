//! Runs a query with binary COPY, decoding each row straight into Arrow.

use fedgate_api::types::{BatchBuilder, Type, Value};
use fedgate_api::{BatchSink, Dialect, Form, KeySet, Operation, RemoteQuery, Result, Term};
use tokio::time::timeout;

use crate::dialect::PostgresDialect;
use crate::drift;
use crate::error::in_statement;
use crate::wire::{COPY_DATA, Wire};

pub const HEADER: &[u8] = fedgate_api::CopyFormat::BINARY_HEADER;
pub const TRAILER: &[u8] = &[0xff, 0xff];

pub async fn run(wire: &mut Wire, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
    let (sql, shown) = (PostgresDialect.statement(query)?, PostgresDialect.statement(&query.shown())?);
    wire.monitor.running(&shown);
    wire.request(|request| {
        drift::ask(request, query, &shown)?;
        request.command(&format!("COPY ({sql}) TO STDOUT (FORMAT binary)"))
    })?;
    decode(wire, query, sink).await.map_err(in_statement(&wire.server, &shown))
}

async fn decode(wire: &mut Wire, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
    let (mut batch, mut answers) = (query.batch_builder(), drift::Answers::new(query));
    let mut header = Some(HEADER);
    loop {
        // The server sends each row as one message.
        for body in wire.buffered_rows(COPY_DATA).tuples() {
            match header.take().map_or(Some(body), |header| body.strip_prefix(header)).ok_or_else(|| wire.garbled())? {
                TRAILER => {}
                tuple => batch.push_tuple(tuple)?,
            }
            if batch.is_full() {
                sink.send(batch.finish()?).await?;
            }
        }
        if wire.has_message() {
            let Some(message) = wire.next().await? else { break };
            answers.check(wire, &message)?;
        } else if batch.is_empty() {
            wire.exchange().await?;
        } else {
            match timeout(BatchBuilder::LULL, wire.exchange()).await {
                Ok(exchanged) => exchanged?,
                Err(_) => sink.send(batch.finish()?).await?,
            }
        }
    }
    if batch.is_empty() { Ok(()) } else { sink.send(batch.finish()?).await }
}

/// For a database in another encoding than UTF-8, to which a key that it has no characters for would be an error.
pub fn with_keys_as_bytes(query: &RemoteQuery) -> RemoteQuery {
    let convert = |keys: &KeySet| {
        if keys.values.iter().all(|value| !matches!(value, Value::Text(text) if !text.is_ascii())) {
            return keys.clone();
        }
        let bytes = |value: &Value| match value {
            Value::Text(text) if matches!(keys.term.ty, Type::Char(_)) => {
                Value::Bytes(Vec::from(text.trim_end_matches(' ')).into())
            }
            Value::Text(text) => Value::Bytes(Vec::from(text.as_bytes()).into()),
            _ => Value::Null,
        };
        let operands = vec![keys.term.clone(), Term { form: Form::Literal(Some("UTF8".into())), ty: Type::Name }];
        let term = Term { form: Form::Operation(Operation::Function("convert_to".into()), operands), ty: Type::Bytea };
        KeySet { term, values: keys.values.iter().map(bytes).collect() }
    };
    RemoteQuery {
        keys: query.keys.iter().map(convert).collect(),
        select: query.select.clone(),
        tables: query.tables.clone(),
    }
}
