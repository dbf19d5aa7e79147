//! A client that sends the protocol's messages one by one, and shows the replies.

use bytes::{BufMut, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::{Config, NoTls};

use super::{Gateway, PASSWORD, patiently};

pub struct Raw {
    pub socket: TcpStream,
    pending: BytesMut,
}

impl Raw {
    /// A connection on which nothing has been sent.
    pub async fn open(gateway: &Gateway) -> Self {
        Self { socket: TcpStream::connect(("127.0.0.1", gateway.port)).await.unwrap(), pending: BytesMut::new() }
    }

    pub async fn log_in(gateway: &Gateway) -> Self {
        let mut raw = Self::open(gateway).await;
        drop(
            Config::new()
                .user("admin")
                .password(PASSWORD)
                .dbname("fedgate")
                .connect_raw(&mut raw.socket, NoTls)
                .await
                .unwrap(),
        );
        raw
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.pending.put_slice(bytes);
        self
    }

    pub fn message(&mut self, tag: u8, parts: &[&[u8]]) -> &mut Self {
        let body = parts.concat();
        self.pending.put_u8(tag);
        self.pending.put_u32(body.len() as u32 + 4);
        self.pending.put_slice(&body);
        self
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

    pub async fn reply(&mut self) -> Option<String> {
        let tag = patiently(self.socket.read_u8()).await.ok()?;
        let mut body = vec![0; self.socket.read_u32().await.ok()? as usize - 4];
        self.socket.read_exact(&mut body).await.ok()?;
        let mut strings = body.split(|byte| *byte == 0);
        let shown = match tag {
            b'D' => &body[6..][..u32::from_be_bytes(body[2..6].try_into().unwrap()) as usize],
            b'C' | b'Z' | b'S' => strings.next()?,
            b'E' | b'N' => strings.find_map(|field| field.strip_prefix(b"C"))?,
            _ => return Some(char::from(tag).to_string()),
        };
        Some(format!("{}({})", char::from(tag), String::from_utf8_lossy(shown)))
    }
}
