//! Parks batches on disk, so that a connection can move on before their reader has caught up.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, stream};
use tokio::sync::{mpsc, watch};

use crate::{BatchStream, Error, Result};

/// A queue of batches in an unnamed file, which the system removes however the process ends.
pub struct Spool {
    dir: PathBuf,
    writer: Option<StreamWriter<BufWriter<File>>>,
}

impl Spool {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir, writer: None }
    }

    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (writer, dir) = (self.writer.take(), self.dir.clone());
        let writing = on_disk(move || {
            let mut writer = match writer {
                Some(writer) => writer,
                None => StreamWriter::try_new_buffered(tempfile::tempfile_in(dir)?, &batch.schema())?,
            };
            writer.write(&batch)?;
            Ok(writer)
        });
        self.writer = Some(writing.await?);
        Ok(())
    }

    pub async fn replay(self) -> Result<BatchStream> {
        let Some(writer) = self.writer else { return Ok(stream::empty().boxed()) };
        let opening = on_disk(move || {
            let mut file = writer.into_inner()?.into_inner().map_err(|error| error.into_error())?;
            file.rewind()?;
            StreamReader::try_new_buffered(file, None)
        });
        let batches = stream::try_unfold(opening.await?, |mut reader| {
            on_disk(move || Ok(reader.next().transpose()?.map(|batch| (batch, reader))))
        });
        Ok(batches.boxed())
    }
}

async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> Result<T, ArrowError> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?.map_err(|cause| {
        Error::io("use a temporary file", cause).with_hint("Check the free space in the gateway's data directory.")
    })
}

/// Where a scan sends its batches.
///
/// It waits for the reader, unless another operation is waiting for the connection: the reader may be waiting for that
/// one. Then the rest of the scan goes to a spool. This is why any number of scans can share one connection.
pub struct BatchSink {
    reader: mpsc::Sender<RecordBatch>,
    waiting: watch::Receiver<usize>,
    spool: Spool,
}

impl BatchSink {
    pub(super) fn new(reader: mpsc::Sender<RecordBatch>, waiting: watch::Receiver<usize>, dir: PathBuf) -> Self {
        Self { reader, waiting, spool: Spool::new(dir) }
    }

    pub async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        if self.spool.writer.is_none() {
            let contended = async { self.waiting.wait_for(|waiting| *waiting > 0).await.is_ok() };
            tokio::select! {
                biased;
                room = self.reader.reserve() => {
                    // Without a reader the scan's scope has fired too, and ends it.
                    if let Ok(room) = room {
                        room.send(batch);
                    }
                    return Ok(());
                }
                true = contended => {}
            }
        }
        self.spool.push(batch).await
    }

    /// The batches that the reader has not been sent.
    pub(super) async fn finish(self) -> Result<BatchStream> {
        self.spool.replay().await
    }
}
