//! One subscription's share of the trail.

use std::sync::Arc;

use fedgate_api::{Field, Part, Row, Stamp};

use crate::replica::Layout;
use crate::route::Route;
use crate::ties::{Rules, Ties};

pub struct Lane {
    pub route: Arc<Route>,
    pub rules: Rules,
    /// Each with the position at which it leaves.
    pub(super) parts: Vec<(Part, u64)>,
    /// Whether the table has no others.
    is_whole: bool,
    kept: Vec<String>,
}

/// In the route's columns. In a table without a key, a key is the whole row.
pub enum Change {
    Insert {
        key: Row,
        row: Row,
    },
    Update {
        old_key: Row,
        key: Row,
        row: Row,
    },
    Delete {
        key: Row,
    },
    /// The rows that meet the condition are gone, or else all.
    Clear(Option<String>),
}

impl Lane {
    pub fn new(route: Arc<Route>, layout: &Layout, is_whole: bool, kept: &[String], ties: &Ties) -> Self {
        let staying = layout.table.parts.iter().map(|part| (part.clone(), u64::MAX));
        let parts = staying.chain(layout.leaving.iter().cloned()).collect();
        Self { rules: ties.rules(&route), route, parts, is_whole, kept: kept.to_vec() }
    }

    /// `None` if the log lacks what it takes to find or to write the row.
    pub(super) fn change(
        &self,
        places: &[Option<usize>],
        old: Option<&Row>,
        new: Option<&Row>,
        is_update: bool,
    ) -> Option<Change> {
        let [old, new] = [old, new].map(|row| row.map(|row| Vec::from_iter(row.fields())));
        let route = &*self.route;
        let project = |fields: &Vec<Field>| {
            Row::new(places.iter().enumerate().map(|(column, place)| {
                let field = match place.and_then(|place| fields.get(place)) {
                    // An old row that has only its key has NULL for the rest, which an unchanged value never is.
                    Some(Field::Unchanged) => match old.as_ref().zip(*place).and_then(|(old, place)| old.get(place)) {
                        Some(Field::Text(text)) => Field::Text(text),
                        _ => Field::Unchanged,
                    },
                    field => field.copied().unwrap_or(Field::Null),
                };
                route.adapt(column, field)
            }))
        };
        let key = |row: &Row| {
            let key = route.key_of(row);
            let is_known = |field: Field| field != Field::Unchanged && (field != Field::Null || route.key.is_empty());
            let is_whole = key.fields().all(is_known);
            is_whole.then_some(key)
        };
        Some(match (old.as_ref().map(project), new.as_ref().map(project)) {
            (Some(old), Some(row)) => Change::Update { old_key: key(&old)?, key: key(&row)?, row },
            (None, Some(row)) if is_update => {
                let key = key(&row).filter(|_| !route.key.is_empty())?;
                Change::Update { old_key: key.clone(), key, row }
            }
            (None, Some(row)) => Change::Insert { key: key(&row)?, row },
            (old, None) => Change::Delete { key: key(&old?)? },
        })
    }

    fn hit<'a>(&'a self, truncated: &'a [u32], stamp: &'a Stamp) -> impl Iterator<Item = &'a Part> {
        self.parts
            .iter()
            .filter(|(part, until)| stamp.position < *until && truncated.contains(&part.id))
            .map(|(part, _)| part)
    }

    pub(super) fn is_hit(&self, truncated: &[u32], stamp: &Stamp) -> bool {
        self.hit(truncated, stamp).next().is_some()
    }

    /// `None` if the target cannot tell which rows it concerns.
    pub(super) fn truncation(&self, truncated: &[u32], stamp: &Stamp) -> Option<Change> {
        let hit = Vec::from_iter(self.hit(truncated, stamp).cloned());
        Some(Change::Clear(match self.is_whole && hit.len() == self.parts.len() {
            true => self.route.all_rows(&hit, &self.kept).ok()?,
            false => Some(self.route.rows_of(&hit)?),
        }))
    }
}
