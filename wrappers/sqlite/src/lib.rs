//! The wrapper for SQLite files.
//!
//! SQLite stores any value in any column. The wrapper holds each column to its declared type: a value that does not
//! fit is an error that names the column, never a silent conversion.

mod apply;
mod connection;
mod describe;
mod dialect;
mod functions;
mod native;
mod scan;
mod session;
mod types;
mod write;
mod writers;

use fedgate_api::{Connector, Dialect, OptionKind, OptionSpec, Options, Result, Wrapper};

pub struct Sqlite;

impl Wrapper for Sqlite {
    fn name(&self) -> &'static str {
        "sqlite"
    }

    fn server_options(&self) -> &'static [OptionSpec] {
        const OPTIONS: &[OptionSpec] = &[OptionSpec::required("PATH", OptionKind::Path)];
        OPTIONS
    }

    fn dialect(&self, _options: &Options) -> &dyn Dialect {
        &dialect::SqliteDialect
    }

    fn connector(&self, server: &str, options: &Options) -> Result<Box<dyn Connector>> {
        Ok(Box::new(connection::File { server: server.to_owned(), path: options.require("PATH")?.into() }))
    }

    fn position_schema<'a>(&self, _options: &'a Options) -> Option<&'a str> {
        Some("main")
    }

    fn waits(&self) -> bool {
        true
    }

    fn readers_block_commits(&self) -> bool {
        true
    }

    fn converts_types(&self) -> bool {
        true
    }
}
