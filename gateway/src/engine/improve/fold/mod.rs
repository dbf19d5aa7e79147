//! Folds a subtree into one remote SELECT. A step joins the SELECT so far if SQL evaluates its clause later than all
//! that are filled; otherwise that SELECT becomes a subquery.

mod terms;

use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{self as remote, Alias, Operation, RemoteQuery, Select, Source, TableName};

pub use terms::{may_go_remote, remote_form};

use crate::engine::plan::{Apply, ApplyKind, ColumnId, Join, JoinKind, Node, Planner, SortKey, Step, Term};
use terms::alias;

/// Of a term that may be written out more than once.
const MOST_PARTS: usize = 200;

/// Why a subtree cannot go to its server.
pub type Refusal = String;
type Scope = HashMap<ColumnId, remote::Term>;

pub struct Folder<'a> {
    planner: &'a Planner<'a>,
    /// Whether text without a collation has the same one at the server as in the statement.
    same_collation: bool,
    aliases: Alias,
    tables: Vec<(TableName, Vec<Arc<remote::Column>>)>,
    /// The columns of the queries around the one being folded, and the first alias that is its own.
    outer: (Scope, Alias),
}

#[derive(Default)]
struct Block {
    select: Select,
    /// The columns so far.
    terms: Scope,
    windowed: bool,
    /// A column is volatile or large, and must not be written out twice.
    sealed: bool,
}

/// The clauses in the order of their evaluation.
#[derive(PartialEq, PartialOrd)]
enum Stage {
    Where,
    Having,
    Window,
    Order,
    Limit,
}

impl Block {
    /// ORDER BY does not count for a step that `keeps_order`.
    fn is_past(&self, stage: Stage, keeps_order: bool) -> bool {
        let reached = match &self.select {
            select if self.sealed || select.limit.is_some() || select.offset > 0 => Stage::Limit,
            select if !select.order.is_empty() && !keeps_order => Stage::Order,
            _ if self.windowed => Stage::Window,
            Select { groups: Some(_), .. } => Stage::Having,
            _ => Stage::Where,
        };
        reached > stage
    }
}

impl<'a> Folder<'a> {
    /// The query gives the node's columns in their order.
    pub fn fold(planner: &'a Planner<'a>, node: &Node) -> Result<RemoteQuery, Refusal> {
        let differs = |node: &Node| matches!(&node.step, Step::Scan(nickname, _) if nickname.table.collation != planner.collation);
        let same_collation = !node.all().any(differs);
        let mut folder = Self { planner, same_collation, aliases: 0, tables: Vec::new(), outer: Default::default() };
        let select = folder.closed(node, node.columns.iter().copied())?;
        Ok(RemoteQuery { select, keys: Vec::new(), tables: folder.tables })
    }

    /// A term over columns of a statement that has been folded.
    pub fn term_over(planner: &'a Planner<'a>, columns: Scope, term: &Term) -> Result<remote::Term, Refusal> {
        Self { planner, same_collation: false, aliases: 0, tables: Vec::new(), outer: Default::default() }
            .term(&columns, term)
    }

    fn closed(&mut self, node: &Node, columns: impl Iterator<Item = ColumnId>) -> Result<Select, Refusal> {
        let block = self.block(node)?;
        let outputs = columns.map(|id| self.column(&block.terms, id)).collect::<Result<_, _>>()?;
        Ok(Select { outputs, ..block.select })
    }

    fn derived(&mut self, branches: Vec<Select>, columns: &[ColumnId], lateral: bool) -> Block {
        self.aliases += 1;
        let (alias, planner) = (self.aliases, self.planner);
        let term = |(position, id): (usize, &ColumnId)| {
            (*id, remote::Term { form: remote::Form::Derived(alias, position), ty: planner.columns[*id].ty })
        };
        let select = Select { from: Some(Source::Derived { alias, lateral, branches }), ..Select::default() };
        Block { select, terms: columns.iter().enumerate().map(term).collect(), ..Block::default() }
    }

    /// The node's block, as a subquery if `must_wrap` says so of it.
    fn input(&mut self, node: &Node, must_wrap: impl FnOnce(&Block) -> bool) -> Result<Block, Refusal> {
        let block = self.block(node)?;
        if !must_wrap(&block) {
            return Ok(block);
        }
        let columns: Vec<_> = node.columns.iter().copied().collect();
        let outputs = columns.iter().map(|id| self.column(&block.terms, *id)).collect::<Result<_, _>>()?;
        Ok(self.derived(vec![Select { outputs, ..block.select }], &columns, false))
    }

    fn block(&mut self, node: &Node) -> Result<Block, Refusal> {
        let first = node.inputs.first();
        Ok(match (&node.step, first) {
            (Step::Scan(nickname, first), _) => {
                self.aliases += 1;
                let used: Vec<_> =
                    node.columns.iter().map(|id| Arc::new(nickname.table.columns[id - first].clone())).collect();
                let term = |column: &Arc<remote::Column>| remote::Term {
                    ty: column.ty,
                    form: remote::Form::Stored(self.aliases, column.clone()),
                };
                let terms = node.columns.iter().copied().zip(used.iter().map(term)).collect();
                self.tables.push((nickname.table.name.clone(), used));
                let from = Some(Source::Table(self.aliases, nickname.table.name.clone()));
                Block { select: Select { from, ..Select::default() }, terms, ..Block::default() }
            }
            _ if node.is_single_row() => Block::default(),
            (Step::Filter(conditions), Some(input)) => {
                let mut block = self.input(input, |block| block.is_past(Stage::Having, true))?;
                let conditions = self.terms(&block.terms, conditions)?;
                let Select { groups, having, filters, .. } = &mut block.select;
                if groups.is_some() { having } else { filters }.extend(conditions);
                block
            }
            (Step::Compute(definitions), Some(input)) => {
                // Above a LIMIT it would be computed for the rows that are left out too.
                let harmless = definitions.iter().all(|(_, term)| term.is_harmless());
                let mut block =
                    self.input(input, |block| block.sealed || !harmless && block.is_past(Stage::Order, true))?;
                for (id, term) in definitions {
                    let written = self.term(&block.terms, term)?;
                    block.sealed |=
                        term.is_volatile() || has_subquery(&written) || written.parts().nth(MOST_PARTS).is_some();
                    block.terms.insert(*id, written);
                }
                block
            }
            (Step::Join(join), _) => self.join(join, &node.inputs[0], &node.inputs[1])?,
            (Step::Apply(apply), _) => self.apply(apply, &node.inputs[0], &node.inputs[1])?,
            (Step::Aggregate(groups, calls), Some(input)) => {
                let mut block = self.input(input, |block| {
                    block.is_past(Stage::Where, false) || block.terms.values().any(has_subquery)
                })?;
                let keys = groups.iter().map(|(id, term)| Ok((*id, self.ordered(&block.terms, term)?)));
                let keys: Vec<_> = keys.collect::<Result<_, Refusal>>()?;
                block.select.groups = Some(keys.iter().map(|(_, key)| key.clone()).collect());
                block.terms = self.calls(&block.terms, calls)?.into_iter().chain(keys).collect();
                block
            }
            (Step::Window(calls), Some(input)) => {
                let mut block = self.input(input, |block| block.is_past(Stage::Having, false))?;
                block.terms.extend(self.calls(&block.terms, calls)?);
                Block { windowed: true, ..block }
            }
            (Step::Sort(keys), Some(input)) => {
                let mut block = self.input(input, |block| block.is_past(Stage::Window, false))?;
                block.select.order = SortKey::try_map_all(keys, |key| self.ordered(&block.terms, key))?;
                block
            }
            (Step::Limit { offset, count }, Some(input)) => {
                let mut block = self.input(input, |block| block.select.limit.is_some() || block.select.offset > 0)?;
                (block.select.offset, block.select.limit) = (*offset, count.or((*offset == 0).then_some(usize::MAX)));
                block
            }
            (Step::Union(outputs), _) => {
                let branch = |(index, input)| {
                    self.closed(input, outputs.iter().map(|(_, sources): &(_, Vec<_>)| sources[index]))
                };
                let branches = node.inputs.iter().enumerate().map(branch).collect::<Result<_, _>>()?;
                self.derived(branches, &node.step.makes().0, false)
            }
            _ => return Err("it reads rows that the gateway makes".to_owned()),
        })
    }

    fn join(&mut self, join: &Join, left: &Node, right: &Node) -> Result<Block, Refusal> {
        let kind = match join.kind {
            JoinKind::Inner => remote::JoinKind::Inner,
            JoinKind::Left => remote::JoinKind::Left,
            JoinKind::Full => remote::JoinKind::Full,
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => {
                let mut block = self.input(left, |block| block.is_past(Stage::Where, true))?;
                let mut inner = self.input(right, |block| block.is_past(Stage::Where, false))?;
                inner.terms.extend(block.terms.clone());
                inner.select.filters.extend(self.terms(&inner.terms, &join.on)?);
                let exists = test(remote::Form::Exists(Box::new(inner.select)));
                match join.kind {
                    JoinKind::Mark(id) => {
                        block.sealed |= nests(right, join.on.iter().flat_map(Term::columns), &block.terms);
                        block.terms.insert(id, exists);
                    }
                    JoinKind::Anti => {
                        block.select.filters.push(test(remote::Form::Operation(Operation::Not, vec![exists])))
                    }
                    _ => block.select.filters.push(exists),
                }
                return Ok(block);
            }
        };
        // Computed after the join, a term of a side without a match might not be NULL.
        let first_own = self.outer.1;
        let must_wrap = |nullable: bool| {
            move |block: &Block| {
                let computes = || block.terms.values().any(|term| alias(term).is_none_or(|alias| alias < first_own));
                let filters = kind == remote::JoinKind::Full && !block.select.filters.is_empty();
                block.is_past(Stage::Where, false) || block.select.from.is_none() || filters || nullable && computes()
            }
        };
        let left = self.input(left, must_wrap(kind == remote::JoinKind::Full))?;
        let right = self.input(right, must_wrap(kind != remote::JoinKind::Inner))?;
        self.joined(kind, left, right, &join.on)
    }

    fn joined(&self, kind: remote::JoinKind, mut left: Block, mut right: Block, on: &[Term]) -> Result<Block, Refusal> {
        left.terms.extend(right.terms);
        let mut on = self.terms(&left.terms, on)?;
        if kind == remote::JoinKind::Inner { &mut left.select.filters } else { &mut on }
            .append(&mut right.select.filters);
        let sides = left.select.from.zip(right.select.from).map(|sides| Box::new(sides.into()));
        left.select.from = sides.map(|sides| Source::Join { kind, sides, on });
        Ok(left)
    }

    fn apply(&mut self, apply: &Apply, left: &Node, right: &Node) -> Result<Block, Refusal> {
        let lateral = matches!(apply.kind, ApplyKind::Lateral { .. });
        let mut block =
            self.input(left, |block| block.is_past(Stage::Where, !lateral) || block.select.from.is_none())?;
        let columns: Vec<_> = match apply.kind {
            ApplyKind::Exists(_) => Vec::new(),
            ApplyKind::Scalar(_, source) => vec![source],
            ApplyKind::Lateral { .. } => right.columns.iter().copied().collect(),
        };
        let visible = right.outer.iter().filter_map(|id| Some((*id, self.column(&block.terms, *id).ok()?))).collect();
        let around = std::mem::replace(&mut self.outer, (visible, self.aliases + 1));
        let select = self.closed(right, columns.iter().copied())?;
        self.outer = around;
        let (id, form) = match apply.kind {
            ApplyKind::Exists(id) => (id, remote::Form::Exists(Box::new(select))),
            ApplyKind::Scalar(id, _) => (id, remote::Form::Scalar(Box::new(select))),
            ApplyKind::Lateral { keeps } => {
                let right = self.derived(vec![select], &columns, true);
                return self.joined(
                    if keeps { remote::JoinKind::Left } else { remote::JoinKind::Inner },
                    block,
                    right,
                    &[],
                );
            }
        };
        let mut term = remote::Term { form, ty: self.planner.columns[id].ty };
        if let Some(guard) = &apply.guard {
            let null = remote::Term { form: remote::Form::Literal(None), ty: term.ty };
            let ty = term.ty;
            term = remote::Term {
                form: remote::Form::Operation(Operation::Case, vec![self.term(&block.terms, guard)?, term, null]),
                ty,
            };
        }
        block.sealed |= nests(right, right.outer.iter().copied(), &block.terms)
            || apply.guard.is_some()
            || !right.outer.iter().all(|id| self.planner.columns[*id].origin.is_some());
        block.terms.insert(id, term);
        Ok(block)
    }
}

fn test(form: remote::Form) -> remote::Term {
    remote::Term { form, ty: Type::Bool }
}

/// Whether a subquery is volatile, or has another within it or in a column that it reads. Written out more than once at
/// each level, that would grow exponentially.
fn nests(subquery: &Node, mut read: impl Iterator<Item = ColumnId>, terms: &Scope) -> bool {
    let tests_rows = |node: &Node| matches!(node.step, Step::Apply(_) | Step::Join(_)) && node.step.makes().1 == 1;
    subquery.is_volatile() || subquery.all().any(tests_rows) || read.any(|id| terms.get(&id).is_some_and(has_subquery))
}

pub fn has_subquery(term: &remote::Term) -> bool {
    term.parts().any(|part| matches!(part.form, remote::Form::Exists(_) | remote::Form::Scalar(_)))
}
