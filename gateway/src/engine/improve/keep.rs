//! Within a subquery or a recursion that runs many times, whatever is the same in each run is computed once and kept.
//! So no source is ever asked once for each row.

use crate::engine::plan::{Columns, Node, Planner, Step, Term};

impl Planner<'_> {
    pub(super) fn keep_repeated_inputs(&mut self, node: &mut Node, repeated: bool) {
        if repeated && node.is_invariant() && !node.varies() {
            return self.keep(node);
        }
        let (applies, recurs) = (matches!(node.step, Step::Apply(_)), matches!(node.step, Step::Recursive { .. }));
        for (index, input) in node.inputs.iter_mut().enumerate() {
            match index {
                1 if applies && input.is_invariant() => self.keep(input),
                _ => self.keep_repeated_inputs(input, repeated || (index == 1 && (applies || recurs))),
            }
        }
        if let (Step::Filter(conditions), [Node { step: Step::Kept { lookup, .. }, columns, .. }]) =
            (&mut node.step, &mut node.inputs[..])
        {
            let pairs: Vec<_> =
                conditions.iter().map(|condition| lookup_pair(condition, conditions, columns)).collect();
            *conditions =
                conditions.drain(..).zip(&pairs).filter(|(_, pair)| pair.is_none()).map(|rest| rest.0).collect();
            lookup.extend(pairs.into_iter().flatten());
            if conditions.is_empty() {
                *node = Node { outer: node.outer.clone(), ..node.inputs.remove(0) };
            }
        }
    }

    fn keep(&mut self, node: &mut Node) {
        self.keep_repeated_inputs(node, false);
        if !matches!(node.step, Step::Kept { .. }) && !node.is_single_row() {
            *node = self.kept(node.take(), false);
        }
    }
}

/// The sides of an equality between a term of the kept `columns` and one of outer columns. Both are computed before
/// `all` conditions are tested, so neither may have a guard among those.
fn lookup_pair(condition: &Term, all: &[Term], columns: &Columns) -> Option<[Term; 2]> {
    let [a, b] = condition.equality().filter(|_| !condition.is_volatile())?;
    let is_own = |term: &Term| term.reads_any(columns) && term.reads_only(columns);
    let is_outer = |term: &Term| !term.reads_any(columns) && term.columns().next().is_some();
    let fits = |[own, outer]: &[&Term; 2]| {
        is_own(own)
            && is_outer(outer)
            && (own.is_harmless() || !all.iter().any(is_own))
            && (outer.is_harmless() || !all.iter().any(is_outer))
    };
    [[a, b], [b, a]].into_iter().find(fits).map(|pair| pair.map(Term::clone))
}
