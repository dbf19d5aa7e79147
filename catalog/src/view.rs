//! Views. Their serde form is part of the stored format.

use std::collections::BTreeSet;

use fedgate_api::{Error, Result, SqlState, TableName};
use serde::{Deserialize, Serialize};

use crate::{Id, Snapshot};

#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    pub id: Id,
    pub schema: Id,
    pub name: String,
    pub columns: Vec<ViewColumn>,
    /// The query as it was written.
    pub sql: String,
    pub tables: Vec<Binding>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ViewColumn {
    pub name: String,
    /// Of the type that clients are told.
    pub oid: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modifier: Option<i32>,
}

/// What a table's name in a view's query meant when the view was created.
#[derive(Clone, Serialize, Deserialize)]
pub struct Binding {
    /// The parts of the name.
    pub written: Vec<String>,
    pub target: Target,
    /// The name that its schema had, by which the query may qualify a column.
    pub schema: String,
    /// The columns that it had. The view sees no others.
    pub columns: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Nickname(Id),
    View(Id),
    Remote {
        server: Id,
        table: TableName,
    },
    /// The system view of this name, in the binding's schema.
    System(String),
}

impl View {
    /// The objects that its query names.
    pub fn uses(&self) -> impl Iterator<Item = Id> {
        self.tables.iter().filter_map(|binding| match binding.target {
            Target::Nickname(id) | Target::View(id) | Target::Remote { server: id, .. } => Some(id),
            Target::System(_) => None,
        })
    }

    /// Other views rely on the columns of the one that is replaced, so it can only gain some at the end.
    pub(crate) fn may_replace(&self, old: &Self, catalog: &Snapshot) -> Result<()> {
        if catalog.views_under(self.uses()).contains(&old.id) {
            return Err(Error::new(SqlState::INVALID_DEFINITION, format!("view \"{}\" would read itself", old.name))
                .with_hint("Write a recursive query with WITH RECURSIVE."));
        }
        for (index, was @ ViewColumn { name, .. }) in old.columns.iter().enumerate() {
            let message = match self.columns.get(index) {
                None => "cannot drop columns from view".to_owned(),
                Some(is) if is.name != *name => {
                    format!("cannot change name of view column \"{name}\" to \"{}\"", is.name)
                }
                Some(is) if is.oid != was.oid => format!("cannot change data type of view column \"{name}\""),
                Some(_) => continue,
            };
            return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message)
                .with_hint("Add new columns at the end, or DROP the view and create it again."));
        }
        Ok(())
    }
}

impl Snapshot {
    /// The views among `ids`, and all those that they read in turn.
    pub fn views_under(&self, ids: impl IntoIterator<Item = Id>) -> BTreeSet<Id> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(ids));
        while let Some(id) = pending.pop() {
            if let Ok(view) = self.view_by_id(id)
                && found.insert(id)
            {
                pending.extend(view.uses());
            }
        }
        found
    }
}
