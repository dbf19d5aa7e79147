//! Turns a parsed query into a DataFusion plan, resolving names and types by PostgreSQL's rules.
//!
//! DataFusion tells columns apart by name and PostgreSQL does not. So each column of the plan gets a name that is
//! unique in the statement, and the names that the user sees live beside the plan, in [`Field`]s.

mod call;
mod expr;
mod from;
mod group;
mod query;
mod select;
mod subquery;
mod window;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use fedgate_api::types::{Type, Zone};
use fedgate_api::{Error, Parameter, Result, SqlState, failpoint};

use super::Planned;
use super::ops::Typed;
use crate::compute::checkpoint;
use crate::context::{Context, Resolved};
use crate::sql::ast;

/// WITH queries and some subqueries are bound once for each use, which nesting can make exponential.
const MAX_SELECTS: usize = 2000;

pub struct Bound {
    pub plan: LogicalPlan,
    pub columns: Vec<(String, Type)>,
    pub parameter_types: Vec<u32>,
}

pub fn query(resolved: &Resolved, parameters: &[Parameter], context: &Context) -> Result<Bound> {
    failpoint("planner");
    let slot = |parameter: &Parameter| {
        let declared = (parameter.oid != 0).then(|| Type::from_oid(parameter.oid, -1));
        Arc::new((parameter.clone(), declared.map_or_else(OnceLock::new, OnceLock::from)))
    };
    let mut binder = Binder {
        resolved,
        context,
        zone: &context.settings.zone,
        parameters: parameters.iter().map(slot).collect(),
        names: HashMap::new(),
        subquery_names: HashMap::new(),
        selects: 0,
        depth: 0,
        keyed_tables: Vec::new(),
        with: Vec::new(),
        levels: Vec::new(),
    };
    let Relation { plan, fields } = binder.query(&resolved.query.tree)?;
    Ok(Bound {
        plan,
        columns: fields.into_iter().map(|field| (field.name, field.value.ty)).collect(),
        parameter_types: binder.parameters.iter().map(|slot| slot.1.get().unwrap_or(&Type::Text).oid()).collect(),
    })
}

struct Binder<'a> {
    resolved: &'a Resolved,
    context: &'a Context,
    zone: &'a Zone,
    parameters: Vec<Arc<(Parameter, OnceLock<Type>)>>,
    /// How often each name has been asked for.
    names: HashMap<String, usize>,
    /// The column name of each scalar subquery that has been bound, by its place in the tree.
    subquery_names: HashMap<*const ast::Query, String>,
    selects: usize,
    /// Of the expression being bound.
    depth: usize,
    /// For each mention of a nickname that has a primary key: the key's columns, and all its columns.
    keyed_tables: Vec<(Vec<Expr>, Vec<Expr>)>,
    /// The WITH queries in scope, innermost last, each with the number of levels around it.
    with: Vec<(&'a ast::Cte, usize)>,
    /// The SELECTs around the expression being bound, innermost last.
    levels: Vec<Level<'a>>,
}

struct Relation {
    plan: LogicalPlan,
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
    value: Typed,
}

/// What the expressions of one SELECT can refer to, and what they have asked to have computed first.
struct Level<'a> {
    schema: DFSchemaRef,
    fields: Vec<Field>,
    /// `None` in a clause that allows none.
    aggregates: Option<Vec<Expr>>,
    windows: Option<Vec<Expr>>,
    named_windows: &'a [ast::NamedWindowDefinition],
}

impl Field {
    fn new(name: impl Into<String>, value: Typed) -> Self {
        Self { name: name.into(), table: Vec::new(), merged: false, value }
    }
}

impl<'a> Binder<'a> {
    fn unique(&mut self, name: &str) -> String {
        let name = name.replace('#', "");
        let count = self.names.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count == 1 { name } else { format!("{name}#{count}") }
    }

    /// Runs `bind` with the columns of `input` in scope.
    fn within<T>(&mut self, input: &Relation, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (schema, fields) = (input.plan.schema().clone(), input.fields.clone());
        self.levels.push(Level { schema, fields, aggregates: None, windows: None, named_windows: &[] });
        let outcome = bind(self);
        self.levels.pop();
        outcome
    }

    fn level(&mut self) -> &mut Level<'a> {
        self.levels.last_mut().expect("expressions are bound within a level")
    }

    /// Binds an expression that can refer to no column.
    fn standalone(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        self.within(&Relation::single_row()?, |binder| binder.expr(expr))
    }

    /// Computes each field's expression into a column of its own.
    fn project(&mut self, input: LogicalPlan, mut fields: Vec<Field>) -> Result<Relation> {
        let mut exprs = Vec::new();
        for field in &mut fields {
            let name = self.unique(&field.name);
            exprs.push(std::mem::replace(&mut field.value.expr, ident(&name)).alias(name));
        }
        Ok(Relation { plan: step(input, |plan| plan.project(exprs))?, fields })
    }

    fn count_select(&mut self) -> Result<()> {
        checkpoint()?;
        self.selects += 1;
        if self.selects > MAX_SELECTS {
            return Err(Error::new(
                SqlState::TOO_COMPLEX,
                format!("the query expands to more than {MAX_SELECTS} subqueries"),
            ));
        }
        Ok(())
    }
}

impl Relation {
    fn single_row() -> Result<Self> {
        Ok(Self { plan: LogicalPlanBuilder::empty(true).build().planned()?, fields: Vec::new() })
    }
}

/// Puts one more node on a plan.
fn step(
    input: LogicalPlan,
    add: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
) -> Result<LogicalPlan> {
    add(LogicalPlanBuilder::from(input)).and_then(LogicalPlanBuilder::build).planned()
}

fn refuse_if(present: bool, what: &str) -> Result<()> {
    if present { Err(super::refusal(what)) } else { Ok(()) }
}
