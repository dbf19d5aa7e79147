//! Logs in, and sets the session up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use fedgate_api::tls::{self, Policy};
use fedgate_api::{Caller, Connection, Connector, Error, Followed, Log, LogStream, Login, Result, Slot, SqlState, tcp};
use mysql_async::{ClientIdentity, Conn, DriverError, Opts, OptsBuilder, SslOpts};

use crate::cancel::{Killer, SESSIONS, client_of, end_orphans};
use crate::dialect::MysqlDialect;
use crate::error;
use crate::log::{Feed, Keeper};
use crate::read::Reading;
use crate::session::Session;
use crate::wire::Wire;

/// The most that the protocol allows.
const LARGEST_PACKET: usize = 1 << 30;

pub struct Address {
    pub server: String,
    pub host: String,
    pub port: u16,
    pub database: String,
    pub tls: Policy,
    pub dialect: &'static MysqlDialect,
    /// Whether what a killed gateway left behind has been ended.
    pub is_swept: AtomicBool,
}

#[async_trait]
impl Connector for Address {
    async fn connect(&self, login: Option<&Login>, caller: &Caller) -> Result<Box<dyn Connection>> {
        let (mut wire, options) = self.wire(login, caller).await?;
        let found = wire.all(&["SELECT CONNECTION_ID(), @@max_allowed_packet, @@hostname, @@port", SESSIONS]).await?;
        let [id, packet, machine, port] = found[0].texts().pop().unwrap_or_default();
        let (id, packet) = (id.parse().map_err(Error::internal)?, packet.parse().map_err(Error::internal)?);
        let client = client_of(id, &found[1]).ok_or_else(|| Error::internal("the source does not list its session"))?;
        if !self.is_swept.load(Ordering::Relaxed) {
            end_orphans(&mut wire, &found[1], caller).await?;
            self.is_swept.store(true, Ordering::Relaxed);
        }
        let killer = Arc::new(Killer { server: self.server.clone(), options, id, client });
        let instance = format!("mysql {machine}:{port}");
        Ok(Box::new(Session::new(wire, killer, self, instance, packet, caller)))
    }

    async fn log(&self, login: Option<&Login>, caller: &Caller) -> Result<Box<dyn Log>> {
        let (wire, options) = self.wire(login, caller).await?;
        Ok(Box::new(Keeper::new(wire, options).await?))
    }

    async fn log_stream(
        &self,
        login: Option<&Login>,
        caller: &Caller,
        slot: &Slot,
        from: u64,
        tables: Followed,
    ) -> Result<Box<dyn LogStream>> {
        let (wire, options) = self.wire(login, caller).await?;
        let reading = Reading::new(&self.server, self.dialect.nulls_zero_dates);
        Ok(Box::new(Feed::new(wire, &options, slot, from, tables, reading).await?))
    }
}

impl Address {
    /// Also returns what it takes to log in like that again.
    async fn wire(&self, login: Option<&Login>, caller: &Caller) -> Result<(Wire, Opts)> {
        let (conn, options) = self.log_in(login.ok_or_else(|| Error::internal("there is no login"))?, caller).await?;
        let mut wire = Wire::new(conn, &self.server, caller);
        wire.pin().await.map(|()| (wire, options))
    }

    async fn log_in(&self, login: &Login, caller: &Caller) -> Result<(Conn, Opts)> {
        // An account that has no password refuses any that is given, so one that is not empty has been checked.
        if login.password_required && login.password.as_deref().unwrap_or_default().is_empty() {
            let message = format!("could not connect to server \"{}\": the user mapping has no password", self.server);
            return Err(Error::new(SqlState::PASSWORD_REQUIRED, message).with_hint("Give it a REMOTE_PASSWORD."));
        }
        let keepalive = std::time::Duration::from_secs(tcp::Keepalive::within(caller.tcp_timeout).idle_seconds);
        let plain = OptsBuilder::default()
            .ip_or_hostname(&self.host)
            .tcp_port(self.port)
            .db_name(Some(&self.database))
            .user(Some(&login.user))
            .pass(login.password.as_ref())
            .prefer_socket(false)
            .tcp_keepalive(Some(keepalive))
            .stmt_cache_size(0)
            .max_allowed_packet(Some(LARGEST_PACKET))
            .wait_timeout(Some(0))
            .client_found_rows(true)
            .connect_attribute("program_name", &caller.application_name);
        let mut failure = None;
        for encrypts in self.tls.attempts() {
            let encryption = encrypts.then(|| self.encryption()).transpose();
            let encryption = encryption.map_err(|cause| error::connecting(&self.server, &cause.into()))?;
            let options = Opts::from(plain.clone().ssl_opts(encryption));
            match Conn::new(options.clone()).await {
                Ok(conn) => return Ok((conn, options)),
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) if failure.is_some() => {}
                Err(cause) => failure = Some(cause),
            }
        }
        Err(failure
            .map_or_else(|| Error::internal("no login was tried"), |cause| error::connecting(&self.server, &cause)))
    }

    fn encryption(&self) -> std::io::Result<SslOpts> {
        let roots = self.tls.roots()?;
        let identity = self.tls.identity.clone().map(|(own, key)| {
            tls::certificates(&own).and(tls::private_key(&key)).map(|_| ClientIdentity::new(own.into(), key.into()))
        });
        // The driver forgives a wrong name only if the error's text has this word, and that text quotes the name.
        let name = (roots.is_some() && !self.tls.checks_name()).then_some("NotValidForName.invalid");
        Ok(SslOpts::default()
            .with_danger_tls_hostname_override(name)
            .with_danger_accept_invalid_certs(roots.is_none())
            .with_danger_skip_domain_validation(!self.tls.checks_name())
            .with_disable_built_in_roots(roots.is_some())
            .with_root_certs(roots.into_iter().flatten().map(|root| root.to_vec().into()).collect())
            .with_client_identity(identity.transpose()?))
    }
}
