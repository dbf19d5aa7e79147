//! The types that a relayed statement may name: the built-in ones on the allow-list, and those of its own columns.

use std::collections::BTreeSet;

use fedgate_api::quote_identifier;

use super::allowed;
use super::rewrite::{Checked, require};
use crate::context::Resolved;
use crate::sql::ast::{ArrayElemTypeDef, DataType, Ident};
use crate::sql::{Name, function_name};

/// The types of the statement's columns that the source's users made. They alone are spelled with a schema.
pub fn user_types(resolved: &Resolved) -> impl Iterator<Item = &str> {
    let columns = resolved.tables.values().flat_map(|nickname| &nickname.table.columns);
    columns.map(|column| column.declared.trim_end_matches("[]")).filter(|declared| declared.contains('.'))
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
