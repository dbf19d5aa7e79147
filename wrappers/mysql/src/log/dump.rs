//! The log's events as a replica gets them, each with its place.

use std::time::Duration;

use fedgate_api::{Error, Result, SqlState, Stamp};
use futures::StreamExt;
use mysql_async::binlog::BinlogChecksumAlg;
use mysql_async::binlog::events::{Event, GtidEvent};
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Conn, Opts};
use tokio::time::timeout;

use super::position::{self, FILE};
use crate::error::{self, UNREADABLE_LOG};
use crate::wire::{Answer, Wire};

/// MariaDB then sends its GTIDs. A heartbeat each second lets either side notice that the other is gone.
const SETTINGS: &str = "SET @mariadb_slave_capability = 4, @master_heartbeat_period = 1000000000, \
    @source_heartbeat_period = 1000000000, @source_binlog_checksum = 'ALL', net_write_timeout = 31536000";
const SILENCE: Duration = Duration::from_secs(60);

/// The types of events. The driver knows only MySQL's.
pub mod kind {
    pub const QUERY: u8 = 2;
    pub const STOP: u8 = 3;
    pub const ROTATE: u8 = 4;
    pub const FORMAT: u8 = 15;
    pub const XID: u8 = 16;
    pub const LOAD: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const PREVIOUS_GTIDS: u8 = 35;
    pub const XA_PREPARE: u8 = 38;
    pub const PARTIAL_UPDATE: u8 = 39;
    pub const PAYLOAD: u8 = 40;
    pub const TAGGED_GTID: u8 = 42;
    pub const MARIADB_GTID: u8 = 162;
    pub const MARIADB_GTID_LIST: u8 = 163;
    pub const COMPRESSED_QUERY: u8 = 165;
    /// Each an insert, an update and a delete: in the first layout and the second, and the same compressed.
    pub const ROWS: [u8; 12] = [23, 24, 25, 30, 31, 32, 166, 167, 168, 169, 170, 171];
    pub const HEARTBEATS: [u8; 2] = [27, 41];
    /// They change nothing: a shutdown, what goes with a statement, comments, a cluster's and recovery's notes, a
    /// key, and the wrapping of a compressed transaction, whose events the driver gives next.
    pub const IDLE: [u8; 16] = [STOP, 5, 9, 11, 13, 14, FORMAT, 17, 28, 29, 36, 37, PAYLOAD, 160, 161, 164];
}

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
}

/// An event that is in no file by itself starts where the last one ended. A rotation ends in the next file.
pub struct Placed {
    pub event: Event,
    pub kind: u8,
    pub start: u64,
    pub end: u64,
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
        Ok(Dump { tap: self.clone(), events, position, has_format: false })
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
            let lost = |cause| Error::lost(&self.tap.server, cause);
            let event = timeout(SILENCE, self.events.next()).await.map_err(|_| lost("its log has fallen silent"))?;
            let event = event.ok_or_else(|| lost("it has ended its log"))?.map_err(|cause| self.tap.failed(&cause))?;
            let kind = event.header().event_type_raw();
            self.has_format |= kind == kind::FORMAT;
            if self.has_format && !kind::HEARTBEATS.contains(&kind) {
                let before = self.position;
                let damaged = || self.tap.stopped(SqlState::DATA_CORRUPTED, before, "a damaged event");
                let (start, end) = place(&event, before).ok_or_else(damaged)?;
                self.position = end;
                return Ok(Placed { event, kind, start, end });
            }
        }
    }
}

fn place(event: &Event, before: u64) -> Option<(u64, u64)> {
    let (header, footer, sum) = (event.header(), event.footer(), BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32);
    let (kind, is_stored) = (header.event_type_raw(), header.log_pos() > 0 && footer.get_checksum_enabled());
    let has_sum = is_stored && kind != kind::FORMAT && footer.get_checksum_alg() == Ok(Some(sum));
    if has_sum && event.checksum() != Some(event.calc_checksum(sum).to_le_bytes()) {
        return None;
    } else if kind == kind::ROTATE {
        let next = position::file_start(position::of(str::from_utf8(event.data().get(8..)?).ok()?, "0").ok()?);
        return (next >= before).then_some((before, next));
    } else if !is_stored {
        return Some((before, before));
    }
    // The header has the low half of the offset. The source passes over some events.
    let step = u64::try_from(header.log_pos().wrapping_sub(before as u32).cast_signed()).ok()?;
    Some((before + step.checked_sub(header.event_size().into())?, before + step))
}

impl Placed {
    /// That of a transaction which begins with it. Only MySQL has the time to more than a second.
    pub fn stamp(&self) -> Stamp {
        let header = self.event.header();
        let gtid = [kind::GTID, kind::TAGGED_GTID].contains(&self.kind).then(|| self.event.read_event::<GtidEvent>());
        let exact = gtid.and_then(Result::ok).map(|own| own.immediate_commit_timestamp().cast_signed());
        let time = exact.filter(|time| *time > 0).unwrap_or(i64::from(header.timestamp()) * 1_000_000);
        Stamp { position: self.start, id: header.server_id(), time }
    }

    /// Adds itself to the hash in its transaction's stamp. That has the GTID, which a restored source gives out again,
    /// and all up to the first rows, after which the stamp may be needed. Returns whether it takes more.
    pub fn sign(&self, stamp: &mut Stamp) -> bool {
        let mut hash = crc32fast::Hasher::new_with_initial(stamp.id);
        hash.update(self.event.data());
        stamp.id = hash.finalize();
        self.kind != kind::PAYLOAD && !kind::ROWS.contains(&self.kind)
    }
}

/// MariaDB's compression: a byte with the size of the length, that length, and zlib's format.
pub fn inflate(packed: &[u8]) -> Option<Vec<u8>> {
    let (first, mut bytes) = (packed.first().filter(|first| **first & 0xf0 == 0x80)?, Vec::new());
    let mut unpacking = flate2::read::ZlibDecoder::new(packed.get(1 + usize::from(first & 7)..)?);
    std::io::Read::read_to_end(&mut unpacking, &mut bytes).ok().map(|_| bytes)
}
