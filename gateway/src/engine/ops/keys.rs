//! Keys: stand-ins that Arrow's kernels group and sort as PostgreSQL does the values themselves.
//!
//! Most types are their own key. The others get an integer or a byte string: `1.0` and `1.00` the same one, and text
//! one that sorts in its collation. So joins, grouping and sorting stay DataFusion's, and know nothing of PostgreSQL.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, Int64Type};
use bytes::{Buf, BufMut, BytesMut};
use fedgate_api::types::{Array, Json, Network, Type, Value, Zone};
use fedgate_api::{Collation, Error, Result, SqlState};

use super::collation::Locale;
use super::function::{Arguments, Function, text_value};
use super::{Derivation, Typed};
use crate::engine::refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Equality,
    Order,
}

/// Makes keys for one type. No key is the start of another, so more can be appended without changing the order.
pub struct Keys {
    ty: Type,
    purpose: Purpose,
    locale: Option<Locale>,
    collation: Collation,
    /// An enum's labels, with their places in its order.
    places: HashMap<String, u32>,
    /// For the elements of arrays, whose times carry their offset.
    utc: Zone,
}

impl Keys {
    /// `None` where values are their own keys.
    pub fn new(ty: Type, derivation: &Derivation, purpose: Purpose) -> Result<Option<Self>> {
        let keys = Self::always(ty, derivation, purpose)?;
        let needed = match ty {
            // Equal values of these have the same text.
            Type::Char(Some(_)) | Type::Enum | Type::OID | Type::INET | Type::CIDR => purpose == Purpose::Order,
            Type::Float4 | Type::Float8 | Type::Interval | Type::Char(None) | Type::Opaque(_) => true,
            Type::Numeric(_) => ty.decimal_scale().is_none(),
            _ => keys.locale.is_some(),
        };
        Ok(needed.then_some(keys))
    }

    pub fn always(ty: Type, derivation: &Derivation, purpose: Purpose) -> Result<Self> {
        let incomparable = |what| Error::new(SqlState::UNDEFINED_FUNCTION, format!("there is no comparison of {what}"));
        let collation = match (ty.element().unwrap_or(ty), derivation.settled(), purpose) {
            (Type::JSON, ..) => return Err(incomparable("json values").with_hint("Cast them to jsonb.")),
            (Type::XML, ..) => return Err(incomparable("xml values").with_hint("Cast them to text.")),
            (Type::Opaque(_), ..) if !ty.is_readable() => {
                return Err(refusal(format_args!("comparing values of type {ty}")));
            }
            (Type::Enum, Ok(labels @ Collation::Labels(_)), _) => labels,
            (Type::Enum, Err(_), _) => return Err(incomparable("enums with different labels").with_hint(REFRESH)),
            (Type::Enum, _, Purpose::Order) => return Err(refusal("ordering an enum whose labels are not known")),
            // An order that is not known here matters only once a string is met.
            (Type::JSONB, _, Purpose::Order) => match derivation {
                Derivation::Database(own) | Derivation::Fallback(own) if Locale::sorting(own).is_ok() => own.clone(),
                _ => Collation::SourceOnly,
            },
            _ if !ty.is_collatable() || ty.holds_jsonb() => Collation::Bytes,
            (_, Ok(Collation::SourceOnly), _) => return Err(refusal("comparing text in this column's collation")),
            (_, Err(_), Purpose::Equality) => Collation::Bytes,
            (_, collation, _) => collation?,
        };
        let (locale, places) = match (&collation, purpose) {
            (_, Purpose::Equality) | (Collation::SourceOnly, _) => (None, HashMap::new()),
            (Collation::Labels(labels), _) => (None, labels.iter().cloned().zip(0..).collect()),
            _ => (Locale::sorting(&collation)?, HashMap::new()),
        };
        Ok(Self { ty, purpose, locale, collation, places, utc: Zone::utc() })
    }

    pub fn make(&self, value: &Value) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        self.write(self.ty, value, &mut key).map(|()| key)
    }

    /// The keys of an array's elements, which are of this type.
    pub fn of_elements(&self, array: &Array) -> Result<Vec<Option<Vec<u8>>>> {
        let key = |element| self.make(&self.ty.from_element(element, &self.utc)?);
        array.elements.iter().map(|element| element.is_some().then(|| key(element)).transpose()).collect()
    }

    fn write(&self, ty: Type, value: &Value, key: &mut Vec<u8>) -> Result<()> {
        match (value, ty) {
            (Value::Bool(truth), _) => key.push((*truth).into()),
            (Value::Int(number), _) => key.put_i64(number ^ i64::MIN),
            (Value::Float(number), _) => key.put_i64(float_key(*number) ^ i64::MIN),
            (Value::Interval(interval), _) => key.put_u128(interval.span() as u128 ^ (1 << 127)),
            (Value::Decimal(_), _) => numeric_key(&ty.to_text(value, &self.utc)?, key),
            (Value::Bytes(bytes), _) => key.extend(bytes.iter().flat_map(|byte| [1, *byte]).chain([0])),
            (Value::Text(text), Type::Numeric(_) | Type::OID) => numeric_key(text, key),
            (Value::Text(text), Type::JSONB) => self.write_jsonb(text, 0, key)?,
            (Value::Text(text), Type::INET | Type::CIDR) => {
                let network = Network::parse(text)?;
                key.push(network.address.is_ipv6().into());
                key.put_u128(network.prefix(network.bits));
                key.push(network.bits);
                key.put_u128(network.number());
            }
            (Value::Text(label), Type::Enum) if self.purpose == Purpose::Order => {
                key.put_u32(*self.places.get(&**label).ok_or_else(|| {
                    let message = format!("\"{label}\" is not among the labels that the nickname has for its enum");
                    Error::new(SqlState::DATATYPE_MISMATCH, message).with_hint(REFRESH)
                })?);
            }
            (Value::Text(text), _) if let Some(element) = ty.element() => {
                self.write_array(&Array::parse(text)?, element, key)?
            }
            (Value::Text(text), _) => {
                let text = if matches!(ty, Type::Char(_)) { text.trim_end_matches(' ') } else { text };
                if let Some(locale) = &self.locale {
                    locale.sort_key(text, key)?;
                    key.push(0);
                }
                // Strings that a locale finds equal are ordered by their bytes.
                key.extend(text.as_bytes());
                key.push(0);
            }
            (Value::Null, _) => return Err(ty.mismatch()),
        }
        Ok(())
    }

    /// Arrays sort by their elements, with NULL last, and only then by their shape.
    fn write_array(&self, array: &Array, ty: Type, key: &mut Vec<u8>) -> Result<()> {
        for element in &array.elements {
            key.push(if element.is_some() { 1 } else { 2 });
            if element.is_some() {
                self.write(ty, &ty.from_element(element, &self.utc)?, key)?;
            }
        }
        key.extend([0, array.dimensions.len() as u8]);
        array.dimensions.iter().for_each(|dimension| key.put_u32(dimension.length as u32));
        array.dimensions.iter().for_each(|dimension| key.put_i32(dimension.lower ^ i32::MIN));
        Ok(())
    }

    /// Documents sort by their kind, then by their length, then by their parts.
    fn write_jsonb(&self, text: &str, depth: usize, key: &mut Vec<u8>) -> Result<()> {
        let string = |text: &str, key: &mut Vec<u8>| match self.collation {
            Collation::SourceOnly => Err(refusal("ordering jsonb strings without one known collation")),
            _ => self.write(Type::Text, &Value::Text(text.into()), key),
        };
        match Json::read_at(text, depth)? {
            Json::Array(items) if depth == 0 && items.is_empty() => key.push(0),
            Json::Null => key.push(1),
            Json::String(text) => {
                key.push(2);
                string(&text, key)?;
            }
            Json::Number(digits) => {
                key.push(3);
                numeric_key(digits, key);
            }
            Json::Bool(truth) => key.extend([4, truth.into()]),
            Json::Array(items) => {
                key.push(5);
                key.put_u32(items.len() as u32);
                items.into_iter().try_for_each(|item| self.write_jsonb(item, depth + 1, key))?;
            }
            Json::Object(members) => {
                key.push(6);
                key.put_u32(members.len() as u32);
                for (name, value) in members {
                    string(&name, key)?;
                    self.write_jsonb(value, depth + 1, key)?;
                }
            }
        }
        Ok(())
    }

    /// Tells apart the keys of one type under different collations.
    pub fn name(&self, function: &str) -> String {
        match (self.purpose, &self.collation) {
            (Purpose::Equality, _) => format!("{function}[=]"),
            (_, Collation::Bytes) => function.to_owned(),
            (_, collation) => format!("{function}[{collation:?}]"),
        }
    }
}

pub const REFRESH: &str = "If the enum has changed at its source, run ALTER NICKNAME ... REFRESH.";

fn float_key(number: f64) -> i64 {
    // Adding zero turns -0 into 0. Every NaN becomes the one that sorts above infinity.
    let bits = if number.is_nan() { i64::MAX } else { (number + 0.0).to_bits() as i64 };
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn float_keys(operands: &[ArrayRef]) -> Option<ArrayRef> {
    let floats = arrow::compute::cast(&operands[0], &Type::Float8.arrow()).ok()?;
    Some(Arc::new(floats.as_primitive_opt::<Float64Type>()?.unary::<_, Int64Type>(float_key)))
}

/// A class, then for a finite number the length of its whole part and its digits, all inverted if it is negative.
fn numeric_key(text: &str, key: &mut Vec<u8>) {
    let unsigned = text.trim_start_matches(['-', '0']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let fraction = fraction.trim_end_matches('0');
    let (class, flip) = match text {
        "-Infinity" => return key.push(0),
        "Infinity" => return key.push(4),
        "NaN" => return key.push(5),
        _ if whole.is_empty() && fraction.is_empty() => return key.push(2),
        _ if text.starts_with('-') => (1, u8::MAX),
        _ => (3, 0),
    };
    key.reserve(unsigned.len() + 6);
    key.push(class);
    let digits = (whole.len() as u32).to_be_bytes().into_iter().chain(whole.bytes()).chain(fraction.bytes());
    key.extend(digits.chain([0]).map(|byte| byte ^ flip));
}

impl Typed {
    pub fn key(self, purpose: Purpose) -> Result<Self> {
        let Some(keys) = Keys::new(self.ty, &self.collation, purpose)? else { return Ok(self) };
        let function = match self.ty {
            Type::Float4 | Type::Float8 => {
                Function::new("key", Type::Int8, |a| Ok(Value::Int(float_key(a.float(0)?)))).with_kernel(float_keys)
            }
            Type::Char(_) if keys.locale.is_none() => {
                Function::new("unpadded", Type::Text, |a| text_value(a.text(0)?.trim_end_matches(' ')))
            }
            _ => Function::new(keys.name("key"), Type::Bytea, move |a| Ok(Value::Bytes(keys.make(&a[0])?.into()))),
        };
        Ok(function.call([self]))
    }

    /// Applies `choose`, which picks the least or greatest of its input by Arrow's order, by PostgreSQL's order
    /// instead. The value rides behind its key.
    pub fn extreme(self, choose: impl FnOnce(Self) -> Result<Self>) -> Result<Self> {
        let (ty, collation) = (self.ty, self.collation.clone());
        if matches!(ty, Type::JSONB | Type::CIDR) {
            return Err(refusal(format_args!("min or max of {ty}")));
        }
        let Some(keys) = Keys::new(ty, &collation, Purpose::Order)? else { return choose(self) };
        let carrier = if ty.arrow() == Type::Text.arrow() { Type::Text } else { ty };
        let pack = Function::new(keys.name("keyed"), Type::Bytea, move |a| {
            let mut packed = BytesMut::from(&keys.make(&a[0])?[..]);
            let key_length = packed.len() as u32;
            carrier.write_binary(&a[0], &mut packed)?;
            packed.put_u32(key_length);
            Ok(Value::Bytes(Vec::from(packed).into()))
        });
        let unpack = Function::new("unkeyed", ty, move |a| {
            let Value::Bytes(packed) = &a[0] else { return Err(Type::Bytea.mismatch()) };
            let (both, mut key_length) = packed.split_at(packed.len() - size_of::<u32>());
            carrier.from_binary(&both[key_length.get_u32() as usize..]).map(Value::into_owned)
        });
        Ok(Self { collation, ..unpack.call([choose(pack.call([self]))?]) })
    }
}
