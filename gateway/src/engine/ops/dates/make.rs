//! Dates, times and intervals from numbers.

use fedgate_api::types::datetime::{DAY, HOUR, MINUTE, SECOND, day_number, in_range, infinity};
use fedgate_api::types::{Interval, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use crate::engine::ops::function::Arguments;

/// PostgreSQL counts from the year 2000, which shows in how it rounds.
pub const MILLENNIUM: i64 = 10_957 * DAY;

pub fn field_overflow() -> Error {
    Error::new(SqlState::DATETIME_OVERFLOW, "date/time field value out of range")
}

/// A negative year is BC.
pub fn date(a: &[Value]) -> Result<i64> {
    let year = a.int(0)?;
    let days = day_number(year + i64::from(year < 0), a.int(1)?, a.int(2)?).filter(|_| year != 0);
    in_range(days.ok_or_else(field_overflow)?.into(), Type::Date)
}

pub fn time(a: &[Value]) -> Result<i64> {
    match (a.int(0)?, a.int(1)?, (a.float(2)? * 1e6).round_ties_even()) {
        (hours @ 0..=24, minutes @ 0..60, micros @ 0.0..=60e6) => Some(hours * HOUR + minutes * MINUTE + micros as i64),
        _ => None,
    }
    .filter(|time| *time <= DAY)
    .ok_or_else(field_overflow)
}

pub fn timestamp(a: &[Value]) -> Result<i64> {
    in_range(i128::from(date(a)?) * i128::from(DAY) + i128::from(time(&a[3..])?), Type::Timestamp)
}

pub fn instant(a: &[Value], zone: &Zone) -> Result<i64> {
    let local = timestamp(a)?;
    let instant = match a.get(6) {
        // Here a bare offset counts eastward, as in a constant.
        Some(Value::Text(offset)) if !offset.starts_with(char::is_alphabetic) => {
            let is_offset =
                offset.starts_with(['+', '-']) && offset[1..].bytes().all(|byte| matches!(byte, b'0'..=b':'));
            match Type::TimestampTz.parse(&format!("1970-01-01 00:00{offset}"), zone) {
                Ok(Value::Int(west)) if is_offset => local + west,
                _ => return Err(Error::unsupported(format_args!("the time zone \"{offset}\""))),
            }
        }
        Some(Value::Text(name)) => Zone::spelled(name)?.to_instant(local),
        _ => zone.to_instant(local),
    };
    in_range(instant.into(), Type::TimestampTz)
}

/// Years, months, weeks, days, hours, minutes and seconds, of which the last may be left out.
pub fn interval(a: &[Value]) -> Result<Interval> {
    let part = |index: usize| if let Some(Value::Int(number)) = a.get(index) { i128::from(*number) } else { 0 };
    let micros = if a.len() > 6 { (a.float(6)? * 1e6).round_ties_even() } else { 0.0 };
    if micros.is_nan() || micros.abs() > 1e19 {
        return Err(Type::Interval.out_of_range());
    }
    let clock = (part(4) * 60 + part(5)) * i128::from(MINUTE) + micros as i128;
    Interval::new(part(0) * 12 + part(1), part(2) * 7 + part(3), clock)
}

pub fn from_epoch(seconds: f64) -> Result<i64> {
    const TYPE: Type = Type::TimestampTz;
    match ((seconds - (MILLENNIUM / SECOND) as f64) * 1e6).round_ties_even() {
        _ if seconds.is_infinite() => Ok(if seconds > 0.0 { infinity(TYPE) } else { !infinity(TYPE) }),
        micros if micros.abs() < 1e19 => in_range(micros as i128 + i128::from(MILLENNIUM), TYPE),
        _ => Err(TYPE.out_of_range()),
    }
}
