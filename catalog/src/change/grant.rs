//! GRANT, REVOKE, and changes of owner.

use std::collections::BTreeSet;

use fedgate_api::{Error, Result, SqlState};

use super::{Change, Draft, Name, container};
use crate::{ADMIN, Grant, Id, Part, Privilege};

/// GRANT or REVOKE of privileges.
#[derive(Clone)]
pub struct Granting {
    /// Each for some columns or else the whole. A privilege of `None` is ALL.
    pub privileges: Vec<(Option<Privilege>, Vec<String>)>,
    pub objects: Vec<Name>,
    /// `None` is PUBLIC.
    pub grantees: Vec<Option<String>>,
    pub grantor: Option<String>,
    /// WITH GRANT OPTION, or for a revocation only that option.
    pub option: bool,
    pub revocation: Option<Revocation>,
}

/// What becomes of the grants that were made on the strength of those that are revoked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revocation {
    Restrict,
    Cascade,
}

impl Granting {
    pub(super) fn to_public(privilege: Privilege, object: Name) -> Change {
        let (privileges, objects, grantees) = (vec![(Some(privilege), Vec::new())], vec![object], vec![None]);
        Change::Grant(Self { privileges, objects, grantees, grantor: None, option: false, revocation: None })
    }
}

impl Draft {
    pub(super) fn grant(&mut self, granting: &Granting) -> Result<()> {
        let id = |name: &Option<String>| name.as_ref().map(|name| Ok(self.snapshot.user(name)?.id)).transpose();
        let (grantees, named) = (granting.grantees.iter().map(id).collect::<Result<Vec<_>>>()?, id(&granting.grantor)?);
        if granting.option && granting.revocation.is_none() && grantees.contains(&None) {
            return Err(Error::new(SqlState::INVALID_GRANT, "grant options can only be granted to roles"));
        }
        if named.is_some_and(|named| named != self.author) {
            self.require_superuser("to grant in the name of another role")?;
        }
        for name in &granting.objects {
            let (object, mut refused) = (self.existing(name)?.identity().0, false);
            for (privilege, column) in self.spelled_out(&granting.privileges, object)? {
                let part = column.map_or(Part::Whole, Part::Column);
                let holder = named.and_then(|named| self.snapshot.option_holder(named, privilege, object, part));
                let Some(grantor) =
                    holder.or_else(|| self.snapshot.grantor(named.unwrap_or(self.author), privilege, object, part))
                else {
                    refused = true;
                    continue;
                };
                for grantee in grantees.iter().copied() {
                    let column = column.map(str::to_owned);
                    let grant = Grant { grantee, grantor, privilege, column, grantable: granting.option };
                    if granting.revocation.is_some() {
                        self.take_back(object, &grant)
                    } else {
                        self.give(object, grant)
                    }
                }
            }
            if refused {
                self.refuse_grant(object, granting.revocation.is_some())?;
            }
            self.drop_unfounded_grants(object, granting.revocation == Some(Revocation::Cascade))?;
        }
        Ok(())
    }

    /// One privilege and at most one column at a time.
    fn spelled_out<'a>(
        &self,
        privileges: &'a [(Option<Privilege>, Vec<String>)],
        object: Id,
    ) -> Result<Vec<(Privilege, Option<&'a str>)>> {
        let mut each = Vec::new();
        for (privilege, columns) in privileges {
            columns.iter().try_for_each(|column| self.require_column(object, column))?;
            let valid = if columns.is_empty() { self.snapshot.privileges_on(object) } else { Privilege::ON_COLUMNS };
            if let Some(other) = privilege.filter(|privilege| !valid.contains(privilege)) {
                let what = if columns.is_empty() { self.snapshot.title(object)? } else { "a column".to_owned() };
                let valid: Vec<_> = valid.iter().map(|privilege| privilege.keyword()).collect();
                return Err(Error::new(
                    SqlState::INVALID_GRANT,
                    format!("invalid privilege {} for {what}", other.keyword()),
                )
                .with_hint(format!("Valid privileges: {}.", valid.join(", "))));
            }
            for own in valid.iter().filter(|own| privilege.is_none_or(|named| named == **own)) {
                each.extend(columns.is_empty().then_some((*own, None)));
                each.extend(columns.iter().map(|column| (*own, Some(column.as_str()))));
            }
        }
        Ok(each)
    }

    /// As in PostgreSQL, it is only a warning for an author who holds some privilege on the object.
    fn refuse_grant(&mut self, object: Id, revokes: bool) -> Result<()> {
        let (title, catalog) = (self.snapshot.title(object)?, &self.snapshot);
        let holds = |privilege: &Privilege| catalog.holds(Some(self.author), *privilege, object, Part::AnyColumn);
        let hint = "It takes the owner, or a role that has the privilege WITH GRANT OPTION.";
        if !catalog.privileges_on(object).iter().any(holds) {
            return Err(Error::denied(format_args!("for {title}")).with_hint(hint));
        }
        let (state, done) =
            if revokes { (SqlState::NOT_REVOKED, "revoked") } else { (SqlState::NOT_GRANTED, "granted") };
        self.notices.push(Error::new(state, format!("not all privileges were {done} for {title}")).with_hint(hint));
        Ok(())
    }

    fn give(&mut self, object: Id, new: Grant) {
        let properties = self.properties(object);
        let is_same = |grant: &&mut Grant| **grant == Grant { grantable: grant.grantable, ..new.clone() };
        match properties.grants.iter_mut().find(is_same) {
            Some(known) => known.grantable |= new.grantable,
            None if is_owners_own(&new, properties.owner) => drop(properties.withheld.remove(&new.privilege)),
            None => properties.grants.push(new),
        }
    }

    /// With `grantable`, only the option. What is revoked for the whole is revoked for each column too.
    fn take_back(&mut self, object: Id, old: &Grant) {
        let properties = self.properties(object);
        if is_owners_own(old, properties.owner) && !old.grantable {
            properties.withheld.insert(old.privilege);
        }
        properties.grants.retain_mut(|grant| {
            let is_meant = (grant.grantee, grant.grantor) == (old.grantee, old.grantor)
                && old.gives(grant.privilege, grant.part());
            grant.grantable &= !is_meant;
            !is_meant || old.grantable
        });
    }

    /// Every grant must go back to the owner through grants that have the option.
    pub(super) fn drop_unfounded_grants(&mut self, object: Id, cascade: bool) -> Result<()> {
        let properties = self.properties(object);
        let (mut founded, mut rest): (Vec<_>, Vec<_>) =
            properties.grants.drain(..).partition(|grant| Some(grant.grantor) == properties.owner);
        let mut next = 0;
        while let Some(basis) = founded.get(next).filter(|_| !rest.is_empty()).cloned() {
            let rests_on = |grant: &mut Grant| {
                basis.grantable && basis.grantee == Some(grant.grantor) && basis.gives(grant.privilege, grant.part())
            };
            founded.extend(rest.extract_if(.., rests_on));
            next += 1;
        }
        properties.grants = founded;
        if rest.is_empty() || cascade {
            return Ok(());
        }
        Err(Error::new(SqlState::DEPENDENT_OBJECTS, "dependent privileges exist")
            .with_hint("Add CASCADE to revoke them too."))
    }

    pub(super) fn set_owner(&mut self, name: &Name, owner: &str) -> Result<()> {
        let ((object, key), new) = (self.owned(name)?.identity(), self.snapshot.user(owner)?.id);
        if !self.snapshot.may_become(self.author, new) {
            return Err(
                Error::denied(format_args!("to give role \"{owner}\" an object")).with_hint("It takes a member of it.")
            );
        }
        if !self.snapshot.is_superuser(self.author) {
            let holder = if let Name::Schema(_) = name { self.author } else { new };
            container(&key).map_or(Ok(()), |id| self.snapshot.require(holder, Privilege::Create, id, Part::Whole))?;
        }
        self.hand_over(object, new);
        Ok(())
    }

    pub(super) fn reassign(&mut self, users: &[String], to: &str) -> Result<()> {
        let (users, new) = (self.represented(users)?, self.represented(&[to.to_owned()])?);
        if users.contains(&self.snapshot.user(ADMIN)?.id) {
            self.require_superuser("to reassign the objects of admin")?;
        }
        for (object, new) in self.owned_by(&users).into_iter().flat_map(|id| new.iter().map(move |new| (id, *new))) {
            self.hand_over(object, new);
        }
        Ok(())
    }

    pub(super) fn owned_by(&self, users: &BTreeSet<Id>) -> Vec<Id> {
        let all = self.snapshot.properties.iter();
        all.filter(|(_, own)| own.owner.is_some_and(|owner| users.contains(&owner))).map(|(id, _)| *id).collect()
    }

    /// The new owner takes the old one's place in every grant.
    fn hand_over(&mut self, object: Id, new: Id) {
        let properties = self.properties(object);
        let old = properties.owner.replace(new);
        let successor = |role: Id| if Some(role) == old { new } else { role };
        for grant in std::mem::take(&mut properties.grants) {
            self.give(
                object,
                Grant { grantee: grant.grantee.map(successor), grantor: successor(grant.grantor), ..grant },
            );
        }
    }
}

fn is_owners_own(grant: &Grant, owner: Option<Id>) -> bool {
    (grant.grantee, Some(grant.grantor)) == (owner, owner) && grant.column.is_none()
}
