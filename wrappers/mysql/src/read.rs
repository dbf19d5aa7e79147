//! Reads rows into Arrow batches.

use arrow::array::RecordBatch;
use fedgate_api::types::datetime::{DAY, HOUR, MINUTE, SECOND, day_number};
use fedgate_api::types::{BatchBuilder, Type, Value, Zone};
use fedgate_api::{BatchSink, Column, Error, Result, SqlState, TableName};
use futures::future::BoxFuture;
use mysql_async::Row;

use crate::types::Declared;
use crate::wire::Consumer;

/// How much of a value an error shows.
const SHOWN: usize = 60;

pub struct Reader {
    /// For each output that is a stored column.
    origins: Vec<Option<(TableName, Column)>>,
    batch: BatchBuilder,
    reading: Reading,
}

/// How one server's stored values are read: by a query, by a refresh, and from the log.
pub struct Reading {
    server: String,
    nulls_zero_dates: bool,
    utc: Zone,
}

impl Reader {
    pub fn new(server: &str, outputs: Vec<(Type, Option<(TableName, Column)>)>, nulls_zero_dates: bool) -> Self {
        let batch = BatchBuilder::new(outputs.iter().map(|(ty, _)| ("", *ty)));
        let origins = outputs.into_iter().map(|(_, origin)| origin).collect();
        Self { origins, batch, reading: Reading::new(server, nulls_zero_dates) }
    }
}

impl Reading {
    pub fn new(server: &str, nulls_zero_dates: bool) -> Self {
        Self { server: server.to_owned(), nulls_zero_dates, utc: Zone::utc() }
    }

    fn value<'a>(&self, bytes: &'a [u8], ty: Type, column: &Column) -> Result<Value<'a>> {
        match value(bytes, ty, &self.utc) {
            Err(_) if self.nulls_zero_dates && is_zero_date(bytes, column) => Ok(Value::Null),
            outcome => outcome,
        }
    }

    /// In PostgreSQL's form, unless it is NULL.
    pub fn text(&self, bytes: &[u8], column: &Column) -> Result<Option<String>> {
        match self.value(bytes, column.ty, column)? {
            Value::Null => Ok(None),
            value => column.ty.to_text(&value, &self.utc).map(Some),
        }
    }

    /// The same for a row of an answer, which has these columns of the table.
    pub fn texts(&self, table: &TableName, columns: &[Column], row: &Row) -> Result<Vec<Option<String>>> {
        let text = |(place, column): (usize, &Column)| match row.as_ref(place) {
            Some(mysql_async::Value::Bytes(bytes)) => {
                self.text(bytes, column).map_err(|cause| self.misfit(table, column, bytes, &cause))
            }
            _ => Ok(None),
        };
        columns.iter().enumerate().map(text).collect()
    }

    /// For a value that could not be read.
    fn misfit(&self, table: &TableName, column: &Column, bytes: &[u8], cause: &Error) -> Error {
        if is_zero_date(bytes, column) {
            return zero_date(&self.server, &[(table, column)]);
        }
        let shown = format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]));
        table.does_not_fit(&self.server, column, &shown, cause)
    }
}

impl Consumer for Reader {
    type Output = RecordBatch;
    type Sink = BatchSink;

    fn pass(sink: &mut BatchSink, batch: RecordBatch) -> BoxFuture<'_, Result<()>> {
        Box::pin(sink.send(batch))
    }

    fn push(&mut self, row: Row) -> Result<Option<RecordBatch>> {
        let Self { origins, batch, reading } = self;
        batch.push_row(|index, ty| {
            let Some(mysql_async::Value::Bytes(bytes)) = row.as_ref(index) else { return Ok(Value::Null) };
            let Some((table, column)) = &origins[index] else { return value(bytes, ty, &reading.utc) };
            reading.value(bytes, ty, column).map_err(|cause| reading.misfit(table, column, bytes, &cause))
        })?;
        batch.is_full().then(|| batch.finish()).transpose()
    }

    fn flush(&mut self) -> Result<Option<RecordBatch>> {
        (!self.batch.is_empty()).then(|| self.batch.finish()).transpose()
    }
}

fn value<'a>(bytes: &'a [u8], ty: Type, utc: &Zone) -> Result<Value<'a>> {
    let quick = match ty {
        Type::Int2 | Type::Int4 | Type::Int8 => whole(bytes).and_then(|number| ty.integer(number.into()).ok()),
        Type::Numeric(Some(digits)) => ty.decimal_scale().and_then(|scale| decimal(bytes, digits.precision, scale)),
        Type::Date => day(bytes).map(Value::Int),
        Type::Timestamp | Type::TimestampTz => moment(bytes).map(Value::Int),
        // The source sends the double that it widens to.
        Type::Float4 => Type::Float8.parse(Type::utf8(bytes)?, utc).ok(),
        Type::Time if bytes.starts_with(b"-") => return Err(ty.out_of_range()),
        Type::Bytea => Some(Value::Bytes(bytes.into())),
        Type::Uuid if bytes.len() == 16 => Some(Value::Bytes(bytes.into())),
        _ => None,
    };
    quick.map_or_else(|| ty.parse(Type::utf8(bytes)?, utc), Ok)
}

/// Of up to 18 digits.
fn whole(bytes: &[u8]) -> Option<i64> {
    let digits = Some(bytes.strip_prefix(b"-").unwrap_or(bytes)).filter(|digits| (1..=18).contains(&digits.len()))?;
    let add = |number: i64, digit: &u8| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0'));
    digits.iter().try_fold(0, add).map(|number| if digits.len() < bytes.len() { -number } else { number })
}

/// Of just that scale.
fn decimal(bytes: &[u8], precision: u16, scale: u32) -> Option<Value<'static>> {
    let (start, [b'.', fraction @ ..]) = bytes.split_at_checked(bytes.len().checked_sub(scale as usize + 1)?)? else {
        return None;
    };
    let size = i128::from(whole(start)?.abs()).checked_mul(10_i128.pow(scale))?
        + i128::from(whole(fraction).filter(|own| *own >= 0)?);
    (size < 10_i128.pow(precision.into())).then(|| Value::Decimal(if start[0] == b'-' { -size } else { size }))
}

fn day(bytes: &[u8]) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = bytes else { return None };
    day_number(whole(&bytes[..4]).filter(|year| *year > 0)?, whole(&bytes[5..7])?, whole(&bytes[8..])?)
}

fn moment(bytes: &[u8]) -> Option<i64> {
    let (date, time @ [b' ', _, _, b':', _, _, b':', _, _, fraction @ ..]) = bytes.split_at_checked(10)? else {
        return None;
    };
    let micros = match fraction {
        [] => 0,
        [b'.', digits @ ..] => whole(digits)? * 10_i64.pow(6_usize.checked_sub(digits.len())? as u32),
        _ => return None,
    };
    let part = |at: usize, most| whole(&time[at..at + 2]).filter(|part| (0..most).contains(part));
    Some(day(date)? * DAY + part(1, 24)? * HOUR + part(4, 60)? * MINUTE + part(7, 60)? * SECOND + micros)
}

fn is_zero_date(bytes: &[u8], column: &Column) -> bool {
    Declared(&column.declared).is_dated() && bytes.get(..10).and_then(day).is_none()
}

/// For one of the columns.
pub fn zero_date(server: &str, columns: &[(&TableName, &Column)]) -> Error {
    let named = Vec::from_iter(columns.iter().map(|(table, column)| format!("column \"{}\" of {table}", column.name)));
    let message = format!("{} on server \"{server}\" holds a zero date", named.join(" or "));
    Error::new(SqlState::DATETIME_OVERFLOW, message)
        .with_detail("A day that no calendar has, such as 0000-00-00 or 2024-02-31, is no date in PostgreSQL.")
        .with_hint(format!("To read those as NULL: ALTER SERVER {server} OPTIONS (ADD ZERO_DATES 'NULL')."))
}
