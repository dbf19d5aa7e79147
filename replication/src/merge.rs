//! Merges the changes to one table into their net effect: at most one edit for each row.
//!
//! A row keeps its identity through changes of its key, so that the target sees an update, and its own columns and the
//! values that the log leaves out stay with the row.

use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::{Edit, EditKind, Field, Row};
use indexmap::IndexMap;

use crate::conflict::Rule;
use crate::route::Route;

/// So many updates go in the order of their keys, so that the target visits each page once. Fewer keep the source's,
/// in which a unique value is more likely to be free before it is taken.
const SORTED: usize = 1000;

/// Rows are in the route's columns. Keys are rows of the key's values.
#[derive(Default)]
pub struct Merge {
    entries: Vec<Entry>,
    /// Places in those, by the key that the row has now.
    by_key: HashMap<Row, usize>,
    /// The deleted ones that an insert may take up, by the key that they had.
    deleted: HashMap<Row, usize>,
    /// For a table without a key: how many more of each row there are.
    counts: IndexMap<Row, i64>,
}

struct Entry {
    /// The key that it has in the target, unless it is new.
    origin: Option<Row>,
    /// `None` once it is deleted.
    row: Option<Row>,
}

#[derive(Default)]
pub struct Edits {
    pub deletes: Option<Edit>,
    pub updates: Vec<Edit>,
    pub inserts: Option<Edit>,
}

impl Merge {
    /// How many rows it has an edit for.
    pub fn rows(&self) -> usize {
        self.entries.len() + self.counts.len()
    }

    pub fn count(&mut self, row: Row, more: i64) {
        *self.counts.entry(row).or_default() += more;
    }

    pub fn insert(&mut self, key: Row, row: Row) {
        let place = if self.deleted.is_empty() { None } else { self.deleted.remove(&key) };
        let place = place.unwrap_or_else(|| self.add(None));
        self.entries[place].row = Some(row);
        self.by_key.insert(key, place);
    }

    pub fn update(&mut self, old_key: Row, key: Row, row: Row) {
        let place = self.take(old_key);
        let entry = &mut self.entries[place];
        entry.row = Some(row.over(entry.row.as_ref()));
        self.by_key.insert(key, place);
    }

    /// If it `may_return`, a later insert of its key makes the two an update.
    pub fn delete(&mut self, key: Row, may_return: bool) {
        let place = self.take(key);
        let entry = &mut self.entries[place];
        entry.row = None;
        self.deleted.extend(entry.origin.clone().filter(|_| may_return).map(|origin| (origin, place)));
    }

    fn take(&mut self, key: Row) -> usize {
        self.by_key.remove(&key).unwrap_or_else(|| self.add(Some(key)))
    }

    fn add(&mut self, origin: Option<Row>) -> usize {
        self.entries.push(Entry { origin, row: None });
        self.entries.len() - 1
    }

    /// If it `reinserts`, an update whose values are all known becomes a delete and an insert.
    pub fn finish(self, route: &Arc<Route>, reinserts: bool) -> Edits {
        let (mut deletes, mut inserts) = (Vec::new(), Vec::new());
        for (row, count) in self.counts {
            let rows = if count < 0 { &mut deletes } else { &mut inserts };
            rows.extend(std::iter::repeat_n(row, count.unsigned_abs() as usize));
        }
        let (mut updates, mut set) = (IndexMap::<Vec<usize>, Vec<Row>>::new(), Vec::new());
        for Entry { origin, row } in self.entries {
            match (origin, row) {
                (Some(origin), Some(row)) if !reinserts || row.is_partial() => {
                    let update = update_row(route, &origin, &row, &mut set);
                    match updates.get_mut(&set) {
                        Some(rows) => rows.push(update),
                        None if set.is_empty() => {}
                        None => drop(updates.insert(set.clone(), vec![update])),
                    }
                }
                (origin, row) => {
                    deletes.extend(origin);
                    inserts.extend(row);
                }
            }
        }
        for rows in updates.values_mut().filter(|rows| rows.len() >= SORTED) {
            rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        }
        let edit =
            |kind, columns: Vec<usize>, rows: Vec<Row>| (!rows.is_empty()).then(|| route.edit(kind, columns, rows));
        Edits {
            deletes: edit(
                if route.key.is_empty() { EditKind::DeleteAlike } else { EditKind::Delete },
                Vec::new(),
                deletes,
            ),
            updates: updates.into_iter().filter_map(|(set, rows)| edit(EditKind::Update, set, rows)).collect(),
            inserts: edit(EditKind::Insert, (0..route.columns.len()).collect(), inserts),
        }
    }
}

/// The key, and then the values to set, whose places are put in `set`. Those of the key are among them only if they
/// differ, since the target may not allow setting them, or if the row has nothing else and must be written for its
/// version to be passed on.
pub fn update_row(route: &Route, key: &Row, row: &Row, set: &mut Vec<usize>) -> Row {
    let is_touched = matches!(route.rule, Rule::Latest) && route.key.len() == route.columns.len();
    let is_set = |(place, field): &(usize, Field)| {
        let old = route.key.iter().position(|own| own == place).and_then(|part| key.fields().nth(part));
        *field != Field::Unchanged && (old != Some(*field) || is_touched)
    };
    let values = row.fields().enumerate().filter(is_set);
    set.clear();
    set.extend(values.clone().map(|(place, _)| place));
    Row::new(key.fields().chain(values.map(|(_, field)| field)))
}
