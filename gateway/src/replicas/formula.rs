//! The SQL that replication evaluates for each row: a subscription's SELECT, and a CONFLICT_ACTION.

use std::ops::ControlFlow;
use std::sync::Arc;

use fedgate_api::{Column, Error, Result, SqlState, Table, TableName};
use fedgate_catalog::Nickname;
use fedgate_replication::Formula;

use crate::context::{Context, Resolved};
use crate::sql::ast::{
    self, Expr, FunctionArguments, Ident, ObjectName, SelectItem, SetExpr, TableFactor, Visit, Visitor,
    visit_expressions_mut,
};
use crate::sql::{Query, TableReference, fold, function_name};
use crate::{compute, engine, system};

/// Their values depend on more than their arguments, as those of the system's routines do.
const VOLATILE: &str = "
    clock_timestamp current_catalog current_database current_date current_role current_schema current_time
    current_timestamp current_user gen_random_uuid localtime localtimestamp nextval now pg_backend_pid pg_cancel_backend
    pg_sleep pg_terminate_backend random session_user set_config statement_timestamp timeofday transaction_timestamp
    user version";
const ROWS: [&str; 3] = ["old", "new", "target"];

/// The table and the select list of a query that has no other clause than WHERE.
pub fn parts(query: &Query) -> Result<(&ObjectName, &ast::Select)> {
    if let SetExpr::Select(select) = &*query.tree.body
        && let [from] = &select.from[..]
        && let TableFactor::Table { name, alias, args: None, sample: None, .. } = &from.relation
        && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
        && let list = Vec::from_iter(select.projection.iter().map(ToString::to_string)).join(", ")
        && let filter = select.selection.as_ref().map(|own| format!(" WHERE {own}")).unwrap_or_default()
        && query
            .tree
            .to_string()
            .split_whitespace()
            .eq(format!("SELECT {list} FROM {}{filter}", from.relation).split_whitespace())
        && query.relay_only.is_none()
    {
        return Ok((name, select));
    }
    Err(Error::unsupported("a join, a grouping or another clause in a subscription")
        .with_hint("Write SELECT expression [AS name], ... FROM one nickname [WHERE condition]."))
}

/// Whether the item is an expression, and not a column or `*`.
pub fn is_computed(item: &SelectItem) -> bool {
    let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { return false };
    !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

/// For the filter and the expressions of a query that reads the `table`.
pub fn computation(query: &Query, table: &Table, context: &Context) -> Result<Formula> {
    let mut tree = query.tree.clone();
    if let SetExpr::Select(select) = &mut *tree.body {
        select.projection.retain(is_computed);
    }
    compile(query.with_tree(tree), table.clone(), context)
}

/// The three rows become one, whose columns have names such as `new.id`.
pub fn judgement(query: &Query, columns: &[Column], context: &Context) -> Result<Formula> {
    let mut tree = query.tree.clone();
    let _ = visit_expressions_mut(&mut tree, |expr| {
        if let Expr::CompoundIdentifier(parts) = expr {
            let name = Vec::from_iter(parts.iter().map(fold)).join(".");
            *expr = Expr::Identifier(Ident::with_quote('"', name));
        }
        ControlFlow::<()>::Continue(())
    });
    let of_row = |row| columns.iter().map(move |own| Column { name: format!("{row}.{}", own.name), ..own.clone() });
    compile(
        query.with_tree(tree),
        Table::new(TableName::new("", "t"), ROWS.into_iter().flat_map(of_row).collect()),
        context,
    )
}

fn compile(query: Query, table: Table, context: &Context) -> Result<Formula> {
    let mention = TableReference::of(parts(&query)?.0);
    if let ControlFlow::Break(error) = query.tree.visit(&mut Steadiness { queries: 0 }) {
        return Err(error);
    }
    // No server has the id 0, so none is asked about what the engine lacks.
    let tables = [(mention, Arc::new(Nickname::unnamed(0, table.clone())))].into();
    let (views, spliced, extensions, targets, access) = Default::default();
    let (query, given) = (Arc::new(query), Some((mention, None)));
    let resolved = Resolved { query, tables, views, spliced, extensions, targets, access, given };
    let compiling = || compute::within(&context.scope, || engine::formula(&resolved, &table, context));
    tokio::task::block_in_place(compiling).map_err(|error| match error.state {
        SqlState::NOT_SUPPORTED => error.with_hint("Replicate the columns, and compute that in a view at the target."),
        _ => error,
    })
}

/// Refuses what could have another value for the same row.
struct Steadiness {
    queries: usize,
}

impl Visitor for Steadiness {
    type Break = Error;

    fn pre_visit_query(&mut self, _query: &ast::Query) -> ControlFlow<Error> {
        self.queries += 1;
        let hint = "An expression may read only the row of one nickname.";
        if self.queries > 1 {
            ControlFlow::Break(Error::unsupported("a subquery in replication").with_hint(hint))
        } else {
            ControlFlow::Continue(())
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        let (name, arguments) = match expr {
            // sqlparser takes these two for columns.
            Expr::Identifier(word)
                if word.quote_style.is_none() && ["current_role", "current_schema"].contains(&&*fold(word)) =>
            {
                (fold(word), 0)
            }
            Expr::Function(call) => {
                let arguments = if let FunctionArguments::List(list) = &call.args { list.args.len() } else { 0 };
                (function_name(&call.name).unwrap_or_default(), arguments)
            }
            _ => return ControlFlow::Continue(()),
        };
        if !VOLATILE.split_whitespace().any(|own| own == name)
            && system::routine(&name).is_none()
            && (&*name, arguments) != ("age", 1)
        {
            return ControlFlow::Continue(());
        }
        ControlFlow::Break(
            Error::unsupported(format!("the volatile function {name} in replication"))
                .with_detail("It could have another value when the same row is refreshed or changed.")
                .with_hint("Leave the column out, and give it a default at the target."),
        )
    }
}
