//! Changes to users and to the roles that they belong to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fedgate_api::{Error, Result, SqlState};

use super::{Draft, Existing};
use crate::objects::Object;
use crate::{ADMIN, DATABASE_ID, Id, User, UserEdit, Verifier};

/// GRANT or REVOKE of roles.
#[derive(Clone)]
pub struct Membership {
    pub roles: Vec<String>,
    pub members: Vec<String>,
    pub revokes: bool,
    /// WITH ADMIN OPTION, or for a revocation only that option.
    pub option: bool,
}

impl Draft {
    /// It is no [`super::Change`], since it has no author. Nothing else commits during the first start.
    pub(super) fn create_admin(&mut self, verifier: Verifier) -> Result<Id> {
        let id = self.snapshot.next_id.fetch_add(1, Relaxed);
        let admin = User { superuser: true, login: true, verifier: Some(verifier), ..User::new(id, ADMIN.to_owned()) };
        self.properties(DATABASE_ID).owner = Some(id);
        self.put(Object::User(Arc::new(admin))).map(|()| id)
    }

    pub(super) fn create_user(&mut self, id: Id, name: String, edits: Vec<UserEdit>, existing: Existing) -> Result<()> {
        self.require_superuser("to create a role")?;
        let mut user = User::new(id, name);
        edits.into_iter().for_each(|edit| user.edit(edit));
        self.create(id, existing, |_| Object::User(Arc::new(user.clone())))
    }

    pub(super) fn alter_user(&mut self, name: &str, edits: Vec<UserEdit>) -> Result<()> {
        let mut user = User::clone(self.snapshot.user(name)?);
        let is_personal =
            |edit: &UserEdit| matches!(edit, UserEdit::Password(_) | UserEdit::Setting(..) | UserEdit::ResetSettings);
        if user.id != self.author || !edits.iter().all(is_personal) {
            self.require_superuser("to change more than one's own password and settings")?;
        }
        edits.into_iter().for_each(|edit| user.edit(edit));
        if name == ADMIN && !user.superuser { Err(stays()) } else { self.put(Object::User(Arc::new(user))) }
    }

    pub(super) fn change_membership(&mut self, change: &Membership) -> Result<()> {
        for (name, member) in
            change.roles.iter().flat_map(|role| change.members.iter().map(move |member| (role, member)))
        {
            let (role, mut member) = (self.snapshot.user(name)?.id, User::clone(self.snapshot.user(member)?));
            if !self.snapshot.may_grant_role(self.author, role) {
                return Err(Error::denied(format_args!("to grant or revoke role \"{name}\""))
                    .with_hint("It takes a superuser, or a member WITH ADMIN OPTION."));
            }
            match (change.revokes, member.roles.get_mut(&role)) {
                (true, None) => {
                    let message = format!("role \"{}\" is not a member of role \"{name}\"", member.name);
                    self.notices.push(Error::new(SqlState::NOT_REVOKED, message));
                }
                (true, Some(option)) if change.option => *option = false,
                (true, Some(_)) => drop(member.roles.remove(&role)),
                (false, Some(option)) => *option |= change.option,
                (false, None) if self.snapshot.all_roles(role).contains(&member.id) => {
                    let message = format!("role \"{name}\" is a member of role \"{}\"", member.name);
                    return Err(Error::new(SqlState::INVALID_GRANT, message));
                }
                (false, None) => drop(member.roles.insert(role, change.option)),
            }
            self.put(Object::User(Arc::new(member)))?;
        }
        Ok(())
    }

    /// The ids of roles all of whose rights the author has.
    pub(super) fn represented(&self, names: &[String]) -> Result<BTreeSet<Id>> {
        let id = |name: &String| match self.snapshot.user(name)?.id {
            id if self.snapshot.acts_as(self.author, id) => Ok(id),
            _ => Err(Error::denied(format_args!("to act for role \"{name}\"")).with_hint("It takes a member of it.")),
        };
        names.iter().map(id).collect()
    }
}

pub(super) fn stays() -> Error {
    Error::new(SqlState::OBJECT_IN_USE, format!("{ADMIN} stays a superuser of that name"))
        .with_hint(format!("To keep it from being used: ALTER USER {ADMIN} NOLOGIN."))
}
