//! The cancel requests for one operation: sent until they work, and tracked until they are spent.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::time::{sleep, timeout};

use crate::{Canceller, Result};

/// A cancel that arrives before the statement has started is lost, so it is sent again after this long, then less
/// often.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LAST_PAUSE: Duration = Duration::from_millis(500);
/// A request that gets no answer is followed by another after this long, then after twice as long, and so on.
const PATIENCE_STEP: Duration = Duration::from_secs(1);
/// How long a connection whose operation has ended waits for the answers that are still out.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

pub(super) struct Cancels {
    canceller: Arc<dyn Canceller>,
    unanswered: FuturesUnordered<BoxFuture<'static, Result<()>>>,
    /// Whether one has failed, and so may still be on its way.
    in_doubt: bool,
    pause: Duration,
    patience: Duration,
}

impl Cancels {
    pub fn new(canceller: Arc<dyn Canceller>) -> Self {
        let unanswered = FuturesUnordered::new();
        Self { canceller, unanswered, in_doubt: false, pause: Duration::ZERO, patience: PATIENCE_STEP }
    }

    /// Returns when the source has confirmed a request. Each one after the first waits a little.
    pub async fn deliver(&mut self) {
        loop {
            if !self.pause.is_zero() {
                sleep(self.pause).await;
            }
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LAST_PAUSE);
            let canceller = self.canceller.clone();
            self.unanswered.push(async move { canceller.cancel().await }.boxed());
            match timeout(self.patience, self.unanswered.next()).await {
                Ok(Some(Ok(()))) => return,
                Ok(_) => self.in_doubt = true,
                Err(_) => self.patience += PATIENCE_STEP,
            }
        }
    }

    /// Whether none of them can hit a later operation.
    pub async fn are_spent(self) -> bool {
        !self.in_doubt && matches!(timeout(LAST_ANSWERS, self.unanswered.try_collect()).await, Ok(Ok(())))
    }
}
