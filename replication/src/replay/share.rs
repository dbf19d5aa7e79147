//! Splits a batch among agents, so that transactions which depend on each other go to the same one, in their order.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::{Change, Changes, Entry, Lane};

/// At least two, or `None` with the changes as they were.
pub fn split(changes: &mut Changes, agents: usize) -> Option<Vec<Changes>> {
    // There is no telling what a procedure depends on.
    let is_alone = |entry: &Entry| matches!(entry.change, Change::Clear(_)) || changes.lanes[entry.lane].route.calls();
    if changes.entries.iter().any(is_alone) {
        return None;
    }
    let transactions =
        Vec::from_iter(changes.entries.chunk_by(|a, b| a.origin.stamp.position == b.origin.stamp.position));
    let (mut groups, mut sizes) = (Groups::of(&changes.lanes, &transactions), vec![0; transactions.len()]);
    transactions.iter().enumerate().for_each(|(index, own)| sizes[groups.find(index)] += own.len());
    let mut leaders = Vec::from_iter((0..sizes.len()).filter(|index| sizes[*index] > 0));
    let mut loads = vec![0; Some(agents.min(leaders.len())).filter(|busy| *busy > 1)?];
    // The largest first, each to the agent that has least.
    leaders.sort_by_key(|leader| Reverse(sizes[*leader]));
    let mut chosen = vec![0; sizes.len()];
    for leader in leaders {
        chosen[leader] = (0..loads.len()).min_by_key(|agent| loads[*agent])?;
        loads[chosen[leader]] += sizes[leader];
    }
    let mut shares = Vec::from_iter(loads.into_iter().map(|load| changes.with(Vec::with_capacity(load))));
    let (lengths, mut entries) =
        (Vec::from_iter(transactions.iter().map(|own| own.len())), std::mem::take(&mut changes.entries).into_iter());
    for (index, length) in lengths.into_iter().enumerate() {
        shares[chosen[groups.find(index)]].entries.extend(entries.by_ref().take(length));
    }
    Some(shares)
}

/// For each transaction an earlier one of its group, or else itself.
struct Groups(Vec<usize>);

impl Groups {
    /// Two are in one if they use the same thing, which is known by a hash.
    fn of(lanes: &[Lane], transactions: &[&[Entry]]) -> Self {
        let (hasher, entries) = (RandomState::new(), || {
            transactions.iter().enumerate().flat_map(|(index, own)| own.iter().map(move |entry| (index, entry)))
        });
        let tables = Vec::from_iter(
            lanes.iter().map(|lane| hasher.hash_one((&lane.route.target.schema, &lane.route.target.name))),
        );
        // Inserts alone cannot take a value or a row from each other.
        let frees = entries().map(|(_, entry)| entry).filter(|entry| !matches!(entry.change, Change::Insert { .. }));
        let clashes = |entry: &&Entry| lanes[entry.lane].has_other_keys || lanes[entry.lane].route.key.is_empty();
        let serial = HashSet::<u64>::from_iter(frees.filter(clashes).map(|entry| tables[entry.lane]));
        let (mut groups, mut users) = (Self(Vec::from_iter(0..transactions.len())), HashMap::new());
        for (index, entry) in entries() {
            let (lane, table) = (&lanes[entry.lane], tables[entry.lane]);
            let mut uses = |hash: u64| groups.join(index, *users.entry(hash).or_insert(index));
            if lane.rules.is_tied {
                // Any row may be the one that another refers to.
                uses(0);
            } else if serial.contains(&table) {
                uses(table);
            } else if !lane.route.key.is_empty() {
                entry.change.keys().for_each(|key| uses(hasher.hash_one((table, key))));
            }
        }
        groups
    }

    fn find(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }
}
