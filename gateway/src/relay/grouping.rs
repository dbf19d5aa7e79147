//! `GROUP BY` a table's primary key lets a query use the table's other columns too. The source would not allow that,
//! because it sees each nickname as a subquery. So those columns are added to the `GROUP BY`, which changes no group.

use std::iter::repeat;
use std::ops::ControlFlow;

use fedgate_api::quote_identifier;

use super::rewrite::Checked;
use super::{Declined, allowed};
use crate::context::Resolved;
use crate::sql::ast::{
    AccessExpr, Expr, GroupByExpr, Ident, OrderBy, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    TableFactor, TableWithJoins, Value, Visit, Visitor, visit_expressions,
};
use crate::sql::{TableReference, fold, function_name};

/// The built-in types that have no equality to group by.
const UNGROUPABLE: &[&str] = &["json", "xml", "jsonpath", "point", "line", "lseg", "box", "path", "polygon", "circle"];

/// A column's table, if it is given, and its name, unless it is `*`.
type Mention = (Option<String>, Option<String>);

pub fn add_dependent_columns(select: &mut Select, order_by: Option<&OrderBy>, resolved: &Resolved) -> Checked {
    let groups = match &select.group_by {
        GroupByExpr::Expressions(groups, _) if !groups.is_empty() => groups,
        _ => return Ok(()),
    };
    let mut tables = Vec::new();
    for factor in select.from.iter().flat_map(factors) {
        if let TableFactor::Table { name, alias, args: None, .. } = factor
            && let Some(nickname) = resolved.tables.get(&TableReference::of(name))
        {
            let renamed = alias.iter().flat_map(|alias| &alias.columns).map(|column| Some(fold(&column.name)));
            let names = nickname.table.columns.iter().zip(renamed.chain(repeat(None)));
            let names: Vec<_> = names.map(|(column, name)| name.unwrap_or_else(|| column.name.clone())).collect();
            tables.push((
                alias.as_ref().map_or(nickname.name.clone(), |alias| fold(&alias.name)),
                &nickname.table,
                names,
            ));
        }
    }
    let is_column = |name: &String| tables.iter().any(|(.., names)| names.contains(name));
    let result = |group: &Expr| by_position(group, select).or_else(|| by_alias(group, select, is_column));
    let whole = |group: &&Expr| !matches!(group, Expr::CompoundFieldAccess { .. });
    let in_every_set =
        groups.iter().filter_map(|group| if let Expr::GroupingSets(sets) = group { Some(sets) } else { None });
    let in_every_set = in_every_set
        .flat_map(|sets| sets.iter().take(1).flatten().filter(|item| sets.iter().all(|set| set.contains(item))));
    let grouped: Vec<_> = groups
        .iter()
        .chain(in_every_set)
        .map(|group| result(group).unwrap_or(group))
        .filter(whole)
        .filter_map(mention)
        .collect();
    // A column of a grouping set is NULL in some groups, so it must not be added to all.
    let (mut in_sets, mut used) = (Vec::new(), Ungrouped::default());
    for group in groups.iter().filter(|group| matches!(group, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_)))
    {
        let _ = visit_expressions(group, |expr| {
            in_sets.extend(mention(result(expr).unwrap_or(expr)));
            ControlFlow::<()>::Continue(())
        });
    }
    let _ = (
        select.distinct.visit(&mut used),
        select.projection.visit(&mut used),
        select.having.visit(&mut used),
        select.named_window.visit(&mut used),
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
    for (own_name, table, names) in &tables {
        let among = |mentions: &[Mention], column: &String| {
            mentions.iter().any(|(table, name)| {
                table.iter().all(|table| table == own_name) && name.iter().all(|name| name == column)
            })
        };
        if table.primary_key.is_empty() || !table.primary_key.iter().all(|index| among(&grouped, &names[*index])) {
            continue;
        }
        let whole_row = !is_column(own_name) && used.found.contains(&(None, Some(own_name.clone())));
        added.extend(whole_row.then(|| quote_identifier(own_name)));
        for (column, name) in table.columns.iter().zip(names) {
            let needed = among(&used.found, name) && !among(&grouped, name) && !among(&in_sets, name);
            if (needed || whole_row) && UNGROUPABLE.contains(&column.declared.trim_end_matches("[]")) {
                return Err(Declined(format!("it groups by a primary key, and column \"{name}\" has no equality")));
            }
            added.extend(needed.then(|| format!("{}.{}", quote_identifier(own_name), quote_identifier(name))));
        }
    }
    if let GroupByExpr::Expressions(groups, _) = &mut select.group_by {
        groups.extend(added.into_iter().map(|sql| Expr::Identifier(Ident::new(sql))));
    }
    Ok(())
}

/// The tables of a FROM item whose own names can be used.
fn factors(item: &TableWithJoins) -> Vec<&TableFactor> {
    let own = item.joins.iter().map(|join| &join.relation).chain([&item.relation]);
    own.flat_map(|factor| match factor {
        TableFactor::NestedJoin { table_with_joins, alias: None } => factors(table_with_joins),
        _ => vec![factor],
    })
    .collect()
}

/// In GROUP BY, a table's column comes before a result column of its name.
fn by_alias<'a>(group: &Expr, select: &'a Select, is_column: impl Fn(&String) -> bool) -> Option<&'a Expr> {
    let Expr::Identifier(name) = group else { return None };
    let name = Some(fold(name)).filter(|name| !is_column(name))?;
    select.projection.iter().find_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if fold(alias) == name => Some(expr),
        _ => None,
    })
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
        Expr::CompoundFieldAccess { root, access_chain } => match (&**root, access_chain.first()) {
            (Expr::Identifier(table), Some(AccessExpr::Dot(Expr::Identifier(name)))) => {
                Some((Some(fold(table)), Some(fold(name))))
            }
            _ => None,
        },
        _ => None,
    }
}

/// Finds the columns that are used outside the query's aggregates. In a subquery any name may be one, and one too many
/// does no harm.
#[derive(Default)]
struct Ungrouped {
    subqueries: usize,
    aggregates: usize,
    found: Vec<Mention>,
}

fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_none() && function_name(&call.name).is_ok_and(|name| allowed::aggregate(&name)))
}

impl Visitor for Ungrouped {
    type Break = ();

    fn pre_visit_query(&mut self, _query: &Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.aggregates += usize::from(self.subqueries == 0 && is_aggregate(expr));
        self.found.extend(mention(expr).filter(|_| self.aggregates == 0));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.aggregates -= usize::from(self.subqueries == 0 && is_aggregate(expr));
        ControlFlow::Continue(())
    }
}
