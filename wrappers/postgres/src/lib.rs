//! The wrapper for PostgreSQL.
//!
//! tokio-postgres logs in over a socket that it only borrows. From then on a thin client (`wire`) has the socket, since
//! the relay needs raw rows and a cancelled operation must be drained to its end, and tokio-postgres offers neither.
//! One kind of connection serves relays, scans and writes, so all of them count toward one limit and can share a
//! transaction.
//!
//! Each transaction sets what it relies on, so no state passes between users, and a pooler in transaction mode may
//! stand in between. Only without a pooler does a session have settings of its own: those that watch the connection,
//! and those that `reuse` keeps.

mod apply;
mod cancel;
mod connect;
mod connection;
mod copy;
mod describe;
mod dialect;
mod divide;
mod drift;
mod error;
mod log;
mod message;
mod relay;
mod replace;
mod reuse;
mod scan;
mod settings;
mod tls;
mod transaction;
mod trust;
mod versions;
mod wire;
mod write;
mod writers;

use std::sync::LazyLock;
use std::thread::available_parallelism;

use fedgate_api::{Connector, Dialect, LoginUse, OptionKind, OptionSpec, Options, Result, Wrapper};

pub struct Postgres;

impl Wrapper for Postgres {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["postgres_fdw"]
    }

    fn server_options(&self) -> &'static [OptionSpec] {
        const OPTIONS: &[OptionSpec] = &[
            OptionSpec::required("HOST", OptionKind::Text),
            OptionSpec::optional("PORT", OptionKind::Integer(1..=65_535)),
            OptionSpec::required("DBNAME", OptionKind::Text),
            OptionSpec::optional("SCAN_CONNECTIONS", OptionKind::Integer(1..=64)),
            fedgate_api::tls::MODE,
            fedgate_api::tls::ROOTS,
            fedgate_api::tls::CERTIFICATE,
            fedgate_api::tls::KEY,
        ];
        OPTIONS
    }

    fn dialect(&self, _options: &Options) -> &dyn Dialect {
        &dialect::PostgresDialect
    }

    fn connector(&self, server: &str, options: &Options) -> Result<Box<dyn Connector>> {
        Ok(Box::new(connect::Address {
            server: server.to_owned(),
            host: options.require("HOST")?.to_owned(),
            port: options.number("PORT").unwrap_or(5432),
            database: options.require("DBNAME")?.to_owned(),
            tls: fedgate_api::tls::Policy::new(options)?,
        }))
    }

    fn login_use(&self) -> LoginUse {
        LoginUse::Required
    }

    fn waits(&self) -> bool {
        true
    }

    fn snapshots_each_scan(&self) -> bool {
        true
    }

    fn scan_connections(&self, options: &Options) -> usize {
        static BY_CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, usize::from).clamp(2, 4));
        options.number("SCAN_CONNECTIONS").unwrap_or(*BY_CORES)
    }

    fn relays(&self) -> bool {
        true
    }

    fn has_log(&self) -> bool {
        true
    }

    fn position_schema<'a>(&self, _options: &'a Options) -> Option<&'a str> {
        Some("public")
    }
}
