//! COPY FROM STDIN. A PostgreSQL target gets the client's bytes as they are. For any other they are read here.

use bytes::Bytes;
use fedgate_api::{Action, Chunk, CopyFormat, Error, Layout, LoadMode, Result, SqlState, WriteRequest};
use fedgate_catalog::Privilege;
use futures::future::{BoxFuture, pending};
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;

use super::lines::Reader;
use super::loaded_columns;
use crate::context::Context;
use crate::engine::Assignment;
use crate::sources;
use crate::sql::Copy;

/// Spreadsheets start a UTF-8 file with it. It would become a part of the first value.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A COPY that waits for its data.
pub struct CopyIn {
    pub binary: bool,
    pub columns: usize,
    /// Only an explicit `None` ends it.
    pub data: mpsc::Sender<Option<Bytes>>,
    /// Gives the number of rows.
    pub running: BoxFuture<'static, Result<u64>>,
}

pub async fn copy(copy: &Copy, context: &Context) -> Result<CopyIn> {
    let (target, options) =
        (context.target(&copy.target, &[Privilege::Insert], copy.columns.as_deref()).await?, &copy.options);
    let (columns, zone) = (loaded_columns(&target, copy.columns.as_deref())?, &context.settings.zone);
    let mut forced = options.force_null.iter().chain(&options.force_not_null);
    if let Some(name) = forced.find(|name| columns.iter().all(|column| column.name != **name)) {
        return Err(Error::new(
            SqlState::INVALID_COLUMN_REFERENCE,
            format!("column \"{name}\" is not referenced by COPY"),
        ));
    }
    let (binary, (data, receiver)) = (options.format == CopyFormat::Binary, mpsc::channel::<Option<Bytes>>(1));
    let pieces =
        stream::unfold((receiver, !binary && options.encoding.is_none()), |(mut receiver, marked)| async move {
            let Some(piece) = receiver.recv().await else { return pending().await };
            let piece = piece?;
            let start = if marked && piece.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
            Some((piece.slice(start..), (receiver, false)))
        });
    let (layout, chunks) = if sources::wrapper(&context.catalog.server_by_id(target.server)?.wrapper)?.relays() {
        (Layout::Copy(options.clone()), pieces.map(|piece| Ok(Chunk::Copy(piece))).boxed())
    } else {
        let reader = Reader::new(&target.name, &columns, options)?;
        let mut assignment = Assignment::new(&reader.types(), &columns, true, zone)?;
        let chunks = reader.batches(pieces.boxed()).map(move |batch| assignment.apply(&batch?).map(Chunk::Batch));
        (Layout::Batches, chunks.boxed())
    };
    let (lease, count) = (context.writing(target.server).await?, columns.len());
    let request = WriteRequest {
        table: target.table.name.clone(),
        columns,
        action: Action::Load(LoadMode::Insert),
        layout,
        returning: None,
        time_zone: zone.name().to_owned(),
    };
    let running = async move { Ok(lease.write(request, chunks).await?.0.written) }.boxed();
    Ok(CopyIn { binary, columns: count, data, running })
}
