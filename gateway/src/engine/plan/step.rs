//! The kinds of step, and what each reads and makes.

use std::sync::Arc;

use fedgate_api::RemoteQuery;
use fedgate_api::types::Value;
use fedgate_catalog::{Nickname, Server};
use parking_lot::Mutex;

use super::{Call, ColumnId, Columns, Definitions, Node, SortKey, Term, Work};
use crate::system::{Contents, View};

#[derive(Clone)]
pub enum Step {
    /// The nickname's columns are numbered from the id on.
    Scan(Arc<Nickname>, ColumnId),
    Remote(Box<Remote>),
    Values(Vec<ColumnId>, Vec<Vec<Term>>),
    /// A system table, with the place in it of each column.
    System(&'static View, Contents, Vec<(ColumnId, usize)>),
    Filter(Vec<Term>),
    Compute(Definitions),
    Join(Join),
    /// Runs its second input for each row of its first.
    Apply(Apply),
    /// Gives only its groups and calls.
    Aggregate(Definitions, Vec<(ColumnId, Call)>),
    /// The calls have one partitioning and order.
    Window(Vec<(ColumnId, Call)>),
    /// Joins each row with those of set-returning functions, which are read side by side. The column numbers them.
    Expand(Vec<SetCall>, Option<ColumnId>),
    Sort(Vec<SortKey>),
    Limit {
        offset: usize,
        count: Option<usize>,
    },
    /// The rows of each input in turn.
    Union(Outputs),
    /// The rows of the first input, then those of the second for as long as it makes more of its [`Step::Working`].
    Recursive {
        outputs: Outputs,
        distinct: bool,
        name: usize,
    },
    /// The rows that the latest round of that recursion made.
    Working(usize, Vec<ColumnId>),
    /// Its input runs once, for all uses of the name, and its rows are kept.
    Kept {
        outputs: Outputs,
        name: usize,
        /// Whether there may be other uses, which need all its rows.
        shared: bool,
        /// Only the rows are given for which the first term of each pair equals the second, of outer columns.
        lookup: Vec<[Term; 2]>,
    },
}

/// The only columns of a step, each with where it comes from in every input.
pub type Outputs = Vec<(ColumnId, Vec<ColumnId>)>;

#[derive(Clone)]
pub struct SetCall {
    pub name: String,
    pub operands: Vec<Term>,
    pub results: Vec<ColumnId>,
}

#[derive(Clone)]
pub struct Join {
    pub kind: JoinKind,
    pub on: Vec<Term>,
    /// The input that is held in memory while the other streams past it.
    pub held: usize,
    /// For each input, should it be the one that is held.
    pub shipments: [Vec<Shipment>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    /// This and the next two give each row of the first input at most once, and no column of the second.
    Semi,
    Anti,
    /// The column says whether the row has a match.
    Mark(ColumnId),
}

#[derive(Clone)]
pub struct Apply {
    pub kind: ApplyKind,
    /// The subquery runs only for the rows for which this holds. The others get NULL.
    pub guard: Option<Term>,
    pub shipments: Vec<Shipment>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApplyKind {
    Exists(ColumnId),
    /// The new column, and the subquery's.
    Scalar(ColumnId, ColumnId),
    /// `keeps` says that a row for which the subquery has none stays, as in a left join.
    Lateral {
        keeps: bool,
    },
}

/// The values of `term` in the rows that a step holds go to the remote statements below its other input.
#[derive(Clone)]
pub struct Shipment {
    pub term: Term,
    pub keys: Keys,
    /// More would leave out too few rows to pay.
    pub most: usize,
    /// Whether no more are expected, so that they are worth a wait.
    pub is_likely: bool,
}

/// Empty until they are known, and if there are too many.
pub type Keys = Arc<Mutex<Option<Arc<[Value<'static>]>>>>;

/// A subtree that a source runs.
#[derive(Clone)]
pub struct Remote {
    pub server: Arc<Server>,
    /// It has a key set for each of `wanted`.
    pub query: RemoteQuery,
    /// Those of the query's outputs.
    pub columns: Vec<ColumnId>,
    pub wanted: Vec<Wanted>,
    pub volatile: bool,
    /// Whether it has a grouping anywhere.
    pub groups: bool,
    /// Whether a step above takes all its rows as fast as they come.
    pub drained: bool,
    /// How many connections may share it.
    pub readers: usize,
    pub work: Arc<Mutex<Work>>,
}

#[derive(Clone)]
pub struct Wanted {
    pub keys: Keys,
    /// Whether they may be spread over several statements.
    pub in_batches: bool,
    /// They come only if their join changes sides.
    pub spare: bool,
}

macro_rules! terms_of_step {
    ($(#[$doc:meta])* $name:ident, $($mutable:ident)?) => {
        $(#[$doc])*
        pub fn $name(&$($mutable)? self) -> Vec<&$($mutable)? Term> {
            fn of_calls(calls: &$($mutable)? [(ColumnId, Call)]) -> Vec<&$($mutable)? Term> {
                let mut terms = Vec::new();
                for (_, Call { operands, order, filter, over, .. }) in calls {
                    terms.extend(operands.into_iter().chain(order.into_iter().map(|SortKey { term, .. }| term)));
                    terms.extend(filter);
                    if let Some(fedgate_api::Over { partition, order, .. }) = over {
                        terms.extend(partition.into_iter().chain(order.into_iter().map(|SortKey { term, .. }| term)));
                    }
                }
                terms
            }
            match self {
                Self::Values(_, rows) => rows.into_iter().flatten().collect(),
                Self::Filter(terms) | Self::Join(Join { on: terms, .. }) => terms.into_iter().collect(),
                Self::Expand(calls, _) => calls.into_iter().flat_map(|SetCall { operands, .. }| operands).collect(),
                Self::Compute(definitions) => definitions.into_iter().map(|(_, term)| term).collect(),
                Self::Apply(Apply { guard, .. }) => guard.into_iter().collect(),
                Self::Aggregate(groups, calls) => {
                    groups.into_iter().map(|(_, term)| term).chain(of_calls(calls)).collect()
                }
                Self::Window(calls) => of_calls(calls),
                Self::Sort(keys) => keys.into_iter().map(|SortKey { term, .. }| term).collect(),
                Self::Kept { lookup, .. } => lookup.into_iter().flatten().collect(),
                _ => Vec::new(),
            }
        }
    };
}

impl Step {
    terms_of_step!(
        /// All that it computes.
        terms,
    );
    terms_of_step!(terms_mut, mut);

    pub fn join(kind: JoinKind, on: Vec<Term>) -> Self {
        Self::Join(Join { kind, on, held: 1, shipments: Default::default() })
    }

    pub fn apply(kind: ApplyKind, guard: Option<Term>) -> Self {
        Self::Apply(Apply { kind, guard, shipments: Vec::new() })
    }

    pub fn outputs(&self) -> Option<&Outputs> {
        match self {
            Self::Union(outputs) | Self::Recursive { outputs, .. } | Self::Kept { outputs, .. } => Some(outputs),
            _ => None,
        }
    }

    /// See [`Node::outer`].
    pub fn outer(&self, inputs: &[Node]) -> Columns {
        let (sealed, open) = inputs.split_at(if let Self::Apply(_) = self { 1 } else { inputs.len() });
        let read =
            self.terms().into_iter().flat_map(Term::columns).chain(open.iter().flat_map(|input| input.outer.clone()));
        let read = read.filter(|id| !inputs.iter().any(|input| input.columns.contains(id)));
        read.chain(sealed.iter().flat_map(|input| input.outer.clone())).collect()
    }

    /// The columns that it makes, and how many of its inputs, from the first on, pass theirs through it.
    pub fn makes(&self) -> (Vec<ColumnId>, usize) {
        fn ids<T>(list: &[(ColumnId, T)]) -> Vec<ColumnId> {
            list.iter().map(|(id, _)| *id).collect()
        }
        match self {
            Self::Scan(nickname, first) => ((*first..first + nickname.table.columns.len()).collect(), 0),
            Self::Remote(remote) => (remote.columns.clone(), 0),
            Self::System(.., columns) => (ids(columns), 0),
            Self::Values(columns, _) | Self::Working(_, columns) => (columns.clone(), 0),
            Self::Filter(_) | Self::Sort(_) | Self::Limit { .. } => (Vec::new(), 1),
            Self::Compute(definitions) => (ids(definitions), 1),
            Self::Join(Join { kind: JoinKind::Semi | JoinKind::Anti, .. }) => (Vec::new(), 1),
            Self::Join(Join { kind: JoinKind::Mark(id), .. })
            | Self::Apply(Apply { kind: ApplyKind::Exists(id) | ApplyKind::Scalar(id, _), .. }) => (vec![*id], 1),
            Self::Join(_) | Self::Apply(_) => (Vec::new(), 2),
            Self::Aggregate(groups, calls) => ([ids(groups), ids(calls)].concat(), 0),
            Self::Window(calls) => (ids(calls), 1),
            Self::Expand(calls, ordinality) => {
                (calls.iter().flat_map(|call| &call.results).chain(ordinality).copied().collect(), 1)
            }
            Self::Union(outputs) | Self::Recursive { outputs, .. } | Self::Kept { outputs, .. } => (ids(outputs), 0),
        }
    }
}
