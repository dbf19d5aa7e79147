//! Reads tables and their columns from the file's schema.

use fedgate_api::{Collation, Column, Error, Result, SqlState, Table, TableName, TableSelection};

use crate::session::Session;
use crate::types::declared_type;

const SCHEMA: &str = "main";

/// SQLite's names ignore case, so they are folded to lower case: `SELECT name FROM track` finds `Track.Name`.
pub fn tables(session: &Session, schema: &str, selection: &TableSelection) -> Result<Vec<Table>> {
    if !schema.eq_ignore_ascii_case(SCHEMA) {
        let message = format!("schema \"{schema}\" does not exist on server \"{}\"", session.server);
        return Err(Error::new(SqlState::UNDEFINED_SCHEMA, message).with_hint("A SQLite file has one schema: main."));
    }
    let listed = |names: &[String], name: &str| names.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    let sql = "SELECT lower(name) FROM pragma_table_list
               WHERE schema = 'main' AND type <> 'shadow' AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY 1";
    let names = session.rows(sql, &[], |row| row.get::<_, String>(0))?.into_iter().filter(|name| match selection {
        TableSelection::Only(names) => listed(names, name),
        TableSelection::Except(names) => !listed(names, name),
    });
    let described = |name: String| {
        table(session, name.clone()).map_err(|error| {
            error
                .about(format_args!("could not describe {SCHEMA}.{name}"))
                .with_hint(format!("Mend it in the file, or import with EXCEPT ({name})."))
        })
    };
    names.map(described).collect()
}

fn table(session: &Session, name: String) -> Result<Table> {
    // Hidden columns of kind 1 belong to virtual tables. The other kinds are generated columns, which are real.
    let sql = "SELECT lower(name), type, \"notnull\", pk FROM pragma_table_xinfo(?1, 'main') WHERE hidden <> 1";
    let described = session.rows(sql, &[&name], |row| {
        let declared: String = row.get(1)?;
        let ty = declared_type(&declared);
        let column = Column { name: row.get(0)?, ty, declared, not_null: row.get(2)?, collation: Collation::Bytes };
        Ok((column, row.get::<_, u32>(3)?))
    })?;
    let mut primary_key: Vec<_> = (0..described.len()).filter(|index| described[*index].1 > 0).collect();
    primary_key.sort_by_key(|index| described[*index].1);
    let columns = described.into_iter().map(|(column, _)| column).collect();
    Ok(Table { name: TableName { schema: SCHEMA.to_owned(), name }, columns, primary_key, rows: None })
}
