//! MySQL logs JSON in its binary form. This writes it as the source would, since the type `json` keeps its text.

use std::io;

use mysql_common::binlog::jsonb::{JsonDom, JsonNumber, JsonScalar, ObjectKey, Value};
use mysql_common::io::ParseBuf;

/// Of base 64.
const LINE: usize = 76;

pub fn text(bytes: &[u8]) -> Option<String> {
    shown(ParseBuf(bytes).parse(()).ok()?)
}

/// The driver's own tree would sort the keys otherwise.
fn shown(value: Value) -> Option<String> {
    let element = |element: io::Result<Value>| shown(element.ok()?);
    let member = |member: io::Result<(ObjectKey, Value)>| {
        let (key, value) = member.ok()?;
        Some(format!("{}: {}", quoted(str::from_utf8(key.value_raw()).ok()?)?, shown(value)?))
    };
    let ([start, end], items): (_, Option<Vec<_>>) = match &value {
        Value::SmallArray(array) => (['[', ']'], array.iter().map(element).collect()),
        Value::LargeArray(array) => (['[', ']'], array.iter().map(element).collect()),
        Value::SmallObject(object) => (['{', '}'], object.iter().map(member).collect()),
        Value::LargeObject(object) => (['{', '}'], object.iter().map(member).collect()),
        _ => return if let JsonDom::Scalar(own) = value.parse().ok()? { scalar(own) } else { None },
    };
    Some(format!("{start}{}{end}", items?.join(", ")))
}

fn scalar(scalar: JsonScalar) -> Option<String> {
    Some(match scalar {
        JsonScalar::Null => "null".to_owned(),
        JsonScalar::Boolean(truth) => truth.to_string(),
        JsonScalar::Number(JsonNumber::Int(number)) => number.to_string(),
        JsonScalar::Number(JsonNumber::Uint(number)) => number.to_string(),
        JsonScalar::Number(JsonNumber::Decimal(number)) => number.to_string(),
        JsonScalar::Number(JsonNumber::Double(number)) => double(number)?,
        JsonScalar::String(text) => quoted(&text)?,
        JsonScalar::DateTime(time) => format!("\"{time:.6}\""),
        JsonScalar::Opaque(bytes) => {
            let whole = bytes.to_string();
            let (label, digits) = whole.rsplit_once(':')?;
            let lines = Vec::from_iter(digits.as_bytes().chunks(LINE).map(String::from_utf8_lossy));
            quoted(&format!("{label}:{}", lines.join("\n")))?
        }
    })
}

fn quoted(text: &str) -> Option<String> {
    serde_json::to_string(text).ok()
}

/// It has an exponent where it would take more than 15 zeros after the point, or places before it and none after.
fn double(number: f64) -> Option<String> {
    let (plain, scientific) = (number.to_string(), format!("{number:e}"));
    Some(match (scientific.split_once('e')?.1.parse::<i32>().ok()?, plain.contains('.')) {
        (..-15, _) | (15.., false) => scientific,
        (_, false) => plain + ".0",
        (_, true) => plain,
    })
}
