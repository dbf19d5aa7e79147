//! The functions that read the system catalogs. The engine computes them, and no source ever sees one.

use fedgate_api::Result;
use fedgate_api::types::{Alias, Array, Type, Value};
use fedgate_catalog::DATABASE_ID;

use super::aliases::{alias_by_name, class};
use super::classes::{Class, by_constraint, comment, index_definition, key, key_list};
use super::contents::Cell;
use super::privileges::{exploded, has_privilege, has_role};
use super::relations::{UTF8, class_of, view_definition};
use super::roles::role_name;
use super::session::zones;
use super::types::{self, PROCEDURES};
use crate::context::Context;
use crate::sql::{RESERVED, quote_ident};

type Call<T> = fn(&[Value], &Context) -> Result<T>;

/// It is not called if an argument is NULL, except where [`Routine::takes`] has a capital.
pub enum Body {
    Value(Type, Call<Cell>),
    Rows(&'static [(&'static str, Type)], Call<Vec<Vec<Cell>>>),
}

pub struct Routine {
    /// Separated by spaces.
    names: &'static str,
    /// Its variants, separated by spaces. Each has a letter for each argument: `b`oolean, `i`nteger, `o`id, `t`ext, an
    /// `a`rray of text, an access `l`ist, or `n` for a name or else a number. An OID comes as an integer.
    pub takes: &'static str,
    pub body: Body,
}

const B: Type = Type::Bool;
const T: Type = Type::Text;
const CLASS: Type = Type::Alias(Alias::Class);
const VOID: Type = Type::Opaque(2278);

macro_rules! routines {
    ($($names:literal ($takes:literal) $kind:ident($result:expr): |$arguments:pat_param, $context:pat_param| $body:expr;)*) => {
        const ROUTINES: &[Routine] = &[$(Routine {
            names: $names,
            takes: $takes,
            body: Body::$kind($result, |$arguments, $context| routines!(@$kind $body)),
        },)*];
    };
    (@Value $body:expr) => { Ok(Cell::from($body)) };
    (@Rows $body:expr) => { $body };
}

routines! {
    "format_type" ("oI") Value(T): |a, _| match types::by_oid(oid(&a[0])) {
        Some(ty) => ty.format(int(&a[1]).map(|modifier| modifier as i32)),
        None => if oid(&a[0]) == 0 { "-" } else { "???" }.to_owned(),
    };
    "pg_table_is_visible" ("o") Value(B): |a, context| class(&a[0], context)?.map(|class| class.is_visible(context));
    "pg_type_is_visible" ("o") Value(B): |a, _| types::by_oid(oid(&a[0])).map(|_| true);
    "pg_function_is_visible" ("o") Value(B): |a, _| PROCEDURES.iter().any(|own| own.0 == oid(&a[0])).then_some(true);
    // Nothing of these kinds is outside pg_catalog.
    "pg_collation_is_visible pg_conversion_is_visible pg_opclass_is_visible pg_operator_is_visible \
     pg_opfamily_is_visible pg_statistics_obj_is_visible pg_ts_config_is_visible pg_ts_dict_is_visible \
     pg_ts_parser_is_visible pg_ts_template_is_visible" ("o") Value(B): |_, _| true;
    "pg_get_userbyid" ("o") Value(Type::Name): |a, context| match role_name(oid(&a[0]), &context.catalog) {
        Some(name) => name.to_owned(),
        None => format!("unknown (OID={})", oid(&a[0])),
    };
    "obj_description shobj_description" ("o ot") Value(T): |a, context| description(a, context);
    "col_description" ("oi") Value(T): |a, context| {
        class(&a[0], context)?.zip(int(&a[1])).and_then(|(class, number)| class.comment(number as usize, &context.catalog))
    };
    "pg_get_viewdef" ("n nb oi") Value(T): |a, context| class(&a[0], context)?.as_ref().and_then(view_definition);
    "pg_get_constraintdef" ("o ob") Value(T): |a, context| {
        by_constraint(oid(&a[0]), &context.catalog).map(|nickname| format!("PRIMARY KEY ({})", key_list(&nickname)))
    };
    "pg_get_indexdef" ("o oib") Value(T): |a, context| index_text(a, context);
    // The gateway's tables hold an expression as its text.
    "pg_get_expr" ("to tob") Value(T): |a, _| text(&a[0]);
    // As for any OID that is not of such an object, of which the gateway has none.
    "pg_get_function_arguments pg_get_function_identity_arguments pg_get_function_result pg_get_function_sqlbody \
     pg_get_functiondef pg_get_partition_constraintdef pg_get_partkeydef pg_get_ruledef pg_get_statisticsobjdef \
     pg_get_statisticsobjdef_columns pg_get_triggerdef" ("o ob") Value(T): |_, _| Value::Null;
    "pg_get_serial_sequence" ("tt") Value(T): |a, context| class(&a[0], context).map(|_| Value::Null)?;
    "pg_tablespace_location" ("o") Value(T): |_, _| "";
    "pg_relation_is_publishable pg_is_other_temp_schema" ("o") Value(B): |_, _| false;
    // As for PostgreSQL's foreign tables, no rows are stored here.
    "pg_indexes_size pg_relation_size pg_table_size pg_total_relation_size" ("n nt") Value(Type::Int8): |a, context| {
        class(&a[0], context)?.map(|_| 0)
    };
    "pg_database_size pg_tablespace_size" ("n") Value(Type::Int8): |a, _| (oid(&a[0]) == DATABASE_ID || text(&a[0]).is_some()).then_some(0);
    "pg_encoding_to_char" ("i") Value(Type::Name): |a, _| if int(&a[0]) == Some(UTF8.into()) { "UTF8" } else { "" };
    "pg_char_to_encoding" ("t") Value(Type::Int4): |a, _| {
        if text(&a[0]).is_some_and(|name| name.replace('-', "").eq_ignore_ascii_case("utf8")) { UTF8 } else { -1 }
    };
    "getdatabaseencoding" ("") Value(Type::Name): |_, _| "UTF8";
    "pg_client_encoding" ("") Value(Type::Name): |_, context| context.settings.show("client_encoding")?.1;
    "current_schemas" ("b") Value(Type::Opaque(1003)): |a, context| {
        let implicit = (a[0] == Value::Bool(true)).then_some("pg_catalog");
        implicit.into_iter().chain(context.search_path()).map(str::to_owned).collect::<Vec<_>>()
    };
    "current_setting" ("t tb") Value(T): |a, context| match context.settings.show(text(&a[0]).unwrap_or_default()) {
        Err(_) if a.get(1) == Some(&Value::Bool(true)) => None,
        found => Some(found?.1),
    };
    "pg_is_in_recovery" ("") Value(B): |_, _| false;
    "pg_my_temp_schema" ("") Value(Type::OID): |_, _| 0_u32;
    // No connection can take one.
    "pg_advisory_unlock_all" ("") Value(VOID): |_, _| "";
    "pg_postmaster_start_time" ("") Value(Type::TimestampTz): |_, context| context.gateway.started;
    "inet_client_addr" ("") Value(Type::INET): |_, context| peer(context).map(|own| own.ip().to_canonical().to_string());
    "inet_client_port" ("") Value(Type::Int4): |_, context| peer(context).map(|own| own.port());
    "has_table_privilege" ("nt nnt") Value(B): |a, context| has_privilege("table", a, context)?;
    "has_any_column_privilege" ("nt nnt") Value(B): |a, context| has_privilege("any_column", a, context)?;
    "has_column_privilege" ("nnt nnnt") Value(B): |a, context| has_privilege("column", a, context)?;
    "has_schema_privilege" ("nt nnt") Value(B): |a, context| has_privilege("schema", a, context)?;
    "has_server_privilege" ("nt nnt") Value(B): |a, context| has_privilege("server", a, context)?;
    "has_database_privilege" ("nt nnt") Value(B): |a, context| has_privilege("database", a, context)?;
    // What is built in is PUBLIC's.
    "has_function_privilege has_type_privilege" ("nt nnt") Value(B): |_, _| true;
    "has_sequence_privilege" ("nt nnt") Value(B): |_, _| Value::Null;
    "pg_has_role" ("nt nnt") Value(B): |a, context| has_role(a, context)?;
    "to_regclass" ("t") Value(CLASS): |a, context| found(Alias::Class, a, context);
    "to_regtype" ("t") Value(Type::Alias(Alias::Type)): |a, context| found(Alias::Type, a, context);
    "to_regnamespace" ("t") Value(Type::Alias(Alias::Namespace)): |a, context| found(Alias::Namespace, a, context);
    "to_regrole" ("t") Value(Type::Alias(Alias::Role)): |a, context| found(Alias::Role, a, context);
    "to_regproc" ("t") Value(Type::Alias(Alias::Proc)): |a, context| found(Alias::Proc, a, context);
    "pg_options_to_table" ("a") Rows(&[("option_name", T), ("option_value", T)]): |a, _| {
        let row = |option: &str| {
            let (name, value) = option.split_once('=').unzip();
            vec![name.unwrap_or(option).into(), value.into()]
        };
        Ok(Array::parse(text(&a[0]).unwrap_or("{}"))?.elements.iter().flatten().map(|option| row(option)).collect())
    };
    "aclexplode" ("l") Rows(&[("grantor", Type::OID), ("grantee", Type::OID), ("privilege_type", T), ("is_grantable", B)]):
        |a, context| exploded(text(&a[0]).unwrap_or("{}"), &context.catalog);
    "pg_partition_ancestors" ("n") Rows(&[("relid", CLASS)]): |a, context| class(&a[0], context).map(|_| Vec::new());
    "pg_partition_tree" ("n") Rows(&[("relid", CLASS), ("parentrelid", CLASS), ("isleaf", B), ("level", Type::Int4)]):
        |a, context| class(&a[0], context).map(|_| Vec::new());
    "pg_available_extensions" ("") Rows(&[("name", Type::Name), ("default_version", T), ("comment", T)]): |_, _| Ok(Vec::new());
    "pg_timezone_names" ("") Rows(&[("name", T), ("abbrev", T), ("utc_offset", Type::Interval), ("is_dst", B)]):
        |_, context| Ok(zones(context).map(|z| vec![z.0.into(), z.1.into(), z.2.into(), z.3.into()]).collect());
    "pg_get_keywords" ("") Rows(&[("word", T), ("catcode", Type::LETTER), ("catdesc", T)]): |_, _| {
        Ok(RESERVED.split_whitespace().map(|word| vec![word.into(), 'R'.into(), "reserved".into()]).collect())
    };
}

pub fn routine(name: &str) -> Option<&'static Routine> {
    static NAMES: std::sync::LazyLock<std::collections::HashMap<&str, &Routine>> = std::sync::LazyLock::new(|| {
        ROUTINES.iter().flat_map(|routine| routine.names.split(' ').map(move |name| (name, routine))).collect()
    });
    NAMES.get(name).copied()
}

fn int(value: &Value) -> Option<i64> {
    if let Value::Int(number) = value { Some(*number) } else { None }
}

fn oid(value: &Value) -> u32 {
    int(value).map_or(0, |number| number as u32)
}

fn text<'a>(value: &'a Value) -> Option<&'a str> {
    if let Value::Text(text) = value { Some(text) } else { None }
}

fn peer(context: &Context) -> Option<std::net::SocketAddr> {
    Some(context.gateway.applications.find(context.handle)?.peer?.address)
}

fn found(alias: Alias, arguments: &[Value], context: &Context) -> Option<Value<'static>> {
    alias_by_name(alias, text(&arguments[0])?, context).ok()
}

/// The second argument, if there is one, names the system table that must list the object.
fn description(arguments: &[Value], context: &Context) -> Option<String> {
    let (id, catalog) = (oid(&arguments[0]), &context.catalog);
    if let Some(table) = arguments.get(1).and_then(text) {
        super::view("pg_catalog", table).filter(|table| Some(table.oid) == class_of(id, context))?;
    }
    Class::by_oid(id, catalog).map_or_else(|| comment(id, catalog).cloned(), |class| class.comment(0, catalog))
}

/// The whole definition, or for a number above zero that column's name.
fn index_text(arguments: &[Value], context: &Context) -> Option<String> {
    let Class::Key(nickname) = Class::by_oid(oid(&arguments[0]), &context.catalog)? else { return None };
    let (table, is_pretty) = (Class::Nickname(nickname.clone()), arguments.get(2) == Some(&Value::Bool(true)));
    Some(match arguments.get(1).and_then(int).unwrap_or(0) {
        0 if is_pretty => index_definition(&nickname, &table.shown(context)),
        0 => index_definition(&nickname, &table.full_name(&context.catalog)),
        number => key(&nickname).get((number as usize) - 1).map(|column| quote_ident(&column.name)).unwrap_or_default(),
    })
}
