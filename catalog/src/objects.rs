//! The things in the catalog. Their serde form is the stored format: changing it takes a migration in `store`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{Column, Error, Login, OptionKind, OptionSpec, Options, Result, SqlState, Table};
use serde::{Deserialize, Serialize};

use crate::{Keyring, Queue, Subscription, User, View};

/// Unique among all objects, kept across renames and restarts, and never used again.
pub type Id = u32;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Object {
    /// The one database, which is there to be granted.
    Database,
    User(Arc<User>),
    Plugin(Arc<Plugin>),
    Server(Arc<Server>),
    Mapping(Arc<Mapping>),
    Schema(Arc<Schema>),
    Nickname(Arc<Nickname>),
    View(Arc<View>),
    Queue(Arc<Queue>),
    Subscription(Arc<Subscription>),
}

/// A wrapper that `CREATE WRAPPER` made of a driver's library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plugin {
    pub id: Id,
    pub name: String,
    /// As the user named it.
    pub library: String,
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub id: Id,
    pub name: String,
    /// One that is built in. For a `plugin`, the one that drives it.
    pub wrapper: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<Id>,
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
    /// One for each of the table's columns if the user listed them. It then never has others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listed: Vec<ListedColumn>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedColumn {
    pub name: String,
    pub remote_name: String,
    /// What its values are cast to, unless they keep the source's type.
    pub ty: Option<Type>,
    /// As in PostgreSQL, it is shown and not enforced.
    pub not_null: bool,
}

impl Mapping {
    pub const PASSWORD: &str = "REMOTE_PASSWORD";
    pub const USER: &str = "REMOTE_AUTHID";
    /// Gives [`Self::PASSWORD`] as it is stored.
    pub const SEALED_PASSWORD: &str = "REMOTE_PASSWORD_SEALED";
    pub const PASSWORD_FILE: &str = "REMOTE_PASSWORD_FILE";
    pub const PASSWORD_ENV: &str = "REMOTE_PASSWORD_ENV";
    pub const PASSWORD_REQUIRED: &str = "PASSWORD_REQUIRED";

    pub(crate) fn validate(options: &mut Options) -> Result<()> {
        options.validate(&[
            OptionSpec::required(Self::USER, OptionKind::Text),
            OptionSpec::optional(Self::PASSWORD, OptionKind::Text),
            OptionSpec::optional(Self::PASSWORD_FILE, OptionKind::Path),
            OptionSpec::optional(Self::PASSWORD_ENV, OptionKind::Text),
            OptionSpec::optional(Self::PASSWORD_REQUIRED, OptionKind::Choice(&["true", "false"])),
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
        let password_required = self.options.get(Self::PASSWORD_REQUIRED) == Some("true");
        Ok(Login { user: self.options.require(Self::USER)?.to_owned(), password, password_required })
    }
}

impl Nickname {
    /// A stand-in for a remote table that a statement names directly. It is not in the catalog.
    pub fn unnamed(server: Id, table: Table) -> Self {
        let (name, local_types, listed) = (table.name.name.clone(), BTreeMap::new(), Vec::new());
        Self { id: 0, schema: 0, name, server, table, local_types, listed }
    }

    /// Whether its users see a column under another name or type than the source gives.
    pub fn is_adapted(&self) -> bool {
        self.listed.iter().any(|column| column.name != column.remote_name || column.ty.is_some())
    }

    /// As its users see them.
    pub fn columns(&self) -> Cow<'_, [Column]> {
        if self.listed.is_empty() {
            return Cow::Borrowed(&self.table.columns);
        }
        let adapt = |(listed, remote): (&ListedColumn, &Column)| {
            let (ty, modifier) = listed.ty.map_or((remote.ty, remote.modifier), |ty| (ty, None));
            Column {
                name: listed.name.clone(),
                ty,
                modifier,
                not_null: listed.not_null || remote.not_null,
                ..remote.clone()
            }
        };
        self.listed.iter().zip(&self.table.columns).map(adapt).collect()
    }

    pub fn set_table(&mut self, mut table: Table) -> Result<()> {
        if !self.listed.is_empty() {
            let names: Vec<_> = self.listed.iter().map(|column| column.remote_name.clone()).collect();
            if let Some(lost) = names.iter().find(|name| table.columns.iter().all(|column| column.name != **name)) {
                let message = format!("column \"{lost}\" does not exist in the remote table {}", table.name);
                return Err(Error::new(SqlState::UNDEFINED_COLUMN, message)
                    .with_hint("List only its columns. OPTIONS (column_name '...') gives one another name."));
            }
            table = table.with_columns(&names);
        }
        self.table = table;
        self.local_types.retain(|name, ty| {
            let column = self.table.columns.iter_mut().find(|column| column.name == *name);
            column.map(|column| column.ty = *ty).is_some()
        });
        Ok(())
    }
}
