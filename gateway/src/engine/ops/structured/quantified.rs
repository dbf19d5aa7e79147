//! An operator with ANY or ALL over an array.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, ident};
use fedgate_api::types::{Array, Type, Value, Zone};
use fedgate_api::{Comparison, Result};

use crate::engine::ops::compare::{from_symbol, holds, unify_pair};
use crate::engine::ops::function::{Arguments, Function};
use crate::engine::ops::keys::{Keys, Purpose};
use crate::engine::ops::{Derivation, Typed, apply};

/// An operator other than a comparison is applied once for each element, in an expression that must stay small.
const MAX_UNROLLED: usize = 256;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let (Some((operator, quantifier @ ("ANY" | "ALL"))), [value, array]) = (name.split_once(' '), operands) else {
        return Ok(None);
    };
    match from_symbol(operator) {
        Some(comparison) => compared(name, value.clone(), comparison, quantifier == "ANY", array.clone(), zone),
        None => unrolled(value, operator, quantifier == "ANY", array.clone(), zone),
    }
}

fn compared(
    name: &str,
    value: Typed,
    comparison: Comparison,
    any: bool,
    array: Typed,
    zone: &Zone,
) -> Result<Option<Typed>> {
    // An enum has no array type here, so its labels stay text.
    let array_of = |ty: Type| if ty == Type::Enum { Some(Type::TEXT_ARRAY) } else { ty.array() };
    let element = match (&array.untyped, array.ty.element()) {
        (Some(_), _) if matches!(value.ty, Type::Varchar(_)) => Type::Text,
        (Some(_), _) if matches!(value.ty, Type::Alias(_)) => Type::OID,
        (Some(_), _) if value.ty == Type::CIDR => Type::INET,
        (Some(_), _) => value.ty.unbounded(),
        (None, Some(element)) => element,
        (None, None) => return Ok(None),
    };
    let stand_in = Typed { collation: array.collation.clone(), ..Typed::new(ident("element"), element) };
    let [value, _] = unify_pair(value, stand_in, zone)?;
    let Some((ty, suggested)) = array_of(value.ty).zip(array_of(element)) else { return Ok(None) };
    let array = array.settle(suggested, zone)?.coerce(ty, zone)?;
    let purpose = if comparison.needs_order() { Purpose::Order } else { Purpose::Equality };
    let keys = Keys::always(value.ty, &value.collation, purpose)?;
    let (name, element) = (keys.name(name), value.ty.unbounded());
    let element_keys = Keys::always(element, &value.collation, purpose)?;
    let read =
        move |text: &str| Ok(element_keys.of_elements(&Array::parse(text)?)?.into_iter().collect::<HashSet<_>>());
    let constant = match array.value() {
        Some(Value::Text(text)) => {
            if element == Type::Enum {
                Array::parse(&text)?
                    .elements
                    .iter()
                    .flatten()
                    .try_for_each(|label| value.collation.check_label(label))?;
            }
            Some(read(&text)?)
        }
        _ => None,
    };
    // Whether an element that equals the value is what decides the answer.
    let by_lookup = comparison == if any { Comparison::Equal } else { Comparison::NotEqual };
    let test = move |a: &[Value]| {
        let of_row;
        let elements = match &constant {
            Some(elements) => elements,
            None if a[1] == Value::Null => return Ok(Value::Null),
            None => {
                of_row = read(a.text(1)?)?;
                &of_row
            }
        };
        if a[0] == Value::Null {
            return Ok(if elements.is_empty() { Value::Bool(!any) } else { Value::Null });
        }
        let key = keys.make(&a[0])?;
        let decided = match by_lookup {
            true => elements.contains(&Some(key)),
            false => elements.iter().flatten().any(|element| holds(comparison, key.cmp(element)) == any),
        };
        Ok(if !decided && elements.contains(&None) { Value::Null } else { Value::Bool(decided == any) })
    };
    Ok(Some(Function::new(name, Type::Bool, test).taking_nulls().call([value, array])))
}

fn unrolled(value: &Typed, operator: &str, any: bool, array: Typed, zone: &Zone) -> Result<Option<Typed>> {
    if array.untyped.is_some() && !value.ty.is_string() {
        return Ok(None);
    }
    let array = array.settle(Type::TEXT_ARRAY, zone)?;
    let (Some(ty), Some(constant)) = (array.ty.element(), array.value()) else { return Ok(None) };
    let Value::Text(text) = constant else { return Typed::constant(&Value::Null, Type::Bool).map(Some) };
    let (elements, mut tests) = (Array::parse(&text)?.elements, Vec::new());
    if elements.len() > MAX_UNROLLED {
        return Ok(None);
    }
    let (negated, operator) = operator.strip_prefix('!').map_or((false, operator), |positive| (true, positive));
    for element in &elements {
        let element = Typed::constant(&ty.from_element(element, zone)?, ty)?;
        let element = Typed { collation: Derivation::of([&array]), ..element };
        let Some(test) = apply(operator, &[value.clone(), element], zone)? else { return Ok(None) };
        let test = test.coerce(Type::Bool, zone)?.expr;
        tests.push(if negated { !test } else { test });
    }
    let combine = if any { Expr::or } else { Expr::and };
    while tests.len() > 1 {
        tests = tests.chunks(2).filter_map(|pair| pair.iter().cloned().reduce(combine)).collect();
    }
    tests.pop().map_or(Typed::constant(&Value::Bool(!any), Type::Bool), |test| Ok(Typed::boolean(test))).map(Some)
}
