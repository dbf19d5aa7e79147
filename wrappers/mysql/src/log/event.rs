//! One event of the log: its type, its place, and whether it is whole.

use fedgate_api::Stamp;
use mysql_async::binlog::BinlogChecksumAlg;
use mysql_async::binlog::events::{Event, GtidEvent};

use super::position;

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
    pub const KEY: u8 = 164;
    pub const COMPRESSED_QUERY: u8 = 165;
    /// Each an insert, an update and a delete: in the first layout and the second, and the same compressed.
    pub const ROWS: [u8; 12] = [23, 24, 25, 30, 31, 32, 166, 167, 168, 169, 170, 171];
    pub const HEARTBEATS: [u8; 2] = [27, 41];
    /// They change nothing: a shutdown, what goes with a statement, comments, a cluster's and recovery's notes, a
    /// key, and the wrapping of a compressed transaction, whose events the driver gives next.
    pub const IDLE: [u8; 16] = [STOP, 5, 9, 11, 13, 14, FORMAT, 17, 28, 29, 36, 37, PAYLOAD, 160, 161, KEY];
}

/// An event that is in no file by itself starts where the last one ended. A rotation ends in the next file.
pub struct Placed {
    pub event: Event,
    pub kind: u8,
    pub start: u64,
    pub end: u64,
}

/// Its start and its end, unless it is damaged.
pub fn place(event: &Event, before: u64) -> Option<(u64, u64)> {
    let (header, footer, sum) = (event.header(), event.footer(), BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32);
    let (kind, is_stored) = (header.event_type_raw(), header.log_pos() > 0 && footer.get_checksum_enabled());
    // Newer versions of MariaDB give no offset to the events within a transaction.
    let is_made_up = header.log_pos() == 0 && [kind::ROTATE, kind::KEY].contains(&kind);
    let has_sum = footer.get_checksum_enabled() && footer.get_checksum_alg() == Ok(Some(sum));
    if has_sum
        && !is_made_up
        && kind != kind::FORMAT
        && event.checksum() != Some(event.calc_checksum(sum).to_le_bytes())
    {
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
