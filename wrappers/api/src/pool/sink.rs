//! Where an operation sends its rows.

use arrow::array::RecordBatch;
use tokio::sync::{mpsc, watch};

use super::{Monitor, Spool};
use crate::{RelayEvent, Result};

/// For a scan.
///
/// It waits for the reader, unless another operation is waiting for the connection: the reader may be waiting for that
/// one. Then the rest of the scan goes to a spool. This is why any number of scans can share one connection.
pub struct BatchSink {
    pub(super) reader: mpsc::Sender<RecordBatch>,
    /// How many operations wait for the connection.
    pub(super) waiting: watch::Receiver<usize>,
    /// The batches that the reader has not been sent.
    pub(super) spool: Spool,
    pub(super) monitor: Monitor,
}

impl BatchSink {
    pub async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        self.monitor.count(batch.num_rows() as u64);
        if self.spool.is_empty() {
            let contended = async { self.waiting.wait_for(|waiting| *waiting > 0).await.is_ok() };
            let waiting = async {
                tokio::select! {
                    biased;
                    room = self.reader.reserve() => Some(room),
                    true = contended => None,
                }
            };
            if let Some(room) = self.monitor.suspended(waiting).await {
                // Without a reader the scan's scope has fired too, and ends it.
                if let Ok(room) = room {
                    room.send(batch);
                }
                return Ok(());
            }
        }
        self.spool.push(batch).await
    }
}

/// For a relayed statement.
#[derive(Clone)]
pub struct RelaySink {
    pub(super) reader: mpsc::Sender<RelayEvent>,
    pub(super) monitor: Monitor,
}

impl RelaySink {
    /// Returns whether there is still a reader.
    pub async fn send(&self, event: RelayEvent) -> bool {
        if let RelayEvent::Rows(rows) = &event {
            self.monitor.count(rows.count);
        }
        self.monitor.suspended(self.reader.send(event)).await.is_ok()
    }
}
