//! Aggregates the largest input of a join across servers at its source, so that one row comes for each group.
//!
//! That input is grouped by every column that is read above it, so the joins, filters and groups there treat a group
//! as they would each of its rows. A call on that input alone is computed for each group, and the results are combined.
//! Any other call is weighted by the number of rows in the group, unless repeated rows make no difference to it.

use fedgate_api::Operation;
use fedgate_api::types::Type;

use crate::engine::plan::{Call, ColumnId, Columns, Definitions, Join, JoinKind, Node, Planner, Step, Term};

/// Grouping pays if it leaves one row of this many, and the groups fit in the source's memory.
const REDUCTION: f64 = 8.0;
const MOST_GROUPS: f64 = 50_000.0;
/// Fewer rows are sent as they are.
const FEW_ROWS: f64 = 1000.0;

type Calls = Vec<(ColumnId, Call)>;

/// The way from an aggregate down to the input that a source is to group.
struct Descent<'n> {
    /// Each step with the place of the next among its inputs.
    steps: Vec<(&'n Node, usize)>,
    input: &'n Node,
    /// Whether a row above may have no row of it.
    nullable: bool,
}

/// The calls at the source and in the gateway, and the original calls in terms of the latter.
struct Stages {
    early: Calls,
    late: Calls,
    results: Definitions,
    /// How many rows a joined row stands for.
    weight: Term,
}

impl Planner<'_> {
    /// For a node that no server can run whole.
    pub(super) fn aggregate_early(&mut self, node: &mut Node) {
        match &node.step {
            // These ask only whether there is a match.
            Step::Join(Join { kind: JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_), on, .. }) => {
                let read = on.iter().flat_map(Term::columns).collect();
                if let Some(grouped) =
                    self.by_groups(&node.inputs[1], &read, Vec::new()).filter(|_| !node.is_volatile())
                {
                    node.inputs[1] = grouped;
                }
            }
            _ if let Some(staged) = self.staged(node) => *node = staged,
            _ => {}
        }
    }

    /// The input grouped by those of its columns that are `read`, if its source can do that and it pays.
    fn by_groups(&self, input: &Node, read: &Columns, calls: Calls) -> Option<Node> {
        let keys: Definitions = read.intersection(&input.columns).map(|id| (*id, self.reference(*id))).collect();
        // Values such as 1.0 and 1.00 would become one. Without any key, no rows would still make a group.
        let is_exact = |(_, key): &(_, Term)| key.is_spelled_alike();
        if keys.is_empty() || !keys.iter().all(is_exact) || !input.size.known || input.size.rows < FEW_ROWS {
            return None;
        }
        let grouped = self.node(Step::Aggregate(keys, calls), [input.clone()]);
        let pays = grouped.size.rows <= MOST_GROUPS.min(input.size.rows / REDUCTION);
        (pays && self.folded(&grouped).is_ok()).then_some(grouped)
    }

    fn staged(&mut self, node: &Node) -> Option<Node> {
        let Step::Aggregate(groups, calls) = &node.step else { return None };
        let descent = self.descent(&node.inputs[0]).filter(|_| !node.is_volatile())?;
        let (calls, quotients) = self.without_averages(calls);
        let count = self.column("count", Type::Int8);
        let weight = if descent.nullable { self.reference(count).or_count(1) } else { self.reference(count) };
        let early = vec![(count, Call::new("count", Vec::new()))];
        let mut stages = Stages { early, late: Vec::new(), results: Vec::new(), weight };
        for (id, call) in calls {
            self.stage(id, call, &descent, &mut stages)?;
        }

        let late = Step::Aggregate(groups.clone(), stages.late);
        let (mut read, mut steps) = (Columns::from_iter(late.terms().into_iter().flat_map(Term::columns)), Vec::new());
        for (node, place) in &descent.steps {
            let mut step = node.step.clone();
            if let Step::Compute(definitions) = &mut step {
                definitions.retain(|(id, _)| read.contains(id));
            }
            read.extend(step.terms().into_iter().flat_map(Term::columns));
            read.extend(node.inputs.iter().flat_map(|input| &input.outer));
            steps.push((step, &node.inputs, *place));
        }
        let mut joined = self.by_groups(descent.input, &read, stages.early)?;
        for (step, inputs, place) in steps.into_iter().rev() {
            let mut inputs: Vec<_> = inputs.get(1 - place).cloned().into_iter().collect();
            inputs.insert(place, joined);
            joined =
                if step.terms().is_empty() && inputs.len() == 1 { inputs.remove(0) } else { self.node(step, inputs) };
        }
        Some(self.compute(self.compute(self.node(late, [joined]), stages.results), quotients))
    }

    fn descent<'n>(&self, top: &'n Node) -> Option<Descent<'n>> {
        let mut descent = Descent { steps: Vec::new(), input: top, nullable: false };
        while self.folded(descent.input).is_err() {
            let Node { step, inputs, .. } = descent.input;
            let place = match step {
                Step::Join(join) if matches!(join.kind, JoinKind::Inner | JoinKind::Left) => {
                    let place = usize::from(inputs[1].size.read > inputs[0].size.read);
                    descent.nullable |= place == 1 && join.kind == JoinKind::Left;
                    place
                }
                Step::Join(join) if join.kind != JoinKind::Full => 0,
                Step::Filter(_) | Step::Compute(_) | Step::Apply(_) => 0,
                _ => return None,
            };
            descent.steps.push((descent.input, place));
            descent.input = &inputs[place];
        }
        let is_joined = descent.steps.iter().any(|(node, _)| matches!(node.step, Step::Join(_)));
        is_joined.then_some(descent)
    }

    /// Adds what gives the column `id`. `None` if the call needs the rows themselves.
    fn stage(&mut self, id: ColumnId, call: Call, descent: &Descent, stages: &mut Stages) -> Option<()> {
        let (ty, name) = (self.columns[id].ty, call.name.clone());
        let picks = matches!(&*name, "min" | "max" | "bool_and" | "bool_or" | "every");
        let is_exact = ty == Type::Int8 || matches!(ty, Type::Numeric(_));
        let adds = name == "count" || name == "sum" && (is_exact || ty == Type::Float8);
        if !call.order.is_empty() || !(picks || adds || name == "any_value") {
            return None;
        }
        let (operand, filter) = match descent.lowered(&call).filter(|_| picks || adds && !call.distinct) {
            Some(early) => {
                let part = self.column_for(&name, &self.reference(id));
                stages.early.push((part, early));
                (self.reference(part), None)
            }
            None if !adds || call.distinct => {
                stages.late.push((id, call));
                return Some(());
            }
            None => match (&*name, &call.operands[..]) {
                ("count", []) => (stages.weight.clone(), call.filter),
                ("count", [only]) if !only.ty.travels_as_text() && !only.is_open() => {
                    let counts = Term::test(Operation::IsNotNull, [only.clone()]).only_if(call.filter.clone());
                    (stages.weight.clone(), Some(counts))
                }
                ("sum", [only]) if is_exact => {
                    let factors = [only, &stages.weight].map(|factor| factor.clone().cast(Type::NUMERIC));
                    (Term::known(Operation::Operator("*".to_owned()), factors.into(), Type::NUMERIC), call.filter)
                }
                _ => return None,
            },
        };
        if picks {
            stages.late.push((id, Call::new(&name, vec![operand])));
            return Some(());
        }
        let total = self.column(&name, if is_exact { Type::NUMERIC } else { ty });
        stages.late.push((total, Call { filter, ..Call::new("sum", vec![operand]) }));
        let result = self.reference(total).cast(ty);
        stages.results.push((id, if name == "count" { result.or_count(0) } else { result }));
        Some(())
    }

    /// The calls with a sum and a count in the place of each average of numbers, and those averages as quotients.
    pub(super) fn without_averages(&mut self, calls: &[(ColumnId, Call)]) -> (Calls, Definitions) {
        let (mut rest, mut quotients) = (Vec::new(), Vec::new());
        for (id, call) in calls {
            let (ty, total) = match (&*call.name, self.columns[*id].ty, call.operands.first().map(|only| only.ty)) {
                ("avg", Type::NUMERIC, Some(Type::Int2 | Type::Int4)) => (Type::NUMERIC, Type::Int8),
                ("avg", ty @ Type::NUMERIC, _) | ("avg", ty, Some(Type::Float8)) => (ty, ty),
                _ => {
                    rest.push((*id, call.clone()));
                    continue;
                }
            };
            let parts = [("sum", total), ("count", Type::Int8)].map(|(name, own)| {
                let part = self.column(name, own);
                rest.push((part, Call { name: name.to_owned(), ..call.clone() }));
                self.reference(part).cast(ty)
            });
            quotients.push((*id, Term::known(Operation::Operator("/".to_owned()), parts.into(), ty)));
        }
        (rest, quotients)
    }
}

impl Descent<'_> {
    /// The call on the input's own columns, if it may be computed for rows that the joins then drop, and takes nothing
    /// from a row that has no match in the input.
    fn lowered(&self, call: &Call) -> Option<Call> {
        let columns = &self.input.columns;
        let lower = |term: &Term| {
            let inline = |term: Term, (node, _): &(&Node, _)| match &node.step {
                Step::Compute(definitions) => Some(term.inlined(definitions)).filter(Term::is_repeatable),
                _ => Some(term),
            };
            let lowered = self.steps.iter().try_fold(term.clone(), inline);
            lowered.filter(|term| term.reads_only(columns) && term.is_harmless() && !term.is_open()).ok_or(())
        };
        let call = call.try_map(lower).ok()?;
        (!self.nullable || call.operands.first()?.is_null_without(columns)).then_some(call)
    }
}
