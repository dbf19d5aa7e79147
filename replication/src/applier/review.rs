//! Between batches: brings the replicas, the lanes and the loads in line with the definitions and the source's tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::Result;
use fedgate_catalog::{Id, Subscription};

use super::Applier;
use crate::capture::{Tables, View};
use crate::position::{self, Replicas};
use crate::refresh::{Loads, plan};
use crate::replay::{Lane, Replay};
use crate::replica::{self, Consequences, Replica, State};
use crate::route::Route;
use crate::standing::Condition;
use crate::target::{Step, Writing};
use crate::ties::Ties;
use crate::trail::Reader;

pub(super) struct Basis {
    subscriptions: Vec<Arc<Subscription>>,
    tables: Arc<Tables>,
    agents: usize,
}

/// The replicas as they are to be.
struct Draft {
    subscriptions: Vec<Arc<Subscription>>,
    replicas: Replicas,
    consequences: BTreeMap<Id, Consequences>,
}

impl Draft {
    fn step<'a>(&'a mut self, subscription: &'a Subscription) -> replica::Step<'a> {
        let replica = self.replicas.entry(subscription.id).or_insert_with(|| Replica::new(subscription));
        replica::Step { replica, subscription, out: self.consequences.entry(subscription.id).or_default() }
    }

    fn flowing(&self) -> Vec<Arc<Subscription>> {
        self.subscriptions.iter().filter(|own| self.replicas[&own.id].layout().is_some()).cloned().collect()
    }
}

impl Applier<'_> {
    pub(super) async fn review(&mut self, view: &View, loads: &mut Loads) -> Result<()> {
        let subscriptions = || self.link.catalog.subscriptions_of(self.standing.id);
        let agents = self.link.queue.agents();
        let is_same = |basis: &Basis| {
            Arc::ptr_eq(&basis.tables, &view.tables)
                && basis.subscriptions.iter().eq(subscriptions())
                && basis.agents == agents
        };
        if self.reviewed.as_ref().is_some_and(is_same) {
            return Ok(());
        }
        let (mut draft, tables) = (self.draft(), &view.tables);
        for subscription in &draft.subscriptions.clone() {
            draft.step(subscription).follow(
                tables.get(&subscription.tables.source),
                tables.position,
                self.replay.position(),
            );
        }
        // A load that is no longer wanted may hold the locks or the connection that the rest of this needs.
        loads.keep(&plan(&draft.subscriptions, &draft.replicas, tables, &self.ties));
        self.ties = Arc::new(Ties(self.link.client()?.lease(self.link.queue.target).await?.references().await?));
        self.bind(&mut draft).await?;
        let steps = self.vacate(&mut draft);
        self.join_refreshes(&mut draft);
        let subscriptions = draft.subscriptions.clone();
        self.adopt(draft, steps).await?;
        let lanes = self.lanes(&subscriptions, tables).await?;
        self.replay.set_lanes(lanes);
        loads.run(plan(&subscriptions, &self.position.replicas, tables, &self.ties), &self.ties, &self.link);
        self.reviewed = Some(Basis { subscriptions, tables: tables.clone(), agents });
        Ok(())
    }

    /// Parents first.
    async fn lanes(&self, subscriptions: &[Arc<Subscription>], tables: &Tables) -> Result<Vec<Lane>> {
        let mut lanes = Vec::new();
        for own in subscriptions {
            let replica = &self.position.replicas[&own.id];
            let Some((route, layout)) = self.routes.get(&own.id).zip(replica.layout()) else { continue };
            let mut lane = Lane::new(route.clone(), layout, layout.pending.is_empty(), &replica.kept, &self.ties);
            if self.link.queue.agents() > 1 {
                let counting = async {
                    self.link.client()?.lease(self.link.queue.target).await?.unique_keys(route.target.clone()).await
                };
                lane.has_other_keys = route.handler.is_none() && counting.await? > u64::from(route.is_keyed_alike);
            }
            lanes.push(lane.among_peers(tables));
        }
        Ok(self.ties.sort(lanes, |lane| &lane.route.target))
    }

    pub(super) async fn outdate(&mut self, is_meant: impl Fn(Id) -> bool, cause: &str) -> Result<()> {
        let mut draft = self.draft();
        for subscription in draft.subscriptions.clone().iter().filter(|own| is_meant(own.id)) {
            draft.step(subscription).outdate(cause);
        }
        self.reviewed = None;
        self.adopt(draft, Vec::new()).await
    }

    /// For changes that the trail has lost.
    pub(super) async fn skip_to(&mut self, position: u64, cause: &str) -> Result<()> {
        self.replay = Replay::new(Reader::new(&self.epoch.trail, position), None);
        self.outdate(|_| true, cause).await
    }

    fn draft(&self) -> Draft {
        let subscriptions = Vec::from_iter(self.link.catalog.subscriptions_of(self.standing.id).cloned());
        let replica = |own: &Arc<Subscription>| {
            (own.id, self.position.replicas.get(&own.id).cloned().unwrap_or_else(|| Replica::new(own)))
        };
        Draft { replicas: subscriptions.iter().map(replica).collect(), subscriptions, consequences: BTreeMap::new() }
    }

    async fn bind(&mut self, draft: &mut Draft) -> Result<()> {
        let mut known = std::mem::take(&mut self.routes);
        for subscription in draft.flowing() {
            let (id, Some(layout)) = (subscription.id, draft.replicas[&subscription.id].layout()) else { continue };
            let route = match known.remove(&id).filter(|route| route.fits(&subscription, &layout.table)) {
                Some(route) => route,
                None => {
                    let is_added = |name: &str| draft.consequences[&id].added.iter().any(|own| own == name);
                    let bare = layout.table.with_parts(Vec::new());
                    Arc::new(Route::bind(&self.link, &subscription, &bare, is_added).await?)
                }
            };
            self.routes.insert(id, route);
        }
        Ok(())
    }

    /// The steps that delete the rows of detached partitions. Where a part cannot be dealt with alone, all is
    /// refreshed.
    fn vacate(&self, draft: &mut Draft) -> Vec<Step> {
        let mut steps = Vec::new();
        for subscription in draft.flowing() {
            let (route, vacated) = (&self.routes[&subscription.id], &draft.consequences[&subscription.id].vacated);
            let pending = draft.replicas[&subscription.id].layout().map_or(&[][..], |layout| &layout.pending);
            let is_parent =
                draft.subscriptions.iter().any(|other| self.ties.refers(&other.tables.target, &route.target));
            let reloaded = route.rows_of(pending.iter().filter(|own| own.has_rows).map(|own| &own.part));
            match route.rows_of(vacated).filter(|_| reloaded.is_some()) {
                _ if vacated.is_empty() && pending.is_empty() => {}
                _ if is_parent => {
                    draft.step(&subscription).outdate("the partitions have changed of a table that others refer to")
                }
                None => draft.step(&subscription).outdate("the target cannot tell a partition's rows from the others"),
                Some(condition) => steps.extend((!vacated.is_empty()).then(|| Step::clear(route, Some(condition)))),
            }
        }
        steps
    }

    /// A table that flows cannot keep its foreign keys with one that stands still.
    fn join_refreshes(&self, draft: &mut Draft) {
        loop {
            let is_due = |own: &&Arc<Subscription>| draft.replicas[&own.id].state == State::Due { loads: true };
            let tie = |own: &Arc<Subscription>| {
                let due = draft
                    .subscriptions
                    .iter()
                    .filter(is_due)
                    .find(|due| self.ties.bind(&due.tables.target, &own.tables.target))?;
                Some((own.clone(), format!("a foreign key ties it to subscription {}", due.name)))
            };
            let Some((subscription, cause)) = draft.flowing().iter().filter(|own| own.refreshes_itself()).find_map(tie)
            else {
                return;
            };
            draft.step(&subscription).outdate(&cause);
        }
    }

    async fn adopt(&mut self, Draft { subscriptions, replicas, consequences }: Draft, steps: Vec<Step>) -> Result<()> {
        if replicas != self.position.replicas {
            let writing = Writing::begin(&self.link, position::ROLE).await?;
            self.commit(writing, steps, replicas).await?;
        }
        for subscription in subscriptions {
            let events = consequences.get(&subscription.id).into_iter().flat_map(|own| &own.events);
            events.for_each(|(kind, message)| self.standing.record(Some(&subscription.name), kind, message));
        }
        Ok(())
    }

    pub(super) fn conditions(&self, view: &View, loads: &Loads) -> BTreeMap<Id, Condition> {
        let condition = |subscription: &Arc<Subscription>| match &self.position.replicas.get(&subscription.id)?.state {
            State::Flowing(layout) if layout.pending.is_empty() => Some(Condition::Active),
            State::Unfit(error) => Some(Condition::Unfit(error.clone())),
            State::Stale(error) => Some(Condition::Stale(error.clone())),
            State::Stopped(error) => Some(Condition::Stopped(error.clone())),
            State::Flowing(_) | State::Due { .. } => Some(match view.tables.get(&subscription.tables.source) {
                Some(Err(fault)) => Condition::Unfit(fault.clone()),
                _ => loads.condition(subscription.id),
            }),
        };
        self.link.catalog.subscriptions_of(self.standing.id).filter_map(|own| Some((own.id, condition(own)?))).collect()
    }
}
