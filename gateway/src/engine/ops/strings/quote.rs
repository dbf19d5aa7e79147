//! `format`, and quoting for SQL.

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::within_limit;
use crate::engine::ops::function::{Arguments, text_value};
use crate::engine::ops::structured::invalid_argument;
use crate::sql::quote_ident;

pub fn literal(text: Option<&str>) -> String {
    let Some(text) = text else { return "NULL".to_owned() };
    format!("{}'{}'", if text.contains('\\') { "E" } else { "" }, text.replace('\'', "''").replace('\\', r"\\"))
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
        Some(0) => Err(invalid_argument("format specifies argument 0, but arguments are numbered from 1")),
        found => Ok(found.inspect(|_| *rest = after).map(|position| position as usize)),
    }
}

/// Each specifier is `%[position][-][width]type`.
pub fn format(a: &[Value], types: &[Type], zone: &Zone) -> Result<Value<'static>> {
    let Ok(mut rest) = a.text(0) else { return Ok(Value::Null) };
    let (mut out, mut latest) = (String::new(), 0);
    let mut argument = |position: Option<usize>| {
        latest = position.unwrap_or(latest + 1);
        let value = a.get(latest).ok_or_else(|| invalid_argument("too few arguments for format()"))?;
        (*value != Value::Null).then(|| types[latest].to_text(&types[latest].shown(value.clone())?, zone)).transpose()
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
        let kind = kind.ok_or_else(|| invalid_argument("unrecognized format() type specifier"))?;
        if starred && let Some(text) = argument(width_position)? {
            width = [Type::Int4.parse(&text, zone)?].int(0)?;
        }
        let text = match (kind, argument(own)?) {
            ('s', text) => text.unwrap_or_default(),
            ('L', text) => literal(text.as_deref()),
            (_, Some(name)) => quote_ident(&name),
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
