//! Parks batches on disk, so that a connection can move on before their reader has caught up.

use std::fs::File;
use std::io::{BufWriter, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{BatchStream, Error, Result, Rows, RowsStream};

/// So little needs no file.
const BYTES_IN_MEMORY: usize = 128 << 10;

/// A queue of batches, of which all but the first few are in an unnamed file. The system removes that however the
/// process ends.
pub struct Spool {
    dir: PathBuf,
    first: Vec<RecordBatch>,
    bytes: usize,
    writer: Option<StreamWriter<BufWriter<File>>>,
}

/// A finished spool, which can be read any number of times.
#[derive(Clone)]
pub struct Spooled {
    first: Vec<RecordBatch>,
    file: Option<Arc<File>>,
}

impl Spool {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, first: Vec::new(), bytes: 0, writer: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first.is_empty() && self.writer.is_none()
    }

    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size_of::<RecordBatch>() + batch.get_array_memory_size());
        if self.bytes <= BYTES_IN_MEMORY {
            self.first.push(batch);
            return Ok(());
        }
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

    pub async fn finish(self) -> Result<Spooled> {
        let Some(writer) = self.writer else { return Ok(Spooled { first: self.first, file: None }) };
        let file = on_disk(move || Ok(writer.into_inner()?.into_inner().map_err(|error| error.into_error())?)).await?;
        Ok(Spooled { first: self.first, file: Some(Arc::new(file)) })
    }

    pub async fn replay(self) -> Result<BatchStream> {
        Ok(self.finish().await?.replay())
    }

    /// For a spool of undecoded rows, in this and the next.
    pub async fn push_rows(&mut self, rows: Rows) -> Result<()> {
        let messages: ArrayRef = Arc::new(LargeBinaryArray::from_iter_values([rows.messages]));
        let count: ArrayRef = Arc::new(UInt64Array::from_iter_values([rows.count]));
        self.push(RecordBatch::try_from_iter([("messages", messages), ("count", count)]).map_err(Error::internal)?)
            .await
    }

    pub async fn replay_rows(self) -> Result<RowsStream> {
        let rows = |batch: RecordBatch| Rows {
            messages: Bytes::copy_from_slice(batch.column(0).as_binary::<i64>().value(0)),
            count: batch.column(1).as_primitive::<UInt64Type>().value(0),
        };
        Ok(self.replay().await?.map_ok(rows).boxed())
    }
}

impl Spooled {
    pub fn replay(self) -> BatchStream {
        let rest = stream::iter(self.file).then(|file| async {
            let reader = on_disk(|| StreamReader::try_new_buffered(Reading { file, offset: 0 }, None)).await?;
            Ok::<_, Error>(stream::try_unfold(reader, |mut reader| {
                on_disk(move || Ok(reader.next().transpose()?.map(|batch| (batch, reader))))
            }))
        });
        stream::iter(self.first).map(Ok).chain(rest.try_flatten()).boxed()
    }
}

/// One reader's place in a file that others read too.
struct Reading {
    file: Arc<File>,
    offset: u64,
}

impl Read for Reading {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|length| self.offset += *length as u64)
    }
}

async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> Result<T, ArrowError> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?.map_err(Error::temporary_file)
}
