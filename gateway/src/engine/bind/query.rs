//! The outer clauses of a query: WITH, set operations, VALUES, ORDER BY and LIMIT.

use fedgate_api::types::{Type, Value};
use fedgate_api::{Comparison, Error, Frame, Operation, Over, Result, SqlState};

use super::call::sort_key;
use super::{Binder, Field, Level, Relation, refuse_if};
use crate::engine::ops::Derivation;
use crate::engine::ops::cast::Coercion;
use crate::engine::plan::{Call, Node, Outputs, SortKey, Step, Term};
use crate::engine::refusal;
use crate::sql::ast::{self, LimitClause, OrderByExpr, OrderByKind, SetExpr, SetOperator, SetQuantifier};
use crate::sql::fold;

impl<'a> Binder<'_, 'a> {
    /// The statement's own query, whose fields are all columns.
    pub(super) fn query(&mut self, query: &'a ast::Query) -> Result<Relation> {
        let relation = self.open_query(query)?;
        self.materialize(relation, |_| true)
    }

    /// Its fields' types are settled, and each can be named any number of times.
    pub(super) fn subquery(&mut self, query: &'a ast::Query) -> Result<Relation> {
        let mut relation = self.open_query(query)?;
        for field in &mut relation.fields {
            field.value = self.settle(field.value.clone(), Type::Text)?;
            if let Derivation::Explicit(collation) = &field.value.collation {
                field.value.collation = Derivation::Column(collation.clone());
            }
        }
        self.materialize(relation, |term| !term.is_repeatable())
    }

    fn open_query(&mut self, query: &'a ast::Query) -> Result<Relation> {
        self.with_clauses_sorted(query, |binder, order_by| match &*query.body {
            SetExpr::Select(select) => binder.select(select, order_by),
            body => binder.set_expr(body).and_then(|relation| binder.sorted_by_output(relation, order_by)),
        })
    }

    /// Binds the query's clauses around a body that is no plain SELECT.
    pub(super) fn with_clauses(
        &mut self,
        query: &'a ast::Query,
        body: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        self.with_clauses_sorted(query, |binder, order_by| {
            body(binder).and_then(|relation| binder.sorted_by_output(relation, order_by))
        })
    }

    fn with_clauses_sorted(
        &mut self,
        query: &'a ast::Query,
        body: impl FnOnce(&mut Self, &'a [OrderByExpr]) -> Result<(Relation, Vec<SortKey>)>,
    ) -> Result<Relation> {
        self.count_selects(1)?;
        let foreign = query.for_clause.is_some() || query.settings.is_some() || query.format_clause.is_some();
        refuse_if(foreign || !query.pipe_operators.is_empty(), "this clause")?;
        let outer_with = self.with.len();
        query.with.iter().for_each(|with| self.define(with, query));
        let order_by = match query.order_by.as_ref().map(|order_by| &order_by.kind) {
            None => &[][..],
            Some(OrderByKind::Expressions(items)) => items,
            Some(OrderByKind::All(_)) => return Err(refusal("ORDER BY ALL")),
        };
        let ((relation, keys), (offset, mut count)) = (body(self, order_by)?, self.limits(query)?);
        // Even `OFFSET 0` is a fence, which PostgreSQL's users rely on: nothing is moved past it.
        let fenced = query.limit_clause.is_some() || query.fetch.is_some();
        let Relation { mut node, fields } = self.materialize(relation, |_| fenced)?;
        self.with.truncate(outer_with);
        if let Some(count) = count.take_if(|_| query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties)) {
            if keys.is_empty() {
                return Err(Error::new(
                    SqlState::SYNTAX_ERROR,
                    "WITH TIES cannot be specified without ORDER BY clause",
                ));
            }
            let last = if count == 0 { 0 } else { offset.saturating_add(count) };
            node = self.ranked_within(node, "rank", Vec::new(), keys.clone(), last);
        }
        node = self.planner.sort(node, keys);
        if fenced {
            node = self.planner.node(Step::Limit { offset, count }, [node]);
        }
        Ok(Relation { node, fields })
    }

    /// The rows to which a ranking function gives no more than `last`.
    pub(super) fn ranked_within(
        &mut self,
        node: Node,
        function: &str,
        partition: Vec<Term>,
        order: Vec<SortKey>,
        last: usize,
    ) -> Node {
        let (id, over) =
            (self.planner.column(function, Type::Int8), Some(Over { partition, order, frame: Frame::default() }));
        let ranked =
            self.planner.node(Step::Window(vec![(id, Call { over, ..Call::new(function, Vec::new()) })]), [node]);
        let last = Term::bigint(last.min(i64::MAX as usize) as i64);
        self.planner.filter(ranked, vec![Term::test(Comparison::LessOrEqual, [self.planner.reference(id), last])])
    }

    fn sorted_by_output(
        &mut self,
        relation: Relation,
        order_by: &'a [OrderByExpr],
    ) -> Result<(Relation, Vec<SortKey>)> {
        let relation = self.materialize(relation, |_| !order_by.is_empty())?;
        let (keys, level) = self.within(Level { fields: relation.fields, ..Level::default() }, |binder| {
            let key = |item: &'a OrderByExpr| match output_position(&item.expr, &binder.level().fields, "ORDER BY")? {
                Some(position) => Ok(sort_key(binder.level().fields[position].value.clone(), item)),
                None => Ok(sort_key(binder.settled(&item.expr)?, item)),
            };
            order_by.iter().map(key).collect()
        })?;
        Ok((Relation { node: self.attach(relation.node, level.pending), fields: level.fields }, keys))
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
            let term = self.within(Level::default(), |binder| binder.expr(expr))?.0;
            match self.cast(term, Type::Int8, Coercion::Assignment)?.value() {
                Some(Value::Null) => Ok(None),
                Some(Value::Int(count @ 0..)) => Ok(Some(count as usize)),
                Some(_) => Err(Error::new(state, format!("{clause} must not be negative"))),
                None => Err(refusal(format_args!("a {clause} that is not a constant"))),
            }
        };
        let fetch = match &query.fetch {
            Some(fetch) if fetch.percent || limit.is_some() => return Err(refusal("this form of FETCH")),
            Some(ast::Fetch { quantity: None, .. }) => Some(1),
            Some(fetch) => count(fetch.quantity.as_ref(), "LIMIT", SqlState::INVALID_LIMIT)?,
            None => count(limit, "LIMIT", SqlState::INVALID_LIMIT)?,
        };
        Ok((count(offset, "OFFSET", SqlState::INVALID_OFFSET)?.unwrap_or(0), fetch))
    }

    pub(super) fn set_expr(&mut self, body: &'a SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.count_selects(1).and_then(|()| Ok(self.select(select, &[])?.0)),
            SetExpr::Query(query) => self.open_query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let known =
                    matches!(set_quantifier, SetQuantifier::None | SetQuantifier::Distinct | SetQuantifier::All);
                refuse_if(!known || *op == SetOperator::Minus, &format!("{op} {set_quantifier}"))?;
                let (sides, all) =
                    (vec![self.set_expr(left)?, self.set_expr(right)?], *set_quantifier == SetQuantifier::All);
                if *op == SetOperator::Union { self.union(sides, !all) } else { self.tallied(sides, *op, all) }
            }
            _ => Err(refusal("this kind of query")),
        }
    }

    /// Brings the branches' fields to common types. Returns the columns of a step over them, its inputs and its fields.
    pub(super) fn stacked(
        &mut self,
        construct: &str,
        mut branches: Vec<Relation>,
    ) -> Result<(Outputs, Vec<Node>, Vec<Field>)> {
        let (width, mut outputs, mut fields) = (branches[0].fields.len(), Outputs::new(), Vec::new());
        if branches.iter().any(|branch| branch.fields.len() != width) {
            return Err(Error::new(
                SqlState::SYNTAX_ERROR,
                format!("each {construct} query must have the same number of columns"),
            ));
        }
        for index in 0..width {
            let like = self.common(construct, branches.iter().map(|branch| &branch.fields[index].value))?;
            for field in branches.iter_mut().map(|branch| &mut branch.fields[index]) {
                self.conform(&mut field.value, &like)?;
            }
            let id = self.planner.column_for(&branches[0].fields[index].name, &like);
            fields.push(Field::new(&branches[0].fields[index].name, self.planner.reference(id)));
            outputs.push((id, Vec::new()));
        }
        let mut inputs = Vec::new();
        for branch in branches {
            let Relation { node, fields } = self.materialize(branch, |_| true)?;
            outputs.iter_mut().zip(fields).for_each(|((_, sources), field)| sources.extend(field.value.column()));
            inputs.push(node);
        }
        Ok((outputs, inputs, fields))
    }

    pub(super) fn union(&mut self, branches: Vec<Relation>, distinct: bool) -> Result<Relation> {
        let all = self.union_all("UNION", branches)?;
        if distinct { self.distinct(all, Vec::new()) } else { Ok(all) }
    }

    /// A chain of them becomes one step.
    fn union_all(&mut self, construct: &str, branches: Vec<Relation>) -> Result<Relation> {
        let (mut outputs, mut inputs, fields) = self.stacked(construct, branches)?;
        if let Step::Union(inner) = &inputs[0].step {
            for (_, sources) in &mut outputs {
                let found = inner.iter().find(|(id, _)| *id == sources[0]).map(|(_, sources)| sources.clone());
                sources.splice(..1, found.unwrap_or_default());
            }
            let first = std::mem::take(&mut inputs[0].inputs);
            inputs.splice(..1, first);
        }
        Ok(Relation { node: self.planner.node(Step::Union(outputs), inputs), fields })
    }

    /// INTERSECT and EXCEPT group the rows of both sides, and count how many of each group come from either.
    fn tallied(&mut self, mut sides: Vec<Relation>, operator: SetOperator, all: bool) -> Result<Relation> {
        sides
            .iter_mut()
            .zip([true, false])
            .for_each(|(side, first)| side.fields.push(Field::new("first", Term::truth(first))));
        let mut both = self.union_all(&operator.to_string(), sides)?;
        let from_first = both.fields.pop().map_or(Term::null(), |field| field.value);
        let tallies = [from_first.clone(), from_first.negated()].map(|filter| {
            (self.planner.column("count", Type::Int8), Call { filter: Some(filter), ..Call::new("count", Vec::new()) })
        });
        let [first, second] = [0, 1].map(|side| self.planner.reference(tallies[side].0));
        let Relation { node, fields } = self.distinct(both, tallies.into())?;
        let copies = match (operator, all) {
            (SetOperator::Intersect, _) => {
                Term::known(Operation::Function("least".into()), vec![first, second], Type::Int8)
            }
            (_, true) => Term::known(Operation::Operator("-".into()), vec![first, second], Type::Int8),
            (_, false) => first.only_if(Some(Term::test(Comparison::Equal, [second, Term::bigint(0)]))),
        };
        let node = self.planner.filter(node, vec![Term::test(Comparison::Greater, [copies.clone(), Term::bigint(0)])]);
        let repeats = if all { self.set_call("generate_series", &mut [Term::bigint(1), copies])? } else { None };
        let mut node =
            repeats.into_iter().fold(node, |node, (call, _)| self.planner.node(Step::Expand(vec![call], None), [node]));
        // As in PostgreSQL, a filter does not reach the rows that EXCEPT takes away.
        if operator == SetOperator::Except {
            node = self.planner.fence(node);
        }
        Ok(Relation { node, fields })
    }

    fn values(&mut self, values: &'a ast::Values) -> Result<Relation> {
        let bind_row =
            |row: &'a ast::Parens<Vec<ast::Expr>>| self.within(Level::default(), |binder| binder.exprs(&row.content));
        let rows: Vec<_> = values.rows.iter().map(bind_row).collect::<Result<_>>()?;
        let (width, name) = (rows.first().map_or(0, |row| row.0.len()), |index: usize| format!("column{}", index + 1));
        if width == 0 || rows.iter().any(|row| row.0.len() != width) {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "VALUES lists must all be the same length"));
        }
        if rows.iter().any(|row| !row.1.pending.is_empty()) {
            let branch = |(terms, level): (Vec<Term>, Level)| Relation {
                node: self.attach(self.planner.single_row(), level.pending),
                fields: terms.into_iter().enumerate().map(|(index, term)| Field::new(name(index), term)).collect(),
            };
            let branches = rows.into_iter().map(branch).collect();
            return self.union_all("VALUES", branches);
        }
        let (mut rows, mut columns, mut fields) =
            (Vec::from_iter(rows.into_iter().map(|row| row.0)), Vec::new(), Vec::new());
        for index in 0..width {
            let like = self.common("VALUES", rows.iter().map(|row| &row[index]))?;
            for row in &mut rows {
                self.conform(&mut row[index], &like)?;
            }
            columns.push(self.planner.column_for(&name(index), &like));
            fields.push(Field::new(name(index), self.planner.reference(columns[index])));
        }
        Ok(Relation { node: self.planner.node(Step::Values(columns, rows), []), fields })
    }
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
            if outputs.iter().any(|field| field.name == name && field.value != outputs[first].value) {
                return Err(Error::new(SqlState::AMBIGUOUS_COLUMN, format!("{clause} \"{name}\" is ambiguous")));
            }
            Ok(Some(first))
        }
        _ => Ok(None),
    }
}
