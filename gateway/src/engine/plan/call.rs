//! Builds the engine's own form of an aggregate or a window function.

use arrow::compute::SortOptions;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{Expr, WindowFunctionDefinition, cast, lit};
use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Call, Error, FrameBound, Result, SortKey, SqlState};

use super::Planner;
use crate::engine::ops::compare::choose;
use crate::engine::ops::{Typed, aggregate, no_variant};
use crate::engine::refusal;

/// Those that are no aggregates, unless they have WITHIN GROUP.
pub const WINDOW_FUNCTIONS: &[&str] = &[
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
        if WINDOW_FUNCTIONS.contains(&&*name) {
            if within_group {
                return Err(refusal(format_args!("{name} with WITHIN GROUP")));
            }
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
            ("any_value", [only]) => Ok(aggregate::any_value(only.clone(), accumulate)),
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
