//! Runs a set-returning function for each row.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow::datatypes::{Schema, SchemaRef};
use fedgate_api::types::{BatchBuilder, ColumnReader, Type, Value};
use fedgate_api::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};

use super::terms::evaluate_all;
use super::{Compiler, Rows, batches};
use crate::compute::checkpoint;
use crate::engine::ops::sets::{SetBody, SetFunction, SetRows};
use crate::engine::plan::{ColumnId, SetCall};
use crate::engine::{Planned, to_datafusion};

impl Compiler<'_, '_> {
    /// `made` are the calls' results, and perhaps the column that numbers them.
    pub(super) fn expand(&self, input: Rows, calls: &[SetCall], made: &[ColumnId]) -> Result<Rows> {
        let function = |call: &SetCall| {
            let operands: Vec<_> = call.operands.iter().map(|operand| self.typed(operand)).collect::<Result<_>>()?;
            let function = self.planner.set_function(&call.name, &operands)?;
            function.ok_or_else(|| Error::internal("a function no longer returns a set"))
        };
        let function = calls.iter().map(function).reduce(|a, b| Ok(side_by_side(a?, b?)));
        let function = function.ok_or_else(|| Error::internal("no function returns a set"))??;
        let arguments = function.arguments.into_iter().map(|argument| self.physical(argument.expr, &input.schema));
        let arguments: Arc<[_]> = arguments.collect::<Result<_>>()?;
        let schema = Arc::new(Schema::new([&input.schema.fields()[..], self.schema(made).fields()].concat()));
        let types: Vec<_> = function.columns.iter().map(|(_, ty)| *ty).collect();
        Ok(Rows::new(schema.clone(), move |run| {
            let (arguments, body, types, schema) =
                (arguments.clone(), function.body.clone(), types.clone(), schema.clone());
            let expansion = move |input: RecordBatch| {
                let (arguments, body, types, schema) =
                    (evaluate_all(&arguments, &input), body.clone(), types.clone(), schema.clone());
                let mut expansion = arguments.map(|arguments| Expansion {
                    input,
                    arguments,
                    body,
                    types,
                    schema,
                    next: 0,
                    current: None,
                })?;
                Ok(stream::iter(std::iter::from_fn(move || expansion.batch().map_err(to_datafusion).transpose())))
            };
            input.run(run).map(move |batch| batch.and_then(&expansion)).try_flatten().boxed()
        }))
    }
}

/// The one that ends first goes on with NULLs.
fn side_by_side(a: SetFunction, b: SetFunction) -> SetFunction {
    let (split, widths, bodies) = (a.arguments.len(), [a.columns.len(), b.columns.len()], [a.body, b.body]);
    let body = move |arguments: &[Value]| {
        let mut both = [bodies[0](&arguments[..split])?.fuse(), bodies[1](&arguments[split..])?.fuse()];
        let rows = std::iter::from_fn(move || {
            let next = both.each_mut().map(Iterator::next);
            next.iter().any(Option::is_some).then(|| {
                let halves = next
                    .into_iter()
                    .zip(widths)
                    .map(|(half, width)| half.unwrap_or_else(|| Ok(vec![Value::Null; width])));
                Ok(halves.collect::<Result<Vec<_>>>()?.concat())
            })
        });
        Ok(Box::new(rows) as SetRows)
    };
    SetFunction {
        columns: [a.columns, b.columns].concat(),
        arguments: [a.arguments, b.arguments].concat(),
        body: Arc::new(body),
    }
}

/// Of one batch.
struct Expansion {
    input: RecordBatch,
    arguments: Vec<ArrayRef>,
    body: SetBody,
    types: Vec<Type>,
    schema: SchemaRef,
    /// The first row for which the function has not been called.
    next: usize,
    /// What is left for the row before it, and how many have been taken.
    current: Option<(SetRows, i64)>,
}

impl Expansion {
    fn batch(&mut self) -> Result<Option<RecordBatch>> {
        let readers: Vec<_> = self.arguments.iter().map(|array| ColumnReader::new(array)).collect::<Result<_>>()?;
        let mut made = BatchBuilder::new(self.types.iter().map(|ty| ("", *ty)));
        let (most, mut origins, mut numbers) =
            (batches::rows_of_width(batches::width(&self.input)), Vec::new(), Vec::new());
        while origins.len() < most && !made.is_full() {
            match self.current.as_mut().and_then(|(rows, number)| Some((rows.next()?, number))) {
                Some((row, number)) => {
                    let mut row = row?.into_iter();
                    made.push_row(|_, ty| row.next().ok_or_else(|| ty.mismatch()))?;
                    *number += 1;
                    origins.push(self.next as u32 - 1);
                    numbers.push(*number);
                }
                None if self.next == self.input.num_rows() => break,
                None => {
                    checkpoint()?;
                    self.current =
                        Some(((self.body)(&Vec::from_iter(readers.iter().map(|reader| reader.get(self.next))))?, 0));
                    self.next += 1;
                }
            }
        }
        if origins.is_empty() {
            self.current = None;
            return Ok(None);
        }
        let repeated = batches::taken(&self.input, &UInt32Array::from(origins)).planned()?;
        let mut arrays =
            [repeated.columns(), made.finish()?.columns(), &[Arc::new(Int64Array::from(numbers))]].concat();
        arrays.truncate(self.schema.fields().len());
        batches::of(&self.schema, arrays, repeated.num_rows()).planned().map(Some)
    }
}
