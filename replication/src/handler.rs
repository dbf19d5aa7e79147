//! Targets that take each change as it is, not its effect: a history table, or a procedure.

use std::sync::Arc;

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Column, EditKind, Error, NewTable, Result, Row, Shape, SqlState, Table};
use fedgate_catalog::{Subscription, TargetType};

use crate::host::Link;
use crate::replay::Origin;
use crate::route::Route;
use crate::target;

/// A history table's columns. A procedure gets the last of them.
const COLUMNS: [(&str, Type); 7] = [
    ("subscription", Type::Text),
    ("position", Type::Int8),
    ("sequence", Type::Int8),
    ("committed", Type::TimestampTz),
    ("operation", Type::Text),
    ("old_row", Type::JSONB),
    ("new_row", Type::JSONB),
];
const ARGUMENTS: usize = 3;

pub struct Handler {
    pub shape: Arc<Shape>,
}

impl Handler {
    pub async fn open(link: &Link, subscription: &Subscription) -> Result<Self> {
        let table = subscription.tables.target.clone();
        let (kind, columns) = if subscription.target_type() == TargetType::History {
            (EditKind::Insert, history_columns(&target::describe(link, &table).await?)?)
        } else if link.client()?.lease(link.queue.target).await?.has_procedure(table.clone(), ARGUMENTS).await? {
            let arguments = COLUMNS[COLUMNS.len() - ARGUMENTS..].iter();
            (EditKind::Call, arguments.map(|(name, _)| Column::new(name, Type::Text, "text")).collect())
        } else {
            let message = format!("server \"{}\" has no procedure {table} with three arguments", link.target_name());
            return Err(Error::new(SqlState::UNDEFINED_FUNCTION, message).with_hint(
                "Create one that takes the operation as text, and the old and the new row as JSON, and let the \
                 mapping's user run it. Or use TARGET_TYPE 'HISTORY'.",
            ));
        };
        Ok(Self { shape: Arc::new(Shape { table, kind, key: Vec::new(), columns }) })
    }

    pub fn history_table(subscription: &Subscription) -> NewTable {
        let columns = COLUMNS.map(|(name, ty)| (name.to_owned(), ty)).into();
        NewTable { name: subscription.tables.target.clone(), columns, key: Vec::new() }
    }

    /// A row for its shape, of the old and the new one.
    pub fn row(&self, route: &Route, operation: &str, origin: Origin, rows: [Option<&Row>; 2]) -> Row {
        let committed = Type::TimestampTz.to_text(&Value::Int(origin.stamp.time), &Zone::utc()).ok();
        let [position, sequence] = [origin.stamp.position, origin.ordinal].map(|own| Some(own.to_string()));
        let [old, new] = rows.map(|row| row.map(|row| route.json(row)));
        let [name, operation] = [&route.subscription.name, operation].map(|own| Some(own.to_owned()));
        Row::of_options(
            &[name, position, sequence, committed, operation, old, new][COLUMNS.len() - self.shape.columns.len()..],
        )
    }
}

fn history_columns(table: &Table) -> Result<Vec<Column>> {
    let column = |(name, _): (&str, Type)| {
        table.columns.iter().find(|column| column.name == name).cloned().ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_COLUMN, format!("the history table {} has no column \"{name}\"", table.name))
                .with_hint("Name a table that does not exist yet, as server.schema.table, to have it created.")
        })
    };
    COLUMNS.into_iter().map(column).collect()
}
