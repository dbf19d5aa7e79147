//! The names in a query: how they fold, and which of them are tables.

use std::collections::HashSet;
use std::fmt;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::tokenizer::Location;
use fedgate_api::types::NAME_BYTES;
use fedgate_api::{Error, Result, SqlState};

use super::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Join, JoinConstraint, JoinOperator, ObjectName,
    ObjectNamePart, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, Visit, Visitor,
};
use super::{Change, Mark, changes};

/// The folded parts of a dotted name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub Vec<String>);

impl Name {
    /// A name within a string, as `regclass` takes it.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = || Error::new(SqlState::INVALID_NAME, "invalid name syntax");
        Self::list(text, '.').filter(|parts| parts.iter().all(|part| !part.is_empty())).map(Self).ok_or_else(invalid)
    }

    /// Folds the names between the separators. `None` if a quote is left open.
    pub fn list(text: &str, separator: char) -> Option<Vec<String>> {
        let (mut names, mut quoted, mut previous) = (vec![String::new()], false, ' ');
        for character in text.chars() {
            let name = names.last_mut()?;
            match character {
                '"' if !quoted && previous == '"' => {
                    name.push('"');
                    quoted = true;
                }
                '"' => quoted = !quoted,
                _ if quoted => name.push(character),
                _ if character == separator => names.push(String::new()),
                _ if character.is_whitespace() => {}
                _ => name.push(character.to_ascii_lowercase()),
            }
            previous = character;
        }
        (!quoted).then_some(names)
    }

    pub fn of(name: &ObjectName) -> Result<Self> {
        let only = |part: &&ObjectNamePart| part.as_ident().and_then(|part| Mark::Only.of(part)).is_some();
        let parts = name.0.iter().skip_while(only).map(|part| part.as_ident().map(fold));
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

/// Whether a source could take two folded names for one. It cuts each to 63 bytes of its own encoding, in which a
/// character has up to four, and may fold more letters than ASCII's.
pub fn may_be_same(one: &str, other: &str) -> bool {
    fn kept(name: &str) -> impl Iterator<Item = char> {
        let mut bytes = 0;
        let fits = move |character: &char| {
            bytes += if character.is_ascii() { 1 } else { 4 };
            bytes <= NAME_BYTES
        };
        name.chars().take_while(fits).map(|own| own.to_lowercase().next().filter(|_| !own.is_ascii()).unwrap_or(own))
    }
    kept(one).eq(kept(other))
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

    pub fn at(word: &Ident) -> Self {
        Self(Some(word.span.start))
    }

    /// Marks an error as being about this mention.
    pub fn blame(self, error: Error) -> Error {
        super::at(error, || self.0.unwrap_or(Location::empty()))
    }
}

/// Every mention of a table that is not a WITH query in scope. It fails if the query would write in a place where
/// PostgreSQL takes no write.
pub fn table_references(query: &Query) -> Result<Vec<(TableReference, Name)>> {
    let mut finder = Finder { writes: changes(query).map(std::ptr::from_ref).collect(), ..Finder::default() };
    match query.visit(&mut finder) {
        ControlFlow::Continue(()) => Ok([finder.targets, finder.found].concat()),
        ControlFlow::Break(error) => Err(error),
    }
}

/// All of them, whatever they stand for.
pub fn mentions(query: &Query) -> HashSet<TableReference> {
    let mut found = HashSet::new();
    let _ = super::ast::visit_relations(query, |name| {
        found.insert(TableReference::of(name));
        ControlFlow::<()>::Continue(())
    });
    found
}

pub(super) fn nested_write() -> Error {
    Error::unsupported("writing or locking rows from within this query").with_hint("Make that a statement of its own.")
}

#[derive(Default)]
struct Finder {
    /// The bodies that may write.
    writes: Vec<*const SetExpr>,
    /// What they write, which is never a WITH query.
    targets: Vec<(TableReference, Name)>,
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
        if self.writes.contains(&std::ptr::from_ref(&*query.body)) {
            match Change::of(&query.body)
                .and_then(|change| Ok((TableReference::of(change.table), Name::of(change.table)?)))
            {
                Ok(target) => self.targets.push(target),
                Err(error) => return ControlFlow::Break(error),
            }
        } else {
            only_reads(&query.body)?;
        }
        let mut after_queries = query.with.iter().flat_map(|with| &with.cte_tables).flat_map(|cte| &cte.from);
        if after_queries.any(|word| Mark::Search.of(word).is_none()) {
            return ControlFlow::Break(Error::new(SqlState::SYNTAX_ERROR, "syntax error at or near \"FROM\""));
        }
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
            let is_target = self.targets.iter().any(|(target, _)| *target == TableReference::of(mention));
            if !is_target && !matches!(&name.0[..], [only] if in_scope(only)) {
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
        _ => ControlFlow::Break(nested_write()),
    }
}

pub fn factors(item: &TableWithJoins) -> impl Iterator<Item = &TableFactor> {
    [&item.relation].into_iter().chain(item.joins.iter().map(|join| &join.relation))
}

pub(super) fn constraint(join: &Join) -> Option<&JoinConstraint> {
    use JoinOperator as J;
    match &join.join_operator {
        J::Join(on)
        | J::Inner(on)
        | J::Left(on)
        | J::LeftOuter(on)
        | J::Right(on)
        | J::RightOuter(on)
        | J::FullOuter(on) => Some(on),
        _ => None,
    }
}

/// False only if the query would mean the same without any column of this name.
pub fn may_use(query: &Query, column: &str) -> bool {
    let mut uses = Uses::default();
    query.visit(&mut uses).is_break() || uses.names.contains(column) || !uses.names.is_disjoint(&uses.tables)
}

/// It breaks off at what may stand for any column.
#[derive(Default)]
struct Uses {
    /// Of columns, or of tables whose whole rows are used.
    names: HashSet<String>,
    tables: HashSet<String>,
}

fn stop_if(found: bool) -> ControlFlow<()> {
    if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl Visitor for Uses {
    type Break = ();

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        for constraint in select.from.iter().flat_map(|item| &item.joins).filter_map(constraint) {
            match constraint {
                JoinConstraint::Using(names) => self.names.extend(names.iter().flat_map(function_name)),
                other => stop_if(*other == JoinConstraint::Natural)?,
            }
        }
        let star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        stop_if(select.projection.iter().any(star))
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        let TableFactor::Table { name, alias, args: None, .. } = factor else {
            return stop_if(matches!(factor, TableFactor::NestedJoin { .. }));
        };
        let own_name = alias.as_ref().map(|alias| &alias.name).or(name.0.last().and_then(ObjectNamePart::as_ident));
        self.tables.extend(own_name.map(fold));
        stop_if(alias.iter().any(|alias| !alias.columns.is_empty()))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            Expr::Identifier(name) => self.names.extend([fold(name)]),
            Expr::CompoundIdentifier(parts) => self.names.extend(parts.last().map(fold)),
            Expr::Function(call) if let FunctionArguments::List(list) = &call.args => {
                let row =
                    |argument: &_| matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)));
                stop_if(list.args.iter().any(row))?;
            }
            _ => {}
        }
        stop_if(matches!(expr, Expr::QualifiedWildcard(..)))
    }
}
