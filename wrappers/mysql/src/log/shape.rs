//! How a table's rows are laid out in the log, and the rows of an event.
//!
//! The log says where each value is, and the survey what it is, since MariaDB logs a `uuid` as it does a `binary(16)`.
//! They disagree only if the table has been altered in between, which leaves a gap anyway.

use std::borrow::Cow;
use std::sync::Arc;

use fedgate_api::{Column, Gap, Row, SourceTable};
use mysql_common::io::ParseBuf;

use super::charsets::Charsets;
use super::event::{inflate, kind};
use super::map::Map;
use super::values::Logged;
use crate::read::Reading;
use crate::types::Declared;

/// How the names start of the columns that the source adds for a key, and does not show.
const HIDDEN: [&str; 3] = ["db_row_hash_", "!hidden!", "my_row_id"];

pub struct Shape {
    pub part: u32,
    pub fields: Arc<[String]>,
    /// All in the log, each with the surveyed column unless it is left out.
    columns: Result<Vec<(Logged, Option<Column>)>, Gap>,
}

pub struct Rows<'a> {
    /// That of the map.
    pub number: u64,
    kind: u8,
    /// Whether each row has an old image, and a new one.
    images: [bool; 2],
    columns: usize,
    has_all_columns: bool,
    data: &'a [u8],
}

impl Shape {
    pub fn new(map: &Map, table: &SourceTable, charsets: &Charsets) -> Self {
        let pair = |(logged, name): (Logged, String)| match table.columns.iter().find(|own| own.name == name) {
            Some(own) if own.generated => Ok((logged, None)),
            Some(own) if logged.holds(Declared(&own.declared)) => {
                Ok((logged, Some(Column::new(&name, own.ty, &own.declared))))
            }
            None if HIDDEN.iter().any(|start| name.starts_with(start)) => Ok((logged, None)),
            _ => Err(Gap::Altered),
        };
        let columns: Result<Vec<_>, _> = match map.columns(charsets) {
            Some((_, names)) if names.is_empty() => Err(Gap::PartialRows),
            Some((columns, names)) => columns.into_iter().zip(names).map(pair).collect(),
            None => Err(Gap::Altered),
        };
        let fields = columns.iter().flatten().flat_map(|(_, own)| own).map(|own| own.name.clone()).collect();
        Self { part: table.id, fields, columns }
    }

    /// Each as its old row and its new one. `None` if the event is not as its map says.
    pub fn changes(&self, rows: &Rows, reading: &Reading) -> Option<Result<Vec<[Option<Row>; 2]>, Gap>> {
        let columns = match &self.columns {
            Ok(_) if !rows.has_all_columns || rows.kind == kind::PARTIAL_UPDATE => return Some(Err(Gap::PartialRows)),
            Ok(columns) => Some(columns).filter(|own| own.len() == rows.columns)?,
            Err(gap) => return Some(Err(*gap)),
        };
        let data = if rows.kind > kind::COMPRESSED_QUERY { Cow::Owned(inflate(rows.data)?) } else { rows.data.into() };
        let (mut rest, mut changes, mut texts) = (ParseBuf(&data), Vec::new(), Vec::new());
        while !rest.is_empty() {
            let mut change = [None, None];
            for (row, _) in change.iter_mut().zip(rows.images).filter(|(_, is_there)| *is_there) {
                let nulls = rest.checked_eat(columns.len().div_ceil(8))?;
                for (place, (logged, column)) in columns.iter().enumerate() {
                    let bytes = if is_set(nulls, place) { None } else { Some(logged.take(&mut rest)?) };
                    match column
                        .as_ref()
                        .map(|column| bytes.map_or(Some(None), |own| logged.text(own, column, reading)))
                    {
                        Some(None) => return Some(Err(Gap::Value)),
                        text => texts.extend(text.flatten()),
                    }
                }
                *row = Some(Row::of_options(&texts));
                texts.clear();
            }
            changes.push(change);
        }
        Some(Ok(changes))
    }
}

impl<'a> Rows<'a> {
    pub fn read(kind: u8, data: &'a [u8]) -> Option<Self> {
        let (mut rest, place) = (ParseBuf(data), kind::ROWS.iter().position(|own| *own == kind).unwrap_or(4));
        let (number, _flags) = (rest.checked_eat_u48_le()?, rest.checked_eat(2)?);
        // The second layout has notes, such as the partition.
        if place % 6 >= 3 {
            let length = rest.checked_eat_u16_le()?.checked_sub(2)?;
            rest.checked_eat(length.into())?;
        }
        let (columns, images) = (rest.checked_eat_lenenc_int()? as usize, [place % 3 != 0, place % 3 != 2]);
        let mut has_all_columns = true;
        for _ in images.iter().filter(|is_there| **is_there) {
            let present = rest.checked_eat(columns.div_ceil(8))?;
            has_all_columns &= (0..columns).all(|place| is_set(present, place));
        }
        Some(Self { number, kind, images, columns, has_all_columns, data: rest.0 })
    }

    /// Such an event only ends a statement, and may have no map.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty() && self.has_all_columns
    }
}

fn is_set(bits: &[u8], place: usize) -> bool {
    bits[place / 8] >> (place % 8) & 1 == 1
}
