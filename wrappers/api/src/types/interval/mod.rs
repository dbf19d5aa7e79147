//! `interval`, in PostgreSQL's default style.

mod input;

use std::fmt::{self, Write};

use super::Type;
use super::datetime::{DAY, write_clock};
use crate::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub fn new(months: i128, days: i128, micros: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Self { months, days, micros }),
            _ => Err(Type::Interval.out_of_range()),
        }
    }

    pub fn of_micros(micros: i64) -> Self {
        Self { micros, ..Self::default() }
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
