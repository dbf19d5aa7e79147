//! How a subscription's rows get into its target table: which column fills which, and which rows there are its own.

use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{
    Bound, Column, Edit, EditKind, Error, Field, Part, Result, Row, Shape, SourceColumn, SourceTable, SqlState, Table,
    TableName,
};
use fedgate_catalog::Subscription;

use crate::host::Link;
use crate::target::{self, Writing};

pub struct Route {
    pub subscription: Arc<Subscription>,
    pub target: TableName,
    /// The source's columns that are read, and the target's that they fill.
    pub sources: Vec<SourceColumn>,
    pub columns: Vec<Column>,
    /// Places in those. Without any, a row is known by all its values.
    pub key: Vec<usize>,
    /// Whether the target table has no other column that holds anything of its own.
    pub fills_all: bool,
    /// The target's columns outside that to which OWNS gives one value. They tell its rows from others' with their
    /// keys.
    fixed: Vec<(Column, String)>,
    /// What it was made for, but for its parts.
    table: SourceTable,
}

impl Route {
    /// Under `*`, the target gets those of the columns that it lacks and that it `may_get`.
    pub async fn bind(
        link: &Link,
        subscription: &Arc<Subscription>,
        table: &SourceTable,
        may_get: impl Fn(&str) -> bool,
    ) -> Result<Self> {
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
        let fixed = subscription.owns().map_or(Ok(Vec::new()), |owns| link.host.equalities(owns))?;
        let route =
            Self::new(subscription, table, &target, ignores_case).and_then(|route| route.with_fixed(fixed, &target));
        route.map_err(|error| error.about(format_args!("subscription \"{}\"", subscription.name)))
    }

    fn new(subscription: &Arc<Subscription>, table: &SourceTable, target: &Table, ignores_case: bool) -> Result<Self> {
        let (mut sources, mut columns) = (Vec::<SourceColumn>::new(), Vec::<Column>::new());
        for (source, name) in selected(subscription, table)? {
            match find(target, name, ignores_case) {
                Some(column) if column.generated && source.generated => {}
                None if source.generated && subscription.tables.columns.is_none() => {}
                None => {
                    let message = format!("the target table {} has no column \"{name}\"", target.name);
                    return Err(Error::new(SqlState::UNDEFINED_COLUMN, message)
                        .with_hint("Add it there, or list the columns in the SELECT, with AS for another name."));
                }
                Some(column) if column.generated || source.generated => {
                    let side = if source.generated { "source, whose log lacks its values" } else { "target" };
                    return Err(Error::unsupported(format!("column \"{name}\", which is generated at the {side},"))
                        .with_hint("Leave it out of the SELECT, or have both tables generate it."));
                }
                Some(column) if columns.contains(column) => {
                    return Err(Error::new(
                        SqlState::DUPLICATE_COLUMN,
                        format!("column \"{name}\" specified more than once"),
                    ));
                }
                Some(column) => {
                    sources.push(source.clone());
                    columns.push(column.clone());
                }
            }
        }
        let place =
            |name: &String| sources.iter().position(|source| source.name == *name).ok_or_else(|| lacks_key(name));
        let key = table.key.iter().map(place).collect::<Result<_>>()?;
        if columns.is_empty() {
            return Err(Error::new(SqlState::INVALID_DEFINITION, "the SELECT has no column to replicate"));
        }
        let fills_all = target.columns.iter().all(|column| column.generated || columns.contains(column));

        let route = Self {
            subscription: subscription.clone(),
            target: target.name.clone(),
            sources,
            columns,
            key,
            fills_all,
            fixed: Vec::new(),
            table: table.with_parts(Vec::new()),
        };
        route.all_rows(&table.parts, &[]).map(|_| route)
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

    pub fn fits(&self, subscription: &Subscription, table: &SourceTable) -> bool {
        *self.subscription == *subscription && self.table.columns == table.columns && self.table.key == table.key
    }

    /// For each of its columns, the place in rows with these fields. They lack a column that was added later. `None` if
    /// they have one that it should have known of.
    pub fn places(&self, fields: &[String]) -> Option<Vec<Option<usize>>> {
        let places =
            Vec::from_iter(self.sources.iter().map(|source| fields.iter().position(|own| *own == source.name)));
        let is_known = |field: &String| self.table.columns.iter().any(|column| column.name == *field);
        let may_miss = self.subscription.tables.columns.is_none() || places.contains(&None);
        (!may_miss || fields.iter().all(is_known)).then_some(places)
    }

    /// A value of the source's column at that place, as the target's is to read it.
    pub fn adapt<'a>(&self, place: usize, field: Field<'a>) -> Field<'a> {
        match (field, self.sources[place].ty, self.columns[place].ty) {
            (Field::Text(text), Type::Bool, to) if to.is_integer() => {
                Field::Text(if text == b"t" { b"1" } else { b"0" })
            }
            (Field::Text(text), Type::Char(_), Type::Text | Type::Varchar(_)) => {
                Field::Text(&text[..text.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)])
            }
            _ => field,
        }
    }

    /// The same for a row that has just its columns.
    pub fn adapt_row(&self, row: &Row) -> Row {
        Row::new(row.fields().enumerate().map(|(place, field)| self.adapt(place, field)))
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

    /// `(id)=(5)`, for a row that starts with its identity.
    pub fn shown<'a>(&self, identity: impl Iterator<Item = Field<'a>>) -> String {
        let value = |field| match field {
            Field::Text(text) => format!("{:.100}", String::from_utf8_lossy(text)),
            _ => "null".to_owned(),
        };
        let pairs =
            self.identity().into_iter().zip(identity).map(|(place, field)| (&*self.columns[place].name, value(field)));
        let (names, values): (Vec<_>, Vec<_>) = pairs.unzip();
        format!("({})=({})", names.join(", "), values.join(", "))
    }

    /// The condition for the target's rows that come from these parts, if the target can tell them from the others.
    pub fn rows_of<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Option<String> {
        let bounds: Vec<_> = parts.into_iter().map(|part| self.bound(part)).collect::<Option<_>>()?;
        self.owned(Some(any(&bounds)))
    }

    /// The same for all the table's parts, beside which the `kept` rows stay. `None` is every row.
    pub fn all_rows(&self, parts: &[Part], kept: &[String]) -> Result<Option<String>> {
        if !self.subscription.keeps_detached() || !self.table.is_partitioned {
            return Ok(self.owned(None));
        }
        let bounds = parts.iter().filter(|part| part.bound != Bound::Rest).map(|part| self.bound(part));
        let Some(bounds) = bounds.collect::<Option<Vec<_>>>().filter(|_| parts.iter().all(|part| !part.is_guarded))
        else {
            return Err(Error::unsupported("DETACH_ACTION 'KEEP' for this table")
                .with_detail(
                    "It takes a primary key, and partitions by lists, or by ranges of numbers or dates, of columns \
                     that the target has under the same name and type.",
                )
                .with_hint("Use DETACH_ACTION 'DELETE'."));
        };
        let rest = format!("{} IS NOT TRUE", any(&Vec::from_iter(kept.iter().map(String::as_str))));
        let has_rest = parts.iter().any(|part| part.bound == Bound::Rest);
        Ok(self.owned(Some(any(&[bounds, Vec::from_iter(has_rest.then_some(&*rest))].concat()))))
    }

    fn bound<'a>(&self, part: &'a Part) -> Option<&'a str> {
        let Bound::Where(condition, names) = &part.bound else { return None };
        let is_alike = |name: &String, (source, column): (&SourceColumn, &Column)| {
            let (from, to) = (source.ty, column.ty);
            let compares_alike = from == to
                || (from.is_integer() && to.is_integer())
                || matches!((from, to), (Type::Text | Type::Varchar(_), Type::Text | Type::Varchar(_)))
                || (from, to) == (Type::TimestampTz, Type::Timestamp);
            source.name == *name && column.name == *name && compares_alike
        };
        names
            .iter()
            .all(|name| self.sources.iter().zip(&self.columns).any(|own| is_alike(name, own)))
            .then_some(condition)
    }

    /// The line break ends a comment.
    fn owned(&self, condition: Option<String>) -> Option<String> {
        let owns = self.subscription.owns().map(|owns| format!("({owns}\n)"));
        owns.into_iter().chain(condition).reduce(|owns, condition| format!("{owns} AND {condition}"))
    }
}

/// Each of the source's columns that it selects, with the name that it gives it.
pub fn selected<'a>(
    subscription: &'a Subscription,
    table: &'a SourceTable,
) -> Result<Vec<(&'a SourceColumn, &'a str)>> {
    let Some(listed) = &subscription.tables.columns else {
        return Ok(table.columns.iter().map(|column| (column, &*column.name)).collect());
    };
    let find = |(source, name): &'a (String, String)| match table.columns.iter().find(|column| column.name == *source) {
        Some(column) => Ok((column, &**name)),
        None => Err(Error::new(SqlState::UNDEFINED_COLUMN, format!("the source table has no column \"{source}\""))
            .with_hint("Restore it, or create the subscription anew without it.")),
    };
    listed.iter().map(find).collect()
}

pub fn lacks_key(column: &str) -> Error {
    Error::new(SqlState::INVALID_DEFINITION, format!("the SELECT lacks column \"{column}\" of the source's key"))
        .with_hint("Select it: changes find their rows by it.")
}

fn find<'a>(target: &'a Table, name: &str, ignores_case: bool) -> Option<&'a Column> {
    target.columns.iter().find(|own| own.name == name || (ignores_case && own.name.eq_ignore_ascii_case(name)))
}

/// In halves, so that a thousand partitions do not make an expression that deep.
fn any(conditions: &[&str]) -> String {
    match conditions {
        [] => "(false)".to_owned(),
        [only] => format!("({only})"),
        _ => {
            let (first, second) = conditions.split_at(conditions.len() / 2);
            format!("({} OR {})", any(first), any(second))
        }
    }
}
