//! The items of FROM: nicknames, system views, WITH queries, subqueries and functions.

use std::sync::Arc;

use arrow::array::RecordBatch;
use fedgate_api::types::ColumnReader;
use fedgate_api::{Collation, Error, Result, SqlState};
use fedgate_catalog::Nickname;

use super::call::positional;
use super::{Binder, Field, Level, Relation};
use crate::engine::ops::Derivation;
use crate::engine::plan::{ColumnInfo, Step, Term};
use crate::engine::refusal;
use crate::sql::ast::{self, TableAlias, TableFactor};
use crate::sql::{Name, TableReference, fold, function_name};
use crate::system::View;

impl<'a> Binder<'_, 'a> {
    pub(super) fn table(&mut self, factor: &'a TableFactor) -> Result<Relation> {
        let (relation, alias) = match factor {
            TableFactor::Table { name, alias, args: None, sample: None, with_hints, .. } if with_hints.is_empty() => {
                let Name(name_parts) = Name::of(name)?;
                let reference = TableReference::of(name);
                let relation = match (self.resolved.tables.get(&reference), self.resolved.views.get(&reference)) {
                    (Some(nickname), _) => match &self.resolved.given {
                        Some((mention, rows)) if *mention == reference => {
                            self.given(nickname, name_parts, rows.as_ref())?
                        }
                        _ => self.nickname(nickname, name_parts),
                    },
                    (_, Some(view)) => self.view(view)?,
                    _ => self.with_query(&name_parts.concat())?,
                };
                (relation, alias)
            }
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality,
                ..
            }
            | TableFactor::Function { name, alias, args, with_ordinality, .. } => {
                (self.function_rows(&function_name(name)?, positional(args)?, *with_ordinality, alias)?, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. } => {
                (self.function_rows("unnest", array_exprs.iter().collect(), *with_ordinality, alias)?, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => {
                (self.seeing_earlier_items(*lateral, |binder| binder.subquery(subquery))?.0, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joins(table_with_joins)?, alias),
            _ => return Err(refusal(format_args!("the FROM item {factor}"))),
        };
        let mut relation = alias.iter().try_fold(relation, aliased)?;
        if let Some(Some(schema)) = self.resolved.spliced(factor) {
            relation.fields.iter_mut().for_each(|field| field.table.insert(0, schema.to_owned()));
        }
        Ok(relation)
    }

    /// Runs `bind` in a level of its own, and if it is `lateral` with the earlier items of this FROM in scope.
    pub(super) fn seeing_earlier_items<T>(
        &mut self,
        lateral: bool,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Level<'a>)> {
        let earlier = self.levels.iter().rev().take_while(|level| level.hidden && lateral).count();
        let start = self.levels.len() - earlier;
        self.levels[start..].iter_mut().for_each(|level| level.hidden = false);
        let outcome = self.within(Level::default(), bind);
        self.levels[start..].iter_mut().for_each(|level| level.hidden = true);
        outcome
    }

    fn nickname(&mut self, nickname: &Arc<Nickname>, written: Vec<String>) -> Relation {
        let table = self.planner.context.qualifier(nickname, written);
        let (first, mut fields) = (self.planner.columns.len(), Vec::new());
        for (index, column) in nickname.table.columns.iter().enumerate() {
            let collation = match &column.collation {
                Collation::Bytes if !column.ty.is_collatable() => Derivation::None,
                own if *own == nickname.table.collation => Derivation::Database(own.clone()),
                own => Derivation::Column(own.clone()),
            };
            let (name, origin) = (column.name.clone(), Some((nickname.clone(), index)));
            self.planner.columns.push(ColumnInfo { name: name.clone(), ty: column.ty, collation, origin });
            fields.push(Field {
                table: table.clone(),
                witness: column.not_null,
                ..Field::new(name, self.planner.reference(first + index))
            });
        }
        let node = self.planner.node(Step::Scan(nickname.clone(), first), []);
        if !nickname.table.primary_key.is_empty() {
            let key = nickname.table.primary_key.iter().map(|index| first + index).collect();
            self.keyed_tables.push((key, node.columns.clone()));
        }
        Relation { node, fields }
    }

    /// A nickname's columns, with these rows in place of its own.
    fn given(
        &mut self,
        nickname: &Arc<Nickname>,
        written: Vec<String>,
        batch: Option<&RecordBatch>,
    ) -> Result<Relation> {
        let Relation { fields, .. } = self.nickname(nickname, written);
        let ids: Vec<_> = fields.iter().filter_map(|field| field.value.column()).collect();
        ids.iter().for_each(|id| self.planner.columns[*id].origin = None);
        let readers = batch.map(ColumnReader::of_batch).transpose()?.unwrap_or_default();
        let constant = |row, (reader, field): (&ColumnReader, &Field)| Term::constant(&reader.get(row), field.value.ty);
        let row = |row| readers.iter().zip(&fields).map(|column| constant(row, column)).collect();
        let rows = (0..batch.map_or(0, RecordBatch::num_rows)).map(row).collect::<Result<_>>()?;
        Ok(Relation { node: self.planner.node(Step::Values(ids, rows), []), fields })
    }

    fn view(&mut self, view: &'static View) -> Result<Relation> {
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for (place, column) in view.columns.iter().enumerate() {
            let (id, table) = (self.planner.column(column.name, column.ty), vec![view.schema.into(), view.name.into()]);
            columns.push((id, place));
            fields.push(Field {
                table,
                table_oid: Some(view.oid),
                ..Field::new(column.name, self.planner.reference(id))
            });
        }
        let step = Step::System(view, view.contents(self.planner.context)?, columns);
        Ok(Relation { node: self.planner.node(step, []), fields })
    }
}

pub(super) fn aliased(mut relation: Relation, alias: &TableAlias) -> Result<Relation> {
    let name = fold(&alias.name);
    relation.fields.retain(|field| !field.merged);
    if alias.columns.len() > relation.fields.len() {
        let (has, given) = (relation.fields.len(), alias.columns.len());
        let message = format!("table \"{name}\" has {has} columns available but {given} columns specified");
        return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
    }
    relation.fields.iter_mut().zip(&alias.columns).for_each(|(field, column)| field.name = fold(&column.name));
    relation.fields.iter_mut().for_each(|field| field.table = vec![name.clone()]);
    Ok(relation)
}
