//! Runs a join: holds its left input, and streams its right one.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::JoinType::{Full, Inner, Right, RightAnti, RightMark, RightSemi};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::GlobalLimitExec;
use futures::channel::oneshot;
use futures::future::{MaybeDone, maybe_done};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::Operator;
use super::batches::{self, Batches};
use super::feed::Feed;
use crate::engine::join_sides::{can_swap, expected_rows, is_null_aware, kind, swap};
use crate::engine::scan::{is_from_a_scan, scans_in};

/// The sides are exchanged when the left has this many rows more than twice those expected of the right.
const SURPRISE: f64 = 10_000.0;
const FIRST_ROUND: Duration = Duration::from_millis(20);
/// A round ends when rows come that are this many times as wide as its first.
const WIDENING: usize = 4;

pub async fn start(join: Operator, left: Batches, right: Batches, limited: bool) -> Result<Batches> {
    let (began, mut starting) = (Instant::now(), Box::pin(maybe_done(batches::sample(right, 0))));
    // The right input starts at once if that takes no connection from the left. The sources then work side by side, and
    // a failure of one does not wait for the other.
    let [left_scans, right_scans] = [0, 1].map(|side| scans_in(join.plan.children()[side]));
    let apart = !left_scans.keys().any(|server| right_scans.contains_key(server));
    let side_by_side = apart && !left_scans.is_empty() && !right_scans.is_empty();
    let left = tokio::select! {
        biased;
        left = hold(&join, left, apart) => left?,
        Some(error) = scan_failure(starting.as_mut()), if side_by_side => return Err(error),
    };
    let started = async move {
        starting.as_mut().await;
        starting.as_mut().take_output().expect("it has just finished").map(|(_, right)| right)
    };
    let right = stream::once(started).try_flatten().boxed();
    match left {
        Left::TooLarge(left) => exchanged(join, left, right, limited),
        Left::Held(held) if held.rows.num_rows() == 0 && needs_left_rows(&join.plan) => Ok(stream::empty().boxed()),
        Left::Held(held) => Ok(in_rounds(join, held, right, limited.then_some(began))),
    }
}

/// An error of the gateway's own is left until its rows are needed, which may be never.
async fn scan_failure<T>(mut work: Pin<&mut MaybeDone<impl Future<Output = Result<T>>>>) -> Option<DataFusionError> {
    work.as_mut().await;
    work.as_mut().output_mut()?.as_ref().err().filter(|error| is_from_a_scan(error))?;
    work.take_output()?.err()
}

enum Left {
    Held(Held),
    /// All of the input, of which only the start has been read.
    TooLarge(Batches),
}

struct Held {
    rows: RecordBatch,
    /// The greatest among its batches.
    width: usize,
    /// Until the join starts and accounts for the rows itself.
    memory: MemoryReservation,
}

/// Estimates can be missing or years old. So the choice of sides is taken back, once, if the left proves to be the
/// larger or not to fit. The sides must be `apart`: on one connection, all of the left would have to go to disk first.
async fn hold(join: &Operator, mut input: Batches, apart: bool) -> Result<Left> {
    let sides = join.plan.children();
    let may_swap = apart && can_swap(&join.plan) && !sides[0].is::<Feed>();
    let most = if may_swap { 2.0 * expected_rows(sides[1]) + SURPRISE } else { f64::INFINITY };
    let (mut parts, mut rows, mut width, memory) = (Vec::new(), 0, 0, join.reservation());
    while let Some(batch) = input.try_next().await? {
        // Twice, since the parts are then copied into one batch.
        let granted = memory.try_grow(2 * batches::bytes(&batch));
        (rows, width) = (rows + batch.num_rows(), width.max(batches::width(&batch)));
        parts.push(batches::compact(batch)?);
        if rows as f64 > most || (granted.is_err() && may_swap) {
            memory.shrink(memory.size() / 2);
            let release = stream::once(async move { drop(memory) }).filter_map(|()| async { None });
            return Ok(Left::TooLarge(stream::iter(parts).map(Ok).chain(release).chain(input).boxed()));
        }
        granted?;
    }
    let rows = concat_batches(&sides[0].schema(), &parts)?;
    memory.shrink(memory.size() / 2);
    Ok(Left::Held(Held { rows, width, memory }))
}

fn exchanged(join: Operator, left: Batches, right: Batches, limited: bool) -> Result<Batches> {
    let plan = Arc::new(GlobalLimitExec::new(swap(&join.fed(vec![left, right])?)?, 0, join.plan.fetch()));
    Ok(Operator { plan, task: join.task }.output(limited))
}

/// DataFusion's joins keep their rows back until they have a full batch, by count, or their input ends. That can be
/// long after a LIMIT could be satisfied, or gigabytes later if the rows grow wider. So the right input is ended early
/// in both cases, and a new join takes the rest. Under a LIMIT, for which the join `began` then, each round lasts as
/// long as all before it, so there are few.
fn in_rounds(join: Operator, held: Held, right: Batches, began: Option<Instant>) -> Batches {
    let Held { rows: left, width, memory } = held;
    let first = (async { Some(right) }.boxed(), Some(memory));
    let rounds = stream::try_unfold(first, move |(rest, memory)| {
        let (join, left) = (join.clone(), left.clone());
        async move {
            let Some(right) = rest.await else { return Ok(None) };
            let (right_width, mut right) = batches::sample(right, 0).await?;
            let (rows, (hand_back, rest)) = (batches::rows_of_width(width + right_width), oneshot::channel());
            if can_run_in_rounds(&join.plan) {
                let is_wider = move |batch: &_| batches::rows_of_width(width + batches::width(batch)) * WIDENING < rows;
                right = round(right, began, is_wider, hand_back);
            }
            drop(memory);
            let inputs = vec![stream::iter([Ok(left)]).boxed(), batches::sliced(right, move |_| rows)];
            let output = join.with_batch_rows(rows).start(inputs)?;
            Result::<_>::Ok(Some((output, (rest.map(Result::ok).boxed(), None))))
        }
    });
    rounds.try_flatten().boxed()
}

/// The batches of one round. If there may be more, the rest of `input` goes to `hand_back`.
fn round(
    input: Batches,
    began: Option<Instant>,
    is_wider: impl Fn(&RecordBatch) -> bool + Copy + Send + 'static,
    hand_back: oneshot::Sender<Batches>,
) -> Batches {
    // The clock starts when the join first reads, after it has built its table.
    let end = async move { sleep(began.map_or(Duration::MAX, |began| began.elapsed().max(FIRST_ROUND))).await }.boxed();
    let batches = stream::unfold((input, end, hand_back), move |(mut input, mut end, hand_back)| async move {
        let rest = tokio::select! {
            biased;
            () = &mut end => input,
            batch = input.next() => match batch? {
                Ok(wider) if is_wider(&wider) => stream::iter([Ok(wider)]).chain(input).boxed(),
                batch => return Some((batch, (input, end, hand_back))),
            },
        };
        hand_back.send(rest).ok().and(None)
    });
    batches.fuse().boxed()
}

fn needs_left_rows(join: &Arc<dyn ExecutionPlan>) -> bool {
    kind(join).is_some_and(|kind| !matches!(kind, Right | RightAnti | RightMark | Full))
}

/// Whether each row of the right input gives its rows regardless of the others. A limit would count anew in each round.
fn can_run_in_rounds(join: &Arc<dyn ExecutionPlan>) -> bool {
    let by_right_rows = matches!(kind(join), Some(Inner | Right | RightSemi | RightAnti | RightMark));
    by_right_rows && !is_null_aware(join) && join.fetch().is_none()
}
