//! How subscriptions stand to each other. They form a graph of tables, and those on a cycle of it are *peers*.
//!
//! A peer passes on what another has written to its source table, unless the target is where that came from, or gets it
//! from there directly. So a mesh and a star both work. In a ring a change would go round for ever.

use std::collections::BTreeSet;
use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState, TableName};

use super::Draft;
use crate::objects::Object;
use crate::{Peering, Snapshot, Subscription, TargetType};

/// A table, and the options that say which database it is in. Several servers may lead there.
type Place<'a> = ([Option<&'a str>; 4], &'a TableName);

struct Edge<'a> {
    subscription: &'a Subscription,
    token: &'a str,
    from: Place<'a>,
    into: Place<'a>,
}

struct Graph<'a>(Vec<Edge<'a>>);

impl Draft {
    /// Gives each subscription its [`Peering`]. The one that is named must first fit among the others.
    pub(super) fn regroup(&mut self, checked: Option<&String>) -> Result<()> {
        let snapshot = self.snapshot.clone();
        let graph = Graph::of(&snapshot)?;
        if let Some(own) = graph.0.iter().find(|edge| Some(&edge.subscription.name) == checked) {
            graph.check(own).and_then(|()| graph.refuse_rings())?;
        }
        for edge in &graph.0 {
            let peering = graph.peering(edge);
            if peering != edge.subscription.peering {
                self.put(Object::Subscription(Arc::new(Subscription { peering, ..edge.subscription.clone() })))?;
            }
        }
        Ok(())
    }

    pub(super) fn refuse_rings(&self) -> Result<()> {
        Graph::of(&self.snapshot)?.refuse_rings()
    }
}

impl Snapshot {
    /// Whether a subscription keeps the versions of the rows of that table, through any server.
    pub fn keeps_versions(&self, before: &Self, server: crate::Id, table: &TableName) -> Result<bool> {
        let place = before.place(server, table)?;
        Ok(Graph::of(self)?
            .0
            .iter()
            .any(|own| own.subscription.is_versioned() && [own.from, own.into].contains(&place)))
    }

    fn place<'a>(&'a self, server: crate::Id, table: &'a TableName) -> Result<Place<'a>> {
        let options = &self.server_by_id(server)?.options;
        Ok((["HOST", "PORT", "DBNAME", "PATH"].map(|name| options.get(name)), table))
    }
}

impl<'a> Graph<'a> {
    fn of(catalog: &'a Snapshot) -> Result<Self> {
        let edge = |subscription: &'a Arc<Subscription>| {
            let (queue, tables) = (catalog.queue_by_id(subscription.queue)?, &subscription.tables);
            let (from, into) =
                (catalog.place(queue.source, &tables.source)?, catalog.place(queue.target, &tables.target)?);
            Ok(Edge { subscription, token: &queue.token, from, into })
        };
        let edges = catalog.subscriptions().filter(|own| own.target_type() == TargetType::Table).map(edge);
        edges.collect::<Result<_>>().map(Self)
    }

    /// Whether a way of at least one edge leads from `start` to an edge that `is_goal`, by steps that `may_follow`.
    fn leads(&self, start: &Edge, may_follow: impl Fn(&Edge, &Edge) -> bool, is_goal: impl Fn(&Edge) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![start], BTreeSet::new());
        while let Some(last) = pending.pop() {
            for next in self.0.iter().filter(|next| next.from == last.into && may_follow(last, next)) {
                if is_goal(next) {
                    return true;
                }
                pending.extend(seen.insert(next.subscription.id).then_some(next));
            }
        }
        false
    }

    fn reaches(&self, from: Place, into: Place) -> bool {
        let arrives = |edge: &Edge| edge.into == into;
        self.0.iter().filter(|own| own.from == from).any(|own| arrives(own) || self.leads(own, |_, _| true, arrives))
    }

    fn is_on_cycle(&self, edge: &Edge) -> bool {
        self.reaches(edge.into, edge.from)
    }

    fn sharing(&self, own: &Edge<'a>) -> impl Iterator<Item = &Edge<'a>> {
        self.0.iter().filter(|other| other.into == own.into && other.subscription.id != own.subscription.id)
    }

    fn is_peer(&self, edge: &Edge<'a>) -> bool {
        let owns_all = |edge: &Edge| edge.subscription.owns().is_none();
        self.is_on_cycle(edge) || (owns_all(edge) && self.sharing(edge).any(owns_all))
    }

    /// Whether the target of `next` has what `last` writes without it.
    fn has_already(&self, last: &Edge, next: &Edge) -> bool {
        last.from == next.into || self.0.iter().any(|own| (own.from, own.into) == (last.from, next.into))
    }

    /// A queue that no longer writes the table stays muted, since the trail may still have what it wrote.
    fn peering(&self, edge: &Edge<'a>) -> Peering {
        let (is_peer, mut muted) = (self.is_peer(edge), edge.subscription.peering.muted.clone());
        let feeding = || self.0.iter().filter(|last| last.into == edge.from);
        muted.retain(|token| feeding().all(|last| last.token != token));
        let is_muted = |last: &&Edge<'a>| is_peer && self.is_peer(last) && self.has_already(last, edge);
        muted.extend(feeding().filter(is_muted).map(|last| last.token.to_owned()));
        let old = &edge.subscription.peering;
        Peering { is_peer, detours_lost: old.detours_lost + u32::from(!old.muted.is_subset(&muted)), muted }
    }

    fn refuse_rings(&self) -> Result<()> {
        let comes_back = |edge: &&Edge| {
            let is_own = |other: &Edge| other.subscription.id == edge.subscription.id;
            edge.from == edge.into || self.leads(edge, |last, next| !self.has_already(last, next), is_own)
        };
        let Some(Edge { subscription: Subscription { name, .. }, .. }) = self.0.iter().find(comes_back) else {
            return Ok(());
        };
        Err(Error::new(
            SqlState::NOT_SUPPORTED,
            format!("the changes of subscription \"{name}\" would come back to it"),
        )
        .with_hint("Tables that replicate to each other take a subscription in each direction, not a ring."))
    }

    /// Fails if a refresh could remove the rows of another subscription, or if peers would settle conflicts unalike.
    fn check(&self, own: &Edge<'a>) -> Result<()> {
        let (name, owns_all) = (&own.subscription.name, |edge: &Edge| edge.subscription.owns().is_none());
        for other in self.sharing(own) {
            let are_alike = self.reaches(own.from, other.from) && self.reaches(other.from, own.from);
            let mend = match [own, other].map(|edge| owns_all(edge) && !self.is_on_cycle(edge)) {
                _ if are_alike && own.from != other.from && owns_all(own) && owns_all(other) => continue,
                [false, false] if own.from != other.from || !(owns_all(own) || owns_all(other)) => continue,
                [false, true] => {
                    format!("First run ALTER SUBSCRIPTION {} OPTIONS (ADD OWNS 'condition').", other.subscription.name)
                }
                _ => format!("Give {name} the option OWNS 'condition'."),
            };
            let other = &other.subscription.name;
            let message = format!("subscriptions \"{name}\" and \"{other}\" share a target table, so each needs OWNS");
            return Err(Error::new(SqlState::INVALID_DEFINITION, message)
                .with_detail("A refresh of one would remove the rows of the other.")
                .with_hint(mend + " To add a peer, first subscribe it to one that has the rows."));
        }
        let meets = |other: &&Edge<'a>| [other.from, other.into].iter().any(|end| [own.from, own.into].contains(end));
        let is_unalike = |other: &&Edge<'a>| other.subscription.is_versioned() != own.subscription.is_versioned();
        match self.0.iter().filter(meets).filter(is_unalike).find(|other| self.is_peer(own) && self.is_peer(other)) {
            Some(Edge { subscription: Subscription { name: other, .. }, .. }) => {
                let message = format!("only one of the peers \"{name}\" and \"{other}\" has CONFLICT_ACTION 'LATEST'");
                Err(Error::new(SqlState::INVALID_DEFINITION, message).with_hint("Create all with it, or none."))
            }
            None => Ok(()),
        }
    }
}
