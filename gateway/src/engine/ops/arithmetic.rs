//! `+ - * / %` on numbers. Integers and floats fail where PostgreSQL's do, and numerics are exact.

use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, Signed, ToPrimitive, Zero};
use fedgate_api::types::{DECIMAL_NAN, Numeric, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::cast::{decimal, digits, is_number, narrowed, wider};
use super::function::{Arguments, Function};
use super::{Typed, dates, no_variant};

/// A quotient has at least this many significant digits.
const QUOTIENT_DIGITS: i64 = 16;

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
        let (name, both) =
            (self.name(), |ty| Ok::<_, Error>([left.clone().coerce(ty, zone)?, right.clone().coerce(ty, zone)?]));
        match wider(left.ty, right.ty) {
            Some(ty) if ty.is_integer() => {
                Ok(Function::new(name, ty, move |a| self.integers(a.int(0)?.into(), a.int(1)?.into(), ty))
                    .call([left, right]))
            }
            Some(Type::Float4 | Type::Float8) if self != Self::Remainder => {
                let ty = if left.ty == right.ty { left.ty } else { Type::Float8 };
                Ok(Function::new(name, ty, move |a| self.floats(a.float(0)?, a.float(1)?, ty)).call(both(ty)?))
            }
            Some(Type::Numeric(_)) => Ok(self
                .on_decimals(left.ty, right.ty)
                .unwrap_or_else(|| {
                    let (x, y) = (left.ty, right.ty);
                    Function::new(name, Type::NUMERIC, move |a| {
                        self.numerics(&Numeric::from_value(&a[0], x)?, &Numeric::from_value(&a[1], y)?)?
                            .to_value(Type::NUMERIC)
                    })
                })
                .call([left, right])),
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

    fn floats(self, x: f64, y: f64, ty: Type) -> Result<Value<'static>> {
        let finite = x.is_finite() && y.is_finite();
        match self {
            Self::Add => float(x + y, ty, finite, false),
            Self::Subtract => float(x - y, ty, finite, false),
            Self::Multiply => float(x * y, ty, finite, x != 0.0 && y != 0.0),
            _ if y == 0.0 && !x.is_nan() => Err(division_by_zero()),
            _ => float(x / y, ty, finite, x != 0.0 && finite),
        }
    }

    /// The operation on 128-bit decimals, if the operands' types show that no result can overflow one.
    fn on_decimals(self, left: Type, right: Type) -> Option<Function> {
        let parts = |ty| {
            digits(ty).map(|digits| (i64::from(digits.precision) - i64::from(digits.scale), i64::from(digits.scale)))
        };
        let ((left_whole, left_scale), (right_whole, right_scale)) = (parts(left)?, parts(right)?);
        let scale = left_scale.max(right_scale);
        let ty = match self {
            Self::Add | Self::Subtract => decimal(left_whole.max(right_whole) + 1, scale)?,
            Self::Multiply => decimal(left_whole + right_whole, left_scale + right_scale)?,
            Self::Divide | Self::Remainder => return None,
        };
        let (left_unit, right_unit) =
            (10_i128.pow((scale - left_scale) as u32), 10_i128.pow((scale - right_scale) as u32));
        Some(Function::new(self.name(), ty, move |a| {
            let operand = |index| if let Value::Int(number) = a[index] { Ok(number.into()) } else { a.decimal(index) };
            let result = match (operand(0)?, self, operand(1)?) {
                (DECIMAL_NAN, ..) | (.., DECIMAL_NAN) => Some(DECIMAL_NAN),
                (x, Self::Multiply, y) => x.checked_mul(y),
                (x, _, y) => {
                    let y = if self == Self::Subtract { -y } else { y };
                    x.checked_mul(left_unit).zip(y.checked_mul(right_unit)).and_then(|(x, y)| x.checked_add(y))
                }
            };
            result.map(Value::Decimal).ok_or_else(|| ty.out_of_range())
        }))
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
        let at = |number: &BigDecimal, scale| number.with_scale(scale).into_bigint_and_scale().0;
        let (digits, scale) = match self {
            Self::Add => (at(x, scale) + at(y, scale), scale),
            Self::Subtract => (at(x, scale) - at(y, scale), scale),
            Self::Multiply => (at(x, x_scale) * at(y, y_scale), x_scale + y_scale),
            Self::Remainder => (at(x, scale) % at(y, scale), scale),
            Self::Divide => {
                let ((x_weight, x_lead), (y_weight, y_lead)) = (leading_group(x), leading_group(y));
                let weight = x_weight - y_weight - i64::from(x_lead <= y_lead);
                let result_scale = (QUOTIENT_DIGITS - 4 * weight).max(scale).min(1000);
                let (dividend, divisor) = (at(x, scale + result_scale), at(y, scale));
                // Adding half of the divisor, away from zero, rounds the truncating division.
                let half = BigInt::from_biguint(dividend.sign(), divisor.magnitude().clone());
                ((dividend * 2 + half) / (divisor * 2), result_scale)
            }
        };
        Numeric::finite(BigDecimal::new(digits, scale))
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

/// The power of 10000 at which a number starts, and its digits there. PostgreSQL sizes a quotient by these.
fn leading_group(number: &BigDecimal) -> (i64, u32) {
    if number.sign() == Sign::NoSign {
        return (0, 0);
    }
    let weight = (number.digits() as i64 - number.fractional_digit_count() - 1).div_euclid(4);
    (weight, number.abs().with_scale(-4 * weight).into_bigint_and_scale().0.to_u32().unwrap_or_default())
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
