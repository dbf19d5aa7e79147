//! SET and SHOW. A setting is accepted only with values that have their effect.

mod known;
mod values;

pub use values::duration;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::types::Zone;
use fedgate_api::{Error, Isolation, Options, Result, SqlState, quote_identifier};
use fedgate_catalog::{Id, Server, Snapshot, User};

use crate::sources::SESSION_OPTIONS;
use crate::sql::Modes;
use known::{Kind, SETTINGS, find};

const MOST_CUSTOM_BYTES: usize = 1 << 20;
const MESSAGE_LEVELS: &[&str] =
    &["debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"];

#[derive(Clone)]
pub struct Settings {
    /// Who logged in.
    authenticated: Id,
    /// This and the next are as they were when they were set.
    pub session_user: Arc<User>,
    role: Option<Arc<User>>,
    pub search_path: Vec<String>,
    pub zone: Zone,
    /// Zero is none, in this and the next.
    pub statement_timeout: Duration,
    pub idle_in_transaction_timeout: Duration,
    pub application_name: String,
    /// Overrides the defaults until the transaction ends.
    pub transaction: Modes,
    default_isolation: Isolation,
    default_read_only: bool,
    client_encoding: &'static str,
    extra_float_digits: &'static str,
    client_min_messages: &'static str,
    /// What SET SERVER OPTION has set, by server.
    server_options: BTreeMap<Id, Options>,
    /// An application's own, whose names have a dot.
    custom: BTreeMap<String, String>,
}

impl Settings {
    /// The defaults, without those of the user's own.
    pub fn new(user: Arc<User>) -> Self {
        Self {
            authenticated: user.id,
            session_user: user,
            role: None,
            custom: BTreeMap::new(),
            search_path: vec!["$user".to_owned(), "public".to_owned()],
            zone: Zone::default(),
            statement_timeout: Duration::ZERO,
            idle_in_transaction_timeout: Duration::ZERO,
            application_name: String::new(),
            transaction: Modes::default(),
            default_isolation: Isolation::default(),
            default_read_only: false,
            client_encoding: "UTF8",
            extra_float_digits: "1",
            client_min_messages: "notice",
            server_options: BTreeMap::new(),
        }
    }

    /// The one whose privileges count.
    pub fn user(&self) -> &Arc<User> {
        self.role.as_ref().unwrap_or(&self.session_user)
    }

    /// Fails if the connection has made itself somebody whom it may not be, or may no longer be.
    pub fn check_identity(&self, catalog: &Snapshot) -> Result<()> {
        let (own, refusal) =
            (self.session_user.id, |what, name| Error::denied(format_args!("to set {what} \"{name}\"")));
        if own != self.authenticated && !(catalog.is_superuser(self.authenticated) && catalog.user_by_id(own).is_ok()) {
            return Err(refusal("session authorization", &self.session_user.name)
                .with_hint("It takes a superuser. RESET SESSION AUTHORIZATION goes back."));
        }
        match &self.role {
            Some(role) if !catalog.may_become(own, role.id) || catalog.user_by_id(role.id).is_err() => {
                Err(refusal("role", &role.name).with_hint("It takes a member of the role. RESET ROLE goes back."))
            }
            _ => Ok(()),
        }
    }

    /// Whether it reads as its login would by default: as that user, with no snapshot or server option of its own.
    pub fn reads_plainly(&self) -> bool {
        self.role.is_none()
            && self.session_user.id == self.authenticated
            && self.server_options.is_empty()
            && self.isolation() == Isolation::ReadCommitted
    }

    pub fn read_only(&self) -> bool {
        self.transaction.read_only.unwrap_or(self.default_read_only)
    }

    pub fn isolation(&self) -> Isolation {
        self.transaction.isolation.unwrap_or(self.default_isolation)
    }

    pub fn set_modes(&mut self, Modes { isolation, read_only }: Modes, for_session: bool) {
        if for_session {
            self.default_isolation = isolation.unwrap_or(self.default_isolation);
            self.default_read_only = read_only.unwrap_or(self.default_read_only);
        } else {
            let before = self.transaction;
            self.transaction =
                Modes { isolation: isolation.or(before.isolation), read_only: read_only.or(before.read_only) };
        }
    }

    /// For a change in a transaction that is under way, which keeps its level and can only become READ ONLY.
    pub fn keep_modes(&mut self, before: &Self) -> Result<()> {
        let too_late = |what| Error::new(SqlState::ACTIVE_TRANSACTION, format!("{what} must be set before any query"));
        if *self.transaction.isolation.get_or_insert(before.isolation()) != before.isolation() {
            return Err(too_late("the transaction's isolation level"));
        }
        if before.read_only() && !*self.transaction.read_only.get_or_insert(true) {
            return Err(too_late("transaction read-write mode"));
        }
        Ok(())
    }

    /// Whether the client wants messages of this level, which is `notice` or `warning`.
    pub fn wants(&self, level: &str) -> bool {
        MESSAGE_LEVELS.iter().skip_while(|known| **known != self.client_min_messages).any(|known| *known == level)
    }

    /// The setting's proper name and its value.
    pub fn show(&self, name: &str) -> Result<(&str, String)> {
        match self.custom.get_key_value(&name.to_ascii_lowercase()) {
            Some((name, value)) => Ok((name, value.clone())),
            None => find(name).map(|(name, _, kind)| (*name, self.value(kind))),
        }
    }

    /// By name, each with its value and whether that is the only one.
    pub fn all(&self) -> Vec<(&'static str, String, bool)> {
        let mut all = Vec::from_iter(
            SETTINGS.iter().map(|(name, _, kind)| (*name, self.value(kind), matches!(kind, Kind::Fixed(..)))),
        );
        all.sort_by_key(|(name, ..)| name.to_ascii_lowercase());
        all
    }

    /// The settings that clients keep track of.
    pub fn reported(&self) -> Vec<(&'static str, String)> {
        SETTINGS.iter().filter(|setting| setting.1).map(|(name, _, kind)| (*name, self.value(kind))).collect()
    }

    /// SET, or without a `value` RESET to what `login` has.
    pub fn assign(&mut self, name: &str, value: Option<&str>, login: &Self, catalog: &Snapshot) -> Result<()> {
        let user = |name| {
            let unknown = |error: Error| Error::new(SqlState::INVALID_PARAMETER_VALUE, &error.message);
            catalog.user(name).cloned().map_err(unknown)
        };
        match (name.to_ascii_lowercase().as_str(), value) {
            ("role", None) => self.role = login.role.clone().filter(|_| login.session_user.id == self.session_user.id),
            ("role", Some(name)) => self.role = (name != "none").then(|| user(name)).transpose()?,
            ("session_authorization", _) => {
                (self.session_user, self.role) = (value.map_or(Ok(login.session_user.clone()), user)?, None);
            }
            (_, Some(value)) => return self.set(name, value),
            (_, None) if name.contains('.') => return self.set(name, &login.show(name).unwrap_or_default().1),
            (_, None) => return self.set(name, &login.show(name)?.1),
        }
        self.check_identity(catalog)
    }

    /// Any setting but those of who the user is.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if name.contains('.') {
            self.custom.insert(name.to_ascii_lowercase(), value.to_owned());
            let is_small =
                self.custom.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() <= MOST_CUSTOM_BYTES;
            let excess =
                || Error::new(SqlState::LIMIT_EXCEEDED, "a connection's own settings cannot come to over 1 MiB");
            return if is_small { Ok(()) } else { Err(excess()) };
        }
        let (name, _, kind) = find(name)?;
        match kind {
            Kind::Identity(_) => {
                Err(Error::new(SqlState::FIXED_SETTING, format!("parameter \"{name}\" cannot be set here"))
                    .with_hint("Use SET ROLE or SET SESSION AUTHORIZATION."))
            }
            Kind::Variable { set, .. } => {
                set(self, value).map_err(|error| error.about(format_args!("parameter \"{name}\"")))
            }
            Kind::Fixed(only, others) if others.iter().chain([only]).any(|same| same.eq_ignore_ascii_case(value)) => {
                Ok(())
            }
            Kind::Fixed(only, _) => {
                Err(Error::new(SqlState::FIXED_SETTING, format!("parameter \"{name}\" cannot be changed"))
                    .with_hint(format!("At the gateway it is always '{only}'.")))
            }
        }
    }

    /// SET's list of values as one, where each value of `search_path` is one name.
    pub fn joined(name: &str, items: &[String]) -> String {
        let is_path = name.eq_ignore_ascii_case("search_path");
        Vec::from_iter(items.iter().map(|item| if is_path { quote_identifier(item) } else { item.clone() })).join(", ")
    }

    /// This connection's value of a server's option, or else the server's own.
    pub fn server_option<'a>(&'a self, server: &'a Server, name: &str) -> Option<&'a str> {
        self.server_options.get(&server.id).and_then(|options| options.get(name)).or_else(|| server.options.get(name))
    }

    /// A `value` of `None` goes back to the server's own.
    pub fn set_server_option(&mut self, server: Id, name: &str, value: Option<&str>) -> Result<()> {
        if SESSION_OPTIONS.iter().all(|spec| spec.name != name) {
            let valid: Vec<_> = SESSION_OPTIONS.iter().map(|spec| spec.name).collect();
            return Err(Error::new(SqlState::INVALID_OPTION_NAME, format!("SET SERVER OPTION cannot set {name}"))
                .with_hint(format!("Valid options: {}. ALTER SERVER sets a server's others.", valid.join(", "))));
        }
        let mut options = self.server_options.get(&server).cloned().unwrap_or_default();
        match value {
            Some(value) => options.insert(name, value.to_owned()),
            None => options.remove(name),
        };
        options.validate(SESSION_OPTIONS)?;
        self.server_options.insert(server, options);
        Ok(())
    }

    /// As in PostgreSQL, RESET ALL leaves who the user is.
    pub fn reset_all(&mut self, login: &Self) {
        let (session_user, role) = (self.session_user.clone(), self.role.clone());
        *self = Self { transaction: self.transaction, session_user, role, ..login.clone() };
    }

    fn value(&self, kind: &Kind) -> String {
        match kind {
            Kind::Variable { show, .. } | Kind::Identity(show) => show(self),
            Kind::Fixed(value, _) => (*value).to_owned(),
        }
    }
}
