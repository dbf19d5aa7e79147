//! Puts the changes of all lanes in an order that the target's constraints allow.
//!
//! A table without foreign keys gets its deletes, then its updates, then its inserts, which frees unique values before
//! they are taken. Tables with foreign keys get inserts from the parents down, then updates, then deletes from the
//! children up. A change that the target passes on to other rows is merged with nothing on either side of it: moved, it
//! could hit rows that it did not hit at the source. Handlers get their changes last, unmerged and in the source's
//! order.

use std::sync::Arc;

use fedgate_api::{Edit, EditKind, Row};

use super::{Change, Entry, Lane, Way};
use crate::merge::{Merge, update_row};
use crate::target::{Expectation, Step};

/// What a row takes in memory beside its bytes, and what an edit of its own does.
const OVERHEAD: usize = 200;
const EDIT_OVERHEAD: usize = 2000;

pub struct Script {
    way: Way,
    steps: Vec<Step>,
    /// By lane, and the lanes that have anything there.
    merges: Vec<Option<Merge>>,
    open: Vec<usize>,
    /// The lane whose deletes are all that is open, and are passed on.
    deleting: Option<usize>,
    handed: Vec<Edit>,
    pub weight: usize,
}

impl Script {
    pub fn new(lanes: usize, way: Way) -> Self {
        let merges = std::iter::repeat_with(|| None).take(lanes).collect();
        Self { way, steps: Vec::new(), merges, open: Vec::new(), deleting: None, handed: Vec::new(), weight: 0 }
    }

    pub fn add(&mut self, lanes: &[Lane], entry: Entry) {
        let route = &lanes[entry.lane].route;
        let Some(handler) = &route.handler else { return self.change(lanes, entry.lane, entry.change) };
        let rows = [entry.old_row(route), entry.change.row().cloned()];
        let row = handler.row(route, entry.change.operation(), entry.origin, rows.each_ref().map(Option::as_ref));
        self.weight += OVERHEAD + row.0.len();
        match self.handed.last_mut().filter(|last| Arc::ptr_eq(&last.shape, &handler.shape)) {
            Some(last) => last.rows.push(row),
            None => {
                self.weight += EDIT_OVERHEAD;
                self.handed.push(Edit { shape: handler.shape.clone(), rows: vec![row] });
            }
        }
    }

    pub fn change(&mut self, lanes: &[Lane], index: usize, change: Change) {
        let Lane { route, rules, .. } = &lanes[index];
        let (deleting, moves) = match &change {
            Change::Delete { .. } => (rules.acts.then_some(index), false),
            Change::Update { old_key, key, .. } => (None, old_key != key && !route.key.is_empty()),
            _ => (None, false),
        };
        let is_alone = self.way == Way::InOrder
            || matches!(change, Change::Clear(_))
            || (matches!(change, Change::Update { .. }) && rules.acts_on_any)
            || (moves && (rules.acts || rules.follows));
        if std::mem::replace(&mut self.deleting, deleting) != deleting || is_alone {
            self.seal(lanes);
        }
        self.weight += change.bytes();
        match change {
            Change::Clear(condition) => self.steps.push(Step::clear(route, condition)),
            // The target has moved it already if the row that it refers to has moved.
            Change::Update { old_key, key, row } if moves && rules.follows => {
                let [moved, unmoved] = [&key, &old_key].map(|key| {
                    let mut set = Vec::new();
                    let mut update = update_row(route, key, &row, &mut set);
                    if set.is_empty() {
                        (update, set) = (Row::new(key.fields().chain(key.fields())), route.key.clone());
                    }
                    route.edit(EditKind::Update, set, vec![update])
                });
                self.weight += EDIT_OVERHEAD;
                self.steps.push(Step::Either(moved, unmoved, route.clone()));
            }
            change => {
                let merge = self.merges[index].get_or_insert_with(|| {
                    self.open.push(index);
                    Merge::default()
                });
                let before = merge.rows();
                match (change, route.key.is_empty()) {
                    (Change::Insert { row, .. }, true) => merge.count(row, 1),
                    (Change::Delete { key }, true) => merge.count(key, -1),
                    (Change::Update { old_key, row, .. }, true) => {
                        [(old_key, -1), (row, 1)].into_iter().for_each(|(row, more)| merge.count(row, more))
                    }
                    (Change::Insert { key, row }, false) => merge.insert(key, row),
                    (Change::Delete { key }, false) => merge.delete(key, rules.is_tied),
                    (Change::Update { old_key, key, row }, false) => merge.update(old_key, key, row),
                    (Change::Clear(_), _) => {}
                }
                self.weight += OVERHEAD * (merge.rows() - before);
            }
        }
        if is_alone {
            self.seal(lanes);
        }
    }

    pub fn finish(mut self, lanes: &[Lane]) -> Vec<Step> {
        self.seal(lanes);
        self.steps.extend(self.handed.into_iter().map(|edit| Step::Edit(edit, Expectation::Nothing)));
        self.steps
    }

    fn seal(&mut self, lanes: &[Lane]) {
        let mut placed = Vec::new();
        for index in self.open.drain(..) {
            let (Lane { route, rules, .. }, rank) = (&lanes[index], index as isize);
            let reinserts = self.way == Way::Reinserted && route.fills_all && !rules.acts;
            let edits = self.merges[index].take().unwrap_or_default().finish(route, reinserts);
            let deletes_first = !rules.is_tied || route.key.is_empty() || self.way == Way::Reinserted;
            let (deleting, updating, inserting) = if deletes_first { (0, 1, 2) } else { (4, 3, 2) };
            let step = |edit| Step::Edit(edit, Expectation::Rows(route.clone()));
            let delete =
                |edit| if rules.follows { Step::Edit(edit, Expectation::Remaining(route.clone())) } else { step(edit) };
            placed.extend(edits.deletes.map(|edit| ((deleting, -rank), delete(edit))));
            placed.extend(edits.updates.into_iter().map(|edit| ((updating, rank), step(edit))));
            placed.extend(edits.inserts.map(|edit| ((inserting, rank), step(edit))));
        }
        placed.sort_by_key(|(place, _)| *place);
        self.weight += placed.len() * EDIT_OVERHEAD;
        self.steps.extend(placed.into_iter().map(|(_, step)| step));
    }
}
