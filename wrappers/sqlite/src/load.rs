//! Writes rows inside one transaction.

use arrow::array::RecordBatch;
use fedgate_api::types::ColumnReader;
use fedgate_api::{Dialect, LoadMode, LoadRequest, Result, quote_identifier};

use crate::dialect::SqliteDialect;
use crate::session::Session;
use crate::types::Codec;

/// Takes the write lock and, for REPLACE, deletes the old rows. Returns how many.
pub fn begin(session: &Session, request: &LoadRequest) -> Result<u64> {
    session.monitor.running("BEGIN IMMEDIATE");
    session.execute("BEGIN IMMEDIATE")?;
    if defined_as(session, request, "CREATE VIEW%")? {
        return Err(request.is_a_view(&session.server));
    }
    // Foreign keys are checked at the commit, when a replaced row that others refer to is back.
    session.execute("PRAGMA defer_foreign_keys = ON")?;
    if request.mode == LoadMode::Insert {
        return Ok(0);
    }
    let referrers = "SELECT t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
                     WHERE t.type = 'table' AND lower(k.\"table\") = ?1 AND lower(t.name) <> ?1
                       AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT')";
    if let Some(referrer) = session.rows(referrers, &[&request.table.name], |row| row.get::<_, String>(0))?.first() {
        return Err(request.would_cascade(&session.server, referrer));
    }
    let sql = format!("DELETE FROM {}", SqliteDialect.table(&request.table));
    session.monitor.running(&sql);
    Ok(session.database.execute(&sql, []).map_err(|error| session.error(error))? as u64)
}

/// The statement that writes one row. Call it after [`begin`], whose lock keeps the table's definition as it is.
pub fn insert_sql(session: &Session, request: &LoadRequest) -> Result<String> {
    let names: Vec<_> = request.columns.iter().map(|column| quote_identifier(&column.name)).collect();
    let (table, marks) = (SqliteDialect.table(&request.table), vec!["?"; names.len()]);
    // A table's ON CONFLICT IGNORE or REPLACE would drop rows silently. OR ABORT overrules it, but also the conflict
    // clauses in the table's triggers, so it is used only where it is needed.
    let verb = if defined_as(session, request, "%CONFLICT%")? { "INSERT OR ABORT" } else { "INSERT" };
    let sql = format!("{verb} INTO {table} ({}) VALUES ({})", names.join(", "), marks.join(", "));
    session.monitor.running(&sql);
    Ok(sql)
}

pub fn insert(session: &Session, request: &LoadRequest, sql: &str, batch: &RecordBatch) -> Result<u64> {
    let mut statement = session.database.prepare_cached(sql).map_err(|error| session.error(error))?;
    let readers = ColumnReader::of_batch(batch)?;
    let codecs: Vec<_> = request.columns.iter().map(Codec::new).collect();
    let mut loaded = 0;
    for row in 0..batch.num_rows() {
        for (index, column) in request.columns.iter().enumerate() {
            let stored = codecs[index].write(readers[index].get(row)).map_err(|error| {
                error.about(format_args!(
                    "column \"{}\" of {} on server \"{}\"",
                    column.name, request.table, session.server
                ))
            })?;
            statement.raw_bind_parameter(index + 1, stored).map_err(|error| session.error(error))?;
        }
        loaded += statement.raw_execute().map_err(|error| session.error(error))? as u64;
    }
    Ok(loaded)
}

/// Whether the statement that created the target is LIKE the pattern.
fn defined_as(session: &Session, request: &LoadRequest, pattern: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_schema WHERE lower(name) = ?1 AND sql LIKE ?2";
    Ok(!session.rows(sql, &[&request.table.name, pattern], |_| Ok(()))?.is_empty())
}
