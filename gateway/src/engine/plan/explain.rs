//! A plan as EXPLAIN shows it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Collation, Operation, Result};

use super::{ApplyKind, Call, ColumnInfo, Form, JoinKind, Node, Planner, SortKey, Step, Summaries, Term};
use crate::context::Context;
use crate::sources;

/// A longer list is cut short.
const LISTED: usize = 20;

/// What one remote statement did, over all its runs.
#[derive(Clone, Default)]
pub struct Work {
    pub runs: u64,
    pub keys: u64,
    pub rows: u64,
    pub bytes: u64,
    /// From each start to the last row, including any wait for the reader.
    pub time: Duration,
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { runs, keys, rows, bytes, time } = self;
        if *runs == 0 {
            return f.write_str("Remote work: never run");
        }
        write!(f, "Remote work: rows={rows} bytes={bytes} time={:.3} ms statements={runs}", time.as_secs_f64() * 1e3)?;
        if *keys > 0 { write!(f, " keys={keys}") } else { Ok(()) }
    }
}

/// What it takes to show a plan, before or after it has run.
#[derive(Clone)]
pub struct Explanation(Arc<(Node, Vec<ColumnInfo>)>);

impl Explanation {
    pub fn new(root: Node, planner: Planner) -> Self {
        Self(Arc::new((root, planner.columns)))
    }

    pub(in crate::engine) fn root(&self) -> &Node {
        &self.0.0
    }

    /// With `analyzed`, each remote statement is followed by its work.
    pub fn lines(&self, analyzed: bool, context: &Context) -> Result<Vec<String>> {
        let planner =
            Planner { context, columns: self.0.1.clone(), collation: Collation::Bytes, summaries: Summaries::NoneYet };
        let (mut lines, mut pending) = (Vec::new(), vec![(&self.0.0, 0)]);
        while let Some((node, depth)) = pending.pop() {
            let mut own = vec![planner.title(node)];
            own.extend(node.reason.iter().map(|reason| format!("  Stays local: {reason}")));
            if let Step::Remote(remote) = &node.step {
                let (mut query, mut wanted) = (remote.query.clone(), remote.wanted.iter());
                query
                    .keys
                    .retain(|_| wanted.next().is_some_and(|wanted| !wanted.spare || wanted.keys.lock().is_some()));
                let sql =
                    sources::wrapper(&remote.server.wrapper)?.dialect(&remote.server.options).statement(&query)?;
                own.push(format!("  Remote SQL: {sql}"));
                own.extend(analyzed.then(|| format!("  {}", remote.work.lock())));
            }
            lines.extend(own.into_iter().map(|line| "  ".repeat(depth) + &line));
            pending.extend(node.inputs.iter().rev().map(|input| (input, depth + 1)));
        }
        Ok(lines)
    }
}

impl Planner<'_> {
    fn title(&self, node: &Node) -> String {
        let terms = |terms: &[Term], separator| listed(terms.iter().map(|term| self.shown(term)), separator);
        let calls = |calls: &[(_, Call)]| listed(calls.iter().map(|(_, call)| self.shown_call(call)), ", ");
        let sent = |count| if count == 0 { "" } else { ", sending its keys" };
        match &node.step {
            Step::Scan(nickname, _) => format!("Scan of {}", nickname.name),
            Step::Remote(remote) if remote.readers > 1 => {
                let (server, rows, readers) = (&remote.server.name, node.size.rows, remote.readers);
                format!("Remote query on server {server} (about {rows:.0} rows, on up to {readers} connections)")
            }
            Step::Remote(remote) if node.size.known => {
                format!("Remote query on server {} (about {:.0} rows)", remote.server.name, node.size.rows)
            }
            Step::Remote(remote) => format!("Remote query on server {}", remote.server.name),
            Step::System(view, ..) => format!("System table {}.{}", view.schema, view.name),
            Step::Values(_, rows) => format!("Values ({} rows)", rows.len()),
            Step::Filter(conditions) => format!("Filter: {}", terms(conditions, " AND ")),
            Step::Compute(definitions) => {
                format!("Compute: {}", listed(definitions.iter().map(|(_, term)| self.shown(term)), ", "))
            }
            Step::Join(join) => {
                let kind =
                    if let JoinKind::Mark(_) = join.kind { "Mark".to_owned() } else { format!("{:?}", join.kind) };
                let on = if join.on.is_empty() { "true".to_owned() } else { terms(&join.on, " AND ") };
                let held = ["first", "second"][join.held];
                format!("{kind} join, holding the {held} input{}: {on}", sent(join.shipments[join.held].len()))
            }
            Step::Apply(apply) => {
                let kind = match apply.kind {
                    ApplyKind::Exists(_) => "EXISTS",
                    ApplyKind::Scalar(..) => "Scalar",
                    ApplyKind::Lateral { .. } => "Lateral",
                };
                let runs = if node.inputs[1].outer.is_empty() { "once" } else { "for each row of the first input" };
                format!("{kind} subquery, run {runs}{}", sent(apply.shipments.len()))
            }
            Step::Aggregate(groups, own) if groups.is_empty() => format!("Aggregate: {}", calls(own)),
            Step::Aggregate(groups, own) => {
                let groups = listed(groups.iter().map(|(_, term)| self.shown(term)), ", ");
                format!("Group by {groups}{}{}", if own.is_empty() { "" } else { ": " }, calls(own))
            }
            Step::Window(own) => format!("Window: {}", calls(own)),
            Step::Expand(calls, _) => {
                format!(
                    "Rows of {}",
                    listed(calls.iter().map(|call| format!("{}({})", call.name, terms(&call.operands, ", "))), ", ")
                )
            }
            Step::Sort(keys) => format!("Sort: {}", self.shown_keys(keys)),
            Step::Limit { offset: 0, count: Some(count) } => format!("Limit {count}"),
            Step::Limit { offset, count: Some(count) } => format!("Limit {count} offset {offset}"),
            Step::Limit { offset, count: None } => format!("Offset {offset}"),
            Step::Union(_) => "Union".to_owned(),
            Step::Recursive { .. } => "Recursive union".to_owned(),
            Step::Working(..) => "Rows of the previous round".to_owned(),
            Step::Kept { lookup, .. } if lookup.is_empty() => "Keep in memory".to_owned(),
            Step::Kept { lookup, .. } => {
                format!(
                    "Keep in memory, and look up: {}",
                    listed(lookup.iter().map(|pair| terms(pair, " = ")), " AND ")
                )
            }
        }
    }

    fn shown_keys(&self, keys: &[SortKey]) -> String {
        listed(keys.iter().map(|key| self.shown(&key.term) + if key.descending { " DESC" } else { "" }), ", ")
    }

    fn shown_call(&self, call: &Call) -> String {
        if call.operands.is_empty() && call.name == "count" {
            return "count(*)".to_owned();
        }
        format!("{}({})", call.name, listed(call.operands.iter().map(|operand| self.shown(operand)), ", "))
    }

    /// Close to SQL, for people to read.
    pub fn shown(&self, term: &Term) -> String {
        let part = |operand: &Term| match operand.operation() {
            None | Some(Operation::Function(_) | Operation::Cast(_) | Operation::CastTo(_)) => self.shown(operand),
            _ => format!("({})", self.shown(operand)),
        };
        let all = |separator| listed(term.operands().iter().map(part), separator);
        match &term.form {
            Form::Column(_) if let Some((nickname, column)) = self.stored(term) => {
                format!("{}.{}", nickname.name, column.name)
            }
            Form::Column(id) => self.columns[*id].name.clone(),
            Form::Literal(Some(text)) => format!("'{text}'"),
            Form::Operation { operation, operands, .. } => match operation {
                Operation::Function(name) => format!("{name}({})", all(", ")),
                Operation::Operator(symbol) if operands.len() == 1 => format!("{symbol}{}", all("")),
                Operation::Operator(symbol) | Operation::Quantified(symbol) => {
                    listed(operands.iter().map(part), &format!(" {symbol} "))
                }
                Operation::Cast(ty) => format!("{}::{ty}", all("")),
                Operation::CastTo(name) => format!("{}::{name}", all("")),
                Operation::Collate(name) => format!("{} COLLATE \"{name}\"", all("")),
                Operation::And => all(" AND "),
                Operation::Or => all(" OR "),
                Operation::Not => format!("NOT {}", all("")),
                Operation::IsNull => format!("{} IS NULL", all("")),
                Operation::IsNotNull => format!("{} IS NOT NULL", all("")),
                Operation::Is(truth) => format!("{} IS {truth}", all("")),
                Operation::IsNotDistinct => all(" IS NOT DISTINCT FROM "),
                other => format!("{}({})", format!("{other:?}").to_ascii_uppercase(), all(", ")),
            },
            _ => {
                let value = term.value().filter(|value| *value != fedgate_api::types::Value::Null);
                let text = value.and_then(|value| term.ty.to_text(&value, &self.context.settings.zone).ok());
                text.unwrap_or_else(|| "NULL".to_owned())
            }
        }
    }
}

fn listed(mut items: impl Iterator<Item = String>, separator: &str) -> String {
    let mut shown: Vec<_> = items.by_ref().take(LISTED).collect();
    shown.extend(items.next().map(|_| "...".to_owned()));
    shown.join(separator)
}
