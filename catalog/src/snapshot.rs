//! The catalog at one moment. Clones share structure, so taking one, or changing one object, costs little at any size.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use fedgate_api::{Error, Result, SqlState};
use imbl::OrdMap;

use crate::View;
use crate::objects::{Id, Mapping, Nickname, Object, Schema, Server, User};

/// PostgreSQL's first OID for users' objects, so that an [`Id`] can serve as one.
const FIRST_ID: Id = 16_384;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    User(String),
    Server(String),
    Mapping(Id, Option<Id>),
    Schema(String),
    /// A nickname or a view, in a schema.
    Relation(Id, String),
}

impl Object {
    pub(crate) fn identity(&self) -> (Id, Key) {
        match self {
            Self::User(user) => (user.id, Key::User(user.name.clone())),
            Self::Server(server) => (server.id, Key::Server(server.name.clone())),
            Self::Mapping(mapping) => (mapping.id, Key::Mapping(mapping.server, mapping.user)),
            Self::Schema(schema) => (schema.id, Key::Schema(schema.name.clone())),
            Self::Nickname(nickname) => (nickname.id, Key::Relation(nickname.schema, nickname.name.clone())),
            Self::View(view) => (view.id, Key::Relation(view.schema, view.name.clone())),
        }
    }

    pub(crate) fn depends_on(&self, ids: &BTreeSet<Id>) -> bool {
        match self {
            Self::Mapping(mapping) => ids.contains(&mapping.server) || mapping.user.is_some_and(|id| ids.contains(&id)),
            Self::Nickname(nickname) => ids.contains(&nickname.server) || ids.contains(&nickname.schema),
            Self::View(view) => ids.contains(&view.schema) || view.uses().any(|id| ids.contains(&id)),
            Self::User(_) | Self::Server(_) | Self::Schema(_) => false,
        }
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) objects: OrdMap<Id, Object>,
    names: OrdMap<Key, Id>,
    /// Shared by all snapshots, so that an object keeps the id that it got in a draft.
    pub(crate) next_id: Arc<AtomicU32>,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self { objects: OrdMap::new(), names: OrdMap::new(), next_id: Arc::new(FIRST_ID.into()) }
    }
}

impl Snapshot {
    pub fn user(&self, name: &str) -> Result<&Arc<User>> {
        match self.find(&Key::User(name.to_owned())) {
            Some(Object::User(user)) => Ok(user),
            _ => Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("user \"{name}\" does not exist"))),
        }
    }

    pub fn server(&self, name: &str) -> Result<&Arc<Server>> {
        match self.find(&Key::Server(name.to_owned())) {
            Some(Object::Server(server)) => Ok(server),
            _ => Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("server \"{name}\" does not exist"))
                .with_hint("Check the name, or define it with CREATE SERVER.")),
        }
    }

    pub fn server_by_id(&self, id: Id) -> Result<&Arc<Server>> {
        match self.objects.get(&id) {
            Some(Object::Server(server)) => Ok(server),
            _ => Err(dropped("server")),
        }
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        let ids = self.names.range(Key::Server(String::new())..Key::Mapping(0, None));
        ids.filter_map(|(_, id)| self.server_by_id(*id).ok())
    }

    /// The user's own mapping for the server, or else the one for PUBLIC.
    pub fn mapping_for(&self, server: Id, user: Id) -> Option<&Arc<Mapping>> {
        match self.find(&Key::Mapping(server, Some(user))).or_else(|| self.find(&Key::Mapping(server, None))) {
            Some(Object::Mapping(mapping)) => Some(mapping),
            _ => None,
        }
    }

    pub fn mapping_by_id(&self, id: Id) -> Option<&Arc<Mapping>> {
        match self.objects.get(&id) {
            Some(Object::Mapping(mapping)) => Some(mapping),
            _ => None,
        }
    }

    pub fn schema(&self, name: &str) -> Result<&Arc<Schema>> {
        match self.find(&Key::Schema(name.to_owned())) {
            Some(Object::Schema(schema)) => Ok(schema),
            _ => Err(Error::new(SqlState::UNDEFINED_SCHEMA, format!("schema \"{name}\" does not exist"))
                .with_hint("Check the name, or make it with CREATE SCHEMA.")),
        }
    }

    pub fn schema_name(&self, id: Id) -> Option<&str> {
        match self.objects.get(&id) {
            Some(Object::Schema(schema)) => Some(&schema.name),
            _ => None,
        }
    }

    pub fn nickname(&self, schema: &str, name: &str) -> Option<&Arc<Nickname>> {
        match self.relation(schema, name) {
            Some(Object::Nickname(nickname)) => Some(nickname),
            _ => None,
        }
    }

    pub fn nickname_by_id(&self, id: Id) -> Result<&Arc<Nickname>> {
        match self.objects.get(&id) {
            Some(Object::Nickname(nickname)) => Ok(nickname),
            _ => Err(dropped("nickname")),
        }
    }

    pub fn view(&self, schema: &str, name: &str) -> Option<&Arc<View>> {
        match self.relation(schema, name) {
            Some(Object::View(view)) => Some(view),
            _ => None,
        }
    }

    pub fn view_by_id(&self, id: Id) -> Result<&Arc<View>> {
        match self.objects.get(&id) {
            Some(Object::View(view)) => Ok(view),
            _ => Err(dropped("view")),
        }
    }

    fn relation(&self, schema: &str, name: &str) -> Option<&Object> {
        let (schema, _) = self.find(&Key::Schema(schema.to_owned()))?.identity();
        self.find(&Key::Relation(schema, name.to_owned()))
    }

    pub(crate) fn find(&self, key: &Key) -> Option<&Object> {
        self.objects.get(self.names.get(key)?)
    }

    /// Adds the object, or replaces the one with its id. Its name must be free.
    pub(crate) fn put(&mut self, object: Object) {
        let (id, key) = object.identity();
        self.remove(id);
        self.names.insert(key, id);
        self.objects.insert(id, object);
    }

    pub(crate) fn remove(&mut self, id: Id) {
        if let Some(object) = self.objects.remove(&id) {
            self.names.remove(&object.identity().1);
        }
    }

    /// How messages speak of an object.
    pub(crate) fn label(&self, key: &Key) -> String {
        let name = |id: &Id| match self.objects.get(id).map(|object| object.identity().1) {
            Some(Key::User(name) | Key::Server(name) | Key::Schema(name)) => name,
            _ => id.to_string(),
        };
        match key {
            Key::User(name) => format!("user \"{name}\""),
            Key::Server(name) => format!("server \"{name}\""),
            Key::Schema(name) => format!("schema \"{name}\""),
            Key::Relation(schema, own_name) => {
                let kind = match self.find(key) {
                    Some(Object::View(_)) => "view",
                    Some(_) => "nickname",
                    None => "relation",
                };
                format!("{kind} \"{}.{own_name}\"", name(schema))
            }
            Key::Mapping(server, user) => {
                let user = user.as_ref().map_or_else(|| "PUBLIC".to_owned(), name);
                format!("user mapping for {user} on server \"{}\"", name(server))
            }
        }
    }
}

fn dropped(kind: &str) -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, format!("the {kind} was dropped while the statement ran"))
}
