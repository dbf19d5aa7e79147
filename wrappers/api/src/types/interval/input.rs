//! Reads intervals: amounts with units, SQL's `1-2` and `3 04:05:06`, and ISO 8601's `P1Y2M3DT4H`.

use std::ops::RangeInclusive;

use super::Interval;
use crate::types::Type;
use crate::types::datetime::tokens::Fault::{self, Range, Syntax, Unread};
use crate::types::datetime::tokens::{Clock, Token, split_fraction, tokens, whole};
use crate::types::datetime::{DAY, SECOND, Unit};
use crate::{Error, Result};

impl Interval {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_fields(text, Unit::Second..=Unit::Year)
    }

    /// `fields` are those of a type such as `interval day to hour`. A last number without a unit is of the smallest.
    pub fn parse_fields(text: &str, fields: RangeInclusive<Unit>) -> Result<Self> {
        let sum = match text.strip_prefix('P') {
            Some(designated) => Sum::of_iso(designated),
            None => Sum::of_words(&text.to_ascii_lowercase(), fields),
        };
        let sum = sum.map_err(|fault| fault.error(text, Type::Interval))?;
        // Arrow counts nanoseconds.
        if i64::try_from(sum.micros * 1000).is_err() {
            return Err(Error::unsupported("an interval with more than 292 years of hours, minutes and seconds"));
        }
        Self::new(sum.years * 12 + sum.months, sum.days, sum.micros)
    }
}

#[derive(Default)]
struct Sum {
    years: i128,
    months: i128,
    days: i128,
    micros: i128,
    /// A bit for each unit that was given.
    units: u32,
}

impl Sum {
    /// Reads from the right, so that each number finds its unit.
    fn of_words(text: &str, fields: RangeInclusive<Unit>) -> Result<Self, Fault> {
        let (mut sum, mut unit, mut ago) = (Self::default(), Some(*fields.start()), false);
        for token in tokens(text)?.into_iter().rev() {
            let (sign, amount) = match token {
                Token::Word("ago") => {
                    (ago, unit) = (true, None);
                    continue;
                }
                Token::Word(word) => {
                    unit = Some(Unit::named(word).ok_or(Syntax)?);
                    continue;
                }
                Token::Signed(negative, amount) => (if negative { -1 } else { 1 }, amount),
                Token::Number(amount) | Token::Joined(amount) | Token::Clock(amount) => (1, amount),
            };
            if amount.starts_with(char::is_alphabetic) {
                return Err(Syntax);
            } else if amount.contains(':') {
                let short = fields == (Unit::Second..=Unit::Minute) && amount.matches(':').count() == 1;
                let clock = match Clock::read(amount).ok_or(Unread)? {
                    Clock { hours, minutes, .. } if short && !amount.contains('.') => {
                        Clock { hours: 0, minutes: hours, micros: minutes.saturating_mul(SECOND) }
                    }
                    clock => clock,
                };
                let micros = clock.micros().ok_or(if matches!(token, Token::Signed(..)) { Syntax } else { Range })?;
                sum.claim(Unit::Microsecond..=Unit::Hour)?;
                // PostgreSQL drops what a fraction further right has spilt.
                (sum.micros, unit) = ((sign * micros).into(), Some(Unit::Day));
            } else if let Some((years, months)) = amount.split_once('-') {
                let (years, months) = whole(years).zip(whole(months)).ok_or(Unread)?;
                let months = years.checked_mul(12).filter(|_| months < 12).ok_or(Range)?.saturating_add(months);
                sum.add(sign * months, 0.0, Unit::Month)?;
                sum.claim(Unit::Month..=Unit::Month)?;
                unit = Some(Unit::Month);
            } else {
                let (digits, fraction) = split_fraction(amount).ok_or(Syntax)?;
                let fault = if digits.bytes().all(|byte| byte.is_ascii_digit()) { Range } else { Syntax };
                let number = if digits.is_empty() { 0 } else { whole(digits).ok_or(fault)? };
                let (own, fraction) = (unit.ok_or(Syntax)?, fraction.unwrap_or(0.0));
                sum.add(sign * number, sign as f64 * fraction, own)?;
                sum.claim(if own == Unit::Second && fraction != 0.0 { Unit::Microsecond } else { own }..=own)?;
                unit = Some(if own == Unit::Hour { Unit::Day } else { own });
            }
        }
        match sum {
            Self { units: 0, .. } => Err(Syntax),
            Self { years, months, days, micros, units } if ago => {
                Self { years: -years, months: -months, days: -days, micros: -micros, units }.checked()
            }
            sum => Ok(sum),
        }
    }

    fn of_iso(mut text: &str) -> Result<Self, Fault> {
        let (mut sum, mut in_time) = (Self::default(), false);
        if text.is_empty() {
            return Err(Syntax);
        }
        while !text.is_empty() {
            if let Some(rest) = text.strip_prefix('T') {
                (text, in_time) = (rest, true);
                continue;
            }
            let (amount, rest) = text.split_at(text.find(|c| !matches!(c, '0'..='9' | '.' | '-')).ok_or(Unread)?);
            let unit = match (rest.as_bytes()[0], in_time) {
                _ if amount.is_empty() => return Err(Syntax),
                (b'Y', false) => Unit::Year,
                (b'M', false) => Unit::Month,
                (b'W', false) => Unit::Week,
                (b'D', false) => Unit::Day,
                (b'H', true) => Unit::Hour,
                (b'M', true) => Unit::Minute,
                (b'S', true) => Unit::Second,
                _ => return Err(Unread),
            };
            let number: f64 = amount.parse().ok().filter(|number: &f64| number.abs() <= 1e15).ok_or(Unread)?;
            sum.add(number as i64, number.fract(), unit)?;
            text = &rest[1..];
        }
        Ok(sum)
    }

    fn claim(&mut self, units: RangeInclusive<Unit>) -> Result<(), Fault> {
        let bits = (2 << *units.end() as u32) - (1 << *units.start() as u32);
        let fresh = self.units & bits == 0;
        self.units |= bits;
        if fresh { Ok(()) } else { Err(Syntax) }
    }

    /// A fraction spills into the smaller fields, except that a fraction of a year stops at months.
    fn add(&mut self, number: i64, fraction: f64, unit: Unit) -> Result<(), Fault> {
        let number = i128::from(number);
        let mut spill = |days: f64| {
            self.days += days as i128;
            days.fract() * DAY as f64
        };
        let micros = match (unit, unit.micros(), unit.months()) {
            (_, Some(length), _) => {
                self.micros += number * i128::from(length);
                fraction * length as f64
            }
            (Unit::Day | Unit::Week, ..) => {
                let length: i32 = if unit == Unit::Week { 7 } else { 1 };
                let micros = spill(fraction * f64::from(length));
                self.days += number * i128::from(length);
                micros
            }
            (Unit::Month, ..) => {
                self.months += number;
                spill(fraction * 30.0)
            }
            (.., Some(months @ 12..)) => {
                self.years += number * i128::from(months / 12);
                self.months += (fraction * (months / 12) as f64 * 12.0).round_ties_even() as i128;
                0.0
            }
            _ => return Err(Syntax),
        };
        self.micros += if micros.fract().abs() > 0.5 { micros.round() } else { micros } as i128;
        *self = std::mem::take(self).checked()?;
        Ok(())
    }

    fn checked(self) -> Result<Self, Fault> {
        let fits = [self.years, self.months, self.days].into_iter().all(|field| i32::try_from(field).is_ok());
        if fits && i64::try_from(self.micros).is_ok() { Ok(self) } else { Err(Range) }
    }
}
