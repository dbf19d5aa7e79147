//! Reads and shows the values of settings.

use std::time::Duration;

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Isolation, Result, SqlState};

use crate::sql;

/// In milliseconds, largest first.
const TIME_UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)];

pub fn invalid(value: &str, valid: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid value \"{value}\""))
        .with_hint(format!("Valid values: {valid}."))
}

pub fn choice(value: &str, choices: &[&'static str]) -> Result<&'static str> {
    choices
        .iter()
        .copied()
        .find(|choice| choice.eq_ignore_ascii_case(value))
        .ok_or_else(|| invalid(value, &choices.join(", ")))
}

pub fn boolean(value: &str) -> Result<bool> {
    Type::Bool.parse(value, &Zone::utc()).map(|truth| truth == Value::Bool(true)).map_err(|_| invalid(value, "on, off"))
}

pub fn isolation(value: &str) -> Result<Isolation> {
    sql::isolation(&value.to_ascii_lowercase())?.ok_or_else(|| invalid(value, "read committed, repeatable read"))
}

pub fn show_isolation(level: Isolation) -> String {
    if level == Isolation::RepeatableRead { "repeatable read" } else { "read committed" }.to_owned()
}

pub fn on_or_off(on: bool) -> String {
    if on { "on" } else { "off" }.to_owned()
}

/// A bare number is hours east of Greenwich. It becomes a POSIX rule, in which east is negative.
pub fn zone(value: &str) -> Result<Zone> {
    let Some(hours) = value.parse::<f64>().ok().filter(|hours| hours.abs() < 24.0) else { return Zone::named(value) };
    let minutes = (hours.abs() * 60.0).round() as u32;
    let clock = if minutes.is_multiple_of(60) {
        format!("{:02}", minutes / 60)
    } else {
        format!("{:02}:{:02}", minutes / 60, minutes % 60)
    };
    let (east, west) = if hours < 0.0 { ('-', '+') } else { ('+', '-') };
    Zone::named(&format!("<{east}{}>{west}{clock}", clock.replace(':', "")))
}

pub fn duration(value: &str) -> Result<Duration> {
    let (number, unit) = value.split_at(value.find(char::is_alphabetic).unwrap_or(value.len()));
    let unit = if unit.is_empty() {
        Some(1)
    } else {
        TIME_UNITS.iter().find(|known| known.0 == unit.trim()).map(|known| known.1)
    };
    let millis = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| (number * unit as f64).round());
    let millis = millis.filter(|millis| (0.0..=i32::MAX.into()).contains(millis));
    millis
        .map(|millis| Duration::from_millis(millis as u64))
        .ok_or_else(|| invalid(value, "0 for none, or up to 24 days in ms, s, min, h or d"))
}

pub fn show_duration(duration: Duration) -> String {
    let millis = duration.as_millis() as u64;
    let unit = TIME_UNITS.iter().find(|(_, size)| millis > 0 && millis.is_multiple_of(*size));
    unit.map_or_else(|| "0".to_owned(), |(unit, size)| format!("{}{unit}", millis / size))
}

pub fn name_list(value: &str) -> Result<Vec<String>> {
    sql::Name::list(value, ',').ok_or_else(|| invalid(value, "schema names separated by commas"))
}
