//! From the binder's plan to one that runs.
//!
//! DataFusion's rules are admitted one by one, like functions, because several give wrong answers. In version 55:
//!
//! - the expression simplifier merges IN lists without regard to NULL, and turns a guarding CASE into AND;
//! - projection pushdown computes `10 / n` before the filter `n <> 0`;
//! - sort enforcement moves a sort below an OFFSET, and drops a subquery's order;
//! - pushing a limit past windows cuts the input of stacked ones short.
//!
//! `tests/cases/tables.sql` has a query for each.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{ColumnarValue, Join, LogicalPlan, Volatility, create_udf};
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::optimize_unions::OptimizeUnions;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::scalar_subquery_to_join::ScalarSubqueryToJoin;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionConfig;

use super::boundary::{Boundary, is_join};
use super::join_sides::JoinSides;
use super::{short_circuit, to_datafusion};
use crate::compute::checkpoint;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub fn session_state(environment: Arc<RuntimeEnv>) -> SessionState {
    // One partition keeps the order of a subquery's rows, on which PostgreSQL's users rely.
    let mut config = SessionConfig::new().with_target_partitions(1).with_create_default_catalog_and_schema(false);
    // The check fails on a mere difference in whether a CASE is thought nullable.
    config.options_mut().execution.skip_physical_aggregate_schema_check = true;
    // Every sort takes this much at its start, however small it is.
    config.options_mut().execution.sort_spill_reservation_bytes = 1 << 20;
    let rules: [Rule; _] = [
        Arc::new(OptimizeUnions::new()),
        Arc::new(DecorrelatePredicateSubquery::new()),
        Arc::new(ScalarSubqueryToJoin::new()),
        Arc::new(ExtractEquijoinPredicate::new()),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateCrossJoin::new()),
        Arc::new(EliminateLimit::new()),
        Arc::new(EliminateOuterJoin::new()),
        Arc::new(PushDownLimit::new()),
        Arc::new(PushDownFilter::new()),
        Arc::new(OptimizeProjections::new()),
    ];
    SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(environment)
        .with_analyzer_rules(Vec::new())
        .with_optimizer_rules(rules.into_iter().map(|rule| Arc::new(Interruptible(rule)) as Rule).collect())
        .with_physical_optimizer_rules(vec![
            Arc::new(JoinSides),
            Arc::new(MeetRequirements),
            Arc::new(CombinePartialFinalAggregate::new()),
            Arc::new(LimitPushdown::new()),
            Arc::new(SanityCheckPlan::new()),
        ])
        .build()
}

pub async fn physical_plan(state: &SessionState, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = interruptible(short_circuit::rewrite(state.optimize(plan)?)?)?;
    state.query_planner().create_physical_plan(&plan, state).await
}

/// A join on an inequality tests every pair of two batches without a pause, so its condition is a checkpoint.
fn interruptible(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::Join(Join { filter: Some(filter), .. }) = &mut node {
            let watched =
                |arguments: &[ColumnarValue]| checkpoint().map(|()| arguments[0].clone()).map_err(to_datafusion);
            let function = create_udf(
                "until_cancelled",
                vec![DataType::Boolean],
                DataType::Boolean,
                Volatility::Immutable,
                Arc::new(watched),
            );
            *filter = function.call(vec![std::mem::take(filter)]);
        }
        Ok(Transformed::yes(node))
    });
    Ok(rewritten?.data)
}

/// A rule with a checkpoint at each node.
#[derive(Debug)]
struct Interruptible(Rule);

impl OptimizerRule for Interruptible {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        checkpoint().map_err(to_datafusion)?;
        self.0.rewrite(plan, config)
    }
}

/// Puts a [`Boundary`] over each join and union, and a sort under each node that needs one. It never removes a sort.
#[derive(Debug)]
struct MeetRequirements;

impl PhysicalOptimizerRule for MeetRequirements {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let rewritten = plan.transform_up(|node| {
            let mut needs = node.required_input_ordering().into_iter();
            let node = node.map_children(|child| {
                Ok(match needs.next().flatten().map(|need| need.into_single()) {
                    Some(need) if !child.equivalence_properties().ordering_satisfy_requirement(need.clone())? => {
                        Transformed::yes(Arc::new(SortExec::new(need.into(), child)) as _)
                    }
                    _ => Transformed::no(child),
                })
            })?;
            let combines = is_join(&node.data) || node.data.output_partitioning().partition_count() != 1;
            Ok(if combines { Transformed::yes(Arc::new(Boundary::new(node.data)) as _) } else { node })
        });
        Ok(rewritten?.data)
    }

    fn name(&self) -> &str {
        "MeetRequirements"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
