//! Hands each largest subtree that one server can run to that server.

use std::sync::Arc;

use fedgate_api::{Fidelity, Operation, RemoteQuery, Result};
use fedgate_catalog::Server;

use super::fold::{Folder, Refusal};
use crate::compute::checkpoint;
use crate::engine::plan::{Apply, ApplyKind, Join, JoinKind, Node, Planner, Remote, SortKey, Step, Term};
use crate::sources;

/// A join stays local if it would send this many times the rows of its inputs, and more than that many rows.
const BLOW_UP: (f64, f64) = (10.0, 10_000.0);

impl Planner<'_> {
    /// `repeated` says that the node runs for each row of an outer query.
    pub(super) fn push_down(&mut self, node: &mut Node, repeated: bool) -> Result<()> {
        checkpoint()?;
        let reason = match self.folded(node) {
            Ok(_) if repeated && node.varies() => "it is volatile, and runs for each outer row".to_owned(),
            Ok((server, query)) => {
                let (columns, volatile) = (node.columns.iter().copied().collect(), node.is_volatile());
                let groups = node.has_grouping();
                node.step = Step::Remote(Box::new(Remote {
                    server,
                    query,
                    columns,
                    wanted: Vec::new(),
                    volatile,
                    groups,
                    drained: false,
                    readers: 1,
                    work: Arc::default(),
                }));
                node.inputs.clear();
                return Ok(());
            }
            Err(reason) => reason,
        };
        self.split_averages(node);
        self.aggregate_early(node);
        self.split(node);
        self.sink_unknown_terms(node);
        for (index, input) in node.inputs.iter_mut().enumerate() {
            let repeated = match node.step {
                Step::Apply(_) if index == 1 => !input.outer.is_empty(),
                Step::Kept { .. } => false,
                _ => repeated,
            };
            self.push_down(input, repeated)?;
        }
        // What lies above a local step has no choice, so only the lowest are told.
        if node.inputs.iter().any(|input| matches!(input.step, Step::Remote(_))) {
            node.reason = Some(reason);
        }
        Ok(())
    }

    /// The node's server and its statement there.
    pub(super) fn folded(&self, node: &Node) -> Result<(Arc<Server>, RemoteQuery), Refusal> {
        let servers: Vec<_> =
            node.servers.iter().filter_map(|id| self.context.catalog.server_by_id(*id).ok()).collect();
        let [server] = servers[..] else {
            let names: Vec<_> = servers.iter().map(|server| server.name.as_str()).collect();
            return Err(format!("it reads the servers {}", names.join(" and ")));
        };
        if !self.context.pushes_down(server) && !is_plain(node) {
            return Err(format!("server {} has PUSHDOWN 'N'", server.name));
        }
        if let Some(rows) = blow_up(node) {
            return Err(format!("server {} would send about {rows:.0} rows, far more than it joins", server.name));
        }
        let query = Folder::fold(self, node)?;
        let wrapper = sources::wrapper(&server.wrapper).map_err(|error| error.message.clone())?;
        let exact = |filter| wrapper.dialect(&server.options).fidelity(filter) == Some(Fidelity::Exact);
        match wrapper.dialect(&server.options).write(&query) {
            Some(_) if wrapper.relays() || node.rechecked || query.select.filters.iter().all(exact) => {
                Ok((server.clone(), query))
            }
            Some(_) => Err(format!("server {} may let too many rows through", server.name)),
            None => Err(format!("the {} wrapper is not known to compute it as PostgreSQL does", wrapper.name())),
        }
    }

    /// Only PostgreSQL rounds an exact average as PostgreSQL does. Other servers can still give its sum and its count.
    fn split_averages(&mut self, node: &mut Node) {
        let Step::Aggregate(groups, calls) = &node.step else { return };
        let (sent, quotients) = self.without_averages(calls);
        if !quotients.is_empty() {
            let sums = self.node(Step::Aggregate(groups.clone(), sent), node.inputs.clone());
            if self.folded(&sums).is_ok() {
                *node = self.compute(sums, quotients);
            }
        }
    }

    /// For a step that has to stay: puts below it what a server can do of its work.
    fn split(&self, node: &mut Node) {
        let Some(input) = node.inputs.first_mut() else { return };
        match &mut node.step {
            Step::Filter(conditions) => {
                let Ok((server, _)) = self.folded(input) else { return };
                let Some(wrapper) =
                    sources::wrapper(&server.wrapper).ok().filter(|_| self.context.pushes_down(&server))
                else {
                    return;
                };
                let (mut sent, mut staying) = (Vec::new(), Vec::new());
                for condition in conditions.iter() {
                    let query = Folder::fold(self, &self.filter(input.clone(), vec![condition.clone()])).ok();
                    let filter =
                        query.as_ref().and_then(|query| query.select.having.last().or(query.select.filters.last()));
                    let fidelity = filter.and_then(|filter| wrapper.dialect(&server.options).fidelity(filter));
                    // One that could fail must not get ahead of one that stays, which may be its guard.
                    let fidelity =
                        fidelity.filter(|_| staying.is_empty() || condition.is_harmless() || !condition.is_local());
                    sent.extend(fidelity.map(|_| condition.clone()));
                    staying.extend((fidelity != Some(Fidelity::Exact)).then(|| condition.clone()));
                }
                let filtered = Node { rechecked: true, ..self.filter(input.clone(), sent) };
                if self.folded(&filtered).is_ok() {
                    (*input, *conditions) = (filtered, staying);
                }
            }
            Step::Limit { offset, count: Some(count) } => match &input.step {
                Step::Sort(keys) => self.send_limit(&mut input.inputs[0], &keys.clone(), offset.saturating_add(*count)),
                _ => self.send_limit(input, &[], offset.saturating_add(*count)),
            },
            Step::Apply(Apply { kind, .. }) if node.inputs[1].outer.is_empty() => {
                let enough = match kind {
                    ApplyKind::Exists(_) => 1,
                    ApplyKind::Scalar(..)
                        if node.inputs[1].size.rows > 2.0
                            || !matches!(node.inputs[1].step, Step::Aggregate(..) | Step::Limit { .. }) =>
                    {
                        2
                    }
                    _ => return,
                };
                node.inputs[1] = self.first_rows(node.inputs[1].take(), enough);
            }
            _ => {}
        }
    }

    /// Only the node's first rows in that order are needed. Tells the servers below it, where that follows for them.
    fn send_limit(&self, node: &mut Node, keys: &[SortKey], count: usize) {
        let limited = self.first_rows(self.sort(node.clone(), keys.to_vec()), count);
        if self.folded(&limited).is_ok() {
            *node = limited;
            return;
        }
        let inputs = match &node.step {
            Step::Compute(_) | Step::Join(Join { kind: JoinKind::Left | JoinKind::Mark(_), .. }) => 1,
            Step::Apply(Apply { kind, .. }) if *kind != (ApplyKind::Lateral { keeps: false }) => 1,
            Step::Union(_) => node.inputs.len(),
            _ => 0,
        };
        let lowered = |key: &SortKey| match &node.step {
            Step::Join(_) => key.term.reads_only(&node.inputs[0].columns).then(|| vec![key.term.clone()]),
            _ => self.lowered(node, &key.term),
        };
        let Some(lowered) = keys.iter().map(lowered).collect::<Option<Vec<_>>>() else { return };
        for (index, input) in node.inputs.iter_mut().enumerate().take(inputs) {
            let keys: Vec<_> = keys.iter().zip(&lowered).map(|(key, terms)| key.with(terms[index].clone())).collect();
            self.send_limit(input, &keys, count);
        }
    }
}

/// Whether it only fetches columns.
fn is_plain(node: &Node) -> bool {
    let fetches =
        |term: &Term| term.operation() == Some(&Operation::BinaryForm) && term.operands()[0].column().is_some();
    node.all().all(|node| matches!(node.step, Step::Scan(..) | Step::Compute(_))) && node.all_terms().all(fetches)
}

fn blow_up(node: &Node) -> Option<f64> {
    match &node.step {
        Step::Compute(_) => blow_up(&node.inputs[0]).filter(|_| node.step.terms().iter().all(|term| term.is_local())),
        Step::Join(join) if node.size.known && join.on.iter().all(Term::is_local) => {
            let read: f64 = node.inputs.iter().map(|input| input.size.rows).sum();
            Some(node.size.rows).filter(|rows| *rows > (BLOW_UP.0 * read).max(BLOW_UP.1))
        }
        _ => None,
    }
}
