//! The wrapper for MySQL and MariaDB.
//!
//! Each session sets all that an answer could depend on, such as `sql_mode` and the time zone. Values travel as text.

mod apply;
mod cancel;
mod connect;
mod connection;
mod create;
mod describe;
mod dialect;
mod error;
mod log;
mod native;
mod read;
mod replace;
mod rows;
mod scan;
mod session;
mod text;
mod types;
mod wire;
mod write;
mod writers;

use fedgate_api::{Connector, Dialect, LoginUse, OptionKind, OptionSpec, Options, Result, Wrapper, tls};

use dialect::MysqlDialect;

const ZERO_DATES: OptionSpec = OptionSpec::optional("ZERO_DATES", OptionKind::Choice(&["ERROR", "NULL"]));

pub struct Mysql;

impl Wrapper for Mysql {
    fn name(&self) -> &'static str {
        "mysql"
    }

    fn server_options(&self) -> &'static [OptionSpec] {
        const OPTIONS: &[OptionSpec] = &[
            OptionSpec::required("HOST", OptionKind::Text),
            OptionSpec::optional("PORT", OptionKind::Integer(1..=65_535)),
            OptionSpec::required("DBNAME", OptionKind::Text),
            tls::MODE,
            tls::ROOTS,
            tls::CERTIFICATE,
            tls::KEY,
            ZERO_DATES,
        ];
        OPTIONS
    }

    fn dialect(&self, options: &Options) -> &dyn Dialect {
        dialect(options)
    }

    fn connector(&self, server: &str, options: &Options) -> Result<Box<dyn Connector>> {
        Ok(Box::new(connect::Address {
            server: server.to_owned(),
            host: options.require("HOST")?.to_owned(),
            port: options.number("PORT").unwrap_or(3306),
            database: options.require("DBNAME")?.to_owned(),
            tls: tls::Policy::new(options)?,
            dialect: dialect(options),
            is_swept: false.into(),
        }))
    }

    fn login_use(&self) -> LoginUse {
        LoginUse::Required
    }

    fn position_schema<'a>(&self, options: &'a Options) -> Option<&'a str> {
        options.get("DBNAME")
    }

    fn has_log(&self) -> bool {
        true
    }

    fn waits(&self) -> bool {
        true
    }

    fn leaves_orphans(&self) -> bool {
        true
    }

    fn snapshots_each_scan(&self) -> bool {
        true
    }

    fn converts_types(&self) -> bool {
        true
    }
}

fn dialect(options: &Options) -> &'static MysqlDialect {
    match options.get(ZERO_DATES.name) {
        Some("NULL") => &MysqlDialect { nulls_zero_dates: true },
        _ => &MysqlDialect { nulls_zero_dates: false },
    }
}
