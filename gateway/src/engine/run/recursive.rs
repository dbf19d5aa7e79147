//! Runs WITH RECURSIVE. Rows go on as each round makes them, so a LIMIT can end a recursion that would not end itself.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::terms::{Computed, Identity, evaluate_all, identities};
use super::{Batches, Compiler, Rows, Run, batches};
use crate::engine::ops::keys::Purpose;
use crate::engine::plan::{ColumnId, Node};

/// About what a row that has been seen takes beside its key.
const ENTRY_BYTES: usize = 32;

/// The rows of the latest round.
pub type Working = Arc<Mutex<Vec<RecordBatch>>>;

struct Recursion {
    run: Run,
    step: Rows,
    working: Working,
    /// For UNION without ALL.
    keys: Option<Vec<Computed>>,
    seen: HashSet<Identity>,
    round: Batches,
    made: Vec<RecordBatch>,
    /// For `seen`, the working rows and `made`.
    memory: [MemoryReservation; 3],
}

impl Compiler<'_, '_> {
    pub(super) fn recursive(
        &mut self,
        node: &Node,
        distinct: bool,
        name: usize,
        limited: bool,
    ) -> fedgate_api::Result<Rows> {
        let working = Working::default();
        self.working.insert(name, working.clone());
        let (start, step) = (self.branch(node, 0, limited)?, self.branch(node, 1, limited)?);
        let key =
            |id| self.physical(self.typed(&self.planner.reference(id))?.key(Purpose::Equality)?.expr, &start.schema);
        let keys = distinct
            .then(|| node.step.makes().0.into_iter().map(key).collect::<fedgate_api::Result<Vec<_>>>())
            .transpose()?;
        Ok(Rows::new(start.schema.clone(), move |run| {
            let recursion = Recursion {
                run: run.clone(),
                step: step.clone(),
                working: working.clone(),
                keys: keys.clone(),
                seen: HashSet::new(),
                round: start.run(run),
                made: Vec::new(),
                memory: [(); 3].map(|()| run.reservation("recursion")),
            };
            stream::try_unfold(recursion, |mut recursion| async {
                Ok(recursion.next().await?.map(|batch| (batch, recursion)))
            })
            .boxed()
        }))
    }

    pub(super) fn working(&self, name: usize, columns: &[ColumnId]) -> Rows {
        let (working, schema) = (self.working[&name].clone(), self.schema(columns));
        Rows::new(schema.clone(), move |_| {
            let renamed = |batch| batches::renamed(batch, &schema);
            stream::iter(working.lock().iter().map(renamed).collect::<Vec<_>>()).boxed()
        })
    }
}

impl Recursion {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            match self.round.try_next().await? {
                Some(batch) => {
                    let batch = self.unseen(batch)?;
                    if batch.num_rows() > 0 {
                        self.memory[2].try_grow(batches::bytes(&batch))?;
                        self.made.push(batch.clone());
                        return Ok(Some(batch));
                    }
                }
                None if self.made.is_empty() => return Ok(None),
                None => {
                    *self.working.lock() = std::mem::take(&mut self.made);
                    self.memory.swap(1, 2);
                    self.memory[2].free();
                    self.round = self.step.run(&self.run);
                }
            }
        }
    }

    fn unseen(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(keys) = &self.keys else { return Ok(batch) };
        let keys = identities(&evaluate_all(keys, &batch)?, batch.num_rows())?;
        let (mut bytes, mut fresh) = (0, Vec::new());
        for key in keys {
            let size = key.len() + ENTRY_BYTES;
            fresh.push(self.seen.insert(key));
            bytes += if fresh.ends_with(&[true]) { size } else { 0 };
        }
        self.memory[0].try_grow(bytes)?;
        Ok(filter_record_batch(&batch, &BooleanArray::from(fresh))?)
    }
}
