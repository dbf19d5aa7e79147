//! GROUP BY and DISTINCT. Several grouping sets are a union of groupings.

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Result, SqlState};

use super::query::output_position;
use super::select::Item;
use super::{Aggregates, Binder, Field, Relation, refuse_if};
use crate::engine::ops::keys::Purpose;
use crate::engine::plan::{Call, ColumnId, Columns, Definitions, Form, Node, Step, Term};
use crate::sql::{ast, fold};

const MAX_SETS: usize = 4096;

/// A SELECT's clauses as terms over its FROM.
pub(super) struct Clauses {
    /// Empty without GROUP BY.
    pub sets: Vec<Vec<Term>>,
    pub aggregates: Aggregates,
    pub for_having: Vec<(Step, Option<Node>)>,
    pub having: Option<Term>,
    pub pending: Vec<(Step, Option<Node>)>,
    /// The select list, then what only ORDER BY and DISTINCT ON need.
    pub outputs: Vec<Field>,
}

impl<'a> Binder<'_, 'a> {
    /// Gives each column that a subquery repeats an id of its own, since a grouping set may hold just one of the two.
    pub(super) fn told_apart(&mut self, Relation { node, mut fields }: Relation, group_by: &[ast::Expr]) -> Relation {
        use ast::Expr::{Cube, GroupingSets, Rollup};
        let has_sets = group_by.iter().any(|element| matches!(element, Rollup(_) | Cube(_) | GroupingSets(_)));
        let (mut seen, mut copies) = (Columns::new(), Definitions::new());
        for field in fields.iter_mut().filter(|field| has_sets && !field.table.is_empty()) {
            if field.value.column().is_some_and(|id| !seen.insert(id)) {
                let id = self.planner.column_for(&field.name, &field.value);
                copies.push((id, std::mem::replace(&mut field.value, self.planner.reference(id))));
            }
        }
        Relation { node: self.planner.compute(node, copies), fields }
    }

    pub(super) fn grouping_sets(&mut self, group_by: &'a [ast::Expr], items: &[Item<'a>]) -> Result<Vec<Vec<Term>>> {
        let mut sets = if group_by.is_empty() { Vec::new() } else { vec![Vec::new()] };
        for element in group_by {
            let own = self.sets_of(element, items)?;
            within_limit(sets.len() * own.len())?;
            sets = sets.iter().flat_map(|set| own.iter().map(move |more| [&set[..], more].concat())).collect();
        }
        Ok(sets)
    }

    fn sets_of(&mut self, element: &'a ast::Expr, items: &[Item<'a>]) -> Result<Vec<Vec<Term>>> {
        let mut lists = |lists: &'a [Vec<ast::Expr>]| {
            lists
                .iter()
                .map(|list| self.grouping_sets(list, items).map(|sets| sets.concat()))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match element {
            ast::Expr::Rollup(units) => {
                let units = lists(units)?;
                (0..=units.len()).rev().map(|count| units[..count].concat()).collect()
            }
            ast::Expr::Cube(units) => {
                within_limit(1 << units.len().min(20))?;
                let units = lists(units)?;
                let chosen = |mask: usize| units.iter().enumerate().filter(move |(index, _)| mask >> index & 1 == 1);
                (0..1 << units.len())
                    .rev()
                    .map(|mask| chosen(mask).flat_map(|(_, unit)| unit.clone()).collect())
                    .collect()
            }
            ast::Expr::GroupingSets(sets) => {
                let nested = sets
                    .iter()
                    .map(|set| if set.is_empty() { Ok(vec![Vec::new()]) } else { self.grouping_sets(set, items) });
                nested.collect::<Result<Vec<_>>>()?.concat()
            }
            ast::Expr::Tuple(list) => vec![self.grouping_sets(list, items)?.concat()],
            _ => vec![vec![self.group_item(element, items)?]],
        })
    }

    /// Unlike ORDER BY, GROUP BY prefers an input column to an output of the same name.
    fn group_item(&mut self, expr: &'a ast::Expr, items: &[Item<'a>]) -> Result<Term> {
        let is_input = matches!(expr, ast::Expr::Identifier(name) if self.level().fields.iter().any(|field| field.name == fold(name)));
        let names = items.iter().map(|item| match item {
            Item::Written(expr, alias) => {
                Field::new(alias.clone().unwrap_or_else(|| self.column_name(expr).0), Term::null())
            }
            Item::Column(field) => Field::new(&field.name, Term::null()),
        });
        let position = if is_input { None } else { output_position(expr, &names.collect::<Vec<_>>(), "GROUP BY")? };
        let is_repeated = |position: usize| {
            let written = |item: &Item<'a>| if let Item::Written(expr, _) = item { Some(*expr) } else { None };
            written(&items[position]).is_some_and(|own| items[..position].iter().any(|item| written(item) == Some(own)))
        };
        self.level().groups_twice |= position.is_some_and(is_repeated);
        let expr = match position.map(|position| &items[position]) {
            Some(Item::Column(field)) => return Ok(field.value.clone()),
            Some(Item::Written(expr, _)) => expr,
            None => expr,
        };
        self.level().allows_sets = true;
        let (before, mut term) = (self.level().pending.len(), self.settled(expr)?);
        // A constant becomes a column, so that others that equal it are not taken for it.
        if let Form::Constant(_) = term.form {
            let id = self.planner.column_for("group", &term);
            let definition = (id, std::mem::replace(&mut term, self.planner.reference(id)));
            self.level().pending.push((Step::Compute(vec![definition]), None));
        }
        let level = self.level();
        level.allows_sets = false;
        if level.pending.len() > before {
            level.known.push((expr, term.clone()));
        }
        Ok(term)
    }

    pub(super) fn grouping(&mut self, arguments: &[&'a ast::Expr]) -> Result<Term> {
        let (operands, id) = (self.exprs(arguments.iter().copied())?, self.planner.column("grouping", Type::Int4));
        let aggregates = self.level().aggregates.as_mut();
        let groupings = &mut aggregates
            .ok_or_else(|| Error::new(SqlState::GROUPING_ERROR, "grouping operations are not allowed here"))?
            .groupings;
        let known = groupings.iter().find(|(_, known)| *known == operands).map(|(id, _)| *id);
        groupings.extend(known.is_none().then_some((id, operands)));
        Ok(self.planner.reference(known.unwrap_or(id)))
    }

    /// Adds the grouping and HAVING, if there are any, and rewrites the later clauses to read the groups.
    pub(super) fn group(&mut self, input: Node, clauses: &mut Clauses) -> Result<Node> {
        let Aggregates { mut calls, pending, groupings } = std::mem::take(&mut clauses.aggregates);
        let (input, mut sets) = (self.attach(input, pending), std::mem::take(&mut clauses.sets));
        if sets.is_empty() && calls.is_empty() && groupings.is_empty() && clauses.having.is_none() {
            return Ok(input);
        }
        sets.resize(sets.len().max(1), Vec::new());
        let mut groups = Definitions::new();
        for term in sets.iter().flatten() {
            if !groups.iter().any(|(_, known)| known == term) {
                groups.push((self.group_column(term, &input), term.clone()));
            }
        }

        let mut ungrouped = Columns::new();
        let mut rewrite = |term: &mut Term| {
            let group = |part: &Term| {
                groups.iter().find(|(_, group)| group.form == part.form).map(|(id, _)| self.planner.reference(*id))
            };
            term.replace(&group);
            ungrouped.extend(
                term.columns().filter(|id| input.columns.contains(id) && !groups.iter().any(|(own, _)| own == id)),
            );
        };
        clauses.outputs.iter_mut().map(|field| &mut field.value).chain(&mut clauses.having).for_each(&mut rewrite);
        for (step, subquery) in clauses.for_having.iter_mut().chain(&mut clauses.pending) {
            step.terms_mut().into_iter().for_each(&mut rewrite);
            subquery.iter_mut().for_each(|subquery| self.rewrite_subquery(subquery, &mut rewrite));
        }
        // Grouping by a table's primary key lets the query use its other columns, of which a group has only one value.
        for id in ungrouped {
            let in_all_sets =
                |key: &ColumnId| sets.iter().all(|set| set.iter().any(|term| term.column() == Some(*key)));
            if !self.keyed_tables.iter().any(|(key, columns)| columns.contains(&id) && key.iter().all(in_all_sets)) {
                let name = &self.planner.columns[id].name;
                let message =
                    format!("column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function");
                return Err(Error::new(SqlState::GROUPING_ERROR, message));
            }
            let column = self.planner.reference(id);
            if self.stand_in(&column).key(Purpose::Equality).is_ok() {
                sets.iter_mut().for_each(|set| set.push(column.clone()));
                groups.push((id, column));
            } else {
                calls.push((id, Call::new("any_value", vec![column])));
            }
        }

        let node = self.grouped_by_sets(input, &sets, &groups, &calls, &groupings)?;
        let node = self.attach(node, std::mem::take(&mut clauses.for_having));
        Ok(self.planner.filter(node, Vec::from_iter(clauses.having.take())))
    }

    fn rewrite_subquery(&self, node: &mut Node, rewrite: &mut impl FnMut(&mut Term)) {
        if !node.outer.is_empty() {
            node.step.terms_mut().into_iter().for_each(&mut *rewrite);
            node.inputs.iter_mut().for_each(|input| self.rewrite_subquery(input, rewrite));
            let Node { step, inputs, .. } = node.take();
            *node = self.planner.node(step, inputs);
        }
    }

    fn grouped_by_sets(
        &mut self,
        mut input: Node,
        sets: &[Vec<Term>],
        groups: &Definitions,
        calls: &[(ColumnId, Call)],
        groupings: &[(ColumnId, Vec<Term>)],
    ) -> Result<Node> {
        if groupings
            .iter()
            .flat_map(|(_, operands)| operands)
            .any(|operand| !groups.iter().any(|(_, group)| group == operand))
        {
            let message = "arguments to GROUPING must be grouping expressions of the associated query level";
            return Err(Error::new(SqlState::GROUPING_ERROR, message));
        }
        let volatile = Step::Aggregate(groups.clone(), calls.to_vec()).terms().into_iter().any(Term::is_volatile);
        refuse_if(volatile && sets.len() > 1, "a volatile group or aggregate with several grouping sets")?;
        let mut branches = Vec::new();
        for set in sets {
            let (own, absent): (Definitions, Definitions) =
                groups.iter().cloned().partition(|(_, term)| set.contains(term));
            let nulls = absent.into_iter().map(|(id, _)| Ok((id, self.planner.null_like(id)?)));
            let mut constants: Definitions = nulls.collect::<Result<_>>()?;
            for (id, operands) in groupings {
                let bits = operands.iter().fold(0, |bits, operand| bits << 1 | i64::from(!set.contains(operand)));
                constants.push((*id, Term::constant(&Value::Int(bits), Type::Int4)?));
            }
            let input = if sets.len() > 1 { self.copy(&mut input)? } else { input.clone() };
            let grouped = self.planner.node(Step::Aggregate(own, calls.to_vec()), [input]);
            branches.push(self.planner.compute(grouped, constants));
        }
        if branches.len() == 1 {
            return Ok(branches.remove(0));
        }
        let outputs = branches[0].columns.iter().map(|id| (*id, vec![*id; branches.len()])).collect();
        Ok(self.planner.node(Step::Union(outputs), branches))
    }

    /// One row for each distinct row of the fields, with `calls` computed beside them.
    pub(super) fn distinct(&mut self, input: Relation, calls: Vec<(ColumnId, Call)>) -> Result<Relation> {
        let Relation { node, mut fields } = self.materialize(input, |_| true)?;
        let mut groups = Definitions::new();
        for field in &mut fields {
            let id = self.group_column(&field.value, &node);
            groups.extend((!groups.iter().any(|(known, _)| *known == id)).then(|| (id, field.value.clone())));
        }
        let node = match groups.is_empty() && calls.is_empty() {
            true => self.planner.first_rows(node, 1),
            false => self.planner.node(Step::Aggregate(groups, calls), [node]),
        };
        Ok(Relation { node, fields })
    }

    /// A column keeps its id, by which a subquery may know it.
    fn group_column(&mut self, term: &Term, input: &Node) -> ColumnId {
        let own = term.column().filter(|id| input.columns.contains(id));
        own.unwrap_or_else(|| self.planner.column_for(&self.planner.shown(term), term))
    }
}

fn within_limit(sets: usize) -> Result<()> {
    let too_many = || Error::new(SqlState::TOO_COMPLEX, format!("too many grouping sets present (maximum {MAX_SETS})"));
    if sets > MAX_SETS { Err(too_many()) } else { Ok(()) }
}
