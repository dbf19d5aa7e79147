//! `GROUP BY` a table's primary key lets a query use the table's other columns too. The source would not allow that,
//! because it sees each nickname as a subquery. So those columns are added to the `GROUP BY`, which changes no group.

use std::ops::ControlFlow;

use fedgate_api::quote_identifier;

use super::allowed;
use crate::context::Resolved;
use crate::sql::ast::{
    Expr, GroupByExpr, Ident, OrderBy, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, TableFactor, Value,
    Visit, Visitor,
};
use crate::sql::{TableReference, fold, function_name};

/// A column's table, if it is given, and its name, unless it is `*`.
type Mention = (Option<String>, Option<String>);

pub fn add_dependent_columns(select: &mut Select, order_by: Option<&OrderBy>, resolved: &Resolved) {
    let groups = match &select.group_by {
        GroupByExpr::Expressions(groups, _) if !groups.is_empty() && !groups.iter().any(is_grouping_set) => groups,
        _ => return,
    };
    let grouped: Vec<_> =
        groups.iter().filter_map(|group| mention(by_position(group, select).unwrap_or(group))).collect();
    let mut used = Ungrouped::default();
    let _ = (
        select.projection.visit(&mut used),
        select.having.visit(&mut used),
        order_by.map(|order_by| order_by.visit(&mut used)),
    );
    for item in &select.projection {
        match item {
            SelectItem::Wildcard(_) => used.found.push((None, None)),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                used.found.push((table.0.last().and_then(|part| part.as_ident()).map(fold), None));
            }
            _ => {}
        }
    }

    let mut added = Vec::new();
    for factor in
        select.from.iter().flat_map(|item| item.joins.iter().map(|join| &join.relation).chain([&item.relation]))
    {
        let TableFactor::Table { name, alias, .. } = factor else { continue };
        let Some(nickname) = resolved.tables.get(&TableReference::of(name)) else { continue };
        let (table, own_name) =
            (&nickname.table, alias.as_ref().map_or(nickname.name.clone(), |alias| fold(&alias.name)));
        let among = |mentions: &[Mention], column: &String| {
            mentions.iter().any(|(table, name)| {
                table.iter().all(|table| *table == own_name) && name.iter().all(|name| name == column)
            })
        };
        let keyed = !table.primary_key.is_empty()
            && table.primary_key.iter().all(|index| among(&grouped, &table.columns[*index].name));
        if keyed && alias.iter().all(|alias| alias.columns.is_empty()) {
            let dependent = table
                .columns
                .iter()
                .filter(|column| among(&used.found, &column.name) && !among(&grouped, &column.name));
            let reference =
                |name: &String| Ident::new(format!("{}.{}", quote_identifier(&own_name), quote_identifier(name)));
            added.extend(dependent.map(|column| Expr::Identifier(reference(&column.name))));
        }
    }
    if let GroupByExpr::Expressions(groups, _) = &mut select.group_by {
        groups.extend(added);
    }
}

/// In these a column is NULL in some groups, so it must not be added to all.
fn is_grouping_set(group: &Expr) -> bool {
    matches!(group, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_))
}

fn by_position<'a>(group: &Expr, select: &'a Select) -> Option<&'a Expr> {
    let Expr::Value(value) = group else { return None };
    let Value::Number(digits, _) = &value.value else { return None };
    let expression = |item: &'a SelectItem| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    };
    // After a `*`, positions no longer count items.
    select.projection.iter().map_while(expression).nth(digits.parse::<usize>().ok()?.checked_sub(1)?)
}

fn mention(expr: &Expr) -> Option<Mention> {
    match expr {
        Expr::Nested(inner) => mention(inner),
        Expr::Identifier(name) => Some((None, Some(fold(name)))),
        Expr::CompoundIdentifier(parts) => {
            parts.last_chunk().map(|[table, name]| (Some(fold(table)), Some(fold(name))))
        }
        _ => None,
    }
}

/// Finds the columns that are used outside aggregates and subqueries.
#[derive(Default)]
struct Ungrouped {
    depth: usize,
    found: Vec<Mention>,
}

fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_none() && function_name(&call.name).is_ok_and(|name| allowed::aggregate(&name)))
}

impl Visitor for Ungrouped {
    type Break = ();

    fn pre_visit_query(&mut self, _query: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.depth += usize::from(is_aggregate(expr));
        self.found.extend(mention(expr).filter(|_| self.depth == 0));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.depth -= usize::from(is_aggregate(expr));
        ControlFlow::Continue(())
    }
}
