//! Keys: stand-ins that Arrow's kernels group and sort as PostgreSQL does the values themselves.
//!
//! Most types are their own key. The others get a byte string: `1.0` and `1.00` the same one, and text one that sorts
//! in its collation. So joins, grouping and sorting stay DataFusion's, and know nothing of PostgreSQL.

use bigdecimal::num_bigint::Sign;
use bytes::{Buf, BufMut, BytesMut};
use fedgate_api::types::{Numeric, Type, Value};
use fedgate_api::{Collation, Result};

use super::collation::Locale;
use super::function::Function;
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
    locale: Option<Locale>,
    collation: Collation,
}

impl Keys {
    /// `None` where values are their own keys.
    pub fn new(ty: Type, derivation: &Derivation, purpose: Purpose) -> Result<Option<Self>> {
        let collation = match (derivation.settled(), purpose) {
            (Ok(Collation::SourceOnly), _) => return Err(refusal("comparing text in this column's collation")),
            (Err(_), Purpose::Equality) => Collation::Bytes,
            (collation, _) => collation?,
        };
        let locale = if purpose == Purpose::Order { Locale::sorting(&collation)? } else { None };
        let needed = match ty {
            Type::Enum | Type::Opaque(_) => return Err(refusal(format_args!("comparing values of type {ty}"))),
            Type::Float4 | Type::Float8 | Type::Interval | Type::Char(_) => true,
            Type::Numeric(_) => ty.decimal_scale().is_none(),
            _ => locale.is_some(),
        };
        Ok(needed.then_some(Self { ty, locale, collation }))
    }

    pub fn make(&self, value: &Value) -> Result<Vec<u8>> {
        const SIGN: u64 = 1 << 63;
        let mut key = Vec::new();
        match (value, self.ty) {
            (Value::Float(number), _) => {
                // Adding zero turns -0 into 0. Every NaN becomes the one that sorts above infinity.
                let bits = if number.is_nan() { u64::MAX >> 1 } else { (number + 0.0).to_bits() };
                key.put_u64(if bits & SIGN == 0 { bits | SIGN } else { !bits });
            }
            (Value::Interval(interval), _) => key.put_u128(interval.span() as u128 ^ (1 << 127)),
            (_, Type::Numeric(_)) => numeric_key(&Numeric::from_value(value, self.ty)?, &mut key),
            (Value::Text(text), _) => {
                let text = if matches!(self.ty, Type::Char(_)) { text.trim_end_matches(' ') } else { text };
                if let Some(locale) = &self.locale {
                    locale.sort_key(text, &mut key)?;
                    key.push(0);
                }
                // Strings that a locale finds equal are ordered by their bytes.
                key.extend(text.as_bytes());
                key.push(0);
            }
            _ => return Err(self.ty.mismatch()),
        }
        Ok(key)
    }

    /// Tells apart the keys of one type under different collations.
    pub fn name(&self, function: &str) -> String {
        match (&self.locale, &self.collation) {
            (Some(_), Collation::Icu(locale) | Collation::Libc(locale)) => format!("{function}[{locale}]"),
            _ => function.to_owned(),
        }
    }
}

/// A class, then for a finite number its exponent and digits, all inverted if it is negative.
fn numeric_key(number: &Numeric, key: &mut Vec<u8>) {
    let Numeric::Finite(number) = number else {
        return key.push(match number {
            Numeric::NegativeInfinity => 0,
            Numeric::Infinity => 4,
            _ => 5,
        });
    };
    let (digits, scale) = number.normalized().into_bigint_and_scale();
    let (class, flip) = match digits.sign() {
        Sign::NoSign => return key.push(2),
        Sign::Minus => (1, u8::MAX),
        Sign::Plus => (3, 0),
    };
    let digits = digits.magnitude().to_string();
    let exponent = ((digits.len() as i64 - scale) as u32 ^ (1 << 31)).to_be_bytes();
    key.push(class);
    key.extend(exponent.into_iter().chain(digits.bytes()).chain([0]).map(|byte| byte ^ flip));
}

impl Typed {
    pub fn key(self, purpose: Purpose) -> Result<Self> {
        Ok(match Keys::new(self.ty, &self.collation, purpose)? {
            None => self,
            Some(keys) => {
                Function::new(keys.name("key"), Type::Bytea, move |a| Ok(Value::Bytes(keys.make(&a[0])?.into())))
                    .call([self])
            }
        })
    }

    /// Applies `choose`, which picks the least or greatest of its input by Arrow's order, by PostgreSQL's order
    /// instead. The value rides behind its key.
    pub fn extreme(self, choose: impl FnOnce(Self) -> Result<Self>) -> Result<Self> {
        let (ty, collation) = (self.ty, self.collation.clone());
        let Some(keys) = Keys::new(ty, &collation, Purpose::Order)? else { return choose(self) };
        let pack = Function::new(keys.name("keyed"), Type::Bytea, move |a| {
            let mut packed = BytesMut::from(&keys.make(&a[0])?[..]);
            let key_length = packed.len() as u32;
            ty.write_binary(&a[0], &mut packed)?;
            packed.put_u32(key_length);
            Ok(Value::Bytes(Vec::from(packed).into()))
        });
        let unpack = Function::new("unkeyed", ty, move |a| {
            let Value::Bytes(packed) = &a[0] else { return Err(Type::Bytea.mismatch()) };
            let (both, mut key_length) = packed.split_at(packed.len() - size_of::<u32>());
            ty.from_binary(&both[key_length.get_u32() as usize..]).map(Value::into_owned)
        });
        Ok(Self { collation, ..unpack.call([choose(pack.call([self]))?]) })
    }
}
