//! A query as a tree of relational steps with PostgreSQL's meaning. The same tree can be written as a source's SQL or
//! compiled to DataFusion's operators, so any part of it can run on either side.

mod call;
mod explain;
mod operation;
mod routine;
mod size;
mod step;
mod term;

use std::collections::BTreeSet;
use std::sync::Arc;

use fedgate_api::Collation;
use fedgate_api::types::{Type, Value};
use fedgate_catalog::{Id, Nickname};

pub use call::{WINDOW_FUNCTIONS, options};
pub use explain::{Explanation, Work};
pub use size::{Size, sides};
pub use step::{Apply, ApplyKind, Join, JoinKind, Keys, Outputs, Remote, SetCall, Shipment, Step, Wanted};
pub use term::{Form, Term};

use super::ops::Derivation;
use crate::context::{Context, Resolved};
use crate::sources;

/// A place in [`Planner::columns`]. It stands for one value throughout the plan, so no step renames anything.
pub type ColumnId = usize;
pub type Columns = BTreeSet<ColumnId>;
pub type Definitions = Vec<(ColumnId, Term)>;
pub type Call = fedgate_api::Call<Term>;
pub type SortKey = fedgate_api::SortKey<Term>;

/// What all passes over one statement's plan share.
pub struct Planner<'a> {
    pub context: &'a Context,
    pub columns: Vec<ColumnInfo>,
    /// Of text that comes from no column: that of the statement's PostgreSQL databases, if they agree.
    pub collation: Collation,
    pub summaries: Summaries,
}

/// What becomes of the WITH queries that are worth running only once.
#[derive(Clone, Copy, PartialEq)]
pub enum Summaries {
    NoneYet,
    Shared,
    /// For a statement that needs their sources to compute something on their columns.
    Repeated,
}

#[derive(Clone)]
pub struct ColumnInfo {
    pub name: String,
    pub ty: Type,
    pub collation: Derivation,
    /// The nickname that it is read from, and its place there.
    pub origin: Option<(Arc<Nickname>, usize)>,
}

#[derive(Clone)]
pub struct Node {
    pub step: Step,
    pub inputs: Vec<Node>,
    /// What it gives. Unless a step says otherwise, that starts as its inputs' columns and its own.
    pub columns: Columns,
    /// The columns of an [`Step::Apply`]'s first input that it, or a node below it, reads.
    pub outer: Columns,
    pub size: Size,
    /// Those of the tables below it.
    pub servers: BTreeSet<Id>,
    /// Whether it is a filter that the step above it tests again, so that its source may let too many rows through.
    pub rechecked: bool,
    /// Why it runs in the gateway.
    pub reason: Option<String>,
}

impl Node {
    /// Itself and all below it.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(node.inputs.iter().rev())))
    }

    pub fn all_terms(&self) -> impl Iterator<Item = &Term> {
        self.all().flat_map(|node| node.step.terms())
    }

    pub fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.all().filter_map(|node| if let Step::Remote(remote) = &node.step { Some(&**remote) } else { None })
    }

    /// Whether it reads neither an outer row nor the rows of a recursion around it.
    pub fn is_invariant(&self) -> bool {
        let owns =
            |name| self.all().any(|other| matches!(other.step, Step::Recursive { name: own, .. } if own == name));
        self.outer.is_empty() && self.all().all(|node| !matches!(node.step, Step::Working(name, _) if !owns(name)))
    }

    /// Whether a copy may give other rows.
    pub fn is_volatile(&self) -> bool {
        self.all_terms().any(Term::is_volatile) || self.remotes().any(|remote| remote.volatile)
    }

    /// Whether another run may give other rows. What is kept, or is an uncorrelated subquery, runs only once.
    pub fn varies(&self) -> bool {
        let own = || self.step.terms().into_iter().any(Term::is_volatile);
        match (&self.step, &self.inputs[..]) {
            (Step::Kept { .. }, _) => false,
            (Step::Apply(_), [rows, subquery]) if subquery.outer.is_empty() => own() || rows.varies(),
            (_, inputs) => own() || inputs.iter().any(Self::varies),
        }
    }

    pub fn has_grouping(&self) -> bool {
        self.all().any(|node| matches!(node.step, Step::Aggregate(..)))
    }

    /// Whether it is what a SELECT without FROM reads.
    pub fn is_single_row(&self) -> bool {
        matches!(&self.step, Step::Values(columns, rows) if columns.is_empty() && rows.len() == 1)
    }

    /// Takes it out of its place, to be rebuilt.
    pub fn take(&mut self) -> Self {
        let (columns, outer, servers) = Default::default();
        let (step, size) = (Step::Filter(Vec::new()), self.size);
        std::mem::replace(
            self,
            Self { step, inputs: Vec::new(), columns, outer, size, servers, rechecked: false, reason: None },
        )
    }
}

impl<'a> Planner<'a> {
    pub fn new(resolved: &Resolved, context: &'a Context) -> Self {
        let in_postgres = |nickname: &&Arc<Nickname>| {
            context
                .catalog
                .server_by_id(nickname.server)
                .and_then(|server| sources::wrapper(&server.wrapper))
                .is_ok_and(|wrapper| wrapper.relays())
        };
        let mut collations = resolved.tables.values().filter(in_postgres).map(|nickname| &nickname.table.collation);
        let collation = collations.next().filter(|first| collations.all(|other| other == *first));
        let collation = collation.cloned().unwrap_or_default();
        Self { context, columns: Vec::new(), collation, summaries: Summaries::NoneYet }
    }

    pub fn node(&self, step: Step, inputs: impl Into<Vec<Node>>) -> Node {
        let (inputs, (own, passing)) = (inputs.into(), step.makes());
        let columns = inputs[..passing].iter().flat_map(|input| &input.columns).copied().chain(own).collect();
        let outer = step.outer(&inputs);
        let mut servers: BTreeSet<_> = inputs.iter().flat_map(|input| &input.servers).copied().collect();
        if let Step::Scan(nickname, _) = &step {
            servers.insert(nickname.server);
        }
        Node { size: self.size(&step, &inputs), step, inputs, columns, outer, servers, rechecked: false, reason: None }
    }

    pub fn single_row(&self) -> Node {
        self.node(Step::Values(Vec::new(), vec![Vec::new()]), [])
    }

    pub fn filter(&self, input: Node, conditions: Vec<Term>) -> Node {
        if conditions.is_empty() { input } else { self.node(Step::Filter(conditions), [input]) }
    }

    pub fn compute(&self, input: Node, definitions: Definitions) -> Node {
        if definitions.is_empty() { input } else { self.node(Step::Compute(definitions), [input]) }
    }

    pub fn sort(&self, input: Node, mut keys: Vec<SortKey>) -> Node {
        keys.retain(|key| !matches!(key.term.form, Form::Constant(_)));
        if keys.is_empty() { input } else { self.node(Step::Sort(keys), [input]) }
    }

    pub fn first_rows(&self, input: Node, count: usize) -> Node {
        self.node(Step::Limit { offset: 0, count: Some(count) }, [input])
    }

    /// The same rows, with nothing moved past them.
    pub fn fence(&self, input: Node) -> Node {
        self.node(Step::Limit { offset: 0, count: None }, [input])
    }

    /// The same rows under the same ids, made only once.
    pub fn kept(&mut self, input: Node, shared: bool) -> Node {
        let (outputs, name) = (input.columns.iter().map(|id| (*id, vec![*id])).collect(), self.unique());
        self.node(Step::Kept { outputs, name, shared, lookup: Vec::new() }, [input])
    }

    /// A new column for values like the term's.
    pub fn column_for(&mut self, name: &str, like: &Term) -> ColumnId {
        let collation = like.collation.clone();
        self.columns.push(ColumnInfo { name: name.to_owned(), ty: like.ty, collation, origin: None });
        self.columns.len() - 1
    }

    pub fn column(&mut self, name: &str, ty: Type) -> ColumnId {
        self.column_for(
            name,
            &Term { collation: self.fallback(ty, Derivation::None), ..Term::new(Term::null().form, ty) },
        )
    }

    /// A name for rows that several steps share.
    pub fn unique(&mut self) -> usize {
        self.column("", Type::Bool)
    }

    pub fn reference(&self, id: ColumnId) -> Term {
        Term { form: Form::Column(id), ty: self.columns[id].ty, collation: self.columns[id].collation.clone() }
    }

    pub fn null_like(&self, id: ColumnId) -> fedgate_api::Result<Term> {
        Ok(Term { collation: self.columns[id].collation.clone(), ..Term::constant(&Value::Null, self.columns[id].ty)? })
    }

    /// The source's description of a term that is a stored column.
    pub fn stored(&self, term: &Term) -> Option<(&Nickname, &fedgate_api::Column)> {
        let (nickname, index) = self.columns[term.column()?].origin.as_ref()?;
        Some((nickname, &nickname.table.columns[*index]))
    }

    /// The collation, or the statement's for text that has none.
    pub fn fallback(&self, ty: Type, collation: Derivation) -> Derivation {
        match collation {
            Derivation::None if ty.is_collatable() && ty != Type::Enum => Derivation::Fallback(self.collation.clone()),
            collation => collation,
        }
    }
}
