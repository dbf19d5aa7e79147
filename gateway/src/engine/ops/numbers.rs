//! Functions of numbers.

use bigdecimal::RoundingMode;
use fedgate_api::Result;
use fedgate_api::types::{DECIMAL_NAN, Interval, Numeric, Type, Value, Zone};

use super::arithmetic::Arithmetic;
use super::cast::{decimal, digits, is_number};
use super::function::{Arguments, Function};
use super::{Typed, no_variant};

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let (mode, on_float): (_, fn(f64) -> f64) = match (name, operands) {
        ("abs", [operand]) => return with_sign(operand.clone().settle(Type::Float8, zone)?, true).map(Some),
        ("-", [operand]) => return with_sign(operand.clone(), false).map(Some),
        ("+", [operand]) if is_number(operand.ty) => return Ok(Some(operand.clone())),
        ("+", [x, y]) => return Arithmetic::Add.apply(x.clone(), y.clone(), zone).map(Some),
        ("-", [x, y]) => return Arithmetic::Subtract.apply(x.clone(), y.clone(), zone).map(Some),
        ("*", [x, y]) => return Arithmetic::Multiply.apply(x.clone(), y.clone(), zone).map(Some),
        ("/", [x, y]) => return Arithmetic::Divide.apply(x.clone(), y.clone(), zone).map(Some),
        ("mod" | "%", [x, y]) => return Arithmetic::Remainder.apply(x.clone(), y.clone(), zone).map(Some),
        ("round", _) => (RoundingMode::HalfUp, f64::round_ties_even),
        ("trunc", _) => (RoundingMode::Down, f64::trunc),
        ("ceil" | "ceiling", [_]) => (RoundingMode::Ceiling, f64::ceil),
        ("floor", [_]) => (RoundingMode::Floor, f64::floor),
        _ => return Ok(None),
    };
    let (number, places) = match operands {
        [number] if matches!(number.ty, Type::Numeric(_)) => {
            (number.clone(), Typed::constant(&Value::Int(0), Type::Int4)?)
        }
        [number] => {
            let function = Function::new(name, Type::Float8, move |a| Ok(Value::Float(on_float(a.float(0)?))));
            return Ok(Some(function.call([number.clone().coerce(Type::Float8, zone)?])));
        }
        [number, places] => (number.clone().settle(Type::NUMERIC, zone)?, places.clone().coerce(Type::Int4, zone)?),
        _ => return Ok(None),
    };
    let from = number.ty;
    if !from.is_integer() && !matches!(from, Type::Numeric(_)) {
        return Ok(None);
    }
    let to = match (digits(from), places.value()) {
        (Some(digits), Some(Value::Int(places))) => {
            decimal(i64::from(digits.precision as i16 - digits.scale) + 1, places.max(0))
        }
        _ => None,
    };
    let to = to.unwrap_or(Type::NUMERIC);
    let function =
        Function::new(name, to, move |a| Numeric::from_value(&a[0], from)?.rescale(a.int(1)?, mode)?.to_value(to));
    Ok(Some(function.call([number, places])))
}

/// The absolute value, or else the negation.
fn with_sign(operand: Typed, absolute: bool) -> Result<Typed> {
    let (ty, name) = (operand.ty, if absolute { "abs" } else { "negate" });
    if !is_number(ty) && (absolute || ty != Type::Interval) {
        return Err(no_variant(name, &[&operand]));
    }
    let whole = move |number: i128| if absolute { number.abs() } else { -number };
    let function = Function::new(name, ty, move |a| match &a[0] {
        Value::Int(number) => ty.integer(whole((*number).into())),
        Value::Float(number) => Ok(Value::Float(if absolute { number.abs() } else { -number })),
        Value::Decimal(DECIMAL_NAN) => Ok(Value::Decimal(DECIMAL_NAN)),
        Value::Decimal(number) => Ok(Value::Decimal(whole(*number))),
        Value::Interval(interval) => Interval::default().plus(*interval, -1).map(Value::Interval),
        value => {
            let (number, zero) = (Numeric::from_value(value, ty)?, Numeric::Finite(0.into()));
            if absolute && number >= zero { number } else { Arithmetic::Subtract.numerics(&zero, &number)? }
                .to_value(ty)
        }
    });
    Ok(function.call([operand]))
}
