//! XML. A value is its text. `publish.rs` makes one by joining texts, and only a path needs a `tree.rs` of it.
//!
//! `bind/xml.rs` gives the functions that are spelled with keywords the operands that they have here.

mod db2;
mod names;
mod path;
mod publish;
mod tree;
mod write;

use std::sync::Arc;

use fedgate_api::types::{Array, Dimension, Element, Type, Value, Xml, XmlShape, Zone, within_limit};
use fedgate_api::{Error, Result, SqlState};

pub use self::names::escaped_name;
use self::path::{Item, Language, Namespaces, Path};
use self::tree::Tree;
use super::Typed;
use super::cast::Coercion;
use super::function::{Arguments, Function, text_value};
use super::operands::{Prepared, fitted};
use super::structured::Collector;
use crate::compute::checkpoint;

type Body = fn(&[Value]) -> Result<Value<'static>>;

const X: Type = Type::XML;
const T: Type = Type::Text;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    const B: Type = Type::Bool;
    // After a keyword, a value of any type stands for its text.
    let with_text = |place: usize| {
        let mut operands = operands.to_vec();
        operands[place] = operands[place].clone().cast(T, Coercion::Explicit, zone)?;
        Ok::<_, Error>(operands)
    };
    let call = |function: Function, operands: &[Typed], takes: &[Type]| {
        Ok(Some(function.call(arguments(name, operands, takes, zone)?)))
    };
    let (takes, result, body): (&[Type], _, Body) = match (name, operands) {
        ("xmlelement" | "xmlattributes" | "xmlforest", _) => return publish::function(name, operands, zone),
        ("xmlconcat", [_, ..]) => {
            let parts: Result<Vec<_>> = operands.iter().map(|part| part.clone().coerce(X, zone)).collect();
            return Ok(Some(Function::new(name, X, |a| publish::concat(a.iter())).taking_nulls().call(parts?)));
        }
        ("xmlcomment", [_]) => (&[T], X, publish::comment),
        ("xmlpi", [_]) => (&[T], X, publish::instruction),
        ("xmlpi", [_, _]) => return call(Function::new(name, X, publish::instruction), &with_text(1)?, &[T, T]),
        ("xmlroot", [_, _, _]) => {
            return call(Function::new(name, X, publish::root).taking_nulls(), &with_text(1)?, &[X, T, T]);
        }
        ("xmlparse", [_, _]) => return call(Function::new(name, X, parse), &with_text(0)?, &[T, B]),
        ("xmlserialize", [xml, is_document, Typed { ty, .. }]) if ty.is_string() => {
            let ty = *ty;
            let function = Function::new(name, ty, move |a| serialize(a, ty));
            return call(function, &[xml.clone(), is_document.clone()], &[X, B]);
        }
        ("xml_is_document", [_]) => (&[X], B, |a| is_well_formed(a, XmlShape::Document)),
        ("xml_is_well_formed_document", [_]) => (&[T], B, |a| is_well_formed(a, XmlShape::Document)),
        ("xml_is_well_formed" | "xml_is_well_formed_content", [_]) => {
            (&[T], B, |a| is_well_formed(a, XmlShape::Content))
        }
        ("xpath" | "xpath_exists", [_, _] | [_, _, _]) => {
            return xpath(name, arguments(name, operands, &[T, X, Type::TEXT_ARRAY], zone)?).map(Some);
        }
        _ => return db2::function(name, operands, zone),
    };
    call(Function::new(name, result, body), operands, takes)
}

/// `xmlagg`.
pub fn collector(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Collector>> {
    let body = |rows: &[Vec<Value>]| {
        let values = || rows.iter().map(|row| &row[0]).filter(|value| **value != Value::Null);
        // A value that stays alone keeps its declaration as it is.
        match (values().next(), values().nth(1)) {
            (Some(only), None) => Ok(only.clone().into_owned()),
            _ => publish::concat(values()),
        }
    };
    let [_] = operands else { return Ok(None) };
    Ok(Some(Collector { arguments: arguments(name, operands, &[X], zone)?, result: X, body: Arc::new(body) }))
}

/// For functions that have no other variant.
fn arguments(name: &str, operands: &[Typed], takes: &[Type], zone: &Zone) -> Result<Vec<Typed>> {
    fitted(operands, takes, zone)?.ok_or_else(|| {
        let types: Vec<_> = operands.iter().map(|operand| operand.ty.unbounded().to_string()).collect();
        Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {name}({}) does not exist", types.join(", ")))
            .with_hint("Add a cast. Text becomes XML only with one.")
    })
}

fn parse(arguments: &[Value]) -> Result<Value<'static>> {
    let shape = if arguments[1] == Value::Bool(true) { XmlShape::Document } else { XmlShape::Content };
    Xml::of(arguments.text(0)?).check(shape).and_then(|()| text_value(arguments.text(0)?))
}

fn serialize(arguments: &[Value], ty: Type) -> Result<Value<'static>> {
    if arguments[1] == Value::Bool(true) && is_well_formed(arguments, XmlShape::Document)? == Value::Bool(false) {
        return Err(Error::new(SqlState::NOT_XML_DOCUMENT, "not an XML document").with_hint("Serialize it as CONTENT."));
    }
    text_value(ty.fit(arguments.text(0)?, false)?)
}

fn is_well_formed(arguments: &[Value], shape: XmlShape) -> Result<Value<'static>> {
    match Xml::of(arguments.text(0)?).check(shape) {
        Err(error) if error.state == SqlState::NOT_SUPPORTED => Err(error),
        outcome => Ok(Value::Bool(outcome.is_ok())),
    }
}

fn xpath(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let path = Prepared::new(&arguments, &[0, 2], |a| {
        let namespaces = a.text(1).map_or(Ok(Vec::new()), namespaces)?;
        match a.text(0)? {
            "" => Err(Error::new(SqlState::DATA_EXCEPTION, "empty XPath expression")),
            text => Path::new(text, Language::XPath, namespaces, &[]),
        }
    })?;
    let only_tests = name == "xpath_exists";
    let function = Function::new(name, if only_tests { Type::Bool } else { Type::XML_ARRAY }, move |a| {
        let mut tree = Tree::new(Language::XPath);
        let document = Item::Node(tree.add(a.text(1)?, XmlShape::Document)?);
        let items = path.with(a, |path| path.evaluate(&mut tree, Some(document), &[]))?;
        if only_tests {
            return Ok(Value::Bool(!items.is_empty()));
        }
        let (mut elements, mut bytes) = (Vec::new(), 0);
        for item in items {
            let mut text = String::new();
            match item {
                Item::Number(number) => text = Type::Float8.to_text(&Value::Float(number), &Zone::utc())?,
                other => write::item(&tree, &other, false, &mut text)?,
            }
            bytes += text.len();
            checkpoint().and_then(|()| within_limit(bytes))?;
            elements.push(Some(text.into()));
        }
        Ok(Array::list(elements).to_value())
    });
    Ok(function.call(arguments))
}

fn namespaces(array: &str) -> Result<Namespaces> {
    let array = Array::parse(array)?;
    if !matches!(&array.dimensions[..], [] | [_, Dimension { length: 2, .. }]) {
        return Err(Error::new(SqlState::DATA_EXCEPTION, "invalid array for XML namespace mapping")
            .with_hint("Give pairs of a prefix and a URI, as in ARRAY[ARRAY['p', 'urn:example']]."));
    }
    let pair = |pair: &[Element; 2]| match pair {
        [Some(prefix), Some(_)] if prefix.is_empty() => Err(Language::XPath.faulty("a namespace has an empty prefix")),
        [Some(prefix), Some(uri)] => Ok((prefix.to_string(), uri.as_ref().into())),
        _ => Err(Error::new(SqlState::NULL_NOT_ALLOWED, "neither namespace name nor URI may be null")),
    };
    array.elements.as_chunks().0.iter().map(pair).collect()
}
