//! What each cast does to a value, and how freely it may be applied.

use bigdecimal::ToPrimitive;
use fedgate_api::types::datetime::{self, DAY};
use fedgate_api::types::{Alias, Array, DECIMAL_NAN, Element, Json, Network, Numeric, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::{Coercion, digits, is_moment, is_number, rank};
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::structured::invalid_argument;
use crate::engine::{ops, refusal};

pub fn conversion(from: Type, to: Type, coercion: Coercion, zone: &Zone) -> Result<Function> {
    let (name, zone, truncate) = (format!("to_{to}"), zone.clone(), coercion == Coercion::Explicit);
    let in_family = match (rank(from), rank(to)) {
        (Some(from), Some(to)) if from.1 <= to.1 => Coercion::Implicit,
        _ => Coercion::Assignment,
    };
    let (needs, function) = match (from, to) {
        _ if to == Type::Enum || !to.is_readable() => return Err(refusal(format_args!("a cast to {to}"))),
        _ if from.vector_as_array() == Some(to) => {
            (Coercion::Implicit, Function::new(name, to, |a| Ok(Array::of_vector(a.text(0)?).to_value())))
        }
        (Type::Alias(_), Type::OID) => {
            (Coercion::Implicit, Function::new(name, to, |a| text_value(oid(a)?.to_string())))
        }
        (Type::Alias(_), Type::Int4 | Type::Int8) => {
            (Coercion::Assignment, Function::new(name, to, move |a| to.integer(oid(a)?.into())))
        }
        _ if let Some((from, to)) = from.element().zip(to.element()) => return each_element(from, to, coercion, &zone),
        _ if let Some(conversion) = ops::dates::conversion(from, to, &zone) => conversion,
        _ if is_number(from) && is_number(to) => {
            let function = Function::new(name, to, move |a| number(a, from, to));
            (in_family, function.with_kernel(move |a| ops::kernels::cast(&a[0], from, to)))
        }
        _ if is_moment(from) && (is_moment(to) || (to == Type::Time && from != Type::Date)) => {
            (in_family, Function::new(name, to, move |a| moment(a.int(0)?, from, to, &zone)))
        }
        _ if to.is_string() => {
            let function = Function::new(name, to, move |a| {
                let text = match (&a[0], from) {
                    (Value::Bool(truth), _) if to != Type::Name => truth.to_string(),
                    (Value::Text(text), Type::INET) if to != Type::Name => Network::parse(text)?.to_text(Type::CIDR),
                    (Value::Text(text), Type::Char(_)) => text.trim_end_matches(' ').to_owned(),
                    (Value::Text(text), Type::XML) if to != Type::Name => text.to_string(),
                    (value, _) => from.to_text(&from.shown(value.clone())?, &zone)?,
                };
                text_value(to.fit(&text, truncate)?)
            });
            (if from.is_string() || from == Type::LETTER { Coercion::Implicit } else { Coercion::Assignment }, function)
        }
        _ if from.is_string() => (Coercion::Explicit, by_text(name, from, to, zone)),
        (Type::Int4, Type::Bool) => (Coercion::Explicit, Function::new(name, to, |a| Ok(Value::Bool(a.int(0)? != 0)))),
        (Type::Bool, Type::Int4) => {
            (Coercion::Explicit, Function::new(name, to, |a| Ok(Value::Int((a[0] == Value::Bool(true)).into()))))
        }
        (Type::JSON | Type::JSONB, Type::JSON | Type::JSONB) => (Coercion::Assignment, by_text(name, from, to, zone)),
        (Type::JSONB, _) if is_number(to) || to == Type::Bool => {
            (Coercion::Explicit, Function::new(name, to, move |a| from_jsonb(a.text(0)?, to)))
        }
        (Type::CIDR, Type::INET) | (Type::Int2 | Type::Int4, Type::OID) => {
            (Coercion::Implicit, by_text(name, from, to, zone))
        }
        (Type::Int8, Type::OID) => {
            let oid =
                move |a: &[Value]| text_value(u32::try_from(a.int(0)?).map_err(|_| to.out_of_range())?.to_string());
            (Coercion::Implicit, Function::new(name, to, oid))
        }
        (Type::OID, Type::Int4 | Type::Int8) => {
            let integer = move |a: &[Value]| {
                let oid: u32 = a.text(0)?.parse().map_err(Error::internal)?;
                Ok(Value::Int(if to == Type::Int4 { oid.cast_signed().into() } else { oid.into() }))
            };
            (Coercion::Assignment, Function::new(name, to, integer))
        }
        (Type::LETTER, _) | (_, Type::LETTER) if coercion == Coercion::Explicit => {
            return Err(refusal(format_args!("a cast from {from} to {to}")));
        }
        _ if coercion == Coercion::Explicit && from.is_readable() && from != Type::Enum && to != Type::CIDR => {
            return Err(Error::new(SqlState::CANNOT_COERCE, format!("cannot cast type {from} to {to}")));
        }
        _ if coercion == Coercion::Explicit => return Err(refusal(format_args!("a cast from {from} to {to}"))),
        _ => return Err(mismatch(from, to)),
    };
    if needs <= coercion { Ok(function) } else { Err(mismatch(from, to)) }
}

fn oid(alias: &[Value]) -> Result<u32> {
    Ok(Alias::parts(alias.text(0)?)?.0)
}

fn by_text(name: String, from: Type, to: Type, zone: Zone) -> Function {
    Function::new(name, to, move |a| to.parse(&from.to_text(&a[0], &zone)?, &zone).map(Value::into_owned))
}

/// Casts an array of `from` to one of `to`.
pub fn each_element(from: Type, to: Type, coercion: Coercion, zone: &Zone) -> Result<Function> {
    let (cast, array, zone) =
        (conversion(from, to, coercion, zone)?, to.array().ok_or_else(|| to.mismatch())?, zone.clone());
    Ok(Function::new(format!("to_{to}[]"), array, move |a| {
        let convert = |element: &Element| to.to_element(&cast.apply(&[from.from_element(element, &zone)?])?, &zone);
        Ok(Array::parse(a.text(0)?)?.map(convert)?.to_value())
    }))
}

fn from_jsonb(text: &str, to: Type) -> Result<Value<'static>> {
    match Json::read(text)? {
        Json::Bool(truth) if to == Type::Bool => Ok(Value::Bool(truth)),
        Json::Number(digits) if to != Type::Bool => number(&[Value::Text(digits.into())], Type::NUMERIC, to),
        other => Err(invalid_argument(format!("cannot cast jsonb {} to type {to}", other.kind()))),
    }
}

fn mismatch(from: Type, to: Type) -> Error {
    Error::new(SqlState::DATATYPE_MISMATCH, format!("a value of type {from} is where type {to} is needed"))
        .with_hint("Add a cast.")
}

fn number(arguments: &[Value], from: Type, to: Type) -> Result<Value<'static>> {
    let numeric = match (&arguments[0], to) {
        (Value::Int(number), _) if to.is_integer() => return to.integer((*number).into()),
        (Value::Int(number), Type::Float4) => return Ok(Value::Float((*number as f32).into())),
        (Value::Int(number), Type::Float8) => return Ok(Value::Float(*number as f64)),
        (Value::Float(number), Type::Float8) => return Ok(Value::Float(*number)),
        (Value::Float(number), Type::Float4) => {
            return ops::arithmetic::float(*number, to, number.is_finite(), *number != 0.0);
        }
        (Value::Float(number), _) if to.is_integer() => {
            return if number.is_nan() { Err(to.out_of_range()) } else { to.integer(number.round_ties_even() as i128) };
        }
        (Value::Float(number), _) => Numeric::from_float(*number, from)?,
        // Both operands are exact, so the quotient is the nearest float.
        (&Value::Decimal(number), Type::Float8)
            if let Some(scale @ ..=22) = from.decimal_scale()
                && number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS =>
        {
            return Ok(Value::Float(number as f64 / 10_i128.pow(scale) as f64));
        }
        (value, Type::Float4 | Type::Float8) => {
            let utc = Zone::utc();
            return to.parse(&from.to_text(value, &utc)?, &utc).map(Value::into_owned);
        }
        (value, _) => match scaled_up(value, from, to) {
            Some(number) => return Ok(Value::Decimal(number)),
            None => Numeric::from_value(value, from)?,
        },
    };
    if !to.is_integer() {
        return numeric.to_value(to);
    }
    match numeric.round(0)? {
        Numeric::Finite(whole) => to.integer(whole.to_i128().ok_or_else(|| to.out_of_range())?),
        special => Err(Error::new(SqlState::NOT_SUPPORTED, format!("cannot convert {special} to {to}"))),
    }
}

/// The common cast to a decimal, which only adds zeros and so needs no big number.
fn scaled_up(value: &Value, from: Type, to: Type) -> Option<i128> {
    let number = match *value {
        Value::Int(number) => number.into(),
        Value::Decimal(number) if number != DECIMAL_NAN => number,
        _ => return None,
    };
    let zeros = to.decimal_scale()?.checked_sub(digits(from)?.scale as u32)?;
    let limit = 10_u128.pow(digits(to)?.precision.into());
    number.checked_mul(10_i128.pow(zeros)).filter(|scaled| scaled.unsigned_abs() < limit)
}

fn moment(value: i64, from: Type, to: Type, zone: &Zone) -> Result<Value<'static>> {
    if !datetime::is_finite(value, from) {
        let infinity = if value > 0 { datetime::infinity(to) } else { !datetime::infinity(to) };
        return Ok(if to == Type::Time { Value::Null } else { Value::Int(infinity) });
    }
    let local = match from {
        Type::Date => datetime::in_range(i128::from(value) * i128::from(DAY), Type::Timestamp)?,
        Type::TimestampTz => zone.to_local(value),
        _ => value,
    };
    Ok(Value::Int(match to {
        Type::Date => local.div_euclid(DAY),
        Type::Time => local.rem_euclid(DAY),
        Type::TimestampTz => zone.to_instant(local),
        _ => local,
    }))
}
