//! `extract`, `date_part` and `date_trunc`.

use std::sync::LazyLock;

use bigdecimal::BigDecimal;
use fedgate_api::types::datetime::{
    DAY, HOUR, JULIAN_EPOCH, MINUTE, SECOND, Unit, civil, day_number, in_range, is_finite, iso_week,
};
use fedgate_api::types::{Interval, Numeric, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::arithmetic::{on_the_wall, wall_clock};
use crate::engine::ops::Typed;
use crate::engine::ops::arithmetic::Arithmetic;
use crate::engine::ops::cast::is_moment;
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::operands::{Prepared, fitted};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Unit(Unit),
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    Julian,
    Epoch,
}

fn unknown_unit(name: &str, ty: Type) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("unit \"{name}\" not recognized for type {ty}"))
}

fn unfit_unit(name: &str, ty: Type) -> Error {
    Error::unsupported(format_args!("the unit \"{name}\" for type {ty}"))
}

impl Field {
    fn named(name: &str, ty: Type) -> Result<Self> {
        let name = name.to_ascii_lowercase();
        let field = match name.as_str() {
            "dow" => Self::Weekday,
            "isodow" => Self::IsoWeekday,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "j" | "jd" | "julian" => Self::Julian,
            "epoch" => Self::Epoch,
            "mm" => Self::Unit(Unit::Minute),
            _ => Self::Unit(Unit::named(&name).ok_or_else(|| unknown_unit(&name, ty))?),
        };
        let fits = match (field, ty) {
            (Self::Epoch, _) | (_, Type::TimestampTz) => true,
            (Self::Unit(unit), _) if unit > Unit::Millennium => false,
            (Self::Unit(unit), Type::Date) => unit >= Unit::Day,
            (Self::Unit(unit), Type::Time) => unit < Unit::Day,
            (Self::Unit(unit), Type::Interval) => unit != Unit::Week,
            _ => is_moment(ty),
        };
        if fits { Ok(field) } else { Err(unfit_unit(&name, ty)) }
    }

    /// Whether it grows with time, and so is infinite for an infinite moment. The others are then NULL.
    fn grows(self) -> bool {
        use Unit::{Century, Decade, Millennium, Year};
        matches!(self, Self::Unit(Year | Decade | Century | Millennium) | Self::IsoYear | Self::Julian | Self::Epoch)
    }

    fn scale(self, ty: Type) -> i16 {
        match self {
            Self::Unit(Unit::Millisecond) => 3,
            Self::Unit(Unit::Second) | Self::Epoch if ty != Type::Date => 6,
            _ => 0,
        }
    }

    /// Without its point.
    fn of_clock(self, micros: i64) -> i64 {
        match self {
            Self::Unit(Unit::Hour) => micros / HOUR,
            Self::Unit(Unit::Minute) => micros / MINUTE % 60,
            Self::Epoch => micros,
            _ => micros % MINUTE,
        }
    }

    fn of_interval(self, span: Interval) -> i128 {
        let (months, days) = (i64::from(span.months), i64::from(span.days));
        i128::from(match self {
            Self::Unit(Unit::Day) => days,
            Self::Unit(Unit::Month) => months % 12,
            Self::Unit(Unit::Quarter) => months % 12 / 3 + 1,
            Self::Unit(unit) if let Some(length) = unit.months() => months / length,
            Self::Epoch => {
                return epoch_seconds(span).iter().map(|part| i128::from(*part) * 1_000_000).sum::<i128>()
                    + i128::from(span.micros);
            }
            _ => self.of_clock(span.micros),
        })
    }

    fn of_moment(self, moment: i64, ty: Type, zone: &Zone) -> i64 {
        let local = wall_clock(moment, ty, zone);
        let today = if ty == Type::Date { moment } else { local.div_euclid(DAY) };
        let (year, date) = civil(today);
        // There is no year, century or millennium 0.
        let ordinal = |year: i64, length: i64| (year - 1).div_euclid(length) + i64::from(year > 0);
        match self {
            Self::Unit(Unit::Day) => date.day().into(),
            Self::Unit(Unit::Week) => iso_week(today).1,
            Self::Unit(Unit::Month) => date.month().into(),
            Self::Unit(Unit::Quarter) => i64::from(date.month() + 2) / 3,
            Self::Unit(Unit::Decade) => year.div_euclid(10),
            Self::Unit(Unit::Offset) => (local - moment) / SECOND,
            Self::Unit(Unit::OffsetHour) => (local - moment) / HOUR,
            Self::Unit(Unit::OffsetMinute) => (local - moment) / MINUTE % 60,
            Self::Unit(unit) if let Some(months) = unit.months() => ordinal(year, months / 12),
            Self::Unit(_) => self.of_clock(local.rem_euclid(DAY)),
            Self::Weekday => date.weekday().to_sunday_zero_offset().into(),
            Self::IsoWeekday => date.weekday().to_monday_one_offset().into(),
            Self::DayOfYear => date.day_of_year().into(),
            Self::IsoYear => ordinal(iso_week(today).0, 1),
            Self::Julian => today + JULIAN_EPOCH,
            Self::Epoch if ty == Type::Date => moment * 86_400,
            Self::Epoch => moment,
        }
    }

    fn value(self, value: &Value, ty: Type, result: Type, zone: &Zone) -> Result<Value<'static>> {
        let digits = match *value {
            Value::Interval(span) if self == Self::Epoch && result == Type::Float8 => {
                let sum = epoch_seconds(span).iter().fold(span.micros as f64 / 1e6, |sum, part| sum + *part as f64);
                return Ok(Value::Float(sum));
            }
            Value::Interval(span) => self.of_interval(span),
            Value::Int(time) if ty == Type::Time => self.of_clock(time).into(),
            Value::Int(moment) if !is_finite(moment, ty) => {
                return Ok(match result {
                    _ if !self.grows() => Value::Null,
                    Type::Float8 => Value::Float(f64::INFINITY.copysign(moment as f64)),
                    _ => Value::Text(if moment > 0 { "Infinity" } else { "-Infinity" }.into()),
                });
            }
            Value::Int(moment) if self == Self::Julian && ty != Type::Date => {
                return julian(self.of_moment(moment, ty, zone), wall_clock(moment, ty, zone).rem_euclid(DAY), result);
            }
            Value::Int(moment) => self.of_moment(moment, ty, zone).into(),
            _ => return Err(ty.mismatch()),
        };
        static YEARS: LazyLock<Vec<String>> = LazyLock::new(|| (0..3000).map(|year| year.to_string()).collect());
        let scale = self.scale(ty);
        let unit = 10_i128.pow(scale as u32);
        match result {
            Type::Float8 if self == Self::Epoch => Ok(Value::Float(digits as f64 / unit as f64)),
            // Whole seconds and their fraction are rounded apart.
            Type::Float8 if scale > 0 => Ok(Value::Float(
                (digits / 1_000_000 * (1_000_000 / unit)) as f64 + (digits % 1_000_000) as f64 / unit as f64,
            )),
            Type::Float8 => Ok(Value::Float(digits as f64)),
            Type::Numeric(Some(_)) => Ok(Value::Decimal(digits)),
            _ if scale == 0 && (0..3000).contains(&digits) => Ok(Value::Text(YEARS[digits as usize].as_str().into())),
            _ => text_value(Type::decimal(38, scale).to_text(&Value::Decimal(digits), zone)?),
        }
    }
}

/// The seconds in an interval's years of 365.25 days, in its other months, and in its days.
fn epoch_seconds(span: Interval) -> [i64; 3] {
    let months = i64::from(span.months);
    [months / 12 * 31_557_600, months % 12 * 30 * 86_400, i64::from(span.days) * 86_400]
}

fn julian(day: i64, clock: i64, result: Type) -> Result<Value<'static>> {
    if result == Type::Float8 {
        return Ok(Value::Float(day as f64 + ((clock / SECOND) as f64 + (clock % SECOND) as f64 / 1e6) / 86_400.0));
    }
    let number = |number: i64| Numeric::Finite(BigDecimal::from(number));
    Arithmetic::Add
        .numerics(&number(day), &Arithmetic::Divide.numerics(&number(clock), &number(DAY))?)?
        .to_value(result)
}

pub fn extract(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let ty = match operands[1].ty {
        Type::Date if name == "date_part" => Type::Timestamp,
        ty if is_moment(ty) || matches!(ty, Type::Time | Type::Interval) => ty,
        _ => return Ok(None),
    };
    let Some(arguments) = fitted(operands, &[Type::Text, ty], zone)? else { return Ok(None) };
    let (field, zone) = (Prepared::new(&arguments, &[0], move |a| Field::named(a.text(0)?, ty))?, zone.clone());
    let result = match field.constant() {
        _ if name == "date_part" => Type::Float8,
        Some(Field::Epoch) if !is_moment(ty) => Type::decimal(24, 6),
        Some(field) if !(field.grows() && is_moment(ty)) => Type::decimal(10, field.scale(ty)),
        _ => Type::NUMERIC,
    };
    let function = Function::new(name, result, move |a| field.with(a, |field| field.value(&a[1], ty, result, &zone)));
    Ok(Some(function.call(arguments)))
}

pub fn truncate(operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let ty = match operands[1].ty {
        _ if operands.len() == 3 => Type::TimestampTz,
        Type::Date | Type::TimestampTz => Type::TimestampTz,
        Type::Time | Type::Interval => Type::Interval,
        Type::Timestamp => Type::Timestamp,
        _ => return Ok(None),
    };
    let Some(arguments) = fitted(operands, &[Type::Text, ty, Type::Text], zone)? else { return Ok(None) };
    let session = zone.clone();
    let zone =
        Prepared::new(
            &arguments,
            &[2],
            move |a| if a.is_empty() { Ok(session.clone()) } else { Zone::spelled(a.text(0)?) },
        )?;
    let unit = Prepared::new(&arguments, &[0], move |a| {
        let name = a.text(0)?.to_ascii_lowercase();
        match Unit::named(&name).ok_or_else(|| unknown_unit(&name, ty))? {
            unit if unit > Unit::Millennium || (unit, ty) == (Unit::Week, Type::Interval) => Err(unfit_unit(&name, ty)),
            unit => Ok(unit),
        }
    })?;
    let function = Function::new("date_trunc", ty, move |a| match a[1] {
        Value::Int(infinite) if !is_finite(infinite, ty) => Ok(Value::Int(infinite)),
        Value::Int(moment) => {
            zone.with(a, |zone| unit.with(a, |unit| truncated(*unit, moment, ty, zone))).map(Value::Int)
        }
        _ => unit.with(a, |unit| Ok(Value::Interval(truncated_interval(*unit, a.interval(1)?)))),
    });
    Ok(Some(function.call(arguments)))
}

fn truncated_interval(unit: Unit, span: Interval) -> Interval {
    match (unit.micros(), unit.months()) {
        (Some(length), _) => Interval { micros: span.micros - span.micros % length, ..span },
        (_, Some(length)) => Interval { months: span.months - span.months % length as i32, ..Interval::default() },
        _ => Interval { micros: 0, ..span },
    }
}

fn truncated(unit: Unit, moment: i64, ty: Type, zone: &Zone) -> Result<i64> {
    let local = wall_clock(moment, ty, zone);
    if let Some(length) = unit.micros() {
        return in_range((moment - local.rem_euclid(length)).into(), ty);
    }
    let today = local.div_euclid(DAY);
    let (year, date) = civil(today);
    let day = match unit.months() {
        None if unit == Unit::Week => Some(today - i64::from(date.weekday().to_monday_zero_offset())),
        None => Some(today),
        Some(length) => {
            // Centuries and millennia start in a year that ends in 1.
            let (months, first) = (year * 12 + i64::from(date.month() - 1), if unit > Unit::Decade { 12 } else { 0 });
            let start = months - (months - first).rem_euclid(length);
            day_number(start.div_euclid(12), start.rem_euclid(12) + 1, 1)
        }
    };
    on_the_wall(moment, ty, zone, |_| Some(i128::from(day?) * i128::from(DAY)))
}
