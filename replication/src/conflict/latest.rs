//! CONFLICT_ACTION 'LATEST': of all that has been written to a key at any node, the greatest version stays.
//!
//! That does not depend on the order in which changes arrive, nor on how often, so all nodes end alike. A delete leaves
//! its version behind. A node stamps its own writes above the version that it has, so that a write never loses to one
//! that it has seen, whatever the clocks say.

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

pub struct Latest {
    /// As the target has them.
    versions: Stored,
    rows: Stored,
    /// By key.
    won: IndexMap<Row, Winner>,
}

struct Winner {
    version: Version,
    row: Option<Row>,
    /// The key that its row had before.
    moved_from: Option<Row>,
}

impl Latest {
    pub fn fetch(route: &Route, keys: Vec<Row>) -> Edit {
        edit(route, EditKind::Fetch, keys)
    }

    pub fn new(versions: Stored, rows: Stored) -> Self {
        Self { versions, rows, won: IndexMap::new() }
    }

    /// A change of a key is a delete and an insert, each of which wins or loses by itself.
    pub fn settle(&mut self, route: &Route, entry: &Entry, exceptions: &mut Vec<Exception>) {
        let (keys, is_loaded) = (Vec::from_iter(entry.change.keys()), entry.origin.is_load);
        for (place, (key, version)) in keys.iter().copied().zip(&entry.versions).enumerate() {
            let (old, new) =
                (entry.old.as_ref().filter(|_| place == 0), entry.change.row().filter(|_| place + 1 == keys.len()));
            let (known, row) = self.state(key);
            let agree = |a: Option<&Row>| a.zip(row).map_or(a.is_none() && row.is_none(), |(a, b)| route.agree(a, b));
            // A snapshot may have a row that was changed behind the trigger's back.
            let wins =
                known.as_ref().is_none_or(|known| version > known || (is_loaded && version == known && !agree(new)));
            // What is older in a snapshot than at the target is no loser: the target's change is still on its way.
            let is_rival = known.as_ref().is_none_or(|known| known.node != version.node);
            let is_loss = match (is_loaded, wins) {
                _ if agree(new) => false,
                (true, _) => is_rival && row.is_some() && known.as_ref().is_some_and(Version::is_first),
                (false, true) => !agree(old) && (old.is_some() || new.is_some() || is_rival),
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
                let moved_from = if place > 0 {
                    Some(keys[0].clone())
                } else {
                    self.won.get(key).and_then(|own| own.moved_from.clone())
                };
                self.won.insert(key.clone(), Winner { version: version.clone(), row: new.cloned(), moved_from });
            }
        }
    }

    fn state(&self, key: &Row) -> (Option<Version>, Option<&Row>) {
        if let Some(Winner { version, row, .. }) = self.won.get(key) {
            return (Some(version.clone()), row.as_ref());
        }
        let row = self.rows.get(key);
        let version = self.versions.get(key).and_then(|own| Version::stored(own.fields(), None));
        (version.filter(|version| row.is_some() || !version.is_first()), row)
    }

    /// The changes, and the step that follows them with the versions. As with a user's writes, the log then has one
    /// change for each version that is not bare, so that a peer can pass them on.
    pub fn finish(mut self, route: &Arc<Route>) -> (Vec<Change>, Option<Step>) {
        let (mut changes, mut stamps) = (Vec::new(), Vec::new());
        for (key, Winner { version, row, .. }) in &self.won {
            let is_bare = row.is_none() && !self.rows.contains_key(key);
            let time = version.time.to_string();
            let own = [&*time, &version.node, if is_bare { "t" } else { "f" }].map(|text| Field::Text(text.as_bytes()));
            stamps.push(Row::new(key.fields().chain(own)));
        }
        // A row that has moved stays the same row, for the sake of the target's own columns and foreign keys.
        for (key, Winner { version, row, moved_from }) in &self.won {
            let Some(row) = row.clone() else { continue };
            let is_gone = |from: &&Row| self.won.get(*from).is_some_and(|own| own.row.is_none());
            let (key, from) = (key.clone(), moved_from.as_ref().filter(is_gone));
            changes.push(match self.rows.get(&key) {
                Some(stored) if version.is_first() && route.agree(&row, stored) => continue,
                Some(_) => Change::Update { old_key: key.clone(), key, row },
                None => match from.and_then(|from| self.rows.remove_entry(from)) {
                    Some((old_key, _)) => Change::Update { old_key, key, row },
                    None => Change::Insert { key, row },
                },
            });
        }
        let gone = self.won.into_iter().filter(|(key, own)| own.row.is_none() && self.rows.contains_key(key));
        changes.extend(gone.map(|(key, _)| Change::Delete { key }));
        let step = |rows| Step::Edit(edit(route, EditKind::Update, rows), Expectation::Rows(route.clone()));
        (changes, (!stamps.is_empty()).then(|| step(stamps)))
    }
}

/// Of the target's versions.
fn edit(route: &Route, kind: EditKind, rows: Vec<Row>) -> Edit {
    let key = route.key.iter().map(|place| route.columns[*place].clone()).collect();
    let columns = [(Versioned::TIME, Type::Int8), (Versioned::NODE, Type::Text), (Versioned::BARE, Type::Bool)];
    let columns = columns.map(|(name, ty)| Column::new(name, ty, "")).into();
    Edit { shape: Arc::new(Shape { table: peers::versions_table(&route.target), kind, key, columns }), rows }
}
