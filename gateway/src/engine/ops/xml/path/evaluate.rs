//! Evaluates a path's operators and steps.

use std::borrow::Cow;

use fedgate_api::types::within_limit;
use fedgate_api::{Comparison, Result, SqlState};

use super::{Expr, Item, Language, Operator, Step, Test};
use crate::compute::checkpoint;
use crate::engine::ops::compare::holds;
use crate::engine::ops::xml::tree::{Axis, Id, Kind, MAX_NODES, Tree, within_count};

pub struct Evaluation<'a> {
    pub tree: &'a mut Tree,
    pub variables: &'a [Option<Item>],
}

pub struct Focus {
    pub item: Option<Item>,
    /// The item's position, and the last.
    pub place: Option<(usize, usize)>,
}

impl Evaluation<'_> {
    pub fn of(&mut self, expr: &Expr, focus: &Focus) -> Result<Vec<Item>> {
        checkpoint()?;
        Ok(match expr {
            Expr::Constant(item) => vec![item.clone()],
            Expr::Variable(place) => Vec::from_iter(self.variables[*place].clone()),
            Expr::Context => vec![self.context(focus)?],
            Expr::Root => vec![Item::Node(self.tree.root(self.nodes(&[self.context(focus)?])?[0]))],
            Expr::Chain(first, rest) => {
                let first = self.of(first, focus)?;
                rest.iter().try_fold(first, |left, (operator, right)| self.operate(left, *operator, right, focus))?
            }
            Expr::Sequence(parts) => self.gathered(parts.iter(), |own, part| own.of(part, focus))?,
            Expr::Call(name, arguments) => self.call(name, arguments, focus)?,
            Expr::Steps(start, steps) => {
                let start = self.of(start, focus)?;
                steps.iter().try_fold(start, |items, step| self.step(items, step))?
            }
            Expr::Element(element) => vec![self.construct(element, focus)?],
            Expr::Fault(error) => return Err(error.clone()),
        })
    }

    pub fn is_query(&self) -> bool {
        self.tree.language == Language::XQuery
    }

    pub fn context(&self, focus: &Focus) -> Result<Item> {
        focus.item.clone().ok_or_else(|| {
            Language::XQuery
                .error(SqlState::UNDEFINED_OBJECT, "a path has no context item to start from")
                .with_hint("Start it with a variable, or pass a value without AS.")
        })
    }

    pub fn nodes(&self, items: &[Item]) -> Result<Vec<Id>> {
        let nodes: Option<_> = items.iter().map(Item::node).collect();
        nodes.ok_or_else(|| self.tree.language.mismatch("a plain value is where nodes are needed"))
    }

    /// XPath takes the first of several, where XQuery has an error.
    pub fn one<'i>(&self, items: &'i [Item]) -> Result<Option<&'i Item>> {
        if self.is_query() && items.len() > 1 {
            let cause = format!("{} items are where one is needed", items.len());
            return Err(Language::XQuery.error(SqlState::CARDINALITY_VIOLATION, cause));
        }
        Ok(items.first())
    }

    /// XPath has NaN for text that is no number, and XQuery an error.
    pub fn number(&self, item: &Item) -> Result<f64> {
        checkpoint()?;
        item.number(self.tree).or((!self.is_query()).then_some(f64::NAN)).ok_or_else(|| {
            let cause = format!("\"{:.40}\" is not a number", item.text(self.tree));
            Language::XQuery.error(SqlState::INVALID_TEXT, cause)
        })
    }

    pub fn truth(&self, items: &[Item]) -> bool {
        match items.first() {
            None => false,
            Some(Item::Node(_)) => true,
            Some(Item::Text(text)) => !text.is_empty(),
            Some(other) => other.number(self.tree).is_some_and(|number| number != 0.0 && !number.is_nan()),
        }
    }

    /// Nested elements repeat their text, so it can be far longer than their document.
    pub fn texts<'i>(&'i self, items: &'i [Item]) -> Result<Vec<Cow<'i, str>>> {
        let mut bytes = 0;
        let text = |item: &'i Item| {
            let text = item.text(self.tree);
            bytes += text.len();
            checkpoint().and_then(|()| within_limit(bytes)).map(|()| text)
        };
        items.iter().map(text).collect()
    }

    pub fn joined(&self, items: &[Item], separator: &str) -> Result<String> {
        within_limit(items.len() * separator.len()).and_then(|()| Ok(self.texts(items)?.join(separator)))
    }

    /// The sequences that `make` gives, as one.
    pub fn gathered<T>(
        &mut self,
        inputs: impl Iterator<Item = T>,
        mut make: impl FnMut(&mut Self, T) -> Result<Vec<Item>>,
    ) -> Result<Vec<Item>> {
        let (mut all, mut bytes) = (Vec::new(), 0);
        for input in inputs {
            let items = make(self, input)?;
            bytes += items.iter().map(|item| if let Item::Text(text) = item { text.len() } else { 0 }).sum::<usize>();
            all.extend(items);
            within_count(all.len()).and_then(|()| within_limit(bytes))?;
        }
        Ok(all)
    }

    fn operate(&mut self, left: Vec<Item>, operator: Operator, right: &Expr, focus: &Focus) -> Result<Vec<Item>> {
        let right = match operator {
            Operator::Or if self.truth(&left) => return Ok(vec![Item::Truth(true)]),
            Operator::And if !self.truth(&left) => return Ok(vec![Item::Truth(false)]),
            _ => self.of(right, focus)?,
        };
        Ok(match operator {
            Operator::Or | Operator::And => vec![Item::Truth(self.truth(&right))],
            Operator::Compare(comparison) => vec![Item::Truth(self.compare(&left, comparison, &right)?)],
            Operator::Union => in_order([self.nodes(&left)?, self.nodes(&right)?].concat()),
            Operator::Calculate(calculate) => match self.one(&left)?.zip(self.one(&right)?) {
                Some((left, right)) => vec![Item::Number(calculate(self.number(left)?, self.number(right)?))],
                None => Vec::from_iter((!self.is_query()).then_some(Item::Number(f64::NAN))),
            },
        })
    }

    /// Whether it holds for any pair. XPath orders strings as the numbers that they spell.
    fn compare(&self, left: &[Item], comparison: Comparison, right: &[Item]) -> Result<bool> {
        let is_truth = |items: &[Item]| matches!(items, [Item::Truth(_)]);
        let is_plain = |items: &[Item]| items.first().is_some_and(|item| item.node().is_none());
        let ordered = comparison.needs_order();
        let has_number = is_truth(left) || is_truth(right) || left.iter().chain(right).any(Item::is_number);
        if !has_number && (self.is_query() || !ordered) {
            return any_pair(&self.texts(left)?, comparison, &self.texts(right)?);
        }
        let numbers = |own: &[Item], other: &[Item]| -> Result<Vec<f64>> {
            match is_truth(other) {
                true if self.is_query() && !is_plain(own) => {
                    Ok(self.texts(own)?.iter().map(|text| matches!(text.trim(), "true" | "1").into()).collect())
                }
                true if !ordered || !is_plain(own) => Ok(vec![self.truth(own).into()]),
                _ => own.iter().map(|item| self.number(item)).collect(),
            }
        };
        any_pair(&numbers(left, right)?, comparison, &numbers(right, left)?)
    }

    fn step(&mut self, items: Vec<Item>, step: &Step) -> Result<Vec<Item>> {
        match step {
            Step::Along(axis, test, predicates) => self.along(self.nodes(&items)?, *axis, test, predicates),
            Step::Filter(_)
                if !self.is_query()
                    && let Err(error) = self.nodes(&items) =>
            {
                Err(error)
            }
            Step::Filter(predicate) => self.filtered(items, predicate),
            Step::Each(expr) => {
                let last = self.nodes(&items)?.len();
                let all = self.gathered(items.into_iter().zip(1..), |own, (item, position)| {
                    own.of(expr, &Focus { item: Some(item), place: Some((position, last)) })
                })?;
                Ok(self.nodes(&all).map_or(all, in_order))
            }
            Step::Fault(error) => Err(error.clone()),
        }
    }

    fn along(&mut self, from: Vec<Id>, axis: Axis, test: &Test, predicates: &[Expr]) -> Result<Vec<Item>> {
        // `following::a[1]` needs only the nearest.
        let needed = match predicates.first() {
            Some(Expr::Constant(Item::Number(position))) => *position as usize,
            _ => usize::MAX,
        };
        let mut found = Vec::new();
        for id in from {
            checkpoint()?;
            let tree = &*self.tree;
            let passing =
                tree.along(id, axis).filter(|id| test.passes(tree, *id)).take(needed).map(Item::Node).collect();
            let passing = predicates.iter().try_fold(passing, |items, predicate| self.filtered(items, predicate))?;
            found.extend(passing.iter().filter_map(Item::node));
            if found.len() > 2 * MAX_NODES {
                found.sort_unstable();
                found.dedup();
            }
        }
        Ok(in_order(found))
    }

    fn filtered(&mut self, items: Vec<Item>, predicate: &Expr) -> Result<Vec<Item>> {
        let (last, mut kept) = (items.len(), Vec::new());
        for (item, position) in items.into_iter().zip(1..) {
            let focus = Focus { item: Some(item), place: Some((position, last)) };
            let passes = match &self.of(predicate, &focus)?[..] {
                [only] if only.is_number() => self.number(only)? == position as f64,
                other => self.truth(other),
            };
            kept.extend(focus.item.filter(|_| passes));
        }
        Ok(kept)
    }
}

impl Test {
    fn passes(&self, tree: &Tree, id: Id) -> bool {
        let kind = if tree.kind(id) == Kind::Cdata { Kind::Text } else { tree.kind(id) };
        self.kind.is_none_or(|wanted| wanted == kind)
            && self.name.as_ref().is_none_or(|name| name == tree.local_name(id))
            && self.uri.as_deref().is_none_or(|uri| uri == tree.uri(id))
    }
}

fn in_order(mut nodes: Vec<Id>) -> Vec<Item> {
    nodes.sort_unstable();
    nodes.dedup();
    nodes.into_iter().map(Item::Node).collect()
}

fn any_pair<T: PartialOrd>(left: &[T], comparison: Comparison, right: &[T]) -> Result<bool> {
    for a in left {
        checkpoint()?;
        let unordered = comparison == Comparison::NotEqual;
        if right.iter().any(|b| a.partial_cmp(b).map_or(unordered, |ordering| holds(comparison, ordering))) {
            return Ok(true);
        }
    }
    Ok(false)
}
