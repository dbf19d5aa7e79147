//! Slows the guessing of passwords.
//!
//! The logins of one name from one address get their verdicts in turn, and a failure keeps the turn for a while. So
//! neither guessing in parallel nor hanging up early is any faster, and nobody can hold up a user at another address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

const PAUSE: Duration = Duration::from_millis(500);

type Turn = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct Throttle(Mutex<HashMap<(IpAddr, String), Weak<Turn>>>);

impl Throttle {
    /// Returns when the client may be told.
    pub async fn await_verdict(&self, address: IpAddr, name: &str, has_failed: bool) {
        let turn = {
            let mut turns = self.0.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let entry = turns.entry((address, name.to_owned())).or_default();
            let turn = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&turn);
            turn
        };
        let _held = turn.lock().await;
        if has_failed {
            tokio::time::sleep(PAUSE).await;
        }
    }
}
