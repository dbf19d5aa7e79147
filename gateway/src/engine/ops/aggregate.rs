//! Aggregates, each put together from accumulators that cannot overflow or misorder.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::{bool_and_or, count, min_max, string_agg, sum};
use datafusion::logical_expr::{Accumulator, AggregateUDF, Expr, Volatility, cast, create_udaf};
use fedgate_api::Result;
use fedgate_api::types::{DECIMAL_DIGITS, DECIMAL_NAN, Numeric, Type, Value, Zone};

use super::arithmetic::Arithmetic;
use super::cast::{Coercion, digits, is_number};
use super::function::Function;
use super::keys::{Keys, Purpose};
use super::{Typed, no_variant};
use crate::engine::{refusal, to_datafusion};

/// A decimal sum has room for 10 to this power rows of the largest value.
const SUM_HEADROOM: u16 = 12;

pub const NAMES: &[&str] = &["avg", "bool_and", "bool_or", "count", "every", "max", "min", "string_agg", "sum"];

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
    let Call { name, operands, distinct, order, within_group, filter, moving } = call;
    let operands = operands.into_iter().map(|operand| operand.settle(Type::Text, zone));
    let mut operands: Vec<_> = operands.collect::<Result<_>>()?;
    if name == "count" && operands.is_empty() {
        operands.push(Typed::constant(&Value::Int(1), Type::Int8)?);
    }
    if let (Some(filter), Some(first)) = (filter, operands.first_mut()) {
        *first = super::compare::choose("FILTER", vec![(filter, first.clone())], Typed::literal(None), zone)?;
    }
    let floats = operands.iter().any(|operand| matches!(operand.ty, Type::Float4 | Type::Float8));
    if !order.is_empty() || within_group || (moving && floats && matches!(name, "sum" | "avg")) {
        return Err(refusal(format_args!("this form of {name}")));
    }
    let operands = &operands[..];
    if let (true, Some(operand)) = (distinct && !matches!(name, "count" | "min" | "max"), operands.first())
        && Keys::new(operand.ty, &operand.collation, Purpose::Equality)?.is_some()
    {
        return Err(refusal(format_args!("{name}(DISTINCT ...) of type {}", operand.ty)));
    }
    let mut apply = |udaf, operand: Typed| operand.with_expr(accumulate(udaf, vec![operand.expr.clone()], distinct));
    let counted = |operand: Typed, apply: &mut dyn FnMut(_, _) -> Typed| {
        Typed::new(apply(count::count_udaf(), operand).expr, Type::Int8)
    };
    match (name, operands) {
        ("count", [operand]) if distinct => Ok(counted(operand.clone().key(Purpose::Equality)?, &mut apply)),
        ("count", [operand]) => Ok(counted(operand.clone(), &mut apply)),
        ("min" | "max", [operand]) if !matches!(operand.ty, Type::Bool | Type::Uuid | Type::Bytea) => {
            let ty = if matches!(operand.ty, Type::Varchar(_) | Type::Name) { Type::Text } else { operand.ty };
            let udaf = if name == "min" { min_max::min_udaf() } else { min_max::max_udaf() };
            operand.clone().coerce(ty, zone)?.extreme(|operand| Ok(apply(udaf, operand)))
        }
        ("bool_and" | "every", [operand]) => {
            Ok(apply(bool_and_or::bool_and_udaf(), operand.clone().coerce(Type::Bool, zone)?))
        }
        ("bool_or", [operand]) => Ok(apply(bool_and_or::bool_or_udaf(), operand.clone().coerce(Type::Bool, zone)?)),
        ("sum", [operand]) if is_number(operand.ty) => {
            let total = total(operand.clone(), zone, &mut apply)?;
            if operand.ty == Type::Float4 { total.cast(Type::Float4, Coercion::Explicit, zone) } else { Ok(total) }
        }
        ("avg", [operand]) if is_number(operand.ty) => {
            let total = total(operand.clone(), zone, &mut apply)?;
            let total = if total.ty.is_integer() { total.coerce(Type::NUMERIC, zone)? } else { total };
            // Without rows the total is NULL, so nothing is divided by zero.
            Arithmetic::Divide.apply(total, counted(operand.clone(), &mut apply), zone)
        }
        ("string_agg", [text, separator]) if text.ty.is_string() && separator.value().is_some() => {
            let (text, separator) =
                (text.clone().coerce(Type::Text, zone)?, separator.clone().coerce(Type::Text, zone)?);
            let joined = accumulate(string_agg::string_agg_udaf(), vec![text.expr.clone(), separator.expr], distinct);
            Ok(text.with_expr(cast(joined, DataType::Utf8)))
        }
        _ => Err(no_variant(name, &operands.iter().collect::<Vec<_>>())),
    }
}

fn total(operand: Typed, zone: &Zone, apply: &mut dyn FnMut(Arc<AggregateUDF>, Typed) -> Typed) -> Result<Typed> {
    let ty = match (operand.ty, digits(operand.ty)) {
        (Type::Int2 | Type::Int4, _) => Type::Int8,
        (Type::Float4 | Type::Float8, _) => Type::Float8,
        (_, Some(digits)) if digits.precision + SUM_HEADROOM <= DECIMAL_DIGITS => {
            Type::decimal(digits.precision + SUM_HEADROOM, digits.scale)
        }
        _ => return Ok(apply(numeric_sum(), operand.coerce(Type::NUMERIC, zone)?)),
    };
    let may_be_nan = operand.ty.decimal_scale().is_some();
    let operand = operand.coerce(ty, zone)?;
    let total = apply(sum::sum_udaf(), operand.clone());
    if !may_be_nan {
        return Ok(total);
    }
    // NaN is the greatest decimal, so the maximum tells whether one went into the sum.
    let pick = |a: &[Value]| Ok(a[usize::from(a[1] == Value::Decimal(DECIMAL_NAN))].clone().into_owned());
    Ok(Function::new("unless_nan", ty, pick).call([total, apply(min_max::max_udaf(), operand)]))
}

fn numeric_sum() -> Arc<AggregateUDF> {
    let (text, state) = (DataType::Utf8, Arc::new(vec![DataType::Utf8]));
    let accumulator: datafusion::logical_expr::AccumulatorFactoryFunction =
        Arc::new(|arguments| match arguments.is_distinct {
            true => Err(to_datafusion(refusal("a DISTINCT sum of wide numerics"))),
            false => Ok(Box::new(NumericSum(None))),
        });
    Arc::new(create_udaf("numeric_sum", vec![text.clone()], Arc::new(text), Volatility::Immutable, accumulator, state))
}

#[derive(Debug)]
struct NumericSum(Option<Numeric>);

impl Accumulator for NumericSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> datafusion::error::Result<()> {
        for text in values[0].as_string::<i32>().iter().flatten() {
            let sum = Numeric::parse(text).and_then(|number| match &self.0 {
                Some(so_far) => Arithmetic::Add.numerics(so_far, &number),
                None => Ok(number),
            });
            self.0 = Some(sum.map_err(to_datafusion)?);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> datafusion::error::Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> datafusion::error::Result<ScalarValue> {
        Ok(ScalarValue::Utf8(self.0.as_ref().map(Numeric::to_string)))
    }

    fn state(&mut self) -> datafusion::error::Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
