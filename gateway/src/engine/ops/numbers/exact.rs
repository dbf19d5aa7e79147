//! The functions of integers and numerics whose results are exact.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, Signed, ToPrimitive, Zero};
use fedgate_api::types::{Numeric, Type, Value};
use fedgate_api::{Error, Result, SqlState};

use super::powers::likeness;
use crate::compute::checkpoint;
use crate::engine::ops::arithmetic::{Arithmetic, at};

/// The factorial of the next number overflows a numeric.
const MAX_FACTORIAL: i64 = 32_177;

pub fn sign(x: &Numeric) -> Numeric {
    match x {
        Numeric::NaN => Numeric::NaN,
        _ => Numeric::Finite((x.cmp(&Numeric::Finite(0.into())) as i8).into()),
    }
}

pub fn trim_scale(x: &Numeric) -> Result<Numeric> {
    if let Numeric::Finite(x) = x { Numeric::finite(x.normalized()) } else { Ok(x.clone()) }
}

pub fn scale(x: &Numeric) -> Value<'static> {
    if let Numeric::Finite(x) = x { Value::Int(x.fractional_digit_count()) } else { Value::Null }
}

/// The quotient without its fraction.
pub fn div(x: &Numeric, y: &Numeric) -> Result<Numeric> {
    match aligned(x, y) {
        Some((x, y, _)) if !y.is_zero() => Numeric::finite((x / y).into()),
        _ => Arithmetic::Divide.numerics(x, y),
    }
}

pub fn gcd(x: &Numeric, y: &Numeric) -> Result<Numeric> {
    let Some((mut x, mut y, scale)) = aligned(x, y) else { return Ok(Numeric::NaN) };
    while !y.is_zero() {
        checkpoint()?;
        x %= &y;
        std::mem::swap(&mut x, &mut y);
    }
    Numeric::finite(BigDecimal::new(x.abs(), scale))
}

pub fn lcm(x: &Numeric, y: &Numeric) -> Result<Numeric> {
    match (aligned(x, y), gcd(x, y)?) {
        (Some((x, y, scale)), Numeric::Finite(divisor)) if !divisor.is_zero() => {
            Numeric::finite(BigDecimal::new((x / at(&divisor, scale) * y).abs(), scale))
        }
        (_, zero_or_nan) => Ok(zero_or_nan),
    }
}

/// The digits of two finite numbers at one scale, and that scale.
fn aligned(x: &Numeric, y: &Numeric) -> Option<(BigInt, BigInt, i64)> {
    let (Numeric::Finite(x), Numeric::Finite(y)) = (x, y) else { return None };
    let scale = x.fractional_digit_count().max(y.fractional_digit_count());
    Some((at(x, scale), at(y, scale), scale))
}

pub fn factorial(number: i64) -> Result<Numeric> {
    match number {
        ..0 => Err(Error::new(SqlState::OUT_OF_RANGE, "factorial of a negative number is undefined")),
        0..=MAX_FACTORIAL => {
            let product = (2..=number).try_fold(BigInt::one(), |product, next| checkpoint().map(|()| product * next));
            Numeric::finite(product?.into())
        }
        _ => Err(Numeric::overflow()),
    }
}

/// A whole number as a value of an integer type.
pub fn to_integer(number: &Numeric, ty: Type) -> Result<Value<'static>> {
    let whole = if let Numeric::Finite(number) = number { number.to_i128() } else { None };
    ty.integer(whole.ok_or_else(|| ty.out_of_range())?)
}

pub fn float_bucket(numbers: [f64; 3], count: i64) -> Result<Value<'static>> {
    let [x, first, last] = numbers;
    bucket(&numbers, numbers, count, || match count as f64 * (x - first) / (last - first) + 1.0 {
        place if place.is_finite() && (last - first).is_finite() => Type::Int4.integer(place as i128),
        _ => Err(crate::engine::refusal("width_bucket with bounds this far apart")),
    })
}

pub fn numeric_bucket(numbers: &[Numeric; 3], count: i64) -> Result<Value<'static>> {
    use Arithmetic::{Add, Divide, Multiply, Subtract};
    let [x, first, last] = numbers;
    bucket(numbers, numbers.each_ref().map(likeness), count, || {
        let scaled = Multiply.numerics(&Subtract.numerics(x, first)?, &Numeric::Finite(count.into()))?;
        let before = Divide.numerics(&scaled, &Subtract.numerics(last, first)?)?;
        to_integer(&Add.numerics(&before, &Numeric::Finite(1.into()))?, Type::Int4)
    })
}

/// `width_bucket` of a number and two bounds. `like` tells which of them are special.
fn bucket<T: PartialOrd>(
    [x, first, last]: &[T; 3],
    like: [f64; 3],
    count: i64,
    inside: impl FnOnce() -> Result<Value<'static>>,
) -> Result<Value<'static>> {
    let fault = match () {
        () if count <= 0 => "count must be greater than zero",
        () if like.iter().any(|number| number.is_nan()) => "operand, lower bound, and upper bound cannot be NaN",
        () if like[1..].iter().any(|bound| bound.is_infinite()) => "lower and upper bounds must be finite",
        () if first == last => "lower bound cannot equal upper bound",
        () if x != first && (x < first) == (first < last) => return Ok(Value::Int(0)),
        () if x == last || (last < x) == (first < last) => return Type::Int4.integer(i128::from(count) + 1),
        () => return inside(),
    };
    Err(Error::new(SqlState::INVALID_BUCKETS, fault))
}

/// In the smallest unit that keeps it under 10240, rounded half away from zero.
pub fn size(bytes: &Numeric) -> Result<Value<'static>> {
    let Numeric::Finite(bytes) = bytes else { return Err(Error::unsupported("a size that is not finite")) };
    let (mut number, mut unit, whole) = (bytes.clone(), "bytes", bytes.with_scale(0).into_bigint_and_scale().0);
    for (larger, shift) in ["kB", "MB", "GB", "TB", "PB"].into_iter().zip((10..).step_by(10)) {
        if number.abs() >= 10_240 {
            (number, unit) =
                (BigDecimal::from(&whole / (1_i64 << shift) + &whole / (1_i64 << (shift - 1)) % 2), larger);
        }
    }
    Ok(Value::Text(format!("{} {unit}", number.to_plain_string()).into()))
}
