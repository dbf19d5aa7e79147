//! Makes batches, and measures and cuts them by their bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::MemoryReservation;
use fedgate_api::types::BatchBuilder;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Of its own rows, though it may be a slice of something larger.
pub fn bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or_default()).sum()
}

/// The average bytes of a row.
pub fn width(batch: &RecordBatch) -> usize {
    bytes(batch) / batch.num_rows().max(1)
}

/// How many rows of that width make a full batch.
pub fn rows_of_width(width: usize) -> usize {
    (BatchBuilder::FULL_BYTES / width.max(1)).clamp(1, BatchBuilder::FULL_ROWS)
}

/// Cuts each batch into pieces. `rows` is asked for the size of each, with what is left of the batch.
pub fn sliced(input: Batches, rows: impl Fn(&RecordBatch) -> usize + Clone + Send + 'static) -> Batches {
    let pieces = move |mut rest: RecordBatch| {
        let rows = rows.clone();
        stream::iter(std::iter::from_fn(move || {
            let (left, taken) = (rest.num_rows(), rows(&rest).min(rest.num_rows()));
            let piece = rest.slice(0, taken);
            rest = rest.slice(taken, left - taken);
            (taken > 0).then_some(Ok(piece))
        }))
    };
    input.map_ok(pieces).try_flatten().boxed()
}

/// Cuts the batches that are far over full.
pub fn bounded(input: Batches) -> Batches {
    sliced(input, |batch| match bytes(batch) / BatchBuilder::FULL_BYTES {
        0 | 1 => batch.num_rows(),
        _ => rows_of_width(width(batch)),
    })
}

/// For an operator that makes one row of each, but of any width: it starts with one row, and takes more at a time for
/// as long as what comes out is not a full batch.
pub fn paced(input: Batches, operator: impl FnOnce(Batches) -> Batches) -> Batches {
    const GROWTH: usize = 16;
    let stride = Arc::new(AtomicUsize::new(1));
    let current = stride.clone();
    let output = operator(sliced(input, move |_| current.load(Ordering::Relaxed)));
    let adjust = move |batch: &RecordBatch| {
        stride.store(rows_of_width(width(batch)).min(stride.load(Ordering::Relaxed) * GROWTH), Ordering::Relaxed);
    };
    output.inspect_ok(adjust).boxed()
}

/// Copies a slice of something much larger, all of which DataFusion would charge to each slice.
pub fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    if get_record_batch_memory_size(&batch) <= 2 * bytes(&batch).max(BatchBuilder::FULL_BYTES / 2) {
        return Ok(batch);
    }
    taken(&batch, &UInt32Array::from_iter_values(0..batch.num_rows() as u32))
}

/// Reads at least one batch and `least` bytes ahead, if there are that many. Returns the greatest width among them.
pub async fn sample(mut input: Batches, least: usize) -> Result<(usize, Batches)> {
    let (mut ahead, mut read, mut widest) = (Vec::new(), 0, 0);
    while ahead.is_empty() || read < least {
        let Some(batch) = input.try_next().await? else { return Ok((widest, stream::iter(ahead).boxed())) };
        (read, widest) = (read + bytes(&batch).max(batch.num_rows()), widest.max(width(&batch)));
        ahead.push(Ok(batch));
    }
    Ok((widest, stream::iter(ahead).chain(input).boxed()))
}

/// The arrays under that schema. The count of rows holds even if there are none.
pub fn of(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// The batch's columns under the names of `schema`.
pub fn renamed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    of(schema, batch.columns().to_vec(), batch.num_rows())
}

/// One row of no columns.
pub fn unit() -> Result<RecordBatch> {
    of(&Arc::new(Schema::empty()), Vec::new(), 1)
}

pub fn taken(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    of(batch.schema_ref(), take_arrays(batch.columns(), rows, None)?, rows.len())
}

/// The batches that some work leads to. It starts at the first poll.
pub fn after(work: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    stream::once(work).try_flatten().boxed()
}

/// Reads up to about `most` rows into one batch, and charges for them.
pub async fn collect(
    mut input: Batches,
    schema: &SchemaRef,
    most: usize,
    memory: &MemoryReservation,
) -> Result<RecordBatch> {
    let (mut parts, mut rows, mut charged) = (Vec::new(), 0, 0);
    while rows < most
        && let Some(batch) = input.try_next().await?
    {
        // Twice, since the parts are then copied into one batch.
        memory.try_grow(2 * bytes(&batch))?;
        (rows, charged) = (rows + batch.num_rows(), charged + bytes(&batch));
        parts.push(compact(batch)?);
    }
    memory.shrink(charged);
    Ok(concat_batches(schema, &parts)?)
}

/// Cuts a batch into those of the usual number of rows.
pub fn pieces(all: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let (rows, most) = (all.num_rows(), fedgate_api::types::BatchBuilder::FULL_ROWS);
    (0..rows).step_by(most).map(move |start| all.slice(start, most.min(rows - start)))
}
