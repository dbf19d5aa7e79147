//! PostgreSQL's protocol, toward clients.
//!
//! pgwire supplies the messages and SCRAM. The loop is ours, because it must keep reading while a statement runs, to
//! notice a client that has gone, and must write rows as they come, at the client's pace.

mod codec;
mod extended;
mod inbox;
mod lobby;
mod login;
mod protocol;
pub mod rows;
mod throttle;
mod tls;
mod writes;

use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, Scope, SqlState, tcp};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::either::Either;

pub use lobby::Lobby;
pub use throttle::Throttle;
pub use tls::Tls;

use crate::gateway::Gateway;
use crate::session::Session;
use crate::system::Peer;
use codec::{Reader, Writer, lost};
use inbox::Inbox;

const LOGIN_TIME: Duration = Duration::from_secs(60);
/// How long a client that is being dropped gets to take the reason.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

#[tracing::instrument(name = "connection", level = "error", skip_all, fields(%peer, handle))]
pub async fn serve(gateway: Arc<Gateway>, mut socket: TcpStream, peer: SocketAddr) {
    if let Err(cause) = tcp::configure(&socket, gateway.tcp_timeout) {
        return tracing::debug!(%cause, "the connection ended at once");
    }
    let scope = gateway.scope.owned_child();
    let (place, descriptor, deadline) = (gateway.lobby.enter(&scope), socket.as_raw_fd(), Instant::now() + LOGIN_TIME);
    let read = in_time(deadline, &scope, tls::negotiate(&mut socket, gateway.tls.is_some())).await;
    let socket = match (&read, &gateway.tls) {
        (Ok(None), Some(tls)) => match in_time(deadline, &scope, tls.encrypt(socket)).await {
            Ok(socket) => socket,
            Err(reason) => return note_end(&reason),
        },
        _ => Either::Left(socket),
    };
    let (peer, (input, output)) = (Peer { address: peer, tls: tls::version(&socket) }, tokio::io::split(socket));
    let (mut reader, mut writer) = (Reader::new(input), Writer::new(output, scope.clone()));
    let logging_in = async {
        reader.put_back(read?.unwrap_or_default());
        login::run(&gateway, &mut reader, &mut writer, peer, &scope).await
    };
    let login = in_time(deadline, &scope, logging_in).await;
    drop(place);
    let outcome = match login {
        Ok(Some(session)) => converse(session, &mut reader, &mut writer, descriptor, gateway.tcp_timeout).await,
        Ok(None) => Ok(()),
        Err(reason) => Err(reason),
    };
    // Remote work stops now, not after the farewell.
    if let Err(reason) = &outcome {
        scope.cancel(reason.clone());
        note_end(reason);
    }
    let _ = timeout(FAREWELL_TIME, writer.farewell(outcome.err().as_ref())).await;
}

async fn in_time<T>(deadline: Instant, scope: &Scope, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout_at(deadline, scope.run(work))
        .await
        .map_err(|_| Error::new(SqlState::PROTOCOL_VIOLATION, "the login took too long"))?
}

fn note_end(reason: &Error) {
    if reason.state != SqlState::CONNECTION_FAILURE {
        tracing::info!(state = reason.state.code(), reason = reason.message, "closing a connection");
    }
}

async fn converse(
    session: Session,
    reader: &mut Reader,
    writer: &mut Writer,
    socket: RawFd,
    patience: Duration,
) -> Result<()> {
    let scope = session.application.scope.clone();
    tracing::Span::current().record("handle", session.application.handle);
    let messages = Inbox::default();
    tokio::select! {
        biased;
        never = listen(reader, &messages, socket, patience, &scope) => never,
        outcome = protocol::run(session, &messages, writer) => outcome,
    }
}

/// Passes messages on. When the client is gone, it fires the scope and leaves the statement to wind down: that may be
/// a commit.
async fn listen(reader: &mut Reader, messages: &Inbox, socket: RawFd, patience: Duration, scope: &Scope) -> Result<()> {
    let silence = tcp::silence(socket, patience);
    scope.cancel(tokio::select! {
        reason = read_ahead(reader, messages, socket) => reason,
        cause = silence => lost(cause),
    });
    std::future::pending().await
}

async fn read_ahead(reader: &mut Reader, messages: &Inbox, socket: RawFd) -> Error {
    loop {
        match reader.next().await.map(|message| messages.push(message)) {
            Ok(true) => {}
            Ok(false) => tokio::select! {
                biased;
                () = messages.room() => {}
                cause = tcp::hang_up(socket) => return lost(cause),
            },
            Err(reason) => return reason,
        }
    }
}
