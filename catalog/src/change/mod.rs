//! Changes to the catalog, and the rules that they must keep: unique names, valid options, no dangling references, and
//! nothing that their author has no right to.

mod drop;
mod grant;
mod options;
mod peers;
mod replication;
mod user;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fedgate_api::types::Type;
use fedgate_api::{Error, OptionSpec, Result, SqlState, Table};

pub use grant::{Granting, Revocation};
pub use options::OptionEdit;
pub use replication::ReplicationChange;
pub use user::Membership;

use crate::objects::{Id, Nickname, Object, Plugin, Schema, Server};
use crate::snapshot::Key;
use crate::{ADMIN, DATABASE, DATABASE_ID, Part, Privilege, Properties, Snapshot, UserEdit, Verifier, View};

#[derive(Clone)]
pub enum Name {
    Database(String),
    User(String),
    Plugin(String),
    Server(String),
    /// A `user` of `None` is PUBLIC.
    Mapping {
        server: String,
        user: Option<String>,
    },
    Schema(String),
    Queue(String),
    Subscription(String),
    /// With whether it is a view or a nickname, if that is said.
    Relation {
        schema: String,
        name: String,
        is_view: Option<bool>,
    },
}

/// What a CREATE does when the name is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Fail,
    Keep,
    Replace,
}

/// A change holds all that it needs from outside, such as a source's description of a table, so it can be applied
/// twice.
#[derive(Clone)]
pub enum Change {
    CreateUser { name: String, edits: Vec<UserEdit>, existing: Existing },
    CreatePlugin { plugin: Plugin, existing: Existing },
    CreateServer { server: Server, options: Vec<OptionEdit>, specs: Vec<OptionSpec>, existing: Existing },
    CreateMapping { server: String, user: Option<String>, options: Vec<OptionEdit>, existing: Existing },
    CreateSchema { name: String, owner: Option<String>, existing: Existing },
    CreateNickname { nickname: Nickname, existing: Existing },
    CreateView { view: View, existing: Existing },
    AlterUser { name: String, edits: Vec<UserEdit> },
    AlterServer { name: String, options: Vec<OptionEdit>, specs: Vec<OptionSpec> },
    AlterMapping { server: String, user: Option<String>, options: Vec<OptionEdit> },
    RefreshNickname { nickname: Name, table: Table },
    RetypeColumn { nickname: Name, column: String, ty: Type },
    Rename { object: Name, to: String },
    Move { relation: Name, schema: String },
    SetOwner { object: Name, owner: String },
    Comment { object: Name, column: Option<String>, text: String },
    Grant(Granting),
    Replication(ReplicationChange),
    Membership(Membership),
    Reassign { users: Vec<String>, to: String },
    DropOwned { users: Vec<String>, cascade: bool },
    Drop { objects: Vec<Name>, if_exists: bool, cascade: bool },
}

/// The catalog as one transaction sees it.
#[derive(Clone)]
pub struct Draft {
    snapshot: Snapshot,
    /// Each with its author, and the id for the object that it creates, if any.
    changes: imbl::Vector<(Change, Id, Id)>,
    touched: imbl::OrdSet<Id>,
    /// That of the change under way.
    author: Id,
    notices: Vec<Error>,
}

impl Draft {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, changes: Default::default(), touched: Default::default(), author: 0, notices: Vec::new() }
    }

    /// Makes what an empty catalog lacks: the first superuser and the schema `public`.
    pub fn first(snapshot: Snapshot, verifier: Verifier) -> Result<Self> {
        let mut draft = Self::new(snapshot);
        let admin = draft.create_admin(verifier)?;
        draft
            .apply(Change::CreateSchema { name: "public".to_owned(), owner: None, existing: Existing::Fail }, admin)?;
        draft.apply(Granting::to_public(Privilege::Usage, Name::Schema("public".to_owned())), admin)?;
        draft.apply(Granting::to_public(Privilege::Connect, Name::Database(DATABASE.to_owned())), admin)?;
        Ok(draft)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Returns the notices for the author. After an error the draft is of no more use.
    pub fn apply(&mut self, change: Change, author: Id) -> Result<Vec<Error>> {
        let id = self.snapshot.next_id.fetch_add(1, Relaxed);
        self.author = author;
        self.perform(change.clone(), id)?;
        self.changes.push_back((change, author, id));
        Ok(std::mem::take(&mut self.notices))
    }

    /// Puts the changes on top of what others have committed since. That checks their authors' rights anew.
    pub fn rebase(&mut self, newest: Snapshot) -> Result<()> {
        if newest.version != self.snapshot.version {
            let mut draft = Self { changes: self.changes.clone(), ..Self::new(newest) };
            for (change, author, id) in &self.changes {
                draft.author = *author;
                draft.perform(change.clone(), *id)?;
            }
            *self = Self { notices: Vec::new(), ..draft };
        }
        Ok(())
    }

    /// The outcome, and the ids that it touches.
    pub(crate) fn finish(self) -> (Snapshot, BTreeSet<Id>) {
        (self.snapshot, self.touched.into_iter().collect())
    }

    fn perform(&mut self, change: Change, id: Id) -> Result<()> {
        match change {
            Change::CreateUser { name, edits, existing } => self.create_user(id, name, edits, existing),
            Change::CreatePlugin { plugin, existing } => {
                self.require_superuser("to create a wrapper")?;
                self.create(id, existing, |id| Object::Plugin(Arc::new(Plugin { id, ..plugin.clone() })))
            }
            Change::CreateServer { mut server, options, specs, existing } => {
                self.require_superuser("to create a server")?;
                self.require_present(server.plugin, &server.name)?;
                server.options = self.server_options(&server.name, server.options, options, &specs)?;
                self.create(id, existing, |id| Object::Server(Arc::new(Server { id, ..server.clone() })))
            }
            Change::CreateMapping { server, user, options, existing } => {
                self.create_mapping(id, &server, user.as_deref(), options, existing)
            }
            Change::CreateSchema { name, owner, existing } => {
                self.require(Privilege::Create, DATABASE_ID)?;
                self.create(id, existing, |id| Object::Schema(Arc::new(Schema { id, name: name.clone() })))?;
                let owner = owner.filter(|_| self.snapshot.objects.contains_key(&id));
                owner.map_or(Ok(()), |owner| self.set_owner(&Name::Schema(name), &owner))
            }
            Change::CreateNickname { nickname, existing } => {
                self.require_present([nickname.schema, nickname.server], &nickname.name)?;
                self.require(Privilege::Create, nickname.schema)?;
                self.require(Privilege::Usage, nickname.server)?;
                self.create(id, existing, |id| Object::Nickname(Arc::new(Nickname { id, ..nickname.clone() })))
            }
            Change::CreateView { view, existing } => {
                self.require_present(view.uses().chain([view.schema]), &view.name)?;
                self.require(Privilege::Create, view.schema)?;
                self.create(id, existing, |id| Object::View(Arc::new(View { id, ..view.clone() })))
            }
            Change::AlterUser { name, edits } => self.alter_user(&name, edits),
            Change::AlterServer { name, options, specs } => {
                self.require_superuser("to alter a server")?;
                let mut server = Server::clone(self.snapshot.server(&name)?);
                server.options = self.server_options(&name, server.options, options, &specs)?;
                self.put(Object::Server(Arc::new(server)))
            }
            Change::AlterMapping { server, user, options } => self.alter_mapping(server, user, options),
            Change::RefreshNickname { nickname, table } => self.alter_nickname(&nickname, |nickname| {
                if nickname.table.name != table.name {
                    return Err(Error::new(SqlState::SERIALIZATION_FAILURE, "the nickname was replaced meanwhile"));
                }
                nickname.set_table(table)
            }),
            Change::RetypeColumn { nickname, column, ty } => self.alter_nickname(&nickname, |nickname| {
                let place = nickname.columns().iter().position(|known| known.name == column);
                let place = place.ok_or_else(|| missing_column(&column, &format!("nickname \"{}\"", nickname.name)))?;
                nickname.local_types.insert(nickname.table.columns[place].name.clone(), ty);
                nickname.set_table(nickname.table.clone())
            }),
            Change::Rename { object, to } => self.rename(&object, to),
            Change::Move { relation, schema } => {
                let (mut object, schema) = (self.owned(&relation)?, self.snapshot.schema(&schema)?.id);
                self.require(Privilege::Create, schema)?;
                match &mut object {
                    Object::Nickname(nickname) => Arc::make_mut(nickname).schema = schema,
                    Object::View(view) => Arc::make_mut(view).schema = schema,
                    _ => return Err(Error::unsupported("moving this object")),
                }
                self.free(&object.identity().1).and_then(|()| self.put(object))
            }
            Change::SetOwner { object, owner } => self.set_owner(&object, &owner),
            Change::Comment { object, column, text } => {
                let id = self.owned(&object)?.identity().0;
                column.iter().try_for_each(|column| self.require_column(id, column))?;
                self.properties(id).comments.insert(column.unwrap_or_default(), text);
                Ok(())
            }
            Change::Grant(granting) => self.grant(&granting),
            Change::Replication(change) => self.change_replication(change, id),
            Change::Membership(membership) => self.change_membership(&membership),
            Change::Reassign { users, to } => self.reassign(&users, &to),
            Change::DropOwned { users, cascade } => self.drop_owned(&self.represented(&users)?, cascade),
            Change::Drop { objects, if_exists, cascade } => self.drop_named(&objects, if_exists, cascade),
        }
    }

    fn create(&mut self, id: Id, existing: Existing, object: impl Fn(Id) -> Object) -> Result<()> {
        let new = object(id);
        let (_, key) = new.identity();
        match (self.snapshot.find(&key), existing) {
            (Some(old), Existing::Replace) => {
                self.require_owner(old.identity().0)?;
                match (old, &new) {
                    (Object::View(old), Object::View(new)) => new.may_replace(old, &self.snapshot)?,
                    (Object::View(_), _) | (_, Object::View(_)) => return Err(self.other_kind(&key)),
                    _ => {}
                }
                self.put(object(old.identity().0))
            }
            (Some(_), Existing::Keep) => {
                self.notice(format!("{} already exists, skipping", self.snapshot.label(&key)));
                Ok(())
            }
            _ => {
                self.free(&key)?;
                if !matches!(new, Object::User(_) | Object::Plugin(_) | Object::Mapping(_) | Object::Subscription(_)) {
                    self.properties(id).owner = Some(self.author);
                }
                self.put(new)
            }
        }
    }

    fn alter_nickname(&mut self, name: &Name, alter: impl FnOnce(&mut Nickname) -> Result<()>) -> Result<()> {
        let mut object = self.owned(name)?;
        if let Object::Nickname(nickname) = &mut object {
            // A refresh could show columns that the nickname was made without.
            self.require(Privilege::Usage, nickname.server)?;
            alter(Arc::make_mut(nickname))?;
        }
        self.put(object)
    }

    fn rename(&mut self, name: &Name, to: String) -> Result<()> {
        let mut object = self.owned(name)?;
        match &mut object {
            Object::User(user) if user.name == ADMIN => return Err(user::stays()),
            Object::User(user) => Arc::make_mut(user).name = to,
            Object::Server(server) => Arc::make_mut(server).name = to,
            Object::Schema(schema) => Arc::make_mut(schema).name = to,
            Object::Nickname(nickname) => Arc::make_mut(nickname).name = to,
            Object::View(view) => Arc::make_mut(view).name = to,
            Object::Queue(queue) => Arc::make_mut(queue).name = to,
            Object::Subscription(subscription) => Arc::make_mut(subscription).name = to,
            Object::Database | Object::Plugin(_) | Object::Mapping(_) => {
                return Err(Error::unsupported("renaming this object"));
            }
        }
        let (_, key) = object.identity();
        container(&key).map_or(Ok(()), |container| self.require(Privilege::Create, container))?;
        self.free(&key).and_then(|()| self.put(object))
    }

    /// A column that is gone takes its grants and its comment with it, lest a namesake inherit them.
    fn put(&mut self, object: Object) -> Result<()> {
        let (id, _) = object.identity();
        self.touched.insert(id);
        self.snapshot.put(object);
        let known = self.snapshot.properties(id);
        if !known.grants.is_empty() || !known.comments.is_empty() {
            let (columns, properties) = (self.snapshot.column_names(id), self.properties(id));
            properties.grants.retain(|grant| grant.column.as_ref().is_none_or(|name| columns.contains(name)));
            properties.comments.retain(|name, _| name.is_empty() || columns.contains(name));
        }
        Ok(())
    }

    fn properties(&mut self, id: Id) -> &mut Properties {
        self.touched.insert(id);
        Arc::make_mut(self.snapshot.properties.entry(id).or_default())
    }

    fn notice(&mut self, message: String) {
        self.notices.push(Error::new(SqlState::SUCCESS, message));
    }

    fn require(&self, privilege: Privilege, object: Id) -> Result<()> {
        self.snapshot.require(self.author, privilege, object, Part::Whole)
    }

    fn require_superuser(&self, purpose: &str) -> Result<()> {
        self.snapshot.require_superuser(self.author, purpose)
    }

    fn require_owner(&self, object: Id) -> Result<()> {
        match self.snapshot.objects.get(&object) {
            Some(Object::User(_)) => self.require_superuser("to change a role"),
            Some(Object::Plugin(_)) => self.require_superuser("to change a wrapper"),
            Some(Object::Server(_)) => self.require_superuser("to change a server"),
            Some(Object::Queue(_) | Object::Subscription(_)) => {
                self.require_superuser("to change a queue or a subscription")
            }
            Some(Object::Mapping(mapping)) => self.require_mapping_rights(mapping.server, mapping.user),
            _ if self.snapshot.owns(self.author, object) => Ok(()),
            _ => {
                let message = format!("must be owner of {}", self.snapshot.title(object)?);
                Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message).with_hint("Ask its owner or a superuser."))
            }
        }
    }

    fn require_present(&self, ids: impl IntoIterator<Item = Id>, dependent: &str) -> Result<()> {
        if ids.into_iter().all(|id| self.snapshot.objects.contains_key(&id)) {
            return Ok(());
        }
        let message = format!("what \"{dependent}\" depends on was dropped meanwhile");
        Err(Error::new(SqlState::SERIALIZATION_FAILURE, message))
    }

    fn require_column(&self, relation: Id, column: &str) -> Result<()> {
        match self.snapshot.column_names(relation).iter().any(|name| name == column) {
            true => Ok(()),
            false => Err(missing_column(column, &self.snapshot.title(relation)?)),
        }
    }

    /// An object that the author may alter.
    fn owned(&self, name: &Name) -> Result<Object> {
        self.existing(name).and_then(|object| self.require_owner(object.identity().0).map(|()| object))
    }

    fn free(&self, key: &Key) -> Result<()> {
        let state = match key {
            Key::Schema(name)
                if name.starts_with("pg_") || matches!(name.as_str(), "information_schema" | "syscat") =>
            {
                return Err(Error::new(SqlState::RESERVED_NAME, format!("schema name \"{name}\" is reserved"))
                    .with_hint("Choose a name other than syscat, information_schema and those that start with pg_."));
            }
            Key::User(name) if name.starts_with("pg_") || matches!(name.as_str(), "public" | "none") => {
                return Err(Error::new(SqlState::RESERVED_NAME, format!("role name \"{name}\" is reserved"))
                    .with_hint("Choose a name other than public, none and those that start with pg_."));
            }
            // `fedgate.schema.name` is a nickname in the gateway's own database.
            Key::Server(name) if name == DATABASE => {
                return Err(Error::new(SqlState::RESERVED_NAME, format!("server name \"{name}\" is reserved"))
                    .with_hint("Choose another."));
            }
            _ if self.snapshot.find(key).is_none() => return Ok(()),
            Key::Schema(_) => SqlState::DUPLICATE_SCHEMA,
            Key::Relation(..) => SqlState::DUPLICATE_TABLE,
            _ => SqlState::DUPLICATE_OBJECT,
        };
        Err(Error::new(state, format!("{} already exists", self.snapshot.label(key))))
    }

    fn existing(&self, name: &Name) -> Result<Object> {
        let (key, state) = match name {
            Name::Database(name) => return Snapshot::database(name).map(|_| Object::Database),
            Name::User(name) => return self.snapshot.user(name).cloned().map(Object::User),
            Name::Server(name) => return self.snapshot.server(name).cloned().map(Object::Server),
            Name::Schema(name) => return self.snapshot.schema(name).cloned().map(Object::Schema),
            Name::Queue(name) => return self.snapshot.queue(name).cloned().map(Object::Queue),
            Name::Subscription(name) => return self.snapshot.subscription(name).cloned().map(Object::Subscription),
            Name::Plugin(name) => (Key::Plugin(name.clone()), SqlState::UNDEFINED_OBJECT),
            Name::Relation { schema, name, .. } => {
                let schema = self.snapshot.schema(schema)?.id;
                self.require(Privilege::Usage, schema)?;
                (Key::Relation(schema, name.clone()), SqlState::UNDEFINED_TABLE)
            }
            Name::Mapping { server, user } => {
                let (server, user) = self.mapping_ids(server, user.as_deref())?;
                (Key::Mapping(server, user), SqlState::UNDEFINED_OBJECT)
            }
        };
        match (self.snapshot.find(&key), name) {
            (None, _) => Err(Error::new(state, format!("{} does not exist", self.snapshot.label(&key)))),
            (Some(found), Name::Relation { is_view: Some(view), .. }) if matches!(found, Object::View(_)) != *view => {
                Err(self.other_kind(&key))
            }
            (Some(found), _) => Ok(found.clone()),
        }
    }

    /// For a view where a nickname was expected, or the reverse.
    fn other_kind(&self, key: &Key) -> Error {
        let is_view = matches!(self.snapshot.find(key), Some(Object::View(_)));
        let (is, wanted) = if is_view { ("VIEW", "nickname") } else { ("NICKNAME", "view") };
        Error::new(SqlState::WRONG_OBJECT_TYPE, format!("{} is not a {wanted}", self.snapshot.label(key)))
            .with_hint(format!("Use ALTER {is} or DROP {is}."))
    }
}

/// What one needs CREATE on to have such an object.
fn container(key: &Key) -> Option<Id> {
    match key {
        Key::Relation(schema, _) => Some(*schema),
        Key::Schema(_) => Some(DATABASE_ID),
        _ => None,
    }
}

fn missing_column(column: &str, relation: &str) -> Error {
    Error::new(SqlState::UNDEFINED_COLUMN, format!("column \"{column}\" of {relation} does not exist"))
}
