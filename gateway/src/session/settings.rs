//! SET and SHOW. A setting is accepted only with values that have their effect.

use std::collections::BTreeMap;
use std::time::Duration;

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Isolation, Options, Result, SqlState, quote_identifier};
use fedgate_catalog::{Id, Server};

use crate::gateway::SERVER_VERSION;
use crate::sources::SESSION_OPTIONS;
use crate::sql::{self, Modes};

/// In milliseconds, largest first.
const TIME_UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)];
const MESSAGE_LEVELS: &[&str] =
    &["debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"];

#[derive(Clone)]
pub struct Settings {
    pub search_path: Vec<String>,
    pub zone: Zone,
    /// Zero is none, in this and the next.
    pub statement_timeout: Duration,
    pub idle_in_transaction_timeout: Duration,
    pub application_name: String,
    /// Overrides the defaults until the transaction ends.
    pub transaction: Modes,
    default_isolation: Isolation,
    default_read_only: bool,
    client_encoding: &'static str,
    extra_float_digits: &'static str,
    client_min_messages: &'static str,
    /// What SET SERVER OPTION has set, by server.
    server_options: BTreeMap<Id, Options>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            search_path: vec!["$user".to_owned(), "public".to_owned()],
            zone: Zone::default(),
            statement_timeout: Duration::ZERO,
            idle_in_transaction_timeout: Duration::ZERO,
            application_name: String::new(),
            transaction: Modes::default(),
            default_isolation: Isolation::default(),
            default_read_only: false,
            client_encoding: "UTF8",
            extra_float_digits: "1",
            client_min_messages: "notice",
            server_options: BTreeMap::new(),
        }
    }
}

enum Kind {
    Variable {
        show: fn(&Settings) -> String,
        set: fn(&mut Settings, &str) -> Result<()>,
    },
    /// One value, and other spellings of it that SET takes.
    Fixed(&'static str, &'static [&'static str]),
}

/// The name, whether clients are told of each change, and the kind.
const SETTINGS: &[(&str, bool, Kind)] = &[
    (
        "search_path",
        false,
        Kind::Variable {
            show: |s| s.search_path.iter().map(|name| quoted_if_needed(name)).collect::<Vec<_>>().join(", "),
            set: |s, value| name_list(value).map(|names| s.search_path = names),
        },
    ),
    (
        "TimeZone",
        true,
        Kind::Variable { show: |s| s.zone.name().to_owned(), set: |s, value| zone(value).map(|zone| s.zone = zone) },
    ),
    (
        "statement_timeout",
        false,
        Kind::Variable {
            show: |s| show_duration(s.statement_timeout),
            set: |s, value| duration(value).map(|timeout| s.statement_timeout = timeout),
        },
    ),
    (
        "idle_in_transaction_session_timeout",
        false,
        Kind::Variable {
            show: |s| show_duration(s.idle_in_transaction_timeout),
            set: |s, value| duration(value).map(|timeout| s.idle_in_transaction_timeout = timeout),
        },
    ),
    (
        "application_name",
        true,
        Kind::Variable {
            show: |s| s.application_name.clone(),
            set: |s, value| {
                s.application_name = value.chars().take(63).map(|c| if c.is_control() { '?' } else { c }).collect();
                Ok(())
            },
        },
    ),
    // SQL_ASCII asks for no conversion, which is also what UTF8 gets.
    (
        "client_encoding",
        true,
        Kind::Variable {
            show: |s| s.client_encoding.to_owned(),
            set: |s, value| {
                let name = value.replace(['-', '\''], "").to_ascii_uppercase().replace("UNICODE", "UTF8");
                choice(&name, &["UTF8", "SQL_ASCII"]).map(|name| s.client_encoding = name)
            },
        },
    ),
    // Any positive value asks for the shortest exact form.
    (
        "extra_float_digits",
        false,
        Kind::Variable {
            show: |s| s.extra_float_digits.to_owned(),
            set: |s, value| choice(value, &["1", "2", "3"]).map(|digits| s.extra_float_digits = digits),
        },
    ),
    (
        "client_min_messages",
        false,
        Kind::Variable {
            show: |s| s.client_min_messages.to_owned(),
            set: |s, value| choice(value, MESSAGE_LEVELS).map(|level| s.client_min_messages = level),
        },
    ),
    (
        "default_transaction_read_only",
        true,
        Kind::Variable {
            show: |s| on_or_off(s.default_read_only),
            set: |s, value| boolean(value).map(|on| s.default_read_only = on),
        },
    ),
    (
        "transaction_read_only",
        false,
        Kind::Variable {
            show: |s| on_or_off(s.read_only()),
            set: |s, value| boolean(value).map(|on| s.transaction.read_only = Some(on)),
        },
    ),
    (
        "default_transaction_isolation",
        false,
        Kind::Variable {
            show: |s| show_isolation(s.default_isolation),
            set: |s, value| isolation(value).map(|level| s.default_isolation = level),
        },
    ),
    (
        "transaction_isolation",
        false,
        Kind::Variable {
            show: |s| show_isolation(s.isolation()),
            set: |s, value| isolation(value).map(|level| s.transaction.isolation = Some(level)),
        },
    ),
    ("DateStyle", true, Kind::Fixed("ISO, MDY", &["ISO", "ISO,MDY"])),
    ("IntervalStyle", true, Kind::Fixed("postgres", &[])),
    ("bytea_output", false, Kind::Fixed("hex", &[])),
    ("standard_conforming_strings", true, Kind::Fixed("on", &["true"])),
    ("integer_datetimes", true, Kind::Fixed("on", &[])),
    ("server_encoding", true, Kind::Fixed("UTF8", &[])),
    ("server_version", true, Kind::Fixed(SERVER_VERSION, &[])),
    ("server_version_num", false, Kind::Fixed("150000", &[])),
    ("in_hot_standby", true, Kind::Fixed("off", &[])),
];

impl Settings {
    pub fn read_only(&self) -> bool {
        self.transaction.read_only.unwrap_or(self.default_read_only)
    }

    pub fn isolation(&self) -> Isolation {
        self.transaction.isolation.unwrap_or(self.default_isolation)
    }

    pub fn set_modes(&mut self, Modes { isolation, read_only }: Modes, for_session: bool) {
        if for_session {
            self.default_isolation = isolation.unwrap_or(self.default_isolation);
            self.default_read_only = read_only.unwrap_or(self.default_read_only);
        } else {
            let before = self.transaction;
            self.transaction =
                Modes { isolation: isolation.or(before.isolation), read_only: read_only.or(before.read_only) };
        }
    }

    /// For a change in a transaction that is under way, which keeps its level and can only become READ ONLY.
    pub fn keep_modes(&mut self, before: &Self) -> Result<()> {
        let too_late = |what| Error::new(SqlState::ACTIVE_TRANSACTION, format!("{what} must be set before any query"));
        if *self.transaction.isolation.get_or_insert(before.isolation()) != before.isolation() {
            return Err(too_late("the transaction's isolation level"));
        }
        if before.read_only() && !*self.transaction.read_only.get_or_insert(true) {
            return Err(too_late("transaction read-write mode"));
        }
        Ok(())
    }

    /// Whether the client wants messages of this level, which is `notice` or `warning`.
    pub fn wants(&self, level: &str) -> bool {
        MESSAGE_LEVELS.iter().skip_while(|known| **known != self.client_min_messages).any(|known| *known == level)
    }

    /// The setting's proper name and its value.
    pub fn show(&self, name: &str) -> Result<(&'static str, String)> {
        find(name).map(|(name, _, kind)| (*name, self.value(kind)))
    }

    /// The settings that clients keep track of.
    pub fn reported(&self) -> Vec<(&'static str, String)> {
        SETTINGS.iter().filter(|setting| setting.1).map(|(name, _, kind)| (*name, self.value(kind))).collect()
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let (name, _, kind) = find(name)?;
        match kind {
            Kind::Variable { set, .. } => {
                set(self, value).map_err(|error| error.about(format_args!("parameter \"{name}\"")))
            }
            Kind::Fixed(only, others) if others.iter().chain([only]).any(|same| same.eq_ignore_ascii_case(value)) => {
                Ok(())
            }
            Kind::Fixed(only, _) => {
                Err(Error::new(SqlState::FIXED_SETTING, format!("parameter \"{name}\" cannot be changed"))
                    .with_hint(format!("At the gateway it is always '{only}'.")))
            }
        }
    }

    /// SET with its list of values, where each value of `search_path` is one name.
    pub fn set_list(&mut self, name: &str, items: &[String]) -> Result<()> {
        let is_path = name.eq_ignore_ascii_case("search_path");
        let items: Vec<_> =
            items.iter().map(|item| if is_path { quote_identifier(item) } else { item.clone() }).collect();
        self.set(name, &items.join(", "))
    }

    /// This connection's value of a server's option, or else the server's own.
    pub fn server_option<'a>(&'a self, server: &'a Server, name: &str) -> Option<&'a str> {
        self.server_options.get(&server.id).and_then(|options| options.get(name)).or_else(|| server.options.get(name))
    }

    /// A `value` of `None` goes back to the server's own.
    pub fn set_server_option(&mut self, server: Id, name: &str, value: Option<&str>) -> Result<()> {
        if SESSION_OPTIONS.iter().all(|spec| spec.name != name) {
            let valid: Vec<_> = SESSION_OPTIONS.iter().map(|spec| spec.name).collect();
            return Err(Error::new(SqlState::INVALID_OPTION_NAME, format!("SET SERVER OPTION cannot set {name}"))
                .with_hint(format!("Valid options: {}. ALTER SERVER sets a server's others.", valid.join(", "))));
        }
        let mut options = self.server_options.get(&server).cloned().unwrap_or_default();
        match value {
            Some(value) => options.insert(name, value.to_owned()),
            None => options.remove(name),
        };
        options.validate(SESSION_OPTIONS)?;
        self.server_options.insert(server, options);
        Ok(())
    }

    /// Takes one setting, or all, from `login`.
    pub fn reset(&mut self, name: Option<&str>, login: &Self) -> Result<()> {
        match name {
            Some(name) => self.set(name, &login.show(name)?.1)?,
            None => *self = Self { transaction: self.transaction, ..login.clone() },
        }
        Ok(())
    }

    fn value(&self, kind: &Kind) -> String {
        match kind {
            Kind::Variable { show, .. } => show(self),
            Kind::Fixed(value, _) => (*value).to_owned(),
        }
    }
}

fn find(name: &str) -> Result<&'static (&'static str, bool, Kind)> {
    SETTINGS.iter().find(|setting| setting.0.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let variable = SETTINGS.iter().filter(|setting| matches!(setting.2, Kind::Variable { .. }));
        Error::new(SqlState::UNDEFINED_OBJECT, format!("unrecognized configuration parameter \"{name}\"")).with_hint(
            format!("These can be set: {}.", variable.map(|setting| setting.0).collect::<Vec<_>>().join(", ")),
        )
    })
}

fn invalid(value: &str, valid: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid value \"{value}\""))
        .with_hint(format!("Valid values: {valid}."))
}

fn choice(value: &str, choices: &[&'static str]) -> Result<&'static str> {
    choices
        .iter()
        .copied()
        .find(|choice| choice.eq_ignore_ascii_case(value))
        .ok_or_else(|| invalid(value, &choices.join(", ")))
}

fn boolean(value: &str) -> Result<bool> {
    Type::Bool.parse(value, &Zone::utc()).map(|truth| truth == Value::Bool(true)).map_err(|_| invalid(value, "on, off"))
}

fn isolation(value: &str) -> Result<Isolation> {
    sql::isolation(&value.to_ascii_lowercase())?.ok_or_else(|| invalid(value, "read committed, repeatable read"))
}

fn show_isolation(level: Isolation) -> String {
    if level == Isolation::RepeatableRead { "repeatable read" } else { "read committed" }.to_owned()
}

fn on_or_off(on: bool) -> String {
    if on { "on" } else { "off" }.to_owned()
}

/// A bare number is hours east of Greenwich. It becomes a POSIX rule, in which east is negative.
fn zone(value: &str) -> Result<Zone> {
    let Some(hours) = value.parse::<f64>().ok().filter(|hours| hours.abs() < 24.0) else { return Zone::named(value) };
    let minutes = (hours.abs() * 60.0).round() as u32;
    let clock = if minutes.is_multiple_of(60) {
        format!("{:02}", minutes / 60)
    } else {
        format!("{:02}:{:02}", minutes / 60, minutes % 60)
    };
    let (east, west) = if hours < 0.0 { ('-', '+') } else { ('+', '-') };
    Zone::named(&format!("<{east}{}>{west}{clock}", clock.replace(':', "")))
}

fn duration(value: &str) -> Result<Duration> {
    let (number, unit) = value.split_at(value.find(char::is_alphabetic).unwrap_or(value.len()));
    let unit = if unit.is_empty() {
        Some(1)
    } else {
        TIME_UNITS.iter().find(|known| known.0 == unit.trim()).map(|known| known.1)
    };
    let millis = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| (number * unit as f64).round());
    let millis = millis.filter(|millis| (0.0..=i32::MAX.into()).contains(millis));
    millis
        .map(|millis| Duration::from_millis(millis as u64))
        .ok_or_else(|| invalid(value, "0 for none, or up to 24 days in ms, s, min, h or d"))
}

fn show_duration(duration: Duration) -> String {
    let millis = duration.as_millis() as u64;
    let unit = TIME_UNITS.iter().find(|(_, size)| millis > 0 && millis.is_multiple_of(*size));
    unit.map_or_else(|| "0".to_owned(), |(unit, size)| format!("{}{unit}", millis / size))
}

fn name_list(value: &str) -> Result<Vec<String>> {
    let (mut names, mut quoted, mut previous) = (vec![String::new()], false, ' ');
    for character in value.chars() {
        let last = names.len() - 1;
        match character {
            '"' if !quoted && previous == '"' => {
                names[last].push('"');
                quoted = true;
            }
            '"' => quoted = !quoted,
            _ if quoted => names[last].push(character),
            ',' => names.push(String::new()),
            _ if character.is_whitespace() => {}
            _ => names[last].push(character.to_ascii_lowercase()),
        }
        previous = character;
    }
    if quoted { Err(invalid(value, "schema names separated by commas")) } else { Ok(names) }
}

fn quoted_if_needed(name: &str) -> String {
    let plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if plain { name.to_owned() } else { quote_identifier(name) }
}
