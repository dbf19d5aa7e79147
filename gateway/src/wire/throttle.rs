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

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn a_failure_holds_up_its_name_at_its_address_and_nobody_else() {
        let throttle = Throttle::default();
        let verdict =
            |host, name, failed| Box::pin(throttle.await_verdict(Ipv4Addr::new(127, 0, 0, host).into(), name, failed));
        let (mut wrong, mut right) = (verdict(1, "ann", true), verdict(1, "ann", false));
        assert!(poll!(&mut wrong).is_pending() && poll!(&mut right).is_pending());
        assert!(poll!(verdict(2, "ann", false)).is_ready() && poll!(verdict(1, "bob", false)).is_ready());
        wrong.await;
        assert!(poll!(right).is_ready());
    }
}
