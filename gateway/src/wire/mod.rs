//! PostgreSQL's protocol, toward clients.
//!
//! pgwire supplies the messages and SCRAM. The loop is ours, because it must keep reading while a statement runs, to
//! notice a client that has gone, and must write rows as they come, at the client's pace.

mod codec;
mod extended;
mod lobby;
mod login;
mod protocol;
pub mod rows;
mod writes;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, Scope, SqlState, tcp};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::timeout;

pub use lobby::Lobby;
pub use login::verifier;

use crate::gateway::Gateway;
use codec::{Incoming, Reader, Writer, lost};

const LOGIN_TIME: Duration = Duration::from_secs(60);
/// How long a client that is being dropped gets to take the reason.
const FAREWELL_TIME: Duration = Duration::from_secs(1);
/// How many messages are read ahead of the one being served.
const READ_AHEAD: usize = 8;

#[tracing::instrument(name = "connection", level = "error", skip_all, fields(%peer, handle))]
pub async fn serve(gateway: Arc<Gateway>, socket: TcpStream, peer: SocketAddr) {
    if let Err(cause) = tcp::configure(&socket, gateway.tcp_timeout) {
        return tracing::debug!(%cause, "the connection ended at once");
    }
    let scope = gateway.scope.owned_child();
    let (input, output) = socket.into_split();
    let (mut reader, mut writer) = (Reader::new(input), Writer::new(output, scope.clone()));
    if let Err(reason) = converse(&gateway, &mut reader, &mut writer, peer, &scope).await {
        // Remote work stops now, not after the farewell.
        scope.cancel(reason.clone());
        if reason.state != SqlState::CONNECTION_FAILURE {
            tracing::info!(state = reason.state.code(), reason = reason.message, "closing a connection");
        }
        let _ = timeout(FAREWELL_TIME, writer.farewell(&reason)).await;
    }
}

async fn converse(
    gateway: &Arc<Gateway>,
    reader: &mut Reader,
    writer: &mut Writer,
    peer: SocketAddr,
    scope: &Scope,
) -> Result<()> {
    let place = gateway.lobby.enter(scope);
    let logging_in = timeout(LOGIN_TIME, scope.run(login::run(gateway, reader, writer, peer, scope)));
    let late = |_| Error::new(SqlState::PROTOCOL_VIOLATION, "the login took too long");
    let Some(session) = logging_in.await.map_err(late)?? else { return Ok(()) };
    drop(place);
    tracing::Span::current().record("handle", session.application.handle);
    let (sender, messages) = mpsc::channel(READ_AHEAD);
    tokio::select! {
        biased;
        never = listen(reader, sender, gateway.tcp_timeout, scope) => never,
        outcome = protocol::run(session, messages, writer) => outcome,
    }
}

/// Passes messages on. When the client is gone, it fires the scope and leaves the statement to wind down: that may be
/// a commit.
async fn listen(
    reader: &mut Reader,
    messages: mpsc::Sender<Incoming>,
    patience: Duration,
    scope: &Scope,
) -> Result<()> {
    let silence = tcp::silence(reader.descriptor(), patience);
    scope.cancel(tokio::select! {
        reason = read_ahead(reader, &messages) => reason,
        cause = silence => lost(cause),
    });
    std::future::pending().await
}

async fn read_ahead(reader: &mut Reader, messages: &mpsc::Sender<Incoming>) -> Error {
    loop {
        match reader.next().await {
            Ok(message) => tokio::select! {
                biased;
                _ = messages.send(message) => {}
                reason = reader.hung_up() => return reason,
            },
            Err(reason) => return reason,
        }
    }
}
