//! A plan node that stands over each join and union, and does three things.
//!
//! - It hides what DataFusion believes about its input's order and constants. DataFusion takes a constant on the
//!   nullable side of an outer join to be constant still, and would skip sorting and grouping by it.
//! - It reads a union's branches one after the other, in PostgreSQL's order.
//! - It pauses now and then to let a cancel in, since a join can produce rows for long without reading any.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

#[derive(Debug)]
pub struct Boundary {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl Boundary {
    pub fn new(input: Arc<dyn ExecutionPlan>) -> Self {
        let (unknown, single) = (EquivalenceProperties::new(input.schema()), Partitioning::UnknownPartitioning(1));
        let properties = Arc::new(PlanProperties::new(unknown, single, input.pipeline_behavior(), input.boundedness()));
        Self { input, properties }
    }
}

impl DisplayAs for Boundary {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Boundary {
    fn name(&self) -> &str {
        "Boundary"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(children.swap_remove(0))))
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// A join that knows of a limit returns rows before it has a full batch.
    fn supports_limit_pushdown(&self) -> bool {
        self.input.output_partitioning().partition_count() == 1
    }

    fn execute(&self, _partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.input.clone();
        let partitions = stream::iter(0..input.output_partitioning().partition_count());
        let batches = partitions.map(move |partition| input.execute(partition, task.clone())).try_flatten();
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}
