//! Guesses how many rows each step gives, from the nicknames' statistics.

use std::collections::BTreeMap;

use fedgate_api::types::Value;
use fedgate_api::{Comparison, Operation};

use super::{Apply, ApplyKind, ColumnId, Form, Join, JoinKind, Node, Planner, SetCall, Step, Term};

/// Of a table that has no estimate, such as a view.
const UNKNOWN_ROWS: f64 = 100_000.0;
/// The share of rows that an equality keeps without statistics, and that any other test keeps.
const EQUAL: f64 = 0.05;
const OTHER: f64 = 0.3;
/// A range keeps at least this share, since the table may have grown into it.
const NARROWEST: f64 = 0.001;
/// How many rows a set-returning function or a recursion makes of one.
const GROWTH: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Size {
    pub rows: f64,
    /// Whether it rests on estimates of all its tables.
    pub known: bool,
    /// The rows of all the tables below it, as a measure of how long it takes.
    pub read: f64,
}

impl Planner<'_> {
    pub(super) fn size(&self, step: &Step, inputs: &[Node]) -> Size {
        let (input, known) =
            (inputs.first().map_or(1.0, |input| input.size.rows), inputs.iter().all(|input| input.size.known));
        let read = inputs.iter().map(|input| input.size.read).sum();
        let exactly = |rows: f64| Size { rows: rows.max(1.0), known: true, read };
        let rows = match step {
            Step::Scan(nickname, _) => {
                let rows = nickname.table.rows.map_or(UNKNOWN_ROWS, |rows| rows.max(1) as f64);
                return Size { rows, known: nickname.table.rows.is_some(), read: rows };
            }
            Step::System(_, contents, _) => contents.rows as f64,
            Step::Values(_, rows) => rows.len() as f64,
            Step::Filter(conditions) => input * self.share_of_all(conditions),
            Step::Join(Join { kind, on, .. }) => self.joined_rows(*kind, &inputs[0], &inputs[1], on.iter()),
            Step::Apply(Apply { kind: ApplyKind::Lateral { .. }, .. }) => input * inputs[1].size.rows,
            Step::Aggregate(groups, _) if groups.is_empty() => return exactly(1.0),
            Step::Aggregate(groups, _) => self.combinations(groups.iter().map(|(_, term)| term), input).min(input),
            Step::Limit { count: Some(count), .. } if (*count as f64) < input => return exactly(*count as f64),
            Step::Union(_) => inputs.iter().map(|input| input.size.rows).sum(),
            Step::Expand(calls, _) => input * series_length(&calls[0]).unwrap_or(GROWTH),
            Step::Recursive { .. } => input * GROWTH,
            _ => input,
        };
        Size { rows: rows.clamp(1.0, 1e30), known, read }
    }

    /// The side with more different keys is taken to have all those of the other.
    pub fn joined_rows<'t>(
        &self,
        kind: JoinKind,
        left: &Node,
        right: &Node,
        on: impl Iterator<Item = &'t Term>,
    ) -> f64 {
        let (mut keys, mut share) = ([Vec::new(), Vec::new()], 1.0);
        for condition in on {
            match sides(condition, left, right) {
                Some(pair) => {
                    keys.iter_mut().zip(pair).filter(|(keys, key)| !keys.contains(key)).for_each(|(k, t)| k.push(t))
                }
                None => share *= OTHER,
            }
        }
        let (rows, other_rows) = (left.size.rows, right.size.rows);
        let [own, other] =
            [(0, rows), (1, other_rows)].map(|(side, rows)| self.combinations(keys[side].iter().copied(), rows));
        let matches = rows * other_rows * share / own.max(other);
        match kind {
            JoinKind::Inner => matches,
            JoinKind::Left => matches.max(rows),
            JoinKind::Full => matches.max(rows).max(other_rows),
            JoinKind::Semi => matches.min(rows * (1.0 - OTHER)),
            JoinKind::Anti => rows * (1.0 - OTHER),
            JoinKind::Mark(_) => rows,
        }
    }

    /// How many different lists of values the terms have before any filter. What is not known counts as unique.
    pub fn combinations<'t>(&self, terms: impl Iterator<Item = &'t Term>, rows: f64) -> f64 {
        let (mut product, mut most) = (1.0, 1.0_f64);
        for term in terms {
            let table_rows = self.stored(term).and_then(|(nickname, _)| nickname.table.rows).map_or(rows, |n| n as f64);
            product *= self.distinct(term).unwrap_or(table_rows).max(1.0);
            most = most.max(table_rows);
        }
        product.min(most)
    }

    fn distinct(&self, term: &Term) -> Option<f64> {
        let (nickname, column) = self.stored(term)?;
        let table = &nickname.table;
        let is_key = matches!(table.primary_key[..], [only] if table.columns[only].name == column.name);
        if is_key {
            Some(table.rows.map_or(UNKNOWN_ROWS, |rows| rows as f64))
        } else {
            column.distinct.map(|n| n as f64)
        }
    }

    /// Bounds on one column are taken together, and all else as independent.
    fn share_of_all(&self, conditions: &[Term]) -> f64 {
        let (mut ranges, mut share) = (BTreeMap::new(), 1.0);
        for condition in conditions {
            match self.range(condition) {
                Some((id, low, high)) => {
                    let range = ranges.entry(id).or_insert((low, high));
                    *range = (low.max(range.0), high.min(range.1));
                }
                None => share *= self.share(condition),
            }
        }
        ranges.values().fold(share, |share, (low, high)| share * (high - low).max(NARROWEST))
    }

    /// For a bound on a column with quantiles: where the rows that pass start and end, as shares of all in their order.
    fn range(&self, condition: &Term) -> Option<(ColumnId, f64, f64)> {
        let comparison = condition.operation()?.comparison().filter(|comparison| comparison.needs_order())?;
        let (column, comparison, bound) = match condition.operands() {
            [column, bound] if column.column().is_some() => (column, comparison, bound),
            [bound, column] => (column, comparison.mirrored(), bound),
            _ => return None,
        };
        let quantiles = Some(&self.stored(column)?.1.quantiles).filter(|quantiles| quantiles.len() > 1)?;
        let bound = match &bound.form {
            Form::Literal(Some(text)) => column.ty.magnitude(&column.ty.parse(text, &self.context.settings.zone).ok()?),
            _ => bound.ty.magnitude(&bound.value()?),
        }? as f32;
        let takes_equals = matches!(comparison, Comparison::LessOrEqual | Comparison::Greater);
        let below = match quantiles.partition_point(|quantile| *quantile < bound || takes_equals && *quantile == bound)
        {
            0 => 0.0,
            all if all == quantiles.len() => 1.0,
            next => {
                let [from, to, bound] = [quantiles[next - 1], quantiles[next], bound].map(f64::from);
                ((next - 1) as f64 + (bound - from) / (to - from)) / (quantiles.len() - 1) as f64
            }
        };
        let is_upper = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
        column.column().map(|id| if is_upper { (id, 0.0, below) } else { (id, below, 1.0) })
    }

    fn share(&self, condition: &Term) -> f64 {
        let operands = condition.operands();
        let one_value =
            || operands.iter().find_map(|operand| self.distinct(operand)).map_or(EQUAL, |n| 1.0 / n.max(1.0));
        let shares = || operands.iter().map(|part| self.share(part));
        match condition.operation() {
            Some(Operation::And) => self.share_of_all(operands),
            Some(Operation::Or) => shares().sum::<f64>().min(1.0),
            Some(Operation::Not) => (1.0 - shares().sum::<f64>()).max(EQUAL),
            Some(Operation::In) => (one_value() * (operands.len() - 1) as f64).min(1.0),
            Some(Operation::IsNull) => EQUAL,
            Some(Operation::IsNotNull) => 1.0 - EQUAL,
            Some(Operation::Operator(symbol)) if symbol.starts_with('~') => EQUAL,
            operation => match operation.and_then(Operation::comparison) {
                Some(Comparison::Equal) => one_value(),
                Some(Comparison::NotEqual) => 1.0 - EQUAL,
                _ => self.range(condition).map_or(OTHER, |(_, low, high)| (high - low).max(NARROWEST)),
            },
        }
    }
}

/// For an equality between a term of each node, those terms in the nodes' order.
pub fn sides<'t>(condition: &'t Term, left: &Node, right: &Node) -> Option<[&'t Term; 2]> {
    let [a, b] = condition.equality()?;
    let of = |term: &Term, own: &Node, other: &Node| term.reads_any(&own.columns) && !term.reads_any(&other.columns);
    [[a, b], [b, a]].into_iter().find(|[a, b]| of(a, left, right) && of(b, right, left) && !condition.is_volatile())
}

fn series_length(call: &SetCall) -> Option<f64> {
    let number = |term: &Term| match term.value()? {
        Value::Int(number) if term.ty.is_integer() => Some(number as f64),
        _ => None,
    };
    let ("generate_series", [start, end, step @ ..]) = (&*call.name, &call.operands[..]) else { return None };
    let step = step.first().map_or(Some(1.0), number).filter(|step| *step != 0.0)?;
    Some((number(end)? - number(start)?) / step + 1.0)
}
