//! The source's errors under PostgreSQL's codes.

use fedgate_api::{Error, SqlState};
use mysql_async::{DriverError, IoError, ServerError};

pub const DUPLICATE_KEY: u16 = 1062;
pub const SYNTAX: u16 = 1064;
pub const NO_SUCH_SESSION: u16 = 1094;
pub const DENIED: u16 = 1142;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const LOCK_TIMEOUT: u16 = 1205;
pub const DEADLOCK: u16 = 1213;
pub const UNREADABLE_LOG: u16 = 1236;
pub const STILL_REFERENCED: u16 = 1451;
pub const OVERFLOW: u16 = 1690;

const REFRESH: &str = "If the remote table has changed, run ALTER NICKNAME ... REFRESH.";
const RESTORE: &str = "Restore the remote table, or point the nickname at another with CREATE OR REPLACE NICKNAME.";
const RETRY: &str = "Run the transaction again.";

pub fn code(error: &mysql_async::Error) -> Option<u16> {
    if let mysql_async::Error::Server(refusal) = error { Some(refusal.code) } else { None }
}

/// A shutdown, a KILL, an idle timeout, or a packet that was too large.
pub fn ends_session(refusal: &ServerError) -> bool {
    matches!(refusal.code, 1053 | 1153 | 1927 | 4031)
}

/// Without the driver's wrapping.
pub fn cause(error: &mysql_async::Error) -> String {
    match error {
        mysql_async::Error::Server(refusal) => refusal.message.clone(),
        mysql_async::Error::Io(IoError::Io(cause)) => cause.to_string(),
        mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => "it does not offer TLS".to_owned(),
        mysql_async::Error::Driver(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

pub fn refused(server: &str, refusal: &ServerError) -> Error {
    let (state, hint) = match refusal.code {
        1022 | DUPLICATE_KEY | 1586 => (SqlState::UNIQUE_VIOLATION, None),
        1048 | 1364 => (SqlState::NOT_NULL_VIOLATION, None),
        1216 | 1217 | STILL_REFERENCED | 1452 => (SqlState::FOREIGN_KEY_VIOLATION, None),
        3819 | 4025 => (SqlState::CHECK_VIOLATION, None),
        1265 | 1366 | 3140 => (SqlState::INVALID_TEXT, None),
        1044 | DENIED | 1143 | 1227 | 1345 | 1370 => {
            (SqlState::INSUFFICIENT_PRIVILEGE, Some("At the source, grant it to the user mapping's REMOTE_AUTHID."))
        }
        1049 => (SqlState::UNDEFINED_SCHEMA, Some("A schema of a MySQL server is one of its databases.")),
        1050 => (SqlState::DUPLICATE_TABLE, None),
        1051 | NO_SUCH_TABLE | 1356 => (SqlState::UNDEFINED_TABLE, Some(RESTORE)),
        1054 => (SqlState::UNDEFINED_COLUMN, Some(REFRESH)),
        1060 => (SqlState::DUPLICATE_COLUMN, None),
        SYNTAX => (SqlState::SYNTAX_ERROR, None),
        1305 => (SqlState::UNDEFINED_FUNCTION, None),
        1021 | 1114 => (SqlState::DISK_FULL, None),
        1290 | 1792 | 1836 => (SqlState::READ_ONLY_TRANSACTION, None),
        LOCK_TIMEOUT => (SqlState::LOCK_NOT_AVAILABLE, Some(RETRY)),
        DEADLOCK => (SqlState::DEADLOCK, Some(RETRY)),
        1020 | 1412 => (SqlState::SERIALIZATION_FAILURE, Some(RETRY)),
        1317 | 1969 | 3024 => (SqlState::QUERY_CANCELED, None),
        // These classes mean the same in both, and 45 is what a trigger signals.
        _ if ["21", "22", "23", "45"].iter().any(|class| refusal.state.starts_with(class)) => {
            (SqlState::parse(&refusal.state).unwrap_or(SqlState::SOURCE_ERROR), None)
        }
        _ => (SqlState::SOURCE_ERROR, None),
    };
    let error = Error::new(state, format!("server \"{server}\": {}", refusal.message));
    hint.into_iter().fold(error.with_detail(format!("Its error number is {}.", refusal.code)), Error::with_hint)
}

pub fn connecting(server: &str, error: &mysql_async::Error) -> Error {
    let (state, hint) = match code(error) {
        Some(1045 | 1698) => (
            SqlState::INVALID_PASSWORD,
            format!(
                "Check REMOTE_AUTHID and the password, and correct them with ALTER USER MAPPING FOR ... SERVER {server}."
            ),
        ),
        Some(1044 | 1049) => {
            (SqlState::UNDEFINED_DATABASE, format!("Correct DBNAME with ALTER SERVER {server}, or grant it."))
        }
        Some(1040 | 1203 | 1226) => (
            SqlState::TOO_MANY_CONNECTIONS,
            format!("Lower MAX_CONNECTIONS with ALTER SERVER {server}. Cancels need one more."),
        ),
        _ => (
            SqlState::CANNOT_CONNECT,
            format!(
                "Check that the source is running, or correct HOST, PORT and the SSL options with ALTER SERVER {server}."
            ),
        ),
    };
    Error::new(state, format!("could not connect to server \"{server}\": {}", cause(error))).with_hint(hint)
}
