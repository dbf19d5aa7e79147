//! Chooses the input that each local join holds, and arranges for its keys to go to the other input's sources.

use fedgate_api::types::Type;
use fedgate_api::{self as remote, KeySet, Operation};

use super::fold::Folder;
use crate::engine::ops::compare::unify_pair;
use crate::engine::plan::{JoinKind, Keys, Node, Planner, Remote, Shipment, Size, Step, Term, Wanted, sides};
use crate::sources;

pub const MOST_KEYS: usize = 100_000;
/// This many keys cost so little that they are sent whatever the statistics say, which may be old.
const FEW_KEYS: f64 = 1000.0;
/// Beyond this many, the keys must spare the source more than they cost it: each as much as sending that many rows.
const CHEAP_KEYS: f64 = 10_000.0;
const ROWS_PER_KEY: f64 = 5.0;
/// Without keys to send, the larger input is held if the other takes this many times as long and has at least this
/// fraction of its rows. It is then read while the other's source is still at work.
const SLOWER: f64 = 4.0;
const MOST_HELD_EARLY: f64 = 500_000.0;
/// An input of unknown size is held unless the other is known to have less than this share of its guessed rows. If it
/// proves large, the join changes sides.
const WORTH_A_TRY: f64 = 0.1;
/// Where the join cannot change sides, or a LIMIT may spare reading it, such an input counts as this many rows.
const TOO_MANY_TO_HOLD: f64 = 10e6;

/// Estimates about the keys of one equality.
struct Prospect {
    /// How many the held input has, and how many the other.
    count: f64,
    among: f64,
    /// More would leave out too few rows to pay.
    most: f64,
}

impl Planner<'_> {
    /// `repeated` says that the node runs more than once, while what is kept below it does not. `limited` says that a
    /// LIMIT above may need only its first rows.
    pub(super) fn plan_shipments(&self, node: &mut Node, repeated: bool, limited: bool) {
        let repeats = matches!(node.step, Step::Apply(_) | Step::Recursive { .. });
        let (repeated, limited) = match node.step {
            Step::Kept { .. } => (false, false),
            Step::Sort(_) | Step::Aggregate(..) => (repeated, false),
            _ => (repeated, limited || matches!(node.step, Step::Limit { count: Some(_), .. })),
        };
        for (index, input) in node.inputs.iter_mut().enumerate() {
            // A join may start an input again, which then has other keys if it is volatile.
            let anew = matches!(node.step, Step::Join(_)) && input.is_volatile();
            self.plan_shipments(input, repeated || anew || (repeats && index == 1), limited);
        }
        match (&mut node.step, &mut node.inputs[..]) {
            (Step::Join(join), [first, second]) => {
                let apart = first.servers.is_disjoint(&second.servers);
                let weight = |Size { rows, known, .. }| match known {
                    true => rows,
                    false if apart && !limited => rows * WORTH_A_TRY,
                    false => rows.max(TOO_MANY_TO_HOLD),
                };
                // Between equals, the table that the query names first is mostly the larger.
                join.held = usize::from(weight(first.size) >= weight(second.size));
                let (kind, on) = (join.kind, &join.on);
                let pairs = |side: usize, held: &Node, streamed: &Node| {
                    let drops_unmatched =
                        matches!(kind, JoinKind::Inner | JoinKind::Semi) || (side == 0 && kind != JoinKind::Full);
                    let mut pairs: Vec<[&Term; 2]> = Vec::new();
                    for pair in on.iter().filter(|_| drops_unmatched).filter_map(|own| sides(own, held, streamed)) {
                        pairs.extend(pairs.iter().all(|earlier| earlier[1] != pair[1]).then_some(pair));
                    }
                    pairs
                };
                let (small, large) = if join.held == 0 { (&*first, &*second) } else { (&*second, &*first) };
                let has_keys = pairs(join.held, small, large).into_iter().any(|pair| {
                    let Prospect { count, most, .. } = self.prospect(pair, small, large);
                    count <= most
                });
                let is_quicker = (large.size.read * SLOWER).max(CHEAP_KEYS) < small.size.read
                    && large.size.rows <= MOST_HELD_EARLY.min(small.size.rows * SLOWER);
                if apart && !limited && small.size.known && large.size.known && !has_keys && is_quicker {
                    join.held = 1 - join.held;
                }
                for side in [0, 1] {
                    let (held, streamed) = if side == 0 { (&*first, &mut *second) } else { (&*second, &mut *first) };
                    let spare = side != join.held;
                    let pairs = pairs(side, held, streamed).into_iter().filter(|_| apart || !spare);
                    join.shipments[side] =
                        pairs.filter_map(|pair| self.shipment(pair, held, streamed, spare)).collect();
                }
            }
            (Step::Apply(apply), [rows, subquery]) if !repeated && rows.size.rows <= MOST_KEYS as f64 => {
                let mut pending = vec![subquery];
                while let Some(node) = pending.pop() {
                    let (Step::Kept { lookup, shared, .. }, inputs) = (&node.step, &mut node.inputs) else {
                        pending.extend(&mut node.inputs);
                        continue;
                    };
                    let ours = lookup
                        .iter()
                        .filter(|[_, outer]| !shared && outer.reads_only(&rows.columns) && outer.is_harmless());
                    apply.shipments.extend(
                        ours.filter_map(|[own, outer]| self.shipment([outer, own], rows, &mut inputs[0], false)),
                    );
                }
            }
            _ => {}
        }
    }

    fn prospect(&self, [own, other]: [&Term; 2], held: &Node, streamed: &Node) -> Prospect {
        let among = self.combinations([other].into_iter(), streamed.size.rows);
        let worth = (streamed.size.read / ROWS_PER_KEY).max(CHEAP_KEYS);
        Prospect {
            count: self.combinations([own].into_iter(), held.size.rows).min(held.size.rows),
            among,
            most: (among / 2.0).min(worth).clamp(FEW_KEYS, MOST_KEYS as f64),
        }
    }

    fn shipment(&self, [own, other]: [&Term; 2], held: &Node, streamed: &mut Node, spare: bool) -> Option<Shipment> {
        let zone = &self.context.settings.zone;
        let [compared, _] = unify_pair(self.stand_in(own), self.stand_in(other), zone).ok()?;
        let as_is = compared.ty.unbounded() == other.ty.unbounded()
            || compared.ty.is_integer()
            || (compared.ty, other.ty.unbounded()) == (Type::Text, Type::Varchar(None));
        if !as_is || compared.ty.travels_as_text() || !other.reads_only(&streamed.columns) {
            return None;
        }
        let Prospect { count, among, most } = self.prospect([own, other], held, streamed);
        // Nearly all rows would come anyway, and the sources could no longer work side by side.
        if !spare && held.size.known && streamed.size.known && count >= 0.9 * among && among > FEW_KEYS {
            return None;
        }
        let most = if streamed.size.known && !spare { most as usize } else { MOST_KEYS };
        let is_likely = !held.size.known || count <= most as f64;
        // A numeric goes as text, which suits a column of any scale.
        let ty = compared.ty.unbounded();
        let term = own.clone().cast(ty);
        // Keys such as 1 and 1.0 would fetch the same row twice from two batches.
        let in_batches = term.is_spelled_alike() && self.stored(other).is_some_and(|(_, column)| column.indexed);
        let wanted = Wanted { keys: Keys::default(), in_batches, spare };
        self.deliver(streamed, other, &wanted, true).then_some(Shipment { term, keys: wanted.keys, most, is_likely })
    }

    /// Returns whether a remote statement below the node will leave out rows whose `term` is not among the keys.
    /// `directly` says that the join computes the term for each of the node's rows.
    fn deliver(&self, node: &mut Node, term: &Term, wanted: &Wanted, directly: bool) -> bool {
        let lowered = match &mut node.step {
            Step::Remote(remote) => return self.receive(remote, term, wanted, directly).is_some(),
            Step::Join(join) => {
                let open = match join.kind {
                    JoinKind::Inner => 2,
                    JoinKind::Full => 0,
                    _ => 1,
                };
                let inputs = &mut node.inputs;
                let Some(side) = inputs.iter().take(open).position(|input| term.reads_only(&input.columns)) else {
                    return false;
                };
                // What equals the term in the other input must be among the keys too.
                let equalities = join.on.iter().filter(|_| matches!(join.kind, JoinKind::Inner | JoinKind::Semi));
                let twin =
                    equalities.filter_map(|own| sides(own, &inputs[side], &inputs[1 - side])).find(|[own, twin]| {
                        *own == term && (twin.ty == term.ty || twin.ty.is_integer() && term.ty.is_integer())
                    });
                let at_once = Wanted { in_batches: false, ..wanted.clone() };
                let passed = twin.is_some_and(|[_, twin]| self.deliver(&mut inputs[1 - side], twin, &at_once, false));
                return self.deliver(&mut inputs[side], term, wanted, false) || passed;
            }
            _ => self.lowered(node, term).unwrap_or_default(),
        };
        let inputs = node.inputs.iter_mut().zip(lowered);
        inputs.fold(false, |any, (input, term)| self.deliver(input, &term, wanted, false) || any)
    }

    fn receive(&self, remote: &mut Remote, term: &Term, wanted: &Wanted, directly: bool) -> Option<()> {
        // It may have passed a grouping, and could tell apart the rows of one group.
        let tells_apart = |part: &Term| part.columns().next().is_some() && !part.is_spelled_alike();
        (!term.parts().skip(1).any(tells_apart)).then_some(())?;
        let select = &remote.query.select;
        let outputs = remote.columns.iter().copied().zip(select.outputs.iter().cloned());
        let mut key = Folder::term_over(self, outputs.filter(|(_, output)| is_plain(output)).collect(), term).ok()?;
        if !term.is_harmless() {
            // It may be computed only for the rows that the statement would give without the keys.
            let is_scan = matches!(select.from, Some(remote::Source::Table(..))) && select.groups.is_none();
            (directly && is_scan && !remote.volatile).then_some(())?;
            if !select.filters.is_empty() {
                let of = |form, ty| remote::Term { form, ty };
                let (all, ty) = (remote::Form::Operation(Operation::And, select.filters.clone()), key.ty);
                let operands = vec![of(all, Type::Bool), key, of(remote::Form::Literal(None), ty)];
                key = of(remote::Form::Operation(Operation::Case, operands), ty);
            }
        }
        let fits = select.limit.is_none() && select.offset == 0 && !has_window(select) && !term.is_volatile();
        (fits && self.context.pushes_down(&remote.server)).then_some(())?;
        let wrapper = sources::wrapper(&remote.server.wrapper).ok()?;
        // PostgreSQL picks between an index and a scan by all the keys, where for each batch it might scan anew.
        let in_batches = wanted.in_batches && select.order.is_empty() && !may_differ(select) && !wrapper.relays();
        let mut query = remote.query.clone();
        query.keys.push(KeySet { term: key, values: Vec::new() });
        wrapper.dialect(&remote.server.options).write(&query)?;
        remote.query = query;
        remote.wanted.push(Wanted { in_batches, ..wanted.clone() });
        Some(())
    }
}

/// Whether it can be tested in WHERE, and gives the same value there.
fn is_plain(term: &remote::Term) -> bool {
    match &term.form {
        remote::Form::Stored(..) | remote::Form::Derived(..) => true,
        remote::Form::Operation(Operation::Cast(_), operands) => operands.iter().all(is_plain),
        _ => false,
    }
}

fn has_window(select: &remote::Select) -> bool {
    select.outputs.iter().flat_map(remote::Term::calls).any(|call| call.over.is_some())
}

/// Whether ties may make it give other rows each time it runs.
fn may_differ(select: &remote::Select) -> bool {
    fn within(source: &remote::Source) -> bool {
        match source {
            remote::Source::Table(..) => false,
            remote::Source::Derived { branches, .. } => branches.iter().any(may_differ),
            remote::Source::Join { sides, .. } => sides.iter().any(within),
        }
    }
    select.limit.is_some() || select.offset > 0 || has_window(select) || select.from.iter().any(within)
}
