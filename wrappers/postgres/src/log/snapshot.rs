//! The snapshot that a full refresh reads.

use fedgate_api::{Dialect, RelaySink, Result, TableName, Visibility, quote_identifier};

use crate::connection::PostgresConnection;
use crate::dialect::PostgresDialect;
use crate::error::in_statement;
use crate::relay::{Seen, forward};
use crate::settings::set_config;

/// Reads `xmin:xmax:id,...`. The log has only the low half of each id.
pub fn visibility(snapshot: &str) -> Option<Visibility> {
    let id = |text: &str| text.parse::<u64>().ok().map(|id| id as u32);
    let [_, first_unborn, open] = snapshot.split(':').collect::<Vec<_>>()[..] else { return None };
    Some(Visibility::Ids {
        first_unborn: id(first_unborn)?,
        open: open.split_terminator(',').map(id).collect::<Option<_>>()?,
    })
}

impl PostgresConnection {
    /// The locks come first, or a table that is rewritten meanwhile would read as empty. Without row security, a policy
    /// is an error and not a shorter copy.
    pub(crate) async fn lock_and_snapshot(&mut self, parts: &[TableName]) -> Result<Visibility> {
        let first = self.start_reading().await?.unwrap_or_default();
        let lock = |part| format!("LOCK TABLE ONLY {} IN ACCESS SHARE MODE;", PostgresDialect.table(part));
        let own = [("row_security", "off"), ("statement_timeout", "0"), ("idle_in_transaction_session_timeout", "0")];
        let (locks, settings) = (String::from_iter(parts.iter().map(lock)), self.read_settings("UTC", &[]));
        self.wire.monitor.running(&locks);
        let sql = format!(
            "{first} BEGIN ISOLATION LEVEL REPEATABLE READ; {locks} {settings}; {}; SELECT pg_current_snapshot()",
            set_config(own, true)
        );
        self.wire.ask(&sql).await?.row().and_then(|[text]| visibility(&text)).ok_or_else(|| self.wire.garbled())
    }

    pub(crate) async fn read_part(&mut self, part: &TableName, columns: &[String], sink: &RelaySink) -> Result<()> {
        let (wire, columns) = (&mut self.wire, Vec::from_iter(columns.iter().map(|name| quote_identifier(name))));
        let sql = format!("SELECT {} FROM ONLY {}", columns.join(", "), PostgresDialect.table(part));
        wire.monitor.running(&sql);
        wire.query(&sql)?;
        forward(wire, sink, false, &mut Seen::default()).await.map_err(in_statement(&wire.server, &sql))
    }
}
