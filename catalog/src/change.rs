//! Changes to the catalog, and the rules that they must keep: unique names, valid options, no dangling references.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fedgate_api::types::Type;
use fedgate_api::{Error, OptionSpec, Options, Result, SqlState, Table};

use crate::objects::{Id, Mapping, Nickname, Object, Schema, Server, User, Verifier};
use crate::snapshot::Key;
use crate::{Snapshot, View};

/// How many dependent objects a message lists.
const LISTED: usize = 10;

#[derive(Clone)]
pub enum Name {
    Server(String),
    /// A `user` of `None` is PUBLIC.
    Mapping {
        server: String,
        user: Option<String>,
    },
    Schema(String),
    Nickname {
        schema: String,
        name: String,
    },
    View {
        schema: String,
        name: String,
    },
}

/// What a CREATE does when the name is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Fail,
    Keep,
    Replace,
}

/// An option's name is in upper case.
#[derive(Clone)]
pub enum OptionEdit {
    Add(String, String),
    Set(String, String),
    Drop(String),
}

/// A change holds all that it needs from outside, such as a source's description of a table, so it can be applied
/// twice.
#[derive(Clone)]
pub enum Change {
    CreateUser { name: String, superuser: bool, verifier: Verifier },
    CreateServer { name: String, wrapper: String, options: Vec<OptionEdit>, specs: Vec<OptionSpec>, existing: Existing },
    CreateMapping { server: String, user: Option<String>, options: Vec<OptionEdit>, existing: Existing },
    CreateSchema { name: String, existing: Existing },
    CreateNickname { schema: String, name: String, server: String, table: Table, existing: Existing },
    CreateView { view: View, existing: Existing },
    AlterServer { name: String, options: Vec<OptionEdit>, specs: Vec<OptionSpec> },
    AlterMapping { server: String, user: Option<String>, options: Vec<OptionEdit> },
    RefreshNickname { schema: String, name: String, table: Table },
    RetypeColumn { schema: String, name: String, column: String, ty: Type },
    Rename { object: Name, to: String },
    Drop { objects: Vec<Name>, if_exists: bool, cascade: bool },
}

/// The catalog as one transaction sees it.
#[derive(Clone)]
pub struct Draft {
    snapshot: Snapshot,
    changes: Vec<(Change, Id)>,
    touched: BTreeSet<Id>,
    notices: Vec<String>,
}

impl Draft {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, changes: Vec::new(), touched: BTreeSet::new(), notices: Vec::new() }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Returns the notices for the user. A change that fails leaves the draft's catalog as it was.
    pub fn apply(&mut self, change: Change) -> Result<Vec<String>> {
        let id = self.snapshot.next_id.fetch_add(1, Relaxed);
        self.notices.clear();
        self.perform(change.clone(), id)?;
        self.changes.push((change, id));
        Ok(std::mem::take(&mut self.notices))
    }

    /// The changes on top of what others have committed since, and the ids that they touch.
    pub(crate) fn replay(self, newest: Snapshot) -> Result<(Snapshot, BTreeSet<Id>)> {
        let mut draft = Self::new(newest);
        for (change, id) in self.changes {
            draft.perform(change, id)?;
        }
        Ok((draft.snapshot, draft.touched))
    }

    /// `id` is for the object that it creates, if any.
    fn perform(&mut self, change: Change, id: Id) -> Result<()> {
        match change {
            Change::CreateUser { name, superuser, verifier } => self.create(id, Existing::Fail, |id| {
                Object::User(Arc::new(User { id, name: name.clone(), superuser, verifier: verifier.clone() }))
            }),
            Change::CreateServer { name, wrapper, options, specs, existing } => {
                let options =
                    self.edited(&Key::Server(name.clone()), Options::default(), options, |o| o.validate(&specs))?;
                let server = Server { id: 0, name, wrapper, options };
                self.create(id, existing, |id| Object::Server(Arc::new(Server { id, ..server.clone() })))
            }
            Change::CreateMapping { server, user, options, existing } => {
                let (server, user) = self.mapping_ids(&server, user.as_deref())?;
                let options =
                    self.edited(&Key::Mapping(server, user), Options::default(), options, Mapping::validate)?;
                self.create(id, existing, |id| {
                    Object::Mapping(Arc::new(Mapping { id, server, user, options: options.clone() }))
                })
            }
            Change::CreateSchema { name, existing } => {
                self.create(id, existing, |id| Object::Schema(Arc::new(Schema { id, name: name.clone() })))
            }
            Change::CreateNickname { schema, name, server, table, existing } => {
                let (schema, server) = (self.snapshot.schema(&schema)?.id, self.snapshot.server(&server)?.id);
                let nickname = Nickname { schema, name, ..Nickname::unnamed(server, table) };
                self.create(id, existing, |id| Object::Nickname(Arc::new(Nickname { id, ..nickname.clone() })))
            }
            Change::CreateView { view, existing } => {
                if !view.uses().chain([view.schema]).all(|id| self.snapshot.objects.contains_key(&id)) {
                    let message = format!("what view \"{}\" depends on was dropped meanwhile", view.name);
                    return Err(Error::new(SqlState::SERIALIZATION_FAILURE, message));
                }
                self.create(id, existing, |id| Object::View(Arc::new(View { id, ..view.clone() })))
            }
            Change::AlterServer { name, options, specs } => {
                self.alter_options(&Name::Server(name), options, |options| options.validate(&specs))
            }
            Change::AlterMapping { server, user, options } => {
                self.alter_options(&Name::Mapping { server, user }, options, Mapping::validate)
            }
            Change::RefreshNickname { schema, name, table } => self.alter_nickname(schema, name, |nickname| {
                if nickname.table.name != table.name {
                    return Err(Error::new(SqlState::SERIALIZATION_FAILURE, "the nickname was replaced meanwhile"));
                }
                nickname.set_table(table);
                Ok(())
            }),
            Change::RetypeColumn { schema, name, column, ty } => self.alter_nickname(schema, name, |nickname| {
                nickname.table.columns[..].iter().find(|known| known.name == column).ok_or_else(|| {
                    let message = format!("column \"{column}\" of nickname \"{}\" does not exist", nickname.name);
                    Error::new(SqlState::UNDEFINED_COLUMN, message)
                })?;
                nickname.local_types.insert(column, ty);
                nickname.set_table(nickname.table.clone());
                Ok(())
            }),
            Change::Rename { object, to } => {
                let mut object = self.existing(&object)?;
                match &mut object {
                    Object::Server(server) => Arc::make_mut(server).name = to,
                    Object::Schema(schema) => Arc::make_mut(schema).name = to,
                    Object::Nickname(nickname) => Arc::make_mut(nickname).name = to,
                    Object::View(view) => Arc::make_mut(view).name = to,
                    Object::User(_) | Object::Mapping(_) => return Err(Error::unsupported("renaming this object")),
                }
                self.free(&object.identity().1)?;
                self.put(object)
            }
            Change::Drop { objects, if_exists, cascade } => {
                let mut found = Vec::new();
                for object in &objects {
                    match self.existing(object) {
                        Ok(object) => found.push(object.identity()),
                        Err(missing) if if_exists && missing.state != SqlState::WRONG_OBJECT_TYPE => {
                            self.notices.push(format!("{}, skipping", missing.message));
                        }
                        Err(error) => return Err(error),
                    }
                }
                self.drop_objects(&found, cascade)
            }
        }
    }

    fn create(&mut self, id: Id, existing: Existing, object: impl Fn(Id) -> Object) -> Result<()> {
        let new = object(id);
        let (_, key) = new.identity();
        match (self.snapshot.find(&key), existing) {
            (Some(old), Existing::Replace) => {
                match (old, &new) {
                    (Object::View(old), Object::View(new)) => new.may_replace(old, &self.snapshot)?,
                    (Object::View(_), _) | (_, Object::View(_)) => return Err(self.other_kind(&key)),
                    _ => {}
                }
                self.put(object(old.identity().0))
            }
            (Some(_), Existing::Keep) => {
                self.notices.push(format!("{} already exists, skipping", self.snapshot.label(&key)));
                Ok(())
            }
            _ => self.free(&key).and_then(|()| self.put(new)),
        }
    }

    fn alter_options(
        &mut self,
        name: &Name,
        edits: Vec<OptionEdit>,
        validate: impl Fn(&mut Options) -> Result<()>,
    ) -> Result<()> {
        let mut object = self.existing(name)?;
        let (_, key) = object.identity();
        let options = match &mut object {
            Object::Server(server) => &mut Arc::make_mut(server).options,
            Object::Mapping(mapping) => &mut Arc::make_mut(mapping).options,
            _ => return Err(Error::internal("this object has no options")),
        };
        *options = self.edited(&key, options.clone(), edits, validate)?;
        self.put(object)
    }

    fn alter_nickname(
        &mut self,
        schema: String,
        name: String,
        alter: impl FnOnce(&mut Nickname) -> Result<()>,
    ) -> Result<()> {
        let mut object = self.existing(&Name::Nickname { schema, name })?;
        if let Object::Nickname(nickname) = &mut object {
            alter(Arc::make_mut(nickname))?;
        }
        self.put(object)
    }

    fn drop_objects(&mut self, objects: &[(Id, Key)], cascade: bool) -> Result<()> {
        let (mut doomed, mut keys): (BTreeSet<_>, _) = (objects.iter().map(|(id, _)| *id).collect(), Vec::new());
        // An object is mostly younger than those it depends on, so a second pass seldom finds more.
        loop {
            let known = keys.len();
            for (id, object) in &self.snapshot.objects {
                if object.depends_on(&doomed) && doomed.insert(*id) {
                    keys.push(object.identity().1);
                }
            }
            if keys.len() == known {
                break;
            }
        }
        if !keys.is_empty() {
            let mut list: Vec<_> = keys.iter().take(LISTED).map(|key| self.snapshot.label(key)).collect();
            if keys.len() > LISTED {
                list.push(format!("{} more", keys.len() - LISTED));
            }
            if !cascade {
                let message = match objects {
                    [(_, key)] => {
                        format!("cannot drop {} because other objects depend on it", self.snapshot.label(key))
                    }
                    _ => "cannot drop these objects because others depend on them".to_owned(),
                };
                return Err(Error::new(SqlState::DEPENDENT_OBJECTS, message)
                    .with_detail(format!("They are: {}.", list.join(", ")))
                    .with_hint("Add CASCADE to drop them too. No remote table is dropped."));
            }
            self.notices.push(format!("drop cascades to {}", list.join(", ")));
        }
        for id in doomed {
            self.snapshot.remove(id);
            self.touched.insert(id);
        }
        Ok(())
    }

    fn put(&mut self, object: Object) -> Result<()> {
        self.touched.insert(object.identity().0);
        self.snapshot.put(object);
        Ok(())
    }

    fn free(&self, key: &Key) -> Result<()> {
        let state = match key {
            Key::Schema(name)
                if name.starts_with("pg_") || matches!(name.as_str(), "information_schema" | "syscat") =>
            {
                return Err(Error::new(SqlState::RESERVED_NAME, format!("schema name \"{name}\" is reserved"))
                    .with_hint("Choose a name other than syscat, information_schema and those that start with pg_."));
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
            Name::Server(name) => return self.snapshot.server(name).cloned().map(Object::Server),
            Name::Schema(name) => return self.snapshot.schema(name).cloned().map(Object::Schema),
            Name::Nickname { schema, name } | Name::View { schema, name } => {
                (Key::Relation(self.snapshot.schema(schema)?.id, name.clone()), SqlState::UNDEFINED_TABLE)
            }
            Name::Mapping { server, user } => {
                let (server, user) = self.mapping_ids(server, user.as_deref())?;
                (Key::Mapping(server, user), SqlState::UNDEFINED_OBJECT)
            }
        };
        match self.snapshot.find(&key) {
            None => Err(Error::new(state, format!("{} does not exist", self.snapshot.label(&key)))),
            Some(found) if matches!(found, Object::View(_)) == matches!(name, Name::View { .. }) => Ok(found.clone()),
            Some(_) => Err(self.other_kind(&key)),
        }
    }

    /// For a view where a nickname was expected, or the reverse.
    fn other_kind(&self, key: &Key) -> Error {
        let is_view = matches!(self.snapshot.find(key), Some(Object::View(_)));
        let (is, wanted) = if is_view { ("VIEW", "nickname") } else { ("NICKNAME", "view") };
        Error::new(SqlState::WRONG_OBJECT_TYPE, format!("{} is not a {wanted}", self.snapshot.label(key)))
            .with_hint(format!("Use ALTER {is} or DROP {is}."))
    }

    fn mapping_ids(&self, server: &str, user: Option<&str>) -> Result<(Id, Option<Id>)> {
        let user = user.map(|user| self.snapshot.user(user)).transpose()?;
        Ok((self.snapshot.server(server)?.id, user.map(|user| user.id)))
    }

    /// SET also adds an option that was left at its default, since the user means the same by it.
    fn edited(
        &self,
        owner: &Key,
        mut options: Options,
        edits: Vec<OptionEdit>,
        validate: impl Fn(&mut Options) -> Result<()>,
    ) -> Result<Options> {
        let apply = |edit| match edit {
            OptionEdit::Add(name, _) if options.get(&name).is_some() => {
                Err(Error::new(SqlState::DUPLICATE_OBJECT, format!("option {name} is already set"))
                    .with_hint(format!("Give it once, or change it with SET {name} '...'.")))
            }
            OptionEdit::Add(name, value) | OptionEdit::Set(name, value) => {
                options.insert(&name, value);
                Ok(())
            }
            OptionEdit::Drop(name) => options
                .remove(&name)
                .map(drop)
                .ok_or_else(|| Error::new(SqlState::UNDEFINED_OBJECT, format!("option {name} is not set"))),
        };
        let outcome = edits.into_iter().try_for_each(apply).and_then(|()| validate(&mut options));
        outcome.map(|()| options).map_err(|error| error.about(self.snapshot.label(owner)))
    }
}
