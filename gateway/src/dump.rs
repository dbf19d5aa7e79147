//! `fedgate dump`: the catalog as a script that restores it, and the reading of that script's DESCRIBED BY clauses.
//!
//! Those hold what the catalog has recorded of each object. So a restore asks no source, and shows no column
//! that a remote table has gained since.

use std::collections::{BTreeMap, BTreeSet};

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Options, Result, SqlState, Table, TableName, postgres_literal, quote_identifier};
use fedgate_catalog::{
    ADMIN, Binding, DATABASE_ID, Id, Keyring, ListedColumn, Mapping, Nickname, Queue, Snapshot, Subscription, Tables,
    Target, User, View, ViewColumn,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::password;
use crate::sql::Name;

/// The version of what follows DESCRIBED BY. Its parts are those of the stored catalog.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize, Deserialize)]
struct DescribedNickname {
    table: Table,
    local_types: BTreeMap<String, Type>,
    listed: Vec<ListedColumn>,
}

#[derive(Serialize, Deserialize)]
struct DescribedView {
    columns: Vec<ViewColumn>,
    /// Each with the name of the object whose id its target has, since ids change with a restore.
    tables: Vec<(Binding, Vec<String>)>,
}

#[derive(Serialize, Deserialize)]
struct DescribedQueue {
    is_stopped: bool,
}

#[derive(Serialize, Deserialize)]
struct DescribedSubscription {
    #[serde(flatten)]
    tables: Tables,
    /// Where its SELECT is as it was written, and so may have an old name for the nickname.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nickname: Option<Vec<String>>,
}

/// With a `keyring`, remote passwords are in clear. Otherwise they stay encrypted with the gateway's key.
///
/// It goes by names, not ids, so a restored catalog gives the same script.
pub fn script(catalog: &Snapshot, keyring: Option<&Keyring>) -> Result<String> {
    let mut script = Script { catalog, lines: Vec::new() };
    catalog.users().try_for_each(|user| script.user(user))?;
    let start = script.lines.len();
    for (user, (role, option)) in catalog.users().flat_map(|user| user.roles.iter().map(move |role| (user, role))) {
        let option = if *option { " WITH ADMIN OPTION" } else { "" };
        script.lines.push(format!("GRANT {} TO {}{option}", script.name(*role)?, quote_identifier(&user.name)));
    }
    script.lines[start..].sort();
    for plugin in catalog.plugins() {
        let (name, library) = (quote_identifier(&plugin.name), postgres_literal(&plugin.library));
        script.lines.push(format!("CREATE WRAPPER {name} LIBRARY {library}{}", clause(&plugin.options)));
    }
    for server in catalog.servers() {
        let (name, wrapper) = (quote_identifier(&server.name), quote_identifier(catalog.wrapper_name(server)));
        script.lines.push(format!("CREATE SERVER {name} WRAPPER {wrapper}{}", clause(&server.options)));
    }
    let start = script.lines.len();
    catalog.mappings().try_for_each(|mapping| script.mapping(mapping, keyring))?;
    script.lines[start..].sort();
    script.lines.push("DROP SCHEMA public".to_owned());
    script.lines.extend(catalog.schemas().map(|schema| format!("CREATE SCHEMA {}", quote_identifier(&schema.name))));
    let mut objects = Vec::from_iter(catalog.owned().chain(catalog.users().map(|user| user.id)));
    objects.sort_by_cached_key(|id| catalog.naming(*id).ok());
    objects.iter().filter_map(|id| catalog.nickname_by_id(*id).ok()).try_for_each(|own| script.nickname(own))?;
    let mut written = BTreeSet::new();
    objects.iter().filter_map(|id| catalog.view_by_id(*id).ok()).try_for_each(|own| script.view(own, &mut written))?;
    catalog.queues().try_for_each(|queue| script.queue(queue))?;
    catalog.subscriptions().try_for_each(|subscription| script.subscription(subscription))?;
    script.lines.push(format!("REVOKE ALL ON DATABASE {} FROM PUBLIC", script.name(DATABASE_ID)?));
    objects.into_iter().try_for_each(|id| script.properties(id))?;
    let heading =
        format!("-- The catalog of fedgate {}. Run it as {ADMIN} on a new gateway.", env!("CARGO_PKG_VERSION"));
    Ok(format!("{heading}\nBEGIN;\n{};\nCOMMIT;\n", script.lines.join(";\n")))
}

struct Script<'a> {
    catalog: &'a Snapshot,
    lines: Vec<String>,
}

impl Script<'_> {
    fn name(&self, id: Id) -> Result<String> {
        Ok(Vec::from_iter(self.catalog.naming(id)?.1.into_iter().map(quote_identifier)).join("."))
    }

    /// `None` is PUBLIC.
    fn role(&self, id: Option<Id>) -> Result<String> {
        id.map_or(Ok("PUBLIC".to_owned()), |id| self.name(id))
    }

    fn user(&mut self, user: &User) -> Result<()> {
        let (name, verb) = (quote_identifier(&user.name), if user.name == ADMIN { "ALTER" } else { "CREATE" });
        let flags = [(user.superuser, "SUPERUSER"), (user.login, "LOGIN"), (user.inherit, "INHERIT")];
        let mut words = Vec::from(flags.map(|(on, word)| format!("{}{word}", if on { "" } else { "NO" })));
        words.push(format!(
            "PASSWORD {}",
            user.verifier.as_ref().map_or("NULL".to_owned(), |own| postgres_literal(&password::text(own)))
        ));
        words.extend(user.connection_limit.map(|limit| format!("CONNECTION LIMIT {limit}")));
        let end = user.valid_until.map(|end| Type::TimestampTz.to_text(&Value::Int(end), &Zone::utc())).transpose()?;
        words.extend(end.map(|end| format!("VALID UNTIL '{end}'")));
        self.lines.push(format!("{verb} ROLE {name} {}", words.join(" ")));
        for (setting, value) in &user.settings {
            let values = Name::list(value, ',').filter(|_| setting == "search_path").unwrap_or(vec![value.clone()]);
            let values = Vec::from_iter(values.iter().map(|value| postgres_literal(value))).join(", ");
            self.lines.push(format!("ALTER ROLE {name} SET {} TO {values}", quote_identifier(setting)));
        }
        Ok(())
    }

    fn mapping(&mut self, mapping: &Mapping, keyring: Option<&Keyring>) -> Result<()> {
        let mut options = mapping.options.clone();
        match (options.remove(Mapping::PASSWORD), keyring) {
            (Some(sealed), Some(keyring)) => options.insert(Mapping::PASSWORD, keyring.unseal(&sealed)?),
            (Some(sealed), None) => options.insert(Mapping::SEALED_PASSWORD, sealed),
            (None, _) => None,
        };
        let (user, server) = (self.role(mapping.user)?, self.name(mapping.server)?);
        self.lines.push(format!("CREATE USER MAPPING FOR {user} SERVER {server}{}", clause(&options)));
        Ok(())
    }

    fn nickname(&mut self, nickname: &Nickname) -> Result<()> {
        let Nickname { id, server, table, local_types, listed, .. } = nickname.clone();
        let [schema, remote] = [&table.name.schema, &table.name.name].map(|part| quote_identifier(part));
        let (name, server, described) =
            (self.name(id)?, self.name(server)?, described(DescribedNickname { table, local_types, listed })?);
        self.lines.push(format!("CREATE NICKNAME {name} FOR {server}.{schema}.{remote}\n  {described}"));
        Ok(())
    }

    /// After the views that it reads.
    fn view(&mut self, view: &View, written: &mut BTreeSet<Id>) -> Result<()> {
        let catalog = self.catalog;
        if !written.insert(view.id) {
            return Ok(());
        }
        view.uses().filter_map(|id| catalog.view_by_id(id).ok()).try_for_each(|inner| self.view(inner, written))?;
        let named = |binding: &Binding| {
            let mut binding = binding.clone();
            let parts = id_of(&mut binding.target).map(|id| catalog.naming(std::mem::take(id))).transpose()?;
            Ok((binding, parts.into_iter().flat_map(|(_, parts)| parts).map(str::to_owned).collect()))
        };
        let tables = view.tables.iter().map(named).collect::<Result<_>>()?;
        let described = described(DescribedView { columns: view.columns.clone(), tables })?;
        self.lines.push(format!("CREATE VIEW {}\n  {described}\n  AS {}", self.name(view.id)?, view.sql));
        Ok(())
    }

    fn queue(&mut self, Queue { id, source, target, options, is_stopped, .. }: &Queue) -> Result<()> {
        let (name, source, target) = (self.name(*id)?, self.name(*source)?, self.name(*target)?);
        let rest = format!("{}\n  {}", clause(options), described(DescribedQueue { is_stopped: *is_stopped })?);
        self.lines.push(format!("CREATE QUEUE {name} FROM SERVER {source} TO SERVER {target}{rest}"));
        Ok(())
    }

    fn subscription(&mut self, own: &Subscription) -> Result<()> {
        let (Tables { target, columns, computation, .. }, queue) = (&own.tables, self.catalog.queue_by_id(own.queue)?);
        let target = match own.target_nickname {
            Some(nickname) => self.name(nickname)?,
            None => {
                [self.name(queue.target)?, quote_identifier(&target.schema), quote_identifier(&target.name)].join(".")
            }
        };
        let item =
            |(source, name): &(String, String)| format!("{} AS {}", quote_identifier(source), quote_identifier(name));
        let list =
            columns.as_ref().map_or("*".to_owned(), |columns| Vec::from_iter(columns.iter().map(item)).join(", "));
        let (name, queue, read) = (self.name(own.id)?, self.name(queue.id)?, self.name(own.nickname)?);
        let nickname = self.catalog.naming(own.nickname)?.1.into_iter().map(str::to_owned).collect();
        let (query, nickname) = computation.as_ref().map(|own| (own.sql.clone(), nickname)).unzip();
        let described = described(DescribedSubscription { tables: own.tables.clone(), nickname })?;
        let query = query.unwrap_or_else(|| format!("SELECT {list} FROM {read}"));
        let rest = format!("{}\n  {described}\n  AS {query}", clause(&own.options));
        self.lines.push(format!("CREATE SUBSCRIPTION {name} ON QUEUE {queue} INTO {target}{rest}"));
        Ok(())
    }

    fn properties(&mut self, id: Id) -> Result<()> {
        let (properties, name) = (self.catalog.properties(id), self.name(id)?);
        let (object, owner) = (format!("{} {name}", self.catalog.naming(id)?.0), self.role(properties.owner)?);
        if properties.owner.is_some() && owner != quote_identifier(ADMIN) {
            self.lines.push(format!("ALTER {object} OWNER TO {owner}"));
        }
        self.lines
            .extend(properties.withheld.iter().map(|own| format!("REVOKE {} ON {object} FROM {owner}", own.keyword())));
        for grant in &properties.grants {
            let column = grant.column.as_ref().map(|name| format!(" ({})", quote_identifier(name))).unwrap_or_default();
            let mut line =
                format!("GRANT {}{column} ON {object} TO {}", grant.privilege.keyword(), self.role(grant.grantee)?);
            line.extend(grant.grantable.then_some(" WITH GRANT OPTION"));
            if Some(grant.grantor) != properties.owner {
                line.push_str(&format!(" GRANTED BY {}", self.name(grant.grantor)?));
            }
            self.lines.push(line);
        }
        for (column, text) in &properties.comments {
            let target =
                if column.is_empty() { object.clone() } else { format!("COLUMN {name}.{}", quote_identifier(column)) };
            self.lines.push(format!("COMMENT ON {target} IS {}", postgres_literal(text)));
        }
        Ok(())
    }
}

fn clause(options: &Options) -> String {
    let list = Vec::from_iter(options.iter().map(|(name, value)| format!("{name} {}", postgres_literal(value))));
    if list.is_empty() { String::new() } else { format!(" OPTIONS ({})", list.join(", ")) }
}

fn described(content: impl Serialize) -> Result<String> {
    let json = serde_json::to_string(&Versioned { format: FORMAT, content }).map_err(Error::internal)?;
    Ok(format!("DESCRIBED BY {}", postgres_literal(&json)))
}

fn id_of(target: &mut Target) -> Option<&mut Id> {
    match target {
        Target::Nickname(id) | Target::View(id) | Target::Remote { server: id, .. } => Some(id),
        Target::System(_) => None,
    }
}

/// What a dump has recorded is taken on trust.
pub fn require_restorer(context: &Context) -> Result<()> {
    context.catalog.require_superuser(context.user.id, "to restore a dump")
}

fn read<T: DeserializeOwned>(text: &str, context: &Context) -> Result<T> {
    require_restorer(context)?;
    match serde_json::from_str::<Versioned<T>>(text).map_err(damaged)? {
        Versioned { format: FORMAT, content } => Ok(content),
        Versioned { format, .. } => Err(damaged(format_args!("it has format {format}"))),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(
        SqlState::INVALID_PARAMETER_VALUE,
        format!("DESCRIBED BY is not as this fedgate's dump writes it: {cause}"),
    )
    .with_hint("Leave the clause out to have the source asked.")
}

pub fn nickname(text: &str, server: Id, name: TableName, context: &Context) -> Result<Nickname> {
    let DescribedNickname { table, local_types, listed } = read(text, context)?;
    let width = table.columns.len();
    if table.primary_key.iter().any(|index| *index >= width) || ![0, width].contains(&listed.len()) {
        return Err(damaged("its columns do not add up"));
    }
    let name = if table.name.definition.is_some() { table.name.clone() } else { name };
    Ok(Nickname { local_types, listed, ..Nickname::unnamed(server, Table { name, ..table }) })
}

pub fn is_stopped(text: &str, context: &Context) -> Result<bool> {
    read(text, context).map(|DescribedQueue { is_stopped }| is_stopped)
}

/// With the name of its nickname, if the SELECT is not to be trusted for that.
pub fn tables(text: &str, context: &Context) -> Result<(Tables, Option<Name>)> {
    let DescribedSubscription { tables, nickname } = read(text, context)?;
    if tables.computation.as_ref().is_some_and(|own| own.sources.len() != own.table.columns.len()) {
        return Err(damaged("its columns do not add up"));
    }
    Ok((tables, nickname.map(Name)))
}

pub fn view(text: &str, context: &Context) -> Result<(Vec<ViewColumn>, Vec<Binding>)> {
    let (DescribedView { columns, tables }, catalog) = (read(text, context)?, &context.catalog);
    let bind = |(mut binding, name): (Binding, Vec<String>)| {
        let found = match (&binding.target, &name[..]) {
            (Target::Nickname(_), [schema, name]) => catalog.nickname(schema, name).map(|own| own.id),
            (Target::View(_), [schema, name]) => catalog.view(schema, name).map(|own| own.id),
            (Target::Remote { .. }, [server]) => Some(catalog.server(server)?.id),
            _ => None,
        };
        if let Some(id) = id_of(&mut binding.target) {
            let missing =
                || Error::new(SqlState::UNDEFINED_TABLE, format!("relation \"{}\" does not exist", name.join(".")));
            *id = found.ok_or_else(missing)?;
        }
        Ok(binding)
    };
    Ok((columns, tables.into_iter().map(bind).collect::<Result<_>>()?))
}
