//! What a source says about one of its tables. The catalog stores these, so their serde form is a stored format.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::types::Type;
use crate::{Error, Options, SqlState};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
    /// For a table that the source has no name for. Its wrapper then makes up the two parts above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Arc<TableDefinition>>,
}

/// What `CREATE NICKNAME ... FOR SERVER` says of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableDefinition {
    /// They have passed [`crate::Wrapper::nickname_options`].
    pub options: Options,
    /// None if the wrapper is to find them.
    pub columns: Vec<(String, Type)>,
}

impl TableName {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into(), definition: None }
    }

    /// The refusal of a view, behind which there is no telling what a write does.
    pub fn is_a_view(&self, server: &str) -> Error {
        Error::new(SqlState::WRONG_OBJECT_TYPE, format!("{self} on server \"{server}\" is a view or a foreign table"))
            .with_hint("Write to the table behind it.")
    }

    /// As in PostgreSQL, a table that others refer to is emptied only together with them.
    pub fn is_referenced(&self, other: &str) -> Error {
        Error::new(SqlState::NOT_SUPPORTED, "cannot truncate a table referenced in a foreign key constraint")
            .with_detail(format!("Table \"{other}\" references \"{}\".", self.name))
            .with_hint(format!("Truncate table \"{other}\" at the same time."))
    }

    /// The error for a stored value, which is `shown` so, that a wrapper which converts types could not read.
    pub fn does_not_fit(&self, server: &str, Column { name, ty, .. }: &Column, shown: &str, cause: &Error) -> Error {
        let message =
            format!("column \"{name}\" of {self} on server \"{server}\" holds {shown}, which does not fit type {ty}");
        Error::new(cause.state, message).with_detail(cause.message.clone()).with_hint(format!(
            "Correct the value, or read the column as another type: ALTER NICKNAME ... ALTER COLUMN {name} LOCAL TYPE ..."
        ))
    }

    /// The error for a column whose remote type is no longer the one in the catalog.
    pub fn changed(&self, server: &str, column: &str, was: impl fmt::Display, is: impl fmt::Display) -> Error {
        let message = format!("column \"{column}\" of {self} on server \"{server}\" is now {is}, not {was}");
        Error::new(SqlState::DATATYPE_MISMATCH, message).with_hint("Run ALTER NICKNAME ... REFRESH.")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.definition {
            Some(_) => write!(f, "\"{}\"", self.name),
            None => write!(f, "{}.{}", self.schema, self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Positions in `columns`; empty where there is no key.
    pub primary_key: Vec<usize>,
    /// The source's estimate, if it has one.
    pub rows: Option<u64>,
    /// Its database's, which text has that comes from no column.
    #[serde(default)]
    pub collation: Collation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Table {
    /// One of which nothing is known but its columns.
    pub fn new(name: TableName, columns: Vec<Column>) -> Self {
        Self { name, columns, primary_key: Vec::new(), rows: None, collation: Collation::Bytes, comment: None }
    }

    /// With those of the named columns that it has, in that order. It keeps its key only if all of that is among them.
    pub fn with_columns(&self, names: &[String]) -> Self {
        let place = |name: &String| self.columns.iter().position(|column| column.name == *name);
        let kept: Vec<_> = names.iter().filter_map(place).collect();
        let key = self.primary_key.iter().map(|part| kept.iter().position(|index| index == part));
        let columns = kept.iter().map(|index| self.columns[*index].clone()).collect();
        Self { columns, primary_key: key.collect::<Option<_>>().unwrap_or_default(), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    /// The type as the source spells it.
    pub declared: String,
    pub not_null: bool,
    pub collation: Collation,
    /// The source's name for the collation, if the column has one of its own.
    pub declared_collation: Option<String>,
    /// The source's estimate of how many different values it holds, if it has one.
    pub distinct: Option<u64>,
    /// The source's estimate of the [magnitudes](Type::magnitude) that cut its rows into equal parts, with both ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quantiles: Vec<f32>,
    /// Whether an index is known to start with it. Outside PostgreSQL, only one that [finds few
    /// rows](Self::is_selective).
    #[serde(default)]
    pub indexed: bool,
    /// Whether the source computes it from other columns, and so takes no value for it.
    #[serde(default)]
    pub generated: bool,
    /// Whether the source numbers the rows in it, and lets no update set it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub numbered: bool,
    /// PostgreSQL's type modifier where `ty` has no room for it, as in `timestamp(3)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modifier: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Column {
    /// Whether so many rows with so many different values have few enough of each to be joined by looking them up.
    pub fn is_selective(rows: u64, distinct: u64) -> bool {
        rows <= 200 * distinct.max(1)
    }

    /// One of which nothing is known but its type.
    pub fn new(name: &str, ty: Type, declared: &str) -> Self {
        Self {
            name: name.to_owned(),
            ty,
            declared: declared.to_owned(),
            not_null: false,
            collation: Collation::Bytes,
            declared_collation: None,
            distinct: None,
            quantiles: Vec::new(),
            indexed: false,
            generated: false,
            numbered: false,
            modifier: None,
            comment: None,
        }
    }
}

/// How a column's text, or its enum, sorts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Collation {
    #[default]
    Bytes,
    Libc(String),
    Icu(String),
    /// Rules that only the source can apply, such as a collation under which different strings are equal.
    SourceOnly,
    /// The rules of an extension's string type, such as citext. Its operators are outside `pg_catalog`, where a
    /// relayed statement would silently get those of `text` instead.
    Extension,
    /// An enum's labels, in their order.
    Labels(Arc<[String]>),
}

/// Which tables of a remote schema to describe.
#[derive(Clone, Debug)]
pub enum TableSelection {
    Only(Vec<String>),
    Except(Vec<String>),
}

impl TableSelection {
    pub fn includes(&self, table: &str) -> bool {
        match self {
            Self::Only(names) => names.iter().any(|name| name == table),
            Self::Except(names) => names.iter().all(|name| name != table),
        }
    }
}
