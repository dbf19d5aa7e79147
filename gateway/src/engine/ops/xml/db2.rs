//! Db2's functions. There a value is a sequence of nodes and plain values. Here it is that sequence written out.

use fedgate_api::types::{Type, Value, Xml, XmlShape, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::path::{Item, Language, Path};
use super::publish::{content, lexical};
use super::tree::{Axis, Kind, Tree};
use super::{T, X, arguments, write};
use crate::engine::ops::Typed;
use crate::engine::ops::cast::is_number;
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::structured::has_known_parts;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let (takes, function) = match (name, operands) {
        ("xmldocument", [_, ..]) => (vec![X; operands.len()], Function::new(name, X, document).taking_nulls()),
        ("xmltext", [_]) => (vec![T], as_text(name, T, zone)),
        ("xmlcast", [xml]) if xml.ty == X => return Ok(Some(xml.clone())),
        ("xmlcast", [value]) if has_known_parts(value.ty) => (vec![value.ty], as_text(name, value.ty, zone)),
        ("xmlcast_value", [_]) => (vec![X], Function::new(name, T, string_value)),
        ("xmlquery" | "xmlquery_value" | "xmlquery_exists", [_, ..]) => return query(name, operands, zone),
        _ => return Ok(None),
    };
    Ok(Some(function.call(arguments(name, operands, &takes, zone)?)))
}

fn checked(text: String) -> Result<Value<'static>> {
    Xml::of(&text).check(XmlShape::Content).and_then(|()| text_value(text))
}

fn as_text(name: &str, ty: Type, zone: &Zone) -> Function {
    let zone = zone.clone();
    Function::new(name, X, move |a| content(&a[0], ty, &zone)?.map_or(Ok(Value::Null), checked))
}

fn document(arguments: &[Value]) -> Result<Value<'static>> {
    let parts = (0..arguments.len()).filter_map(|place| arguments.text(place).ok());
    match &parts.map(|text| Xml::of(text).body).collect::<Vec<_>>()[..] {
        [] => Ok(Value::Null),
        bodies => checked(bodies.concat()),
    }
}

fn string_value(arguments: &[Value]) -> Result<Value<'static>> {
    let mut tree = Tree::new(Language::XQuery);
    let root = tree.add(arguments.text(0)?, XmlShape::Content)?;
    match tree.along(root, Axis::Child).filter(|child| tree.kind(*child) == Kind::Element).count() {
        0 if tree.along(root, Axis::Child).next().is_none() => Ok(Value::Null),
        0 | 1 => text_value(tree.string_value(root)),
        count => Err(several(count)),
    }
}

fn several(count: usize) -> Error {
    Error::new(SqlState::CARDINALITY_VIOLATION, format!("XMLCAST takes one item, and was given {count}"))
        .with_hint("Pick one in XMLQUERY, as (path)[1] does.")
}

/// Takes an XQuery, then names and values in turn. The context item has an empty name.
fn query(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    type Finish = fn(&Tree, &[Item]) -> Result<Value<'static>>;
    let (result, finish): (_, Finish) = match name {
        "xmlquery" => (X, |tree, items| {
            let mut text = String::new();
            write::sequence(tree, items, false, &mut text).and_then(|()| text_value(text))
        }),
        "xmlquery_value" => (T, |tree, items| match items {
            [] => Ok(Value::Null),
            [only] => text_value(only.text(tree)),
            _ => Err(several(items.len())),
        }),
        _ => (Type::Bool, |_, items| Ok(Value::Bool(!items.is_empty()))),
    };
    let arguments: Vec<_> = operands.iter().map(|operand| operand.clone().settle(T, zone)).collect::<Result<_>>()?;
    let constant = |operand: &Typed| if let Value::Text(text) = operand.value()? { Some(text.into()) } else { None };
    let (pairs, []) = arguments[1..].as_chunks::<2>() else { return Ok(None) };
    let (types, zone): (Vec<_>, _) = (pairs.iter().map(|[_, value]| value.ty).collect(), zone.clone());
    let names = pairs.iter().map(|[name, _]| constant(name)).collect::<Option<Vec<String>>>();
    let names = names.filter(|_| types.iter().all(|ty| has_known_parts(*ty) && ty.element().is_none()));
    let Some((text, names)) = constant(&arguments[0]).zip(names) else { return Ok(None) };
    let (path, context) =
        (Path::new(&text, Language::XQuery, Vec::new(), &names)?, names.iter().position(String::is_empty));
    let function = Function::new(name, result, move |a| {
        let mut tree = Tree::new(Language::XQuery);
        let values = a.iter().skip(2).step_by(2).zip(&types).map(|(value, ty)| item(value, *ty, &mut tree, &zone));
        let values: Vec<_> = values.collect::<Result<_>>()?;
        let items = match context.map(|place| values[place].clone()) {
            Some(None) => return Ok(Value::Null),
            context => path.evaluate(&mut tree, context.flatten(), &values)?,
        };
        finish(&tree, &items)
    });
    Ok(Some(function.taking_nulls().call(arguments)))
}

fn item(value: &Value, ty: Type, tree: &mut Tree, zone: &Zone) -> Result<Option<Item>> {
    Ok(match value {
        Value::Text(text) if ty == X => Some(Item::Node(tree.add(text, XmlShape::Content)?)),
        Value::Bool(truth) => Some(Item::Truth(*truth)),
        _ => lexical(value, ty, zone)?.map(|text| if is_number(ty) { Item::Digits } else { Item::Text }(text.into())),
    })
}
