//! Builds the engine's own form of an aggregate or a window function, and of a window's frame.

use arrow::compute::SortOptions;
use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{
    Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, cast, lit,
};
use fedgate_api::types::datetime::DAY;
use fedgate_api::types::{DECIMAL_DIGITS, Type, Value, Zone};
use fedgate_api::{Call, Error, Frame, FrameBound, FrameUnits, Over, Result, SortKey, SqlState};

use super::Planner;
use crate::engine::ops::cast::{digits, is_moment};
use crate::engine::ops::compare::choose;
use crate::engine::ops::function::{Arguments, Function};
use crate::engine::ops::keys::Purpose;
use crate::engine::ops::{Typed, aggregate, no_variant};
use crate::engine::refusal;

/// Those that are no aggregates, unless they have WITHIN GROUP.
pub const FUNCTIONS: &[&str] = &[
    "cume_dist",
    "dense_rank",
    "first_value",
    "lag",
    "last_value",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "row_number",
];

/// Registers one of DataFusion's functions with its arguments and whether they are DISTINCT, and gives its column.
pub type Register<'a> = &'a mut dyn FnMut(WindowFunctionDefinition, Vec<Expr>, bool) -> Expr;

impl Planner<'_> {
    pub fn build_call(&self, call: Call<Typed>, register: Register) -> Result<Typed> {
        let zone = &self.context.settings.zone;
        let Call { name, operands, distinct, order, within_group, filter, over } = call;
        if FUNCTIONS.contains(&&*name) && over.is_some() {
            return window_function(&name, operands, zone, register);
        }
        let call = aggregate::Call {
            name: &name,
            operands,
            distinct,
            order: order.into_iter().map(|key| (key.term.clone(), options(&key))).collect(),
            within_group,
            filter: filter.map(|filter| filter.expr),
            moving: over.is_some_and(|over| over.frame.start != FrameBound::Preceding(None)),
        };
        let accumulate = &mut |function: std::sync::Arc<_>, arguments, distinct| {
            register(WindowFunctionDefinition::AggregateUDF(function), arguments, distinct)
        };
        match (&*name, &call.operands[..]) {
            ("any_value", [only]) => Ok(only.with_expr(accumulate(
                datafusion::functions_aggregate::first_last::first_value_udaf(),
                vec![only.expr.clone()],
                false,
            ))),
            _ => aggregate::build(call, zone, accumulate),
        }
    }
}

pub fn options<T>(key: &SortKey<T>) -> SortOptions {
    SortOptions { descending: key.descending, nulls_first: key.nulls_first }
}

fn window_function(name: &str, operands: Vec<Typed>, zone: &Zone, register: Register) -> Result<Typed> {
    let unknown = no_variant(&format!("window function {name}"), &operands.iter().collect::<Vec<_>>());
    let count = |operand: &Typed| match operand.clone().coerce(Type::Int4, zone)?.value() {
        Some(Value::Int(count)) => Ok(count),
        _ => Err(refusal(format_args!("{name} with a number that is not a constant"))),
    };
    let positive = |operand, state| match count(operand)? {
        count @ 1.. => Ok(lit(count)),
        _ => Err(Error::new(state, format!("argument of {name} must be greater than zero"))),
    };
    let value = || operands[0].clone().settle(Type::Text, zone);
    let (function, arguments, result) = match (name, &operands[..]) {
        ("row_number", []) => (row_number::row_number_udwf(), Vec::new(), Type::Int8),
        ("rank", []) => (rank::rank_udwf(), Vec::new(), Type::Int8),
        ("dense_rank", []) => (rank::dense_rank_udwf(), Vec::new(), Type::Int8),
        ("percent_rank", []) => (rank::percent_rank_udwf(), Vec::new(), Type::Float8),
        ("cume_dist", []) => (cume_dist::cume_dist_udwf(), Vec::new(), Type::Float8),
        ("ntile", [tiles]) => (ntile::ntile_udwf(), vec![positive(tiles, SqlState::INVALID_NTILE)?], Type::Int4),
        ("first_value" | "last_value", [_]) | ("nth_value", [_, _]) => {
            let (value, place) = (value()?, operands.get(1).map(|place| positive(place, SqlState::INVALID_NTH_VALUE)));
            let function = match name {
                "first_value" => nth_value::first_value_udwf(),
                "last_value" => nth_value::last_value_udwf(),
                _ => nth_value::nth_value_udwf(),
            };
            let arguments = [value.expr.clone()].into_iter().chain(place.transpose()?).collect();
            return Ok(value.with_expr(register(function.into(), arguments, false)));
        }
        ("lag" | "lead", [_, rest @ ..]) if rest.len() <= 2 => {
            let (value, offset) = (value()?, lit(rest.first().map_or(Ok(1), count)?));
            let function = if name == "lag" { lead_lag::lag_udwf() } else { lead_lag::lead_udwf() };
            let mut shifted = |expr| register(function.clone().into(), vec![expr, offset.clone()], false);
            let found = value.with_expr(shifted(value.expr.clone()));
            let Some(default) = rest.get(1) else { return Ok(found) };
            let inside = shifted(value.expr.is_null()).is_not_null();
            return choose(name, vec![(!inside, default.clone())], found, zone);
        }
        _ => return Err(unknown),
    };
    Ok(Typed::new(cast(register(function.into(), arguments, false), result.arrow()), result))
}

/// The frame, and the keys by which the rows must be ordered for it.
pub fn frame(over: &Over<Typed>, zone: &Zone) -> Result<(WindowFrame, Vec<(Expr, SortOptions)>)> {
    let Frame { units, start, end } = &over.frame;
    let offsets = [start, end].into_iter().filter_map(|bound| match bound {
        FrameBound::Preceding(offset) | FrameBound::Following(offset) => offset.as_ref(),
        FrameBound::CurrentRow => None,
    });
    let key = |key: &SortKey<Typed>| Ok((key.term.clone().key(Purpose::Order)?.expr, options(key)));
    let mut keys: Vec<_> = over.order.iter().map(key).collect::<Result<_>>()?;
    // Without offsets a RANGE frame is a GROUPS frame, and DataFusion has only the latter for every type of key.
    let (units, scale) = match (units, &over.order[..]) {
        (FrameUnits::Rows, _) => (WindowFrameUnits::Rows, None),
        (FrameUnits::Range, [only]) if offsets.clone().next().is_some() => {
            let scales = offsets.map(|(ty, _)| *ty).chain([only.term.ty]).filter_map(|ty| ty.decimal_scale());
            let line = Type::decimal(DECIMAL_DIGITS, scales.max().unwrap_or(0) as i16);
            keys[0].0 = on_a_line(only.term.clone(), line, zone)?.expr;
            (WindowFrameUnits::Range, Some(line))
        }
        _ => (WindowFrameUnits::Groups, None),
    };
    let offset = |offset: &Option<(Type, Value)>| match (offset, scale) {
        (None, None) => Ok(ScalarValue::UInt64(None)),
        (Some((_, Value::Int(rows))), None) => Ok(ScalarValue::UInt64(Some(*rows as u64))),
        (None, Some(line)) => ScalarValue::try_from(line.arrow()).map_err(Error::internal),
        (Some((ty, value)), Some(line)) => {
            let calendar = over.order[0].term.ty == Type::TimestampTz && zone.name() != "UTC";
            if matches!(value, Value::Interval(span) if span.months != 0 || (calendar && span.days != 0)) {
                return Err(refusal("a RANGE offset whose length depends on the calendar"));
            }
            let distance = on_a_line(Typed::constant(value, *ty)?, line, zone)?;
            distance.expr.as_literal().cloned().ok_or_else(|| ty.out_of_range())
        }
        (Some((ty, _)), None) => Err(ty.mismatch()),
    };
    let bound = |bound: &FrameBound| match bound {
        FrameBound::Preceding(by) => offset(by).map(WindowFrameBound::Preceding),
        FrameBound::CurrentRow => Ok(WindowFrameBound::CurrentRow),
        FrameBound::Following(by) => offset(by).map(WindowFrameBound::Following),
    };
    Ok((WindowFrame::new_bounds(units, bound(start)?, bound(end)?), keys))
}

/// A key or an offset as a decimal, to which offsets can be added. NaN and the infinities go far out of their reach.
fn on_a_line(value: Typed, line: Type, zone: &Zone) -> Result<Typed> {
    const FAR: i128 = 10_i128.pow(36);
    let ty = value.ty;
    if digits(ty).is_some_and(|digits| digits.precision <= 25) {
        let near = Function::new("near", line, |a| Ok(Value::Decimal(a.decimal(0)?.min(FAR))));
        return Ok(near.call([value.cast(line, crate::engine::ops::cast::Coercion::Explicit, zone)?]));
    }
    if !is_moment(ty) && ty != Type::Interval {
        return Err(refusal(format_args!("a RANGE offset on type {ty}")));
    }
    let micros = move |a: &[Value]| {
        Ok(Value::Decimal(match a[0] {
            Value::Interval(interval) => interval.span(),
            _ if !fedgate_api::types::datetime::is_finite(a.int(0)?, ty) => FAR * i128::from(a.int(0)?.signum()),
            _ => i128::from(a.int(0)?) * if ty == Type::Date { DAY.into() } else { 1 },
        }))
    };
    Ok(Function::new("micros", line, micros).call([value]))
}
