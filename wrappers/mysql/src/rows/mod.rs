//! The writes that take a statement for each row: UPDATE, DELETE, ON CONFLICT and RETURNING.
//!
//! A row is named by its key and its *version*, a hash of all its values. So a change that was computed from a row
//! which has changed since finds nothing, and does not overwrite the other.

mod keyless;
mod upsert;

use std::collections::{HashMap, HashSet};

use fedgate_api::types::Type;
use fedgate_api::{Action, Column, Conflict, Error, Isolation, Result, Spool, SqlState, TableName, WriteRequest};

use crate::describe::Key;
use crate::dialect::shown;
use crate::error::STILL_REFERENCED;
use crate::read::Reader;
use crate::session::Session;
use crate::text;
use crate::wire::{Answer, Answers, Consumer, Wire};
use crate::write::{STATEMENT_BYTES, Target, insert_start, require_room};

/// No column at the source can have a name that ends in a space.
const VERSION: &str = "row version ";
/// Stands for the table in the expression that a version is declared as. No name has it.
const QUALIFIER: char = '\0';
/// To a round trip.
pub const MOST_STATEMENTS: usize = 500;

pub fn is_version(column: &Column) -> bool {
    column.name == VERSION
}

/// `sql` is what the version would be called if it were a column.
pub fn version(sql: &str, column: &Column) -> String {
    column.declared.replace(QUALIFIER, sql.trim_end_matches(&text::name(VERSION)))
}

impl Target {
    fn row_key(&self) -> Option<&Key> {
        self.keys.iter().find(|key| {
            !key.has_nulls && key.is_searchable && key.columns.iter().all(|name| self.column(name).is_some())
        })
    }

    fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }
}

impl Session {
    pub async fn identity(&mut self, table: &TableName) -> Result<Vec<Column>> {
        let target = self.target(table).await?;
        let hashed = |column: &Column| {
            let value = shown(&format!("{QUALIFIER}{}", text::name(&column.name)), column);
            format!("IFNULL(SHA2(CAST({value} AS BINARY), 224), '-')")
        };
        let all = Vec::from_iter(target.columns.iter().filter(|column| !column.generated).map(hashed)).join(", ");
        let version = Column::new(VERSION, Type::Bytea, &format!("UNHEX(SHA2(CONCAT({all}), 224))"));
        let key = target.row_key().into_iter().flat_map(|key| &key.columns);
        Ok(key.filter_map(|name| target.column(name).cloned()).chain([version]).collect())
    }
}

pub struct RowWriter<'a> {
    request: &'a WriteRequest,
    target: &'a Target,
    table: String,
    /// The query for RETURNING up to its condition, and the reader of its rows.
    returning: Option<(String, Reader)>,
    /// The versions of the rows that have been changed, or the keys of those that an ON CONFLICT has written.
    done: HashSet<String>,
    /// A statement for each row that is to be deleted.
    doomed: Vec<String>,
    /// For a table without a key, by version: how often it was named, and the values that it is to get.
    unkeyed: HashMap<String, (u64, Vec<String>)>,
    longest: usize,
    has_snapshot: bool,
}

impl<'a> RowWriter<'a> {
    pub fn new(session: &Session, request: &'a WriteRequest, target: &'a Target) -> Result<Self> {
        let (table, server) = (text::table(&target.name), &session.wire.server);
        let returning = request.returning.as_ref().map(|columns| {
            let list = Vec::from_iter(columns.iter().map(|own| shown(&text::name(&own.name), own))).join(", ");
            let outputs = columns.iter().map(|own| (own.ty, Some((request.table.clone(), own.clone()))));
            let reader = Reader::new(server, outputs.collect(), session.dialect.nulls_zero_dates);
            (format!("SELECT {list} FROM {table} WHERE "), reader)
        });
        let writer = Self {
            request,
            target,
            table,
            returning,
            done: HashSet::new(),
            doomed: Vec::new(),
            unkeyed: HashMap::new(),
            longest: session.longest_statement,
            has_snapshot: session.transaction.isolation == Some(Isolation::RepeatableRead),
        };
        if writer.returning.is_some() && !matches!(request.action, Action::Delete(_)) {
            let key = target.row_key().ok_or_else(|| {
                let what = format!("RETURNING for {} on server \"{server}\", which has no primary key,", request.table);
                Error::unsupported(what).with_hint("Give the table one, or SELECT the rows afterwards.")
            })?;
            let is_unknown = |name: &String| writer.place(name).is_none() && target.counter.as_ref() != Some(name);
            if request.identity().is_empty() && key.columns.iter().any(is_unknown) {
                return Err(Error::unsupported("RETURNING of a row whose key is a default other than AUTO_INCREMENT")
                    .with_hint("Give the key in the INSERT."));
            }
        }
        if let Action::Insert(Some(Conflict { key, .. })) = &request.action {
            let is_it = |own: &Key| own.columns.len() == key.len() && key.iter().all(|name| own.columns.contains(name));
            if !key.is_empty() && !target.keys.iter().any(is_it) {
                let message = "there is no unique or exclusion constraint matching the ON CONFLICT specification";
                return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
            }
        }
        Ok(writer)
    }

    /// For the activity views.
    pub fn shown(&self) -> String {
        match self.request.action {
            Action::Update(_) => format!("UPDATE {} ...", self.table),
            Action::Delete(_) => format!("DELETE FROM {} ...", self.table),
            Action::Load(_) | Action::Insert(_) => insert_start(self.request, &self.target.name) + "...",
        }
    }

    /// Returns how many it wrote. `before` is the number of the rows that came before these.
    pub async fn push(
        &mut self,
        wire: &mut Wire,
        rows: Vec<Vec<String>>,
        before: u64,
        returned: &mut Spool,
    ) -> Result<u64> {
        let (mut written, mut group, mut bytes) = (0, Vec::new(), 0);
        for (mut row, number) in rows.into_iter().zip(before + 1..) {
            if let Action::Insert(Some(conflict)) = &self.request.action {
                let outcome = self.upsert(wire, conflict, &row, returned).await;
                written += u64::from(outcome.map_err(|error| error.in_row(number, None))?);
                continue;
            } else if self.request.identity().len() == 1 {
                self.unkeyed.entry(row.remove(0)).or_insert((0, row)).0 += 1;
                continue;
            }
            for sql in self.statements(&row) {
                require_room(&sql, self.longest).map_err(|error| error.in_row(number, None))?;
                if group.len() == MOST_STATEMENTS || bytes + sql.len() > STATEMENT_BYTES.min(self.longest / 2) {
                    written += self.send(wire, std::mem::take(&mut group), returned).await?;
                    bytes = 0;
                }
                bytes += sql.len();
                group.push((sql, number));
            }
        }
        Ok(written + self.send(wire, group, returned).await?)
    }

    /// Returns how many more it wrote.
    pub async fn finish(mut self, wire: &mut Wire, returned: &mut Spool) -> Result<u64> {
        let written = self.change_unkeyed(wire, returned).await? + self.delete_locked(wire).await?;
        if let Some(batch) = self.returning.as_mut().map(|(_, reader)| reader.flush()).transpose()?.flatten() {
            returned.push(batch).await?;
        }
        Ok(written)
    }

    /// Of a column's new value in a row.
    fn place(&self, name: &str) -> Option<usize> {
        self.request
            .columns
            .iter()
            .position(|column| column.name == name)
            .map(|place| place + self.request.identity().len())
    }

    /// The condition that the columns have the values which the row gives them, or else had, or else get by default.
    fn matching(&self, columns: &[String], row: &[String]) -> String {
        let test = |name: &String| {
            let (own, old) = (text::name(name), self.request.identity().iter().position(|column| column.name == *name));
            let value = self.place(name).or(old).map(|place| &row[place]);
            match value.filter(|value| *value != "NULL" || self.target.counter.as_ref() != Some(name)) {
                Some(value) => format!("{own} = {value}"),
                None if self.target.counter.as_ref() == Some(name) => format!("{own} = LAST_INSERT_ID()"),
                None => format!("{own} = DEFAULT({own})"),
            }
        };
        Vec::from_iter(columns.iter().map(test)).join(" AND ")
    }

    fn assignments<'n>(&self, columns: impl Iterator<Item = &'n String>, row: &[String]) -> String {
        let value = |name: &String| self.place(name).map_or("DEFAULT", |place| &row[place]);
        Vec::from_iter(columns.map(|name| format!("{} = {}", text::name(name), value(name)))).join(", ")
    }

    fn insert(&self, row: &[String]) -> String {
        format!("{}({})", insert_start(self.request, &self.target.name), row.join(", "))
    }

    /// The query that gives back a row once it is written.
    fn look_up(&self, row: &[String]) -> Option<String> {
        Some(self.returning.as_ref()?.0.clone() + &self.matching(&self.target.row_key()?.columns, row))
    }

    /// They write the row or lock it for [`Self::delete_locked`], and give it back.
    fn statements(&mut self, row: &[String]) -> Vec<String> {
        let (table, identity) = (&self.table, self.request.identity());
        let Some(version) = identity.len().checked_sub(1) else {
            return [self.insert(row)].into_iter().chain(self.look_up(row)).collect();
        };
        if !self.done.insert(row[version].clone()) {
            return Vec::new();
        }
        let test = |(column, value): (&Column, &String)| {
            let name = text::name(&column.name);
            format!("{} = {value}", if is_version(column) { shown(&name, column) } else { name })
        };
        let named = Vec::from_iter(identity.iter().zip(row).map(test)).join(" AND ");
        if let Action::Delete(_) = self.request.action {
            let key = Vec::from_iter(identity[..version].iter().zip(row).map(test)).join(" AND ");
            self.doomed.push(format!("DELETE FROM {table} WHERE {key}"));
            let query =
                self.returning.as_ref().map_or(format!("SELECT 1 FROM {table} WHERE "), |(query, _)| query.clone());
            return vec![format!("{query}{named} FOR UPDATE")];
        }
        let set = self.assignments(self.request.columns.iter().map(|column| &column.name), row);
        [format!("UPDATE {table} SET {set} WHERE {named}")].into_iter().chain(self.look_up(row)).collect()
    }

    /// Each statement has the number of its row.
    async fn send(&mut self, wire: &mut Wire, group: Vec<(String, u64)>, returned: &mut Spool) -> Result<u64> {
        let (statements, numbers): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        if statements.is_empty() {
            return Ok(0);
        }
        let (Answers { each, refusal }, mut written) = (wire.script(&statements).await?, 0);
        if let Some(refusal) = refusal {
            return Err(wire.refused(&refusal).in_row(numbers[each.len().min(numbers.len() - 1)], None));
        }
        for (answer, sql) in each.into_iter().zip(&statements) {
            match sql.starts_with("SELECT") {
                true => self.keep(answer, &wire.server, returned).await?,
                false if answer.affected == 0 => return Err(self.request.outdated(&wire.server)),
                false => written += 1,
            }
        }
        Ok(written)
    }

    async fn keep(&mut self, answer: Answer, server: &str, returned: &mut Spool) -> Result<()> {
        let batch = match (answer.rows.into_iter().next(), &self.request.action, &mut self.returning) {
            (Some(row), _, Some((_, reader))) => reader.push(row)?,
            (Some(_), ..) => None,
            (None, Action::Delete(_), _) => return Err(self.request.outdated(server)),
            (None, ..) => return Err(Error::unsupported("RETURNING of a row whose key the source has changed")),
        };
        match batch {
            Some(batch) => returned.push(batch).await,
            None => Ok(()),
        }
    }

    /// Returns how many. The table's key to itself may have removed or changed one
    /// by its turn, or may hold it until another has gone.
    async fn delete_locked(&mut self, wire: &mut Wire) -> Result<u64> {
        let (count, mut pending) = (self.doomed.len() as u64, std::mem::take(&mut self.doomed));
        let longest = pending.iter().map(String::len).max().unwrap_or(1);
        let (together, own_key) = ((self.longest / 2 / longest).clamp(1, MOST_STATEMENTS), format!("({},", self.table));
        while !pending.is_empty() {
            // A row mostly comes after the one that it refers to.
            pending.reverse();
            let (mut rest, mut held) = (&pending[..], Vec::new());
            while !rest.is_empty() {
                let Answers { each, refusal } = wire.script(&rest[..rest.len().min(together)]).await?;
                rest = &rest[each.len()..];
                if let Some(refusal) = refusal {
                    held.extend(rest.split_off_first().cloned());
                    if refusal.code != STILL_REFERENCED
                        || !refusal.message.contains(&own_key)
                        || held.len() == pending.len()
                    {
                        return Err(wire.refused(&refusal));
                    }
                }
            }
            pending = held;
        }
        Ok(count)
    }
}
