//! Runs a grouping. Rows are grouped by their keys, and each group shows the value of its first row.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::{Expr, WindowFunctionDefinition, ident};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use fedgate_api::types::BatchBuilder;
use fedgate_api::{Error, Result};
use futures::{StreamExt, stream};

use super::feed::Feed;
use super::{Compiler, Rows, batches};
use crate::engine::Planned;
use crate::engine::ops::keys::Purpose;
use crate::engine::plan::{Call, ColumnId, Definitions, Node};

/// DataFusion's functions that some calls need, each with its arguments and whether they are DISTINCT. The one at
/// place N gives the column `call N`.
pub type Functions = Vec<(WindowFunctionDefinition, Vec<Expr>, bool)>;

impl Compiler<'_, '_> {
    pub(super) fn aggregate(&mut self, input: &Node, groups: &Definitions, calls: &[(ColumnId, Call)]) -> Result<Rows> {
        if groups.is_empty() && calls.is_empty() {
            return Ok(Rows::new(Arc::new(Schema::empty()), |_| stream::iter([batches::unit()]).boxed()));
        }
        let (input, mut keys, mut calls) = (self.rows(input, false)?, Vec::new(), calls.to_vec());
        for (id, term) in groups {
            let value = self.typed(term)?;
            let key = value.clone().key(Purpose::Equality)?.expr;
            let name = if key == value.expr { id.to_string() } else { format!("key {id}") };
            calls.extend((key != value.expr).then(|| (*id, Call::new("any_value", vec![term.clone()]))));
            keys.push((self.physical(key, &input.schema)?, name));
        }
        let (functions, results) = self.calls(&calls)?;
        let mut accumulators = Vec::new();
        for (index, (function, arguments, distinct)) in functions.into_iter().enumerate() {
            let WindowFunctionDefinition::AggregateUDF(function) = function else {
                return Err(Error::internal("a window function has no window"));
            };
            let arguments = arguments.into_iter().map(|argument| self.physical(argument, &input.schema));
            let builder =
                AggregateExprBuilder::new(function, arguments.collect::<Result<_>>()?).with_distinct(distinct);
            accumulators
                .push(Arc::new(builder.schema(input.schema.clone()).alias(format!("call {index}")).build().planned()?));
        }
        let (groups, input_schema) = (Arc::new(PhysicalGroupBy::new_single(keys)), input.schema.clone());
        let operator = move |batches| {
            let (feed, filters) =
                (Feed::plan(input_schema.clone(), Vec::new(), batches), vec![None; accumulators.len()]);
            AggregateExec::try_new(
                AggregateMode::Single,
                groups.clone(),
                accumulators.clone(),
                filters,
                feed,
                input_schema.clone(),
            )
        };
        let schema = operator(stream::empty().boxed()).planned()?.schema();
        let fields: Vec<_> = schema.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect();
        let grouped = Rows::new(schema, move |run| {
            let (operator, run) = (operator(input.run(run)), run.clone());
            batches::after(async move { run.start(&operator?, BatchBuilder::FULL_ROWS) })
        });
        self.extended(Rows { schema: Arc::new(Schema::new(fields)), ..grouped }, results)
    }

    /// The functions to run, and each call's column in terms of theirs.
    pub(super) fn calls(&self, calls: &[(ColumnId, Call)]) -> Result<(Functions, Vec<(String, Expr)>)> {
        let (mut functions, mut results) = (Functions::new(), Vec::new());
        for (id, call) in calls {
            let result = self.planner.build_call(
                call.try_map(|term| self.typed(term))?,
                &mut |function, arguments, distinct| {
                    let wanted = (function, arguments, distinct);
                    let known = functions.iter().position(|known| *known == wanted);
                    let index = known.filter(|_| !wanted.1.iter().any(Expr::is_volatile)).unwrap_or(functions.len());
                    functions.extend((index == functions.len()).then_some(wanted));
                    ident(format!("call {index}"))
                },
            )?;
            let zone = &self.planner.context.settings.zone;
            results.push((id.to_string(), result.coerce(self.planner.columns[*id].ty, zone)?.expr));
        }
        Ok((functions, results))
    }
}
