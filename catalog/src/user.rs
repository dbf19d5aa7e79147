//! Users and roles, which are one kind of object, and who belongs to whom. The serde form is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use fedgate_api::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Id, Snapshot};

/// The first superuser. It stays one and keeps its name, so the gateway always has one.
pub const ADMIN: &str = "admin";

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub id: Id,
    pub name: String,
    pub superuser: bool,
    pub login: bool,
    /// Whether it has the privileges of its roles without SET ROLE.
    pub inherit: bool,
    pub verifier: Option<Verifier>,
    pub connection_limit: Option<u32>,
    /// When the password stops working, in microseconds since 1970.
    pub valid_until: Option<i64>,
    /// Its roles, each with whether it may grant that to others.
    #[serde(serialize_with = "to_pairs", deserialize_with = "from_pairs")]
    pub roles: BTreeMap<Id, bool>,
    /// What each of its connections starts with.
    pub settings: BTreeMap<String, String>,
}

/// Within a tagged enum, serde cannot read numbers back from a JSON object's keys.
fn to_pairs<S: Serializer>(roles: &BTreeMap<Id, bool>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(roles)
}

fn from_pairs<'a, D: Deserializer<'a>>(deserializer: D) -> Result<BTreeMap<Id, bool>, D::Error> {
    Vec::<(Id, bool)>::deserialize(deserializer).map(BTreeMap::from_iter)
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

#[derive(Clone)]
pub enum UserEdit {
    Superuser(bool),
    Login(bool),
    Inherit(bool),
    Password(Option<Verifier>),
    ConnectionLimit(Option<u32>),
    ValidUntil(Option<i64>),
    /// A value of `None` is RESET.
    Setting(String, Option<String>),
    ResetSettings,
}

impl User {
    pub(crate) fn new(id: Id, name: String) -> Self {
        let (superuser, login, verifier, connection_limit, valid_until, roles, settings) = Default::default();
        Self { id, name, superuser, login, inherit: true, verifier, connection_limit, valid_until, roles, settings }
    }

    pub(crate) fn edit(&mut self, edit: UserEdit) {
        match edit {
            UserEdit::Superuser(on) => self.superuser = on,
            UserEdit::Login(on) => self.login = on,
            UserEdit::Inherit(on) => self.inherit = on,
            UserEdit::Password(verifier) => self.verifier = verifier,
            UserEdit::ConnectionLimit(limit) => self.connection_limit = limit,
            UserEdit::ValidUntil(end) => self.valid_until = end,
            UserEdit::Setting(name, Some(value)) => drop(self.settings.insert(name, value)),
            UserEdit::Setting(name, None) => drop(self.settings.remove(&name)),
            UserEdit::ResetSettings => self.settings.clear(),
        }
    }
}

impl Snapshot {
    pub fn is_superuser(&self, user: Id) -> bool {
        self.user_by_id(user).is_ok_and(|user| user.superuser)
    }

    /// `purpose` goes on from "permission denied".
    pub fn require_superuser(&self, user: Id, purpose: &str) -> Result<()> {
        let refusal = || Error::denied(purpose).with_hint("Only a superuser can do that.");
        if self.is_superuser(user) { Ok(()) } else { Err(refusal()) }
    }

    /// The user and the roles whose privileges it has.
    pub fn inherited_roles(&self, user: Id) -> BTreeSet<Id> {
        self.reachable(user, |member| member.inherit)
    }

    /// The user and the roles that it belongs to, directly or through others.
    pub fn all_roles(&self, user: Id) -> BTreeSet<Id> {
        self.reachable(user, |_| true)
    }

    /// Whether the user has all that the role has.
    pub fn acts_as(&self, user: Id, role: Id) -> bool {
        user == role || self.is_superuser(user) || self.inherited_roles(user).contains(&role)
    }

    /// Whether SET ROLE may make the user that role.
    pub fn may_become(&self, user: Id, role: Id) -> bool {
        self.is_superuser(user) || self.all_roles(user).contains(&role)
    }

    pub fn may_grant_role(&self, user: Id, role: Id) -> bool {
        let has_option = |id: &Id| self.user_by_id(*id).is_ok_and(|member| member.roles.get(&role) == Some(&true));
        self.is_superuser(user) || (!self.is_superuser(role) && self.all_roles(user).iter().any(has_option))
    }

    fn reachable(&self, user: Id, passes: impl Fn(&User) -> bool) -> BTreeSet<Id> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![user]);
        while let Some(id) = pending.pop() {
            if let Ok(member) = self.user_by_id(id)
                && found.insert(id)
                && passes(member)
            {
                pending.extend(member.roles.keys());
            }
        }
        found
    }
}
