//! Aggregates. DataFusion's own accumulators serve where they cannot overflow or misorder, and a fold elsewhere.

mod builder;
mod fold;
mod rows;
mod saved;
mod simple;
mod statistics;

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::{count, min_max, sum};
use datafusion::logical_expr::{AggregateUDF, Expr};
use fedgate_api::types::{DECIMAL_DIGITS, DECIMAL_NAN, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use self::builder::Builder;
use self::fold::Shape;
use self::rows::Percentile;
use self::simple::{First, Joined, Reduce, Step};
use self::statistics::{Exact, Floats, Spread, Statistic};
use super::arithmetic::Arithmetic;
use super::cast::{digits, is_number};
use super::function::{Arguments, Function};
use super::keys::Purpose;
use super::structured::{Collector, collector};
use super::{Typed, kernels, no_variant, xml};
use crate::engine::{Planned, refusal};

/// A decimal sum has room for 10 to this power rows of the largest value.
const SUM_HEADROOM: u16 = 12;

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "array_agg", "avg", "bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "corr", "count", "covar_pop",
    "covar_samp", "every", "json_agg", "json_object_agg", "jsonb_agg", "jsonb_object_agg", "max", "min", "mode",
    "percentile_cont", "percentile_disc", "regr_avgx", "regr_avgy", "regr_count", "regr_intercept", "regr_r2",
    "regr_slope", "regr_sxx", "regr_sxy", "regr_syy", "stddev", "stddev_pop", "stddev_samp", "string_agg", "sum",
    "var_pop", "var_samp", "variance", "xmlagg",
];

/// Registers an accumulator with its arguments, in a grouping or over a window, and gives its result column.
/// The flag asks for DataFusion's DISTINCT. The accumulator gets the rows in the order in which they come.
pub type Accumulate<'a> = &'a mut dyn FnMut(Arc<AggregateUDF>, Vec<Expr>, bool) -> Expr;

pub struct Call<'a> {
    pub name: &'a str,
    /// None for `count(*)`. With WITHIN GROUP, those before it.
    pub operands: Vec<Typed>,
    pub distinct: bool,
    /// Its ORDER BY, or its WITHIN GROUP.
    pub order: Vec<(Typed, SortOptions)>,
    pub within_group: bool,
    /// No operand may be computed for a row for which this is not true.
    pub filter: Option<Expr>,
    /// Whether rows also leave it, as over a window frame whose start moves.
    pub moving: bool,
}

pub fn build(call: Call, zone: &Zone, accumulate: Accumulate) -> Result<Typed> {
    let (name, operands) = (call.name, call.operands.clone());
    if call.within_group != matches!(name, "mode" | "percentile_cont" | "percentile_disc") {
        let fault = if call.within_group { "cannot have" } else { "needs" };
        return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("the aggregate {name} {fault} WITHIN GROUP")));
    }
    if call.distinct && !call.order.iter().all(|(key, _)| operands.iter().any(|operand| operand.expr == key.expr)) {
        let message = "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list";
        return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
    }
    let mut builder = Builder { call, zone, accumulate };
    let built = if builder.call.within_group { builder.ordered_set(&operands) } else { builder.plain(&operands) };
    built?.ok_or_else(|| no_variant(name, &operands.iter().collect::<Vec<_>>()))
}

/// The value in the group's first row, NULL or not.
pub fn any_value(operand: Typed, accumulate: Accumulate) -> Typed {
    let shape = Shape { name: "any_value".into(), arguments: vec![operand.ty], result: operand.ty, filtered: false };
    operand.with_expr(accumulate(shape.aggregate(First::default()), vec![operand.expr.clone()], false))
}

impl Builder<'_, '_> {
    fn plain(&mut self, operands: &[Typed]) -> Result<Option<Typed>> {
        let (name, zone) = (self.call.name, self.zone);
        let to = |ty| operands.iter().map(|operand| operand.clone().coerce(ty, zone)).collect::<Result<Vec<_>>>();
        let all = |test: fn(Type) -> bool| operands.iter().all(|operand| operand.untyped.is_some() || test(operand.ty));
        match (name, operands) {
            ("count", []) => self.count(Typed::constant(&Value::Int(1), Type::Int8)?),
            ("count", [operand]) => self.count(operand.clone().settle(Type::Text, zone)?),
            ("min" | "max", [operand]) if has_extremes(operand.ty) => {
                self.extreme(operand.clone().settle(Type::Text, zone)?)
            }
            ("bool_and" | "every" | "bool_or", [_]) if all(|ty| ty == Type::Bool) => {
                self.least_or_greatest(name != "bool_or", to(Type::Bool)?.remove(0))
            }
            ("sum", [operand]) if is_number(operand.ty) || operand.ty == Type::Interval => self.sum(operand.clone()),
            ("avg", [operand]) if is_number(operand.ty) || operand.ty == Type::Interval => self.mean(operand.clone()),
            ("bit_and" | "bit_or" | "bit_xor", [operand]) if operand.ty.is_integer() => {
                let step: Step = match name {
                    "bit_and" => |a| Ok(Value::Int(a.int(0)? & a.int(1)?)),
                    "bit_or" => |a| Ok(Value::Int(a.int(0)? | a.int(1)?)),
                    _ => |a| Ok(Value::Int(a.int(0)? ^ a.int(1)?)),
                };
                self.fold(Reduce::new(step), operands.to_vec(), operand.ty)
            }
            ("string_agg", [_, _]) if all(Type::is_string) || all(|ty| ty == Type::Bytea) => {
                let ty = if all(Type::is_string) { Type::Text } else { Type::Bytea };
                self.fold(Joined::new(ty), to(ty)?, ty)
            }
            (_, [operand]) if let Some(spread) = Spread::named(name).filter(|_| all(is_number)) => match operand.ty {
                Type::Int2 | Type::Int4 | Type::Int8 | Type::Numeric(_) => {
                    self.fold(Exact::new(operand.ty, Some(spread)), operands.to_vec(), Type::NUMERIC)
                }
                _ => self.fold(Floats::new(Statistic::Spread(spread)), to(Type::Float8)?, Type::Float8),
            },
            ("regr_count", [_, _]) if all(is_number) => {
                self.fold(Floats::new(Statistic::Pairs), to(Type::Float8)?, Type::Int8)
            }
            (_, [_, _]) if let Some(formula) = statistics::regression(name).filter(|_| all(is_number)) => {
                self.fold(Floats::new(Statistic::Regression(formula)), to(Type::Float8)?, Type::Float8)
            }
            _ => {
                let collector = if name == "xmlagg" { xml::collector } else { collector };
                let Some(Collector { arguments, result, body }) = collector(name, operands, zone)? else {
                    return Ok(None);
                };
                self.collect(arguments, result, move |rows| if rows.is_empty() { Ok(Value::Null) } else { body(rows) })
            }
        }
        .map(Some)
    }

    fn ordered_set(&mut self, operands: &[Typed]) -> Result<Option<Typed>> {
        let (zone, continuous) = (self.zone, self.call.name == "percentile_cont");
        let [(value, _)] = &mut self.call.order[..] else { return Ok(None) };
        *value = match value.ty {
            _ if !continuous => value.clone().settle(Type::Text, zone)?,
            Type::Interval => value.clone(),
            ty if is_number(ty) || value.untyped.is_some() => value.clone().coerce(Type::Float8, zone)?,
            _ => return Ok(None),
        };
        let (value, ty) = (value.clone(), value.ty);
        match (self.call.name, operands) {
            ("mode", []) => self.collect(vec![value], ty, rows::mode).map(Some),
            ("percentile_cont" | "percentile_disc", [fraction]) => {
                let types = match fraction.ty.element() {
                    Some(element) => Type::Float8.array().zip(ty.array()).filter(|_| is_number(element)),
                    None => Some((Type::Float8, ty)).filter(|_| is_number(fraction.ty) || fraction.untyped.is_some()),
                };
                let Some((takes, result)) = types else { return Ok(None) };
                let percentile = Percentile { ty, continuous, zone: zone.clone() };
                let arguments = vec![value, fraction.clone().coerce(takes, zone)?];
                self.collect(arguments, result, move |rows| percentile.of(rows)).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn count(&mut self, operand: Typed) -> Result<Typed> {
        let counted = if self.call.distinct { operand.key(Purpose::Equality)? } else { operand };
        Ok(Typed::new(self.native(count::count_udaf(), counted.expr, self.call.distinct), Type::Int8))
    }

    fn extreme(&mut self, operand: Typed) -> Result<Typed> {
        fn is_less(x: f64, y: f64) -> bool {
            x < y || (y.is_nan() && !x.is_nan())
        }
        let least = self.call.name == "min";
        let operand = match operand.ty {
            // Their keys would cost more than this fold.
            ty @ (Type::Float4 | Type::Float8) if !self.call.moving && !self.call.distinct && !self.is_chancy() => {
                let step: Step = match least {
                    true => |a| a.float(usize::from(!is_less(a.float(0)?, a.float(1)?))).map(Value::Float),
                    false => |a| a.float(usize::from(!is_less(a.float(1)?, a.float(0)?))).map(Value::Float),
                };
                return self.fold(Reduce::new(step), vec![operand], ty);
            }
            Type::Varchar(_) | Type::Name => operand.coerce(Type::Text, self.zone)?,
            Type::CIDR => operand.coerce(Type::INET, self.zone)?,
            _ => operand,
        };
        operand.extreme(|operand| self.least_or_greatest(least, operand))
    }

    fn least_or_greatest(&mut self, least: bool, operand: Typed) -> Result<Typed> {
        let function = if least { min_max::min_udaf() } else { min_max::max_udaf() };
        Ok(operand.with_expr(self.native(function, operand.expr.clone(), false)))
    }

    fn sum(&mut self, operand: Typed) -> Result<Typed> {
        let (distinct, from) = (self.call.distinct, operand.ty);
        let step: Step = match (from, digits(from)) {
            (Type::Int2 | Type::Int4, _) => {
                let wide = operand.coerce(Type::Int8, self.zone)?.expr;
                return Ok(Typed::new(self.native(sum::sum_udaf(), wide, distinct), Type::Int8));
            }
            (_, Some(digits)) if digits.precision + SUM_HEADROOM <= DECIMAL_DIGITS => {
                return self.decimal_sum(operand, Type::decimal(digits.precision + SUM_HEADROOM, digits.scale));
            }
            // DataFusion's sum of floats overflows to infinity, and subtracts what leaves a frame.
            (Type::Float8, _) => |a| Arithmetic::Add.floats(a.float(0)?, a.float(1)?, Type::Float8),
            (Type::Float4, _) => |a| Arithmetic::Add.floats(a.float(0)?, a.float(1)?, Type::Float4),
            (Type::Interval, _) => |a| a.interval(0)?.plus(a.interval(1)?, 1).map(Value::Interval),
            _ => return self.fold(Exact::new(from, None), vec![operand], Type::NUMERIC),
        };
        self.fold(Reduce::new(step), vec![operand], from)
    }

    fn decimal_sum(&mut self, operand: Typed, ty: Type) -> Result<Typed> {
        let from = operand.ty;
        if from.is_integer() {
            let widen = Function::new("to_decimal", ty, |a| Ok(Value::Decimal(a.int(0)?.into())));
            let wide = widen.with_kernel(move |a| kernels::cast(&a[0], from, ty)).call([operand]).expr;
            return Ok(Typed::new(self.native(sum::sum_udaf(), wide, self.call.distinct), ty));
        }
        let total = Typed::new(self.native(sum::sum_udaf(), operand.expr.clone(), self.call.distinct), ty);
        // NaN is the greatest decimal, so the maximum tells whether one went into the sum.
        let pick = |a: &[Value]| Ok(a[usize::from(a[1] == Value::Decimal(DECIMAL_NAN))].clone().into_owned());
        Ok(Function::new("unless_nan", ty, pick).call([total, self.least_or_greatest(false, operand)?]))
    }

    fn mean(&mut self, operand: Typed) -> Result<Typed> {
        let may_turn_null = operand.expr.exists(|part| Ok(matches!(part, Expr::Case(_)))).planned()?;
        if self.is_chancy() || (operand.expr.is_volatile() && (may_turn_null || self.call.distinct)) {
            return Err(refusal("avg of rows that a volatile function picks"));
        }
        let operand = if operand.ty == Type::Float4 { operand.coerce(Type::Float8, self.zone)? } else { operand };
        let total = match self.sum(operand.clone())? {
            total if total.ty.is_integer() => total.coerce(Type::decimal(19, 0), self.zone)?,
            total => total,
        };
        // Without rows the total is NULL, so nothing is divided by zero.
        Arithmetic::Divide.apply(total, self.count(operand)?, self.zone)
    }
}

fn has_extremes(ty: Type) -> bool {
    !matches!(ty, Type::Bool | Type::Uuid | Type::Bytea | Type::JSON | Type::JSONB | Type::XML)
}
