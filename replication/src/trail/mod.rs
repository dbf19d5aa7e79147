//! The trail: one source's committed transactions, on the gateway's disk.
//!
//! It is a directory of segments. Each is named for its *floor*, and has every transaction from there to the floor of
//! the next. Readers see only whole transactions that have been synced, and so nothing that a crash could take back.

mod format;
mod reader;
mod writer;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fedgate_api::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::watch;

pub use format::Mark;
pub use reader::Reader;
pub use writer::Writer;

use crate::journal::failed;

pub struct Trail {
    dir: PathBuf,
    /// By floor, each with its length up to the last transaction that is synced. There is at least one.
    segments: Mutex<BTreeMap<u64, Arc<AtomicU64>>>,
    pub end: watch::Sender<Mark>,
}

impl Trail {
    /// An empty one, in the place of whatever the directory held.
    pub fn create(dir: &Path, floor: u64) -> Result<Arc<Self>> {
        let emptying = || {
            std::fs::create_dir_all(dir)?;
            std::fs::read_dir(dir)?.try_for_each(|entry| std::fs::remove_file(entry?.path()))?;
            dir.ancestors().skip(1).take(2).try_for_each(|parent| File::open(parent)?.sync_all())
        };
        emptying().map_err(|cause| failed(dir, cause))?;
        let trail = Self::new(dir);
        trail.add_segment(Mark { position: floor, ..Mark::default() }).map(|_| trail)
    }

    /// Cuts off what follows the last whole transaction. Returns `None` if nothing is left.
    pub fn open(dir: &Path) -> Result<Option<Arc<Self>>> {
        let trail = Self::new(dir);
        let listing = || {
            for entry in std::fs::read_dir(dir).into_iter().flatten() {
                let (entry, mut segments) = (entry?, trail.segments.lock());
                let name = entry.file_name();
                if let Some(floor) =
                    name.to_str().and_then(|name| u64::from_str_radix(name.strip_suffix(".trail")?, 16).ok())
                {
                    segments.insert(floor, Arc::new(entry.metadata()?.len().into()));
                }
            }
            io::Result::Ok(())
        };
        listing().map_err(|cause| failed(dir, cause))?;
        while let Some((floor, length)) = trail.last() {
            let path = trail.path(floor);
            let file = File::options().read(true).write(true).open(&path).map_err(|cause| failed(&path, cause))?;
            if let Some((whole, mark)) = format::last_whole(&file, &path, length.load(Ordering::Acquire))? {
                file.set_len(whole).and_then(|()| file.sync_all()).map_err(|cause| failed(&path, cause))?;
                length.store(whole, Ordering::Release);
                trail.end.send_replace(mark);
                return Ok(Some(trail));
            }
            trail.remove(floor)?;
        }
        Ok(None)
    }

    fn new(dir: &Path) -> Arc<Self> {
        Arc::new(Self { dir: dir.to_owned(), segments: Mutex::default(), end: watch::Sender::default() })
    }

    pub fn bytes(&self) -> u64 {
        self.segments.lock().values().map(|length| length.load(Ordering::Acquire)).sum()
    }

    pub fn first_floor(&self) -> u64 {
        self.segments.lock().keys().next().copied().unwrap_or(0)
    }

    /// A reader whose position is less keeps a segment that is no longer written.
    pub fn last_floor(&self) -> u64 {
        self.last().map_or(0, |(floor, _)| floor)
    }

    /// Removes the segments that no reader from `needed` on would read, and more while it is over the `limit`.
    /// Returns whether it took any that were needed.
    pub fn trim(&self, needed: u64, limit: u64) -> Result<bool> {
        let mut took_needed = false;
        loop {
            let floors = Vec::from_iter(self.segments.lock().keys().copied().take(2));
            let [first, next] = floors[..] else { return Ok(took_needed) };
            if next > needed && self.bytes() <= limit {
                return Ok(took_needed);
            }
            took_needed |= next > needed;
            self.remove(first)?;
        }
    }

    fn last(&self) -> Option<(u64, Arc<AtomicU64>)> {
        self.segments.lock().last_key_value().map(|(floor, length)| (*floor, length.clone()))
    }

    fn path(&self, floor: u64) -> PathBuf {
        self.dir.join(format!("{floor:016x}.trail"))
    }

    fn remove(&self, floor: u64) -> Result<()> {
        self.segments.lock().remove(&floor);
        match std::fs::remove_file(self.path(floor)) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(self.failed(cause)),
            _ => Ok(()),
        }
    }

    fn add_segment(&self, mark: Mark) -> Result<()> {
        let (head, unfinished) = (format::head(mark), self.dir.join("new"));
        let writing = || {
            let mut file = File::create(&unfinished)?;
            file.write_all(&head).and_then(|()| file.sync_all())?;
            std::fs::rename(&unfinished, self.path(mark.position))
        };
        writing().map_err(|cause| self.failed(cause))?;
        self.segments.lock().insert(mark.position, Arc::new((head.len() as u64).into()));
        self.end.send_replace(mark);
        File::open(&self.dir).and_then(|dir| dir.sync_all()).map_err(|cause| self.failed(cause))
    }

    fn failed(&self, cause: io::Error) -> Error {
        failed(&self.dir, cause)
    }
}

#[cfg(test)]
mod tests;
