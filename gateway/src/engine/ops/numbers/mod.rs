//! Functions and operators of numbers, and the choice among their variants.

mod exact;
mod floats;
pub mod powers;

use bigdecimal::RoundingMode;
use fedgate_api::types::{DECIMAL_NAN, Interval, Numeric, SmallNumeric, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::arithmetic::Arithmetic;
use super::cast::{decimal, digits, is_number, narrowed, wider};
use super::function::{Arguments, Function};
use super::{Typed, kernels, no_variant};

type OnNumerics = fn(&[Numeric]) -> Result<Numeric>;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let arithmetic = |operator: Arithmetic| operator.apply(operands[0].clone(), operands[1].clone(), zone).map(Some);
    match (name, operands) {
        ("abs" | "@", [operand]) => with_sign(operand.clone().settle(Type::Float8, zone)?, true).map(Some),
        ("-", [operand]) => with_sign(operand.clone(), false).map(Some),
        ("+", [_, _]) => arithmetic(Arithmetic::Add),
        ("-", [_, _]) => arithmetic(Arithmetic::Subtract),
        ("*", [_, _]) => arithmetic(Arithmetic::Multiply),
        ("/", [_, _]) => arithmetic(Arithmetic::Divide),
        ("mod" | "%", [_, _]) => arithmetic(Arithmetic::Remainder),
        ("pi", []) => Typed::constant(&Value::Float(std::f64::consts::PI), Type::Float8).map(Some),
        ("random", []) => {
            Ok(Some(Function::new(name, Type::Float8, |_| Ok(Value::Float(rand::random()))).volatile().call([])))
        }
        _ if operands.iter().any(|operand| operand.untyped.is_none() && !is_number(operand.ty)) => Ok(None),
        ("+", [operand]) => operand.clone().settle(Type::Float8, zone).map(Some),
        ("width_bucket", [x, first, last, count]) if fits_integer(count) => {
            width_bucket([x, first, last].map(Typed::clone), count.clone().coerce(Type::Int4, zone)?, zone).map(Some)
        }
        _ => {
            let variants = [of_integers, rounding, of_numerics, of_floats];
            variants.iter().find_map(|variant| variant(name, operands, zone).transpose()).transpose()
        }
    }
}

/// Of the operands whose type is not open.
fn widest(operands: &[Typed]) -> Option<Type> {
    let known = operands.iter().filter(|operand| operand.untyped.is_none());
    known.map(|operand| operand.ty.unbounded()).reduce(|a, b| wider(a, b).unwrap_or(a))
}

fn fits_integer(operand: &Typed) -> bool {
    operand.untyped.is_some() || matches!(operand.ty, Type::Int2 | Type::Int4)
}

fn all_as(ty: Type, operands: &[Typed], zone: &Zone) -> Result<Vec<Typed>> {
    operands.iter().map(|operand| operand.clone().coerce(ty, zone)).collect()
}

fn of_integers(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    if let ("factorial", [number]) = (name, operands)
        && widest(operands).is_none_or(Type::is_integer)
    {
        let function = Function::new(name, Type::NUMERIC, |a| exact::factorial(a.int(0)?)?.to_value(Type::NUMERIC));
        return Ok(Some(function.call([number.clone().coerce(Type::Int8, zone)?])));
    }
    let Some(ty) = widest(operands).filter(|ty| ty.is_integer()) else { return Ok(None) };
    let function = match (name, operands) {
        ("~", [_]) => Function::new(name, ty, |a| Ok(Value::Int(!a.int(0)?))),
        ("&", [_, _]) => Function::new(name, ty, |a| Ok(Value::Int(a.int(0)? & a.int(1)?))),
        ("|", [_, _]) => Function::new(name, ty, |a| Ok(Value::Int(a.int(0)? | a.int(1)?))),
        ("#", [_, _]) => Function::new(name, ty, |a| Ok(Value::Int(a.int(0)? ^ a.int(1)?))),
        ("<<" | ">>", [number, places]) if fits_integer(places) => {
            let number = number.clone().settle(Type::Int4, zone)?;
            let (ty, left) = (number.ty, name == "<<");
            let function = Function::new(name, ty, move |a| {
                // The count wraps at the width of the processor's register, and bits beyond the type's are lost.
                let (places, spare) = (a.int(1)? & if ty == Type::Int8 { 63 } else { 31 }, 64 - 8 * ty.size());
                Ok(Value::Int(if left { a.int(0)? << places << spare >> spare } else { a.int(0)? >> places }))
            });
            return Ok(Some(function.call([number, places.clone().coerce(Type::Int4, zone)?])));
        }
        ("gcd" | "lcm", [_, _]) if ty != Type::Int2 => {
            let of = if name == "gcd" { exact::gcd } else { exact::lcm };
            Function::new(name, ty, move |a| {
                exact::to_integer(&of(&Numeric::from_value(&a[0], ty)?, &Numeric::from_value(&a[1], ty)?)?, ty)
            })
        }
        _ => return Ok(None),
    };
    Ok(Some(function.call(all_as(ty, operands, zone)?)))
}

fn rounding(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let mode = match (name, operands) {
        ("round", _) => RoundingMode::HalfUp,
        ("trunc", _) => RoundingMode::Down,
        ("ceil" | "ceiling", [_]) => RoundingMode::Ceiling,
        ("floor", [_]) => RoundingMode::Floor,
        _ => return Ok(None),
    };
    let (number, places) = match (operands, widest(operands)) {
        ([number], Some(Type::NUMERIC)) => (number.clone(), Typed::constant(&Value::Int(0), Type::Int4)?),
        ([_, _], Some(Type::Float4 | Type::Float8)) => return Ok(None),
        ([number, places], _) if fits_integer(places) => {
            (number.clone().settle(Type::NUMERIC, zone)?, places.clone().coerce(Type::Int4, zone)?)
        }
        _ => return Ok(None),
    };
    let from = number.ty;
    let to = match (digits(from), places.value()) {
        (Some(digits), Some(Value::Int(places))) => {
            decimal(i64::from(digits.precision as i16 - digits.scale) + 1, places.max(0))
        }
        _ => None,
    };
    let to = to.unwrap_or(Type::NUMERIC);
    let function = Function::new(name, to, move |a| {
        let places = a.int(1)?;
        match SmallNumeric::from_value(&a[0], from).and_then(|number| small_rounded(number, places, mode)) {
            Some(result) if to == Type::NUMERIC => Ok(result.to_value()),
            Some(result) => Ok(Value::Decimal(result.digits)),
            None => Numeric::from_value(&a[0], from)?.rescale(places, mode)?.to_value(to),
        }
    });
    Ok(Some(function.call([number, places])))
}

fn small_rounded(number: SmallNumeric, places: i64, mode: RoundingMode) -> Option<SmallNumeric> {
    let scale = u32::try_from(places).ok()?;
    let unit = 10_i128.checked_pow(number.scale.checked_sub(scale)?)?;
    let (kept, rest) = (number.digits / unit, number.digits % unit);
    let away = match mode {
        RoundingMode::HalfUp => rest.abs() >= unit - rest.abs(),
        RoundingMode::Ceiling => rest > 0,
        RoundingMode::Floor => rest < 0,
        _ => false,
    };
    Some(SmallNumeric { digits: if away { kept + rest.signum() } else { kept }, scale })
}

fn of_numerics(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    // Where there is a variant for floats too, integers take that.
    let given = match widest(operands) {
        Some(Type::Float4 | Type::Float8) => return Ok(None),
        widest => widest == Some(Type::NUMERIC),
    };
    let body: OnNumerics = match (name, operands.len()) {
        ("scale", 1) => return on_numerics(name, Type::Int4, operands, zone, |n| Ok(exact::scale(&n[0]))).map(Some),
        ("min_scale", 1) => {
            let body = |n: &[Numeric]| Ok(exact::scale(&exact::trim_scale(&n[0])?));
            return on_numerics(name, Type::Int4, operands, zone, body).map(Some);
        }
        ("pg_size_pretty", 1) => {
            return on_numerics(name, Type::Text, operands, zone, |n| exact::size(&n[0])).map(Some);
        }
        ("trim_scale", 1) => |n| exact::trim_scale(&n[0]),
        ("div", 2) => |n| exact::div(&n[0], &n[1]),
        ("log", 2) => |n| powers::log(&n[0], &n[1]),
        _ if !given => return Ok(None),
        ("sign", 1) => |n| Ok(exact::sign(&n[0])),
        ("sqrt", 1) => |n| powers::sqrt(&n[0]),
        ("exp", 1) => |n| powers::exp(&n[0]),
        ("ln", 1) => |n| powers::ln(&n[0]),
        ("log" | "log10", 1) => |n| powers::log(&Numeric::Finite(10.into()), &n[0]),
        ("power" | "pow" | "^", 2) => |n| powers::power(&n[0], &n[1]),
        ("gcd", 2) => |n| exact::gcd(&n[0], &n[1]),
        ("lcm", 2) => |n| exact::lcm(&n[0], &n[1]),
        _ => return Ok(None),
    };
    on_numerics(name, Type::NUMERIC, operands, zone, move |n| body(n)?.to_value(Type::NUMERIC)).map(Some)
}

fn on_numerics(
    name: &str,
    result: Type,
    operands: &[Typed],
    zone: &Zone,
    body: impl Fn(&[Numeric]) -> Result<Value<'static>> + Send + Sync + 'static,
) -> Result<Typed> {
    let operands = operands.iter().map(|operand| narrowed(operand.clone().settle(Type::NUMERIC, zone)?));
    let operands: Vec<_> = operands.collect::<Result<_>>()?;
    let types: Vec<_> = operands.iter().map(|operand| operand.ty).collect();
    let function = Function::new(name, result, move |a| {
        body(&a.iter().zip(&types).map(|(value, ty)| Numeric::from_value(value, *ty)).collect::<Result<Vec<_>>>()?)
    });
    Ok(function.call(operands))
}

fn of_floats(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let function = match operands.len() {
        1 if let Some(body) = floats::unary(name) => Function::new(name, Type::Float8, move |a| body(a.float(0)?)),
        2 if let Some(body) = floats::binary(name) => {
            Function::new(name, Type::Float8, move |a| body(a.float(0)?, a.float(1)?))
        }
        _ => return Ok(None),
    };
    Ok(Some(function.call(all_as(Type::Float8, operands, zone)?)))
}

fn width_bucket(numbers: [Typed; 3], count: Typed, zone: &Zone) -> Result<Typed> {
    let ty = widest(&numbers).filter(|ty| *ty == Type::NUMERIC).unwrap_or(Type::Float8);
    let function = Function::new("width_bucket", Type::Int4, move |a| {
        let numeric = |index: usize| Numeric::from_value(&a[index], ty);
        match ty {
            Type::Float8 => exact::float_bucket([a.float(0)?, a.float(1)?, a.float(2)?], a.int(3)?),
            _ => exact::numeric_bucket(&[numeric(0)?, numeric(1)?, numeric(2)?], a.int(3)?),
        }
    });
    Ok(function.call([all_as(ty, &numbers, zone)?, vec![count]].concat()))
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
    Ok(if absolute { function } else { function.with_kernel(|a| kernels::negated(&a[0])) }.call([operand]))
}

fn check_root(x: f64) -> Result<()> {
    if x < 0.0 {
        Err(Error::new(SqlState::INVALID_POWER, "cannot take square root of a negative number"))
    } else {
        Ok(())
    }
}

fn check_logarithm(x: f64) -> Result<()> {
    let what = match () {
        () if x == 0.0 => "zero",
        () if x < 0.0 => "a negative number",
        () => return Ok(()),
    };
    Err(Error::new(SqlState::INVALID_LOGARITHM, format!("cannot take logarithm of {what}")))
}

fn check_power(base: f64, exponent: f64) -> Result<()> {
    let fault = match () {
        () if base == 0.0 && exponent < 0.0 => "zero raised to a negative power is undefined",
        () if base < 0.0 && exponent.floor() < exponent => {
            "a negative number raised to a non-integer power yields a complex result"
        }
        () => return Ok(()),
    };
    Err(Error::new(SqlState::INVALID_POWER, fault))
}

fn out_of_domain() -> Error {
    Error::new(SqlState::OUT_OF_RANGE, "input is out of range")
}
