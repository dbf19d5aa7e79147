//! The engine path: the gateway evaluates the query itself, over scans of its sources.
//!
//! `bind` types the query by PostgreSQL's rules and builds a DataFusion plan from the operations in `ops`. DataFusion's
//! own SQL planner and functions are not used, because their answers differ from PostgreSQL's in silent ways. What
//! `ops` lacks is refused with 0A000. DataFusion runs the plan with the rules that `optimize` admits, and `scan`
//! feeds it.

mod bind;
mod boundary;
mod ops;
mod optimize;
mod pushdown;
mod scan;
mod short_circuit;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::DataFusionError;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, displayable, execute_stream};
use fedgate_api::types::Type;
use fedgate_api::{BatchStream, Error, Parameter, ReadRequest, Result, SqlState, TableName};
use fedgate_catalog::Id;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

pub use ops::cast::Assignment;
use scan::{RemoteScan, StatementLeases};

use crate::plan::{Context, Resolved};
use crate::sources::Leases;

/// Shared by all statements.
pub struct Engine {
    state: SessionState,
    /// Plans run on threads of their own. One step of a join can take seconds, and a cancel must not wait for it.
    runtime: Handle,
}

impl Engine {
    pub fn new(runtime: Handle) -> Self {
        Self { state: optimize::session_state(), runtime }
    }
}

pub struct EnginePlan {
    physical: Arc<dyn ExecutionPlan>,
    /// The table of each scan, by server.
    scans: BTreeMap<Id, Vec<TableName>>,
    pub columns: Vec<(String, Type)>,
    pub parameter_types: Vec<u32>,
}

impl EnginePlan {
    pub async fn new(resolved: &Resolved, parameters: &[Parameter], context: &Context) -> Result<Self> {
        let bind::Bound { plan, columns, parameter_types } = bind::query(resolved, parameters, context)?;
        let (gateway, scope) = (context.gateway.clone(), context.scope.clone());
        let planning = async move { optimize::physical_plan(&gateway.engine.state, &plan, &scope).await };
        let planning = AbortOnDropHandle::new(context.gateway.engine.runtime.spawn(planning));
        let physical = planning.await.map_err(Error::internal)?.planned()?;
        let mut scans = BTreeMap::<_, Vec<_>>::new();
        let finding = physical.apply(|node| {
            if let Some(scan) = node.downcast_ref::<RemoteScan>() {
                scans.entry(scan.server.id).or_default().push(scan.query.table.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        });
        finding.planned()?;
        Ok(Self { physical, scans, columns, parameter_types })
    }

    pub fn servers(&self) -> BTreeSet<Id> {
        self.scans.keys().copied().collect()
    }

    pub fn types(&self) -> Vec<Type> {
        self.columns.iter().map(|(_, ty)| *ty).collect()
    }

    pub fn explain(&self) -> Result<Vec<String>> {
        let (mut lines, mut pending) = (Vec::new(), vec![(&self.physical, 0)]);
        while let Some((node, mut depth)) = pending.pop() {
            if !node.is::<CooperativeExec>() && !node.is::<boundary::Boundary>() {
                let indent = "  ".repeat(depth);
                lines.push(format!("{indent}{}", displayable(node.as_ref()).one_line().to_string().trim_end()));
                if let Some(scan) = node.downcast_ref::<RemoteScan>() {
                    lines.push(format!("{indent}  Remote SQL: {}", scan.sql()?));
                }
                depth += 1;
            }
            pending.extend(node.children().into_iter().rev().map(|child| (child, depth)));
        }
        Ok(lines)
    }

    /// Opens one transaction at each server, and starts the plan. The stream keeps those leases until it is dropped.
    pub async fn batches(self, leases: &Leases, context: &Context) -> Result<BatchStream> {
        let leases: Leases = self.scans.keys().map(|server| (*server, leases[server].clone())).collect();
        let time_zone = context.settings.zone.name();
        let begin =
            |(server, scans)| leases[&server].begin_read(ReadRequest { scans, time_zone: time_zone.to_owned() });
        try_join_all(self.scans.into_iter().map(begin)).await?;

        let Engine { state, runtime: threads } = &context.gateway.engine;
        let config = state.config().clone().with_extension(Arc::new(StatementLeases(leases)));
        let (id, runtime) = (state.session_id().to_owned(), state.runtime_env().clone());
        let task =
            TaskContext::new(None, id, config, HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new(), runtime);
        let (sender, mut batches) = mpsc::channel(1);
        let scope = context.scope.clone();
        let running = AbortOnDropHandle::new(threads.spawn(async move {
            let mut stream = execute_stream(self.physical, Arc::new(task)).planned()?;
            let pumping = async {
                while let Some(batch) = stream.try_next().await.planned()? {
                    sender.send(Ok(batch)).await.map_err(Error::internal)?;
                }
                Ok(())
            };
            scope.run(pumping).await
        }));
        let failure = stream::once(running)
            .filter_map(|ended| async { ended.unwrap_or_else(|panic| Err(Error::internal(panic))).err().map(Err) });
        Ok(stream::poll_fn(move |task| batches.poll_recv(task)).chain(failure).boxed())
    }
}

fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

fn from_datafusion(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref().cloned().unwrap_or_else(|| Error::internal(cause)),
        DataFusionError::ResourcesExhausted(cause) => Error::new(SqlState::OUT_OF_MEMORY, cause),
        DataFusionError::Execution(cause) if cause.contains("more than one row") => Error::new(
            SqlState::CARDINALITY_VIOLATION,
            "more than one row returned by a subquery used as an expression",
        ),
        // The binder has found the query valid, so it is a form that DataFusion cannot plan.
        root @ (DataFusionError::NotImplemented(_) | DataFusionError::Plan(_) | DataFusionError::SchemaError(..)) => {
            refusal("this form of query").with_detail(root.message().chars().take(300).collect::<String>())
        }
        root => Error::internal(root),
    }
}

/// For what PostgreSQL can do and the engine cannot do exactly.
fn refusal(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("{what} in a query that the gateway evaluates")).with_hint(
        "Put that part in a view at its source and make a nickname for the view, or keep the query to one PostgreSQL server.",
    )
}

/// Lets `?` take DataFusion's errors in the binder.
trait Planned<T> {
    fn planned(self) -> Result<T>;
}

impl<T> Planned<T> for datafusion::error::Result<T> {
    fn planned(self) -> Result<T> {
        self.map_err(from_datafusion)
    }
}
