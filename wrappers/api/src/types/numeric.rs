//! `numeric` at any size, and its conversions to and from the 128-bit decimal.

use std::fmt::{self, Write};
use std::str::FromStr;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};

use super::{DECIMAL_DIGITS, Digits, Type, Value};
use crate::{Error, Result, SqlState};

/// NaN in a decimal column. No 38-digit number reaches it, and it compares as PostgreSQL's NaN does: equal to itself
/// and above everything else. So Arrow's own kernels can sort, group and join decimals; arithmetic must look for it.
pub const DECIMAL_NAN: i128 = i128::MAX;

const MAX_WHOLE_DIGITS: i64 = 131_072;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Numeric {
    NegativeInfinity,
    /// Its scale is the number of digits shown after the point.
    Finite(BigDecimal),
    Infinity,
    NaN,
}

/// A finite numeric that fits 128 bits, as nearly all do. Computing on one allocates nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct SmallNumeric {
    /// Without the point.
    pub digits: i128,
    pub scale: u32,
}

impl SmallNumeric {
    /// Reads a value of an integer or numeric type.
    pub fn from_value(value: &Value, ty: Type) -> Option<Self> {
        match *value {
            Value::Int(number) => Some(Self { digits: number.into(), scale: 0 }),
            Value::Decimal(digits) if digits != DECIMAL_NAN => Some(Self { digits, scale: ty.decimal_scale()? }),
            Value::Text(ref text) => Self::parse(text),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if !(1..=DECIMAL_DIGITS.into()).contains(&(whole.len() + fraction.len())) {
            return None;
        }
        let append = |number: i128, byte: u8| byte.is_ascii_digit().then(|| number * 10 + i128::from(byte - b'0'));
        let digits = whole.bytes().chain(fraction.bytes()).try_fold(0, append)?;
        Some(Self { digits: if unsigned.len() < text.len() { -digits } else { digits }, scale: fraction.len() as u32 })
    }

    /// Its digits at a scale that is no less than its own.
    pub fn at(self, scale: u32) -> Option<i128> {
        self.digits.checked_mul(10_i128.checked_pow(scale.checked_sub(self.scale)?)?)
    }

    /// As a value of [`Type::NUMERIC`].
    pub fn to_value(self) -> Value<'static> {
        let (sign, scale) = (if self.digits < 0 { "-" } else { "" }, self.scale as usize);
        let mut text = String::with_capacity(usize::from(DECIMAL_DIGITS) + 3);
        _ = write!(text, "{sign}{:01$}", self.digits.unsigned_abs(), scale + 1);
        if scale > 0 {
            text.insert(text.len() - scale, '.');
        }
        Value::Text(text.into())
    }
}

impl From<SmallNumeric> for BigDecimal {
    fn from(number: SmallNumeric) -> Self {
        Self::new(number.digits.into(), number.scale.into())
    }
}

impl Numeric {
    pub const MAX_SCALE: i64 = 16_383;

    pub fn parse(text: &str) -> Result<Self> {
        if let Some(small) = SmallNumeric::parse(text) {
            return Ok(Self::Finite(small.into()));
        }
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
        if unsigned.len() as i64 > MAX_WHOLE_DIGITS + Self::MAX_SCALE + 1 {
            return Err(Self::overflow());
        }
        Self::finite(BigDecimal::from_str(trimmed).map_err(|_| Type::NUMERIC.invalid(text))?)
    }

    /// Fails beyond the limits of PostgreSQL's format.
    pub fn finite(number: BigDecimal) -> Result<Self> {
        let scale = number.fractional_digit_count();
        let whole_digits = if number.is_zero() { 0 } else { (number.digits() as i64).saturating_sub(scale) };
        if scale > Self::MAX_SCALE || whole_digits > MAX_WHOLE_DIGITS {
            return Err(Self::overflow());
        }
        Ok(Self::Finite(if scale < 0 { number.with_scale(0) } else { number }))
    }

    pub fn overflow() -> Error {
        Error::new(SqlState::OUT_OF_RANGE, "value overflows numeric format")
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
                Self::finite(number.with_scale_round(scale.clamp(-MAX_WHOLE_DIGITS - 1, Self::MAX_SCALE), mode))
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
