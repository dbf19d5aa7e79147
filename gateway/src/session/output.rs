//! What a statement gives back.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use fedgate_api::types::{BatchBuilder, Type, Value, Zone};
use fedgate_api::{Error, Format, Result, ResultColumn, Rows, RowsStream, Scope};
use futures::stream;
use futures::{StreamExt, TryStreamExt};

use super::CopyOut;
use crate::context::Context;
use crate::plan::expand_formats;
use crate::system::View;
use crate::wire::rows;
use crate::write::CopyIn;

pub enum Outcome {
    /// With the command tag.
    Done(String),
    Rows(RowStream),
    CopyIn(CopyIn),
    CopyOut(CopyOut),
}

/// Rows that are produced as they are asked for.
pub struct RowStream {
    pub columns: Vec<ResultColumn>,
    /// Dropped at its end, which gives its connections back.
    chunks: Option<RowsStream>,
    rest: Rows,
    scope: Scope,
    command: Cow<'static, str>,
    counted: bool,
}

impl RowStream {
    /// For a command whose tag ends in the number of rows.
    pub fn counted(command: &'static str, columns: Vec<ResultColumn>, chunks: RowsStream, scope: Scope) -> Self {
        Self { columns, chunks: Some(chunks), rest: Rows::default(), scope, command: command.into(), counted: true }
    }

    /// The same for rows that are all there.
    pub fn whole(command: &'static str, columns: Vec<ResultColumn>, rows: Rows, scope: Scope) -> Self {
        Self { columns, chunks: None, rest: rows, scope, command: command.into(), counted: true }
    }

    /// For a statement that has run to its end. No cancel can turn it into an error, since it may report what has been
    /// done.
    pub fn complete(tag: String, columns: Vec<ResultColumn>, chunks: RowsStream) -> Self {
        Self { command: tag.into(), counted: false, ..Self::counted("", columns, chunks, Scope::default()) }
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
        if self.counted { format!("{} {sent}", self.command) } else { self.command.to_string() }
    }
}

pub fn columns(columns: &[(&str, Type)]) -> Vec<ResultColumn> {
    columns.iter().map(|(name, ty)| rows::column(name, *ty)).collect()
}

/// A small result that is [complete](RowStream::complete).
pub fn system_view(command: &'static str, view: &View, formats: &[Format], context: &Context) -> Result<Outcome> {
    let contents = view.contents(context)?;
    let columns = view.columns.iter().map(|column| Ok((column.name, contents.array(column)?)));
    let batch = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?).map_err(Error::internal)?;
    complete(command, &view.layout(), &batch, formats)
}

/// The same.
pub fn table(
    command: &'static str,
    layout: &[(&str, Type)],
    values: Vec<Vec<Value>>,
    formats: &[Format],
) -> Result<Outcome> {
    complete(command, layout, &BatchBuilder::table(layout, &values)?, formats)
}

fn complete(command: &str, layout: &[(&str, Type)], batch: &RecordBatch, formats: &[Format]) -> Result<Outcome> {
    let types: Vec<_> = layout.iter().map(|(_, ty)| *ty).zip(expand_formats(formats, layout.len())?).collect();
    let chunks = stream::iter([rows::encode(batch, &types, &Zone::utc())]).boxed();
    Ok(Outcome::Rows(RowStream::complete(command.to_owned(), columns(layout), chunks)))
}
