//! Runs a plan, one DataFusion operator at a time, with the stream between each two in our hands.
//!
//! Left to themselves, the operators count rows and not bytes, so a batch of wide rows takes gigabytes. They keep rows
//! back that would satisfy a LIMIT. And windows hold their input without accounting for it.

mod batches;
mod feed;
mod join;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary};
use datafusion::prelude::SessionConfig;
use fedgate_api::types::BatchBuilder;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

pub use batches::Batches;

use super::boundary::{Boundary, is_join};
use super::to_datafusion;
use crate::compute::checkpoint;
use feed::Feed;

pub fn task(config: SessionConfig, environment: Arc<RuntimeEnv>) -> Arc<TaskContext> {
    let (scalars, lambdas, aggregates, windows) = (HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new());
    Arc::new(TaskContext::new(None, String::new(), config, scalars, lambdas, aggregates, windows, environment))
}

/// The plan's rows, in batches that are not much over full. Nothing starts before the first poll.
pub fn plan(plan: Arc<dyn ExecutionPlan>, task: Arc<TaskContext>) -> Batches {
    batches::bounded(Operator { plan, task }.output(false))
}

#[derive(Clone)]
struct Operator {
    plan: Arc<dyn ExecutionPlan>,
    task: Arc<TaskContext>,
}

impl Operator {
    /// `limited` says that a LIMIT above may need only the first rows.
    fn output(self, limited: bool) -> Batches {
        if let Some(boundary) = self.plan.downcast_ref::<Boundary>() {
            return Self { plan: boundary.input.clone(), task: self.task }.output(limited);
        }
        let schema = self.plan.schema();
        let checked = stream::once(self.connect(limited))
            .try_flatten()
            .map(|batch| checkpoint().map_err(to_datafusion).and(batch));
        // A join can produce rows for long without reading any, and timers must get their turn.
        make_cooperative(Box::pin(RecordBatchStreamAdapter::new(schema, checked))).boxed()
    }

    async fn connect(self, limited: bool) -> Result<Batches> {
        let plan = self.plan.clone();
        let reads_all = plan.is::<SortExec>() || plan.is::<AggregateExec>() || plan.is::<WindowAggExec>();
        let limited = !reads_all && (limited || plan.fetch().is_some());
        let input = |index: usize, limited| {
            Self { plan: plan.children()[index].clone(), task: self.task.clone() }.output(limited)
        };
        if is_join(&plan) {
            let (left, right) = (input(0, false), input(1, limited));
            join::start(self, left, right, limited).await
        } else if plan.is::<SortExec>() {
            let compact = batches::bounded(input(0, false)).map(|batch| batches::compact(batch?)).boxed();
            let (width, input) = batches::sample(compact, BatchBuilder::FULL_BYTES).await?;
            self.with_batch_rows(batches::rows_of_width(width)).start(vec![input])
        } else if plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>() {
            self.start_accounting(input(0, limited))
        } else if plan.is::<ProjectionExec>() {
            batches::paced(input(0, limited), |input| self.start(vec![input]))
        } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            // Any batch is then large enough to be passed on as it is.
            Self { plan: Arc::new(filter.with_batch_size(1)?), task: self.task.clone() }.start(vec![input(0, limited)])
        } else if plan.is::<ScalarSubqueryExec>() {
            // It would start all its subqueries at once. Those that share a connection would then be read to their end.
            let subqueries = batches::in_turn((1..plan.children().len()).map(|index| input(index, false)));
            self.start([input(0, limited)].into_iter().chain(subqueries).collect())
        } else {
            self.start((0..plan.children().len()).map(|index| input(index, limited)).collect())
        }
    }

    /// The branches of a union are its partitions. They are read one after the other, in PostgreSQL's order.
    fn start(&self, inputs: Vec<Batches>) -> Result<Batches> {
        let (plan, task) = (self.fed(inputs)?, self.task.clone());
        let partitions = stream::iter(0..plan.output_partitioning().partition_count());
        Ok(partitions.map(move |partition| plan.execute(partition, task.clone())).try_flatten().boxed())
    }

    fn fed(&self, inputs: Vec<Batches>) -> Result<Arc<dyn ExecutionPlan>> {
        let feeds = self.plan.children().into_iter().zip(inputs).map(|(child, input)| Feed::in_place_of(child, input));
        replace_children_if_necessary(self.plan.clone(), feeds.collect())
    }

    /// Charges for the rows that have gone in and not yet come out.
    fn start_accounting(&self, input: Batches) -> Result<Batches> {
        let held = Arc::new(Mutex::new((0, self.reservation())));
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
        Ok(self.start(vec![input.boxed()])?.inspect_ok(release).boxed())
    }

    fn reservation(&self) -> MemoryReservation {
        MemoryConsumer::new(self.plan.name()).register(self.task.memory_pool())
    }

    fn with_batch_rows(self, rows: usize) -> Self {
        let config = self.task.session_config();
        if rows == config.batch_size() {
            return self;
        }
        Self { task: task(config.clone().with_batch_size(rows), self.task.runtime_env()), plan: self.plan }
    }
}
