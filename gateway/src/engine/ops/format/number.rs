//! Templates for numbers.

use fedgate_api::types::{Numeric, Type, Value};
use fedgate_api::{Error, Result, SqlState};

use super::{keyword, literal, ordinal_suffix};
use crate::engine::ops::function::text_value;
use crate::engine::refusal;

const MAX_LENGTH: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Item {
    /// Whether it is `0`.
    Digit(bool),
    Point,
    Comma,
    /// Whether it shows a plus, and whether a minus.
    Sign(bool, bool),
    Ordinal(bool),
    Currency,
    Literal(char),
}

/// What shows the sign, apart from `MI`, `PL` and `SG`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Sign {
    #[default]
    Plain,
    /// `S`, after so many digits.
    Anchored(usize),
    Brackets,
}

#[derive(Default)]
pub struct Template {
    items: Vec<Item>,
    whole: usize,
    decimals: usize,
    point: bool,
    unpadded: bool,
    sign: Sign,
    /// The place of the first `0`, if that is before the point.
    zeros_from: Option<usize>,
    /// How many digits there are up to the last `0`.
    zeros_to: usize,
    blank: bool,
}

impl Template {
    pub fn parse(mut text: &str, reading: bool) -> Result<Self> {
        const PATTERNS: [&str; 20] = [
            "9", "0", ".", "D", ",", "G", "FM", "MI", "PL", "SG", "PR", "SP", "S", "TH", "L", "B", "C", "EEEE", "RN",
            "V",
        ];
        if text.len() > MAX_LENGTH {
            return Err(refusal(format_args!("a number format of more than {MAX_LENGTH} bytes")));
        }
        let mut template = Self { blank: text.is_empty(), ..Self::default() };
        let misplaced = |pattern| {
            Err(Error::new(SqlState::SYNTAX_ERROR, format!("\"{pattern}\" does not fit the rest of the format")))
        };
        while !text.is_empty() {
            let found = PATTERNS.iter().find_map(|pattern| Some((*pattern, keyword(&mut text, pattern)?)));
            let Some((pattern, upper)) = found else {
                template.items.extend(literal(&mut text).chars().map(Item::Literal));
                continue;
            };
            let Self { items, whole, decimals, point, sign, zeros_from, zeros_to, .. } = &mut template;
            match pattern {
                "9" | "0" if *sign == Sign::Brackets => return misplaced(pattern),
                "9" | "0" => {
                    *if *point { &mut *decimals } else { &mut *whole } += 1;
                    items.push(Item::Digit(pattern == "0"));
                    if pattern == "0" {
                        *zeros_from = zeros_from.or((!*point).then(|| *whole - 1));
                        *zeros_to = *whole + *decimals;
                    }
                }
                "." | "D" if std::mem::replace(point, true) => return misplaced(pattern),
                "." | "D" => items.push(Item::Point),
                "," | "G" => items.push(Item::Comma),
                "FM" => template.unpadded = true,
                "MI" | "PL" | "SG" if matches!(sign, Sign::Anchored(_)) => return misplaced(pattern),
                "MI" | "PL" | "SG" if *sign == Sign::Plain => items.push(Item::Sign(pattern != "MI", pattern != "PL")),
                "S" | "PR" if items.iter().any(|item| matches!(item, Item::Sign(..))) => return misplaced(pattern),
                "S" if *sign == Sign::Plain => *sign = Sign::Anchored(if *point { usize::MAX } else { *whole }),
                "PR" if !matches!(sign, Sign::Anchored(_)) => *sign = Sign::Brackets,
                "S" | "PR" => return misplaced(pattern),
                "TH" if !reading => items.push(Item::Ordinal(upper)),
                "L" if reading => items.push(Item::Currency),
                _ => return Err(refusal(format_args!("this use of the pattern {pattern}"))),
            }
        }
        Ok(template)
    }

    /// The number in plain digits, and how many of them follow the point. A float shows only those it is good for.
    fn rounded(&self, value: &Value, ty: Type) -> Result<(String, usize)> {
        let Value::Float(number) = *value else {
            return Ok((Numeric::from_value(value, ty)?.round(self.decimals as i64)?.to_string(), self.decimals));
        };
        let text = |decimals: usize| format!("{number:.decimals$}").replace("inf", "Infinity");
        let good: usize = if ty == Type::Float4 { 6 } else { 15 };
        let decimals = self.decimals.min(good.saturating_sub(text(0).trim_start_matches('-').len()));
        Ok((text(decimals), decimals))
    }

    pub fn write(&self, value: &Value, ty: Type) -> Result<Value<'static>> {
        let (text, decimals) = self.rounded(value, ty)?;
        let (negative, digits) = (text.starts_with('-'), text.trim_start_matches('-'));
        let (padding, digits) = match self.whole.checked_sub(digits.find('.').unwrap_or(digits.len())) {
            Some(padding) => (padding, digits.to_owned()),
            None => (0, format!("{}.{}", "#".repeat(self.whole), "#".repeat(decimals))),
        };
        // With FM, the digits after this one are left out.
        let last = (self.unpadded && self.point && digits.contains('.')).then(|| {
            (digits.trim_end_matches('0').len() - 1).max(self.zeros_to.saturating_sub(padding).min(digits.len() - 1))
        });
        let ends_at_point = last.is_some_and(|last| digits.as_bytes()[last] == b'.');
        let hides_zero = self.zeros_from.is_none() && digits.starts_with('0') && decimals > 0 && !ends_at_point;
        let first_place = self.zeros_from.map_or(padding, |from| from.min(padding));
        let (before, after) = self.signs(negative);
        let (space, places) = (if self.unpadded { "" } else { " " }, self.whole + decimals + usize::from(self.point));
        let (mut out, mut place, mut after_digit) = (String::new(), 0, false);
        for item in &self.items {
            match *item {
                Item::Digit(_) | Item::Point => {
                    if place == first_place + usize::from(hides_zero) {
                        out += before;
                    }
                    let at = place.checked_sub(padding);
                    let shown = match at.map(|at| digits.get(at..=at)) {
                        None if place < first_place => space,
                        None => "0",
                        Some(_) if at == Some(0) && hides_zero => space,
                        Some(_) if last.is_some() && at > last && *item != Item::Digit(true) => "",
                        Some(Some(digit)) => digit,
                        // PostgreSQL's text ends where the digits run out.
                        Some(None) => break,
                    };
                    out += shown;
                    let is_bare_zero = at == Some(0) && digits.starts_with("0.") && self.zeros_from.is_none();
                    after_digit = !(is_bare_zero || matches!(shown, "" | " " | "."));
                    place += 1;
                    if place == places {
                        out += after;
                    }
                }
                Item::Comma => out += if after_digit { "," } else { space },
                Item::Sign(_, true) if negative => out.push('-'),
                Item::Sign(true, _) if !negative => out.push('+'),
                Item::Sign(..) => out += space,
                Item::Ordinal(_) if negative || self.point || digits.starts_with('#') => {}
                Item::Ordinal(_) if !digits.ends_with(char::is_numeric) => {
                    return Err(Error::new(SqlState::INVALID_TEXT, format!("\"{digits}\" is not a number")));
                }
                Item::Ordinal(upper) => out += &ordinal_suffix(&digits, upper),
                Item::Literal(letter) => out.push(letter),
                Item::Currency => {}
            }
        }
        text_value(out)
    }

    /// What stands before the first digit and after the last.
    fn signs(&self, negative: bool) -> (&'static str, &'static str) {
        let (sign, space) = (if negative { "-" } else { "+" }, if self.unpadded { "" } else { " " });
        match self.sign {
            Sign::Anchored(after) if after < self.whole => (sign, ""),
            Sign::Anchored(_) => ("", sign),
            Sign::Brackets if negative => ("<", ">"),
            Sign::Brackets => (space, space),
            Sign::Plain if self.items.iter().any(|item| matches!(item, Item::Sign(_, true))) => ("", ""),
            Sign::Plain if negative => (sign, ""),
            Sign::Plain => (space, ""),
        }
    }

    /// Each place takes one character, and keeps it if it is a digit or the point.
    pub fn read(&self, text: &str) -> Result<Value<'static>> {
        if self.blank {
            return Ok(Value::Null);
        }
        if !text.is_ascii() {
            return Err(refusal("to_number of text that is not ASCII"));
        }
        let (mut input, mut sign, mut digits) = (text.chars().peekable(), None, String::new());
        let is_sign = |letter: &char| matches!(letter, '+' | '-');
        let is_filler = |letter: &char| !matches!(letter, '0'..='9' | '.' | ',' | '+' | '-');
        let decimals = |digits: &str| digits.find('.').map(|point| digits.len() - point - 1);
        for item in &self.items {
            match *item {
                Item::Digit(_) | Item::Point => {
                    input.next_if_eq(&' ');
                    if sign.is_none() && *item != Item::Point && matches!(digits.as_str(), "" | ".") {
                        sign = input.next_if(|next| is_sign(next) || (*next == '<' && self.sign == Sign::Brackets));
                    }
                    let Some(next) = input.next() else { break };
                    let kept = match next {
                        '0'..='9' => decimals(&digits) != Some(self.decimals),
                        _ => next == '.' && self.point && !digits.contains('.'),
                    };
                    digits.extend(kept.then_some(next));
                    if sign.is_none() && !matches!(digits.as_str(), "" | ".") {
                        sign = match self.sign {
                            Sign::Anchored(_) if kept => input.next_if(is_sign),
                            _ => Some(next).filter(|next| {
                                is_sign(next) && self.items.iter().any(|item| matches!(item, Item::Sign(..)))
                            }),
                        };
                    }
                }
                Item::Comma => drop(input.next_if(|next| *next == ',' && !self.unpadded)),
                Item::Sign(plus, minus) => {
                    match input.next_if(|next| (plus && *next == '+') || (minus && *next == '-')) {
                        None => drop(input.next_if(is_filler)),
                        found => sign = found,
                    }
                }
                Item::Currency | Item::Ordinal(_) => drop(input.next_if(is_filler)),
                Item::Literal(_) => drop(input.next()),
            }
        }
        let scale = decimals(&digits).unwrap_or(0);
        let number = Numeric::parse(&format!(
            "{}{}",
            if matches!(sign, Some('-' | '<')) { "-" } else { "" },
            digits.trim_end_matches('.')
        ))?;
        number.to_value(Type::decimal((self.whole + scale) as u16, scale as i16))?;
        number.to_value(Type::NUMERIC)
    }
}
