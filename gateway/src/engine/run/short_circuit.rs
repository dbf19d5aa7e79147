//! Makes AND and OR stop early, as PostgreSQL's do.
//!
//! DataFusion evaluates both sides for a whole batch, so `WHERE n <> 0 AND 10 / n > 1` would divide by zero. CASE
//! evaluates a branch only for the rows that reach it.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Operator, lit};

const MAX_COPIED_NODES: usize = 100;

pub fn value(expr: Expr) -> Result<Expr> {
    let expr = expr.transform_up(|expr| Ok(Transformed::yes(lazy_branches(expr))))?.data;
    Ok(expr.transform_up(|expr| Ok(Transformed::yes(lazy_value(expr))))?.data)
}

fn lazy_branches(mut expr: Expr) -> Expr {
    if let Expr::Case(Case { expr: None, when_then_expr, .. }) = &mut expr {
        when_then_expr.iter_mut().for_each(|(condition, _)| **condition = lazy(std::mem::take(condition)));
    }
    expr
}

/// Where NULL and false differ, the left side is needed twice, so a large one stays as it is.
fn lazy_value(expr: Expr) -> Expr {
    match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right })
            if calls(right) > 0 && count(left, |_| true) <= MAX_COPIED_NODES =>
        {
            let (left, is_or) = (Expr::clone(left), *op == Operator::Or);
            let decided = if is_or { left } else { left.is_false() };
            Expr::Case(Case::new(None, vec![(Box::new(decided), Box::new(lit(is_or)))], Some(Box::new(expr))))
        }
        _ => expr,
    }
}

/// The result may be false where `condition` is NULL.
pub fn lazy(condition: Expr) -> Expr {
    let operator = match &condition {
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) if calls(&condition) > 0 => *op,
        _ => return condition,
    };
    let mut parts = split_binary_owned(condition, operator);
    let last = parts.pop().map(|part| Box::new(lazy(part)));
    let branch = |part| match operator {
        Operator::And => (Box::new(lazy(part).is_not_true()), Box::new(lit(false))),
        _ => (Box::new(lazy(part)), Box::new(lit(true))),
    };
    Expr::Case(Case::new(None, parts.into_iter().map(branch).collect(), last))
}

/// Only functions can fail.
fn calls(expr: &Expr) -> usize {
    count(expr, |part| matches!(part, Expr::ScalarFunction(_)))
}

pub fn count(expr: &Expr, counts: fn(&Expr) -> bool) -> usize {
    let mut count = 0;
    let _ = expr.apply(|part| {
        count += usize::from(counts(part));
        Ok(TreeNodeRecursion::Continue)
    });
    count
}
