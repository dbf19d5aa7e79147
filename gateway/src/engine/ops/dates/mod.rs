//! Functions of dates, times, timestamps and intervals.

mod arithmetic;
mod casts;
mod fields;
mod make;

use std::cmp::Ordering;
use std::sync::Arc;

use fedgate_api::types::datetime::{SECOND, in_range, is_finite};
use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

pub use arithmetic::arithmetic;
use arithmetic::{age, binned, justified, shifted};
pub use casts::{conversion, rounded_moment};
pub use make::field_overflow;

use super::Typed;
use super::arithmetic::Arithmetic;
use super::cast::{Coercion, is_moment};
use super::function::{Arguments, Function};
use super::operands::{Prepared, fitted};
use super::sets::{SetFunction, SetRows};

type Body = fn(&[Value], Type, &Zone) -> Result<Value<'static>>;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    const I: Type = Type::Int4;
    const F: Type = Type::Float8;
    const SPAN: Type = Type::Interval;
    let ty = timestamp_type(operands);
    let (takes, result, body): (&[Type], _, Body) = match (name, operands) {
        (_, [operand]) if name.starts_with("::") => return casts::with_modifier(&name[2..], operand, zone),
        ("extract" | "date_part", [_, _]) => return fields::extract(name, operands, zone),
        ("date_trunc", [_, _] | [_, _, _]) => return fields::truncate(operands, zone),
        ("timezone", [place, moment]) => return at_time_zone(place, moment, zone),
        ("overlaps", [_, _, _, _]) => return overlaps(operands, zone),
        ("date", [operand]) => return operand.clone().cast(Type::Date, Coercion::Explicit, zone).map(Some),
        ("clock_timestamp", []) => {
            let now = |_: &[Value]| Ok(Value::Int(jiff::Timestamp::now().as_microsecond()));
            return Ok(Some(Function::new(name, Type::TimestampTz, now).volatile().call([])));
        }
        ("isfinite", [operand]) if is_moment(operand.ty) || operand.ty == SPAN => {
            let ty = operand.ty;
            let finite = move |a: &[Value]| Ok(Value::Bool(ty == SPAN || is_finite(a.int(0)?, ty)));
            return Ok(Some(Function::new(name, Type::Bool, finite).call(operands)));
        }
        ("age", [_, _]) => (&[ty, ty], SPAN, |a, ty, zone| age(a.int(0)?, a.int(1)?, ty, zone).map(Value::Interval)),
        ("date_bin", [_, _, _]) => {
            (&[SPAN, ty, ty], ty, |a, ty, _| binned(a.interval(0)?, a.int(1)?, a.int(2)?, ty).map(Value::Int))
        }
        ("justify_hours", [_]) => {
            (&[SPAN], SPAN, |a, _, _| justified(a.interval(0)?, true, false).map(Value::Interval))
        }
        ("justify_days", [_]) => (&[SPAN], SPAN, |a, _, _| justified(a.interval(0)?, false, true).map(Value::Interval)),
        ("justify_interval", [_]) => {
            (&[SPAN], SPAN, |a, _, _| justified(a.interval(0)?, true, true).map(Value::Interval))
        }
        ("make_date", [_, _, _]) => (&[I, I, I], Type::Date, |a, _, _| make::date(a).map(Value::Int)),
        ("make_time", [_, _, _]) => (&[I, I, F], Type::Time, |a, _, _| make::time(a).map(Value::Int)),
        ("make_timestamp", [_, _, _, _, _, _]) => {
            (&[I, I, I, I, I, F], Type::Timestamp, |a, _, _| make::timestamp(a).map(Value::Int))
        }
        ("make_timestamptz", [_, _, _, _, _, _, ..]) => {
            (&[I, I, I, I, I, F, Type::Text], Type::TimestampTz, |a, _, zone| make::instant(a, zone).map(Value::Int))
        }
        ("make_interval", _) => (&[I, I, I, I, I, I, F], SPAN, |a, _, _| make::interval(a).map(Value::Interval)),
        ("to_timestamp", [_]) => (&[F], Type::TimestampTz, |a, _, _| make::from_epoch(a.float(0)?).map(Value::Int)),
        _ => return super::format::function(name, operands, zone),
    };
    let (arguments, zone) = (fitted(operands, takes, zone)?, zone.clone());
    Ok(arguments.map(|arguments| Function::new(name, result, move |a| body(a, ty, &zone)).call(arguments)))
}

/// Which of a function's two variants the operands choose. Dates and constants alone choose the one with a zone.
fn timestamp_type(operands: &[Typed]) -> Type {
    let has = |ty| operands.iter().any(|operand| operand.ty == ty);
    if has(Type::Timestamp) && !has(Type::TimestampTz) { Type::Timestamp } else { Type::TimestampTz }
}

fn at_time_zone(place: &Typed, moment: &Typed, zone: &Zone) -> Result<Option<Typed>> {
    let from = timestamp_type(std::slice::from_ref(moment));
    let (to, sign) = if from == Type::Timestamp { (Type::TimestampTz, -1) } else { (Type::Timestamp, 1) };
    let takes = [if place.ty == Type::Interval { Type::Interval } else { Type::Text }, from];
    let Some(arguments) = fitted(&[place.clone(), moment.clone()], &takes, zone)? else { return Ok(None) };
    let named = Prepared::new(&arguments, &[0], |a| Zone::spelled(a.text(0)?))?;
    let convert = move |a: &[Value]| match (&a[0], a.int(1)?) {
        (_, infinite) if !is_finite(infinite, from) => Ok(infinite),
        (Value::Interval(offset), _) if offset.months != 0 || offset.days != 0 => {
            let message = format!("interval time zone \"{offset}\" must not include months or days");
            Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message))
        }
        (Value::Interval(offset), moment) => {
            in_range(i128::from(moment) + sign * i128::from(offset.micros / SECOND * SECOND), to)
        }
        (_, moment) => named.with(a, |zone| {
            in_range(if sign < 0 { zone.to_instant(moment) } else { zone.to_local(moment) }.into(), to)
        }),
    };
    Ok(Some(Function::new("timezone", to, move |a| convert(a).map(Value::Int)).call(arguments)))
}

fn overlaps(operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let ty =
        if operands.iter().any(|operand| operand.ty == Type::Time) { Type::Time } else { timestamp_type(operands) };
    let mut ends = operands.to_vec();
    for start in [0, 2] {
        if ends[start + 1].ty == Type::Interval {
            ends[start + 1] =
                arithmetic(Arithmetic::Add, ends[start].clone().coerce(ty, zone)?, ends[start + 1].clone(), zone)?;
        }
    }
    let overlap = |a: &[Value]| {
        // The start, and the end if both are known.
        let period = |at: usize| match (&a[at], &a[at + 1]) {
            (Value::Int(x), Value::Int(y)) => Some((*x.min(y), Some(*x.max(y)))),
            (Value::Int(only), _) | (_, Value::Int(only)) => Some((*only, None)),
            _ => None,
        };
        let (x, y) = period(0).zip(period(2))?;
        let (first, second) = if x.0 <= y.0 { (x, y) } else { (y, x) };
        match first.1? {
            end if first.0 < second.0 && second.0 < end => Some(true),
            _ => second.1.map(|_| first.0 == second.0),
        }
    };
    let function = Function::new("overlaps", Type::Bool, move |a| Ok(overlap(a).map_or(Value::Null, Value::Bool)));
    Ok(fitted(&ends, &[ty; 4], zone)?.map(|ends| function.taking_nulls().call(ends)))
}

/// `generate_series` of timestamps.
pub fn set_function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<SetFunction>> {
    let is_temporal = |operand: &Typed| is_moment(operand.ty) || operand.ty == Type::Interval;
    if name != "generate_series" || operands.len() != 3 || !operands.iter().any(is_temporal) {
        return Ok(None);
    }
    let (ty, rules) = (timestamp_type(operands), zone.clone());
    let body = Arc::new(move |a: &[Value]| -> Result<SetRows> {
        if a.contains(&Value::Null) {
            return Ok(Box::new(std::iter::empty()));
        }
        let (stop, step, zone) = (a.int(1)?, a.interval(2)?, rules.clone());
        let beyond = step.span().cmp(&0);
        if beyond == Ordering::Equal {
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "step size cannot equal zero"));
        }
        let next = move |last: &Result<i64>| last.as_ref().ok().map(|last| shifted(*last, step, ty, &zone));
        let moments = std::iter::successors(Some(a.int(0)), next)
            .take_while(move |moment| !moment.as_ref().is_ok_and(|moment| moment.cmp(&stop) == beyond));
        Ok(Box::new(moments.map(|moment| Ok(vec![Value::Int(moment?)]))))
    });
    let arguments = fitted(operands, &[ty, ty, Type::Interval], zone)?;
    Ok(arguments.map(|arguments| SetFunction { columns: vec![(None, ty)], arguments, body }))
}
