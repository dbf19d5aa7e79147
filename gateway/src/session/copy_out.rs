//! COPY TO STDOUT: a query's rows, on either path, in one of COPY's formats.

use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use fedgate_api::{
    CopyFormat, CopyHeader, CopyOptions, Error, Format, Parameter, Result, Rows, SqlState, quote_identifier,
};

use super::{Outcome, RowStream, Session};
use crate::context::{Context, Relation};
use crate::sql::{self, CopySource, Name, Query, Statement};

pub struct CopyOut {
    pub rows: RowStream,
    options: CopyOptions,
    /// For each column, whether its values are always quoted.
    forced: Vec<bool>,
    /// Whether the binary format's header has been written.
    has_started: bool,
}

impl Session {
    pub(super) async fn copy_out(
        &mut self,
        copy: &sql::CopyOut,
        parameters: &[Parameter],
        context: &Context,
    ) -> Result<Outcome> {
        let query = match &copy.source {
            CopySource::Query(query) => query.clone(),
            CopySource::Table(name, columns) => context.scope.run(selection(name, columns.as_deref(), context)).await?,
        };
        let format = if copy.options.format == CopyFormat::Binary { Format::Binary } else { Format::Text };
        let statement = Statement::of_query(query);
        if statement.only_counts() {
            return Err(Error::unsupported("COPY of a write without RETURNING"));
        }
        let outcome = Box::pin(self.execute(&statement, parameters, &[format], &context.scope)).await;
        let is_written = matches!(copy.source, CopySource::Query(_));
        let Outcome::Rows(rows) = outcome.map_err(|error| if is_written { error } else { error.without_place() })?
        else {
            return Err(Error::internal("a query gave no rows"));
        };
        let is_column = |name: &&String| rows.columns.iter().any(|column| column.name == **name);
        if let Some(name) = copy.force_quote.iter().flatten().find(|name| !is_column(name)) {
            let message = format!("FORCE_QUOTE column \"{name}\" is not referenced by COPY");
            return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
        }
        let is_forced = |name| copy.force_quote.as_ref().is_some_and(|list| list.is_empty() || list.contains(name));
        let forced = rows.columns.iter().map(|column| is_forced(&column.name)).collect();
        Ok(Outcome::CopyOut(CopyOut { rows, options: copy.options.clone(), forced, has_started: false }))
    }
}

/// The listed columns, or else those that COPY FROM would fill.
async fn selection(name: &Name, columns: Option<&[String]>, context: &Context) -> Result<Arc<Query>> {
    let list = |names: &[String], between| Vec::from_iter(names.iter().map(|own| quote_identifier(own))).join(between);
    let items = match (columns, context.relation(name).await?) {
        (Some(columns), _) => list(columns, ", "),
        (None, Relation::Table(table)) => {
            list(&Vec::from_iter(table.columns().iter().filter(|own| !own.generated).map(|own| own.name.clone())), ", ")
        }
        (None, _) => "*".to_owned(),
    };
    Query::parse(&format!("SELECT {items} FROM {}", list(&name.0, ".")), 0).map(Arc::new)
}

impl CopyOut {
    pub fn is_binary(&self) -> bool {
        self.options.format == CopyFormat::Binary
    }

    /// In this and the next two, each piece goes to `send` for a CopyData message of its own, as clients expect.
    pub fn header(&self, send: impl FnOnce(&[u8])) {
        if self.options.header != CopyHeader::None {
            let mut line = BytesMut::new();
            self.line(self.rows.columns.iter().map(|column| (Some(column.name.as_bytes()), false)), &mut line);
            send(&line);
        }
    }

    pub fn encode(&mut self, rows: &Rows, mut send: impl FnMut(&[u8])) {
        let mut line = BytesMut::new();
        for tuple in rows.tuples() {
            line.clear();
            if self.is_binary() {
                self.start(&mut line);
                line.put_slice(tuple);
            } else {
                let mut rest = tuple.get(size_of::<u16>()..).unwrap_or_default();
                let values = std::iter::from_fn(|| {
                    let length = rest.try_get_i32().ok()?;
                    Some(usize::try_from(length).ok().and_then(|length| rest.split_off(..length)))
                });
                self.line(values.zip(self.forced.iter().copied()), &mut line);
            }
            send(&line);
        }
    }

    pub fn trailer(&mut self, send: impl FnOnce(&[u8])) {
        if self.is_binary() {
            let mut end = BytesMut::new();
            self.start(&mut end);
            end.put_i16(-1);
            send(&end);
        }
    }

    fn start(&mut self, out: &mut BytesMut) {
        if !std::mem::replace(&mut self.has_started, true) {
            out.put_slice(CopyFormat::BINARY_HEADER);
        }
    }

    /// Each value comes with whether it must be quoted.
    fn line<'a>(&self, values: impl Iterator<Item = (Option<&'a [u8]>, bool)>, out: &mut BytesMut) {
        let CopyOptions { format, delimiter, null, .. } = &self.options;
        for (index, (value, forced)) in values.enumerate() {
            out.extend((index > 0).then_some(*delimiter));
            match value {
                None => out.put_slice(null.as_bytes()),
                Some(value) if *format == CopyFormat::Csv => self.quote(value, forced, out),
                Some(value) => escape(value, *delimiter, out),
            }
        }
        out.put_u8(b'\n');
    }

    fn quote(&self, value: &[u8], forced: bool, out: &mut BytesMut) {
        let CopyOptions { delimiter, ref null, quote, escape, .. } = self.options;
        // Alone on its line, `\.` would end the data.
        let is_ambiguous = value == null.as_bytes() || (self.forced.len() == 1 && value == b"\\.");
        if !forced && !is_ambiguous && !value.iter().any(|byte| [delimiter, quote, b'\n', b'\r'].contains(byte)) {
            return out.put_slice(value);
        }
        out.put_u8(quote);
        for byte in value {
            out.extend([quote, escape].contains(byte).then_some(escape));
            out.put_u8(*byte);
        }
        out.put_u8(quote);
    }
}

fn escape(mut value: &[u8], delimiter: u8, out: &mut BytesMut) {
    while let Some(place) = value.iter().position(|byte| matches!(byte, 8..=13 | b'\\') || *byte == delimiter) {
        let letter = b"btnvfr".get(usize::from(value[place]).wrapping_sub(8)).unwrap_or(&value[place]);
        out.put_slice(&value[..place]);
        out.put_slice(&[b'\\', *letter]);
        value = &value[place + 1..];
    }
    out.put_slice(value);
}
