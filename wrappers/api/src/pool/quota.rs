//! The limit on the connections of one server and user mapping.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Options, Result};

const DEFAULT_SIZE: usize = 20;

/// It outlasts the pools that draw on it, so statements from before and after an ALTER SERVER count together.
#[derive(Debug)]
pub struct Quota {
    permits: Arc<Semaphore>,
    size: AtomicUsize,
    /// How many permits are to be destroyed as they come up, because the size has been lowered.
    excess: AtomicUsize,
    abandoned: AtomicU64,
}

impl Quota {
    pub fn new(options: &Options) -> Arc<Self> {
        let quota =
            Self { permits: Arc::new(Semaphore::new(0)), size: 0.into(), excess: 0.into(), abandoned: 0.into() };
        quota.resize(options);
        Arc::new(quota)
    }

    /// Takes the size from MAX_CONNECTIONS. Statements that are over a smaller limit run on, and nobody succeeds them.
    pub fn resize(&self, options: &Options) {
        let size = options.number("MAX_CONNECTIONS").unwrap_or(DEFAULT_SIZE);
        let before = self.size.swap(size, Ordering::Relaxed);
        self.permits.add_permits(size.saturating_sub(before));
        self.excess.fetch_add(before.saturating_sub(size), Ordering::Relaxed);
    }

    pub fn size(&self) -> usize {
        self.size.load(Ordering::Relaxed)
    }

    /// How often the source has not confirmed the end of a statement within CANCEL_TIMEOUT.
    pub fn abandoned(&self) -> u64 {
        self.abandoned.load(Ordering::Relaxed)
    }

    pub(super) fn count_abandoned(&self) -> u64 {
        self.abandoned.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// One that is free now, if at least `others` more are. None is free while anybody waits.
    pub(super) fn acquire_leaving(&self, others: usize) -> Option<OwnedSemaphorePermit> {
        let is_free = self.excess.load(Ordering::Relaxed) == 0 && self.permits.available_permits() > others;
        is_free.then(|| self.permits.clone().try_acquire_owned().ok()).flatten()
    }

    /// Served in order of arrival, but for those who meet an excess permit and queue again.
    pub(super) async fn acquire(&self) -> Result<OwnedSemaphorePermit> {
        loop {
            let permit = self.permits.clone().acquire_owned().await.map_err(Error::internal)?;
            match self.excess.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |excess| excess.checked_sub(1)) {
                Ok(_) => permit.forget(),
                Err(_) => return Ok(permit),
            }
        }
    }
}
