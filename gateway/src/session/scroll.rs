//! A cursor's place among its rows, and the motions of FETCH and MOVE.

use std::io::SeekFrom;
use std::path::Path;

use fedgate_api::{Error, Result, Rows, SqlState};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use super::RowStream;
use crate::sql::Motion;

pub struct Position {
    rows: RowStream,
    /// How many have been taken from `rows`, and whether those are all.
    taken: u64,
    has_ended: bool,
    /// The row that it is on, counted from 1. Zero is before the first, and one more than all is after the last.
    current: u64,
    /// Only a SCROLL cursor has one.
    history: Option<History>,
}

/// The rows that a motion still has to give.
#[derive(Clone, Copy)]
pub struct Walk {
    backward: bool,
    pub left: u64,
}

/// The rows that have been taken, in an unnamed file.
struct History {
    file: File,
    /// For each piece, how many rows and bytes there are up to its end.
    ends: Vec<(u64, u64)>,
    /// The piece that was read last, by its place.
    cached: Option<(usize, bytes::Bytes)>,
}

impl Position {
    /// With a directory for its rows, it can go back.
    pub fn new(rows: RowStream, dir: Option<&Path>) -> Result<Self> {
        let file = dir.map(tempfile::tempfile_in).transpose().map_err(Error::temporary_file)?;
        let history = file.map(|file| History { file: file.into(), ends: Vec::new(), cached: None });
        Ok(Self { rows, taken: 0, has_ended: false, current: 0, history })
    }

    pub fn is_on_a_row(&self) -> bool {
        (1..=self.taken).contains(&self.current)
    }

    /// Goes to where the motion's rows start.
    pub async fn start(&mut self, motion: Motion) -> Result<Walk> {
        let (forward, backward) = (|left| Walk { backward: false, left }, |left| Walk { backward: true, left });
        let goes_back = match motion {
            Motion::Over(count) | Motion::Relative(count) => count < 0 || (count == 0 && self.is_on_a_row()),
            Motion::Absolute(row) => row < 0 || (row as u64 <= self.current && self.current > 0),
        };
        if goes_back && self.history.is_none() {
            return Err(Error::new(SqlState::WRONG_STATE, "cursor can only scan forward")
                .with_hint("Declare it with SCROLL option to enable backward scan."));
        }
        if let Motion::Absolute(row) = motion {
            self.seek(if row < 0 { u64::MAX } else { (row as u64).saturating_sub(1) }).await?;
        }
        Ok(match motion {
            Motion::Over(0) | Motion::Relative(0) if self.is_on_a_row() => {
                self.current -= 1;
                forward(1)
            }
            Motion::Over(0) | Motion::Relative(0) | Motion::Absolute(0) => forward(0),
            Motion::Over(count @ 1..) => forward(count as u64),
            Motion::Over(count) => backward(count.unsigned_abs()),
            Motion::Absolute(1..) => forward(1),
            Motion::Relative(count @ 1..) => {
                self.seek(self.current.saturating_add(count as u64 - 1)).await.map(|()| forward(1))?
            }
            Motion::Relative(count) | Motion::Absolute(count) => {
                self.current = self.current.saturating_sub(count.unsigned_abs() - 1);
                backward(1)
            }
        })
    }

    /// Some of the walk's rows, or `None` at its end.
    pub async fn step(&mut self, walk: &mut Walk) -> Result<Option<Rows>> {
        let rows = match (walk.left, walk.backward) {
            (0, _) => None,
            (most, false) => self.forward(most).await?,
            (most, true) => self.backward(most).await?,
        };
        walk.left -= rows.as_ref().map_or(walk.left, |rows| rows.count);
        Ok(rows)
    }

    async fn seek(&mut self, row: u64) -> Result<()> {
        while self.taken < row && self.take(row - self.taken).await?.is_some() {}
        self.current = row.min(self.taken + 1);
        Ok(())
    }

    async fn forward(&mut self, most: u64) -> Result<Option<Rows>> {
        let fresh = if self.current >= self.taken { self.take(most).await? } else { None };
        let rows = match &mut self.history {
            Some(history) if self.current < self.taken => {
                let (before, mut piece) = history.piece(self.current + 1).await?;
                piece.take(self.current - before);
                Some(piece.take(most))
            }
            _ => fresh,
        };
        self.current = rows.as_ref().map_or(self.taken + 1, |rows| self.current + rows.count);
        Ok(rows)
    }

    async fn backward(&mut self, most: u64) -> Result<Option<Rows>> {
        let (Some(history), 2..) = (&mut self.history, self.current) else {
            self.current = 0;
            return Ok(None);
        };
        let (before, mut piece) = history.piece(self.current - 1).await?;
        let mut earlier = piece.take(self.current - 1 - before);
        earlier.take(earlier.count.saturating_sub(most));
        let mut each: Vec<_> = (0..earlier.count).map(|_| earlier.take(1).messages).collect();
        each.reverse();
        self.current -= each.len() as u64;
        Ok(Some(Rows { messages: each.concat().into(), count: each.len() as u64 }))
    }

    /// The history gets whole pieces, so that it has few.
    async fn take(&mut self, most: u64) -> Result<Option<Rows>> {
        let most = if self.history.is_some() { u64::MAX } else { most };
        let rows = if self.has_ended { None } else { self.rows.next(most).await? };
        if let Some((history, rows)) = self.history.as_mut().zip(rows.as_ref()) {
            history.push(rows).await.map_err(Error::temporary_file)?;
        }
        self.has_ended = rows.is_none();
        self.taken += rows.as_ref().map_or(0, |rows| rows.count);
        Ok(rows)
    }
}

impl History {
    async fn push(&mut self, rows: &Rows) -> std::io::Result<()> {
        let (count, bytes) = self.ends.last().copied().unwrap_or_default();
        self.file.seek(SeekFrom::Start(bytes)).await?;
        self.file.write_all(&rows.messages).await?;
        self.file.flush().await?;
        self.ends.push((count + rows.count, bytes + rows.messages.len() as u64));
        Ok(())
    }

    /// The piece that holds a row, and how many rows come before that piece.
    async fn piece(&mut self, row: u64) -> Result<(u64, Rows)> {
        let place = self.ends.partition_point(|(count, _)| *count < row);
        let ((before, start), (count, end)) =
            (place.checked_sub(1).map_or((0, 0), |last| self.ends[last]), self.ends[place]);
        let messages = match self.cached.take().filter(|cached| cached.0 == place) {
            Some((_, messages)) => messages,
            None => {
                let mut bytes = vec![0; (end - start) as usize];
                self.file.seek(SeekFrom::Start(start)).await.map_err(Error::temporary_file)?;
                self.file.read_exact(&mut bytes).await.map_err(Error::temporary_file)?;
                bytes.into()
            }
        };
        self.cached = Some((place, messages.clone()));
        Ok((before, Rows { messages, count: count - before }))
    }
}
