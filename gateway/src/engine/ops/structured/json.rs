//! What `json` and `jsonb` have in common: reaching into a document. A part of either is a slice of its text.

use std::borrow::Cow;

use fedgate_api::Result;
use fedgate_api::types::{Array, Element, Json, Type, Value, Zone};

use super::{Body, call, invalid_argument};
use crate::engine::ops::Typed;
use crate::engine::ops::cast::Coercion;
use crate::engine::ops::function::{Arguments, Function, text_value};

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    type Find = for<'a> fn(&'a [Value]) -> Result<Option<&'a str>>;
    const T: Type = Type::Text;
    let (ty, name) = match (name.split_once('_'), operands) {
        (Some(("json" | "jsonb", rest)), [_, ..]) => (json_type(name), rest),
        (None, [first, _, ..]) if matches!(first.ty, Type::JSON | Type::JSONB) => (first.ty, name),
        _ => return Ok(None),
    };
    let plain = |result, body: Body| call(Function::new(name, result, body), operands, &[ty], zone);
    let (takes, find): (_, Find) = match (name, operands) {
        ("typeof", [_]) => return plain(T, |a| text_value(Json::read(a.text(0)?)?.kind())),
        ("array_length", [_]) => return plain(Type::Int4, length),
        ("strip_nulls", [_]) if ty == Type::JSON => return plain(ty, |a| text_value(strip_nulls(a.text(0)?, 0)?)),
        ("strip_nulls", [_]) => return plain(ty, |a| text_value(Json::normalize(&strip_nulls(a.text(0)?, 0)?)?)),
        ("->" | "->>", [_, index]) if index.ty.is_integer() && ty == Type::JSON => (Type::Int4, |a| item(a, false)),
        ("->" | "->>", [_, index]) if index.ty.is_integer() => (Type::Int4, |a| item(a, true)),
        ("->" | "->>", [_, _]) => (T, |a| match (Json::read(a.text(0)?)?, a.text(1)?) {
            (Json::Object(members), key) => Ok(members.iter().rfind(|member| member.0 == key).map(|member| member.1)),
            _ => Ok(None),
        }),
        ("#>" | "#>>", [_, _]) => (Type::TEXT_ARRAY, |a| follow(a.text(0)?, &Array::parse(a.text(1)?)?.elements, 0)),
        ("extract_path" | "extract_path_text", [_, _, ..]) => (T, follow_arguments),
        ("[]", [document, steps @ ..]) if ty == Type::JSONB && steps.iter().any(is_index) => {
            let step = |step: &Typed| {
                step.clone().cast(T, if is_index(step) { Coercion::Explicit } else { Coercion::Implicit }, zone)
            };
            let operands = std::iter::once(Ok(document.clone())).chain(steps.iter().map(step));
            return function(name, &operands.collect::<Result<Vec<_>>>()?, zone);
        }
        ("[]", _) if ty == Type::JSONB => (T, follow_arguments),
        _ => return Ok(None),
    };
    let as_text = name.ends_with(">>") || name.ends_with("_text");
    let reach = move |a: &[Value]| match find(a)? {
        None => Ok(Value::Null),
        Some(part) if as_text => unquoted(part),
        Some(part) => text_value(part),
    };
    let takes = [vec![ty], vec![takes; operands.len() - 1]].concat();
    call(Function::new(name, if as_text { T } else { ty }, reach), operands, &takes, zone)
}

/// Which of the two types a function is for.
pub fn json_type(function: &str) -> Type {
    if function.contains("jsonb") { Type::JSONB } else { Type::JSON }
}

/// A part as `->>` gives it.
pub fn unquoted(part: &str) -> Result<Value<'static>> {
    match part.starts_with(['"', 'n']).then(|| Json::read(part)).transpose()? {
        Some(Json::String(text)) => text_value(text),
        Some(_) => Ok(Value::Null),
        None => text_value(part),
    }
}

fn is_index(operand: &Typed) -> bool {
    matches!(operand.ty, Type::Int2 | Type::Int4)
}

/// A step of a path, where it meets an array.
pub fn index(step: &str) -> Option<i64> {
    step.trim_ascii_start().parse::<i32>().ok().map(i64::from)
}

/// Where an index points in an array of `length` items. A negative one counts from the end.
pub fn place(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok().filter(|place| *place < length)
}

/// `jsonb` holds a lone scalar as an array of one, and `->` shows that.
fn item<'a>(arguments: &'a [Value], scalar_is_array: bool) -> Result<Option<&'a str>> {
    let items = match Json::read(arguments.text(0)?)? {
        Json::Array(items) => items,
        other if scalar_is_array && other.is_scalar() => vec![arguments.text(0)?],
        _ => Vec::new(),
    };
    Ok(place(arguments.int(1)?, items.len()).map(|place| items[place]))
}

fn follow_arguments<'a>(arguments: &'a [Value]) -> Result<Option<&'a str>> {
    let path = (1..arguments.len()).map(|step| arguments.text(step).map(|step| Some(Cow::from(step))));
    follow(arguments.text(0)?, &path.collect::<Result<Vec<_>>>()?, 0)
}

fn follow<'a>(text: &'a str, path: &[Element], depth: usize) -> Result<Option<&'a str>> {
    let Some(step) = path.get(depth) else { return Ok(Some(text.trim_ascii())) };
    let Some(step) = step else { return Ok(None) };
    let parts = match Json::read_at(text, depth)? {
        Json::Array(items) => {
            index(step).and_then(|index| place(index, items.len())).map(|at| items[at]).into_iter().collect()
        }
        Json::Object(members) => members.iter().filter(|member| member.0 == *step).map(|member| member.1).collect(),
        _ => Vec::new(),
    };
    // Of equal keys in `json`, the last counts under which the rest of the path exists.
    parts.into_iter().rev().find_map(|part| follow(part, path, depth + 1).transpose()).transpose()
}

fn length(arguments: &[Value]) -> Result<Value<'static>> {
    match Json::read(arguments.text(0)?)? {
        Json::Array(items) => Ok(Value::Int(items.len() as i64)),
        other => Err(invalid_argument(format!("cannot get the array length of a JSON {}", other.kind()))),
    }
}

/// Without white space, too.
fn strip_nulls(text: &str, depth: usize) -> Result<String> {
    Ok(match Json::read_at(text, depth)? {
        Json::Array(items) => {
            let items = items.into_iter().map(|item| strip_nulls(item, depth + 1));
            format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(","))
        }
        Json::Object(members) => {
            let members = members.into_iter().filter(|member| member.1 != "null");
            let members =
                members.map(|(key, value)| Ok(format!("{}:{}", Json::quote(&key), strip_nulls(value, depth + 1)?)));
            format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(","))
        }
        Json::String(text) => Json::quote(&text),
        _ => text.trim_ascii().to_owned(),
    })
}
