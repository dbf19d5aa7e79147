//! What the target holds of one subscription, and how that follows the changes that the log does not show.
//!
//! A replica is compared with the newest layout of its table, however far behind its queue is. That is safe because
//! each difference either leaves the older changes valid, or ends in a load that supersedes them. It is stored with the
//! position, so that a change which was passed over is never forgotten. Its serde form is a stored format.

use fedgate_api::{Bound, Error, Gap, Part, Result, SourceColumn, SourceTable, SqlState};
use fedgate_catalog::Subscription;
use serde::{Deserialize, Serialize};

use crate::journal::told;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Replica {
    /// This and the next are the subscription's, when it was last seen.
    pub refreshes: u32,
    #[serde(default)]
    pub detours_lost: u32,
    /// Under DETACH_ACTION 'KEEP', the conditions of all partitions that the table has been seen to have.
    pub kept: Vec<String>,
    pub state: State,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It waits for its handover, which is a full refresh if it `loads`.
    Due {
        loads: bool,
    },
    Flowing(Layout),
    /// The table cannot be followed. Once it can, that counts as a reload.
    Unfit(Error),
    /// Only REFRESH SUBSCRIPTION ends this and the next.
    Stale(Error),
    Stopped(Error),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// With the parts whose changes are applied.
    pub table: SourceTable,
    /// Those that are still to be loaded.
    pub pending: Vec<Pending>,
    /// Detached ones whose rows are kept. Their changes are applied up to these positions.
    pub leaving: Vec<(Part, u64)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub part: Part,
    /// Whether the target may have rows within its bound.
    pub has_rows: bool,
}

/// What a step of a replica calls for.
#[derive(Default)]
pub struct Consequences {
    /// Each with its kind.
    pub events: Vec<(&'static str, String)>,
    /// The parts whose rows are to be deleted.
    pub vacated: Vec<Part>,
    /// The columns that the target is to get.
    pub added: Vec<String>,
}

impl Layout {
    pub fn new(table: SourceTable) -> Self {
        Self { table, pending: Vec::new(), leaving: Vec::new() }
    }
}

/// One replica's step.
pub struct Step<'a> {
    pub replica: &'a mut Replica,
    pub subscription: &'a Subscription,
    pub out: &'a mut Consequences,
}

impl Replica {
    pub fn new(subscription: &Subscription) -> Self {
        let loads = subscription.loads() || subscription.refreshes > 0;
        let state = match subscription.is_restored && !subscription.refreshes_itself() && subscription.refreshes == 0 {
            true => {
                State::Stopped(needs_refresh(subscription, "it was restored from a dump, and may have missed changes"))
            }
            false => State::Due { loads },
        };
        Self {
            refreshes: subscription.refreshes,
            detours_lost: subscription.peering.detours_lost,
            kept: Vec::new(),
            state,
        }
    }

    pub fn layout(&self) -> Option<&Layout> {
        if let State::Flowing(layout) = &self.state { Some(layout) } else { None }
    }
}

pub fn needs_refresh(subscription: &Subscription, cause: &str) -> Error {
    Error::new(SqlState::WRONG_STATE, cause).with_hint(format!("Run REFRESH SUBSCRIPTION {}.", subscription.name))
}

impl Step<'_> {
    /// `found` is the table as it was at `surveyed`, and the queue has got to `reached`.
    pub fn follow(&mut self, found: Option<&Result<SourceTable>>, surveyed: u64, reached: u64) {
        for part in
            found.into_iter().flatten().flat_map(|now| &now.parts).filter(|_| self.subscription.keeps_detached())
        {
            if let Bound::Where(condition, _) = &part.bound
                && !self.replica.kept.contains(condition)
            {
                self.replica.kept.push(condition.clone());
            }
        }
        let detours_lost = self.subscription.peering.detours_lost;
        if std::mem::replace(&mut self.replica.detours_lost, detours_lost) != detours_lost {
            self.outdate("a subscription is gone that was to bring some of the changes");
        }
        if std::mem::replace(&mut self.replica.refreshes, self.subscription.refreshes) != self.subscription.refreshes {
            return self.enter(State::Due { loads: true }, "refresh", "A refresh was asked for.".to_owned());
        }
        match (&self.replica.state, found) {
            (State::Flowing(_), Some(Err(fault))) => self.enter(State::Unfit(fault.clone()), "stopped", told(fault)),
            (State::Unfit(_), Some(Err(fault))) => self.replica.state = State::Unfit(fault.clone()),
            (State::Unfit(_), Some(Ok(_))) => self.reloaded("the source table could not be followed for a while"),
            (State::Flowing(layout), Some(Ok(now))) => {
                let mut layout = layout.clone();
                layout
                    .leaving
                    .retain(|(part, until)| *until > reached && now.parts.iter().all(|own| own.id != part.id));
                if self.compare(&layout.table, now) {
                    self.replica.state = State::Flowing(self.with_parts(layout, now, surveyed));
                }
            }
            _ => {}
        }
    }

    /// The target has missed something that only a full refresh can bring. A gap in the log counts as a reload.
    pub fn outdate(&mut self, cause: &str) {
        let may_load = self.subscription.follows_reloads() || Gap::ALL.iter().all(|gap| gap.cause() != cause);
        match self.replica.state {
            State::Flowing(_) | State::Unfit(_) if self.subscription.refreshes_itself() && may_load => {
                self.enter(State::Due { loads: true }, "refresh", format!("A refresh is needed: {cause}."));
            }
            State::Flowing(_) | State::Unfit(_) => self.go_stale(cause),
            _ => {}
        }
    }

    pub fn stop(&mut self, error: Error) {
        if let State::Flowing(_) | State::Unfit(_) = self.replica.state {
            self.enter(State::Stopped(error.clone()), "stopped", told(&error));
        }
    }

    fn reloaded(&mut self, cause: &str) {
        if self.subscription.follows_reloads() { self.outdate(cause) } else { self.go_stale(cause) }
    }

    fn go_stale(&mut self, cause: &str) {
        let error = needs_refresh(self.subscription, cause);
        self.enter(State::Stale(error.clone()), "stale", told(&error));
    }

    fn enter(&mut self, state: State, kind: &'static str, message: String) {
        self.replica.state = state;
        self.out.events.push((kind, message));
    }

    /// Returns whether it goes on flowing.
    fn compare(&mut self, old: &SourceTable, now: &SourceTable) -> bool {
        let (listed, is_same) = (self.subscription.tables.columns.as_ref(), old.id == now.id);
        let operands = self.subscription.tables.computation.as_ref().map_or(&[][..], |own| &own.sources);
        let is_selected = |column: &&SourceColumn| {
            operands.contains(&column.name) || listed.is_none_or(|own| own.iter().any(|(name, _)| *name == column.name))
        };
        let change = |column: &SourceColumn| match now.columns.iter().find(|own| own.name == column.name) {
            Some(own) if (own.number == column.number || !is_same) && own.generated == column.generated => {
                let (name, was, is) = (&column.name, &column.declared, &own.declared);
                (was != is).then(|| format!("the source's column \"{name}\" has changed from {was} to {is}"))
            }
            _ => Some(format!("the source's column \"{}\" has been dropped, renamed or defined anew", column.name)),
        };
        let rekeyed = || (is_same && old.key != now.key).then(|| "the source table's key has changed".to_owned());
        if let Some(cause) = old.columns.iter().filter(is_selected).find_map(change).or_else(rekeyed) {
            let mend = format!("Make the target table fit, then run REFRESH SUBSCRIPTION {}.", self.subscription.name);
            self.stop(Error::new(SqlState::DATATYPE_MISMATCH, cause).with_hint(mend));
            return false;
        }
        let is_new = |column: &&SourceColumn| listed.is_none() && old.columns.iter().all(|own| own.name != column.name);
        let added = Vec::from_iter(now.columns.iter().filter(is_new).filter(|column| !column.generated));
        let mut staying = old.parts.iter().filter_map(|part| Some((part, part.among(&now.parts)?)));
        let is_rewritten = staying.clone().any(|(old, now)| old.file != now.file && old.definition != now.definition);
        for SourceColumn { name, declared, .. } in &added {
            self.out.added.push(name.clone());
            self.out
                .events
                .push(("column added", format!("The source table has the new column \"{name}\" {declared}.")));
        }
        if !is_same {
            self.reloaded("another table has taken the source table's name");
        } else if added.iter().any(|column| column.backfilled || is_rewritten) {
            self.outdate("the log does not have the values that a new column started with");
        } else if is_rewritten {
            self.reloaded("the source table has been rewritten");
        } else if staying.any(|(old, now)| old.membership != now.membership) {
            self.reloaded("the source table was out of its publication for a while");
        } else {
            return true;
        }
        false
    }

    fn with_parts(
        &mut self,
        Layout { table, pending, mut leaving }: Layout,
        now: &SourceTable,
        surveyed: u64,
    ) -> Layout {
        let keeps = self.subscription.keeps_detached();
        let followed = table.parts.into_iter().map(|part| (part, None));
        let known = Vec::from_iter(followed.chain(pending.into_iter().map(|own| (own.part, Some(own.has_rows)))));
        for (part, pending) in known.iter().filter(|(part, _)| part.among(&now.parts).is_none()) {
            let fate = match (keeps, pending) {
                (true, None) => "Its rows are kept.",
                (false, None | Some(true)) => "Its rows are deleted.",
                (_, Some(_)) => "It had not been loaded.",
            };
            self.out
                .events
                .push(("partition detached", format!("Partition {} was detached or dropped. {fate}", part.name)));
            if !keeps {
                self.out.vacated.extend((*pending != Some(false)).then(|| part.clone()));
                continue;
            }
            leaving.extend(
                (pending.is_none() && now.parts.iter().all(|own| own.id != part.id)).then(|| (part.clone(), surveyed)),
            );
        }
        let (mut parts, mut pending) = (Vec::new(), Vec::new());
        for part in now.parts.iter().cloned() {
            match known.iter().find(|(own, _)| own.is(&part)) {
                // It may have been unlogged in between.
                Some((old, None)) if !part.is_guarded && old.file != part.file => {
                    pending.push(Pending { part, has_rows: true })
                }
                Some((_, None)) => parts.push(part),
                Some((_, Some(has_rows))) => pending.push(Pending { part, has_rows: *has_rows }),
                None => {
                    let message = format!("Partition {} was added or attached.", part.name);
                    self.out.events.push(("partition attached", message));
                    pending.push(Pending { has_rows: keeps && part.bound != Bound::Rest, part });
                }
            }
        }
        Layout { table: now.with_parts(parts), pending, leaving }
    }
}
