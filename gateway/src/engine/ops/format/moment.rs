//! Templates for dates and times, and writing by them.

use std::fmt::Write;

use fedgate_api::types::datetime::{
    DAY, HOUR, JULIAN_EPOCH, MINUTE, MONTHS, SECOND, WEEKDAYS, civil, is_finite, iso_week,
};
use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

use super::{keyword, literal, ordinal_suffix};
use crate::engine::ops::function::text_value;
use crate::engine::refusal;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Field {
    Century,
    /// With so many digits.
    Year(u32),
    IsoYear(u32),
    YearWithComma,
    Quarter,
    Month,
    Week,
    IsoWeek,
    WeekOfMonth,
    DayOfYear,
    IsoDayOfYear,
    Day,
    Weekday,
    IsoWeekday,
    Julian,
    Hour,
    Hour12,
    Minute,
    Second,
    SecondOfDay,
    Fraction(u32),
    /// Whether in full.
    MonthName(bool),
    DayName(bool),
    RomanMonth,
    /// Whether with periods.
    Era(bool),
    Meridiem(bool),
    Zone,
    Offset,
    OffsetHour,
    OffsetMinute,
    /// Spaces in the input count from here on.
    Exact,
}

/// A pattern comes before any that is the start of it.
#[rustfmt::skip]
const PATTERNS: &[(&str, Field)] = {
    use Field::*;
    &[
        ("A.D.", Era(true)), ("B.C.", Era(true)), ("AD", Era(false)), ("BC", Era(false)), ("CC", Century),
        ("A.M.", Meridiem(true)), ("P.M.", Meridiem(true)), ("AM", Meridiem(false)), ("PM", Meridiem(false)),
        ("DAY", DayName(true)), ("Day", DayName(true)), ("DY", DayName(false)), ("Dy", DayName(false)),
        ("DDD", DayOfYear), ("DD", Day), ("D", Weekday), ("IDDD", IsoDayOfYear), ("ID", IsoWeekday), ("J", Julian),
        ("FF1", Fraction(1)), ("FF2", Fraction(2)), ("FF3", Fraction(3)), ("FF4", Fraction(4)), ("FF5", Fraction(5)),
        ("FF6", Fraction(6)), ("MS", Fraction(3)), ("US", Fraction(6)), ("FX", Exact),
        ("HH24", Hour), ("HH12", Hour12), ("HH", Hour12), ("MI", Minute),
        ("SSSSS", SecondOfDay), ("SSSS", SecondOfDay), ("SS", Second),
        ("IW", IsoWeek), ("WW", Week), ("W", WeekOfMonth), ("Q", Quarter), ("MM", Month), ("RM", RomanMonth),
        ("MONTH", MonthName(true)), ("Month", MonthName(true)), ("MON", MonthName(false)), ("Mon", MonthName(false)),
        ("IYYY", IsoYear(4)), ("IYY", IsoYear(3)), ("IY", IsoYear(2)), ("I", IsoYear(1)),
        ("Y,YYY", YearWithComma), ("YYYY", Year(4)), ("YYY", Year(3)), ("YY", Year(2)), ("Y", Year(1)),
        ("OF", Offset), ("TZH", OffsetHour), ("TZM", OffsetMinute), ("TZ", Zone),
    ]
};

pub struct Pattern {
    pub field: Field,
    /// As the table has it, which gives the case of a name unless `lower` is set.
    pub spelling: &'static str,
    lower: bool,
    /// `FM`.
    pub unpadded: bool,
    /// `TH` or `th`.
    pub ordinal: Option<bool>,
}

pub enum Item {
    Pattern(Pattern),
    /// And whether it is a space or a separator outside quotes.
    Literal(char, bool),
}

pub fn is_separator(letter: char) -> bool {
    letter.is_ascii_punctuation() || letter.is_ascii_whitespace()
}

/// `ty` is that of the value to write, or text if the template is for reading.
pub fn template(mut text: &str, ty: Type) -> Result<Vec<Item>> {
    use Field::*;
    let mut items = Vec::new();
    while !text.is_empty() {
        let unpadded = keyword(&mut text, "FM").is_some();
        let translated = !unpadded && keyword(&mut text, "TM").is_some();
        let found =
            PATTERNS.iter().find_map(|(spelling, field)| Some((keyword(&mut text, spelling)?, *spelling, *field)));
        let Some((upper, spelling, field)) = found else {
            let bare = !text.starts_with('"');
            items.extend(literal(&mut text).chars().map(|letter| Item::Literal(letter, bare && is_separator(letter))));
            continue;
        };
        let lacking = match ty {
            Type::Text => {
                matches!(field, Century | YearWithComma | WeekOfMonth | IsoDayOfYear | RomanMonth | Zone | Offset)
            }
            Type::Interval => {
                matches!(field, IsoYear(_) | IsoWeek | IsoDayOfYear | Julian | RomanMonth | YearWithComma)
            }
            _ => false,
        };
        let ordinal = keyword(&mut text, "TH");
        if lacking || translated || (ordinal.is_none() && text.starts_with("SP")) {
            return Err(refusal(format_args!("this use of the pattern {spelling}")));
        }
        items.push(Item::Pattern(Pattern { field, spelling, lower: !upper, unpadded, ordinal }));
    }
    Ok(items)
}

#[derive(Default)]
struct Parts {
    year: i64,
    month: i64,
    day: i64,
    day_of_year: i64,
    clock: i64,
    /// The day's number, unless it is an interval.
    today: Option<i64>,
    offset: i64,
}

pub fn write(value: &Value, ty: Type, template: &[Item], zone: &Zone) -> Result<Value<'static>> {
    let (parts, instant) = match *value {
        Value::Interval(span) => {
            let (months, day) = (i64::from(span.months), i64::from(span.days));
            let (year, month, day_of_year) = (months / 12, months % 12, months * 30 + day);
            (Parts { year, month, day, day_of_year, clock: span.micros, ..Parts::default() }, None)
        }
        Value::Int(moment) if is_finite(moment, ty) => {
            let instant = (ty == Type::TimestampTz).then_some(moment);
            let local = instant.map_or(moment, |instant| zone.to_local(instant));
            let (today, clock) = (local.div_euclid(DAY), local.rem_euclid(DAY));
            let (year, date) = civil(today);
            let (month, day, day_of_year) = (date.month().into(), date.day().into(), date.day_of_year().into());
            (Parts { year, month, day, day_of_year, clock, today: Some(today), offset: local - moment }, instant)
        }
        _ => return Ok(Value::Null),
    };
    let mut out = String::with_capacity(32);
    for item in template {
        let start = out.len();
        match item {
            Item::Literal(letter, _) => out.push(*letter),
            Item::Pattern(pattern) => {
                match (pattern.field, instant) {
                    (Field::Zone, Some(instant)) => out.push_str(&zone.abbreviation(instant)),
                    _ => parts.write(pattern, &mut out)?,
                }
                if pattern.lower {
                    out[start..].make_ascii_lowercase();
                } else if !pattern.spelling.ends_with(char::is_lowercase) {
                    out[start..].make_ascii_uppercase();
                }
            }
        }
        if let Item::Pattern(pattern @ Pattern { ordinal: Some(upper), .. }) = item
            && pattern.field.is_number()
            && out.len() > start
        {
            out += &ordinal_suffix(&out[start..], *upper);
        }
    }
    text_value(out)
}

impl Field {
    pub fn is_number(self) -> bool {
        use Field::*;
        !matches!(
            self,
            MonthName(_)
                | DayName(_)
                | RomanMonth
                | Era(_)
                | Meridiem(_)
                | Zone
                | Offset
                | OffsetHour
                | OffsetMinute
                | Exact
        )
    }
}

impl Parts {
    fn write(&self, pattern: &Pattern, out: &mut String) -> Result<()> {
        use Field::*;
        const ROMAN: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];
        let today = || {
            self.today.ok_or_else(|| {
                Error::new(SqlState::INVALID_DATETIME, "invalid format specification for an interval value")
            })
        };
        let weekday = || today().map(|today| (today + 4).rem_euclid(7));
        let padded = |width: usize| if pattern.unpadded { 0 } else { width };
        // A minus sign takes no digit's place.
        let signed = |number: i64, width: usize| (number, padded(width + usize::from(number < 0)));
        let year = |year: i64, digits: u32| {
            let year = if year <= 0 && self.today.is_some() { 1 - year } else { year };
            (
                if digits == 4 { year } else { year % 10_i64.pow(digits) },
                if digits == 1 { 0 } else { signed(year, digits as usize).1 },
            )
        };
        let mut word = |word: &str, width: usize| write!(out, "{word:0$}", padded(width)).map_err(Error::internal);
        let mut name = |name: &str, full: bool| if full { word(name, 9) } else { word(&name[..3], 0) };
        let (hour, east) = (self.clock / HOUR, self.offset.abs());
        let (number, width) = match pattern.field {
            MonthName(full) => return today().and_then(|_| name(MONTHS[self.month as usize - 1], full)),
            DayName(full) => return name(WEEKDAYS[weekday()? as usize], full),
            RomanMonth => return today().and_then(|_| word(ROMAN[self.month as usize - 1], 4)),
            Era(dots) => return today().and_then(|_| word(era(self.year <= 0, dots), 0)),
            Meridiem(dots) => return word(meridiem(hour % 24 >= 12, dots), 0),
            Zone => return today().map(drop),
            Exact => return Ok(()),
            Quarter if self.month == 0 => return Ok(()),
            field @ (Offset | OffsetHour) => {
                let (sign, width) =
                    (if self.offset < 0 { '-' } else { '+' }, if field == Offset { padded(2) } else { 2 });
                today().and_then(|_| word(&format!("{sign}{:0width$}", east / HOUR), 0))?;
                return if field == Offset && east % HOUR != 0 {
                    word(&format!(":{:02}", east / MINUTE % 60), 0)
                } else {
                    Ok(())
                };
            }
            YearWithComma => return word(&format!("{},{:03}", year(self.year, 4).0 / 1000, year(self.year, 3).0), 0),
            OffsetMinute => today().map(|_| (east / MINUTE % 60, 2))?,
            Century if self.today.is_none() => signed(self.year / 100, 2),
            Century => signed((self.year - 1).div_euclid(100) + i64::from(self.year > 0), 2),
            Year(digits) => year(self.year, digits),
            IsoYear(digits) => year(iso_week(today()?).0, digits),
            Quarter => ((self.month - 1) / 3 + 1, 0),
            Month => signed(self.month, 2),
            Week => ((self.day_of_year - 1) / 7 + 1, padded(2)),
            IsoWeek => (iso_week(today()?).1, padded(2)),
            WeekOfMonth => ((self.day - 1) / 7 + 1, 0),
            DayOfYear => (self.day_of_year, padded(3)),
            IsoDayOfYear => ((iso_week(today()?).1 - 1) * 7 + (weekday()? + 6) % 7 + 1, padded(3)),
            Day => (self.day, padded(2)),
            Weekday => (weekday()? + 1, 0),
            IsoWeekday => ((weekday()? + 6) % 7 + 1, 0),
            Julian => (today()? + JULIAN_EPOCH, 0),
            Hour => signed(hour, 2),
            Hour12 => (if hour % 12 == 0 { 12 } else { hour % 12 }, signed(hour, 2).1),
            Minute => signed(self.clock / MINUTE % 60, 2),
            Second => signed(self.clock / SECOND % 60, 2),
            SecondOfDay => (self.clock / SECOND, 0),
            Fraction(digits) => (self.clock % SECOND / 10_i64.pow(6 - digits), digits as usize),
        };
        write!(out, "{number:0width$}").map_err(Error::internal)
    }
}

pub fn era(before_christ: bool, dots: bool) -> &'static str {
    [["AD", "A.D."], ["BC", "B.C."]][usize::from(before_christ)][usize::from(dots)]
}

pub fn meridiem(afternoon: bool, dots: bool) -> &'static str {
    [["AM", "A.M."], ["PM", "P.M."]][usize::from(afternoon)][usize::from(dots)]
}
