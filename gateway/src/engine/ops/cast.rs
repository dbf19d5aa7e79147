//! Casts, and the choice of one type for several expressions.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use bigdecimal::ToPrimitive;
use datafusion::logical_expr::cast as widen;
use fedgate_api::types::datetime::{self, DAY};
use fedgate_api::types::{
    Array, DECIMAL_DIGITS, DECIMAL_NAN, Digits, Element, Json, Network, Numeric, Type, Value, Zone,
};
use fedgate_api::{Column, Error, Format, Result, SqlState};

use super::function::{Arguments, Function, text_value};
use super::structured::invalid_argument;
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
        _ if (a == Type::OID && b.is_integer()) || (a.is_integer() && b == Type::OID) => Some(Type::OID),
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

fn conversion(from: Type, to: Type, coercion: Coercion, zone: &Zone) -> Result<Function> {
    let (name, zone, truncate) = (format!("to_{to}"), zone.clone(), coercion == Coercion::Explicit);
    let in_family = match (rank(from), rank(to)) {
        (Some(from), Some(to)) if from.1 <= to.1 => Coercion::Implicit,
        _ => Coercion::Assignment,
    };
    let (needs, function) = match (from, to) {
        _ if to == Type::Enum || !to.is_readable() => return Err(refusal(format_args!("a cast to {to}"))),
        // Its cast to text differs from its text form.
        _ if from.oid() == postgres_types::Type::CHAR.oid() => return Err(refusal(format_args!("a cast from {from}"))),
        _ if let Some((from, to)) = from.element().zip(to.element()) => return each_element(from, to, coercion, &zone),
        _ if let Some(conversion) = super::dates::conversion(from, to, &zone) => conversion,
        _ if is_number(from) && is_number(to) => (in_family, Function::new(name, to, move |a| number(a, from, to))),
        _ if is_moment(from) && (is_moment(to) || (to == Type::Time && from != Type::Date)) => {
            (in_family, Function::new(name, to, move |a| moment(a.int(0)?, from, to, &zone)))
        }
        _ if to.is_string() => {
            let function = Function::new(name, to, move |a| {
                let text = match (&a[0], from) {
                    (Value::Bool(truth), _) if to != Type::Name => truth.to_string(),
                    (Value::Text(text), Type::INET) if to != Type::Name => Network::parse(text)?.to_text(Type::CIDR),
                    (Value::Text(text), Type::Char(_)) => text.trim_end_matches(' ').to_owned(),
                    (value, _) => from.to_text(value, &zone)?,
                };
                text_value(to.fit(&text, truncate)?)
            });
            (if from.is_string() { Coercion::Implicit } else { Coercion::Assignment }, function)
        }
        _ if from.is_string() => (Coercion::Explicit, by_text(name, from, to, zone)),
        (Type::Int4, Type::Bool) => (Coercion::Explicit, Function::new(name, to, |a| Ok(Value::Bool(a.int(0)? != 0)))),
        (Type::Bool, Type::Int4) => {
            (Coercion::Explicit, Function::new(name, to, |a| Ok(Value::Int((a[0] == Value::Bool(true)).into()))))
        }
        (Type::JSON | Type::JSONB, Type::JSON | Type::JSONB) => (Coercion::Assignment, by_text(name, from, to, zone)),
        (Type::JSONB, _) if is_number(to) || to == Type::Bool => {
            (Coercion::Explicit, Function::new(name, to, move |a| from_jsonb(a.text(0)?, to)))
        }
        (Type::CIDR, Type::INET) | (Type::Int2 | Type::Int4, Type::OID) => {
            (Coercion::Implicit, by_text(name, from, to, zone))
        }
        (Type::Int8, Type::OID) => {
            let oid =
                move |a: &[Value]| text_value(u32::try_from(a.int(0)?).map_err(|_| to.out_of_range())?.to_string());
            (Coercion::Implicit, Function::new(name, to, oid))
        }
        (Type::OID, Type::Int4 | Type::Int8) => {
            let integer = move |a: &[Value]| {
                let oid: u32 = a.text(0)?.parse().map_err(Error::internal)?;
                Ok(Value::Int(if to == Type::Int4 { oid.cast_signed().into() } else { oid.into() }))
            };
            (Coercion::Assignment, Function::new(name, to, integer))
        }
        _ if coercion == Coercion::Explicit && from.is_readable() && from != Type::Enum && to != Type::CIDR => {
            return Err(Error::new(SqlState::CANNOT_COERCE, format!("cannot cast type {from} to {to}")));
        }
        _ if coercion == Coercion::Explicit => return Err(refusal(format_args!("a cast from {from} to {to}"))),
        _ => return Err(mismatch(from, to)),
    };
    if needs <= coercion { Ok(function) } else { Err(mismatch(from, to)) }
}

fn by_text(name: String, from: Type, to: Type, zone: Zone) -> Function {
    Function::new(name, to, move |a| to.parse(&from.to_text(&a[0], &zone)?, &zone).map(Value::into_owned))
}

/// Casts an array of `from` to one of `to`.
fn each_element(from: Type, to: Type, coercion: Coercion, zone: &Zone) -> Result<Function> {
    let (cast, array, zone) =
        (conversion(from, to, coercion, zone)?, to.array().ok_or_else(|| to.mismatch())?, zone.clone());
    Ok(Function::new(format!("to_{to}[]"), array, move |a| {
        let convert = |element: &Element| to.to_element(&cast.apply(&[from.from_element(element, &zone)?])?, &zone);
        Ok(Array::parse(a.text(0)?)?.map(convert)?.to_value())
    }))
}

fn from_jsonb(text: &str, to: Type) -> Result<Value<'static>> {
    match Json::read(text)? {
        Json::Bool(truth) if to == Type::Bool => Ok(Value::Bool(truth)),
        Json::Number(digits) if to != Type::Bool => number(&[Value::Text(digits.into())], Type::NUMERIC, to),
        other => Err(invalid_argument(format!("cannot cast jsonb {} to type {to}", other.kind()))),
    }
}

fn mismatch(from: Type, to: Type) -> Error {
    Error::new(SqlState::DATATYPE_MISMATCH, format!("a value of type {from} is where type {to} is needed"))
        .with_hint("Add a cast.")
}

fn number(arguments: &[Value], from: Type, to: Type) -> Result<Value<'static>> {
    let numeric = match (&arguments[0], to) {
        (Value::Int(number), _) if to.is_integer() => return to.integer((*number).into()),
        (Value::Int(number), Type::Float4) => return Ok(Value::Float((*number as f32).into())),
        (Value::Int(number), Type::Float8) => return Ok(Value::Float(*number as f64)),
        (Value::Float(number), Type::Float8) => return Ok(Value::Float(*number)),
        (Value::Float(number), Type::Float4) => {
            return super::arithmetic::float(*number, to, number.is_finite(), *number != 0.0);
        }
        (Value::Float(number), _) if to.is_integer() => {
            return if number.is_nan() { Err(to.out_of_range()) } else { to.integer(number.round_ties_even() as i128) };
        }
        (Value::Float(number), _) => Numeric::from_float(*number, from)?,
        // Both operands are exact, so the quotient is the nearest float.
        (&Value::Decimal(number), Type::Float8)
            if let Some(scale @ ..=22) = from.decimal_scale()
                && number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS =>
        {
            return Ok(Value::Float(number as f64 / 10_i128.pow(scale) as f64));
        }
        (value, Type::Float4 | Type::Float8) => {
            let utc = Zone::utc();
            return to.parse(&from.to_text(value, &utc)?, &utc).map(Value::into_owned);
        }
        (value, _) => match scaled_up(value, from, to) {
            Some(number) => return Ok(Value::Decimal(number)),
            None => Numeric::from_value(value, from)?,
        },
    };
    if !to.is_integer() {
        return numeric.to_value(to);
    }
    match numeric.round(0)? {
        Numeric::Finite(whole) => to.integer(whole.to_i128().ok_or_else(|| to.out_of_range())?),
        special => Err(Error::new(SqlState::NOT_SUPPORTED, format!("cannot convert {special} to {to}"))),
    }
}

/// The common cast to a decimal, which only adds zeros and so needs no big number.
fn scaled_up(value: &Value, from: Type, to: Type) -> Option<i128> {
    let number = match *value {
        Value::Int(number) => number.into(),
        Value::Decimal(number) if number != DECIMAL_NAN => number,
        _ => return None,
    };
    let zeros = to.decimal_scale()?.checked_sub(digits(from)?.scale as u32)?;
    let limit = 10_u128.pow(digits(to)?.precision.into());
    number.checked_mul(10_i128.pow(zeros)).filter(|scaled| scaled.unsigned_abs() < limit)
}

fn moment(value: i64, from: Type, to: Type, zone: &Zone) -> Result<Value<'static>> {
    if !datetime::is_finite(value, from) {
        let infinity = if value > 0 { datetime::infinity(to) } else { !datetime::infinity(to) };
        return Ok(if to == Type::Time { Value::Null } else { Value::Int(infinity) });
    }
    let local = match from {
        Type::Date => datetime::in_range(i128::from(value) * i128::from(DAY), Type::Timestamp)?,
        Type::TimestampTz => zone.to_local(value),
        _ => value,
    };
    Ok(Value::Int(match to {
        Type::Date => local.div_euclid(DAY),
        Type::Time => local.rem_euclid(DAY),
        Type::TimestampTz => zone.to_instant(local),
        _ => local,
    }))
}

/// Converts a query's rows to the types of a load's target columns.
pub struct Assignment {
    schema: Arc<Schema>,
    conversions: Vec<Option<Function>>,
}

impl Assignment {
    /// PostgreSQL's assignment casts apply. Beyond them, text is read as the target's type, as a quoted constant is.
    pub fn new(types: &[Type], columns: &[Column], zone: &Zone) -> Result<Self> {
        let convert = |from: Type, to: Type| match (from, to) {
            _ if from == to || is_relabelling(from, to) => Ok(None),
            // The target reads the text itself.
            (_, Type::Enum | Type::Opaque(_)) | (Type::Enum | Type::Opaque(_), Type::Text)
                if from.arrow() == to.arrow() =>
            {
                Ok(None)
            }
            _ if from.is_string() && !to.is_string() && !to.travels_as_text() => {
                conversion(from, to, Coercion::Explicit, zone).map(Some)
            }
            (_, Type::Enum | Type::Opaque(_)) => conversion(from, Type::Text, Coercion::Assignment, zone).map(Some),
            _ => conversion(from, to, Coercion::Assignment, zone).map(Some),
        };
        let conversions = types.iter().zip(columns).map(|(from, column)| {
            convert(*from, column.ty).map_err(|error| error.about(format_args!("column \"{}\"", column.name)))
        });
        let fields: Vec<_> = columns.iter().map(|column| Field::new(&column.name, column.ty.arrow(), true)).collect();
        Ok(Self { schema: Arc::new(Schema::new(fields)), conversions: conversions.collect::<Result<_>>()? })
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let arrays = batch.columns().iter().zip(&self.conversions).zip(self.schema.fields());
        let arrays = arrays.map(|((array, conversion), field)| match conversion {
            None => Ok(array.clone()),
            Some(function) => function
                .evaluate(std::slice::from_ref(array), array.len())
                .map_err(|error| error.about(format_args!("column \"{}\"", field.name()))),
        });
        RecordBatch::try_new(self.schema.clone(), arrays.collect::<Result<_>>()?).map_err(Error::internal)
    }
}
