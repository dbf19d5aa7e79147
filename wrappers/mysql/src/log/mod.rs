//! MySQL and MariaDB as the source of a queue: the binary log, with whole rows.
//!
//! The source keeps nothing for a reader. So the stream gives every transaction, even one that concerns no table, and
//! the head of each file as another. The trail then always ends with something that is in the file from which it goes
//! on, and the source is the same as before if it has that at the same place, with the same GTID, time and first rows.
//!
//! `dump` gets each `event`, and `stream` makes a `transaction` of them. `shape` reads rows by their `map`, `statement`
//! tells what SQL text means, and `tables` whom either concerns. Wherever a table may have changed and its rows are not
//! to be had, there is a [gap](fedgate_api::Gap).

mod charsets;
mod dump;
mod event;
mod json;
mod layout;
mod map;
mod position;
mod settings;
mod shape;
mod snapshot;
mod statement;
mod stream;
mod tables;
mod transaction;
mod values;
mod words;

use std::collections::BTreeMap;

use async_trait::async_trait;
use fedgate_api::{Error, Log, Part, Result, Slot, SqlState, Stamp, Survey, Visibility, Wanted};
use mysql_async::Opts;

pub use stream::Feed;

use crate::wire::Wire;
use dump::Tap;

pub struct Keeper {
    wire: Wire,
    options: Opts,
    /// How far the log is known to have gone.
    known: u64,
    /// Those of the last survey, by the quoted name.
    layouts: BTreeMap<String, layout::Layout>,
}

impl Keeper {
    pub async fn new(mut wire: Wire, options: Opts) -> Result<Self> {
        wire.execute("SET lock_wait_timeout = 1").await?;
        Ok(Self { wire, options, known: 0, layouts: BTreeMap::new() })
    }

    /// Under a name of its own, so that it ends no other reader.
    async fn tap(&mut self) -> Result<Tap> {
        Tap::new(&mut self.wire, &self.options, rand::random()).await
    }

    fn cannot_switch(&self) -> Error {
        Error::unsupported(format!("SWITCH SERVER for the MySQL server \"{}\"", self.wire.server))
            .with_detail("A replica's binary log has other positions.")
            .with_hint("Run ALTER SERVER. Unless it is the same source, then run REFRESH SUBSCRIPTION for each.")
    }
}

#[async_trait]
impl Log for Keeper {
    async fn check(&mut self, _needs_slot: bool) -> Result<()> {
        let head = settings::check(&mut self.wire).await?;
        match self.tap().await?.open(position::file_start(head)).await {
            Err(error) if error.state == SqlState::INSUFFICIENT_PRIVILEGE => {
                Err(settings::denied(&mut self.wire).await)
            }
            outcome => outcome.map(drop),
        }
    }

    fn has_slots(&self) -> bool {
        false
    }

    async fn find(&mut self, _slot: &Slot, read: u64, last: Stamp) -> Result<Option<u64>> {
        if settings::omits(&mut self.wire).await? {
            return Ok(None);
        }
        let tap = self.tap().await?;
        let has_file = tap.ends().await?.iter().any(|end| (position::file_start(*end)..=*end).contains(&read));
        if !has_file || (last.position > 0 && !tap.has(last, read).await?) {
            return Ok(None);
        }
        self.known = read;
        Ok(Some(if last.position > 0 { last.position } else { read }))
    }

    /// The start of a file, since its head is what tells this log from another.
    async fn create(&mut self, _slot: &Slot) -> Result<u64> {
        self.head().await.map(position::file_start)
    }

    async fn remove(&mut self, _slot: &Slot, _is_to_follow: bool) -> Result<()> {
        Ok(())
    }

    /// A statement that changes a table is logged before its lock lets anybody look, so the first position comes first.
    async fn survey(&mut self, _publication: &str, wanted: &[Wanted]) -> Result<Survey> {
        let flushed = settings::check(&mut self.wire).await?;
        let tables = self.look(wanted).await?;
        Ok(Survey { tables, visibility: Visibility::Before(flushed), position: self.head().await?, flushed })
    }

    async fn publish(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// After a reset, a stream may wait in silence at the end of a file whose name a new one has.
    async fn head(&mut self) -> Result<u64> {
        let head = position::status(&mut self.wire).await?.head;
        if head < std::mem::replace(&mut self.known, head) {
            return Err(Error::lost(&self.wire.server, "its log has been reset"));
        }
        Ok(head)
    }

    async fn lineage(&mut self) -> Result<String> {
        Err(self.cannot_switch())
    }

    async fn check_successor(&mut self, _position: u64, _parts: &[Part]) -> Result<()> {
        Err(self.cannot_switch())
    }
}
