//! The joins of FROM.

use fedgate_api::{Comparison, Error, Operation, Result, SqlState};

use super::{Binder, Field, Level, Relation};
use crate::engine::plan::{Apply, ApplyKind, Columns, JoinKind, Node, Step, Term};
use crate::engine::refusal;
use crate::sql::Name;
use crate::sql::ast::{self, JoinConstraint, JoinOperator, TableWithJoins};

/// Which sides get NULLs where the other has no match.
type Nullable = [bool; 2];

impl<'a> Binder<'_, 'a> {
    pub(super) fn from(&mut self, items: &'a [TableWithJoins]) -> Result<Relation> {
        let Some((first, rest)) = items.split_first() else {
            return Ok(Relation { node: self.planner.single_row(), fields: Vec::new() });
        };
        rest.iter().try_fold(self.joins(first)?, |left, item| {
            self.join(left, [false; 2], &JoinConstraint::None, |binder| binder.joins(item))
        })
    }

    pub(super) fn joins(&mut self, item: &'a TableWithJoins) -> Result<Relation> {
        item.joins.iter().try_fold(self.table(&item.relation)?, |left, join| {
            let (nullable, constraint) = match &join.join_operator {
                JoinOperator::CrossJoin(on) | JoinOperator::Join(on) | JoinOperator::Inner(on) => ([false; 2], on),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => ([false, true], on),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => ([true, false], on),
                JoinOperator::FullOuter(on) => ([true; 2], on),
                _ => return Err(refusal("this kind of join")),
            };
            if (*constraint == JoinConstraint::None) != matches!(join.join_operator, JoinOperator::CrossJoin(_)) {
                return Err(Error::new(
                    SqlState::SYNTAX_ERROR,
                    "syntax error: every JOIN but a CROSS JOIN needs ON or USING",
                ));
            }
            self.join(left, nullable, constraint, |binder| binder.table(&join.relation))
        })
    }

    fn join(
        &mut self,
        left: Relation,
        nullable: Nullable,
        constraint: &'a JoinConstraint,
        right: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        self.count_selects(1)?;
        // An expression must become NULL with its side, so it is computed before the join.
        let left = self.materialize(left, |_| nullable[0])?;
        let (right, earlier) = self.within(Level { fields: left.fields, hidden: true, ..Level::default() }, right)?;
        let right = self.materialize(right, |_| nullable[1])?;
        let (mut sides, nodes) = ([earlier.fields, right.fields], [left.node, right.node]);
        let mut tables: Vec<_> = sides[1].iter().map(|field| &field.table).filter(|table| !table.is_empty()).collect();
        tables.dedup();
        if let Some(table) = tables.iter().find(|table| sides[0].iter().any(|field| field.table == ***table)) {
            let message = format!("table name \"{}\" specified more than once", table.join("."));
            return Err(Error::new(SqlState::DUPLICATE_ALIAS, message).with_hint("Give one of them an alias."));
        }
        if nullable[0] && !nodes[1].outer.is_disjoint(&nodes[0].columns) {
            let message = "a LATERAL item cannot refer to the other side of a RIGHT or FULL join";
            return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
        }
        let (mut fields, on) = self.using(constraint, &mut sides, nullable)?;
        for (side, nullable) in sides.into_iter().zip(nullable) {
            fields.extend(side.into_iter().map(|field| Field { optional: field.optional || nullable, ..field }));
        }
        let (node, level) = self.within(Level { fields, ..Level::default() }, |binder| match constraint {
            JoinConstraint::On(condition) => binder.joined_on(nodes, nullable, condition),
            _ => Ok(binder.joined(nodes, nullable, on)),
        })?;
        Ok(Relation { node, fields: level.fields })
    }

    /// The merged fields of USING or NATURAL, and their equalities.
    fn using(
        &mut self,
        constraint: &JoinConstraint,
        sides: &mut [Vec<Field>; 2],
        nullable: Nullable,
    ) -> Result<(Vec<Field>, Vec<Term>)> {
        let shared: Vec<_> = match constraint {
            JoinConstraint::Using(names) => {
                names.iter().map(|name| Ok(Name::of(name)?.to_string())).collect::<Result<_>>()?
            }
            JoinConstraint::Natural => {
                let on_right = |a: &&Field| !a.merged && sides[1].iter().any(|b| !b.merged && a.name == b.name);
                sides[0].iter().filter(on_right).map(|field| field.name.clone()).collect()
            }
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let (mut fields, mut conditions) = (Vec::new(), Vec::new());
        for name in shared {
            let pair = vec![merge(&mut sides[0], &name, "left")?, merge(&mut sides[1], &name, "right")?];
            conditions.push(self.operation(Comparison::Equal.into(), pair.clone())?);
            let ty = self.common("JOIN/USING", pair.iter())?.ty;
            // An inner join shows the side that needs no cast.
            let prefers_right = nullable == [false; 2] && pair[0].ty.unbounded() != ty.unbounded();
            let value = match nullable {
                [true, true] => self.operation(Operation::Function("coalesce".to_owned()), pair)?,
                _ => self.coerce(pair[usize::from(nullable[0] || prefers_right)].clone(), ty)?,
            };
            fields.push(Field::new(name, value));
        }
        Ok((fields, conditions))
    }

    fn joined_on(&mut self, mut nodes: [Node; 2], nullable: Nullable, condition: &'a ast::Expr) -> Result<Node> {
        if nullable == [false; 2] {
            let product = self.joined(nodes, nullable, Vec::new());
            return self.filter(product, condition);
        }
        let on = self.condition(condition)?;
        let pending = std::mem::take(&mut self.level().pending);
        let read = |(step, subquery): &(Step, Option<Node>)| {
            let own: Vec<_> = step.terms().into_iter().flat_map(Term::columns).collect();
            own.into_iter().chain(subquery.iter().flat_map(|subquery| subquery.outer.clone())).collect::<Vec<_>>()
        };
        let read: Columns = pending.iter().flat_map(read).collect();
        if let Some(side) = [1, 0].into_iter().find(|side| read.is_disjoint(&nodes[1 - side].columns)) {
            nodes[side] = self.attach(nodes[side].take(), pending);
            return Ok(self.joined(nodes, nullable, vec![on]));
        }
        // Its subqueries read both sides, so the side that may have no match is searched for each row of the other.
        let side = usize::from(nullable[1]);
        let unmatched =
            (nullable == [true; 2]).then(|| self.unmatched(&mut nodes, pending.clone(), on.clone())).transpose()?;
        let matches = self.attach(nodes[side].take(), pending);
        nodes[side] = self.planner.filter(matches, vec![on]);
        let joined = self.joined(nodes, [side == 0, side == 1], Vec::new());
        let Some((columns, unmatched)) = unmatched else { return Ok(joined) };
        Ok(self
            .planner
            .node(Step::Union(columns.into_iter().map(|id| (id, vec![id; 2])).collect()), [joined, unmatched]))
    }

    /// What a full join has beyond a left join, and the columns of both.
    fn unmatched(
        &mut self,
        [left, right]: &mut [Node; 2],
        pending: Vec<(Step, Option<Node>)>,
        on: Term,
    ) -> Result<(Columns, Node)> {
        let (candidates, rows) = (self.copy(left)?, self.copy(right)?);
        let candidates = self.attach(candidates, pending);
        let rows = self.planner.where_exists(rows, self.planner.filter(candidates, vec![on]), true);
        let nulls = left.columns.iter().map(|id| self.planner.null_like(*id).map(|null| (*id, null)));
        Ok((&left.columns | &right.columns, self.planner.compute(rows, nulls.collect::<Result<_>>()?)))
    }

    fn joined(&mut self, [left, right]: [Node; 2], nullable: Nullable, on: Vec<Term>) -> Node {
        let (kind, left, right) = match nullable {
            [false, false] => (JoinKind::Inner, left, right),
            [false, true] => (JoinKind::Left, left, right),
            [true, false] => (JoinKind::Left, right, left),
            [true, true] => (JoinKind::Full, left, right),
        };
        if right.outer.is_disjoint(&left.columns) {
            return self.planner.node(Step::join(kind, on), [left, right]);
        }
        let kind = ApplyKind::Lateral { keeps: kind == JoinKind::Left };
        self.planner.apply(Apply { kind, guard: None, shipments: Vec::new() }, left, self.planner.filter(right, on))
    }
}

/// Takes the column that USING names out of one side's unqualified names.
fn merge(fields: &mut [Field], name: &str, side: &str) -> Result<Term> {
    let mut named = fields.iter_mut().filter(|field| !field.merged && field.name == name);
    match (named.next(), named.next()) {
        (Some(field), None) => {
            field.merged = true;
            Ok(field.value.clone())
        }
        (None, _) => {
            let message = format!("column \"{name}\" specified in USING clause does not exist in {side} table");
            Err(Error::new(SqlState::UNDEFINED_COLUMN, message))
        }
        _ => {
            let message = format!("common column name \"{name}\" appears more than once in {side} table");
            Err(Error::new(SqlState::AMBIGUOUS_COLUMN, message))
        }
    }
}
