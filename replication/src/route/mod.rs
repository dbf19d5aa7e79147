//! How a subscription's rows get into its target table: which column fills which, and which rows there are its own.

mod bounds;
mod selection;
mod values;

use std::sync::Arc;

use fedgate_api::{
    Column, Edit, EditKind, Error, Field, Result, Row, Shape, SourceTable, SqlState, Table, TableName, quote_if_needed,
};
use fedgate_catalog::{Subscription, TargetType};

pub use selection::{Item, Selection};
pub use values::{object, shown};

use crate::conflict::Rule;
use crate::handler::Handler;
use crate::host::Link;
use crate::target::{self, Writing};

pub struct Route {
    pub subscription: Arc<Subscription>,
    pub target: TableName,
    /// What is made of the source's rows, and the target's columns that its items fill.
    pub selection: Selection,
    pub columns: Vec<Column>,
    /// Places in those. Without any, a row is known by all its values.
    pub key: Vec<usize>,
    /// Whether that is the target's primary key.
    pub is_keyed_alike: bool,
    /// Whether the target table has no other column that holds anything of its own.
    pub fills_all: bool,
    pub rule: Rule,
    /// What takes the changes, if no table does.
    pub handler: Option<Handler>,
    /// For each column, whether the target gives back just the value that it got.
    is_exact: Vec<bool>,
    /// The target's columns outside the key to which OWNS gives one value. They tell its rows from others' with their
    /// keys.
    fixed: Vec<(Column, String)>,
    /// What it was made for, but for its parts.
    pub table: SourceTable,
}

impl Route {
    /// Under `*`, the target gets those of the columns that it lacks and that it `may_get`.
    pub async fn bind(
        link: &Link,
        subscription: &Arc<Subscription>,
        table: &SourceTable,
        may_get: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let about = |error: Error| error.about(format_args!("subscription \"{}\"", subscription.name));
        let selection = Selection::new(link, subscription, table).map_err(about)?;
        let (target, handler) = match subscription.target_type() {
            TargetType::Table => (target_table(link, subscription, table, may_get).await?, None),
            _ => (selection.table(subscription, table).map_err(about)?, Some(Handler::open(link, subscription).await?)),
        };
        let fixed = subscription.owns().map_or(Ok(Vec::new()), |owns| link.host.equalities(owns))?;
        let route = || {
            let route = Self::new(subscription, table, selection, &target, link.target_wrapper()?.relays())?;
            let route = Self { handler, ..route.with_fixed(fixed, &target)? };
            route.all_rows(&table.parts, &[])?;
            Ok(Self { rule: Rule::new(link, &route)?, ..route })
        };
        route().map_err(about)
    }

    fn new(
        subscription: &Arc<Subscription>,
        table: &SourceTable,
        mut selection: Selection,
        target: &Table,
        is_postgres: bool,
    ) -> Result<Self> {
        let mut columns = Vec::<Column>::new();
        for item in std::mem::take(&mut selection.items) {
            let (name, is_generated) = (&item.name, item.is_generated());
            match find(target, name, !is_postgres) {
                Some(column) if column.generated && is_generated => {}
                None if is_generated && subscription.tables.columns.is_none() => {}
                None => {
                    let message = format!("the target table {} has no column \"{name}\"", target.name);
                    return Err(Error::new(SqlState::UNDEFINED_COLUMN, message)
                        .with_hint("Add it there, or list the columns in the SELECT, with AS for another name."));
                }
                Some(column) if column.generated || is_generated => {
                    return Err(generated(
                        name,
                        if is_generated { "source, whose log lacks its values" } else { "target" },
                    ));
                }
                Some(column) if columns.contains(column) => {
                    let message = format!("column \"{name}\" specified more than once");
                    return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
                }
                Some(column) => {
                    selection.items.push(item);
                    columns.push(column.clone());
                }
            }
        }
        let is_primary = |place: usize| target.primary_key.iter().any(|own| target.columns[*own] == columns[place]);
        let key = selection.key(table, is_primary)?;
        if columns.is_empty() {
            return Err(Error::new(SqlState::INVALID_DEFINITION, "the SELECT has no column to replicate"));
        }
        let is_exact = |(item, column)| values::is_exact(item, column, is_postgres);
        Ok(Self {
            subscription: subscription.clone(),
            target: target.name.clone(),
            is_keyed_alike: key.len() == target.primary_key.len() && key.iter().all(|place| is_primary(*place)),
            fills_all: target.columns.iter().all(|column| column.generated || columns.contains(column)),
            is_exact: selection.items.iter().zip(&columns).map(is_exact).collect(),
            selection,
            columns,
            key,
            rule: Rule::Stop,
            handler: None,
            fixed: Vec::new(),
            table: table.with_parts(Vec::new()),
        })
    }

    fn with_fixed(mut self, fixed: Vec<(String, String)>, target: &Table) -> Result<Self> {
        let own = Vec::from_iter(self.identity().into_iter().map(|place| &self.columns[place]));
        let fixed = fixed.into_iter().filter_map(|(name, value)| Some((find(target, &name, false)?.clone(), value)));
        let fixed = Vec::from_iter(fixed.filter(|(column, _)| !own.contains(&column)));
        let key = Vec::from_iter(target.primary_key.iter().map(|place| &target.columns[*place]));
        let open = key.iter().find(|column| !own.contains(column) && fixed.iter().all(|(own, _)| own != **column));
        if let Some(Column { name, .. }) =
            open.filter(|_| self.subscription.owns().is_some() && own.iter().all(|column| key.contains(column)))
        {
            return Err(Error::new(
                SqlState::INVALID_DEFINITION,
                "the source's key does not tell its rows from those of other sources",
            )
            .with_detail(format!("The target's key also has the column \"{name}\"."))
            .with_hint(format!("Have OWNS give it one value: {name} = ...")));
        }
        self.fixed = fixed;
        Ok(self)
    }

    pub fn calls(&self) -> bool {
        self.handler.as_ref().is_some_and(|handler| handler.shape.kind == EditKind::Call)
    }

    pub fn fits(&self, subscription: &Subscription, table: &SourceTable) -> bool {
        let own = &self.table;
        *self.subscription == *subscription
            && (&own.columns, &own.key, own.has_old_rows) == (&table.columns, &table.key, table.has_old_rows)
    }

    /// For each of the columns that it reads, the place in rows with these fields. They lack a column that was added
    /// later. `None` if they have one that it should have known of.
    pub fn places(&self, fields: &[String]) -> Option<Vec<Option<usize>>> {
        let places = Vec::from_iter(self.selection.inputs().map(|name| fields.iter().position(|own| own == name)));
        let is_known = |field: &String| self.table.columns.iter().any(|column| column.name == *field);
        let may_miss = self.subscription.tables.columns.is_none() || places.contains(&None);
        (!may_miss || fields.iter().all(is_known)).then_some(places)
    }

    /// Of rows that have just the columns that it reads, the target's. `None` is one that the filter keeps out.
    pub fn rows(&self, inputs: &[Row]) -> Result<Vec<Option<Row>>> {
        self.selection.rows(inputs, |_| true, |place, field| self.adapt(place, field))
    }

    /// The same for a row as it was. Where that lacks values, or cannot be computed and so has been skipped, its key
    /// will do. If not even that can be had, it is not in the target.
    pub fn old_row(&self, input: Row) -> Result<Option<Row>> {
        let (input, identity) = ([input], self.identity());
        for is_whole in [true, false].into_iter().skip(usize::from(input[0].is_partial())) {
            let wanted = |place| is_whole || identity.contains(&place);
            match self.selection.rows(&input, wanted, |place, field| self.adapt(place, field)) {
                Err(error) if !error.state.is_passing() => {}
                outcome => return outcome.map(|mut rows| rows.pop().flatten()),
            }
        }
        Ok(None)
    }

    /// The places of the values by which a row is known.
    pub fn identity(&self) -> Vec<usize> {
        if self.key.is_empty() { (0..self.columns.len()).collect() } else { self.key.clone() }
    }

    /// The values of a row by which it is known.
    pub fn key_of(&self, row: &Row) -> Row {
        if self.key.is_empty() {
            return row.clone();
        }
        Row::new(self.key.iter().map(|place| row.fields().nth(*place).unwrap_or(Field::Null)))
    }

    /// A row of which no more is known.
    pub fn row_of(&self, key: &Row) -> Row {
        let identity = self.identity();
        let field = |place| identity.iter().position(|own| *own == place).and_then(|part| key.fields().nth(part));
        Row::new((0..self.columns.len()).map(|place| field(place).unwrap_or(Field::Unchanged)))
    }

    /// Rows that name stored ones start with their keys. All have the values at the places that are `set`.
    pub fn edit(&self, kind: EditKind, set: impl IntoIterator<Item = usize>, mut rows: Vec<Row>) -> Edit {
        let column = |place: usize| self.columns[place].clone();
        let mut key = Vec::new();
        if !matches!(kind, EditKind::Insert | EditKind::Clear) {
            key.extend(self.identity().into_iter().map(column));
            let (own, fixed) =
                (key.len(), Vec::from_iter(self.fixed.iter().map(|(_, value)| Field::Text(value.as_bytes()))));
            for row in rows.iter_mut().filter(|_| !self.fixed.is_empty()) {
                let fields = Vec::from_iter(row.fields());
                *row = Row::new([&fields[..own], &fixed, &fields[own..]].concat());
            }
            key.extend(self.fixed.iter().map(|(column, _)| column.clone()));
        }
        Edit {
            shape: Arc::new(Shape {
                table: self.target.clone(),
                kind,
                key,
                columns: set.into_iter().map(column).collect(),
            }),
            rows,
        }
    }
}

async fn target_table(
    link: &Link,
    subscription: &Subscription,
    table: &SourceTable,
    may_get: impl Fn(&str) -> bool,
) -> Result<Table> {
    let name = &subscription.tables.target;
    let (mut target, ignores_case) = (target::describe(link, name).await?, !link.target_wrapper()?.relays());
    for source in table.columns.iter().filter(|own| subscription.tables.columns.is_none() && !own.generated) {
        if find(&target, &source.name, ignores_case).is_none() && may_get(&source.name) {
            let writing = Writing::begin(link, "alter").await?;
            writing.lease.add_column(name.clone(), source.name.clone(), source.ty).await?;
            writing.commit().await?;
            target = target::describe(link, name).await?;
        }
    }
    let nickname = subscription.target_nickname.map(|id| link.catalog.nickname_by_id(id)).transpose()?;
    for column in &mut target.columns {
        column.ty = nickname.and_then(|own| own.local_types.get(&column.name).copied()).unwrap_or(column.ty);
    }
    Ok(target)
}

fn generated(name: &str, side: &str) -> Error {
    Error::unsupported(format!("column \"{name}\", which is generated at the {side},"))
        .with_hint("Leave it out of the SELECT, or have both tables generate it.")
}

/// `what` is the subject of a sentence.
pub fn needs_old_rows(subscription: &Subscription, what: impl std::fmt::Display) -> Error {
    let name = [&subscription.tables.source.schema, &subscription.tables.source.name].map(|own| quote_if_needed(own));
    Error::new(SqlState::WRONG_STATE, format!("{what} needs values that the source's log may omit"))
        .with_hint(format!("At the source, run ALTER TABLE {} REPLICA IDENTITY FULL.", name.join(".")))
}

fn find<'a>(target: &'a Table, name: &str, ignores_case: bool) -> Option<&'a Column> {
    target.columns.iter().find(|own| own.name == name || (ignores_case && own.name.eq_ignore_ascii_case(name)))
}
