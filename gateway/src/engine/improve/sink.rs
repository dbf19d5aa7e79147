//! What the engine cannot compute is computed at the source of its columns, and comes up as one more column.

use fedgate_api::types::Type;
use fedgate_api::{Frame, Operation, Over};

use crate::engine::ops::keys::Purpose;
use crate::engine::plan::{ApplyKind, Call, ColumnId, JoinKind, Node, Planner, SortKey, Step, Term};

/// What a source is to make of a term.
#[derive(Clone, Copy, PartialEq)]
enum Wish {
    Value,
    /// Its place in the order of all its values.
    Rank,
}

impl Planner<'_> {
    /// For a step that stays in the gateway. What cannot be sunk is left, and refused when it is compiled.
    pub(super) fn sink_unknown_terms(&mut self, node: &mut Node) {
        let Node { step, inputs, .. } = node;
        step.terms_mut().into_iter().for_each(|term| self.sink_parts(term, inputs));
        if let Step::Sort(keys) = step {
            for key in keys {
                if self
                    .stand_in(&key.term)
                    .key(Purpose::Order)
                    .is_err_and(|error| error.state == fedgate_api::SqlState::NOT_SUPPORTED)
                {
                    let id = self.column("rank", Type::Int8);
                    if self.sink(&mut inputs[0], id, &key.term, Wish::Rank) {
                        key.term =
                            self.reference(id).only_if(Some(Term::test(Operation::IsNotNull, [key.term.clone()])));
                    }
                }
            }
        }
    }

    /// The largest parts go, so that a CASE which guards one goes with it.
    fn sink_parts(&mut self, term: &mut Term, inputs: &mut [Node]) {
        if term.is_local() {
            return;
        }
        let id = self.column_for(&self.shown(term), term);
        let mut holders = inputs.iter_mut().filter(|input| term.reads_only(&input.columns) && !term.is_volatile());
        if holders.any(|input| self.sink(input, id, term, Wish::Value)) {
            *term = self.reference(id);
        } else {
            term.operands_mut().iter_mut().for_each(|operand| self.sink_parts(operand, inputs));
        }
    }

    /// Makes the node give the column `id`. It may add unused columns even if it fails.
    fn sink(&mut self, node: &mut Node, id: ColumnId, term: &Term, wish: Wish) -> bool {
        let over =
            Over { partition: Vec::new(), order: vec![SortKey::ascending(term.clone())], frame: Frame::default() };
        let step = match wish {
            Wish::Value => Step::Compute(vec![(id, term.clone())]),
            Wish::Rank => Step::Window(vec![(id, Call { over: Some(over), ..Call::new("dense_rank", Vec::new()) })]),
        };
        let computed = self.node(step, [node.clone()]);
        if self.folded(&computed).is_ok() {
            *node = computed;
            return true;
        }
        let (lowered, name) = (self.lowered(node, term), self.columns[id].name.clone());
        let sunk = match (&mut node.step, lowered) {
            (Step::Aggregate(_, calls), Some(lowered)) => {
                let below = self.column_for(&name, &self.reference(id));
                let sunk = self.sink(&mut node.inputs[0], below, &lowered[0], wish);
                calls.extend(sunk.then(|| (id, Call::new("any_value", vec![self.reference(below)]))));
                sunk
            }
            (Step::Union(outputs), Some(lowered)) if wish == Wish::Value => {
                let sources: Vec<_> = lowered.iter().map(|term| self.column_for(&name, term)).collect();
                let mut branches = node.inputs.iter_mut().zip(&sources).zip(&lowered);
                let sunk = branches.all(|((input, id), term)| self.sink(input, *id, term, wish));
                outputs.extend(sunk.then_some((id, sources)));
                sunk
            }
            (Step::Compute(_), Some(lowered)) => self.sink(&mut node.inputs[0], id, &lowered[0], wish),
            (step, _) => {
                let nullable = match step {
                    Step::Join(join) => [join.kind == JoinKind::Full, join.kind != JoinKind::Inner],
                    Step::Apply(apply) => [false, apply.kind == ApplyKind::Lateral { keeps: true }],
                    _ => [false; 2],
                };
                let mut inputs = node.inputs.iter_mut().zip(nullable).take(step.makes().1);
                // A row without a match gets NULL in the new column, which must be what the term would give.
                inputs.any(|(input, nullable)| {
                    let fits = term.reads_only(&input.columns) && (!nullable || term.is_null_without(&input.columns));
                    fits && self.sink(input, id, term, wish)
                })
            }
        };
        node.columns.extend(sunk.then_some(id));
        sunk
    }
}
