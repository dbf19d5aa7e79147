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
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionConfig;
use fedgate_api::Scope;

use super::boundary::Boundary;
use super::{short_circuit, to_datafusion};

pub fn session_state() -> SessionState {
    // One partition keeps the order of a subquery's rows, on which PostgreSQL's users rely.
    let mut config = SessionConfig::new().with_target_partitions(1).with_create_default_catalog_and_schema(false);
    // The check fails on a mere difference in whether a CASE is thought nullable.
    config.options_mut().execution.skip_physical_aggregate_schema_check = true;
    let builder = SessionStateBuilder::new().with_config(config).with_optimizer_rules(vec![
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
    ]);
    builder
        .with_physical_optimizer_rules(vec![
            Arc::new(JoinSelection::new()),
            Arc::new(MeetRequirements),
            Arc::new(CombinePartialFinalAggregate::new()),
            Arc::new(LimitPushdown::new()),
            Arc::new(EnsureCooperative::new()),
            Arc::new(SanityCheckPlan::new()),
        ])
        .build()
}

pub async fn physical_plan(state: &SessionState, plan: &LogicalPlan, scope: &Scope) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = interruptible(short_circuit::rewrite(state.optimize(plan)?)?, scope)?;
    state.query_planner().create_physical_plan(&plan, state).await
}

/// A join on an inequality tests every pair of two batches without a pause, so its condition looks at the scope.
fn interruptible(plan: LogicalPlan, scope: &Scope) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::Join(Join { filter: Some(filter), .. }) = &mut node {
            let scope = scope.clone();
            let watched =
                move |arguments: &[ColumnarValue]| scope.check().map(|()| arguments[0].clone()).map_err(to_datafusion);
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
            let combines =
                node.data.name().ends_with("JoinExec") || node.data.output_partitioning().partition_count() != 1;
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
