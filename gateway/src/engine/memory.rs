//! The memory and the temporary files of all plans together.
//!
//! DataFusion's own pools let one sort take everything, after which every join fails. Here the operators that can
//! spill do so early, and leave the rest to those that cannot.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use datafusion::common::{Result, resources_err};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use fedgate_api::Error;
use tokio::sync::Notify;

/// Only operators with less than this get the last tenth of the limit, so small statements run on beside a large one.
const SMALL: usize = 8 << 20;
/// A sort spills at one part in this many of the limit, and a grouping, which spilling slows far more, at the next.
/// Both spill sooner once half of the limit is in use.
const SORT_SHARE: usize = 12;
const GROUPING_SHARE: usize = 4;
/// How many files one merge reads at once. Each costs a few batches of memory.
const MERGE_FAN_IN: usize = 16;
/// Freed memory is given back to the system once there is this much of it, and at most this often.
const TRIM_BYTES: usize = 16 << 20;
const TRIM_PAUSE: Duration = Duration::from_millis(250);
const MAX_SPILL_BYTES: u64 = 100 << 30;

/// Removes the files that a gateway which was killed has left in `dir`.
pub fn environment(limit: usize, dir: &Path) -> fedgate_api::Result<Arc<RuntimeEnv>> {
    let unusable = |cause: &dyn fmt::Display| Error::io(format_args!("use {}", dir.display()), cause);
    if dir.exists() {
        std::fs::remove_dir_all(dir).map_err(|cause| unusable(&cause))?;
    }
    let disk = DiskManagerBuilder::default()
        .with_mode(DiskManagerMode::Directories(vec![dir.to_owned()]))
        .with_max_temp_directory_size(MAX_SPILL_BYTES)
        .with_max_spill_merge_fan_in(MERGE_FAN_IN);
    let memory = Arc::new(Budget { limit, used: 0.into(), freed: 0.into(), untrimmed: Notify::new() });
    tokio::spawn(keep_trimmed(memory.clone()));
    let builder = RuntimeEnvBuilder::new().with_memory_pool(memory).with_disk_manager_builder(disk);
    builder.build_arc().map_err(|cause| unusable(&cause))
}

#[derive(Debug)]
struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// Since the last trim.
    freed: AtomicUsize,
    untrimmed: Notify,
}

/// glibc keeps what a thread frees for that thread, so the process could come to hold the limit several times over.
#[cfg_attr(target_env = "gnu", expect(unsafe_code, reason = "the standard library cannot ask for this"))]
async fn keep_trimmed(budget: Arc<Budget>) {
    loop {
        budget.untrimmed.notified().await;
        tokio::time::sleep(TRIM_PAUSE).await;
        budget.freed.store(0, Ordering::Relaxed);
        // SAFETY: it has no preconditions.
        #[cfg(target_env = "gnu")]
        drop(tokio::task::spawn_blocking(|| unsafe { libc::malloc_trim(0) }).await);
    }
}

impl MemoryPool for Budget {
    fn name(&self) -> &str {
        "budget"
    }

    fn grow(&self, _reservation: &MemoryReservation, additional: usize) {
        self.used.fetch_add(additional, Ordering::Relaxed);
    }

    fn shrink(&self, _reservation: &MemoryReservation, freed: usize) {
        self.used.fetch_sub(freed, Ordering::Relaxed);
        if self.freed.fetch_add(freed, Ordering::Relaxed) + freed >= TRIM_BYTES {
            self.untrimmed.notify_one();
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let (own, consumer) = (reservation.size() + additional, reservation.consumer());
        let share = if consumer.name().starts_with("ExternalSorter") { SORT_SHARE } else { GROUPING_SHARE };
        let ceiling = match consumer.can_spill() {
            _ if own <= SMALL => self.limit,
            true if own <= self.limit / share => self.limit / 2,
            true => 0,
            false => self.limit - self.limit / 10,
        };
        let grant = |used: usize| Some(used + additional).filter(|total| *total <= ceiling);
        match self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grant) {
            Ok(_) => Ok(()),
            Err(used) => resources_err!("{} of {self} were in use", megabytes(used)),
        }
    }

    fn reserved(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the gateway's {}", megabytes(self.limit))
    }
}

fn megabytes(bytes: usize) -> String {
    format!("{} MB", bytes >> 20)
}
