//! Dropping objects, and what depends on them.

use std::collections::BTreeSet;

use fedgate_api::{Error, Result, SqlState};

use super::{Draft, Name, user};
use crate::objects::Object;
use crate::snapshot::Key;
use crate::{ADMIN, Id};

/// How many dependent objects a message lists.
const LISTED: usize = 10;

impl Draft {
    pub(super) fn drop_named(&mut self, names: &[Name], if_exists: bool, cascade: bool) -> Result<()> {
        let (mut ids, mut users) = (BTreeSet::new(), BTreeSet::new());
        for name in names {
            let object = match self.existing(name) {
                Ok(object) => object,
                Err(error) if !if_exists || !is_absence(&error) => return Err(error),
                Err(missing) => {
                    self.notice(format!("{}, skipping", missing.message));
                    continue;
                }
            };
            let (id, key) = object.identity();
            // A schema's owner may drop what others have put in it.
            if !matches!(key, Key::Relation(schema, _) if self.snapshot.owns(self.author, schema)) {
                self.require_owner(id)?;
            }
            match object {
                Object::User(user) if user.name == ADMIN => return Err(user::stays()),
                Object::User(_) if id == self.author => {
                    return Err(Error::new(SqlState::OBJECT_IN_USE, "current user cannot be dropped"));
                }
                Object::User(_) => drop(users.insert(id)),
                _ => {}
            }
            ids.insert(id);
        }
        if !users.is_empty() {
            self.release_users(&users, cascade)?;
        }
        self.drop_objects(ids, cascade)
    }

    /// Their objects, their privileges and their user mappings.
    pub(super) fn drop_owned(&mut self, users: &BTreeSet<Id>, cascade: bool) -> Result<()> {
        let is_theirs = |user: Option<Id>| user.is_some_and(|user| users.contains(&user));
        let mappings = self.snapshot.mappings().filter(|mapping| is_theirs(mapping.user)).map(|mapping| mapping.id);
        let ids: BTreeSet<_> = self.owned_by(users).into_iter().chain(mappings).collect();
        if users.contains(&self.snapshot.user(ADMIN)?.id) || ids.contains(&crate::DATABASE_ID) {
            return Err(Error::new(
                SqlState::DEPENDENT_OBJECTS,
                "cannot drop the objects of admin or of the database's owner",
            )
            .with_hint("Drop them by name."));
        }
        ids.iter().filter(|id| self.snapshot.server_by_id(**id).is_ok()).try_for_each(|id| self.require_owner(*id))?;
        self.drop_objects(ids, cascade)?;
        for id in self.granted_to(users) {
            self.properties(id).grants.retain(|grant| !is_theirs(grant.grantee));
            self.drop_unfounded_grants(id, true)?;
        }
        Ok(())
    }

    fn release_users(&mut self, users: &BTreeSet<Id>, cascade: bool) -> Result<()> {
        if cascade {
            self.drop_owned(users, true)?;
        }
        let titled = |what: &'static str, ids: Vec<Id>| ids.into_iter().map(move |id| (what, id));
        let ties = titled("", self.owned_by(users)).chain(titled("privileges for ", self.granted_to(users)));
        let ties = ties.map(|(what, id)| Ok(format!("{what}{}", self.snapshot.title(id)?)));
        let ties: Vec<_> = ties.collect::<Result<_>>()?;
        if !ties.is_empty() {
            return Err(self.needed(users, ties).with_hint("Use REASSIGN OWNED and DROP OWNED first, or add CASCADE."));
        }
        let members = self.snapshot.users().filter(|member| member.roles.keys().any(|role| users.contains(role)));
        for mut member in members.cloned().collect::<Vec<_>>() {
            std::sync::Arc::make_mut(&mut member).roles.retain(|role, _| !users.contains(role));
            self.put(Object::User(member))?;
        }
        Ok(())
    }

    fn drop_objects(&mut self, ids: BTreeSet<Id>, cascade: bool) -> Result<()> {
        let (mut doomed, mut dependents) = (ids.clone(), Vec::new());
        // An object is mostly younger than those it depends on, so a second pass seldom finds more.
        loop {
            let known = dependents.len();
            for (id, object) in &self.snapshot.objects {
                if object.depends_on(&doomed) && doomed.insert(*id) {
                    dependents.push(self.snapshot.title(*id)?);
                }
            }
            if dependents.len() == known {
                break;
            }
        }
        let replicates =
            |id: &&Id| matches!(self.snapshot.objects.get(*id), Some(Object::Queue(_) | Object::Subscription(_)));
        doomed.iter().filter(replicates).try_for_each(|id| self.require_owner(*id))?;
        let regroups = doomed.iter().any(|id| replicates(&id));
        match (dependents.is_empty(), cascade) {
            (true, _) => {}
            (false, true) => self.notice(format!("drop cascades to {}", listed(dependents))),
            (false, false) => {
                let error = self.needed(&ids, dependents);
                return Err(error.with_hint("Add CASCADE to drop them too. No remote table is dropped."));
            }
        }
        for id in doomed {
            self.snapshot.remove(id);
            self.touched.insert(id);
        }
        if regroups { self.regroup(None).and_then(|()| self.refuse_rings()) } else { Ok(()) }
    }

    fn needed(&self, ids: &BTreeSet<Id>, dependents: Vec<String>) -> Error {
        let message = match ids.first().filter(|_| ids.len() == 1).and_then(|id| self.snapshot.title(*id).ok()) {
            Some(only) => format!("cannot drop {only} because other objects depend on it"),
            None => "cannot drop these objects because others depend on them".to_owned(),
        };
        Error::new(SqlState::DEPENDENT_OBJECTS, message).with_detail(format!("They are: {}.", listed(dependents)))
    }

    fn granted_to(&self, users: &BTreeSet<Id>) -> Vec<Id> {
        let is_theirs = |grant: &crate::Grant| grant.grantee.is_some_and(|user| users.contains(&user));
        self.snapshot.properties.iter().filter(|(_, own)| own.grants.iter().any(is_theirs)).map(|(id, _)| *id).collect()
    }
}

fn is_absence(error: &Error) -> bool {
    !matches!(error.state, SqlState::WRONG_OBJECT_TYPE | SqlState::INSUFFICIENT_PRIVILEGE)
}

fn listed(mut titles: Vec<String>) -> String {
    let more = titles.len().saturating_sub(LISTED);
    titles.truncate(LISTED);
    titles.extend((more > 0).then(|| format!("{more} more")));
    titles.join(", ")
}
