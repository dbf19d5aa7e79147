//! The pieces that dates, times and intervals are written in.

use super::{HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS};
use crate::types::Type;
use crate::{Error, SqlState};

const MAX_TOKENS: usize = 25;

#[derive(Clone, Copy)]
pub enum Token<'a> {
    /// Perhaps with a fraction.
    Number(&'a str),
    Clock(&'a str),
    /// Parts that punctuation holds together: a date, a zone's name, or years and months.
    Joined(&'a str),
    Word(&'a str),
    /// Whether it is negative, and what follows the sign.
    Signed(bool, &'a str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Syntax,
    Range,
    Offset,
    Zone,
    /// PostgreSQL may read it.
    Unread,
}

impl Fault {
    pub fn error(self, text: &str, ty: Type) -> Error {
        let out_of_range = |state, what| Error::new(state, format!("{what} out of range: \"{text}\""));
        let error = match self {
            Self::Range if ty == Type::Interval => {
                return out_of_range(SqlState::INTERVAL_OVERFLOW, "interval field value");
            }
            Self::Range => return out_of_range(SqlState::DATETIME_OVERFLOW, "date/time field value"),
            Self::Offset => return out_of_range(SqlState::INVALID_ZONE_OFFSET, "time zone displacement"),
            Self::Zone => {
                Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("time zone not recognized: \"{text}\""))
            }
            Self::Syntax => {
                Error::new(SqlState::INVALID_DATETIME, format!("invalid input syntax for type {ty}: \"{text}\""))
            }
            Self::Unread => Error::unsupported(format_args!("the spelling \"{text}\" for type {ty}")),
        };
        error.with_hint(match ty {
            Type::Interval => "Write intervals as in 1 year 2 months 3 days 04:05:06.",
            _ => "Write dates and times as in 2024-02-29 13:45:00.",
        })
    }
}

/// Takes lower case.
pub fn tokens(text: &str) -> Result<Vec<Token<'_>>, Fault> {
    let byte = |at: usize| text.as_bytes().get(at).copied().unwrap_or(0);
    let skip = |from: usize, class: fn(&u8) -> bool, also: &[u8]| {
        from + text.as_bytes()[from..].iter().take_while(|byte| class(byte) || also.contains(byte)).count()
    };
    let (digit, letter, either) = (u8::is_ascii_digit, u8::is_ascii_alphabetic, u8::is_ascii_alphanumeric);
    let (mut tokens, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let (mut start, first) = (at, byte(at));
        let (end, token): (_, fn(_) -> _) = match first {
            b'0'..=b'9' => match skip(at, digit, b"") {
                end if byte(end) == b':' => (skip(end, digit, b":."), Token::Clock),
                end if !b"-/.".contains(&byte(end)) => (end, Token::Number),
                end if !digit(&byte(end + 1)) => (skip(end, either, &[byte(end)]), Token::Joined),
                end => match skip(end + 1, digit, b"") {
                    second if byte(second) == byte(end) => (skip(second, digit, &[byte(end)]), Token::Joined),
                    second if byte(end) == b'.' => (second, Token::Number),
                    second => (second, Token::Joined),
                },
            },
            b'.' => (skip(at + 1, digit, b""), Token::Number),
            b'a'..=b'z' => {
                let end = skip(at, letter, b"");
                match byte(end) {
                    b'+' | b'0'..=b'9' if is_keyword(&text[at..end]) => (end, Token::Word),
                    b'-' | b'/' | b'.' | b'+' | b'0'..=b'9' => (skip(end, either, b"+-/_.:"), Token::Joined),
                    _ => (end, Token::Word),
                }
            }
            b'+' | b'-' => {
                start = skip(at + 1, u8::is_ascii_whitespace, b"");
                let end = match byte(start) {
                    b'0'..=b'9' => skip(start, digit, b":.-"),
                    b'a'..=b'z' => skip(start, letter, b""),
                    _ => return Err(Fault::Syntax),
                };
                (end, if first == b'-' { |text| Token::Signed(true, text) } else { |text| Token::Signed(false, text) })
            }
            _ if first.is_ascii_whitespace() || first.is_ascii_punctuation() => {
                at += 1;
                continue;
            }
            _ => return Err(Fault::Syntax),
        };
        if tokens.len() == MAX_TOKENS {
            return Err(Fault::Syntax);
        }
        tokens.push(token(&text[start..end]));
        at = end;
    }
    Ok(tokens)
}

fn position(names: &[&str], word: &str) -> Option<usize> {
    names.iter().position(|name| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word))
}

pub fn month_named(word: &str) -> Option<i64> {
    position(&MONTHS, if word == "sept" { "sep" } else { word }).map(|index| index as i64 + 1)
}

pub fn is_weekday(word: &str) -> bool {
    position(&WEEKDAYS, word).is_some() || matches!(word, "tues" | "weds" | "thur" | "thurs")
}

/// Whether the word has a meaning in a date or a time.
pub fn is_keyword(word: &str) -> bool {
    const OTHERS: &str = "t ad allballs am at bc d dow doy dst epoch h infinity isodow isoyear j jd julian m mm now on pm s \
        today tomorrow y yesterday";
    OTHERS.split(' ').any(|other| other == word) || month_named(word).is_some() || is_weekday(word)
}

/// `hh:mm[:ss[.ffffff]]` or `mm:ss.ffffff`.
#[derive(Clone, Copy)]
pub struct Clock {
    pub hours: i64,
    pub minutes: i64,
    pub micros: i64,
}

impl Clock {
    pub fn read(text: &str) -> Option<Self> {
        let (text, fraction) = split_fraction(text)?;
        let mut parts = text.splitn(3, ':').map(whole);
        let (hours, minutes, seconds) = match (parts.next()??, parts.next()??, parts.next()) {
            (hours, minutes, Some(seconds)) => (hours, minutes, seconds?),
            (minutes, seconds, None) if fraction.is_some() => (0, minutes, seconds),
            (hours, minutes, None) => (hours, minutes, 0),
        };
        let fraction = (fraction.unwrap_or(0.0) * 1e6).round_ties_even() as i64;
        Some(Self { hours, minutes, micros: seconds.saturating_mul(SECOND).saturating_add(fraction) })
    }

    /// `None` if a field is out of range.
    pub fn micros(self) -> Option<i64> {
        if self.minutes >= 60 || self.micros >= 61 * SECOND {
            return None;
        }
        self.hours.checked_mul(HOUR)?.checked_add(self.minutes * MINUTE + self.micros)
    }
}

pub fn split_fraction(text: &str) -> Option<(&str, Option<f64>)> {
    match text.split_once('.') {
        None => Some((text, None)),
        Some((before, "")) => Some((before, Some(0.0))),
        Some((before, digits)) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            Some((before, Some(text[before.len()..].parse().ok()?)))
        }
        Some(_) => None,
    }
}

pub fn whole(digits: &str) -> Option<i64> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}
