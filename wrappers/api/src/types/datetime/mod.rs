//! Dates, times, timestamps and time zones, over PostgreSQL's range.
//!
//! Days and microseconds count from 1970. The largest and smallest number of each type stand for infinity, so they sort
//! correctly. Years are astronomical: 0 is 1 BC.

mod input;
pub(super) mod tokens;
mod unit;
mod zone;

use std::fmt::Write;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

pub(super) use input::parse;
pub use unit::Unit;
pub use zone::Zone;

use super::Type;
use crate::Result;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// The Julian day number of 1970-01-01.
pub const JULIAN_EPOCH: i64 = 2_440_588;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The Gregorian calendar repeats every 400 years. Shifting by whole cycles brings any date within jiff's range.
const CYCLE_DAYS: i64 = 146_097;
/// 4714-11-24 BC and 5874897-12-31.
const DATES: std::ops::RangeInclusive<i64> = -JULIAN_EPOCH..=2_145_042_905;

/// The value of a date or timestamp type that means `infinity`. Its bitwise complement means `-infinity`.
pub fn infinity(ty: Type) -> i64 {
    if ty == Type::Date { i32::MAX.into() } else { i64::MAX }
}

pub fn is_finite(value: i64, ty: Type) -> bool {
    value != infinity(ty) && value != !infinity(ty)
}

/// Checks that a computed date or timestamp is one that PostgreSQL has.
pub fn in_range(value: i128, ty: Type) -> Result<i64> {
    let valid = match ty {
        Type::Date => i128::from(*DATES.start())..i128::from(*DATES.end()) + 1,
        _ => i128::from(*DATES.start() * DAY)..i128::from(i64::MAX - 2 * DAY),
    };
    if valid.contains(&value) { Ok(value as i64) } else { Err(ty.out_of_range()) }
}

fn utc(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).expect("shifted into range")
}

/// The year of a day, and a date in another year that has the same month, day and weekday.
pub fn civil(days: i64) -> (i64, Date) {
    let date = Offset::UTC.to_datetime(utc(days.rem_euclid(CYCLE_DAYS) * 86_400)).date();
    (i64::from(date.year()) + days.div_euclid(CYCLE_DAYS) * 400, date)
}

/// The day with that year, month and day of the month, if there is one.
pub fn day_number(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = Date::new(2000 + year.rem_euclid(400) as i16, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    let days = date.duration_since(jiff::civil::date(1970, 1, 1)).as_hours() / 24;
    (year.div_euclid(400) - 5).checked_mul(CYCLE_DAYS)?.checked_add(days)
}

/// The year to which a day's ISO week belongs, and the number of that week.
pub fn iso_week(days: i64) -> (i64, i64) {
    let (year, date) = civil(days);
    let week = date.iso_week_date();
    (year + i64::from(week.year() - date.year()), week.week().into())
}

/// Writes a date, time or timestamp in the ISO style.
pub(super) fn write(value: i64, ty: Type, zone: &Zone, out: &mut impl Write) -> std::fmt::Result {
    if ty == Type::Time {
        return write_clock(value.unsigned_abs(), out);
    }
    if !is_finite(value, ty) {
        return out.write_str(if value > 0 { "infinity" } else { "-infinity" });
    }
    let local = if ty == Type::TimestampTz { zone.to_local(value) } else { value };
    let (year, date) = civil(if ty == Type::Date { value } else { local.div_euclid(DAY) });
    write!(out, "{:04}-{:02}-{:02}", if year > 0 { year } else { 1 - year }, date.month(), date.day())?;
    if ty != Type::Date {
        out.write_char(' ')?;
        write_clock(local.rem_euclid(DAY) as u64, out)?;
    }
    if ty == Type::TimestampTz {
        let seconds = (local - value).abs() / SECOND;
        write!(out, "{}{:02}", if local < value { '-' } else { '+' }, seconds / 3600)?;
        if seconds % 3600 != 0 {
            write!(out, ":{:02}", seconds / 60 % 60)?;
        }
        if seconds % 60 != 0 {
            write!(out, ":{:02}", seconds % 60)?;
        }
    }
    if year > 0 { Ok(()) } else { out.write_str(" BC") }
}

pub(super) fn write_clock(micros: u64, out: &mut impl Write) -> std::fmt::Result {
    let (seconds, mut fraction, mut width) = (micros / 1_000_000, micros % 1_000_000, 6);
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 {
        return Ok(());
    }
    while fraction % 10 == 0 {
        (fraction, width) = (fraction / 10, width - 1);
    }
    write!(out, ".{fraction:0width$}")
}
