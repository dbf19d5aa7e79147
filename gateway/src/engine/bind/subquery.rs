//! Subqueries in expressions.
//!
//! At the top of a WHERE clause, EXISTS and IN become semi and anti joins. Elsewhere their NULL differs from false,
//! which a join cannot tell, so they are computed from counts.

use std::sync::Arc;

use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{
    Expr, FetchType, JoinType, LogicalPlan, SkipType, exists, ident, lit, not_exists, scalar_subquery, when,
};
use fedgate_api::types::Type;
use fedgate_api::{Error, Result, SqlState};

use super::expr::outer_reference;
use super::{Binder, Field, Relation, refuse_if, step};
use crate::engine::Planned;
use crate::engine::ops::compare::unify_pair;
use crate::engine::ops::keys::Purpose;
use crate::engine::ops::{Derivation, Typed};
use crate::sql::ast;

/// A value and a subquery's only column, as keys of one type.
struct Membership {
    value: Typed,
    rows: LogicalPlan,
    member: Expr,
}

impl<'a> Binder<'a> {
    /// A condition of which only "true" matters.
    pub(super) fn filter(&mut self, condition: &'a ast::Expr) -> Result<Expr> {
        let (mut inner, mut inverted) = (condition, false);
        loop {
            match inner {
                ast::Expr::Nested(expr) => inner = expr,
                ast::Expr::UnaryOp { op: ast::UnaryOperator::Not, expr } => (inner, inverted) = (expr, !inverted),
                _ => break,
            }
        }
        match inner {
            ast::Expr::BinaryOp { op: op @ ast::BinaryOperator::And, .. } if !inverted => {
                self.chain(inner, op, Self::filter)
            }
            ast::Expr::Exists { subquery, negated } => {
                let rows = Arc::new(self.rows_that_exist(subquery)?);
                Ok(if *negated != inverted { not_exists(rows) } else { exists(rows) })
            }
            ast::Expr::InSubquery { expr, subquery, negated } => {
                let membership = self.membership(expr, subquery)?;
                let (value, matches) = (membership.value.expr.clone(), Arc::new(self.matches(membership)?));
                Ok(match *negated != inverted {
                    false => exists(matches),
                    true => not_exists(matches).and(!self.in_doubt(value, expr, subquery)?),
                })
            }
            _ => self.condition(condition),
        }
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query) -> Result<Typed> {
        let (plan, field) = self.single_column(query)?;
        check_correlation(&plan, true)?;
        self.subquery_names.insert(query, field.name);
        let collation = match &field.value.collation {
            Derivation::Explicit(collation) => Derivation::Column(collation.clone()),
            other => other.clone(),
        };
        Ok(Typed { collation, ..Typed::new(scalar_subquery(Arc::new(plan)), field.value.ty) })
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let rows = self.rows_that_exist(query)?;
        self.any_row(rows)
    }

    pub(super) fn in_subquery(&mut self, value: &'a ast::Expr, query: &'a ast::Query) -> Result<Expr> {
        let membership = self.membership(value, query)?;
        let (key, matches) = (membership.value.expr.clone(), self.matches(membership)?);
        let unknown = Typed::literal(None).coerce(Type::Bool, self.zone)?.expr;
        when(self.any_row(matches)?, lit(true))
            .when(self.in_doubt(key, value, query)?, unknown)
            .otherwise(lit(false))
            .planned()
    }

    /// What EXISTS tests: the subquery without its select list, or a LIMIT that leaves a row.
    fn rows_that_exist(&mut self, query: &'a ast::Query) -> Result<LogicalPlan> {
        let mut rows = self.query(query)?.plan;
        loop {
            let input = match &rows {
                LogicalPlan::Projection(projection) => &projection.input,
                LogicalPlan::Limit(limit) => {
                    match (limit.get_skip_type().planned()?, limit.get_fetch_type().planned()?) {
                        (SkipType::Literal(0), FetchType::Literal(Some(1..))) => &limit.input,
                        _ => break,
                    }
                }
                _ => break,
            };
            rows = LogicalPlan::clone(input);
        }
        check_correlation(&rows, false)?;
        step(rows, |plan| plan.project([lit(true).alias(self.unique("exists"))]))
    }

    fn single_column(&mut self, query: &'a ast::Query) -> Result<(LogicalPlan, Field)> {
        let Relation { plan, fields } = self.query(query)?;
        let [field] = fields
            .try_into()
            .map_err(|_| Error::new(SqlState::SYNTAX_ERROR, "subquery must return only one column"))?;
        Ok((plan, field))
    }

    fn membership(&mut self, value: &'a ast::Expr, query: &'a ast::Query) -> Result<Membership> {
        let (value, (rows, field)) = (self.repeatable(value)?, self.single_column(query)?);
        check_correlation(&rows, false)?;
        refuse_if(value.expr.contains_outer(), "IN of an outer query's column in a subquery")?;
        let [value, member] = unify_pair(value, field.value, self.zone)?;
        let Relation { plan, fields } =
            self.project(rows, vec![Field::new("member", member.key(Purpose::Equality)?)])?;
        Ok(Membership { value: value.key(Purpose::Equality)?, rows: plan, member: fields[0].value.expr.clone() })
    }

    fn matches(&mut self, membership: Membership) -> Result<LogicalPlan> {
        let value = outer_reference(&membership.value, &self.level().schema)?;
        step(membership.rows, |plan| plan.filter(membership.member.eq(value.expr)))
    }

    /// Whether a NULL on either side leaves open that the value is in the subquery.
    fn in_doubt(&mut self, key: Expr, value: &'a ast::Expr, query: &'a ast::Query) -> Result<Expr> {
        let (all, with_null) = (self.membership(value, query)?, self.membership(value, query)?);
        let nulls = step(with_null.rows, |plan| plan.filter(with_null.member.is_null()))?;
        Ok(key.is_null().and(self.any_row(all.rows)?).or(self.any_row(nulls)?))
    }

    fn any_row(&mut self, rows: LogicalPlan) -> Result<Expr> {
        let name = self.unique("count");
        let counted = step(rows, |plan| {
            plan.aggregate(Vec::<Expr>::new(), [count(lit(1_i64)).alias(&name)])?.project([ident(&name)])
        })?;
        Ok(scalar_subquery(Arc::new(counted)).gt(lit(0_i64)))
    }
}

/// DataFusion makes a join of a correlated subquery by lifting its filters to the top. It also does so past nodes where
/// that changes the answer, such as OFFSET and windows, so only the safe paths are let through. A scalar subquery may
/// end in one aggregate of all its rows. Returns whether the plan is correlated.
fn check_correlation(plan: &LogicalPlan, may_aggregate: bool) -> Result<bool> {
    let mut below = false;
    for input in plan.inputs() {
        below |= check_correlation(input, may_aggregate && matches!(plan, LogicalPlan::Projection(_)))?;
    }
    let here = plan.contains_outer_reference();
    let safe = match plan {
        LogicalPlan::Filter(_) => true,
        LogicalPlan::Projection(_) | LogicalPlan::Sort(_) => !here,
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => !here,
        LogicalPlan::Aggregate(aggregate) if may_aggregate && aggregate.group_expr.is_empty() => !here,
        _ => !here && !below,
    };
    refuse_if(!safe, "this form of correlated subquery").map(|()| here || below)
}
