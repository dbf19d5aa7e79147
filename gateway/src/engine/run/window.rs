//! Runs window functions over rows that it has sorted for them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{WindowFrameUnits, lit};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, create_window_expr};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use fedgate_api::types::BatchBuilder;
use fedgate_api::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::feed::Feed;
use super::frame::frame;
use super::{Batches, Compiler, Rows, batches};
use crate::engine::Planned;
use crate::engine::ops::keys::Purpose;
use crate::engine::plan::{Call, ColumnId, Node};

impl Compiler<'_, '_> {
    pub(super) fn window(&mut self, input: &Node, calls: &[(ColumnId, Call)], limited: bool) -> Result<Rows> {
        let (mut rows, mut sorted) = (self.rows(input, limited)?, false);
        for call in calls {
            let over =
                call.1.try_map(|term| self.typed(term))?.over.ok_or_else(|| Error::internal("a call has no window"))?;
            let (frame, order) = frame(&over, &self.planner.context.settings.zone)?;
            let partition =
                over.partition.into_iter().map(|term| Ok((term.key(Purpose::Equality)?.expr, SortOptions::default())));
            let mut keys: Vec<_> = partition.chain(order.into_iter().map(Ok)).collect::<Result<_>>()?;
            let (real, partitions) = (keys.len(), keys.len() - over.order.len());
            if over.order.is_empty() && frame.units != WindowFrameUnits::Rows {
                // All rows are peers then, but DataFusion needs something to find them equal by.
                keys.push((lit(true), SortOptions::default()));
            }
            let (kept, (keyed, order)) = (rows.schema.clone(), self.keyed(rows, keys)?);
            let keyed =
                if std::mem::replace(&mut sorted, true) { keyed } else { keyed.sorted(order[..real].to_vec(), None) };

            let ((functions, results), frame) = (self.calls(std::slice::from_ref(call))?, Arc::new(frame));
            let (partition, mut exprs) =
                (Vec::from_iter(order[..partitions].iter().map(|key| key.expr.clone())), Vec::new());
            for (index, (function, arguments, _)) in functions.into_iter().enumerate() {
                let arguments: Vec<_> =
                    arguments.into_iter().map(|expr| self.physical(expr, &keyed.schema)).collect::<Result<_>>()?;
                let (name, peers, schema) = (format!("call {index}"), &order[partitions..], keyed.schema.clone());
                let expr = create_window_expr(
                    &function,
                    name,
                    &arguments,
                    &partition,
                    peers,
                    frame.clone(),
                    schema,
                    false,
                    false,
                    None,
                );
                exprs.push(expr.planned()?);
            }
            let schema = keyed.schema.clone();
            let operator = move |batches| -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
                let feed = Feed::plan(schema.clone(), order.clone(), batches);
                Ok(match exprs.iter().all(|expr| expr.uses_bounded_memory()) {
                    true => {
                        Arc::new(BoundedWindowAggExec::try_new(exprs.clone(), feed, InputOrderMode::Sorted, false)?)
                    }
                    false => Arc::new(WindowAggExec::try_new(exprs.clone(), feed, false)?),
                })
            };
            let windowed = Rows::new(operator(stream::empty().boxed()).planned()?.schema(), move |run| {
                let (input, release) = accounted(keyed.run(run), run.reservation("window"));
                let (operator, run) = (operator(input), run.clone());
                batches::after(async move {
                    Ok(run.start(&*operator?, BatchBuilder::FULL_ROWS)?.inspect_ok(release).boxed())
                })
            });
            let columns: Vec<ColumnId> =
                kept.fields().iter().filter_map(|field| field.name().parse().ok()).chain([call.0]).collect();
            rows = self.extended(windowed, results)?.select(columns.iter().copied(), self.schema(&columns))?;
        }
        Ok(rows)
    }
}

/// Charges for the rows that have gone in, until the returned function is told that they have come out.
fn accounted(input: Batches, memory: MemoryReservation) -> (Batches, impl FnMut(&RecordBatch) + Send) {
    let held = Arc::new(Mutex::new((0, memory)));
    let holding = held.clone();
    let input = input.map(move |batch| {
        let (batch, (rows, memory)) = (batch?, &mut *holding.lock());
        *rows += batch.num_rows();
        // Twice, since a window copies its input into one batch.
        memory.try_grow(2 * batches::bytes(&batch)).map(|()| batch)
    });
    let mut last = 0;
    let release = move |batch: &RecordBatch| {
        // One batch late: what has just come out is still in memory.
        let (rows, memory) = &mut *held.lock();
        let done = std::mem::replace(&mut last, batch.num_rows()).min(*rows);
        memory.shrink((memory.size() as u128 * done as u128 / (*rows).max(1) as u128) as usize);
        *rows -= done;
    };
    (input.boxed(), release)
}
