//! Functions of `bytea`, hashes and encodings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};
use md5::Md5;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::{Body, within_limit};
use crate::engine::ops::Typed;
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::operands::fitted;
use crate::engine::ops::structured::invalid_argument;
use crate::engine::refusal;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    const B: Type = Type::Bytea;
    const T: Type = Type::Text;
    const I: Type = Type::Int4;
    // A string's bytes serve as well. Only its octet_length counts the padding of a char(n).
    let own = match operands.first().map(|first| first.ty) {
        Some(B) => B,
        Some(padded @ Type::Char(_)) if name == "octet_length" => padded,
        _ => T,
    };
    let on_bytes = operands.iter().any(|operand| operand.ty == B);
    let (takes, result, body): (&[Type], _, Body) = match (name, operands.len()) {
        ("length", 1) if on_bytes => (&[B], I, |a| Ok(Value::Int(bytes(a, 0)?.len() as i64))),
        ("octet_length", 1) => (&[own], I, |a| Ok(Value::Int(bytes(a, 0)?.len() as i64))),
        ("bit_length", 1) => (&[own], I, |a| I.integer(bytes(a, 0)?.len() as i128 * 8)),
        ("md5", 1) => (&[own], T, |a| text_value(hex::encode(Md5::digest(bytes(a, 0)?)))),
        ("sha224", 1) => (&[B], B, digest::<Sha224>),
        ("sha256", 1) => (&[B], B, digest::<Sha256>),
        ("sha384", 1) => (&[B], B, digest::<Sha384>),
        ("sha512", 1) => (&[B], B, digest::<Sha512>),
        ("encode", 2) => (&[B, T], T, encode),
        ("decode", 2) => (&[T, T], B, decode),
        ("convert_to", 2) => (&[T, T], B, |a| only_utf8(a.text(1)?).and_then(|()| bytes_value(bytes(a, 0)?))),
        ("convert_from", 2) => {
            (&[B, T], T, |a| only_utf8(a.text(1)?).and_then(|()| text_value(Type::utf8(bytes(a, 0)?)?)))
        }
        ("get_byte", 2) => (&[B, I], I, |a| Ok(Value::Int(bytes(a, 0)?[index(a, 1)?].into()))),
        ("get_bit", 2) => {
            (&[B, Type::Int8], I, |a| Ok(Value::Int((bytes(a, 0)?[index(a, 8)?] >> (a.int(1)? % 8) & 1).into())))
        }
        ("set_byte", 3) => (&[B, I, I], B, |a| {
            let mut changed = bytes(a, 0)?.to_vec();
            changed[index(a, 1)?] = a.int(2)? as u8;
            bytes_value(changed)
        }),
        ("||", 2) if on_bytes => (&[B, B], B, |a| bytes_value([bytes(a, 0)?, bytes(a, 1)?].concat())),
        ("position", 2) if on_bytes => (&[B, B], I, |a| {
            Ok(Value::Int(memchr::memmem::find(bytes(a, 0)?, bytes(a, 1)?).map_or(0, |at| at as i64 + 1)))
        }),
        ("substr" | "substring", 2..) if on_bytes => (&[B, I, I], B, |a| {
            let (all, (start, end)) = (bytes(a, 0)?, super::bounds(a)?);
            bytes_value(all[..end.min(all.len())].get(start..).unwrap_or_default())
        }),
        _ => return Ok(None),
    };
    if let ("convert_to" | "convert_from", Some(Value::Text(encoding))) = (name, operands.get(1).and_then(Typed::value))
    {
        only_utf8(&encoding)?;
    }
    Ok(fitted(operands, takes, zone)?.map(|arguments| Function::new(name, result, body).call(arguments)))
}

fn bytes<'a>(arguments: &'a [Value], index: usize) -> Result<&'a [u8]> {
    if let Value::Bytes(bytes) = &arguments[index] { Ok(bytes) } else { arguments.text(index).map(str::as_bytes) }
}

fn bytes_value(bytes: impl Into<Vec<u8>>) -> Result<Value<'static>> {
    Ok(Value::Bytes(bytes.into().into()))
}

fn digest<D: Digest>(a: &[Value]) -> Result<Value<'static>> {
    bytes_value(D::digest(bytes(a, 0)?).to_vec())
}

/// The byte that holds the unit with that number, if a byte has so many units.
fn index(a: &[Value], units: i64) -> Result<usize> {
    match (a.int(1)?, bytes(a, 0)?.len() as i64 * units) {
        (index, count) if (0..count).contains(&index) => Ok((index / units) as usize),
        (index, count) => {
            Err(Error::new(SqlState::ARRAY_SUBSCRIPT, format!("index {index} out of valid range, 0..{}", count - 1)))
        }
    }
}

fn only_utf8(encoding: &str) -> Result<()> {
    match encoding.to_ascii_lowercase().as_str() {
        "utf8" | "utf-8" | "unicode" => Ok(()),
        _ => Err(refusal(format_args!("the encoding \"{encoding}\""))),
    }
}

fn encode(a: &[Value]) -> Result<Value<'static>> {
    const LINE: usize = 57;
    let data = bytes(a, 0)?;
    within_limit(data.len())?;
    let line = |chunk: &[u8]| STANDARD.encode(chunk) + if chunk.len() == LINE { "\n" } else { "" };
    let escaped = |byte: &u8| match byte {
        b'\\' => r"\\".to_owned(),
        1..128 => char::from(*byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    text_value(match a.text(1)?.to_ascii_lowercase().as_str() {
        "hex" => hex::encode(data),
        "base64" => data.chunks(LINE).map(line).collect(),
        "escape" => data.iter().map(escaped).collect(),
        other => return Err(invalid_argument(format!("unrecognized encoding: \"{other}\""))),
    })
}

fn decode(a: &[Value]) -> Result<Value<'static>> {
    const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];
    let (text, encoding) = (a.text(0)?, a.text(1)?.to_ascii_lowercase());
    let bad = || invalid_argument(format!("invalid {encoding} data"));
    match encoding.as_str() {
        "hex" => {
            bytes_value(text.split(SPACES).map(hex::decode).collect::<Result<Vec<_>, _>>().map_err(|_| bad())?.concat())
        }
        "base64" => match STANDARD.decode(text.replace(SPACES, "")) {
            Ok(data) => bytes_value(data),
            Err(_) if text.contains('=') => Err(refusal("base64 with irregular padding")),
            Err(_) => Err(bad()),
        },
        // The type's own input would take that for hexadecimal.
        "escape" if text.starts_with("\\x") => {
            Err(Error::new(SqlState::INVALID_TEXT, "invalid input syntax for type bytea"))
        }
        "escape" => Type::Bytea.parse(text, &Zone::utc()).map(Value::into_owned),
        other => Err(invalid_argument(format!("unrecognized encoding: \"{other}\""))),
    }
}
