//! Checks, in a scan's own request, that the columns which it uses are still as their nicknames have them.
//!
//! COPY does not say what types it sends, and a pushed expression hides those that it was computed from. So each
//! table's columns are described first, which also takes the lock that keeps them so. A description leaves out
//! collations, and gives a user's type an OID that a restore changes; the catalog is asked about those.

use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{
    Column, Dialect, Error, RemoteQuery, Result, ResultColumn, TableName, Term, postgres_literal, quote_identifier,
};

use crate::dialect::PostgresDialect;
use crate::message::{Message, Request};
use crate::wire::{DATA_ROW, ROW_DESCRIPTION, Wire};

/// A row for each column of the table that is not as it was: its name, its old declaration and its new one.
const CHANGED: &str = "
SELECT attname, was, now FROM (VALUES {columns}) known (name, was) JOIN pg_attribute ON attname = name,
    concat(format_type(atttypid, atttypmod),
           (SELECT ' COLLATE ' || collname FROM pg_collation WHERE oid = attcollation AND oid <> 100)) now
WHERE attrelid = {table}::regclass AND was <> now";

/// `shown` is the query's statement.
pub fn ask(request: &mut Request, query: &RemoteQuery, shown: &str) -> std::io::Result<()> {
    for (table, columns) in &query.tables {
        let (table, names) =
            (PostgresDialect.table(table), columns.iter().map(|column| quote_identifier(&column.name)));
        request.describe(&format!("SELECT {} FROM {table}", names.collect::<Vec<_>>().join(", ")), &[])?;
        let known = |column: &Arc<Column>| {
            let collation = column.declared_collation.as_ref().map(|name| format!(" COLLATE {name}"));
            let declaration = column.declared.clone() + &collation.unwrap_or_default();
            format!("({}, {})", postgres_literal(&column.name), postgres_literal(&declaration))
        };
        let known: Vec<_> =
            columns.iter().filter(|column| column.ty.is_collatable() || is_users(column.ty)).map(known).collect();
        if !known.is_empty() {
            let (head, tail) = CHANGED.split_once("{columns}").expect("in the template");
            request
                .command(&[head, &known.join(", "), &tail.replace("{table}", &postgres_literal(&table))].concat())?;
        }
    }
    request.describe(shown, &[])
}

pub struct Answers<'q> {
    query: &'q RemoteQuery,
    described: usize,
}

impl<'q> Answers<'q> {
    pub fn new(query: &'q RemoteQuery) -> Self {
        Self { query, described: 0 }
    }

    /// For each message that is not COPY's.
    pub fn check(&mut self, wire: &Wire, message: &Message) -> Result<()> {
        match message.tag {
            ROW_DESCRIPTION => {
                let actual = message.columns().ok_or_else(|| wire.garbled())?;
                self.described += 1;
                match self.query.tables.get(self.described - 1) {
                    Some((table, columns)) => columns
                        .iter()
                        .zip(&actual)
                        .try_for_each(|(column, actual)| unchanged(wire, table, column, actual)),
                    None => self
                        .query
                        .select
                        .outputs
                        .iter()
                        .zip(&actual)
                        .try_for_each(|(output, actual)| as_planned(wire, output, actual)),
                }
            }
            DATA_ROW => {
                match (message.text_row().as_deref(), self.query.tables[..].get(self.described.wrapping_sub(1))) {
                    (Some([Some(column), Some(was), Some(now)]), Some((table, _))) => {
                        Err(table.changed(&wire.server, column, was, now))
                    }
                    _ => Err(wire.garbled()),
                }
            }
            _ => Ok(()),
        }
    }
}

fn is_users(ty: Type) -> bool {
    ty.internal_name().is_none()
}

fn unchanged(wire: &Wire, table: &TableName, column: &Column, actual: &ResultColumn) -> Result<()> {
    let actual = Type::from_oid(actual.oid, actual.modifier);
    if actual == column.ty || (is_users(column.ty) && is_users(actual)) {
        return Ok(());
    }
    Err(table.changed(&wire.server, &column.name, column.ty, actual))
}

/// The source may be of a version that gives an operation another type. Any value's binary form can be read as bytea.
fn as_planned(wire: &Wire, output: &Term, actual: &ResultColumn) -> Result<()> {
    let (planned, actual) = (output.ty.unbounded(), Type::from_oid(actual.oid, -1));
    if actual == planned
        || planned == Type::Bytea
        || planned.travels_as_text()
        || (actual.is_string() && planned.is_string())
    {
        return Ok(());
    }
    Err(Error::unsupported(format!("a value of type {actual} from server \"{}\" in place of {planned}", wire.server))
        .with_hint("Cast the expression, or SET SERVER OPTION PUSHDOWN TO 'N' for that server."))
}
