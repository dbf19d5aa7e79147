//! The catalog at one moment. Clones share structure, so taking one, or changing one object, costs little at any size.

use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState};
use imbl::OrdMap;

use crate::objects::{Id, Mapping, Nickname, Object, Schema, Server, User};

/// PostgreSQL's first OID for users' objects, so that an [`Id`] can serve as one.
const FIRST_ID: Id = 16_384;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    User(String),
    Server(String),
    Mapping(Id, Option<Id>),
    Schema(String),
    Nickname(Id, String),
}

impl Object {
    pub(crate) fn identity(&self) -> (Id, Key) {
        match self {
            Self::User(user) => (user.id, Key::User(user.name.clone())),
            Self::Server(server) => (server.id, Key::Server(server.name.clone())),
            Self::Mapping(mapping) => (mapping.id, Key::Mapping(mapping.server, mapping.user)),
            Self::Schema(schema) => (schema.id, Key::Schema(schema.name.clone())),
            Self::Nickname(nickname) => (nickname.id, Key::Nickname(nickname.schema, nickname.name.clone())),
        }
    }

    pub(crate) fn depends_on(&self, id: Id) -> bool {
        match self {
            Self::Mapping(mapping) => mapping.server == id || mapping.user == Some(id),
            Self::Nickname(nickname) => nickname.server == id || nickname.schema == id,
            Self::User(_) | Self::Server(_) | Self::Schema(_) => false,
        }
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) objects: OrdMap<Id, Object>,
    names: OrdMap<Key, Id>,
    pub(crate) next_id: Id,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self { objects: OrdMap::new(), names: OrdMap::new(), next_id: FIRST_ID }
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
            _ => Err(Error::new(SqlState::SERIALIZATION_FAILURE, "the server was dropped while the statement ran")),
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
        let (schema, _) = self.find(&Key::Schema(schema.to_owned()))?.identity();
        match self.find(&Key::Nickname(schema, name.to_owned())) {
            Some(Object::Nickname(nickname)) => Some(nickname),
            _ => None,
        }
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
            Key::Nickname(schema, nickname) => format!("nickname \"{}.{nickname}\"", name(schema)),
            Key::Mapping(server, user) => {
                let user = user.as_ref().map_or_else(|| "PUBLIC".to_owned(), name);
                format!("user mapping for {user} on server \"{}\"", name(server))
            }
        }
    }
}
