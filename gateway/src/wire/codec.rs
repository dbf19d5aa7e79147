//! Messages from and to a client's socket.

use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use fedgate_api::types::Type;
use fedgate_api::{Error, Format, Result, ResultColumn, Rows, Scope, SqlState};
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use crate::plan::expand_formats;

const MAX_LOGIN_MESSAGE: usize = 10_000;
const MAX_MESSAGE: usize = 64 << 20;
const HANG_UP_POLL: Duration = Duration::from_millis(20);
/// Output waits in the buffer until there is this much of it or the client's request is over.
const FLUSH_AT: usize = 32 << 10;

pub enum Incoming {
    Message(PgWireFrontendMessage),
    /// A Query or a Parse whose text is not UTF-8. pgwire would replace the bad bytes silently.
    BadText {
        simple: bool,
        error: Error,
    },
}

pub struct Reader {
    socket: OwnedReadHalf,
    buffer: BytesMut,
    pub context: DecodeContext,
    logged_in: bool,
}

impl Reader {
    pub fn new(socket: OwnedReadHalf) -> Self {
        Self { socket, buffer: BytesMut::new(), context: DecodeContext::default(), logged_in: false }
    }

    pub fn allow_large_messages(&mut self) {
        self.logged_in = true;
    }

    pub async fn next(&mut self) -> Result<Incoming> {
        // The first message of a connection has no type byte.
        let start = usize::from(!self.context.awaiting_frontend_startup);
        self.fill(start + 4).await?;
        let length = (&self.buffer[start..]).get_u32() as usize;
        let limit = if self.logged_in { MAX_MESSAGE } else { MAX_LOGIN_MESSAGE };
        if length > limit {
            return Err(Error::new(
                SqlState::LIMIT_EXCEEDED,
                format!("a message of {length} bytes is over the limit of {limit}"),
            ));
        }
        self.fill(start + length).await?;

        let (tag, body) = (self.buffer[0], self.buffer.get(start + 4..start + length).unwrap_or_default());
        let strings = match tag {
            b'Q' if self.logged_in => 1,
            b'P' if self.logged_in => 2,
            _ => 0,
        };
        let checked = body.split(|byte| *byte == 0).take(strings).try_for_each(|text| Type::utf8(text).map(drop));
        let message = PgWireFrontendMessage::decode(&mut self.buffer, &self.context).map_err(violation)?;
        let message = message.ok_or_else(|| violation("it is too short"))?;
        Ok(match checked {
            Ok(()) => Incoming::Message(message),
            Err(error) => Incoming::BadText { simple: tag == b'Q', error },
        })
    }

    /// Waits until the client has closed its side, without reading what it sent before that.
    pub async fn hung_up(&self) -> Error {
        loop {
            match self.socket.ready(Interest::READABLE).await {
                Ok(ready) if ready.is_read_closed() => return lost("it closed the connection"),
                // Unread input keeps the socket ready, so there is no event to wait for.
                Ok(_) => tokio::time::sleep(HANG_UP_POLL).await,
                Err(cause) => return lost(cause),
            }
        }
    }

    async fn fill(&mut self, length: usize) -> Result<()> {
        while self.buffer.len() < length {
            self.buffer.reserve(1024);
            if self.socket.read_buf(&mut self.buffer).await.map_err(lost)? == 0 {
                return Err(lost("it closed the connection"));
            }
        }
        Ok(())
    }
}

pub fn violation(cause: impl std::fmt::Display) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, format!("invalid message from the client: {cause}"))
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, format!("lost the client: {cause}"))
}

pub struct Writer {
    socket: OwnedWriteHalf,
    buffer: BytesMut,
    /// The connection's. A failed write fires it.
    scope: Scope,
}

impl Writer {
    pub fn new(socket: OwnedWriteHalf, scope: Scope) -> Self {
        Self { socket, buffer: BytesMut::new(), scope }
    }

    pub fn send(&mut self, message: impl Message) -> Result<()> {
        let start = self.buffer.len();
        message.encode(&mut self.buffer).map_err(|cause| {
            self.buffer.truncate(start);
            Error::new(SqlState::LIMIT_EXCEEDED, format!("could not send a message: {cause}"))
        })
    }

    /// The one-byte answer to a request for encryption.
    pub fn decline_encryption(&mut self) {
        self.buffer.put_u8(b'N');
    }

    pub fn describe_rows(&mut self, columns: &[ResultColumn], formats: &[Format]) -> Result<()> {
        let field = |(column, format): (&ResultColumn, Format)| {
            FieldDescription::new(column.name.clone(), 0, 0, column.oid, column.size, column.modifier, format as i16)
        };
        self.send(RowDescription::new(columns.iter().zip(expand_formats(formats, columns.len())?).map(field).collect()))
    }

    pub fn rows(&mut self, rows: &Rows) {
        self.buffer.extend_from_slice(&rows.messages);
    }

    /// `severity` is ERROR or FATAL.
    pub fn error(&mut self, severity: &str, error: &Error) -> Result<()> {
        self.send(ErrorResponse::new(fields(severity, error)))
    }

    pub fn notice(&mut self, severity: &str, notice: &Error) -> Result<()> {
        self.send(NoticeResponse::new(fields(severity, notice)))
    }

    /// Waits for the client once enough has collected. This is the backpressure that reaches the sources.
    pub async fn flush_if_full(&mut self) -> Result<()> {
        if self.buffer.len() >= FLUSH_AT { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Result<()> {
        let writing = async { self.socket.write_all_buf(&mut self.buffer).await.map_err(lost) };
        self.scope.run(writing).await.inspect_err(|reason| self.scope.cancel(reason.clone()))
    }

    pub async fn farewell(&mut self, reason: &Error) -> Result<()> {
        self.error("FATAL", reason)?;
        self.socket.write_all_buf(&mut self.buffer).await.map_err(lost)
    }
}

fn fields(severity: &str, error: &Error) -> Vec<(u8, String)> {
    let fields = [
        (b'S', Some(severity.to_owned())),
        (b'V', Some(severity.to_owned())),
        (b'C', Some(error.state.code().to_owned())),
        (b'M', Some(error.message.clone())),
        (b'D', error.detail.clone()),
        (b'H', error.hint.clone()),
        (b'P', error.position.map(|position| position.to_string())),
        (b'W', error.context.clone()),
    ];
    // A zero byte would end the field early and garble the rest.
    fields.into_iter().filter_map(|(tag, text)| Some((tag, text?.replace('\0', "\\0")))).collect()
}
