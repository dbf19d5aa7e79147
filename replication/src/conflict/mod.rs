//! Conflicts: changes that do not find the target's row as the source had it.
//!
//! The rows that a batch concerns are read and locked in one go. The changes are then played on that copy, in the
//! source's order, and a `rule` or the versions (`latest`) settle each conflict. What is left has none, and is merged
//! like any other batch. Each loser is kept as an [`Exception`] before the target commits, so that no crash loses one.

mod exception;
mod latest;
mod rule;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use fedgate_api::{EditKind, Result, Row};
use tokio::task::block_in_place;

pub use exception::{Exception, Kept};
pub use rule::Rule;

use crate::peers;
use crate::replay::{Change, Changes, Entry, Script, Way};
use crate::standing::Standing;
use crate::target::{Step, Writing};
use latest::Latest;

/// The target's rows by their keys, as the changes so far would leave them.
type Stored = HashMap<Row, Row>;

/// The steps that come `first` go with its first write.
pub async fn apply(mut changes: Changes, mut first: Vec<Step>, writing: &Writing, standing: &Standing) -> Result<()> {
    // Versions leave only the net effect of a run, so that the source's order takes a run for each.
    let is_singly =
        changes.way == Way::InOrder && changes.lanes.iter().any(|own| own.route.subscription.is_versioned());
    let mut entries = std::mem::take(&mut changes.entries).into_iter().peekable();
    while entries.peek().is_some() {
        // No copy can follow a TRUNCATE.
        let (mut run, mut is_ended) = (Vec::new(), false);
        while let Some(entry) = entries.next_if(|_| !is_ended) {
            is_ended = is_singly || matches!(entry.change, Change::Clear(_));
            run.push(entry);
        }
        let (mut stored, versioned) = read(&changes, &run, writing).await?;
        let mut exceptions = Vec::new();
        let steps = block_in_place(|| settle(changes.with(run), &mut stored, versioned, &mut exceptions));
        first.extend(
            steps.or_else(|stop| standing.keep(&exceptions[exceptions.len().saturating_sub(1)..]).and(Err(stop)))?,
        );
        writing.run(std::mem::take(&mut first)).await?;
        standing.keep(&exceptions)?;
    }
    writing.run(first).await
}

/// By lane. The keys go in their order, in which any other queue locks them too.
async fn read(
    changes: &Changes,
    run: &[Entry],
    writing: &Writing,
) -> Result<(BTreeMap<usize, Stored>, BTreeMap<usize, Latest>)> {
    let mut keys = BTreeMap::<usize, BTreeSet<Bytes>>::new();
    for entry in run.iter().filter(|entry| changes.is_checked(entry.lane)) {
        entry.change.keys().for_each(|key| _ = keys.entry(entry.lane).or_default().insert(key.0.clone()));
    }
    let keys = Vec::from_iter(keys.into_iter().map(|(lane, keys)| (lane, Vec::from_iter(keys.into_iter().map(Row)))));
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
        match changes.lanes[lane].route.rule {
            Rule::Latest => drop(versioned.insert(lane, Latest::new(next(), next()))),
            _ => drop(stored.insert(lane, next())),
        }
    }
    Ok((stored, versioned))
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
