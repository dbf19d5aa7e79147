//! The items that a path computes on, and their conversions.
//!
//! A value is a sequence of them. In XPath that is nodes in document order, or else one plain value.

use std::borrow::Cow;
use std::sync::Arc;

use super::Language;
use crate::engine::ops::xml::tree::{Id, Tree};

/// Of a number that becomes a string.
const DIGITS: i32 = 15;
/// PostgreSQL ignores the digits of a fraction from here on, not counting its leading zeros.
const FRACTION_DIGITS: usize = 20;

#[derive(Clone)]
pub enum Item {
    Node(Id),
    Truth(bool),
    Number(f64),
    /// One of SQL's numbers, which keeps all its digits until something computes on it.
    Digits(Arc<str>),
    Text(Arc<str>),
}

impl Item {
    pub fn node(&self) -> Option<Id> {
        if let Self::Node(id) = self { Some(*id) } else { None }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Digits(_))
    }

    pub fn text<'a>(&'a self, tree: &'a Tree) -> Cow<'a, str> {
        match self {
            Self::Node(id) => tree.string_value(*id),
            Self::Truth(truth) => truth.to_string().into(),
            Self::Number(number) => number_text(*number, tree.language).into(),
            Self::Digits(text) | Self::Text(text) => Cow::Borrowed(text),
        }
    }

    /// `None` for text that is no number.
    pub fn number(&self, tree: &Tree) -> Option<f64> {
        let text = match self {
            Self::Truth(truth) => return Some(u8::from(*truth).into()),
            Self::Number(number) => return Some(*number),
            _ => self.text(tree),
        };
        let text = text.trim_ascii();
        let (sign, unsigned) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
        match (tree.language, unsigned.as_bytes()) {
            (Language::XQuery, _) => text.parse().ok(),
            (_, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) => {
                let (number, rest) = leading_number(unsigned, Language::XPath);
                rest.is_empty().then_some(sign * number)
            }
            _ => (text == "-").then_some(-0.0),
        }
    }
}

/// With what follows it. PostgreSQL adds up the digits in floats, so its number is not always the nearest.
pub fn leading_number(text: &str, language: Language) -> (f64, &str) {
    fn digits(text: &str) -> (&str, &str) {
        text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
    }
    let value = |digits: &str| digits.bytes().fold(0.0, |value, digit| value * 10.0 + f64::from(digit - b'0'));
    let (whole, rest) = digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
    let (sign, (exponent, rest)) = match rest.strip_prefix(['e', 'E']) {
        Some(rest) => {
            (if rest.starts_with('-') { -1.0 } else { 1.0 }, digits(rest.strip_prefix(['+', '-']).unwrap_or(rest)))
        }
        None => (1.0, ("", rest)),
    };
    if language == Language::XQuery {
        return (text[..text.len() - rest.len()].parse().unwrap_or(f64::NAN), rest);
    }
    let counted = fraction.len().min(fraction.bytes().take_while(|digit| *digit == b'0').count() + FRACTION_DIGITS);
    let mantissa = value(whole) + value(&fraction[..counted]) / 10_f64.powf(counted as f64);
    (mantissa * 10_f64.powf(sign * value(exponent)), rest)
}

fn number_text(number: f64, language: Language) -> String {
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    let (size, scientific) = (number.abs(), format!("{number:.*e}", DIGITS as usize - 1));
    match (scientific.split_once('e'), language) {
        _ if number == 0.0 => "0".to_owned(),
        (None, Language::XPath) => scientific.replace("inf", "Infinity"),
        (None, Language::XQuery) => scientific.replace("inf", "INF"),
        (_, Language::XQuery) if number.fract() == 0.0 => number.to_string(),
        (_, Language::XQuery) => scientific.parse().unwrap_or(number).to_string(),
        _ if number.fract() == 0.0 && number > i32::MIN.into() && number < i32::MAX.into() => number.to_string(),
        (Some((mantissa, exponent)), _) if !(1e-5..=1e9).contains(&size) => {
            format!("{}e{:+03}", trimmed(mantissa), exponent.parse::<i32>().unwrap_or_default())
        }
        _ => {
            let magnitude = size.log10() as i32;
            trimmed(&format!("{number:.*}", (DIGITS - magnitude - i32::from(magnitude > 0)) as usize))
        }
    }
}
