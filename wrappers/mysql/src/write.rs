//! Applies rows to a table, inside the open transaction. Plain inserts go as statements of many rows.

use arrow::array::RecordBatch;
use fedgate_api::types::ColumnReader;
use fedgate_api::{Action, Chunk, Column, Error, LoadMode, Result, Spool, TableName, WriteCounts, WriteRequest};
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::describe::{self, Key, Standing};
use crate::error::DENIED;
use crate::rows::{RowWriter, is_version};
use crate::session::Session;
use crate::text;
use crate::types::{Declared, stored};

/// Longer ones are no faster.
pub const STATEMENT_BYTES: usize = 1 << 20;

/// A table that is about to be written, as it is now.
pub struct Target {
    /// As the source knows it.
    pub name: TableName,
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    pub standing: Standing,
    /// The AUTO_INCREMENT column.
    pub counter: Option<String>,
}

impl Session {
    pub async fn target(&mut self, table: &TableName) -> Result<Target> {
        let name = self.actual(table);
        let hold = describe::hold(&name);
        self.wire.pin().await?;
        self.wire.monitor.running(&hold);
        // One who may only insert cannot hold it.
        self.wire
            .attempt(&hold)
            .await?
            .refusal
            .filter(|own| own.code != DENIED)
            .map_or(Ok(()), |own| Err(self.wire.refused(&own)))?;
        let found = self.wire.all(&[describe::show_columns(&name), describe::show_indexes(&name)]).await?;
        let standing = describe::standing(&mut self.wire, &name).await?;
        let server = &self.wire.server;
        let standing = standing.ok_or_else(|| describe::missing(server, table))?;
        if standing.is_view {
            return Err(table.is_a_view(server));
        } else if !standing.is_transactional {
            return Err(Error::unsupported(format!(
                "writing to the {} table {table} on server \"{server}\"",
                standing.engine
            ))
            .with_detail("It has no transactions, so a write that failed would be left half done.")
            .with_hint(format!("At the source, run ALTER TABLE {} ENGINE InnoDB.", text::table(table))));
        }
        let counter = found[0].texts().into_iter().find(|row: &[_; 7]| row[6].contains("auto_increment"));
        let (columns, keys) = (describe::columns(&found[0]), describe::keys(&found[1]));
        Ok(Target { name, columns, keys, standing, counter: counter.map(|row| row[0].to_ascii_lowercase()) })
    }

    /// As [`Self::target`], for the statement that writes it.
    pub async fn written_target(&mut self, table: &TableName) -> Result<Target> {
        self.require_transaction().await?;
        if self.transaction.created.as_ref().is_some_and(|[own, _]| own != table) {
            return Err(self.not_alone());
        }
        self.transaction.has_changes = true;
        self.target(table).await
    }

    pub async fn apply(
        &mut self,
        request: &WriteRequest,
        mut chunks: BoxStream<'static, Chunk>,
        returned: &mut Spool,
    ) -> Result<WriteCounts> {
        let target = self.written_target(&request.table).await?;
        let declared = |name: &str| {
            let (now, known) =
                (target.columns.iter(), request.columns.iter().chain(request.returning.iter().flatten()));
            let (now, known) = (now.clone().find(|own| own.name == name)?, known.clone().find(|own| own.name == name)?);
            // Another display width changes nothing.
            Some(if now.ty.is_integer() && Declared(&now.declared).is_like(Declared(&known.declared)) {
                &*known.declared
            } else {
                &*now.declared
            })
        };
        request.check_types(&self.wire.server, declared)?;
        let is_replace = matches!(request.action, Action::Load(LoadMode::Replace));
        let (unchecked, replaced) = if is_replace { self.clear(request, &target).await? } else { Default::default() };
        let is_plain = matches!(request.action, Action::Load(_) | Action::Insert(None)) && request.returning.is_none();
        let mut by_row = if is_plain { None } else { Some(RowWriter::new(self, request, &target)?) };
        let start = insert_start(request, &target.name);
        self.wire.monitor.running(&by_row.as_ref().map_or_else(|| format!("{start}..."), RowWriter::shown));
        let (mut before, mut written) = (0, 0);
        while let Some(chunk) = chunks.next().await {
            let Chunk::Batch(batch) = chunk else { return Err(Error::internal("MySQL was sent undecoded rows")) };
            let rows = constants(request, &batch, before)?;
            written += match &mut by_row {
                Some(writer) => writer.push(&mut self.wire, rows, before, returned).await?,
                None => self.insert(&start, rows, before).await?,
            };
            before += batch.num_rows() as u64;
        }
        if let Some(writer) = by_row {
            written += writer.finish(&mut self.wire, returned).await?;
        }
        self.check_keys(&request.table, &unchecked).await.map(|()| WriteCounts { written, replaced })
    }

    /// `before` is the number of the rows that came before these.
    pub async fn insert(&mut self, start: &str, rows: Vec<Vec<String>>, mut before: u64) -> Result<u64> {
        let (mut rows, mut written) = (rows.into_iter().map(|row| row.join(",")).peekable(), 0);
        while let Some(first) = rows.next() {
            let (mut sql, mut count) = (format!("{start}({first})"), 1);
            require_room(&sql, self.longest_statement).map_err(|error| error.in_row(before + 1, None))?;
            while let Some(row) =
                rows.next_if(|row| sql.len() + row.len() < STATEMENT_BYTES.min(self.longest_statement))
            {
                sql.extend([",(", &row, ")"]);
                count += 1;
            }
            if let Some(mut refusal) = self.wire.attempt(&sql).await?.refusal {
                // The source counts the rows of its own statement, where it names one at all.
                let named = refusal
                    .message
                    .rsplit_once(" at row ")
                    .and_then(|(rest, row)| Some((rest.len(), row.parse().ok()?)));
                refusal.message.truncate(named.map_or(usize::MAX, |(length, _)| length));
                let (error, row) =
                    (self.wire.refused(&refusal), named.map(|(_, row)| row).or((count == 1).then_some(1)));
                return Err(match row {
                    Some(row) => error.in_row(before + row, None),
                    None => error.about(format_args!("rows {} to {}", before + 1, before + count)),
                });
            }
            (before, written) = (before + count, written + count);
        }
        Ok(written)
    }
}

/// The source would close the connection.
pub fn require_room(sql: &str, longest: usize) -> Result<()> {
    if sql.len() <= longest {
        return Ok(());
    }
    let message = format!("its statement has {} bytes, and the source takes {longest}", sql.len());
    Err(Error::new(fedgate_api::SqlState::LIMIT_EXCEEDED, message).with_hint("Raise max_allowed_packet at the source."))
}

pub fn insert_start(request: &WriteRequest, table: &TableName) -> String {
    format!("INSERT INTO {} ({}) VALUES ", text::table(table), text::names(request.columns.iter().map(|own| &own.name)))
}

/// Each row's values in SQL.
fn constants(request: &WriteRequest, batch: &RecordBatch, before: u64) -> Result<Vec<Vec<String>>> {
    let readers = ColumnReader::of_batch(batch)?;
    let row = |row: usize| {
        let value = |(reader, column): (&ColumnReader, &Column)| {
            let name = Some(&*column.name).filter(|_| !is_version(column));
            stored(reader.get(row), column).map_err(|error| error.in_row(before + row as u64 + 1, name))
        };
        readers.iter().zip(request.fields()).map(value).collect()
    };
    (0..batch.num_rows()).map(row).collect()
}
