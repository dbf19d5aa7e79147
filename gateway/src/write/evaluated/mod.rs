//! An INSERT, UPDATE or DELETE that no source can run whole. It becomes a query for the new values and the identity of
//! each row, and a second one that computes RETURNING from the rows which the target sends back.

mod per_row;
mod returning;
mod values;

use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{Action, Column, Conflict, Error, Format, Parameter, Result, Signature, SqlState};
use fedgate_catalog::Nickname;

use super::change::targets;
use super::feed::{Delivery, Feed};
use super::listed_columns;
use crate::context::{Context, Resolved};
use crate::plan::Plan;
use crate::session::Outcome;
use crate::sql::ast::{
    self, ConflictTarget, Expr, Ident, ObjectName, OnConflict, OnConflictAction, SelectItem, SetExpr, TableWithJoins,
};
use crate::sql::{self, Change, Kind, Name, Query, TableReference, assigned, fold};
use returning::Returning;
use values::{new_rows, new_values};

pub struct Evaluated {
    target: Arc<Nickname>,
    command: &'static str,
    action: Action,
    columns: Vec<Column>,
    /// Whether an INSERT lists no columns, and so may fill only the first.
    open_ended: bool,
    plan: Plan,
    returning: Option<Returning>,
}

fn refusal(what: &str) -> Error {
    Error::unsupported(format!("{what} in a statement that the gateway evaluates"))
        .with_hint("It works where all of a statement's tables are on one PostgreSQL server.")
}

impl Evaluated {
    pub async fn new(
        resolved: Resolved,
        parameters: &[Parameter],
        formats: &[Format],
        context: &Context,
    ) -> Result<Self> {
        if resolved.query.locks {
            return Err(refusal("FOR UPDATE or FOR SHARE"));
        }
        let targets = targets(&resolved)?;
        let ([(change, target)], Ok(_)) = (&targets[..], Change::of(&resolved.query.tree.body)) else {
            return Err(refusal("a WITH query that writes"));
        };
        let (mention, mut widened) = (TableReference::of(change.table), Nickname::clone(target));
        let (action, columns, tree) = match change.kind {
            Kind::Insert { columns, source, conflict } => {
                let columns = if columns.is_empty() { target.table.columns.clone() } else { named(target, columns)? };
                let (columns, tree) = new_rows(columns, source, parameters)?;
                (Action::Insert(conflict.map(plain_conflict).transpose()?), columns, tree)
            }
            Kind::Update { target: table, .. } | Kind::Delete { target: table } => {
                let identity = context.lease(target.server).await?.row_identity(target.table.name.clone()).await?;
                let is_new = |column: &&Column| super::column(target, &column.name).is_err();
                // The query sees those as columns of the table, which the statement must not.
                let reach = Change { returning: None, ..change.clone() }.reach();
                if let Some(hidden) = identity.iter().filter(is_new).find(|key| reach.names.contains(&key.name)) {
                    return Err(super::missing_column(target, &hidden.name));
                } else if reach.all {
                    return Err(refusal("a whole row of the target"));
                }
                widened.table.columns.extend(identity.iter().filter(is_new).cloned());
                // A key that is also a column is read as the nickname has it.
                let identity = identity.iter().map(|key| super::column(&widened, &key.name).cloned());
                let identity: Vec<_> = identity.collect::<Result<_>>()?;
                let (columns, values) = new_values(change, target, parameters)?;
                // Another item of the statement may have the target's own name too.
                let written = if change.has_alias {
                    vec![change.alias.clone()]
                } else {
                    context.qualifier(target, Name::of(change.table)?.0)
                };
                let key =
                    |key: &Column| Expr::CompoundIdentifier(written.iter().chain([&key.name]).map(quoted).collect());
                let items = identity.iter().map(key).chain(values).map(SelectItem::UnnamedExpr).collect();
                let from = [std::slice::from_ref(table), change.others].concat();
                let action = if columns.is_empty() { Action::Delete(identity) } else { Action::Update(identity) };
                (action, columns, select(items, from, change.filter)?)
            }
        };
        let mut query = part(&resolved, tree)?;
        query.tables.entry(mention).and_modify(|nickname| *nickname = Arc::new(widened));
        Ok(Self {
            target: Arc::clone(target),
            command: change.command(),
            action,
            columns,
            open_ended: matches!(change.kind, Kind::Insert { columns: [], .. }),
            plan: Plan::new(&query, parameters, context).await?,
            returning: Returning::new(change, &resolved, parameters, formats, context).await?,
        })
    }

    pub async fn signature(&self, context: &Context) -> Result<Signature> {
        let mut parameters = self.plan.signature(context).await?.parameters;
        let Some(Returning { signature, .. }) = &self.returning else {
            return Ok(Signature { parameters, columns: None });
        };
        // Each of the two queries calls those text that it does not use.
        for (oid, other) in
            parameters.iter_mut().zip(&signature.parameters).filter(|(oid, _)| **oid == Type::Text.oid())
        {
            *oid = *other;
        }
        Ok(Signature { parameters, columns: signature.columns.clone() })
    }

    pub async fn explain(self, context: &Context) -> Result<Vec<String>> {
        let verb = match self.action {
            Action::Update(_) => "Update",
            Action::Delete(_) => "Delete from",
            Action::Insert(_) | Action::Load(_) => "Insert into",
        };
        let server = &context.catalog.server_by_id(self.target.server)?.name;
        let lines = self.plan.explain(false, context).await?.into_iter().map(|line| format!("  {line}"));
        Ok([format!("{verb} {} on server {server}", self.target.table.name)].into_iter().chain(lines).collect())
    }

    pub async fn run(self, context: &Context) -> Result<Outcome> {
        let Self { target, command, action, mut columns, open_ended, plan, returning } = self;
        let feed = Feed::open(plan, target.server, context).await?;
        if let Action::Insert(_) = action {
            if open_ended {
                columns.truncate(feed.columns.len());
            }
            check_width(columns.len(), feed.columns.len())?;
        }
        let delivery =
            Delivery { target: &target, columns, action, returning: returning.is_some(), rows_read: Arc::default() };
        let (counts, returned) = feed.deliver(delivery, context).await?;
        let tag = format!("{command} {}", counts.written);
        match returning {
            Some(returning) => returning.rows(tag, returned, context).await,
            None => Ok(Outcome::Done(tag)),
        }
    }
}

/// A query made of pieces of the statement, under the statement's WITH, and with the tables that it mentions.
fn part(whole: &Resolved, mut tree: ast::Query) -> Result<Resolved> {
    if let Some(with) = &whole.query.tree.with {
        if tree.with.is_some() {
            let inner = Box::new(SetExpr::Query(Box::new(tree)));
            tree = ast::Query { body: inner, ..Query::parse("SELECT 1", 0)?.tree };
        }
        tree.with = Some(with.clone());
    }
    let mentions = sql::mentions(&tree);
    let mut part = Resolved { query: Arc::new(whole.query.with_tree(tree)), ..whole.clone() };
    part.tables.retain(|mention, _| mentions.contains(mention));
    part.views.retain(|mention, _| mentions.contains(mention));
    Ok(part)
}

fn select(items: Vec<SelectItem>, from: Vec<TableWithJoins>, filter: Option<&Expr>) -> Result<ast::Query> {
    let mut tree = Query::parse("SELECT 1", 0)?.tree;
    if let SetExpr::Select(select) = &mut *tree.body {
        (select.projection, select.from, select.selection) = (items, from, filter.cloned());
    }
    Ok(tree)
}

fn quoted(name: &String) -> Ident {
    Ident::with_quote('"', name)
}

fn named(target: &Nickname, names: &[ObjectName]) -> Result<Vec<Column>> {
    let plain = |name| <[String; 1]>::try_from(Name::of(name)?.0).map_err(|_| refusal("assigning to a field"));
    listed_columns(target, &names.iter().map(plain).collect::<Result<Vec<_>>>()?.concat())
}

fn check_width(columns: usize, values: usize) -> Result<()> {
    let message = match values.cmp(&columns) {
        std::cmp::Ordering::Equal => return Ok(()),
        std::cmp::Ordering::Greater => "INSERT has more expressions than target columns",
        std::cmp::Ordering::Less => "INSERT has more target columns than expressions",
    };
    Err(Error::new(SqlState::SYNTAX_ERROR, message))
}

fn plain_conflict(conflict: &OnConflict) -> Result<Conflict> {
    let other = || refusal("an ON CONFLICT that does more than SET column = excluded.column");
    let key = match &conflict.conflict_target {
        Some(ConflictTarget::Columns(key)) => key.iter().map(fold).collect(),
        Some(ConflictTarget::OnConstraint(_)) => return Err(refusal("ON CONFLICT ON CONSTRAINT")),
        None => Vec::new(),
    };
    let OnConflictAction::DoUpdate(update) = &conflict.action else { return Ok(Conflict { key, update: Vec::new() }) };
    let copied = |assignment: &ast::Assignment| match (assigned(assignment), &assignment.value) {
        ([name], Expr::CompoundIdentifier(parts)) if update.selection.is_none() => {
            let (name, parts) = (Name::of(name)?.0, parts.iter().map(fold).collect::<Vec<_>>());
            (parts[0] == "excluded" && parts[1..] == name).then(|| name.concat()).ok_or_else(other)
        }
        _ => Err(other()),
    };
    if key.is_empty() {
        return Err(Error::new(SqlState::SYNTAX_ERROR, "ON CONFLICT DO UPDATE requires the columns of a key"));
    }
    Ok(Conflict { key, update: update.assignments.iter().map(copied).collect::<Result<_>>()? })
}
