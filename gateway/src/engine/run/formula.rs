//! Runs a formula: conditions and expressions, on rows that replication gives and no plan reads.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use fedgate_api::Result;

use super::terms::{Computed, evaluate};
use super::{Compiler, batches};
use crate::engine::Planned;
use crate::engine::plan::{ColumnId, Planner, Term};

pub struct Compiled {
    inputs: SchemaRef,
    tests: Vec<Computed>,
    outputs: Vec<Computed>,
}

impl Compiled {
    pub fn new(planner: &Planner, inputs: &[ColumnId], conditions: &[Term], outputs: &[Term]) -> Result<Self> {
        let compiler = Compiler { planner, outer: Vec::new(), working: Default::default(), kept: Vec::new() };
        let inputs = compiler.schema(inputs);
        let tests = compiler.tests(conditions, &inputs)?;
        let outputs = outputs.iter().map(|term| compiler.physical(compiler.typed(term)?.expr, &inputs));
        Ok(Self { tests, outputs: outputs.collect::<Result<_>>()?, inputs })
    }

    /// The places of the rows that meet the conditions, and the `wanted` outputs for those alone.
    pub fn run(&self, columns: Vec<ArrayRef>, rows: usize, wanted: &[usize]) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        let (mut batch, mut places) = (batches::of(&self.inputs, columns, rows).planned()?, Vec::from_iter(0..rows));
        for test in &self.tests {
            let verdicts = evaluate(test, &batch).planned()?;
            let mut passes = verdicts.as_boolean().iter();
            places.retain(|_| passes.next() == Some(Some(true)));
            if places.is_empty() {
                return Ok((places, Vec::new()));
            }
            batch = filter_record_batch(&batch, verdicts.as_boolean()).map_err(Into::into).planned()?;
        }
        let outputs = wanted.iter().map(|place| evaluate(&self.outputs[*place], &batch).planned());
        Ok((places, outputs.collect::<Result<_>>()?))
    }
}
