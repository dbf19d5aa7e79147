//! Moves each filter as far down as it keeps its meaning.

use fedgate_api::{Operation, Result};

use super::extract;
use crate::compute::checkpoint;
use crate::engine::plan::{Columns, Definitions, Join, JoinKind, Node, Planner, Step, Term};

/// A condition does not grow past this many operations on its way down.
const MOST_INLINED: usize = 250;

impl Planner<'_> {
    /// The node with the conditions applied, and its joins put in order.
    pub(super) fn place_filters(&self, mut node: Node, mut conditions: Vec<Term>) -> Result<Node> {
        checkpoint()?;
        match &mut node.step {
            Step::Filter(own) => {
                let mut own: Vec<_> = own.drain(..).flat_map(conjuncts).collect();
                // How often a volatile condition is tested must not change.
                let volatile = extract(&mut own, Term::is_volatile);
                own.extend(conditions);
                return Ok(self.filter(self.place_filters(node.inputs.remove(0), own)?, volatile));
            }
            Step::Join(Join { kind: kind @ JoinKind::Full, on, .. }) => {
                let needs = |side: &Node| conditions.iter().any(|condition| condition.fails_without(&side.columns));
                *on = on.drain(..).flat_map(conjuncts).collect();
                if let Some(side) = node.inputs.iter().position(needs) {
                    *kind = JoinKind::Left;
                    node.inputs.swap(0, side);
                    return self.order_joins(node, conditions);
                }
            }
            Step::Join(_) => return self.order_joins(node, conditions),
            _ => {}
        }
        let staying = withheld(&mut conditions, &node.columns);
        let mut below = vec![Vec::new(); node.inputs.len()];
        conditions.retain(|condition| {
            let Some(lowered) = self.lowered(&node, condition) else { return true };
            below.iter_mut().zip(lowered).for_each(|(list, term)| list.extend(conjuncts(term)));
            false
        });
        let inputs =
            node.inputs.into_iter().zip(below).map(|(input, conditions)| self.place_filters(input, conditions));
        let node = self.node(node.step, inputs.collect::<Result<Vec<_>>>()?);
        Ok(self.filter(self.filter(node, conditions), staying))
    }

    /// A term over the node's columns as one over each of its first inputs, if filtering those by it removes just the
    /// rows that filtering the node would.
    pub(super) fn lowered(&self, node: &Node, term: &Term) -> Option<Vec<Term>> {
        let inlined = |definitions: &Definitions| {
            let used = |(id, _): &&(_, Term)| term.columns().any(|column| column == *id);
            let lowered = term.inlined(definitions);
            let operations = |term: &Term| term.parts().filter_map(Term::operation).count();
            let small = operations(&lowered) <= operations(term).max(MOST_INLINED);
            (small && !definitions.iter().filter(used).any(|(_, term)| term.is_volatile())).then(|| vec![lowered])
        };
        let passes = |columns: &Columns| term.reads_only(columns).then(|| vec![term.clone()]);
        match &node.step {
            Step::Filter(_) | Step::Sort(_) => Some(vec![term.clone()]),
            Step::Compute(definitions) => inlined(definitions),
            Step::Apply(_) | Step::Expand(..) => passes(&node.inputs[0].columns),
            Step::Aggregate(groups, _) if !groups.is_empty() => {
                passes(&groups.iter().map(|(id, _)| *id).collect()).and_then(|_| inlined(groups))
            }
            Step::Window(calls) => {
                passes(&calls[0].1.over.as_ref()?.partition.iter().filter_map(Term::column).collect())
            }
            Step::Union(outputs) => {
                (0..node.inputs.len()).map(|branch| self.in_branch(outputs, branch, term)).collect()
            }
            _ => None,
        }
    }

    /// `None` if the branch's own collation would take the place of the union's.
    fn in_branch(&self, outputs: &[(usize, Vec<usize>)], branch: usize, term: &Term) -> Option<Term> {
        let used = outputs.iter().filter(|(id, _)| term.columns().any(|column| column == *id));
        let sources: Vec<_> = used.map(|(id, sources)| (*id, self.reference(sources[branch]))).collect();
        let same = |(id, source): &(usize, Term)| {
            self.columns[*id].collation.settled().ok() == source.collation.settled().ok()
        };
        sources.iter().all(same).then(|| term.inlined(&sources))
    }
}

/// Takes out the conditions on outer columns, since everything above one runs again for each outer row. With them go
/// those that could fail on the rows which they remove.
pub(super) fn withheld(conditions: &mut Vec<Term>, columns: &Columns) -> Vec<Term> {
    let correlated = conditions.iter().any(|condition| !condition.reads_only(columns));
    extract(conditions, |condition| correlated && !(condition.reads_only(columns) && condition.is_harmless()))
}

/// The parts of a condition that must all hold. What every branch of an OR has is a part of its own.
pub(super) fn conjuncts(condition: Term) -> Vec<Term> {
    const MOST_COMPARED: usize = 50;
    let factored = |part: Term| {
        if part.operation() != Some(&Operation::Or) || part.is_volatile() {
            return vec![part];
        }
        let mut branches: Vec<_> = part.split(&Operation::Or).into_iter().map(|or| or.split(&Operation::And)).collect();
        let shared = |term: &&Term| branches.iter().all(|branch| branch.contains(term));
        let mut common: Vec<_> = branches[0].iter().take(MOST_COMPARED).filter(shared).cloned().collect();
        branches.iter_mut().for_each(|branch| branch.retain(|term| !common.contains(term)));
        if !branches.iter().any(Vec::is_empty) {
            let branches = branches.into_iter().map(|branch| Term::connected(Operation::And, branch));
            common.push(Term::connected(Operation::Or, branches.collect()));
        }
        common
    };
    condition.split(&Operation::And).into_iter().flat_map(factored).filter(|part| *part != Term::truth(true)).collect()
}

/// What an OR over several tables implies for one of them.
pub(super) fn implied(condition: &Term, columns: &Columns) -> Option<Term> {
    let (Some(Operation::Or), branches) = (condition.operation(), condition.operands()) else { return None };
    let own_parts = |branch: &Term| {
        let mut parts = branch.clone().split(&Operation::And);
        parts.retain(|part| part.reads_only(columns) && part.is_harmless());
        (!parts.is_empty()).then(|| Term::connected(Operation::And, parts))
    };
    Some(Term::connected(Operation::Or, branches.iter().map(own_parts).collect::<Option<_>>()?))
}
