//! Reads the three formats of COPY into batches, by PostgreSQL's rules.
//!
//! CSV libraries do not say whether a value was quoted, which is what tells an empty string from NULL.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use bytes::{Buf, Bytes, BytesMut};
use fedgate_api::types::{BatchBuilder, Type, Value};
use fedgate_api::{BatchStream, Column, CopyFormat, CopyHeader, CopyOptions, Error, Result, SqlState};
use futures::StreamExt;
use futures::stream::{self, BoxStream};

const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
const MAX_ROW: usize = 64 << 20;

pub struct Reader {
    table: String,
    columns: Vec<(String, Type)>,
    options: CopyOptions,
    batch: BatchBuilder,
    unread: BytesMut,
    /// How much of that is known to hold no end of a line, and whether it ends inside quotes.
    searched: (usize, bool),
    /// Of the row being read.
    line: u64,
    header_is_next: bool,
    /// Whether the data has said that it ends here.
    ended: bool,
}

fn malformed(message: impl Into<String>) -> Error {
    Error::new(SqlState::BAD_COPY_DATA, message)
}

impl Reader {
    pub fn new(table: &str, columns: &[Column], options: &CopyOptions) -> Result<Self> {
        if let Some(name) = &options.encoding {
            return Err(Error::unsupported(format!("COPY in the encoding {name} into this kind of server"))
                .with_hint("Save the file as UTF-8."));
        }
        let binary = options.format == CopyFormat::Binary;
        let column = |column: &Column| (column.name.clone(), if binary { column.ty.unbounded() } else { Type::Text });
        let columns: Vec<_> = columns.iter().map(column).collect();
        Ok(Self {
            table: table.to_owned(),
            batch: BatchBuilder::new(columns.iter().map(|(name, ty)| (name.as_str(), *ty))),
            columns,
            options: options.clone(),
            unread: BytesMut::new(),
            searched: (0, false),
            line: u64::from(!binary),
            header_is_next: binary || options.header != CopyHeader::None,
            ended: false,
        })
    }

    /// Those of its batches.
    pub fn types(&self) -> Vec<Type> {
        self.columns.iter().map(|(_, ty)| *ty).collect()
    }

    pub fn batches(self, pieces: BoxStream<'static, Bytes>) -> BatchStream {
        let reading = stream::try_unfold((self, pieces.fuse()), |(mut reader, mut pieces)| async move {
            loop {
                let last = pieces.is_done();
                let placed = |error: Error, reader: &Self| {
                    error.with_context(format_args!("COPY {}, line {}", reader.table, reader.line))
                };
                if let Some(batch) = reader.read(last).map_err(|error| placed(error, &reader))? {
                    return Ok(Some((batch, (reader, pieces))));
                } else if last {
                    return Ok(None);
                }
                reader.unread.extend_from_slice(&pieces.next().await.unwrap_or_default());
            }
        });
        reading.boxed()
    }

    /// Reads rows until a batch is full or the data runs out. With `last`, no more will come.
    fn read(&mut self, last: bool) -> Result<Option<RecordBatch>> {
        while !self.ended && !self.batch.is_full() {
            let found = if self.options.format == CopyFormat::Binary { self.tuple(last)? } else { self.line(last)? };
            if !found && self.unread.len() > MAX_ROW {
                return Err(Error::new(
                    SqlState::LIMIT_EXCEEDED,
                    format!("a row of COPY is over {} MiB", MAX_ROW >> 20),
                )
                .with_hint("Check that every quote is closed."));
            } else if !found {
                break;
            }
            (self.line, self.header_is_next) = (self.line + 1, false);
        }
        if self.ended {
            self.unread.clear();
        }
        (self.batch.is_full() || (last && !self.batch.is_empty())).then(|| self.batch.finish()).transpose()
    }

    /// Returns whether there was a whole row, or header.
    fn tuple(&mut self, last: bool) -> Result<bool> {
        let mut rest = &self.unread[..];
        let skip_counted = |rest: &mut &[u8]| {
            let length = rest.try_get_i32().ok()?;
            rest.split_off(..usize::try_from(length).unwrap_or(0)).map(drop)
        };
        let whole = if self.header_is_next {
            if !SIGNATURE.starts_with(&rest[..rest.len().min(SIGNATURE.len())]) {
                return Err(malformed("COPY file signature not recognized"));
            }
            rest.split_off(..SIGNATURE.len() + size_of::<i32>()).and_then(|_| skip_counted(&mut rest))
        } else {
            match rest.try_get_i16() {
                Ok(-1) => {
                    self.ended = true;
                    Some(())
                }
                Ok(count) if usize::try_from(count) == Ok(self.columns.len()) => {
                    (0..count).try_for_each(|_| skip_counted(&mut rest))
                }
                Ok(count) => {
                    return Err(malformed(format!("row field count is {count}, expected {}", self.columns.len())));
                }
                Err(_) => None,
            }
        };
        if whole.is_none() {
            let cut_short = last && (self.header_is_next || !self.unread.is_empty());
            return if cut_short { Err(malformed("unexpected EOF in COPY data")) } else { Ok(false) };
        }
        let tuple = self.unread.split_to(self.unread.len() - rest.len());
        if !self.header_is_next && !self.ended {
            self.batch.push_tuple(&tuple)?;
        }
        Ok(true)
    }

    /// The same for the other formats.
    fn line(&mut self, last: bool) -> Result<bool> {
        let (line, is_ended) = match self.line_end(last) {
            Some(end) => (self.unread.split_to(end + 1), true),
            None if last && !self.unread.is_empty() => (self.unread.split(), false),
            None => return Ok(false),
        };
        self.searched = (0, false);
        let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).filter(|_| is_ended).unwrap_or(&line);
        self.ended = line == b"\\.";
        if self.ended || (self.header_is_next && self.options.header == CopyHeader::Skip) {
            return Ok(true);
        }
        let fields = self.fields(line)?;
        let mend = "Check DELIMITER, HEADER and the list of columns, and remove any title or empty line.";
        if fields.len() > self.columns.len() {
            return Err(malformed("extra data after last expected column").with_hint(mend));
        } else if let Some((name, _)) = self.columns.get(fields.len()) {
            return Err(malformed(format!("missing data for column \"{name}\"")).with_hint(mend));
        } else if self.header_is_next {
            let differs =
                |((name, _), field): &(&(String, _), &Option<Vec<u8>>)| field.as_deref() != Some(name.as_bytes());
            return match self.columns.iter().zip(&fields).find(differs) {
                Some(((name, _), _)) => {
                    Err(malformed(format!("column name mismatch in header line: expected \"{name}\"")))
                }
                None => Ok(true),
            };
        }
        let text = |index: usize| fields[index].as_deref().map(Type::utf8).transpose();
        self.batch
            .push_row(|index, _| Ok(text(index)?.map_or(Value::Null, |text| Value::Text(Cow::Borrowed(text)))))?;
        Ok(true)
    }

    /// The place of the first line feed that is neither quoted nor escaped.
    fn line_end(&mut self, last: bool) -> Option<usize> {
        let (CopyOptions { format, quote, escape, .. }, (place, quoted)) = (&self.options, &mut self.searched);
        while let Some(byte) = self.unread.get(*place) {
            let next = self.unread.get(*place + 1);
            let escapes = match format {
                CopyFormat::Csv => *quoted && byte == escape && next.is_none_or(|next| next == quote || next == escape),
                _ => *byte == b'\\',
            };
            match () {
                () if escapes && next.is_none() && !last => return None,
                () if escapes => *place += 1,
                () if *byte == b'\n' && !*quoted => return Some(*place),
                () => *quoted ^= *format == CopyFormat::Csv && byte == quote,
            }
            *place += 1;
        }
        None
    }

    fn fields(&self, mut line: &[u8]) -> Result<Vec<Option<Vec<u8>>>> {
        let (options, mut fields) = (&self.options, Vec::new());
        loop {
            let (before, csv) = (line, options.format == CopyFormat::Csv);
            let value = if csv { csv_field(&mut line, options)? } else { text_field(&mut line, options.delimiter)? };
            let (written, null) = (&before[..before.len() - line.len()], options.null.as_bytes());
            let name = self.columns.get(fields.len()).map(|(name, _)| name).filter(|_| !self.header_is_next);
            let listed = |names: &[String]| name.is_some_and(|name| names.contains(name));
            let is_null = if written == null {
                !listed(&options.force_not_null)
            } else {
                value == null && listed(&options.force_null)
            };
            fields.push((!is_null).then_some(value));
            if line.split_off_first().is_none() || fields.len() > self.columns.len() {
                return Ok(fields);
            }
        }
    }
}

fn stray_return() -> Error {
    malformed("literal carriage return found in data")
        .with_hint("End each line with a line feed. Quote a carriage return in CSV, and write it as \\r in text.")
}

/// Reads up to the delimiter or the end, in this and the next.
fn csv_field(line: &mut &[u8], options: &CopyOptions) -> Result<Vec<u8>> {
    let (CopyOptions { delimiter, quote, escape, .. }, mut value, mut quoted) = (options, Vec::new(), false);
    loop {
        *line = match (*line, quoted) {
            ([], true) => return Err(malformed("unterminated CSV quoted field")),
            ([], false) => return Ok(value),
            ([byte, ..], false) if byte == delimiter => return Ok(value),
            ([b'\r', ..], false) => return Err(stray_return()),
            ([first, byte, rest @ ..], true) if first == escape && (byte == quote || byte == escape) => {
                value.push(*byte);
                rest
            }
            ([byte, rest @ ..], _) => {
                if byte == quote {
                    quoted = !quoted
                } else {
                    value.push(*byte)
                }
                rest
            }
        };
    }
}

fn text_field(line: &mut &[u8], delimiter: u8) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    while let Some((byte, rest)) = line.split_first().filter(|(byte, _)| **byte != delimiter) {
        *line = rest;
        match (byte, rest) {
            (b'\r', _) => return Err(stray_return()),
            (b'\\', []) => {}
            (b'\\', [b'.', ..]) => return Err(malformed("end-of-copy marker corrupt")),
            (b'\\', [b'0'..=b'7', ..]) => value.push(number(line, 8, 3)),
            (b'\\', [b'x', digit, ..]) if digit.is_ascii_hexdigit() => {
                line.advance(1);
                value.push(number(line, 16, 2));
            }
            (b'\\', [letter, ..]) => {
                line.advance(1);
                value.push(
                    b"btnvfr".iter().zip(8..).find(|(known, _)| *known == letter).map_or(*letter, |(_, code)| code),
                );
            }
            _ => value.push(*byte),
        }
    }
    Ok(value)
}

/// Reads at most that many digits.
fn number(line: &mut &[u8], radix: u32, most: usize) -> u8 {
    let digits: Vec<_> = line.iter().take(most).map_while(|byte| char::from(*byte).to_digit(radix)).collect();
    line.advance(digits.len());
    digits.into_iter().fold(0, |number, digit| number * radix + digit) as u8
}
