//! The settings that the gateway makes at a source.

use fedgate_api::{postgres_literal, quote_identifier};

use crate::connection::PostgresConnection;

const CATALOG: &str = "pg_catalog";

/// With it the source notices by itself that the gateway has died, and ends the statement.
pub const WATCH_CLIENT: (&str, &str) = ("client_connection_check_interval", "500");

/// By default PostgreSQL compiles a query that it expects to take a tenth of a second, which takes about as long. This
/// raises each threshold fifty times, unless somebody has chosen it.
pub const COMPILE_LESS: &str = "
SELECT pg_catalog.set_config(name, raised, false)
FROM (VALUES ('jit_above_cost', '100000', '5e6'), ('jit_inline_above_cost', '500000', '25e6'),
             ('jit_optimize_above_cost', '500000', '25e6')) thresholds (name, usual, raised)
WHERE pg_catalog.current_setting(name, true) OPERATOR(pg_catalog.=) usual";

/// PostgreSQL's default is ten times the cost of reading a row, so it runs a query that gives many rows on one core.
/// For a grouping the default does better.
pub const MORE_IN_PARALLEL: &str =
    "SELECT set_config('parallel_tuple_cost', '0.01', true) WHERE current_setting('parallel_tuple_cost', true) = '0.1'";

/// The text forms that clients are told to expect, whatever the source's defaults are.
pub const TEXT_FORMS: [(&str, &str); 6] = [
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("array_nulls", "on"),
    ("xmloption", "content"),
];

impl PostgresConnection {
    /// The statement that opens each transaction which reads. Nothing can be written in it, and only built-in names
    /// and those in `schemas` resolve.
    pub(crate) fn read_settings(&self, time_zone: &str, schemas: &[String]) -> String {
        self.settings(time_zone, &[("search_path", &pinned_path(schemas)), ("transaction_read_only", "on")])
    }

    pub(crate) fn settings(&self, time_zone: &str, more: &[(&str, &str)]) -> String {
        let watch = self.watches_locally.then_some(WATCH_CLIENT);
        let settings = TEXT_FORMS.into_iter().chain([("TimeZone", time_zone)]).chain(watch);
        set_config(settings.chain(more.iter().copied()), true)
    }
}

/// As [`PostgresConnection::read_settings`], for this transaction and all that follow.
pub fn lasting_read_settings(time_zone: &str) -> String {
    set_config(lasting(time_zone).chain([("transaction_read_only", "on")]), false)
}

/// Undoes those in a transaction of its own, since the next takes its mode when it starts.
pub fn own_settings() -> String {
    format!("BEGIN; {} COMMIT;", lasting("").map(|(name, _)| format!("RESET {name};")).collect::<String>())
}

fn lasting(time_zone: &str) -> impl Iterator<Item = (&str, &str)> {
    let own = [("TimeZone", time_zone), ("search_path", CATALOG), ("default_transaction_read_only", "on")];
    TEXT_FORMS.into_iter().chain(own)
}

pub fn pinned_path(schemas: &[String]) -> String {
    schemas.iter().fold(CATALOG.to_owned(), |path, schema| path + ", " + &quote_identifier(schema))
}

pub fn set_config<'a>(settings: impl IntoIterator<Item = (&'a str, &'a str)>, local: bool) -> String {
    let call = |(name, value)| format!("pg_catalog.set_config('{name}', {}, {local})", postgres_literal(value));
    format!("SELECT {}", settings.into_iter().map(call).collect::<Vec<_>>().join(", "))
}
