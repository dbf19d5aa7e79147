//! A nickname as a DataFusion table, and the plan node that reads it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use fedgate_api::{Error, Fidelity, Predicate, RemoteQuery, TableName};
use fedgate_catalog::{Id, Nickname, Server};
use futures::{StreamExt, stream};

use super::{pushdown, to_datafusion};
use crate::sources::{self, Leases};

/// Marks the errors of sources.
const SCANNING: &str = "scanning";

/// How scan nodes, which are plain data, find their connections at run time.
pub struct StatementLeases(pub Leases);

/// One mention of a nickname. The schema has the nickname's columns in order, under names unique in the statement.
#[derive(Debug)]
pub struct RemoteTable {
    pub nickname: Arc<Nickname>,
    pub server: Arc<Server>,
    pub schema: SchemaRef,
}

impl RemoteTable {
    fn pushed(&self, filter: &Expr) -> Option<(Predicate, Fidelity)> {
        let column = |name: &str| self.nickname.table.columns.get(self.schema.index_of(name).ok()?);
        let predicate = pushdown::predicate(filter, &column).filter(|_| sources::pushes_down(&self.server))?;
        let condition = sources::wrapper(&self.server.wrapper).ok()?.dialect().condition(&predicate)?;
        Some((predicate, condition.fidelity))
    }
}

#[async_trait]
impl TableProvider for RemoteTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let rate = |filter: &&Expr| match self.pushed(filter) {
            Some((_, Fidelity::Exact)) => TableProviderFilterPushDown::Exact,
            Some((_, Fidelity::Superset)) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(rate).collect())
    }

    async fn scan(
        &self,
        _state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = &self.nickname.table;
        let projection = projection.cloned().unwrap_or_else(|| (0..table.columns.len()).collect());
        let pushed: Option<Vec<_>> = filters.iter().map(|filter| self.pushed(filter)).collect();
        let pushed = pushed.ok_or_else(|| to_datafusion(Error::internal("a filter changed after it was accepted")))?;
        let exact = pushed.iter().all(|(_, fidelity)| *fidelity == Fidelity::Exact);
        let query = RemoteQuery {
            table: table.name.clone(),
            columns: projection.iter().map(|index| table.columns[*index].clone()).collect(),
            filters: pushed.into_iter().map(|(predicate, _)| predicate).collect(),
            limit: limit.filter(|_| exact && sources::pushes_down(&self.server)),
        };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(self.schema.project(&projection)?)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let (server, table_rows) = (self.server.clone(), table.rows);
        Ok(Arc::new(RemoteScan { server, query, table_rows, properties: Arc::new(properties) }))
    }
}

#[derive(Debug)]
pub struct RemoteScan {
    pub server: Arc<Server>,
    pub query: RemoteQuery,
    /// The size of the whole table, if its source had an estimate.
    pub table_rows: Option<u64>,
    properties: Arc<PlanProperties>,
}

impl RemoteScan {
    pub fn sql(&self) -> fedgate_api::Result<String> {
        sources::wrapper(&self.server.wrapper)?.dialect().select(&self.query)
    }
}

/// The table of each scan in a plan, by server.
pub fn scans_in(plan: &Arc<dyn ExecutionPlan>) -> BTreeMap<Id, Vec<TableName>> {
    let (mut scans, mut pending) = (BTreeMap::<_, Vec<_>>::new(), vec![plan]);
    while let Some(node) = pending.pop() {
        if let Some(scan) = node.downcast_ref::<RemoteScan>() {
            scans.entry(scan.server.id).or_default().push(scan.query.table.clone());
        }
        pending.extend(node.children().into_iter().rev());
    }
    scans
}

/// Whether it comes from a source, as opposed to a computation in the gateway.
pub fn is_from_a_scan(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::Context(mark, _) if mark == SCANNING)
}

impl DisplayAs for RemoteScan {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "RemoteScan: {} on server {}", self.query.table, self.server.name)
    }
}

impl ExecutionPlan for RemoteScan {
    fn name(&self) -> &str {
        "RemoteScan"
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

    fn execute(&self, _partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let leases = task.session_config().get_extension::<StatementLeases>();
        let lease = leases.and_then(|leases| leases.0.get(&self.server.id).cloned());
        let lease = lease.ok_or_else(|| to_datafusion(Error::internal("a scan has no connection")))?;
        let (query, schema) = (self.query.clone(), self.schema());
        // Started at the first poll, so scans that share a connection queue in the order in which the plan needs them.
        let batches = stream::once(async move { lease.scan(query) }).flatten().map(move |batch| {
            let batch = batch.map_err(|error| to_datafusion(error).context(SCANNING))?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &options)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
