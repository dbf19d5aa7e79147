//! Compiles a plan's local steps, and runs them with DataFusion's operators, one at a time, with the stream between
//! each two in our hands.
//!
//! Left to themselves, the operators count rows and not bytes, so a batch of wide rows takes gigabytes. They keep rows
//! back that would satisfy a LIMIT. And windows hold their input without accounting for it.

mod access;
mod apply;
mod batches;
mod divided;
mod expand;
mod feed;
mod formula;
mod frame;
mod group;
mod join;
mod kept;
mod matcher;
mod recursive;
mod remote;
mod short_circuit;
mod terms;
mod window;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::prelude::SessionConfig;
use fedgate_api::types::BatchBuilder;
use fedgate_api::{Error, Result};
use fedgate_catalog::Id;
use futures::future::{BoxFuture, Shared, ready};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::task::coop::consume_budget;

pub use access::Access;
pub use batches::Batches;
pub use formula::Compiled;

use super::ops::keys::Purpose;
use super::plan::{ColumnId, Node, Planner, SortKey, Step, Term, options};
use super::{Planned, to_datafusion};
use crate::compute::checkpoint;
use feed::Feed;
use terms::{Cell, Computed, evaluate};

/// Up to this many first rows of an order are picked in memory. For more, all rows are sorted, which can spill.
const MOST_TOP_ROWS: usize = 100_000;

/// For each server the way to its rows, once the statement's transaction has begun there.
pub type Reads = BTreeMap<Id, Shared<BoxFuture<'static, Result<Access>>>>;

/// What all operators of one statement share.
#[derive(Clone)]
pub struct Run {
    reads: Arc<Reads>,
    task: Arc<TaskContext>,
}

impl Run {
    pub fn new(reads: Reads, config: SessionConfig, environment: Arc<RuntimeEnv>) -> Self {
        Self { reads: Arc::new(reads), task: task(config, environment) }
    }

    fn reservation(&self, name: &str) -> MemoryReservation {
        MemoryConsumer::new(name).register(self.task.memory_pool())
    }

    /// Starts one of DataFusion's operators, whose batches are to have about that many rows.
    fn start(&self, operator: &dyn ExecutionPlan, rows: usize) -> datafusion::common::Result<Batches> {
        let config = self.task.session_config();
        let task = match rows == config.batch_size() {
            true => self.task.clone(),
            false => task(config.clone().with_batch_size(rows), self.task.runtime_env()),
        };
        Ok(operator.execute(0, task)?.boxed())
    }
}

fn task(config: SessionConfig, environment: Arc<RuntimeEnv>) -> Arc<TaskContext> {
    let (scalars, lambdas, aggregates, windows) = (HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new());
    Arc::new(TaskContext::new(None, String::new(), config, scalars, lambdas, aggregates, windows, environment))
}

/// A compiled step. It can run any number of times, and nothing starts before the first poll.
#[derive(Clone)]
pub struct Rows {
    /// The field of a plan's column has the column's id for a name.
    schema: SchemaRef,
    start: Arc<dyn Fn(&Run) -> Batches + Send + Sync>,
}

impl Rows {
    fn new(schema: SchemaRef, start: impl Fn(&Run) -> Batches + Send + Sync + 'static) -> Self {
        Self { schema, start: Arc::new(start) }
    }

    fn run(&self, run: &Run) -> Batches {
        (self.start)(run)
    }

    /// In batches that are not much over full.
    pub fn into_batches(self, run: Run) -> Batches {
        batches::after(async move { Ok(batches::bounded(self.run(&run))) })
    }

    fn map(
        self,
        schema: SchemaRef,
        change: impl Fn(RecordBatch) -> datafusion::common::Result<RecordBatch> + Send + Sync + 'static,
    ) -> Self {
        let change = Arc::new(change);
        Self::new(schema, move |run| {
            let change = change.clone();
            self.run(run).map(move |batch| change(batch?)).boxed()
        })
    }

    fn position(&self, id: ColumnId) -> Result<usize> {
        self.schema.index_of(&id.to_string()).map_err(Error::internal)
    }

    /// Those of its columns, under the names of `schema`.
    fn select(self, columns: impl IntoIterator<Item = ColumnId>, schema: SchemaRef) -> Result<Self> {
        let positions: Vec<_> = columns.into_iter().map(|id| self.position(id)).collect::<Result<_>>()?;
        if schema == self.schema && positions.iter().copied().eq(0..positions.len()) {
            return Ok(self);
        }
        Ok(self.map(schema.clone(), move |batch| {
            batches::of(
                &schema,
                positions.iter().map(|position| batch.column(*position).clone()).collect(),
                batch.num_rows(),
            )
        }))
    }

    /// The rows in the order of some of their columns, or with `fetch` the first so many of them.
    fn sorted(self, order: Vec<PhysicalSortExpr>, fetch: Option<usize>) -> Self {
        let Some(order) = LexOrdering::new(order) else { return self };
        Self::new(self.schema.clone(), move |run| {
            let compact = batches::bounded(self.run(run)).map(|batch| batches::compact(batch?)).boxed();
            let (run, schema, order) = (run.clone(), self.schema.clone(), order.clone());
            batches::after(async move {
                let (width, input) = batches::sample(compact, BatchBuilder::FULL_BYTES).await?;
                let sort = SortExec::new(order, Feed::plan(schema, Vec::new(), input)).with_fetch(fetch);
                run.start(&sort, batches::rows_of_width(width))
            })
        })
    }
}

struct Compiler<'p, 'a> {
    planner: &'p Planner<'a>,
    /// The outer columns in scope, innermost last.
    outer: Vec<(ColumnId, Cell)>,
    working: HashMap<usize, recursive::Working>,
    /// In the order in which they were met.
    kept: Vec<(usize, Arc<kept::Store>)>,
}

/// The rows have the `outputs` in order.
pub fn compile(planner: &Planner, root: &Node, outputs: &[ColumnId]) -> Result<Rows> {
    let mut compiler = Compiler { planner, outer: Vec::new(), working: HashMap::new(), kept: Vec::new() };
    compiler.rows(root, false)?.select(outputs.iter().copied(), compiler.schema(outputs))
}

impl Compiler<'_, '_> {
    /// The rows have the node's columns in order. `limited` says that a LIMIT above may need only the first of them.
    fn rows(&mut self, node: &Node, limited: bool) -> Result<Rows> {
        checkpoint()?;
        let rows = self.step(node, limited)?.select(node.columns.iter().copied(), self.schema(&node.columns))?;
        Ok(Rows::new(rows.schema.clone(), move |run| {
            // A join can produce rows for long without reading any, and timers must get their turn. The budget is spent
            // after a batch has come: spent on the way down, it would run out above the leaves of a deep plan.
            let checked = |batch| consume_budget().map(|()| checkpoint().map_err(to_datafusion).and(batch));
            rows.run(run).then(checked).boxed()
        }))
    }

    fn step(&mut self, node: &Node, limited: bool) -> Result<Rows> {
        let inputs = &node.inputs;
        match &node.step {
            Step::Scan(nickname, _) => Err(Error::internal(format!("no server took the scan of {}", nickname.name))),
            Step::Remote(remote) => Ok(self.remote(remote)),
            Step::System(view, contents, columns) => {
                let arrays = columns.iter().map(|(_, place)| contents.array(&view.columns[*place]));
                let schema = self.schema(&node.step.makes().0);
                let all = batches::of(&schema, arrays.collect::<Result<_>>()?, contents.rows).planned()?;
                Ok(Rows::new(schema, move |_| stream::iter(batches::pieces(all.clone()).map(Ok)).boxed()))
            }
            Step::Values(columns, rows) => self.values(columns, rows),
            Step::Filter(conditions) => self.rows(&inputs[0], limited).and_then(|input| self.filter(input, conditions)),
            Step::Compute(definitions) => {
                let exprs = definitions.iter().map(|(id, term)| Ok((id.to_string(), self.typed(term)?.expr)));
                let (exprs, input) = (exprs.collect::<Result<Vec<_>>>()?, self.rows(&inputs[0], limited)?);
                self.extended(input, exprs)
            }
            Step::Join(join) => self.join(node, join, limited),
            Step::Apply(apply) => self.apply(node, apply, limited),
            Step::Aggregate(groups, calls) => self.aggregate(&inputs[0], groups, calls),
            Step::Window(calls) => self.window(&inputs[0], calls, limited),
            Step::Expand(calls, _) => {
                self.rows(&inputs[0], limited).and_then(|input| self.expand(input, calls, &node.step.makes().0))
            }
            Step::Sort(keys) => self.sort(&inputs[0], keys, None),
            Step::Limit { offset, count } => {
                let input = match (&inputs[0].step, count) {
                    (Step::Sort(keys), Some(count @ 1..)) if offset.saturating_add(*count) <= MOST_TOP_ROWS => {
                        self.sort(&inputs[0].inputs[0], keys, Some(offset + count))?
                    }
                    _ => self.rows(&inputs[0], limited || count.is_some())?,
                };
                Ok(limit(input, *offset, count.unwrap_or(usize::MAX)))
            }
            Step::Union(_) => {
                let branches: Vec<_> =
                    (0..inputs.len()).map(|index| self.branch(node, index, limited)).collect::<Result<_>>()?;
                // Branches that share no connection start together, unless a LIMIT may spare some.
                let servers: usize = inputs.iter().map(|input| input.servers.len()).sum();
                // One that waits for its turn must not be in the middle of reading rows that others need.
                let shares = node.all().any(|node| matches!(node.step, Step::Kept { shared: true, .. }));
                let together =
                    !limited && servers > 1 && servers == node.servers.len() && !shares && !node.is_volatile();
                Ok(Rows::new(branches[0].schema.clone(), move |run| {
                    let (run, ahead) = (run.clone(), if together { branches.len() } else { 1 });
                    let starting = stream::iter(branches.clone()).map(move |own| batches::sample(own.run(&run), 0));
                    starting.buffered(ahead).map_ok(|(_, rows)| rows).try_flatten().boxed()
                }))
            }
            Step::Recursive { distinct, name, .. } => self.recursive(node, *distinct, *name, limited),
            Step::Working(name, columns) => Ok(self.working(*name, columns)),
            Step::Kept { name, lookup, .. } => self.kept(node, *name, lookup),
        }
    }

    /// The rows of one input of a step that has [`Step::outputs`], as those.
    fn branch(&mut self, node: &Node, index: usize, limited: bool) -> Result<Rows> {
        let sources = node.step.outputs().into_iter().flatten().map(|(_, sources)| sources[index]);
        self.rows(&node.inputs[index], limited)?.select(sources, self.schema(&node.step.makes().0))
    }

    fn values(&self, columns: &[ColumnId], rows: &[Vec<Term>]) -> Result<Rows> {
        let (schema, unit, count) = (self.schema(columns), batches::unit().planned()?, rows.len());
        let column = |index: usize| {
            rows.iter().map(|row| self.physical(self.typed(&row[index])?.expr, unit.schema_ref())).collect()
        };
        let columns: Arc<Vec<Vec<_>>> = Arc::new((0..columns.len()).map(column).collect::<Result<_>>()?);
        Ok(Rows::new(schema.clone(), move |_| {
            let (columns, schema, unit) = (columns.clone(), schema.clone(), unit.clone());
            let batch = move |()| {
                let value = |expr: &Computed| ScalarValue::try_from_array(&evaluate(expr, &unit)?, 0);
                let array = |exprs: &Vec<_>| {
                    ScalarValue::iter_to_array(exprs.iter().map(value).collect::<Result<Vec<_>, _>>()?)
                };
                batches::of(&schema, columns.iter().map(array).collect::<Result<_, _>>()?, count)
            };
            stream::iter((count > 0).then_some(())).map(batch).boxed()
        }))
    }

    /// Each condition sees only the rows that have passed those before it.
    /// The conditions, in the order in which they are to be tested.
    fn tests(&self, conditions: &[Term], schema: &SchemaRef) -> Result<Vec<terms::Computed>> {
        let test = |term| self.physical(short_circuit::lazy(self.typed(term)?.expr), schema);
        terms::cheapest_first(conditions.iter()).into_iter().map(test).collect()
    }

    fn filter(&self, input: Rows, conditions: &[Term]) -> Result<Rows> {
        let tests = self.tests(conditions, &input.schema)?;
        let filtered = input.clone().map(input.schema.clone(), move |batch| {
            tests.iter().try_fold(batch, |batch, test| match batch.num_rows() {
                0 => Ok(batch),
                _ => Ok(filter_record_batch(&batch, evaluate(test, &batch)?.as_boolean())?),
            })
        });
        Ok(Rows::new(input.schema, move |run| {
            filtered.run(run).try_filter(|batch| ready(batch.num_rows() > 0)).boxed()
        }))
    }

    fn sort(&mut self, input: &Node, keys: &[SortKey], fetch: Option<usize>) -> Result<Rows> {
        let key = |key: &SortKey| Ok((self.typed(&key.term)?.key(Purpose::Order)?.expr, options(key)));
        let (keys, input) = (keys.iter().map(key).collect::<Result<_>>()?, self.rows(input, false)?);
        let (keyed, order) = self.keyed(input, keys)?;
        Ok(keyed.sorted(order, fetch))
    }

    /// Makes columns of the keys that are none, and returns all as those columns.
    fn keyed(
        &self,
        input: Rows,
        keys: Vec<(datafusion::logical_expr::Expr, SortOptions)>,
    ) -> Result<(Rows, Vec<PhysicalSortExpr>)> {
        let (width, mut added, mut order) = (input.schema.fields().len(), Vec::new(), Vec::new());
        for (expr, options) in keys {
            let column = match expr.try_as_col() {
                Some(column) => Column::new_with_schema(&column.name, &input.schema).planned()?,
                None => {
                    added.push((format!("key {}", width + added.len()), expr));
                    Column::new(&added[added.len() - 1].0, width + added.len() - 1)
                }
            };
            order.push(PhysicalSortExpr::new(Arc::new(column), options));
        }
        Ok((self.extended(input, added)?, order))
    }
}

/// The input is dropped with its last row that is wanted, which stops its sources.
fn limit(input: Rows, offset: usize, count: usize) -> Rows {
    Rows::new(input.schema.clone(), move |run| {
        let start = ((count > 0).then(|| input.run(run)), offset, count);
        let slices = stream::try_unfold(start, |(input, mut skipped, wanted): (Option<Batches>, _, _)| async move {
            let Some(mut input) = input else { return Ok(None) };
            while let Some(batch) = input.try_next().await? {
                let skip = batch.num_rows().min(skipped);
                let taken = (batch.num_rows() - skip).min(wanted);
                skipped -= skip;
                if taken > 0 {
                    return Ok(Some((
                        batch.slice(skip, taken),
                        ((taken < wanted).then_some(input), 0, wanted - taken),
                    )));
                }
            }
            Ok(None)
        });
        slices.boxed()
    })
}
