//! Messages from and to a client's socket.

use bytes::{Buf, BufMut, BytesMut};
use fedgate_api::types::Type;
use fedgate_api::{Error, Format, Result, ResultColumn, Rows, Scope, SqlState};
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use super::tls::Socket;
use crate::plan::expand_formats;

/// For all messages before the login together.
const MAX_LOGIN_BYTES: usize = 10_000;
const MAX_MESSAGE: usize = 64 << 20;
/// A buffer that has had to grow to this is not kept.
const LARGE_BUFFER: usize = 4 << 20;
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
    socket: ReadHalf<Socket>,
    buffer: BytesMut,
    pub context: DecodeContext,
    /// How many bytes the login has taken so far. `None` after it.
    login_bytes: Option<usize>,
}

impl Reader {
    pub fn new(socket: ReadHalf<Socket>) -> Self {
        Self { socket, buffer: BytesMut::new(), context: DecodeContext::default(), login_bytes: Some(0) }
    }

    /// For what was read of the socket before this had it.
    pub fn put_back(&mut self, read: BytesMut) {
        self.buffer = read;
    }

    pub fn allow_large_messages(&mut self) {
        self.login_bytes = None;
    }

    pub async fn next(&mut self) -> Result<Incoming> {
        // The first message of a connection has no type byte.
        let start = usize::from(!self.context.awaiting_frontend_startup);
        self.fill(start + 4).await?;
        let length = (&self.buffer[start..]).get_u32() as usize;
        let excess = match self.login_bytes {
            Some(before) => {
                (before + length > MAX_LOGIN_BYTES).then(|| format!("a login of over {MAX_LOGIN_BYTES} bytes"))
            }
            None => (length > MAX_MESSAGE).then(|| format!("a message of over {} MiB", MAX_MESSAGE >> 20)),
        };
        if let Some(excess) = excess {
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, format!("the gateway does not take {excess}"))
                .with_hint("Send less at a time, in PostgreSQL's protocol."));
        }
        self.fill(start + length).await?;

        let (tag, body) = (self.buffer[0], self.buffer.get(start + 4..start + length).unwrap_or_default());
        let strings = match tag {
            b'Q' if self.login_bytes.is_none() => 1,
            b'P' if self.login_bytes.is_none() => 2,
            _ => 0,
        };
        let checked = body.split(|byte| *byte == 0).take(strings).try_for_each(|text| Type::utf8(text).map(drop));
        let unread = self.buffer.len();
        let message = PgWireFrontendMessage::decode(&mut self.buffer, &self.context).map_err(violation)?;
        let message = message.ok_or_else(|| violation("it is too short"))?;
        self.login_bytes = self.login_bytes.map(|before| before + unread - self.buffer.len());
        if length > LARGE_BUFFER {
            self.buffer = self.buffer[..].into();
        }
        Ok(match checked {
            Ok(()) => Incoming::Message(message),
            Err(error) => Incoming::BadText { simple: tag == b'Q', error },
        })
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

pub fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, format!("lost the client: {cause}"))
}

pub struct Writer {
    socket: WriteHalf<Socket>,
    buffer: BytesMut,
    /// The connection's. A failed write fires it.
    scope: Scope,
}

impl Writer {
    pub fn new(socket: WriteHalf<Socket>, scope: Scope) -> Self {
        Self { socket, buffer: BytesMut::new(), scope }
    }

    pub fn send(&mut self, message: impl Message) -> Result<()> {
        let start = self.buffer.len();
        message.encode(&mut self.buffer).map_err(|cause| {
            self.buffer.truncate(start);
            Error::new(SqlState::LIMIT_EXCEEDED, format!("could not send a message: {cause}"))
        })
    }

    pub fn describe_rows(&mut self, columns: &[ResultColumn], formats: &[Format]) -> Result<()> {
        let field = |(column, format): (&ResultColumn, Format)| {
            let ResultColumn { name, oid, size, modifier, origin } = column.clone();
            let (table, number) = origin.unwrap_or_default();
            FieldDescription::new(name, table as i32, number, oid, size, modifier, format as i16)
        };
        self.send(RowDescription::new(columns.iter().zip(expand_formats(formats, columns.len())?).map(field).collect()))
    }

    pub fn rows(&mut self, rows: &Rows) {
        self.buffer.extend_from_slice(&rows.messages);
    }

    /// A row of a COPY, as its own message.
    pub fn copy_data(&mut self, bytes: &[u8]) {
        self.buffer.put_u8(b'd');
        self.buffer.put_u32((size_of::<u32>() + bytes.len()) as u32);
        self.buffer.put_slice(bytes);
    }

    /// Removes what has not been sent, to be [put](Self::put) back later.
    pub fn take(&mut self) -> BytesMut {
        self.buffer.split()
    }

    pub fn put(&mut self, messages: &[u8]) {
        self.buffer.extend_from_slice(messages);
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
        let large = self.buffer.len() > LARGE_BUFFER;
        let writing = send(&mut self.socket, &mut self.buffer);
        self.scope.run(writing).await.inspect_err(|reason| self.scope.cancel(reason.clone()))?;
        if large {
            self.buffer = BytesMut::new();
        }
        Ok(())
    }

    pub async fn farewell(&mut self, reason: Option<&Error>) -> Result<()> {
        reason.map_or(Ok(()), |reason| self.error("FATAL", reason))?;
        send(&mut self.socket, &mut self.buffer).await?;
        self.socket.shutdown().await.map_err(lost)
    }
}

async fn send(socket: &mut WriteHalf<Socket>, buffer: &mut BytesMut) -> Result<()> {
    // Not `write_all_buf`, whose vectored write is the slower system call.
    while !buffer.is_empty() {
        let sent = socket.write(buffer).await.map_err(lost)?;
        buffer.advance(Some(sent).filter(|sent| *sent > 0).ok_or_else(|| lost("it takes no more"))?);
    }
    socket.flush().await.map_err(lost)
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
    let objects = error.objects.iter().map(|(tag, name)| (*tag, Some(name.clone())));
    fields.into_iter().chain(objects).filter_map(|(tag, text)| Some((tag, text?.replace('\0', "\\0")))).collect()
}
