//! Arrays and JSON put together from values: a function's arguments, or an aggregate's rows.

use std::sync::Arc;

use fedgate_api::types::{Array, Dimension, Element, Json, Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::{invalid_argument, json_type};
use crate::compute::checkpoint;
use crate::engine::ops::cast::{common_type, is_number};
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::{Derivation, Typed};

/// From the values of the arguments in all the rows, with those that are NULL. There is at least one row.
pub type Collect = Arc<dyn Fn(&[Vec<Value>]) -> Result<Value<'static>> + Send + Sync>;

/// An aggregate that needs all its rows at once.
pub struct Collector {
    /// The operands, cast to what `body` takes.
    pub arguments: Vec<Typed>,
    pub result: Type,
    pub body: Collect,
}

/// `None` if the engine has no such variant.
pub fn collector(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Collector>> {
    if !matches!(
        (name, operands.len()),
        ("array_agg" | "json_agg" | "jsonb_agg", 1) | ("json_object_agg" | "jsonb_object_agg", 2)
    ) {
        return Ok(None);
    }
    let (arguments, types) = settled(operands, zone)?;
    let (ty, json, zone) = (types[0], json_type(name), zone.clone());
    let (result, body): (_, Collect) = match name {
        "array_agg" if ty.element().is_some() => (ty, Arc::new(stacked_rows)),
        "array_agg" => {
            let Some(result) = ty.array().or((ty == Type::Enum).then_some(Type::USER_DEFINED)) else { return Ok(None) };
            (result, Arc::new(move |rows| list(rows.iter().map(|row| &row[0]), ty, &zone)))
        }
        _ if !types.iter().all(|ty| has_known_parts(*ty)) => return Ok(None),
        "json_agg" | "jsonb_agg" => {
            let body = move |rows: &[Vec<Value>]| {
                let items = rows.iter().enumerate().map(|(index, row)| {
                    checkpoint()?;
                    let own_line = index > 0 && ty.element().is_some() && row[0] != Value::Null;
                    Ok(format!("{}{}", if own_line { "\n " } else { "" }, to_json(&row[0], ty, &zone)?))
                });
                finish(Json::array(items.collect::<Result<Vec<_>>>()?), json)
            };
            (json, Arc::new(body))
        }
        _ => {
            let body = move |rows: &[Vec<Value>]| {
                let members = rows.iter().map(|row| checkpoint().and_then(|()| member(row, &types, &zone)));
                finish(format!("{{ {} }}", members.collect::<Result<Vec<_>>>()?.join(", ")), json)
            };
            (json, Arc::new(body))
        }
    };
    Ok(Some(Collector { arguments, result, body }))
}

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    type Body = fn(&[Value], &[Type], &Zone) -> Result<String>;
    let (strict, body): (_, Body) = match (name, operands) {
        ("array", _) => return constructor(operands, zone),
        ("to_json" | "to_jsonb" | "array_to_json", [value])
            if value.untyped.is_none() && (name != "array_to_json" || value.ty.element().is_some()) =>
        {
            (true, |a, types, zone| to_json(&a[0], types[0], zone))
        }
        ("json_build_array" | "jsonb_build_array", _) => (false, |a, types, zone| {
            let items = a.iter().zip(types).map(|(value, ty)| to_json(value, *ty, zone));
            Ok(Json::array(items.collect::<Result<Vec<_>>>()?))
        }),
        ("json_build_object" | "jsonb_build_object", _) => (false, |a, types, zone| {
            if a.len() % 2 == 1 {
                return Err(invalid_argument("each key needs a value"));
            }
            let members = a.chunks(2).zip(types.chunks(2)).map(|(pair, types)| member(pair, types, zone));
            Ok(format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(", ")))
        }),
        _ => return Ok(None),
    };
    let ((arguments, types), json, zone) = (settled(operands, zone)?, json_type(name), zone.clone());
    if !types.iter().all(|ty| has_known_parts(*ty)) {
        return Ok(None);
    }
    let function = Function::new(name, json, move |a| finish(body(a, &types, &zone)?, json));
    Ok(Some(if strict { function } else { function.taking_nulls() }.call(arguments)))
}

fn settled(operands: &[Typed], zone: &Zone) -> Result<(Vec<Typed>, Vec<Type>)> {
    let arguments = operands.iter().map(|operand| operand.clone().settle(Type::Text, zone));
    let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
    let types = arguments.iter().map(|argument| argument.ty).collect();
    Ok((arguments, types))
}

/// `ARRAY[...]`.
fn constructor(operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    if operands.is_empty() {
        // The cast that must follow gives it a type.
        return Ok(Some(Typed::literal(Some("{}".to_owned()))));
    }
    let ty = common_type("ARRAY", operands)?;
    let arguments: Vec<_> = operands.iter().map(|operand| operand.clone().coerce(ty, zone)).collect::<Result<_>>()?;
    let zone = zone.clone();
    let function = match (ty.array(), ty.element()) {
        (Some(array), _) => Function::new("array", array, move |a| list(a.iter(), ty, &zone)),
        (_, Some(_)) => Function::new("array", ty, |a| {
            let part =
                |index| if a[index] == Value::Null { Ok(Array::default()) } else { Array::parse(a.text(index)?) };
            stack((0..a.len()).map(part))
        }),
        _ => return Ok(None),
    };
    Ok(Some(Typed { collation: Derivation::of(operands), ..function.taking_nulls().call(arguments) }))
}

fn list<'a>(values: impl Iterator<Item = &'a Value<'a>>, ty: Type, zone: &Zone) -> Result<Value<'static>> {
    let elements = values.map(|value| checkpoint().and_then(|()| ty.to_element(value, zone)));
    Ok(Array::list(elements.collect::<Result<Vec<_>>>()?).to_value())
}

fn stacked_rows(rows: &[Vec<Value>]) -> Result<Value<'static>> {
    stack(rows.iter().map(|row| match &row[0] {
        Value::Text(text) if text != "{}" => Array::parse(text),
        Value::Null => Err(Error::new(SqlState::NULL_NOT_ALLOWED, "cannot accumulate null arrays")),
        _ => Err(Error::new(SqlState::ARRAY_SUBSCRIPT, "cannot accumulate empty arrays")),
    }))
}

/// Arrays of one shape as an array with one more dimension.
fn stack<'a>(parts: impl ExactSizeIterator<Item = Result<Array<'a>>>) -> Result<Value<'static>> {
    let (outer, mut shape, mut elements) = (Dimension { lower: 1, length: parts.len() }, None, Vec::new());
    for part in parts {
        checkpoint()?;
        let part = part?;
        if *shape.get_or_insert_with(|| part.dimensions.clone()) != part.dimensions {
            return Err(Error::new(
                SqlState::ARRAY_SUBSCRIPT,
                "the arrays inside an array must have the same dimensions",
            ));
        }
        elements.extend(part.elements);
    }
    Ok(Array::new([vec![outer], shape.unwrap_or_default()].concat(), elements)?.to_value())
}

fn finish(text: String, json: Type) -> Result<Value<'static>> {
    text_value(if json == Type::JSONB { Json::normalize(&text)? } else { text })
}

/// Rows and arrays are taken apart to make JSON or XML, which needs the types of their parts.
pub fn has_known_parts(ty: Type) -> bool {
    let plain = |name: String| !name.starts_with('_') && !name.ends_with("vector") && name != "record";
    ty == Type::Enum || ty.element().is_some() || ty.internal_name().is_some_and(plain)
}

fn member(pair: &[Value], types: &[Type], zone: &Zone) -> Result<String> {
    if pair[0] == Value::Null {
        return Err(invalid_argument("the key of an object must not be null"));
    }
    if matches!(types[0], Type::JSON | Type::JSONB) || types[0].element().is_some() {
        return Err(invalid_argument("the key of an object must not be an array or JSON"));
    }
    let key = to_json(&pair[0], types[0], zone)?;
    let key = if key.starts_with('"') { key } else { Json::quote(&key) };
    Ok(format!("{key} : {}", to_json(&pair[1], types[1], zone)?))
}

fn to_json(value: &Value, ty: Type, zone: &Zone) -> Result<String> {
    let text = match value {
        Value::Null => return Ok("null".to_owned()),
        Value::Bool(truth) => return Ok(truth.to_string()),
        value if ty == Type::XML => ty.to_text(&ty.shown(value.clone())?, zone)?,
        value => ty.to_text(value, zone)?,
    };
    if let Some(element) = ty.element() {
        let convert = |text: &Element| Ok(Some(to_json(&element.from_element(text, zone)?, element, zone)?.into()));
        let (array, mut json) = (Array::parse(&text)?.map(convert)?, String::new());
        let write = |item: &Element, json: &mut String| {
            json.push_str(item.as_deref().unwrap_or("null"));
            Ok(())
        };
        return array.nested(['[', ']'], &mut json, write).map(|()| json).map_err(Error::internal);
    }
    Ok(match ty {
        Type::JSON | Type::JSONB => text,
        _ if is_number(ty) && text.ends_with(|last: char| last.is_ascii_digit()) => text,
        Type::Timestamp | Type::TimestampTz => Json::quote(&schema_timestamp(&text)),
        _ => Json::quote(&text),
    })
}

/// A timestamp's text as XML Schema and JSON have it.
pub fn schema_timestamp(text: &str) -> String {
    let (moment, era) = text.strip_suffix(" BC").map_or((text, ""), |moment| (moment, " BC"));
    let whole_hours = moment.contains(' ') && matches!(moment.as_bytes(), [.., b'+' | b'-', _, _]);
    format!("{}{}{era}", moment.replace(' ', "T"), if whole_hours { ":00" } else { "" })
}
