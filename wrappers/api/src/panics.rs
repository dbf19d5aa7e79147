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

/// A place where tests can cause a fault, by the comma-separated `FEDGATE_FAILPOINTS`. In a debug build it panics once
/// for each time that its name is there, and with `name:n` the process dies when it gets here for the nth time. In a
/// release build it is nothing.
#[inline]
pub fn failpoint(name: &str) {
    static ARMED: LazyLock<Mutex<Vec<Armed>>> = LazyLock::new(|| {
        let read = |entry: &str| match entry.split_once(':') {
            Some((name, count)) => (name.to_owned(), count.parse().ok()),
            None => (entry.to_owned(), None),
        };
        Mutex::new(std::env::var("FEDGATE_FAILPOINTS").unwrap_or_default().split(',').map(read).collect())
    });
    if !cfg!(debug_assertions) {
        return;
    }
    let mut armed = ARMED.lock();
    let Some(place) = armed.iter().position(|(own, _)| own == name) else { return };
    match &mut armed[place].1 {
        Some(left @ 2..) => *left -= 1,
        Some(_) => std::process::exit(DIED),
        None => {
            armed.remove(place);
            panic!("failpoint {name}");
        }
    }
}

/// A name, with the times that are left until it kills.
type Armed = (String, Option<u32>);

/// What a shell reports after `kill -9`.
const DIED: i32 = 137;
