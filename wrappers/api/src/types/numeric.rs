//! `numeric` at any size, and its conversions to and from the 128-bit decimal.

use std::fmt;
use std::str::FromStr;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};

use super::{Digits, Type, Value};
use crate::{Error, Result, SqlState};

/// NaN in a decimal column. No 38-digit number reaches it, and it compares as PostgreSQL's NaN does: equal to itself
/// and above everything else. So Arrow's own kernels can sort, group and join decimals; arithmetic must look for it.
pub const DECIMAL_NAN: i128 = i128::MAX;

const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Numeric {
    NegativeInfinity,
    /// Its scale is the number of digits shown after the point.
    Finite(BigDecimal),
    Infinity,
    NaN,
}

impl Numeric {
    pub fn parse(text: &str) -> Result<Self> {
        let trimmed = text.trim_ascii();
        let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(trimmed));
        let (mantissa, _) = trimmed.split_once(['e', 'E']).unwrap_or((trimmed, ""));
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        if !unsigned.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            return match () {
                () if is(&["nan"]) => Ok(Self::NaN),
                () if is(&["infinity", "+infinity", "inf", "+inf"]) => Ok(Self::Infinity),
                () if is(&["-infinity", "-inf"]) => Ok(Self::NegativeInfinity),
                () => Err(Type::NUMERIC.invalid(text)),
            };
        }
        // Checked first because reading digits takes quadratic time.
        if unsigned.len() as i64 > MAX_WHOLE_DIGITS + MAX_SCALE + 1 {
            return Err(overflow());
        }
        Self::finite(BigDecimal::from_str(trimmed).map_err(|_| Type::NUMERIC.invalid(text))?)
    }

    /// Fails beyond the limits of PostgreSQL's format.
    pub fn finite(number: BigDecimal) -> Result<Self> {
        let scale = number.fractional_digit_count();
        if scale > MAX_SCALE || (number.digits() as i64).saturating_sub(scale) > MAX_WHOLE_DIGITS {
            return Err(overflow());
        }
        Ok(Self::Finite(if scale < 0 { number.with_scale(0) } else { number }))
    }

    /// Keeps the significant digits that a float of type `ty` is good for, as PostgreSQL's cast does.
    pub fn from_float(number: f64, ty: Type) -> Result<Self> {
        let decimals = if ty == Type::Float4 { 5 } else { 14 };
        match Self::parse(&format!("{number:.decimals$e}"))? {
            Self::Finite(number) => Self::finite(number.normalized()),
            special => Ok(special),
        }
    }

    /// Reads a value of an integer or numeric type.
    pub fn from_value(value: &Value, ty: Type) -> Result<Self> {
        match (value, ty.decimal_scale()) {
            (Value::Int(number), _) => Ok(Self::Finite((*number).into())),
            (Value::Decimal(DECIMAL_NAN), _) => Ok(Self::NaN),
            (Value::Decimal(number), Some(scale)) => {
                Ok(Self::Finite(BigDecimal::new(BigInt::from(*number), scale.into())))
            }
            (Value::Text(text), _) => Self::parse(text),
            _ => Err(ty.mismatch()),
        }
    }

    /// Rounds half away from zero. A negative `scale` rounds to tens, hundreds and so on.
    pub fn round(&self, scale: i64) -> Result<Self> {
        self.rescale(scale, RoundingMode::HalfUp)
    }

    pub fn rescale(&self, scale: i64, mode: RoundingMode) -> Result<Self> {
        match self {
            Self::Finite(number) => {
                Self::finite(number.with_scale_round(scale.clamp(-MAX_WHOLE_DIGITS, MAX_SCALE), mode))
            }
            special => Ok(special.clone()),
        }
    }

    /// The number as a value of the numeric type `ty`, rounded to its scale.
    pub fn to_value(&self, ty: Type) -> Result<Value<'static>> {
        let Type::Numeric(Some(digits)) = ty else { return Ok(Value::Text(self.to_string().into())) };
        let rounded = self.round(digits.scale.into())?;
        let limit = BigDecimal::new(1.into(), i64::from(digits.scale) - i64::from(digits.precision));
        match (&rounded, ty.decimal_scale()) {
            (Self::NaN, Some(_)) => Ok(Value::Decimal(DECIMAL_NAN)),
            (Self::Infinity | Self::NegativeInfinity, _) => Err(digits.overflow()),
            (Self::Finite(number), _) if number.abs() >= limit => Err(digits.overflow()),
            (Self::Finite(number), Some(_)) => {
                number.as_bigint_and_scale().0.to_i128().map(Value::Decimal).ok_or_else(|| digits.overflow())
            }
            (_, None) => Ok(Value::Text(rounded.to_string().into())),
        }
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NegativeInfinity => f.write_str("-Infinity"),
            Self::Finite(number) => number.write_plain_string(f),
            Self::Infinity => f.write_str("Infinity"),
            Self::NaN => f.write_str("NaN"),
        }
    }
}

impl Digits {
    pub fn overflow(self) -> Error {
        let Self { precision, scale } = self;
        Error::new(SqlState::OUT_OF_RANGE, "numeric field overflow").with_detail(format!(
            "A numeric({precision},{scale}) holds absolute values below 10^{}.",
            i32::from(precision) - i32::from(scale)
        ))
    }
}

fn overflow() -> Error {
    Error::new(SqlState::OUT_OF_RANGE, "value overflows numeric format")
}
