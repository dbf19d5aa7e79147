//! Functions of strings, and `||`.

mod bytes;
mod like;
mod quote;
mod regex;

use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::types::{Type, Value, Zone, within_limit};
use fedgate_api::{Error, Result, SqlState};

use super::cast::Coercion;
use super::function::{Arguments, Function, text_value};
use super::letters::Letters;
use super::operands::fitted;
use super::sets::{SetFunction, SetRows};
use super::{Typed, no_variant};

type Body = fn(&[Value]) -> Result<Value<'static>>;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    const T: Type = Type::Text;
    const I: Type = Type::Int4;
    if let Some(call) = bytes::function(name, operands, zone)? {
        return Ok(Some(call));
    }
    let (takes, result, body): (&[Type], _, Body) = match (name, operands.len()) {
        ("lower" | "upper" | "initcap", 1) => {
            return fitted(operands, &[T], zone)?.map(|mut text| change_case(name, text.remove(0))).transpose();
        }
        ("||", 2) => return append(operands[0].clone(), operands[1].clone(), zone).map(Some),
        ("~~" | "~~*" | "!~~" | "!~~*", 2) => return like::like(name, operands, zone),
        ("like_escape", 2) => (&[T, T], T, like::with_backslashes),
        ("similar_to_escape", 1 | 2) => (&[T, T], T, like::similar),
        ("format", 1..) => return variadic(name, operands[0].clone(), &operands[1..], zone, quote::format),
        ("quote_ident", 1) => (&[T], T, |a| text_value(crate::sql::quote_ident(a.text(0)?))),
        ("quote_literal" | "quote_nullable", 1) => {
            let function = Function::new(name, T, |a| text_value(quote::literal(a.text(0).ok())));
            let function = if name == "quote_nullable" { function.taking_nulls() } else { function };
            return Ok(Some(function.call([operands[0].clone().cast(T, Coercion::Explicit, zone)?])));
        }
        ("concat", 1..) => return variadic("concat_ws", Typed::text(""), operands, zone, concat),
        ("concat_ws", 2..) => return variadic(name, operands[0].clone(), &operands[1..], zone, concat),
        ("length" | "char_length" | "character_length", 1) => {
            (&[T], I, |a| Ok(Value::Int(a.text(0)?.chars().count() as i64)))
        }
        // With a pattern in place of a position, substring is another function.
        ("substring", 2 | 3) if operands[1..].iter().all(|operand| operand.ty.is_string()) => {
            let pattern = if operands.len() == 3 {
                function("similar_to_escape", &operands[1..], zone)?
            } else {
                Some(operands[1].clone())
            };
            return pattern.map_or(Ok(None), |pattern| regex::function(name, &[operands[0].clone(), pattern], zone));
        }
        ("substr" | "substring", 2 | 3) => (&[T, I, I], T, |a| {
            let (start, end) = bounds(a)?;
            text_value(split(split(a.text(0)?, end as u64, false).0, start as u64, false).1)
        }),
        ("overlay", 3 | 4) => (&[T, T, I, I], T, overlay),
        ("translate", 3) => (&[T, T, T], T, translate),
        ("ascii", 1) => (&[T], I, |a| Ok(Value::Int(a.text(0)?.chars().next().map_or(0, |first| first as i64)))),
        ("chr", 1) => (&[I], T, |a| character(a.int(0)?)),
        ("to_hex", 1) if operands[0].ty == I => (&[I], T, |a| text_value(format!("{:x}", a.int(0)? as i32))),
        ("to_hex", 1) if operands[0].ty == Type::Int8 => (&[Type::Int8], T, |a| text_value(format!("{:x}", a.int(0)?))),
        ("left", 2) => (&[T, I], T, |a| text_value(split(a.text(0)?, a.int(1)?.unsigned_abs(), a.int(1)? < 0).0)),
        ("right", 2) => (&[T, I], T, |a| text_value(split(a.text(0)?, a.int(1)?.unsigned_abs(), a.int(1)? >= 0).1)),
        ("btrim", 1) => (&[T], T, |a| text_value(a.text(0)?.trim_matches(' '))),
        ("ltrim", 1) => (&[T], T, |a| text_value(a.text(0)?.trim_start_matches(' '))),
        ("rtrim", 1) => (&[T], T, |a| text_value(a.text(0)?.trim_end_matches(' '))),
        ("btrim", 2) => (&[T, T], T, |a| text_value(a.text(0)?.trim_matches(any_of(a.text(1)?)))),
        ("ltrim", 2) => (&[T, T], T, |a| text_value(a.text(0)?.trim_start_matches(any_of(a.text(1)?)))),
        ("rtrim", 2) => (&[T, T], T, |a| text_value(a.text(0)?.trim_end_matches(any_of(a.text(1)?)))),
        ("lpad", 2 | 3) => (&[T, I, T], T, |a| pad(a).and_then(|(text, fill)| text_value(fill + text))),
        ("rpad", 2 | 3) => (&[T, I, T], T, |a| pad(a).and_then(|(text, fill)| text_value(text.to_owned() + &fill))),
        ("reverse", 1) => (&[T], T, |a| text_value(a.text(0)?.chars().rev().collect::<String>())),
        ("repeat", 2) => (&[T, I], T, |a| {
            let (text, count) = (a.text(0)?, a.int(1)?.max(0) as usize);
            within_limit(text.len() * count).and_then(|()| text_value(text.repeat(count)))
        }),
        ("replace", 3) => (&[T, T, T], T, |a| match (a.text(0)?, a.text(1)?, a.text(2)?) {
            (text, "", _) => text_value(text),
            (text, from, to) => {
                within_limit(text.matches(from).count() * to.len()).and_then(|()| text_value(text.replace(from, to)))
            }
        }),
        ("strpos", 2) => (&[T, T], I, |a| {
            let text = a.text(0)?;
            Ok(Value::Int(text.find(a.text(1)?).map_or(0, |at| text[..at].chars().count() as i64 + 1)))
        }),
        ("starts_with" | "^@", 2) => (&[T, T], Type::Bool, |a| Ok(Value::Bool(a.text(0)?.starts_with(a.text(1)?)))),
        ("split_part", 3) => (&[T, T, I], T, split_part),
        _ => return regex::function(name, operands, zone),
    };
    Ok(fitted(operands, takes, zone)?.map(|arguments| Function::new(name, result, body).call(arguments)))
}

/// The functions that return a set, or `None` for another name.
pub fn set_function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<SetFunction>> {
    if name != "string_to_table" || operands.len() < 2 {
        return regex::set_function(name, operands, zone);
    }
    let pieces = |a: &[Value]| {
        let pieces: Vec<_> = match (&a[0], &a[1]) {
            (Value::Text(text), _) if text.is_empty() => Vec::new(),
            (Value::Text(text), Value::Text(separator)) if separator.is_empty() => vec![&**text],
            (Value::Text(text), Value::Text(separator)) => text.split(&**separator).collect(),
            (Value::Text(text), _) => text.split_inclusive(|_| true).collect(),
            _ => Vec::new(),
        };
        let is_null = |piece: &str| matches!(a.get(2), Some(Value::Text(null)) if null == piece);
        pieces.into_iter().map(|piece| if is_null(piece) { Ok(Value::Null) } else { text_value(piece) }).collect()
    };
    Ok(fitted(operands, &[Type::Text; 3], zone)?.map(|arguments| rows_of(Type::Text, arguments, pieces)))
}

fn rows_of(
    ty: Type,
    arguments: Vec<Typed>,
    values: impl Fn(&[Value]) -> Result<Vec<Value<'static>>> + Send + Sync + 'static,
) -> SetFunction {
    let body = Arc::new(move |a: &[Value]| -> Result<SetRows> {
        Ok(Box::new(values(a)?.into_iter().map(|value| Ok(vec![value]))))
    });
    SetFunction { columns: vec![(None, ty)], arguments, body }
}

/// Those of LIKE and `~`. The padding of a char(n) counts on the left, so it is not cast away.
fn pattern_operands(operands: &[Typed], zone: &Zone) -> Result<Option<Vec<Typed>>> {
    let left = if let padded @ Type::Char(_) = operands[0].ty { padded } else { Type::Text };
    fitted(operands, &[left, Type::Text], zone)
}

fn any_of(characters: &str) -> impl Fn(char) -> bool {
    move |character| characters.contains(character)
}

/// Splits `count` characters from the start, or from the end.
fn split(text: &str, count: u64, from_end: bool) -> (&str, &str) {
    let count = if from_end { text.chars().count().saturating_sub(count as usize) } else { count as usize };
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at))
}

fn negative_length() -> Error {
    Error::new(SqlState::SUBSTRING_ERROR, "negative substring length not allowed")
}

/// Where a substring starts and ends, from 0.
fn bounds(a: &[Value]) -> Result<(usize, usize)> {
    let start = a.int(1)? - 1;
    match a.get(2) {
        Some(Value::Int(..0)) => Err(negative_length()),
        Some(Value::Int(length)) => Ok((start.max(0) as usize, (start + length).max(0) as usize)),
        _ => Ok((start.max(0) as usize, usize::MAX)),
    }
}

fn overlay(a: &[Value]) -> Result<Value<'static>> {
    let (text, new, start) = (a.text(0)?, a.text(1)?, a.int(2)?);
    let end = start + if a.len() > 3 { a.int(3)? } else { new.chars().count() as i64 };
    if start < 1 {
        return Err(negative_length());
    }
    Type::Int4.integer(end.into())?;
    text_value([split(text, start as u64 - 1, false).0, new, split(text, end.max(1) as u64 - 1, false).1].concat())
}

fn translate(a: &[Value]) -> Result<Value<'static>> {
    let (mut changes, mut to) = (HashMap::new(), a.text(2)?.chars());
    for from in a.text(1)?.chars() {
        changes.entry(from).or_insert(to.next());
    }
    text_value(
        a.text(0)?.chars().filter_map(|letter| *changes.get(&letter).unwrap_or(&Some(letter))).collect::<String>(),
    )
}

fn character(code: i64) -> Result<Value<'static>> {
    match char::from_u32(code as u32) {
        _ if code < 0 => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "character number must be positive")),
        Some(letter @ '\u{1}'..) => text_value(letter),
        _ => Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("requested character not valid for encoding: {code}"))),
    }
}

/// The part of the text that is kept, and the filling.
fn pad<'a>(arguments: &'a [Value]) -> Result<(&'a str, String)> {
    let length = arguments.int(1)?.max(0) as usize;
    within_limit(length)?;
    let (text, _) = split(arguments.text(0)?, length as u64, false);
    let fill = if arguments.len() > 2 { arguments.text(2)? } else { " " };
    Ok((text, fill.chars().cycle().take(length - text.chars().count()).collect()))
}

fn split_part(arguments: &[Value]) -> Result<Value<'static>> {
    let (text, separator) = (arguments.text(0)?, arguments.text(1)?);
    let parts: Vec<_> = if separator.is_empty() { vec![text] } else { text.split(separator).collect() };
    let index = match arguments.int(2)? {
        0 => return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "field position must not be zero")),
        number @ 1.. => Some(number as usize - 1),
        number => parts.len().checked_sub(number.unsigned_abs() as usize),
    };
    text_value(index.and_then(|index| parts.get(index).copied()).unwrap_or(""))
}

/// `lower`, `upper` or `initcap`.
fn change_case(name: &str, text: Typed) -> Result<Typed> {
    let collation = text.collation.settled()?;
    let (letters, upper) = (Letters::for_words(&collation)?, (name != "initcap").then_some(name == "upper"));
    let function = Function::new(format!("{name}[{collation:?}]"), Type::Text, move |a| match upper {
        Some(upper) => text_value(letters.in_case(a.text(0)?, upper)),
        None => text_value(letters.capitalized(a.text(0)?)?),
    });
    Ok(function.call([text]))
}

/// A function of a string and of any other values, which `body` gets with their types.
fn variadic(
    name: &str,
    first: Typed,
    others: &[Typed],
    zone: &Zone,
    body: fn(&[Value], &[Type], &Zone) -> Result<Value<'static>>,
) -> Result<Option<Typed>> {
    let Some(mut arguments) = fitted(&[first], &[Type::Text], zone)? else { return Ok(None) };
    for operand in others {
        arguments.push(operand.clone().settle(Type::Text, zone)?);
    }
    let (types, zone): (Vec<_>, _) = (arguments.iter().map(|argument| argument.ty).collect(), zone.clone());
    Ok(Some(Function::new(name, Type::Text, move |a| body(a, &types, &zone)).taking_nulls().call(arguments)))
}

fn concat(a: &[Value], types: &[Type], zone: &Zone) -> Result<Value<'static>> {
    let Value::Text(separator) = &a[0] else { return Ok(Value::Null) };
    let present = a.iter().zip(types).skip(1).filter(|(value, _)| **value != Value::Null);
    text_value(
        present
            .map(|(value, ty)| ty.to_text(&ty.shown(value.clone())?, zone))
            .collect::<Result<Vec<_>>>()?
            .join(separator),
    )
}

/// `||`.
fn append(left: Typed, right: Typed, zone: &Zone) -> Result<Typed> {
    // Arrays and an extension's types have their own operator, and so has jsonb unless it meets a string.
    let is_other = |operand: &Typed, beside: &Typed| match operand.ty {
        Type::JSONB => beside.untyped.is_some(),
        Type::JSON | Type::XML | Type::INET | Type::CIDR | Type::OID | Type::LETTER => false,
        ty => matches!(ty, Type::Opaque(_)),
    };
    if is_other(&left, &right) || is_other(&right, &left) || !(left.ty.is_string() || right.ty.is_string()) {
        return Err(no_variant("||", &[&left, &right]));
    }
    let text = |operand: Typed| operand.cast(Type::Text, Coercion::Explicit, zone);
    let function = Function::new("append", Type::Text, |a| text_value([a.text(0)?, a.text(1)?].concat()));
    Ok(function.call([text(left)?, text(right)?]))
}
