//! CONFLICT_ACTION 'LATEST': of all that has been written to a key at any node, the greatest version stays.
//!
//! That does not depend on the order in which changes arrive, nor on how often, so all nodes end alike. A delete leaves
//! its version behind. A node stamps its own writes above the version that it has, so that a write never loses to one
//! that it has seen, whatever the clocks say.

use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{Column, Edit, EditKind, Field, Row, Shape, Versioned};
use indexmap::IndexMap;

use super::Stored;
use super::exception::{Conflict, Exception};
use crate::peers::{self, Version};
use crate::replay::{Change, Entry};
use crate::route::Route;
use crate::target::{Expectation, Step};

/// The columns of the versions that follow the key's.
const COLUMNS: [(&str, Type); 4] = [
    (Versioned::TIME, Type::Int8),
    (Versioned::NODE, Type::Text),
    (Versioned::BARE, Type::Bool),
    (Versioned::PRIOR, Type::Int8),
];

/// Equal keys may be spelled differently. All but `spellings` go by the spelling that the target's versions have.
pub struct Latest {
    spellings: HashMap<Row, Row>,
    /// As the target has them.
    versions: HashMap<Row, Version>,
    rows: Stored,
    won: IndexMap<Row, Winner>,
}

struct Winner {
    version: Version,
    row: Option<Row>,
    /// The key that its row has in the target, if it has moved.
    moved_from: Option<Row>,
}

impl Latest {
    pub fn fetch(route: &Route, keys: Vec<Row>) -> Edit {
        edit(route, EditKind::Fetch, keys)
    }

    /// From what that and the fetch of the rows have found.
    pub fn new(route: &Route, found: Stored, mut stored: Stored) -> Self {
        let (mut spellings, mut versions, mut rows) = (HashMap::new(), HashMap::new(), Stored::new());
        for (key, version) in found {
            let (own, row) = (Row::new(version.fields().take(route.key.len())), stored.remove(&key));
            let version = Version::stored(version.fields().skip(route.key.len()), None);
            versions
                .extend(version.filter(|own| row.is_some() || !own.is_first()).map(|version| (own.clone(), version)));
            rows.extend(row.map(|row| (own.clone(), row)));
            spellings.insert(key, own);
        }
        Self { spellings, versions, rows, won: IndexMap::new() }
    }

    /// A change of a key is a delete and an insert, each of which wins or loses by itself.
    pub fn settle(&mut self, route: &Route, entry: &Entry, exceptions: &mut Vec<Exception>) {
        let keys = Vec::from_iter(entry.change.keys().map(|key| self.spellings.get(key).unwrap_or(key).clone()));
        for (place, (key, version)) in keys.iter().zip(&entry.versions).enumerate() {
            let (old, new) =
                (entry.old.as_ref().filter(|_| place == 0), entry.change.row().filter(|_| place + 1 == keys.len()));
            let (known, row) = match self.won.get(key) {
                Some(Winner { version, row, .. }) => (Some(version), row.as_ref()),
                None => (self.versions.get(key), self.rows.get(key)),
            };
            let agree = |a: Option<&Row>| a.zip(row).map_or(a.is_none() && row.is_none(), |(a, b)| route.agree(a, b));
            // A snapshot may have a row that was changed behind the trigger's back.
            let order = Some(version.rank()).cmp(&known.map(Version::rank));
            let wins = order.is_gt() || (order.is_eq() && entry.origin.is_load && !agree(new));
            let is_rival = known.is_none_or(|known| known.node != version.node);
            let is_loss = match (entry.origin.is_load, wins) {
                _ if agree(new) => false,
                // Where either side has changed it since, that change is on its way, and meets any conflict itself.
                (true, _) => is_rival && row.is_some() && known.is_some_and(Version::is_first),
                // A bare version has no old row to compare.
                (false, true) if old.or(new).is_none() => known.is_some_and(|known| known.time != version.prior),
                (false, true) => !agree(old),
                (false, false) => is_rival,
            };
            if is_loss {
                let conflict = match (row, old.is_some() || new.is_none()) {
                    (None, _) => Conflict::Missing,
                    (_, true) => Conflict::Differing,
                    (_, false) => Conflict::Duplicate,
                };
                let exception = Exception { key: route.shown(key.fields()), ..Exception::of(route, entry) };
                exceptions.push(exception.meeting(route, conflict, row).settled(Some(wins)));
            }
            if wins {
                let earlier = self.won.get(&keys[0]).and_then(|own| own.moved_from.clone());
                let moved_from = earlier.or_else(|| (place > 0).then(|| keys[0].clone()));
                self.won.insert(key.clone(), Winner { version: version.clone(), row: new.cloned(), moved_from });
            }
        }
    }

    /// The changes, and the step that follows them with the versions. As with a user's writes, the log then has one
    /// change for each version that is not bare, so that a peer can pass them on.
    pub fn finish(mut self, route: &Arc<Route>) -> (Vec<Change>, Option<Step>) {
        let stamp = |(key, Winner { version, row, .. }): (&Row, &Winner)| {
            let (stored, [time, prior]) =
                (self.rows.get(key), [version.time, version.prior].map(|own| own.to_string()));
            let spelling = row.as_ref().or(stored).map_or_else(|| key.clone(), |row| route.key_of(row));
            let is_bare = if row.is_none() && stored.is_none() { "t" } else { "f" };
            let own = [&*time, &version.node, is_bare, &prior].map(|text| Field::Text(text.as_bytes()));
            Row::new(key.fields().chain(spelling.fields()).chain(own))
        };
        let (mut changes, stamps) = (Vec::new(), Vec::from_iter(self.won.iter().map(stamp)));
        for (key, Winner { version, row, moved_from }) in &self.won {
            let Some(row) = row.clone() else { continue };
            // A row that has moved stays the same row, for the sake of the target's own columns and foreign keys.
            let from = moved_from.as_ref().filter(|from| self.won.get(*from).is_some_and(|own| own.row.is_none()));
            changes.push(match self.rows.remove(key).or_else(|| self.rows.remove(from?)) {
                Some(stored) if version.is_first() && route.agree(&row, &stored) => continue,
                Some(stored) => Change::Update { old_key: route.key_of(&stored), key: route.key_of(&row), row },
                None => Change::Insert { key: route.key_of(&row), row },
            });
        }
        let gone = self.won.keys().filter_map(|key| self.rows.get(key));
        changes.extend(gone.map(|stored| Change::Delete { key: route.key_of(stored) }));
        let step = |rows| Step::Edit(edit(route, EditKind::Update, rows), Expectation::Rows(route.clone()));
        (changes, (!stamps.is_empty()).then(|| step(stamps)))
    }
}

/// Of all columns of the target's versions.
fn edit(route: &Route, kind: EditKind, rows: Vec<Row>) -> Edit {
    let key = Vec::from_iter(route.key.iter().map(|place| route.columns[*place].clone()));
    let columns = key.iter().cloned().chain(COLUMNS.map(|(name, ty)| Column::new(name, ty, ""))).collect();
    Edit { shape: Arc::new(Shape { table: peers::versions_table(&route.target), kind, key, columns }), rows }
}
