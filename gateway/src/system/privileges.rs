//! Grants as clients see them: in access lists, in views, and through `has_table_privilege` and its kin.

use std::collections::BTreeMap;

use fedgate_api::types::{Array, Value};
use fedgate_api::{Error, Result, SqlState, quote_identifier};
use fedgate_catalog::{DATABASE, Grant, Id, Part, Privilege, Snapshot};

use super::Contents;
use super::aliases::{class, schema_oid};
use super::classes::{Class, schema_name};
use super::contents::Cell;
use super::roles::{role_name, role_or_public, yes_or_no};
use super::views::Filler;
use crate::context::Context;

pub const VIEWS: &[Filler] = &[
    ("information_schema.table_privileges", table_privileges),
    ("information_schema.role_table_grants", table_privileges),
    ("information_schema.column_privileges", |context| {
        let each_column = |(class, grant): (Class, Grant)| {
            let mut names = context.catalog.column_names(class.oid());
            names.retain(|name| grant.column.as_ref().is_none_or(|own| own == name));
            names.into_iter().map(move |name| (class.clone(), Grant { column: Some(name), ..grant.clone() }))
        };
        let grants = relation_grants(context).filter(|(_, grant)| Privilege::ON_COLUMNS.contains(&grant.privilege));
        let grants: Vec<_> = grants.flat_map(each_column).collect();
        standard(grants.clone(), context).beside(contents!(context, grants, |(_, grant)| {
            column_name: grant.column.as_ref(),
        }))
    }),
    ("syscat.privileges", |context| {
        let catalog = &context.catalog;
        let all = catalog.owned().flat_map(|id| grants(id, catalog).into_iter().map(move |grant| (id, grant)));
        contents!(context, all, |(id, grant)| {
            kind: context.catalog.naming(*id).ok().map(|(kind, _)| kind),
            schema_name: context.catalog.naming(*id).ok().and_then(|(_, parts)| parts.iter().rev().nth(1).copied()),
            name: context.catalog.naming(*id).ok().and_then(|(_, parts)| parts.last().copied()),
            column_name: grant.column.as_ref(),
            grantee: role_or_public(grant.grantee, &context.catalog),
            privilege: grant.privilege.keyword(),
            grantor: role_name(grant.grantor, &context.catalog),
            grantable: grant.grantable,
        })
    }),
];

fn table_privileges(context: &Context) -> Contents {
    let grants: Vec<_> = relation_grants(context).filter(|(_, grant)| grant.column.is_none()).collect();
    standard(grants.clone(), context).beside(contents!(context, grants, |(_, grant)| {
        with_hierarchy: yes_or_no(grant.privilege == Privilege::Select),
    }))
}

fn standard(grants: Vec<(Class, Grant)>, context: &Context) -> Contents {
    contents!(context, grants, |(class, grant)| {
        grantor: role_name(grant.grantor, &context.catalog),
        grantee: role_or_public(grant.grantee, &context.catalog),
        table_catalog: DATABASE,
        table_schema: schema_name(class.schema(), &context.catalog),
        table_name: class.name(),
        privilege_type: grant.privilege.keyword(),
        is_grantable: yes_or_no(grant.grantable || grant.grantee == Some(class.owner(context))),
    })
}

/// Those that the user has made or been given.
fn relation_grants(context: &Context) -> impl Iterator<Item = (Class, Grant)> {
    let (catalog, is_own) = (&context.catalog, |role| context.catalog.acts_as(context.user.id, role));
    let all = Class::all(catalog)
        .flat_map(|class| grants(class.oid(), catalog).into_iter().map(move |own| (class.clone(), own)));
    all.filter(move |(_, grant)| is_own(grant.grantor) || grant.grantee.is_none_or(is_own))
}

/// With those that the owner has by owning it.
fn grants(object: Id, catalog: &Snapshot) -> Vec<Grant> {
    let properties = catalog.properties(object);
    let kept = catalog.privileges_on(object).iter().filter(|privilege| !properties.withheld.contains(privilege));
    let own = |&privilege| {
        Some(Grant { grantee: properties.owner, grantor: properties.owner?, privilege, column: None, grantable: false })
    };
    kept.filter_map(own).chain(properties.grants.iter().cloned()).collect()
}

/// The `aclitem`s of an object or of one of its columns. `None` while nothing has been granted or revoked.
pub fn acl(object: Id, column: Option<&str>, catalog: &Snapshot) -> Option<Vec<String>> {
    let (properties, is_meant) = (catalog.properties(object), |grant: &Grant| grant.column.as_deref() == column);
    if !properties.grants.iter().any(is_meant) && (column.is_some() || properties.withheld.is_empty()) {
        return None;
    }
    let mut items: Vec<(_, BTreeMap<_, bool>)> = Vec::new();
    for Grant { grantee, grantor, privilege, grantable, .. } in grants(object, catalog).into_iter().filter(is_meant) {
        let place = items.iter().position(|item| item.0 == (grantee, grantor)).unwrap_or_else(|| {
            items.push(((grantee, grantor), BTreeMap::new()));
            items.len() - 1
        });
        *items[place].1.entry(privilege).or_default() |= grantable;
    }
    let name = |role| match role_name(role, catalog).unwrap_or_default() {
        plain if plain.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => plain.to_owned(),
        other => quote_identifier(other),
    };
    let item = |((grantee, grantor), held): ((Option<Id>, Id), BTreeMap<Privilege, bool>)| {
        let letters = held.into_iter().flat_map(|(own, grantable)| [Some(own.letter()), grantable.then_some('*')]);
        format!("{}={}/{}", grantee.map(name).unwrap_or_default(), String::from_iter(letters.flatten()), name(grantor))
    };
    Some(items.into_iter().map(item).collect())
}

/// The rows of `aclexplode`.
pub fn exploded(acl: &str, catalog: &Snapshot) -> Result<Vec<Vec<Cell>>> {
    let role = |name: &str| match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        _ if name.is_empty() => Ok(0),
        quoted => catalog.user(&quoted.map_or(name.to_owned(), |name| name.replace("\"\"", "\""))).map(|role| role.id),
    };
    let mut rows = Vec::new();
    for item in Array::parse(acl)?.elements.iter().flatten() {
        let mut is_quoted = false;
        let parts = item.split(|letter| {
            is_quoted ^= letter == '"';
            !is_quoted && matches!(letter, '=' | '/')
        });
        let [grantee, letters, grantor] = parts.collect::<Vec<_>>()[..] else {
            return Err(Error::new(SqlState::INVALID_TEXT, format!("invalid aclitem \"{item}\"")));
        };
        for (place, privilege) in
            letters.char_indices().filter_map(|(at, own)| Some((at, Privilege::from_letter(own)?)))
        {
            let grantable = letters[place + 1..].starts_with('*');
            rows.push(vec![role(grantor)?.into(), role(grantee)?.into(), privilege.keyword().into(), grantable.into()]);
        }
    }
    Ok(rows)
}

/// `has_KIND_privilege([user,] object, [column,] privileges)`. It is NULL for an OID that nothing has.
pub fn has_privilege(kind: &str, arguments: &[Value], context: &Context) -> Result<Cell> {
    let (catalog, width) = (&context.catalog, if kind == "column" { 3 } else { 2 });
    let (user, [object, column @ .., Value::Text(wanted)]) = arguments.split_at(arguments.len() - width) else {
        return Err(Error::internal("a privilege function has other arguments"));
    };
    let user = match user {
        [] => Some(context.user.id),
        [Value::Text(name)] if name == "public" => None,
        [own, ..] => Some(role(own, catalog)?),
    };
    let id = match (kind, object) {
        (_, Value::Int(oid)) => *oid as u32,
        ("schema", Value::Text(name)) => schema_oid(name, catalog)?,
        ("server", Value::Text(name)) => catalog.server(name)?.id,
        ("database", Value::Text(name)) => Snapshot::database(name)?,
        _ => class(object, context)?.map_or(0, |class| class.oid()),
    };
    let class = Class::by_oid(id, catalog);
    let is_system = matches!(class, Some(Class::System(_)))
        || (catalog.schema_name(id).is_none() && schema_name(id, catalog).is_some());
    let names: Vec<_> = class
        .iter()
        .filter(|_| !column.is_empty())
        .flat_map(Class::attributes)
        .map(|attribute| attribute.name)
        .collect();
    let part = match column {
        [Value::Text(name)] if names.iter().any(|own| own == name) => Some(Part::Column(name)),
        [Value::Text(name)] if class.is_some() => {
            return Err(Error::new(SqlState::UNDEFINED_COLUMN, format!("column \"{name}\" does not exist")));
        }
        [Value::Int(number)] => names.get((*number as usize).wrapping_sub(1)).map(|name| Part::Column(name)),
        _ => Some(if kind == "any_column" { Part::AnyColumn } else { Part::Whole }),
    };
    let Some(part) = part.filter(|_| class.is_some() || is_system || catalog.naming(id).is_ok()) else {
        return Ok(Cell(Value::Null));
    };
    let holds = |keyword: &str, with_option: bool| match Privilege::from_keyword(keyword) {
        Some(own) if is_system => Ok(!with_option && matches!(own, Privilege::Select | Privilege::Usage)),
        Some(own) if with_option => Ok(user.is_some_and(|user| catalog.grantor(user, own, id, part).is_some())),
        Some(own) => Ok(catalog.holds(user, own, id, part)),
        None if matches!(keyword, "REFERENCES" | "RULE" | "TRIGGER" | "TEMP" | "TEMPORARY") => Ok(false),
        None => Err(unknown(keyword)),
    };
    any_of(wanted, holds)
}

/// `pg_has_role([user,] role, privileges)`.
pub fn has_role(arguments: &[Value], context: &Context) -> Result<Cell> {
    let (catalog, [user @ .., own, Value::Text(wanted)]) = (&context.catalog, arguments) else {
        return Err(Error::internal("pg_has_role has other arguments"));
    };
    let (user, own) = (user.first().map_or(Ok(context.user.id), |user| role(user, catalog))?, role(own, catalog)?);
    any_of(wanted, |keyword, with_option| match keyword {
        "MEMBER" | "USAGE" if with_option => Ok(catalog.may_grant_role(user, own)),
        "MEMBER" => Ok(catalog.may_become(user, own)),
        "USAGE" => Ok(catalog.acts_as(user, own)),
        _ => Err(unknown(keyword)),
    })
}

/// `holds` gets each keyword of the list, and whether it is asked for with the option to grant it.
fn any_of(list: &str, holds: impl Fn(&str, bool) -> Result<bool>) -> Result<Cell> {
    let each = |item: &str| {
        let plain = item.strip_suffix(" WITH GRANT OPTION").or(item.strip_suffix(" WITH ADMIN OPTION"));
        holds(plain.unwrap_or(item), plain.is_some())
    };
    Ok(list
        .to_ascii_uppercase()
        .split(',')
        .try_fold(false, |any, item| each(item.trim()).map(|own| any || own))?
        .into())
}

fn role(given: &Value, catalog: &Snapshot) -> Result<Id> {
    match given {
        Value::Text(name) => catalog.user(name).map(|role| role.id),
        Value::Int(oid) => Ok(*oid as u32),
        _ => Err(Error::internal("a role is neither a name nor an OID")),
    }
}

fn unknown(keyword: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("unrecognized privilege type: \"{keyword}\""))
}
