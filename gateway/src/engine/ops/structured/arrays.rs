//! Subscripts, operators and functions of arrays.

use std::borrow::Cow;
use std::collections::HashSet;

use fedgate_api::types::{Array, Dimension, Element, Type, Value, Zone, within_limit};
use fedgate_api::{Error, Result, SqlState};

use super::{Body, call, coerced};
use crate::engine::ops::cast::{Coercion, wider};
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::keys::{Keys, Purpose};
use crate::engine::ops::{Derivation, Typed};
use crate::engine::refusal;

const I: Type = Type::Int4;
const T: Type = Type::Text;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    if let ("string_to_array", 2 | 3) = (name, operands.len()) {
        return call(Function::new(name, Type::TEXT_ARRAY, split).taking_nulls(), operands, &[T; 3], zone);
    }
    let Some((ty, element)) = operands.iter().find_map(|operand| Some((operand.ty, operand.ty.element()?))) else {
        return compatible(name, operands, zone);
    };
    let is_array = |index: usize| operands[index].ty.element().is_some() || operands[index].untyped.is_some();
    let (takes, result, body): (&[Type], _, Body) = match (name, operands.len()) {
        ("[]", 2..) => return subscript(operands, element, zone).map(Some),
        ("[:]", count) if count % 2 == 1 => {
            return Ok(Some(Function::new("slice", ty, slice).call(indexed(operands, zone)?)));
        }
        ("||", 2) if !is_array(0) => return compatible("array_prepend", operands, zone),
        ("||", 2) => return compatible(if is_array(1) { "array_cat" } else { "array_append" }, operands, zone),
        ("@>" | "<@" | "&&", 2) => return containment(name, operands, ty, element, zone),
        ("array_to_string", 2 | 3) => {
            let shown = move |a: &[Value]| join(&[&[ty.shown(a[0].clone())?], &a[1..]].concat());
            return call(Function::new(name, T, shown).taking_nulls(), operands, &[ty, T, T], zone);
        }
        ("cardinality", 1) => (&[ty], I, |a| Ok(Value::Int(read(a, 0)?.elements.len() as i64))),
        ("array_ndims", 1) => (&[ty], I, |a| unless_empty(a, |array| Value::Int(array.dimensions.len() as i64))),
        ("array_dims", 1) => (&[ty], T, |a| unless_empty(a, |array| Value::Text(array.bounds().into()))),
        ("array_length", 2) => (&[ty, I], I, |a| measure(a, |dimension| dimension.length as i64)),
        ("array_lower", 2) => (&[ty, I], I, |a| measure(a, |dimension| dimension.lower.into())),
        ("array_upper", 2) => (&[ty, I], I, |a| measure(a, Dimension::upper)),
        _ => return compatible(name, operands, zone),
    };
    call(Function::new(name, result, body), operands, takes, zone)
}

/// NULL reads as an empty array.
pub fn read<'a>(arguments: &'a [Value], index: usize) -> Result<Array<'a>> {
    if arguments[index] == Value::Null { Ok(Array::default()) } else { Array::parse(arguments.text(index)?) }
}

fn unless_empty(arguments: &[Value], of: fn(Array) -> Value<'static>) -> Result<Value<'static>> {
    read(arguments, 0).map(|array| if array.elements.is_empty() { Value::Null } else { of(array) })
}

fn measure(arguments: &[Value], of: fn(Dimension) -> i64) -> Result<Value<'static>> {
    let dimension = read(arguments, 0)?.dimension(arguments.int(1)?);
    Ok(dimension.map_or(Value::Null, |dimension| Value::Int(of(dimension))))
}

/// The array, and then its subscripts as integers.
fn indexed(operands: &[Typed], zone: &Zone) -> Result<Vec<Typed>> {
    let indexes = operands[1..].iter().map(|index| index.clone().cast(I, Coercion::Assignment, zone));
    std::iter::once(Ok(operands[0].clone())).chain(indexes).collect()
}

fn subscript(operands: &[Typed], element: Type, zone: &Zone) -> Result<Typed> {
    let (arguments, zone) = (indexed(operands, zone)?, zone.clone());
    let pick = move |a: &[Value]| {
        let (array, mut offset) = (read(a, 0)?, 0);
        if array.dimensions.len() != a.len() - 1 {
            return Ok(Value::Null);
        }
        for (index, dimension) in array.dimensions.iter().enumerate() {
            match usize::try_from(a.int(index + 1)? - i64::from(dimension.lower)) {
                Ok(place) if place < dimension.length => offset = offset * dimension.length + place,
                _ => return Ok(Value::Null),
            }
        }
        element.from_element(&array.elements[offset], &zone).map(Value::into_owned)
    };
    Ok(Function::new("subscript", element, pick).call(arguments))
}

fn slice(arguments: &[Value]) -> Result<Value<'static>> {
    let (array, given) = (read(arguments, 0)?, arguments.len() / 2);
    let (mut dimensions, mut offsets) = (Vec::new(), if given > array.dimensions.len() { vec![] } else { vec![0] });
    for (index, dimension) in array.dimensions.iter().enumerate() {
        let (lower, mut range) = (i64::from(dimension.lower), 0..dimension.length);
        if index < given {
            let place = |subscript: i64| (subscript - lower).clamp(0, dimension.length as i64) as usize;
            range = place(arguments.int(2 * index + 1)?)..place(arguments.int(2 * index + 2)? + 1);
        }
        offsets = offsets.iter().flat_map(|outer| range.clone().map(move |at| outer * dimension.length + at)).collect();
        dimensions.push(Dimension { lower: 1, length: range.len() });
    }
    Ok(Array::new(dimensions, offsets.into_iter().map(|at| array.elements[at].clone()).collect())?.to_value())
}

fn split(arguments: &[Value]) -> Result<Value<'static>> {
    let Value::Text(text) = &arguments[0] else { return Ok(Value::Null) };
    let parts: Vec<_> = match &arguments[1] {
        _ if text.is_empty() => Vec::new(),
        Value::Text(separator) if separator.is_empty() => vec![&**text],
        Value::Text(separator) => text.split(&**separator).collect(),
        _ => text.split_inclusive(|_| true).collect(),
    };
    let null = arguments.get(2);
    let element = |part| (null != Some(&Value::Text(Cow::Borrowed(part)))).then_some(part.into());
    Ok(Array::list(parts.into_iter().map(element)).to_value())
}

fn join(arguments: &[Value]) -> Result<Value<'static>> {
    let [Value::Text(array), Value::Text(separator), rest @ ..] = arguments else { return Ok(Value::Null) };
    let (array, null) = (Array::parse(array)?, if let [Value::Text(null)] = rest { Some(&**null) } else { None });
    let parts: Vec<_> = array.elements.iter().filter_map(|text| text.as_deref().or(null)).collect();
    within_limit(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    text_value(parts.join(separator))
}

fn containment(name: &str, operands: &[Typed], ty: Type, element: Type, zone: &Zone) -> Result<Option<Typed>> {
    if operands.iter().any(|operand| operand.untyped.is_none() && operand.ty != ty) {
        return Ok(None);
    }
    let keys = Keys::always(element, &Derivation::of(operands), Purpose::Equality)?;
    let (whole, overlap) = (usize::from(name == "<@"), name == "&&");
    let test = move |a: &[Value]| {
        let held: HashSet<_> = keys.of_elements(&read(a, whole)?)?.into_iter().flatten().collect();
        let sought = keys.of_elements(&read(a, 1 - whole)?)?;
        let mut found = sought.iter().map(|key| key.as_ref().is_some_and(|key| held.contains(key)));
        Ok(Value::Bool(if overlap { found.any(|found| found) } else { found.all(|found| found) }))
    };
    call(Function::new(name, Type::Bool, test), operands, &[ty, ty], zone)
}

/// What the functions of [`compatible`] know of the elements.
struct Elements {
    ty: Type,
    zone: Zone,
    /// An error for a type without equality, which only a search minds.
    keys: Result<Keys>,
}

/// The functions whose arrays and elements are brought to one element type. All are also called for NULLs.
fn compatible(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    type Body = fn(&Elements, &[Value]) -> Result<Value<'static>>;
    // A letter for each operand: an array, an element or an integer.
    let (shape, result, body): (_, _, Body) = match (name, operands.len()) {
        ("array_cat", 2) => ("aa", None, |_, a| concatenate(a)),
        ("array_append", 2) => ("ae", None, |elements, a| elements.insert(read(a, 0)?, &a[1], usize::MAX)),
        ("array_prepend", 2) => ("ea", None, |elements, a| elements.insert(read(a, 1)?, &a[0], 0)),
        ("array_remove", 2) => ("ae", None, Elements::remove),
        ("array_replace", 3) => ("aee", None, Elements::replace),
        ("array_position", 2 | 3) => ("aei", Some(I), Elements::position),
        ("array_positions", 2) => ("ae", I.array(), |elements, a| {
            let found = elements.positions(a)?.into_iter().map(|at| Some(at.to_string().into()));
            Ok(if a[0] == Value::Null { Value::Null } else { Array::list(found).to_value() })
        }),
        _ => return Ok(None),
    };
    let typed = operands.iter().zip(shape.chars()).filter(|(operand, role)| operand.untyped.is_none() && *role != 'i');
    let types = typed.map(|(operand, role)| if role == 'a' { operand.ty.element() } else { Some(operand.ty) });
    let Some(ty) = types.reduce(|a, b| wider(a?, b?)).flatten().map(Type::unbounded) else { return Ok(None) };
    let Some(array) = ty.array() else { return Ok(None) };
    let takes = shape.chars().map(|role| match role {
        'a' => array,
        'e' => ty,
        _ => I,
    });
    let Some(arguments) = coerced(operands, &takes.collect::<Vec<_>>(), zone)? else { return Ok(None) };
    let keys = Keys::always(ty, &Derivation::of(&arguments), Purpose::Equality);
    let elements = Elements { ty, zone: zone.clone(), keys };
    Ok(Some(Function::new(name, result.unwrap_or(array), move |a| body(&elements, a)).taking_nulls().call(arguments)))
}

fn concatenate(arguments: &[Value]) -> Result<Value<'static>> {
    let (left, right) = (read(arguments, 0)?, read(arguments, 1)?);
    if left.elements.is_empty() || right.elements.is_empty() {
        let kept = usize::from(arguments[0] == Value::Null || !right.elements.is_empty());
        return Ok(arguments[kept].clone().into_owned());
    }
    let (outer, other) = if left.dimensions.len() < right.dimensions.len() { (&right, &left) } else { (&left, &right) };
    let mut dimensions = outer.dimensions.clone();
    dimensions[0].length += match &other.dimensions[..] {
        inner if *inner == dimensions[1..] => 1,
        [first, inner @ ..] if *inner == dimensions[1..] => first.length,
        _ => return Err(Error::new(SqlState::ARRAY_SUBSCRIPT, "cannot concatenate incompatible arrays")),
    };
    Ok(Array::new(dimensions, [left.elements, right.elements].concat())?.to_value())
}

/// The lower bound of an array that has no more than one dimension.
fn only_lower(array: &Array) -> Option<i32> {
    (array.dimensions.len() <= 1).then(|| array.dimensions.first().map_or(1, |dimension| dimension.lower))
}

fn counted_from(lower: i32, elements: Vec<Element>) -> Result<Value<'static>> {
    Ok(Array::new(vec![Dimension { lower, length: elements.len() }], elements)?.to_value())
}

impl Elements {
    fn insert(&self, mut array: Array, value: &Value, at: usize) -> Result<Value<'static>> {
        let lower = only_lower(&array)
            .ok_or_else(|| Error::new(SqlState::DATA_EXCEPTION, "the array must be empty or have one dimension"))?;
        array.elements.insert(at.min(array.elements.len()), self.ty.to_element(value, &self.zone)?);
        counted_from(lower, array.elements)
    }

    /// The first argument, and for each of its elements whether it is the second. Here NULL equals NULL.
    fn search<'a>(&self, arguments: &'a [Value]) -> Result<(Array<'a>, Vec<bool>)> {
        let (array, keys) = (read(arguments, 0)?, self.keys.as_ref().map_err(Error::clone)?);
        let sought = (arguments[1] != Value::Null).then(|| keys.make(&arguments[1])).transpose()?;
        let matches = keys.of_elements(&array)?.into_iter().map(|key| key == sought).collect();
        Ok((array, matches))
    }

    fn remove(&self, arguments: &[Value]) -> Result<Value<'static>> {
        let (array, matches) = self.search(arguments)?;
        let lower = only_lower(&array).ok_or_else(|| refusal("removing from an array of several dimensions"))?;
        let kept = array.elements.into_iter().zip(matches).filter(|(_, matches)| !matches).map(|pair| pair.0);
        if arguments[0] == Value::Null { Ok(Value::Null) } else { counted_from(lower, kept.collect()) }
    }

    fn replace(&self, arguments: &[Value]) -> Result<Value<'static>> {
        let ((mut array, matches), new) = (self.search(arguments)?, self.ty.to_element(&arguments[2], &self.zone)?);
        within_limit(matches.iter().filter(|matches| **matches).count() * new.as_deref().map_or(0, str::len))?;
        array.elements.iter_mut().zip(matches).filter(|pair| pair.1).for_each(|(old, _)| *old = new.clone());
        Ok(if arguments[0] == Value::Null { Value::Null } else { array.to_value() })
    }

    fn positions(&self, arguments: &[Value]) -> Result<Vec<i64>> {
        let (array, matches) = self.search(arguments)?;
        let lower = only_lower(&array).ok_or_else(|| refusal("searching an array of several dimensions"))?;
        Ok((lower.into()..).zip(matches).filter(|pair| pair.1).map(|pair| pair.0).collect())
    }

    fn position(&self, arguments: &[Value]) -> Result<Value<'static>> {
        let positions = self.positions(arguments)?;
        let start = match arguments.get(2) {
            Some(Value::Int(start)) => *start,
            Some(_)
                if !positions.is_empty()
                    || (arguments[1] != Value::Null && !read(arguments, 0)?.elements.is_empty()) =>
            {
                return Err(Error::new(SqlState::NULL_NOT_ALLOWED, "initial position must not be null"));
            }
            _ => i64::MIN,
        };
        Ok(positions.into_iter().find(|at| *at >= start).map_or(Value::Null, Value::Int))
    }
}
