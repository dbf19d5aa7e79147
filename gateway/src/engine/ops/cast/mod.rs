//! Casts, and the choice of one type for several expressions.

mod assignment;
mod conversion;

use std::borrow::Cow;

use datafusion::logical_expr::cast as widen;
use fedgate_api::types::{DECIMAL_DIGITS, Digits, Numeric, Type, Value, Zone};
use fedgate_api::{Error, Format, Result, SqlState};

pub use self::assignment::Assignment;
use self::conversion::{conversion, each_element};
use super::{Derivation, Typed, Untyped};
use crate::engine::refusal;

/// How freely a cast may be applied. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

/// A type's family and its place in it. A type converts implicitly to a later one of its family.
fn rank(ty: Type) -> Option<(u8, u8)> {
    Some(match ty {
        Type::Int2 => (0, 0),
        Type::Int4 => (0, 1),
        Type::Int8 => (0, 2),
        Type::Numeric(_) => (0, 3),
        Type::Float4 => (0, 4),
        Type::Float8 => (0, 5),
        Type::Date => (1, 0),
        Type::Timestamp => (1, 1),
        Type::TimestampTz => (1, 2),
        _ if ty.is_string() => (2, 0),
        Type::CIDR => (3, 0),
        Type::INET => (3, 1),
        _ => return None,
    })
}

fn is_oid(ty: &Type) -> bool {
    matches!(*ty, Type::OID | Type::Alias(_))
}

/// Functions take an `int2vector` or an `oidvector` for an array.
pub fn without_vectors<'a>(operands: &'a [Typed], zone: &Zone) -> Result<Cow<'a, [Typed]>> {
    if operands.iter().all(|operand| operand.ty.vector_as_array().is_none()) {
        return Ok(operands.into());
    }
    let array = |operand: &Typed| match operand.ty.vector_as_array() {
        Some(array) => operand.clone().coerce(array, zone),
        None => Ok(operand.clone()),
    };
    operands.iter().map(array).collect()
}

pub fn is_number(ty: Type) -> bool {
    matches!(rank(ty), Some((0, _)))
}

pub fn is_moment(ty: Type) -> bool {
    matches!(rank(ty), Some((1, _)))
}

/// The type that both convert to implicitly. It keeps a length or a scale only if both have it.
pub fn wider(a: Type, b: Type) -> Option<Type> {
    match (digits(a), digits(b), rank(a), rank(b)) {
        _ if a == b => Some(a),
        _ if let Some((a, b)) = a.element().zip(b.element()) => wider(a, b)?.array(),
        _ if matches!((a, b), (Type::Varchar(_) | Type::Char(_), Type::Name)) => Some(b),
        _ if [a, b].iter().any(is_oid) && [a, b].iter().all(|ty| is_oid(ty) || ty.is_integer()) => Some(Type::OID),
        _ if (a == Type::LETTER && b.is_string()) || (a.is_string() && b == Type::LETTER) => Some(Type::Text),
        (Some(x), Some(y), ..) if x.scale == y.scale && !(a.is_integer() && b.is_integer()) => {
            Some(Type::decimal(x.precision.max(y.precision), x.scale))
        }
        (.., Some(x), Some(y)) if x.0 == y.0 => Some(if y.1 > x.1 { b } else { a }.unbounded()),
        _ => None,
    }
}

/// The type of a CASE, a COALESCE, or a column of VALUES or a set operation.
pub fn common_type<'a>(construct: &str, operands: impl IntoIterator<Item = &'a Typed>) -> Result<Type> {
    let (mut common, mut open) = (None, false);
    for operand in operands {
        match (&operand.untyped, common) {
            (Some(Untyped::Literal(None)), _) => {}
            (Some(_), _) => open = true,
            (None, None) => common = Some(operand.ty),
            (None, Some(so_far)) => {
                common = Some(wider(so_far, operand.ty).ok_or_else(|| {
                    let message = format!("{construct} types {so_far} and {} cannot be matched", operand.ty);
                    Error::new(SqlState::DATATYPE_MISMATCH, message).with_hint("Cast one of them.")
                })?);
            }
        }
    }
    Ok(common.map_or(Type::Text, |ty| if open { ty.unbounded() } else { ty }))
}

/// The digits of an integer type, or of a numeric that is held as a decimal.
pub fn digits(ty: Type) -> Option<Digits> {
    match ty {
        Type::Int2 => Some(Digits { precision: 5, scale: 0 }),
        Type::Int4 => Some(Digits { precision: 10, scale: 0 }),
        Type::Int8 => Some(Digits { precision: 19, scale: 0 }),
        Type::Numeric(digits) => digits.filter(|_| ty.decimal_scale().is_some()),
        _ => None,
    }
}

/// The decimal type with room for `whole` digits before the point and `scale` after it, if Arrow has one.
pub fn decimal(whole: i64, scale: i64) -> Option<Type> {
    let precision = (whole.max(0) + scale).max(1);
    (precision <= DECIMAL_DIGITS.into()).then(|| Type::decimal(precision as u16, scale as i16))
}

/// A numeric constant as a decimal just wide enough for it, so that its neighbours can stay decimals too.
pub fn narrowed(operand: Typed) -> Result<Typed> {
    if let (Type::Numeric(_), Some(value @ Value::Text(_))) = (operand.ty, operand.value())
        && let number @ Numeric::Finite(finite) = &Numeric::from_value(&value, operand.ty)?
        && let scale = finite.fractional_digit_count()
        && let Some(ty) = decimal(finite.digits() as i64 - scale, scale)
    {
        return Typed::constant(&number.to_value(ty)?, ty);
    }
    Ok(operand)
}

impl Typed {
    pub fn coerce(self, to: Type, zone: &Zone) -> Result<Self> {
        self.cast(to, Coercion::Implicit, zone)
    }

    /// Gives an open type the one that its place suggests, and leaves any other.
    pub fn settle(self, ty: Type, zone: &Zone) -> Result<Self> {
        if self.untyped.is_some() { self.coerce(ty.unbounded(), zone) } else { Ok(self) }
    }

    pub fn cast(self, to: Type, coercion: Coercion, zone: &Zone) -> Result<Self> {
        let collation = Derivation::of_result(to, std::slice::from_ref(&self));
        let cast = match &self.untyped {
            Some(Untyped::Literal(None)) => Self::constant(&Value::Null, to)?,
            Some(untyped) => untyped.read(to.unbounded(), zone)?.cast(to, coercion, zone)?,
            None if self.ty == to || is_relabelling(self.ty, to) => Self::new(self.expr, to),
            // It cannot fail, so Arrow's own kernel will do.
            None if self.ty.is_integer() && to.is_integer() && self.ty.size() < to.size() && self.value().is_none() => {
                Self::new(widen(self.expr, to.arrow()), to)
            }
            None => conversion(self.ty, to, coercion, zone)?.call([self]),
        };
        Ok(Self { collation, ..cast })
    }

    /// Casts to `to` under the collation that all operands of a construct share.
    pub fn conform(self, to: Type, collation: &Derivation, zone: &Zone) -> Result<Self> {
        let value = self.coerce(to, zone)?;
        if let (Type::Enum, Some(Value::Text(label))) = (to, value.value()) {
            collation.check_label(&label)?;
        }
        Ok(Self { collation: collation.clone(), ..value })
    }
}

/// Casts that are written as calls, such as `date(x)`, and to arrays such as `numeric(5,2)[]`.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let [operand] = operands else { return Ok(None) };
    if let Some(element) = name.strip_prefix("::").and_then(Type::element_name).and_then(Type::from_name)
        && let Some(to) = element.array()
    {
        let array = operand.clone().cast(to, Coercion::Explicit, zone)?;
        return Ok(Some(each_element(element.unbounded(), element, Coercion::Explicit, zone)?.call([array])));
    }
    let Some(ty) = Type::from_name(name).filter(|ty| ty.internal_name().as_deref() == Some(name)) else {
        return Ok(None);
    };
    match operand.clone().cast(ty, Coercion::Explicit, zone) {
        Err(error) if error.state == SqlState::CANNOT_COERCE => {
            Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {name}({}) does not exist", operand.ty)))
        }
        cast => cast.map(Some),
    }
}

impl Untyped {
    fn read(&self, ty: Type, zone: &Zone) -> Result<Typed> {
        match self {
            Self::Literal(_) if !ty.is_readable() => Err(refusal(format_args!("a constant of type {ty}"))),
            Self::Literal(text) => {
                Typed::constant(&text.as_ref().map_or(Ok(Value::Null), |text| ty.parse(text, zone))?, ty)
            }
            Self::Parameter(slot) => {
                let (parameter, settled) = &**slot;
                let ty = *settled.get_or_init(|| ty);
                let value = match (&parameter.value, parameter.format) {
                    _ if !ty.is_readable() => {
                        return Err(refusal(format_args!("a parameter of type {ty}")));
                    }
                    (None, _) => Value::Null,
                    // Its text form shows the times in the session's zone.
                    (Some(bytes), Format::Binary) if ty.element() == Some(Type::TimestampTz) => {
                        ty.parse(&ty.to_text(&ty.from_binary(bytes)?, zone)?, zone)?.into_owned()
                    }
                    (Some(bytes), Format::Binary) => ty.from_binary(bytes)?,
                    (Some(bytes), Format::Text) => ty.parse(Type::utf8(bytes)?, zone)?,
                };
                Typed::constant(&value, ty)
            }
        }
    }
}

/// Whether every value of `from` is the same value of `to`.
fn is_relabelling(from: Type, to: Type) -> bool {
    match (from, to) {
        (Type::Text | Type::Name | Type::Varchar(_), Type::Text | Type::Varchar(None)) => true,
        (Type::Text | Type::Varchar(_) | Type::Char(_), Type::Char(None)) => true,
        _ if let Some((from, to)) = from.element().zip(to.element()) => is_relabelling(from, to),
        (Type::Numeric(_), Type::Numeric(None)) => from.decimal_scale().is_none(),
        (Type::Numeric(Some(from_digits)), Type::Numeric(Some(to_digits))) => {
            from_digits.scale == to_digits.scale
                && from_digits.precision <= to_digits.precision
                && from.arrow() == to.arrow()
        }
        _ => false,
    }
}
