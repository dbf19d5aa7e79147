//! Registers the accumulators of one call, each with the call's FILTER, ORDER BY and DISTINCT.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::logical_expr::{AggregateUDF, Case, Expr};
use fedgate_api::Result;
use fedgate_api::types::{Type, Value, Zone};

use super::fold::{Fold, Shape};
use super::rows::{Arrangement, Rows};
use super::{Accumulate, Call};
use crate::compute::checkpoint;
use crate::engine::ops::keys::Purpose;
use crate::engine::ops::{Derivation, Typed};
use crate::engine::refusal;

const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

pub struct Builder<'a, 'b> {
    pub call: Call<'a>,
    pub zone: &'a Zone,
    pub accumulate: Accumulate<'b>,
}

impl Builder<'_, '_> {
    /// Whether the FILTER may answer otherwise each time that it is computed for a row.
    pub fn is_chancy(&self) -> bool {
        self.call.filter.as_ref().is_some_and(Expr::is_volatile)
    }

    /// NULL for the rows that the FILTER leaves out.
    fn guarded(&self, expr: Expr) -> Expr {
        match &self.call.filter {
            Some(filter) => Expr::Case(Case::new(None, vec![(filter.clone().into(), expr.into())], None)),
            None => expr,
        }
    }

    /// For an accumulator that skips NULLs and does not depend on the order of its rows.
    pub fn native(&mut self, function: Arc<AggregateUDF>, argument: Expr, distinct: bool) -> Expr {
        let argument = self.guarded(argument);
        (self.accumulate)(function, vec![argument], distinct)
    }

    pub fn fold(&mut self, empty: impl Fold, arguments: Vec<Typed>, result: Type) -> Result<Typed> {
        if !self.call.distinct && self.call.order.is_empty() {
            return self.register(empty, self.call.name.to_owned(), &arguments, &[], result);
        }
        self.collect(arguments, result, move |rows| {
            let mut fold = empty.clone();
            rows.iter().try_for_each(|row| checkpoint().and_then(|()| fold.add(row)))?;
            fold.result()
        })
    }

    /// `finish` gets the rows in the call's order. In each, the keys that are not among the arguments follow those.
    pub fn collect(
        &mut self,
        arguments: Vec<Typed>,
        result: Type,
        finish: impl Fn(&[Vec<Value>]) -> Result<Value<'static>> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let Call { name, distinct, within_group, .. } = self.call;
        let implied = arguments.iter().filter(|_| distinct).map(|argument| (argument.clone(), ASCENDING));
        let (mut keys, mut extra) = (Vec::new(), Vec::<Typed>::new());
        for (value, options) in self.call.order.iter().cloned().chain(implied) {
            let key = value.settle(Type::Text, self.zone)?.key(Purpose::Order)?;
            let known = arguments.iter().chain(&extra).position(|column| column.expr == key.expr);
            if known.is_none() && key.expr.is_volatile() && (distinct || within_group) {
                return Err(refusal(format_args!("this form of {name} with a volatile function")));
            }
            keys.push((known.unwrap_or(arguments.len() + extra.len()), options));
            extra.extend(known.is_none().then_some(key));
        }
        let order = keys.iter().map(|(place, options)| format!(" {} {options}", place + 1)).collect::<String>();
        let name = match (distinct, order.is_empty()) {
            (_, true) => name.to_owned(),
            (true, _) => format!("{name}[distinct by{order}]"),
            (false, _) => format!("{name}[by{order}]"),
        };
        let rows = Rows::new(Arrangement { width: arguments.len() + extra.len(), keys, distinct }, finish);
        self.register(rows, name, &arguments, &extra, result)
    }

    fn register(
        &mut self,
        empty: impl Fold,
        name: String,
        arguments: &[Typed],
        keys: &[Typed],
        result: Type,
    ) -> Result<Typed> {
        let (mut exprs, mut types) = (Vec::new(), Vec::new());
        for column in arguments.iter().chain(keys) {
            let cannot_fail = matches!(column.expr, Expr::Column(_) | Expr::Literal(..));
            if !cannot_fail && self.is_chancy() {
                return Err(refusal(format_args!("{} with a volatile FILTER", self.call.name)));
            }
            exprs.push(if cannot_fail { column.expr.clone() } else { self.guarded(column.expr.clone()) });
            types.push(column.ty);
        }
        if let Some(filter) = &self.call.filter {
            exprs.push(filter.clone());
            types.push(Type::Bool);
        }
        let shape = Shape { name, arguments: types, result, filtered: self.call.filter.is_some() };
        let expr = (self.accumulate)(shape.aggregate(empty), exprs, false);
        Ok(Typed { collation: Derivation::of_result(result, arguments), ..Typed::new(expr, result) })
    }
}
