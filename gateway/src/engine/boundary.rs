//! A plan node that stands over each join and union, and hides what DataFusion believes about their order and
//! constants. DataFusion takes a constant on the nullable side of an outer join to be constant still, and would skip
//! sorting and grouping by it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};

use super::run;

#[derive(Debug)]
pub struct Boundary {
    pub input: Arc<dyn ExecutionPlan>,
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
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), run::plan(self.input.clone(), task))))
    }
}

pub fn is_join(plan: &Arc<dyn ExecutionPlan>) -> bool {
    plan.name().ends_with("JoinExec")
}
