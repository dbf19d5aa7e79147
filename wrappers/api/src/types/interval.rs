//! `interval`, in PostgreSQL's default style.

use std::fmt::{self, Write};

use super::Type;
use super::datetime::{Clock, DAY, HOUR, MINUTE, SECOND, write_clock};
use crate::{Error, Result, SqlState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

enum Unit {
    Years(i32),
    Month,
    Days(i32),
    Micros(i64),
}

impl Interval {
    pub fn new(months: i128, days: i128, micros: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Self { months, days, micros }),
            _ => Err(Type::Interval.out_of_range()),
        }
    }

    /// `self + other * factor`.
    pub fn plus(self, other: Self, factor: i128) -> Result<Self> {
        let sum = |a: i64, b: i64| i128::from(a) + i128::from(b) * factor;
        Self::new(
            sum(self.months.into(), other.months.into()),
            sum(self.days.into(), other.days.into()),
            sum(self.micros, other.micros),
        )
    }

    /// The length by which intervals compare: a month is 30 days and a day is 24 hours.
    pub fn span(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY) + i128::from(self.micros)
    }

    /// Reads amounts with units, a clock time and `ago`, as in `1 year 2 mons -3 days 04:05:06`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(&text.to_ascii_lowercase()).ok_or_else(|| {
            Error::new(SqlState::INVALID_DATETIME, format!("invalid input syntax for type interval: \"{text}\""))
                .with_hint("Write intervals as in 1 year 2 months 3 days 04:05:06.")
        })
    }

    fn read(text: &str) -> Option<Self> {
        let mut words = text.trim_start().trim_start_matches('@').split_whitespace().peekable();
        words.peek()?;
        let mut total = Self::default();
        while let Some(word) = words.next() {
            if word == "ago" && words.peek().is_none() {
                return Self::default().plus(total, -1).ok();
            }
            let part = if word.contains(':') {
                let micros = Clock::read(word.strip_prefix(['+', '-']).unwrap_or(word))?.micros()?;
                Self { micros: if word.starts_with('-') { -micros } else { micros }, ..Self::default() }
            } else {
                let (amount, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
                let unit = match (unit, words.peek()) {
                    ("", None) => "seconds",
                    ("", Some(next)) if next.contains(':') => "days",
                    ("", Some(_)) => words.next()?,
                    _ => unit,
                };
                Self::amount(amount, Unit::named(unit)?)?
            };
            total = total.plus(part, 1).ok()?;
        }
        Some(total)
    }

    /// A fraction spills into the next smaller field, except that a fraction of a year stops at months.
    fn amount(amount: &str, unit: Unit) -> Option<Self> {
        let number: f64 = amount.parse().ok().filter(|number: &f64| number.abs() < 9e15)?;
        let (months, days, micros) = match unit {
            Unit::Years(years) => ((number * f64::from(12 * years)).round_ties_even(), 0.0, 0.0),
            Unit::Month => (number.trunc(), number.fract() * 30.0, 0.0),
            Unit::Days(days) => (0.0, number * f64::from(days), 0.0),
            Unit::Micros(micros) => (0.0, 0.0, number * micros as f64),
        };
        let micros = (micros + days.fract() * DAY as f64).round_ties_even();
        Self::new(months as i128, days as i128, micros as i128).ok()
    }
}

impl Unit {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "century" | "centuries" => Self::Years(100),
            "decade" | "decades" => Self::Years(10),
            "y" | "yr" | "yrs" | "year" | "years" => Self::Years(1),
            "mon" | "mons" | "month" | "months" => Self::Month,
            "w" | "week" | "weeks" => Self::Days(7),
            "d" | "day" | "days" => Self::Days(1),
            "h" | "hr" | "hrs" | "hour" | "hours" => Self::Micros(HOUR),
            "m" | "min" | "mins" | "minute" | "minutes" => Self::Micros(MINUTE),
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Micros(SECOND),
            "ms" | "millisecond" | "milliseconds" => Self::Micros(1000),
            "us" | "microsecond" | "microseconds" => Self::Micros(1),
            _ => return None,
        })
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A positive field after a negative one shows its sign.
        let mut previous: Option<i32> = None;
        let lead = |previous: Option<i32>, positive: bool| match previous {
            None => "",
            Some(..0) if positive => " +",
            Some(_) => " ",
        };
        for (amount, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if amount != 0 {
                write!(f, "{}{amount} {unit}{}", lead(previous, amount > 0), if amount == 1 { "" } else { "s" })?;
                previous = Some(amount);
            }
        }
        if self.micros == 0 && previous.is_some() {
            return Ok(());
        }
        f.write_str(lead(previous, self.micros > 0))?;
        if self.micros < 0 {
            f.write_char('-')?;
        }
        write_clock(self.micros.unsigned_abs(), f)
    }
}
