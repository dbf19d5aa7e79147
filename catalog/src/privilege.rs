//! Who owns an object and who may do what with it. The serde form is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use fedgate_api::{Error, Result, quote_if_needed};
use serde::{Deserialize, Serialize};

use crate::objects::Object;
use crate::{Id, Snapshot};

/// In the order in which PostgreSQL lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    Insert,
    Select,
    Update,
    Delete,
    Truncate,
    Usage,
    Create,
    Connect,
    Passthru,
}

/// What the catalog keeps of an object beside its definition. CREATE OR REPLACE leaves it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Properties {
    /// Users and user mappings have none.
    pub owner: Option<Id>,
    /// The privileges that the owner has given up.
    pub withheld: BTreeSet<Privilege>,
    pub grants: Vec<Grant>,
    /// By column, and under the empty name the object's own. An empty one hides the source's.
    pub comments: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// `None` is PUBLIC.
    pub grantee: Option<Id>,
    pub grantor: Id,
    pub privilege: Privilege,
    /// `None` for the whole object.
    pub column: Option<String>,
    pub grantable: bool,
}

/// The part of an object for which a privilege is needed.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Whole,
    Column(&'a str),
    AnyColumn,
}

impl Privilege {
    pub const ON_RELATIONS: &[Self] = &[Self::Insert, Self::Select, Self::Update, Self::Delete, Self::Truncate];
    pub const ON_COLUMNS: &[Self] = &[Self::Insert, Self::Select, Self::Update];
    /// Each with its keyword, and its letter in an `aclitem`.
    const SPELLINGS: [(Self, &str, char); 9] = [
        (Self::Insert, "INSERT", 'a'),
        (Self::Select, "SELECT", 'r'),
        (Self::Update, "UPDATE", 'w'),
        (Self::Delete, "DELETE", 'd'),
        (Self::Truncate, "TRUNCATE", 'D'),
        (Self::Usage, "USAGE", 'U'),
        (Self::Create, "CREATE", 'C'),
        (Self::Connect, "CONNECT", 'c'),
        (Self::Passthru, "PASSTHRU", 'P'),
    ];

    pub fn keyword(self) -> &'static str {
        Self::SPELLINGS[self as usize].1
    }

    pub fn letter(self) -> char {
        Self::SPELLINGS[self as usize].2
    }

    pub fn from_keyword(keyword: &str) -> Option<Self> {
        Self::SPELLINGS.iter().find(|spelling| spelling.1.eq_ignore_ascii_case(keyword)).map(|spelling| spelling.0)
    }

    pub fn from_letter(letter: char) -> Option<Self> {
        Self::SPELLINGS.iter().find(|spelling| spelling.2 == letter).map(|spelling| spelling.0)
    }
}

impl Grant {
    pub(crate) fn gives(&self, privilege: Privilege, part: Part) -> bool {
        self.privilege == privilege
            && match (&self.column, part) {
                (None, _) | (_, Part::AnyColumn) => true,
                (Some(own), Part::Column(name)) => own == name,
                (Some(_), Part::Whole) => false,
            }
    }

    pub(crate) fn part(&self) -> Part<'_> {
        self.column.as_deref().map_or(Part::Whole, Part::Column)
    }
}

impl Snapshot {
    /// Those that the object takes.
    pub fn privileges_on(&self, object: Id) -> &'static [Privilege] {
        match self.objects.get(&object) {
            Some(Object::Nickname(_) | Object::View(_)) => Privilege::ON_RELATIONS,
            Some(Object::Schema(_)) => &[Privilege::Usage, Privilege::Create],
            Some(Object::Server(_)) => &[Privilege::Usage, Privilege::Passthru],
            Some(Object::Database) => &[Privilege::Create, Privilege::Connect],
            Some(
                Object::User(_) | Object::Plugin(_) | Object::Mapping(_) | Object::Queue(_) | Object::Subscription(_),
            )
            | None => &[],
        }
    }

    pub fn owns(&self, user: Id, object: Id) -> bool {
        self.is_superuser(user) || self.properties(object).owner.is_some_and(|owner| self.acts_as(user, owner))
    }

    /// A `user` of `None` is PUBLIC.
    pub fn holds(&self, user: Option<Id>, privilege: Privilege, object: Id, part: Part) -> bool {
        if user.is_some_and(|user| self.is_superuser(user)) {
            return true;
        }
        let (properties, roles) = (self.properties(object), user.map(|user| self.inherited_roles(user)));
        let is_own = |role: Id| roles.as_ref().is_some_and(|roles| roles.contains(&role));
        (properties.owner.is_some_and(is_own) && !properties.withheld.contains(&privilege))
            || properties.grants.iter().any(|grant| grant.gives(privilege, part) && grant.grantee.is_none_or(is_own))
    }

    /// The role in whose name the user would grant it, if it can.
    pub fn grantor(&self, user: Id, privilege: Privilege, object: Id, part: Part) -> Option<Id> {
        if self.owns(user, object) {
            self.properties(object).owner
        } else {
            self.option_holder(user, privilege, object, part)
        }
    }

    /// The user, or else one of its roles, that has been granted it WITH GRANT OPTION.
    pub(crate) fn option_holder(&self, user: Id, privilege: Privilege, object: Id, part: Part) -> Option<Id> {
        let (properties, roles) = (self.properties(object), self.inherited_roles(user));
        let options = properties.grants.iter().filter(|grant| grant.grantable && grant.gives(privilege, part));
        options.filter_map(|grant| grant.grantee).filter(|role| roles.contains(role)).max_by_key(|role| *role == user)
    }

    /// Fails with the GRANT that is missing.
    pub fn require(&self, user: Id, privilege: Privilege, object: Id, part: Part) -> Result<()> {
        if self.holds(Some(user), privilege, object, part) {
            return Ok(());
        }
        let column = match part {
            Part::Column(name) if self.holds(Some(user), privilege, object, Part::AnyColumn) => {
                format!(" ({})", quote_if_needed(name))
            }
            _ => String::new(),
        };
        let (keyword, name) = (privilege.keyword(), quote_if_needed(&self.user_by_id(user)?.name));
        Err(Error::denied(format_args!("for {}", self.title(object)?))
            .with_hint(format!("It takes GRANT {keyword}{column} ON {} TO {name}.", self.reference(object)?)))
    }
}
