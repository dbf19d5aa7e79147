//! PostgreSQL's binary form of each type, as in COPY and on the wire.

use std::fmt::Write;

use bytes::{Buf, BufMut, BytesMut};
use postgres_types::Type as Known;

use super::datetime::{self, DAY};
use super::{Alias, Array, DECIMAL_NAN, Interval, Network, Numeric, Type, Value, Xml, Zone};
use crate::{Error, Result, SqlState};

/// The binary form counts from 2000, not 1970.
const EPOCH_DAYS: i64 = 10_957;

const JSONB_VERSION: u8 = 1;

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const SPECIALS: [(u16, &str); 3] = [(0xC000, "NaN"), (0xD000, "Infinity"), (0xF000, "-Infinity")];

impl Type {
    pub fn from_binary(self, mut bytes: &[u8]) -> Result<Value<'_>> {
        if self.size() >= 0 && bytes.len() != self.size() as usize {
            return Err(self.malformed());
        }
        Ok(match self {
            Self::Bool => Value::Bool(bytes[0] != 0),
            Self::Int2 | Self::Int4 | Self::Int8 => Value::Int(bytes.get_int(bytes.len())),
            Self::Time => {
                Value::Int(Some(bytes.get_i64()).filter(|t| (0..=DAY).contains(t)).ok_or_else(|| self.malformed())?)
            }
            Self::Float4 => Value::Float(bytes.get_f32().into()),
            Self::Float8 => Value::Float(bytes.get_f64()),
            Self::Numeric(_) => Groups::read(bytes).ok_or_else(|| self.malformed())?.to_value(self)?,
            Self::Text | Self::Name | Self::Varchar(_) | Self::Char(_) | Self::Enum => {
                Value::Text(Self::utf8(bytes)?.into())
            }
            Self::Bytea | Self::Uuid => Value::Bytes(bytes.into()),
            Self::Date | Self::Timestamp | Self::TimestampTz => match bytes.get_int(bytes.len()) {
                moment if datetime::is_finite(moment, self) => {
                    Value::Int(datetime::in_range(i128::from(moment) + i128::from(self.epoch()), self)?)
                }
                infinite => Value::Int(infinite),
            },
            Self::Interval => {
                Value::Interval(Interval { micros: bytes.get_i64(), days: bytes.get_i32(), months: bytes.get_i32() })
            }
            Self::JSON => self.parse(Self::utf8(bytes)?, &Zone::utc())?,
            Self::JSONB => {
                let text = bytes.strip_prefix(&[JSONB_VERSION]).ok_or_else(|| self.malformed())?;
                self.parse(Self::utf8(text)?, &Zone::utc())?
            }
            Self::XML => Xml::from_binary(bytes)?,
            Self::OID => {
                Value::Text(u32::from_be_bytes(bytes.try_into().map_err(|_| self.malformed())?).to_string().into())
            }
            Self::INET | Self::CIDR => {
                Value::Text(Network::from_binary(bytes).ok_or_else(|| self.malformed())?.checked_text(self)?.into())
            }
            Self::LETTER => match bytes {
                [0] => Value::Text("".into()),
                [1..0x80] => Value::Text(Self::utf8(bytes)?.into()),
                [byte] => Value::Text(format!("\\{byte:03o}").into()),
                _ => return Err(self.malformed()),
            },
            Self::Alias(_) | Self::Opaque(_) => {
                Array::from_binary(bytes, self.element().ok_or_else(|| self.text_only())?)?.to_value()
            }
        })
    }

    /// Whether [`Self::write_binary`] knows it. A type of the source's users is presented to clients as text.
    pub fn has_binary_form(self) -> bool {
        self.is_readable()
            || self.vector_as_array().is_some()
            || Known::from_oid(self.oid()).is_none_or(|known| matches!(known, Known::XID | Known::VOID))
    }

    /// Writes nothing for NULL.
    pub fn write_binary(self, value: &Value, out: &mut BytesMut) -> Result<()> {
        match (value, self) {
            (Value::Null, _) => {}
            (Value::Bool(value), _) => out.put_u8((*value).into()),
            (Value::Int(number), _) => {
                let shift = if datetime::is_finite(*number, self) { self.epoch() } else { 0 };
                out.put_int(number - shift, self.size() as usize);
            }
            (Value::Float(number), Self::Float4) => out.put_f32(*number as f32),
            (Value::Float(number), _) => out.put_f64(*number),
            (Value::Text(text), Self::Numeric(_)) => write_numeric(text, out),
            (Value::Decimal(_), _) => write_numeric(&self.to_text(value, &Zone::utc())?, out),
            (Value::Text(text), Self::JSONB) => {
                out.put_u8(JSONB_VERSION);
                out.put_slice(text.as_bytes());
            }
            (Value::Text(text), Self::OID | Self::XID) => out.put_u32(text.parse().map_err(Error::internal)?),
            (Value::Text(held), Self::Alias(_)) => out.put_u32(Alias::parts(held)?.0),
            (Value::Text(text), Self::LETTER) => {
                let escaped = text.strip_prefix('\\').and_then(|digits| u8::from_str_radix(digits, 8).ok());
                out.put_u8(escaped.or(text.bytes().next()).unwrap_or(0));
            }
            (Value::Text(text), _) if let Some(element) = self.vector_as_array().and_then(Self::element) => {
                Array::of_vector(text).write_binary(element, out)?
            }
            (Value::Text(text), Self::INET | Self::CIDR) => Network::parse(text)?.write_binary(self, out),
            (Value::Text(text), _) if let Some(element) = self.element() => {
                Array::parse(text)?.write_binary(element, out)?
            }
            (Value::Text(_), _) if !self.has_binary_form() => return Err(self.text_only()),
            (Value::Text(text), _) => out.put_slice(text.as_bytes()),
            (Value::Bytes(bytes), _) => out.put_slice(bytes),
            (Value::Interval(interval), _) => {
                out.put_i64(interval.micros);
                out.put_i32(interval.days);
                out.put_i32(interval.months);
            }
        }
        Ok(())
    }

    fn epoch(self) -> i64 {
        match self {
            Self::Date => EPOCH_DAYS,
            Self::Timestamp | Self::TimestampTz => EPOCH_DAYS * DAY,
            _ => 0,
        }
    }

    fn malformed(self) -> Error {
        Error::new(SqlState::INVALID_BINARY, format!("incorrect binary data format for type {self}"))
    }

    fn text_only(self) -> Error {
        Error::unsupported(format!("the binary format of type {self} in a statement that the gateway evaluates"))
            .with_hint("Use the text format, or cast the value to text.")
    }
}

/// A numeric in binary form: groups of four decimal digits, the first of which counts 10000^`weight`.
struct Groups<'a> {
    weight: i32,
    sign: u16,
    scale: u16,
    groups: &'a [[u8; 2]],
}

impl<'a> Groups<'a> {
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let ([count, weight, sign, scale, groups @ ..], []) = bytes.as_chunks::<2>() else { return None };
        let valid = groups.len() == usize::from(u16::from_be_bytes(*count))
            && groups.iter().all(|group| u16::from_be_bytes(*group) < 10_000);
        let (sign, scale) = (u16::from_be_bytes(*sign), u16::from_be_bytes(*scale));
        valid.then_some(Self { weight: i16::from_be_bytes(*weight).into(), sign, scale, groups })
    }

    /// The group that counts 10000^`power`.
    fn at(&self, power: i32) -> u16 {
        let group = usize::try_from(self.weight - power).ok().and_then(|index| self.groups.get(index));
        group.map_or(0, |group| u16::from_be_bytes(*group))
    }

    fn to_value(&self, ty: Type) -> Result<Value<'static>> {
        if let Some(decimal) = ty.decimal_scale().and_then(|scale| self.to_decimal(scale)) {
            return Ok(Value::Decimal(decimal));
        }
        let text = self.to_text().ok_or_else(|| ty.malformed())?;
        if ty.decimal_scale().is_some() { Numeric::parse(&text)?.to_value(ty) } else { Ok(Value::Text(text.into())) }
    }

    /// The usual case, without allocation: a finite number that has the column's scale.
    fn to_decimal(&self, scale: u32) -> Option<i128> {
        if u32::from(self.scale) != scale || !matches!(self.sign, POSITIVE | NEGATIVE) {
            return None;
        }
        let fraction_groups = scale.div_ceil(4);
        let mut number = 0_i128;
        for power in (-(fraction_groups as i32)..=self.weight).rev() {
            number = number.checked_mul(10_000)?.checked_add(self.at(power).into())?;
        }
        // Dividing 128 bits takes many times as long.
        let unit = 10_i64.pow(fraction_groups * 4 - scale);
        number = i64::try_from(number).map_or_else(|_| number / i128::from(unit), |small| (small / unit).into());
        Some(if self.sign == NEGATIVE { -number } else { number }).filter(|number| *number != DECIMAL_NAN)
    }

    fn to_text(&self) -> Option<String> {
        let mut text = match self.sign {
            POSITIVE => String::new(),
            NEGATIVE => "-".to_owned(),
            sign => return SPECIALS.iter().find(|special| special.0 == sign).map(|special| special.1.to_owned()),
        };
        write!(text, "{}", self.at(self.weight.max(0))).ok()?;
        (0..self.weight).rev().try_for_each(|power| write!(text, "{:04}", self.at(power))).ok()?;
        if self.scale > 0 {
            text.push('.');
            let end = text.len() + usize::from(self.scale);
            (1..=i32::from(self.scale.div_ceil(4))).try_for_each(|n| write!(text, "{:04}", self.at(-n))).ok()?;
            text.truncate(end);
        }
        Some(text)
    }
}

fn write_numeric(text: &str, out: &mut BytesMut) {
    if let Some((sign, _)) = SPECIALS.iter().find(|special| special.1 == text) {
        // PostgreSQL sends this scale with an infinity.
        return [0, 0, *sign, if text == "NaN" { 0 } else { 32 }].into_iter().for_each(|word| out.put_u16(word));
    }
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let group = |digits: &[u8]| digits.iter().fold(0, |group, digit| group * 10 + u16::from(digit & 15));
    let whole_groups = whole.as_bytes().rchunks(4).rev().map(group);
    let fraction_groups =
        fraction.as_bytes().chunks(4).map(|digits| group(digits) * 10_u16.pow(4 - digits.len() as u32));
    let groups: Vec<u16> = whole_groups.chain(fraction_groups).collect();
    let (start, end) = match (groups.iter().position(|g| *g != 0), groups.iter().rposition(|g| *g != 0)) {
        (Some(first), Some(last)) => (first, last + 1),
        _ => (0, 0),
    };
    out.put_u16((end - start) as u16);
    out.put_i16(if start == end { 0 } else { (whole.len().div_ceil(4) as i32 - 1 - start as i32) as i16 });
    out.put_u16(if text.starts_with('-') { NEGATIVE } else { POSITIVE });
    out.put_u16(fraction.len() as u16);
    groups[start..end].iter().for_each(|group| out.put_u16(*group));
}
