//! `+ - * / %` on numbers. Integers and floats fail where PostgreSQL's do, and numerics are exact.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed, ToPrimitive, Zero};
use fedgate_api::types::{Numeric, SmallNumeric, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::cast::{decimal, digits, is_number, narrowed, wider};
use super::function::{Arguments, Function};
use super::{Typed, dates, kernels, no_variant};

/// An inexact result, such as a quotient, has about this many digits or more.
const SIGNIFICANT_DIGITS: i64 = 16;
pub const MAX_INEXACT_SCALE: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn name(self) -> String {
        format!("{self:?}").to_ascii_lowercase()
    }

    pub fn apply(self, left: Typed, right: Typed, zone: &Zone) -> Result<Typed> {
        if [&left, &right].iter().any(|operand| operand.untyped.is_none() && !is_number(operand.ty)) {
            return dates::arithmetic(self, left, right, zone);
        }
        let (left_type, right_type) = (left.ty, right.ty);
        let (left, right) = (narrowed(left.settle(right_type, zone)?)?, narrowed(right.settle(left_type, zone)?)?);
        let (name, x, y) = (self.name(), left.ty, right.ty);
        match wider(x, y) {
            Some(ty) if ty.is_integer() => {
                let function = Function::new(name, ty, move |a| self.integers(a.int(0)?.into(), a.int(1)?.into(), ty));
                Ok(function.with_kernel(move |a| kernels::integers(self, a, ty)).call([left, right]))
            }
            Some(Type::Float4 | Type::Float8) if self != Self::Remainder => {
                let ty = if x == y { x } else { Type::Float8 };
                let function = Function::new(name, ty, move |a| self.floats(a.float(0)?, a.float(1)?, ty));
                let operands = [left.coerce(ty, zone)?, right.coerce(ty, zone)?];
                Ok(function.with_kernel(move |a| kernels::floats(self, a)).call(operands))
            }
            Some(Type::Numeric(_)) => {
                let decimal = self.decimal_type(x, y);
                let ty = decimal.unwrap_or(Type::NUMERIC);
                let function = Function::new(name, ty, move |a| {
                    let small = SmallNumeric::from_value(&a[0], x).zip(SmallNumeric::from_value(&a[1], y));
                    match small.and_then(|(x, y)| self.small(x, y)) {
                        Some(result) if decimal.is_some() => Ok(Value::Decimal(result.digits)),
                        Some(result) => Ok(result.to_value()),
                        None => self
                            .numerics(&Numeric::from_value(&a[0], x)?, &Numeric::from_value(&a[1], y)?)?
                            .to_value(ty),
                    }
                });
                Ok(function.with_kernel(move |a| kernels::decimals(self, a, [x, y], decimal?)).call([left, right]))
            }
            _ => Err(no_variant(&name, &[&left, &right])),
        }
    }

    fn integers(self, x: i128, y: i128, ty: Type) -> Result<Value<'static>> {
        ty.integer(match self {
            Self::Add => x + y,
            Self::Subtract => x - y,
            Self::Multiply => x * y,
            Self::Divide => x.checked_div(y).ok_or_else(division_by_zero)?,
            Self::Remainder => x.checked_rem(y).ok_or_else(division_by_zero)?,
        })
    }

    pub fn floats(self, x: f64, y: f64, ty: Type) -> Result<Value<'static>> {
        let finite = x.is_finite() && y.is_finite();
        match self {
            Self::Add => float(x + y, ty, finite, false),
            Self::Subtract => float(x - y, ty, finite, false),
            Self::Multiply => float(x * y, ty, finite, x != 0.0 && y != 0.0),
            _ if y == 0.0 && !x.is_nan() => Err(division_by_zero()),
            _ => float(x / y, ty, finite, x != 0.0 && finite),
        }
    }

    /// The result's type, if the operands' types show that a 128-bit decimal holds every result.
    fn decimal_type(self, left: Type, right: Type) -> Option<Type> {
        let parts = |ty| {
            digits(ty).map(|digits| (i64::from(digits.precision) - i64::from(digits.scale), i64::from(digits.scale)))
        };
        let ((left_whole, left_scale), (right_whole, right_scale)) = (parts(left)?, parts(right)?);
        let scale = left_scale.max(right_scale);
        match self {
            Self::Add | Self::Subtract => decimal(left_whole.max(right_whole) + 1, scale),
            Self::Multiply => decimal(left_whole + right_whole, left_scale + right_scale),
            Self::Remainder => decimal(left_whole.min(right_whole), scale),
            Self::Divide => None,
        }
    }

    /// `None` where it takes big numbers, or fails.
    pub fn small(self, x: SmallNumeric, y: SmallNumeric) -> Option<SmallNumeric> {
        let scale = x.scale.max(y.scale);
        let (digits, scale) = match self {
            Self::Add => (x.at(scale)?.checked_add(y.at(scale)?)?, scale),
            Self::Subtract => (x.at(scale)?.checked_sub(y.at(scale)?)?, scale),
            Self::Multiply => (x.digits.checked_mul(y.digits)?, x.scale + y.scale),
            Self::Remainder => (x.at(scale)?.checked_rem(y.at(scale)?)?, scale),
            Self::Divide => {
                let scale = quotient_scale(small_leading_group(x)?, small_leading_group(y)?, scale.into()) as u32;
                let doubled = x.at(scale + y.scale)?.checked_mul(2)?.checked_div(y.digits)?;
                (doubled / 2 + doubled % 2, scale)
            }
        };
        Some(SmallNumeric { digits, scale })
    }

    pub fn numerics(self, x: &Numeric, y: &Numeric) -> Result<Numeric> {
        if matches!(self, Self::Divide | Self::Remainder)
            && *x != Numeric::NaN
            && matches!(y, Numeric::Finite(y) if y.is_zero())
        {
            return Err(division_by_zero());
        }
        let (Numeric::Finite(x), Numeric::Finite(y)) = (x, y) else { return self.specials(x, y) };
        let (x_scale, y_scale) = (x.fractional_digit_count(), y.fractional_digit_count());
        let scale = x_scale.max(y_scale);
        Numeric::finite(match self {
            Self::Add => BigDecimal::new(at(x, scale) + at(y, scale), scale),
            Self::Subtract => BigDecimal::new(at(x, scale) - at(y, scale), scale),
            Self::Multiply => {
                let product = BigDecimal::new(at(x, x_scale) * at(y, y_scale), x_scale + y_scale);
                rounded(&product, Numeric::MAX_SCALE.min(x_scale + y_scale))
            }
            Self::Remainder => BigDecimal::new(at(x, scale) % at(y, scale), scale),
            Self::Divide => divided(x, y),
        })
    }

    /// With NaN or an infinity, numerics behave as floats do.
    fn specials(self, x: &Numeric, y: &Numeric) -> Result<Numeric> {
        let float = |number: &Numeric| match number {
            Numeric::NegativeInfinity => f64::NEG_INFINITY,
            Numeric::Finite(number) => number.signum().to_f64().unwrap_or_default(),
            Numeric::Infinity => f64::INFINITY,
            Numeric::NaN => f64::NAN,
        };
        let result = match (self, float(x), float(y)) {
            (Self::Add, x, y) => x + y,
            (Self::Subtract, x, y) => x - y,
            (Self::Multiply, x, y) => x * y,
            (Self::Divide, x, y) => x / y,
            (Self::Remainder, a, b) if (a % b).is_finite() => return Ok(x.clone()),
            (Self::Remainder, ..) => f64::NAN,
        };
        Numeric::from_float(result, Type::Float8)
    }
}

/// The digits of a number down to `scale`, without the point.
pub fn at(number: &BigDecimal, scale: i64) -> BigInt {
    number.with_scale(scale).into_bigint_and_scale().0
}

/// Rounds half away from zero.
pub fn rounded(number: &BigDecimal, scale: i64) -> BigDecimal {
    if scale >= number.fractional_digit_count() { number.with_scale(scale) } else { quotient(number, &1.into(), scale) }
}

/// The quotient at the scale that PostgreSQL picks. The divisor is not zero.
pub fn divided(x: &BigDecimal, y: &BigDecimal) -> BigDecimal {
    let scale = x.fractional_digit_count().max(y.fractional_digit_count());
    quotient(x, y, quotient_scale(leading_group(x), leading_group(y), scale))
}

/// Rounds half away from zero. The divisor is not zero.
pub fn quotient(x: &BigDecimal, y: &BigDecimal, scale: i64) -> BigDecimal {
    let common = y.fractional_digit_count().max(x.fractional_digit_count() - scale);
    let doubled: BigInt = at(x, common + scale) * 2 / at(y, common);
    BigDecimal::new(&doubled / 2 + &doubled % 2, scale)
}

/// The scale of an inexact result whose first digit counts 10^`weight`. It is no less than that of the `operands`.
pub fn inexact_scale(weight: i64, operands: i64) -> i64 {
    (SIGNIFICANT_DIGITS - weight).max(operands).clamp(0, MAX_INEXACT_SCALE)
}

fn quotient_scale((x_weight, x_lead): (i64, u32), (y_weight, y_lead): (i64, u32), operands: i64) -> i64 {
    inexact_scale(4 * (x_weight - y_weight - i64::from(x_lead <= y_lead)), operands)
}

/// The power of 10000 at which a number starts, and its digits there. PostgreSQL sizes inexact results by these.
pub fn leading_group(number: &BigDecimal) -> (i64, u32) {
    if number.is_zero() {
        return (0, 0);
    }
    let weight = number.order_of_magnitude().div_euclid(4);
    (weight, at(number, -4 * weight).magnitude().to_u32().unwrap_or_default())
}

fn small_leading_group(number: SmallNumeric) -> Option<(i64, u32)> {
    let scale = number.scale.next_multiple_of(4);
    let digits = number.at(scale)?.unsigned_abs();
    let Some(groups) = digits.checked_ilog10().map(|power| power / 4) else { return Some((0, 0)) };
    Some((i64::from(groups) - i64::from(scale / 4), (digits / 10_000_u128.pow(groups)) as u32))
}

/// A float result. It is an error if it is infinite though it should be `finite`, or zero though it should be
/// `nonzero`.
pub fn float(result: f64, ty: Type, finite: bool, nonzero: bool) -> Result<Value<'static>> {
    let result = if ty == Type::Float4 { (result as f32).into() } else { result };
    let fault = match () {
        () if finite && result.is_infinite() => "overflow",
        () if nonzero && result == 0.0 => "underflow",
        () => return Ok(Value::Float(result)),
    };
    Err(Error::new(SqlState::OUT_OF_RANGE, format!("value out of range: {fault}")))
}

pub fn division_by_zero() -> Error {
    Error::new(SqlState::DIVISION_BY_ZERO, "division by zero")
}
