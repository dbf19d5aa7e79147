//! What a subscription's SELECT makes of the source's rows, be they from a snapshot or from the log.
//!
//! A column that is selected as it is keeps its text, and so needs no type that the gateway knows.

use fedgate_api::types::Type;
use fedgate_api::{Column, Error, Field, Result, Row, SourceColumn, SourceTable, SqlState, Table};
use fedgate_catalog::{Computation, Subscription};

use super::{generated, needs_old_rows};
use crate::host::{Formula, Link};

pub struct Selection {
    pub items: Vec<Item>,
    /// The source's columns that the formula takes.
    operands: Vec<String>,
    formula: Option<Formula>,
}

pub struct Item {
    pub name: String,
    pub ty: Type,
    /// `None` for the formula's next output.
    pub source: Option<SourceColumn>,
    /// The source's columns that it depends on.
    reads: Vec<String>,
}

impl Item {
    fn plain(source: &SourceColumn, name: &str) -> Self {
        Self { name: name.to_owned(), ty: source.ty, source: Some(source.clone()), reads: vec![source.name.clone()] }
    }

    pub fn is_generated(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.generated)
    }
}

impl Selection {
    pub fn new(link: &Link, subscription: &Subscription, table: &SourceTable) -> Result<Self> {
        let items: Result<_> = match &subscription.tables.columns {
            None => Ok(table.columns.iter().map(|column| Item::plain(column, &column.name)).collect()),
            Some(listed) => listed.iter().map(|(source, name)| Ok(Item::plain(column(table, source)?, name))).collect(),
        };
        let mut own = Self { items: items?, operands: Vec::new(), formula: None };
        if let Some(computation) = &subscription.tables.computation {
            own.add(link.host.computation(link, &retyped(computation, table)?)?, computation);
            own.require_values(subscription, table)?;
        }
        Ok(own)
    }

    fn add(&mut self, formula: Formula, Computation { sources, places, .. }: &Computation) {
        for (output, place) in formula.outputs.iter().zip(places) {
            let reads = output.reads.iter().map(|operand| sources[*operand].clone()).collect();
            let item = Item { name: output.name.clone(), ty: output.ty, source: None, reads };
            self.items.insert(self.items.len().min(*place), item);
        }
        (self.operands, self.formula) = (sources.clone(), Some(formula));
    }

    /// Without whole old rows, the log has only the key of a row as it was, and lacks a long value that has not
    /// changed.
    fn require_values(&self, subscription: &Subscription, table: &SourceTable) -> Result<()> {
        let filter_reads = self.formula.as_ref().map_or(&[][..], |formula| &formula.filter_reads);
        for (place, name) in self.operands.iter().enumerate().filter(|_| !table.has_old_rows) {
            let ty = column(table, name)?.ty;
            let what = match () {
                () if table.key.contains(name) => continue,
                () if filter_reads.contains(&place) => "the filter",
                () if ty.size() < 0 && !matches!(ty, Type::Numeric(_)) => "an expression",
                () => continue,
            };
            return Err(needs_old_rows(subscription, format_args!("{what} on column \"{name}\"")));
        }
        Ok(())
    }

    pub fn is_plain(&self) -> bool {
        self.formula.is_none()
    }

    /// The source's columns that it reads. Some may come twice.
    pub fn inputs(&self) -> impl Iterator<Item = &String> + Clone {
        self.operands.iter().chain(self.items.iter().flat_map(|item| &item.source).map(|source| &source.name))
    }

    /// The places of the items by which a row is known. Those that are computed from the source's key will do where
    /// the target keeps them unique, as it does those that are `is_primary`.
    pub fn key(&self, table: &SourceTable, is_primary: impl Fn(usize) -> bool) -> Result<Vec<usize>> {
        let plain = |name: &String| {
            self.items.iter().position(|item| item.source.as_ref().is_some_and(|source| source.name == *name))
        };
        if let Some(key) = table.key.iter().map(plain).collect() {
            return Ok(key);
        }
        let reads = |place: usize| &self.items[place].reads;
        let is_of_key = |place: &usize| reads(*place).iter().all(|name| table.key.contains(name));
        let mut key = Vec::from_iter((0..self.items.len()).filter(is_of_key));
        key.retain(|place| is_primary(*place) && !reads(*place).is_empty());
        let Some(name) = table.key.iter().find(|name| key.iter().all(|place| !reads(*place).contains(name))) else {
            return Ok(key);
        };
        Err(Error::new(SqlState::INVALID_DEFINITION, format!("the SELECT lacks column \"{name}\" of the source's key"))
            .with_hint("Select it, or compute the target's primary key from it: changes find their rows by it."))
    }

    /// The table that would take just its rows.
    pub fn table(&self, subscription: &Subscription, source: &SourceTable) -> Result<Table> {
        let stored = Vec::from_iter(self.items.iter().enumerate().filter(|(_, item)| !item.is_generated()));
        let key = self.key(source, |_| true)?;
        let columns = stored.iter().map(|(_, item)| Column::new(&item.name, item.ty, "")).collect();
        let primary_key = key.iter().filter_map(|place| stored.iter().position(|(own, _)| own == place)).collect();
        Ok(Table { primary_key, ..Table::new(subscription.tables.target.clone(), columns) })
    }

    /// Whether a row of its inputs has all that the filter reads, and if it `is_new`, all that the expressions do.
    pub fn can_take(&self, row: &Row, is_new: bool) -> bool {
        let is_needed = |place| is_new || self.formula.as_ref().is_some_and(|own| own.filter_reads.contains(&place));
        let mut operands = row.fields().take(self.operands.len()).enumerate();
        operands.all(|(place, field)| field != Field::Unchanged || !is_needed(place))
    }

    /// From rows of its inputs. An item that is not `wanted` is not computed, and stays unknown.
    pub fn rows(
        &self,
        inputs: &[Row],
        wanted: impl Fn(usize) -> bool,
        adapt: impl for<'a> Fn(usize, Field<'a>) -> Field<'a>,
    ) -> Result<Vec<Option<Row>>> {
        let Some(formula) = &self.formula else {
            let adapted = |row: &Row| Some(Row::new(row.fields().enumerate().map(|(place, own)| adapt(place, own))));
            return Ok(inputs.iter().map(adapted).collect());
        };
        let outputs = (0..self.items.len()).filter(|place| self.items[*place].source.is_none()).enumerate();
        let omitted = Vec::from_iter(outputs.filter(|(_, place)| !wanted(*place)).map(|(output, _)| output));
        let row = |(input, computed): (&Row, Option<Row>)| {
            let (mut plain, computed) = (input.fields().skip(self.operands.len()), computed?);
            let mut computed = computed.fields();
            let field = |(place, item): (usize, &Item)| match &item.source {
                Some(_) => adapt(place, plain.next().unwrap_or(Field::Null)),
                None if wanted(place) => adapt(place, computed.next().unwrap_or(Field::Null)),
                None => Field::Unchanged,
            };
            Some(Row::new(Vec::from_iter(self.items.iter().enumerate().map(field))))
        };
        Ok(inputs.iter().zip((formula.evaluate)(inputs, &omitted)?).map(row).collect())
    }
}

fn column<'a>(table: &'a SourceTable, name: &str) -> Result<&'a SourceColumn> {
    table.columns.iter().find(|column| column.name == name).ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_COLUMN, format!("the source table has no column \"{name}\""))
            .with_hint("Restore it, or create the subscription anew without it.")
    })
}

/// With the types that its columns have now. A survey knows less than a nickname of those that users define.
fn retyped(computation: &Computation, table: &SourceTable) -> Result<Computation> {
    let mut computation = computation.clone();
    for (known, name) in computation.table.columns.iter_mut().zip(&computation.sources) {
        match column(table, name)? {
            now if now.generated => return Err(generated(name, "source, whose log lacks its values")),
            now if now.ty.internal_name().is_some() || !known.ty.travels_as_text() => known.ty = now.ty,
            _ => {}
        }
    }
    Ok(computation)
}
