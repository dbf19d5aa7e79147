//! The units of intervals, `extract` and `date_trunc`.

/// Those up to `Millennium` are in order of length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Offset,
    OffsetHour,
    OffsetMinute,
}

impl Unit {
    /// Takes lower case. As in PostgreSQL, only the first ten letters count.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.get(..10).unwrap_or(name) {
            "us" | "usec" | "usecs" | "usecond" | "useconds" | "microsecon" => Self::Microsecond,
            "ms" | "msec" | "msecs" | "msecond" | "mseconds" | "millisecon" => Self::Millisecond,
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Second,
            "m" | "min" | "mins" | "minute" | "minutes" => Self::Minute,
            "h" | "hr" | "hrs" | "hour" | "hours" => Self::Hour,
            "d" | "day" | "days" => Self::Day,
            "w" | "week" | "weeks" => Self::Week,
            "mon" | "mons" | "month" | "months" => Self::Month,
            "qtr" | "quarter" => Self::Quarter,
            "y" | "yr" | "yrs" | "year" | "years" => Self::Year,
            "dec" | "decs" | "decade" | "decades" => Self::Decade,
            "c" | "cent" | "century" | "centuries" => Self::Century,
            "mil" | "mils" | "millennium" | "millennia" => Self::Millennium,
            "timezone" => Self::Offset,
            "timezone_h" => Self::OffsetHour,
            "timezone_m" => Self::OffsetMinute,
            _ => return None,
        })
    }

    /// The length of a unit below a day.
    pub fn micros(self) -> Option<i64> {
        [1, 1000, super::SECOND, super::MINUTE, super::HOUR].get(self as usize).copied()
    }

    /// The length of a month or a longer unit.
    pub fn months(self) -> Option<i64> {
        [1, 3, 12, 120, 1200, 12_000].get((self as usize).checked_sub(Self::Month as usize)?).copied()
    }
}
