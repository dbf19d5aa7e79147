//! The start of a connection: a cancel request, or a login with SCRAM-SHA-256.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use fedgate_api::{Error, Result, Scope, SqlState};
use fedgate_catalog::{Part, Privilege, Snapshot, User, Verifier};
use pgwire::api::auth::sasl::scram::{ScramSecret, ScramServerAuth};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, PasswordMessageFamily, SecretKey, Startup,
};
use pgwire::messages::{PgWireFrontendMessage as Frontend, ProtocolVersion, SslNegotiationMetaMessage};

use super::codec::{Incoming, Reader, Writer, violation};
use crate::audit::Actor;
use crate::gateway::Gateway;
use crate::password;
use crate::session::{Session, Settings};
use crate::system::Peer;

/// The first binds the login to the gateway's certificate.
const MECHANISMS: [&str; 2] = ["SCRAM-SHA-256-PLUS", "SCRAM-SHA-256"];

/// `None` if the connection was only a cancel request.
pub async fn run(
    gateway: &Arc<Gateway>,
    reader: &mut Reader,
    writer: &mut Writer,
    peer: Peer,
    scope: &Scope,
) -> Result<Option<Session>> {
    let Startup { protocol_number_minor: minor, mut parameters, .. } = loop {
        match next(reader).await? {
            Frontend::SslNegotiation(SslNegotiationMetaMessage::None) => reader.context.awaiting_frontend_ssl = false,
            Frontend::CancelRequest(request) => {
                gateway.applications.cancel(request.pid, &request.secret_key.to_bytes());
                return Ok(None);
            }
            Frontend::Startup(startup) => break startup,
            _ => return Err(violation("expected a startup message")),
        }
    };
    reader.context.awaiting_frontend_startup = false;
    let version = if minor >= 2 { ProtocolVersion::PROTOCOL3_2 } else { ProtocolVersion::PROTOCOL3_0 };
    let extensions: Vec<_> =
        parameters.extract_if(.., |name, _| name.starts_with("_pq_.")).map(|(name, _)| name).collect();
    if version.version_number().1 != minor || !extensions.is_empty() {
        writer.send(NegotiateProtocolVersion::new(version.into(), extensions))?;
    }

    let name = parameters
        .remove("user")
        .ok_or_else(|| Error::new(SqlState::INVALID_AUTHORIZATION, "no user name was given"))?;
    let session = admit(gateway, &name, parameters, (reader, &mut *writer), peer, scope).await;
    // A client that has no password yet hangs up when it is asked for one.
    if !session.as_ref().is_err_and(|error| error.state == SqlState::CONNECTION_FAILURE) {
        let actor =
            session.as_ref().map_or_else(|_| Actor::new(&name, Some(peer)), |own| Actor::of(&own.application, &name));
        gateway.audit.login(&actor, session.as_ref().err());
        gateway.metrics.logins.with_label_values(&[if session.is_ok() { "succeeded" } else { "failed" }]).inc();
    }
    let session = session?;
    let mut secret = session.application.secret.lock();
    if version == ProtocolVersion::PROTOCOL3_0 {
        secret.truncate(size_of::<i32>());
    }
    writer.send(BackendKeyData::new(session.application.handle, SecretKey::Bytes(Bytes::copy_from_slice(&secret))))?;
    drop(secret);
    reader.allow_large_messages();
    Ok(Some(session))
}

async fn admit(
    gateway: &Arc<Gateway>,
    name: &str,
    mut parameters: BTreeMap<String, String>,
    (reader, writer): (&mut Reader, &mut Writer),
    peer: Peer,
    scope: &Scope,
) -> Result<Session> {
    if !gateway.takes_plaintext && peer.tls.is_none() && !peer.address.ip().to_canonical().is_loopback() {
        return Err(Error::new(SqlState::INVALID_AUTHORIZATION, "connections from other machines must use TLS")
            .with_hint("Connect with sslmode=require, or better verify-full."));
    }
    let (id, catalog) = (authenticate(gateway, name, reader, writer, peer).await?.id, gateway.catalog.snapshot());
    let user = catalog.user_by_id(id)?.clone();
    if !user.login {
        return Err(Error::new(SqlState::INVALID_AUTHORIZATION, format!("role \"{name}\" is not permitted to log in")));
    }
    let database = parameters.remove("database").filter(|database| !database.is_empty());
    catalog.require(id, Privilege::Connect, Snapshot::database(database.as_deref().unwrap_or(name))?, Part::Whole)?;
    let session =
        Session::new(gateway, user.clone(), settings(user, parameters, &catalog)?, Some(peer), scope.clone())?;
    // A DROP USER that commits from here on finds the session and ends it.
    gateway.catalog.snapshot().user_by_id(id).map(|_| session)
}

/// A user who does not exist, has no password or has an expired one goes through the same exchange as any other, and
/// gets the same error after the same time.
async fn authenticate(
    gateway: &Gateway,
    name: &str,
    reader: &mut Reader,
    writer: &mut Writer,
    peer: Peer,
) -> Result<Arc<User>> {
    let user = gateway.catalog.snapshot().user(name).ok().cloned();
    let own = user.as_ref().and_then(|user| user.verifier.clone());
    let Verifier { iterations, salt, stored_key, server_key } =
        own.unwrap_or_else(|| password::decoy(name, gateway.catalog.keyring()));
    let (secret, mut scram) =
        (ScramSecret::Verifier { salt, iterations, stored_key, server_key }, ScramServerAuth::new());
    gateway.tls.iter().filter(|_| peer.tls.is_some()).try_for_each(|tls| tls.bind_channel(&mut scram))?;
    let offered = &MECHANISMS[usize::from(peer.tls.is_none())..];

    let first = ask(Authentication::SASL(offered.iter().map(|own| own.to_string()).collect()), reader, writer).await?;
    let first = first.into_sasl_initial_response().map_err(violation)?;
    let first = first
        .data
        .filter(|_| offered.contains(&&*first.auth_method))
        .ok_or_else(|| violation("expected SCRAM-SHA-256"))?;
    let (challenge, exchange) = scram.on_client_first_message_with_secret(&first, secret).map_err(violation)?;
    let proof = ask(Authentication::SASLContinue(challenge.into()), reader, writer).await?;
    let signature = exchange.on_client_final_message(&proof.into_sasl_response().map_err(violation)?.data);
    let is_current =
        |user: &Arc<User>| user.valid_until.is_none_or(|end| jiff::Timestamp::now().as_microsecond() < end);
    let verdict = signature.ok().zip(user.filter(is_current));
    gateway.throttle.await_verdict(peer.address.ip(), name, verdict.is_none()).await;
    let (signature, user) = verdict.ok_or_else(|| {
        Error::new(SqlState::INVALID_PASSWORD, format!("password authentication failed for user \"{name}\""))
    })?;
    writer.send(Authentication::SASLFinal(signature.into()))?;
    writer.send(Authentication::Ok).map(|()| user)
}

async fn ask(request: Authentication, reader: &mut Reader, writer: &mut Writer) -> Result<PasswordMessageFamily> {
    writer.send(request)?;
    writer.flush().await?;
    match next(reader).await? {
        Frontend::PasswordMessageFamily(answer) => Ok(answer),
        _ => Err(violation("expected a password")),
    }
}

async fn next(reader: &mut Reader) -> Result<Frontend> {
    match reader.next().await? {
        Incoming::Message(message) => Ok(message),
        Incoming::BadText { error, .. } => Err(error),
    }
}

/// The user's own, then the `-c name=value` words of the startup parameter `options`, then the other parameters.
fn settings(user: Arc<User>, mut parameters: BTreeMap<String, String>, catalog: &Snapshot) -> Result<Settings> {
    let (mut settings, defaults) = (Settings::new(user.clone()), Settings::new(user.clone()));
    let mut set = |name: &str, value: &str| settings.assign(name, Some(value), &defaults, catalog);
    user.settings.iter().try_for_each(|(name, value)| set(name, value))?;
    let options = parameters.remove("options").unwrap_or_default().replace("\\ ", "\0");
    for word in options.split_whitespace().filter(|word| *word != "-c") {
        let assignment = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
        let (name, value) = assignment.split_once('=').ok_or_else(|| {
            Error::new(SqlState::SYNTAX_ERROR, format!("invalid connection option \"{word}\""))
                .with_hint("Write -c name=value.")
        })?;
        set(&name.replace('-', "_"), &value.replace('\0', " "))?;
    }
    parameters.iter().try_for_each(|(name, value)| set(name, value))?;
    Ok(settings)
}
