//! Within a subquery or a recursion that runs many times, whatever is the same in each run is computed once and kept.
//! So no source is ever asked once for each row.

use super::extract;
use crate::engine::plan::{Node, Planner, Step, Term};

impl Planner<'_> {
    pub(super) fn keep_repeated_inputs(&mut self, node: &mut Node, repeated: bool) {
        if repeated && is_invariant(node) && !node.is_single_row() {
            self.keep_repeated_inputs(node, false);
            if !matches!(node.step, Step::Kept { .. }) {
                let (outputs, name) = (node.columns.iter().map(|id| (*id, vec![*id])).collect(), self.unique());
                *node = self.node(Step::Kept { outputs, name, lookup: Vec::new() }, [node.take()]);
            }
            return;
        }
        let repeats = matches!(node.step, Step::Apply(_) | Step::Recursive { .. });
        for (index, input) in node.inputs.iter_mut().enumerate() {
            self.keep_repeated_inputs(input, repeated || (repeats && index == 1));
        }
        if let (Step::Filter(conditions), [Node { step: Step::Kept { lookup, .. }, columns, .. }]) =
            (&mut node.step, &mut node.inputs[..])
        {
            let oriented = |condition: &Term| {
                let [a, b] = condition.equality().filter(|_| !condition.is_volatile())?;
                let fits = |[own, outer]: &[&Term; 2]| {
                    own.reads_any(columns)
                        && own.reads_only(columns)
                        && !outer.reads_any(columns)
                        && outer.columns().next().is_some()
                };
                [[a, b], [b, a]].into_iter().find(fits).map(|pair| pair.map(Term::clone))
            };
            lookup.extend(extract(conditions, |condition| oriented(condition).is_some()).iter().filter_map(oriented));
            if conditions.is_empty() {
                *node = Node { outer: node.outer.clone(), ..node.inputs.remove(0) };
            }
        }
    }
}

fn is_invariant(node: &Node) -> bool {
    let owns = |name| node.all().any(|other| matches!(other.step, Step::Recursive { name: own, .. } if own == name));
    node.outer.is_empty() && node.all().all(|node| !matches!(node.step, Step::Working(name, _) if !owns(name)))
}
