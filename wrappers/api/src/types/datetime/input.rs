//! Reads dates, times and timestamps as PostgreSQL does under `DateStyle = 'ISO, MDY'`.

use super::tokens::Fault::{self, Range, Syntax, Unread};
use super::tokens::{Clock, Token, is_keyword, is_weekday, month_named, split_fraction, tokens, whole};
use super::zone::{abbreviated, could_abbreviate};
use super::{DAY, HOUR, Zone, day_number, in_range, infinity};
use crate::types::Type;
use crate::{Result, SqlState};

pub fn parse(text: &str, ty: Type, zone: &Zone) -> Result<i64> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    match (lower.as_str(), ty == Type::Time) {
        ("infinity" | "+infinity", false) => return Ok(infinity(ty)),
        ("-infinity", false) => return Ok(!infinity(ty)),
        ("epoch", false) | ("allballs", true) => return Ok(0),
        _ => {}
    }
    let error = |fault| if fault == Unread && !zone.of_session { Syntax } else { fault }.error(text, ty);
    let fields = Fields::read(&lower, ty, zone.of_session).map_err(error)?;
    let clock = fields.time_of_day().map_err(error)?;
    if ty == Type::Time {
        if fields.year.or(fields.month).is_some() {
            fields.days().map_err(error)?;
        }
        return clock.ok_or_else(|| error(Syntax));
    }
    let days = i128::from(fields.days().map_err(error)?);
    if ty == Type::Date {
        return in_range(days, ty);
    }
    let local = in_range(days * i128::from(DAY) + i128::from(clock.unwrap_or(0)), ty)?;
    match (ty, fields.zone) {
        (Type::Timestamp, _) => Ok(local),
        (_, Some(Place::Offset(offset))) => in_range((local - offset).into(), ty),
        (_, Some(Place::Named(named))) => in_range(named.to_instant(local).into(), ty),
        (_, None) => in_range(zone.to_instant(local).into(), ty),
    }
}

enum Place {
    Offset(i64),
    Named(Zone),
}

#[derive(Default)]
struct Fields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    short_year: bool,
    named_month: bool,
    clock: Option<Clock>,
    afternoon: Option<bool>,
    before_christ: Option<bool>,
    weekday: Option<()>,
    zone: Option<Place>,
}

fn set<T>(field: &mut Option<T>, value: T) -> Result<(), Fault> {
    field.replace(value).map_or(Ok(()), |_| Err(Syntax))
}

impl Fields {
    fn read(text: &str, ty: Type, in_session: bool) -> Result<Self, Fault> {
        let (mut fields, tokens) = (Self::default(), tokens(text)?);
        let is_time = ty == Type::Time;
        for (index, token) in tokens.iter().enumerate() {
            let next = tokens.get(index + 1);
            match *token {
                Token::Clock(clock) => {
                    let clock = Clock::read(clock).ok_or(Unread)?;
                    clock.micros().filter(|micros| *micros <= DAY).ok_or(Range)?;
                    set(&mut fields.clock, clock)?;
                }
                Token::Joined(_) if is_time && !(index == 0 && matches!(next, Some(Token::Clock(_)))) => {
                    return Err(Unread);
                }
                Token::Joined(name) if fields.month.and(fields.day).is_some() => fields.named_zone(name)?,
                Token::Joined(date) => fields.joined_date(date)?,
                Token::Number(digits) if is_time => fields.packed_clock(digits)?,
                Token::Number(digits) => fields.lone_number(digits)?,
                Token::Signed(_, word) if word.starts_with(char::is_alphabetic) => return Err(Unread),
                Token::Signed(negative, amount) => {
                    set(&mut fields.zone, Place::Offset(offset(amount)? * if negative { -1 } else { 1 }))?;
                }
                Token::Word("t") => match next {
                    Some(Token::Clock(_) | Token::Number(_)) if fields.has_date() && !is_time => {}
                    Some(Token::Clock(_)) if is_time && index == 0 => {}
                    _ => return Err(Unread),
                },
                Token::Word(word) if is_time && (month_named(word).is_some() || is_weekday(word)) => {
                    return Err(Syntax);
                }
                Token::Word(word) => fields.word(word, in_session)?,
            }
            if is_time && !fields.has_date() && matches!(fields.zone, Some(Place::Named(_))) {
                return Err(Unread);
            }
        }
        let leads = |date: &str| date.bytes().take_while(u8::is_ascii_digit).count() >= 4 && !fields.short_year;
        let year_first = matches!(tokens.first(), Some(Token::Joined(date) | Token::Number(date)) if leads(date));
        let plain = is_time || (year_first && fields.day_of_year.is_none());
        if in_session || plain { Ok(fields) } else { Err(Syntax) }
    }

    fn has_date(&self) -> bool {
        self.year.and(self.month).and(self.day).is_some()
    }

    fn word(&mut self, word: &str, in_session: bool) -> Result<(), Fault> {
        if let Some(offset) = abbreviated(word) {
            return if in_session || offset == 0 { set(&mut self.zone, Place::Offset(offset)) } else { Err(Syntax) };
        }
        if let Some(month) = month_named(word) {
            // In `5 January`, the number was taken for the month.
            if !self.named_month && self.day.is_none() && matches!(self.month, Some(1..=31)) {
                self.day = self.month.take();
            }
            self.named_month = true;
            return set(&mut self.month, month);
        }
        match word {
            "am" | "pm" => set(&mut self.afternoon, word == "pm"),
            "ad" | "bc" => set(&mut self.before_christ, word == "bc"),
            "at" | "on" => Ok(()),
            _ if is_weekday(word) => set(&mut self.weekday, ()),
            _ if is_keyword(word) || could_abbreviate(word) && self.has_date() => Err(Unread),
            _ => self.named_zone(word).map_err(|fault| match fault {
                Unread if self.year.or(self.month).is_some() || self.clock.is_some() => Unread,
                _ => Syntax,
            }),
        }
    }

    fn named_zone(&mut self, name: &str) -> Result<(), Fault> {
        if name.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(Unread);
        }
        let fault = |error: crate::Error| if error.state == SqlState::NOT_SUPPORTED { Unread } else { Fault::Zone };
        set(&mut self.zone, Place::Named(Zone::spelled(name).map_err(fault)?))
    }

    fn joined_date(&mut self, date: &str) -> Result<(), Fault> {
        if self.clock.is_some() || self.weekday.is_some() || self.afternoon.or(self.before_christ).is_some() {
            return Err(Syntax);
        }
        let parts = || date.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
        let named_before = std::mem::take(&mut self.named_month);
        for word in parts().filter(|part| whole(part).is_none()) {
            let is_plain = word.bytes().all(|byte| byte.is_ascii_alphabetic()) && !matches!(word, "at" | "on");
            set(&mut self.month, month_named(word).ok_or(if is_plain { Syntax } else { Unread })?)?;
            self.named_month = true;
        }
        parts().filter(|part| whole(part).is_some()).try_for_each(|digits| self.number(digits))?;
        self.named_month = named_before;
        if self.has_date() && self.clock.is_none() { Ok(()) } else { Err(Syntax) }
    }

    fn lone_number(&mut self, digits: &str) -> Result<(), Fault> {
        match digits.len() {
            _ if self.has_date() => self.packed_clock(digits),
            _ if digits.contains('.') && self.year.or(self.month).is_none() => self.joined_date(digits),
            _ if digits.contains('.') => Err(Unread),
            length @ 6.. if self.year.or(self.month).is_none() && length < 14 => {
                let (year, rest) = digits.split_at(length - 4);
                (self.year, self.month, self.day) = (whole(year), whole(&rest[..2]), whole(&rest[2..]));
                self.short_year = length == 6;
                Ok(())
            }
            6.. => Err(Unread),
            _ => self.number(digits),
        }
    }

    /// What a number means depends on its length and on the fields before it.
    fn number(&mut self, digits: &str) -> Result<(), Fault> {
        let number = Some(whole(digits).filter(|number| *number <= i32::MAX.into()).ok_or(Range)?);
        let long = digits.len() > 2;
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if digits.len() == 3 && matches!(number, Some(1..=366)) => {
                (self.day_of_year, self.month, self.day) = (number, Some(1), Some(1));
            }
            (None, None, None) if long => self.year = number,
            (None, Some(_), None) if long && self.named_month => self.year = number,
            (_, None, None) | (None, None, Some(_)) => self.month = number,
            (_, Some(_), None) => self.day = number,
            (None, Some(_), Some(_)) => (self.year, self.short_year) = (number, !long),
            (Some(_), ..) => return Err(Syntax),
        }
        Ok(())
    }

    /// `hhmm` or `hhmmss[.ffffff]`.
    fn packed_clock(&mut self, text: &str) -> Result<(), Fault> {
        let spread = match split_fraction(text).ok_or(Syntax)? {
            (digits, None) if digits.len() == 4 => format!("{}:{}", &text[..2], &text[2..]),
            (digits, _) if digits.len() == 6 => format!("{}:{}:{}", &text[..2], &text[2..4], &text[4..]),
            (_, None) => return Err(Syntax),
            _ => return Err(Unread),
        };
        let valid = |clock: &Clock| clock.micros().is_some_and(|micros| micros <= DAY);
        set(&mut self.clock, Clock::read(&spread).filter(valid).ok_or(Unread)?)
    }

    fn time_of_day(&self) -> Result<Option<i64>, Fault> {
        let clock = match (self.clock, self.afternoon) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return Err(if self.has_date() { Unread } else { Syntax }),
            (Some(clock), None) => clock,
            (Some(Clock { hours: 13.., .. }), Some(_)) => return Err(Range),
            (Some(clock), Some(afternoon)) => Clock { hours: clock.hours % 12 + 12 * i64::from(afternoon), ..clock },
        };
        clock.micros().map(Some).ok_or(Range)
    }

    fn days(&self) -> Result<i64, Fault> {
        let year = match (self.year, self.before_christ == Some(true)) {
            (None, _) => None,
            (Some(year), false) if self.short_year => Some(year + if year < 70 { 2000 } else { 1900 }),
            (Some(0), _) => return Err(Range),
            (Some(year), before_christ) => Some(if before_christ { 1 - year } else { year }),
        };
        match (year, self.month, self.day) {
            (_, Some(0 | 13..), _) | (.., Some(0 | 32..)) => Err(Range),
            (Some(year), Some(month), Some(day)) => {
                Ok(day_number(year, month, day).ok_or(Range)? + self.day_of_year.map_or(0, |day| day - 1))
            }
            _ => Err(Syntax),
        }
    }
}

/// `hh`, `hhmm` or `hh:mm[:ss]` in microseconds.
fn offset(text: &str) -> Result<i64, Fault> {
    let clock = match whole(text) {
        Some(hours) if text.len() <= 2 => Clock { hours, minutes: 0, micros: 0 },
        Some(both) => Clock { hours: both / 100, minutes: both % 100, micros: 0 },
        None => Clock::read(text).filter(|_| !text.contains('.')).ok_or(Unread)?,
    };
    clock.micros().filter(|micros| *micros < 16 * HOUR && clock.micros < super::MINUTE).ok_or(Fault::Offset)
}
