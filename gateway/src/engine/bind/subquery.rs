//! Subqueries in expressions.
//!
//! At the top of a WHERE clause, EXISTS and IN become semi and anti joins. Elsewhere their NULL differs from false,
//! which a join cannot tell, so they are computed from counts.

use std::sync::Arc;

use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{Expr, LogicalPlan, exists, ident, lit, not_exists, scalar_subquery, when};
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
        match condition {
            ast::Expr::Nested(inner) => self.filter(inner),
            ast::Expr::BinaryOp { left, op: ast::BinaryOperator::And, right } => {
                Ok(self.filter(left)?.and(self.filter(right)?))
            }
            ast::Expr::Exists { subquery, negated } => {
                let rows = Arc::new(self.query(subquery)?.plan);
                Ok(if *negated { not_exists(rows) } else { exists(rows) })
            }
            ast::Expr::InSubquery { expr, subquery, negated } => {
                let membership = self.membership(expr, subquery)?;
                let (value, matches) = (membership.value.expr.clone(), Arc::new(self.matches(membership)?));
                Ok(match negated {
                    false => exists(matches),
                    true => not_exists(matches).and(!self.in_doubt(value, expr, subquery)?),
                })
            }
            _ => self.condition(condition),
        }
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query) -> Result<Typed> {
        let (plan, field) = self.single_column(query)?;
        let collation = match &field.value.collation {
            Derivation::Explicit(collation) => Derivation::Column(collation.clone()),
            other => other.clone(),
        };
        Ok(Typed { collation, ..Typed::new(scalar_subquery(Arc::new(plan)), field.value.ty) })
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let rows = self.query(query)?.plan;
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

    fn single_column(&mut self, query: &'a ast::Query) -> Result<(LogicalPlan, Field)> {
        let Relation { plan, fields } = self.query(query)?;
        let [field] = fields
            .try_into()
            .map_err(|_| Error::new(SqlState::SYNTAX_ERROR, "subquery must return only one column"))?;
        Ok((plan, field))
    }

    fn membership(&mut self, value: &'a ast::Expr, query: &'a ast::Query) -> Result<Membership> {
        let (value, (rows, field)) = (self.repeatable(value)?, self.single_column(query)?);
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
