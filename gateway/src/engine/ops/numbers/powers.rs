//! Roots, powers and logarithms of numerics. Each picks the scale that PostgreSQL does, and is correctly rounded to it.

use std::f64::consts::{LN_10, LOG2_10};

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, Signed, ToPrimitive, Zero};
use fedgate_api::Result;
use fedgate_api::types::{Numeric, Type};

use super::{check_logarithm, check_power, check_root};
use crate::compute::checkpoint;
use crate::engine::ops::arithmetic::{
    MAX_INEXACT_SCALE, at, division_by_zero, inexact_scale, leading_group, quotient, rounded,
};

/// Computed beyond those that are shown.
const GUARD_DIGITS: i64 = 20;
/// From this power of e on, a result overflows or is zero.
const MAX_EXPONENT: f64 = 6000.0;
/// No numeric has this many digits before the point.
const MAX_WEIGHT: f64 = 131_073.0;
/// A result's scale turns on these very digits where its logarithm is close to a whole number.
#[expect(clippy::approx_constant)]
const DIGITS_PER_E: f64 = 0.434_294_481_903_252;

pub fn sqrt(x: &Numeric) -> Result<Numeric> {
    check_root(likeness(x))?;
    let Numeric::Finite(x) = x else { return Ok(x.clone()) };
    Numeric::finite(root(x, inexact_scale(2 * leading_group(x).0 + 1, x.fractional_digit_count())))
}

/// The square root of a number that is not negative.
pub fn root(x: &BigDecimal, scale: i64) -> BigDecimal {
    rounded(&BigDecimal::new(at(x, 2 * (scale + 1)).sqrt(), scale + 1), scale)
}

pub fn exp(x: &Numeric) -> Result<Numeric> {
    let Numeric::Finite(x) = x else { return special(likeness(x).exp()) };
    let weight = (approximate(x) * DIGITS_PER_E).clamp(-MAX_EXPONENT, MAX_EXPONENT);
    Numeric::finite(exponential(x, inexact_scale(weight as i64, x.fractional_digit_count()))?)
}

pub fn ln(x: &Numeric) -> Result<Numeric> {
    check_logarithm(likeness(x))?;
    let Numeric::Finite(x) = x else { return Ok(x.clone()) };
    Numeric::finite(logarithm(x, inexact_scale(logarithm_weight(x), x.fractional_digit_count()))?)
}

pub fn log(base: &Numeric, x: &Numeric) -> Result<Numeric> {
    if [base, x].contains(&&Numeric::NaN) {
        return Ok(Numeric::NaN);
    }
    check_logarithm(likeness(base).min(likeness(x)))?;
    let (Numeric::Finite(base), Numeric::Finite(x)) = (base, x) else { return special(likeness(x) / likeness(base)) };
    let (base_weight, weight) = (logarithm_weight(base), logarithm_weight(x));
    let scale = inexact_scale(weight - base_weight, base.fractional_digit_count().max(x.fractional_digit_count()));
    let places = scale + (weight - base_weight).max(0) - base_weight.min(0) + GUARD_DIGITS;
    match logarithm(base, places)? {
        divisor if divisor.is_zero() => Err(division_by_zero()),
        divisor => Numeric::finite(quotient(&logarithm(x, places)?, &divisor, scale)),
    }
}

pub fn power(base: &Numeric, exponent: &Numeric) -> Result<Numeric> {
    // As an exponent, what counts of a number is its sign and whether it is odd, even or neither.
    let kind = match exponent {
        Numeric::Finite(y) if !y.is_integer() => 0.5_f64.copysign(likeness(exponent)),
        Numeric::Finite(y) if !y.is_zero() => if at(y, 0).bit(0) { 1_f64 } else { 2.0 }.copysign(likeness(exponent)),
        _ => likeness(exponent),
    };
    check_power(likeness(base), kind)?;
    let like = likeness(base).powf(kind);
    let (Numeric::Finite(x), Numeric::Finite(y)) = (base, exponent) else { return special(like) };
    let size = match y.to_i32().filter(|_| y.is_integer()) {
        Some(times) => whole_power(&x.abs(), times)?,
        None if x.is_zero() => x.with_scale(inexact_scale(0, 0)),
        None => any_power(&x.abs(), y)?,
    };
    Numeric::finite(if like < 0.0 { -size } else { size })
}

fn whole_power(x: &BigDecimal, times: i32) -> Result<BigDecimal> {
    let scale = inexact_scale(0, x.fractional_digit_count());
    let weight = if times == 0 { 0.0 } else { f64::from(times) * log10(x) };
    if weight > MAX_WEIGHT {
        return Err(Numeric::overflow());
    } else if weight + 2.0 < -scale as f64 {
        return Ok(BigDecimal::new(0.into(), scale));
    }
    let digits = (weight as i64 + scale).max(0) + 2 * GUARD_DIGITS;
    let cut = |number: BigDecimal| {
        number.with_scale(number.fractional_digit_count().min(digits - number.order_of_magnitude()))
    };
    let (mut product, count) = (BigDecimal::one(), times.unsigned_abs());
    for bit in (0..u32::BITS - count.leading_zeros()).rev() {
        checkpoint()?;
        product = cut(if count >> bit & 1 == 1 { product.square() * x } else { product.square() });
    }
    Ok(if times < 0 { quotient(&BigDecimal::one(), &product, scale) } else { rounded(&product, scale) })
}

fn any_power(x: &BigDecimal, y: &BigDecimal) -> Result<BigDecimal> {
    let rough = (8 - logarithm_weight(x)).max(0);
    let estimate = approximate(&rounded(&(logarithm(x, rough)? * y), rough));
    if estimate.abs() > MAX_EXPONENT + 20.0 {
        return if estimate > 0.0 {
            Err(Numeric::overflow())
        } else {
            Ok(BigDecimal::new(0.into(), MAX_INEXACT_SCALE))
        };
    }
    let weight = (estimate * DIGITS_PER_E) as i64;
    let scale = inexact_scale(weight, x.fractional_digit_count().max(y.fractional_digit_count()));
    let places = (scale + weight).max(0) + y.order_of_magnitude().max(0) + GUARD_DIGITS;
    exponential(&(logarithm(x, places)? * y), scale)
}

/// A float that is special as the number is, or else has its sign and lies on its side of 1.
pub fn likeness(number: &Numeric) -> f64 {
    match number {
        Numeric::NegativeInfinity => f64::NEG_INFINITY,
        Numeric::Finite(x) => approximate(&x.signum()) * 2_f64.powi(x.abs().cmp(&BigDecimal::one()) as i32),
        Numeric::Infinity => f64::INFINITY,
        Numeric::NaN => f64::NAN,
    }
}

fn special(number: f64) -> Result<Numeric> {
    Numeric::from_float(number, Type::Float8)
}

fn approximate(x: &BigDecimal) -> f64 {
    x.to_f64().unwrap_or(if x.is_negative() { f64::MIN } else { f64::MAX })
}

/// Of a number that may be beyond the range of floats.
fn log10(x: &BigDecimal) -> f64 {
    let shift = x.order_of_magnitude() - i64::from(f64::DIGITS);
    at(x, -shift).to_f64().unwrap_or_default().log10() + shift as f64
}

/// About the power of ten at which the natural logarithm starts.
fn logarithm_weight(x: &BigDecimal) -> i64 {
    let distance = (x - BigDecimal::one()).abs();
    if distance <= BigDecimal::new(1.into(), 1) {
        return if distance.is_zero() { 0 } else { distance.order_of_magnitude() };
    }
    let shift = 4 * (leading_group(x).0 - 1);
    (at(x, -shift).to_f64().unwrap_or_default().ln() + shift as f64 * LN_10).abs().log10() as i64
}

/// Numbers as integers that count 2^-`bits`.
#[derive(Clone, Copy)]
struct Binary {
    bits: u64,
}

impl Binary {
    fn good_for(digits: i64) -> Self {
        Self { bits: ((digits + GUARD_DIGITS) as f64 * LOG2_10) as u64 }
    }

    fn one(self) -> BigInt {
        BigInt::one() << self.bits
    }

    /// `x / 2^halvings`.
    fn read(self, x: &BigDecimal, halvings: i64) -> BigInt {
        let scale = x.fractional_digit_count().max(0);
        let (digits, shift) = (at(x, scale), self.bits as i64 - halvings);
        (if shift < 0 { digits >> -shift } else { digits << shift }) / at(&BigDecimal::one(), scale)
    }

    fn write(self, x: BigInt, scale: i64) -> BigDecimal {
        quotient(&x.into(), &self.one().into(), scale)
    }

    /// Rounds toward zero, so that the terms of a series end.
    fn product(self, x: &BigInt, y: &BigInt) -> BigInt {
        BigInt::from_biguint(x.sign() * y.sign(), (x.magnitude() * y.magnitude()) >> self.bits)
    }

    /// For a number between 1/2 and 2, by the series for `2 atanh((x - 1) / (x + 1))`.
    fn ln(self, x: BigInt) -> Result<BigInt> {
        let mut power = ((&x - self.one()) << self.bits) / (x + self.one());
        let (square, mut sum, mut divisor) = (self.product(&power, &power), BigInt::zero(), 1_u32);
        while !power.is_zero() {
            checkpoint()?;
            sum += &power / divisor;
            (power, divisor) = (self.product(&power, &square), divisor + 2);
        }
        Ok(sum * 2)
    }
}

fn logarithm(x: &BigDecimal, scale: i64) -> Result<BigDecimal> {
    let (binary, halvings) = (Binary::good_for(scale), (log10(x) * LOG2_10).round() as i64);
    let mut sum = binary.ln(binary.read(x, halvings))?;
    if halvings != 0 {
        sum += binary.ln(binary.one() * 2)? * halvings;
    }
    Ok(binary.write(sum, scale))
}

/// Sums the series for a small part of `x`, and squares that back up.
fn exponential(x: &BigDecimal, scale: i64) -> Result<BigDecimal> {
    let size = approximate(x);
    if size.abs() >= MAX_EXPONENT {
        return if size > 0.0 { Err(Numeric::overflow()) } else { Ok(BigDecimal::new(0.into(), scale)) };
    }
    let binary = Binary::good_for(scale + (size.max(0.0) * DIGITS_PER_E) as i64);
    let halvings = size.abs().max(1.0).log2() as i64 + 4;
    let (part, mut term, mut sum, mut count) = (binary.read(x, halvings), binary.one(), BigInt::zero(), 0_u32);
    while !term.is_zero() {
        checkpoint()?;
        (sum, count) = (sum + &term, count + 1);
        term = binary.product(&term, &part) / count;
    }
    Ok(binary.write((0..halvings).fold(sum, |sum, _| binary.product(&sum, &sum)), scale))
}
