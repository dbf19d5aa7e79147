//! JSON, held as text and taken apart one level at a time. `json` keeps its text and `jsonb` its numbers' digits,
//! neither of which would survive a parsed tree of `serde_json`.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::de::IgnoredAny;

use super::{Numeric, Type};
use crate::{Error, Result, SqlState};

/// How deep the operations go that visit a whole document.
const MAX_DEPTH: usize = 200;
/// `jsonb` writes its numbers out in full, so a short text can stand for a huge one.
const MAX_ADDED_DIGITS: usize = 1 << 20;

/// One level of a document. The parts inside it are still text.
#[derive(Clone, Debug, PartialEq)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    Array(Vec<&'a str>),
    Object(Vec<(Cow<'a, str>, &'a str)>),
}

impl<'a> Json<'a> {
    pub fn validate(text: &str) -> Result<()> {
        serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(invalid)
    }

    /// Reads the outermost level of a valid document.
    pub fn read(text: &'a str) -> Result<Self> {
        let text = text.trim_ascii();
        Ok(match text.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(first @ (b't' | b'f')) => Self::Bool(*first == b't'),
            Some(b'"') => Self::String(unquote(text)?),
            Some(b'[') => Self::Array(parts(text)?),
            Some(b'{') => {
                let parts = parts(text)?;
                let members = parts.as_chunks().0.iter().map(|[key, value]| Ok((unquote(key)?, *value)));
                Self::Object(members.collect::<Result<_>>()?)
            }
            _ => Self::Number(text),
        })
    }

    /// Like [`Self::read`], for a walk that has come `depth` levels down.
    pub fn read_at(text: &'a str, depth: usize) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(Error::new(SqlState::TOO_COMPLEX, format!("JSON is nested more than {MAX_DEPTH} levels deep")));
        }
        Self::read(text)
    }

    /// The text of a valid document as `jsonb` prints it.
    pub fn normalize(text: &str) -> Result<String> {
        normalize(text, 0, &mut 0)
    }

    pub fn quote(text: &str) -> String {
        serde_json::Value::from(text).to_string()
    }

    /// The `jsonb` array of parts that are `jsonb`.
    pub fn array(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let mut text = String::from("[");
        for item in items {
            text.extend([if text.len() > 1 { ", " } else { "" }, item.as_ref()]);
        }
        text + "]"
    }

    /// The `jsonb` object of parts that are `jsonb`. Of equal keys the last counts.
    pub fn object(mut members: Vec<(Cow<str>, impl AsRef<str>)>) -> String {
        members.reverse();
        members.sort_by(|a, b| key_order(&a.0, &b.0));
        members.dedup_by(|a, b| a.0 == b.0);
        let mut text = String::from("{");
        for (key, value) in &members {
            text.extend([if text.len() > 1 { ", " } else { "" }, &Self::quote(key), ": ", value.as_ref()]);
        }
        text + "}"
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }
}

fn key_order(a: &str, b: &str) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

fn invalid(cause: serde_json::Error) -> Error {
    Error::new(SqlState::INVALID_TEXT, format!("invalid input syntax for type {}", Type::JSON))
        .with_detail(cause.to_string())
}

/// The items of an array, or the keys and values of an object by turns.
fn parts(text: &str) -> Result<Vec<&str>> {
    let (mut parts, mut rest) = (Vec::new(), text.get(1..text.len() - 1).unwrap_or_default());
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        if values.next().transpose().map_err(invalid)?.is_none() {
            return Ok(parts);
        }
        let (part, after) = rest.split_at(values.byte_offset());
        parts.push(part);
        rest = after;
    }
}

fn unquote(quoted: &str) -> Result<Cow<'_, str>> {
    if let Some(plain) = quoted.get(1..quoted.len() - 1).filter(|plain| !plain.contains('\\')) {
        return Ok(plain.into());
    }
    match serde_json::from_str::<String>(quoted).map_err(invalid)? {
        text if text.contains('\0') => {
            Err(Error::new(SqlState::UNTRANSLATABLE_CHARACTER, "\\u0000 cannot be converted to text"))
        }
        text => Ok(text.into()),
    }
}

/// `digits` counts those that exponents have added.
fn normalize(text: &str, depth: usize, digits: &mut usize) -> Result<String> {
    let mut inner = |part| normalize(part, depth + 1, digits);
    Ok(match Json::read_at(text, depth)? {
        Json::Null | Json::Bool(_) => text.trim_ascii().to_owned(),
        Json::Number(number) => {
            let plain = Numeric::parse(number)?.to_string();
            *digits += plain.len().saturating_sub(number.len());
            if *digits > MAX_ADDED_DIGITS {
                return Err(Error::new(
                    SqlState::LIMIT_EXCEEDED,
                    "the exponents in a jsonb value stand for too many digits",
                ));
            }
            plain
        }
        Json::String(text) => Json::quote(&text),
        Json::Array(items) => Json::array(items.into_iter().map(inner).collect::<Result<Vec<_>>>()?),
        Json::Object(members) => {
            Json::object(members.into_iter().map(|(key, value)| Ok((key, inner(value)?))).collect::<Result<_>>()?)
        }
    })
}
