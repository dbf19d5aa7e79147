//! What a statement has to tell its client while it runs.

use std::sync::Arc;

use fedgate_api::Error;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// One whose state is not SUCCESS is a warning.
#[derive(Clone, Default)]
pub struct Notices(Arc<(Mutex<Vec<Error>>, Notify)>);

impl Notices {
    pub fn push(&self, notice: Error) {
        self.0.0.lock().push(notice);
        self.0.1.notify_one();
    }

    /// For notices without number. The connection gets a turn to pass each on, so a slow client slows their source.
    pub async fn send(&self, notice: Error) {
        self.push(notice);
        tokio::task::yield_now().await;
    }

    pub fn take(&self) -> Vec<Error> {
        std::mem::take(&mut self.0.0.lock())
    }

    /// It may also return when they have been taken since.
    pub async fn arrived(&self) {
        self.0.1.notified().await;
    }
}
