//! SKIP TRANSACTION FOR QUEUE.

use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::Queue;

use crate::Replication;

impl Replication {
    /// Starts a queue that one transaction has stopped, and has that one's changes become exceptions.
    pub async fn skip(self: &Arc<Self>, queue: &Queue) -> Result<()> {
        let standing = self.standing(queue)?;
        let culprit = standing.failure(queue).and_then(|_| standing.memory.lock().culprit);
        let Some(position) = culprit else {
            let message = format!("no transaction has stopped queue \"{}\"", queue.name);
            return Err(Error::new(SqlState::WRONG_STATE, message).with_hint("See its state in syscat.queues."));
        };
        standing.remember(|memory| (memory.failure, memory.culprit, memory.skipped) = (None, None, culprit))?;
        let message = format!("The transaction at {position} is skipped. Its changes go to syscat.exceptions.");
        standing.record(None, "skipped", &message);
        self.align().await.into_iter().next().map_or(Ok(()), Err)
    }
}
