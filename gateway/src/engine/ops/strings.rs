//! Functions of strings, `||` and LIKE.

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::cast::Coercion;
use super::collation::Locale;
use super::function::{Arguments, Function, text_value};
use super::keys::{Keys, Purpose};
use super::{Derivation, Typed, no_variant};
use crate::compute::checkpoint;

/// The longest string that `repeat` and the pads will make.
const MAX_LENGTH: usize = 1 << 28;

type Body = fn(&[Value]) -> Result<Value<'static>>;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    const T: Type = Type::Text;
    const I: Type = Type::Int4;
    let (takes, result, body): (&[Type], _, Body) = match (name, operands.len()) {
        ("lower" | "upper", 1) => return change_case(operands[0].clone().coerce(T, zone)?, name == "upper").map(Some),
        ("||", 2) => return append(operands[0].clone(), operands[1].clone(), zone).map(Some),
        ("~~" | "~~*", 2) => return like(operands[0].clone(), operands[1].clone(), name == "~~*", zone).map(Some),
        ("concat", 1..) => return Ok(Some(concat(Typed::text(""), operands, zone)?)),
        ("concat_ws", 2..) => return Ok(Some(concat(operands[0].clone().coerce(T, zone)?, &operands[1..], zone)?)),
        ("length" | "char_length" | "character_length", 1) => {
            (&[T], I, |a| Ok(Value::Int(a.text(0)?.chars().count() as i64)))
        }
        // With a pattern in place of a position, substring is another function.
        ("substring", 2..) if operands[1].ty.is_string() && !is_parameter(&operands[1]) => return Ok(None),
        ("substr" | "substring", 2) => (&[T, I], T, |a| substring(a.text(0)?, a.int(1)?, None)),
        ("substr" | "substring", 3) => (&[T, I, I], T, |a| substring(a.text(0)?, a.int(1)?, Some(a.int(2)?))),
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
        ("starts_with", 2) => (&[T, T], Type::Bool, |a| Ok(Value::Bool(a.text(0)?.starts_with(a.text(1)?)))),
        ("split_part", 3) => (&[T, T, I], T, split_part),
        _ => return Ok(None),
    };
    let operands = operands.iter().zip(takes).map(|(operand, ty)| operand.clone().coerce(*ty, zone));
    match operands.collect::<Result<Vec<_>>>() {
        Err(error) if error.state == SqlState::DATATYPE_MISMATCH => Ok(None),
        operands => Ok(Some(Function::new(name, result, body).call(operands?))),
    }
}

fn is_parameter(operand: &Typed) -> bool {
    matches!(operand.untyped, Some(super::Untyped::Parameter(_)))
}

fn any_of(characters: &str) -> impl Fn(char) -> bool {
    move |character| characters.contains(character)
}

/// Splits `count` characters from the start, or from the end.
fn split(text: &str, count: u64, from_end: bool) -> (&str, &str) {
    let count = if from_end { text.chars().count().saturating_sub(count as usize) } else { count as usize };
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at))
}

fn substring(text: &str, start: i64, length: Option<i64>) -> Result<Value<'static>> {
    let head = match length {
        Some(..0) => return Err(Error::new(SqlState::SUBSTRING_ERROR, "negative substring length not allowed")),
        Some(length) => split(text, (start + length - 1).max(0) as u64, false).0,
        None => text,
    };
    text_value(split(head, (start - 1).max(0) as u64, false).1)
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

fn within_limit(length: usize) -> Result<()> {
    if length <= MAX_LENGTH { Ok(()) } else { Err(Error::new(SqlState::LIMIT_EXCEEDED, "requested length too large")) }
}

fn change_case(text: Typed, upper: bool) -> Result<Typed> {
    let collation = text.collation.settled()?;
    let (change, name) = (Locale::case_mapper(&collation, upper)?, if upper { "upper" } else { "lower" });
    Ok(Function::new(format!("{name}[{collation:?}]"), Type::Text, move |a| text_value(change(a.text(0)?)))
        .call([text]))
}

fn concat(separator: Typed, operands: &[Typed], zone: &Zone) -> Result<Typed> {
    let operands: Vec<_> =
        operands.iter().map(|operand| operand.clone().settle(Type::Text, zone)).collect::<Result<_>>()?;
    let (types, zone): (Vec<_>, _) = (operands.iter().map(|operand| operand.ty).collect(), zone.clone());
    let join = move |a: &[Value]| {
        let Value::Text(separator) = &a[0] else { return Ok(Value::Null) };
        let present = a[1..].iter().zip(&types).filter(|(value, _)| **value != Value::Null);
        text_value(present.map(|(value, ty)| ty.to_text(value, &zone)).collect::<Result<Vec<_>>>()?.join(separator))
    };
    Ok(Function::new("concat_ws", Type::Text, join).taking_nulls().call([vec![separator], operands].concat()))
}

/// `||`.
fn append(left: Typed, right: Typed, zone: &Zone) -> Result<Typed> {
    // For arrays, bytea and jsonb it is another operator.
    let is_other = |operand: &Typed| matches!(operand.ty, Type::Opaque(_) | Type::Bytea);
    if is_other(&left) || is_other(&right) || !(left.ty.is_string() || right.ty.is_string()) {
        return Err(no_variant("||", &[&left, &right]));
    }
    let text = |operand: Typed| operand.cast(Type::Text, Coercion::Explicit, zone);
    let function = Function::new("append", Type::Text, |a| text_value([a.text(0)?, a.text(1)?].concat()));
    Ok(function.call([text(left)?, text(right)?]))
}

/// LIKE, or ILIKE if `ignore_case`. Backslash is the escape character.
fn like(text: Typed, pattern: Typed, ignore_case: bool, zone: &Zone) -> Result<Typed> {
    if !text.ty.is_string() || !pattern.ty.is_string() {
        return Err(no_variant("LIKE", &[&text, &pattern]));
    }
    let collation = Derivation::of([&text, &pattern]);
    Keys::new(Type::Text, &collation, Purpose::Equality)?;
    // The padding of a char(n) counts here, so it is not cast away.
    let mut operands = [text.settle(Type::Text, zone)?, pattern.coerce(Type::Text, zone)?];
    if ignore_case {
        for operand in &mut operands {
            *operand = change_case(Typed { collation: collation.clone(), ..operand.clone() }, false)?;
        }
    }
    let function = Function::new("like", Type::Bool, |a| matches(a.text(0)?, a.text(1)?).map(Value::Bool));
    Ok(function.call(operands))
}

/// On a mismatch only the latest `%` takes one more character, which is enough and keeps the time polynomial.
fn matches(text: &str, pattern: &str) -> Result<bool> {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut latest = None;
    loop {
        let agrees = match pattern.next() {
            Some('%') => {
                latest = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some('\\') => match (pattern.next(), text.next()) {
                (None, Some(_)) => {
                    return Err(Error::new(
                        SqlState::INVALID_ESCAPE,
                        "LIKE pattern must not end with escape character",
                    ));
                }
                (escaped, actual) => actual.is_some() && escaped == actual,
            },
            None if text.next().is_none() => return Ok(true),
            None => false,
            plain => text.next() == plain,
        };
        if !agrees {
            let Some((rest, after)) = &mut latest else { return Ok(false) };
            if rest.next().is_none() {
                return Ok(false);
            }
            if rest.as_str().len() % 256 < char::MAX_LEN_UTF8 {
                checkpoint()?;
            }
            (text, pattern) = (rest.clone(), after.clone());
        }
    }
}
