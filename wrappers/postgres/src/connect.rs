//! Opens a connection, and says what to mend when that fails.

use std::error::Error as _;
use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use fedgate_api::{Caller, Connection, Connector, Error, Login, Result, SqlState, tcp};
use tokio::net::TcpStream;
use tokio_postgres::NoTls;
use tokio_postgres::config::{Config, SslMode};

use crate::cancel::CancelRequest;
use crate::connection::PostgresConnection;
use crate::wire::Wire;

pub struct Address {
    pub server: String,
    pub host: String,
    pub port: u16,
    pub database: String,
}

#[async_trait]
impl Connector for Address {
    async fn connect(&self, login: Option<&Login>, caller: &Caller) -> Result<Box<dyn Connection>> {
        let login = login.ok_or_else(|| Error::internal("no login for a PostgreSQL server"))?;
        let opening = async {
            let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
            tcp::configure(&socket, caller.tcp_timeout)?;
            std::io::Result::Ok((socket.peer_addr()?, socket))
        };
        let (peer, mut socket) = opening.await.map_err(|cause| self.unreachable(cause))?;

        let mut config = Config::new();
        config.user(&login.user).dbname(&self.database).ssl_mode(SslMode::Disable);
        config.application_name(&caller.application_name);
        if let Some(password) = &login.password {
            config.password(password);
        }
        let (client, _) = config.connect_raw(&mut socket, NoTls).await.map_err(|cause| self.refused(&cause))?;
        let canceller = Arc::new(CancelRequest::new(peer, &client.cancel_token()).await?);
        Ok(Box::new(PostgresConnection::new(Wire::new(&self.server, socket, caller.tcp_timeout), canceller).await?))
    }
}

impl Address {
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
