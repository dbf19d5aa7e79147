//! Rows that are read once and kept, and the look-up of those that match an outer row.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use super::terms::{Computed, Identity, evaluate_all, identities};
use super::{Compiler, Rows, Run, batches};
use crate::engine::Planned;
use crate::engine::ops::compare::equality_keys;
use crate::engine::plan::{Node, Term};

/// About what an entry of an index takes beside its key.
const ENTRY_BYTES: usize = 64;

pub struct Store {
    input: Rows,
    /// An error is kept too, and raised only if the rows are ever asked for.
    rows: OnceCell<Result<(RecordBatch, MemoryReservation), Arc<DataFusionError>>>,
}

impl Store {
    pub async fn rows(&self, run: &Run) -> Result<&RecordBatch> {
        let read = || async {
            let memory = run.reservation("kept rows");
            let rows = batches::collect(self.input.run(run), &self.input.schema, usize::MAX, &memory).await;
            rows.map(|rows| (rows, memory)).map_err(Arc::new)
        };
        self.rows.get_or_init(read).await.as_ref().map(|(rows, _)| rows).map_err(DataFusionError::from)
    }
}

struct Index {
    own: Vec<Computed>,
    outer: Vec<Computed>,
    rows: OnceCell<(HashMap<Identity, Vec<u32>>, MemoryReservation)>,
}

impl Index {
    async fn matches(&self, all: &RecordBatch, run: &Run) -> Result<RecordBatch> {
        let build = || async {
            let (mut rows, memory) = (HashMap::<_, Vec<_>>::new(), run.reservation("index"));
            for (row, key) in identities(&evaluate_all(&self.own, all)?, all.num_rows())?.into_iter().enumerate() {
                rows.entry(key).or_default().push(row as u32);
            }
            memory.try_grow(rows.keys().map(|key| key.len() + ENTRY_BYTES).sum())?;
            Result::<_>::Ok((rows, memory))
        };
        let ((rows, _), wanted) =
            (self.rows.get_or_try_init(build).await?, evaluate_all(&self.outer, &batches::unit()?)?);
        let found = rows.get(&identities(&wanted, 1)?[0]).filter(|_| wanted.iter().all(|key| key.null_count() == 0));
        batches::taken(all, &UInt32Array::from(found.cloned().unwrap_or_default()))
    }
}

impl Compiler<'_, '_> {
    pub(super) fn kept(&mut self, node: &Node, name: usize, lookup: &[[Term; 2]]) -> fedgate_api::Result<Rows> {
        let (input, known) = (self.branch(node, 0, false)?, self.kept.iter().find(|(own, _)| *own == name));
        let schema = input.schema.clone();
        let store = known.map_or_else(|| Arc::new(Store { input, rows: OnceCell::new() }), |(_, store)| store.clone());
        self.kept.push((name, store.clone()));
        let mut index = Index { own: Vec::new(), outer: Vec::new(), rows: OnceCell::new() };
        for [own, outer] in lookup {
            let mut keys =
                equality_keys(vec![self.typed(own)?, self.typed(outer)?], &self.planner.context.settings.zone)?;
            index.own.push(self.physical(keys.remove(0), &schema)?);
            index.outer.push(self.physical(keys.remove(0), batches::unit().planned()?.schema_ref())?);
        }
        let index = Arc::new(index);
        Ok(Rows::new(schema.clone(), move |run| {
            let (store, index, schema, run) = (store.clone(), index.clone(), schema.clone(), run.clone());
            let found = async move {
                let all = batches::renamed(store.rows(&run).await?, &schema)?;
                if index.own.is_empty() || all.num_rows() == 0 { Ok(all) } else { index.matches(&all, &run).await }
            };
            batches::sliced(stream::once(found).boxed(), |batch| batches::rows_of_width(batches::width(batch)))
        }))
    }
}
