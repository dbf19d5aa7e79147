//! PostgreSQL as the source of a queue: a logical slot, a publication, and the pgoutput plugin.

mod decode;
mod layout;
mod snapshot;
mod survey;

use async_trait::async_trait;
use fedgate_api::{
    Error, Log, Part, Result, Slot, SqlState, Stamp, Survey, Wanted, postgres_literal, quote_identifier,
};
use serde::de::DeserializeOwned;

pub use decode::Decoder;

use crate::connection::PostgresConnection;
use crate::settings::{TEXT_FORMS, set_config};
use crate::wire::Wire;

/// Version 14 is the first that can stream the messages which mark the log's head. Before these minor versions, a
/// writer that was open while its table was published could hide later transactions too.
const OLDEST_VERSIONS: [u32; 4] = [140_018, 150_013, 160_009, 170_005];

const STANDING: &str = "
SELECT json_build_array(
    current_setting('server_version_num')::int, current_setting('wal_level') = 'logical', pg_is_in_recovery(),
    rolsuper OR rolreplication, has_database_privilege(current_database(), 'CREATE'),
    current_setting('max_replication_slots')::int > (SELECT count(*) FROM pg_replication_slots),
    current_setting('max_wal_senders')::int > (SELECT count(*) FROM pg_stat_replication),
    quote_ident(current_user), quote_ident(current_database()))
FROM pg_roles WHERE rolname = current_user";

pub struct Keeper {
    wire: Wire,
    /// What [`Log::publish`] is to run.
    due: Vec<String>,
}

/// For the whole session, so that values have one text form whatever the user's settings are.
fn session_settings() -> String {
    let own = [("TimeZone", "UTC"), ("search_path", "pg_catalog"), ("statement_timeout", "0"), ("jit", "off")];
    set_config(TEXT_FORMS.into_iter().chain(own), false)
}

impl Keeper {
    pub async fn new(PostgresConnection { mut wire, pid, .. }: PostgresConnection) -> Result<Self> {
        if pid.is_none() {
            return Err(Error::unsupported(format!("replicating through the pooler of server \"{}\"", wire.server))
                .with_hint("Define a second server with the address of PostgreSQL itself."));
        }
        // Its commits must not wait for a standby, which the source may take this very gateway for.
        wire.ask(&format!("{}; SET synchronous_commit = local", session_settings())).await?;
        Ok(Self { wire, due: Vec::new() })
    }

    /// The only value of the last statement's answer, which is JSON.
    async fn json<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T> {
        let value = self.wire.ask(sql).await?.row();
        serde_json::from_str(value.as_ref().map_or("null", |[text]| text)).map_err(Error::internal)
    }

    /// Ends a reader of the slot that has this gateway's name, and so is one that it has lost.
    async fn free(&mut self, slot: &str) -> Result<()> {
        let sql = format!(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
             WHERE slot_name = {slot} AND application_name = current_setting('application_name')"
        );
        self.wire.ask(&sql).await.map(drop)
    }

    fn unfit(&self, state: SqlState, cause: &str, mend: impl Into<String>) -> Error {
        Error::new(state, format!("cannot read the log of server \"{}\": {cause}", self.wire.server)).with_hint(mend)
    }
}

/// That the publication is there, and as it was made.
fn is_whole(slot: &Slot) -> String {
    format!(
        "EXISTS (SELECT FROM pg_publication WHERE pubname = {} AND pubinsert AND pubupdate AND pubdelete
                 AND pubtruncate AND NOT pubviaroot)",
        postgres_literal(&slot.publication)
    )
}

#[async_trait]
impl Log for Keeper {
    async fn check(&mut self, needs_slot: bool) -> Result<()> {
        let (version, is_logical, is_standby, replicates, creates, has_slot, has_sender, user, database) =
            self.json::<(u32, bool, bool, bool, bool, bool, bool, String, String)>(STANDING).await?;
        let (unready, denied) = (SqlState::WRONG_STATE, SqlState::INSUFFICIENT_PRIVILEGE);
        let raise = |name| format!("At the source, raise it with ALTER SYSTEM SET {name} = ..., and restart.");
        let oldest = OLDEST_VERSIONS.into_iter().find(|oldest| version / 100 <= oldest / 100).unwrap_or(0);
        let (state, cause, mend) = if version < oldest {
            let mend = format!("Update it to PostgreSQL {}.{} or later.", oldest / 10_000, oldest % 100);
            (SqlState::NOT_SUPPORTED, "its version can leave changes out", mend)
        } else if is_standby {
            (unready, "it is a standby", "Name its primary, or promote it: SELECT pg_promote().".to_owned())
        } else if !is_logical {
            let mend = "At the source, run ALTER SYSTEM SET wal_level = logical, and restart.";
            (unready, "its wal_level is not logical", mend.to_owned())
        } else if !replicates {
            (denied, "the user may not replicate", format!("At the source, run ALTER ROLE {user} REPLICATION."))
        } else if needs_slot && !creates {
            let mend = format!("At the source, run GRANT CREATE ON DATABASE {database} TO {user}.");
            (denied, "the user may not create a publication", mend)
        } else if needs_slot && !has_slot {
            (unready, "max_replication_slots leaves no slot free", raise("max_replication_slots"))
        } else if needs_slot && !has_sender {
            (unready, "max_wal_senders leaves no sender free", raise("max_wal_senders"))
        } else {
            return Ok(());
        };
        Err(self.unfit(state, cause, mend))
    }

    fn has_slots(&self) -> bool {
        true
    }

    async fn find(&mut self, slot: &Slot, read: u64, _last: Stamp) -> Result<Option<u64>> {
        let name = postgres_literal(&slot.name);
        self.free(&name).await?;
        self.json(&format!(
            "SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots
             WHERE slot_name = {name} AND database = current_database() AND wal_status <> 'lost'
               AND pg_current_wal_flush_lsn() - '0/0' >= {read} AND {}",
            is_whole(slot)
        ))
        .await
    }

    /// A slot could never get past a change from before its publication.
    async fn create(&mut self, slot: &Slot) -> Result<u64> {
        if !self.json::<bool>(&format!("SELECT to_json({})", is_whole(slot))).await? {
            let name = quote_identifier(&slot.publication);
            self.wire.ask(&format!("DROP PUBLICATION IF EXISTS {name}; CREATE PUBLICATION {name}")).await?;
        }
        let name = postgres_literal(&slot.name);
        self.json(&format!("SELECT lsn - '0/0' FROM pg_create_logical_replication_slot({name}, 'pgoutput')")).await
    }

    async fn remove(&mut self, slot: &Slot, is_to_follow: bool) -> Result<()> {
        let name = postgres_literal(&slot.name);
        self.free(&name).await?;
        let sql = format!("SELECT pg_drop_replication_slot({name}) FROM pg_replication_slots WHERE slot_name = {name}");
        self.wire.ask(&sql).await?;
        if !is_to_follow {
            self.wire.ask(&format!("DROP PUBLICATION IF EXISTS {}", quote_identifier(&slot.publication))).await?;
        }
        Ok(())
    }

    async fn survey(&mut self, publication: &str, wanted: &[Wanted]) -> Result<Survey> {
        self.look(publication, wanted).await
    }

    /// The limit is longer than it takes for autovacuum to give way. The lock that is waited for holds up no writer.
    async fn publish(&mut self) -> Result<bool> {
        let mut changed = false;
        for sql in std::mem::take(&mut self.due) {
            match self.wire.ask(&format!("SET LOCAL lock_timeout = 1500; {sql}")).await {
                Ok(_) => changed = true,
                Err(error) if matches!(error.state, SqlState::LOCK_NOT_AVAILABLE | SqlState::DEADLOCK) => break,
                // The table has changed since the survey.
                Err(error) if matches!(error.state, SqlState::UNDEFINED_TABLE | SqlState::DUPLICATE_OBJECT) => {}
                Err(error) => return Err(error.in_remote_sql(&self.wire.server, &sql)),
            }
        }
        Ok(changed)
    }

    /// A transaction of its own is flushed and streamed even from an idle database, which the end of the log is not.
    async fn head(&mut self) -> Result<u64> {
        self.json("SELECT pg_logical_emit_message(true, 'fedgate', '') - '0/0' + 1").await
    }

    async fn lineage(&mut self) -> Result<String> {
        self.json(
            "SELECT to_json(system_identifier || '/' || d.oid) FROM pg_control_system(), pg_database d
             WHERE datname = current_database()",
        )
        .await
    }

    /// A standby's statistics do not count what it has replayed.
    async fn check_successor(&mut self, position: u64, parts: &[Part]) -> Result<()> {
        let parts = Vec::from_iter(parts.iter().map(|part| format!("({}, {}), ", part.id, part.file))).concat();
        let sql = format!(
            "SELECT json_build_array(coalesce(pg_last_wal_replay_lsn(), pg_current_wal_lsn()) - '0/0' < {position},
                (SELECT min(relid::regclass::text) FROM (VALUES {parts} (0, 0)) parts (id, file)
                 JOIN pg_stat_all_tables ON relid::int8 = id JOIN pg_class c ON c.oid = relid
                 WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 OR relfilenode::int8 <> file))"
        );
        let mend = "To go there all the same, run ALTER SERVER, and then REFRESH SUBSCRIPTION for each.";
        let cause = match self.json::<(bool, Option<String>)>(&sql).await? {
            (true, _) => "it was promoted before it had all of the old server's changes".to_owned(),
            (_, Some(table)) => format!("it shows writes to {table} that no slot has kept"),
            _ => return Ok(()),
        };
        Err(self.unfit(SqlState::WRONG_STATE, &cause, mend))
    }
}
