//! A client's transaction, and its commit.
//!
//! A read is often stopped while its transaction goes on, as by a LIMIT or a closed cursor, and PostgreSQL aborts the
//! transaction of a cancelled statement. So reads run under a savepoint of their own, which also ends their READ ONLY.

use fedgate_api::{Backend, Error, Isolation, Result, Savepoint, SqlState, TransactionRequest, postgres_literal};

use crate::connection::PostgresConnection;
use crate::wire::Transaction;

/// Tells one running server from all others.
pub const INSTANCE: &str = "extract(epoch FROM pg_catalog.pg_postmaster_start_time())";
/// Changes with every crash too, after which a transaction's id may be given out a second time.
const INCARNATION: &str = "pg_catalog.concat(extract(epoch FROM pg_catalog.pg_postmaster_start_time()), '/', \
                           extract(epoch FROM pg_catalog.pg_stat_get_bgwriter_stat_reset_time()))";
/// Triggers and defaults may rely on the remote user's own path.
pub const OWN_PATH: &str = "SET LOCAL search_path TO DEFAULT";

impl PostgresConnection {
    pub(crate) async fn begin_transaction(&mut self, request: TransactionRequest) -> Result<Backend> {
        let level = match request.isolation {
            Isolation::ReadCommitted => "READ COMMITTED",
            Isolation::RepeatableRead => "REPEATABLE READ",
        };
        // The SELECT takes the snapshot.
        let restoring = self.kept.restoring();
        let sql = format!("{restoring} BEGIN ISOLATION LEVEL {level}; SELECT pg_catalog.pg_backend_pid(), {INSTANCE}");
        let [pid, instance] = self.wire.ask(&sql).await?.row().ok_or_else(|| self.wire.garbled())?;
        let pid = pid.parse().map_err(|_| self.wire.garbled())?;
        self.kept.restored();
        self.wire.monitor.set_pid(Some(pid));
        self.isolation = Some(request.isolation);
        Ok(Backend { instance, pid })
    }

    /// Comes before each read. Returns the statement with which the next request must start, if any.
    pub(crate) async fn start_reading(&mut self) -> Result<Option<&'static str>> {
        if self.isolation.is_none() {
            self.kept.distrust();
            return self.claim_backend().await;
        }
        self.pinned_path = true;
        if !std::mem::replace(&mut self.reading, true) {
            self.wire.ask_briefly("SAVEPOINT scan").await?;
        } else if self.wire.transaction == Transaction::Failed {
            self.wire.ask_briefly("ROLLBACK TO scan").await?;
        }
        Ok(None)
    }

    /// Comes before all else in a client's transaction. RELEASE keeps the reads' locks, as PostgreSQL would.
    pub(crate) async fn stop_reading(&mut self) -> Result<()> {
        self.wire.check()?;
        if self.isolation.is_none() || self.wire.transaction == Transaction::None {
            return Err(Error::internal("a write is outside a transaction"));
        }
        if std::mem::take(&mut self.reading) {
            let recover = if self.wire.transaction == Transaction::Failed { "ROLLBACK TO scan;" } else { "" };
            let path = if std::mem::take(&mut self.pinned_path) { OWN_PATH } else { "" };
            self.wire.ask_briefly(&format!("{recover} RELEASE scan; {path}")).await?;
        }
        Ok(())
    }

    pub(crate) async fn set_savepoint(&mut self, savepoint: Savepoint) -> Result<()> {
        self.stop_reading().await?;
        let undone = self.session_settings.as_deref().filter(|_| matches!(savepoint, Savepoint::RollBackTo(_)));
        self.wire.ask_briefly(&format!("{}; {}", savepoint.statement(), undone.unwrap_or_default())).await
    }

    /// Deferred checks can take long or wait for locks. Here they can be cancelled; in the commit they could not.
    pub(crate) async fn check_deferred(&mut self) -> Result<Option<String>> {
        const CHECK: &str = "SET CONSTRAINTS ALL IMMEDIATE";
        self.stop_reading().await?;
        self.wire.monitor.running(CHECK);
        let sql = format!("{CHECK}; SELECT pg_catalog.txid_current_if_assigned(), {INCARNATION}");
        Ok(self.wire.ask(&sql).await?.row::<2>().map(|ticket| ticket.join(" ")))
    }

    pub(crate) async fn commit_transaction(&mut self) -> Result<()> {
        self.wire.check()?;
        // COMMIT would answer a failed transaction with a quiet ROLLBACK.
        if self.wire.transaction != Transaction::Open {
            return Err(Error::internal("there is no transaction to commit"));
        }
        self.isolation = None;
        match self.wire.ask_openly("COMMIT").await {
            Err(error) if self.wire.check().is_err() => {
                self.wire.disown();
                Err(Error::outcome_unknown(&error))
            }
            outcome => outcome.map(|_| self.session_settings = None),
        }
    }

    /// A backend that the COMMIT has not reached would keep its locks for as long as it misses the loss, so it is
    /// ended.
    pub(crate) async fn outcome_of(&mut self, ticket: &str) -> Result<Option<bool>> {
        let (id, incarnation) = ticket.split_once(' ').ok_or_else(|| Error::internal("a malformed ticket"))?;
        let (id, incarnation) = (postgres_literal(id), postgres_literal(incarnation));
        let sql = format!(
            "{}; SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE backend_xid::text::int8 = {id}::int8 % 4294967296 AND state = 'idle in transaction'
               AND usename = session_user AND {INCARNATION} = {incarnation};
             SELECT txid_status({id}), {INCARNATION} = {incarnation}",
            self.read_settings("UTC", &[])
        );
        match self.wire.ask(&sql).await?.row().as_ref().map(|[status, same]| (status.as_str(), same == "t")) {
            Some(("aborted", _)) => Ok(Some(false)),
            Some(("committed", true)) => Ok(Some(true)),
            Some(("in progress", true)) => Ok(None),
            _ => Err(Error::new(SqlState::OUTCOME_UNKNOWN, "the server has restarted")),
        }
    }
}
