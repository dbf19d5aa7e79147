//! One subscription's share of the trail.

use std::sync::Arc;

use fedgate_api::{Error, Field, Part, Result, Row, Stamp};

use crate::capture::Tables;
use crate::peers::{self, Version};
use crate::replica::Layout;
use crate::route::Route;
use crate::ties::{Rules, Ties};

pub struct Lane {
    pub route: Arc<Route>,
    pub rules: Rules,
    /// Whether the target keeps its rows apart by more than their key, so that changes of different keys can clash.
    pub has_other_keys: bool,
    /// Each with the position at which it leaves.
    pub(super) parts: Vec<(Part, u64)>,
    /// If its changes are to have versions, the parts that hold those.
    pub(super) versions: Option<Vec<u32>>,
    pub(super) hears: Hears,
    /// Whether the table has no others.
    is_whole: bool,
    kept: Vec<String>,
}

/// Which changes it takes. *Echoes* are those that its subscription's muted queues have made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hears {
    All,
    News,
    Echoes,
}

/// In the route's columns. In a table without a key, a key is the whole row.
#[derive(Clone)]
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

/// A change with all that is known of it.
pub struct Entry {
    pub lane: usize,
    pub change: Change,
    /// The row as it was, if the log has any of it.
    pub old: Option<Row>,
    /// One for each of the change's keys, if its lane has versions.
    pub versions: Vec<Version>,
    pub origin: Origin,
}

/// A transaction or a load, and a place among its changes.
#[derive(Clone, Copy)]
pub struct Origin {
    pub stamp: Stamp,
    pub ordinal: u64,
    pub is_load: bool,
}

/// Why a lane cannot go on.
pub(super) enum Halt {
    Failed(Error),
    /// Only a refresh can bring what it has missed.
    Outdated(&'static str),
}

const UNREADABLE: Halt = Halt::Outdated("the source table had other columns or another replica identity for a while");

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Change {
    /// Those of the rows that it concerns, the old one first.
    pub fn keys(&self) -> impl Iterator<Item = &Row> {
        match self {
            Self::Update { old_key, key, .. } if old_key != key => [Some(old_key), Some(key)],
            Self::Insert { key, .. } | Self::Update { key, .. } | Self::Delete { key } => [Some(key), None],
            Self::Clear(_) => [None, None],
        }
        .into_iter()
        .flatten()
    }

    pub fn row(&self) -> Option<&Row> {
        if let Self::Insert { row, .. } | Self::Update { row, .. } = self { Some(row) } else { None }
    }

    pub fn operation(&self) -> &'static str {
        match self {
            Self::Insert { .. } => "INSERT",
            Self::Update { .. } => "UPDATE",
            Self::Delete { .. } => "DELETE",
            Self::Clear(_) => "TRUNCATE",
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let condition = if let Self::Clear(Some(condition)) = self { condition.len() } else { 0 };
        self.keys().chain(self.row()).map(|row| row.0.len()).sum::<usize>() + condition
    }
}

impl Entry {
    /// For an update or a delete it has at least the key.
    pub fn old_row(&self, route: &Route) -> Option<Row> {
        let key = self.change.keys().next().filter(|_| !matches!(self.change, Change::Insert { .. }))?;
        Some(self.old.clone().unwrap_or_else(|| route.row_of(key)))
    }
}

impl Lane {
    pub fn new(route: Arc<Route>, layout: &Layout, is_whole: bool, kept: &[String], ties: &Ties) -> Self {
        let staying = layout.table.parts.iter().map(|part| (part.clone(), u64::MAX));
        let (parts, rules) = (staying.chain(layout.leaving.iter().cloned()).collect(), ties.rules(&route));
        Self {
            route,
            rules,
            has_other_keys: true,
            parts,
            versions: None,
            hears: Hears::All,
            is_whole,
            kept: kept.to_vec(),
        }
    }

    /// For changes that are to be applied, and not just looked at.
    pub fn among_peers(self, tables: &Tables) -> Self {
        let subscription = &self.route.subscription;
        let versions = tables.fit(&peers::versions_table(&subscription.tables.source));
        let parts = versions.into_iter().flat_map(|table| &table.parts).map(|part| part.id);
        let hears = if subscription.peering.muted.is_empty() { Hears::All } else { Hears::News };
        Self { versions: subscription.is_versioned().then(|| parts.collect()), hears, ..self }
    }

    pub fn of_echoes(self) -> Self {
        Self { hears: Hears::Echoes, ..self }
    }

    /// With the old row. `None` if the filter keeps both rows out.
    pub(super) fn change(
        &self,
        places: Option<&[Option<usize>]>,
        rows: [Option<&Row>; 2],
        is_update: bool,
    ) -> Result<Option<(Change, Option<Row>)>, Halt> {
        let (route, places) = (&*self.route, places.ok_or(UNREADABLE)?);
        let ([old, new], is_plain) =
            (rows.map(|row| row.map(|row| Vec::from_iter(row.fields()))), route.selection.is_plain());
        let project = |fields: &Vec<Field>| {
            Row::new(places.iter().enumerate().map(|(column, place)| {
                let field = match place.and_then(|place| fields.get(place)) {
                    // A trail may have NULL for what an old row lacks, which an unchanged value never is.
                    Some(Field::Unchanged) => match old.as_ref().zip(*place).and_then(|(old, place)| old.get(place)) {
                        Some(Field::Text(text)) => Field::Text(text),
                        _ => Field::Unchanged,
                    },
                    field => field.copied().unwrap_or(Field::Null),
                };
                if is_plain { route.adapt(column, field) } else { field }
            }))
        };
        let rows = [old.as_ref().map(project), new.as_ref().map(project)];
        let ([old, new], is_update) =
            if is_plain { (rows, is_update) } else { (self.computed(rows, is_update)?, false) };
        let key = |row: &Row| {
            let key = route.key_of(row);
            let is_known = |field: Field| field != Field::Unchanged && (field != Field::Null || route.key.is_empty());
            if key.fields().all(is_known) { Ok(key) } else { Err(UNREADABLE) }
        };
        let change = match (&old, new) {
            (Some(old), Some(row)) => Change::Update { old_key: key(old)?, key: key(&row)?, row },
            (None, Some(row)) if is_update && !route.key.is_empty() => {
                key(&row).map(|key| Change::Update { old_key: key.clone(), key, row })?
            }
            (None, Some(row)) if is_update || (!is_plain && row.is_partial()) => return Err(UNREADABLE),
            (None, Some(row)) => Change::Insert { key: key(&row)?, row },
            (Some(old), None) => Change::Delete { key: key(old)? },
            (None, None) => return Ok(None),
        };
        Ok(Some((change, old)))
    }

    /// The target's old and new row, each if it passes the filter. An update without an old row has kept its key.
    fn computed(&self, [old, new]: [Option<Row>; 2], is_update: bool) -> Result<[Option<Row>; 2], Halt> {
        let route = &self.route;
        let key = |new: &Row| {
            let fields = new.fields().zip(route.selection.inputs());
            Row::new(fields.map(|(field, name)| if route.table.key.contains(name) { field } else { Field::Unchanged }))
        };
        let old = old.or_else(|| new.as_ref().filter(|_| is_update).map(key));
        let can_take = |row: &Option<Row>, is_new| row.as_ref().is_none_or(|row| route.selection.can_take(row, is_new));
        if !can_take(&old, false) || !can_take(&new, true) {
            return Err(UNREADABLE);
        }
        let new = new.map(|new| route.rows(&[new])).transpose()?.and_then(|mut rows| rows.pop()?);
        Ok([old.map(|old| route.old_row(old)).transpose()?.flatten(), new])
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
