//! Dates, times, timestamps and time zones, over PostgreSQL's range.
//!
//! Days and microseconds count from 1970. The largest and smallest number of each type stand for infinity, so they sort
//! correctly. Years are astronomical: 0 is 1 BC.

use std::fmt::Write;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::Type;
use crate::{Error, Result, SqlState};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// The Gregorian calendar repeats every 400 years. Shifting by whole cycles brings any date within jiff's range.
const CYCLE_DAYS: i64 = 146_097;
/// 4714-11-24 BC and 5874897-12-31.
const DATES: std::ops::RangeInclusive<i64> = -2_440_588..=2_145_042_905;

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

#[derive(Clone, Debug)]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

impl Zone {
    pub fn utc() -> Self {
        Self { name: "UTC".to_owned(), rules: TimeZone::UTC }
    }

    /// An IANA name in any case, or a POSIX rule such as `GMT-02:00`, which is what JDBC sends for a fixed offset.
    pub fn named(name: &str) -> Result<Self> {
        match TimeZone::get(name).or_else(|_| TimeZone::posix(name)) {
            Ok(rules) if !rules.is_unknown() => Ok(Self { name: rules.iana_name().unwrap_or(name).to_owned(), rules }),
            _ => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("time zone \"{name}\" not recognized"))
                .with_hint("Use a name such as 'Europe/Berlin' or 'UTC'.")),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The wall-clock time at an instant.
    pub fn to_local(&self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.rules.to_offset(Self::nearby(instant)).seconds()) * SECOND)
    }

    /// The instant of a wall-clock time. In a skipped or repeated hour it takes standard time, as PostgreSQL does.
    pub fn to_instant(&self, local: i64) -> i64 {
        let offset = match self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(Self::nearby(local))).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } => before,
            AmbiguousOffset::Fold { after, .. } => after,
        };
        local.saturating_sub(i64::from(offset.seconds()) * SECOND)
    }

    /// A moment in jiff's range to which the same zone rules apply.
    fn nearby(micros: i64) -> Timestamp {
        const CYCLE: i64 = CYCLE_DAYS * 86_400;
        let seconds = micros.div_euclid(SECOND);
        utc(if seconds > 2 * CYCLE { CYCLE + seconds % CYCLE } else { seconds.max(-CYCLE) })
    }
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

/// Reads a date, time or timestamp. Only year-first dates are taken: any other order would be a guess.
pub(super) fn parse(text: &str, ty: Type, zone: &Zone) -> Result<i64> {
    let trimmed = text.trim_ascii();
    let invalid = || {
        Error::new(SqlState::INVALID_DATETIME, format!("invalid input syntax for type {ty}: \"{text}\""))
            .with_hint("Write dates and times as in 2024-02-29 13:45:00.")
    };
    let overflow =
        || Error::new(SqlState::DATETIME_OVERFLOW, format!("date/time field value out of range: \"{text}\""));
    match trimmed.to_ascii_lowercase().as_str() {
        "infinity" | "+infinity" if ty != Type::Time => return Ok(infinity(ty)),
        "-infinity" if ty != Type::Time => return Ok(!infinity(ty)),
        _ => {}
    }
    let fields = Fields::read(trimmed).ok_or_else(invalid)?;
    let clock = match fields.clock {
        Some(clock) => clock.micros().filter(|micros| *micros <= DAY).ok_or_else(overflow)?,
        None if ty == Type::Time => return Err(invalid()),
        None => 0,
    };
    if ty == Type::Time {
        return Ok(clock);
    }
    let [year, month, day] = fields.date.ok_or_else(invalid)?;
    let days = day_number(if fields.before_christ { 1 - year } else { year }, month, day);
    let days = i128::from(days.filter(|_| year > 0).ok_or_else(overflow)?);
    if ty == Type::Date {
        return in_range(days, ty);
    }
    let local = in_range(days * i128::from(DAY) + i128::from(clock), ty)?;
    Ok(match (ty, fields.offset, fields.zone) {
        (Type::Timestamp, ..) => local,
        (_, Some(offset), _) => local - offset,
        (_, _, Some(named)) => named.to_instant(local),
        _ => zone.to_instant(local),
    })
}

/// `hh:mm[:ss[.ffffff]]`.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    hours: i64,
    minutes: i64,
    micros: i64,
}

impl Clock {
    pub fn read(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, ':');
        let (hours, minutes) = (number(parts.next()?)?, number(parts.next()?)?);
        let seconds = parts.next().unwrap_or("0");
        let (whole, fraction) = seconds.split_at(seconds.find('.').unwrap_or(seconds.len()));
        let fraction: f64 = if fraction.len() > 1 { fraction.parse().ok().filter(|f| *f <= 1.0)? } else { 0.0 };
        let micros = number(whole)?.checked_mul(SECOND)?.checked_add((fraction * 1e6).round_ties_even() as i64)?;
        Some(Self { hours, minutes, micros })
    }

    /// `None` if a field is out of range.
    pub fn micros(self) -> Option<i64> {
        if self.minutes >= 60 || self.micros >= 61 * SECOND {
            return None;
        }
        self.hours.checked_mul(HOUR)?.checked_add(self.minutes * MINUTE + self.micros)
    }
}

#[derive(Default)]
struct Fields {
    date: Option<[i64; 3]>,
    clock: Option<Clock>,
    offset: Option<i64>,
    zone: Option<Zone>,
    before_christ: bool,
}

impl Fields {
    fn read(text: &str) -> Option<Self> {
        let mut fields = Self::default();
        let mut rest = text;
        let (head, tail) = text.split_at(text.find([' ', 'T', 't', '+']).unwrap_or(text.len()));
        if !head.contains(':') {
            let parts: Vec<_> = match head.len() {
                8 if number(head).is_some() => vec![&head[..4], &head[4..6], &head[6..]],
                _ => head.split(['-', '/']).collect(),
            };
            let [year, month, day] = parts[..] else { return None };
            fields.date = Some([number(year).filter(|_| year.len() >= 4)?, number(month)?, number(day)?]);
            rest = tail.strip_prefix(['T', 't']).unwrap_or(tail).trim_start();
        }
        let (clock, rest) = rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(rest.len()));
        if !clock.is_empty() {
            fields.clock = Some(Clock::read(clock)?);
        }
        for word in rest.split_whitespace() {
            match word.to_ascii_lowercase().as_str() {
                "bc" => fields.before_christ = true,
                "ad" => {}
                _ if fields.offset.is_some() || fields.zone.is_some() => return None,
                "z" | "utc" | "gmt" => fields.offset = Some(0),
                _ if word.starts_with(['+', '-']) => fields.offset = Some(offset(word)?),
                // A bare abbreviation such as CET is a fixed offset to PostgreSQL but a zone with summer time to IANA.
                _ if word.contains('/') => fields.zone = Some(Zone::named(word).ok()?),
                _ => return None,
            }
        }
        Some(fields)
    }
}

/// `+hh`, `+hhmm` or `+hh:mm[:ss]` in microseconds.
fn offset(word: &str) -> Option<i64> {
    let (sign, digits) = word.split_at(1);
    let micros = match (digits.len(), number(digits)) {
        (1 | 2, Some(hours)) => hours * HOUR,
        (3 | 4, Some(both)) => Clock { hours: both / 100, minutes: both % 100, micros: 0 }.micros()?,
        _ => Clock::read(digits)?.micros()?,
    };
    (micros < 16 * HOUR).then_some(if sign == "-" { -micros } else { micros })
}

fn number(digits: &str) -> Option<i64> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}
