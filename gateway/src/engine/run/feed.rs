//! A plan node that is the input of one of DataFusion's operators, and delivers a stream that is already made.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, resources_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use parking_lot::Mutex;

use super::batches::Batches;

pub struct Feed {
    properties: Arc<PlanProperties>,
    batches: Mutex<Option<Batches>>,
}

impl Feed {
    /// The rows are sorted by `order`.
    pub fn plan(schema: SchemaRef, order: Vec<PhysicalSortExpr>, batches: Batches) -> Arc<dyn ExecutionPlan> {
        let (known, single) =
            (EquivalenceProperties::new_with_orderings(schema, [order]), Partitioning::UnknownPartitioning(1));
        let properties = Arc::new(PlanProperties::new(known, single, EmissionType::Incremental, Boundedness::Bounded));
        Arc::new(Self { properties, batches: Mutex::new(Some(batches)) })
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for Feed {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Feed {
    fn name(&self) -> &str {
        "Feed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// Only a nested loop join that has run out of memory asks twice. A second scan might see other rows.
    fn execute(&self, _partition: usize, _task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.batches.lock().take();
        let batches = batches.ok_or_else(|| resources_datafusion_err!("a join's smaller input did not fit"))?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
