//! Statements that change the catalog. Here they gather what they need from wrappers and sources, and become
//! [`Change`]s in the transaction's draft.

use fedgate_api::{Error, Result, SqlState, Table};
use fedgate_catalog::{Change, Draft, Existing, Mapping, Name as CatalogName, OptionEdit, View};

use super::Session;
use crate::context::{Context, split};
use crate::gateway::DATABASE;
use crate::sql::{Definition, MappingUser, Name, Object};
use crate::{sources, views};

impl Session {
    pub(super) async fn define(&mut self, definition: &Definition, context: &Context) -> Result<()> {
        for change in context.scope.run(changes(definition, context)).await? {
            if let Change::CreateNickname { name, table, .. } = &change {
                untyped_columns(name, table).into_iter().for_each(|notice| self.notices.push(notice));
            }
            let draft = self.transaction().draft.get_or_insert_with(|| Draft::new(context.catalog.clone()));
            let notices = draft.apply(change)?;
            notices.into_iter().for_each(|notice| self.notices.push(Error::new(SqlState::SUCCESS, notice)));
        }
        Ok(())
    }
}

async fn changes(definition: &Definition, context: &Context) -> Result<Vec<Change>> {
    let catalog = &context.catalog;
    let change = match definition.clone() {
        // `fedgate.schema.name` is a nickname in the gateway's own database.
        Definition::CreateServer { name, .. } | Definition::Rename { object: Object::Server(_), to: name }
            if name == DATABASE =>
        {
            return Err(Error::new(SqlState::RESERVED_NAME, format!("server name \"{name}\" is reserved"))
                .with_hint("Choose another."));
        }
        Definition::CreateServer { name, wrapper, options, existing } => {
            let wrapper = sources::wrapper(&wrapper).map_err(|error| error.about(format_args!("server \"{name}\"")))?;
            Change::CreateServer {
                name,
                wrapper: wrapper.name().to_owned(),
                options,
                specs: sources::server_options(wrapper),
                existing,
            }
        }
        Definition::AlterServer { name, options } => {
            let specs = sources::server_options(sources::wrapper(&catalog.server(&name)?.wrapper)?);
            Change::AlterServer { name, options, specs }
        }
        Definition::CreateMapping { user, server, options, existing } => {
            let wrapper = sources::wrapper(&catalog.server(&server)?.wrapper)?;
            if !wrapper.needs_login() {
                return Err(Error::new(
                    SqlState::WRONG_OBJECT_TYPE,
                    format!("server \"{server}\" takes no user mapping"),
                )
                .with_hint(format!("The {} wrapper does not log in. Leave this statement out.", wrapper.name())));
            }
            Change::CreateMapping {
                server,
                user: user_name(user, context),
                options: sealed(options, context)?,
                existing,
            }
        }
        Definition::AlterMapping { user, server, options } => {
            Change::AlterMapping { server, user: user_name(user, context), options: sealed(options, context)? }
        }
        Definition::CreateSchema { name, existing } => Change::CreateSchema { name, existing },
        Definition::CreateNickname { name, server, table, existing } => {
            let (schema, name) = new_name(&name, context)?;
            // A name that is taken settles the matter without the source, which may be down.
            let table = match catalog.nickname(&schema, &name).filter(|_| existing != Existing::Replace) {
                Some(nickname) => nickname.table.clone(),
                None => context.describe_table(catalog.server(&server)?, &table).await?,
            };
            Change::CreateNickname { schema, name, server, table, existing }
        }
        Definition::CreateView { name, columns, sql, query, existing } => {
            let (schema, name) = new_name(&name, context)?;
            let view = match catalog.view(&schema, &name).filter(|_| existing != Existing::Replace) {
                Some(view) => View::clone(view),
                None => {
                    let (columns, tables) = views::bind(&query, &columns, context).await?;
                    View { id: 0, schema: catalog.schema(&schema)?.id, name, columns, sql, tables }
                }
            };
            Change::CreateView { view, existing }
        }
        Definition::Import { remote_schema, selection, server, schema } => {
            catalog.schema(&schema)?;
            let tables = context.describe(catalog.server(&server)?, &remote_schema, &selection).await?;
            let create = |table: Table| {
                let (schema, name, server) = (schema.clone(), table.name.name.clone(), server.clone());
                Change::CreateNickname { schema, name, server, table, existing: Existing::Fail }
            };
            return Ok(tables.into_iter().map(create).collect());
        }
        Definition::RefreshNickname(name) => {
            let (schema, nickname) = context.nickname(&name)?;
            let table = context.describe_table(catalog.server_by_id(nickname.server)?, &nickname.table.name).await?;
            Change::RefreshNickname { schema, name: nickname.name.clone(), table }
        }
        Definition::RetypeColumn { name, column, ty } => {
            let (schema, nickname) = context.nickname(&name)?;
            let server = catalog.server_by_id(nickname.server)?;
            if !sources::wrapper(&server.wrapper)?.converts_types() {
                return Err(Error::unsupported(format!("LOCAL TYPE on server \"{}\"", server.name))
                    .with_hint("Its columns have firm types. Cast in the query, or in a view at the source."));
            }
            Change::RetypeColumn { schema, name: nickname.name.clone(), column, ty }
        }
        Definition::Rename { object, to } => Change::Rename { object: catalog_name(object, context)?, to },
        Definition::Drop { objects, if_exists, cascade } => {
            let objects = objects.into_iter().map(|object| catalog_name(object, context)).collect::<Result<_>>()?;
            Change::Drop { objects, if_exists, cascade }
        }
    };
    Ok(vec![change])
}

/// As the computed columns of a SQLite view are. Numbers in them would sort as text.
fn untyped_columns(nickname: &str, table: &Table) -> Option<Error> {
    let names: Vec<_> =
        table.columns.iter().filter(|column| column.declared.is_empty()).map(|column| column.name.as_str()).collect();
    let message =
        format!("these columns of \"{nickname}\" have no declared type and are read as text: {}", names.join(", "));
    let hint = "Give each its type with ALTER NICKNAME ... ALTER COLUMN ... LOCAL TYPE ...";
    (!names.is_empty()).then(|| Error::new(SqlState::SUCCESS, message).with_hint(hint))
}

/// Without a schema, a new nickname or view goes into the first of the search path.
fn new_name(name: &Name, context: &Context) -> Result<(String, String)> {
    let (schema, name) = split(name)?;
    let schema = schema.or_else(|| context.search_path().next()).ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_SCHEMA, "no schema has been selected to create in")
            .with_hint("Write schema.name, or SET search_path to a schema that exists.")
    })?;
    Ok((context.catalog.schema(schema)?.name.clone(), name.to_owned()))
}

fn catalog_name(object: Object, context: &Context) -> Result<CatalogName> {
    Ok(match object {
        Object::Server(name) => CatalogName::Server(name),
        Object::Schema(name) => CatalogName::Schema(name),
        Object::Mapping(user, server) => CatalogName::Mapping { server, user: user_name(user, context) },
        Object::Nickname(name) => {
            located(&name, context).map(|(schema, name)| CatalogName::Nickname { schema, name })?
        }
        Object::View(name) => located(&name, context).map(|(schema, name)| CatalogName::View { schema, name })?,
    })
}

/// The schema and the own name of a nickname or view. For one that is not there, the catalog is left to say so.
fn located(name: &Name, context: &Context) -> Result<(String, String)> {
    let (given, own_name) = split(name)?;
    let expected = || given.or_else(|| context.search_path().next()).unwrap_or_default().to_owned();
    Ok((context.defined(name).map_or_else(|_| expected(), |(schema, _)| schema), own_name.to_owned()))
}

fn user_name(user: MappingUser, context: &Context) -> Option<String> {
    match user {
        MappingUser::Public => None,
        MappingUser::Current => Some(context.user.name.clone()),
        MappingUser::Named(name) => Some(name),
    }
}

/// The password is encrypted before it goes any further.
fn sealed(mut edits: Vec<OptionEdit>, context: &Context) -> Result<Vec<OptionEdit>> {
    for edit in &mut edits {
        if let OptionEdit::Add(name, value) | OptionEdit::Set(name, value) = edit
            && name == Mapping::PASSWORD
        {
            *value = context.gateway.catalog.keyring().seal(value)?;
        }
    }
    Ok(edits)
}
