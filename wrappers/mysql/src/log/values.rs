//! A value in the log becomes the text that a query would get from the source, and is then read as a query's is.
//!
//! The driver's own reading has no year 0, no time after 2038, and no time below zero.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use fedgate_api::Column;
use fedgate_api::types::datetime::SECOND;
use fedgate_api::types::{Type, Value, Zone};
use mysql_common::binlog::decimal::{Decimal, decimal_bin_size};
use mysql_common::binlog::time::MysqlTime;
use mysql_common::io::ParseBuf;

use super::charsets::Charset;
use crate::read::Reading;
use crate::types::Declared;

/// Of the types.
pub mod code {
    pub const TINYINT: u8 = 1;
    pub const SMALLINT: u8 = 2;
    pub const INT: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const BIGINT: u8 = 8;
    pub const MEDIUMINT: u8 = 9;
    pub const DATE: u8 = 10;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const TIMESTAMP: u8 = 17;
    pub const DATETIME: u8 = 18;
    pub const TIME: u8 = 19;
    pub const VECTOR: u8 = 242;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const BLOB: u8 = 252;
    pub const CHAR: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

/// `None` for a type that cannot be read. MariaDB marks its compressed columns and its old times with a comment.
pub fn code_of(declared: Declared) -> Option<u8> {
    Some(match declared.name() {
        "enum" => code::ENUM,
        "set" => code::SET,
        _ if declared.0.contains("/*") => return None,
        "tinyint" => code::TINYINT,
        "smallint" => code::SMALLINT,
        "mediumint" => code::MEDIUMINT,
        "int" => code::INT,
        "bigint" => code::BIGINT,
        "float" => code::FLOAT,
        "double" => code::DOUBLE,
        "decimal" => code::DECIMAL,
        "bit" => code::BIT,
        "year" if declared.number(0) != Some(2) => code::YEAR,
        "date" => code::DATE,
        "time" => code::TIME,
        "datetime" => code::DATETIME,
        "timestamp" => code::TIMESTAMP,
        "varchar" | "varbinary" => code::VARCHAR,
        "char" | "binary" | "uuid" | "inet4" | "inet6" => code::CHAR,
        "json" => code::JSON,
        "vector" => code::VECTOR,
        name if name.ends_with("text") || name.ends_with("blob") => code::BLOB,
        name if ["geom", "point", "linestring", "polygon"].iter().any(|own| name.contains(own)) => code::GEOMETRY,
        _ => return None,
    })
}

/// A column as the log describes it.
pub struct Logged {
    pub code: u8,
    details: [u8; 2],
    size: Size,
    pub charset: Option<Charset>,
    pub labels: Vec<Vec<u8>>,
}

enum Size {
    Fixed(usize),
    /// After a length of so many bytes.
    Counted(usize),
}

impl Logged {
    pub fn new(code: u8, all_details: &mut ParseBuf) -> Option<Self> {
        use code::*;
        let details = match code {
            TINYINT | SMALLINT | MEDIUMINT | INT | BIGINT | DATE | YEAR => [0, 0],
            VARCHAR | BIT | DECIMAL | CHAR => all_details.checked_eat_u16_le()?.to_le_bytes(),
            _ => [all_details.checked_eat_u8()?, 0],
        };
        // A string's first detail is its real type, with two more bits of its length inverted in it.
        let (code, [first, second]) = (if code == CHAR { details[0] | 0x30 } else { code }, details.map(usize::from));
        let size = match code {
            TINYINT | YEAR => Size::Fixed(1),
            SMALLINT => Size::Fixed(2),
            MEDIUMINT | DATE => Size::Fixed(3),
            INT | FLOAT => Size::Fixed(4),
            BIGINT | DOUBLE => Size::Fixed(8),
            TIME => Size::Fixed(3 + first.div_ceil(2)),
            TIMESTAMP => Size::Fixed(4 + first.div_ceil(2)),
            DATETIME => Size::Fixed(5 + first.div_ceil(2)),
            BIT => Size::Fixed(second + first.div_ceil(8)),
            DECIMAL if second <= first => Size::Fixed(decimal_bin_size(first, second)),
            ENUM | SET => Size::Fixed(second),
            VARCHAR => Size::Counted(if second == 0 { 1 } else { 2 }),
            CHAR => Size::Counted(if first & 0x30 == 0x30 { 1 } else { 2 }),
            BLOB | JSON | GEOMETRY | VECTOR => Size::Counted(first),
            _ => return None,
        };
        Some(Self { code, details, size, charset: None, labels: Vec::new() })
    }

    /// MariaDB logs a vector as a string.
    pub fn holds(&self, declared: Declared) -> bool {
        code_of(declared).is_some_and(|own| own == self.code || (own, self.code) == (code::VECTOR, code::VARCHAR))
    }

    /// The bytes of the next value.
    pub fn take<'a>(&self, row: &mut ParseBuf<'a>) -> Option<&'a [u8]> {
        let size = match self.size {
            Size::Fixed(size) => size,
            Size::Counted(size) => little(row.checked_eat(size)?) as usize,
        };
        row.checked_eat(size)
    }

    /// In PostgreSQL's form. `None` if it does not fit.
    pub fn text(&self, bytes: &[u8], column: &Column, reading: &Reading) -> Option<Option<String>> {
        let declared = Declared(&column.declared);
        let padded = |size: usize| Some([bytes, &vec![0; size.checked_sub(bytes.len())?]].concat());
        let shown: Cow<[u8]> = match declared.name() {
            "binary" => padded(self.details[1].into())?.into(),
            "uuid" => padded(16)?.into(),
            "inet4" => Ipv4Addr::from_bits(big(&padded(4)?) as u32).to_string().into_bytes().into(),
            "inet6" => inet6(padded(16)?.try_into().ok()?).into_bytes().into(),
            _ if column.ty == Type::Bytea => bytes.into(),
            _ => match self.shown(bytes, declared)? {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            },
        };
        reading.text(&shown, column).ok()
    }

    fn shown<'a>(&self, bytes: &'a [u8], declared: Declared) -> Option<Cow<'a, str>> {
        use code::*;
        let label = |label: &Vec<u8>| Some(self.charset.as_ref()?.decode(label)?.into_owned());
        let (number, spare) = (|| little(bytes), || 64 - 8 * bytes.len());
        Some(Cow::Owned(match self.code {
            VARCHAR | CHAR | BLOB => return self.charset.as_ref()?.decode(bytes),
            TINYINT | SMALLINT | MEDIUMINT | INT | BIGINT if declared.is_unsigned() => number().to_string(),
            TINYINT | SMALLINT | MEDIUMINT | INT | BIGINT => {
                ((number() << spare()).cast_signed() >> spare()).to_string()
            }
            FLOAT => format!("{:e}", f64::from(f32::from_bits(number() as u32))),
            DOUBLE => format!("{:e}", f64::from_bits(number())),
            DECIMAL => {
                Decimal::read_bin(bytes, self.details[0].into(), self.details[1].into(), false).ok()?.to_string()
            }
            BIT => big(bytes).to_string(),
            YEAR => (if number() == 0 { 0 } else { 1900 + number() }).to_string(),
            DATE => format!("{:04}-{:02}-{:02}", number() >> 9, number() >> 5 & 15, number() & 31),
            TIME => format!("{:.6}", MysqlTime::from_int64_time_packed(packed(bytes, 3)?)),
            DATETIME => format!("{:.6}", MysqlTime::from_int64_datetime_packed(packed(bytes, 5)?)),
            TIMESTAMP if big(bytes) == 0 => "0000-00-00 00:00:00".to_owned(),
            TIMESTAMP => {
                let micros = big(&bytes[..4]).cast_signed() * SECOND + micros(&bytes[4..]);
                Type::Timestamp.to_text(&Value::Int(micros), &Zone::utc()).ok()?
            }
            // That is what a lax source makes of a label that the type lacks.
            ENUM if number() == 0 => String::new(),
            ENUM => label(self.labels.get(number() as usize - 1)?)?,
            SET => {
                let members = self.labels.iter().zip(0..64).filter(|(_, bit)| number() >> bit & 1 == 1);
                // The source puts a comma only after some text.
                let members = members.skip_while(|(own, _)| own.is_empty());
                members.map(|(own, _)| label(own)).collect::<Option<Vec<_>>>()?.join(",")
            }
            JSON => super::json::text(bytes)?,
            _ => return None,
        }))
    }
}

fn big(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

fn little(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Each byte has two digits.
fn micros(fraction: &[u8]) -> i64 {
    big(fraction).cast_signed() * 100_i64.pow(3_u32.saturating_sub(fraction.len() as u32))
}

/// For so many bytes of whole seconds, whose first bit is set unless they are below zero, which no time of day is.
fn packed(bytes: &[u8], whole: usize) -> Option<i64> {
    Some(big(&bytes[..whole]).checked_sub(1 << (8 * whole - 1))?.cast_signed() << 24 | micros(&bytes[whole..]))
}

/// Unlike Rust, MariaDB also shortens a single group of zeros, and has dots in any address that starts with six.
fn inet6(bytes: [u8; 16]) -> String {
    let (address, groups) = (Ipv6Addr::from(bytes), Ipv6Addr::from(bytes).segments());
    let zeros = |start: usize| groups[start..].iter().take_while(|group| **group == 0).count();
    let start = (0..8).rev().max_by_key(|start| zeros(*start)).unwrap_or(0);
    let shown = |groups: &[u16]| Vec::from_iter(groups.iter().map(|group| format!("{group:x}"))).join(":");
    match (start, zeros(start), address.to_ipv4()) {
        (0, 6, Some(old)) => format!("::{old}"),
        (_, 1, _) => format!("{}::{}", shown(&groups[..start]), shown(&groups[start + 1..])),
        _ => address.to_string(),
    }
}
