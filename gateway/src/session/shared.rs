//! What a running statement can see of its session, or leave for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::Result;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Settings;
use crate::context::Context;

/// By name.
pub type Listed = Arc<Mutex<BTreeMap<String, Entry>>>;

#[derive(Clone)]
pub struct Shared {
    /// What RESET goes back to.
    pub login: Arc<Settings>,
    pub statements: Listed,
    pub cursors: Listed,
    /// What `set_config` has asked for. The session applies it after the statement.
    pub(super) assigned: Arc<Mutex<Vec<Assignment>>>,
}

/// A setting, its value or `None` to reset it, and whether it is for the transaction only.
pub type Assignment = (String, Option<String>, bool);

/// A prepared statement or a cursor, as the system views list it.
#[derive(Clone, Default)]
pub struct Entry {
    pub text: Arc<str>,
    pub since: Timestamp,
    pub types: Vec<u32>,
    pub is_from_sql: bool,
    pub is_held: bool,
    pub is_binary: bool,
    pub scrolls: bool,
}

impl Shared {
    pub fn new(login: Arc<Settings>) -> Self {
        Self { login, statements: Listed::default(), cursors: Listed::default(), assigned: Arc::default() }
    }

    /// `set_config`. Returns the new value as SHOW would.
    pub fn assign(&self, name: &str, value: Option<&str>, local: bool, context: &Context) -> Result<String> {
        let (mut settings, mut assigned) = (Settings::clone(&context.settings), self.assigned.lock());
        // It may be called for each of many rows, of which the last counts.
        assigned.retain(|(other, _, other_local)| !other.eq_ignore_ascii_case(name) || *other_local != local);
        assigned.push((name.to_owned(), value.map(str::to_owned), local));
        for (name, value, _) in assigned.iter() {
            settings.assign(name, value.as_deref(), &self.login, &context.catalog)?;
        }
        Ok(settings.show(name)?.1)
    }
}
