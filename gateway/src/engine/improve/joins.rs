//! Puts joins in order: first those that one server can do, then always the one that gives the fewest rows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fedgate_api::{Comparison, Result};

use super::extract;
use super::filters::{conjuncts, implied, withheld};
use crate::compute::checkpoint;
use crate::engine::ops::Derivation;
use crate::engine::plan::{ColumnId, Columns, Join, JoinKind, Node, Planner, Step, Term};

/// A server does a join first unless that gives this many times the rows of its inputs.
const BLOW_UP: f64 = 2.0;

/// Joins that may be done in any order.
#[derive(Default)]
struct Region {
    units: Vec<Node>,
    conditions: Vec<Term>,
    /// The joins that are not inner ones. Each can go on any unit that has the columns which it needs.
    attachments: Vec<(JoinKind, Node, Vec<Term>)>,
}

#[derive(Clone, Copy)]
enum Choice {
    Join(usize, usize),
    Attach(usize, usize),
}

impl Planner<'_> {
    pub(super) fn order_joins(&self, node: Node, conditions: Vec<Term>) -> Result<Node> {
        let mut region = Region { conditions, ..Region::default() };
        region.gather(node);
        let columns = region.units.iter().chain(region.attachments.iter().map(|attached| &attached.1));
        let mut columns: Columns = columns.flat_map(|unit| &unit.columns).copied().collect();
        columns.extend(region.attachments.iter().filter_map(|attached| match attached.0 {
            JoinKind::Mark(id) => Some(id),
            _ => None,
        }));
        let volatile = extract(&mut region.conditions, Term::is_volatile);
        let mut staying = withheld(&mut region.conditions, &columns);
        region.add_equalities();
        for unit in &mut region.units {
            let mut own = extract(&mut region.conditions, |condition| condition.reads_only(&unit.columns));
            own.extend(region.conditions.iter().filter_map(|condition| implied(condition, &unit.columns)));
            *unit = self.place_filters(unit.take(), own)?;
        }
        for (_, right, on) in &mut region.attachments {
            let own = extract(on, |condition| condition.reads_only(&right.columns) && !condition.is_volatile());
            *right = self.place_filters(right.take(), own)?;
        }

        while region.units.len() > 1 || !region.attachments.is_empty() {
            checkpoint()?;
            let choice = self.choose(&region).unwrap_or_else(|| {
                // Only a product is left, which must not be made of more rows than need be.
                for unit in &mut region.units {
                    let is_own = |condition: &Term| {
                        condition.columns().all(|id| unit.columns.contains(&id) || !columns.contains(&id))
                    };
                    let own = extract(&mut staying, is_own);
                    *unit = self.filter(unit.take(), own);
                }
                region.conditions.append(&mut staying);
                region.units.sort_by(|a, b| a.size.rows.total_cmp(&b.size.rows));
                if region.units.len() > 1 { Choice::Join(0, 1) } else { Choice::Attach(0, 0) }
            });
            let ready = |conditions: &mut Vec<Term>, sides: &[&Node]| {
                let has = |id| !columns.contains(&id) || sides.iter().any(|side| side.columns.contains(&id));
                extract(conditions, |condition| condition.columns().all(has))
            };
            match choice {
                Choice::Join(first, second) => {
                    let (right, left) = (region.units.remove(second), region.units[first].take());
                    let on = ready(&mut region.conditions, &[&left, &right]);
                    region.units[first] = self.node(Step::join(JoinKind::Inner, on), [left, right]);
                }
                Choice::Attach(unit, attachment) => {
                    let (kind, right, on) = region.attachments.remove(attachment);
                    let joined = self.node(Step::join(kind, on), [region.units[unit].take(), right]);
                    let conditions = ready(&mut region.conditions, &[&joined]);
                    region.units[unit] = self.filter(joined, conditions);
                }
            }
        }
        Ok(self.filter(region.units.remove(0), [region.conditions, staying, volatile].concat()))
    }

    /// `None` if no two units have a condition between them, and no attachment fits.
    fn choose(&self, region: &Region) -> Option<Choice> {
        let (units, owners) = (&region.units, region.owners());
        let unattached = |id: ColumnId, but: usize| {
            let mut others = region.attachments.iter().enumerate().filter(|(index, _)| *index != but);
            others.any(|(_, (kind, right, _))| right.columns.contains(&id) || *kind == JoinKind::Mark(id))
        };
        let units_of = |terms: &[Term], but: usize| {
            let mut found = BTreeSet::new();
            for id in terms.iter().flat_map(Term::columns) {
                match owners.get(&id) {
                    Some(unit) => drop(found.insert(*unit)),
                    None if unattached(id, but) => return None,
                    None => {}
                }
            }
            Some(Vec::from_iter(found))
        };
        let mut links = BTreeMap::<_, Vec<_>>::new();
        for condition in &region.conditions {
            if let Some([first, second]) = units_of(std::slice::from_ref(condition), usize::MAX).as_deref() {
                links.entry((*first, *second)).or_default().push(condition);
            }
        }
        let cost = |kind, left: &Node, right: &Node, on: &[&Term]| {
            let rows = self.joined_rows(kind, left, right, on.iter().copied());
            let together = left.servers.len() == 1 && left.servers == right.servers;
            (!together || rows > BLOW_UP * (left.size.rows + right.size.rows), rows)
        };
        let joins = links
            .into_iter()
            .map(|((a, b), on)| (cost(JoinKind::Inner, &units[a], &units[b], &on), Choice::Join(a, b)));
        let attachments = region.attachments.iter().enumerate().filter_map(|(index, (kind, right, on))| {
            let unit = match units_of(on, index)?[..] {
                [] => 0,
                [only] => only,
                _ => return None,
            };
            Some((cost(*kind, &units[unit], right, &on.iter().collect::<Vec<_>>()), Choice::Attach(unit, index)))
        });
        joins.chain(attachments).min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|best| best.1)
    }
}

impl Region {
    /// The conditions above the node have been gathered already.
    fn gather(&mut self, mut node: Node) {
        match &mut node.step {
            Step::Filter(own) if !own.iter().any(Term::is_volatile) => {
                self.conditions.splice(0..0, own.drain(..).flat_map(conjuncts));
                self.gather(node.inputs.remove(0));
            }
            Step::Join(Join { kind, on, .. }) if *kind != JoinKind::Full => {
                let on: Vec<_> = on.drain(..).flat_map(conjuncts).collect();
                let (right, left) = (node.inputs.remove(1), node.inputs.remove(0));
                let needs_match = || self.conditions.iter().any(|condition| condition.fails_without(&right.columns));
                if *kind == JoinKind::Inner || (*kind == JoinKind::Left && needs_match()) {
                    self.conditions.splice(0..0, on);
                    self.gather(left);
                    self.gather(right);
                } else {
                    self.gather(left);
                    self.attachments.push((*kind, right, on));
                }
            }
            _ => self.units.push(node),
        }
    }

    fn owners(&self) -> HashMap<ColumnId, usize> {
        self.units
            .iter()
            .enumerate()
            .flat_map(|(index, unit)| unit.columns.iter().map(move |id| (*id, index)))
            .collect()
    }

    /// From `a = b` and `b = c` follows `a = c`. That lets two tables of one server meet there though the query links
    /// them through another's, and carries a constant to every table.
    fn add_equalities(&mut self) {
        let owners = self.owners();
        let (mut classes, mut linked) = (Vec::<Vec<&Term>>::new(), BTreeSet::new());
        let is_own = |term: &Term| term.column().is_some_and(|id| owners.contains_key(&id));
        for [a, b] in self.conditions.iter().filter_map(Term::equality) {
            // Two columns with collations of their own could not be compared with each other.
            let agree = a.collation == b.collation
                || ![a, b].iter().any(|side| matches!(side.collation, Derivation::Column(_)));
            if is_own(a) && is_own(b) && (a.ty.is_integer() && b.ty.is_integer() || a.ty == b.ty && agree) {
                linked.extend([(a.column(), b.column()), (b.column(), a.column())]);
                let mut merged = extract(&mut classes, |class| class.contains(&a) || class.contains(&b)).concat();
                merged.extend([a, b]);
                merged.sort_by_key(|term| term.column());
                merged.dedup();
                classes.push(merged);
            }
        }
        let mut added = Vec::new();
        for class in &classes {
            let mut latest = HashMap::new();
            for member in class {
                let unit = member.column().map(|id| owners[&id]).unwrap_or_default();
                if let Some((other_unit, other)) = latest.insert(&self.units[unit].servers, (unit, *member))
                    && other_unit != unit
                    && !linked.contains(&(other.column(), member.column()))
                {
                    added.push(Term::test(Comparison::Equal, [other.clone(), (*member).clone()]));
                }
            }
            let pairs = self.conditions.iter().filter_map(Term::equality).flat_map(|[a, b]| [[a, b], [b, a]]);
            let mut pinned =
                pairs.filter(|[a, b]| class.contains(a) && b.operands().is_empty() && b.column().is_none());
            if let Some([column, constant]) = pinned.next() {
                let others =
                    class.iter().filter(|other| **other != column && (other.ty == column.ty || !constant.is_open()));
                added.extend(others.map(|other| Term::test(Comparison::Equal, [(*other).clone(), constant.clone()])));
            }
        }
        added.retain(|equality| !self.conditions.contains(equality));
        self.conditions.extend(added);
    }
}
