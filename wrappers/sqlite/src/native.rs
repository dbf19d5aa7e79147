//! Statements in SQLite's own dialect. A result column has no type there, so every one is text.

use bytes::{BufMut, BytesMut};
use fedgate_api::types::{BatchBuilder, Type, Value, Zone};
use fedgate_api::{
    Column, Error, Format, Parameter, RelayEvent, RelayRequest, Result, ResultColumn, Rows, Signature, SqlState,
};
use rusqlite::Statement;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::{Value as Stored, ValueRef};
use tokio::sync::mpsc;

use crate::session::Session;
use crate::types::Codec;

/// Keeps statements to the server's own file. VACUUM attaches a database without a name.
pub fn confine(session: &mut Session) -> Result<()> {
    let judge = |context: AuthContext| match context.action {
        AuthAction::Attach { filename: "" } => Authorization::Allow,
        AuthAction::Attach { .. } | AuthAction::Unknown { .. } => Authorization::Deny,
        // These hold for the whole process.
        AuthAction::Pragma { pragma_name, pragma_value: Some(_) }
            if ["_heap_limit", "_store_directory"]
                .iter()
                .any(|end| pragma_name.to_ascii_lowercase().ends_with(end)) =>
        {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    };
    session.database.authorizer(Some(judge)).map_err(|error| session.error(error))
}

pub fn prepare(session: &Session, sql: &str, parameter_types: &[u32]) -> Result<Signature> {
    let statement = session.when_unlocked(|| session.database.prepare(sql))?;
    let parameters = parameter_types.iter().map(|oid| if *oid == 0 { Type::Text.oid() } else { *oid }).collect();
    Ok(Signature { parameters, columns: columns(&statement) })
}

fn columns(statement: &Statement) -> Option<Vec<ResultColumn>> {
    let column = |name: &str| ResultColumn {
        name: name.to_owned(),
        oid: Type::Text.oid(),
        size: -1,
        modifier: -1,
        origin: None,
    };
    (statement.column_count() > 0).then(|| statement.column_names().map(column).collect())
}

pub fn run(session: &Session, request: &RelayRequest, events: &mpsc::Sender<RelayEvent>) -> Result<()> {
    let (database, failed) = (&session.database, |error| session.error(error));
    let send = |event| events.blocking_send(event).map_err(|_| Error::new(SqlState::QUERY_CANCELED, "stopped"));
    session.monitor.running(&request.sql);
    let mut statement = session.when_unlocked(|| database.prepare(&request.sql))?;
    for (parameter, number) in request.parameters.iter().zip(1..) {
        if let Some(index) = statement.parameter_index(&format!("${number}")).map_err(failed)? {
            statement.raw_bind_parameter(index, stored(parameter)?).map_err(failed)?;
        }
    }
    let (width, alone) = (statement.column_count(), database.is_autocommit());
    columns(&statement).into_iter().try_for_each(|columns| send(RelayEvent::Columns(columns)))?;
    let (mut messages, mut unsent, mut count) = (BytesMut::new(), 0, 0);
    let mut reading = || {
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let values: Vec<_> = (0..width).map(|index| row.get_ref(index).map(shown)).collect::<Result<_, _>>()?;
            put_row(&values, &mut messages);
            (unsent, count) = (unsent + 1, count + 1);
            if messages.len() >= BatchBuilder::FULL_BYTES {
                let rows = Rows { messages: messages.split().freeze(), count: std::mem::take(&mut unsent) };
                drop(send(RelayEvent::Rows(rows)));
            }
        }
        Ok(())
    };
    // A statement that finds the file locked has done nothing, and starts again, unless it has sent rows.
    if width == 0 {
        session.when_unlocked(reading)?
    } else {
        session.execute("PRAGMA schema_version").and_then(|()| reading().map_err(failed))?
    }
    if alone != database.is_autocommit() {
        session.roll_back()?;
        return Err(Error::new(
            SqlState::INVALID_TERMINATION,
            "the statement began or ended a transaction at the source",
        )
        .with_hint("Use BEGIN, COMMIT and ROLLBACK, which the gateway passes on."));
    }
    send(RelayEvent::Rows(Rows { messages: messages.freeze(), count: unsent }))?;
    let verb = request.sql.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default().to_ascii_uppercase();
    send(RelayEvent::Done(match verb.as_str() {
        "INSERT" | "REPLACE" => format!("INSERT 0 {}", database.changes()),
        "UPDATE" | "DELETE" => format!("{verb} {}", database.changes()),
        _ if width > 0 => format!("SELECT {count}"),
        _ => verb,
    }))
}

/// As a nickname's column of its type would store it.
fn stored(parameter: &Parameter) -> Result<Stored> {
    let ty = Some(Type::from_oid(parameter.oid, -1)).filter(|ty| ty.is_readable()).unwrap_or(Type::Text);
    let value = match (&parameter.value, parameter.format) {
        (None, _) => Value::Null,
        (Some(bytes), Format::Binary) => ty.from_binary(bytes)?,
        (Some(bytes), Format::Text) => ty.parse(Type::utf8(bytes)?, &Zone::utc())?,
    };
    Codec::new(&Column::new("", ty, if ty == Type::NUMERIC { "numeric" } else { "" })).write(value)
}

fn shown(stored: ValueRef) -> Option<String> {
    Some(match stored {
        ValueRef::Null => return None,
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        ValueRef::Blob(bytes) => Type::Bytea.to_text(&Value::Bytes(bytes.into()), &Zone::utc()).ok()?,
    })
}

/// As a DataRow message. SQLite keeps a row under 1 GB.
fn put_row(values: &[Option<String>], messages: &mut BytesMut) {
    messages.put_u8(b'D');
    messages.put_u32(values.iter().map(|value| 4 + value.as_ref().map_or(0, String::len) as u32).sum::<u32>() + 6);
    messages.put_u16(values.len() as u16);
    for value in values {
        messages.put_i32(value.as_ref().map_or(-1, |text| text.len() as i32));
        messages.put_slice(value.as_deref().unwrap_or_default().as_bytes());
    }
}
