//! What only `jsonb` has: containment, existence, and making one document from another.

use std::borrow::Cow;
use std::collections::HashSet;

use fedgate_api::types::{Array, Element, Json, Numeric, Type, Value, Zone, within_limit};
use fedgate_api::{Error, Result, SqlState};

use super::json::{index, place};
use super::{Body, call, invalid_argument};
use crate::compute::checkpoint;
use crate::engine::ops::Typed;
use crate::engine::ops::function::{Arguments, Function, text_value};

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    const J: Type = Type::JSONB;
    const B: Type = Type::Bool;
    const TEXTS: Type = Type::TEXT_ARRAY;
    if !name.starts_with("jsonb_") && !operands.iter().any(|operand| operand.ty == J) {
        return Ok(None);
    }
    let (takes, result, body): (&[Type], _, Body) = match (name, operands) {
        ("@>" | "jsonb_contains", [_, _]) => (&[J, J], B, |a| contains(a.text(0)?, a.text(1)?, 0).map(Value::Bool)),
        ("<@" | "jsonb_contained", [_, _]) => (&[J, J], B, |a| contains(a.text(1)?, a.text(0)?, 0).map(Value::Bool)),
        ("?" | "jsonb_exists", [_, _]) => {
            (&[J, Type::Text], B, |a| Ok(Value::Bool(exists(a, &[Some(a.text(1)?.into())])?[0])))
        }
        ("?|" | "jsonb_exists_any", [_, _]) => {
            (&[J, TEXTS], B, |a| Ok(Value::Bool(exists(a, &keys(a)?)?.contains(&true))))
        }
        ("?&" | "jsonb_exists_all", [_, _]) => {
            (&[J, TEXTS], B, |a| Ok(Value::Bool(!exists(a, &keys(a)?)?.contains(&false))))
        }
        ("||", [_, _]) => (&[J, J], J, concatenate),
        ("-", [_, index]) if index.ty.is_integer() => (&[J, Type::Int4], J, without_item),
        ("-", [_, list]) if list.ty.element().is_some() => (&[J, TEXTS], J, |a| without_keys(a.text(0)?, &path(a)?)),
        ("-", [_, _]) => (&[J, Type::Text], J, |a| without_keys(a.text(0)?, &[Some(a.text(1)?.into())])),
        ("#-", [_, _]) => (&[J, TEXTS], J, |a| change(a, Edit::Delete)),
        ("jsonb_set", [_, _, _] | [_, _, _, _]) => (&[J, TEXTS, J, B], J, |a| {
            change(a, Edit::Set { new: a.text(2)?, create: a.get(3) != Some(&Value::Bool(false)) })
        }),
        ("jsonb_insert", [_, _, _] | [_, _, _, _]) => (&[J, TEXTS, J, B], J, |a| {
            change(a, Edit::Insert { new: a.text(2)?, after: a.get(3) == Some(&Value::Bool(true)) })
        }),
        ("jsonb_pretty", [_]) => (&[J], Type::Text, |a| text_value(pretty(a.text(0)?, 0, &mut 0)?)),
        _ => return Ok(None),
    };
    call(Function::new(name, result, body), operands, takes, zone)
}

/// The second argument's elements.
fn keys<'a>(arguments: &'a [Value]) -> Result<Vec<Element<'a>>> {
    Ok(Array::parse(arguments.text(1)?)?.elements)
}

/// Like [`keys`], where the array may have only one dimension.
fn path<'a>(arguments: &'a [Value]) -> Result<Vec<Element<'a>>> {
    match Array::parse(arguments.text(1)?)? {
        path if path.dimensions.len() > 1 => {
            Err(Error::new(SqlState::ARRAY_SUBSCRIPT, "wrong number of array subscripts"))
        }
        path => Ok(path.elements),
    }
}

fn contains(whole: &str, part: &str, depth: usize) -> Result<bool> {
    checkpoint()?;
    let any = |candidates: &[&str], part| {
        let mut found = candidates.iter().map(|candidate| contains(candidate, part, depth + 1));
        found.find(|found| !matches!(found, Ok(false))).unwrap_or(Ok(false))
    };
    let missing = |found: &Result<bool>| !matches!(found, Ok(true));
    match (Json::read_at(whole, depth)?, Json::read(part)?) {
        (Json::Array(items), Json::Array(parts)) => {
            parts.into_iter().map(|part| any(&items, part)).find(missing).unwrap_or(Ok(true))
        }
        (Json::Array(items), scalar) if depth == 0 && scalar.is_scalar() => any(&items, part),
        (Json::Object(members), Json::Object(parts)) => {
            let value = |key: &str| members.iter().find(|member| member.0 == key).map(|member| member.1);
            parts.into_iter().map(|(key, part)| any(value(&key).as_slice(), part)).find(missing).unwrap_or(Ok(true))
        }
        (Json::Number(a), Json::Number(b)) => Ok(a == b || Numeric::parse(a)? == Numeric::parse(b)?),
        (a, b) => Ok(a == b),
    }
}

/// For each key but NULL, whether the first argument has it as a key or as a string.
fn exists(arguments: &[Value], keys: &[Element]) -> Result<Vec<bool>> {
    let document = Json::read(arguments.text(0)?)?;
    let has = |key: &Cow<str>| match &document {
        Json::Object(members) => members.iter().any(|member| member.0 == *key),
        Json::Array(items) => items.contains(&Json::quote(key).as_str()),
        scalar => *scalar == Json::String(key.clone()),
    };
    keys.iter().flatten().map(|key| checkpoint().map(|()| has(key))).collect()
}

fn concatenate(arguments: &[Value]) -> Result<Value<'static>> {
    let (left, right) = (arguments.text(0)?, arguments.text(1)?);
    text_value(match (Json::read(left)?, Json::read(right)?) {
        (Json::Object(a), Json::Object(b)) => Json::object([a, b].concat()),
        (a, b) => Json::array([(a, left), (b, right)].into_iter().flat_map(|side| match side {
            (Json::Array(items), _) => items,
            (_, text) => vec![text],
        })),
    })
}

fn without_item(arguments: &[Value]) -> Result<Value<'static>> {
    let Json::Array(mut items) = Json::read(arguments.text(0)?)? else {
        return Err(invalid_argument("only an array has an item to delete by its index"));
    };
    if let Some(place) = place(arguments.int(1)?, items.len()) {
        items.remove(place);
    }
    text_value(Json::array(items))
}

fn without_keys(text: &str, keys: &[Element]) -> Result<Value<'static>> {
    let quoted: HashSet<_> = keys.iter().flatten().map(|key| Json::quote(key)).collect();
    text_value(match Json::read(text)? {
        Json::Array(items) => Json::array(items.into_iter().filter(|item| !quoted.contains(*item))),
        Json::Object(members) => {
            Json::object(members.into_iter().filter(|member| !quoted.contains(&Json::quote(&member.0))).collect())
        }
        _ => return Err(invalid_argument("cannot delete from a scalar")),
    })
}

/// What happens at the end of a path.
#[derive(Clone, Copy)]
enum Edit<'a> {
    Delete,
    Set { new: &'a str, create: bool },
    Insert { new: &'a str, after: bool },
}

impl<'a> Edit<'a> {
    /// What it adds where the last step finds nothing.
    fn created(self) -> Option<&'a str> {
        match self {
            Self::Set { new, create: true } | Self::Insert { new, .. } => Some(new),
            _ => None,
        }
    }

    /// What takes the place of the part that a step has found, with `rest` of the path to go.
    fn replace(self, old: &'a str, rest: &[Element], depth: usize) -> Result<Vec<Cow<'a, str>>> {
        Ok(match self {
            _ if !rest.is_empty() => vec![self.apply(old, rest, depth + 1)?.into()],
            Self::Delete => Vec::new(),
            Self::Set { new, .. } => vec![new.into()],
            Self::Insert { new, after: true } => vec![old.into(), new.into()],
            Self::Insert { new, after: false } => vec![new.into(), old.into()],
        })
    }

    fn apply(self, text: &'a str, path: &[Element], depth: usize) -> Result<String> {
        let [Some(step), rest @ ..] = path else {
            return Err(Error::new(SqlState::NULL_NOT_ALLOWED, format!("path element {} is null", depth + 1)));
        };
        let created = self.created().filter(|_| rest.is_empty()).map(Cow::from);
        Ok(match Json::read_at(text, depth)? {
            Json::Array(parts) => {
                let index = index(step).ok_or_else(|| {
                    Error::new(SqlState::INVALID_TEXT, format!("path element {} is not an integer", depth + 1))
                })?;
                let mut items: Vec<_> = parts.iter().copied().map(Cow::from).collect();
                match (place(index, parts.len()), created) {
                    (Some(at), _) => drop(items.splice(at..=at, self.replace(parts[at], rest, depth)?)),
                    (None, Some(new)) => items.insert(if index < 0 { 0 } else { parts.len() }, new),
                    (None, None) => {}
                }
                Json::array(items)
            }
            Json::Object(members) => {
                let (found, others): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| member.0 == *step);
                let values = match found.first() {
                    Some(member) => self.replace(member.1, rest, depth)?,
                    None => created.into_iter().collect(),
                };
                if values.len() > 1 {
                    return Err(invalid_argument("cannot replace existing key").with_hint("Use jsonb_set."));
                }
                let others = others.into_iter().map(|(key, value)| (key, Cow::from(value)));
                Json::object(others.chain(values.into_iter().map(|value| (step.clone(), value))).collect())
            }
            _ => text.to_owned(),
        })
    }
}

fn change<'a>(arguments: &'a [Value], edit: Edit<'a>) -> Result<Value<'static>> {
    let (text, path) = (arguments.text(0)?, path(arguments)?);
    match text {
        _ if !text.starts_with(['[', '{']) => Err(invalid_argument("cannot change a path in a scalar")),
        "[]" | "{}" if edit.created().is_none() => text_value(text),
        _ if path.is_empty() => text_value(text),
        _ => text_value(edit.apply(text, &path, 0)?),
    }
}

/// `margins` counts the bytes of all of them.
fn pretty(text: &str, depth: usize, margins: &mut usize) -> Result<String> {
    let ([open, close], parts): (_, Vec<_>) = match Json::read_at(text, depth)? {
        Json::Array(items) => (['[', ']'], items.into_iter().map(|item| (String::new(), item)).collect()),
        Json::Object(members) => {
            (['{', '}'], members.into_iter().map(|(key, value)| (Json::quote(&key) + ": ", value)).collect())
        }
        _ => return Ok(text.to_owned()),
    };
    let margin = "    ".repeat(depth);
    *margins += margin.len() * (parts.len() + 1);
    within_limit(*margins)?;
    let lines = parts
        .into_iter()
        .map(|(label, part)| Ok(format!("\n{margin}    {label}{}", pretty(part, depth + 1, margins)?)));
    Ok(format!("{open}{}\n{margin}{close}", lines.collect::<Result<Vec<_>>>()?.join(",")))
}
