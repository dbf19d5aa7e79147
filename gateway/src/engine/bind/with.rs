//! WITH queries. Each mention is bound afresh, so that its filters and joins can reach its tables. Only one that is
//! volatile, or sums up large tables for several mentions, runs once and is kept.

use std::collections::HashMap;
use std::ops::ControlFlow;

use fedgate_api::types::Type;
use fedgate_api::{Error, Result, SqlState};

use super::from::aliased;
use super::{Binder, Field, Relation, refuse_if};
use crate::engine::plan::{Node, Size, Step, Summaries, Term};
use crate::engine::refusal;
use crate::sql::ast::{self, SetExpr, SetOperator, SetQuantifier};
use crate::sql::fold;

/// A summary is kept if it has at most this many rows, and reads at least this many for each of them.
const SUMMARY: (f64, f64) = (100_000.0, 10.0);
const FEW_ROWS: f64 = 10_000.0;

#[derive(Clone)]
pub struct Entry<'a> {
    cte: &'a ast::Cte,
    /// How many levels were around its definition.
    depth: usize,
    /// With RECURSIVE, it sees itself and this many of the entries after it.
    sees: Option<usize>,
    /// For the rows that its mentions share.
    name: usize,
    state: State,
    mentioned: bool,
    /// Whether its name comes more than once after it.
    recurs: bool,
    /// While it is being bound under RECURSIVE, a number that is greater for those that began later.
    began: Option<usize>,
    /// Tells apart the WITH clauses.
    list: usize,
}

#[derive(Clone)]
enum State {
    Unused,
    /// A mention now would be in its own definition, but not in the recursive part.
    Binding,
    /// Its recursive part is being bound, and reads these columns.
    Recursing(Vec<Field>),
    /// And has done so.
    Referred,
}

impl<'a> Binder<'_, 'a> {
    pub(super) fn define(&mut self, with: &'a ast::With, query: &ast::Query) {
        let (list, mut uses) = (self.planner.unique(), HashMap::new());
        count_names(query, 1, &mut uses);
        for (index, cte) in with.cte_tables.iter().enumerate() {
            // Up to here its name is another's.
            count_names(&cte.query, -1, &mut uses);
            let (depth, name) = (self.levels.len(), self.planner.unique());
            let sees = with.recursive.then(|| with.cte_tables.len() - index - 1);
            let (state, recurs) = (State::Unused, uses.get(&fold(&cte.alias.name)) > Some(&1));
            self.with.push(Entry { cte, depth, sees, name, state, mentioned: false, recurs, began: None, list });
        }
    }

    /// It sees only what was in scope where it was defined.
    pub(super) fn with_query(&mut self, name: &str) -> Result<Relation> {
        let index = self.with.iter().rposition(|entry| fold(&entry.cte.alias.name) == name);
        let index = index.ok_or_else(|| Error::internal("a table is neither a nickname nor a WITH query"))?;
        let Entry { cte, depth, sees, name: shared, state, list, began, recurs, .. } = self.with[index].clone();
        let mentioned = std::mem::replace(&mut self.with[index].mentioned, true);
        match state {
            State::Unused => {}
            State::Binding => {
                return Err(Error::new(
                    SqlState::INVALID_RECURSION,
                    format!("the recursive query \"{name}\" is malformed"),
                )
                .with_hint("It must be a UNION, of which only the second part refers to it."));
            }
            State::Referred => return Err(refusal("a second reference to a recursive query within itself")),
            State::Recursing(fields) => {
                self.with[index].state = State::Referred;
                let intervenes = |entry: &Entry| entry.list == list && entry.began > began;
                refuse_if(self.with.iter().any(intervenes), "mutual recursion between WITH queries")?;
                let columns = fields.iter().filter_map(|field| field.value.column()).collect();
                return aliased(
                    Relation { node: self.planner.node(Step::Working(shared, columns), []), fields },
                    &cte.alias,
                );
            }
        }
        let (later, inner) =
            (self.with.split_off(sees.map_or(index, |more| index + more + 1)), self.levels.split_off(depth));
        let relation = self.within(super::Level::default(), |binder| match sees {
            Some(_) => binder.recursive(index),
            None => binder.subquery(&cte.query),
        });
        self.with.extend(later);
        self.levels.extend(inner);
        let mut relation = relation?.0;
        if cte.materialized == Some(ast::CteAsMaterialized::Materialized) {
            relation = self.materialize(relation, |_| true)?;
            relation.node = self.planner.fence(relation.node);
        }
        let is_shared = recurs
            && self.planner.summaries != Summaries::Repeated
            && cte.materialized != Some(ast::CteAsMaterialized::NotMaterialized)
            && is_summary(&relation);
        if is_shared {
            self.planner.summaries = Summaries::Shared;
        }
        // All mentions of a volatile one must see the same rows.
        if is_shared || relation.node.is_volatile() {
            let (outputs, inputs, fields) = self.stacked("WITH", vec![relation])?;
            let once = inputs[0].is_invariant();
            refuse_if(mentioned && !once, "a second mention of a volatile WITH query that reads outer rows")?;
            let kept = Step::Kept { outputs: outputs.clone(), name: shared, shared: true, lookup: Vec::new() };
            relation =
                Relation { node: self.planner.node(if once { kept } else { Step::Union(outputs) }, inputs), fields };
        }
        aliased(relation, &cte.alias)
    }

    fn recursive(&mut self, index: usize) -> Result<Relation> {
        let Entry { cte, name, .. } = self.with[index];
        (self.with[index].state, self.with[index].began) = (State::Binding, Some(self.planner.unique()));
        let relation = match &*cte.query.body {
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } => {
                self.with_clauses(&cte.query, |binder| {
                    let (start, distinct) = (binder.set_expr(left)?, *set_quantifier != SetQuantifier::All);
                    binder.recursion(index, name, start, distinct, right)
                })
            }
            _ => self.subquery(&cte.query),
        };
        (self.with[index].state, self.with[index].began) = (State::Unused, None);
        relation
    }

    fn recursion(
        &mut self,
        index: usize,
        name: usize,
        start: Relation,
        distinct: bool,
        step: &'a SetExpr,
    ) -> Result<Relation> {
        let mut fields = Vec::new();
        for field in &start.fields {
            // Later rounds may give longer strings and more digits.
            let ty = if field.value.is_open() { Type::Text } else { field.value.ty.unbounded() };
            let like = Term { ty, collation: self.planner.fallback(ty, field.value.collation.clone()), ..Term::null() };
            let id = self.planner.column_for(&field.name, &like);
            fields.push(Field::new(&field.name, self.planner.reference(id)));
        }
        self.with[index].state = State::Recursing(fields.clone());
        let step = self.set_expr(step)?;
        self.with[index].state = State::Binding;
        let is_working = |node: &Node| matches!(node.step, Step::Working(own, _) if own == name);
        if !step.node.all().any(is_working) {
            return self.union(vec![start, step], distinct);
        }
        let hides = |node: &Node| matches!(node.step, Step::Aggregate(_, ref calls) if !calls.is_empty() && calls[0].1.name != "any_value");
        refuse_if(
            step.node.all().any(|node| hides(node) && node.all().any(is_working)),
            "an aggregate over a recursive reference",
        )?;
        let query = &self.with[index].cte.query;
        let limited = query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
        refuse_if(limited, "ORDER BY or LIMIT in a recursive query")?;
        let mut branches = vec![start, step];
        for (index, like) in fields.iter().enumerate() {
            for branch in &mut branches {
                if let Some(field) = branch.fields.get_mut(index) {
                    field.value = self
                        .coerce(field.value.clone(), like.value.ty)
                        .map_err(|error| error.about(format_args!("column {} of a recursive query", index + 1)))?;
                }
            }
        }
        let (outputs, inputs, fields) = self.stacked("UNION", branches)?;
        Ok(Relation { node: self.planner.node(Step::Recursive { outputs, distinct, name }, inputs), fields })
    }
}

fn count_names(query: &ast::Query, each: i64, counts: &mut HashMap<String, i64>) {
    let _ = ast::visit_relations(query, |name| {
        if let [ast::ObjectNamePart::Identifier(name)] = &name.0[..] {
            *counts.entry(fold(name)).or_default() += each;
        }
        ControlFlow::<()>::Continue(())
    });
}

fn is_summary(Relation { node, fields }: &Relation) -> bool {
    let Size { rows, known, read } = node.size;
    // A LIMIT above may be all that ends a recursion, and `array_agg` makes nothing smaller.
    let ends = node.all().all(|node| match &node.step {
        Step::Aggregate(_, calls) | Step::Window(calls) => !calls.iter().any(|(_, call)| call.name.ends_with("_agg")),
        step => !matches!(step, Step::Recursive { .. } | Step::Expand(..)),
    });
    let is_own = fields.iter().all(|field| field.value.reads_only(&node.columns));
    known
        && node.has_grouping()
        && ends
        && is_own
        && rows <= SUMMARY.0
        && read >= FEW_ROWS.max(rows * SUMMARY.1)
        && node.is_invariant()
}
