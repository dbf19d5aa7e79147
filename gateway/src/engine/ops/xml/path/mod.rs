//! XPath 1.0 as PostgreSQL has it, and the part of XQuery that is XPath with element constructors.
//!
//! It has an evaluator of its own, since it must stop at a cancel, bound its depth, and give the numbers, the errors
//! and the CDATA nodes of PostgreSQL's answers.

mod constructors;
mod evaluate;
mod functions;
mod items;
mod steps;
mod syntax;

use std::sync::Arc;

use fedgate_api::{Comparison, Error, Result, SqlState};

use self::constructors::Element;
use self::evaluate::{Evaluation, Focus};
pub use self::items::Item;
use super::tree::{Axis, Kind, Tree};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    XPath,
    XQuery,
}

/// Prefixes with their URIs, the innermost last. An empty prefix is that of the elements without one.
pub type Namespaces = Vec<(String, Arc<str>)>;

pub struct Path(Expr);

enum Expr {
    Constant(Item),
    /// By its place among those that are passed.
    Variable(usize),
    Context,
    Root,
    /// Operators of one rank, from left to right. As a list, a long chain makes nothing recurse.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    Sequence(Vec<Self>),
    Call(&'static str, Vec<Self>),
    Steps(Box<Self>, Vec<Step>),
    Element(Box<Element>),
    /// PostgreSQL reports an unknown name only if it gets there.
    Fault(Error),
}

#[derive(Clone, Copy)]
enum Operator {
    Or,
    And,
    Compare(Comparison),
    Calculate(fn(f64, f64) -> f64),
    Union,
}

enum Step {
    /// With its predicates.
    Along(Axis, Test, Vec<Expr>),
    /// A predicate on the whole sequence so far.
    Filter(Expr),
    /// An expression for each node, as in `a/string()`.
    Each(Expr),
    Fault(Error),
}

/// What is `None` may be anything.
#[derive(Default)]
struct Test {
    kind: Option<Kind>,
    uri: Option<Arc<str>>,
    name: Option<String>,
}

impl Path {
    pub fn new(text: &str, language: Language, namespaces: Namespaces, variables: &[String]) -> Result<Self> {
        syntax::parse(text, language, namespaces, variables).map(Self)
    }

    /// The nodes that it constructs are added to the tree.
    pub fn evaluate(&self, tree: &mut Tree, context: Option<Item>, variables: &[Option<Item>]) -> Result<Vec<Item>> {
        let place = (tree.language == Language::XQuery).then_some((1, 1));
        Evaluation { tree, variables }.of(&self.0, &Focus { item: context, place })
    }
}

impl Language {
    /// PostgreSQL 15 has one code for all the faults of a path.
    fn error(self, state: SqlState, cause: impl std::fmt::Display) -> Error {
        match self {
            Self::XPath => Error::new(SqlState::INTERNAL, format!("invalid XPath expression: {cause}")),
            Self::XQuery => Error::new(state, format!("in the XQuery, {cause}")),
        }
    }

    pub fn faulty(self, cause: impl std::fmt::Display) -> Error {
        self.error(SqlState::SYNTAX_ERROR, cause)
    }

    fn mismatch(self, cause: impl std::fmt::Display) -> Error {
        self.error(SqlState::DATATYPE_MISMATCH, cause)
    }
}
