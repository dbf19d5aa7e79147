//! What the target's foreign keys mean for a queue: the order of its tables, and where changes may not be merged.
//!
//! The keys stay in force, since turning them off would take a superuser and leave the target's own tables unguarded.

use fedgate_api::{Reference, TableName};

use crate::route::Route;

#[derive(Default)]
pub struct Ties(pub Vec<Reference>);

#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// Whether any foreign key starts or ends at the table.
    pub is_tied: bool,
    /// Whether the target passes its deletes and changes of key on to other rows.
    pub acts: bool,
    /// The same for a change of other columns.
    pub acts_on_any: bool,
    /// Whether the target may have made a change to it already, for the sake of another row.
    pub follows: bool,
}

impl Ties {
    pub fn rules(&self, route: &Route) -> Rules {
        let (table, acting) = (&route.target, || self.0.iter().filter(|own| own.acts));
        let is_key = |name: &String| route.key.iter().any(|place| route.columns[*place].name == *name);
        Rules {
            is_tied: self.0.iter().any(|own| own.child == *table || own.parent == *table),
            acts: acting().any(|own| own.parent == *table),
            acts_on_any: acting().any(|own| own.parent == *table && !own.columns.iter().all(is_key)),
            follows: acting().any(|own| own.child == *table),
        }
    }

    /// Whether two tables are tied directly.
    pub fn bind(&self, a: &TableName, b: &TableName) -> bool {
        self.refers(a, b) || self.refers(b, a)
    }

    pub fn refers(&self, child: &TableName, parent: &TableName) -> bool {
        child != parent && self.0.iter().any(|own| own.child == *child && own.parent == *parent)
    }

    /// Puts parents before their children, as far as cycles allow.
    pub fn sort<T>(&self, mut items: Vec<T>, table: impl Fn(&T) -> &TableName) -> Vec<T> {
        let mut sorted = Vec::new();
        while !items.is_empty() {
            let is_waiting = |item: &T| {
                let mut keys = self.0.iter().filter(|own| own.child == *table(item) && own.parent != own.child);
                keys.any(|own| items.iter().any(|other| *table(other) == own.parent))
            };
            let next = items.iter().position(|item| !is_waiting(item)).unwrap_or(0);
            sorted.push(items.remove(next));
        }
        sorted
    }
}
