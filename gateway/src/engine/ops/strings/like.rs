//! LIKE, and the rewriting of patterns for ESCAPE and SIMILAR TO.

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};
use memchr::memmem::Finder;

use super::{change_case, pattern_operands};
use crate::compute::checkpoint;
use crate::engine::ops::function::{Arguments, Function, text_value};
use crate::engine::ops::keys::{Keys, Purpose};
use crate::engine::ops::{Derivation, Typed};

/// `~~`, with `!` before it for NOT and `*` after it for ILIKE. Backslash is the escape character.
pub fn like(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let Some(mut operands) = pattern_operands(operands, zone)? else { return Ok(None) };
    let collation = Derivation::of(&operands);
    Keys::new(Type::Text, &collation, Purpose::Equality)?;
    if name.ends_with('*') {
        for operand in &mut operands {
            *operand = change_case("lower", Typed { collation: collation.clone(), ..operand.clone() })?;
        }
    }
    let plain = if let Some(Value::Text(pattern)) = operands[1].value() { Pieces::of(&pattern) } else { None };
    let function = Function::new("like", Type::Bool, move |a| match &plain {
        Some(pieces) => Ok(Value::Bool(pieces.matches(a.text(0)?))),
        None => matches(a.text(0)?, a.text(1)?).map(Value::Bool),
    });
    let like = function.call(operands);
    Ok(Some(if name.starts_with('!') { Typed::boolean(!like.expr) } else { like }))
}

/// A pattern whose only special character is `%`.
struct Pieces {
    prefix: String,
    middle: Vec<Finder<'static>>,
    suffix: String,
}

impl Pieces {
    fn of(pattern: &str) -> Option<Self> {
        let (prefix, rest) = pattern.split_once('%').filter(|_| !pattern.contains(['_', '\\']))?;
        let (middle, suffix) = rest.rsplit_once('%').unwrap_or(("", rest));
        let middle = middle.split('%').filter(|piece| !piece.is_empty()).map(|piece| Finder::new(piece).into_owned());
        Some(Self { prefix: prefix.to_owned(), middle: middle.collect(), suffix: suffix.to_owned() })
    }

    fn matches(&self, text: &str) -> bool {
        let inner = text.strip_prefix(&self.prefix).and_then(|rest| rest.strip_suffix(&self.suffix));
        let after = |rest, piece: &Finder| <[u8]>::get(rest, piece.find(rest)? + piece.needle().len()..);
        inner.and_then(|inner| self.middle.iter().try_fold(inner.as_bytes(), after)).is_some()
    }
}

/// On a mismatch only the latest `%` takes one more character, which is enough and keeps the time polynomial.
fn matches(text: &str, pattern: &str) -> Result<bool> {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut latest = None;
    loop {
        let agrees = match pattern.next() {
            Some('%') => {
                latest = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some('\\') => match (pattern.next(), text.next()) {
                (None, Some(_)) => {
                    return Err(Error::new(
                        SqlState::INVALID_ESCAPE,
                        "LIKE pattern must not end with escape character",
                    ));
                }
                (escaped, actual) => actual.is_some() && escaped == actual,
            },
            None if text.next().is_none() => return Ok(true),
            None => false,
            plain => text.next() == plain,
        };
        if !agrees {
            let Some((rest, after)) = &mut latest else { return Ok(false) };
            if rest.next().is_none() {
                return Ok(false);
            }
            if rest.as_str().len() % 256 < char::MAX_LEN_UTF8 {
                checkpoint()?;
            }
            (text, pattern) = (rest.clone(), after.clone());
        }
    }
}

fn escape_character(a: &[Value]) -> Result<Option<char>> {
    let mut letters = if a.len() > 1 { a.text(1)? } else { "\\" }.chars();
    match (letters.next(), letters.next()) {
        (escape, None) => Ok(escape),
        _ => Err(Error::new(SqlState::INVALID_ESCAPE, "invalid escape string").with_hint("Use one character or none.")),
    }
}

/// A LIKE pattern with backslash in place of its own escape character.
pub fn with_backslashes(a: &[Value]) -> Result<Value<'static>> {
    let (escape, mut letters, mut out) = (escape_character(a)?, a.text(0)?.chars(), String::new());
    while let Some(letter) = letters.next() {
        match letter {
            _ if Some(letter) == escape => out.extend(['\\'].into_iter().chain(letters.next())),
            '\\' => out += r"\\",
            _ => out.push(letter),
        }
    }
    text_value(out)
}

/// The regular expression for a SIMILAR TO pattern. What stands between escaped double quotes becomes its one group.
pub fn similar(a: &[Value]) -> Result<Value<'static>> {
    let (escape, mut letters, mut out) = (escape_character(a)?, a.text(0)?.chars(), "^(?:".to_owned());
    let mut separators = ["){1,1}?(", "){1,1}(?:"].into_iter();
    // How many brackets are open, and where the outermost one's members start.
    let (mut depth, mut members) = (0, 0);
    while let Some(letter) = letters.next() {
        match letter {
            _ if Some(letter) == escape => match letters.next() {
                Some('"') if depth == 0 => {
                    let message = "SQL regular expression may not contain more than two escape-double-quote separators";
                    out += separators.next().ok_or_else(|| Error::new(SqlState::INVALID_ESCAPE_USE, message))?;
                }
                escaped => out.extend(escaped.into_iter().flat_map(|escaped| ['\\', escaped])),
            },
            '\\' => out += r"\\",
            '[' => {
                out.push(letter);
                (members, depth) = (if depth == 0 { out.len() } else { members }, depth + 1);
            }
            _ if depth > 0 => {
                depth -= i32::from(letter == ']' && !matches!(&out[members..], "" | "^"));
                out.push(letter);
            }
            '%' => out += ".*",
            '_' => out.push('.'),
            '(' => out += "(?:",
            '.' | '^' | '$' => out.extend(['\\', letter]),
            _ => out.push(letter),
        }
    }
    text_value(out + ")$")
}
