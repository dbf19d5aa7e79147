//! Runs a remote statement, with the keys that joins above it have learnt.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, RecordBatch};
use arrow::compute::{partition, sort};
use datafusion::common::{DataFusionError, Result};
use fedgate_api::types::{ColumnReader, Value};
use fedgate_api::{KeySet, RemoteQuery};
use futures::{StreamExt, stream};

use super::terms::{Computed, evaluate};
use super::{Access, Compiler, Rows, batches};
use crate::engine::improve::MOST_KEYS;
use crate::engine::plan::{Remote, Shipment};
use crate::engine::to_datafusion;

/// Marks the errors of sources.
const SCANNING: &str = "scanning";
const KEYS_PER_STATEMENT: usize = 10_000;
const MOST_KEY_BYTES: usize = 16 << 20;
/// More rows are not searched for their few keys.
const MOST_ROWS: usize = 10 * MOST_KEYS;

impl Compiler<'_, '_> {
    pub(super) fn remote(&self, remote: &Remote) -> Rows {
        let (schema, remote) = (self.schema(&remote.columns), Arc::new(remote.clone()));
        Rows::new(schema.clone(), move |run| {
            let (begun, remote, schema) = (run.reads[&remote.server.id].clone(), remote.clone(), schema.clone());
            let own = remote.clone();
            let scan = move |access: &Access, query: RemoteQuery| {
                let (work, schema, mut since) = (own.work.clone(), schema.clone(), Instant::now());
                work.lock().runs += 1;
                work.lock().keys += query.keys.iter().map(|keys| keys.values.len() as u64).sum::<u64>();
                let mut rows = access.scan(&own, query);
                stream::poll_fn(move |context| {
                    let (next, mut work) = (std::task::ready!(rows.poll_next_unpin(context)), work.lock());
                    work.time += std::mem::replace(&mut since, Instant::now()).elapsed();
                    std::task::Poll::Ready(next.map(|batch| {
                        let batch = batch.map_err(|error| to_datafusion(error).context(SCANNING))?;
                        work.rows += batch.num_rows() as u64;
                        work.bytes += batches::bytes(&batch) as u64;
                        batches::renamed(&batch, &schema)
                    }))
                })
            };
            // Started at the first poll, so scans that share a connection queue in the order in which the plan needs
            // them.
            batches::after(async move {
                let access = begun.await.map_err(to_datafusion)?;
                Ok(stream::iter(statements(&remote, access.in_batches))
                    .flat_map(move |query| scan(&access, query))
                    .boxed())
            })
        })
    }

    pub(super) fn shipper(&self, shipments: &[Shipment], held: &Rows) -> fedgate_api::Result<Shipper> {
        let compile = |own: &Shipment| Ok((self.physical(self.typed(&own.term)?.expr, &held.schema)?, own.clone()));
        shipments.iter().map(compile).collect::<fedgate_api::Result<_>>().map(Shipper)
    }
}

/// One for each batch of keys, and none if there is no key to look for.
fn statements(remote: &Remote, in_batches: bool) -> Vec<RemoteQuery> {
    let (mut query, mut batched) = (RemoteQuery { keys: Vec::new(), ..remote.query.clone() }, None);
    for (wanted, KeySet { term, .. }) in remote.wanted.iter().zip(&remote.query.keys) {
        let Some(keys) = wanted.keys.lock().clone() else { continue };
        let fits = |key: &&Value| !matches!(key, Value::Int(number) if term.ty.is_integer() && term.ty.integer((*number).into()).is_err());
        let keys = KeySet { term: term.clone(), values: keys.iter().filter(fits).cloned().collect() };
        match keys.values.len() {
            0 => return Vec::new(),
            count if count > KEYS_PER_STATEMENT && in_batches && wanted.in_batches && batched.is_none() => {
                batched = Some(keys)
            }
            _ => query.keys.push(keys),
        }
    }
    let Some(KeySet { term, values }) = batched else { return vec![query] };
    let with = |values: &[Value<'static>]| {
        let keys = [&query.keys[..], &[KeySet { term: term.clone(), values: values.to_vec() }]].concat();
        RemoteQuery { keys, ..query.clone() }
    };
    values.chunks(KEYS_PER_STATEMENT).map(with).collect()
}

pub struct Shipper(Vec<(Computed, Shipment)>);

impl Shipper {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_likely(&self) -> bool {
        self.0.iter().any(|(_, shipment)| shipment.is_likely)
    }

    /// For a join that starts again.
    pub fn forget(&self) {
        self.0.iter().for_each(|(_, shipment)| *shipment.keys.lock() = None);
    }

    /// Makes the keys of all the held rows known. Returns whether there were few enough.
    pub fn send(&self, held: &RecordBatch) -> Result<bool> {
        let mut sent = false;
        for (term, Shipment { keys, most, .. }) in self.0.iter().filter(|_| held.num_rows() <= MOST_ROWS) {
            let sorted = sort(&evaluate(term, held)?, None)?;
            let (runs, values) =
                (partition(std::slice::from_ref(&sorted))?, ColumnReader::new(&sorted).map_err(to_datafusion)?);
            let distinct =
                runs.ranges().into_iter().map(|run| values.get(run.start)).filter(|value| *value != Value::Null);
            let bytes = sorted.get_buffer_memory_size() / sorted.len().max(1) * runs.len();
            if runs.len() <= most + usize::from(sorted.null_count() > 0) && bytes <= MOST_KEY_BYTES {
                *keys.lock() = Some(distinct.map(Value::into_owned).collect());
                sent = true;
            }
        }
        Ok(sent)
    }
}

/// Whether it comes from a source, as opposed to a computation in the gateway.
pub fn is_from_a_scan(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::Context(mark, _) if mark == SCANNING)
}
