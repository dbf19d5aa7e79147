//! Cancels a statement from a second socket.

use std::io::{Cursor, ErrorKind};
use std::time::Duration;

use async_trait::async_trait;
use fedgate_api::{Canceller, Error, Result};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::time::timeout;
use tokio_postgres::{CancelToken, NoTls};

use crate::tls::Route;

/// How long a request's socket stays open for its answer.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct CancelRequest {
    route: Route,
    packet: Vec<u8>,
}

impl CancelRequest {
    /// Keeps the token's packet to send it ourselves. tokio-postgres would return before the server has acted on it,
    /// and the request would then hit the connection's next statement.
    pub async fn new(route: Route, token: &CancelToken) -> Result<Self> {
        let mut packet = Cursor::new(Vec::new());
        token.cancel_query_raw(&mut packet, NoTls).await.map_err(Error::internal)?;
        Ok(Self { route, packet: packet.into_inner() })
    }

    /// Whether the key names this backend. A pooler hands out keys of its own.
    pub fn is_for(&self, pid: i32) -> bool {
        self.packet.get(8..12) == Some(&pid.to_be_bytes())
    }
}

#[async_trait]
impl Canceller for CancelRequest {
    async fn cancel(&self) -> Result<()> {
        let failed = |cause| Error::io("send a cancel request", cause);
        let mut socket = self.route.open().await.map_err(failed)?;
        socket.write_all(&self.packet).await.map_err(failed)?;
        socket.flush().await.map_err(failed)?;
        // The server closes the socket once it has signalled the backend. The wait goes on even if the pool loses
        // interest, because hanging up first makes PgBouncer 1.18 exit.
        let closing = tokio::spawn(async move { timeout(PATIENCE, copy(&mut socket, &mut sink())).await? });
        match closing.await.map_err(Error::internal)? {
            // Under TLS the server may close without saying so first.
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Err(failed(cause)),
            _ => Ok(()),
        }
    }
}

/// For a request that is better waited for than cancelled.
pub struct Patience;

#[async_trait]
impl Canceller for Patience {
    async fn cancel(&self) -> Result<()> {
        Ok(())
    }
}
