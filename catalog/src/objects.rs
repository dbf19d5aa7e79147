//! The things in the catalog. Their serde form is the stored format: changing it takes a migration in `store`.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{Error, Login, OptionKind, OptionSpec, Options, Result, SqlState, Table};
use serde::{Deserialize, Serialize};

use crate::{Keyring, View};

/// Unique among all objects, kept across renames and restarts, and never used again.
pub type Id = u32;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Object {
    User(Arc<User>),
    Server(Arc<Server>),
    Mapping(Arc<Mapping>),
    Schema(Arc<Schema>),
    Nickname(Arc<Nickname>),
    View(Arc<View>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub id: Id,
    pub name: String,
    pub superuser: bool,
    pub verifier: Verifier,
}

/// What SCRAM-SHA-256 needs to check a password. It is not enough to log in with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Verifier {
    pub iterations: usize,
    #[serde(with = "hex")]
    pub salt: Vec<u8>,
    #[serde(with = "hex")]
    pub stored_key: Vec<u8>,
    #[serde(with = "hex")]
    pub server_key: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub id: Id,
    pub name: String,
    pub wrapper: String,
    pub options: Options,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub id: Id,
    pub server: Id,
    /// `None` is PUBLIC.
    pub user: Option<Id>,
    /// [`Mapping::PASSWORD`] is sealed by the [`Keyring`].
    pub options: Options,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Schema {
    pub id: Id,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nickname {
    pub id: Id,
    pub schema: Id,
    pub name: String,
    pub server: Id,
    /// As the source last described it, with `local_types` applied.
    pub table: Table,
    /// Types that the user chose, by column. They outlast a refresh.
    pub local_types: BTreeMap<String, Type>,
}

impl Mapping {
    pub const PASSWORD: &str = "REMOTE_PASSWORD";
    const USER: &str = "REMOTE_AUTHID";
    const PASSWORD_FILE: &str = "REMOTE_PASSWORD_FILE";
    const PASSWORD_ENV: &str = "REMOTE_PASSWORD_ENV";

    pub(crate) fn validate(options: &mut Options) -> Result<()> {
        options.validate(&[
            OptionSpec::required(Self::USER, OptionKind::Text),
            OptionSpec::optional(Self::PASSWORD, OptionKind::Text),
            OptionSpec::optional(Self::PASSWORD_FILE, OptionKind::Path),
            OptionSpec::optional(Self::PASSWORD_ENV, OptionKind::Text),
        ])?;
        let mut given = vec![Self::PASSWORD, Self::PASSWORD_FILE, Self::PASSWORD_ENV];
        given.retain(|name| options.get(name).is_some());
        if given.len() > 1 {
            let message = format!("options {} exclude each other", given.join(" and "));
            return Err(Error::new(SqlState::INVALID_OPTION_VALUE, message).with_hint("Keep one of them."));
        }
        Ok(())
    }

    /// Fetches the password from wherever the mapping keeps it.
    pub fn login(&self, keyring: &Keyring) -> Result<Login> {
        let missing = |what: String, hint: &str| Error::new(SqlState::INVALID_AUTHORIZATION, what).with_hint(hint);
        let password = if let Some(sealed) = self.options.get(Self::PASSWORD) {
            Some(keyring.unseal(sealed)?)
        } else if let Some(path) = self.options.get(Self::PASSWORD_FILE) {
            let text = std::fs::read_to_string(path).map_err(|cause| {
                let hint =
                    "Let the gateway's user read the file, or correct REMOTE_PASSWORD_FILE with ALTER USER MAPPING.";
                missing(format!("could not read the password file {path}: {cause}"), hint)
            })?;
            Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
        } else if let Some(variable) = self.options.get(Self::PASSWORD_ENV) {
            Some(std::env::var(variable).map_err(|_| {
                let hint = "Start the gateway with it set, or correct REMOTE_PASSWORD_ENV with ALTER USER MAPPING.";
                missing(format!("the gateway's environment has no variable {variable}"), hint)
            })?)
        } else {
            None
        };
        Ok(Login { user: self.options.require(Self::USER)?.to_owned(), password })
    }
}

impl Nickname {
    /// A stand-in for a remote table that a statement names directly. It is not in the catalog.
    pub fn unnamed(server: Id, table: Table) -> Self {
        Self { id: 0, schema: 0, name: table.name.name.clone(), server, table, local_types: BTreeMap::new() }
    }

    pub(crate) fn set_table(&mut self, table: Table) {
        self.table = table;
        self.local_types.retain(|name, ty| {
            let column = self.table.columns.iter_mut().find(|column| column.name == *name);
            column.map(|column| column.ty = *ty).is_some()
        });
    }
}
