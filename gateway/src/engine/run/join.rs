//! Runs a join: holds its left input, and streams its right one.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::JoinType::{self, Full, Inner, Right, RightAnti, RightMark, RightSemi};
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use futures::channel::oneshot;
use futures::future::maybe_done;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::Operator;
use super::batches::{self, Batches};
use crate::engine::scan::{is_from_a_scan, scans_in};

const FIRST_ROUND: Duration = Duration::from_millis(20);

pub async fn start(join: Operator, left: Batches, right: Batches, limited: bool) -> Result<Batches> {
    let (began, mut sampling) = (Instant::now(), pin!(maybe_done(batches::sample(right, 0))));
    // The right input starts at once if that takes no connection from the left. The sources then work side by side, and
    // a failure of one does not wait for the other. An error of the gateway's own waits until its rows are needed.
    let right_failure = async {
        sampling.as_mut().await;
        sampling.as_mut().output_mut()?.as_ref().err().filter(|error| is_from_a_scan(error))?;
        sampling.as_mut().take_output()?.err()
    };
    let Held { rows: held, width, memory } = tokio::select! {
        biased;
        held = hold(&join, left) => held?,
        Some(error) = right_failure, if reads_different_servers(&join.plan) => return Err(error),
    };
    // These kinds of join give nothing when the left input is empty.
    if held.num_rows() == 0 && !matches!(kind(&join.plan), Right | RightAnti | RightMark | Full) {
        return Ok(stream::empty().boxed());
    }
    sampling.as_mut().await;
    let (right_width, right) = sampling.take_output().expect("it has just finished")?;
    drop(memory);
    let rows = batches::rows_of_width(width + right_width);
    let (join, right) = (join.with_batch_rows(rows), batches::sliced(right, move |_| rows));
    if limited && can_run_in_rounds(&join.plan) {
        return Ok(in_rounds(join, held, right, began));
    }
    join.start(vec![stream::iter([Ok(held)]).boxed(), right])
}

struct Held {
    rows: RecordBatch,
    /// The greatest among its batches.
    width: usize,
    /// Until the join starts and accounts for the rows itself.
    memory: MemoryReservation,
}

async fn hold(join: &Operator, mut input: Batches) -> Result<Held> {
    let (mut parts, mut width, memory) = (Vec::new(), 0, join.reservation());
    while let Some(batch) = input.try_next().await? {
        // Twice, since the parts are then copied into one batch.
        memory.try_grow(2 * batches::bytes(&batch))?;
        width = width.max(batches::width(&batch));
        parts.push(batches::compact(batch)?);
    }
    let rows = concat_batches(&join.plan.children()[0].schema(), &parts)?;
    memory.shrink(memory.size() / 2);
    Ok(Held { rows, width, memory })
}

fn reads_different_servers(join: &Arc<dyn ExecutionPlan>) -> bool {
    let [left, right] = [0, 1].map(|side| scans_in(join.children()[side]));
    !left.is_empty() && !right.is_empty() && !left.keys().any(|server| right.contains_key(server))
}

fn kind(join: &Arc<dyn ExecutionPlan>) -> JoinType {
    let hashed = join.downcast_ref::<HashJoinExec>().map(HashJoinExec::join_type);
    let kind = hashed.or(join.downcast_ref::<NestedLoopJoinExec>().map(NestedLoopJoinExec::join_type));
    kind.copied().unwrap_or(if join.is::<CrossJoinExec>() { Inner } else { Full })
}

/// Whether each row of the right input gives its rows regardless of the others. A join with a limit of its own needs no
/// help to end early.
fn can_run_in_rounds(join: &Arc<dyn ExecutionPlan>) -> bool {
    let null_aware = join.downcast_ref::<HashJoinExec>().is_some_and(|join| join.null_aware);
    !null_aware && join.fetch().is_none() && matches!(kind(join), Inner | Right | RightSemi | RightAnti | RightMark)
}

/// DataFusion's joins keep their rows back until they have a full batch or their input ends, which may be long after a
/// LIMIT above could be satisfied. So the input is ended now and then, and a new join takes the rest. Each round lasts
/// as long as all before it, so there are few.
fn in_rounds(join: Operator, held: RecordBatch, right: Batches, began: Instant) -> Batches {
    let rounds = stream::try_unfold(async { Some(right) }.boxed(), move |rest| {
        let (join, held) = (join.clone(), held.clone());
        async move {
            let Some(right) = rest.await else { return Ok(None) };
            let (hand_back, rest) = oneshot::channel();
            let round = stream::once(async move { until(right, began.elapsed().max(FIRST_ROUND), hand_back) });
            let output = join.start(vec![stream::iter([Ok(held)]).boxed(), round.flatten().boxed()])?;
            Result::<_>::Ok(Some((output, rest.map(Result::ok).boxed())))
        }
    });
    rounds.try_flatten().boxed()
}

/// The batches that come within `time`. If there may be more, `input` goes to `hand_back`.
fn until(input: Batches, time: Duration, hand_back: oneshot::Sender<Batches>) -> Batches {
    let end = Box::pin(tokio::time::sleep(time));
    let batches = stream::unfold((input, end, hand_back), |(mut input, mut end, hand_back)| async move {
        tokio::select! {
            biased;
            () = &mut end => hand_back.send(input).ok().and(None),
            batch = input.next() => Some((batch?, (input, end, hand_back))),
        }
    });
    batches.fuse().boxed()
}
