//! The types that a relayed statement may name: the built-in ones on the allow-list, those of its own columns, and
//! those of the server's extensions.

use std::collections::BTreeSet;

use fedgate_api::{Collation, quote_identifier};

use super::rewrite::{Checked, require};
use super::{Declined, allowed};
use crate::context::Resolved;
use crate::sql::ast::{ArrayElemTypeDef, DataType, Ident};
use crate::sql::{Name, function_name};

/// Those of them that are not built in. They alone are spelled with a schema.
pub fn user_types(resolved: &Resolved) -> impl Iterator<Item = &str> {
    let columns = resolved.tables.values().flat_map(|nickname| &nickname.table.columns);
    let declared = columns.map(|column| column.declared.trim_end_matches("[]"));
    declared.chain(resolved.extensions.types.iter().map(String::as_str)).filter(|declared| declared.contains('.'))
}

/// Without its extension's operators, a string type such as citext would silently get those of text.
pub fn check_columns(resolved: &Resolved) -> Checked {
    for column in resolved.tables.values().flat_map(|nickname| &nickname.table.columns) {
        let (name, declared, extensions) = (&column.name, column.declared.trim_end_matches("[]"), &resolved.extensions);
        let named = extensions.types.iter().any(|ty| ty == declared) || extensions.type_oids.contains(&column.ty.oid());
        if !named && (column.collation == Collation::Extension || declared.ends_with(".citext")) {
            return Err(Declined(format!(
                "column \"{name}\" has the type {declared} of an extension that the server's EXTENSIONS do not name"
            )));
        }
    }
    Ok(())
}

/// It also gives a type of the source's own its schema.
pub fn check(data_type: &mut DataType, resolved: &Resolved) -> Checked {
    let allowed = match &mut *data_type {
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => return check(element, resolved),
        DataType::Custom(name, modifiers)
            if allowed::type_name(function_name(name).unwrap_or_default().trim_start_matches('_')) =>
        {
            modifiers.iter().all(|modifier| modifier.parse::<u32>().is_ok())
        }
        DataType::Custom(name, modifiers) => {
            let own = Name::of(name).ok().and_then(|name| user_type(&name, resolved)).filter(|_| modifiers.is_empty());
            own.map(|own| *name = vec![Ident::new(own)].into()).is_some()
        }
        built_in => {
            let name = built_in.to_string().to_ascii_lowercase();
            allowed::type_name(name.split([' ', '(']).next().unwrap_or(""))
                || user_type(&Name(vec![name]), resolved)
                    .map(|own| *built_in = DataType::Custom(vec![Ident::new(own)].into(), Vec::new()))
                    .is_some()
        }
    };
    require(allowed, || format!("type {data_type}"))
}

fn user_type<'a>(name: &Name, resolved: &'a Resolved) -> Option<&'a str> {
    let spells = |declared: &&str| {
        let Some((schema, own_name)) = declared.split_once('.') else { return false };
        let same = |spelled: &str, name: &String| spelled == name || spelled == quote_identifier(name);
        match &name.0[..] {
            [name] => same(own_name, name),
            [first, name] => same(schema, first) && same(own_name, name),
            _ => false,
        }
    };
    let found: BTreeSet<_> = user_types(resolved).filter(spells).collect();
    found.first().copied().filter(|_| found.len() == 1)
}
