//! What a statement gives back.

use fedgate_api::types::{BatchBuilder, Type, Value, Zone};
use fedgate_api::{Format, Result, ResultColumn, Rows, RowsStream, Scope};
use futures::stream;
use futures::{StreamExt, TryStreamExt};

use crate::plan::expand_formats;
use crate::wire::rows;
use crate::write::CopyIn;

pub enum Outcome {
    /// With the command tag.
    Done(String),
    Rows(RowStream),
    CopyIn(CopyIn),
}

/// Rows that are produced as they are asked for.
pub struct RowStream {
    pub columns: Vec<ResultColumn>,
    /// Dropped at its end, which gives its connections back.
    chunks: Option<RowsStream>,
    rest: Rows,
    scope: Scope,
    command: String,
    counted: bool,
}

impl RowStream {
    /// For a command whose tag ends in the number of rows.
    pub fn counted(command: &'static str, columns: Vec<ResultColumn>, chunks: RowsStream, scope: Scope) -> Self {
        Self { columns, chunks: Some(chunks), rest: Rows::default(), scope, command: command.to_owned(), counted: true }
    }

    /// For a statement that has run to its end. No cancel can turn it into an error, since it may report what has been
    /// done.
    pub fn complete(tag: String, columns: Vec<ResultColumn>, chunks: RowsStream) -> Self {
        Self { command: tag, counted: false, ..Self::counted("", columns, chunks, Scope::default()) }
    }

    /// Between one and `most` rows, or `None` at the end.
    pub async fn next(&mut self, most: u64) -> Result<Option<Rows>> {
        while self.rest.count == 0 {
            let Some(chunks) = &mut self.chunks else { return Ok(None) };
            match self.scope.run(chunks.try_next()).await? {
                Some(rows) => self.rest = rows,
                None => self.chunks = None,
            }
        }
        Ok(Some(self.rest.take(most)))
    }

    pub fn tag(&self, sent: u64) -> String {
        if self.counted { format!("{} {sent}", self.command) } else { self.command.clone() }
    }
}

pub fn columns(columns: &[(&str, Type)]) -> Vec<ResultColumn> {
    columns.iter().map(|(name, ty)| rows::column(name, *ty)).collect()
}

/// A small result that is [complete](RowStream::complete).
pub fn table(
    command: &'static str,
    layout: &[(&str, Type)],
    values: Vec<Vec<Value>>,
    formats: &[Format],
) -> Result<Outcome> {
    let batch = BatchBuilder::table(layout, &values)?;
    let types: Vec<_> = layout.iter().map(|(_, ty)| *ty).zip(expand_formats(formats, layout.len())?).collect();
    let chunks = stream::iter([rows::encode(&batch, &types, &Zone::utc())]).boxed();
    Ok(Outcome::Rows(RowStream::complete(command.to_owned(), columns(layout), chunks)))
}
