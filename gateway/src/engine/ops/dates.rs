//! Arithmetic and functions of dates, timestamps and intervals.

use bigdecimal::BigDecimal;
use fedgate_api::types::datetime::{DAY, HOUR, MINUTE, SECOND, civil, day_number, in_range, is_finite};
use fedgate_api::types::{Interval, Numeric, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::arithmetic::{Arithmetic, division_by_zero};
use super::cast::{Coercion, is_moment, is_number, wider};
use super::function::{Arguments, Function};
use super::{Typed, no_variant};
use crate::engine::refusal;

pub fn arithmetic(operator: Arithmetic, left: Typed, right: Typed, zone: &Zone) -> Result<Typed> {
    use Arithmetic::{Add, Divide, Multiply, Subtract};
    let suggested = |other: Type| match operator {
        Multiply | Divide if other == Type::Interval => Type::Float8,
        Add if other != Type::Date => Type::Interval,
        _ => other,
    };
    let (for_left, for_right) = (suggested(right.ty), suggested(left.ty));
    let (left, right) = (left.settle(for_left, zone)?, right.settle(for_right, zone)?);
    let (name, sign) = (operator.name(), if operator == Subtract { -1 } else { 1 });
    let (takes, function) = match (left.ty, operator, right.ty) {
        (Type::Int2 | Type::Int4, Add, Type::Date)
        | (Type::Interval, Add, Type::Date | Type::Timestamp | Type::TimestampTz) => {
            return arithmetic(operator, right, left, zone);
        }
        (factor, Multiply, Type::Interval) if is_number(factor) => return arithmetic(operator, right, left, zone),
        (Type::Date, Add | Subtract, Type::Int2 | Type::Int4) => {
            let shift = move |a: &[Value]| match a.int(0)? {
                date if is_finite(date, Type::Date) => {
                    in_range(i128::from(date) + sign * i128::from(a.int(1)?), Type::Date)
                }
                infinite => Ok(infinite),
            };
            ([Type::Date, Type::Int4], Function::new(name, Type::Date, move |a| shift(a).map(Value::Int)))
        }
        (Type::Date, Subtract, Type::Date) => {
            ([Type::Date; 2], Function::new(name, Type::Int4, |a| Type::Int4.integer(difference(a, Type::Date)?)))
        }
        (x, Subtract, y) if is_moment(x) && is_moment(y) => {
            let (ty, day) = (wider(x, y).unwrap_or(x), i128::from(DAY));
            let span = move |micros| Interval::new(0, micros / day, micros % day).map(Value::Interval);
            ([ty; 2], Function::new(name, Type::Interval, move |a| span(difference(a, ty)?)))
        }
        (moment, Add | Subtract, Type::Interval) if is_moment(moment) => {
            let (ty, zone) = (if moment == Type::Date { Type::Timestamp } else { moment }, zone.clone());
            let add = move |a: &[Value]| shifted(a.int(0)?, Interval::default().plus(a.interval(1)?, sign)?, ty, &zone);
            ([ty, Type::Interval], Function::new(name, ty, move |a| add(a).map(Value::Int)))
        }
        (Type::Interval, Add | Subtract, Type::Interval) => {
            let add = move |a: &[Value]| a.interval(0)?.plus(a.interval(1)?, sign).map(Value::Interval);
            ([Type::Interval; 2], Function::new(name, Type::Interval, add))
        }
        (Type::Interval, Multiply | Divide, factor) if is_number(factor) => {
            let scale = move |a: &[Value]| scaled(a.interval(0)?, a.float(1)?, operator == Divide).map(Value::Interval);
            ([Type::Interval, Type::Float8], Function::new(name, Type::Interval, scale))
        }
        _ => return Err(no_variant(&name, &[&left, &right])),
    };
    Ok(function.call([left.coerce(takes[0], zone)?, right.coerce(takes[1], zone)?]))
}

fn difference(arguments: &[Value], ty: Type) -> Result<i128> {
    match (arguments.int(0)?, arguments.int(1)?) {
        (x, y) if is_finite(x, ty) && is_finite(y, ty) => Ok(i128::from(x) - i128::from(y)),
        _ => Err(Error::new(SqlState::DATETIME_OVERFLOW, "cannot subtract infinite dates or timestamps")),
    }
}

fn wall_clock(moment: i64, ty: Type, zone: &Zone) -> i64 {
    if ty == Type::TimestampTz { zone.to_local(moment) } else { moment }
}

/// Changes a timestamp's wall-clock time.
fn on_the_wall(moment: i64, ty: Type, zone: &Zone, change: impl FnOnce(i64) -> Option<i128>) -> Result<i64> {
    let local = wall_clock(moment, ty, zone);
    let changed = in_range(change(local).ok_or_else(|| ty.out_of_range())?, ty)?;
    Ok(if ty == Type::TimestampTz { zone.to_instant(changed) } else { changed })
}

/// Months and days count on the calendar, the rest in elapsed time. A day past the month's end becomes its last.
fn shifted(mut moment: i64, interval: Interval, ty: Type, zone: &Zone) -> Result<i64> {
    if !is_finite(moment, ty) {
        return Ok(moment);
    }
    if interval.months != 0 {
        moment = on_the_wall(moment, ty, zone, |local| {
            let (year, date) = civil(local.div_euclid(DAY));
            let months = year * 12 + i64::from(date.month() - 1) + i64::from(interval.months);
            let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
            let day = (1..=date.day()).rev().find_map(|day| day_number(year, month, day.into()))?;
            Some(i128::from(day) * i128::from(DAY) + i128::from(local.rem_euclid(DAY)))
        })?;
    }
    if interval.days != 0 {
        moment = on_the_wall(moment, ty, zone, |local| {
            Some(i128::from(local) + i128::from(interval.days) * i128::from(DAY))
        })?;
    }
    in_range(i128::from(moment) + i128::from(interval.micros), ty)
}

/// Fractions of a month spill into days, and fractions of a day into time, each rounded to six places.
fn scaled(interval: Interval, factor: f64, divide: bool) -> Result<Interval> {
    if divide && factor == 0.0 {
        return Err(division_by_zero());
    }
    let scale = |amount: f64| if divide { amount / factor } else { amount * factor };
    let round = |amount: f64| (amount * 1e6).round_ties_even() / 1e6;
    let (months, days) = (scale(interval.months.into()), scale(interval.days.into()));
    let spilt_days = round(months.fract() * 30.0);
    let spilt_seconds = round((days.fract() + spilt_days.fract()) * 86_400.0);
    let micros = (scale(interval.micros as f64) + spilt_seconds % 86_400.0 * 1e6).round_ties_even();
    if !micros.is_finite() {
        return Err(Type::Interval.out_of_range());
    }
    let days = days.trunc() + spilt_days.trunc() + (spilt_seconds / 86_400.0).trunc();
    Interval::new(months as i128, days as i128, micros as i128)
}

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let [unit, moment] = operands else { return Ok(None) };
    if !matches!(name, "extract" | "date_part" | "date_trunc") || !is_moment(moment.ty) {
        return Ok(None);
    }
    let ty = match (name, moment.ty) {
        ("date_trunc", Type::Date) => Type::TimestampTz,
        ("date_part", Type::Date) => Type::Timestamp,
        (_, ty) => ty,
    };
    let (arguments, rules) = ([unit.clone().coerce(Type::Text, zone)?, moment.clone().coerce(ty, zone)?], zone.clone());
    let unit = |a: &[Value]| a.text(0).map(|unit| unit.to_ascii_lowercase().trim_end_matches('s').to_owned());
    if name == "date_trunc" {
        let function = Function::new(name, ty, move |a| truncated(&unit(a)?, a.int(1)?, ty, &rules).map(Value::Int));
        return Ok(Some(function.call(arguments)));
    }
    let field =
        Function::new("extract", Type::NUMERIC, move |a| field(&unit(a)?, a.int(1)?, ty, &rules)).call(arguments);
    Ok(Some(if name == "date_part" { field.cast(Type::Float8, Coercion::Explicit, zone)? } else { field }))
}

fn truncated(unit: &str, moment: i64, ty: Type, zone: &Zone) -> Result<i64> {
    if !is_finite(moment, ty) {
        return Ok(moment);
    }
    let local = wall_clock(moment, ty, zone);
    let today = local.div_euclid(DAY);
    let (year, date) = civil(today);
    let day = match unit {
        "second" => return Ok(moment - local.rem_euclid(SECOND)),
        "minute" => return Ok(moment - local.rem_euclid(MINUTE)),
        "hour" => return Ok(moment - local.rem_euclid(HOUR)),
        "day" => Some(today),
        "week" => Some(today - i64::from(date.weekday().to_monday_zero_offset())),
        "month" => day_number(year, date.month().into(), 1),
        "quarter" => day_number(year, i64::from(date.month() - 1) / 3 * 3 + 1, 1),
        "year" => day_number(year, 1, 1),
        _ => return Err(refusal(format_args!("date_trunc to the unit \"{unit}\""))),
    };
    on_the_wall(moment, ty, zone, |_| Some(i128::from(day?) * i128::from(DAY)))
}

fn field(unit: &str, moment: i64, ty: Type, zone: &Zone) -> Result<Value<'static>> {
    let local = wall_clock(moment, ty, zone);
    let (year, date) = civil(if ty == Type::Date { moment } else { local.div_euclid(DAY) });
    let (clock, has_clock) = (local.rem_euclid(DAY), ty != Type::Date);
    let (digits, scale): (i64, _) = match unit {
        "year" => (if year > 0 { year } else { year - 1 }, 0),
        "quarter" => (i64::from(date.month() + 2) / 3, 0),
        "month" => (date.month().into(), 0),
        "week" => (date.iso_week_date().week().into(), 0),
        "day" => (date.day().into(), 0),
        "doy" => (date.day_of_year().into(), 0),
        "dow" => (date.weekday().to_sunday_zero_offset().into(), 0),
        "isodow" => (date.weekday().to_monday_one_offset().into(), 0),
        "hour" if has_clock => (clock / HOUR, 0),
        "minute" if has_clock => (clock / MINUTE % 60, 0),
        "second" if has_clock => (clock % MINUTE, 6),
        "epoch" if has_clock => (moment, 6),
        "epoch" => (moment * 86_400, 0),
        _ => return Err(refusal(format_args!("extracting \"{unit}\" from {ty}"))),
    };
    let number = match (is_finite(moment, ty), unit) {
        (true, _) => Numeric::Finite(BigDecimal::new(digits.into(), scale)),
        (false, "year" | "epoch") => {
            if moment > 0 {
                Numeric::Infinity
            } else {
                Numeric::NegativeInfinity
            }
        }
        (false, _) => return Ok(Value::Null),
    };
    number.to_value(Type::NUMERIC)
}
