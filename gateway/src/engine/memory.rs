//! The memory and the temporary files of all plans together.
//!
//! DataFusion's own pools let one sort take everything, after which every join fails. Here the operators that can
//! spill do so early, and leave the rest to those that cannot.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{Result, resources_err};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use fedgate_api::Error;

/// Only operators with less than this get the last share of the memory, so small statements run on beside a large one.
const SMALL: usize = 8 << 20;
/// A share is one part in this many. An operator that can spill gets one at most, and only while half of all is free.
const SHARES: usize = 8;
/// How many files one merge reads at once. Each costs a few batches of memory.
const MERGE_FAN_IN: usize = 16;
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
    let memory = Arc::new(Budget { limit, used: AtomicUsize::new(0) });
    let builder = RuntimeEnvBuilder::new().with_memory_pool(memory).with_disk_manager_builder(disk);
    builder.build_arc().map_err(|cause| unusable(&cause))
}

#[derive(Debug)]
struct Budget {
    limit: usize,
    used: AtomicUsize,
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
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let (own, share) = (reservation.size() + additional, self.limit / SHARES);
        let ceiling = match reservation.consumer().can_spill() {
            _ if own <= SMALL => self.limit,
            true if own <= share => self.limit / 2,
            true => 0,
            false => self.limit - share,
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
