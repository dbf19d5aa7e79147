//! One SELECT, clause by clause in the order of evaluation.

use std::collections::HashMap;

use datafusion::logical_expr::Expr;
use fedgate_api::types::Type;
use fedgate_api::{Error, Result, SqlState};

use super::expr::missing_table;
use super::query::output_position;
use super::{Binder, Field, Relation, refuse_if, step};
use crate::engine::ops::{Typed, Untyped};
use crate::engine::refusal;
use crate::sql::ast::{self, Distinct, GroupByExpr, OrderByExpr, SelectItem, SelectItemQualifiedWildcardKind};
use crate::sql::{Name, fold};

/// A SELECT's clauses as expressions over its FROM.
pub struct Clauses {
    /// The select list, then what only ORDER BY needs.
    pub outputs: Vec<Field>,
    pub groups: Vec<Typed>,
    pub aggregates: Vec<Expr>,
    pub having: Option<Expr>,
    pub windows: Vec<Expr>,
}

impl<'a> Binder<'a> {
    /// Returns the rows, the width of the select list, and the field of each item of `order_by`.
    pub(super) fn select(
        &mut self,
        select: &'a ast::Select,
        order_by: &'a [OrderByExpr],
    ) -> Result<(Relation, usize, Vec<usize>)> {
        let foreign = select.top.is_some() || select.qualify.is_some() || select.prewhere.is_some();
        let foreign_lists = select.lateral_views.len() + select.connect_by.len() + select.cluster_by.len();
        refuse_if(foreign || foreign_lists + select.distribute_by.len() + select.sort_by.len() > 0, "this clause")?;
        refuse_if(matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON")?;
        let GroupByExpr::Expressions(group_by, _) = &select.group_by else { return Err(refusal("GROUP BY ALL")) };

        let input = self.from(&select.from)?;
        let (filter, mut clauses, width, sorted) = self.within(&input, |binder| {
            let filter = select.selection.as_ref().map(|condition| binder.filter(condition)).transpose()?;
            let level = binder.level();
            (level.aggregates, level.windows, level.named_windows) =
                (Some(Vec::new()), Some(Vec::new()), &select.named_window);
            let mut outputs = binder.select_list(&select.projection)?;
            let width = outputs.len();
            let sorted = order_by
                .iter()
                .map(|item| binder.sort_field(&item.expr, &mut outputs, width))
                .collect::<Result<_>>()?;
            let windows = binder.level().windows.take().unwrap_or_default();
            let having = select.having.as_ref().map(|condition| binder.condition(condition)).transpose()?;
            let aggregates = binder.level().aggregates.take().unwrap_or_default();
            let groups =
                group_by.iter().map(|item| binder.group_item(item, &outputs[..width])).collect::<Result<_>>()?;
            Ok((filter, Clauses { outputs, groups, aggregates, having, windows }, width, sorted))
        })?;

        let mut plan = input.plan;
        if let Some(filter) = filter {
            plan = step(plan, |plan| plan.filter(filter))?;
        }
        if !clauses.groups.is_empty() || !clauses.aggregates.is_empty() || clauses.having.is_some() {
            plan = self.group(plan, &mut clauses)?;
        }
        for window in clauses.windows {
            plan = step(plan, |plan| plan.window([window]))?;
        }
        let mut relation = self.project(plan, clauses.outputs)?;
        if select.distinct == Some(Distinct::Distinct) {
            if relation.fields.len() > width {
                let message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
                return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
            }
            relation = self.distinct(relation, Vec::new())?;
        }
        Ok((relation, width, sorted))
    }

    fn select_list(&mut self, items: &'a [SelectItem]) -> Result<Vec<Field>> {
        let mut outputs = Vec::new();
        for item in items {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } if alias.quote_style != Some('\'') => {
                    (expr, Some(fold(alias)))
                }
                SelectItem::Wildcard(_) => {
                    outputs.extend(self.level().fields.iter().filter(|field| !field.merged).cloned());
                    continue;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                    let (Name(table), before) = (Name::of(table)?, outputs.len());
                    outputs.extend(self.level().fields.iter().filter(|field| field.table.ends_with(&table)).cloned());
                    if outputs.len() == before {
                        return Err(missing_table(&table));
                    }
                    continue;
                }
                _ => return Err(refusal(format_args!("the select item {item}"))),
            };
            let value = self.expr(expr)?;
            let name = alias.unwrap_or_else(|| column_name(expr, &self.subquery_names).0);
            // A constant stays open for a set operation to type. A parameter cannot wait, since it has no value yet.
            let is_parameter = matches!(value.untyped, Some(Untyped::Parameter(_)));
            outputs.push(Field::new(name, if is_parameter { value.coerce(Type::Text, self.zone)? } else { value }));
        }
        Ok(outputs.into_iter().map(|field| Field::new(field.name, field.value)).collect())
    }

    fn sort_field(&mut self, expr: &'a ast::Expr, outputs: &mut Vec<Field>, width: usize) -> Result<usize> {
        if let Some(position) = output_position(expr, &outputs[..width], "ORDER BY")? {
            return Ok(position);
        }
        let value = self.expr(expr)?.settle(Type::Text, self.zone)?;
        let same = |field: &Field| {
            (&field.value.expr, field.value.ty, &field.value.collation) == (&value.expr, value.ty, &value.collation)
        };
        Ok(outputs.iter().position(same).unwrap_or_else(|| {
            outputs.push(Field::new("sort", value));
            outputs.len() - 1
        }))
    }

    /// Unlike ORDER BY, GROUP BY prefers an input column to an output of the same name.
    fn group_item(&mut self, expr: &'a ast::Expr, outputs: &[Field]) -> Result<Typed> {
        let is_input = matches!(expr, ast::Expr::Identifier(name) if self.level().fields.iter().any(|field| field.name == fold(name)));
        let value = match if is_input { None } else { output_position(expr, outputs, "GROUP BY")? } {
            Some(position) => outputs[position].value.clone(),
            None => self.expr(expr)?,
        };
        if !value.expr.column_refs().iter().all(|column| self.level().schema.has_column(column)) {
            return Err(Error::new(
                SqlState::GROUPING_ERROR,
                "aggregate and window functions are not allowed in GROUP BY",
            ));
        }
        value.settle(Type::Text, self.zone)
    }
}

/// The name that PostgreSQL gives a column without an alias, and whether that name outranks the type of a cast.
fn column_name(expr: &ast::Expr, subqueries: &HashMap<*const ast::Query, String>) -> (String, bool) {
    let strong = |name: &str| (name.to_owned(), true);
    let weak = |name: String, inner: Option<&ast::Expr>| {
        inner.map(|inner| column_name(inner, subqueries)).filter(|inner| inner.1).unwrap_or((name, false))
    };
    let type_name = |data_type: &ast::DataType| {
        Type::from_name(&data_type.to_string()).and_then(Type::internal_name).unwrap_or_default()
    };
    match expr {
        ast::Expr::Identifier(name) => strong(&fold(name)),
        ast::Expr::CompoundIdentifier(parts) => strong(&parts.last().map(fold).unwrap_or_default()),
        ast::Expr::Function(call) => {
            strong(&Name::of(&call.name).ok().and_then(|mut name| name.0.pop()).unwrap_or_default())
        }
        ast::Expr::Nested(inner) | ast::Expr::Collate { expr: inner, .. } => column_name(inner, subqueries),
        ast::Expr::Cast { expr, data_type, .. } => weak(type_name(data_type), Some(expr)),
        ast::Expr::TypedString(typed) => weak(type_name(&typed.data_type), None),
        ast::Expr::Interval(_) => weak("interval".to_owned(), None),
        ast::Expr::Case { else_result, .. } => weak("case".to_owned(), else_result.as_deref()),
        ast::Expr::Exists { negated: false, .. } => strong("exists"),
        ast::Expr::Extract { .. } => strong("extract"),
        ast::Expr::Ceil { .. } => strong("ceil"),
        ast::Expr::Floor { .. } => strong("floor"),
        ast::Expr::Position { .. } => strong("position"),
        ast::Expr::Substring { shorthand, .. } => strong(if *shorthand { "substr" } else { "substring" }),
        ast::Expr::Trim { trim_where, .. } => strong(super::call::trim_function(*trim_where)),
        ast::Expr::Subquery(query) if let Some(name) = subqueries.get(&std::ptr::from_ref(&**query)) => strong(name),
        _ => weak("?column?".to_owned(), None),
    }
}
