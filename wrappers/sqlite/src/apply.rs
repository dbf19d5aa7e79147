//! SQLite as the target of a queue: a prepared statement for each edit, run for each of its rows.

use fedgate_api::types::{Type, Zone};
use fedgate_api::{
    Column, Dialect, Edit, EditKind, Error, Reference, Result, Row, Shape, TableName, column_list, quote_identifier,
};
use rusqlite::Statement;

use crate::dialect::SqliteDialect;
use crate::scan::Reader;
use crate::session::Session;
use crate::types::{Codec, declaration};
use crate::write::{conflict_clause, row_identity};

/// Returns how many rows it changed.
pub fn edit(session: &Session, Edit { shape, rows }: &Edit) -> Result<u64> {
    session.require_transaction()?;
    let sql = statement(session, shape)?;
    if shape.kind == EditKind::Clear {
        return session.change(&sql);
    }
    session.monitor.running(&sql);
    let mut statement = session.database.prepare_cached(&sql).map_err(|error| session.error(error))?;
    let (codecs, utc, mut changed) = (Vec::from_iter(shape.fields().map(Codec::new)), Zone::utc(), 0);
    for row in rows {
        bind(session, &mut statement, shape, &codecs, row, &utc)?;
        changed += session.gently(|| statement.raw_execute().map_err(|error| session.error(error)))? as u64;
    }
    Ok(changed)
}

pub fn fetch(session: &Session, Edit { shape, rows }: &Edit) -> Result<Vec<Option<Row>>> {
    session.require_transaction()?;
    let sql = statement(session, shape)?;
    session.monitor.running(&sql);
    let mut statement = session.database.prepare_cached(&sql).map_err(|error| session.error(error))?;
    let (codecs, utc) = (Vec::from_iter(shape.fields().map(Codec::new)), Zone::utc());
    let readers = Vec::from_iter(shape.columns.iter().map(|own| (Reader::new(session, &shape.table, own), own.ty)));
    let stored = |key: &Row| {
        bind(session, &mut statement, shape, &codecs, key, &utc)?;
        let mut found = statement.raw_query();
        let Some(row) = found.next().map_err(|error| session.error(error))? else { return Ok(None) };
        let values = readers.iter().enumerate().map(|(place, (reader, ty))| {
            Ok((reader.read(row.get_ref(place).map_err(|error| session.error(error))?)?, *ty))
        });
        Row::of_values(values, &utc).map(Some)
    };
    rows.iter().map(stored).collect()
}

fn bind(session: &Session, to: &mut Statement, shape: &Shape, codecs: &[Codec], row: &Row, utc: &Zone) -> Result<()> {
    for (place, (field, column)) in row.fields().zip(shape.fields()).enumerate() {
        let stored = codecs[place].write(field.value(column, utc)?);
        let stored = stored.map_err(|error| error.about(format_args!("column \"{}\"", column.name)))?;
        to.raw_bind_parameter(place + 1, stored).map_err(|error| session.error(error))?;
    }
    Ok(())
}

fn statement(session: &Session, shape: &Shape) -> Result<String> {
    let (table, name) = (SqliteDialect.table(&shape.table), |column: &Column| quote_identifier(&column.name));
    // Only the first test can use an index in the column's collation, and only the second is exact.
    let test = |(column, number)| format!("{0} IS ?{number} AND {0} IS ?{number} COLLATE BINARY", name(column));
    let same = Vec::from_iter(shape.key.iter().zip(1..).map(test)).join(" AND ");
    Ok(match shape.kind {
        EditKind::Insert => {
            let (names, marks) = (column_list(&shape.columns), vec!["?"; shape.columns.len()].join(", "));
            format!("INSERT{} INTO {table} ({names}) VALUES ({marks})", conflict_clause(session, &shape.table)?)
        }
        EditKind::Update => {
            let numbered = shape.columns.iter().zip(shape.key.len() + 1..);
            let set = Vec::from_iter(numbered.map(|(column, number)| format!("{} = ?{number}", name(column))));
            format!("UPDATE{} {table} SET {} WHERE {same}", conflict_clause(session, &shape.table)?, set.join(", "))
        }
        EditKind::Delete => format!("DELETE FROM {table} WHERE {same}"),
        EditKind::DeleteAlike => {
            let identity = column_list(&row_identity(session, &shape.table)?);
            format!("DELETE FROM {table} WHERE ({identity}) = (SELECT {identity} FROM {table} WHERE {same} LIMIT 1)")
        }
        EditKind::Clear => format!("DELETE FROM {table}"),
        EditKind::Fetch => format!("SELECT {} FROM {table} WHERE {same}", column_list(&shape.columns)),
        EditKind::Call => return Err(Error::unsupported("calling a procedure in SQLite")),
    })
}

pub fn column_addition(table: &TableName, name: &str, ty: Type) -> String {
    format!("ALTER TABLE {} ADD COLUMN {} {}", SqliteDialect.table(table), quote_identifier(name), declaration(ty))
}

pub fn references(session: &Session) -> Result<Vec<Reference>> {
    let sql = "SELECT lower(t.name), k.id, lower(k.\"table\"), lower(k.\"to\"),
                   k.on_delete NOT IN ('NO ACTION', 'RESTRICT') OR k.on_update NOT IN ('NO ACTION', 'RESTRICT')
               FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' ORDER BY 1, 2";
    let rows: Vec<(String, i64, String, Option<String>, bool)> = session.rows(sql, &[], |row| row.try_into())?;
    let keys = rows.chunk_by(|a, b| (&a.0, a.1) == (&b.0, b.1)).map(|parts| {
        let (child, _, parent, _, acts) = &parts[0];
        let columns = parts.iter().filter_map(|part| part.3.clone()).collect();
        Reference { child: TableName::new("main", child), parent: TableName::new("main", parent), columns, acts: *acts }
    });
    Ok(keys.collect())
}
