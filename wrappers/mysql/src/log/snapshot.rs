//! The snapshot that a full refresh reads, and its exact place in the log.
//!
//! MariaDB tells that place. MySQL does not, and a commit is in its log a moment before others see it. So there, a
//! second session locks the tables, which then have no commit under way, for as long as it takes to start the snapshot.

use fedgate_api::{Column, Error, RelayEvent, RelaySink, Result, SqlState, TableName, TextRows, Visibility};
use futures::FutureExt;
use futures::future::BoxFuture;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::{position, settings};
use crate::error::{self, DEADLOCK, LOCK_TIMEOUT};
use crate::read::Reading;
use crate::session::Session;
use crate::wire::{Answer, Consumer, Wire};
use crate::{describe, dialect, text};

const START: [&str; 2] =
    ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"];
/// Without autocommit the lock also waits for prepared transactions. It does not outlast a gateway that hangs.
const LOCKER: &str = "SET autocommit = 0, innodb_table_locks = 1, lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, \
    wait_timeout = 5";

impl Session {
    pub async fn start_copy(&mut self, parts: &[TableName]) -> Result<Visibility> {
        self.wire.pin().await?;
        self.wire.monitor.running(START[1]);
        let shown = Vec::from_iter(parts.iter().map(describe::show_columns));
        let columns = |answers: Vec<Answer>| Vec::from_iter(answers.iter().map(Answer::texts::<3>));
        let before = columns(self.wire.all(&shown).await?);
        self.transaction.is_open = true;
        let told = if settings::is_mariadb(&mut self.wire).await? { self.start_freely().await? } else { None };
        let position = match told {
            Some(position) => position,
            None => self.start_under_lock(parts).await?,
        };
        self.wire.all(&Vec::from_iter(parts.iter().map(describe::hold))).await?;
        if columns(self.wire.all(&shown).await?) != before {
            return Err(Error::new(SqlState::SERIALIZATION_FAILURE, "the source table was altered meanwhile"));
        }
        Ok(Visibility::Before(position))
    }

    /// `None` if an XA transaction may be committing, which the position has before the snapshot does. It is asked for
    /// more than once, since all sessions get it through the same variables.
    async fn start_freely(&mut self) -> Result<Option<u64>> {
        let (commits, place) = ("SHOW GLOBAL STATUS LIKE 'Com_xa_commit'", "SHOW STATUS LIKE 'Binlog_snapshot_%'");
        let found = self.wire.all(&[commits, "XA RECOVER", START[0], START[1], commits, place, place, place]).await?;
        let found = Vec::from_iter(found.iter().map(Answer::texts::<2>));
        let is_sure = found[0] == found[4] && found[1].is_empty() && found[6..].iter().all(|own| *own == found[5]);
        match &found[5][..] {
            [[_, file], [_, offset]] if is_sure => position::of(file, offset).map(Some),
            _ => self.wire.execute("ROLLBACK").await.map(|_| None),
        }
    }

    /// A read lock that MySQL has yet to grant holds nobody up, but writers who overlap can keep it away for good.
    async fn start_under_lock(&mut self, parts: &[TableName]) -> Result<u64> {
        for part in parts {
            check_locking(&mut self.wire, &part.schema).await?;
        }
        let server = self.wire.server.clone();
        let failed = |cause| match cause {
            mysql_async::Error::Server(refusal) if !error::ends_session(&refusal) => error::refused(&server, &refusal),
            cause => Error::lost(&server, error::cause(&cause)),
        };
        let mut locker =
            Conn::new(self.killer.options.clone()).await.map_err(|own| error::connecting(&server, &own))?;
        locker.query_drop(LOCKER).await.map_err(failed)?;
        let mut tables = Vec::from_iter(parts.iter().map(text::table));
        tables.sort();
        tables.dedup();
        let lock = |mode| format!("LOCK TABLES {} {mode}", tables.join(&format!(" {mode}, ")));
        self.wire.monitor.running(&lock("READ"));
        match locker.query_drop(lock("READ")).await {
            Err(cause) if matches!(error::code(&cause), Some(LOCK_TIMEOUT | DEADLOCK)) => {
                locker.query_drop(lock("WRITE")).await
            }
            outcome => outcome,
        }
        .map_err(|cause| failed(cause).about("could not lock the tables for the start of a snapshot"))?;
        self.wire.all(&START).await?;
        let head = position::status(&mut self.wire).await?.head;
        // That this succeeds shows that the lock has lasted.
        locker.query_drop("UNLOCK TABLES").await.map_err(failed).map(|()| head)
    }

    pub async fn copy_part(&mut self, part: &TableName, names: &[String], sink: &RelaySink) -> Result<()> {
        let all = describe::columns(&self.wire.execute(&describe::show_columns(part)).await?);
        let column = |name: &String| all.iter().find(|own| own.name == *name).cloned();
        let columns: Vec<_> = names.iter().map(column).collect::<Option<_>>().ok_or_else(|| {
            Error::new(SqlState::SERIALIZATION_FAILURE, format!("{part} has lost a column meanwhile"))
        })?;
        let outputs = Vec::from_iter(columns.iter().map(|own| dialect::shown(&text::name(&own.name), own)));
        // Each source has its own limit on a statement's time, and takes the other's way to lift it for a comment.
        let sql = format!(
            "/*M! SET STATEMENT max_statement_time = 0 FOR */ SELECT /*+ SET_VAR(max_execution_time = 0) */ {} FROM {}",
            outputs.join(", "),
            text::table(part)
        );
        self.wire.monitor.running(&sql);
        let reading = Reading::new(&self.wire.server, self.dialect.nulls_zero_dates);
        let copy = Copy { table: part.clone(), columns, reading, rows: TextRows::default() };
        let outcome = self.wire.stream(&sql, copy, &mut sink.clone()).await?;
        outcome.map(drop).map_err(|refusal| self.wire.refused(&refusal))
    }
}

/// It asks for a table that is not there, so that it locks nothing.
pub async fn check_locking(wire: &mut Wire, schema: &str) -> Result<()> {
    let schema = text::name(schema);
    let found = wire.script(&[&format!("LOCK TABLES {schema}.`fedgate: no table` READ"), "UNLOCK TABLES"]).await?;
    if found.refusal.is_some_and(|refusal| refusal.code == 1044) {
        let mend = settings::grant(wire, &format!("LOCK TABLES ON {schema}.*")).await;
        let message = "the user may not lock tables for the start of a snapshot";
        return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message).with_hint(mend));
    }
    Ok(())
}

struct Copy {
    table: TableName,
    columns: Vec<Column>,
    reading: Reading,
    rows: TextRows,
}

impl Consumer for Copy {
    type Output = RelayEvent;
    type Sink = RelaySink;

    fn pass(events: &mut RelaySink, event: RelayEvent) -> BoxFuture<'_, Result<()>> {
        events.send(event).map(|is_read| if is_read { Ok(()) } else { Err(Error::stopped()) }).boxed()
    }

    fn push(&mut self, row: Row) -> Result<Option<RelayEvent>> {
        let Self { table, columns, reading, rows } = self;
        Ok(rows.push(&reading.texts(table, columns, &row)?).map(RelayEvent::Rows))
    }

    fn flush(&mut self) -> Result<Option<RelayEvent>> {
        Ok(Some(self.rows.take()).filter(|rows| rows.count > 0).map(RelayEvent::Rows))
    }
}
