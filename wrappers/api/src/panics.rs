//! Keeps a panic to the statement that caused it.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;

use crate::{Error, Result};

/// Awaits `work`, and turns its panic into an error. The caller must not trust what `work` was changing.
pub fn catch_panic<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(work).catch_unwind().map_err(|_| Error::panicked())
}

/// A place where tests can cause a panic. In a debug build, it panics once for each time that its name is in the
/// comma-separated `FEDGATE_FAILPOINTS`. In a release build it is nothing.
#[inline]
pub fn failpoint(name: &str) {
    static ARMED: LazyLock<Mutex<Vec<String>>> = LazyLock::new(|| {
        Mutex::new(std::env::var("FEDGATE_FAILPOINTS").unwrap_or_default().split(',').map(str::to_owned).collect())
    });
    if cfg!(debug_assertions) && ARMED.lock().extract_if(.., |armed| armed == name).next().is_some() {
        panic!("failpoint {name}");
    }
}
