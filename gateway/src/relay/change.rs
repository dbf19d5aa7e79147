//! The table that a relayed INSERT, UPDATE or DELETE writes.
//!
//! It has to go by its own name, where a table that is read becomes a subquery of the nickname's columns. So the
//! statement is given those columns wherever it would mean "all". `crate::write` checks that it names no others.

use fedgate_api::quote_identifier;

use super::Declined;
use super::clauses::UNSAY;
use super::from::{FromItems, alias_for, verbatim_name};
use super::rewrite::Checked;
use crate::context::Resolved;
use crate::sql::ast::{
    Expr, FromTable, Ident, ObjectName, SelectItem, SetExpr, Statement, TableAliasWithoutColumns, TableFactor,
    TableObject,
};
use crate::sql::{Change, Kind, Mark, TableReference};

pub fn write_target(body: &mut SetExpr, resolved: &Resolved, items: &mut FromItems) -> Checked {
    let change = Change::of(body).map_err(|error| Declined(error.message.clone()))?;
    let lost = || Declined("it writes what is no nickname".to_owned());
    let nickname = resolved.tables.get(&TableReference::of(change.table)).ok_or_else(lost)?;
    // The source of an INSERT does not see its target.
    match (change.kind, change.returning) {
        (Kind::Insert { conflict: None, .. }, None) => {}
        _ if change.has_alias => items.names.alias(change.alias.clone()),
        _ => items.expose(nickname)?,
    }
    let only = if Mark::Only.starts(change.table) { "ONLY " } else { "" };
    let table = verbatim_name(format!("{only}{}", items.dialect.table(&nickname.table.name)));
    let columns = nickname.table.columns.iter().map(|column| quote_identifier(&column.name));
    let own_wildcards: Vec<_> =
        change.returning.into_iter().flatten().map(|item| change.is_own_wildcard(item)).collect();
    let (width, own_name) = (change.width(), change.alias);

    let rename = |factor: &mut TableFactor| {
        if let TableFactor::Table { name, alias, .. } = factor {
            *name = table.clone();
            alias.get_or_insert_with(|| alias_for(&own_name));
        }
    };
    let returning = match body {
        SetExpr::Insert(Statement::Insert(insert)) => {
            insert.table = TableObject::TableName(table.clone());
            let alias = Ident::new(quote_identifier(&own_name));
            insert.table_alias.get_or_insert(TableAliasWithoutColumns { explicit: true, alias });
            let overriding = insert.columns.pop_if(|last| Mark::Overriding.starts(last));
            if insert.columns.is_empty() && (width.is_some() || overriding.is_some()) {
                insert.columns = columns.clone().take(width.unwrap_or(usize::MAX)).map(verbatim_name).collect();
            }
            if let Some((last, ObjectName(mark))) = insert.columns.last_mut().zip(overriding) {
                let whose = mark[0].as_ident().and_then(|mark| Mark::Overriding.of(mark)).unwrap_or_default();
                *last = verbatim_name(format!("{last}) OVERRIDING {whose} VALUE{UNSAY}"));
            }
            &mut insert.returning
        }
        SetExpr::Update(Statement::Update(update)) => {
            rename(&mut update.table.relation);
            &mut update.returning
        }
        SetExpr::Delete(Statement::Delete(delete)) => {
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &mut delete.from;
            from.iter_mut().for_each(|target| rename(&mut target.relation));
            &mut delete.returning
        }
        _ => return Err(lost()),
    };
    let listed =
        columns.map(|column| format!("{}.{column}", quote_identifier(&own_name))).collect::<Vec<_>>().join(", ");
    for (item, _) in returning.iter_mut().flatten().zip(own_wildcards).filter(|(_, own)| *own) {
        *item = SelectItem::UnnamedExpr(Expr::Identifier(Ident::new(listed.clone())));
    }
    Ok(())
}
