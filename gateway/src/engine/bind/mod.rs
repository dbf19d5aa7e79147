//! Turns a parsed query into a plan, resolving names and types by PostgreSQL's rules.
//!
//! The plan knows columns by their ids. The names that the query sees live beside it, in [`Field`]s, whose values stay
//! expressions for as long as they may: a subquery in FROM then leaves no trace, and its joins mix with those around
//! it.

mod call;
mod constants;
mod expr;
mod from;
mod group;
mod join;
mod names;
mod query;
mod rows;
mod select;
mod sets;
mod subquery;
mod typing;
mod window;
mod with;
mod xml;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use fedgate_api::types::Type;
use fedgate_api::{Error, Parameter, Result, SqlState, failpoint};

pub use typing::{Answers, Question};

use super::plan::{Call, ColumnId, Columns, Node, Planner, Step, Term};
use crate::compute::checkpoint;
use crate::context::Resolved;
use crate::sql::ast;

/// WITH queries, grouping sets and some subqueries are copied for each use, which nesting can make exponential.
const MAX_SELECTS: usize = 2000;
/// So are a subquery's expressions, and the conditions that guard a subquery.
const MAX_TERM_BYTES: usize = 256 << 20;

pub struct Bound {
    pub node: Node,
    pub outputs: Vec<(String, Term)>,
    pub parameter_types: Vec<u32>,
}

/// Stops at the first question for a source that has no answer yet.
pub fn query<'a>(
    planner: &mut Planner<'a>,
    resolved: &'a Resolved,
    parameters: &[Parameter],
    answers: &'a Answers,
) -> Result<Result<Bound, Question>> {
    failpoint("planner");
    let slot = |parameter: &Parameter| {
        let declared = (parameter.oid != 0).then(|| Type::from_oid(parameter.oid, -1));
        Arc::new((parameter.clone(), declared.map_or_else(OnceLock::new, OnceLock::from)))
    };
    let mut binder = Binder {
        planner,
        resolved,
        answers,
        question: None,
        parameters: parameters.iter().map(slot).collect(),
        subquery_names: HashMap::new(),
        selects: 0,
        term_bytes: 0,
        depth: 0,
        keyed_tables: Vec::new(),
        with: Vec::new(),
        levels: Vec::new(),
    };
    let bound = binder.query(&resolved.query.tree);
    if let Some(question) = binder.question {
        return Ok(Err(question));
    }
    let Relation { node, fields } = bound?;
    Ok(Ok(Bound {
        node,
        outputs: fields.into_iter().map(|field| (field.name, field.value)).collect(),
        parameter_types: binder.parameters.iter().map(|slot| slot.1.get().unwrap_or(&Type::Text).oid()).collect(),
    }))
}

struct Binder<'p, 'a> {
    planner: &'p mut Planner<'a>,
    resolved: &'a Resolved,
    answers: &'a Answers,
    question: Option<Question>,
    parameters: Vec<Arc<(Parameter, OnceLock<Type>)>>,
    /// The column name of each scalar subquery that has been bound, by its place in the tree.
    subquery_names: HashMap<*const ast::Query, String>,
    selects: usize,
    term_bytes: usize,
    /// Of the expression being bound.
    depth: usize,
    /// For each mention of a nickname that has a primary key: the key's columns, and all its columns.
    keyed_tables: Vec<(Vec<ColumnId>, Columns)>,
    /// The WITH queries in scope, innermost last.
    with: Vec<with::Entry<'a>>,
    /// The SELECTs around the expression being bound, innermost last.
    levels: Vec<Level<'a>>,
}

struct Relation {
    node: Node,
    fields: Vec<Field>,
}

/// A column as the query's text sees it.
#[derive(Clone)]
struct Field {
    name: String,
    /// Its table's alias; or its schema and table, of which a reference may give the last or both.
    table: Vec<String>,
    /// A column that USING has merged can be reached only through its table.
    merged: bool,
    /// An outer join may leave its table's row out altogether.
    optional: bool,
    /// It is NULL only where that happens.
    witness: bool,
    /// It is the only result of a function, and so what its table's name stands for.
    scalar: bool,
    /// That of the system table whose column it is.
    table_oid: Option<u32>,
    value: Term,
}

/// What the expressions of one clause can refer to, and what they have asked to have computed first.
#[derive(Default)]
struct Level<'a> {
    fields: Vec<Field>,
    /// Its fields are the earlier items of a FROM, which only a LATERAL one sees.
    hidden: bool,
    /// How often its fields have been named.
    references: usize,
    /// The steps that make the columns of subqueries, windows and set-returning functions, with their second inputs.
    pending: Vec<(Step, Option<Node>)>,
    /// All of these hold wherever the expression being bound is computed.
    guards: Vec<Term>,
    /// `None` in a clause that allows no aggregate.
    aggregates: Option<Aggregates>,
    allows_windows: bool,
    allows_sets: bool,
    /// GROUP BY names an output that repeats an earlier one. PostgreSQL lets grouping sets tell the two apart.
    groups_twice: bool,
    named_windows: &'a [ast::NamedWindowDefinition],
    /// The items of GROUP BY that must not be bound a second time.
    known: Vec<(&'a ast::Expr, Term)>,
}

#[derive(Default)]
struct Aggregates {
    calls: Vec<(ColumnId, Call)>,
    /// What their operands need, before the rows are grouped.
    pending: Vec<(Step, Option<Node>)>,
    /// The calls of GROUPING.
    groupings: Vec<(ColumnId, Vec<Term>)>,
}

impl Field {
    fn new(name: impl Into<String>, value: Term) -> Self {
        Self {
            name: name.into(),
            table: Vec::new(),
            merged: false,
            optional: false,
            witness: false,
            scalar: false,
            table_oid: None,
            value,
        }
    }
}

impl<'a> Binder<'_, 'a> {
    /// Runs `bind` with the fields in scope, and returns the level as it then is.
    fn within<T>(&mut self, level: Level<'a>, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Level<'a>)> {
        self.levels.push(level);
        let outcome = bind(self);
        let level = self.levels.pop().unwrap_or_default();
        Ok((outcome?, level))
    }

    fn level(&mut self) -> &mut Level<'a> {
        self.levels.last_mut().expect("expressions are bound within a level")
    }

    /// Puts the pending steps on a node.
    fn attach(&mut self, node: Node, pending: Vec<(Step, Option<Node>)>) -> Node {
        pending.into_iter().fold(node, |node, pending| match pending {
            (Step::Apply(apply), Some(subquery)) => self.planner.apply(apply, node, subquery),
            (step, _) => self.planner.node(step, [node]),
        })
    }

    /// Computes each field that is `unfit` to stay an expression into a column of its own.
    fn materialize(&mut self, relation: Relation, unfit: impl Fn(&Term) -> bool) -> Result<Relation> {
        let (Relation { node, mut fields }, mut definitions) = (relation, Vec::new());
        for field in &mut fields {
            if unfit(&field.value) && !field.value.column().is_some_and(|id| node.columns.contains(&id)) {
                let value = self.settle(field.value.clone(), Type::Text)?;
                let id = self.planner.column_for(&field.name, &value);
                field.value = self.planner.reference(id);
                definitions.push((id, value));
            }
        }
        Ok(Relation { node: self.planner.compute(node, definitions), fields })
    }

    fn count_selects(&mut self, count: usize) -> Result<()> {
        checkpoint()?;
        self.selects = self.selects.saturating_add(count);
        if self.selects > MAX_SELECTS {
            return Err(Error::new(
                SqlState::TOO_COMPLEX,
                format!("the query expands to more than {MAX_SELECTS} subqueries"),
            ));
        }
        Ok(())
    }

    fn count_term(&mut self, term: &Term) -> Result<()> {
        self.term_bytes += term.bytes();
        if self.term_bytes > MAX_TERM_BYTES {
            let message = format!("the query's expressions expand to more than {} MiB", MAX_TERM_BYTES >> 20);
            return Err(Error::new(SqlState::TOO_COMPLEX, message)
                .with_hint("Compute a large expression once, in a subquery with OFFSET 0."));
        }
        Ok(())
    }

    /// A copy that gives the same rows, and counts toward the limit.
    fn copy(&mut self, node: &mut Node) -> Result<Node> {
        if node.is_volatile() {
            refuse_if(!node.is_invariant(), "this use of a volatile subquery that reads outer rows")?;
            *node = self.planner.kept(node.take(), true);
        }
        node.all_terms().try_for_each(|term| self.count_term(term))?;
        self.count_selects(node.all().filter(|node| node.inputs.is_empty()).count()).map(|()| node.clone())
    }
}

fn refuse_if(present: bool, what: &str) -> Result<()> {
    if present { Err(super::refusal(what)) } else { Ok(()) }
}
