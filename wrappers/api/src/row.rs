//! A row as replication carries it: each value in PostgreSQL's text form, laid out as the body of a DataRow.

use bytes::{Buf, BufMut, Bytes};

use crate::types::{Type, Value, Zone};
use crate::{Column, Result, Rows};

const NULL: i32 = -1;
const UNCHANGED: i32 = -2;

/// The trail stores these bytes as they are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Row(pub Bytes);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field<'a> {
    Null,
    /// The log does not have the value: an update has left it alone, or the row is an old one with just its key.
    Unchanged,
    Text(&'a [u8]),
}

impl Row {
    pub fn new<'a>(fields: impl IntoIterator<Item = Field<'a>, IntoIter: Clone>) -> Self {
        let fields = fields.into_iter();
        let (count, size) =
            fields.clone().fold((0, 2), |(count, size), field| (count + 1, size + 4 + field.bytes().len()));
        let mut bytes = Vec::with_capacity(size);
        bytes.put_u16(count);
        for field in fields {
            bytes.put_i32(match field {
                Field::Null => NULL,
                Field::Unchanged => UNCHANGED,
                Field::Text(text) => text.len() as i32,
            });
            bytes.put_slice(field.bytes());
        }
        Self(bytes.into())
    }

    pub fn of_texts(texts: &[&str]) -> Self {
        Self::new(texts.iter().map(|text| Field::Text(text.as_bytes())))
    }

    /// `None` is NULL.
    pub fn of_options<T: AsRef<[u8]>>(texts: &[Option<T>]) -> Self {
        Self::new(texts.iter().map(|text| text.as_ref().map_or(Field::Null, |text| Field::Text(text.as_ref()))))
    }

    pub fn of_values<'a>(values: impl Iterator<Item = Result<(Value<'a>, Type)>>, utc: &Zone) -> Result<Self> {
        let text = |(value, ty): (Value, Type)| (value != Value::Null).then(|| ty.to_text(&value, utc)).transpose();
        Ok(Self::of_options(&values.map(|value| text(value?)).collect::<Result<Vec<_>>>()?))
    }

    /// Those of an answer in text format.
    pub fn all(rows: &Rows) -> impl Iterator<Item = Self> {
        rows.tuples().map(|tuple| Self(rows.messages.slice_ref(tuple)))
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> + Clone {
        let mut rest = self.0.get(2..).unwrap_or_default();
        std::iter::from_fn(move || match rest.try_get_i32().ok()? {
            NULL => Some(Field::Null),
            UNCHANGED => Some(Field::Unchanged),
            length => rest.split_off(..usize::try_from(length).ok()?).map(Field::Text),
        })
    }

    pub fn is_partial(&self) -> bool {
        self.fields().any(|field| field == Field::Unchanged)
    }

    /// With the values of an earlier state of it where it has none.
    pub fn over(self, earlier: Option<&Self>) -> Self {
        let Some(earlier) = earlier.filter(|_| self.is_partial()) else { return self };
        Self::new(self.fields().zip(earlier.fields()).map(|(new, old)| if new == Field::Unchanged { old } else { new }))
    }

    /// Adds it as a line of COPY's text format.
    pub fn write_line(&self, lines: &mut Vec<u8>) {
        for (place, field) in self.fields().enumerate() {
            lines.extend((place > 0).then_some(b'\t'));
            let Field::Text(mut text) = field else {
                lines.extend(b"\\N");
                continue;
            };
            while let Some(at) = text.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
                lines.extend(&text[..at]);
                lines.extend(text[at].escape_ascii());
                text = &text[at + 1..];
            }
            lines.extend(text);
        }
        lines.push(b'\n');
    }
}

impl<'a> Field<'a> {
    /// Empty unless it has a value.
    pub fn bytes(self) -> &'a [u8] {
        if let Self::Text(text) = self { text } else { &[] }
    }

    /// As the column's type reads it. A column of a type that the gateway does not know takes any text.
    pub fn value(self, column: &Column, utc: &Zone) -> Result<Value<'a>> {
        let Self::Text(text) = self else { return Ok(Value::Null) };
        let ty = if column.ty.travels_as_text() { Type::Text } else { column.ty };
        let value = Type::utf8(text).and_then(|text| ty.parse(text, utc));
        value.map_err(|error| error.about(format_args!("column \"{}\"", column.name)))
    }
}
