//! MySQL's types, and values of PostgreSQL's as constants for them.

use fedgate_api::types::datetime::{DAY, SECOND};
use fedgate_api::types::{Numeric, Type, Value, Zone};
use fedgate_api::{Column, Error, Result, SqlState};

use crate::text::{self, Token};

/// The years 1 to 9999, in days from 1970.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

/// A column's type as the source spells it, such as `int(10) unsigned`.
#[derive(Clone, Copy)]
pub struct Declared<'a>(pub &'a str);

impl<'a> Declared<'a> {
    pub fn name(self) -> &'a str {
        self.0.split(['(', ' ']).next().unwrap_or_default()
    }

    /// A length, or a precision and a scale.
    pub fn number(self, place: usize) -> Option<u32> {
        self.0.split(['(', ')']).nth(1)?.split(',').nth(place)?.parse().ok()
    }

    pub fn is_unsigned(self) -> bool {
        !self.has_labels() && self.0.contains("unsigned")
    }

    pub fn has_labels(self) -> bool {
        matches!(self.name(), "enum" | "set")
    }

    pub fn is_dated(self) -> bool {
        matches!(self.name(), "date" | "datetime" | "timestamp")
    }

    /// The narrowest that holds all its values.
    pub fn ty(self) -> Type {
        match (self.name(), self.is_unsigned(), self.number(0)) {
            ("tinyint" | "year", ..) | ("smallint", false, _) => Type::Int2,
            ("smallint" | "mediumint", ..) | ("int", false, _) => Type::Int4,
            ("int", ..) | ("bigint", false, _) | ("bit", _, Some(2..64)) => Type::Int8,
            ("bigint", ..) | ("bit", _, Some(64)) => Type::decimal(20, 0),
            ("bit", ..) => Type::Bool,
            ("decimal", _, Some(digits)) => Type::decimal(digits as u16, self.number(1).unwrap_or(0) as i16),
            ("float", ..) => Type::Float4,
            ("double", ..) => Type::Float8,
            ("char", _, Some(length @ 1..)) => Type::Char(Some(length)),
            ("varchar", _, Some(length @ 1..)) => Type::Varchar(Some(length)),
            ("char" | "varchar" | "enum" | "set" | "inet4" | "inet6", ..) => Type::Text,
            (name, ..) if name.ends_with("text") => Type::Text,
            ("date", ..) => Type::Date,
            ("time", ..) => Type::Time,
            ("datetime", ..) => Type::Timestamp,
            ("timestamp", ..) => Type::TimestampTz,
            ("json", ..) => Type::JSON,
            ("uuid", ..) => Type::Uuid,
            // Binary strings, and geometries and vectors in their stored form.
            _ => Type::Bytea,
        }
    }

    /// Whether values of the two read and compare alike. A longer string or another label would not.
    pub fn is_like(self, other: Self) -> bool {
        self.ty() == other.ty()
            && self.name() == other.name()
            && self.is_unsigned() == other.is_unsigned()
            && (self.name() != "double" || self.number(0) == other.number(0))
    }

    fn labels(self) -> impl Iterator<Item = String> {
        text::tokens(self.0)
            .filter_map(|token| if let Token::Text(label) = token { Some(text::unquoted(label)) } else { None })
    }

    /// MySQL would take a label in another case, a number for a label and a year of two digits, and would drop digits
    /// and trailing spaces.
    fn keeps(self, text: &str) -> bool {
        match self.name() {
            "enum" => self.labels().any(|label| label == text),
            "set" => {
                let mut labels = self.labels();
                text.is_empty() || text.split(',').all(|member| labels.any(|label| label == member))
            }
            "year" => text == "0" || text.len() == 4,
            "json" => has_short_numbers(text),
            "char" => !text.ends_with(' '),
            "tinytext" => !text.ends_with(' ') || text.len() <= 0xff,
            "text" => !text.ends_with(' ') || text.len() <= 0xffff,
            _ => true,
        }
    }
}

/// The type that holds all of these values that MySQL can hold at all.
pub fn declaration(ty: Type) -> String {
    match ty {
        Type::Bool => "bit(1)".to_owned(),
        Type::Int2 | Type::Int4 | Type::Int8 | Type::Float8 | Type::Date => ty.to_string(),
        Type::Float4 => "float".to_owned(),
        Type::Numeric(Some(digits))
            if digits.precision <= 65 && (0..=30.min(digits.precision as i16)).contains(&digits.scale) =>
        {
            ty.to_string()
        }
        Type::Numeric(_) => "decimal(65,30)".to_owned(),
        // A row's strings that are not `text` may have 64 kB together.
        Type::Varchar(Some(..256)) | Type::Char(Some(..256)) => ty.to_string(),
        Type::Bytea => "longblob".to_owned(),
        Type::Time => "time(6)".to_owned(),
        Type::Timestamp | Type::TimestampTz => "datetime(6)".to_owned(),
        Type::JSON | Type::JSONB => "json".to_owned(),
        _ => "longtext".to_owned(),
    }
}

/// The same for one of so many columns of a key, which together may have 3072 bytes.
pub fn key_declaration(ty: Type, columns: usize) -> String {
    match declaration(ty).as_str() {
        _ if ty == Type::Uuid => "varchar(36)".to_owned(),
        "longtext" | "json" => format!("varchar({})", 750 / columns),
        "longblob" => format!("varbinary({})", 3000 / columns),
        other => other.to_owned(),
    }
}

/// `None` for what MySQL has no value for.
pub fn constant(value: &Value, ty: Type) -> Option<String> {
    let shown = |ty: Type| ty.to_text(value, &Zone::utc()).ok();
    Some(match (value, ty) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Bool(truth), _) => u8::from(*truth).to_string(),
        (Value::Int(number), _) if ty.is_integer() => number.to_string(),
        (Value::Float(number), _) => number.is_finite().then(|| format!("{number:e}"))?,
        (_, Type::Numeric(_)) => shown(ty).filter(|text| text.ends_with(|last: char| last.is_ascii_digit()))?,
        (Value::Int(day), Type::Date) => DAYS.contains(day).then(|| Some(format!("DATE '{}'", shown(ty)?)))??,
        (Value::Int(micros), Type::Timestamp | Type::TimestampTz) => DAYS
            .contains(&micros.div_euclid(DAY))
            .then(|| Some(format!("TIMESTAMP '{}'", shown(Type::Timestamp)?)))??,
        (Value::Bytes(bytes), Type::Bytea) => text::bytes(bytes),
        (Value::Text(text), _) => text::literal(text),
        _ => text::literal(&shown(ty)?),
    })
}

/// For a write. It fails where MySQL would store something else than the value.
pub fn stored(value: Value, column: &Column) -> Result<String> {
    let (declared, ty) = (Declared(&column.declared), column.ty);
    let value = match (value, ty) {
        // PostgreSQL rounds to the column's precision, and MariaDB would cut.
        (Value::Int(micros), Type::Time | Type::Timestamp | Type::TimestampTz) if declared.name() != "date" => {
            let unit = SECOND / 10_i64.pow(declared.number(0).unwrap_or(0).min(6));
            let is_timed = declared.is_dated() || declared.name() == "time";
            Value::Int(if is_timed {
                micros.saturating_add(unit / 2).div_euclid(unit).saturating_mul(unit)
            } else {
                micros
            })
        }
        (value, _) => value,
    };
    let shown = || ty.to_text(&value, &Zone::utc());
    let is_kept = match (&value, ty) {
        (Value::Null | Value::Bool(_), _) => true,
        (Value::Interval(interval), _) if declared.name() == "time" => interval.months == 0 && interval.days == 0,
        (Value::Bytes(bytes), _) if declared.name() == "binary" => declared.number(0) == Some(bytes.len() as u32),
        (Value::Bytes(_), _) => true,
        (Value::Text(text), Type::Char(_)) => declared.keeps(text.trim_end_matches(' ')),
        (Value::Text(text), _) if ty.is_string() && declared.ty().is_string() => declared.keeps(text),
        _ if ty != declared.ty() => survives(&value, ty, declared.ty()) && declared.keeps(&shown()?),
        _ => !matches!(declared.name(), "year" | "json") || declared.keeps(&shown()?),
    };
    let sql = match (&value, ty) {
        (Value::Bytes(bytes), Type::Uuid) if declared.ty() == Type::Bytea => Some(text::bytes(bytes)),
        _ => constant(&value, ty),
    };
    match sql.filter(|_| is_kept) {
        Some(sql) => Ok(sql),
        None => {
            let state = if declared.has_labels() || declared.ty().is_string() || ty == Type::Bytea {
                SqlState::INVALID_TEXT
            } else {
                ty.out_of_range().state
            };
            Err(Error::new(state, format!("MySQL cannot store \"{:.60}\" as {}", shown()?, column.declared)))
        }
    }
}

/// Whether a value of a local type comes back the same from the column's own.
fn survives(value: &Value, local: Type, own: Type) -> bool {
    let utc = Zone::utc();
    let convert =
        |value: &Value, from: Type, to: Type| Some(to.parse(&from.to_text(value, &utc).ok()?, &utc).ok()?.into_owned());
    convert(value, local, own).and_then(|held| convert(&held, own, local)).is_some_and(|back| match local {
        Type::Numeric(_) => Numeric::from_value(&back, local).ok() == Numeric::from_value(value, local).ok(),
        _ => back == *value,
    })
}

/// Whether each number in a JSON text is the same as a 64-bit integer or float, which is how MySQL holds it.
fn has_short_numbers(json: &str) -> bool {
    let bare: String = text::tokens(json).filter(|token| !matches!(token, Token::Text(_))).map(Token::text).collect();
    let mut numbers = bare
        .split(['[', ']', '{', '}', ',', ':'])
        .map(str::trim)
        .filter(|own| own.ends_with(|last: char| last.is_ascii_digit()));
    numbers.all(|own| {
        let is_whole = own.parse::<i64>().is_ok() || own.parse::<u64>().is_ok();
        is_whole
            || own
                .parse::<f64>()
                .is_ok_and(|near| Numeric::parse(&format!("{near:e}")).ok() == Numeric::parse(own).ok())
    })
}
