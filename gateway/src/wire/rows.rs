//! Arrow batches as DataRow messages.

use arrow::array::RecordBatch;
use bytes::{BufMut, BytesMut};
use fedgate_api::types::{ColumnReader, Type, Value, Zone};
use fedgate_api::{Error, Format, Result, ResultColumn, Rows, SqlState, failpoint};

pub fn column(name: &str, ty: Type) -> ResultColumn {
    ResultColumn { name: name.to_owned(), oid: ty.oid(), size: ty.size(), modifier: ty.modifier(), origin: None }
}

pub fn encode(batch: &RecordBatch, layout: &[(Type, Format)], zone: &Zone) -> Result<Rows> {
    failpoint("connection");
    let (readers, mut out) =
        (ColumnReader::of_batch(batch)?, BytesMut::with_capacity(batch.num_rows() * (7 + 12 * layout.len())));
    for row in 0..batch.num_rows() {
        out.put_u8(b'D');
        with_length(&mut out, size_of::<i32>(), |out| {
            out.put_u16(layout.len() as u16);
            for (reader, (ty, format)) in readers.iter().zip(layout) {
                match (ty.shown(reader.get(row))?, format) {
                    (Value::Null, _) => out.put_i32(-1),
                    (value, Format::Text) => with_length(out, 0, |out| ty.write_text(&value, zone, out))?,
                    (value, Format::Binary) => with_length(out, 0, |out| ty.write_binary(&value, out))?,
                }
            }
            Ok(())
        })?;
    }
    Ok(Rows { messages: out.freeze(), count: batch.num_rows() as u64 })
}

/// Writes something after its length, which counts `extra` bytes more.
fn with_length(out: &mut BytesMut, extra: usize, write: impl FnOnce(&mut BytesMut) -> Result<()>) -> Result<()> {
    out.extend_from_slice(&[0; size_of::<i32>()]);
    let start = out.len();
    write(out)?;
    let length = i32::try_from(out.len() - start + extra)
        .map_err(|_| Error::new(SqlState::LIMIT_EXCEEDED, "a row is over 2 GB"))?;
    out[start - size_of::<i32>()..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}
