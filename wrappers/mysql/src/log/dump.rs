//! The log's events as a replica gets them, each with its place.

use std::time::Duration;

use fedgate_api::{Error, Result, SqlState, Stamp};
use futures::StreamExt;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Conn, Opts};
use tokio::time::timeout;

use super::event::{Placed, kind, place};
use super::position::{self, FILE};
use crate::error::{self, UNREADABLE_LOG};
use crate::wire::{Answer, Wire};

/// MariaDB then sends its GTIDs. A heartbeat each second lets either side notice that the other is gone.
const SETTINGS: &str = "SET @mariadb_slave_capability = 4, @master_heartbeat_period = 1000000000, \
    @source_heartbeat_period = 1000000000, @source_binlog_checksum = 'ALL', net_write_timeout = 31536000";
const SILENCE: Duration = Duration::from_secs(60);

/// A way to the log.
#[derive(Clone)]
pub struct Tap {
    pub server: String,
    options: Opts,
    stem: String,
    /// As a replica. The source ends an earlier reader that has the same.
    id: u32,
}

pub struct Dump {
    tap: Tap,
    events: BinlogStream,
    position: u64,
    /// Until then the driver cannot tell whether an event ends with a checksum.
    has_format: bool,
    /// The driver fails alike for a lost connection and for an event that it cannot read. Only the second has a sequel.
    failure: Option<mysql_async::Error>,
}

impl Tap {
    pub async fn new(wire: &mut Wire, options: &Opts, id: u32) -> Result<Self> {
        let stem = position::status(wire).await?.stem;
        Ok(Self { server: wire.server.clone(), options: options.clone(), stem, id: id | 1 << 31 })
    }

    /// Of each file that the source still has.
    pub async fn ends(&self) -> Result<Vec<u64>> {
        let rows = self.connect().await?.query("SHOW BINARY LOGS").await.map_err(|cause| self.failed(&cause))?;
        Answer { rows, affected: 0 }.texts().iter().map(|[file, size]| position::of(file, size)).collect()
    }

    /// It starts earlier than `from` if the request cannot hold that offset.
    pub async fn open(&self, from: u64) -> Result<Dump> {
        let position = if from % FILE > u32::MAX.into() { position::file_start(from) } else { from };
        let (mut conn, file) = (self.connect().await?, position::file_name(&self.stem, from));
        let request = BinlogStreamRequest::new(self.id).with_filename(file.as_bytes()).with_pos(position % FILE);
        let opening = async {
            conn.query_drop(SETTINGS).await?;
            conn.get_binlog_stream(request).await
        };
        let events = opening.await.map_err(|cause| self.failed(&cause))?;
        Ok(Dump { tap: self.clone(), events, position, has_format: false, failure: None })
    }

    /// Whether the transaction is still in its place, before `end`.
    pub async fn has(&self, transaction: Stamp, end: u64) -> Result<bool> {
        let (mut dump, mut found) = (self.open(transaction.position).await?, None);
        loop {
            let placed = match dump.next().await {
                Ok(placed) if placed.end <= transaction.position => continue,
                Err(error) if error.state == SqlState::DATA_CORRUPTED => return Ok(false),
                placed => placed?,
            };
            let found = found.get_or_insert_with(|| placed.stamp());
            if !placed.sign(found) || *found == transaction || placed.end >= end {
                return Ok(*found == transaction);
            }
        }
    }

    async fn connect(&self) -> Result<Conn> {
        Conn::new(self.options.clone()).await.map_err(|cause| error::connecting(&self.server, &cause))
    }

    fn failed(&self, cause: &mysql_async::Error) -> Error {
        let state = match error::code(cause) {
            Some(UNREADABLE_LOG) => SqlState::DATA_CORRUPTED,
            Some(1045 | 1227) => SqlState::INSUFFICIENT_PRIVILEGE,
            _ => return Error::lost(&self.server, error::cause(cause)),
        };
        Error::new(state, format!("server \"{}\" does not give its log: {}", self.server, error::cause(cause)))
    }

    /// What is in an event never shows, since it may be a password.
    pub fn stopped(&self, state: SqlState, position: u64, what: &str) -> Error {
        let (file, offset) = (position::file_name(&self.stem, position), position % FILE);
        Error::new(state, format!("the log of server \"{}\" has {what}, at {offset} in {file}", self.server)).with_hint(
            "To get past it, run FLUSH BINARY LOGS at the source. Then drop all subscriptions from the server, and \
             create them again.",
        )
    }
}

impl Dump {
    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Placed> {
        loop {
            let (before, lost) = (self.position, |cause| Error::lost(&self.tap.server, cause));
            let damaged = || self.tap.stopped(SqlState::DATA_CORRUPTED, before, "a damaged event");
            let event = timeout(SILENCE, self.events.next()).await.map_err(|_| lost("its log has fallen silent"))?;
            let event = match (event, self.failure.take()) {
                (Some(Ok(event)), None) => event,
                (Some(Ok(_)), Some(_)) => return Err(damaged()),
                (Some(Err(cause @ mysql_async::Error::Io(_))), None) => {
                    self.failure = Some(cause);
                    continue;
                }
                (_, Some(cause)) | (Some(Err(cause)), None) => return Err(self.tap.failed(&cause)),
                (None, None) => return Err(lost("it has ended its log")),
            };
            let kind = event.header().event_type_raw();
            self.has_format |= kind == kind::FORMAT;
            if self.has_format && !(kind::HEARTBEATS.contains(&kind) && event.header().timestamp() == 0) {
                let (start, end) = place(&event, before).ok_or_else(damaged)?;
                self.position = end;
                return Ok(Placed { event, kind, start, end });
            }
        }
    }
}
