//! The engine path: the gateway plans the query itself, and evaluates what no one source can.
//!
//! `bind` types the query by PostgreSQL's rules and makes a `plan` of it. `improve` orders its joins and hands the
//! largest subtrees to their sources. `run` compiles the rest to DataFusion's operators and the operations in `ops`.
//! DataFusion's own SQL planner and functions are not used, because their answers differ from PostgreSQL's in silent
//! ways. What neither `ops` nor a source can compute is refused with 0A000.

mod bind;
mod formula;
mod improve;
mod memory;
mod ops;
mod plan;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use fedgate_api::types::Type;
use fedgate_api::{BatchStream, Error, Operation, Parameter, ReadRequest, Result, Scope, SqlState, produced};
use fedgate_catalog::Id;
use futures::future::try_join_all;
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use formula::formula;
pub use ops::cast::Assignment;
pub use plan::{Explanation, Work};

use crate::compute::Threads;
use crate::context::{Context, Resolved};
use crate::sources::Leases;
use bind::{Answers, Bound, Question};
use plan::{Form, Planner, Step, Summaries, Term};

/// Each needs the query to be bound anew.
const MAX_QUESTIONS: usize = 200;
/// How many types of sources' operations are remembered.
const REMEMBERED_TYPES: usize = 4096;

/// Shared by all statements.
pub struct Engine {
    config: SessionConfig,
    environment: Arc<RuntimeEnv>,
    types: Mutex<Answers>,
}

impl Engine {
    pub fn new(memory_limit: usize, spill_dir: &Path) -> Result<Self> {
        let mut config = SessionConfig::new().with_target_partitions(1);
        // Every sort takes this much at its start, however small it is.
        config.options_mut().execution.sort_spill_reservation_bytes = 1 << 20;
        Ok(Self { config, environment: memory::environment(memory_limit, spill_dir)?, types: Mutex::default() })
    }

    /// The bytes that sorts, groupings, joins and windows hold now.
    pub fn memory_in_use(&self) -> usize {
        self.environment.memory_pool.reserved()
    }

    /// The type that a source gives an operation. What the source finds wrong with it is the inner error.
    async fn ask(&self, question: &Question, context: &Context) -> Result<Result<Type>> {
        if let Some(known) = self.types.lock().get(question) {
            return Ok(known.clone());
        }
        let columns = match context.lease(question.0).await?.prepare(question.1.clone(), Vec::new(), Vec::new()).await {
            Ok(signature) => signature.columns.unwrap_or_default(),
            Err(error) if error.state.is_about_the_statement() => {
                let bare = Error::new(error.state, &error.message);
                return Ok(Err(error.hint.iter().fold(bare, Error::with_hint)));
            }
            Err(error) => return Err(error),
        };
        let column = columns.first().ok_or_else(|| Error::internal("a source described no column"))?;
        let (ty, mut types) = (Type::from_oid(column.oid, -1), self.types.lock());
        if types.len() == REMEMBERED_TYPES {
            types.clear();
        }
        // A user's type may be made anew, and a long question holds a long constant.
        if ty.internal_name().is_some() && question.1.len() < 1000 {
            types.insert(question.clone(), Ok(ty));
        }
        Ok(Ok(ty))
    }
}

pub struct EnginePlan {
    rows: run::Rows,
    reads: BTreeMap<Id, ReadRequest>,
    pub explanation: Explanation,
    pub columns: Vec<(String, Type)>,
    pub parameter_types: Vec<u32>,
}

impl EnginePlan {
    /// To be called through [`crate::compute`]. The columns at the places `in_binary` come as `bytea`, holding the
    /// binary form that their source gives them.
    pub async fn new(
        resolved: &Resolved,
        parameters: &[Parameter],
        in_binary: &[usize],
        context: &Context,
    ) -> Result<Self> {
        let (mut answers, mut summaries) = (Answers::new(), Summaries::NoneYet);
        loop {
            let question = {
                let mut planner = Planner { summaries, ..Planner::new(resolved, context) };
                let bound = bind::query(&mut planner, resolved, parameters, &answers);
                let shares = planner.summaries == Summaries::Shared;
                let planned = match bound {
                    Ok(Ok(bound)) => Self::of(bound, in_binary, planner).map(Ok),
                    Ok(Err(question)) => Ok(Err(question)),
                    Err(error) => Err(error),
                };
                match planned {
                    Ok(Ok(plan)) => return Ok(plan),
                    Ok(Err(question)) => question,
                    Err(error) if shares && error.state == SqlState::NOT_SUPPORTED => {
                        summaries = Summaries::Repeated;
                        continue;
                    }
                    Err(error) => return Err(error),
                }
            };
            if answers.len() == MAX_QUESTIONS {
                let message =
                    format!("the query has more than {MAX_QUESTIONS} operations that only a source can compute");
                return Err(
                    Error::new(SqlState::TOO_COMPLEX, message).with_hint("Put some of them in a view at the source.")
                );
            }
            let answer = context.gateway.engine.ask(&question, context).await?;
            answers.insert(question, answer);
        }
    }

    fn of(
        Bound { node, mut outputs, parameter_types }: Bound,
        in_binary: &[usize],
        mut planner: Planner,
    ) -> Result<Self> {
        let mut forms = Vec::new();
        for (name, term) in
            outputs.iter_mut().enumerate().filter(|(place, _)| in_binary.contains(place)).map(|(_, output)| output)
        {
            let id = planner.column(name, Type::Bytea);
            let operands = vec![std::mem::replace(term, planner.reference(id))];
            forms.push((
                id,
                Term::new(Form::Operation { operation: Operation::BinaryForm, operands, local: false }, Type::Bytea),
            ));
        }
        let ids: Vec<_> = outputs.iter().filter_map(|(_, term)| term.column()).collect();
        let root = planner.improve(planner.compute(node, forms), &ids.iter().copied().collect())?;
        // A join that sends keys may start an input again, and a subquery may drop a scan and need it later.
        let restarts = root.remotes().any(|remote| !remote.wanted.is_empty())
            || root.all().any(|node| matches!(node.step, Step::Kept { .. }));
        let mut reads = BTreeMap::<_, ReadRequest>::new();
        for remote in root.remotes() {
            let time_zone = planner.context.settings.zone.name().to_owned();
            let first = ReadRequest { tables: Vec::new(), single: !restarts, bulk: true, divided: false, time_zone };
            let read = reads.entry(remote.server.id).and_modify(|read| read.single = false).or_insert(first);
            read.bulk &= remote.drained && !remote.groups;
            read.divided |= remote.readers > 1;
            read.single &= !read.divided;
            read.tables.extend(remote.query.tables.iter().map(|(table, _)| table.clone()));
        }
        let columns = outputs
            .into_iter()
            .map(|(name, term)| (name[..name.floor_char_boundary(fedgate_api::types::NAME_BYTES)].to_owned(), term.ty))
            .collect();
        let rows = run::compile(&planner, &root, &ids)?;
        Ok(Self { rows, reads, explanation: Explanation::new(root, planner), columns, parameter_types })
    }

    pub fn servers(&self) -> BTreeSet<Id> {
        self.reads.keys().copied().collect()
    }

    pub fn estimate(&self) -> Option<u64> {
        Some(&self.explanation.root().size).filter(|size| size.known).map(|size| size.rows as u64)
    }

    pub fn types(&self) -> Vec<Type> {
        self.columns.iter().map(|(_, ty)| *ty).collect()
    }

    /// Opens one transaction at each server, and starts the plan. The stream keeps those leases until it is dropped.
    pub fn batches(self, leases: &Leases, context: &Context) -> BatchStream {
        let begin = |(server, request)| {
            let remotes = self.explanation.root().remotes().filter(|remote| remote.server.id == server);
            (server, run::Access::begin(leases[&server].clone(), request, remotes, context).shared())
        };
        let reads: run::Reads = self.reads.into_iter().map(begin).collect();
        // One server's wait for a lock must not hold back another's failure, in its transaction or in its scans.
        let begun = try_join_all(reads.values().cloned()).map_ok(drop);

        let Engine { config, environment, .. } = &context.gateway.engine;
        let (rows, run) = (self.rows, run::Run::new(reads, config.clone(), environment.clone()));
        let (sender, batches) = mpsc::channel(1);
        let pumping = pump(rows.into_batches(run), sender, context.gateway.threads.clone(), context.scope.clone());
        let running = async {
            tokio::select! {
                outcome = pumping => outcome,
                Err(error) = begun => Err(error),
            }
        };
        let running = AbortOnDropHandle::new(tokio::spawn(running.in_current_span()));
        produced(batches, async { running.await.map_err(|_| Error::panicked())? })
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
        // The binder has found the query valid, so it is a form that DataFusion cannot run.
        root @ DataFusionError::NotImplemented(_) => {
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

fn too_deep() -> Error {
    Error::new(SqlState::TOO_COMPLEX, "an expression is nested too deeply")
        .with_hint("Compute its inner part in a subquery.")
}

/// Lets `?` take DataFusion's errors.
trait Planned<T> {
    fn planned(self) -> Result<T>;
}

impl<T> Planned<T> for datafusion::error::Result<T> {
    fn planned(self) -> Result<T> {
        self.map_err(from_datafusion)
    }
}
