//! Views: binding one's names when it is created, and putting its query in its place when it is read.
//!
//! A view's text is parsed anew for each use, on lines that no other text of the statement has. So every mention of a
//! table in the expanded tree has a [`TableReference`] of its own.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::ControlFlow;
use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState, quote_identifier};
use fedgate_catalog::{Binding, DATABASE, Id, ListedColumn, Nickname, Snapshot, Target, View, ViewColumn};

use crate::access::{Narrowed, Subject};
use crate::compute::checkpoint;
use crate::context::{Context, Relation, Resolved};
use crate::plan::Plan;
use crate::sql::ast::{
    self, Expr, Ident, ObjectNamePart, Select, SelectItem, SelectItemQualifiedWildcardKind, Spanned, TableAlias,
    TableAliasColumnDef, TableFactor, VisitMut, VisitorMut,
};
use crate::sql::{self, Name, Query, TableReference, fold};
use crate::system;

const MAX_USES: usize = 1000;
/// Of subqueries and views within each other.
const MAX_NESTING: usize = 100;
/// As much as the longest statement may take.
const MAX_BYTES: usize = 256 << 20;

/// The tables that views name by three parts, by server, schema and name.
type Described = HashMap<(Id, String, String), Arc<Nickname>>;

/// A view, with those of its columns that one mention may see.
pub struct Seen {
    pub view: Arc<View>,
    pub columns: Vec<String>,
}

/// Checks a new view's query, and returns its columns and what its tables are.
pub async fn bind(query: &Arc<Query>, names: &[String], context: &Context) -> Result<(Vec<ViewColumn>, Vec<Binding>)> {
    if query.parameters > 0 {
        return Err(Error::new(SqlState::UNDEFINED_PARAMETER, "a view cannot have parameters"));
    }
    let relations = context.relations(query).await?;
    let mut tables: Vec<Binding> = Vec::new();
    for (_, name, relation) in &relations {
        if tables.iter().all(|known| known.written != name.0) {
            tables.push(binding(name, relation, &context.catalog));
        }
    }
    let plan = Plan::new(&context.resolved(query, relations).await?, &[], context).await?;
    let results = plan.signature(context).await?.columns.unwrap_or_default();
    if names.len() > results.len() {
        return Err(Error::new(SqlState::SYNTAX_ERROR, "CREATE VIEW specifies more column names than columns"));
    }
    let mut columns: Vec<ViewColumn> = Vec::new();
    for (index, result) in results.into_iter().enumerate() {
        let name = names.get(index).cloned().unwrap_or(result.name);
        if columns.iter().any(|column| column.name == name) {
            return Err(Error::new(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once"))
                .with_hint("Give each of the view's columns its own name."));
        }
        columns.push(ViewColumn { name, oid: result.oid, modifier: (result.modifier >= 0).then_some(result.modifier) });
    }
    Ok((columns, tables))
}

fn binding(name: &Name, relation: &Relation, catalog: &Snapshot) -> Binding {
    let schema = |id| catalog.schema_name(id).unwrap_or_default();
    let (target, schema, columns) = match relation {
        Relation::System(view) => (Target::System(view.name.to_owned()), view.schema, Vec::new()),
        Relation::View(view) => (Target::View(view.id), schema(view.schema), catalog.column_names(view.id)),
        Relation::Table(nickname) => {
            let Nickname { id, server, table, .. } = &**nickname;
            let target = match id {
                0 => Target::Remote { server: *server, table: table.name.clone() },
                _ => Target::Nickname(*id),
            };
            (target, schema(nickname.schema), nickname.columns().iter().map(|column| column.name.clone()).collect())
        }
    };
    Binding { written: name.0.clone(), target, schema: schema.to_owned(), columns }
}

/// The view through which those columns of an [adapted](Nickname::is_adapted) nickname are read. It has its id.
pub fn adapter(nickname: &Nickname, names: &[String]) -> Seen {
    let listed = names.iter().filter_map(|name| nickname.listed.iter().find(|column| column.name == *name));
    let item = |column: &ListedColumn| {
        let remote = quote_identifier(&column.remote_name);
        let item = column.ty.map(|ty| format!("CAST({remote} AS {ty})")).unwrap_or(remote);
        (item, (column.remote_name.clone(), ViewColumn { name: column.name.clone(), oid: 0, modifier: None }))
    };
    let (items, (mut remote_names, columns)): (Vec<_>, (Vec<_>, _)) = listed.map(item).unzip();
    remote_names.sort();
    remote_names.dedup();
    let (id, schema, target) = (nickname.id, nickname.schema, Target::Nickname(nickname.id));
    let tables = vec![Binding { written: vec!["t".to_owned()], target, schema: String::new(), columns: remote_names }];
    let sql = format!("SELECT {} FROM t", items.join(", "));
    let view = Arc::new(View { id, schema, name: nickname.name.clone(), columns, sql, tables });
    Seen { columns: view.columns.iter().map(|column| column.name.clone()).collect(), view }
}

/// Replaces each of the `used` views by a subquery, and adds that subquery's tables.
pub async fn expand(
    mut resolved: Resolved,
    used: HashMap<TableReference, Seen>,
    context: &Context,
) -> Result<Resolved> {
    let (catalog, mut described) = (context.catalog.clone(), Described::new());
    for id in catalog.views_under(used.values().map(|seen| seen.view.id)) {
        for binding in &catalog.view_by_id(id)?.tables {
            if let Target::Remote { server, table } = &binding.target {
                resolved.access.admit_to_server(*server, owner(id, &catalog)?, context)?;
                let key = (*server, table.schema.clone(), table.name.clone());
                if let Entry::Vacant(entry) = described.entry(key) {
                    let table = context.describe_table(catalog.server_by_id(*server)?, table).await?;
                    entry.insert(Arc::new(Nickname::unnamed(*server, table)));
                }
            }
        }
    }
    let own = context.clone();
    let expanding = async move {
        let mut query = Query::clone(&resolved.query);
        let mut expansion = Expansion { context: own, catalog, described, resolved, uses: 0, nesting: 0 };
        let mut text = Text::default();
        for Seen { view, .. } in used.values() {
            let schema = expansion.catalog.schema_name(view.schema).unwrap_or_default();
            text.qualifiers.insert((schema.to_owned(), view.name.clone()), schema.to_owned());
        }
        expansion.splice(&mut query, Text { views: used, ..text })?;
        Ok(Resolved { query: Arc::new(query), ..expansion.resolved })
    };
    context.gateway.threads.run(&context.scope, expanding).await
}

struct Expansion {
    context: Context,
    catalog: Snapshot,
    described: Described,
    resolved: Resolved,
    uses: usize,
    nesting: usize,
}

/// What is to change in the tree of one text.
#[derive(Default)]
struct Text {
    views: HashMap<TableReference, Seen>,
    /// For a column that is written `schema.table.column`, that schema's name now.
    qualifiers: HashMap<(String, String), String>,
}

impl Expansion {
    fn splice(&mut self, query: &mut Query, text: Text) -> Result<()> {
        let Query { tree, bytes, escapes, relay_only, depth, .. } = query;
        let mut splicer = Splicer { expansion: self, text, bytes, escapes, relay_only, deepest: 0 };
        if let ControlFlow::Break(error) = tree.visit(&mut splicer) {
            return Err(error);
        }
        *depth += splicer.deepest;
        if *depth > sql::MAX_DEPTH { Err(too_large("are nested too deeply")) } else { Ok(()) }
    }

    fn query(&mut self, Seen { view, columns }: &Seen) -> Result<Query> {
        checkpoint()?;
        self.uses += 1;
        if self.uses > MAX_USES {
            return Err(too_large(&format!("come to more than {MAX_USES} subqueries")));
        }
        let mut query = if columns.len() < view.columns.len() {
            let seen = Vec::from_iter(columns.iter().map(|name| quote_identifier(name))).join(", ");
            let all = Vec::from_iter(view.columns.iter().map(|column| quote_identifier(&column.name))).join(", ");
            Query::parse(&format!("SELECT {seen} FROM ({}) v ({all})", view.sql), self.uses)
        } else {
            Query::parse(&view.sql, self.uses)
        }?;
        let (mut text, mut subjects, mut bound) = (Text::default(), Vec::new(), Vec::new());
        let is_adapter = self.catalog.nickname_by_id(view.id).is_ok();
        for (reference, name) in sql::table_references(&query.tree)? {
            let unbound = || Error::internal(format!("view \"{}\" has lost its table \"{name}\"", view.name));
            let binding = view.tables.iter().find(|binding| binding.written == name.0).ok_or_else(unbound)?;
            let own_name = name.0.last().ok_or_else(unbound)?;
            let mut now_in = |schema| {
                let now = self.catalog.schema_name(schema).map(str::to_owned);
                text.qualifiers.extend(now.map(|now| ((binding.schema.clone(), own_name.clone()), now)));
            };
            let current = match &binding.target {
                Target::System(system) => {
                    self.resolved.views.insert(reference, system::view(&binding.schema, system).ok_or_else(unbound)?);
                    continue;
                }
                Target::View(id) => {
                    let inner = self.catalog.view_by_id(*id)?;
                    now_in(inner.schema);
                    subjects.push((reference, Subject::View(*id)));
                    bound.push(binding);
                    continue;
                }
                Target::Nickname(id) => self.catalog.nickname_by_id(*id)?,
                Target::Remote { server, table } => {
                    &self.described[&(*server, table.schema.clone(), table.name.clone())]
                }
            };
            let columns = if is_adapter { current.table.columns[..].into() } else { current.columns() };
            let has = |name: &String| columns.iter().any(|column| column.name == *name);
            if let Some(lost) = binding.columns.iter().find(|name| !has(name) && sql::may_use(&query.tree, name)) {
                let (view, table) = (&view.name, &current.name);
                let message = format!("view \"{view}\" needs column \"{lost}\", which \"{table}\" no longer has");
                return Err(Error::new(SqlState::UNDEFINED_COLUMN, message)
                    .with_hint("Restore the column and REFRESH the nickname, or DROP the view and create it again."));
            }
            now_in(current.schema);
            subjects.push((reference, Subject::Table(current)));
            bound.push(binding);
        }
        let narrowed = match is_adapter {
            // It stands for a mention that has been admitted.
            true => Narrowed::new(),
            false => self.resolved.access.admit(&query, &subjects, owner(view.id, &self.catalog)?, &self.context)?,
        };
        for ((reference, subject), binding) in subjects.into_iter().zip(bound) {
            let mut columns = binding.columns.clone();
            columns.retain(|name| narrowed.get(&reference).is_none_or(|used| used.contains(name)));
            match subject {
                Subject::View(id) => {
                    text.views.insert(reference, Seen { view: self.catalog.view_by_id(id)?.clone(), columns });
                }
                Subject::Table(table) if table.is_adapted() && !is_adapter => {
                    text.views.insert(reference, adapter(table, &columns));
                }
                Subject::Table(table) => {
                    let name = binding.written.last().unwrap_or(&table.name);
                    self.resolved.tables.insert(reference, as_bound(table, name, &columns));
                }
            }
        }
        self.splice(&mut query, text).map(|()| query)
    }
}

/// The nickname under the name that a view calls it, and with no columns but those that the view knows.
pub fn as_bound(current: &Nickname, name: &str, columns: &[String]) -> Arc<Nickname> {
    Arc::new(Nickname { name: name.to_owned(), table: current.table.with_columns(columns), ..current.clone() })
}

fn owner(view: Id, catalog: &Snapshot) -> Result<Id> {
    catalog.properties(view).owner.ok_or_else(|| Error::internal("a view has no owner"))
}

struct Splicer<'a> {
    expansion: &'a mut Expansion,
    text: Text,
    bytes: &'a mut usize,
    escapes: &'a mut usize,
    relay_only: &'a mut Option<&'static str>,
    /// The greatest depth of a query that was put in.
    deepest: usize,
}

impl Splicer<'_> {
    fn table(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args: None, sample, .. } = factor else { return Ok(()) };
        let Some(seen @ Seen { view, columns }) = self.text.views.get(&TableReference::of(name)) else { return Ok(()) };
        if sample.is_some() {
            return Err(Error::unsupported("TABLESAMPLE of a view"));
        }
        let query = self.expansion.query(seen)?;
        *self.bytes += query.bytes;
        *self.escapes += query.escapes;
        *self.relay_only = self.relay_only.or(query.relay_only);
        self.deepest = self.deepest.max(query.depth);
        if *self.bytes > MAX_BYTES {
            return Err(too_large(&format!("come to more than {} MiB", MAX_BYTES >> 20)));
        }
        let mut quoted = |name: &str| {
            *self.escapes += usize::from(sql::name_needs_escaping(name));
            Ident::with_quote('"', name)
        };
        let (mut alias, schema) = match alias.take() {
            Some(alias) => (alias, None),
            None => {
                let name = Ident { span: name.span(), ..quoted(&Name::of(name)?.0.pop().unwrap_or_default()) };
                let schema = self.expansion.catalog.schema_name(view.schema).map(str::to_owned);
                (TableAlias { explicit: true, name, columns: Vec::new(), at: None }, schema)
            }
        };
        self.expansion.resolved.spliced.insert(TableReference::at(&alias.name), schema);
        let unnamed = columns.iter().skip(alias.columns.len());
        alias.columns.extend(unnamed.map(|name| TableAliasColumnDef { name: quoted(name), data_type: None }));
        *factor =
            TableFactor::Derived { lateral: false, subquery: Box::new(query.tree), alias: Some(alias), sample: None };
        Ok(())
    }

    /// `parts` ends in a table's name.
    fn requalify(&self, parts: &mut Vec<Ident>) {
        if let Some((before, [schema, table])) = parts.split_last_chunk()
            && before.iter().all(|database| fold(database) == DATABASE)
            && let Some(now) = self.text.qualifiers.get(&(fold(schema), fold(table)))
        {
            *parts = vec![Ident::with_quote('"', now), table.clone()];
        }
    }
}

impl VisitorMut for Splicer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _query: &mut ast::Query) -> ControlFlow<Error> {
        self.expansion.nesting += 1;
        if self.expansion.nesting > MAX_NESTING {
            return ControlFlow::Break(too_large("are nested too deeply"));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &mut ast::Query) -> ControlFlow<Error> {
        self.expansion.nesting -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &mut select.projection {
            if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) = item {
                let mut parts = table.0.iter().filter_map(ObjectNamePart::as_ident).cloned().collect();
                self.requalify(&mut parts);
                *table = parts.into();
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::CompoundIdentifier(parts) = expr {
            let column = parts.pop();
            self.requalify(parts);
            parts.extend(column);
        }
        ControlFlow::Continue(())
    }

    /// On the way out, so that what is put in is not visited as a part of this text.
    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.table(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

fn too_large(what: &str) -> Error {
    Error::new(SqlState::TOO_COMPLEX, format!("the statement's views {what}"))
        .with_hint("Define the views on nicknames, rather than on each other.")
}
