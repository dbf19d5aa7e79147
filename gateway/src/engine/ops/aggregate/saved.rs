//! Values that an aggregate keeps: in memory, and as bytes in a spill file.

use bytes::{Buf, BufMut};
use fedgate_api::types::{Interval, Value};
use fedgate_api::{Error, Result};

pub type Row = Vec<Value<'static>>;

pub fn owned(row: &[Value]) -> Row {
    row.iter().map(|value| value.clone().into_owned()).collect()
}

/// The bytes of a [`Row`] of these values.
pub fn heap_size(row: &[Value]) -> usize {
    size_of_val(row) + row.iter().map(length).sum::<usize>()
}

pub fn length(value: &Value) -> usize {
    bytes(value).map_or(0, <[u8]>::len)
}

pub fn bytes<'a>(value: &'a Value) -> Option<&'a [u8]> {
    match value {
        Value::Text(text) => Some(text.as_bytes()),
        Value::Bytes(bytes) => Some(bytes),
        _ => None,
    }
}

pub fn write(values: &[Value], out: &mut Vec<u8>) {
    for value in values {
        let mut put = |tag: u8, parts: &[&[u8]]| {
            out.put_u8(tag);
            parts.iter().for_each(|part| out.put_slice(part));
        };
        match value {
            Value::Null => put(b'n', &[]),
            Value::Bool(truth) => put(b'b', &[&[u8::from(*truth)]]),
            Value::Int(number) => put(b'i', &[&number.to_be_bytes()]),
            Value::Float(number) => put(b'f', &[&number.to_be_bytes()]),
            Value::Decimal(number) => put(b'd', &[&number.to_be_bytes()]),
            Value::Text(text) => put(b't', &[&(text.len() as u64).to_be_bytes(), text.as_bytes()]),
            Value::Bytes(bytes) => put(b'x', &[&(bytes.len() as u64).to_be_bytes(), bytes]),
            Value::Interval(Interval { months, days, micros }) => {
                put(b'v', &[&months.to_be_bytes(), &days.to_be_bytes(), &micros.to_be_bytes()]);
            }
        }
    }
}

pub fn read(mut bytes: &[u8]) -> Result<Vec<Value<'_>>> {
    let values = std::iter::from_fn(|| bytes.try_get_u8().ok().map(|tag| read_value(tag, &mut bytes)));
    values.collect::<Option<_>>().ok_or_else(|| Error::internal("the saved state of an aggregate is damaged"))
}

fn read_value<'a>(tag: u8, bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    let mut string = || bytes.try_get_u64().ok().and_then(|length| bytes.split_off(..length as usize));
    Some(match tag {
        b'n' => Value::Null,
        b't' => Value::Text(str::from_utf8(string()?).ok()?.into()),
        b'x' => Value::Bytes(string()?.into()),
        b'b' => Value::Bool(bytes.try_get_u8().ok()? != 0),
        b'i' => Value::Int(bytes.try_get_i64().ok()?),
        b'f' => Value::Float(bytes.try_get_f64().ok()?),
        b'd' => Value::Decimal(bytes.try_get_i128().ok()?),
        b'v' => Value::Interval(Interval {
            months: bytes.try_get_i32().ok()?,
            days: bytes.try_get_i32().ok()?,
            micros: bytes.try_get_i64().ok()?,
        }),
        _ => return None,
    })
}
