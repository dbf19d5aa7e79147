//! A thin client for PostgreSQL's protocol.
//!
//! Every method is safe to drop halfway: unsent and unread bytes stay in the buffers, and the count of unanswered
//! requests says whether the source is still at work.

use std::os::fd::AsRawFd;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use fedgate_api::{Error, Monitor, Result, Rows, SqlState, tcp};
use futures::FutureExt;
use futures::future::BoxFuture;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::unconstrained;

use crate::error;
use crate::message::{Message, Request};
use crate::tls::{Socket, underlying};

pub const BIND_COMPLETE: u8 = b'2';
pub const COMMAND_COMPLETE: u8 = b'C';
pub const COPY_BOTH: u8 = b'W';
pub const COPY_DATA: u8 = b'd';
pub const COPY_IN: u8 = b'G';
pub const DATA_ROW: u8 = b'D';
pub const COPY_OUT: u8 = b'H';
pub const NO_DATA: u8 = b'n';
pub const NOTICE: u8 = b'N';
pub const PARAMETER_DESCRIPTION: u8 = b't';
pub const PARAMETER_STATUS: u8 = b'S';
pub const ROW_DESCRIPTION: u8 = b'T';
const ERROR: u8 = b'E';
const READY: u8 = b'Z';

const HEADER: usize = 5;
const READ_SIZE: usize = 64 * 1024;
/// The source sends 8 kB at a time. Waking up for each costs both sides more than the bytes do, so once an answer is
/// this long, a read that finds little is followed by a pause.
const LONG_ANSWER: usize = 4 << 20;
const GATHER_TIME: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transaction {
    None,
    Open,
    Failed,
}

/// The text rows and the row count of the last command of a request.
#[derive(Default)]
pub struct Answer {
    pub rows: Vec<Vec<Option<String>>>,
    pub count: u64,
}

impl Answer {
    /// The first row, if it has that many values and no NULL.
    pub fn row<const N: usize>(self) -> Option<[String; N]> {
        self.rows.into_iter().next()?.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    pub fn numbers<const N: usize>(self) -> Option<[u64; N]> {
        self.row::<N>()?.iter().map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}

pub struct Wire {
    pub server: Arc<str>,
    pub monitor: Monitor,
    /// Whether the source has sent anything but a farewell since this was last cleared.
    pub heard: bool,
    pub tcp_timeout: Duration,
    socket: Socket,
    /// It outlasts each wait, since setting a timer would be a good part of a look-up.
    silence: BoxFuture<'static, std::io::Error>,
    input: BytesMut,
    output: BytesMut,
    unanswered: usize,
    /// The bytes of the current answer so far, and whether the last read found little.
    streamed: (usize, bool),
    copying_in: bool,
    /// Whether the last request was in the extended protocol.
    extended: bool,
    /// Whether the request ends at once by itself, and would only be harmed by a cancel.
    pub brief: bool,
    pub transaction: Transaction,
    broken: Option<Error>,
}

impl Wire {
    pub fn new(server: &str, socket: Socket, tcp_timeout: Duration) -> Self {
        Self {
            server: server.into(),
            monitor: Monitor::default(),
            heard: false,
            tcp_timeout,
            silence: tcp::silence(underlying(&socket).as_raw_fd(), tcp_timeout).boxed(),
            socket,
            input: BytesMut::new(),
            output: BytesMut::new(),
            unanswered: 0,
            streamed: (0, false),
            copying_in: false,
            extended: false,
            brief: false,
            transaction: Transaction::None,
            broken: None,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.unanswered > 0
    }

    /// Gives up a lost connection's request, which is then not cancelled.
    pub fn disown(&mut self) {
        self.unanswered = 0;
    }

    /// Fails if the connection is lost.
    pub fn check(&self) -> Result<()> {
        self.broken.clone().map_or(Ok(()), Err)
    }

    /// An idle connection has nothing to read. Anything else is the source's goodbye.
    pub fn is_quiet(&mut self) -> bool {
        self.input.is_empty() && unconstrained(self.socket.read(&mut [0])).now_or_never().is_none()
    }

    /// Queues a simple query, which is a whole request.
    pub fn query(&mut self, sql: &str) -> Result<()> {
        self.encode(|output| frontend::query(sql, output))?;
        self.extended = false;
        self.unanswered += 1;
        Ok(())
    }

    /// Queues a request in the extended protocol.
    pub fn request(&mut self, build: impl FnOnce(&mut Request) -> std::io::Result<()>) -> Result<()> {
        self.encode(|output| build(&mut Request(output)))?;
        frontend::sync(&mut self.output);
        self.extended = true;
        self.unanswered += 1;
        Ok(())
    }

    /// Queues the pieces as one message, if there are any.
    pub fn copy_data<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        self.encode(|output| {
            let start = output.len();
            output.put_slice(&[COPY_DATA, 0, 0, 0, 0]);
            pieces.into_iter().for_each(|piece| output.put_slice(piece));
            match i32::try_from(output.len() - start - 1).map_err(std::io::Error::other)? {
                4 => output.truncate(start),
                length => output[start + 1..start + HEADER].copy_from_slice(&length.to_be_bytes()),
            }
            Ok(())
        })
    }

    pub fn copy_done(&mut self) {
        frontend::copy_done(&mut self.output);
        self.copying_in = false;
    }

    fn encode(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        let start = self.output.len();
        write(&mut self.output).map_err(|cause| {
            self.output.truncate(start);
            Error::new(SqlState::LIMIT_EXCEEDED, format!("could not send to server \"{}\": {cause}", self.server))
        })
    }

    /// Runs a simple query to its end.
    pub async fn ask(&mut self, sql: &str) -> Result<Answer> {
        self.query(sql)?;
        self.answer().await
    }

    /// The same for a statement that may take long, and so is shown in the activity views.
    pub async fn ask_openly(&mut self, sql: &str) -> Result<Answer> {
        self.monitor.running(sql);
        self.ask(sql).await
    }

    /// The same for a statement that is [brief](Self::brief).
    pub async fn ask_briefly(&mut self, sql: &str) -> Result<()> {
        self.query(sql)?;
        self.brief = true;
        self.answer().await.map(drop)
    }

    pub async fn answer(&mut self) -> Result<Answer> {
        let mut answer = Answer::default();
        while let Some(message) = self.next().await? {
            match message.tag {
                ROW_DESCRIPTION => answer.rows.clear(),
                DATA_ROW => answer.rows.push(message.text_row().ok_or_else(|| self.garbled())?),
                COMMAND_COMPLETE => answer.count = message.row_count().unwrap_or(0),
                _ => {}
            }
        }
        Ok(answer)
    }

    /// The next message of the current request, or `None` at its end. An error report ends the request too.
    pub async fn next(&mut self) -> Result<Option<Message>> {
        loop {
            match self.buffered() {
                Some(Message { tag: READY, .. }) => return Ok(None),
                Some(Message { tag: ERROR, body }) => return Err(self.fail(&body).await),
                Some(message) => return Ok(Some(message)),
                None => self.exchange().await?,
            }
        }
    }

    /// Sends what is queued. It fails early if the source reports an error meanwhile.
    pub async fn flush(&mut self) -> Result<()> {
        loop {
            match self.buffered() {
                Some(Message { tag: ERROR, body }) => return Err(self.fail(&body).await),
                Some(_) => {}
                None if self.output.is_empty() => return Ok(()),
                None => self.exchange().await?,
            }
        }
    }

    /// Sends what is queued, and leaves the input alone.
    pub async fn send(&mut self) -> Result<()> {
        let sending = async { self.socket.write_all_buf(&mut self.output).await.and(self.socket.flush().await) };
        sending.await.map_err(|cause| Error::lost(&self.server, cause))
    }

    /// Discards messages until every request is answered.
    pub async fn settle(&mut self) -> Result<()> {
        while self.is_busy() {
            if std::mem::take(&mut self.copying_in) {
                self.encode(|output| frontend::copy_fail("the load was stopped", output))?;
                // COPY FROM swallows the Sync of its own request.
                if self.extended {
                    frontend::sync(&mut self.output);
                }
            }
            if self.buffered().is_none() {
                self.exchange().await?;
            }
        }
        self.check()
    }

    async fn fail(&mut self, report: &[u8]) -> Error {
        let error = error::from_response(&self.server, report);
        self.copying_in = false;
        // If the connection is lost meanwhile, the report is still the better account.
        let _ = self.settle().await;
        error
    }

    /// Whether [`Wire::next`] can return without waiting.
    pub fn has_message(&self) -> bool {
        message_length(&self.input).is_some()
    }

    /// Whether the input holds all of an answer, with nothing in it but a query's result.
    pub fn has_plain_answer(&self) -> bool {
        let mut rest = &self.input[..];
        while let Some(length) = message_length(rest) {
            match rest[0] {
                READY => return true,
                // The first three say that a Parse, a Bind or a Close is done.
                b'1'..=b'3' | ROW_DESCRIPTION | DATA_ROW | COMMAND_COMPLETE => rest = &rest[length..],
                _ => break,
            }
        }
        false
    }

    /// Takes the DataRow or CopyData messages at the front of the input, undecoded and without waiting.
    pub fn buffered_rows(&mut self, tag: u8) -> Rows {
        let (mut end, mut count) = (0, 0);
        while let Some(length) = message_length(&self.input[end..]).filter(|_| self.input[end] == tag) {
            (end, count) = (end + length, count + 1);
        }
        if count == 0 { Rows::default() } else { Rows { messages: self.input.split_to(end).freeze(), count } }
    }

    fn buffered(&mut self) -> Option<Message> {
        let mut body = self.input.split_to(message_length(&self.input)?).freeze();
        let tag = body[0];
        body.advance(HEADER);
        self.heard |= !matches!(tag, ERROR | NOTICE);
        match tag {
            ERROR if error::ends_session(&body) => {
                (self.broken, self.unanswered) = (Some(error::from_response(&self.server, &body)), 0);
            }
            COPY_IN => self.copying_in = true,
            READY => {
                self.unanswered = self.unanswered.saturating_sub(1);
                (self.copying_in, self.brief, self.streamed) = (false, false, (0, false));
                self.transaction = match body.first() {
                    Some(b'I') => Transaction::None,
                    Some(b'T') => Transaction::Open,
                    _ => Transaction::Failed,
                };
            }
            _ => {}
        }
        Some(Message { tag, body })
    }

    /// Waits until some bytes are written or read. Doing both at once keeps two full socket buffers from blocking.
    pub async fn exchange(&mut self) -> Result<()> {
        self.check()?;
        if self.input.capacity() - self.input.len() < READ_SIZE / 4 {
            self.input.reserve(READ_SIZE);
        }
        if std::mem::take(&mut self.streamed.1) && self.streamed.0 > LONG_ANSWER && self.output.is_empty() {
            tokio::time::sleep(GATHER_TIME).await;
        }
        let before = self.input.len();
        let Self { socket, input, output, silence, .. } = self;
        let moving = std::future::poll_fn(|context| match pin!(socket.read_buf(input)).poll(context) {
            // TLS may still hold bytes that it has taken.
            Poll::Pending if output.is_empty() => match Pin::new(&mut *socket).poll_flush(context) {
                Poll::Ready(Err(cause)) => Poll::Ready(Err(cause)),
                _ => Poll::Pending,
            },
            Poll::Pending => Pin::new(&mut *socket).poll_write(context, output).map_ok(|sent| {
                output.advance(sent);
                sent
            }),
            read => read,
        });
        let moved = tokio::select! {
            biased;
            moved = moving => moved,
            cause = silence => Err(cause),
        };
        match moved {
            Ok(0) => self.broken = Some(Error::lost(&self.server, "the source closed it")),
            Ok(_) => {
                let filled = self.input.len() == self.input.capacity();
                self.streamed = (self.streamed.0 + self.input.len() - before, !filled);
            }
            Err(cause) => self.broken = Some(Error::lost(&self.server, cause)),
        }
        self.check()
    }

    pub fn garbled(&self) -> Error {
        Error::new(SqlState::PROTOCOL_VIOLATION, format!("server \"{}\" sent a malformed message", self.server))
    }
}

impl Drop for Wire {
    /// Says goodbye if it can, which spares the source's log a complaint.
    fn drop(&mut self) {
        if self.output.is_empty() && self.unanswered == 0 {
            frontend::terminate(&mut self.output);
            let _ = self.socket.write(&self.output).now_or_never();
        }
    }
}

/// The length of the first message, if all of it is there.
fn message_length(input: &[u8]) -> Option<usize> {
    let length = (1 + input.get(1..HEADER)?.get_u32() as usize).max(HEADER);
    (input.len() >= length).then_some(length)
}
