//! One SELECT, clause by clause in the order of evaluation.

use fedgate_api::types::Type;
use fedgate_api::{Error, Result, SqlState};

use super::call::sort_key;
use super::group::Clauses;
use super::names::missing_table;
use super::query::output_position;
use super::{Aggregates, Binder, Field, Level, Relation, refuse_if};
use crate::engine::plan::{Form, SortKey, Step};
use crate::engine::refusal;
use crate::sql::ast::{self, Distinct, GroupByExpr, OrderByExpr, SelectItem, SelectItemQualifiedWildcardKind};
use crate::sql::{Name, fold};

/// As in PostgreSQL.
const MAX_ITEMS: usize = 1664;

/// An item of the select list, or one column of a `*`.
pub enum Item<'a> {
    Written(&'a ast::Expr, Option<String>),
    Column(Field),
}

impl<'a> Binder<'_, 'a> {
    /// Returns the rows, not yet sorted, and the keys of `order_by`.
    pub(super) fn select(
        &mut self,
        select: &'a ast::Select,
        order_by: &'a [OrderByExpr],
    ) -> Result<(Relation, Vec<SortKey>)> {
        let foreign = select.top.is_some() || select.qualify.is_some() || select.prewhere.is_some();
        let foreign_lists = select.lateral_views.len() + select.connect_by.len() + select.cluster_by.len();
        refuse_if(foreign || foreign_lists + select.distribute_by.len() + select.sort_by.len() > 0, "this clause")?;
        let GroupByExpr::Expressions(group_by, _) = &select.group_by else { return Err(refusal("GROUP BY ALL")) };
        let distinct_on = if let Some(Distinct::On(exprs)) = &select.distinct { &exprs[..] } else { &[] };

        // A level in between keeps a LATERAL item here from seeing the FROM around this query.
        let (input, _) = self.within(Level::default(), |binder| binder.from(&select.from))?;
        // A subquery's expression is one value to the grouping, whatever it is made of.
        let input = self.materialize(input, |_| !group_by.is_empty())?;
        let Relation { node, fields } = self.told_apart(input, group_by);
        let returning = self.resolved.is_returning(select);
        let level = Level { fields, named_windows: &select.named_window, ..Level::default() };
        let ((node, mut clauses, width, places), _) = self.within(level, |binder| {
            let node = select.selection.iter().try_fold(node, |node, condition| binder.filter(node, condition))?;
            let items = binder.items(&select.projection)?;
            let sets = binder.grouping_sets(group_by, &items)?;
            let level = binder.level();
            refuse_if(level.groups_twice && sets.len() > 1, "grouping sets by an item that the select list repeats")?;
            level.aggregates = (!returning)
                .then(|| Aggregates { pending: std::mem::take(&mut level.pending), ..Aggregates::default() });
            let having = select.having.as_ref().map(|condition| binder.condition(condition)).transpose()?;
            let level = binder.level();
            let for_having = std::mem::take(&mut level.pending);
            (level.allows_windows, level.allows_sets) = (true, true);
            let mut outputs: Vec<_> = items.iter().map(|item| binder.output(item)).collect::<Result<_>>()?;
            let width = outputs.len();
            let sorted = order_by.iter().map(|item| &item.expr).chain(distinct_on);
            let places: Vec<_> =
                sorted.map(|expr| binder.sort_field(expr, &mut outputs, &items)).collect::<Result<_>>()?;
            let level = binder.level();
            let (aggregates, pending) =
                (level.aggregates.take().unwrap_or_default(), std::mem::take(&mut level.pending));
            Ok((node, Clauses { sets, aggregates, for_having, having, pending, outputs }, width, places))
        })?;

        let expands = clauses.pending.iter().any(|(step, _)| matches!(step, Step::Expand(..)));
        refuse_if(expands && !distinct_on.is_empty(), "a set-returning function with DISTINCT ON")?;
        let node = self.group(node, &mut clauses)?;
        let node = self.attach(node, clauses.pending);
        let mut relation = Relation { node, fields: clauses.outputs };
        // As in PostgreSQL, the select list is computed for all rows that are sorted or told apart.
        if !places.is_empty() || select.distinct == Some(Distinct::Distinct) {
            relation = self.materialize(relation, |_| true)?;
        }
        if select.distinct == Some(Distinct::Distinct) {
            if relation.fields.len() > width {
                let message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
                return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
            }
            relation = self.distinct(relation, Vec::new())?;
        }
        let (sorted, on) = places.split_at(order_by.len());
        let value = |place: &usize| relation.fields[*place].value.clone();
        let mut keys: Vec<_> = sorted.iter().zip(order_by).map(|(place, item)| sort_key(value(place), item)).collect();
        if !on.is_empty() {
            let leading = sorted.iter().take_while(|place| on.contains(place)).count();
            let missing: Vec<_> = on.iter().filter(|place| !sorted[..leading].contains(place)).collect();
            if leading < sorted.len() && !missing.is_empty() {
                let message = "SELECT DISTINCT ON expressions must match initial ORDER BY expressions";
                return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
            }
            let within = keys.split_off(leading);
            keys.extend(missing.into_iter().map(|place| SortKey::ascending(value(place))));
            let partition = on.iter().map(value).collect();
            relation.node = self.ranked_within(relation.node, "row_number", partition, within, 1);
        }
        relation.fields.truncate(width);
        Ok((relation, keys))
    }

    fn items(&mut self, written: &'a [SelectItem]) -> Result<Vec<Item<'a>>> {
        let mut items = Vec::new();
        for item in written {
            match item {
                SelectItem::UnnamedExpr(expr) => items.push(Item::Written(expr, None)),
                SelectItem::ExprWithAlias { expr, alias } if alias.quote_style != Some('\'') => {
                    items.push(Item::Written(expr, Some(fold(alias))));
                }
                SelectItem::Wildcard(_) => {
                    items.extend(self.level().fields.iter().filter(|field| !field.merged).cloned().map(Item::Column));
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                    let Name(table) = Name::of(table)?;
                    let of_table = |level: &Level| {
                        level.fields.iter().filter(|field| field.table.ends_with(&table)).cloned().collect::<Vec<_>>()
                    };
                    let mut levels = self.levels.iter().rev().filter(|level| !level.hidden).map(of_table);
                    let fields = levels.find(|fields| !fields.is_empty()).ok_or_else(|| missing_table(&table))?;
                    items.extend(fields.into_iter().map(Item::Column));
                }
                _ => return Err(refusal(format_args!("the select item {item}"))),
            }
            if items.len() > MAX_ITEMS {
                let message = format!("target lists can have at most {MAX_ITEMS} entries");
                return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message));
            }
        }
        Ok(items)
    }

    /// A constant stays open for a set operation to type. A parameter cannot wait, since it has no value yet.
    fn output(&mut self, item: &Item<'a>) -> Result<Field> {
        let (expr, alias) = match item {
            Item::Written(expr, alias) => (expr, alias),
            Item::Column(field) => {
                return self.count_term(&field.value).map(|()| Field::new(&field.name, field.value.clone()));
            }
        };
        let value = self.expr(expr)?;
        let value = if let Form::Parameter(_) = value.form { self.coerce(value, Type::Text)? } else { value };
        Ok(Field::new(alias.clone().unwrap_or_else(|| self.column_name(expr).0), value))
    }

    fn sort_field(&mut self, expr: &'a ast::Expr, outputs: &mut Vec<Field>, items: &[Item]) -> Result<usize> {
        let repeated = || items.iter().position(|item| matches!(item, Item::Written(written, _) if *written == expr));
        let value = match output_position(expr, &outputs[..items.len()], "ORDER BY")?.or_else(repeated) {
            Some(position) => outputs[position].value.clone(),
            None => self.settled(expr)?,
        };
        Ok(outputs.iter().position(|field| field.value == value).unwrap_or_else(|| {
            outputs.push(Field::new(self.planner.shown(&value), value));
            outputs.len() - 1
        }))
    }
}
