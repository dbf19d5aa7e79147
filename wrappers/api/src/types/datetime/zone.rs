//! Time zones.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::tokens::{Clock, whole};
use super::{CYCLE_DAYS, DAY, HOUR, MINUTE, SECOND, utc};
use crate::{Error, Result, SqlState};

#[derive(Clone, Debug)]
pub struct Zone {
    name: String,
    rules: TimeZone,
    /// Whether it comes with a session's conventions for reading dates.
    pub(super) of_session: bool,
}

/// A new session's.
impl Default for Zone {
    fn default() -> Self {
        Self { of_session: true, ..Self::utc() }
    }
}

impl Zone {
    /// For values that belong to no session, such as those stored in SQLite. Nothing says whether their month or their
    /// day comes first, or which zone an abbreviation means, so such spellings are not read.
    pub fn utc() -> Self {
        Self { name: "UTC".to_owned(), rules: TimeZone::UTC, of_session: false }
    }

    /// An IANA name in any case, or a POSIX rule such as `GMT-02:00`, which is what JDBC sends for a fixed offset.
    pub fn named(name: &str) -> Result<Self> {
        match TimeZone::get(name).or_else(|_| TimeZone::posix(name)) {
            Ok(rules) if !rules.is_unknown() => {
                Ok(Self { name: rules.iana_name().unwrap_or(name).to_owned(), rules, of_session: true })
            }
            _ => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("time zone \"{name}\" not recognized"))
                .with_hint("Use a name such as 'Europe/Berlin' or 'UTC'.")),
        }
    }

    /// A zone as AT TIME ZONE reads it. An abbreviation wins over a name, so `CET` has no summer time, and a bare
    /// offset counts westward, as in POSIX.
    pub fn spelled(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        if let Some(offset) = abbreviated(&lower) {
            return Self::fixed(offset);
        }
        if let Ok(zone) = TimeZone::get(name).map_err(Error::internal).and_then(|_| Self::named(name)) {
            return Ok(zone);
        }
        let amount = lower.trim_start_matches(|letter: char| letter.is_ascii_lowercase());
        let unsigned = amount.strip_prefix(['+', '-']).unwrap_or(amount);
        let west = match whole(unsigned) {
            Some(hours) => hours.checked_mul(HOUR),
            None => Clock::read(unsigned).filter(|_| !unsigned.contains('.')).and_then(Clock::micros),
        };
        match west {
            Some(west) if west < DAY => Self::fixed(if amount.starts_with('-') { west } else { -west }),
            _ if could_abbreviate(name) || name.contains(|letter: char| letter.is_ascii_digit()) => {
                Err(Error::unsupported(format_args!("the time zone \"{name}\""))
                    .with_hint("Use a name such as 'Europe/Berlin' or 'UTC'."))
            }
            _ => Self::named(name),
        }
    }

    /// So many microseconds east of Greenwich.
    pub(super) fn fixed(east: i64) -> Result<Self> {
        let offset = Offset::from_seconds((east / SECOND) as i32).map_err(Error::internal)?;
        Ok(Self { name: String::new(), rules: TimeZone::fixed(offset), of_session: true })
    }

    /// Such as `CEST`.
    pub fn abbreviation(&self, instant: i64) -> String {
        self.rules.to_offset_info(Self::nearby(instant)).abbreviation().to_owned()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The wall-clock time at an instant.
    pub fn to_local(&self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.rules.to_offset(Self::nearby(instant)).seconds()) * SECOND)
    }

    /// The instant of a wall-clock time. In a skipped or repeated hour it takes standard time, as PostgreSQL does.
    pub fn to_instant(&self, local: i64) -> i64 {
        let offset = match self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(Self::nearby(local))).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } => before,
            AmbiguousOffset::Fold { after, .. } => after,
        };
        local.saturating_sub(i64::from(offset.seconds()) * SECOND)
    }

    /// A moment in jiff's range to which the same zone rules apply.
    fn nearby(micros: i64) -> Timestamp {
        const CYCLE: i64 = CYCLE_DAYS * 86_400;
        let seconds = micros.div_euclid(SECOND);
        utc(if seconds > 2 * CYCLE { CYCLE + seconds % CYCLE } else { seconds.max(-CYCLE) })
    }
}

/// The offset of a common abbreviation that PostgreSQL's default set gives a fixed one.
pub(super) fn abbreviated(word: &str) -> Option<i64> {
    let minutes = match word {
        "hst" => -600,
        "akst" => -540,
        "pst" | "akdt" => -480,
        "mst" | "pdt" => -420,
        "cst" | "mdt" => -360,
        "est" | "cdt" => -300,
        "ast" | "edt" => -240,
        "nst" => -210,
        "adt" | "brt" => -180,
        "ndt" => -150,
        "z" | "zulu" | "ut" | "utc" | "uct" | "gmt" | "wet" => 0,
        "bst" | "cet" | "met" | "mez" | "wat" => 60,
        "cest" | "mest" | "mesz" | "eet" | "ist" | "sast" => 120,
        "eest" | "eat" | "idt" => 180,
        "pkt" => 300,
        "ict" => 420,
        "hkt" | "pht" | "myt" | "awst" => 480,
        "jst" | "kst" => 540,
        "acst" => 570,
        "aest" => 600,
        "acdt" => 630,
        "aedt" => 660,
        "nzst" => 720,
        "nzdt" => 780,
        _ => return None,
    };
    Some(minutes * MINUTE)
}

/// Whether it has the form of the other abbreviations in that set.
pub(super) fn could_abbreviate(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    (3..=6).contains(&word.len()) && (word.ends_with('t') || matches!(word.as_str(), "bra" | "msd" | "msk"))
}
