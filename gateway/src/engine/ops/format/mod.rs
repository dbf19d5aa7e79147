//! `to_char`, `to_date`, `to_timestamp` and `to_number`, with English names and `.` as the decimal point.

mod moment;
mod number;
mod read_moment;

use fedgate_api::Result;
use fedgate_api::types::{Type, Value, Zone};

use super::Typed;
use super::cast::is_number;
use super::function::{Arguments, Function};
use super::operands::{Prepared, fitted};

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let [value, _] = operands else { return Ok(None) };
    let (ty, result) = match (name, value.ty) {
        ("to_char", Type::Date) => (Type::TimestampTz, Type::Text),
        ("to_char", Type::Time) => (Type::Interval, Type::Text),
        ("to_char", Type::Int2) => (Type::Float8, Type::Text),
        ("to_char", ty) if is_number(ty) || matches!(ty, Type::Timestamp | Type::TimestampTz | Type::Interval) => {
            (ty, Type::Text)
        }
        ("to_date", _) => (Type::Text, Type::Date),
        ("to_timestamp", _) => (Type::Text, Type::TimestampTz),
        ("to_number", _) => (Type::Text, Type::NUMERIC),
        _ => return Ok(None),
    };
    let Some(arguments) = fitted(operands, &[ty, Type::Text], zone)? else { return Ok(None) };
    let (reads, zone) = (ty == Type::Text, zone.clone());
    let function = if is_number(ty) || is_number(result) {
        let template = Prepared::new(&arguments, &[1], move |a| number::Template::parse(a.text(0)?, reads))?;
        Function::new(name, result, move |a| {
            template.with(a, |template| if reads { template.read(a.text(0)?) } else { template.write(&a[0], ty) })
        })
    } else {
        let template = Prepared::new(&arguments, &[1], move |a| moment::template(a.text(0)?, ty))?;
        Function::new(name, result, move |a| {
            template.with(a, |template| match &a[0] {
                Value::Text(text) => read_moment::read(text, template, result, &zone).map(Value::Int),
                _ if a.text(1)?.is_empty() => Ok(Value::Null),
                value => moment::write(value, ty, template, &zone),
            })
        })
    };
    Ok(Some(function.call(arguments)))
}

/// Takes one character that is no pattern, or all that stands in double quotes.
fn literal(template: &mut &str) -> String {
    let mut rest = template.chars();
    let text = match rest.next() {
        Some('"') => std::iter::from_fn(|| match rest.next()? {
            '"' => None,
            '\\' => rest.next().or(Some('\\')),
            plain => Some(plain),
        })
        .collect(),
        Some('\\') if template.starts_with("\\\"") => rest.next().into_iter().collect(),
        plain => plain.into_iter().collect(),
    };
    *template = rest.as_str();
    text
}

/// Takes `word` from the start if it is there in upper or in lower case, and tells whether in upper.
fn keyword(template: &mut &str, word: &str) -> Option<bool> {
    let (head, rest) = template.split_at_checked(word.len())?;
    let matches = head == word || head.bytes().eq(word.bytes().map(|byte| byte.to_ascii_lowercase()));
    matches.then(|| *template = rest).map(|()| head == word)
}

fn ordinal_suffix(digits: &str, upper: bool) -> String {
    let suffix = match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    };
    if upper { suffix.to_ascii_uppercase() } else { suffix.to_owned() }
}
