//! Drops the columns that nothing reads, and the work that makes them.

use crate::engine::plan::{Apply, ApplyKind, Columns, Join, JoinKind, Node, Step, Term};

/// `needed` grows on the way down. As an id means one thing throughout, it never needs to shrink again.
pub fn prune(node: &mut Node, needed: &mut Columns) {
    match &mut node.step {
        Step::Compute(definitions) => definitions.retain(|(id, _)| needed.contains(id)),
        Step::Window(calls) | Step::Aggregate(_, calls) => calls.retain(|(id, _)| needed.contains(id)),
        Step::System(.., columns) => columns.retain(|(id, _)| needed.contains(id)),
        Step::Union(outputs) => outputs.retain(|(id, _)| needed.contains(id)),
        Step::Remote(remote) => {
            let outputs = remote.columns.drain(..).zip(remote.query.select.outputs.drain(..));
            (remote.columns, remote.query.select.outputs) = outputs.filter(|(id, _)| needed.contains(id)).collect();
        }
        _ => {}
    }
    let only_adds = matches!(
        node.step,
        Step::Compute(_)
            | Step::Window(_)
            | Step::Join(Join { kind: JoinKind::Mark(_), .. })
            | Step::Apply(Apply { kind: ApplyKind::Exists(_) | ApplyKind::Scalar(..), .. })
    );
    if only_adds && !node.step.makes().0.iter().any(|id| needed.contains(id)) {
        *node = node.inputs.swap_remove(0);
        return prune(node, needed);
    }
    node.columns.retain(|id| needed.contains(id));
    needed.extend(node.step.terms().into_iter().flat_map(Term::columns));
    needed.extend(node.step.outputs().into_iter().flatten().flat_map(|(_, sources)| sources));
    if let Step::Apply(Apply { kind: ApplyKind::Scalar(_, source), .. }) = node.step {
        needed.insert(source);
    }
    // A subquery comes first, since it adds what it needs of the rows that it runs for.
    node.inputs.iter_mut().rev().for_each(|input| prune(input, needed));
    node.outer = node.step.outer(&node.inputs);
    node.servers.retain(|id| node.inputs.is_empty() || node.inputs.iter().any(|input| input.servers.contains(id)));
}
