//! A position is the number of one of the log's files, and below that an offset in it.

use fedgate_api::{Error, Result, SqlState};

use crate::error::SYNTAX;
use crate::wire::{Answer, Wire};

/// One large transaction can take a file past 4 GB.
const OFFSET_BITS: u32 = 36;
/// What the position table's `bigint` leaves.
const FILES: u64 = 1 << (63 - OFFSET_BITS);
const FIRST_EVENT: u64 = 4;
/// From a position to the same offset in the next file.
pub const FILE: u64 = 1 << OFFSET_BITS;

pub struct Status {
    pub head: u64,
    /// What the files' names have before their numbers.
    pub stem: String,
    /// Whether some databases are kept out of the log.
    pub is_filtered: bool,
}

pub async fn status(wire: &mut Wire) -> Result<Status> {
    let mut found = wire.attempt("SHOW MASTER STATUS").await?;
    if found.refusal.as_ref().is_some_and(|refusal| refusal.code == SYNTAX) {
        found = wire.attempt("SHOW BINARY LOG STATUS").await?;
    }
    found.refusal.map_or(Ok(()), |refusal| Err(wire.refused(&refusal)))?;
    let [file, offset, only, never] = found.each.iter().flat_map(Answer::texts).next().unwrap_or_default();
    let stem = file.rsplit_once('.').unwrap_or_default().0.to_owned();
    Ok(Status { head: of(&file, &offset)?, stem, is_filtered: !only.is_empty() || !never.is_empty() })
}

pub fn of(file: &str, offset: &str) -> Result<u64> {
    let below = |text: &str, limit| text.parse::<u64>().ok().filter(|number| *number < limit);
    let found = file.rsplit_once('.').and_then(|(_, number)| Some(below(number, FILES)? * FILE + below(offset, FILE)?));
    found.ok_or_else(|| {
        let message = format!("the offset \"{offset}\" in \"{file}\" is no position that the gateway can keep");
        Error::new(SqlState::LIMIT_EXCEEDED, message)
            .with_hint("The source needs a binary log whose files are numbered below 2^27, and smaller than 64 GB.")
    })
}

pub fn file_start(position: u64) -> u64 {
    position / FILE * FILE + FIRST_EVENT
}

pub fn file_name(stem: &str, position: u64) -> String {
    format!("{stem}.{:06}", position / FILE)
}
