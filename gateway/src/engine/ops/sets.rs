//! Functions that return a set of rows.

use std::cmp::Ordering;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use fedgate_api::Result;
use fedgate_api::types::{Array, Json, Numeric, Type, Value, Zone};

use super::cast::wider;
use super::function::{Arguments, Function, text_value};
use super::structured::{array_argument, coerced, invalid_argument, json_type, unquoted};
use super::{Typed, apply, dates};

/// The operation that makes one value of a function's row. No query can spell it.
pub const RECORD: &str = "\0record";

/// Made as they are read, so that a LIMIT can end a long series.
pub type SetRows = Box<dyn Iterator<Item = Result<Vec<Value<'static>>>> + Send>;
pub type SetBody = Arc<dyn Fn(&[Value]) -> Result<SetRows> + Send + Sync>;

pub struct SetFunction {
    /// A column without a name takes the alias, or else the function's name.
    pub columns: Vec<(Option<&'static str>, Type)>,
    /// The operands, cast to what `body` takes. It is also called for NULLs.
    pub arguments: Vec<Typed>,
    pub body: SetBody,
}

/// `None` if the engine has no such variant.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<SetFunction>> {
    const T: Type = Type::Text;
    const I: Type = Type::Int4;
    let operands = &*super::cast::without_vectors(operands, zone)?;
    if let Some(moments) = dates::set_function(name, operands, zone)? {
        return Ok(Some(moments));
    }
    if let Some(pieces) = super::strings::set_function(name, operands, zone)? {
        return Ok(Some(pieces));
    }
    let (json, as_text) = (json_type(name), name.ends_with("_text"));
    let value = (Some("value"), if as_text { T } else { json });
    let part = move |text: &str| if as_text { unquoted(text) } else { text_value(text) };
    let of_json = name.strip_prefix("json_").or(name.strip_prefix("jsonb_"));
    let (takes, columns, body) = match (name, of_json, operands) {
        ("generate_series", _, [_, _] | [_, _, _]) => {
            let types = operands.iter().filter(|operand| operand.untyped.is_none()).map(|operand| operand.ty);
            match types.map(Some).reduce(|a, b| wider(wider(a?, b?)?, I)).flatten().map(Type::unbounded) {
                Some(ty @ (I | Type::Int8)) => (vec![ty; 3], vec![(None, ty)], strict(integers)),
                Some(ty @ Type::NUMERIC) => (vec![ty; 3], vec![(None, ty)], strict(numerics)),
                _ => return Ok(None),
            }
        }
        ("unnest", _, [_, ..])
            if let Some(types) = operands.iter().map(|array| array.ty.element()).collect::<Option<Vec<_>>>() =>
        {
            let (name, zone) = ((types.len() > 1).then_some("unnest"), zone.clone());
            let columns = types.iter().map(|ty| (name, *ty)).collect();
            let body: SetBody = Arc::new(move |a| unnest(a, &types, &zone));
            (operands.iter().map(|array| array.ty).collect(), columns, body)
        }
        ("information_schema._pg_expandarray", _, [array]) if let Some(element) = array.ty.element() => {
            let zone = zone.clone();
            let numbered = move |a: &[Value]| {
                let rows = unnest(a, &[element], &zone)?.zip(1..);
                listed(rows.map(|(row, number)| Ok([row?, vec![Value::Int(number)]].concat())))
            };
            (vec![array.ty], vec![(Some("x"), element), (Some("n"), I)], strict(numbered))
        }
        ("string_to_table" | "regexp_split_to_table", ..) => {
            let array = apply(&name.replace("table", "array"), operands, zone)?;
            return array.map_or(Ok(None), |array| function("unnest", &[array], zone));
        }
        ("generate_subscripts", _, [array, _] | [array, _, _]) if array.ty.element().is_some() => {
            (vec![array.ty, I, Type::Bool], vec![(None, I)], strict(subscripts))
        }
        (_, Some("array_elements" | "array_elements_text"), [_]) => {
            let rows = move |a: &[Value]| match Json::read(a.text(0)?)? {
                Json::Array(items) => listed(items.into_iter().map(|item| Ok(vec![part(item)?]))),
                other => Err(invalid_argument(format!("a JSON {} has no elements", other.kind()))),
            };
            (vec![json], vec![value], strict(rows))
        }
        (_, Some("each" | "each_text"), [_]) => {
            let rows = move |a: &[Value]| members(a, |key, value| Ok(vec![text_value(key)?, part(value)?]));
            (vec![json], vec![(Some("key"), T), value], strict(rows))
        }
        (_, Some("object_keys"), [_]) => {
            (vec![json], vec![(None, T)], strict(|a| members(a, |key, _| Ok(vec![text_value(key)?]))))
        }
        _ => return Ok(None),
    };
    Ok(coerced(operands, &takes, zone)?.map(|arguments| SetFunction { columns, arguments, body }))
}

/// [`RECORD`], in PostgreSQL's text form.
pub fn record(operands: &[Typed], zone: &Zone) -> Typed {
    let (types, zone): (Vec<_>, _) = (operands.iter().map(|own| own.ty).collect(), zone.clone());
    let write = move |a: &[Value]| {
        let field = |(value, ty): (&Value, &Type)| {
            let text = ty.to_text(value, &zone)?;
            let is_plain = *value == Value::Null
                || (!text.is_empty() && !text.contains(|c: char| c.is_ascii_whitespace() || "\"\\(),".contains(c)));
            Ok(if is_plain { text } else { format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\"\"")) })
        };
        text_value(format!("({})", a.iter().zip(&types).map(field).collect::<Result<Vec<_>>>()?.join(",")))
    };
    Function::new("record", Type::RECORD, write).taking_nulls().call(operands)
}

/// A NULL argument gives no rows.
fn strict(body: impl Fn(&[Value]) -> Result<SetRows> + Send + Sync + 'static) -> SetBody {
    Arc::new(move |a| if a.contains(&Value::Null) { listed(std::iter::empty()) } else { body(a) })
}

fn listed(rows: impl Iterator<Item = Result<Vec<Value<'static>>>>) -> Result<SetRows> {
    Ok(Box::new(rows.collect::<Vec<_>>().into_iter()))
}

/// The arrays side by side. NULLs fill up the shorter ones.
fn unnest(arguments: &[Value], types: &[Type], zone: &Zone) -> Result<SetRows> {
    let arrays: Vec<_> = (0..types.len()).map(|index| array_argument(arguments, index)).collect::<Result<_>>()?;
    let row = |index| {
        let cells = arrays
            .iter()
            .zip(types)
            .map(|(array, ty)| ty.from_element(array.elements.get(index).unwrap_or(&None), zone));
        cells.map(|cell| cell.map(Value::into_owned)).collect()
    };
    listed((0..arrays.iter().map(|array| array.elements.len()).max().unwrap_or(0)).map(row))
}

fn members(arguments: &[Value], row: impl Fn(&str, &str) -> Result<Vec<Value<'static>>>) -> Result<SetRows> {
    match Json::read(arguments.text(0)?)? {
        Json::Object(members) => listed(members.iter().map(|(key, value)| row(key, value))),
        other => Err(invalid_argument(format!("a JSON {} has no keys", other.kind()))),
    }
}

fn subscripts(arguments: &[Value]) -> Result<SetRows> {
    let Some(dimension) = Array::parse(arguments.text(0)?)?.dimension(arguments.int(1)?) else {
        return listed(std::iter::empty());
    };
    let (lower, upper) = (dimension.lower.into(), dimension.upper());
    let series = if arguments.get(2) == Some(&Value::Bool(true)) { [upper, lower, -1] } else { [lower, upper, 1] };
    integers(&series.map(Value::Int))
}

fn integers(arguments: &[Value]) -> Result<SetRows> {
    let step = if arguments.len() > 2 { arguments.int(2)? } else { 1 };
    let next = move |number: &i64| number.checked_add(step);
    series([arguments.int(0)?, arguments.int(1)?], step.cmp(&0), next, |number| Ok(Value::Int(number)))
}

fn numerics(arguments: &[Value]) -> Result<SetRows> {
    let finite = |index| match Numeric::parse(arguments.text(index)?)? {
        Numeric::Finite(number) => Ok(number),
        special => Err(invalid_argument(format!("a series cannot have {special} as a bound or a step"))),
    };
    let (ends, step) = ([finite(0)?, finite(1)?], if arguments.len() > 2 { finite(2)? } else { 1.into() });
    let (direction, scale) = (step.cmp(&0.into()), step.fractional_digit_count().max(ends[0].fractional_digit_count()));
    let next = move |number: &BigDecimal| Some((&step + number).with_scale(scale));
    series(ends, direction, next, |number| Numeric::finite(number)?.to_value(Type::NUMERIC))
}

/// `direction` is the step's order against zero.
fn series<T: Ord + Send + 'static>(
    [start, stop]: [T; 2],
    direction: Ordering,
    next: impl FnMut(&T) -> Option<T> + Send + 'static,
    value: fn(T) -> Result<Value<'static>>,
) -> Result<SetRows> {
    if direction.is_eq() {
        return Err(invalid_argument("step size cannot equal zero"));
    }
    let numbers = std::iter::successors(Some(start), next).take_while(move |number| number.cmp(&stop) != direction);
    Ok(Box::new(numbers.map(move |number| Ok(vec![value(number)?]))))
}
