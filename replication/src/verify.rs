//! VERIFY SUBSCRIPTION: compares a snapshot of the source with one of the target, in bounded memory.
//!
//! A first reading of both adds each row's hash to one of many buckets, chosen by its key, and takes the target's off
//! again. Only if a bucket is left uneven are both read again, for the rows of such buckets. The two snapshots are not
//! of one moment, so the keys that changed between them are left out.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use fedgate_api::types::Zone;
use fedgate_api::{Error, Isolation, Result, Row, Scope, SqlState, TransactionRequest};
use fedgate_catalog::{Subscription, TargetType};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::task::block_in_place;

use crate::Replication;
use crate::capture::Tables;
use crate::position::PositionTable;
use crate::refresh::Moment;
use crate::replay::Lane;
use crate::replica::Layout;
use crate::route::Route;
use crate::ties::Ties;

const BUCKETS: usize = 1 << 20;
/// The most differences that are listed.
const LISTED: usize = 1000;

pub struct Difference {
    pub key: String,
    /// `missing` from the target, `extra` there, or `different`.
    pub kind: &'static str,
}

pub struct Verdict {
    pub differences: Vec<Difference>,
    pub notices: Vec<Error>,
}

struct Comparison {
    route: Arc<Route>,
    hasher: RandomState,
    utc: Zone,
    /// The hashes of the keys that are left out.
    in_flux: HashSet<u64>,
}

impl Replication {
    pub async fn verify(&self, subscription: &Arc<Subscription>, scope: &Scope) -> Result<Verdict> {
        if subscription.target_type() != TargetType::Table {
            return Err(Error::unsupported("verifying a subscription whose target is no copy")
                .with_hint("Only TARGET_TYPE 'TABLE' has rows to compare."));
        }
        let (link, mut notices) = (self.shared.link(subscription.queue, scope)?, Vec::new());
        let (standing, notice) = (self.standing(&link.queue)?, |text: String| Error::new(SqlState::SUCCESS, text));
        let is_flowing = match self.wait(subscription.queue, Some(subscription.id)).await {
            Err(error) if error.state == SqlState::WRONG_STATE && standing.capture.view.borrow().fault.is_none() => {
                notices
                    .push(notice(format!("changes that are not applied count as differences, and {}", error.message)));
                false
            }
            outcome => outcome.map(|()| true)?,
        };
        let pick = |tables: &Tables| {
            tables.get(&subscription.tables.source).cloned().ok_or_else(again)?.map(|table| vec![table])
        };
        let moment = Moment::approach(&link, &standing.capture, pick, false)
            .await?
            .arrive(&link, &standing.capture, pick)
            .await?;
        let route = Arc::new(Route::bind(&link, subscription, &moment.tables[0], |_| false).await?);
        if is_flowing {
            self.wait(subscription.queue, Some(subscription.id)).await?;
        }
        let (table, client) = (PositionTable::open(&link).await?, link.client()?);
        client
            .begin(link.queue.target, TransactionRequest { isolation: Isolation::RepeatableRead, writes: false })
            .await?;
        let position = table.read(&*client).await?.map(|(position, _)| position);
        let replica = position.as_ref().and_then(|position| position.replicas.get(&subscription.id));
        let mut comparison =
            Comparison { route: route.clone(), hasher: RandomState::new(), utc: Zone::utc(), in_flux: HashSet::new() };
        if is_flowing {
            let (layout, position) = replica.and_then(|own| own.layout()).zip(position.as_ref()).ok_or_else(again)?;
            if layout.table.parts.len() != moment.tables[0].parts.len()
                || !layout.table.parts.iter().all(|own| moment.tables[0].parts.contains(own))
            {
                return Err(again());
            }
            block_in_place(|| comparison.leave_out(&moment, position.reach()))?;
        }
        let condition = route.all_rows(&moment.tables[0].parts, replica.map_or(&[], |own| &own.kept))?;
        let names = Vec::from_iter(route.columns.iter().map(|column| &*column.name));
        let sides = async || {
            let stored =
                client.select(link.queue.target, &route.target, &names, condition.as_deref().unwrap_or("true")).await?;
            Ok::<Sides, Error>([
                moment.rows(moment.tables[0].parts.clone(), &route),
                stored.map_ok(|rows| Row::all(&rows).collect()).boxed(),
            ])
        };
        let uneven = comparison.uneven(sides().await?).await?;
        let chosen = HashSet::from_iter(uneven.iter().copied().take(LISTED));
        let mut differences =
            if uneven.is_empty() { Vec::new() } else { comparison.differences(sides().await?, &chosen).await? };
        if uneven.len().max(differences.len()) > LISTED {
            differences.truncate(LISTED);
            notices.push(notice(format!("more than {LISTED} keys differ, and only so many are listed")));
        }
        let count = comparison.in_flux.len();
        notices.extend(
            (count > 0).then(|| notice(format!("{count} keys changed during the comparison, and were left out"))),
        );
        Ok(Verdict { differences, notices })
    }
}

fn again() -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, "the source table was truncated or altered during the comparison")
        .with_hint("Run VERIFY SUBSCRIPTION again.")
}

/// The source's rows and the target's.
type Sides = [BoxStream<'static, Result<Vec<Row>>>; 2];

impl Comparison {
    /// The keys of the changes that the target has and the source's snapshot has not.
    fn leave_out(&mut self, moment: &Moment, until: u64) -> Result<()> {
        let lane = Lane::new(self.route.clone(), &Layout::new(moment.tables[0].clone()), true, &[], &Ties::default());
        let mut replay = moment.replay(vec![lane]);
        let (identity, mut in_flux) = (self.route.identity(), HashSet::new());
        let is_whole = replay.keys(until, |key| {
            in_flux.insert(self.hasher.hash_one(self.route.normal(key, identity.iter().copied(), &self.utc)));
        })?;
        self.in_flux = in_flux;
        if is_whole { Ok(()) } else { Err(again()) }
    }

    /// Gives each row's side, its key, and the hashes of that and of all of it.
    async fn read(&self, sides: Sides, mut take: impl FnMut(usize, &Row, u64, u64)) -> Result<()> {
        let mut both = futures::stream::select_all(
            sides.into_iter().enumerate().map(|(side, rows)| rows.map_ok(move |rows| (side, rows))),
        );
        while let Some((side, rows)) = both.try_next().await? {
            for row in rows {
                let row = self.route.normal(&row, 0.., &self.utc);
                let key = self.route.key_of(&row);
                let hash = self.hasher.hash_one(&key);
                if !self.in_flux.contains(&hash) {
                    take(side, &key, hash, self.hasher.hash_one(&row));
                }
            }
        }
        Ok(())
    }

    async fn uneven(&self, sides: Sides) -> Result<Vec<usize>> {
        let mut sums = vec![0_u64; BUCKETS];
        let add = |side, _: &Row, key: u64, row: u64| {
            let sum = &mut sums[key as usize % BUCKETS];
            *sum = if side == 0 { sum.wrapping_add(row) } else { sum.wrapping_sub(row) };
        };
        self.read(sides, add).await?;
        Ok((0..BUCKETS).filter(|bucket| sums[*bucket] != 0).collect())
    }

    async fn differences(&self, sides: Sides, buckets: &HashSet<usize>) -> Result<Vec<Difference>> {
        // By key and side: how many rows, and the sum of their hashes.
        let mut found = HashMap::<String, [(u64, u64); 2]>::new();
        let add = |side: usize, key: &Row, hash: u64, row: u64| {
            if buckets.contains(&(hash as usize % BUCKETS)) {
                let (count, sum) = &mut found.entry(self.route.shown(key.fields())).or_default()[side];
                (*count, *sum) = (*count + 1, sum.wrapping_add(row));
            }
        };
        self.read(sides, add).await?;
        let difference = |(key, [source, target]): (String, [(u64, u64); 2])| match source.0.cmp(&target.0) {
            std::cmp::Ordering::Greater => Some(Difference { key, kind: "missing" }),
            std::cmp::Ordering::Less => Some(Difference { key, kind: "extra" }),
            std::cmp::Ordering::Equal => (source != target).then_some(Difference { key, kind: "different" }),
        };
        let mut differences = Vec::from_iter(found.into_iter().filter_map(difference));
        differences.sort_by(|a, b| (a.key.len(), &a.key).cmp(&(b.key.len(), &b.key)));
        Ok(differences)
    }
}
