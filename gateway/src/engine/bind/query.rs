//! The outer clauses of a query: WITH, set operations, VALUES, ORDER BY and LIMIT.

use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::expr_fn::{bool_and, bool_or};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, SortExpr, ident, lit};
use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Result, SqlState};

use super::{Binder, Field, Relation, refuse_if, step};
use crate::engine::ops::cast::{Coercion, common_type};
use crate::engine::ops::keys::Purpose;
use crate::engine::ops::{Derivation, Typed};
use crate::engine::{Planned, refusal};
use crate::sql::ast::{self, LimitClause, OrderByExpr, OrderByKind, SetExpr, SetOperator, SetQuantifier};
use crate::sql::fold;

impl<'a> Binder<'a> {
    /// The plan's columns are exactly the fields, in order, and their types are settled.
    pub(super) fn query(&mut self, query: &'a ast::Query) -> Result<Relation> {
        let mut relation = self.open_query(query)?;
        relation.fields.iter_mut().for_each(|field| field.value.untyped = None);
        Ok(relation)
    }

    fn open_query(&mut self, query: &'a ast::Query) -> Result<Relation> {
        self.count_select()?;
        let foreign = query.for_clause.is_some() || query.settings.is_some() || query.format_clause.is_some();
        refuse_if(foreign || !query.pipe_operators.is_empty(), "this clause")?;
        let outer_with = self.with.len();
        if let Some(with) = &query.with {
            refuse_if(with.recursive, "WITH RECURSIVE")?;
            self.with.extend(with.cte_tables.iter().map(|cte| (cte, self.levels.len())));
        }
        let order_by = match query.order_by.as_ref().map(|order_by| &order_by.kind) {
            None => &[][..],
            Some(OrderByKind::Expressions(items)) => items,
            Some(OrderByKind::All(_)) => return Err(refusal("ORDER BY ALL")),
        };
        let (relation, width, sorted) = match &*query.body {
            SetExpr::Select(select) => self.select(select, order_by)?,
            body => {
                let relation = self.set_expr(body)?;
                let by_output = |item: &OrderByExpr| {
                    output_position(&item.expr, &relation.fields, "ORDER BY")?
                        .ok_or_else(|| refusal("ORDER BY of an expression after a set operation or VALUES"))
                };
                let (width, sorted) = (relation.fields.len(), order_by.iter().map(by_output).collect::<Result<_>>()?);
                (relation, width, sorted)
            }
        };
        let Relation { mut plan, mut fields } = relation;
        if !order_by.is_empty() {
            let keys = order_by.iter().zip(sorted).map(|(item, index)| sort_key(&fields[index].value, item));
            let keys: Vec<_> = keys.collect::<Result<_>>()?;
            plan = step(plan, |plan| plan.sort(keys))?;
        }
        if let (skip, fetch) = self.limits(query)?
            && (skip > 0 || fetch.is_some())
        {
            plan = step(plan, |plan| plan.limit(skip, fetch))?;
        }
        self.with.truncate(outer_with);
        fields.truncate(width);
        let plan = step(plan, |plan| plan.project(fields.iter().map(|field| field.value.expr.clone())))?;
        Ok(Relation { plan, fields })
    }

    fn limits(&mut self, query: &'a ast::Query) -> Result<(usize, Option<usize>)> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(_) => return Err(refusal("this form of LIMIT")),
        };
        let mut count = |expr: Option<&'a ast::Expr>, clause, state| {
            let Some(expr) = expr else { return Ok(None) };
            match self.standalone(expr)?.cast(Type::Int8, Coercion::Assignment, self.zone)?.value() {
                Some(Value::Null) => Ok(None),
                Some(Value::Int(count @ 0..)) => Ok(Some(count as usize)),
                Some(_) => Err(Error::new(state, format!("{clause} must not be negative"))),
                None => Err(refusal(format_args!("a {clause} that is not a constant"))),
            }
        };
        let fetch = match &query.fetch {
            Some(fetch) if fetch.with_ties || fetch.percent || limit.is_some() => {
                return Err(refusal("this form of FETCH"));
            }
            Some(ast::Fetch { quantity: None, .. }) => Some(1),
            Some(fetch) => count(fetch.quantity.as_ref(), "LIMIT", SqlState::INVALID_LIMIT)?,
            None => count(limit, "LIMIT", SqlState::INVALID_LIMIT)?,
        };
        Ok((count(offset, "OFFSET", SqlState::INVALID_OFFSET)?.unwrap_or(0), fetch))
    }

    fn set_expr(&mut self, body: &'a SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.count_select().and_then(|()| Ok(self.select(select, &[])?.0)),
            SetExpr::Query(query) => self.open_query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let all = *set_quantifier == SetQuantifier::All;
                let known = matches!(set_quantifier, SetQuantifier::None | SetQuantifier::Distinct)
                    || (all && *op == SetOperator::Union);
                refuse_if(!known || *op == SetOperator::Minus, &format!("{op} {set_quantifier}"))?;
                let (left, right) = (self.set_expr(left)?, self.set_expr(right)?);
                self.set_operation(left, *op, all, right)
            }
            _ => Err(refusal("this kind of query")),
        }
    }

    /// INTERSECT and EXCEPT group the rows of both sides, and keep the groups that have rows from the right sides.
    fn set_operation(&mut self, left: Relation, operator: SetOperator, all: bool, right: Relation) -> Result<Relation> {
        if left.fields.len() != right.fields.len() {
            let message = format!("each {operator} query must have the same number of columns");
            return Err(Error::new(SqlState::SYNTAX_ERROR, message));
        }
        let (mut left_fields, mut right_fields) = (Vec::new(), Vec::new());
        for (a, b) in left.fields.into_iter().zip(right.fields) {
            let ty = common_type(&operator.to_string(), [&a.value, &b.value])?;
            let collation = Derivation::of([&a.value, &b.value]);
            left_fields.push(Field::new(&a.name, Typed { collation, ..a.value.coerce(ty, self.zone)? }));
            right_fields.push(Field::new(a.name, b.value.coerce(ty, self.zone)?));
        }
        if operator != SetOperator::Union {
            left_fields.push(Field::new("is_left", Typed::boolean(lit(true))));
            right_fields.push(Field::new("is_left", Typed::boolean(lit(false))));
        }
        let (left, right) = (self.project(left.plan, left_fields)?, self.project(right.plan, right_fields)?);
        let mut both = Relation { plan: step(left.plan, |plan| plan.union(right.plan))?, fields: left.fields };
        if all {
            return Ok(both);
        }
        let Some(side) = both.fields.pop_if(|_| operator != SetOperator::Union) else {
            return self.distinct(both, Vec::new());
        };
        let (only_left, any_left) = (self.unique("only_left"), self.unique("any_left"));
        let tallies =
            vec![bool_and(side.value.expr.clone()).alias(&only_left), bool_or(side.value.expr).alias(&any_left)];
        let Relation { plan, fields } = self.distinct(both, tallies)?;
        let kept =
            if operator == SetOperator::Except { ident(only_left) } else { ident(any_left).and(!ident(only_left)) };
        Ok(Relation { plan: step(plan, |plan| plan.filter(kept))?, fields })
    }

    fn values(&mut self, values: &'a ast::Values) -> Result<Relation> {
        let bind_row =
            |row: &'a ast::Parens<Vec<ast::Expr>>| row.content.iter().map(|expr| self.standalone(expr)).collect();
        let rows: Vec<Vec<_>> = values.rows.iter().map(bind_row).collect::<Result<_>>()?;
        let has_subquery =
            |value: &Typed| value.expr.exists(|expr| Ok(matches!(expr, Expr::ScalarSubquery(_)))).unwrap_or(true);
        refuse_if(rows.iter().flatten().any(has_subquery), "a subquery in VALUES")?;
        let width = rows.first().map_or(0, Vec::len);
        if width == 0 || rows.iter().any(|row| row.len() != width) {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "VALUES lists must all be the same length"));
        }
        let mut fields = Vec::new();
        for index in 0..width {
            let (name, column) = (format!("column{}", index + 1), || rows.iter().map(|row| &row[index]));
            let value = Typed::new(ident(&name), common_type("VALUES", column())?);
            fields.push(Field::new(name, Typed { collation: Derivation::of(column()), ..value }));
        }
        let cast_row = |row: Vec<Typed>| {
            row.into_iter()
                .zip(&fields)
                .map(|(value, field)| Ok(value.coerce(field.value.ty, self.zone)?.expr))
                .collect()
        };
        let rows = rows.into_iter().map(cast_row).collect::<Result<_>>()?;
        self.project(LogicalPlanBuilder::values(rows).and_then(LogicalPlanBuilder::build).planned()?, fields)
    }
}

pub fn sort_key(value: &Typed, item: &OrderByExpr) -> Result<SortExpr> {
    let ascending = item.options.asc.unwrap_or(true);
    Ok(value.clone().key(Purpose::Order)?.expr.sort(ascending, item.options.nulls_first.unwrap_or(!ascending)))
}

/// The output column that an item of ORDER BY or GROUP BY names by its number or its name, if it does.
pub fn output_position(expr: &ast::Expr, outputs: &[Field], clause: &str) -> Result<Option<usize>> {
    match expr {
        ast::Expr::Nested(inner) => output_position(inner, outputs, clause),
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
            let position = digits.parse().ok().filter(|position| (1..=outputs.len()).contains(position));
            position.map(|position| Some(position - 1)).ok_or_else(|| {
                Error::new(
                    SqlState::INVALID_COLUMN_REFERENCE,
                    format!("{clause} position {digits} is not in select list"),
                )
            })
        }
        ast::Expr::Identifier(identifier) => {
            let name = fold(identifier);
            let Some(first) = outputs.iter().position(|field| field.name == name) else { return Ok(None) };
            if outputs.iter().any(|field| field.name == name && field.value.expr != outputs[first].value.expr) {
                return Err(Error::new(SqlState::AMBIGUOUS_COLUMN, format!("{clause} \"{name}\" is ambiguous")));
            }
            Ok(Some(first))
        }
        _ => Ok(None),
    }
}
