//! Turns a correlated subquery into a join where that surely gives the same rows and no further errors. Any other runs
//! once for each outer row, as in PostgreSQL.

use fedgate_api::types::Type;

use super::extract;
use super::filters::conjuncts;
use crate::engine::plan::{Apply, ApplyKind, Columns, JoinKind, Node, Planner, Step, Term};

impl Planner<'_> {
    /// The rows of `left` for which `right` has a row, or with `anti` has none.
    pub fn where_exists(&mut self, left: Node, right: Node, anti: bool) -> Node {
        if let Some((right, on)) = self.lifted(&right, &left.columns).filter(|(_, on)| !on.is_empty()) {
            return self.node(Step::join(if anti { JoinKind::Anti } else { JoinKind::Semi }, on), [left, right]);
        }
        let found = self.column("exists", Type::Bool);
        let applied = self.node(Step::apply(ApplyKind::Exists(found), None), [left, right]);
        self.filter(applied, vec![if anti { self.reference(found).negated() } else { self.reference(found) }])
    }

    pub fn apply(&mut self, apply: Apply, left: Node, right: Node) -> Node {
        let joined = |planner: &Self, kind, (right, on), left| planner.node(Step::join(kind, on), [left, right]);
        let correlated = !right.outer.is_disjoint(&left.columns);
        match apply.kind {
            ApplyKind::Lateral { keeps: false }
                if matches!(right.step, Step::Expand(..)) && right.inputs[0].is_single_row() && correlated =>
            {
                return self.node(right.step, [left]);
            }
            ApplyKind::Lateral { keeps } if !correlated || is_harmless(&right) => {
                if let Some(lifted) = self.lifted(&right, &left.columns) {
                    return joined(self, if keeps { JoinKind::Left } else { JoinKind::Inner }, lifted, left);
                }
            }
            ApplyKind::Exists(id) if correlated && is_harmless(&right) => {
                if let Some(lifted) = self.lifted(&right, &left.columns) {
                    return joined(self, JoinKind::Mark(id), lifted, left);
                }
            }
            ApplyKind::Scalar(id, source) if correlated => {
                if let Some((lifted, value)) = self.grouped(&right, source, &left.columns) {
                    return self
                        .compute(joined(self, JoinKind::Left, lifted, left), vec![(id, value.only_if(apply.guard))]);
                }
            }
            _ => {}
        }
        self.node(Step::Apply(apply), [left, right])
    }

    /// For an aggregate of the rows that equal the outer row in some terms: the same aggregate grouped by those terms,
    /// the conditions on which to join it, and the subquery's value.
    fn grouped(&mut self, node: &Node, source: usize, outer: &Columns) -> Option<((Node, Vec<Term>), Term)> {
        let (node, mut value) = match &node.step {
            Step::Compute(definitions) => (&node.inputs[0], self.reference(source).inlined(definitions)),
            _ => (node, self.reference(source)),
        };
        let Step::Aggregate(groups, calls) = &node.step else { return None };
        let correlated = node.step.terms().iter().any(|term| term.reads_any(outer));
        if !groups.is_empty() || correlated || !is_harmless(node) || value.is_volatile() {
            return None;
        }
        let (input, mut on) = self.lifted(&node.inputs[0], outer)?;
        // A grouping may sort its rows anew, and `array_agg` would show that.
        if input.all().any(|node| matches!(node.step, Step::Sort(_))) {
            return None;
        }
        let mut groups = Vec::new();
        for condition in &mut on {
            let [a, b] = condition.equality()?.map(Term::clone);
            let side = [[&a, &b], [&b, &a]]
                .iter()
                .position(|[own, other]| !own.reads_any(outer) && !other.reads_any(&input.columns))?;
            // Two values that differ could otherwise equal the same outer one.
            let class = |ty: Type| if matches!(ty, Type::Varchar(_)) { Type::Text } else { ty.unbounded() };
            let inner = &mut condition.operands_mut()[side];
            if class(a.ty) != class(b.ty) && !(a.ty.is_integer() && b.ty.is_integer()) || inner.is_open() {
                return None;
            }
            // A new id, since a copy of the subquery may be joined to the same rows.
            let id = self.column_for(&self.shown(inner), inner);
            self.columns[id].origin = inner.column().and_then(|column| self.columns[column].origin.clone());
            groups.push((id, std::mem::replace(inner, self.reference(id))));
        }
        // Without a match the join gives NULL, which is what every aggregate gives for no rows, except these.
        let counts = calls
            .iter()
            .filter(|(_, call)| call.name.ends_with("count"))
            .map(|(id, _)| (*id, self.reference(*id).or_count(0)));
        value = value.inlined(&counts.collect::<Vec<_>>());
        let plain = !groups.is_empty() && calls.iter().all(|(_, call)| !call.within_group);
        plain.then(|| ((self.node(Step::Aggregate(groups, calls.clone()), [input]), on), value))
    }

    /// The node without its conditions on the outer columns, and those conditions, if that leaves it uncorrelated.
    fn lifted(&self, node: &Node, outer: &Columns) -> Option<(Node, Vec<Term>)> {
        if node.outer.is_disjoint(outer) {
            return Some((node.clone(), Vec::new()));
        }
        let (mut step, mut lifted) = (node.step.clone(), Vec::new());
        let open_inputs = match &mut step {
            Step::Filter(conditions)
            | Step::Join(crate::engine::plan::Join { kind: JoinKind::Inner, on: conditions, .. }) => {
                *conditions = conditions.drain(..).flat_map(conjuncts).collect();
                lifted = extract(conditions, |condition| condition.reads_any(outer));
                // It is tested anew for each outer row.
                if !lifted.is_empty() && conditions.iter().any(Term::is_volatile) {
                    return None;
                }
                2
            }
            Step::Join(join) if join.kind != JoinKind::Full => 1,
            Step::Compute(definitions) if definitions.iter().all(|(_, term)| term.is_harmless()) => 1,
            Step::Apply(_) | Step::Sort(_) => 1,
            _ => return None,
        };
        let mut inputs = Vec::new();
        for (index, input) in node.inputs.iter().enumerate() {
            let (input, conditions) =
                self.lifted(input, outer).filter(|(_, found)| index < open_inputs || found.is_empty())?;
            inputs.push(input);
            lifted.splice(0..0, conditions);
        }
        let node = self.node(step, inputs);
        (node.outer.is_disjoint(outer) && !lifted.iter().any(Term::is_volatile)).then_some((node, lifted))
    }
}

/// Whether running it for rows that the query does not ask for can do no harm.
fn is_harmless(node: &Node) -> bool {
    let may_fail = |node: &Node| match &node.step {
        Step::Apply(Apply { kind: ApplyKind::Scalar(..), .. }) | Step::Expand(..) | Step::Recursive { .. } => true,
        Step::Aggregate(_, calls) => calls.iter().any(|(_, call)| call.name.contains("object")),
        _ => false,
    };
    node.all_terms().all(Term::is_harmless) && !node.all().any(may_fail)
}
