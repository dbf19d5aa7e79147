//! XML made from SQL's values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fedgate_api::types::{Array, Type, Value, Xml, Zone, datetime, within_limit};
use fedgate_api::{Error, Result, SqlState};

use super::write::{Escaping, attribute};
use super::{T, X};
use crate::compute::checkpoint;
use crate::engine::ops::Typed;
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::structured::{has_known_parts, schema_timestamp};

/// The bytes in a line of base64.
const LINE: usize = 54;

/// `xmlelement` takes a name, the result of `xmlattributes`, and its content. The others take names and values in turn.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    type Body = fn(&[Value], &[Type], &Zone) -> Result<Option<String>>;
    let (result, body): (_, Body) = match (name, operands.len()) {
        ("xmlelement", 2..) => (X, |a, types, zone| {
            let parts = a.iter().zip(types).skip(2).filter_map(|(value, ty)| content(value, *ty, zone).transpose());
            let (name, attributes, parts) = (a.text(0)?, a.text(1)?, parts.collect::<Result<Vec<_>>>()?);
            Ok(Some(match parts.is_empty() {
                true => format!("<{name}{attributes}/>"),
                false => format!("<{name}{attributes}>{}</{name}>", parts.concat()),
            }))
        }),
        ("xmlattributes", _) => (T, |a, types, zone| {
            let mut out = String::new();
            for (pair, types) in a.chunks_exact(2).zip(types.chunks_exact(2)) {
                if let Some(text) = lexical(&pair[1], types[1], zone)? {
                    attribute(pair.text(0)?, &text, Escaping::AsciiAttribute, &mut out)?;
                }
            }
            Ok(Some(out))
        }),
        ("xmlforest", _) => (X, |a, types, zone| {
            let mut out = None::<String>;
            for (pair, types) in a.chunks_exact(2).zip(types.chunks_exact(2)) {
                if let Some(text) = content(&pair[1], types[1], zone)? {
                    out.get_or_insert_default().push_str(&format!("<{0}>{text}</{0}>", pair.text(0)?));
                }
            }
            Ok(out)
        }),
        _ => return Ok(None),
    };
    let arguments: Vec<_> = operands.iter().map(|operand| operand.clone().settle(T, zone)).collect::<Result<_>>()?;
    let (types, zone): (Vec<_>, _) = (arguments.iter().map(|argument| argument.ty).collect(), zone.clone());
    if !types.iter().all(|ty| has_known_parts(*ty)) {
        return Ok(None);
    }
    let function = Function::new(name, result, move |a| match body(a, &types, &zone)? {
        Some(text) => within_limit(text.len()).and_then(|()| text_value(text)),
        None => Ok(Value::Null),
    });
    Ok(Some(function.taking_nulls().call(arguments)))
}

/// A value as an element holds it.
pub fn content(value: &Value, ty: Type, zone: &Zone) -> Result<Option<String>> {
    match lexical(value, ty, zone)? {
        Some(text) if !matches!(ty, X | Type::Bytea) && ty.element().is_none() => Escaping::Value.of(&text).map(Some),
        markup => Ok(markup),
    }
}

/// A value as XML Schema spells it. An array is a row of elements.
pub fn lexical(value: &Value, ty: Type, zone: &Zone) -> Result<Option<String>> {
    Ok(Some(match (value, ty) {
        (Value::Null, _) => return Ok(None),
        (Value::Bool(truth), _) => truth.to_string(),
        (Value::Int(moment), Type::Date | Type::Timestamp | Type::TimestampTz) if !datetime::is_finite(*moment, ty) => {
            return Err(ty.out_of_range().with_detail("XML has no infinite dates."));
        }
        (_, Type::Timestamp | Type::TimestampTz) => schema_timestamp(&ty.to_text(value, zone)?),
        (Value::Bytes(bytes), Type::Bytea) => {
            bytes.chunks(LINE).map(|line| STANDARD.encode(line)).collect::<Vec<_>>().join("\r\n")
        }
        (Value::Text(text), X) => Xml::of(text).shown(),
        (Value::Text(text), _) if let Some(ty) = ty.element() => {
            let mut out = String::new();
            for element in &Array::parse(text)?.elements {
                if let Some(text) = content(&ty.from_element(element, zone)?, ty, zone)? {
                    out.extend(["<element>", &text, "</element>"]);
                }
                checkpoint().and_then(|()| within_limit(out.len()))?;
            }
            out
        }
        _ => ty.to_text(value, zone)?,
    }))
}

/// The result declares what all its parts agree on.
pub fn concat<'a>(values: impl Iterator<Item = &'a Value<'a>>) -> Result<Value<'static>> {
    let (mut common, mut body) = (None::<Xml>, String::new());
    for value in values {
        let Value::Text(text) = value else { continue };
        let part = Xml::of(text);
        let common = common.get_or_insert(part);
        common.version = common.version.filter(|version| part.version == Some(*version));
        common.standalone = common.standalone.zip(part.standalone).map(|(so_far, next)| so_far && next);
        checkpoint().and_then(|()| within_limit(body.len() + part.body.len()))?;
        body.push_str(part.body);
    }
    common.map_or(Ok(Value::Null), |common| text_value(Xml { body: &body, ..common }.to_string()))
}

pub fn comment(arguments: &[Value]) -> Result<Value<'static>> {
    let text = arguments.text(0)?;
    if text.contains("--") || text.ends_with('-') {
        return Err(Error::new(SqlState::INVALID_XML_COMMENT, "invalid XML comment")
            .with_hint("It must not have two hyphens in a row, or end in one."));
    }
    text_value(format!("<!--{text}-->"))
}

pub fn instruction(arguments: &[Value]) -> Result<Value<'static>> {
    match (arguments.text(0)?, arguments.text(1).ok()) {
        (_, Some(text)) if text.contains("?>") => {
            Err(Error::new(SqlState::INVALID_XML_INSTRUCTION, "invalid XML processing instruction")
                .with_hint("It must not contain \"?>\"."))
        }
        (target, Some(text)) => text_value(format!("<?{target} {}?>", text.trim_start_matches(' '))),
        (target, None) => text_value(format!("<?{target}?>")),
    }
}

/// Takes a value, its new version, and the words after STANDALONE.
pub fn root(arguments: &[Value]) -> Result<Value<'static>> {
    let Ok(xml) = arguments.text(0).map(Xml::of) else { return Ok(Value::Null) };
    let standalone = match arguments.text(2)? {
        "" => xml.standalone,
        "NO VALUE" => None,
        answer => Some(answer == "YES"),
    };
    text_value(Xml { version: arguments.text(1).ok(), standalone, ..xml }.to_string())
}
