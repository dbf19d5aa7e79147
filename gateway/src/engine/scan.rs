//! A nickname as a DataFusion table, and the plan node that reads it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use fedgate_api::{Error, Fidelity, Predicate, RemoteQuery};
use fedgate_catalog::{Nickname, Server};
use futures::{StreamExt, stream};

use super::{pushdown, to_datafusion};
use crate::sources::{self, Leases};

/// A table of unknown size counts as large, so that a join streams it and does not hold it in memory.
const UNKNOWN_ROWS: u64 = 10_000_000;
/// A filter is guessed to keep one row in this many.
const FILTER_FACTOR: u64 = 5;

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
        let rows = table.rows.unwrap_or(UNKNOWN_ROWS) / if filters.is_empty() { 1 } else { FILTER_FACTOR };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(self.schema.project(&projection)?)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let rows = (rows as usize).min(query.limit.unwrap_or(usize::MAX));
        Ok(Arc::new(RemoteScan { server: self.server.clone(), query, rows, properties: Arc::new(properties) }))
    }
}

#[derive(Debug)]
pub struct RemoteScan {
    pub server: Arc<Server>,
    pub query: RemoteQuery,
    rows: usize,
    properties: Arc<PlanProperties>,
}

impl RemoteScan {
    pub fn sql(&self) -> fedgate_api::Result<String> {
        sources::wrapper(&self.server.wrapper)?.dialect().select(&self.query)
    }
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

    fn statistics_from_inputs(&self, _inputs: &[Arc<Statistics>], _args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(self.rows))))
    }

    fn execute(&self, _partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let leases = task.session_config().get_extension::<StatementLeases>();
        let lease = leases.and_then(|leases| leases.0.get(&self.server.id).cloned());
        let lease = lease.ok_or_else(|| to_datafusion(Error::internal("a scan has no connection")))?;
        let (query, schema) = (self.query.clone(), self.schema());
        // Started at the first poll, so scans that share a connection queue in the order in which the plan needs them.
        let batches = stream::once(async move { lease.scan(query) }).flatten().map(move |batch| {
            let batch = batch.map_err(to_datafusion)?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &options)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
