//! A client that sends the protocol's messages one by one, and shows the replies.

use bytes::{Buf, BufMut, BytesMut};
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Gateway, PASSWORD, patiently};

const CANCEL_REQUEST: u32 = 80_877_102;

pub struct Raw {
    pub socket: BufReader<TcpStream>,
    pending: BytesMut,
    /// From BackendKeyData.
    pub handle: i32,
    pub key: Vec<u8>,
    /// The minor version that the gateway offered in place of the one asked for.
    pub negotiated: Option<u16>,
}

impl Raw {
    /// A connection on which nothing has been sent.
    pub async fn open(gateway: &Gateway) -> Self {
        let socket = BufReader::new(TcpStream::connect(("127.0.0.1", gateway.port)).await.unwrap());
        Self { socket, pending: BytesMut::new(), handle: 0, key: Vec::new(), negotiated: None }
    }

    pub async fn log_in(gateway: &Gateway) -> Self {
        Self::log_in_with(gateway, 0).await
    }

    /// The salt and the iterations that a stranger is told for a name.
    pub async fn salt(gateway: &Gateway, user: &str) -> String {
        let (mut raw, scram) = (Self::open(gateway).await, ScramSha256::new(b"", ChannelBinding::unsupported()));
        raw.untagged(&[b"\0\x03\0\0user\0", user.as_bytes(), b"\0database\0fedgate\0\0"]).send().await;
        raw.receive().await.unwrap();
        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut raw.pending).unwrap();
        raw.send().await;
        String::from_utf8_lossy(&raw.receive().await.unwrap().1).split_once(",s=").unwrap().1.to_owned()
    }

    /// With protocol 3.`minor`.
    pub async fn log_in_with(gateway: &Gateway, minor: u8) -> Self {
        let mut raw = Self::open(gateway).await;
        let mut scram = ScramSha256::new(PASSWORD.as_bytes(), ChannelBinding::unsupported());
        raw.untagged(&[&[0, 3, 0, minor], b"user\0admin\0database\0fedgate\0\0"]);
        loop {
            raw.send().await;
            let (tag, body) = raw.receive().await.expect("the login failed");
            match (tag, &body[..]) {
                (b'R', [0, 0, 0, 10, ..]) => {
                    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut raw.pending).unwrap();
                }
                (b'R', [0, 0, 0, 11, challenge @ ..]) => {
                    scram.update(challenge).unwrap();
                    frontend::sasl_response(scram.message(), &mut raw.pending).unwrap();
                }
                (b'K', _) => (raw.handle, raw.key) = ((&body[..]).get_i32(), body[4..].to_vec()),
                (b'v', _) => raw.negotiated = Some((&body[2..]).get_u16()),
                (b'Z', _) => return raw,
                _ => {}
            }
        }
    }

    /// Sends a cancel request, and waits until the gateway has dealt with it.
    pub async fn cancel(gateway: &Gateway, handle: i32, key: &[u8]) -> String {
        Self::open(gateway).await.untagged(&[&CANCEL_REQUEST.to_be_bytes(), &handle.to_be_bytes(), key]).replies().await
    }

    /// A message of the kind that starts a connection.
    pub fn untagged(&mut self, parts: &[&[u8]]) -> &mut Self {
        let body = parts.concat();
        self.pending.put_u32(body.len() as u32 + 4);
        self.bytes(&body)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.pending.put_slice(bytes);
        self
    }

    pub fn message(&mut self, tag: u8, parts: &[&[u8]]) -> &mut Self {
        self.bytes(&[tag]).untagged(parts)
    }

    pub fn query(&mut self, sql: &str) -> &mut Self {
        self.message(b'Q', &[sql.as_bytes(), b"\0"])
    }

    pub fn parse(&mut self, name: &str, sql: &str) -> &mut Self {
        self.message(b'P', &[name.as_bytes(), b"\0", sql.as_bytes(), b"\0\0\0"])
    }

    /// With text parameters and text results.
    pub fn bind(&mut self, portal: &str, statement: &str, parameters: &[&str]) -> &mut Self {
        let values =
            parameters.iter().flat_map(|value| [&(value.len() as u32).to_be_bytes(), value.as_bytes()].concat());
        let (count, values) = ((parameters.len() as u16).to_be_bytes(), values.collect::<Vec<_>>());
        self.message(b'B', &[portal.as_bytes(), b"\0", statement.as_bytes(), b"\0\0\0", &count, &values, b"\0\0"])
    }

    pub fn describe(&mut self, kind: u8, name: &str) -> &mut Self {
        self.message(b'D', &[&[kind], name.as_bytes(), b"\0"])
    }

    pub fn execute(&mut self, portal: &str, rows: i32) -> &mut Self {
        self.message(b'E', &[portal.as_bytes(), b"\0", &rows.to_be_bytes()])
    }

    pub async fn send(&mut self) {
        self.socket.write_all_buf(&mut self.pending).await.unwrap();
    }

    /// Sends Sync, then acts as [`Raw::replies`].
    pub async fn sync(&mut self) -> String {
        self.message(b'S', &[]).replies().await
    }

    /// Sends what is pending. Returns the replies up to ReadyForQuery or the end of the connection: each as its type
    /// byte, with a row's first value, a command's tag, an error's SQLSTATE or the transaction's status.
    pub async fn replies(&mut self) -> String {
        self.send().await;
        let mut replies = Vec::new();
        while let Some(reply) = self.reply().await {
            replies.push(reply);
            if replies.last().is_some_and(|reply| reply.starts_with('Z')) {
                break;
            }
        }
        replies.join(" ")
    }

    /// Reads on until that many rows have come, or as long as there are any to come.
    pub async fn skip_rows(&mut self, mut count: usize) {
        while count > 0 && self.socket.fill_buf().await.is_ok_and(|ahead| !matches!(ahead, [] | [b'E', ..])) {
            count -= usize::from(self.receive().await.is_some_and(|(tag, _)| tag == b'D'));
        }
    }

    async fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let tag = patiently(self.socket.read_u8()).await.ok()?;
        let mut body = vec![0; self.socket.read_u32().await.ok()? as usize - 4];
        self.socket.read_exact(&mut body).await.ok()?;
        Some((tag, body))
    }

    pub async fn reply(&mut self) -> Option<String> {
        let (tag, body) = self.receive().await?;
        let mut strings = body.split(|byte| *byte == 0);
        let shown = match tag {
            b'D' => body[6..].get(..(&body[2..]).get_u32() as usize).unwrap_or_default(),
            b'C' | b'Z' | b'S' => strings.next()?,
            b'E' | b'N' => strings.find_map(|field| field.strip_prefix(b"C"))?,
            _ => return Some(char::from(tag).to_string()),
        };
        Some(format!("{}({})", char::from(tag), String::from_utf8_lossy(shown)))
    }
}
