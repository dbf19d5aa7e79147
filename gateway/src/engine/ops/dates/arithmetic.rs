//! `+ - * /` on dates, times, timestamps and intervals.

use fedgate_api::types::datetime::{DAY, civil, day_number, in_range, is_finite};
use fedgate_api::types::{Interval, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use crate::engine::ops::arithmetic::{Arithmetic, division_by_zero};
use crate::engine::ops::cast::{is_moment, is_number, wider};
use crate::engine::ops::function::{Arguments, Function};
use crate::engine::ops::{Typed, no_variant};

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
        | (Type::Interval, Add, Type::Time)
        | (Type::Interval | Type::Time, Add, Type::Date | Type::Timestamp | Type::TimestampTz) => {
            return arithmetic(operator, right, left, zone);
        }
        (factor, Multiply, Type::Interval | Type::Time) if is_number(factor) => {
            return arithmetic(operator, right, left, zone);
        }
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
        (moment, Add | Subtract, Type::Interval | Type::Time) if is_moment(moment) => {
            let (ty, zone) = (if moment == Type::Date { Type::Timestamp } else { moment }, zone.clone());
            let add = move |a: &[Value]| shifted(a.int(0)?, Interval::default().plus(a.interval(1)?, sign)?, ty, &zone);
            ([ty, Type::Interval], Function::new(name, ty, move |a| add(a).map(Value::Int)))
        }
        (Type::Time, Subtract, Type::Time) => {
            let span = |a: &[Value]| Ok(Value::Interval(Interval::of_micros(a.int(0)? - a.int(1)?)));
            ([Type::Time; 2], Function::new(name, Type::Interval, span))
        }
        (Type::Time, Add | Subtract, Type::Interval) => {
            let add = move |a: &[Value]| {
                Ok(Value::Int((a.int(0)? + sign as i64 * (a.interval(1)?.micros % DAY)).rem_euclid(DAY)))
            };
            ([Type::Time, Type::Interval], Function::new(name, Type::Time, add))
        }
        (Type::Interval, Add | Subtract, Type::Interval | Type::Time) => {
            let add = move |a: &[Value]| a.interval(0)?.plus(a.interval(1)?, sign).map(Value::Interval);
            ([Type::Interval; 2], Function::new(name, Type::Interval, add))
        }
        (Type::Interval | Type::Time, Multiply | Divide, factor) if is_number(factor) => {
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

pub fn wall_clock(moment: i64, ty: Type, zone: &Zone) -> i64 {
    if ty == Type::TimestampTz { zone.to_local(moment) } else { moment }
}

/// Changes a timestamp's wall-clock time.
pub fn on_the_wall(moment: i64, ty: Type, zone: &Zone, change: impl FnOnce(i64) -> Option<i128>) -> Result<i64> {
    let local = wall_clock(moment, ty, zone);
    let changed = in_range(change(local).ok_or_else(|| ty.out_of_range())?, ty)?;
    Ok(if ty == Type::TimestampTz { zone.to_instant(changed) } else { changed })
}

/// Months and days count on the calendar, the rest in elapsed time. A day past the month's end becomes its last.
pub fn shifted(mut moment: i64, interval: Interval, ty: Type, zone: &Zone) -> Result<i64> {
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

/// The difference field by field. Days are borrowed from the earlier moment's month.
pub fn age(later: i64, earlier: i64, ty: Type, zone: &Zone) -> Result<Interval> {
    if !is_finite(later, ty) || !is_finite(earlier, ty) {
        return Err(Error::unsupported("the age of an infinite timestamp"));
    }
    if later < earlier {
        return Interval::default().plus(age(earlier, later, ty, zone)?, -1);
    }
    let [(to_year, to, to_clock), (from_year, from, from_clock)] = [later, earlier].map(|moment| {
        let local = wall_clock(moment, ty, zone);
        let (year, date) = civil(local.div_euclid(DAY));
        (year, date, local.rem_euclid(DAY))
    });
    let clock = to_clock - from_clock;
    let mut months = (to_year - from_year) * 12 + i64::from(to.month() - from.month());
    let mut days = i64::from(to.day() - from.day()) + clock.div_euclid(DAY);
    while days < 0 {
        (months, days) = (months - 1, days + i64::from(from.days_in_month()));
    }
    Interval::new(months.into(), days.into(), clock.rem_euclid(DAY).into())
}

/// Moves whole days out of the time, or whole months out of the days, or both, and gives those fields one sign.
pub fn justified(interval: Interval, hours: bool, days: bool) -> Result<Interval> {
    let (day, Interval { months, micros, .. }) = (i128::from(DAY), interval);
    let total =
        Interval { months: if days { months } else { 0 }, micros: if hours { micros } else { 0 }, ..interval }.span();
    Interval::new(
        if days { total / (30 * day) } else { months.into() },
        if days { total / day % 30 } else { total / day },
        if hours { total % day } else { micros.into() },
    )
}

/// The start of the bin, `stride` long and counted from `origin`, in which the moment lies.
pub fn binned(stride: Interval, moment: i64, origin: i64, ty: Type) -> Result<i64> {
    let fault = |message| Err(Error::new(SqlState::DATETIME_OVERFLOW, message));
    match stride.span() {
        _ if !is_finite(moment, ty) => Ok(moment),
        _ if !is_finite(origin, ty) => fault("origin out of range"),
        _ if stride.months != 0 => Err(Error::unsupported("a stride of months or years in date_bin")),
        ..=0 => fault("stride must be greater than zero"),
        length => in_range(i128::from(moment) - (i128::from(moment) - i128::from(origin)).rem_euclid(length), ty),
    }
}
