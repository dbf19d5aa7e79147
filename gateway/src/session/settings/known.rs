//! The settings that there are.

use fedgate_api::{Error, Result, SqlState, quote_if_needed};

use super::values::{boolean, choice, duration, isolation, name_list, on_or_off, show_duration, show_isolation, zone};
use super::{MESSAGE_LEVELS, Settings};
use crate::gateway::SERVER_VERSION;

pub enum Kind {
    Variable {
        show: fn(&Settings) -> String,
        set: fn(&mut Settings, &str) -> Result<()>,
    },
    /// It is about who the user is, which [`Settings::assign`] changes.
    Identity(fn(&Settings) -> String),
    /// One value, and other spellings of it that SET takes.
    Fixed(&'static str, &'static [&'static str]),
}

/// The name, whether clients are told of each change, and the kind.
pub const SETTINGS: &[(&str, bool, Kind)] = &[
    (
        "search_path",
        false,
        Kind::Variable {
            show: |s| s.search_path.iter().map(|name| quote_if_needed(name)).collect::<Vec<_>>().join(", "),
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
    ("role", false, Kind::Identity(|s| s.role.as_ref().map_or("none", |role| &role.name).to_owned())),
    ("session_authorization", true, Kind::Identity(|s| s.session_user.name.clone())),
    ("is_superuser", true, Kind::Identity(|s| on_or_off(s.user().superuser))),
    ("DateStyle", true, Kind::Fixed("ISO, MDY", &["ISO", "ISO,MDY"])),
    ("IntervalStyle", true, Kind::Fixed("postgres", &[])),
    ("bytea_output", false, Kind::Fixed("hex", &[])),
    ("standard_conforming_strings", true, Kind::Fixed("on", &["true"])),
    ("integer_datetimes", true, Kind::Fixed("on", &[])),
    ("server_encoding", true, Kind::Fixed("UTF8", &[])),
    ("server_version", true, Kind::Fixed(SERVER_VERSION, &[])),
    ("server_version_num", false, Kind::Fixed("150000", &[])),
    ("in_hot_standby", true, OFF),
    ("password_encryption", false, Kind::Fixed("scram-sha-256", &[])),
    ("lc_collate", false, Kind::Fixed("C", &[])),
    ("lc_ctype", false, Kind::Fixed("C", &[])),
    ("max_identifier_length", false, Kind::Fixed("63", &[])),
    ("max_index_keys", false, Kind::Fixed("32", &[])),
    ("max_function_args", false, Kind::Fixed("100", &[])),
    ("default_tablespace", false, Kind::Fixed("", &[])),
    ("lock_timeout", false, Kind::Fixed("0", &[])),
    ("idle_session_timeout", false, Kind::Fixed("0", &[])),
    ("default_transaction_deferrable", false, OFF),
    ("transaction_deferrable", false, OFF),
    ("jit", false, OFF),
];
const OFF: Kind = Kind::Fixed("off", &["false"]);

pub fn find(name: &str) -> Result<&'static (&'static str, bool, Kind)> {
    SETTINGS.iter().find(|setting| setting.0.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let variable = SETTINGS.iter().filter(|setting| matches!(setting.2, Kind::Variable { .. }));
        Error::new(SqlState::UNDEFINED_OBJECT, format!("unrecognized configuration parameter \"{name}\"")).with_hint(
            format!("These can be set: {}.", variable.map(|setting| setting.0).collect::<Vec<_>>().join(", ")),
        )
    })
}
