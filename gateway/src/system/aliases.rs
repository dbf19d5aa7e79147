//! From names to OIDs and back, as `regclass` and the other alias types do.

use fedgate_api::types::{Alias, Value};
use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::Snapshot;

use super::classes::{Class, schema_name};
use super::roles::role_name;
use super::types::{self, PROCEDURES};
use super::views::SCHEMAS;
use crate::context::Context;
use crate::sql::{Name, quote_ident};

/// An OID that nothing has is shown as its number.
pub fn alias_by_oid(alias: Alias, oid: u32, context: &Context) -> Value<'static> {
    let catalog = &context.catalog;
    let name = match alias {
        _ if oid == 0 => Some("-".to_owned()),
        Alias::Class => Class::by_oid(oid, catalog).map(|class| class.shown(context)),
        Alias::Type => types::by_oid(oid).map(|ty| ty.format(None)),
        Alias::Namespace => schema_name(oid, catalog).map(quote_ident),
        Alias::Role => role_name(oid, catalog).map(quote_ident),
        Alias::Proc | Alias::Procedure => PROCEDURES.iter().find(|own| own.0 == oid).map(|own| own.1.to_owned()),
    };
    Alias::value(oid, &name.unwrap_or_else(|| oid.to_string()))
}

pub fn alias_by_name(alias: Alias, text: &str, context: &Context) -> Result<Value<'static>> {
    let missing = |state, kind| Error::new(state, format!("{kind} \"{text}\" does not exist"));
    let own_name = || Name::parse(text).map(|name| name.to_string());
    let oid = match alias {
        _ if text == "-" => 0,
        _ if let Ok(oid) = text.parse() => oid,
        Alias::Class => Class::by_name(&Name::parse(text)?, context)?.oid(),
        Alias::Type => types::type_oid(text).ok_or_else(|| missing(SqlState::UNDEFINED_OBJECT, "type"))?,
        Alias::Namespace => schema_oid(&own_name()?, &context.catalog)?,
        Alias::Role => context.catalog.user(&own_name()?)?.id,
        Alias::Proc | Alias::Procedure => {
            let found = PROCEDURES.iter().find(|own| own.1 == text.trim_start_matches("pg_catalog."));
            found.ok_or_else(|| missing(SqlState::UNDEFINED_FUNCTION, "function"))?.0
        }
    };
    Ok(alias_by_oid(alias, oid, context))
}

pub(super) fn schema_oid(name: &str, catalog: &Snapshot) -> Result<u32> {
    let built_in = |error| SCHEMAS.iter().find(|own| own.0 == name).map(|own| own.1).ok_or(error);
    catalog.schema(name).map(|schema| schema.id).or_else(built_in)
}

/// A function's argument that is a relation's name, which must exist, or its OID.
pub(super) fn class(given: &Value, context: &Context) -> Result<Option<Class>> {
    match given {
        Value::Text(name) => Class::by_name(&Name::parse(name)?, context).map(Some),
        Value::Int(oid) => Ok(Class::by_oid(*oid as u32, &context.catalog)),
        _ => Ok(None),
    }
}
