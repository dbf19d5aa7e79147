//! The names in a query: how they fold, and which of them are tables.

use std::fmt;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::tokenizer::Location;
use fedgate_api::{Error, Result, SqlState};

use super::ast::{Ident, ObjectName, Query, SetExpr, TableFactor, Visit, Visitor};

/// The folded parts of a dotted name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub Vec<String>);

impl Name {
    pub fn of(name: &ObjectName) -> Result<Self> {
        let parts = name.0.iter().map(|part| part.as_ident().map(fold));
        parts.collect::<Option<_>>().map(Self).ok_or_else(|| Error::new(SqlState::SYNTAX_ERROR, "a name is malformed"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

pub fn fold(identifier: &Ident) -> String {
    match identifier.quote_style {
        None => identifier.value.to_ascii_lowercase(),
        Some(_) => identifier.value.clone(),
    }
}

/// The name of a function, type or collation, without `pg_catalog`. Any other schema stays, so it matches nothing.
pub fn function_name(name: &ObjectName) -> Result<String> {
    let name = Name::of(name)?;
    Ok(match &name.0[..] {
        [schema, name] if schema == "pg_catalog" => name.clone(),
        _ => name.to_string(),
    })
}

/// Identifies one mention of a table in a query, by where it stands in the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableReference(Option<Location>);

impl TableReference {
    pub fn of(name: &ObjectName) -> Self {
        Self(name.0.first().and_then(|part| part.as_ident()).map(|identifier| identifier.span.start))
    }
}

/// Every mention of a table that is not a WITH query in scope. It fails if the query would write or lock.
pub fn table_references(query: &Query) -> Result<Vec<(TableReference, Name)>> {
    let mut finder = Finder::default();
    match query.visit(&mut finder) {
        ControlFlow::Continue(()) => Ok(finder.found),
        ControlFlow::Break(error) => Err(error),
    }
}

#[derive(Default)]
struct Finder {
    scopes: Vec<WithScope>,
    found: Vec<(TableReference, Name)>,
}

/// A query's WITH list. Its entries are the first subqueries visited, and each comes into scope at its own end.
struct WithScope {
    names: Vec<String>,
    visible: usize,
}

impl Visitor for Finder {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        if !query.locks.is_empty() {
            return ControlFlow::Break(Error::unsupported("FOR UPDATE or FOR SHARE"));
        }
        only_reads(&query.body)?;
        let names: Vec<_> =
            query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| fold(&cte.alias.name)).collect();
        let visible = if query.with.as_ref().is_some_and(|with| with.recursive) { names.len() } else { 0 };
        self.scopes.push(WithScope { names, visible });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(parent) = self.scopes.last_mut() {
            parent.visible = parent.names.len().min(parent.visible + 1);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name: mention, args: None, .. } = factor {
            let name = match Name::of(mention) {
                Ok(name) => name,
                Err(error) => return ControlFlow::Break(error),
            };
            let in_scope = |only| self.scopes.iter().any(|scope| scope.names[..scope.visible].contains(only));
            if !matches!(&name.0[..], [only] if in_scope(only)) {
                self.found.push((TableReference::of(mention), name));
            }
        }
        ControlFlow::Continue(())
    }
}

fn only_reads(body: &SetExpr) -> ControlFlow<Error> {
    match body {
        SetExpr::Select(select) if select.into.is_none() => ControlFlow::Continue(()),
        SetExpr::Query(_) | SetExpr::Values(_) => ControlFlow::Continue(()),
        SetExpr::SetOperation { left, right, .. } => {
            only_reads(left)?;
            only_reads(right)
        }
        SetExpr::Table(_) => ControlFlow::Break(Error::unsupported("TABLE").with_hint("Write SELECT * FROM instead.")),
        _ => ControlFlow::Break(
            Error::unsupported("writing from within a query").with_hint("Write with LOAD FROM ... OF CURSOR."),
        ),
    }
}
