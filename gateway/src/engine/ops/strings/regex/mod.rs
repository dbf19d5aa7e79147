//! The functions and operators of regular expressions.

mod matcher;
mod syntax;

use std::ops::Range;

use fedgate_api::types::{Array, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use matcher::Matcher;
use syntax::Flags;

use super::{pattern_operands, rows_of, within_limit};
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::keys::{Keys, Purpose};
use crate::engine::ops::letters::Letters;
use crate::engine::ops::operands::{Prepared, fitted};
use crate::engine::ops::sets::SetFunction;
use crate::engine::ops::{Derivation, Typed, Untyped};

const T: Type = Type::Text;
const I: Type = Type::Int4;
const TEXTS: Type = Type::Opaque(1009);

type Body = fn(&Matcher, &[Value]) -> Result<Value<'static>>;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let is_flags = |operand: &Typed| operand.ty.is_string() || matches!(operand.untyped, Some(Untyped::Literal(_)));
    // With the place of the flags.
    let (takes, flags, result, body): (&[Type], _, _, Body) = match (name, operands.len()) {
        ("~" | "~*", 2) | ("regexp_like", 2..) => {
            (&[T, T, T], 2, Type::Bool, |regex, a| regex.is_match(a.text(0)?).map(Value::Bool))
        }
        ("!~" | "!~*", 2) => (&[T, T], 2, Type::Bool, |regex, a| Ok(Value::Bool(!regex.is_match(a.text(0)?)?))),
        ("substring", 2) => (&[T, T], 2, T, |regex, a| text_of(a, nth_part(regex, a.text(0)?, 1, 1, 1)?)),
        ("regexp_match", 2..) => {
            (&[T, T, T], 2, TEXTS, |regex, a| Ok(group_arrays(regex, a.text(0)?)?.pop().unwrap_or(Value::Null)))
        }
        ("regexp_split_to_array", 2..) => (&[T, T, T], 2, TEXTS, |regex, a| {
            Ok(Array::list(split(regex, a.text(0)?)?.into_iter().map(|piece| Some(piece.into()))).to_value())
        }),
        ("regexp_count", 2..) => (&[T, T, I, T], 3, I, |regex, a| {
            let text = a.text(0)?;
            regex
                .matches(text, offset(text, option(a, 2, "start", 1)?))
                .try_fold(0, |count, found| found.map(|_| count + 1))
                .map(Value::Int)
        }),
        ("regexp_substr", 2..) => (&[T, T, I, I, T, I], 4, T, |regex, a| text_of(a, chosen_part(regex, a, 5)?)),
        ("regexp_instr", 2..) => (&[T, T, I, I, I, T, I], 5, I, |regex, a| {
            let (text, end) = (a.text(0)?, option(a, 4, "endoption", 0)?);
            let position =
                |part: Range<usize>| text[..if end == 1 { part.end } else { part.start }].chars().count() as i64 + 1;
            if end > 1 {
                Err(bad_option("endoption", end))
            } else {
                Ok(Value::Int(chosen_part(regex, a, 6)?.map_or(0, position)))
            }
        }),
        ("regexp_replace", 4) if is_flags(&operands[3]) => (&[T, T, T, T], 3, T, replace),
        ("regexp_replace", 3..) => (&[T, T, T, I, I, T], 5, T, replace),
        _ => return Ok(None),
    };
    let arguments = if name.contains('~') { pattern_operands(operands, zone)? } else { fitted(operands, takes, zone)? };
    let Some(arguments) = arguments else { return Ok(None) };
    let (matcher, name) = prepared(name, &arguments, flags)?;
    Ok(Some(Function::new(name, result, move |a| matcher.with(a, |regex| body(regex, a))).call(arguments)))
}

pub fn set_function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<SetFunction>> {
    let ty = match (name, operands.len()) {
        ("regexp_matches", 2..) => TEXTS,
        ("regexp_split_to_table", 2..) => T,
        _ => return Ok(None),
    };
    let Some(arguments) = fitted(operands, &[T, T, T], zone)? else { return Ok(None) };
    let (matcher, _) = prepared(name, &arguments, 2)?;
    Ok(Some(rows_of(ty, arguments, move |a| match ty {
        _ if a.contains(&Value::Null) => Ok(Vec::new()),
        T => matcher.with(a, |regex| split(regex, a.text(0)?)?.into_iter().map(text_value).collect()),
        _ => matcher.with(a, |regex| group_arrays(regex, a.text(0)?)),
    })))
}

/// The matcher for the second argument, and a name for the call that tells collations apart.
fn prepared(name: &str, arguments: &[Typed], flags: usize) -> Result<(Prepared<Matcher>, String)> {
    let derivation = Derivation::of(arguments);
    Keys::new(T, &derivation, Purpose::Equality)?;
    let (collation, function) = (derivation.settled()?, name.to_owned());
    let letters = Letters::of(&collation)?;
    let matcher = Prepared::new(arguments, &[1, flags], move |a| {
        let flags = Flags::default().with(if a.len() > 1 {
            a.text(1)?
        } else if function.ends_with('*') {
            "i"
        } else {
            ""
        })?;
        if flags.global && !matches!(function.as_str(), "regexp_replace" | "regexp_matches") {
            let message = format!("{function}() does not support the \"global\" option");
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
        }
        Matcher::new(a.text(0)?, flags, &letters)
    })?;
    Ok((matcher, format!("{name}[{collation:?}]")))
}

fn bad_option(name: &str, number: i64) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid value for parameter \"{name}\": {number}"))
}

/// An optional number, whose default is also its least value.
fn option(a: &[Value], index: usize, name: &str, least: i64) -> Result<i64> {
    match a.get(index) {
        Some(&Value::Int(number)) if number < least => Err(bad_option(name, number)),
        Some(&Value::Int(number)) => Ok(number),
        _ => Ok(least),
    }
}

/// Where a character starts that is counted from 1.
fn offset(text: &str, position: i64) -> usize {
    text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(position as usize - 1).unwrap_or(usize::MAX)
}

fn text_of(a: &[Value], part: Option<Range<usize>>) -> Result<Value<'static>> {
    part.map_or(Ok(Value::Null), |part| text_value(&a.text(0)?[part]))
}

/// Without groups, the whole match counts as the first.
fn nth_part(regex: &Matcher, text: &str, start: i64, nth: i64, group: usize) -> Result<Option<Range<usize>>> {
    let found = regex
        .matches(text, offset(text, start))
        .enumerate()
        .find(|(index, found)| *index as i64 + 1 == nth || found.is_err());
    match found.map(|(_, found)| found).transpose()? {
        Some(found) if group > usize::from(regex.groups == 0) => {
            Ok(regex.parts(text, found)?.get(group).cloned().flatten())
        }
        found => Ok(found),
    }
}

fn chosen_part(regex: &Matcher, a: &[Value], group: usize) -> Result<Option<Range<usize>>> {
    nth_part(
        regex,
        a.text(0)?,
        option(a, 2, "start", 1)?,
        option(a, 3, "n", 1)?,
        option(a, group, "subexpr", 0)? as usize,
    )
}

fn group_arrays(regex: &Matcher, text: &str) -> Result<Vec<Value<'static>>> {
    let array = |found: Result<Range<usize>>| {
        let parts = regex.parts(text, found?)?.into_iter().skip(regex.groups.min(1));
        Ok(Array::list(parts.map(|part| Some(text[part?].into()))).to_value())
    };
    regex.matches(text, 0).take(if regex.flags.global { usize::MAX } else { 1 }).map(array).collect()
}

/// An empty match splits nothing at either end, or right after another match.
fn split<'a>(regex: &Matcher, text: &'a str) -> Result<Vec<&'a str>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in regex.matches(text, 0) {
        let found = found?;
        if found.start < text.len() && found.end > done {
            pieces.push(&text[done..found.start]);
            done = found.end;
        }
    }
    pieces.push(&text[done..]);
    Ok(pieces)
}

fn replace(regex: &Matcher, a: &[Value]) -> Result<Value<'static>> {
    let (text, replacement, start) = (a.text(0)?, a.text(2)?, option(a, 3, "start", 1)?);
    // Zero is every match.
    let nth = if a.len() > 4 { option(a, 4, "n", 0)? } else { (!regex.flags.global).into() };
    let (mut out, mut done) = (String::new(), 0);
    for (number, found) in (1..=if nth == 0 { i64::MAX } else { nth }).zip(regex.matches(text, offset(text, start))) {
        let found = found?;
        if number < nth {
            continue;
        }
        out += &text[std::mem::replace(&mut done, found.end)..found.start];
        let parts = if replacement.contains('\\') { regex.parts(text, found)? } else { Vec::new() };
        let part = |group: usize| parts.get(group).cloned().flatten().map_or("", |part| &text[part]);
        let mut rest = replacement;
        while let Some((plain, escaped)) = rest.split_once('\\') {
            let (inserted, length) = match escaped.bytes().next() {
                Some(digit @ b'1'..=b'9') => (part((digit - b'0').into()), 1),
                Some(b'&') => (part(0), 1),
                next => ("\\", usize::from(next == Some(b'\\'))),
            };
            out.extend([plain, inserted]);
            within_limit(out.len())?;
            rest = &escaped[length..];
        }
        out += rest;
        within_limit(out.len())?;
    }
    text_value(out + &text[done..])
}
