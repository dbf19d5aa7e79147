//! Chooses which input of each join is held in memory, and which streams past it.
//!
//! The one that takes longer to read streams, so that a LIMIT can end it early. DataFusion's rule goes by the rows that
//! it expects to come out instead, and would read all of a huge table because it is joined with a small one first.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::functions_table::generate_series::GenericSeriesState;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs};

use super::scan::RemoteScan;

/// An input of unknown size counts as this many rows at least. One that is known to be larger would not fit in memory.
const UNKNOWN_ROWS: f64 = 10e6;
/// A filter is guessed to keep this share of its rows.
const KEPT: f64 = 0.2;

#[derive(Debug)]
pub struct JoinSides;

impl PhysicalOptimizerRule for JoinSides {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let rewritten = plan.transform_up(|node| {
            // DataFusion holds the left one. Between equals, the table that the query names first is mostly the larger.
            Ok(match node.children()[..] {
                [left, right] if can_swap(&node) && size(left).rank() >= size(right).rank() => {
                    Transformed::yes(swap(&node)?)
                }
                _ => Transformed::no(node),
            })
        });
        Ok(rewritten?.data)
    }

    fn name(&self) -> &str {
        "JoinSides"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// `None` for a node that is not one of the three kinds of join that plans have.
pub fn kind(node: &Arc<dyn ExecutionPlan>) -> Option<JoinType> {
    let hashed = node.downcast_ref::<HashJoinExec>().map(HashJoinExec::join_type);
    let looped = node.downcast_ref::<NestedLoopJoinExec>().map(NestedLoopJoinExec::join_type);
    hashed.or(looped).copied().or(node.is::<CrossJoinExec>().then_some(JoinType::Inner))
}

/// Whether one NULL on the right changes the whole result, as in NOT IN.
pub fn is_null_aware(node: &Arc<dyn ExecutionPlan>) -> bool {
    node.downcast_ref::<HashJoinExec>().is_some_and(|join| join.null_aware)
}

pub fn can_swap(node: &Arc<dyn ExecutionPlan>) -> bool {
    kind(node).is_some_and(|kind| kind.supports_swap()) && !is_null_aware(node)
}

/// A plan with the same columns and rows as the join, and its inputs exchanged.
pub fn swap(join: &Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    match (join.downcast_ref::<HashJoinExec>(), join.downcast_ref::<NestedLoopJoinExec>(), join.downcast_ref()) {
        (Some(hashed), ..) => hashed.swap_inputs(PartitionMode::CollectLeft),
        (_, Some(looped), _) => looped.swap_inputs(),
        (.., Some(crossed)) => CrossJoinExec::swap_inputs(crossed),
        _ => internal_err!("{} has no sides", join.name()),
    }
}

pub fn expected_rows(plan: &Arc<dyn ExecutionPlan>) -> f64 {
    size(plan).rank().0
}

#[derive(Clone, Copy)]
struct Size {
    rows: f64,
    known: bool,
}

impl Size {
    fn of(rows: Option<f64>) -> Self {
        Self { rows: rows.unwrap_or(UNKNOWN_ROWS), known: rows.is_some() }
    }

    fn filtered(self) -> Self {
        Self { rows: self.rows * KEPT, ..self }
    }

    fn at_most(self, limit: Option<usize>) -> Self {
        limit.map(|limit| limit as f64).filter(|limit| *limit < self.rows).map_or(self, |limit| Self::of(Some(limit)))
    }

    fn rank(self) -> (f64, f64) {
        (if self.known { self.rows } else { self.rows.max(UNKNOWN_ROWS) }, self.rows)
    }
}

fn size(plan: &Arc<dyn ExecutionPlan>) -> Size {
    if let Some(scan) = plan.downcast_ref::<RemoteScan>() {
        let table = Size::of(scan.table_rows.map(|rows| rows as f64));
        return if scan.query.filters.is_empty() { table } else { table.filtered() }.at_most(scan.query.limit);
    }
    if plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| aggregate.group_expr().is_empty()) {
        return Size::of(Some(1.0));
    }
    let combine = |a: Size, b: Size| Size {
        rows: if plan.is::<CrossJoinExec>() { a.rows * b.rows } else { a.rows.max(b.rows) },
        known: a.known && b.known,
    };
    let input = plan.children().into_iter().map(size).reduce(combine).unwrap_or_else(|| Size::of(own_rows(plan)));
    if plan.is::<FilterExec>() { input.filtered() } else { input }.at_most(plan.fetch())
}

/// Of a series, a list of values or a system view.
fn own_rows(plan: &Arc<dyn ExecutionPlan>) -> Option<f64> {
    if let Some(lazy) = plan.downcast_ref::<LazyMemoryExec>() {
        let generator = lazy.generators().first()?.read();
        let series = generator.as_any().downcast_ref::<GenericSeriesState<i64>>()?;
        return Some(((*series.end() as f64 - *series.start() as f64) / *series.step() as f64 + 1.0).max(0.0));
    }
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()?;
    statistics.num_rows.get_value().map(|rows| *rows as f64)
}
