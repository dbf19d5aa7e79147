//! An INSERT, UPDATE or DELETE that no source can run whole. It becomes a query for the new values and the identity of
//! each row, and a second one that computes RETURNING from the rows which the target sends back.

use std::ops::ControlFlow;
use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{Action, Column, Conflict, Error, Format, Parameter, Result, Signature, Spooled, SqlState};
use fedgate_catalog::Nickname;
use futures::TryStreamExt;

use super::change::targets;
use super::feed::{Delivery, Feed};
use super::listed_columns;
use crate::context::{Context, Resolved};
use crate::plan::{Plan, expand_formats};
use crate::relay::allowed;
use crate::session::{Outcome, RowStream};
use crate::sql::ast::{
    self, CastKind, ConflictTarget, DataType, Expr, Ident, ObjectName, OnConflict, OnConflictAction, SelectItem,
    SetExpr, TableFactor, TableWithJoins, Value,
};
use crate::sql::{self, Change, Kind, Name, Query, TableReference, assigned, fold, function_name, is_default};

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

struct Returning {
    /// It reads the target's mention, whose rows are to be given.
    query: Resolved,
    mention: TableReference,
    parameters: Vec<Parameter>,
    formats: Vec<Format>,
    signature: Signature,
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
                let key = |key: &Column| Expr::CompoundIdentifier([&change.alias, &key.name].map(quoted).into());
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

impl Returning {
    async fn new(
        change: &Change<'_>,
        resolved: &Resolved,
        parameters: &[Parameter],
        formats: &[Format],
        context: &Context,
    ) -> Result<Option<Self>> {
        let Some(items) = change.returning else { return Ok(None) };
        let reads_others = || refusal("RETURNING of other columns than the target's");
        if !change.others.is_empty() && items.iter().any(|item| matches!(item, SelectItem::Wildcard(_))) {
            return Err(reads_others());
        }
        let mut tree = Query::parse("SELECT FROM t t", 0)?.tree;
        if let SetExpr::Select(select) = &mut *tree.body
            && let TableFactor::Table { name, alias: Some(alias), .. } = &mut select.from[0].relation
        {
            (*name, alias.name, select.projection) = (change.table.clone(), quoted(&change.alias), items.to_vec());
        }
        if sql::mentions(&tree).len() > 1 {
            return Err(reads_others());
        }
        let over_rows = |expr: &Expr| match expr {
            Expr::Function(call) if call.over.is_some() => ControlFlow::Break((SqlState::WINDOWING_ERROR, "window")),
            Expr::Function(call) if function_name(&call.name).is_ok_and(|name| allowed::aggregate(&name)) => {
                ControlFlow::Break((SqlState::GROUPING_ERROR, "aggregate"))
            }
            _ => ControlFlow::Continue(()),
        };
        if let ControlFlow::Break((state, kind)) = ast::visit_expressions(&tree, over_rows) {
            return Err(Error::new(state, format!("{kind} functions are not allowed in RETURNING")));
        }
        let (mut query, mention) = (part(resolved, tree)?, TableReference::of(change.table));
        query.given = Some((mention, None));
        let plan = Plan::new(&query, parameters, context).await.map_err(|error| match error.state {
            SqlState::UNDEFINED_TABLE if !change.others.is_empty() => reads_others(),
            _ => error,
        })?;
        let signature = plan.signature(context).await?;
        expand_formats(formats, signature.columns.as_ref().map_or(0, Vec::len))?;
        Ok(Some(Self { query, mention, parameters: parameters.to_vec(), formats: formats.to_vec(), signature }))
    }

    /// All of them are computed now, so that an error in one fails the statement.
    async fn rows(mut self, tag: String, returned: Spooled, context: &Context) -> Result<Outcome> {
        let (mut batches, mut spool) = (returned.replay(), context.gateway.sources.spool());
        while let Some(batch) = batches.try_next().await? {
            self.query.given = Some((self.mention, Some(batch)));
            let (_, mut rows) =
                Plan::new(&self.query, &self.parameters, context).await?.rows(&self.formats, context).await?;
            while let Some(rows) = rows.try_next().await? {
                spool.push_rows(rows).await?;
            }
        }
        let rows = spool.replay_rows().await?;
        Ok(Outcome::Rows(RowStream::complete(tag, self.signature.columns.unwrap_or_default(), rows)))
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

/// The query for an INSERT's rows, and the columns that are not left to their defaults.
fn new_rows(
    mut columns: Vec<Column>,
    source: Option<&ast::Query>,
    parameters: &[Parameter],
) -> Result<(Vec<Column>, ast::Query)> {
    let Some(mut tree) = source.cloned() else { return Ok((Vec::new(), select(Vec::new(), Vec::new(), None)?)) };
    match &mut *tree.body {
        SetExpr::Values(values) => {
            let defaults = |row: &ast::Parens<Vec<Expr>>| row.content.iter().map(is_default).collect::<Vec<_>>();
            let left_out = values.rows.first().map(defaults).unwrap_or_default();
            if values.rows.iter().any(|row| row.content.len() == left_out.len() && defaults(row) != left_out) {
                return Err(refusal("DEFAULT in only some rows of a column"));
            } else if left_out.len() > columns.len() {
                check_width(columns.len(), left_out.len())?;
            }
            let mut flags = left_out.iter();
            columns.retain(|_| flags.next() != Some(&true));
            for row in &mut values.rows {
                row.content.retain(|value| !is_default(value));
                for (value, column) in row.content.iter_mut().zip(&columns) {
                    // Each row is assigned by itself, so a text column takes values of several types.
                    settle(value, column.ty, column.ty.is_string(), parameters);
                }
            }
            if values.rows.iter().all(|row| row.content.is_empty()) {
                tree = Query::parse(&format!("SELECT FROM generate_series(1, {})", values.rows.len()), 0)?.tree;
            }
        }
        SetExpr::Select(select) => {
            for (item, column) in select.projection.iter_mut().zip(&columns) {
                let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { break };
                settle(expr, column.ty, false, parameters);
            }
        }
        _ => {}
    }
    Ok((columns, tree))
}

/// The columns that an UPDATE sets, and their values.
fn new_values(change: &Change, target: &Nickname, parameters: &[Parameter]) -> Result<(Vec<Column>, Vec<Expr>)> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for assignment in change.assignments() {
        names.extend_from_slice(assigned(assignment));
        match (&assignment.target, &assignment.value) {
            (ast::AssignmentTarget::ColumnName(_), value) => values.push(value.clone()),
            (_, Expr::Tuple(row)) => values.extend_from_slice(row),
            _ => return Err(refusal("setting several columns from one value")),
        }
        if names.len() != values.len() {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "number of columns does not match number of values"));
        }
    }
    if values.iter().any(is_default) {
        return Err(refusal("SET column = DEFAULT"));
    }
    let columns = named(target, &names)?;
    values.iter_mut().zip(&columns).for_each(|(value, column)| settle(value, column.ty, false, parameters));
    Ok((columns, values))
}

/// Gives a constant or a parameter whose type is open that of its column. A type that only the target can read stays text.
fn settle(value: &mut Expr, ty: Type, always: bool, parameters: &[Parameter]) {
    let is_open = match &*value {
        Expr::Value(constant) => match &constant.value {
            Value::Placeholder(mark) => {
                let parameter = mark[1..].parse().ok().and_then(|number: usize| parameters.get(number.checked_sub(1)?));
                parameter.is_some_and(|parameter| parameter.oid == 0)
            }
            other => *other == Value::Null || other.clone().into_string().is_some(),
        },
        _ => false,
    };
    if (is_open || always) && ty.is_readable() && ty != Type::Enum {
        let name = if ty.is_string() { Type::Text } else { ty.unbounded() }.to_string();
        let (expr, data_type) = (Box::new(value.clone()), DataType::Custom(vec![Ident::new(name)].into(), Vec::new()));
        *value = Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None, array: false };
    }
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
