//! Parks batches on disk, so that a connection can move on before their reader has caught up.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, stream};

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

    pub(super) fn is_empty(&self) -> bool {
        self.writer.is_none()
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
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?.map_err(Error::temporary_file)
}
