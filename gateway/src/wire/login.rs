//! The start of a connection: a cancel request, or a login with SCRAM-SHA-256.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use fedgate_api::{Error, Result, Scope, SqlState};
use fedgate_catalog::{User, Verifier};
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramSecret, ScramServerAuth, gen_salted_password};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, PasswordMessageFamily, SecretKey, Startup,
};
use pgwire::messages::{PgWireFrontendMessage as Frontend, ProtocolVersion, SslNegotiationMetaMessage};
use ring::hmac;

use super::codec::{Incoming, Reader, Writer, violation};
use crate::gateway::{DATABASE, Gateway};
use crate::session::{Session, Settings};

const MECHANISM: &str = "SCRAM-SHA-256";
const SALT_LENGTH: usize = 16;

/// `None` if the connection was only a cancel request.
pub async fn run(
    gateway: &Arc<Gateway>,
    reader: &mut Reader,
    writer: &mut Writer,
    peer: SocketAddr,
    scope: &Scope,
) -> Result<Option<Session>> {
    let Startup { protocol_number_minor: minor, mut parameters, .. } = loop {
        match next(reader).await? {
            Frontend::SslNegotiation(SslNegotiationMetaMessage::None) => reader.context.awaiting_frontend_ssl = false,
            Frontend::SslNegotiation(_) => {
                writer.decline_encryption();
                writer.flush().await?;
            }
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
    let user = authenticate(gateway, &name, reader, writer).await?;
    let database = parameters.remove("database").filter(|database| !database.is_empty()).unwrap_or(name);
    if database != DATABASE {
        return Err(Error::new(SqlState::UNDEFINED_DATABASE, format!("database \"{database}\" does not exist"))
            .with_hint(format!("The gateway has one database: {DATABASE}.")));
    }
    let session = Session::new(gateway, user, settings(parameters)?, Some(peer), scope.clone())?;
    let mut secret = session.application.secret.lock();
    if version == ProtocolVersion::PROTOCOL3_0 {
        secret.truncate(size_of::<i32>());
    }
    writer.send(BackendKeyData::new(session.application.handle, SecretKey::Bytes(Bytes::copy_from_slice(&secret))))?;
    drop(secret);
    reader.allow_large_messages();
    Ok(Some(session))
}

/// An unknown user goes through the same exchange as a known one, and gets the same error.
async fn authenticate(gateway: &Gateway, name: &str, reader: &mut Reader, writer: &mut Writer) -> Result<Arc<User>> {
    let user = gateway.catalog.snapshot().user(name).ok().cloned();
    let Verifier { iterations, salt, stored_key, server_key } =
        user.as_ref().map_or_else(|| decoy(name), |user| user.verifier.clone());
    let secret = ScramSecret::Verifier { salt, iterations, stored_key, server_key };

    let first = ask(Authentication::SASL(vec![MECHANISM.to_owned()]), reader, writer).await?;
    let first = first.into_sasl_initial_response().map_err(violation)?;
    let first =
        first.data.filter(|_| first.auth_method == MECHANISM).ok_or_else(|| violation("expected SCRAM-SHA-256"))?;
    let (challenge, exchange) =
        ScramServerAuth::new().on_client_first_message_with_secret(&first, secret).map_err(violation)?;
    let proof = ask(Authentication::SASLContinue(challenge.into()), reader, writer).await?;
    let signature = exchange.on_client_final_message(&proof.into_sasl_response().map_err(violation)?.data);
    let (Ok(signature), Some(user)) = (signature, user) else {
        return Err(Error::new(
            SqlState::INVALID_PASSWORD,
            format!("password authentication failed for user \"{name}\""),
        ));
    };
    writer.send(Authentication::SASLFinal(signature.into()))?;
    writer.send(Authentication::Ok)?;
    Ok(user)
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

pub fn verifier(password: &str) -> Verifier {
    let salt = rand::random::<[u8; SALT_LENGTH]>().to_vec();
    let salted = gen_salted_password(password, &salt, SCRAM_ITERATIONS);
    let ScramSecret::Verifier { iterations, salt, stored_key, server_key } =
        ScramSecret::verifier_from_salted_password(salt, salted, SCRAM_ITERATIONS)
    else {
        unreachable!("the constructor makes a verifier")
    };
    Verifier { iterations, salt, stored_key, server_key }
}

/// A verifier that no password matches, with a salt that stays the same for a name, as a real one's does.
fn decoy(name: &str) -> Verifier {
    static KEY: LazyLock<hmac::Key> = LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()));
    let (salt, key) = (hmac::sign(&KEY, name.as_bytes()).as_ref()[..SALT_LENGTH].to_vec(), rand::random::<[u8; 32]>());
    Verifier { iterations: SCRAM_ITERATIONS, salt, stored_key: key.to_vec(), server_key: key.to_vec() }
}

/// The startup parameters, and the `-c name=value` words of the one called `options`.
fn settings(mut parameters: BTreeMap<String, String>) -> Result<Settings> {
    let mut settings = Settings::default();
    let options = parameters.remove("options").unwrap_or_default().replace("\\ ", "\0");
    for word in options.split_whitespace().filter(|word| *word != "-c") {
        let assignment = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
        let (name, value) = assignment.split_once('=').ok_or_else(|| {
            Error::new(SqlState::SYNTAX_ERROR, format!("invalid connection option \"{word}\""))
                .with_hint("Write -c name=value.")
        })?;
        settings.set(&name.replace('-', "_"), &value.replace('\0', " "))?;
    }
    parameters.iter().try_for_each(|(name, value)| settings.set(name, value))?;
    Ok(settings)
}
