//! Reading a date or a timestamp by a template.

use fedgate_api::types::datetime::{
    DAY, HOUR, JULIAN_EPOCH, MINUTE, MONTHS, SECOND, WEEKDAYS, civil, day_number, in_range,
};
use fedgate_api::types::{Type, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::moment::{Field, Item, Pattern, era, is_separator, meridiem};
use crate::engine::ops::dates::{field_overflow, rounded_moment};
use crate::engine::refusal;

/// Zero stands for a field that was not given.
#[derive(Default)]
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    week: i64,
    /// Sunday is 1.
    weekday: i64,
    day_of_year: i64,
    julian: i64,
    hour: i64,
    minute: i64,
    second: i64,
    second_of_day: i64,
    millis: i64,
    micros: i64,
    afternoon: i64,
    before_christ: i64,
    offset_sign: i64,
    offset_hour: i64,
    offset_minute: i64,
    twelve_hours: bool,
    iso: Option<bool>,
    precision: Option<u32>,
}

struct Input<'a> {
    rest: &'a str,
    /// Spaces that were passed over, which the template's next characters may stand for.
    spare: i32,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_DATETIME, message)
}

pub fn read(text: &str, template: &[Item], ty: Type, zone: &Zone) -> Result<i64> {
    let (mut input, mut fields, mut exact) = (Input { rest: text, spare: 0 }, Fields::default(), false);
    for (index, item) in template.iter().enumerate() {
        if input.rest.is_empty() {
            break;
        }
        exact |= matches!(item, Item::Pattern(Pattern { field: Field::Exact, .. }));
        if !exact && (index == 0 || matches!(item, Item::Pattern(_))) {
            input.skip_spaces();
        }
        match item {
            Item::Literal(_, true) if !exact && !input.rest.starts_with(is_separator) => input.spare -= 1,
            Item::Literal(_, false) if !exact && input.spare > 0 => input.spare -= 1,
            Item::Literal(..) => input.skip(1),
            Item::Pattern(pattern) => {
                let abuts = match template.get(index + 1) {
                    Some(Item::Pattern(next)) => next.field.is_number() || next.field == Field::OffsetMinute,
                    Some(Item::Literal(next, _)) => next.is_ascii_digit(),
                    None => false,
                };
                let before = &text[..text.len() - input.rest.len()];
                let after_minus = input.spare > 0 && before.ends_with('-');
                fields.read(
                    pattern,
                    &mut input,
                    abuts && !pattern.unpadded && pattern.ordinal.is_none(),
                    after_minus,
                )?;
                if !exact {
                    input.spare = 0;
                    input.skip_spaces();
                }
            }
        }
    }
    let (clock, days) = (fields.clock()?, fields.days()?);
    if !(0..16).contains(&fields.offset_hour) || !(0..60).contains(&fields.offset_minute) {
        return Err(Error::new(
            SqlState::INVALID_ZONE_OFFSET,
            format!("time zone displacement out of range: \"{text}\""),
        ));
    }
    if ty == Type::Date {
        return in_range(days.into(), ty);
    }
    let local = in_range(i128::from(days) * i128::from(DAY) + i128::from(clock), ty)?;
    let instant = match fields.offset_sign {
        0 => zone.to_instant(local),
        sign => local - sign * (fields.offset_hour * HOUR + fields.offset_minute * MINUTE),
    };
    in_range(rounded_moment(instant, fields.precision.unwrap_or(6)).into(), ty)
}

impl Input<'_> {
    fn skip(&mut self, count: usize) {
        self.rest = self.rest.char_indices().nth(count).map_or("", |(at, _)| &self.rest[at..]);
    }

    fn skip_spaces(&mut self) {
        let rest = self.rest.trim_ascii_start();
        (self.spare, self.rest) = (self.spare + (self.rest.len() - rest.len()) as i32, rest);
    }

    /// A number, of exactly `width` characters if that is given, and how many characters it took.
    fn number(&mut self, width: Option<usize>, pattern: &Pattern) -> Result<(i64, usize)> {
        let start = self.rest.trim_ascii_start();
        let sign = usize::from(start.starts_with(['+', '-']));
        let length = sign + start[sign..].bytes().take_while(u8::is_ascii_digit).count();
        let (digits, rest) = start.split_at(length.min(width.unwrap_or(length)));
        if digits.len() == sign || width.is_some_and(|width| length < width) {
            return Err(self.misfit(pattern));
        }
        let taken = std::mem::replace(&mut self.rest, rest).len() - rest.len();
        Ok((digits.parse::<i32>().map_err(|_| field_overflow())?.into(), taken))
    }

    /// Which of the names comes next, from 0.
    fn name<'n>(&mut self, names: impl IntoIterator<Item = &'n str>, pattern: &Pattern) -> Result<i64> {
        let leads = |name: &str| self.rest.get(..name.len()).is_some_and(|head| head.eq_ignore_ascii_case(name));
        let (index, name) = (0..).zip(names).find(|(_, name)| leads(name)).ok_or_else(|| self.misfit(pattern))?;
        self.skip(name.len());
        Ok(index)
    }

    fn misfit(&self, pattern: &Pattern) -> Error {
        invalid(format!("invalid value \"{:.12}\" for \"{}\"", self.rest, pattern.spelling))
    }
}

impl Fields {
    /// A number has a `fixed` width if another follows at once.
    fn read(&mut self, pattern: &Pattern, input: &mut Input, fixed: bool, after_minus: bool) -> Result<()> {
        use Field::*;
        let field = pattern.field;
        let iso = matches!(field, IsoYear(_) | IsoWeek | IsoWeekday);
        if (iso || matches!(field, Year(_) | Month | MonthName(_) | Week | DayOfYear | Day | Weekday))
            && self.iso.replace(iso) == Some(!iso)
        {
            return Err(invalid("invalid combination of date conventions"));
        }
        self.twelve_hours |= matches!(field, Hour12 | Meridiem(_));
        let short = |full: bool| move |name: &'static str| if full { name } else { &name[..3] };
        if field == OffsetHour {
            let signed = input.rest.starts_with(['+', '-', ' ']);
            self.offset_sign = if input.rest.starts_with('-') || (!signed && after_minus) { -1 } else { 1 };
            input.skip(signed.into());
        }
        let width = match field {
            Hour | Hour12 | OffsetHour | OffsetMinute => 2,
            Fraction(digits) => digits as usize,
            IsoWeekday => 1,
            _ => pattern.spelling.len(),
        };
        let (number, taken) = match field {
            Exact => return Ok(()),
            MonthName(full) => (input.name(MONTHS.map(short(full)), pattern)? + 1, 0),
            DayName(full) => (input.name(WEEKDAYS.map(short(full)), pattern)? + 1, 0),
            Era(dots) => (input.name([era(false, dots), era(true, dots)], pattern)?, 0),
            Meridiem(dots) => (input.name([meridiem(false, dots), meridiem(true, dots)], pattern)?, 0),
            _ => input.number(fixed.then_some(width), pattern)?,
        };
        if field.is_number() && pattern.ordinal.is_some() {
            input.skip(2);
        }
        let scaled = |digits: usize| number * 10_i64.pow(digits.saturating_sub(taken) as u32);
        let (slot, number) = match field {
            // A short year is the one nearest to 2020.
            Year(..4) | IsoYear(..4) if taken < 4 => (
                &mut self.year,
                number
                    + match number {
                        ..70 | 100..520 => 2000,
                        70..100 => 1900,
                        _ => 1000,
                    },
            ),
            Year(_) | IsoYear(_) => (&mut self.year, number),
            Month | MonthName(_) => (&mut self.month, number),
            Week | IsoWeek => (&mut self.week, number),
            Day => (&mut self.day, number),
            DayOfYear => (&mut self.day_of_year, number),
            Weekday | DayName(_) => (&mut self.weekday, number),
            IsoWeekday => (&mut self.weekday, if number >= 7 { 1 } else { number + 1 }),
            Julian => (&mut self.julian, number),
            Hour | Hour12 => (&mut self.hour, number),
            Minute => (&mut self.minute, number),
            Second => (&mut self.second, number),
            SecondOfDay => (&mut self.second_of_day, number),
            Fraction(_) if pattern.spelling == "MS" => (&mut self.millis, scaled(3)),
            Fraction(digits) => {
                self.precision = pattern.spelling.starts_with("FF").then_some(digits).or(self.precision);
                (&mut self.micros, scaled(6))
            }
            Era(_) => (&mut self.before_christ, number),
            Meridiem(_) => (&mut self.afternoon, number),
            OffsetHour => (&mut self.offset_hour, number),
            OffsetMinute => {
                self.offset_sign |= 1;
                (&mut self.offset_minute, number)
            }
            _ => return Ok(()),
        };
        match std::mem::replace(slot, number) {
            0 => Ok(()),
            _ if matches!(field, Year(..4) | IsoYear(..4) | Fraction(_) | DayName(_) | IsoWeekday) => {
                Err(refusal(format_args!("a repeated field {}", pattern.spelling)))
            }
            earlier if earlier == number => Ok(()),
            _ => Err(invalid(format!("conflicting values for \"{}\" field in formatting string", pattern.spelling))),
        }
    }

    fn clock(&self) -> Result<i64> {
        let or = |given: i64, otherwise: i64| if given == 0 { otherwise } else { given };
        let all = self.second_of_day;
        let hour = match or(self.hour, all / 3600) {
            hour if !self.twelve_hours => hour,
            hour @ 1..=12 => hour % 12 + 12 * self.afternoon,
            hour => return Err(invalid(format!("hour \"{hour}\" is invalid for the 12-hour clock"))),
        };
        match (hour, or(self.minute, all / 60 % 60), or(self.second, all % 60), self.millis * 1000 + self.micros) {
            (0..24, minute @ 0..60, second @ 0..60, micros @ 0..SECOND) => {
                Ok(hour * HOUR + minute * MINUTE + second * SECOND + micros)
            }
            _ => Err(field_overflow()),
        }
    }

    fn days(&self) -> Result<i64> {
        let year = if self.before_christ == 1 { -self.year } else { self.year };
        let year = year + i64::from(year < 0);
        let first = |month| day_number(year, month, 1).ok_or_else(field_overflow);
        let numbered = |day: i64| match first(1)? + day - 1 {
            _ if self.year == 0 && self.before_christ == 0 => {
                Err(invalid("cannot calculate day of year without year information"))
            }
            today if civil(today).0 == year => Ok(today),
            _ => Err(field_overflow()),
        };
        match (self.julian, self.week, self.day_of_year, self.month, self.day) {
            (0, 0, 0, month, day @ 0..=31) => {
                let today = first(if month == 0 { 1 } else { month })? + day.max(1) - 1;
                let overflows = self.year != 0 && day != 0 && i64::from(civil(today).1.day()) != day;
                if overflows { Err(field_overflow()) } else { Ok(today) }
            }
            (0, 0, 0, ..) => Err(field_overflow()),
            (julian, 0, 0, 0, 0) => Ok(julian - JULIAN_EPOCH),
            (0, week, 0, 0, 0) if self.iso == Some(true) && self.weekday >= 0 => {
                let fourth = first(1)? + 3;
                let monday = fourth - (fourth + 3).rem_euclid(7) + (week - 1) * 7;
                Ok(monday + if self.weekday == 0 { 0 } else { (self.weekday + 5) % 7 })
            }
            (0, week, 0, 0, 0) => numbered((week - 1) * 7 + 1),
            (0, 0, day, 0, 0) => numbered(day),
            _ => Err(refusal("a date that is given in two ways")),
        }
    }
}
