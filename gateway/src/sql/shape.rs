//! Takes the constants out of a query's text, so that look-ups which differ only in their keys count as one statement.
//!
//! It reads bytes, not tokens, and so gives up on whatever would take more: comments, backslashes and dollar signs. It
//! takes only a whole number or a string that is all of a comparison's right side. There a parameter of the constant's
//! type means the same, or else is an error.

use std::fmt::Write;

use fedgate_api::types::Type;
use fedgate_api::{Format, Parameter};

const COMPARISONS: [&str; 7] = ["=", "<", ">", "<=", ">=", "<>", "!="];

pub struct Shape {
    /// With `$n` for each constant.
    pub text: String,
    pub parameters: Vec<Parameter>,
}

impl Shape {
    /// `None` unless the text starts as a query does.
    pub fn of(text: &str) -> Option<Self> {
        let mut shape = Self { text: String::with_capacity(text.len() + 64), parameters: Vec::new() };
        let (mut rest, mut compares) = (text, false);
        Self::is_query(text).then_some(())?;
        while let Some(first) = rest.bytes().next() {
            let run = |test: fn(u8) -> bool| rest.bytes().position(|byte| !test(byte)).unwrap_or(rest.len());
            let length = match first {
                b'\'' | b'"' => quoted_length(rest, first)?,
                b'$' | b'\\' => return None,
                _ if is_in_word(first) => run(is_in_word),
                _ if is_in_operator(first) => run(is_in_operator),
                _ => 1,
            };
            let piece;
            (piece, rest) = rest.split_at(length);
            if is_in_operator(first) && (piece.contains("--") || piece.contains("/*")) {
                return None;
            }
            match compares.then(|| parameter(piece, rest)).flatten() {
                Some(parameter) => {
                    shape.parameters.push(parameter);
                    write!(shape.text, "${} ", shape.parameters.len()).ok()?;
                }
                None => shape.text.push_str(piece),
            }
            compares = COMPARISONS.contains(&piece) || (compares && first.is_ascii_whitespace());
        }
        Some(shape)
    }

    pub fn is_query(text: &str) -> bool {
        let starts = |word: &str| text.trim_start().get(..word.len()).is_some_and(|own| own.eq_ignore_ascii_case(word));
        starts("select") || starts("with")
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | 0x80..)
}

fn is_in_operator(byte: u8) -> bool {
    b"+-*/<>=~!@#%^&|`?".contains(&byte)
}

/// With its quotes. `None` also for one that may be a URL with a password, which only the parser would hide.
fn quoted_length(text: &str, quote: u8) -> Option<usize> {
    let mut length = 0;
    while text.as_bytes().get(length) == Some(&quote) {
        length += memchr::memchr(quote, &text.as_bytes()[length + 1..])? + 2;
    }
    Some(length).filter(|length| !text[..*length].contains('\\') && !text[..*length].contains("://"))
}

/// For a piece that is a constant, and is no operand of what comes after it.
fn parameter(piece: &str, after: &str) -> Option<Parameter> {
    let (oid, value) = match piece.as_bytes() {
        [b'\'', ..] => (0, piece[1..piece.len() - 1].replace("''", "'")),
        [b'0'..=b'9', ..] if piece.parse::<i32>().is_ok() => (Type::Int4.oid(), piece.to_owned()),
        [b'0'..=b'9', ..] if piece.parse::<i64>().is_ok() => (Type::Int8.oid(), piece.to_owned()),
        _ => return None,
    };
    let next = after.trim_start().bytes().next();
    let is_whole = next.is_none_or(|next| next.is_ascii_alphabetic() || b"),;".contains(&next));
    is_whole.then(|| Parameter { oid, format: Format::Text, value: Some(value.into()) })
}
