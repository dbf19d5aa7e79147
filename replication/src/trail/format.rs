//! The bytes of a segment. Numbers are big-endian.
//!
//! A segment is [`MAGIC`], the format's number in four bytes, and blocks. A block is its length, a CRC-32, and then
//! either a zero, or a one and a [`Mark`], and events. It has a mark if it ends between transactions. The first has
//! one, and no events.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use fedgate_api::{Error, Gap, LogEvent, Result, Row, Stamp};

use crate::journal::failed;

const MAGIC: &[u8] = b"fedgate trail\n";
const FORMAT: u32 = 1;
pub const FIRST_BLOCK: u64 = MAGIC.len() as u64 + 4;
const FRAME: usize = 8;

/// How far a trail goes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    pub position: u64,
    /// The position after the last transaction that changed a table.
    pub changed: u64,
    /// The last transaction, or zeros.
    pub last: Stamp,
}

pub struct Block {
    pub mark: Option<Mark>,
    pub events: Bytes,
    /// Where the next starts.
    pub end: u64,
}

pub fn head(mark: Mark) -> Vec<u8> {
    [MAGIC, &FORMAT.to_be_bytes(), &block_start(Some(mark), &[])].concat()
}

/// What comes before the events.
pub fn block_start(mark: Option<Mark>, events: &[u8]) -> Vec<u8> {
    let mut own = vec![u8::from(mark.is_some())];
    if let Some(Mark { position, changed, last }) = mark {
        own.put_u64(position);
        own.put_u64(changed);
        put_stamp(last, &mut own);
    }
    let mut sum = crc32fast::Hasher::new();
    sum.update(&own);
    sum.update(events);
    [&((own.len() + events.len()) as u32).to_be_bytes()[..], &sum.finalize().to_be_bytes(), &own].concat()
}

/// `None` if it is damaged, or not all within the `length`.
pub fn read_block(file: &File, path: &Path, start: u64, length: u64) -> Result<Option<Block>> {
    let read = |offset: u64, size: usize| {
        let mut bytes = vec![0; if offset + size as u64 <= length { size } else { return Ok(None) }];
        match file.read_exact_at(&mut bytes, offset) {
            Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => Ok(None),
            outcome => outcome.map(|()| Some(Bytes::from(bytes))).map_err(|cause| failed(path, cause)),
        }
    };
    let Some(mut frame) = read(start, FRAME)? else { return Ok(None) };
    let (size, sum) = (frame.get_u32() as usize, frame.get_u32());
    let block = |mut rest: Bytes| {
        let mark = match rest.try_get_u8().ok()? {
            0 => None,
            _ => Some(Mark {
                position: rest.try_get_u64().ok()?,
                changed: rest.try_get_u64().ok()?,
                last: stamp(&mut rest)?,
            }),
        };
        Some(Block { mark, events: rest, end: start + (FRAME + size) as u64 })
    };
    Ok(read(start + FRAME as u64, size)?.filter(|bytes| crc32fast::hash(bytes) == sum).and_then(block))
}

/// Where the last block with a mark ends that no damage comes before, and that mark.
pub fn last_whole(file: &File, path: &Path, length: u64) -> Result<Option<(u64, Mark)>> {
    let mut head = [0; FIRST_BLOCK as usize];
    if length >= FIRST_BLOCK {
        file.read_exact_at(&mut head, 0).map_err(|cause| failed(path, cause))?;
    }
    match head.strip_prefix(MAGIC).map(|mut rest| rest.get_u32()) {
        Some(FORMAT) => {}
        Some(format @ FORMAT..) => return Err(Error::newer_format(path.display(), format, FORMAT)),
        _ => return Ok(None),
    }
    let (mut start, mut whole) = (FIRST_BLOCK, None);
    while let Some(Block { mark, end, .. }) = read_block(file, path, start, length)? {
        (start, whole) = (end, mark.map(|mark| (end, mark)).or(whole));
    }
    Ok(whole)
}

fn put_stamp(Stamp { position, id, time }: Stamp, out: &mut Vec<u8>) {
    out.put_u64(position);
    out.put_u32(id);
    out.put_i64(time);
}

fn stamp(rest: &mut Bytes) -> Option<Stamp> {
    Some(Stamp { position: rest.try_get_u64().ok()?, id: rest.try_get_u32().ok()?, time: rest.try_get_i64().ok()? })
}

fn put_counted(bytes: &[u8], out: &mut Vec<u8>) {
    out.put_u32(bytes.len() as u32);
    out.put_slice(bytes);
}

fn counted(rest: &mut Bytes) -> Option<Bytes> {
    let length = rest.try_get_u32().ok()? as usize;
    (length <= rest.len()).then(|| rest.split_to(length))
}

fn put_parts(parts: &[u32], out: &mut Vec<u8>) {
    out.put_u32(parts.len() as u32);
    parts.iter().for_each(|part| out.put_u32(*part));
}

fn parts(rest: &mut Bytes) -> Option<Vec<u32>> {
    (0..rest.try_get_u32().ok()?).map(|_| rest.try_get_u32().ok()).collect()
}

/// Progress has no bytes, since the marks show it.
pub fn put_event(event: &LogEvent, out: &mut Vec<u8>) {
    match event {
        LogEvent::Begin(stamp) => {
            out.put_u8(b'B');
            put_stamp(*stamp, out);
        }
        LogEvent::Columns(part, names) => {
            out.put_u8(b'N');
            out.put_u32(*part);
            put_counted(names.join("\0").as_bytes(), out);
        }
        LogEvent::Change { part, old, new, is_update } => {
            out.put_u8(if *is_update { b'U' } else { b'W' });
            out.put_u32(*part);
            [old, new].into_iter().for_each(|row| put_counted(row.as_ref().map_or(&[], |row| &row.0), out));
        }
        LogEvent::Truncate(parts) => {
            out.put_u8(b'T');
            put_parts(parts, out);
        }
        LogEvent::Gap(parts, gap) => {
            out.put_u8(b'G');
            put_parts(parts, out);
            out.put_u8(*gap as u8);
        }
        LogEvent::Commit(position) => {
            out.put_u8(b'C');
            out.put_u64(*position);
        }
        LogEvent::Progress(_) => {}
    }
}

pub fn event(rest: &mut Bytes) -> Option<LogEvent> {
    Some(match rest.try_get_u8().ok()? {
        b'B' => LogEvent::Begin(stamp(rest)?),
        b'N' => {
            let (part, names) = (rest.try_get_u32().ok()?, counted(rest)?);
            LogEvent::Columns(
                part,
                std::str::from_utf8(&names).ok()?.split_terminator('\0').map(str::to_owned).collect(),
            )
        }
        kind @ (b'U' | b'W') => {
            let (part, old, new) = (rest.try_get_u32().ok()?, counted(rest)?, counted(rest)?);
            let [old, new] = [old, new].map(|bytes| (!bytes.is_empty()).then_some(Row(bytes)));
            LogEvent::Change { part, old, new, is_update: kind == b'U' }
        }
        b'T' => LogEvent::Truncate(parts(rest)?),
        b'G' => LogEvent::Gap(parts(rest)?, *Gap::ALL.get(usize::from(rest.try_get_u8().ok()?))?),
        b'C' => LogEvent::Commit(rest.try_get_u64().ok()?),
        _ => return None,
    })
}
