//! Measures and cuts batches by their bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use fedgate_api::types::BatchBuilder;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};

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
pub fn paced(input: Batches, operator: impl FnOnce(Batches) -> Result<Batches>) -> Result<Batches> {
    const GROWTH: usize = 16;
    let stride = Arc::new(AtomicUsize::new(1));
    let current = stride.clone();
    let output = operator(sliced(input, move |_| current.load(Ordering::Relaxed)))?;
    let adjust = move |batch: &RecordBatch| {
        stride.store(rows_of_width(width(batch)).min(stride.load(Ordering::Relaxed) * GROWTH), Ordering::Relaxed);
    };
    Ok(output.inspect_ok(adjust).boxed())
}

/// Copies a slice of something much larger, all of which DataFusion would charge to each slice.
pub fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    if get_record_batch_memory_size(&batch) <= 2 * bytes(&batch).max(BatchBuilder::FULL_BYTES / 2) {
        return Ok(batch);
    }
    Ok(take_record_batch(&batch, &UInt32Array::from_iter_values(0..batch.num_rows() as u32))?)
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

/// Makes each stream wait until no other of them is being read.
pub fn in_turn(inputs: impl Iterator<Item = Batches>) -> impl Iterator<Item = Batches> {
    let turn = Arc::new(tokio::sync::Mutex::new(()));
    inputs.map(move |input| {
        let reading = turn.clone().lock_owned().map(|turn| input.inspect(move |_| _ = &turn));
        stream::once(reading).flatten().boxed()
    })
}
