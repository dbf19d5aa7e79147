//! The tables of `pg_catalog` that describe the database, its schemas and its relations.

use std::sync::Arc;

use fedgate_catalog::{DATABASE, DATABASE_ID, Id, Nickname};

use super::classes::{Class, comment, constraint_oid, index_definition, keyed, schema_name, schemas};
use super::privileges::acl;
use super::roles::{admin, owner, role_name};
use super::types::BTREE;
use super::views::Filler;
use crate::context::Context;

pub const UTF8: i32 = 6;
const DEFAULT_TABLESPACE: u32 = 1663;
/// The OIDs of the system tables that list each kind of object.
pub const PG_CLASS: u32 = 1259;
const PG_NAMESPACE: u32 = 2615;
const PG_FOREIGN_SERVER: u32 = 1417;
const PG_AUTHID: u32 = 1260;
const PG_DATABASE: u32 = 1262;

pub const VIEWS: &[Filler] = &[
    ("pg_catalog.pg_database", |context| {
        contents!(context, [DATABASE_ID], |id| {
            oid: *id,
            datname: DATABASE,
            datdba: owner(*id, context),
            encoding: UTF8,
            datlocprovider: 'c',
            datallowconn: true,
            datconnlimit: -1,
            dattablespace: DEFAULT_TABLESPACE,
            datcollate | datctype: "C",
            datacl: acl(*id, None, &context.catalog),
        })
    }),
    ("pg_catalog.pg_tablespace", |context| {
        contents!(context, [DEFAULT_TABLESPACE], |oid| {
            oid: *oid,
            spcname: "pg_default",
            spcowner: admin(context),
        })
    }),
    ("pg_catalog.pg_namespace", |context| {
        contents!(context, schemas(&context.catalog), |(name, oid)| {
            oid: *oid,
            nspname: name,
            nspowner: owner(*oid, context),
            nspacl: acl(*oid, None, &context.catalog),
        })
    }),
    ("pg_catalog.pg_class", |context| {
        contents!(context, Class::all(&context.catalog), |class| {
            oid: class.oid(),
            relname: class.name(),
            relnamespace: class.schema(),
            relowner: class.owner(context),
            relam: if class.kind() == 'i' { BTREE } else { 0 },
            reltuples: if let Class::Nickname(own) = class { own.table.rows.map_or(-1.0, |rows| rows as f64) } else { -1.0 },
            relhasindex: matches!(class, Class::Nickname(own) if !own.table.primary_key.is_empty()),
            relpersistence: 'p',
            relkind: class.kind(),
            relnatts: class.attributes().len(),
            relispopulated: true,
            relreplident: 'n',
            relacl: acl(class.oid(), None, &context.catalog),
        })
    }),
    ("pg_catalog.pg_attribute", |context| {
        contents!(context, Class::all(&context.catalog).flat_map(|class| class.attributes()), |own| {
            attrelid: own.class.oid(),
            attname: &own.name,
            atttypid: own.ty.oid,
            attstattarget | attcacheoff: -1,
            attlen: own.ty.length,
            attnum: own.number,
            attndims: i32::from(own.ty.is_array),
            atttypmod: own.modifier,
            attbyval: own.ty.is_by_value(),
            attalign: own.ty.align,
            attstorage: own.ty.storage,
            attnotnull: own.not_null,
            attislocal: true,
            attcollation: own.ty.collation,
            attacl: acl(own.class.oid(), Some(&own.name), &context.catalog),
            attfdwoptions: remote_name(&own.class, own.number).map(|name| vec![format!("column_name={name}")]),
        })
    }),
    ("pg_catalog.pg_index", |context| {
        contents!(context, keyed(&context.catalog), |nickname| {
            indexrelid: Class::Key(nickname.clone()).oid(),
            indrelid: nickname.id,
            indnatts | indnkeyatts: nickname.table.primary_key.len(),
            indisunique | indisprimary | indimmediate | indisvalid | indisready | indislive: true,
            indkey: key_numbers(nickname).join(" "),
            indcollation | indclass | indoption: vec!["0"; nickname.table.primary_key.len()].join(" "),
        })
    }),
    ("pg_catalog.pg_constraint", |context| {
        contents!(context, keyed(&context.catalog), |nickname| {
            oid: constraint_oid(nickname),
            conname: Class::Key(nickname.clone()).name(),
            connamespace: nickname.schema,
            contype: 'p',
            convalidated | conislocal | connoinherit: true,
            conrelid: nickname.id,
            conindid: Class::Key(nickname.clone()).oid(),
            confupdtype | confdeltype | confmatchtype: ' ',
            conkey: key_numbers(nickname),
        })
    }),
    ("pg_catalog.pg_description", |context| {
        contents!(context, descriptions(context), |(oid, class, number, text)| {
            objoid: *oid,
            classoid: *class,
            objsubid: *number,
            description: text,
        })
    }),
    ("pg_catalog.pg_shdescription", |context| {
        let ids = context.catalog.users().map(|user| user.id).chain([DATABASE_ID]);
        contents!(context, ids.filter(|id| comment(*id, &context.catalog).is_some()), |id| {
            objoid: *id,
            classoid: class_of(*id, context),
            description: comment(*id, &context.catalog),
        })
    }),
    ("pg_catalog.pg_tables", |context| {
        contents!(context, Class::all(&context.catalog).filter(|class| class.kind() == 'r'), |class| {
            schemaname: schema_name(class.schema(), &context.catalog),
            tablename: class.name(),
            tableowner: role_name(class.owner(context), &context.catalog),
            hasindexes | hasrules | hastriggers | rowsecurity: false,
        })
    }),
    ("pg_catalog.pg_views", |context| {
        contents!(context, Class::all(&context.catalog).filter(|class| class.kind() == 'v'), |class| {
            schemaname: schema_name(class.schema(), &context.catalog),
            viewname: class.name(),
            viewowner: role_name(class.owner(context), &context.catalog),
            definition: view_definition(class),
        })
    }),
    ("pg_catalog.pg_indexes", |context| {
        contents!(context, keyed(&context.catalog), |nickname| {
            schemaname: context.catalog.schema_name(nickname.schema),
            tablename: &nickname.name,
            indexname: Class::Key(nickname.clone()).name(),
            indexdef: index_definition(nickname, &Class::Nickname(nickname.clone()).full_name(&context.catalog)),
        })
    }),
];

/// The query as it was written.
pub fn view_definition(class: &Class) -> Option<String> {
    if let Class::View(view) = class { Some(format!(" {};", view.sql)) } else { None }
}

/// The system table that lists an object of the catalog.
pub fn class_of(object: Id, context: &Context) -> Option<u32> {
    Some(match context.catalog.naming(object).ok()?.0 {
        "DATABASE" => PG_DATABASE,
        "ROLE" => PG_AUTHID,
        "SERVER" => PG_FOREIGN_SERVER,
        "SCHEMA" => PG_NAMESPACE,
        _ => PG_CLASS,
    })
}

/// Of a column that has another at the source.
fn remote_name(class: &Class, number: usize) -> Option<&String> {
    let Class::Nickname(nickname) = class else { return None };
    nickname.listed.get(number - 1).filter(|own| own.name != own.remote_name).map(|own| &own.remote_name)
}

fn key_numbers(nickname: &Arc<Nickname>) -> Vec<String> {
    nickname.table.primary_key.iter().map(|index| (index + 1).to_string()).collect()
}

fn descriptions(context: &Context) -> Vec<(u32, Option<u32>, usize, String)> {
    let (catalog, mut all) = (&context.catalog, Vec::new());
    for class in Class::all(catalog) {
        let width = match &class {
            Class::Nickname(nickname) => nickname.table.columns.len(),
            Class::View(view) => view.columns.len(),
            Class::Key(_) | Class::System(_) => continue,
        };
        all.extend((0..=width).filter_map(|n| Some((class.oid(), Some(PG_CLASS), n, class.comment(n, catalog)?))));
    }
    let others = catalog.schemas().map(|schema| schema.id).chain(catalog.servers().map(|server| server.id));
    all.extend(others.filter_map(|id| Some((id, class_of(id, context), 0, comment(id, catalog)?.clone()))));
    all
}
