//! Users' passwords, of which only SCRAM-SHA-256 verifiers are kept.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::{Keyring, Verifier};
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramSecret, gen_salted_password};
use rand::distr::{Alphanumeric, SampleString};

pub const VARIABLE: &str = "FEDGATE_ADMIN_PASSWORD";
const SALT_LENGTH: usize = 16;
const KEY_LENGTH: usize = 32;
/// Starts a verifier in PostgreSQL's text form.
const PREFIX: &str = "SCRAM-SHA-256$";

pub fn generate() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 20)
}

/// The one that the operator has put in [`VARIABLE`], if any.
pub fn from_environment() -> Result<Option<String>> {
    match std::env::var(VARIABLE) {
        Ok(password) if password.is_empty() => {
            Err(Error::new(SqlState::INVALID_PASSWORD, format!("{VARIABLE} is empty"))
                .with_hint("Give it a value, or unset it to have a password generated."))
        }
        found => Ok(found.ok()),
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

/// What follows PASSWORD in a statement: the password, or a verifier that the client has made of it.
pub fn given(text: &str) -> Result<Verifier> {
    if text
        .strip_prefix("md5")
        .is_some_and(|hash| hash.len() == 32 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
    {
        return Err(
            Error::unsupported("an MD5 password").with_hint("Give the password itself, or use psql's \\password.")
        );
    }
    let read = || {
        let [iterations, salt, stored_key, server_key] =
            Vec::from_iter(text.strip_prefix(PREFIX)?.split([':', '$']))[..]
        else {
            return None;
        };
        let key = |text| BASE64_STANDARD.decode(text).ok().filter(|key| key.len() == KEY_LENGTH);
        let (iterations, salt) = (
            iterations.parse().ok().filter(|count| (1..=i32::MAX as usize).contains(count))?,
            BASE64_STANDARD.decode(salt).ok()?,
        );
        Some(Verifier { iterations, salt, stored_key: key(stored_key)?, server_key: key(server_key)? })
    };
    Ok(read().unwrap_or_else(|| verifier(text)))
}

/// The reverse of [`given`].
pub fn text(Verifier { iterations, salt, stored_key, server_key }: &Verifier) -> String {
    let [salt, stored_key, server_key] = [salt, stored_key, server_key].map(|bytes| BASE64_STANDARD.encode(bytes));
    format!("{PREFIX}{iterations}:{salt}${stored_key}:{server_key}")
}

/// A verifier that no password matches. Like a real one's, its salt stays the same for a name, also across restarts.
pub fn decoy(name: &str, keyring: &Keyring) -> Verifier {
    let (salt, key) = (keyring.digest(name)[..SALT_LENGTH].to_vec(), rand::random::<[u8; KEY_LENGTH]>().to_vec());
    Verifier { iterations: SCRAM_ITERATIONS, salt, stored_key: key.clone(), server_key: key }
}
