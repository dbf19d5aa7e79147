//! What a statement needs to be allowed, and as whom it goes to each server.
//!
//! It is all decided where names are resolved, so the relay and the engine are under one rule. As in PostgreSQL, the
//! tables within a view are read with the rights and the user mapping of the view's owner.

use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::{Id, Nickname, Part, Privilege, Snapshot};

use crate::context::Context;
use crate::sql::{self, Change, Kind, Query, TableReference, Usage};

/// What a statement has been allowed. A cursor is asked for it again when it starts.
#[derive(Clone, Default)]
pub struct Access {
    needs: Vec<Need>,
    /// Each server with a user who reads it.
    logins: Vec<(Id, Id)>,
}

#[derive(Clone)]
struct Need {
    user: Id,
    privilege: Privilege,
    object: Id,
    /// `None` for the whole. For an empty list, any column will do.
    columns: Option<Vec<String>>,
}

/// What the mention of a table stands for.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Table(&'a Nickname),
    View(Id),
}

/// For each mention of which the user may read only some columns, those that are used.
pub type Narrowed = HashMap<TableReference, Vec<String>>;

impl Need {
    fn check(&self, catalog: &Snapshot) -> Result<()> {
        let require = |part| catalog.require(self.user, self.privilege, self.object, part);
        match self.columns.as_deref() {
            None => require(Part::Whole),
            Some([]) => require(Part::AnyColumn),
            Some(columns) => columns.iter().try_for_each(|column| require(Part::Column(column))),
        }
    }
}

impl Access {
    pub fn renew(&self, context: &Context) -> Result<()> {
        self.needs.iter().try_for_each(|need| need.check(&context.catalog))?;
        self.logins.iter().try_for_each(|(server, user)| context.log_in_as(*server, *user))
    }

    /// Fails unless the user may do what one text, a statement's or a view's, does with the tables that it mentions.
    pub fn admit(
        &mut self,
        query: &Query,
        subjects: &[(TableReference, Subject)],
        user: Id,
        context: &Context,
    ) -> Result<Narrowed> {
        let (catalog, mut narrowed) = (&context.catalog, Narrowed::new());
        let changes: Vec<_> = sql::changes(&query.tree).map(Change::of).collect::<Result<_>>()?;
        let (mut usage, unused) = (None, Usage::default());
        for (mention, subject) in subjects {
            let object = match subject {
                Subject::Table(table) => self.reach(table, user, context)?,
                Subject::View(id) => Some(*id),
            };
            let Some(object) = object else { continue };
            let mut require = |privilege, columns| self.require(Need { user, privilege, object, columns }, catalog);
            let change = changes.iter().find(|change| TableReference::of(change.table) == *mention);
            if let Some(change) = change {
                writes(change, || catalog.column_names(object)).into_iter().try_for_each(|(p, c)| require(p, c))?;
            }
            let reads_all = catalog.holds(Some(user), Privilege::Select, object, Part::Whole);
            if reads_all && !query.locks {
                require(Privilege::Select, None)?;
                continue;
            }
            let usage = usage.get_or_insert_with(|| sql::usage(&query.tree, &columns(subjects, catalog)));
            let Usage { read, locked } = usage.get(mention).unwrap_or(&unused);
            if change.is_none() || !read.is_empty() {
                require(Privilege::Select, Some(Vec::from_iter(read.iter().cloned())))?;
            }
            if *locked {
                require(Privilege::Update, Some(Vec::new()))?;
            }
            if change.is_none() && !reads_all {
                let used = catalog.column_names(object).into_iter().filter(|name| read.contains(name));
                narrowed.insert(*mention, used.collect());
            }
        }
        Ok(narrowed)
    }

    /// For a write that is no query. `columns` are those that get values.
    pub fn admit_write(
        table: &Nickname,
        privileges: &[Privilege],
        columns: Option<&[String]>,
        context: &Context,
    ) -> Result<()> {
        let user = context.user.id;
        let Some(object) = Self::default().reach(table, user, context)? else { return Ok(()) };
        privileges.iter().try_for_each(|&privilege| {
            let columns = columns.map_or_else(|| context.catalog.column_names(object), <[_]>::to_vec);
            Need { user, privilege, object, columns: (privilege == Privilege::Insert).then_some(columns) }
                .check(&context.catalog)
        })
    }

    /// For what goes past the nicknames to the server itself.
    pub fn admit_to_server(&mut self, server: Id, user: Id, context: &Context) -> Result<()> {
        self.require(Need { user, privilege: Privilege::Passthru, object: server, columns: None }, &context.catalog)?;
        self.log_in(server, user, context)
    }

    /// Returns the nickname's id, or `None` for a table that is named by three parts.
    fn reach(&mut self, table: &Nickname, user: Id, context: &Context) -> Result<Option<Id>> {
        match table.id {
            0 => self.admit_to_server(table.server, user, context).map(|()| None),
            id => self.log_in(table.server, user, context).map(|()| Some(id)),
        }
    }

    fn log_in(&mut self, server: Id, user: Id, context: &Context) -> Result<()> {
        self.logins.push((server, user));
        context.log_in_as(server, user)
    }

    fn require(&mut self, need: Need, catalog: &Snapshot) -> Result<()> {
        need.check(catalog).map(|()| self.needs.push(need))
    }
}

fn columns(subjects: &[(TableReference, Subject)], catalog: &Snapshot) -> HashMap<TableReference, Vec<String>> {
    let id = |subject: &Subject| match subject {
        Subject::Table(Nickname { id, .. }) | Subject::View(id) => *id,
    };
    subjects.iter().map(|(mention, subject)| (*mention, catalog.column_names(id(subject)))).collect()
}

/// The privileges that a change needs of its target, apart from SELECT, each as [`Need::columns`].
fn writes(change: &Change, all_columns: impl Fn() -> Vec<String>) -> Vec<(Privilege, Option<Vec<String>>)> {
    let first = |name: &sql::ast::ObjectName| name.0.first().and_then(|part| part.as_ident()).map(sql::fold);
    let assigned: Vec<_> = change.assignments().iter().flat_map(sql::assigned).filter_map(first).collect();
    let update = (!assigned.is_empty()).then_some((Privilege::Update, Some(assigned)));
    let own = match change.kind {
        Kind::Insert { source: None, .. } => Some((Privilege::Insert, Some(Vec::new()))),
        Kind::Insert { columns, .. } => {
            let listed: Vec<_> =
                columns.iter().filter(|name| !sql::Mark::Overriding.starts(name)).filter_map(first).collect();
            let leading = || all_columns().into_iter().take(change.width().unwrap_or(usize::MAX)).collect();
            Some((Privilege::Insert, Some(if listed.is_empty() { leading() } else { listed })))
        }
        Kind::Update { .. } => None,
        Kind::Delete { .. } => Some((Privilege::Delete, None)),
    };
    own.into_iter().chain(update).collect()
}

/// A source's report of a broken constraint quotes values of the row, in columns that the user may not read or the
/// nickname does not have. So the detail stays only if it is of a key, all of whose columns they may read.
pub fn screened(error: Error, user: Id, catalog: &Snapshot) -> Error {
    let Some(detail) = error.detail.as_deref().filter(|_| error.state.code().starts_with("23")) else { return error };
    let named = |letter| error.objects.iter().find(|object| object.0 == letter).map(|object| &object.1);
    let is_target = |nickname: &&Arc<Nickname>| {
        let writes = |privilege| catalog.holds(Some(user), privilege, nickname.id, Part::AnyColumn);
        (Some(&nickname.table.name.schema), Some(&nickname.table.name.name)) == (named(b's'), named(b't'))
            && (writes(Privilege::Insert) || writes(Privilege::Update))
    };
    let key = detail.strip_prefix("Key (").and_then(|rest| rest.split_once(")=(")).map(|(key, _)| key);
    let key = key.filter(|_| error.state != SqlState::FOREIGN_KEY_VIOLATION || detail.contains("is not present"));
    let shows = |nickname: &Arc<Nickname>| {
        let readable = |name: &str| {
            nickname.columns().iter().any(|column| column.name == name)
                && catalog.holds(Some(user), Privilege::Select, nickname.id, Part::Column(name))
        };
        key.is_some_and(|key| key.split(", ").all(readable))
    };
    let mut targets = catalog.nicknames().filter(is_target).peekable();
    let is_shown = catalog.is_superuser(user) || (targets.peek().is_some() && targets.all(shows));
    if is_shown { error } else { error.without_detail() }
}
