//! A window's frame in DataFusion's terms.

use arrow::compute::SortOptions;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use fedgate_api::types::datetime::{DAY, is_finite};
use fedgate_api::types::{DECIMAL_DIGITS, Numeric, Type, Value, Zone};
use fedgate_api::{Frame, FrameBound, FrameUnits, Over, Result, SortKey};

use crate::engine::ops::Typed;
use crate::engine::ops::cast::{Coercion, is_moment, is_number};
use crate::engine::ops::function::{Arguments, Function};
use crate::engine::ops::keys::Purpose;
use crate::engine::plan::options;
use crate::engine::{Planned, refusal};

/// Where NaN and the infinities go among decimals: far out of the reach of any offset.
const FAR: i128 = 10_i128.pow(36);
/// More than any partition has, and few enough to be added to a position.
const MOST_ROWS: u64 = 1 << 60;
/// Enough for the digits of a quotient.
const FREE_SCALE: i16 = 20;
/// DataFusion's calendar is sure to reach this far either way.
const CALENDAR: i64 = 100_000 * 365 * DAY;

/// The frame, and the keys by which the rows must be ordered for it.
pub fn frame(over: &Over<Typed>, zone: &Zone) -> Result<(WindowFrame, Vec<(Expr, SortOptions)>)> {
    let Frame { units, start, end } = &over.frame;
    let offsets = [start, end].into_iter().filter_map(|bound| match bound {
        FrameBound::Preceding(offset) | FrameBound::Following(offset) => offset.as_ref(),
        FrameBound::CurrentRow => None,
    });
    let key = |key: &SortKey<Typed>| Ok((key.term.clone().key(Purpose::Order)?.expr, options(key)));
    let (mut keys, offsets): (Vec<_>, Vec<_>) = (over.order.iter().map(key).collect::<Result<_>>()?, offsets.collect());
    // Without offsets a RANGE frame is a GROUPS frame, and DataFusion has only the latter for every type of key.
    let (units, line) = match (units, &over.order[..]) {
        (FrameUnits::Rows, _) => (WindowFrameUnits::Rows, None),
        (FrameUnits::Range, [only]) if !offsets.is_empty() => {
            let line = line(only.term.ty, &offsets, zone)?;
            let apart = matches!(start, FrameBound::Following(_)) || matches!(end, FrameBound::Preceding(_));
            keys[0].0 = placed(only.term.clone(), line, apart, zone)?.expr;
            (WindowFrameUnits::Range, Some(line))
        }
        _ => (WindowFrameUnits::Groups, None),
    };
    let offset = |offset: &Option<(Type, Value)>| match (offset, line) {
        (None, None) => Ok(ScalarValue::UInt64(None)),
        (Some((_, Value::Int(rows))), None) => Ok(ScalarValue::UInt64(Some(MOST_ROWS.min(*rows as u64)))),
        (Some((ty, _)), None) => Err(ty.mismatch()),
        (None, Some(line)) => ScalarValue::try_from(line.arrow()).planned(),
        (Some((ty, value)), Some(line)) => {
            let distance = Typed::constant(value, *ty)?;
            let distance = if line == Type::Timestamp { distance } else { placed(distance, line, true, zone)? };
            distance.expr.as_literal().cloned().ok_or_else(|| refusal("this RANGE offset"))
        }
    };
    let bound = |bound: &FrameBound| match bound {
        FrameBound::Preceding(by) => offset(by).map(WindowFrameBound::Preceding),
        FrameBound::CurrentRow => Ok(WindowFrameBound::CurrentRow),
        FrameBound::Following(by) => offset(by).map(WindowFrameBound::Following),
    };
    let (start, end) = (bound(start)?, bound(end)?);
    let is_empty = match (&start, &end) {
        (WindowFrameBound::Preceding(near), WindowFrameBound::Preceding(far))
        | (WindowFrameBound::Following(far), WindowFrameBound::Following(near)) => !near.is_null() && near < far,
        _ => false,
    };
    // DataFusion's sliding aggregates cannot follow a frame that ends before it starts.
    if is_empty && line.is_some() {
        return Err(refusal("a RANGE frame that ends before it starts"));
    }
    let nowhere = || WindowFrameBound::Following(ScalarValue::UInt64(Some(MOST_ROWS)));
    let (units, start, end) =
        if is_empty { (WindowFrameUnits::Rows, nowhere(), nowhere()) } else { (units, start, end) };
    Ok((WindowFrame::new_bounds(units, start, end), keys))
}

/// The type in which offsets are added to keys.
fn line(key: Type, offsets: &[&(Type, Value)], zone: &Zone) -> Result<Type> {
    let any = |test: fn(i32, i32) -> bool| {
        offsets.iter().any(|(_, value)| matches!(value, Value::Interval(by) if test(by.months, by.days)))
    };
    let scales = offsets.iter().map(|(ty, _)| *ty).chain([key]).filter_map(Type::decimal_scale);
    match key {
        Type::Float4 | Type::Float8 => Ok(Type::Float8),
        Type::TimestampTz if zone.name() != "UTC" && any(|months, days| (months, days) != (0, 0)) => {
            Err(refusal("a RANGE offset of days or months in a time zone other than UTC"))
        }
        Type::Numeric(_) if key.decimal_scale().is_none() => Ok(Type::decimal(DECIMAL_DIGITS, FREE_SCALE)),
        _ if is_moment(key) && any(|months, _| months != 0) => Ok(Type::Timestamp),
        _ => Ok(Type::decimal(DECIMAL_DIGITS, scales.max().unwrap_or(0) as i16)),
    }
}

/// A key or an offset as a value of the line. `apart` says that the frame starts after its row, or ends before it.
fn placed(value: Typed, line: Type, apart: bool, zone: &Zone) -> Result<Typed> {
    let ty = value.ty;
    // No offset moves NaN or an infinity in PostgreSQL, so there such a row's peers are still in its frame.
    let far = move |times: i128| match apart {
        true => Err(refusal("a RANGE frame that leaves out its own row, over NaN or an infinity")),
        false => Ok(FAR * times),
    };
    let function = match line {
        // Adding zero turns -0 into 0, and only one NaN sorts above infinity.
        Type::Float8 => Function::new("placed", line, |a| {
            Ok(Value::Float(a.float(0).map(|x| if x.is_nan() { f64::NAN } else { x + 0.0 })?))
        }),
        Type::Timestamp => Function::new("placed", line, |a| match a.int(0)? {
            moment if moment.saturating_abs() < CALENDAR => Ok(Value::Int(moment)),
            _ => Err(refusal("a RANGE offset of months from a date so far away")),
        }),
        _ if is_number(ty) => {
            let exactly = move |a: &[Value]| {
                let number = Numeric::from_value(&a[0], ty)?;
                let placed = match number.to_value(line) {
                    _ if number == Numeric::NegativeInfinity => far(-1)?,
                    _ if !matches!(number, Numeric::Finite(_)) => far(1 + i128::from(number == Numeric::NaN))?,
                    Ok(value @ Value::Decimal(near))
                        if near.abs() < FAR / 10 && Numeric::from_value(&value, line)? == number =>
                    {
                        near
                    }
                    _ => return Err(refusal("a RANGE offset on a number of so many digits")),
                };
                Ok(Value::Decimal(placed))
            };
            return Ok(Function::new("placed", line, exactly).call([value]));
        }
        _ if is_moment(ty) || ty == Type::Interval => {
            let micros = move |a: &[Value]| match a[0] {
                Value::Interval(interval) => Ok(interval.span()),
                _ if !is_finite(a.int(0)?, ty) => far(a.int(0)?.signum().into()),
                _ => a.int(0).map(|moment| i128::from(moment) * if ty == Type::Date { DAY.into() } else { 1 }),
            };
            return Ok(Function::new("micros", line, move |a| micros(a).map(Value::Decimal)).call([value]));
        }
        _ => return Err(refusal(format_args!("a RANGE offset on type {ty}"))),
    };
    Ok(function.call([value.cast(line, Coercion::Explicit, zone)?]))
}
