//! Which table's column each column of a result is. Drivers look up its name, NOT NULL and key by that.

use fedgate_api::ResultColumn;
use fedgate_catalog::Id;

use crate::context::{Context, Relation};
use crate::sql::ast::{Expr, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableFactor};
use crate::sql::{Name, Query, factors, fold};

struct Table {
    alias: String,
    id: Id,
    columns: Vec<String>,
}

/// Known only for a plain SELECT whose FROM has nicknames and views alone.
#[derive(Clone)]
pub struct Origins(Vec<Option<(Id, i16)>>);

impl Origins {
    pub fn of(query: &Query, context: &Context) -> Self {
        Self(origins(query, context).unwrap_or_default())
    }

    pub fn mark(&self, columns: &mut [ResultColumn]) {
        // They do not add up where USING has merged columns.
        if self.0.len() == columns.len() {
            columns.iter_mut().zip(&self.0).for_each(|(column, origin)| column.origin = *origin);
        }
    }
}

fn origins(Query { tree, .. }: &Query, context: &Context) -> Option<Vec<Option<(Id, i16)>>> {
    let (None, SetExpr::Select(select)) = (&tree.with, &*tree.body) else { return None };
    let tables: Vec<_> =
        select.from.iter().flat_map(factors).map(|factor| table(factor, context)).collect::<Option<_>>()?;
    let of = |alias: Option<String>| {
        let meant = tables.iter().filter(move |table| alias.as_ref().is_none_or(|alias| *alias == table.alias));
        meant.flat_map(|table| table.columns.iter().zip(1..).map(|(name, number)| (name, (table.id, number))))
    };
    let find = |alias, name: String| of(alias).find(|own| *own.0 == name).map(|own| own.1);
    let mut origins = Vec::new();
    for item in &select.projection {
        match item {
            SelectItem::Wildcard(_) => origins.extend(of(None).map(|own| Some(own.1))),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                origins.extend(of(Name::of(table).ok()?.0.pop()).map(|own| Some(own.1)));
            }
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => origins.push(match expr {
                Expr::Identifier(name) => find(None, fold(name)),
                Expr::CompoundIdentifier(parts) if let [alias, name] = &parts[..] => {
                    find(Some(fold(alias)), fold(name))
                }
                _ => None,
            }),
            _ => return None,
        }
    }
    Some(origins)
}

fn table(factor: &TableFactor, context: &Context) -> Option<Table> {
    let TableFactor::Table { name, alias, args: None, .. } = factor else { return None };
    let name = Name::of(name).ok()?;
    let id = match context.own_relation(&name).ok()? {
        Relation::Table(nickname) => nickname.id,
        Relation::View(view) => view.id,
        Relation::System(_) => return None,
    };
    let alias = match alias {
        Some(alias) => alias.columns.is_empty().then(|| fold(&alias.name))?,
        None => name.0.last()?.clone(),
    };
    Some(Table { alias, id, columns: context.catalog.column_names(id) })
}
