//! Subqueries in expressions. Each becomes a column that a step adds to the rows, or at the top of a WHERE a filter.

use fedgate_api::types::Type;
use fedgate_api::{Error, Operation, Result, SqlState};

use super::constants::literal;
use super::expr::{chain, symbol};
use super::{Binder, Field, Relation};
use crate::engine::ops::cast::{Coercion, is_moment, is_number};
use crate::engine::plan::{ApplyKind, Call, Node, Step, Term};
use crate::sql::ast::{self, BinaryOperator};

/// A part of a WHERE: rows that must exist, or with `true` must not, and a condition that must hold besides.
type Test = (Option<(Node, bool)>, Option<Term>);

impl<'a> Binder<'_, 'a> {
    /// The rows of the node for which the condition holds. What needs no subquery is tested first.
    pub(super) fn filter(&mut self, mut node: Node, condition: &'a ast::Expr) -> Result<Node> {
        let (mut plain, mut later, mut parts) = (Vec::new(), Vec::new(), vec![condition]);
        while let Some(part) = parts.pop() {
            let (inner, negated) = without_negations(part);
            let mut test = match inner {
                ast::Expr::BinaryOp { op: op @ BinaryOperator::And, .. } if !negated => {
                    parts.extend(chain(inner, op).into_iter().rev());
                    continue;
                }
                ast::Expr::Exists { subquery, negated: own } => {
                    (Some((self.rows_that_exist(subquery)?, *own != negated)), None)
                }
                _ if let Some((value, symbol, any, query, own)) = quantified(inner)? => {
                    self.quantified_filter(value, &symbol, any, query, own != negated)?
                }
                _ => (None, Some(self.condition(part)?)),
            };
            let pending = std::mem::take(&mut self.level().pending);
            match pending.is_empty() && test.0.is_none() {
                true => plain.extend(test.1.take()),
                false => later.push((pending, test)),
            }
        }
        node = self.planner.filter(node, plain);
        for (mut pending, (rows, condition)) in later {
            if let Some((rows, anti)) = rows {
                let needed = |(step, _): &(Step, _)| step.makes().0.iter().any(|id| rows.outer.contains(id));
                let rest = pending.split_off(pending.iter().rposition(needed).map_or(0, |last| last + 1));
                node = self.attach(node, std::mem::replace(&mut pending, rest));
                node = self.planner.where_exists(node, rows, anti);
            }
            node = self.attach(node, pending);
            node = self.planner.filter(node, Vec::from_iter(condition));
        }
        Ok(node)
    }

    fn quantified_filter(
        &mut self,
        value: &'a ast::Expr,
        symbol: &str,
        any: bool,
        query: &'a ast::Query,
        negated: bool,
    ) -> Result<Test> {
        let (symbol, any, negated) =
            if (symbol, any) == ("<>", false) { ("=", true, !negated) } else { (symbol, any, negated) };
        let (mut rows, test) = self.tested_rows(value, symbol, any, query)?;
        Ok(match any != negated {
            true => (Some((self.planner.filter(rows, vec![if any { test } else { test.negated() }]), false)), None),
            // An equality can be hashed, which "is not false" cannot.
            false if any && let Some(doubt) = self.in_doubt(&mut rows, &test)? => {
                (Some((self.planner.filter(rows, vec![test]), true)), Some(doubt.negated()))
            }
            false => (Some((self.planner.filter(rows, vec![test.is(!any).negated()]), true)), None),
        })
    }

    /// `value = ANY (query)` and the like, where NULL differs from false.
    pub(super) fn any_of(
        &mut self,
        value: &'a ast::Expr,
        symbol: &str,
        any: bool,
        query: &'a ast::Query,
    ) -> Result<Term> {
        if (symbol, any) == ("<>", false) {
            return Ok(self.any_of(value, "=", true, query)?.negated());
        }
        let (mut rows, test) = self.tested_rows(value, symbol, any, query)?;
        let (found, doubt) = if any && let Some(doubt) = self.in_doubt(&mut rows, &test)? {
            (self.found(self.planner.filter(rows, vec![test]))?, doubt)
        } else {
            let unknown = self
                .copy(&mut rows)
                .map(|rows| self.planner.filter(rows, vec![Term::test(Operation::IsNull, [test.clone()])]))?;
            (self.found(self.planner.filter(rows, vec![test.is(any)]))?, self.found(unknown)?)
        };
        Ok(Term::test(Operation::Case, [found, Term::truth(any), doubt, Term::null(), Term::truth(!any)]))
    }

    /// The subquery's rows, and the comparison of the value with one of them.
    fn tested_rows(
        &mut self,
        value: &'a ast::Expr,
        symbol: &str,
        any: bool,
        query: &'a ast::Query,
    ) -> Result<(Node, Term)> {
        let (value, Relation { mut node, mut fields }) = (self.row_or_value(value)?, self.subquery(query)?);
        if fields.len() != value.len() {
            let amount = if fields.len() > value.len() { "many" } else { "few" };
            return Err(Error::new(SqlState::SYNTAX_ERROR, format!("subquery has too {amount} columns")));
        }
        // In an order only the least or greatest member counts, and whether one is NULL.
        if let ([own], [Field { value: member, .. }], "<" | "<=" | ">" | ">=") = (&value[..], &mut fields[..], symbol)
            && (is_number(own.ty) && is_number(member.ty) || is_moment(own.ty) && own.ty == member.ty)
            && node.is_invariant()
            && member.reads_only(&node.columns)
        {
            let mut call = Call::new(if symbol.starts_with('<') == any { "max" } else { "min" }, vec![member.clone()]);
            let (result, is_null) = (self.call_result(&mut call)?, Term::test(Operation::IsNull, [member.clone()]));
            let (id, group) =
                (self.planner.column_for(&call.name, &result), self.planner.column("is_null", Type::Bool));
            node = self.planner.node(Step::Aggregate(vec![(group, is_null)], vec![(id, call)]), [node]);
            *member = self.planner.reference(id);
        }
        Ok((node, self.compare(value, symbol, fields.into_iter().map(|field| field.value).collect())?))
    }

    /// For a plain equality: whether a NULL on either side leaves open that the value is among the rows.
    fn in_doubt(&mut self, rows: &mut Node, test: &Term) -> Result<Option<Term>> {
        let Some([value, member]) = test.equality().filter(|_| !rows.is_volatile() || rows.is_invariant()) else {
            return Ok(None);
        };
        let is_null = |term: &Term| Term::test(Operation::IsNull, [term.clone()]);
        // It is NULL if there are no rows.
        let (id, rows) = (self.planner.column("any_null", Type::Bool), self.copy(rows)?);
        let summary = self
            .planner
            .node(Step::Aggregate(Vec::new(), vec![(id, Call::new("bool_or", vec![is_null(member)]))]), [rows]);
        let any_null = self.only_value(summary, Field::new("any_null", self.planner.reference(id)))?;
        let open = Term::connected(Operation::Or, vec![any_null.clone(), is_null(value)]);
        Ok(Some(Term::connected(Operation::And, vec![Term::test(Operation::IsNotNull, [any_null]), open])))
    }

    pub(super) fn compare_with_subquery(
        &mut self,
        left: Vec<Term>,
        symbol: &str,
        query: &'a ast::Query,
    ) -> Result<Term> {
        let Relation { node, fields } = self.subquery(query)?;
        let test = self.compare(left, symbol, fields.into_iter().map(|field| field.value).collect())?;
        self.only_value(node, Field::new("test", test))
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query) -> Result<Term> {
        let (node, field) = self.single_column(query)?;
        self.subquery_names.insert(query, field.name.clone());
        self.only_value(node, field)
    }

    pub(super) fn array_subquery(&mut self, query: &'a ast::Query) -> Result<Term> {
        let (node, field) = self.single_column(query)?;
        let mut call = Call::new("array_agg", vec![field.value]);
        let result = self.call_result(&mut call)?;
        let id = self.planner.column_for("array", &result);
        let node = self.planner.node(Step::Aggregate(Vec::new(), vec![(id, call)]), [node]);
        let empty = self.cast(literal("{}"), result.ty, Coercion::Explicit)?;
        let array =
            self.operation(Operation::Function("coalesce".to_owned()), vec![self.planner.reference(id), empty])?;
        self.only_value(node, Field::new("array", array))
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query) -> Result<Term> {
        let rows = self.rows_that_exist(query)?;
        self.found(rows)
    }

    fn found(&mut self, rows: Node) -> Result<Term> {
        let (id, guard) = (self.planner.column("exists", Type::Bool), self.guard()?);
        self.level().pending.push((Step::apply(ApplyKind::Exists(id), guard), Some(rows)));
        Ok(self.planner.reference(id))
    }

    fn only_value(&mut self, node: Node, field: Field) -> Result<Term> {
        let Relation { node, fields } = self.materialize(Relation { node, fields: vec![field] }, |_| true)?;
        let source = fields[0].value.column().ok_or_else(|| Error::internal("a computed field is no column"))?;
        let (id, guard) = (self.planner.column_for(&fields[0].name, &fields[0].value), self.guard()?);
        self.level().pending.push((Step::apply(ApplyKind::Scalar(id, source), guard), Some(node)));
        Ok(self.planner.reference(id))
    }

    /// What EXISTS tests: the subquery without its select list, its order, or a LIMIT that leaves a row.
    fn rows_that_exist(&mut self, query: &'a ast::Query) -> Result<Node> {
        let mut rows = self.subquery(query)?.node;
        while let Step::Compute(_) | Step::Sort(_) | Step::Limit { offset: 0, count: None | Some(1..) } = rows.step {
            rows = rows.inputs.remove(0);
        }
        Ok(rows)
    }

    fn single_column(&mut self, query: &'a ast::Query) -> Result<(Node, Field)> {
        let Relation { node, fields } = self.subquery(query)?;
        let [field] = fields
            .try_into()
            .map_err(|_| Error::new(SqlState::SYNTAX_ERROR, "subquery must return only one column"))?;
        Ok((node, field))
    }
}

/// The condition within any NOTs and parentheses, and whether those negate it.
fn without_negations(mut condition: &ast::Expr) -> (&ast::Expr, bool) {
    let mut negated = false;
    loop {
        match condition {
            ast::Expr::Nested(inner) => condition = inner,
            ast::Expr::UnaryOp { op: ast::UnaryOperator::Not, expr } => (condition, negated) = (expr, !negated),
            _ => return (condition, negated),
        }
    }
}

/// A comparison with a subquery's rows: the value, the operator, ANY or else ALL, the subquery, and whether it is
/// negated.
type Quantified<'e> = (&'e ast::Expr, String, bool, &'e ast::Query, bool);

fn quantified(condition: &ast::Expr) -> Result<Option<Quantified<'_>>> {
    Ok(match condition {
        ast::Expr::InSubquery { expr, subquery, negated } => Some((expr, "=".to_owned(), true, subquery, *negated)),
        ast::Expr::AnyOp { left, compare_op, right, .. } | ast::Expr::AllOp { left, compare_op, right }
            if let ast::Expr::Subquery(query) = &**right =>
        {
            Some((left, symbol(compare_op)?, matches!(condition, ast::Expr::AnyOp { .. }), query, false))
        }
        _ => None,
    })
}
