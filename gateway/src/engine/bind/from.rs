//! FROM: nicknames, WITH queries, subqueries and joins.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, TableReference as Qualifier};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use fedgate_api::types::{BatchBuilder, Type, Value};
use fedgate_api::{Collation, Comparison, Error, Result, SqlState};
use fedgate_catalog::Nickname;

use super::{Binder, Field, Relation, refuse_if, step};
use crate::engine::ops::cast::common_type;
use crate::engine::ops::compare::{coalesce, compare};
use crate::engine::ops::{Derivation, Typed};
use crate::engine::scan::RemoteTable;
use crate::engine::{Planned, refusal};
use crate::sql::ast::{self, JoinConstraint, JoinOperator, TableAlias, TableFactor, TableWithJoins};
use crate::sql::{Name, TableReference, fold, function_name};
use crate::system::View;

impl<'a> Binder<'a> {
    pub(super) fn from(&mut self, items: &'a [TableWithJoins]) -> Result<Relation> {
        let Some((first, rest)) = items.split_first() else { return Relation::single_row() };
        rest.iter().try_fold(self.joins(first)?, |left, item| {
            let right = self.joins(item)?;
            self.join(left, JoinType::Inner, right, &JoinConstraint::None)
        })
    }

    fn joins(&mut self, item: &'a TableWithJoins) -> Result<Relation> {
        item.joins.iter().try_fold(self.table(&item.relation)?, |left, join| {
            let (kind, constraint) = match &join.join_operator {
                JoinOperator::CrossJoin(constraint) => (JoinType::Inner, constraint),
                JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (JoinType::Inner, constraint),
                JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (JoinType::Left, constraint),
                JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => (JoinType::Right, constraint),
                JoinOperator::FullOuter(constraint) => (JoinType::Full, constraint),
                _ => return Err(refusal("this kind of join")),
            };
            if (*constraint == JoinConstraint::None) != matches!(join.join_operator, JoinOperator::CrossJoin(_)) {
                return Err(Error::new(
                    SqlState::SYNTAX_ERROR,
                    "syntax error: every JOIN but a CROSS JOIN needs ON or USING",
                ));
            }
            let right = self.table(&join.relation)?;
            self.join(left, kind, right, constraint)
        })
    }

    fn join(
        &mut self,
        left: Relation,
        kind: JoinType,
        right: Relation,
        constraint: &'a JoinConstraint,
    ) -> Result<Relation> {
        self.count_select()?;
        if let Some(field) =
            right.fields.iter().find(|b| !b.table.is_empty() && left.fields.iter().any(|a| a.table == b.table))
        {
            let message = format!("table name \"{}\" specified more than once", field.table.join("."));
            return Err(Error::new(SqlState::DUPLICATE_ALIAS, message).with_hint("Give one of them an alias."));
        }
        let shared: Vec<_> = match constraint {
            JoinConstraint::Using(names) => {
                names.iter().map(|name| Ok(Name::of(name)?.to_string())).collect::<Result<_>>()?
            }
            JoinConstraint::Natural => {
                let on_right = |a: &&Field| !a.merged && right.fields.iter().any(|b| !b.merged && a.name == b.name);
                left.fields.iter().filter(on_right).map(|field| field.name.clone()).collect()
            }
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let (mut left_fields, mut right_fields) = (left.fields, right.fields);
        let (mut fields, mut conditions) = (Vec::new(), Vec::new());
        for name in shared {
            let (a, b) = (merge(&mut left_fields, &name, "left")?, merge(&mut right_fields, &name, "right")?);
            conditions.push(compare(a.clone(), Comparison::Equal, b.clone(), self.zone)?.expr);
            let ty = common_type("JOIN/USING", [&a, &b])?;
            let value = match kind {
                JoinType::Full => coalesce(vec![a, b], self.zone)?,
                JoinType::Right => b.coerce(ty, self.zone)?,
                _ => a.coerce(ty, self.zone)?,
            };
            fields.push(Field::new(name, value));
        }
        fields.extend(left_fields.into_iter().chain(right_fields));
        let product = Relation { plan: step(left.plan.clone(), |plan| plan.cross_join(right.plan.clone()))?, fields };
        if let JoinConstraint::On(condition) = constraint {
            conditions.push(self.within(&product, |binder| binder.condition(condition))?);
        }
        if conditions.is_empty() {
            if kind == JoinType::Inner {
                return Ok(product);
            }
            conditions.push(lit(true));
        }
        Ok(Relation {
            plan: step(left.plan, |plan| plan.join_on(right.plan, kind, conditions))?,
            fields: product.fields,
        })
    }

    fn table(&mut self, factor: &'a TableFactor) -> Result<Relation> {
        let (relation, alias) = match factor {
            TableFactor::Table { name, alias, args: None, sample: None, with_hints, .. } if with_hints.is_empty() => {
                let Name(name_parts) = Name::of(name)?;
                let reference = TableReference::of(name);
                let relation = match (self.resolved.tables.get(&reference), self.resolved.views.get(&reference)) {
                    (Some(nickname), _) => self.nickname(nickname, name_parts)?,
                    (_, Some(view)) => self.view(view)?,
                    _ => self.with_query(&name_parts.concat())?,
                };
                (relation, alias)
            }
            TableFactor::Table { name, alias, args: Some(arguments), with_ordinality: false, .. }
                if function_name(name)? == "generate_series" =>
            {
                let name = alias.as_ref().map_or_else(|| "generate_series".to_owned(), |alias| fold(&alias.name));
                (self.series(name, &arguments.args)?, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse_if(*lateral || sample.is_some(), "LATERAL or TABLESAMPLE")?;
                (self.query(subquery)?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joins(table_with_joins)?, alias),
            _ => return Err(refusal(format_args!("the FROM item {factor}"))),
        };
        alias.iter().try_fold(relation, aliased)
    }

    fn nickname(&mut self, nickname: &Arc<Nickname>, written: Vec<String>) -> Result<Relation> {
        let table = match self.context.catalog.schema_name(nickname.schema) {
            Some(schema) => vec![schema.to_owned(), nickname.name.clone()],
            None => written,
        };
        let qualifier = Qualifier::bare(nickname.name.as_str());
        let columns = nickname.table.columns.iter().map(|column| (column.name.as_str(), column.ty, &column.collation));
        let (fields, schema) = self.stored_columns(&qualifier, &table, columns);
        if !nickname.table.primary_key.is_empty() {
            let columns: Vec<_> = fields.iter().map(|field| field.value.expr.clone()).collect();
            self.keyed_tables
                .push((nickname.table.primary_key.iter().map(|index| columns[*index].clone()).collect(), columns));
        }
        let server = self.context.catalog.server_by_id(nickname.server)?.clone();
        let provider = RemoteTable { nickname: nickname.clone(), server, schema };
        Ok(Relation { plan: scan(qualifier, provider)?, fields })
    }

    fn view(&mut self, view: &View) -> Result<Relation> {
        let (qualifier, columns) = (Qualifier::bare(view.name), (view.columns)());
        let collated = columns.iter().map(|(name, ty)| (*name, *ty, &Collation::Bytes));
        let (fields, schema) = self.stored_columns(&qualifier, &[view.schema.into(), view.name.into()], collated);
        let rows = BatchBuilder::table(&columns, &(view.rows)(&self.context.gateway))?;
        let rows = RecordBatch::try_new(schema.clone(), rows.columns().to_vec()).map_err(Error::internal)?;
        Ok(Relation { plan: scan(qualifier, MemTable::try_new(schema, vec![vec![rows]]).planned()?)?, fields })
    }

    /// The fields of one mention of a table, and the layout of its scan.
    fn stored_columns<'c>(
        &mut self,
        qualifier: &Qualifier,
        table: &[String],
        columns: impl Iterator<Item = (&'c str, Type, &'c Collation)>,
    ) -> (Vec<Field>, SchemaRef) {
        let (mut fields, mut layout) = (Vec::new(), Vec::new());
        for (name, ty, collation) in columns {
            let unique = self.unique(name);
            layout.push(ArrowField::new(&unique, ty.arrow(), true));
            let mut value = Typed::new(Expr::Column(Column::new(Some(qualifier.clone()), unique)), ty);
            if ty.is_string() {
                value.collation = Derivation::Column(collation.clone());
            }
            fields.push(Field { table: table.to_vec(), ..Field::new(name, value) });
        }
        (fields, Arc::new(Schema::new(layout)))
    }

    /// Each mention is bound afresh, seeing only what was in scope where the query was defined.
    fn with_query(&mut self, name: &str) -> Result<Relation> {
        let index = self.with.iter().rposition(|(cte, _)| fold(&cte.alias.name) == name);
        let index = index.ok_or_else(|| Error::internal("a table is neither a nickname nor a WITH query"))?;
        let (cte, depth) = self.with[index];
        let (later, inner) = (self.with.split_off(index), self.levels.split_off(depth));
        let relation = self.query(&cte.query);
        let nested = !inner.is_empty();
        self.with.extend(later);
        self.levels.extend(inner);
        let relation = relation?;
        refuse_if(nested && !relation.plan.all_out_ref_exprs().is_empty(), "a correlated WITH query")?;
        aliased(relation, &cte.alias)
    }

    fn series(&mut self, name: String, arguments: &'a [ast::FunctionArg]) -> Result<Relation> {
        let arguments = super::call::positional(arguments)?
            .into_iter()
            .map(|argument| self.standalone(argument)?.settle(Type::Int4, self.zone));
        let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
        let ty = if arguments.iter().any(|argument| argument.ty == Type::Int8) { Type::Int8 } else { Type::Int4 };
        let values: Option<Vec<_>> =
            arguments.iter().map(|argument| argument.value().filter(|_| argument.ty.is_integer())).collect();
        let range = |start, end, step| GenSeriesArgs::Int64Args {
            start,
            end,
            step,
            include_end: true,
            name: "generate_series",
        };
        let series = match values.as_deref() {
            Some(&[Value::Int(start), Value::Int(end)]) => range(start, end, 1),
            Some([_, _, Value::Int(0)]) => {
                return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "step size cannot equal zero"));
            }
            Some(&[Value::Int(start), Value::Int(end), Value::Int(step)]) => range(start, end, step),
            Some([_, _] | [_, _, _]) => range(1, 0, 1),
            _ => return Err(refusal("generate_series of anything but constant integers")),
        };
        let column = self.unique("value");
        let schema = Arc::new(Schema::new(vec![ArrowField::new(&column, Type::Int8.arrow(), false)]));
        let plan = scan(Qualifier::bare("generate_series"), GenerateSeriesTable::new(schema, series))?;
        let field =
            Field { table: vec![name.clone()], ..Field::new(name, Typed::new(cast(ident(column), ty.arrow()), ty)) };
        self.project(plan, vec![field])
    }
}

fn scan(name: Qualifier, provider: impl TableProvider) -> Result<LogicalPlan> {
    LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(provider)), None)
        .and_then(LogicalPlanBuilder::build)
        .planned()
}

fn aliased(mut relation: Relation, alias: &TableAlias) -> Result<Relation> {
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

/// Takes the column that USING names out of one side's unqualified names.
fn merge(fields: &mut [Field], name: &str, side: &str) -> Result<Typed> {
    let mut named = fields.iter_mut().filter(|field| !field.merged && field.name == name);
    match (named.next(), named.next()) {
        (Some(field), None) => {
            field.merged = true;
            Ok(field.value.clone())
        }
        (None, _) => {
            let message = format!("column \"{name}\" specified in USING clause does not exist in {side} table");
            Err(Error::new(SqlState::UNDEFINED_COLUMN, message))
        }
        _ => {
            let message = format!("common column name \"{name}\" appears more than once in {side} table");
            Err(Error::new(SqlState::AMBIGUOUS_COLUMN, message))
        }
    }
}
