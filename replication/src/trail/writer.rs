//! Appends to a trail. After an error the writer is of no more use, and a new one goes on from the trail's end.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fedgate_api::{Error, LogEvent, Result, Stamp, failpoint};
use tokio::task::block_in_place;

use super::{Mark, Trail, format};

const BLOCK_BYTES: usize = 256 << 10;

pub struct Writer {
    trail: Arc<Trail>,
    segment_bytes: u64,
    segment: Segment,
    /// Events that are not written yet. The first `whole` bytes are of committed transactions.
    buffer: Vec<u8>,
    whole: usize,
    /// After those, and after the last that are written.
    mark: Mark,
    written: Mark,
    /// The open transaction, and whether it has changed a table.
    open: (Stamp, bool),
    /// By part, with whether this segment has them. Each segment can be read without those before it.
    columns: HashMap<u32, (Arc<[String]>, bool)>,
}

struct Segment {
    file: File,
    length: u64,
    /// Up to the last block with a mark.
    whole_length: u64,
    /// The trail's own figure.
    synced_length: Arc<AtomicU64>,
}

impl Segment {
    fn last_of(trail: &Trail) -> Result<Self> {
        let (floor, synced_length) = trail.last().ok_or_else(|| Error::internal("a trail has no segment"))?;
        let length = synced_length.load(Ordering::Acquire);
        let file = File::options().append(true).open(trail.path(floor));
        let file = file.and_then(|file| file.set_len(length).map(|()| file)).map_err(|cause| trail.failed(cause))?;
        Ok(Self { file, length, whole_length: length, synced_length })
    }
}

impl Writer {
    /// A segment ends with the transaction that takes it past `segment_bytes`.
    pub fn new(trail: &Arc<Trail>, segment_bytes: u64) -> Result<Self> {
        let (segment, mark) = (Segment::last_of(trail)?, *trail.end.borrow());
        let (buffer, whole, open, columns) = Default::default();
        Ok(Self { trail: trail.clone(), segment_bytes, segment, buffer, whole, mark, written: mark, open, columns })
    }

    /// With what is not synced yet.
    pub fn mark(&self) -> Mark {
        self.mark
    }

    pub fn push(&mut self, event: &LogEvent) -> Result<()> {
        match event {
            LogEvent::Begin(stamp) => self.open = (*stamp, false),
            LogEvent::Columns(part, names) => {
                self.columns.insert(*part, (names.clone(), false));
                return Ok(());
            }
            LogEvent::Change { part, .. } => {
                if let Some((names, is_written @ false)) = self.columns.get_mut(part) {
                    format::put_event(&LogEvent::Columns(*part, names.clone()), &mut self.buffer);
                    *is_written = true;
                }
                self.open.1 = true;
            }
            LogEvent::Truncate(_) | LogEvent::Gap(..) => self.open.1 = true,
            LogEvent::Commit(position) => {
                let changed = if self.open.1 { *position } else { self.mark.changed };
                self.mark = Mark { position: *position, changed, last: self.open.0 };
            }
            LogEvent::Progress(position) => self.mark.position = self.mark.position.max(*position),
        }
        format::put_event(event, &mut self.buffer);
        if let LogEvent::Commit(_) | LogEvent::Progress(_) = event {
            self.whole = self.buffer.len();
            if self.segment.length + self.whole as u64 >= self.segment_bytes {
                return block_in_place(|| self.roll());
            }
        }
        if self.buffer.len() >= BLOCK_BYTES {
            self.write_whole()?;
        }
        if self.buffer.len() >= BLOCK_BYTES {
            self.write(None, self.buffer.len())?;
        }
        Ok(())
    }

    /// Makes the committed transactions durable, and then shows them to readers.
    pub fn sync(&mut self) -> Result<()> {
        self.write_whole()?;
        failpoint("trail_written");
        block_in_place(|| self.segment.file.sync_data()).map_err(|cause| self.trail.failed(cause))?;
        self.segment.synced_length.store(self.segment.whole_length, Ordering::Release);
        self.trail.end.send_replace(self.mark);
        Ok(())
    }

    fn roll(&mut self) -> Result<()> {
        self.sync()?;
        self.trail.add_segment(self.mark)?;
        self.columns.values_mut().for_each(|(_, is_written)| *is_written = false);
        self.segment = Segment::last_of(&self.trail)?;
        Ok(())
    }

    fn write_whole(&mut self) -> Result<()> {
        if self.written != self.mark {
            let whole = std::mem::take(&mut self.whole);
            self.write(Some(self.mark), whole)?;
            (self.written, self.segment.whole_length) = (self.mark, self.segment.length);
        }
        Ok(())
    }

    fn write(&mut self, mark: Option<Mark>, bytes: usize) -> Result<()> {
        let (file, events) = (&mut self.segment.file, &self.buffer[..bytes]);
        let start = format::block_start(mark, events);
        file.write_all(&start).and_then(|()| file.write_all(events)).map_err(|cause| self.trail.failed(cause))?;
        self.segment.length += (start.len() + bytes) as u64;
        self.buffer.drain(..bytes);
        self.buffer.shrink_to(2 * BLOCK_BYTES);
        Ok(())
    }
}
