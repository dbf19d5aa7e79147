//! Runs a join: holds one input, and streams the other past it.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::JoinType::{Full, Inner, Right, RightAnti, RightMark, RightSemi};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use futures::channel::oneshot;
use futures::future::{MaybeDone, maybe_done};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::batches::{self, Batches};
use super::matcher::Matcher;
use super::remote::{Shipper, is_from_a_scan};
use super::{Compiler, Rows, Run};
use crate::engine::plan::{self, Node, Size};

/// The sides are exchanged when the held one has this many rows more than twice those expected of either.
const SURPRISE: f64 = 10_000.0;
const WAIT_FOR_KEYS: Duration = Duration::from_secs(2);
const FIRST_ROUND: Duration = Duration::from_millis(20);
/// A round ends when rows come that are this many times as wide as its first.
const WIDENING: usize = 4;

struct Join {
    matcher: Matcher,
    sizes: [Size; 2],
    held: usize,
    shippers: [Shipper; 2],
    /// Whether its inputs share no connection, and whether both have one.
    apart: bool,
    remote: bool,
    limited: bool,
}

impl Compiler<'_, '_> {
    pub(super) fn join(&mut self, node: &Node, join: &plan::Join, limited: bool) -> fedgate_api::Result<Rows> {
        let [first, second] = [0, 1].map(|side| &node.inputs[side]);
        let inputs = [self.rows(first, limited && join.held != 0)?, self.rows(second, limited && join.held != 1)?];
        let matcher = self.matcher(node, join, inputs)?;
        let shipper = |side: usize| self.shipper(&join.shipments[side], &matcher.inputs[side]);
        let join = Arc::new(Join {
            sizes: [first.size, second.size],
            held: join.held,
            shippers: [shipper(0)?, shipper(1)?],
            apart: first.servers.is_disjoint(&second.servers),
            remote: !first.servers.is_empty() && !second.servers.is_empty(),
            limited,
            matcher,
        });
        Ok(Rows::new(join.matcher.schema.clone(), move |run| batches::after(start(join.clone(), run.clone()))))
    }
}

async fn start(join: Arc<Join>, run: Run) -> Result<Batches> {
    join.shippers.iter().for_each(Shipper::forget);
    let (began, side, inputs) = (Instant::now(), join.held, &join.matcher.inputs);
    let mut starting = Box::pin(maybe_done(batches::sample(inputs[1 - side].run(&run), 0)));
    // The other input starts early if that takes no connection from the held one. The sources then work side by side,
    // and a failure of one does not wait for the other. But keys are worth a wait, the more so if estimates promise
    // few.
    let (early, mut has_started) = (join.apart && join.remote, false);
    let starting_early = async {
        if join.shippers[side].is_likely() {
            sleep(if join.sizes.iter().any(|size| size.known) { WAIT_FOR_KEYS } else { WAIT_FOR_KEYS / 10 }).await;
        }
        has_started = true;
        scan_failure(starting.as_mut()).await
    };
    let holding = tokio::select! {
        biased;
        holding = hold(&join, side, inputs[side].run(&run), join.apart, &run) => holding?,
        Some(error) = starting_early, if early => return Err(error),
    };
    let started = batches::after(async move {
        starting.as_mut().await;
        starting.as_mut().take_output().expect("it has just finished").map(|(_, streamed)| streamed)
    });
    let (side, held, streamed) = match holding {
        // An input that has started without its keys starts again.
        Ok(held) if join.shippers[side].send(&held.rows)? && has_started => (side, held, inputs[1 - side].run(&run)),
        Ok(held) => (side, held, started),
        Err(too_large) => match hold(&join, 1 - side, started, false, &run).await? {
            Ok(held) if join.shippers[1 - side].send(&held.rows)? => (1 - side, held, inputs[side].run(&run)),
            Ok(held) => (1 - side, held, too_large),
            Err(_) => return Err(DataFusionError::Internal("a join changed sides twice".to_owned())),
        },
    };
    if held.rows.num_rows() == 0 && !matches!(join.matcher.kind(side), Right | RightAnti | RightMark | Full) {
        return Ok(stream::empty().boxed());
    }
    let began = join.limited.then_some(began);
    Ok(in_rounds(join, side, held, streamed, run, began))
}

/// An error of the gateway's own is left until its rows are needed, which may be never.
async fn scan_failure<T>(mut work: Pin<&mut MaybeDone<impl Future<Output = Result<T>>>>) -> Option<DataFusionError> {
    work.as_mut().await;
    work.as_mut().output_mut()?.as_ref().err().filter(|error| is_from_a_scan(error))?;
    work.take_output()?.err()
}

struct Held {
    rows: RecordBatch,
    /// The greatest among its batches.
    width: usize,
    /// Until the join starts and accounts for the rows itself.
    memory: MemoryReservation,
}

/// Estimates can be missing or years old. So the choice of sides is taken back, if it `may_swap`, when the input proves
/// to be the larger or not to fit; all its rows are then given back. On one connection they would have to go to disk
/// first.
async fn hold(
    join: &Join,
    side: usize,
    mut input: Batches,
    may_swap: bool,
    run: &Run,
) -> Result<Result<Held, Batches>> {
    let (own, other) = (join.sizes[side], join.sizes[1 - side]);
    let expected = if own.known { other.rows.max(own.rows) } else { other.rows };
    let most = if may_swap && other.known { 2.0 * expected + SURPRISE } else { f64::INFINITY };
    let (mut parts, mut rows, mut width, memory) = (Vec::new(), 0, 0, run.reservation("join"));
    while let Some(batch) = input.try_next().await? {
        // Twice, since the parts are then copied into one batch.
        let granted = memory.try_grow(2 * batches::bytes(&batch));
        (rows, width) = (rows + batch.num_rows(), width.max(batches::width(&batch)));
        parts.push(batches::compact(batch)?);
        if rows as f64 > most || (granted.is_err() && may_swap) {
            memory.shrink(memory.size() / 2);
            let release = stream::once(async move { drop(memory) }).filter_map(|()| async { None });
            return Ok(Err(stream::iter(parts).map(Ok).chain(release).chain(input).boxed()));
        }
        granted?;
    }
    let rows = concat_batches(&join.matcher.inputs[side].schema, &parts)?;
    memory.shrink(memory.size() / 2);
    Ok(Ok(Held { rows, width, memory }))
}

/// DataFusion's joins keep their rows back until they have a full batch, by count, or their input ends. That can be
/// long after a LIMIT could be satisfied, or gigabytes later if the rows grow wider. So the streamed input is ended
/// early in both cases, and a new join takes the rest. Under a LIMIT, for which the join `began` then, each round lasts
/// as long as all before it, so there are few.
fn in_rounds(join: Arc<Join>, side: usize, held: Held, streamed: Batches, run: Run, began: Option<Instant>) -> Batches {
    let Held { rows: held, width, memory } = held;
    let first = (async { Some(streamed) }.boxed(), Some(memory));
    let rounds = stream::try_unfold(first, move |(rest, memory)| {
        let (join, held, run) = (join.clone(), held.clone(), run.clone());
        async move {
            let Some(streamed) = rest.await else { return Ok(None) };
            let (streamed_width, mut streamed) = batches::sample(streamed, 0).await?;
            let (rows, (hand_back, rest)) = (batches::rows_of_width(width + streamed_width), oneshot::channel());
            // Only where each streamed row gives its rows regardless of the others.
            if matches!(join.matcher.kind(side), Inner | Right | RightSemi | RightAnti | RightMark) {
                let is_wider = move |batch: &_| batches::rows_of_width(width + batches::width(batch)) * WIDENING < rows;
                streamed = round(streamed, began, is_wider, hand_back);
            }
            drop(memory);
            let operator = join.matcher.operator(side, held, batches::sliced(streamed, move |_| rows))?;
            let output = run.start(&*operator, rows)?.map(move |batch| batches::renamed(&batch?, &join.matcher.schema));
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
