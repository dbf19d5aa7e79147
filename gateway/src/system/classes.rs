//! The catalog's objects as PostgreSQL's relations and their attributes.
//!
//! An object's id is its OID. A nickname with a primary key also has an index and a constraint, whose OIDs follow from
//! its own.

use std::sync::Arc;

use fedgate_api::Column;
use fedgate_api::types::{Type, Value};
use fedgate_catalog::{self as catalog, Id, Nickname, Snapshot};

use super::roles::owner;
use super::types::{self, BuiltIn};
use super::views::{SCHEMAS, VIEWS, View};
use crate::context::Context;
use crate::sql::{Name, quote_ident};

const INDEX: u32 = 1 << 29;
const CONSTRAINT: u32 = 1 << 30;

#[derive(Clone)]
pub enum Class {
    Nickname(Arc<Nickname>),
    View(Arc<catalog::View>),
    /// The index of its primary key.
    Key(Arc<Nickname>),
    System(&'static View),
}

pub struct Attribute {
    pub class: Class,
    /// Counted from 1.
    pub number: usize,
    pub name: String,
    pub ty: &'static BuiltIn,
    pub modifier: i32,
    pub not_null: bool,
}

impl Class {
    pub fn all(catalog: &Snapshot) -> impl Iterator<Item = Self> {
        let own = catalog.nicknames().cloned().map(Self::Nickname).chain(catalog.views().cloned().map(Self::View));
        own.chain(keyed(catalog).map(Self::Key)).chain(VIEWS.iter().map(Self::System))
    }

    pub fn by_oid(oid: u32, catalog: &Snapshot) -> Option<Self> {
        match (catalog.nickname_by_id(oid & !INDEX), oid & INDEX) {
            (Ok(nickname), 0) => Some(Self::Nickname(nickname.clone())),
            (Ok(nickname), _) => (!nickname.table.primary_key.is_empty()).then(|| Self::Key(nickname.clone())),
            _ if let Ok(view) = catalog.view_by_id(oid) => Some(Self::View(view.clone())),
            _ => VIEWS.iter().find(|view| view.oid == oid).map(Self::System),
        }
    }

    /// What a query would find by that name, or else an index.
    pub fn by_name(name: &Name, context: &Context) -> fedgate_api::Result<Self> {
        use crate::context::Relation;
        let class = |relation| match relation {
            Relation::Table(nickname) => Self::Nickname(nickname),
            Relation::View(view) => Self::View(view),
            Relation::System(view) => Self::System(view),
        };
        let key = || {
            let (own, schema) = name.0.split_last()?;
            match context.defined(&Name([schema, &[own.strip_suffix("_pkey")?.to_owned()]].concat())).ok()?.1 {
                Relation::Table(nickname) => Self::by_oid(nickname.id | INDEX, &context.catalog),
                _ => None,
            }
        };
        context.own_relation(name).map(class).or_else(|error| key().ok_or(error))
    }

    pub fn oid(&self) -> u32 {
        match self {
            Self::Nickname(nickname) => nickname.id,
            Self::View(view) => view.id,
            Self::Key(nickname) => nickname.id | INDEX,
            Self::System(view) => view.oid,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Nickname(nickname) => nickname.name.clone(),
            Self::View(view) => view.name.clone(),
            Self::Key(nickname) => format!("{}_pkey", nickname.name),
            Self::System(view) => view.name.to_owned(),
        }
    }

    pub fn schema(&self) -> u32 {
        match self {
            Self::Nickname(nickname) | Self::Key(nickname) => nickname.schema,
            Self::View(view) => view.schema,
            Self::System(view) => view.schema_oid(),
        }
    }

    pub fn kind(&self) -> char {
        match self {
            Self::Nickname(_) => 'f',
            Self::View(_) => 'v',
            Self::Key(_) => 'i',
            Self::System(view) => view.kind,
        }
    }

    pub fn owner(&self, context: &Context) -> Id {
        owner(self.oid() & !INDEX, context)
    }

    /// Whether its name alone finds it.
    pub fn is_visible(&self, context: &Context) -> bool {
        Self::by_name(&Name(vec![self.name()]), context).is_ok_and(|found| found.oid() == self.oid())
    }

    pub fn full_name(&self, catalog: &Snapshot) -> String {
        format!(
            "{}.{}",
            quote_ident(schema_name(self.schema(), catalog).unwrap_or_default()),
            quote_ident(&self.name())
        )
    }

    /// With its schema only if that is needed.
    pub fn shown(&self, context: &Context) -> String {
        if self.is_visible(context) { quote_ident(&self.name()) } else { self.full_name(&context.catalog) }
    }

    pub fn attributes(&self) -> Vec<Attribute> {
        let of_column =
            |own: &Column| (own.name.clone(), own.ty.oid(), own.modifier.unwrap_or(own.ty.modifier()), own.not_null);
        let columns: Vec<_> = match self {
            Self::Nickname(nickname) => nickname.columns().iter().map(of_column).collect(),
            Self::Key(nickname) => key(nickname).iter().map(of_column).collect(),
            Self::View(view) => {
                view.columns.iter().map(|own| (own.name.clone(), own.oid, own.modifier.unwrap_or(-1), false)).collect()
            }
            Self::System(view) => {
                let columns = view.columns.iter();
                columns
                    .map(|own| (own.name.to_owned(), own.ty.oid(), own.ty.modifier(), own.otherwise != Value::Null))
                    .collect()
            }
        };
        // As in a query's result, a type of the source's own is text.
        let attribute = |(index, (name, oid, modifier, not_null))| {
            let (ty, modifier) =
                types::by_oid(oid).map(|ty| (ty, modifier)).or_else(|| Some((types::by_oid(Type::Text.oid())?, -1)))?;
            Some(Attribute { class: self.clone(), number: index + 1, name, ty, modifier, not_null })
        };
        columns.into_iter().enumerate().filter_map(attribute).collect()
    }

    /// Of a column by its number, or for 0 its own. The gateway's comes before the source's.
    pub fn comment(&self, number: usize, catalog: &Snapshot) -> Option<String> {
        let own = &catalog.properties(self.oid()).comments;
        let (name, remote) = match (self, number.checked_sub(1)) {
            (Self::Nickname(nickname), None) => ("", nickname.table.comment.as_ref()),
            (Self::Nickname(nickname), Some(index)) => {
                let column = nickname.table.columns.get(index)?;
                (
                    nickname.listed.get(index).map_or(&column.name, |listed| &listed.name).as_str(),
                    column.comment.as_ref(),
                )
            }
            (Self::View(view), Some(index)) => (view.columns.get(index)?.name.as_str(), None),
            _ => ("", None),
        };
        own.get(name).or(remote).filter(|text| !text.is_empty()).cloned()
    }
}

/// That of anything but a relation.
pub fn comment(object: Id, catalog: &Snapshot) -> Option<&String> {
    catalog.properties(object).comments.get("").filter(|text| !text.is_empty())
}

/// The nicknames that have a primary key.
pub fn keyed(catalog: &Snapshot) -> impl Iterator<Item = Arc<Nickname>> {
    catalog.nicknames().filter(|nickname| !nickname.table.primary_key.is_empty()).cloned()
}

pub fn key(nickname: &Nickname) -> Vec<Column> {
    let columns = nickname.columns();
    nickname.table.primary_key.iter().map(|index| columns[*index].clone()).collect()
}

pub fn key_list(nickname: &Nickname) -> String {
    key(nickname).iter().map(|column| quote_ident(&column.name)).collect::<Vec<_>>().join(", ")
}

pub fn constraint_oid(nickname: &Nickname) -> u32 {
    nickname.id | CONSTRAINT
}

pub fn by_constraint(oid: u32, catalog: &Snapshot) -> Option<Arc<Nickname>> {
    match Class::by_oid(oid ^ CONSTRAINT | INDEX, catalog).filter(|_| oid & INDEX == 0)? {
        Class::Key(nickname) => Some(nickname),
        _ => None,
    }
}

/// With the table's name as `pg_get_indexdef` gives it.
pub fn index_definition(nickname: &Arc<Nickname>, table: &str) -> String {
    let name = quote_ident(&Class::Key(nickname.clone()).name());
    format!("CREATE UNIQUE INDEX {name} ON {table} USING btree ({})", key_list(nickname))
}

/// Each with its OID.
pub fn schemas(catalog: &Snapshot) -> Vec<(String, u32)> {
    let own = catalog.schemas().map(|schema| (schema.name.clone(), schema.id));
    SCHEMAS.iter().map(|(name, oid)| (name.to_string(), *oid)).chain(own).collect()
}

pub fn schema_name(oid: u32, catalog: &Snapshot) -> Option<&str> {
    catalog.schema_name(oid).or_else(|| SCHEMAS.iter().find(|own| own.1 == oid).map(|own| own.0))
}
