//! The engine path: the gateway evaluates the query itself, over scans of its sources.
//!
//! `bind` types the query by PostgreSQL's rules and builds a DataFusion plan from the operations in `ops`. DataFusion's
//! own SQL planner and functions are not used, because their answers differ from PostgreSQL's in silent ways. What
//! `ops` lacks is refused with 0A000. DataFusion improves the plan with the rules that `optimize` admits, `run`
//! drives its operators, and `scan` feeds them.

mod bind;
mod boundary;
mod join_sides;
mod memory;
mod ops;
mod optimize;
mod pushdown;
mod run;
mod scan;
mod short_circuit;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use fedgate_api::types::Type;
use fedgate_api::{BatchStream, Error, Parameter, ReadRequest, Result, Scope, SqlState, TableName, produced};
use fedgate_catalog::Id;
use futures::TryStreamExt;
use futures::future::try_join_all;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use ops::cast::Assignment;
use scan::{RemoteScan, StatementLeases};

use crate::compute::Threads;
use crate::context::{Context, Resolved};
use crate::sources::Leases;

/// Shared by all statements.
pub struct Engine {
    state: SessionState,
}

impl Engine {
    pub fn new(memory_limit: usize, spill_dir: &Path) -> Result<Self> {
        Ok(Self { state: optimize::session_state(memory::environment(memory_limit, spill_dir)?) })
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
    /// To be called through [`crate::compute`].
    pub async fn new(resolved: &Resolved, parameters: &[Parameter], context: &Context) -> Result<Self> {
        let bind::Bound { plan, columns, parameter_types } = bind::query(resolved, parameters, context)?;
        let physical = optimize::physical_plan(&context.gateway.engine.state, &plan).await.planned()?;
        Ok(Self { scans: scan::scans_in(&physical), physical, columns, parameter_types })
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
            if !node.is::<boundary::Boundary>() {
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

        let state = &context.gateway.engine.state;
        let config = state.config().clone().with_extension(Arc::new(StatementLeases(leases)));
        let plan = run::plan(self.physical, run::task(config, state.runtime_env().clone()));
        let (sender, batches) = mpsc::channel(1);
        let pumping = pump(plan, sender, context.gateway.threads.clone(), context.scope.clone());
        let running = AbortOnDropHandle::new(tokio::spawn(pumping.in_current_span()));
        Ok(produced(batches, async { running.await.map_err(|_| Error::panicked())? }))
    }
}

/// As a task of its own, it frees the plan's memory when the scope fires, though a stalled client polls nothing. It
/// gives its thread up whenever it has to wait for the reader.
async fn pump(mut plan: run::Batches, reader: mpsc::Sender<RecordBatch>, threads: Threads, scope: Scope) -> Result<()> {
    loop {
        let sender = reader.clone();
        let until_full = async move {
            while let Some(batch) = plan.try_next().await.planned()? {
                if let Err(unsent) = sender.try_send(batch) {
                    return Ok(Some((unsent.into_inner(), plan)));
                }
            }
            Ok(None)
        };
        let Some((batch, rest)) = threads.run(&scope, until_full).await? else { return Ok(()) };
        plan = rest;
        scope.run(async { reader.send(batch).await.map_err(Error::internal) }).await?;
    }
}

fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

fn from_datafusion(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref().cloned().unwrap_or_else(|| Error::internal(cause)),
        DataFusionError::ResourcesExhausted(cause) => {
            Error::new(SqlState::OUT_OF_MEMORY, format!("out of memory for a join, grouping, window or sort: {cause}"))
                .with_hint("Read less, or raise --memory-limit. If a table has grown, REFRESH its nickname.")
        }
        DataFusionError::IoError(cause) => Error::temporary_file(cause),
        DataFusionError::ArrowError(cause, _) if let ArrowError::IoError(_, cause) = &**cause => {
            Error::temporary_file(cause)
        }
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
