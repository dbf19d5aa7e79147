//! What a statement sees of its session, and how its names resolve.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use fedgate_api::types::Type;
use fedgate_api::{
    Claim, Column, Error, Isolation, Lease, Parameter, Pool, Result, Scope, SqlState, Table, TableName, TableSelection,
};
use fedgate_catalog::{DATABASE, Id, ListedColumn, Nickname, Part, Privilege, Server, Snapshot, User};
use parking_lot::Mutex;

use crate::access::{Access, Subject};
use crate::branches::Branches;
use crate::gateway::Gateway;
use crate::readers::Readers;
use crate::relay::Extensions;
use crate::session::{Notices, Settings, Shared};
use crate::sources::{self, Leases};
use crate::sql::ast::{Select, TableFactor};
use crate::sql::{self, Change, Name, Query, TableReference};
use crate::system::{self, View};
use crate::{views, waits};

/// The servers that a statement reads, with the tables whose open writers it may have to wait for.
pub type Reads = BTreeMap<Id, Vec<TableName>>;

/// What one statement sees of its session. Everything in it is fixed for the statement's length.
#[derive(Clone)]
pub struct Context {
    pub gateway: Arc<Gateway>,
    pub catalog: Snapshot,
    /// Whether that has changes which are not committed.
    pub is_draft: bool,
    pub settings: Arc<Settings>,
    /// The one whose privileges count.
    pub user: Arc<User>,
    /// For each server, whose user mapping it uses. One that is not here has `user`'s.
    pub logins: Arc<Mutex<BTreeMap<Id, Id>>>,
    pub shared: Shared,
    pub handle: i32,
    /// When the transaction began, in microseconds since 1970.
    pub now: i64,
    pub isolation: Isolation,
    pub branches: Arc<Branches>,
    pub readers: Readers,
    pub notices: Notices,
    pub scope: Scope,
}

/// A query, and the nickname or system view behind each of its tables.
#[derive(Clone)]
pub struct Resolved {
    pub query: Arc<Query>,
    pub tables: HashMap<TableReference, Arc<Nickname>>,
    pub views: HashMap<TableReference, &'static View>,
    /// The aliases of the subqueries that stand for users' views, each with its schema if the view had no alias.
    pub spliced: HashMap<TableReference, Option<String>>,
    /// Those of the server, if the query could be relayed.
    pub extensions: Arc<Extensions>,
    /// The tables that the statement writes.
    pub targets: Vec<TableReference>,
    pub access: Access,
    /// A table that is not read, because its rows are these, or none.
    pub given: Option<(TableReference, Option<RecordBatch>)>,
}

impl Resolved {
    /// A table that it writes is left out, so that writers do not hold each other up.
    pub fn reads(&self, servers: impl IntoIterator<Item = Id>) -> Reads {
        let mut reads: Reads = servers.into_iter().map(|server| (server, Vec::new())).collect();
        for (_, nickname) in self.tables.iter().filter(|(mention, _)| !self.targets.contains(mention)) {
            reads.entry(nickname.server).and_modify(|tables| tables.push(nickname.table.name.clone()));
        }
        reads
    }

    /// For an item that stands for a view, its entry in `spliced`.
    pub fn spliced(&self, factor: &TableFactor) -> Option<Option<&str>> {
        let TableFactor::Derived { alias: Some(alias), .. } = factor else { return None };
        self.spliced.get(&TableReference::at(&alias.name)).map(Option::as_deref)
    }

    /// Whether this is the select list that stands for RETURNING, over whose rows not even a subquery may aggregate.
    pub fn is_returning(&self, select: &Select) -> bool {
        let Some(TableFactor::Table { name, .. }) = select.from.first().map(|item| &item.relation) else {
            return false;
        };
        self.given.as_ref().is_some_and(|(mention, _)| *mention == TableReference::of(name))
    }

    /// The server of all its tables, if it reads nothing else.
    pub fn only_server(&self) -> Option<Id> {
        let mut servers = self.tables.values().map(|nickname| nickname.server);
        servers.next().filter(|first| self.views.is_empty() && servers.all(|other| other == *first))
    }
}

/// What the name of a table stands for.
pub enum Relation {
    Table(Arc<Nickname>),
    View(Arc<fedgate_catalog::View>),
    System(&'static View),
}

impl Relation {
    fn table(self, name: &Name) -> Result<Arc<Nickname>> {
        match self {
            Self::Table(nickname) => Ok(nickname),
            _ => Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is a view, not a nickname"))
                .with_hint("A view can only be read. Name the nickname that it reads.")),
        }
    }

    fn target(self, name: &Name) -> Result<Arc<Nickname>> {
        let table = self.table(name)?;
        match unwritable_column(&table) {
            None => Ok(table),
            Some(listed) => Err(Error::unsupported(format!("writing to \"{name}\""))
                .with_detail(format!("Its column \"{}\" has another name or type at the source.", listed.name))
                .with_hint("Write through a nickname that has the source's own columns.")),
        }
    }

    pub fn subject(&self) -> Option<Subject<'_>> {
        match self {
            Self::Table(nickname) => Some(Subject::Table(nickname)),
            Self::View(view) => Some(Subject::View(view.id)),
            Self::System(_) => None,
        }
    }
}

/// A write goes by the source's names and types, which must then mean what the listed ones do.
pub fn unwritable_column(nickname: &Nickname) -> Option<&ListedColumn> {
    let is_text = |ty| matches!(ty, Type::Text | Type::Varchar(_));
    let differs = |(listed, remote): &(&ListedColumn, &Column)| {
        listed.name != remote.name || listed.ty.is_some_and(|ty| !is_text(ty) || !is_text(remote.ty))
    };
    nickname.listed.iter().zip(&nickname.table.columns).find(differs).map(|(listed, _)| listed)
}

impl Context {
    /// The full name by which a table with no alias qualifies its columns. A three-part name stays as it is `written`.
    pub fn qualifier(&self, nickname: &Nickname, written: Vec<String>) -> Vec<String> {
        match self.catalog.schema_name(nickname.schema) {
            Some(schema) => vec![schema.to_owned(), nickname.name.clone()],
            None => written,
        }
    }

    /// The catalog's views become subqueries.
    pub async fn resolve(&self, query: &Arc<Query>) -> Result<Resolved> {
        self.resolved(query, self.relations(query).await?).await
    }

    pub async fn relations(&self, query: &Query) -> Result<Vec<(TableReference, Name, Relation)>> {
        let mut relations = Vec::new();
        for (reference, name) in sql::table_references(&query.tree)? {
            let relation = self.relation(&name).await.map_err(|error| reference.blame(error))?;
            relations.push((reference, name, relation));
        }
        Ok(relations)
    }

    pub async fn resolved(
        &self,
        query: &Arc<Query>,
        relations: Vec<(TableReference, Name, Relation)>,
    ) -> Result<Resolved> {
        let target = |body| Ok(TableReference::of(Change::of(body)?.table));
        let mut resolved = Resolved {
            query: query.clone(),
            tables: HashMap::new(),
            views: HashMap::new(),
            spliced: HashMap::new(),
            extensions: Arc::default(),
            targets: sql::changes(&query.tree).map(target).collect::<Result<_>>()?,
            access: Access::default(),
            given: None,
        };
        let subjects = relations.iter().filter_map(|(reference, _, relation)| Some((*reference, relation.subject()?)));
        let narrowed = resolved.access.admit(query, &Vec::from_iter(subjects), self.user.id, self)?;
        let mut used = HashMap::new();
        for (reference, name, relation) in relations {
            // Should the check have missed a use of a column that is not among these, that becomes an error.
            let columns = |id| narrowed.get(&reference).cloned().unwrap_or_else(|| self.catalog.column_names(id));
            match relation {
                _ if resolved.targets.contains(&reference) => {
                    drop(resolved.tables.insert(reference, relation.target(&name)?))
                }
                Relation::Table(nickname) if nickname.is_adapted() => {
                    used.insert(reference, views::adapter(&nickname, &columns(nickname.id)));
                }
                Relation::Table(nickname) if let Some(columns) = narrowed.get(&reference) => {
                    resolved.tables.insert(reference, views::as_bound(&nickname, &nickname.name, columns));
                }
                Relation::Table(nickname) => drop(resolved.tables.insert(reference, nickname)),
                Relation::System(view) => drop(resolved.views.insert(reference, view)),
                Relation::View(view) => drop(used.insert(reference, views::Seen { columns: columns(view.id), view })),
            }
        }
        if !used.is_empty() {
            resolved = views::expand(resolved, used, self).await?;
        }
        if let Some(server) = resolved.only_server() {
            resolved.extensions = Arc::new(Extensions::read(self.catalog.server_by_id(server)?, self).await?);
        }
        Ok(resolved)
    }

    pub async fn relation(&self, name: &Name) -> Result<Relation> {
        match &name.0[..] {
            [server, schema, table] if server != DATABASE => {
                let server = self.catalog.server(server)?;
                self.require_passthru(server.id)?;
                let table = self.describe_table(server, &TableName::new(schema, table)).await?;
                Ok(Relation::Table(Arc::new(Nickname::unnamed(server.id, table))))
            }
            _ => self.own_relation(name),
        }
    }

    /// What the name stands for at the gateway itself, for which no source is asked.
    pub fn own_relation(&self, name: &Name) -> Result<Relation> {
        match self.system_view(name) {
            Some(view) => Ok(Relation::System(view)),
            None => self.defined(name).map(|(_, relation)| relation),
        }
    }

    pub fn require_passthru(&self, server: Id) -> Result<()> {
        Access::default().admit_to_server(server, self.user.id, self)
    }

    /// As in PostgreSQL, `pg_catalog` comes before the search path.
    fn system_view(&self, name: &Name) -> Option<&'static View> {
        match split(name).ok()? {
            (Some(schema), own_name) => system::view(schema, own_name),
            (None, own_name) => system::view("pg_catalog", own_name).or_else(|| {
                let mut path = self.settings.search_path.iter();
                path.find_map(|schema| system::view(schema, own_name)).filter(|_| self.defined(name).is_err())
            }),
        }
    }

    /// A nickname, or for `server.schema.table` one that is made for this statement, that the user may write so.
    /// `columns` are those that get values, unless all do.
    pub async fn target(&self, name: &Name, needs: &[Privilege], columns: Option<&[String]>) -> Result<Arc<Nickname>> {
        let table = self.relation(name).await?.target(name)?;
        Access::admit_write(&table, needs, columns, self).map(|()| table)
    }

    /// A nickname in the catalog, with the name of its schema.
    pub fn nickname(&self, name: &Name) -> Result<(String, Arc<Nickname>)> {
        self.defined(name).and_then(|(schema, relation)| Ok((schema, relation.table(name)?)))
    }

    /// A nickname or a view in the catalog, with the name of its schema.
    pub fn defined(&self, name: &Name) -> Result<(String, Relation)> {
        let (schema, own_name) = split(name)?;
        let find = |schema: &str| {
            let nickname = self.catalog.nickname(schema, own_name).cloned().map(Relation::Table);
            let relation = nickname.or_else(|| self.catalog.view(schema, own_name).cloned().map(Relation::View))?;
            Some((schema.to_owned(), relation))
        };
        if let Some(schema) = schema.and_then(|name| self.catalog.schema(name).ok()) {
            self.catalog.require(self.user.id, Privilege::Usage, schema.id, Part::Whole)?;
        }
        schema.map_or_else(|| self.search_path().find_map(find), find).ok_or_else(|| {
            let hint = match schema {
                Some("pg_catalog" | "information_schema" | "syscat") => {
                    "information_schema.tables lists the system tables and views that the gateway has."
                }
                _ => "Check the name and the search_path, or define it with CREATE NICKNAME or IMPORT FOREIGN SCHEMA.",
            };
            Error::new(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist")).with_hint(hint)
        })
    }

    /// The schemas of the search path that exist, and that the user may use.
    pub fn search_path(&self) -> impl Iterator<Item = &str> {
        let names = self.settings.search_path.iter().map(|name| if name == "$user" { &self.user.name } else { name });
        let may_use = |id| self.catalog.holds(Some(self.user.id), Privilege::Usage, id, Part::Whole);
        names.map(String::as_str).filter(move |name| self.catalog.schema(name).is_ok_and(|schema| may_use(schema.id)))
    }

    /// Runs a step of planning on a thread of its own.
    pub async fn plan_apart<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        resolved: &Resolved,
        parameters: &[Parameter],
        step: impl FnOnce(Resolved, Vec<Parameter>, Self) -> F,
    ) -> Result<T> {
        let _claims = self.claim(&resolved.tables.values().map(|nickname| nickname.server).collect())?;
        self.gateway.threads.run(&self.scope, step(resolved.clone(), parameters.to_vec(), self.clone())).await
    }

    /// For the time in which the statement is not yet known to a server's pool.
    fn claim(&self, servers: &BTreeSet<Id>) -> Result<Vec<Claim>> {
        servers.iter().map(|server| self.gateway.sources.ledger().claim(*server, &self.scope)).collect()
    }

    /// Whether this connection lets the server do more than send plain columns.
    pub fn pushes_down(&self, server: &Server) -> bool {
        self.settings.server_option(server, sources::PUSHDOWN.name) != Some("N")
    }

    /// Whether this connection's reads of the server wait for the outcome of open writers.
    pub fn waits(&self, server: &Server) -> bool {
        self.settings.server_option(server, sources::CONCURRENT_ACCESS.name) == Some("W")
    }

    /// The statement has one connection to the server, so all who read it there must have one user mapping.
    pub fn log_in_as(&self, server: Id, user: Id) -> Result<()> {
        self.logins.lock().entry(server).or_insert(user);
        if self.logs_in_like(server, user) {
            return Ok(());
        }
        // The lack of a mapping is the error to show.
        self.pool(server).and(self.pool_of(server, user)).and(Err(self.two_logins(server, "statement")))
    }

    pub fn two_logins(&self, server: Id, within: &str) -> Error {
        let name = self.catalog.server_by_id(server).map_or("", |server| &server.name);
        Error::unsupported(format!("using server \"{name}\" under two user mappings in one {within}"))
            .with_detail("A view is read under the user mapping of its owner.")
            .with_hint(format!("Give each its own {within}, or let both users have the mapping FOR PUBLIC."))
    }

    /// Whether the statement has that user's mapping for the server.
    pub fn logs_in_like(&self, server: Id, user: Id) -> bool {
        let [own, other] =
            [self.login(server), user].map(|user| self.catalog.mapping_for(server, user).map(|own| own.id));
        own == other
    }

    pub fn login(&self, server: Id) -> Id {
        self.logins.lock().get(&server).copied().unwrap_or(self.user.id)
    }

    pub fn pool(&self, server: Id) -> Result<Arc<Pool>> {
        self.pool_of(server, self.login(server))
    }

    fn pool_of(&self, server: Id, user: Id) -> Result<Arc<Pool>> {
        self.gateway.sources.pool(&self.catalog, &self.gateway.catalog, server, self.catalog.user_by_id(user)?)
    }

    /// For work that needs no snapshot. It uses the transaction's branch there, if that has one.
    pub async fn lease(&self, server: Id) -> Result<Lease> {
        match self.branches.held(server, self).await? {
            Some(held) => Ok(held.lease.within(&self.scope)),
            None => self.pool(server)?.lease(self.handle, &self.scope).await,
        }
    }

    /// One lease for each server that is read or `written`, after any wait for open writers. They are taken in a fixed
    /// order, so two statements cannot wait for each other.
    pub async fn leases(&self, reads: &Reads, written: Option<Id>) -> Result<Leases> {
        let mut reads = reads.clone();
        if let Some(server) = written {
            self.branches.admit_write(self.catalog.server_by_id(server)?, self).await?;
            reads.entry(server).or_default();
        }
        let (mut leases, _claims) = (Leases::new(), self.claim(&reads.keys().copied().collect())?);
        waits::for_outcome(&reads, self).await?;
        for id in reads.into_keys() {
            let writes = written == Some(id);
            let lease = match writes || self.isolation == Isolation::RepeatableRead {
                true => self.branches.join(self.catalog.server_by_id(id)?, writes, None, self).await?,
                false => self.lease(id).await?,
            };
            leases.insert(id, lease);
        }
        Ok(leases)
    }

    /// For a write that reads nothing.
    pub async fn writing(&self, server: Id) -> Result<Lease> {
        Ok(self.leases(&Reads::new(), Some(server)).await?[&server].clone())
    }

    /// Fails if a table that is asked for by name is missing.
    pub async fn describe(&self, server: &Server, schema: &str, selection: &TableSelection) -> Result<Vec<Table>> {
        let tables = self.lease(server.id).await?.describe(schema.to_owned(), selection.clone()).await?;
        if let TableSelection::Only(names) = selection
            && let Some(name) =
                names.iter().find(|name| !tables.iter().any(|table| table.name.name.eq_ignore_ascii_case(name)))
        {
            let message = format!("table \"{schema}.{name}\" does not exist on server \"{}\"", server.name);
            return Err(Error::new(SqlState::UNDEFINED_TABLE, message).with_hint(
                "Check the name, or create the table at the source. A name with capitals needs double quotes.",
            ));
        }
        Ok(tables)
    }

    pub async fn describe_table(&self, server: &Server, table: &TableName) -> Result<Table> {
        if let Some(definition) = &table.definition {
            return self.lease(server.id).await?.examine(definition.clone()).await;
        }
        let mut tables = self.describe(server, &table.schema, &TableSelection::Only(vec![table.name.clone()])).await?;
        tables.pop().ok_or_else(|| Error::internal("a table was neither described nor missed"))
    }
}

/// The schema, if it is given, and the last part of a nickname's name.
pub fn split(name: &Name) -> Result<(Option<&str>, &str)> {
    match &name.0[..] {
        [name] => Ok((None, name)),
        [schema, name] => Ok((Some(schema), name)),
        [database, schema, name] if database == DATABASE => Ok((Some(schema), name)),
        _ => Err(Error::new(SqlState::SYNTAX_ERROR, format!("\"{name}\" has too many parts for a nickname"))
            .with_hint("Write name or schema.name.")),
    }
}
