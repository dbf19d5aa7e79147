//! Comparisons, and the conditional expressions that are built on them.

use std::cmp::Ordering;

use datafusion::logical_expr::{Case, Expr, Operator, binary_expr};
use fedgate_api::types::{Numeric, Type, Value, Zone};
use fedgate_api::{Comparison, Error, Result, SqlState};

use super::cast::{common_type, decimal, digits, narrowed, wider};
use super::function::{Arguments, Function};
use super::keys::Purpose;
use super::{Derivation, Typed};
use crate::engine::refusal;

const OPERATORS: [(Comparison, Operator); 6] = [
    (Comparison::Equal, Operator::Eq),
    (Comparison::NotEqual, Operator::NotEq),
    (Comparison::Less, Operator::Lt),
    (Comparison::LessOrEqual, Operator::LtEq),
    (Comparison::Greater, Operator::Gt),
    (Comparison::GreaterOrEqual, Operator::GtEq),
];

pub fn from_symbol(symbol: &str) -> Option<Comparison> {
    OPERATORS.iter().map(|pair| pair.0).find(|comparison| comparison.symbol() == symbol)
}

fn comparison_type(a: Type, b: Type) -> Option<Type> {
    Some(match (a, b, digits(a), digits(b)) {
        _ if a == b => a,
        _ if a.is_integer() && b.is_integer() => wider(a, b)?,
        (.., Some(x), Some(y)) => {
            let whole = (x.precision as i16 - x.scale).max(y.precision as i16 - y.scale);
            decimal(whole.into(), x.scale.max(y.scale).into()).unwrap_or(Type::NUMERIC)
        }
        (Type::Char(_), Type::Char(_) | Type::Varchar(_), ..) | (Type::Varchar(_), Type::Char(_), ..) => {
            Type::Char(None)
        }
        (Type::Time, Type::Interval, ..) | (Type::Interval, Type::Time, ..) => Type::Interval,
        _ if a.element().is_some() => return None,
        _ => match wider(a, b)? {
            Type::Float4 => Type::Float8,
            ty if ty.is_string() => Type::Text,
            ty => ty,
        },
    })
}

/// Casts all operands to the type and collation in which they compare.
pub fn unify(operands: Vec<Typed>, zone: &Zone) -> Result<Vec<Typed>> {
    let known = operands.iter().filter(|operand| operand.untyped.is_none()).map(|operand| operand.ty);
    let suggested = match known.reduce(|a, b| wider(a, b).unwrap_or(a)) {
        None | Some(Type::Varchar(_)) => Type::Text,
        Some(Type::CIDR) => Type::INET,
        Some(Type::Alias(_)) => Type::OID,
        Some(ty) => ty,
    };
    // A constant takes the type of the first operand that is none, if it fits. That one then needs no cast.
    let variable = operands.iter().find(|operand| operand.value().is_none()).map(|operand| operand.ty);
    let prepare = |operand: Typed| {
        let operand = operand.settle(suggested, zone)?;
        match (variable, operand.value()) {
            (Some(ty), Some(value @ Value::Int(_))) if ty.is_integer() && operand.ty.is_integer() => {
                Typed::constant(&value, ty).or(Ok(operand))
            }
            (Some(ty @ Type::Char(Some(_))), Some(Value::Text(ref text)))
                if let (Type::Char(_), Ok(padded)) = (operand.ty, ty.fit(text, false)) =>
            {
                Ok(Typed { collation: operand.collation, ..Typed::constant(&Value::Text(padded), ty)? })
            }
            _ => narrowed(without_trailing_zeros(operand)?),
        }
    };
    let operands: Vec<_> = operands.into_iter().map(prepare).collect::<Result<_>>()?;
    let mut ty = operands[0].ty;
    for operand in &operands {
        ty = comparison_type(ty, operand.ty).ok_or_else(|| {
            // A type that only passes through may have operators of its own.
            if !ty.is_readable() || !operand.ty.is_readable() {
                return refusal(format_args!("comparing {ty} with {}", operand.ty));
            }
            let message = format!("operator does not exist: {} = {}", ty.unbounded(), operand.ty.unbounded());
            Error::new(SqlState::UNDEFINED_FUNCTION, message).with_hint("Cast one side to the type of the other.")
        })?;
    }
    let collation = Derivation::of(&operands);
    operands.into_iter().map(|operand| operand.conform(ty, &collation, zone)).collect()
}

/// `price = 1.500` then compares at the column's own scale, and can go to its source.
fn without_trailing_zeros(operand: Typed) -> Result<Typed> {
    if let (Type::Numeric(_), Some(value @ (Value::Text(_) | Value::Decimal(_)))) = (operand.ty, operand.value())
        && let Numeric::Finite(number) = Numeric::from_value(&value, operand.ty)?
    {
        return Typed::constant(&Numeric::finite(number.normalized())?.to_value(Type::NUMERIC)?, Type::NUMERIC);
    }
    Ok(operand)
}

pub fn unify_pair(left: Typed, right: Typed, zone: &Zone) -> Result<[Typed; 2]> {
    unify(vec![left, right], zone)?.try_into().map_err(|_| Error::internal("two operands became another number"))
}

pub fn compare(left: Typed, comparison: Comparison, right: Typed, zone: &Zone) -> Result<Typed> {
    let [left, right] = unify_pair(left, right, zone)?;
    let (left, comparison, right) =
        if left.value().is_some() { (right, comparison.mirrored(), left) } else { (left, comparison, right) };
    let purpose = if comparison.needs_order() { Purpose::Order } else { Purpose::Equality };
    let operator = OPERATORS.iter().find(|pair| pair.0 == comparison).map_or(Operator::Eq, |pair| pair.1);
    let (left, right) = (left.key(purpose)?, right.key(purpose)?);
    match (left.value(), right.value()) {
        (Some(Value::Null), _) | (_, Some(Value::Null)) => Typed::constant(&Value::Null, Type::Bool),
        (Some(a), Some(b)) => Typed::constant(&Value::Bool(holds(comparison, order(&a, &b))), Type::Bool),
        _ => Ok(Typed::boolean(binary_expr(left.expr, operator, right.expr))),
    }
}

pub fn holds(comparison: Comparison, ordering: Ordering) -> bool {
    match comparison {
        Comparison::Equal => ordering.is_eq(),
        Comparison::NotEqual => ordering.is_ne(),
        Comparison::Less => ordering.is_lt(),
        Comparison::LessOrEqual => ordering.is_le(),
        Comparison::Greater => ordering.is_gt(),
        Comparison::GreaterOrEqual => ordering.is_ge(),
    }
}

/// The operands' keys for equality, in one type.
pub fn equality_keys(operands: Vec<Typed>, zone: &Zone) -> Result<Vec<Expr>> {
    let operands = if operands.len() > 2 { as_in_list(operands, zone)? } else { operands };
    unify(operands, zone)?.into_iter().map(|operand| Ok(operand.key(Purpose::Equality)?.expr)).collect()
}

/// PostgreSQL gives the constants of an IN list, if there are several, one type with the tested value. It compares the
/// other items singly, so one type for all of them is right only if it changes none of those comparisons.
fn as_in_list(mut operands: Vec<Typed>, zone: &Zone) -> Result<Vec<Typed>> {
    let (tested, is_constant) = (operands[0].clone(), |operand: &&Typed| operand.value().is_some());
    let constants: Vec<_> = operands[1..].iter().filter(is_constant).collect();
    if let (2.., Ok(ty)) = (constants.len(), common_type("IN", std::iter::once(&tested).chain(constants)))
        && (matches!(ty, Type::Float4 | Type::Float8) || ty.is_string())
    {
        for operand in operands[1..].iter_mut().filter(|operand| operand.value().is_some()) {
            *operand = operand.clone().coerce(ty.unbounded(), zone)?;
        }
    }
    // The comparisons that lose something: of padding, or of digits.
    let loses = |item: &Typed| {
        let ty = if item.untyped.is_some() { Some(tested.ty) } else { comparison_type(tested.ty, item.ty) };
        matches!(ty, Some(Type::Char(_) | Type::Float4 | Type::Float8))
    };
    let mut items = operands[1..].iter().filter(|item| item.value() != Some(Value::Null)).map(loses);
    let (first, exact) = (items.next(), matches!(tested.ty, Type::Int2 | Type::Int4));
    if exact || items.all(|next| Some(next) == first) {
        return Ok(operands);
    }
    Err(refusal("an IN list of this mix of types").with_hint("Cast its items to one type."))
}

/// The operand of IS NULL. For a row value that test looks at the fields, which the engine holds only as text.
pub fn null_tested(operand: Typed) -> Expr {
    if operand.ty.is_readable() || operand.ty.internal_name().is_some_and(|name| name != "record") {
        return operand.expr;
    }
    let checked = |a: &[Value]| match a.text(0)? {
        row if row.starts_with('(') && ["()", "(,", ",,", ",)"].iter().any(|gap| row.contains(gap)) => {
            Err(refusal("IS NULL of a row value with NULL fields"))
        }
        _ => Ok(Value::Bool(true)),
    };
    Function::new("present", Type::Bool, checked).call([operand]).expr
}

/// `CASE`: the value of the first branch whose condition holds.
pub fn choose(construct: &str, branches: Vec<(Expr, Typed)>, otherwise: Typed, zone: &Zone) -> Result<Typed> {
    // PostgreSQL lets the ELSE branch have the first say in the type.
    let values = || std::iter::once(&otherwise).chain(branches.iter().map(|branch| &branch.1));
    let (ty, collation) = (common_type(construct, values())?, Derivation::of(values()));
    let branch = |(condition, value): (Expr, Typed)| {
        Ok((Box::new(condition), Box::new(value.conform(ty, &collation, zone)?.expr)))
    };
    let branches: Vec<_> = branches.into_iter().map(branch).collect::<Result<_>>()?;
    let otherwise = otherwise.conform(ty, &collation, zone)?.expr;
    let expr =
        if branches.is_empty() { otherwise } else { Expr::Case(Case::new(None, branches, Some(Box::new(otherwise)))) };
    Ok(Typed { expr, ty, collation, untyped: None })
}

fn in_common_type(construct: &str, operands: Vec<Typed>, zone: &Zone) -> Result<Vec<Typed>> {
    let (ty, collation) = (common_type(construct, &operands)?, Derivation::of(&operands));
    operands.into_iter().map(|operand| operand.conform(ty, &collation, zone)).collect()
}

pub fn coalesce(operands: Vec<Typed>, zone: &Zone) -> Result<Typed> {
    let mut operands = in_common_type("COALESCE", operands, zone)?;
    // Operands that cannot fail may be computed for every row, which saves CASE's second copy of the first.
    if let [first, rest @ ..] = &operands[..]
        && rest.iter().all(|operand| matches!(operand.expr, Expr::Column(_) | Expr::Literal(..)))
    {
        let pick = |a: &[Value]| {
            Ok(a.iter().find(|value| **value != Value::Null).map_or(Value::Null, |value| value.clone().into_owned()))
        };
        return Ok(Function::new("coalesce", first.ty, pick).taking_nulls().call(operands));
    }
    let last = operands.pop().ok_or_else(|| Error::new(SqlState::SYNTAX_ERROR, "COALESCE needs an argument"))?;
    choose(
        "COALESCE",
        operands.into_iter().map(|operand| (operand.expr.clone().is_not_null(), operand)).collect(),
        last,
        zone,
    )
}

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    Ok(Some(match (name, operands) {
        ("coalesce", _) => coalesce(operands.to_vec(), zone)?,
        ("nullif", [value, other]) => {
            let value = value.clone().settle(other.ty, zone)?;
            // The result has the type that the = operator takes on its left.
            let ty = match (value.ty, other.ty) {
                (Type::Varchar(_), Type::Char(_)) => Type::Char(None),
                (Type::Varchar(_), _) => Type::Text,
                (Type::Char(_), Type::Text | Type::Name) if other.untyped.is_none() => Type::Text,
                (Type::Int2 | Type::Int4 | Type::Int8 | Type::Numeric(_), Type::Float4 | Type::Float8) => Type::Float8,
                (Type::Int2 | Type::Int4 | Type::Int8, Type::Numeric(_)) => Type::NUMERIC,
                (Type::Int2 | Type::Int4 | Type::Int8, Type::OID) | (Type::Time, Type::Interval) => other.ty,
                (Type::CIDR, _) => Type::INET,
                (ty, _) => ty,
            };
            let same = compare(value.clone(), Comparison::Equal, other.clone(), zone)?;
            choose("NULLIF", vec![(same.expr, Typed::literal(None))], value.coerce(ty, zone)?, zone)?
        }
        ("num_nulls" | "num_nonnulls", [_, ..]) => {
            let operands = operands.iter().map(|operand| operand.clone().settle(Type::Text, zone));
            let nulls = name == "num_nulls";
            let count = move |a: &[Value]| {
                Ok(Value::Int(a.iter().filter(|value| (**value == Value::Null) == nulls).count() as i64))
            };
            Function::new(name, Type::Int4, count).taking_nulls().call(operands.collect::<Result<Vec<_>>>()?)
        }
        ("greatest" | "least", [_, ..]) => {
            let operands = in_common_type(&name.to_ascii_uppercase(), operands.to_vec(), zone)?;
            let (ty, count) = (operands[0].ty, operands.len());
            let wanted = if name == "least" { Ordering::Less } else { Ordering::Greater };
            let key = |operand: &Typed| operand.clone().key(Purpose::Order);
            let keys: Vec<_> = operands.iter().map(key).collect::<Result<_>>()?;
            let pick = move |a: &[Value]| {
                let present = (0..count).filter(|index| a[*index] != Value::Null);
                let best = present
                    .reduce(|best, next| if order(&a[count + next], &a[count + best]) == wanted { next } else { best });
                Ok(best.map_or(Value::Null, |index| a[index].clone().into_owned()))
            };
            Function::new(name, ty, pick).taking_nulls().call([operands, keys].concat())
        }
        _ => return Ok(None),
    }))
}

/// The order of two keys of one type.
fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Decimal(a), Value::Decimal(b)) => a.cmp(b),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        _ => Ordering::Equal,
    }
}
