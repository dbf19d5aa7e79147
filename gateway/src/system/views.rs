//! The system tables and views that there are. `layouts.txt` has their columns.

use std::sync::LazyLock;

use fedgate_api::types::{Alias, Type, Value};
use fedgate_api::{Error, Result};

use super::{Contents, activity, federation, information, privileges, relations, replication, roles, session, types};
use crate::context::Context;

/// The system's schemas, with their OIDs.
pub(super) const SCHEMAS: [(&str, u32); 3] =
    [("pg_catalog", PG_CATALOG), ("information_schema", 13_000), ("syscat", 15_000)];
pub(super) const PG_CATALOG: u32 = 11;

pub(super) type Filler = (&'static str, fn(&Context) -> Contents);

pub struct View {
    pub schema: &'static str,
    pub name: &'static str,
    pub oid: u32,
    pub(super) kind: char,
    pub columns: Vec<Column>,
    filler: Option<fn(&Context) -> Contents>,
}

pub struct Column {
    pub name: &'static str,
    pub ty: Type,
    /// Its value unless the table's contents compute one.
    pub(super) otherwise: Value<'static>,
}

pub(super) static VIEWS: LazyLock<Vec<View>> = LazyLock::new(|| {
    include_str!("layouts.txt").split("\n\n").skip(1).map(|text| View::read(text).expect(text)).collect()
});

pub fn view(schema: &str, name: &str) -> Option<&'static View> {
    SCHEMAS.iter().find(|own| own.0 == schema)?;
    VIEWS.iter().find(|view| (view.name, view.schema) == (name, schema))
}

impl View {
    fn read(text: &'static str) -> Option<Self> {
        let (head, columns) = text.split_once('\n')?;
        let [full_name, oid, kind] = head.split(' ').collect::<Vec<_>>()[..] else { return None };
        let fillers = [
            activity::VIEWS,
            federation::VIEWS,
            information::VIEWS,
            privileges::VIEWS,
            relations::VIEWS,
            replication::VIEWS,
            roles::VIEWS,
            session::VIEWS,
            types::VIEWS,
        ];
        let filler = fillers.into_iter().flatten().find(|filler| filler.0 == full_name).map(|filler| filler.1);
        let ((schema, name), columns) = (full_name.split_once('.')?, columns.split(',').map(Column::read));
        Some(Self {
            schema,
            name,
            oid: oid.parse().ok()?,
            kind: kind.parse().ok()?,
            columns: columns.collect::<Option<_>>()?,
            filler,
        })
    }

    pub fn contents(&self, context: &Context) -> Result<Contents> {
        let contents = self.filler.map(|fill| fill(context)).unwrap_or_default();
        if let Some(stray) = contents.computed().find(|name| self.columns.iter().all(|column| column.name != *name)) {
            return Err(Error::internal(format!("{} has no column {stray}", self.name)));
        }
        Ok(contents)
    }

    pub fn layout(&self) -> Vec<(&'static str, Type)> {
        self.columns.iter().map(|column| (column.name, column.ty)).collect()
    }

    pub(super) fn schema_oid(&self) -> u32 {
        SCHEMAS.iter().find(|own| own.0 == self.schema).map_or(0, |own| own.1)
    }
}

impl Column {
    fn read(text: &'static str) -> Option<Self> {
        let (name, spelling) = text.trim().split_once(' ')?;
        let ty = match spelling.trim_end_matches('!') {
            "seconds" => Type::decimal(18, 3),
            own => {
                Alias::from_name(own).map(Type::Alias).or_else(|| Some(Type::from_oid(types::by_name(own)?.oid, -1)))?
            }
        };
        let otherwise = match ty {
            _ if !spelling.ends_with('!') => Value::Null,
            Type::Bool => Value::Bool(false),
            Type::Float4 => Value::Float(0.0),
            Type::Alias(_) => Alias::value(0, "-"),
            Type::OID | Type::XID => Value::Text("0".into()),
            _ if ty.is_integer() => Value::Int(0),
            _ => Value::Text("".into()),
        };
        Some(Self { name, ty, otherwise })
    }
}
