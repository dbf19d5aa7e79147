//! Opens a connection, and says what to mend when that fails.

use std::error::Error as _;
use std::fmt::Display;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_trait::async_trait;
use bytes::BytesMut;
use fedgate_api::{Caller, Connection, Connector, Error, Followed, Log, LogStream, Login, Result, Slot, SqlState, tcp};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::NoTls;
use tokio_postgres::config::{Config, SslMode};
use tokio_util::either::Either;

use crate::cancel::CancelRequest;
use crate::connection::PostgresConnection;
use crate::log::{Decoder, Keeper};
use crate::tls::{self, Route, Socket};
use crate::wire::Wire;

/// The message that lets a user in. It comes first only from a source that asks for no password.
const AUTHENTICATION_OK: &[u8] = b"R\0\0\0\x08\0\0\0\0";

pub struct Address {
    pub server: String,
    pub host: String,
    pub port: u16,
    pub database: String,
    pub tls: fedgate_api::tls::Policy,
}

#[async_trait]
impl Connector for Address {
    async fn connect(&self, login: Option<&Login>, caller: &Caller) -> Result<Box<dyn Connection>> {
        let (wire, canceller) = self.open(login, caller, false).await?;
        Ok(Box::new(PostgresConnection::new(wire, canceller).await?))
    }

    async fn log(&self, login: Option<&Login>, caller: &Caller) -> Result<Box<dyn Log>> {
        let (wire, canceller) = self.open(login, caller, false).await?;
        Ok(Box::new(Keeper::new(PostgresConnection::new(wire, canceller).await?).await?))
    }

    async fn log_stream(
        &self,
        login: Option<&Login>,
        caller: &Caller,
        slot: &Slot,
        from: u64,
        _tables: Followed,
    ) -> Result<Box<dyn LogStream>> {
        Ok(Box::new(Decoder::start(self.open(login, caller, true).await?.0, slot, from).await?))
    }
}

type Opened = (Wire, Arc<CancelRequest>);

impl Address {
    /// A second attempt follows only where the first may have failed for its use of TLS. The first one's error counts,
    /// unless the second gets further.
    async fn open(&self, login: Option<&Login>, caller: &Caller, replicates: bool) -> Result<Opened> {
        let login = login.ok_or_else(|| Error::internal("no login for a PostgreSQL server"))?;
        let (attempts, mut failure) = (self.tls.attempts(), None::<Error>);
        for (index, wants_tls) in attempts.iter().enumerate() {
            let mut socket = self.reach(caller).await.map_err(|cause| self.unreachable(cause))?;
            let encrypts = *wants_tls && tls::is_offered(&mut socket).await.map_err(|cause| self.unreachable(cause))?;
            if *wants_tls && !encrypts && index + 1 == attempts.len() {
                return Err(failure.unwrap_or_else(|| self.insecure("it does not offer TLS")));
            }
            let error = match self.log_in(socket, encrypts, login, caller, replicates).await {
                Ok(connection) => {
                    if let Some(cause) = failure.filter(|_| !encrypts) {
                        tracing::warn!(server = self.server, %cause, "connected without TLS, as SSLMODE 'prefer' allows");
                    }
                    return Ok(connection);
                }
                Err(error) => error,
            };
            let may_be_for_tls = matches!(error.state, SqlState::INVALID_AUTHORIZATION | SqlState::CANNOT_CONNECT);
            if !may_be_for_tls || *wants_tls != encrypts {
                return Err(error);
            }
            failure.get_or_insert(error);
        }
        Err(failure.unwrap_or_else(|| Error::internal("no attempt to connect was made")))
    }

    async fn reach(&self, caller: &Caller) -> io::Result<TcpStream> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        tcp::configure(&socket, caller.tcp_timeout).map(|()| socket)
    }

    async fn log_in(
        &self,
        socket: TcpStream,
        encrypts: bool,
        login: &Login,
        caller: &Caller,
        replicates: bool,
    ) -> Result<Opened> {
        let peer = socket.peer_addr().map_err(|cause| self.unreachable(cause))?;
        let encryption = encrypts.then(|| tls::encryption(&self.tls, &self.host)).transpose();
        let encryption = encryption.map_err(|cause| self.insecure(cause))?;
        let mut socket = match &encryption {
            Some(encryption) => tls::encrypt(socket, encryption).await.map_err(|cause| self.insecure(cause))?,
            None => Either::Left(socket),
        };
        let mut config = Config::new();
        config.user(&login.user).dbname(&self.database).ssl_mode(SslMode::Disable);
        config.application_name(&caller.application_name);
        if let Some(password) = &login.password {
            config.password(password);
        }
        if replicates {
            self.start_replicating(&mut socket, login, caller).await.map_err(|cause| self.unreachable(cause))?;
        }
        let mut opening = Vec::new();
        let lent = Lent { socket: &mut socket, opening: &mut opening, has_started: replicates };
        let (client, _) = config.connect_raw(lent, NoTls).await.map_err(|cause| self.refused(&cause))?;
        if login.password_required && opening == AUTHENTICATION_OK {
            return Err(self.failure(SqlState::PASSWORD_REQUIRED, "it asks for no password").with_hint(
                "Have the source ask for one, or a superuser set PASSWORD_REQUIRED 'false' in the user mapping.",
            ));
        }
        let route = Route { peer, tcp_timeout: caller.tcp_timeout, encryption };
        let canceller = Arc::new(CancelRequest::new(route, &client.cancel_token()).await?);
        Ok((Wire::new(&self.server, socket, caller.tcp_timeout), canceller))
    }

    /// Sends the first message in the place of tokio-postgres, which cannot ask for a replication connection.
    async fn start_replicating(&self, socket: &mut Socket, login: &Login, caller: &Caller) -> io::Result<()> {
        let mut message = BytesMut::new();
        let parameters = [
            ("user", login.user.as_str()),
            ("database", &self.database),
            ("application_name", &caller.application_name),
            ("client_encoding", "UTF8"),
            ("replication", "database"),
        ];
        frontend::startup_message(parameters, &mut message)?;
        socket.write_all(&message).await
    }

    fn insecure(&self, cause: impl Display) -> Error {
        // rustls may list every algorithm that it knows.
        self.failure(SqlState::CANNOT_CONNECT, format_args!("{:.200}", cause.to_string())).with_hint(format!(
            "Check the source's TLS and its certificate against HOST, SSLMODE and SSLROOTCERT of server {}.",
            self.server
        ))
    }

    fn failure(&self, state: SqlState, cause: impl Display) -> Error {
        let Self { server, host, port, .. } = self;
        Error::new(state, format!("could not connect to server \"{server}\" at {host}:{port}: {cause}"))
    }

    fn unreachable(&self, cause: impl Display) -> Error {
        self.failure(SqlState::CANNOT_CONNECT, cause).with_hint(format!(
            "Start PostgreSQL there, or correct the address: ALTER SERVER {} OPTIONS (SET HOST '...', SET PORT '...').",
            self.server
        ))
    }

    fn refused(&self, error: &tokio_postgres::Error) -> Error {
        let server = &self.server;
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        let (state, message) = match error.as_db_error() {
            Some(report) => (SqlState::parse(report.code().code()), report.message()),
            // tokio-postgres has no other mark for this case.
            None if cause == "password missing" => (Some(SqlState::INVALID_PASSWORD), "it asks for a password"),
            None => return self.unreachable(cause),
        };
        let state = state.unwrap_or(SqlState::CANNOT_CONNECT);
        self.failure(state, message).with_hint(match state {
            SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION => format!(
                "Correct the login: ALTER USER MAPPING FOR ... SERVER {server} \
                 OPTIONS (SET REMOTE_AUTHID '...', SET REMOTE_PASSWORD '...'), or admit it in the source's pg_hba.conf."
            ),
            SqlState::UNDEFINED_DATABASE => {
                format!("Correct the name: ALTER SERVER {server} OPTIONS (SET DBNAME '...').")
            }
            _ => "Mend this at the source, then run the statement again.".to_owned(),
        })
    }
}

/// The socket as tokio-postgres has it for the login. It notes how the source's answer starts.
struct Lent<'a> {
    socket: &'a mut Socket,
    opening: &'a mut Vec<u8>,
    /// Whether the first message has been sent for it, so that its own is dropped.
    has_started: bool,
}

impl AsyncRead for Lent<'_> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let (before, room) = (buffer.filled().len(), AUTHENTICATION_OK.len() - self.opening.len());
        let polled = Pin::new(&mut *self.socket).poll_read(context, buffer);
        self.opening.extend(buffer.filled()[before..].iter().take(room));
        polled
    }
}

impl AsyncWrite for Lent<'_> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.has_started && self.opening.is_empty() {
            return Poll::Ready(Ok(bytes.len()));
        }
        Pin::new(&mut *self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_shutdown(context)
    }
}
