//! Whether the source logs all that it changes, in whole rows, and lets the user read that.

use std::collections::HashMap;

use fedgate_api::{Error, Result, SqlState};

use super::position;
use crate::text;
use crate::wire::Wire;

/// Each where the source has it.
const NEEDED: [(&str, &str); 5] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("binlog_row_value_options", ""),
    ("gtid_mode", "ON"),
];
const OTHERS: [&str; 5] = ["log_bin", "log_replica_updates", "log_slave_updates", "gtid_slave_pos", "wsrep_on"];

struct Variables(HashMap<String, String>);

/// Returns the log's head.
pub async fn check(wire: &mut Wire) -> Result<u64> {
    if let Some((cause, mend)) = Variables::read(wire).await?.obstacle() {
        return Err(unfit(wire, SqlState::WRONG_STATE, &cause, mend));
    }
    match position::status(wire).await {
        Err(error) if error.state == SqlState::INSUFFICIENT_PRIVILEGE => Err(denied(wire).await),
        // The filters judge a statement such as TRUNCATE by the session's database, and not by the table's.
        Ok(status) if status.is_filtered => {
            let mend = "Start the source without binlog_do_db and binlog_ignore_db.";
            Err(unfit(wire, SqlState::WRONG_STATE, "it keeps some databases out of its log", mend))
        }
        outcome => outcome.map(|status| status.head),
    }
}

/// Whether there may be changes of which the log has no trace.
pub async fn omits(wire: &mut Wire) -> Result<bool> {
    Ok(Variables::read(wire).await?.omission().is_some() || position::status(wire).await?.is_filtered)
}

impl Variables {
    async fn read(wire: &mut Wire) -> Result<Self> {
        let names = Vec::from_iter(NEEDED.iter().map(|(name, _)| name).chain(&OTHERS).map(|name| text::literal(name)));
        let found = wire.rows(&format!("SHOW GLOBAL VARIABLES WHERE Variable_name IN ({})", names.join(", "))).await?;
        Ok(Self(found.into_iter().map(|[name, value]| (name, value)).collect()))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// This and the next are a cause and its mend.
    fn omission(&self) -> Option<(&'static str, &'static str)> {
        let is_off = |name| self.get(name) == Some("OFF");
        // MariaDB has it off by default, and shows whether it has ever been a replica.
        let may_be_replica = self.get("gtid_slave_pos") != Some("") || self.get("wsrep_on") == Some("ON");
        if is_off("log_bin") {
            let mend = "Start the source with --log-bin --binlog-format=ROW --binlog-row-metadata=FULL.";
            return Some(("its log_bin is off", mend));
        }
        (may_be_replica && (is_off("log_replica_updates") || is_off("log_slave_updates")))
            .then_some(("it does not log what it gets as a replica", "Start the source with --log-slave-updates."))
    }

    fn obstacle(&self) -> Option<(String, String)> {
        let wrong =
            Vec::from_iter(NEEDED.into_iter().filter(|(name, good)| self.get(name).is_some_and(|own| own != *good)));
        let (cause, mend) = if self.get("binlog_row_metadata").is_none() {
            ("its version does not log the names of columns", "Update it to MySQL 8.0 or MariaDB 10.5, or later.")
        } else if let Some(omission) = self.omission() {
            omission
        } else if let [("gtid_mode", _)] = wrong[..] {
            ("its gtid_mode is not ON", "Start the source with --gtid-mode=ON --enforce-gtid-consistency=ON.")
        } else {
            let (name, good) = wrong.first()?;
            let settable = wrong.iter().filter(|(name, _)| *name != "gtid_mode");
            let set = Vec::from_iter(settable.map(|(name, good)| format!("GLOBAL {name} = '{good}'"))).join(", ");
            let mend =
                format!("At the source, run SET {set}, put that in its configuration, and reconnect its writers.");
            return Some((format!("its {name} is not '{good}'"), mend));
        };
        Some((cause.to_owned(), mend.to_owned()))
    }
}

/// Whether its tables and its log have the same transactions after a crash.
pub async fn is_durable(wire: &mut Wire) -> Result<bool> {
    Ok(wire.rows("SELECT @@sync_binlog = 1 AND @@innodb_flush_log_at_trx_commit IN (1, 3)").await? == [["1"]])
}

pub async fn is_mariadb(wire: &mut Wire) -> Result<bool> {
    Ok(wire.rows("SELECT 0 /*M! + 1 */").await? == [["1"]])
}

pub async fn denied(wire: &mut Wire) -> Error {
    let mend = grant(wire, "REPLICATION SLAVE, REPLICATION CLIENT ON *.*").await;
    unfit(wire, SqlState::INSUFFICIENT_PRIVILEGE, "the user may not replicate", mend)
}

/// As a hint.
pub async fn grant(wire: &mut Wire, what: &str) -> String {
    let [account] = wire.rows("SELECT CURRENT_USER()").await.ok().and_then(|mut rows| rows.pop()).unwrap_or_default();
    let (user, host) = account.rsplit_once('@').unwrap_or(("user", "host"));
    format!("At the source, run GRANT {what} TO {}@{}.", text::name(user), text::name(host))
}

fn unfit(wire: &Wire, state: SqlState, cause: &str, mend: impl Into<String>) -> Error {
    Error::new(state, format!("cannot read the log of server \"{}\": {cause}", wire.server)).with_hint(mend)
}
