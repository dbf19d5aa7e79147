//! Runs a subquery for each row, over inputs that are kept. It remembers its answers for the outer values that recur.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, interleave};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::memory_pool::MemoryReservation;
use fedgate_api::types::BatchBuilder;
use fedgate_api::{Error, SqlState};
use futures::{StreamExt, TryStreamExt, stream};

use super::kept::Store;
use super::remote::Shipper;
use super::terms::{Cell, Computed, Identity, evaluate, identities};
use super::{Batches, Compiler, Rows, Run, batches};
use crate::compute::checkpoint;
use crate::engine::improve::MOST_KEYS;
use crate::engine::plan::{Apply, ApplyKind, Node};
use crate::engine::{Planned, to_datafusion};

/// The answers are forgotten when they take this much, counting as much again as the last for each.
const REMEMBERED_BYTES: usize = 4 << 20;
const ANSWER_BYTES: usize = 256;

struct Subquery {
    kind: ApplyKind,
    rows: Rows,
    guard: Option<Computed>,
    /// The outer columns that it reads, by their places in the outer rows.
    cells: Vec<(usize, Cell)>,
    /// Whether the same outer values give the same answer.
    repeatable: bool,
    /// What it keeps, if that has to be read before the outer rows take the connection.
    stores: Vec<Arc<Store>>,
    shipper: Shipper,
    /// One row of NULLs in the columns that it adds.
    nulls: RecordBatch,
    schema: SchemaRef,
}

struct Answers {
    subquery: Arc<Subquery>,
    run: Run,
    input: Batches,
    /// The outer rows that are still to do, last first, each with its values' identity or `None` if the guard fails.
    pending: Option<(RecordBatch, Vec<Option<Identity>>)>,
    known: HashMap<Identity, RecordBatch>,
    memory: MemoryReservation,
}

impl Compiler<'_, '_> {
    pub(super) fn apply(&mut self, node: &Node, apply: &Apply, limited: bool) -> fedgate_api::Result<Rows> {
        let (outer, inner) = (&node.inputs[0], &node.inputs[1]);
        let input = self.rows(outer, limited)?;
        let guard =
            apply.guard.as_ref().map(|guard| self.physical(self.typed(guard)?.expr, &input.schema)).transpose()?;
        let (scope, first_store, mut cells) = (self.outer.len(), self.kept.len(), Vec::new());
        for id in inner.outer.intersection(&outer.columns) {
            let cell = Cell::new(ScalarValue::Null.into());
            cells.push((input.position(*id)?, cell.clone()));
            self.outer.push((*id, cell));
        }
        let rows = self.rows(inner, !matches!(apply.kind, ApplyKind::Lateral { .. }))?;
        self.outer.truncate(scope);
        let (added, rows) = match apply.kind {
            ApplyKind::Exists(id) => (self.schema([&id]), rows),
            ApplyKind::Scalar(id, source) => (self.schema([&id]), rows.select([source], self.schema([&id]))?),
            ApplyKind::Lateral { .. } => (rows.schema.clone(), rows),
        };
        let shares_connection = !outer.servers.is_disjoint(&inner.servers);
        let nulls = added.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
        let subquery = Arc::new(Subquery {
            kind: apply.kind,
            rows,
            guard,
            repeatable: cells.is_empty() || !inner.varies(),
            cells,
            stores: self.kept[first_store..]
                .iter()
                .filter(|_| shares_connection)
                .map(|(_, store)| store.clone())
                .collect(),
            shipper: self.shipper(&apply.shipments, &input)?,
            nulls: batches::of(&added, nulls, 1).planned()?,
            schema: Arc::new(Schema::new([&input.schema.fields()[..], added.fields()].concat())),
        });
        Ok(Rows::new(subquery.schema.clone(), move |run| {
            let (subquery, run, schema, input) = (subquery.clone(), run.clone(), input.schema.clone(), input.run(run));
            batches::after(async move {
                let (input, memory) = (subquery.prepare(input, &schema, &run).await?, run.reservation("subquery"));
                let answers = Answers { subquery, run, input, pending: None, known: HashMap::new(), memory };
                Ok(stream::try_unfold(answers, |mut answers| async {
                    Ok(answers.next().await?.map(|batch| (batch, answers)))
                })
                .boxed())
            })
        }))
    }
}

impl Subquery {
    /// Sends the outer rows' keys if they are few. Returns all those rows.
    async fn prepare(&self, mut input: Batches, schema: &SchemaRef, run: &Run) -> Result<Batches> {
        let (mut ahead, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while !self.shipper.is_empty() && rows <= MOST_KEYS && bytes < 4 * REMEMBERED_BYTES {
            let Some(batch) = input.try_next().await? else {
                self.shipper.send(&concat_batches(schema, &ahead)?)?;
                return Ok(stream::iter(ahead).map(Ok).boxed());
            };
            (rows, bytes) = (rows + batch.num_rows(), bytes + batches::bytes(&batch));
            ahead.push(batch);
        }
        for store in &self.stores {
            drop(store.rows(run).await);
        }
        Ok(stream::iter(ahead).map(Ok).chain(input).boxed())
    }

    /// The values that one outer row gets: one row of them, unless it is lateral.
    async fn answer(
        &self,
        outer: &RecordBatch,
        row: usize,
        run: &Run,
        memory: &MemoryReservation,
    ) -> Result<RecordBatch> {
        for (position, cell) in &self.cells {
            *cell.lock() = ScalarValue::try_from_array(outer.column(*position), row)?;
        }
        let enough = match self.kind {
            ApplyKind::Exists(_) => 1,
            ApplyKind::Scalar(..) => 2,
            ApplyKind::Lateral { .. } => usize::MAX,
        };
        let found = batches::collect(self.rows.run(run), &self.rows.schema, enough, memory).await?;
        match (self.kind, found.num_rows()) {
            (ApplyKind::Exists(_), rows) => {
                batches::of(self.nulls.schema_ref(), vec![Arc::new(BooleanArray::from(vec![rows > 0]))], 1)
            }
            (ApplyKind::Scalar(..), 2..) => Err(to_datafusion(Error::new(
                SqlState::CARDINALITY_VIOLATION,
                "more than one row returned by a subquery used as an expression",
            ))),
            (ApplyKind::Scalar(..) | ApplyKind::Lateral { keeps: true }, 0) => Ok(self.nulls.clone()),
            _ => batches::taken(&found, &UInt32Array::from_iter_values(0..found.num_rows() as u32)),
        }
    }
}

impl Answers {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let subquery = self.subquery.clone();
        let (outer, mut todo) = match self.pending.take() {
            Some(pending) => pending,
            None => {
                let Some(outer) = self.input.try_next().await? else { return Ok(None) };
                let values: Vec<_> =
                    subquery.cells.iter().map(|(position, _)| outer.column(*position).clone()).collect();
                let wanted = subquery.guard.as_ref().map(|guard| evaluate(guard, &outer)).transpose()?;
                let passes = |row| wanted.iter().all(|wanted| wanted.is_valid(row) && wanted.as_boolean().value(row));
                let keys = identities(&values, outer.num_rows())?.into_iter().enumerate();
                let todo = keys.map(|(row, key)| passes(row).then_some(key)).rev().collect();
                (outer, todo)
            }
        };
        if self.memory.size() > REMEMBERED_BYTES && !subquery.cells.is_empty() {
            self.known.clear();
            self.memory.free();
        }
        // Each output row is an outer row, and a row of one of the answers.
        let (mut answers, mut origins, mut places) = (vec![subquery.nulls.clone()], Vec::new(), Vec::new());
        let (mut bytes, mut width, outer_width, mut latest) = (0, 0, batches::width(&outer), None);
        while origins.len() < BatchBuilder::FULL_ROWS
            && bytes < BatchBuilder::FULL_BYTES
            && let Some(key) = todo.pop()
        {
            let row = outer.num_rows() - todo.len() - 1;
            let Some(key) = key else {
                origins.push(row as u32);
                places.push((0, 0));
                continue;
            };
            if latest.as_ref() != Some(&key) || !subquery.repeatable {
                checkpoint().map_err(to_datafusion)?;
                let answer = match self.known.get(&key).filter(|_| subquery.repeatable) {
                    Some(answer) => answer.clone(),
                    None => {
                        let answer = match subquery.answer(&outer, row, &self.run, &self.memory).await {
                            // The rows before it may satisfy a LIMIT. If not, it fails again.
                            Err(_) if !origins.is_empty() && subquery.repeatable => {
                                todo.push(Some(key));
                                break;
                            }
                            answer => answer?,
                        };
                        self.memory.try_grow(key.len() + ANSWER_BYTES)?;
                        self.known.insert(key.clone(), answer.clone());
                        answer
                    }
                };
                (width, latest) = (batches::width(&answer), Some(key));
                answers.push(answer);
            }
            let (index, rows) = (answers.len() - 1, answers[answers.len() - 1].num_rows());
            origins.extend(std::iter::repeat_n(row as u32, rows));
            places.extend((0..rows).map(|place| (index, place)));
            bytes += rows * (outer_width + width);
        }
        let mut arrays = batches::taken(&outer, &UInt32Array::from(origins))?.columns().to_vec();
        for column in 0..subquery.nulls.num_columns() {
            arrays.push(interleave(&Vec::from_iter(answers.iter().map(|answer| &**answer.column(column))), &places)?);
        }
        self.pending = (!todo.is_empty()).then_some((outer, todo));
        batches::of(&subquery.schema, arrays, places.len()).map(Some)
    }
}
