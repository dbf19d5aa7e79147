//! Statements that change the catalog. Here they gather what they need from wrappers and sources, and become
//! [`Change`]s in the transaction's draft.

mod foreign;
mod replication;
mod users;
mod wrappers;

use fedgate_api::{Error, LoginUse, Result, SqlState, Table};
use fedgate_catalog::{
    Change, Draft, Existing, Granting, Id, Mapping, Membership, Name as CatalogName, Nickname, OptionEdit, Part,
    Privilege, Server, View,
};

use super::Session;
use crate::context::{Context, split};
use crate::sql::{Definition, GrantTarget, Name, Object, Role};
use crate::{dump, sources, views};

impl Session {
    pub(super) async fn define(&mut self, definition: &Definition, context: &Context) -> Result<()> {
        for change in context.scope.run(changes(definition, context)).await? {
            let (notices, server) = match &change {
                Change::CreateNickname { nickname, .. } => (Vec::from_iter(untyped_columns(nickname)), None),
                Change::CreateServer { server: Server { name, .. }, .. } | Change::AlterServer { name, .. } => {
                    (Vec::new(), Some(name.clone()))
                }
                _ => (Vec::new(), None),
            };
            let draft = self.transaction().draft.get_or_insert_with(|| Draft::new(context.catalog.clone()));
            let mut notices = [notices, draft.apply(change, context.user.id)?].concat();
            if let Definition::Replicate(replicate) = definition {
                notices.extend(context.scope.run(replication::check(replicate, draft.snapshot(), context)).await?);
            }
            if let Some(server) = server.and_then(|own| draft.snapshot().server(&own).ok()) {
                sources::check_options(server, draft.snapshot())?;
            }
            notices.into_iter().for_each(|notice| self.notices.push(notice));
        }
        Ok(())
    }
}

async fn changes(definition: &Definition, context: &Context) -> Result<Vec<Change>> {
    let catalog = &context.catalog;
    let users = |roles: Vec<Role>| roles.into_iter().map(|role| user(role, context)).collect::<Result<Vec<_>>>();
    let change = match definition.clone() {
        Definition::CreateExtension(name) => {
            if sources::wrappers().all(|wrapper| !wrapper.aliases().contains(&name.as_str())) {
                return Err(Error::unsupported(format!("the extension {name}"))
                    .with_hint("Install it at the source, and name it in the server's option EXTENSIONS."));
            }
            context.notices.push(Error::new(SqlState::SUCCESS, format!("{name} is built in, skipping")));
            return Ok(Vec::new());
        }
        Definition::CreateUser { name, options, existing } => return users::create(name, options, existing, context),
        Definition::AlterUser { user: role, options } => {
            Change::AlterUser { name: user(role, context)?, edits: users::edits(&options, context)? }
        }
        Definition::CreateWrapper { name, library, options, existing } => {
            wrappers::create(name, library, &options, existing, context).await?
        }
        Definition::CreateServer { name, wrapper, options, existing } => {
            let found = wrappers::find(&wrapper, catalog);
            let (wrapper, plugin) = found.map_err(|error| error.about(format_args!("server \"{name}\"")))?;
            let server =
                Server { id: 0, name, wrapper: wrapper.name().to_owned(), plugin, options: Default::default() };
            Change::CreateServer { server, options, specs: sources::server_options(wrapper), existing }
        }
        Definition::AlterServer { name, options } => {
            let specs = sources::server_options(sources::wrapper(&catalog.server(&name)?.wrapper)?);
            Change::AlterServer { name, options, specs }
        }
        Definition::CreateMapping { user, server, options, existing } => {
            let wrapper = sources::wrapper(&catalog.server(&server)?.wrapper)?;
            if wrapper.login_use() == LoginUse::None {
                return Err(Error::new(
                    SqlState::WRONG_OBJECT_TYPE,
                    format!("server \"{server}\" takes no user mapping"),
                )
                .with_hint(format!("The {} wrapper does not log in. Leave this statement out.", wrapper.name())));
            }
            Change::CreateMapping { server, user: grantee(user, context), options: stored(options, context)?, existing }
        }
        Definition::AlterMapping { user, server, options } => {
            Change::AlterMapping { server, user: grantee(user, context), options: stored(options, context)? }
        }
        Definition::CreateSchema { name, owner, existing } => {
            let owner = owner.map(|role| user(role, context)).transpose()?;
            Change::CreateSchema { name: name.or(owner.clone()).unwrap_or_default(), owner, existing }
        }
        Definition::CreateNickname { name, server, table, described, existing } => {
            let define = async |server: &Server, _: &str, _: &str| match &described {
                Some(text) => dump::nickname(text, server.id, table.clone(), context),
                None => Ok(Nickname::unnamed(server.id, context.describe_table(server, &table).await?)),
            };
            new_nickname(&name, &server, existing, define, context).await?
        }
        Definition::CreateForeignTable { is_nickname, name, columns, server, options, existing } => {
            let define = async |server: &Server, schema: &str, name: &str| {
                if is_nickname && sources::wrapper(&server.wrapper)?.nickname_options().is_empty() {
                    let message = format!("the tables of server \"{}\" go by name, not by options", server.name);
                    return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message)
                        .with_hint(format!("Write CREATE NICKNAME {name} FOR {}.schema.table.", server.name)));
                }
                foreign::table(server, [schema, name], &columns, &options, context).await
            };
            new_nickname(&name, &server, existing, define, context).await?
        }
        Definition::CreateView { name, columns, described, sql, query, existing } => {
            let (schema, schema_name, name) = new_name(&name, context)?;
            let view = match catalog.view(schema_name, &name).filter(|_| existing != Existing::Replace) {
                Some(view) => View::clone(view),
                None => {
                    let (columns, tables) = match described {
                        Some(text) => dump::view(&text, context)?,
                        None => views::bind(&query, &columns, context).await?,
                    };
                    View { id: 0, schema, name, columns, sql, tables }
                }
            };
            Change::CreateView { view, existing }
        }
        Definition::Import { remote_schema, selection, server, schema } => {
            let (schema, server) = (catalog.schema(&schema)?.id, usable(&server, context)?);
            let create = |table: Table| Change::CreateNickname {
                nickname: Nickname { schema, ..Nickname::unnamed(server.id, table) },
                existing: Existing::Fail,
            };
            return Ok(context.describe(server, &remote_schema, &selection).await?.into_iter().map(create).collect());
        }
        Definition::RefreshNickname(name) => {
            let (_, nickname) = context.nickname(&name)?;
            let server = usable(&catalog.server_by_id(nickname.server)?.name, context)?;
            let table = context.describe_table(server, &nickname.table.name).await?;
            Change::RefreshNickname { nickname: catalog_name(Object::Nickname(name), context)?, table }
        }
        Definition::Replicate(replicate) => Change::Replication(replication::change(replicate, context).await?),
        Definition::RetypeColumn { name, column, ty } => {
            let server = catalog.server_by_id(context.nickname(&name)?.1.server)?;
            if !sources::wrapper(&server.wrapper)?.converts_types() {
                return Err(Error::unsupported(format!("LOCAL TYPE on server \"{}\"", server.name))
                    .with_hint("Its columns have firm types. Cast in the query, or in a view at the source."));
            }
            Change::RetypeColumn { nickname: catalog_name(Object::Nickname(name), context)?, column, ty }
        }
        Definition::Rename { object, to } => Change::Rename { object: catalog_name(object, context)?, to },
        Definition::Move { relation, schema } => Change::Move { relation: catalog_name(relation, context)?, schema },
        Definition::SetOwner { object, owner } => {
            Change::SetOwner { object: catalog_name(object, context)?, owner: user(owner, context)? }
        }
        Definition::Comment { object, column, text } => {
            Change::Comment { object: catalog_name(object, context)?, column, text }
        }
        Definition::Grant { privileges, target, grantees, grantor, option, revocation } => Change::Grant(Granting {
            privileges,
            objects: granted(target, context)?,
            grantees: grantees.into_iter().map(|role| grantee(role, context)).collect(),
            grantor: grantor.map(|role| user(role, context)).transpose()?,
            option,
            revocation,
        }),
        Definition::Membership { roles, members, option, revokes } => {
            Change::Membership(Membership { roles, members: users(members)?, revokes, option })
        }
        Definition::Reassign { users: roles, to } => Change::Reassign { users: users(roles)?, to: user(to, context)? },
        Definition::DropOwned { users: roles, cascade } => Change::DropOwned { users: users(roles)?, cascade },
        Definition::Drop { objects, if_exists, cascade } => {
            let is_own =
                |object: &Object| matches!(object, Object::User(name) if *name == context.settings.session_user.name);
            if objects.iter().any(is_own) {
                return Err(Error::new(SqlState::OBJECT_IN_USE, "the session's user cannot be dropped"));
            }
            let objects = objects.into_iter().map(|object| catalog_name(object, context)).collect::<Result<_>>()?;
            Change::Drop { objects, if_exists, cascade }
        }
    };
    Ok(vec![change])
}

/// `define` gets the server, and the new nickname's schema and name.
async fn new_nickname(
    name: &Name,
    server: &str,
    existing: Existing,
    define: impl AsyncFnOnce(&Server, &str, &str) -> Result<Nickname>,
    context: &Context,
) -> Result<Change> {
    let ((schema, schema_name, name), server) = (new_name(name, context)?, usable(server, context)?);
    // A name that is taken settles the matter without the source, which may be down.
    let nickname = match context.catalog.nickname(schema_name, &name).filter(|_| existing != Existing::Replace) {
        Some(nickname) => Nickname { server: server.id, ..Nickname::clone(nickname) },
        None => define(server, schema_name, &name).await?,
    };
    Ok(Change::CreateNickname { nickname: Nickname { schema, name, ..nickname }, existing })
}

/// The catalog checks this too, but only after the source has said which tables it has.
fn usable<'a>(server: &str, Context { catalog, user, .. }: &'a Context) -> Result<&'a Server> {
    let server = catalog.server(server)?;
    catalog.require(user.id, Privilege::Usage, server.id, Part::Whole).map(|()| &**server)
}

fn granted(target: GrantTarget, context: &Context) -> Result<Vec<CatalogName>> {
    let catalog = &context.catalog;
    let tables = |schema: String| {
        let id = catalog.schema(&schema)?.id;
        let nicknames = catalog.nicknames().map(|own| (own.schema, &own.name));
        let all = nicknames.chain(catalog.views().map(|own| (own.schema, &own.name))).filter(|own| own.0 == id);
        Ok(Vec::from_iter(all.map(|(_, name)| CatalogName::Relation {
            schema: schema.clone(),
            name: name.clone(),
            is_view: None,
        })))
    };
    match target {
        GrantTarget::Objects(objects) => objects.into_iter().map(|object| catalog_name(object, context)).collect(),
        GrantTarget::TablesIn(schemas) => Ok(schemas.into_iter().map(tables).collect::<Result<Vec<_>>>()?.concat()),
    }
}

/// As the computed columns of a SQLite view are. Numbers in them would sort as text.
fn untyped_columns(Nickname { name: nickname, table, local_types, .. }: &Nickname) -> Option<Error> {
    let untyped = table.columns.iter().filter(|own| own.declared.is_empty() && !local_types.contains_key(&own.name));
    let names: Vec<_> = untyped.map(|column| column.name.as_str()).collect();
    let message =
        format!("these columns of \"{nickname}\" have no declared type and are read as text: {}", names.join(", "));
    let hint = "Give each its type with ALTER NICKNAME ... ALTER COLUMN ... LOCAL TYPE ...";
    (!names.is_empty()).then(|| Error::new(SqlState::SUCCESS, message).with_hint(hint))
}

/// Without a schema, a new nickname or view goes into the first of the search path. Returns that schema's id and
/// name, and its own.
fn new_name<'a>(name: &Name, context: &'a Context) -> Result<(Id, &'a str, String)> {
    let (schema, name) = split(name)?;
    let schema = schema.or_else(|| context.search_path().next()).ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_SCHEMA, "no schema has been selected to create in")
            .with_hint("Write schema.name, or SET search_path to a schema that exists.")
    })?;
    let schema = context.catalog.schema(schema)?;
    context.catalog.require(context.user.id, Privilege::Create, schema.id, Part::Whole)?;
    Ok((schema.id, &schema.name, name.to_owned()))
}

fn catalog_name(object: Object, context: &Context) -> Result<CatalogName> {
    // For a relation that is not there, the catalog is left to say so.
    let relation = |name: Name, is_view| {
        let (given, own_name) = split(&name)?;
        let expected = || given.or_else(|| context.search_path().next()).unwrap_or_default().to_owned();
        let schema = context.defined(&name).map_or_else(|_| expected(), |(schema, _)| schema);
        Ok(CatalogName::Relation { schema, name: own_name.to_owned(), is_view })
    };
    match object {
        Object::Database(name) => Ok(CatalogName::Database(name)),
        Object::User(name) => Ok(CatalogName::User(name)),
        Object::Wrapper(name) => wrappers::require_own(&name).map(|()| CatalogName::Plugin(name)),
        Object::Server(name) => Ok(CatalogName::Server(name)),
        Object::Schema(name) => Ok(CatalogName::Schema(name)),
        Object::Queue(name) => Ok(CatalogName::Queue(name)),
        Object::Subscription(name) => Ok(CatalogName::Subscription(name)),
        Object::Mapping(user, server) => Ok(CatalogName::Mapping { server, user: grantee(user, context) }),
        Object::Nickname(name) | Object::ForeignTable(name) => relation(name, Some(false)),
        Object::View(name) => relation(name, Some(true)),
        Object::Table(name) => relation(name, None),
    }
}

/// `None` is PUBLIC.
fn grantee(role: Role, Context { catalog, settings, user, .. }: &Context) -> Option<String> {
    match role {
        Role::Public => None,
        Role::Current => Some(user.name.clone()),
        Role::Session => {
            Some(catalog.user_by_id(settings.session_user.id).unwrap_or(&settings.session_user).name.clone())
        }
        Role::Named(name) => Some(name),
    }
}

fn user(role: Role, context: &Context) -> Result<String> {
    grantee(role, context).ok_or_else(|| Error::new(SqlState::UNDEFINED_OBJECT, "role \"public\" does not exist"))
}

/// A mapping's options under the names that the catalog has for them. The password is encrypted before it goes any
/// further.
fn stored(mut edits: Vec<OptionEdit>, context: &Context) -> Result<Vec<OptionEdit>> {
    for edit in &mut edits {
        let (name, value) = match edit {
            OptionEdit::Add(name, value) | OptionEdit::Set(name, value) => (name, Some(value)),
            OptionEdit::Drop(name) => (name, None),
        };
        match (name.as_str(), value) {
            ("USER", _) => Mapping::USER.clone_into(name),
            (Mapping::SEALED_PASSWORD, value) => {
                dump::require_restorer(context)?;
                if value.is_some_and(|own| context.gateway.catalog.keyring().unseal(own).is_err()) {
                    let warning = Error::new(SqlState::WARNING, "the remote password was encrypted with another key");
                    context.notices.push(warning.with_hint("Restore secret.key, or set REMOTE_PASSWORD again."));
                }
                Mapping::PASSWORD.clone_into(name);
            }
            ("PASSWORD" | Mapping::PASSWORD, value) => {
                Mapping::PASSWORD.clone_into(name);
                if let Some(value) = value {
                    *value = context.gateway.catalog.keyring().seal(value)?;
                }
            }
            _ => {}
        }
    }
    Ok(edits)
}
