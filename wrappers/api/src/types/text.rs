//! PostgreSQL's text form of each type.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::num::IntErrorKind;

use bigdecimal::BigDecimal;

use super::{Alias, Array, DECIMAL_NAN, Element, Interval, Json, Network, Numeric, Type, Value, Zone, datetime};
use super::{NAME_BYTES, Xml, XmlShape};
use crate::{Error, Result, SqlState};

impl Type {
    /// Reads text as PostgreSQL does when it stores it in a column of this type.
    pub fn parse<'a>(self, text: &'a str, zone: &Zone) -> Result<Value<'a>> {
        let trimmed = text.trim_ascii();
        let too_large =
            || Error::new(SqlState::OUT_OF_RANGE, format!("value \"{text}\" is out of range for type {self}"));
        Ok(match self {
            Self::Bool => Value::Bool(parse_bool(trimmed).ok_or_else(|| self.invalid(text))?),
            Self::Int2 | Self::Int4 | Self::Int8 => match trimmed.parse() {
                Ok(number) => self.integer(number).map_err(|_| too_large())?,
                Err(error) if matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => {
                    return Err(too_large());
                }
                Err(_) => return Err(self.invalid(text)),
            },
            Self::Float4 | Self::Float8 => {
                let number = if self == Self::Float4 { trimmed.parse::<f32>().map(f64::from) } else { trimmed.parse() };
                let number = number.map_err(|_| self.invalid(text))?;
                let mut mantissa = trimmed.bytes().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
                if (number == 0.0 || number.is_infinite()) && mantissa.any(|byte| matches!(byte, b'1'..=b'9')) {
                    return Err(too_large());
                }
                Value::Float(number)
            }
            Self::Numeric(_) => Numeric::parse(text)?.to_value(self)?,
            Self::Text | Self::Name | Self::Varchar(_) | Self::Char(_) | Self::Enum => {
                Value::Text(self.fit(text, false)?)
            }
            Self::JSON => Json::validate(text).map(|()| Value::Text(text.into()))?,
            Self::JSONB => Value::Text(Json::validate(text).and_then(|()| Json::normalize(text))?.into()),
            Self::XML => Xml::of(text).check(XmlShape::Content).map(|()| Value::Text(text.into()))?,
            Self::INET | Self::CIDR => Value::Text(Network::parse(text)?.checked_text(self)?.into()),
            // A negative number stands for the OID with the same bits.
            Self::OID => match Self::Int8.parse(text, zone)? {
                Value::Int(number @ -0x8000_0000..=0xffff_ffff) => Value::Text((number as u32).to_string().into()),
                _ => return Err(too_large()),
            },
            Self::LETTER if text.is_ascii() && !text.starts_with('\\') => Value::Text(text[..text.len().min(1)].into()),
            Self::Alias(_) | Self::Opaque(_) => {
                let element = self.element().ok_or_else(|| Error::unsupported(format!("reading text as {self}")))?;
                let read =
                    |text: &Element| element.to_element(&element.parse(text.as_deref().unwrap_or(""), zone)?, zone);
                Array::parse(text)?.map(read)?.to_value()
            }
            Self::Bytea => Value::Bytes(parse_bytea(text).ok_or_else(|| self.invalid(text))?.into()),
            Self::Uuid => {
                let uuid = uuid::Uuid::try_parse(text).map_err(|_| self.invalid(text))?;
                Value::Bytes(uuid.as_bytes().to_vec().into())
            }
            Self::Date | Self::Time | Self::Timestamp | Self::TimestampTz => {
                Value::Int(datetime::parse(text, self, zone)?)
            }
            Self::Interval => Value::Interval(Interval::parse(text)?),
        })
    }

    /// Pads or shortens a string to this type's length. Unless `truncate` is set, only spaces may be cut.
    pub fn fit(self, text: &str, truncate: bool) -> Result<Cow<'_, str>> {
        if self == Self::Name {
            return Ok(text[..text.floor_char_boundary(NAME_BYTES)].into());
        }
        let (Self::Varchar(Some(length)) | Self::Char(Some(length))) = self else { return Ok(text.into()) };
        match text.char_indices().nth(length as usize) {
            Some((end, _)) if truncate || text[end..].bytes().all(|byte| byte == b' ') => Ok(text[..end].into()),
            Some(_) => Err(Error::new(SqlState::STRING_TOO_LONG, format!("value too long for type {self}"))),
            None if matches!(self, Self::Char(_)) => {
                Ok((text.to_owned() + &" ".repeat(length as usize - text.chars().count())).into())
            }
            None => Ok(text.into()),
        }
    }

    /// Bytes as a string that PostgreSQL could hold.
    pub fn utf8(bytes: &[u8]) -> Result<&str> {
        let text = std::str::from_utf8(bytes).ok().filter(|_| !bytes.contains(&0));
        text.ok_or_else(|| Error::new(SqlState::INVALID_CHARACTER, "invalid byte sequence for encoding \"UTF8\""))
    }

    pub(super) fn invalid(self, text: &str) -> Error {
        Error::new(SqlState::INVALID_TEXT, format!("invalid input syntax for type {self}: \"{text}\""))
    }

    /// Writes nothing for NULL.
    pub fn write_text(self, value: &Value, zone: &Zone, out: &mut impl Write) -> Result<()> {
        match (value, self) {
            (Value::Null, _) => Ok(()),
            (Value::Bool(value), _) => out.write_char(if *value { 't' } else { 'f' }),
            (Value::Int(number), Self::Int2 | Self::Int4 | Self::Int8) => {
                out.write_str(itoa::Buffer::new().format(*number))
            }
            (Value::Int(moment), _) => datetime::write(*moment, self, zone, out),
            (Value::Float(number), _) => write_float(*number, self == Self::Float4, out),
            (Value::Decimal(number), _) => write_decimal(*number, self.decimal_scale().unwrap_or(0), out),
            (Value::Text(held), Self::Alias(_)) => out.write_str(Alias::parts(held)?.1),
            (Value::Text(text), _) => out.write_str(text),
            (Value::Bytes(bytes), Self::Uuid) => {
                write!(out, "{}", uuid::Uuid::from_slice(bytes).map_err(|_| self.mismatch())?)
            }
            (Value::Bytes(bytes), _) => write!(out, "\\x{}", hex::encode(bytes)),
            (Value::Interval(interval), _) => write!(out, "{interval}"),
        }
        .map_err(Error::internal)
    }

    pub fn to_text(self, value: &Value, zone: &Zone) -> Result<String> {
        let mut text = String::new();
        self.write_text(value, zone, &mut text)?;
        Ok(text)
    }
}

fn parse_bool(text: &str) -> Option<bool> {
    let word = text.to_ascii_lowercase();
    let abbreviates = |full: &str| !word.is_empty() && full.starts_with(&word);
    if abbreviates("true") || abbreviates("yes") || matches!(word.as_str(), "on" | "1") {
        Some(true)
    } else {
        (abbreviates("false") || abbreviates("no") || matches!(word.as_str(), "of" | "off" | "0")).then_some(false)
    }
}

fn parse_bytea(text: &str) -> Option<Vec<u8>> {
    if let Some(digits) = text.strip_prefix("\\x") {
        return hex::decode(digits.split_ascii_whitespace().collect::<String>()).ok();
    }
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (byte, tail) = match rest {
            [] => return Some(bytes),
            [b'\\', b'\\', tail @ ..] => (b'\\', tail),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, tail)
            }
            [b'\\', ..] => return None,
            [byte, tail @ ..] => (*byte, tail),
        };
        bytes.push(byte);
        rest = tail;
    }
}

/// The shortest digits that are nearer to the float than to any other, with an exponent if it is large or small.
fn write_float(number: f64, single: bool, out: &mut impl Write) -> fmt::Result {
    if !number.is_finite() {
        return out.write_str(if number.is_nan() {
            "NaN"
        } else if number > 0.0 {
            "Infinity"
        } else {
            "-Infinity"
        });
    }
    let narrow = number as f32;
    let (plain_below, neighbours) = match single {
        true => (1e6, [narrow.next_down().into(), narrow.next_up().into()]),
        false => (1e15, [number.next_down(), number.next_up()]),
    };
    let plain_from = if single { 1e-4_f32.into() } else { 1e-4 };
    // Of two shortest forms that are equally near, Rust takes the upper and PostgreSQL the even one.
    let reads_back = |text: &String| if single { text.parse() == Ok(narrow) } else { text.parse() == Ok(number) };
    if number == 0.0 || (plain_from..plain_below).contains(&number.abs()) {
        if number.fract() != 0.0 && (number * 2_f64.powi(32)).fract() == 0.0 {
            let shortest = if single { narrow.to_string() } else { number.to_string() };
            let decimals = shortest.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            return out.write_str(&Some(format!("{number:.decimals$}")).filter(reads_back).unwrap_or(shortest));
        }
        return if single { write!(out, "{narrow}") } else { write!(out, "{number}") };
    }
    // Rust's shortest form may lie exactly halfway to a neighbour, as 1e23 does. PostgreSQL then prints more digits.
    let exact = |float: f64| BigDecimal::try_from(float).ok();
    let halfway = |text: &String| {
        let doubled = text.parse::<BigDecimal>().ok().map(|decimal| decimal.double());
        neighbours.iter().any(|neighbour| exact(*neighbour).zip(exact(number)).map(|(a, b)| a + b) == doubled)
    };
    let shortest = if single { format!("{narrow:e}") } else { format!("{number:e}") };
    let digits = shortest.bytes().take_while(|byte| *byte != b'e').filter(u8::is_ascii_digit).count();
    let shortest = Some(format!("{number:.*e}", digits - 1)).filter(reads_back).unwrap_or(shortest);
    let mut candidates = std::iter::once(shortest).chain((digits..).map(|decimals| format!("{number:.decimals$e}")));
    let text = candidates.find(|text| number.abs() < 1.0 || !halfway(text)).ok_or(fmt::Error)?;
    let (mantissa, exponent) = text.split_once('e').ok_or(fmt::Error)?;
    write!(out, "{mantissa}e{:+03}", exponent.parse::<i32>().map_err(|_| fmt::Error)?)
}

fn write_decimal(number: i128, scale: u32, out: &mut impl Write) -> fmt::Result {
    let (unit, magnitude, width) = (10_u128.pow(scale), number.unsigned_abs(), scale as usize);
    match number {
        DECIMAL_NAN => out.write_str("NaN"),
        _ if scale == 0 => write!(out, "{number}"),
        _ => write!(out, "{}{}.{:0width$}", if number < 0 { "-" } else { "" }, magnitude / unit, magnitude % unit),
    }
}
