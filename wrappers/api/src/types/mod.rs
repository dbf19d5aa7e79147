//! PostgreSQL's types, which every source's values are given in, and their three forms: text, binary and Arrow.
//!
//! A [`Value`] is the step between any two forms. It borrows where it can, so passing through one allocates nothing for
//! the common types.

mod alias;
mod array;
mod batch;
mod binary;
pub mod datetime;
mod interval;
mod json;
mod network;
mod numeric;
mod text;
mod xml;

use std::borrow::Cow;
use std::fmt;

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use postgres_types::Type as Known;
use serde::{Deserialize, Serialize};

pub use alias::Alias;
pub use array::{Array, Dimension, Element};
pub use batch::{BatchBuilder, ColumnBuilder, ColumnReader};
pub use datetime::Zone;
pub use interval::Interval;
pub use json::Json;
pub use network::Network;
pub use numeric::{DECIMAL_NAN, Numeric, SmallNumeric};
pub use xml::{Xml, XmlEvent, XmlShape};

use crate::{Error, Result, SqlState};

/// PostgreSQL cuts a longer name.
pub const NAME_BYTES: usize = 63;

/// The most digits that Arrow's 128-bit decimal holds.
pub const DECIMAL_DIGITS: u16 = 38;
/// PostgreSQL counts a length header into type modifiers.
const MODIFIER_BIAS: i32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric(Option<Digits>),
    Text,
    Name,
    Varchar(Option<u32>),
    Char(Option<u32>),
    Bytea,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    /// Any enum. It has no OID, as that differs between databases; its labels are the column's collation.
    Enum,
    /// An OID of the gateway's own catalog that is shown as a name. A source's `regclass` is opaque.
    Alias(Alias),
    /// Any other type, by its OID at the source. Its values are held in their text form.
    Opaque(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digits {
    pub precision: u16,
    pub scale: i16,
}

/// One value. What it means depends on the [`Type`] that goes with it.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// An integer; or a date in days, or a time or timestamp in microseconds, from 1970 (see [`datetime`]).
    Int(i64),
    Float(f64),
    /// A numeric that has a [`Type::decimal_scale`], without its point; or [`DECIMAL_NAN`].
    Decimal(i128),
    /// A string; or any other numeric, or an opaque value, as PostgreSQL prints it.
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Interval(Interval),
}

/// For the operations whose result can be far longer than their operands.
pub fn within_limit(bytes: usize) -> Result<()> {
    const MAX_BYTES: usize = 1 << 28;
    if bytes <= MAX_BYTES { Ok(()) } else { Err(Error::new(SqlState::LIMIT_EXCEEDED, "requested length too large")) }
}

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Text(value) => Value::Text(value.into_owned().into()),
            Self::Bytes(value) => Value::Bytes(value.into_owned().into()),
            Self::Interval(value) => Value::Interval(value),
        }
    }
}

impl Type {
    pub const NUMERIC: Self = Self::Numeric(None);
    /// `"char"`.
    pub const LETTER: Self = Self::Opaque(18);
    pub const INT2_VECTOR: Self = Self::Opaque(22);
    pub const XID: Self = Self::Opaque(28);
    pub const OID_VECTOR: Self = Self::Opaque(30);
    pub const ACL_ITEM: Self = Self::Opaque(1033);
    pub const RECORD: Self = Self::Opaque(2249);
    pub const OID: Self = Self::Opaque(26);
    pub const JSON: Self = Self::Opaque(114);
    pub const XML: Self = Self::Opaque(142);
    pub const XML_ARRAY: Self = Self::Opaque(143);
    pub const CIDR: Self = Self::Opaque(650);
    pub const INET: Self = Self::Opaque(869);
    pub const TEXT_ARRAY: Self = Self::Opaque(1009);
    pub const JSONB: Self = Self::Opaque(3802);
    /// Stands for a type that a source's users defined, where its OID is not known.
    pub const USER_DEFINED: Self = Self::Opaque(u32::MAX);

    pub const fn decimal(precision: u16, scale: i16) -> Self {
        Self::Numeric(Some(Digits { precision, scale }))
    }

    /// The type that holds all values of a plain layout. None for calendar intervals and for nested or encoded layouts,
    /// which each source has its own rules for.
    pub fn of_arrow(layout: &DataType) -> Option<Self> {
        use DataType as D;
        Some(match layout {
            D::Boolean => Self::Bool,
            D::Int8 | D::Int16 | D::UInt8 => Self::Int2,
            D::Int32 | D::UInt16 => Self::Int4,
            D::Int64 | D::UInt32 => Self::Int8,
            D::UInt64 => Self::decimal(20, 0),
            D::Float16 | D::Float32 => Self::Float4,
            D::Float64 => Self::Float8,
            &(D::Decimal32(digits, scale)
            | D::Decimal64(digits, scale)
            | D::Decimal128(digits, scale)
            | D::Decimal256(digits, scale)) => Self::decimal(digits.into(), scale.into()),
            D::Null | D::Utf8 | D::LargeUtf8 | D::Utf8View => Self::Text,
            D::Binary | D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) => Self::Bytea,
            D::Date32 | D::Date64 => Self::Date,
            D::Time32(_) | D::Time64(_) => Self::Time,
            D::Timestamp(_, None) => Self::Timestamp,
            D::Timestamp(_, Some(_)) => Self::TimestampTz,
            D::Duration(_) => Self::Interval,
            _ => return None,
        })
    }

    pub fn from_oid(oid: u32, modifier: i32) -> Self {
        let bound = u32::try_from(modifier.saturating_sub(MODIFIER_BIAS)).ok();
        match Known::from_oid(oid) {
            Some(Known::BOOL) => Self::Bool,
            Some(Known::INT2) => Self::Int2,
            Some(Known::INT4) => Self::Int4,
            Some(Known::INT8) => Self::Int8,
            Some(Known::FLOAT4) => Self::Float4,
            Some(Known::FLOAT8) => Self::Float8,
            // The scale is a signed number in the low 11 bits.
            Some(Known::NUMERIC) => Self::Numeric(
                bound.map(|bits| Digits { precision: (bits >> 16) as u16, scale: (bits as i16) << 5 >> 5 }),
            ),
            Some(Known::TEXT) => Self::Text,
            Some(Known::NAME) => Self::Name,
            Some(Known::VARCHAR) => Self::Varchar(bound),
            Some(Known::BPCHAR) => Self::Char(bound),
            Some(Known::BYTEA) => Self::Bytea,
            Some(Known::UUID) => Self::Uuid,
            Some(Known::DATE) => Self::Date,
            Some(Known::TIME) => Self::Time,
            Some(Known::TIMESTAMP) => Self::Timestamp,
            Some(Known::TIMESTAMPTZ) => Self::TimestampTz,
            Some(Known::INTERVAL) => Self::Interval,
            _ => Self::Opaque(oid),
        }
    }

    /// The type that an SQL type name such as `character varying(20)` stands for, if the gateway computes on it.
    /// An array of elements with a length or precision has none, since its type would lose that.
    pub fn from_name(spelling: &str) -> Option<Self> {
        let spelling = spelling.to_ascii_lowercase();
        if let Some(element) = Self::element_name(&spelling) {
            return Self::from_name(element).filter(|element| *element == element.unbounded())?.array();
        }
        let (name, arguments) = match spelling.split_once('(') {
            Some((name, rest)) => (name, rest.trim_end().strip_suffix(')')?.split(',').collect()),
            None => (spelling.as_str(), Vec::new()),
        };
        let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
        let arguments: Vec<i32> = arguments.iter().map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
        Some(match (name.as_str(), &arguments[..]) {
            ("bool" | "boolean", []) => Self::Bool,
            ("int2" | "smallint", []) => Self::Int2,
            ("int4" | "int" | "integer", []) => Self::Int4,
            ("int8" | "bigint", []) => Self::Int8,
            ("float4" | "real", []) | ("float", [1..=24]) => Self::Float4,
            ("float8" | "double precision" | "float", []) | ("float", [25..=53]) => Self::Float8,
            ("numeric" | "decimal" | "dec", arguments) => match *arguments {
                [] => Self::NUMERIC,
                [precision @ 1..=1000] => Self::decimal(precision as u16, 0),
                [precision @ 1..=1000, scale @ -1000..=1000] => Self::decimal(precision as u16, scale as i16),
                _ => return None,
            },
            ("text", []) => Self::Text,
            ("name", []) => Self::Name,
            ("varchar" | "character varying", []) => Self::Varchar(None),
            ("varchar" | "character varying", &[length @ 1..=10_485_760]) => Self::Varchar(Some(length as u32)),
            ("bpchar", []) => Self::Char(None),
            ("char" | "character", []) => Self::Char(Some(1)),
            ("char" | "character" | "bpchar", &[length @ 1..=10_485_760]) => Self::Char(Some(length as u32)),
            ("bytea", []) => Self::Bytea,
            ("uuid", []) => Self::Uuid,
            ("date", []) => Self::Date,
            ("time" | "time without time zone", []) => Self::Time,
            ("timestamp" | "timestamp without time zone", []) => Self::Timestamp,
            ("timestamptz" | "timestamp with time zone", []) => Self::TimestampTz,
            ("interval", []) => Self::Interval,
            ("json", []) => Self::JSON,
            ("jsonb", []) => Self::JSONB,
            ("xml", []) => Self::XML,
            ("\"char\"", []) => Self::LETTER,
            ("oid", []) => Self::OID,
            ("inet", []) => Self::INET,
            ("cidr", []) => Self::CIDR,
            _ => return None,
        })
    }

    /// For `int2vector` and `oidvector`, the type of array that they convert to.
    pub fn vector_as_array(self) -> Option<Self> {
        match self {
            Self::INT2_VECTOR => Self::Int2.array(),
            Self::OID_VECTOR => Self::OID.array(),
            _ => None,
        }
    }

    /// The `int` of `int[]` or `int[3][3]`.
    pub fn element_name(spelling: &str) -> Option<&str> {
        spelling.split_once('[').map(|(element, _)| element)
    }

    pub fn oid(self) -> u32 {
        let known = match self {
            Self::Bool => Known::BOOL,
            Self::Int2 => Known::INT2,
            Self::Int4 => Known::INT4,
            Self::Int8 => Known::INT8,
            Self::Float4 => Known::FLOAT4,
            Self::Float8 => Known::FLOAT8,
            Self::Numeric(_) => Known::NUMERIC,
            Self::Text => Known::TEXT,
            Self::Name => Known::NAME,
            Self::Varchar(_) => Known::VARCHAR,
            Self::Char(_) => Known::BPCHAR,
            Self::Bytea => Known::BYTEA,
            Self::Uuid => Known::UUID,
            Self::Date => Known::DATE,
            Self::Time => Known::TIME,
            Self::Timestamp => Known::TIMESTAMP,
            Self::TimestampTz => Known::TIMESTAMPTZ,
            Self::Interval => Known::INTERVAL,
            Self::Enum => return Self::USER_DEFINED.oid(),
            Self::Alias(alias) => return alias as u32,
            Self::Opaque(oid) => return oid,
        };
        known.oid()
    }

    /// Its name in `pg_type`, such as `int4`, unless the source's users defined it.
    pub fn internal_name(self) -> Option<String> {
        Known::from_oid(self.oid()).map(|known| known.name().to_owned())
    }

    pub fn modifier(self) -> i32 {
        match self {
            Self::Numeric(Some(Digits { precision, scale })) => {
                ((i32::from(precision) << 16) | (i32::from(scale) & 0x7ff)) + MODIFIER_BIAS
            }
            Self::Varchar(Some(length)) | Self::Char(Some(length)) => length as i32 + MODIFIER_BIAS,
            _ => -1,
        }
    }

    /// The length of its binary form, or -1 if that varies.
    pub fn size(self) -> i16 {
        match self {
            Self::Bool => 1,
            Self::Int2 => 2,
            Self::Int4 | Self::Float4 | Self::Date => 4,
            Self::Int8 | Self::Float8 | Self::Time | Self::Timestamp | Self::TimestampTz => 8,
            Self::Uuid | Self::Interval => 16,
            _ => -1,
        }
    }

    /// The same type without a length or precision.
    pub fn unbounded(self) -> Self {
        match self {
            Self::Numeric(_) => Self::NUMERIC,
            Self::Varchar(_) => Self::Varchar(None),
            Self::Char(_) => Self::Char(None),
            other => other,
        }
    }

    /// The scale of a numeric that Arrow's decimal can hold. Other numerics are text: each value has its own scale.
    pub fn decimal_scale(self) -> Option<u32> {
        let Self::Numeric(Some(Digits { precision, scale })) = self else { return None };
        (precision <= DECIMAL_DIGITS && (0..=precision as i16).contains(&scale)).then_some(scale as u32)
    }

    /// About where a finite number is on the line, or a date or a timestamp in days from 1970.
    pub fn magnitude(self, value: &Value) -> Option<f64> {
        let magnitude = match (value, self) {
            (Value::Int(moment), Self::Date | Self::Timestamp | Self::TimestampTz) => {
                let per_day = if self == Self::Date { 1 } else { datetime::DAY };
                datetime::is_finite(*moment, self).then(|| *moment as f64 / per_day as f64)?
            }
            (Value::Int(number), _) if self.is_integer() => *number as f64,
            (Value::Float(number), _) => *number,
            (Value::Decimal(digits), _) if *digits != DECIMAL_NAN => {
                *digits as f64 / 10_f64.powi(self.decimal_scale()? as i32)
            }
            (Value::Text(text), Self::Numeric(_)) => text.parse().ok()?,
            _ => return None,
        };
        (magnitude as f32).is_finite().then_some(magnitude)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8)
    }

    pub fn is_string(self) -> bool {
        matches!(self, Self::Text | Self::Name | Self::Varchar(_) | Self::Char(_))
    }

    /// Whether its values are fetched and held in their text form.
    pub fn travels_as_text(self) -> bool {
        matches!(self, Self::Enum | Self::Alias(_) | Self::Opaque(_))
    }

    /// Whether the gateway can make its values from text. Those of other types only pass through.
    pub fn is_readable(self) -> bool {
        matches!(self, Self::JSON | Self::JSONB | Self::XML | Self::OID | Self::LETTER | Self::INET | Self::CIDR)
            || !matches!(self, Self::Opaque(_))
            || self.element().is_some_and(Self::is_readable)
    }

    /// Whether the order of its values depends on their column's [`crate::Collation`].
    pub fn is_collatable(self) -> bool {
        self == Self::Enum || self.element().unwrap_or(self).is_string() || self.holds_jsonb()
    }

    /// The strings in such a value sort in the collation of its database, whatever they were made from.
    pub fn holds_jsonb(self) -> bool {
        self.element().unwrap_or(self) == Self::JSONB
    }

    pub fn arrow(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int2 => DataType::Int16,
            Self::Int4 => DataType::Int32,
            Self::Int8 => DataType::Int64,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Numeric(_) => match self.decimal_scale() {
                Some(scale) => DataType::Decimal128(DECIMAL_DIGITS as u8, scale as i8),
                None => DataType::Utf8,
            },
            Self::Text | Self::Name | Self::Varchar(_) | Self::Char(_) => DataType::Utf8,
            Self::Enum | Self::Alias(_) | Self::Opaque(_) => DataType::Utf8,
            Self::Bytea | Self::Uuid => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }

    /// An integer as a value of this integer type.
    pub fn integer(self, number: i128) -> Result<Value<'static>> {
        let fits = match self {
            Self::Int2 => i16::try_from(number).is_ok(),
            Self::Int4 => i32::try_from(number).is_ok(),
            _ => i64::try_from(number).is_ok(),
        };
        if fits { Ok(Value::Int(number as i64)) } else { Err(self.out_of_range()) }
    }

    pub fn out_of_range(self) -> Error {
        let state = match self {
            Self::Date | Self::Time | Self::Timestamp | Self::TimestampTz | Self::Interval => {
                SqlState::DATETIME_OVERFLOW
            }
            _ => SqlState::OUT_OF_RANGE,
        };
        Error::new(state, format!("{self} out of range"))
    }

    /// The fault of pairing this type with a value of another.
    pub fn mismatch(self) -> Error {
        Error::internal(format!("a value is not of type {self}"))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool => f.write_str("boolean"),
            Self::Int2 => f.write_str("smallint"),
            Self::Int4 => f.write_str("integer"),
            Self::Int8 => f.write_str("bigint"),
            Self::Float4 => f.write_str("real"),
            Self::Float8 => f.write_str("double precision"),
            Self::Numeric(Some(Digits { precision, scale })) => write!(f, "numeric({precision},{scale})"),
            Self::Varchar(None) => f.write_str("character varying"),
            Self::Varchar(Some(length)) => write!(f, "character varying({length})"),
            Self::Char(Some(length)) => write!(f, "character({length})"),
            Self::Time => f.write_str("time without time zone"),
            Self::Timestamp => f.write_str("timestamp without time zone"),
            Self::TimestampTz => f.write_str("timestamp with time zone"),
            Self::Enum => f.write_str("enum"),
            Self::LETTER => f.write_str("\"char\""),
            _ => match self.element() {
                Some(element) => write!(f, "{element}[]"),
                None => f.write_str(self.internal_name().as_deref().unwrap_or("user-defined")),
            },
        }
    }
}
