//! Compiles terms to DataFusion's expressions.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, create_udf, ident};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use fedgate_api::{Operation, Result};
use futures::StreamExt;
use parking_lot::Mutex;

use super::{Compiler, Rows, batches, short_circuit};
use crate::compute::checkpoint;
use crate::engine::ops::Typed;
use crate::engine::ops::cast::Coercion;
use crate::engine::plan::{ColumnId, Form, Term};
use crate::engine::{Planned, too_deep};

/// COALESCE and the like repeat an operand, which nesting can make exponential.
const MAX_REPEATED_NODES: usize = 5000;

pub type Computed = Arc<dyn PhysicalExpr>;
/// A row as bytes, which are equal where the values are identical.
pub type Identity = Box<[u8]>;
/// The value of an outer column in the row for which a subquery now runs.
pub type Cell = Arc<Mutex<ScalarValue>>;

impl Compiler<'_, '_> {
    pub(super) fn schema<'c>(&self, columns: impl IntoIterator<Item = &'c ColumnId>) -> SchemaRef {
        let field = |id: &ColumnId| Field::new(id.to_string(), self.planner.columns[*id].ty.arrow(), true);
        Arc::new(Schema::new(columns.into_iter().map(field).collect::<Vec<_>>()))
    }

    pub(super) fn typed(&self, term: &Term) -> Result<Typed> {
        checkpoint()?;
        let stand_in = self.planner.stand_in(term);
        Ok(match &term.form {
            Form::Column(id) => stand_in.with_expr(match self.outer.iter().rfind(|(outer, _)| outer == id) {
                Some((_, cell)) => {
                    let cell = cell.clone();
                    let read = Arc::new(move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(cell.lock().clone())));
                    create_udf(&format!("outer {id}"), Vec::new(), term.ty.arrow(), Volatility::Stable, read)
                        .call(Vec::new())
                }
                None => ident(id.to_string()),
            }),
            Form::Operation { operation, operands, .. } => {
                let operands: Vec<_> = operands.iter().map(|operand| self.typed(operand)).collect::<Result<_>>()?;
                let repeats = matches!(operation, Operation::Function(_));
                if repeats
                    && operands.iter().any(|operand| short_circuit::count(&operand.expr, |_| true) > MAX_REPEATED_NODES)
                {
                    return Err(too_deep());
                }
                // With a constant now in the place of a column, a numeric may have come out with other digits.
                let built = self.planner.build(operation, operands)?;
                stand_in.with_expr(built.cast(term.ty, Coercion::Explicit, &self.planner.context.settings.zone)?.expr)
            }
            _ => stand_in,
        })
    }

    pub(super) fn physical(&self, expr: Expr, input: &SchemaRef) -> Result<Computed> {
        let (expr, schema) = (short_circuit::value(expr).planned()?, DFSchema::try_from(input.clone()).planned()?);
        let mut properties = ExecutionProps::new();
        properties.config_options = Some(self.planner.context.gateway.engine.config.options().clone());
        create_physical_expr(&expr, &schema, &properties, &Default::default()).planned()
    }

    /// The rows with more columns.
    pub(super) fn extended(&self, input: Rows, columns: Vec<(String, Expr)>) -> Result<Rows> {
        if columns.is_empty() {
            return Ok(input);
        }
        let (mut fields, mut exprs) = (input.schema.fields().to_vec(), Vec::new());
        for (name, expr) in columns {
            let expr = self.physical(expr, &input.schema)?;
            fields.push(Arc::new(Field::new(name, expr.data_type(&input.schema).planned()?, true)));
            exprs.push(expr);
        }
        let (schema, exprs) = (Arc::new(Schema::new(fields)), Arc::new(exprs));
        Ok(Rows::new(schema.clone(), move |run| {
            let (schema, exprs) = (schema.clone(), exprs.clone());
            let extend = move |batch: RecordBatch| {
                let arrays =
                    batch.columns().iter().cloned().map(Ok).chain(exprs.iter().map(|expr| evaluate(expr, &batch)));
                batches::of(&schema, arrays.collect::<Result<_, _>>()?, batch.num_rows())
            };
            batches::paced(input.run(run), |input| input.map(move |batch| extend(batch?)).boxed())
        }))
    }
}

pub fn evaluate(expr: &Computed, batch: &RecordBatch) -> datafusion::common::Result<ArrayRef> {
    expr.evaluate(batch)?.into_array(batch.num_rows())
}

pub fn evaluate_all(exprs: &[Computed], batch: &RecordBatch) -> datafusion::common::Result<Vec<ArrayRef>> {
    exprs.iter().map(|expr| evaluate(expr, batch)).collect()
}

pub fn identities(arrays: &[ArrayRef], rows: usize) -> datafusion::common::Result<Vec<Identity>> {
    if arrays.is_empty() {
        return Ok(vec![Box::default(); rows]);
    }
    let converter = RowConverter::new(arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect())?;
    Ok(converter.convert_columns(arrays)?.iter().map(|row| row.data().into()).collect())
}

/// The order in which PostgreSQL tests the parts of a WHERE or ON.
pub fn cheapest_first<'t>(conditions: impl Iterator<Item = &'t Term>) -> Vec<&'t Term> {
    let mut conditions: Vec<_> = conditions.collect();
    let cost = |part: &Term| match part.operation() {
        // It writes the value as text and reads that.
        Some(Operation::Cast(ty)) if ty.is_string() != part.operands()[0].ty.is_string() => 2,
        Some(Operation::Function(_) | Operation::Operator(_) | Operation::Cast(_)) => 1,
        _ => 0,
    };
    conditions.sort_by_cached_key(|condition| condition.parts().map(cost).sum::<usize>());
    conditions
}
