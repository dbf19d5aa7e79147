//! Conflicts: changes that do not find the target's row as the source had it.
//!
//! The rows that a batch concerns are read and locked in one go. The changes are then played on that copy, in the
//! source's order, and a `rule` or the versions (`latest`) settle each conflict. What is left has none, and is merged
//! like any other batch. Each loser is kept as an [`Exception`] before the target commits, so that no crash loses one.

mod exception;
mod latest;
mod rule;

use std::collections::{BTreeMap, HashMap, HashSet};

use fedgate_api::{EditKind, Result, Row};
use indexmap::IndexSet;
use tokio::task::block_in_place;

pub use exception::{Exception, Kept};
pub use rule::Rule;

use crate::peers;
use crate::replay::{Change, Changes, Entry, Script, Way};
use crate::route::Route;
use crate::standing::Standing;
use crate::target::{Step, Writing};
use latest::Latest;

/// The target's rows by their keys, as the changes so far would leave them.
type Stored = HashMap<Row, Row>;

/// The steps that come `first` go with its first write.
pub async fn apply(mut changes: Changes, mut first: Vec<Step>, writing: &Writing, standing: &Standing) -> Result<()> {
    for run in runs(std::mem::take(&mut changes.entries), &changes) {
        let (mut stored, versioned) = read(&changes, &run, writing).await?;
        let mut exceptions = Vec::new();
        let steps = block_in_place(|| settle(changes.with(run), &mut stored, versioned, &mut exceptions));
        first.extend(
            steps.or_else(|stop| standing.keep(&exceptions[exceptions.len().saturating_sub(1)..]).and(Err(stop)))?,
        );
        writing.run(std::mem::take(&mut first)).await?;
        standing.keep(&exceptions)?;
    }
    Ok(())
}

/// The entries in one run or more, cut wherever the target must be read anew: after a TRUNCATE, and where a row passes
/// from one lane to another. Versions leave only a run's net effect, so that the source's order takes a run for each.
fn runs(entries: Vec<Entry>, Changes { lanes, way, .. }: &Changes) -> Vec<Vec<Entry>> {
    let is_singly = *way == Way::InOrder && lanes.iter().any(|own| matches!(own.route.rule, Rule::Latest));
    let tables = Vec::from_iter(lanes.iter().map(|own| (&own.route.target.schema, &own.route.target.name)));
    let mut writers = HashMap::<_, usize>::new();
    tables.iter().for_each(|table| *writers.entry(table).or_default() += 1);
    let shared = Vec::from_iter(tables.iter().map(|table| (writers[table] > 1).then_some(table)));
    let (mut runs, mut run, mut holders) = (Vec::new(), Vec::<Entry>::new(), HashMap::new());
    for entry in entries {
        let rows = || entry.change.keys().filter_map(|key| Some((shared[entry.lane]?, key.clone())));
        let has_passed = rows().any(|row| holders.get(&row).is_some_and(|lane| *lane != entry.lane));
        if has_passed || run.last().is_some_and(|last| is_singly || matches!(last.change, Change::Clear(_))) {
            runs.push(std::mem::take(&mut run));
            holders.clear();
        }
        holders.extend(rows().map(|row| (row, entry.lane)));
        run.push(entry);
    }
    runs.push(run);
    runs
}

/// By lane. The keys go in their order, in which any other queue locks them too.
async fn read(
    changes: &Changes,
    run: &[Entry],
    writing: &Writing,
) -> Result<(BTreeMap<usize, Stored>, BTreeMap<usize, Latest>)> {
    let mut turns = BTreeMap::<usize, IndexSet<&Row>>::new();
    for entry in run.iter().filter(|entry| changes.is_checked(entry.lane)) {
        entry.change.keys().for_each(|key| _ = turns.entry(entry.lane).or_default().insert(key));
    }
    let sorted = |keys: &IndexSet<&Row>| Vec::from_iter(keys.clone().sorted_by(|a, b| a.0.cmp(&b.0)).cloned());
    let keys = Vec::from_iter(turns.iter().map(|(lane, keys)| (*lane, sorted(keys))));
    let mut fetches = Vec::new();
    for (lane, keys) in &keys {
        let route = &changes.lanes[*lane].route;
        let fetch = route.edit(EditKind::Fetch, 0..route.columns.len(), keys.clone());
        if let Rule::Latest = route.rule {
            writing.lease.reserve_versions(peers::at_target(route), fetch.clone()).await?;
            fetches.push(Latest::fetch(route, keys.clone()));
        }
        fetches.push(fetch);
    }
    let mut found = if fetches.is_empty() { Vec::new() } else { writing.lease.fetch(fetches).await? }.into_iter();
    let (mut stored, mut versioned) = (BTreeMap::new(), BTreeMap::new());
    for (lane, keys) in keys {
        let mut next = || {
            Stored::from_iter(
                keys.iter().zip(found.next().unwrap_or_default()).filter_map(|(key, row)| Some((key.clone(), row?))),
            )
        };
        match &changes.lanes[lane].route {
            route if matches!(route.rule, Rule::Latest) => {
                drop(versioned.insert(lane, Latest::new(route, next(), next())))
            }
            route => drop(stored.insert(lane, once_each(route, next(), &turns[&lane]))),
        }
    }
    Ok((stored, versioned))
}

/// The target may find one row by several spellings of its key. It then counts as that of the first to be used.
fn once_each(route: &Route, mut stored: Stored, turns: &IndexSet<&Row>) -> Stored {
    let mut seen = HashSet::new();
    for key in turns {
        if stored.get(*key).is_some_and(|row| !seen.insert(route.key_of(row))) {
            stored.remove(*key);
        }
    }
    stored
}

/// If it fails, the last exception is the one that stops the queue.
fn settle(
    Changes { lanes, way, entries, .. }: Changes,
    stored: &mut BTreeMap<usize, Stored>,
    mut versioned: BTreeMap<usize, Latest>,
    exceptions: &mut Vec<Exception>,
) -> Result<Vec<Step>> {
    let mut script = Script::new(lanes.len(), way);
    for entry in entries {
        let (index, lane) = (entry.lane, &lanes[entry.lane]);
        match (stored.get_mut(&index), versioned.get_mut(&index)) {
            (Some(stored), _) => {
                rule::settle(lane, entry, stored, exceptions)?
                    .into_iter()
                    .for_each(|own| script.change(&lanes, index, own));
            }
            (_, Some(latest)) => latest.settle(&lane.route, &entry, exceptions),
            _ => script.add(&lanes, entry),
        }
    }
    let (mut deletes, mut stamps) = (Vec::new(), Vec::new());
    for (index, latest) in versioned {
        let (changes, versions) = latest.finish(&lanes[index].route);
        let (gone, rest): (Vec<_>, Vec<_>) = changes.into_iter().partition(|own| matches!(own, Change::Delete { .. }));
        rest.into_iter().for_each(|change| script.change(&lanes, index, change));
        deletes.push((index, gone));
        stamps.extend(versions);
    }
    // Children first.
    for (index, gone) in deletes.into_iter().rev() {
        gone.into_iter().for_each(|change| script.change(&lanes, index, change));
    }
    Ok(script.finish(&lanes).into_iter().chain(stamps).collect())
}
