//! The catalog at one moment. Clones share structure, so taking one, or changing one object, costs little at any size.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, LazyLock};

use fedgate_api::{Error, Result, SqlState, quote_if_needed};
use imbl::OrdMap;

use crate::objects::{Id, Mapping, Nickname, Object, Plugin, Schema, Server};
use crate::{Properties, Queue, Subscription, User, View};

/// PostgreSQL's first OID for users' objects, so that an [`Id`] can serve as one.
const FIRST_ID: Id = 16_384;
/// The name of the one database.
pub const DATABASE: &str = "fedgate";
pub const DATABASE_ID: Id = 5;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Database,
    Plugin(String),
    User(String),
    Server(String),
    Mapping(Id, Option<Id>),
    Schema(String),
    /// A nickname or a view, in a schema.
    Relation(Id, String),
    Queue(String),
    Subscription(String),
}

impl Object {
    pub(crate) fn identity(&self) -> (Id, Key) {
        match self {
            Self::Database => (DATABASE_ID, Key::Database),
            Self::User(user) => (user.id, Key::User(user.name.clone())),
            Self::Plugin(plugin) => (plugin.id, Key::Plugin(plugin.name.clone())),
            Self::Server(server) => (server.id, Key::Server(server.name.clone())),
            Self::Mapping(mapping) => (mapping.id, Key::Mapping(mapping.server, mapping.user)),
            Self::Schema(schema) => (schema.id, Key::Schema(schema.name.clone())),
            Self::Nickname(nickname) => (nickname.id, Key::Relation(nickname.schema, nickname.name.clone())),
            Self::View(view) => (view.id, Key::Relation(view.schema, view.name.clone())),
            Self::Queue(queue) => (queue.id, Key::Queue(queue.name.clone())),
            Self::Subscription(own) => (own.id, Key::Subscription(own.name.clone())),
        }
    }

    pub(crate) fn depends_on(&self, ids: &BTreeSet<Id>) -> bool {
        match self {
            Self::Mapping(mapping) => ids.contains(&mapping.server) || mapping.user.is_some_and(|id| ids.contains(&id)),
            Self::Nickname(nickname) => ids.contains(&nickname.server) || ids.contains(&nickname.schema),
            Self::View(view) => ids.contains(&view.schema) || view.uses().any(|id| ids.contains(&id)),
            Self::Server(server) => server.plugin.is_some_and(|id| ids.contains(&id)),
            Self::Queue(queue) => ids.contains(&queue.source) || ids.contains(&queue.target),
            Self::Subscription(subscription) => subscription.uses().any(|id| ids.contains(&id)),
            Self::Database | Self::User(_) | Self::Plugin(_) | Self::Schema(_) => false,
        }
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) objects: OrdMap<Id, Object>,
    pub(crate) properties: OrdMap<Id, Arc<Properties>>,
    names: OrdMap<Key, Id>,
    /// Counts the commits that it has. A draft's changes are not among them.
    pub version: u64,
    /// Shared by all snapshots, so that an object keeps the id that it got in a draft.
    pub(crate) next_id: Arc<AtomicU32>,
}

impl Default for Snapshot {
    fn default() -> Self {
        let (objects, properties, names, version) = Default::default();
        let mut snapshot = Self { objects, properties, names, version, next_id: Arc::new(FIRST_ID.into()) };
        snapshot.put(Object::Database);
        snapshot
    }
}

/// For each kind of object, a method that lists them all, the oldest first.
macro_rules! listings {
    ($($name:ident: $kind:ident,)*) => {
        $(pub fn $name(&self) -> impl Iterator<Item = &Arc<$kind>> {
            self.objects.values().filter_map(|object| if let Object::$kind(own) = object { Some(own) } else { None })
        })*
    };
}

impl Snapshot {
    listings! {
        mappings: Mapping,
        nicknames: Nickname,
        plugins: Plugin,
        views: View,
    }

    pub fn properties(&self, object: Id) -> &Properties {
        static NONE: LazyLock<Properties> = LazyLock::new(Properties::default);
        self.properties.get(&object).map_or(&NONE, |properties| properties)
    }

    /// The id of the database, if it has that name.
    pub fn database(name: &str) -> Result<Id> {
        (name == DATABASE).then_some(DATABASE_ID).ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_DATABASE, format!("database \"{name}\" does not exist"))
                .with_hint(format!("The gateway has one database: {DATABASE}."))
        })
    }

    /// The objects that have an owner.
    pub fn owned(&self) -> impl Iterator<Item = Id> {
        self.properties.iter().filter(|(_, own)| own.owner.is_some()).map(|(id, _)| *id)
    }

    pub fn users(&self) -> impl Iterator<Item = &Arc<User>> {
        let ids = self.names.range(Key::User(String::new())..Key::Server(String::new()));
        ids.filter_map(|(_, id)| self.user_by_id(*id).ok())
    }

    pub fn user_by_id(&self, id: Id) -> Result<&Arc<User>> {
        match self.objects.get(&id) {
            Some(Object::User(user)) => Ok(user),
            _ => Err(Error::new(SqlState::UNDEFINED_OBJECT, "the role has been dropped")),
        }
    }

    pub fn user(&self, name: &str) -> Result<&Arc<User>> {
        match self.find(&Key::User(name.to_owned())) {
            Some(Object::User(user)) => Ok(user),
            _ => Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("role \"{name}\" does not exist"))
                .with_hint("Check the name, or make it with CREATE USER.")),
        }
    }

    pub fn plugin(&self, name: &str) -> Option<&Arc<Plugin>> {
        match self.find(&Key::Plugin(name.to_owned())) {
            Some(Object::Plugin(plugin)) => Some(plugin),
            _ => None,
        }
    }

    pub fn plugin_of(&self, server: &Server) -> Option<&Arc<Plugin>> {
        match self.objects.get(&server.plugin?) {
            Some(Object::Plugin(plugin)) => Some(plugin),
            _ => None,
        }
    }

    /// As CREATE SERVER named it.
    pub fn wrapper_name<'a>(&'a self, server: &'a Server) -> &'a str {
        self.plugin_of(server).map_or(&server.wrapper, |plugin| &plugin.name)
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

    pub fn has_mappings(&self, server: Id) -> bool {
        self.names.range(Key::Mapping(server, None)..=Key::Mapping(server, Some(Id::MAX))).next().is_some()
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

    pub fn schemas(&self) -> impl Iterator<Item = &Arc<Schema>> {
        let names = self.names.range(Key::Schema(String::new())..Key::Relation(0, String::new()));
        names.filter_map(|(key, _)| if let Some(Object::Schema(schema)) = self.find(key) { Some(schema) } else { None })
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

    pub fn queue(&self, name: &str) -> Result<&Arc<Queue>> {
        match self.find(&Key::Queue(name.to_owned())) {
            Some(Object::Queue(queue)) => Ok(queue),
            _ => Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("queue \"{name}\" does not exist"))
                .with_hint("Check the name, or make it with CREATE QUEUE.")),
        }
    }

    pub fn queue_by_id(&self, id: Id) -> Result<&Arc<Queue>> {
        match self.objects.get(&id) {
            Some(Object::Queue(queue)) => Ok(queue),
            _ => Err(dropped("queue")),
        }
    }

    pub fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        let ids = self.names.range(Key::Queue(String::new())..Key::Subscription(String::new()));
        ids.filter_map(|(_, id)| self.queue_by_id(*id).ok())
    }

    pub fn subscription(&self, name: &str) -> Result<&Arc<Subscription>> {
        match self.find(&Key::Subscription(name.to_owned())) {
            Some(Object::Subscription(subscription)) => Ok(subscription),
            _ => Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("subscription \"{name}\" does not exist"))
                .with_hint("Check the name, or make it with CREATE SUBSCRIPTION.")),
        }
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = &Arc<Subscription>> {
        let all = self.names.range(Key::Subscription(String::new())..).filter_map(|(_, id)| self.objects.get(id));
        all.filter_map(|object| if let Object::Subscription(own) = object { Some(own) } else { None })
    }

    pub fn subscriptions_of(&self, queue: Id) -> impl Iterator<Item = &Arc<Subscription>> {
        self.subscriptions().filter(move |own| own.queue == queue)
    }

    /// Those whose queues read the server's log.
    pub fn subscriptions_from(&self, server: Id) -> impl Iterator<Item = &Arc<Subscription>> {
        self.subscriptions().filter(move |own| self.queue_by_id(own.queue).is_ok_and(|queue| queue.source == server))
    }

    pub fn has_subscriptions(&self, queue: Id) -> bool {
        self.subscriptions_of(queue).next().is_some()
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
        if let Some(old) = self.objects.insert(id, object) {
            self.names.remove(&old.identity().1);
        }
        self.names.insert(key, id);
    }

    pub(crate) fn remove(&mut self, id: Id) {
        self.properties.remove(&id);
        if let Some(object) = self.objects.remove(&id) {
            self.names.remove(&object.identity().1);
        }
    }

    /// The names of a nickname's or a view's columns.
    pub fn column_names(&self, relation: Id) -> Vec<String> {
        match self.objects.get(&relation) {
            Some(Object::Nickname(nickname)) => nickname.columns().iter().map(|column| column.name.clone()).collect(),
            Some(Object::View(view)) => view.columns.iter().map(|column| column.name.clone()).collect(),
            _ => Vec::new(),
        }
    }

    /// The keyword for an object's kind, and the parts of its name.
    pub fn naming(&self, id: Id) -> Result<(&'static str, Vec<&str>)> {
        let within = |schema| self.schema_name(schema).unwrap_or_default();
        Ok(match self.objects.get(&id) {
            Some(Object::Database) => ("DATABASE", vec![DATABASE]),
            Some(Object::User(user)) => ("ROLE", vec![&user.name]),
            Some(Object::Plugin(plugin)) => ("WRAPPER", vec![&plugin.name]),
            Some(Object::Server(server)) => ("SERVER", vec![&server.name]),
            Some(Object::Schema(schema)) => ("SCHEMA", vec![&schema.name]),
            Some(Object::Nickname(nickname)) => ("TABLE", vec![within(nickname.schema), &nickname.name]),
            Some(Object::View(view)) => ("TABLE", vec![within(view.schema), &view.name]),
            Some(Object::Queue(queue)) => ("QUEUE", vec![&queue.name]),
            Some(Object::Subscription(subscription)) => ("SUBSCRIPTION", vec![&subscription.name]),
            Some(Object::Mapping(_)) | None => return Err(dropped("object")),
        })
    }

    /// How GRANT names an object.
    pub(crate) fn reference(&self, id: Id) -> Result<String> {
        let (keyword, parts) = self.naming(id)?;
        Ok(format!("{keyword} {}", parts.into_iter().map(quote_if_needed).collect::<Vec<_>>().join(".")))
    }

    /// As [`Self::label`].
    pub(crate) fn title(&self, id: Id) -> Result<String> {
        self.objects.get(&id).map(|object| self.label(&object.identity().1)).ok_or_else(|| dropped("object"))
    }

    /// How messages speak of an object.
    pub(crate) fn label(&self, key: &Key) -> String {
        let name = |id: &Id| match self.objects.get(id).map(|object| object.identity().1) {
            Some(Key::User(name) | Key::Server(name) | Key::Schema(name)) => name,
            _ => id.to_string(),
        };
        match key {
            Key::Database => format!("database \"{DATABASE}\""),
            Key::User(name) => format!("role \"{name}\""),
            Key::Plugin(name) => format!("wrapper \"{name}\""),
            Key::Server(name) => format!("server \"{name}\""),
            Key::Schema(name) => format!("schema \"{name}\""),
            Key::Queue(name) => format!("queue \"{name}\""),
            Key::Subscription(name) => format!("subscription \"{name}\""),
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
