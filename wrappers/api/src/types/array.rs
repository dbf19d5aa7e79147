//! Arrays, which are held in their text form and taken apart where an operation needs it.

use std::borrow::Cow;
use std::fmt::{self, Write};

use bytes::{Buf, BufMut, BytesMut};
use postgres_types::Type as Known;

use super::{Type, Value, Zone, within_limit};
use crate::{Error, Result, SqlState};

const MAX_DIMENSIONS: usize = 6;

static ARRAYS: [(Type, Known); 27] = [
    (Type::Int4, Known::INT4_ARRAY),
    (Type::Text, Known::TEXT_ARRAY),
    (Type::Int8, Known::INT8_ARRAY),
    (Type::Int2, Known::INT2_ARRAY),
    (Type::Bool, Known::BOOL_ARRAY),
    (Type::Float4, Known::FLOAT4_ARRAY),
    (Type::Float8, Known::FLOAT8_ARRAY),
    (Type::NUMERIC, Known::NUMERIC_ARRAY),
    (Type::Name, Known::NAME_ARRAY),
    (Type::Varchar(None), Known::VARCHAR_ARRAY),
    (Type::Char(None), Known::BPCHAR_ARRAY),
    (Type::Bytea, Known::BYTEA_ARRAY),
    (Type::Uuid, Known::UUID_ARRAY),
    (Type::Date, Known::DATE_ARRAY),
    (Type::Time, Known::TIME_ARRAY),
    (Type::Timestamp, Known::TIMESTAMP_ARRAY),
    (Type::TimestampTz, Known::TIMESTAMPTZ_ARRAY),
    (Type::Interval, Known::INTERVAL_ARRAY),
    (Type::JSON, Known::JSON_ARRAY),
    (Type::JSONB, Known::JSONB_ARRAY),
    (Type::XML, Known::XML_ARRAY),
    (Type::OID, Known::OID_ARRAY),
    (Type::LETTER, Known::CHAR_ARRAY),
    (Type::ACL_ITEM, Known::ACLITEM_ARRAY),
    (Type::Opaque(2206), Known::REGTYPE_ARRAY),
    (Type::INET, Known::INET_ARRAY),
    (Type::CIDR, Known::CIDR_ARRAY),
];

impl Type {
    /// The type of an array of these, if the gateway computes on it. It has no length or precision.
    pub fn array(self) -> Option<Self> {
        ARRAYS.iter().find(|pair| pair.0 == self.unbounded()).map(|pair| Self::Opaque(pair.1.oid()))
    }

    /// The reverse of [`Self::array`].
    pub fn element(self) -> Option<Self> {
        let Self::Opaque(oid) = self else { return None };
        ARRAYS.iter().find(|pair| pair.1.oid() == oid).map(|pair| pair.0)
    }

    /// A value as an element of an array.
    pub fn to_element(self, value: &Value, zone: &Zone) -> Result<Element<'static>> {
        Ok(if *value == Value::Null { None } else { Some(self.to_text(value, zone)?.into()) })
    }

    /// The reverse of [`Self::to_element`].
    pub fn from_element<'a>(self, element: &'a Element, zone: &Zone) -> Result<Value<'a>> {
        match element {
            None => Ok(Value::Null),
            Some(text) if self.travels_as_text() || self == Self::NUMERIC => Ok(Value::Text(text.as_ref().into())),
            Some(text) => self.parse(text, zone),
        }
    }
}

/// A value in its text form, or NULL.
pub type Element<'a> = Option<Cow<'a, str>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub lower: i32,
    pub length: usize,
}

impl Dimension {
    pub fn upper(self) -> i64 {
        i64::from(self.lower) + self.length as i64 - 1
    }
}

/// `to_string` gives its text form.
#[derive(Clone, Debug, Default)]
pub struct Array<'a> {
    /// None if it is empty.
    pub dimensions: Vec<Dimension>,
    /// The last subscript varies fastest.
    pub elements: Vec<Element<'a>>,
}

impl<'a> Array<'a> {
    /// One dimension, counted from 1.
    pub fn list(elements: impl IntoIterator<Item = Element<'a>>) -> Self {
        let elements: Vec<_> = elements.into_iter().collect();
        let dimension = (!elements.is_empty()).then_some(Dimension { lower: 1, length: elements.len() });
        Self { dimensions: dimension.into_iter().collect(), elements }
    }

    /// The numbers of an `int2vector` or an `oidvector`, which are counted from 0.
    pub fn of_vector(text: &'a str) -> Self {
        let mut array = Self::list(text.split_whitespace().map(|number| Some(number.into())));
        array.dimensions.iter_mut().for_each(|dimension| dimension.lower = 0);
        array
    }

    pub fn new(dimensions: Vec<Dimension>, elements: Vec<Element<'a>>) -> Result<Self> {
        if dimensions.len() > MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        }
        if dimensions.iter().any(|dimension| dimension.upper() >= i32::MAX.into()) {
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, "array lower bound is too large"));
        }
        Ok(if elements.is_empty() { Self::default() } else { Self { dimensions, elements } })
    }

    pub fn parse(text: &'a str) -> Result<Self> {
        let mut reader = Reader { text, rest: text, lengths: Vec::new(), depth: None, elements: Vec::new() };
        let bounds = reader.bounds()?;
        reader.braces(0)?;
        let Reader { rest, lengths, elements, .. } = reader;
        let dimensions: Vec<_> = lengths.into_iter().flatten().map(|length| Dimension { lower: 1, length }).collect();
        let agree = bounds.iter().map(|bound| bound.length).eq(dimensions.iter().map(|found| found.length));
        if !rest.trim_start_matches(is_space).is_empty() || !(bounds.is_empty() || agree) {
            return Err(malformed(text));
        }
        Self::new(if bounds.is_empty() { dimensions } else { bounds }, elements)
    }

    /// Counted from 1.
    pub fn dimension(&self, number: i64) -> Option<Dimension> {
        self.dimensions.get(usize::try_from(number - 1).ok()?).copied()
    }

    /// Replaces each element that is not NULL.
    pub fn map(self, mut change: impl FnMut(&Element) -> Result<Element<'static>>) -> Result<Array<'static>> {
        let mut bytes = 0;
        let elements = self.elements.iter().map(|element| {
            let changed = if element.is_some() { change(element)? } else { None };
            bytes += changed.as_deref().map_or(0, str::len);
            within_limit(bytes).map(|()| changed)
        });
        Ok(Array { elements: elements.collect::<Result<_>>()?, dimensions: self.dimensions })
    }

    pub fn to_value(&self) -> Value<'static> {
        Value::Text(self.to_string().into())
    }

    /// Writes the elements with `write`, between the brackets of each dimension and with commas.
    pub fn nested<W: Write>(
        &self,
        [open, close]: [char; 2],
        out: &mut W,
        mut write: impl FnMut(&Element, &mut W) -> fmt::Result,
    ) -> fmt::Result {
        let depth = self.dimensions.len().max(1);
        (0..depth).try_for_each(|_| out.write_char(open))?;
        for (index, element) in self.elements.iter().enumerate() {
            if index > 0 {
                let mut size = 1;
                let ended = self.dimensions.iter().rev().take_while(|dimension| {
                    size *= dimension.length;
                    index % size == 0
                });
                let ended = ended.count();
                (0..ended).try_for_each(|_| out.write_char(close))?;
                out.write_char(',')?;
                (0..ended).try_for_each(|_| out.write_char(open))?;
            }
            write(element, out)?;
        }
        (0..depth).try_for_each(|_| out.write_char(close))
    }

    /// Such as `[1:2][0:5]`.
    pub fn bounds(&self) -> String {
        self.dimensions.iter().map(|dimension| format!("[{}:{}]", dimension.lower, dimension.upper())).collect()
    }

    pub(super) fn write_binary(&self, element: Type, out: &mut BytesMut) -> Result<()> {
        out.put_u32(self.dimensions.len() as u32);
        out.put_u32(self.elements.contains(&None).into());
        out.put_u32(element.oid());
        for dimension in &self.dimensions {
            out.put_u32(dimension.length as u32);
            out.put_i32(dimension.lower);
        }
        let utc = Zone::utc();
        for text in &self.elements {
            out.put_i32(-1);
            if text.is_some() {
                let start = out.len();
                element.write_binary(&element.from_element(text, &utc)?, out)?;
                let length = (out.len() - start) as u32;
                out[start - size_of::<u32>()..start].copy_from_slice(&length.to_be_bytes());
            }
        }
        Ok(())
    }

    /// Times are shown in UTC.
    pub(super) fn from_binary(mut bytes: &[u8], element: Type) -> Result<Self> {
        let malformed = || Error::new(SqlState::INVALID_BINARY, "incorrect binary data format for an array");
        let word = |bytes: &mut &[u8]| bytes.try_get_i32().map_err(|_| malformed());
        let count = |bytes: &mut &[u8]| usize::try_from(word(bytes)?).map_err(|_| malformed());
        let (depth, _has_nulls, oid) = (count(&mut bytes)?, word(&mut bytes)?, word(&mut bytes)? as u32);
        if oid != element.oid() {
            let message = format!("binary data has elements of type {}, not {element}", Type::from_oid(oid, -1));
            return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
        }
        let dimensions = (0..depth).map(|_| Ok(Dimension { length: count(&mut bytes)?, lower: word(&mut bytes)? }));
        let dimensions: Vec<_> = dimensions.collect::<Result<_>>()?;
        let total = dimensions.iter().map(|dimension| dimension.length).reduce(usize::saturating_mul).unwrap_or(0);
        let utc = Zone::utc();
        let elements = (0..total).map(|_| match word(&mut bytes)? {
            -1 => Ok(None),
            length => {
                let value = bytes.split_off(..length as usize).ok_or_else(malformed)?;
                element.to_element(&element.from_binary(value)?, &utc)
            }
        });
        let elements = elements.collect::<Result<_>>()?;
        if bytes.is_empty() { Self::new(dimensions, elements) } else { Err(malformed()) }
    }
}

impl fmt::Display for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dimensions.iter().any(|dimension| dimension.lower != 1) {
            write!(f, "{}=", self.bounds())?;
        }
        let special = |letter| is_space(letter) || matches!(letter, '{' | '}' | ',' | '"' | '\\');
        self.nested(['{', '}'], f, |element, f| match element {
            None => f.write_str("NULL"),
            Some(text) if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(special) => {
                write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Some(text) => f.write_str(text),
        })
    }
}

fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t'..='\r')
}

fn malformed(text: &str) -> Error {
    Error::new(SqlState::INVALID_TEXT, format!("malformed array literal: \"{text}\""))
}

fn too_many_dimensions() -> Error {
    Error::new(SqlState::LIMIT_EXCEEDED, format!("an array has at most {MAX_DIMENSIONS} dimensions"))
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    /// For each depth, the length of the first list that ended there.
    lengths: Vec<Option<usize>>,
    /// Where the first element was.
    depth: Option<usize>,
    elements: Vec<Element<'a>>,
}

impl<'a> Reader<'a> {
    fn peek(&mut self, letter: char) -> bool {
        self.rest = self.rest.trim_start_matches(is_space);
        self.rest.starts_with(letter)
    }

    fn take(&mut self, letter: char) -> bool {
        let found = self.peek(letter);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn expect(&mut self, letter: char) -> Result<()> {
        if self.take(letter) { Ok(()) } else { Err(malformed(self.text)) }
    }

    fn bounds(&mut self) -> Result<Vec<Dimension>> {
        let mut bounds = Vec::new();
        while self.take('[') {
            let (range, rest) = self.rest.split_once(']').ok_or_else(|| malformed(self.text))?;
            let (lower, upper) = range.split_once(':').unwrap_or(("1", range));
            let (lower, upper): (i32, i32) =
                lower.parse().ok().zip(upper.parse().ok()).ok_or_else(|| malformed(self.text))?;
            if upper < lower {
                return Err(Error::new(SqlState::ARRAY_SUBSCRIPT, "upper bound cannot be less than lower bound"));
            }
            bounds.push(Dimension { lower, length: upper.abs_diff(lower) as usize + 1 });
            self.rest = rest;
        }
        if bounds.is_empty() { Ok(bounds) } else { self.expect('=').map(|()| bounds) }
    }

    fn braces(&mut self, depth: usize) -> Result<()> {
        self.expect('{')?;
        if depth == MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        }
        self.lengths.resize(self.lengths.len().max(depth + 1), None);
        let mut length = 0;
        while !self.take('}') {
            if length > 0 {
                self.expect(',')?;
            }
            length += 1;
            if self.peek('{') {
                self.braces(depth + 1)?;
            } else {
                let element = self.element().ok_or_else(|| malformed(self.text))?;
                self.elements.push(element);
                if *self.depth.get_or_insert(depth) != depth {
                    return Err(malformed(self.text));
                }
            }
        }
        let ragged = (depth > 0 && length == 0) || self.depth.is_some_and(|found| found + 1 != self.lengths.len());
        if ragged || *self.lengths[depth].get_or_insert(length) != length { Err(malformed(self.text)) } else { Ok(()) }
    }

    fn element(&mut self) -> Option<Element<'a>> {
        let quoted = self.take('"');
        let stops: &[char] = if quoted { &['"', '\\'] } else { &['"', '\\', ',', '{', '}'] };
        let mut escaped = String::new();
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find(stops)?);
            if let Some(rest) = rest.strip_prefix('\\') {
                let mut letters = rest.chars();
                escaped.push_str(plain);
                escaped.push(letters.next()?);
                self.rest = letters.as_str();
                continue;
            }
            self.rest = &rest[usize::from(quoted)..];
            let plain = if quoted { plain } else { plain.trim_end_matches(is_space) };
            return match plain {
                _ if !escaped.is_empty() => Some(Some((escaped + plain).into())),
                "" if !quoted => None,
                _ => Some((quoted || !plain.eq_ignore_ascii_case("null")).then_some(plain.into())),
            };
        }
    }
}
