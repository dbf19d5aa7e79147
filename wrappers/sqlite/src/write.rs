//! Applies rows to a table, inside the open transaction.
//!
//! New rows are mostly inserted one by one. Where it matters that they are one statement, and for rows that name stored
//! ones, they go into a temporary table first.

use arrow::array::RecordBatch;
use fedgate_api::types::{BatchBuilder, ColumnReader, Type};
use fedgate_api::{
    Action, Column, Conflict, Dialect, Error, LoadMode, NewTable, Result, TableName, TruncateRequest, WriteRequest,
    column_list, quote_identifier,
};
use rusqlite::Statement;
use tokio::sync::mpsc;

use crate::describe;
use crate::dialect::SqliteDialect;
use crate::scan::Reader;
use crate::session::Session;
use crate::types::{Codec, declaration};

const STAGE: &str = "temp.fedgate_rows";

/// Where the rows go that a request wants back.
pub type Returned = mpsc::Sender<RecordBatch>;

/// One write, between its batches.
pub struct Write {
    request: WriteRequest,
    /// The statement that takes one row.
    sql: String,
    /// Whether that is into the temporary table.
    staged: bool,
    /// `INSERT` and `UPDATE` are followed by this.
    on_conflict: &'static str,
    rows: u64,
    written: u64,
}

/// The file's lock covers every table, so it is only left to see that this is one.
pub fn lock(session: &Session, table: &TableName) -> Result<()> {
    session.require_transaction().and_then(|()| refuse_view(session, table))
}

fn refuse_view(session: &Session, table: &TableName) -> Result<()> {
    if defined_as(session, table, "CREATE VIEW%")? { Err(table.is_a_view(&session.server)) } else { Ok(()) }
}

/// A table's ON CONFLICT IGNORE or REPLACE would drop rows silently. OR ABORT overrules it, but also the conflict
/// clauses in the table's triggers, so it is used only where it is needed.
pub fn conflict_clause(session: &Session, table: &TableName) -> Result<&'static str> {
    Ok(if defined_as(session, table, "%CONFLICT%")? { " OR ABORT" } else { "" })
}

/// The rowid, since a key that was stored in an unusual form would not be found by its value.
pub fn row_identity(session: &Session, table: &TableName) -> Result<Vec<Column>> {
    let sql = "SELECT 1 FROM pragma_table_list WHERE schema = 'main' AND lower(name) = ?1 AND wr";
    session.monitor.running(sql);
    refuse_view(session, table)?;
    let (columns, key) = describe::columns(session, &table.name)?;
    if !session.rows(sql, &[&table.name], |_| Ok(()))?.is_empty() {
        return Ok(key.into_iter().map(|place| columns[place].clone()).collect());
    }
    let free = ["_rowid_", "rowid", "oid"].into_iter().find(|name| columns.iter().all(|column| column.name != *name));
    let name = free.ok_or_else(|| Error::unsupported("a table whose columns hide its rowid"))?;
    Ok(vec![Column::new(name, Type::Int8, "integer")])
}

impl Write {
    /// For a REPLACE, it deletes the old rows and returns how many.
    pub fn start(session: &Session, request: WriteRequest) -> Result<(Self, u64)> {
        lock(session, &request.table)?;
        let (table, (columns, _)) =
            (SqliteDialect.table(&request.table), describe::columns(session, &request.table.name)?);
        let declared = |name: &str| Some(&*columns.iter().find(|column| column.name == name)?.declared);
        request.check_types(&session.server, declared)?;
        let on_conflict = conflict_clause(session, &request.table)?;
        let marks = vec!["?"; request.fields().count()].join(", ");
        let values = match column_list(&request.columns) {
            names if names.is_empty() => "DEFAULT VALUES".to_owned(),
            names => format!("({names}) VALUES ({marks})"),
        };
        let staged = match &request.action {
            Action::Load(_) => false,
            Action::Insert(_) if request.columns.is_empty() => false,
            Action::Insert(Some(conflict)) if !conflict.update.is_empty() => true,
            Action::Insert(_) => {
                referrers(session, &request.table)?.iter().any(|(other, _)| *other == request.table.name)
            }
            Action::Update(_) | Action::Delete(_) => true,
        };
        let mut replaced = 0;
        if let Action::Load(mode) = request.action {
            // Foreign keys are checked at the commit, when a replaced row that others refer to is back.
            session.execute("PRAGMA defer_foreign_keys = ON")?;
            if mode == LoadMode::Replace {
                replaced = clear(session, &request, &table)?;
            }
        }
        let sql = if staged {
            let names: Vec<_> = (0..request.fields().count()).map(|place| format!("c{place}")).collect();
            session.change(&format!("CREATE TABLE {STAGE} ({})", names.join(", ")))?;
            format!("INSERT INTO {STAGE} VALUES ({marks})")
        } else {
            format!("INSERT{on_conflict} INTO {table} {values}{}", ending(&request))
        };
        session.monitor.running(&sql);
        Ok((Self { request, sql, staged, on_conflict, rows: 0, written: 0 }, replaced))
    }

    pub fn push(&mut self, session: &Session, batch: &RecordBatch, returned: &Returned) -> Result<()> {
        let mut statement = session.database.prepare_cached(&self.sql).map_err(|error| session.error(error))?;
        let (readers, mut back) = (ColumnReader::of_batch(batch)?, Back::new(session, &self.request, returned));
        let codecs: Vec<_> = self.request.fields().map(|column| (Codec::new(column), &*column.name)).collect();
        for row in 0..batch.num_rows() {
            self.rows += 1;
            for (index, (codec, name)) in codecs.iter().enumerate() {
                let stored =
                    codec.write(readers[index].get(row)).map_err(|error| error.in_row(self.rows, Some(name)))?;
                statement.raw_bind_parameter(index + 1, stored).map_err(|error| session.error(error))?;
            }
            self.written +=
                session.gently(|| back.run(session, &mut statement)).map_err(|error| error.in_row(self.rows, None))?;
        }
        back.flush()
    }

    /// Returns how many rows were written.
    pub fn finish(self, session: &Session, returned: &Returned) -> Result<u64> {
        if !self.staged {
            return Ok(self.written);
        }
        let written = match &self.request.action {
            Action::Insert(conflict) => self.insert_staged(session, conflict.as_ref(), returned)?,
            _ => self.change_staged(session, returned)?,
        };
        session.change(&format!("DROP TABLE {STAGE}")).map(|_| written)
    }

    fn insert_staged(&self, session: &Session, conflict: Option<&Conflict>, returned: &Returned) -> Result<u64> {
        let Self { request, on_conflict, .. } = self;
        let place =
            |name| request.columns.iter().position(|column| column.name == name).map(|place| format!("c{place}"));
        let updated_by = conflict.filter(|conflict| !conflict.update.is_empty()).map(|conflict| conflict.key.iter());
        if let Some(key) = updated_by.and_then(|key| key.map(|name| place(name.as_str())).collect::<Option<Vec<_>>>()) {
            let (known, key) = (key.join(" NOTNULL AND "), key.join(", "));
            if count(
                session,
                &format!("(SELECT 1 FROM {STAGE} WHERE {known} NOTNULL GROUP BY {key} HAVING count(*) > 1)"),
            )? > 0
            {
                return Err(Error::upserted_twice());
            }
        }
        let (table, names) = (SqliteDialect.table(&request.table), column_list(&request.columns));
        // Without a WHERE, SQLite would take the ON of ON CONFLICT for a join's.
        self.apply(
            session,
            &format!("INSERT{on_conflict} INTO {table} ({names}) SELECT * FROM {STAGE} WHERE true"),
            returned,
        )
    }

    fn change_staged(&self, session: &Session, returned: &Returned) -> Result<u64> {
        let Self { request, on_conflict, .. } = self;
        let (table, identity) = (SqliteDialect.table(&request.table), request.identity());
        let keys = (0..identity.len()).map(|place| format!("s.c{place}")).collect::<Vec<_>>().join(", ");
        let own = identity.iter().map(|column| format!("t.{}", quote_identifier(&column.name)));
        let (own, once) = (own.collect::<Vec<_>>().join(", "), format!("(SELECT * FROM {STAGE} s GROUP BY {keys}) s"));
        let missing =
            || count(session, &format!("{once} WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE ({own}) = ({keys}))"));
        if missing()? > 0 {
            return Err(Error::unsupported(format!("changing a row of {} by a key in an unusual form", request.table))
                .with_hint("Change it under SET PASSTHRU."));
        }
        if let Action::Update(_) = request.action {
            let places = request.columns.iter().zip(identity.len()..);
            let set = places.map(|(column, place)| format!("{} = s.c{place}", quote_identifier(&column.name)));
            let set = set.collect::<Vec<_>>().join(", ");
            return self.apply(
                session,
                &format!("UPDATE{on_conflict} {table} AS t SET {set} FROM {once} WHERE ({own}) = ({keys})"),
                returned,
            );
        }
        let reported = self.apply(
            session,
            &format!("DELETE FROM {table} AS t WHERE ({own}) IN (SELECT {keys} FROM {STAGE} s)"),
            returned,
        )?;
        // SQLite neither counts nor returns a row that the table's own ON DELETE CASCADE has reached first.
        match missing()? {
            deleted if deleted != reported && request.returning.is_some() => {
                Err(Error::unsupported("RETURNING of rows that the table's own foreign key deletes too")
                    .with_hint("SELECT them first, in the same transaction."))
            }
            deleted => Ok(deleted),
        }
    }

    fn apply(&self, session: &Session, sql: &str, returned: &Returned) -> Result<u64> {
        let (sql, mut back) = (sql.to_owned() + &ending(&self.request), Back::new(session, &self.request, returned));
        session.monitor.running(&sql);
        let written = back.run(session, &mut session.database.prepare(&sql).map_err(|error| session.error(error))?)?;
        back.flush().map(|()| written)
    }
}

/// Of the rows that `from` gives.
fn count(session: &Session, from: &str) -> Result<u64> {
    Ok(session.rows(&format!("SELECT count(*) FROM {from}"), &[], |row| row.get::<_, i64>(0))?.iter().sum::<i64>()
        as u64)
}

/// ON CONFLICT and RETURNING.
fn ending(request: &WriteRequest) -> String {
    let conflict = if let Action::Insert(Some(conflict)) = &request.action { conflict.clause() } else { String::new() };
    request.returning.iter().fold(conflict, |sql, columns| format!("{sql} RETURNING {}", column_list(columns)))
}

/// Collects what RETURNING gives.
struct Back<'a> {
    readers: Vec<Reader>,
    batch: BatchBuilder,
    returned: &'a Returned,
}

impl<'a> Back<'a> {
    fn new(session: &Session, request: &WriteRequest, returned: &'a Returned) -> Self {
        let columns = request.returning.iter().flatten();
        let batch = BatchBuilder::new(columns.clone().map(|column| (&*column.name, column.ty)));
        let readers = columns.map(|column| Reader::new(session, &request.table, column)).collect();
        Self { readers, batch, returned }
    }

    /// Runs a statement, and returns how many rows it changed.
    fn run(&mut self, session: &Session, statement: &mut Statement) -> Result<u64> {
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(|error| session.error(error))? {
            let stored = |index| row.get_ref(index).map_err(|error| session.error(error));
            self.batch.push_row(|index, _| self.readers[index].read(stored(index)?))?;
            if self.batch.is_full() {
                self.flush()?;
            }
        }
        Ok(session.database.changes())
    }

    fn flush(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            // If nobody takes them, the write has been given up and will be rolled back.
            drop(self.returned.blocking_send(self.batch.finish()?));
        }
        Ok(())
    }
}

/// The tables that have a foreign key to it, and whether that acts on a delete.
fn referrers(session: &Session, table: &TableName) -> Result<Vec<(String, bool)>> {
    let sql = "SELECT lower(t.name), k.on_delete NOT IN ('NO ACTION', 'RESTRICT')
               FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
               WHERE t.type = 'table' AND lower(k.\"table\") = ?1";
    session.rows(sql, &[&table.name], |row| Ok((row.get(0)?, row.get(1)?)))
}

fn clear(session: &Session, request: &WriteRequest, table: &str) -> Result<u64> {
    for (other, acts) in referrers(session, &request.table)? {
        let first = format!("(SELECT 1 FROM main.{} LIMIT 1)", quote_identifier(&other));
        if acts && other != request.table.name && count(session, &first)? > 0 {
            return Err(request
                .would_cascade(&session.server, &other, "has a foreign key to it with an ON DELETE action")
                .with_hint("Use INSERT ... ON CONFLICT, or drop the ON DELETE action of that foreign key."));
        }
    }
    session.change(&format!("DELETE FROM {table}"))
}

pub fn truncate(session: &Session, request: &TruncateRequest) -> Result<()> {
    let tables = || request.tables.iter().map(|(table, _)| table);
    for table in tables() {
        lock(session, table)?;
        let stays = |(other, _): &(String, bool)| tables().all(|table| table.name != *other);
        if let Some((other, _)) = referrers(session, table)?.into_iter().find(stays) {
            return Err(table.is_referenced(&other));
        }
    }
    session.execute("PRAGMA defer_foreign_keys = ON")?;
    for table in tables() {
        session.change(&format!("DELETE FROM {}", SqliteDialect.table(table)))?;
        if request.restart_identity && defined_as(session, table, "%AUTOINCREMENT%")? {
            session.rows("DELETE FROM sqlite_sequence WHERE lower(name) = ?1", &[&table.name], |_| Ok(()))?;
        }
    }
    Ok(())
}

pub fn create(session: &Session, table: &NewTable) -> Result<()> {
    session.require_transaction()?;
    let column = |(name, ty): &(String, Type)| format!("{} {}", quote_identifier(name), declaration(*ty));
    let columns: Vec<_> = table.columns.iter().map(column).collect();
    let (name, key) = (SqliteDialect.table(&table.name), table.key_clause(quote_identifier));
    session.change(&format!("CREATE TABLE {name} ({}{key})", columns.join(", "))).map(drop)
}

/// Whether the statement that created the table is LIKE the pattern.
fn defined_as(session: &Session, table: &TableName, pattern: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_schema WHERE lower(name) = ?1 AND sql LIKE ?2";
    Ok(!session.rows(sql, &[&table.name, pattern], |_| Ok(()))?.is_empty())
}
