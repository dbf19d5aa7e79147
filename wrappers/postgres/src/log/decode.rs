//! Reads a slot over a replication connection, and decodes version 1 of pgoutput's messages.

use async_trait::async_trait;
use bytes::{Buf, BufMut};
use fedgate_api::types::Type;
use fedgate_api::{Error, Field, LogEvent, LogStream, Result, Row, Slot, Stamp, postgres_literal, quote_identifier};

use super::session_settings;
use crate::wire::{COMMAND_COMPLETE, COPY_BOTH, COPY_DATA, Wire};

/// The microseconds from 1970 to 2000, from when PostgreSQL counts.
const EPOCH: i64 = 946_684_800_000_000;

pub struct Decoder {
    wire: Wire,
    is_in_transaction: bool,
}

impl Decoder {
    pub async fn start(mut wire: Wire, slot: &Slot, from: u64) -> Result<Self> {
        wire.ask(&session_settings()).await?;
        wire.query(&format!(
            "START_REPLICATION SLOT {} LOGICAL {:X}/{:X} (proto_version '1', messages 'true', publication_names {})",
            quote_identifier(&slot.name),
            from >> 32,
            from as u32,
            postgres_literal(&slot.publication)
        ))?;
        while wire.next().await?.ok_or_else(|| wire.garbled())?.tag != COPY_BOTH {}
        Ok(Self { wire, is_in_transaction: false })
    }

    /// `None` if it is malformed or of an unknown kind.
    fn decode(&mut self, mut rest: &[u8], events: &mut Vec<LogEvent>) -> Option<()> {
        let rest = &mut rest;
        if rest.try_get_u8().ok()? == b'k' {
            let position = rest.try_get_u64().ok()?;
            events.extend((!self.is_in_transaction).then_some(LogEvent::Progress(position)));
            return Some(());
        }
        // Two positions and a time come before the plugin's message.
        rest.split_off(..24)?;
        events.push(match rest.try_get_u8().ok()? {
            b'B' => {
                self.is_in_transaction = true;
                let (position, time) = (rest.try_get_u64().ok()?, rest.try_get_i64().ok()?.checked_add(EPOCH)?);
                LogEvent::Begin(Stamp { position, time, id: rest.try_get_u32().ok()? })
            }
            b'C' => {
                self.is_in_transaction = false;
                LogEvent::Commit(rest.get(9..)?.try_get_u64().ok()?)
            }
            b'R' => {
                let (part, _schema, _name) = (rest.try_get_u32().ok()?, string(rest)?, string(rest)?);
                let (_identity, count) = (rest.try_get_u8().ok()?, rest.try_get_u16().ok()?);
                let column = |_| {
                    let (_flags, name, _type) = (rest.try_get_u8().ok()?, string(rest)?, rest.split_off(..8)?);
                    Some(name.to_owned())
                };
                LogEvent::Columns(part, (0..count).map(column).collect::<Option<_>>()?)
            }
            kind @ (b'I' | b'U' | b'D') => {
                let (part, mut old, mut new) = (rest.try_get_u32().ok()?, None, None);
                while let Ok(which) = rest.try_get_u8() {
                    *(if which == b'N' { &mut new } else { &mut old }) = Some(row(rest, which == b'K')?);
                }
                LogEvent::Change { part, old, new, is_update: kind == b'U' }
            }
            b'T' => {
                let (count, _options) = (rest.try_get_u32().ok()?, rest.try_get_u8().ok()?);
                LogEvent::Truncate((0..count).map(|_| rest.try_get_u32().ok()).collect::<Option<_>>()?)
            }
            // A message, an origin, or the name of a type.
            b'M' | b'O' | b'Y' => return Some(()),
            _ => return None,
        });
        Some(())
    }
}

fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let terminated = rest.split_off(..=rest.iter().position(|byte| *byte == 0)?)?;
    Type::utf8(terminated.split_last()?.1).ok()
}

/// A row that `is_key` has NULL for each value that it lacks.
fn row(rest: &mut &[u8], is_key: bool) -> Option<Row> {
    let count = rest.try_get_u16().ok()?;
    let field = |_| match rest.try_get_u8().ok()? {
        b'n' if !is_key => Some(Field::Null),
        b'n' | b'u' => Some(Field::Unchanged),
        b't' => {
            let length = rest.try_get_u32().ok()? as usize;
            rest.split_off(..length).map(Field::Text)
        }
        _ => None,
    };
    Some(Row::new((0..count).map(field).collect::<Option<Vec<_>>>()?.iter().copied()))
}

#[async_trait]
impl LogStream for Decoder {
    async fn read(&mut self) -> Result<Vec<LogEvent>> {
        let mut events = Vec::new();
        loop {
            for message in self.wire.buffered_rows(COPY_DATA).tuples() {
                self.decode(message, &mut events).ok_or_else(|| self.wire.garbled())?;
            }
            if !events.is_empty() {
                return Ok(events);
            } else if !self.wire.has_message() {
                self.wire.exchange().await?;
            } else if self.wire.next().await?.is_none_or(|message| message.tag == COMMAND_COMPLETE) {
                return Err(Error::lost(&self.wire.server, "it is shutting down"));
            }
        }
    }

    /// It reports nothing as applied, and no time.
    async fn confirm(&mut self, position: u64) -> Result<()> {
        self.wire.check()?;
        let mut status = vec![b'r'];
        [position, position, 0, 0].into_iter().for_each(|field| status.put_u64(field));
        status.put_u8(0);
        self.wire.copy_data([&status[..]])?;
        self.wire.send().await
    }
}
