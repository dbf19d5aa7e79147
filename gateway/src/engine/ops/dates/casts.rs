//! Casts between `time` and `interval`, and to types with a precision or with fields, such as `interval day`.

use fedgate_api::Result;
use fedgate_api::types::datetime::{DAY, Unit, is_finite};
use fedgate_api::types::{Interval, Type, Value, Zone};

use super::make::MILLENNIUM;
use crate::engine::ops::cast::Coercion;
use crate::engine::ops::function::{Arguments, Function};
use crate::engine::ops::{Typed, Untyped};

/// The cast, and the least coercion that applies it.
pub fn conversion(from: Type, to: Type, _zone: &Zone) -> Option<(Coercion, Function)> {
    Some(match (from, to) {
        (Type::Time, Type::Interval) => (
            Coercion::Implicit,
            Function::new("to_interval", to, |a| Ok(Value::Interval(Interval::of_micros(a.int(0)?)))),
        ),
        (Type::Interval, Type::Time) => (
            Coercion::Assignment,
            Function::new("to_time", to, |a| Ok(Value::Int(a.interval(0)?.micros.rem_euclid(DAY)))),
        ),
        _ => return None,
    })
}

pub fn with_modifier(spelling: &str, operand: &Typed, zone: &Zone) -> Result<Option<Typed>> {
    let Some((ty, smallest, largest, precision)) = modified_type(spelling) else { return Ok(None) };
    let value = match &operand.untyped {
        Some(Untyped::Literal(Some(text))) if ty == Type::Interval => {
            Typed::constant(&Value::Interval(Interval::parse_fields(text, smallest..=largest)?), ty)?
        }
        _ => operand.clone().cast(ty, Coercion::Explicit, zone)?,
    };
    let limit = move |a: &[Value]| {
        Ok(match (&a[0], smallest.micros(), smallest.months()) {
            (&Value::Int(time), ..) if ty == Type::Time => Value::Int(rounded(time, precision)),
            (&Value::Int(moment), ..) if is_finite(moment, ty) => Value::Int(rounded_moment(moment, precision)),
            (&Value::Interval(span), _, Some(unit)) => {
                Value::Interval(Interval { months: span.months - span.months % unit as i32, ..Interval::default() })
            }
            (&Value::Interval(span), unit, None) => {
                let micros = match unit {
                    _ if smallest == Unit::Second => rounded(span.micros, precision),
                    Some(unit) => span.micros - span.micros % unit,
                    None => 0,
                };
                Value::Interval(Interval { micros, ..span })
            }
            (infinite, ..) => infinite.clone().into_owned(),
        })
    };
    Ok(Some(Function::new(format!("to_{spelling}"), ty, limit).call([value])))
}

/// To so many digits of a second, with halves away from zero.
fn rounded(micros: i64, precision: u32) -> i64 {
    let step = 10_i64.pow(6 - precision.min(6));
    micros.saturating_add(micros.signum() * (step / 2)) / step * step
}

pub fn rounded_moment(moment: i64, precision: u32) -> i64 {
    rounded(moment - MILLENNIUM, precision) + MILLENNIUM
}

/// The type, its smallest and largest field, and the digits that it keeps of a second.
fn modified_type(spelling: &str) -> Option<(Type, Unit, Unit, u32)> {
    let (name, precision) = match spelling.split_once('(') {
        Some((before, rest)) => {
            let (digits, after) = rest.split_once(')')?;
            (format!("{before} {after}"), Some(digits.trim().parse().ok()?))
        }
        None => (spelling.to_owned(), None),
    };
    let field =
        |word: &str| Unit::named(word).filter(|_| ["year", "month", "day", "hour", "minute", "second"].contains(&word));
    let (ty, smallest, largest) = match name.split_whitespace().collect::<Vec<_>>()[..] {
        ["interval", only] => (Type::Interval, field(only)?, field(only)?),
        ["interval", largest, "to", smallest] => (Type::Interval, field(smallest)?, field(largest)?),
        _ => (Type::from_name(&name)?, Unit::Second, Unit::Year),
    };
    let valid = matches!(ty, Type::Time | Type::Timestamp | Type::TimestampTz | Type::Interval)
        && smallest <= largest
        && (smallest == Unit::Second || precision.is_none());
    valid.then_some((ty, smallest, largest, precision.unwrap_or(6)))
}
