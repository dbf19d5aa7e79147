//! `format`, and quoting for SQL.

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState, quote_identifier};

use super::within_limit;
use crate::engine::ops::function::{Arguments, text_value};

/// The keywords that cannot stand for every name.
const KEYWORDS: &str = "
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both case cast
    char character check coalesce collate collation column concurrently constraint create cross current_catalog
    current_date current_role current_schema current_time current_timestamp current_user dec decimal default
    deferrable desc distinct do else end except exists extract false fetch float for foreign freeze from full grant
    greatest group grouping having ilike in initially inner inout int integer intersect interval into is isnull join
    lateral leading least left like limit localtime localtimestamp national natural nchar none normalize not notnull
    null nullif numeric offset on only or order out outer overlaps overlay placing position precision primary real
    references returning right row select session_user setof similar smallint some substring symmetric table
    tablesample then time timestamp to trailing treat trim true union unique user using values varchar variadic
    verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi
    xmlroot xmlserialize xmltable";

pub fn identifier(name: &str) -> String {
    let plain = name.starts_with(|first| matches!(first, 'a'..='z' | '_'))
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !KEYWORDS.split_whitespace().any(|keyword| keyword == name);
    if plain { name.to_owned() } else { quote_identifier(name) }
}

pub fn literal(text: Option<&str>) -> String {
    let Some(text) = text else { return "NULL".to_owned() };
    format!("{}'{}'", if text.contains('\\') { "E" } else { "" }, text.replace('\'', "''").replace('\\', r"\\"))
}

fn invalid(message: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

fn eat(rest: &mut &str, mark: char) -> bool {
    rest.strip_prefix(mark).map(|after| *rest = after).is_some()
}

fn number(rest: &mut &str) -> Result<Option<i32>> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    (!digits.is_empty()).then(|| digits.parse().map_err(|_| Type::Int4.out_of_range())).transpose()
}

/// `n$`.
fn position(rest: &mut &str) -> Result<Option<usize>> {
    let mut after = *rest;
    match number(&mut after)?.filter(|_| eat(&mut after, '$')) {
        Some(0) => Err(invalid("format specifies argument 0, but arguments are numbered from 1")),
        found => Ok(found.inspect(|_| *rest = after).map(|position| position as usize)),
    }
}

/// Each specifier is `%[position][-][width]type`.
pub fn format(a: &[Value], types: &[Type], zone: &Zone) -> Result<Value<'static>> {
    let Ok(mut rest) = a.text(0) else { return Ok(Value::Null) };
    let (mut out, mut latest) = (String::new(), 0);
    let mut argument = |position: Option<usize>| {
        latest = position.unwrap_or(latest + 1);
        let value = a.get(latest).ok_or_else(|| invalid("too few arguments for format()"))?;
        (*value != Value::Null).then(|| types[latest].to_text(value, zone)).transpose()
    };
    while let Some((plain, specifier)) = rest.split_once('%') {
        out += plain;
        rest = specifier;
        if eat(&mut rest, '%') {
            out.push('%');
            continue;
        }
        let (own, mut left) = (position(&mut rest)?, false);
        while eat(&mut rest, '-') {
            left = true;
        }
        let (starred, mut width) = (eat(&mut rest, '*'), 0);
        let width_position = if starred { position(&mut rest)? } else { None };
        if !starred {
            width = number(&mut rest)?.unwrap_or(0).into();
        }
        let kind = ['s', 'I', 'L'].into_iter().find(|kind| eat(&mut rest, *kind));
        let kind = kind.ok_or_else(|| invalid("unrecognized format() type specifier"))?;
        if starred && let Some(text) = argument(width_position)? {
            width = [Type::Int4.parse(&text, zone)?].int(0)?;
        }
        let text = match (kind, argument(own)?) {
            ('s', text) => text.unwrap_or_default(),
            ('L', text) => literal(text.as_deref()),
            (_, Some(name)) => identifier(&name),
            (_, None) => {
                return Err(Error::new(
                    SqlState::NULL_NOT_ALLOWED,
                    "null values cannot be formatted as an SQL identifier",
                ));
            }
        };
        let missing = (width.unsigned_abs() as usize).saturating_sub(text.chars().count());
        within_limit(out.len() + text.len() + missing)?;
        out.extend(if left || width < 0 { [text, " ".repeat(missing)] } else { [" ".repeat(missing), text] });
    }
    text_value(out + rest)
}
