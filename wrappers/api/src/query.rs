//! The remote query tree: what the engine asks of one source, as plain data.

use crate::types::Value;
use crate::{Column, TableName};

#[derive(Clone, Debug)]
pub struct RemoteQuery {
    pub table: TableName,
    /// May be empty: then only the number of rows matters.
    pub columns: Vec<Column>,
    /// All of them hold. Each is one that the source's [`Dialect`](crate::Dialect) can write.
    pub filters: Vec<Predicate>,
    pub limit: Option<usize>,
}

/// A condition with PostgreSQL's meaning. There is no NOT: the negation of a superset is not a superset.
#[derive(Clone, Debug)]
pub enum Predicate {
    Column(Column, Test),
    And(Box<Predicate>, Box<Predicate>),
    Or(Box<Predicate>, Box<Predicate>),
}

/// What is asked of one column. Values have the column's type and are never NULL; text has the column's collation.
#[derive(Clone, Debug)]
pub enum Test {
    Compare(Comparison, Value<'static>),
    In {
        values: Vec<Value<'static>>,
        negated: bool,
    },
    /// The pattern's escape character is the backslash.
    Like {
        pattern: String,
        negated: bool,
    },
    IsNull {
        negated: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }

    /// The comparison that says the same with its operands exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    pub fn needs_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }
}

impl Test {
    pub fn negated(self) -> Self {
        match self {
            Self::Compare(comparison, value) => {
                let opposite = match comparison {
                    Comparison::Equal => Comparison::NotEqual,
                    Comparison::NotEqual => Comparison::Equal,
                    Comparison::Less => Comparison::GreaterOrEqual,
                    Comparison::LessOrEqual => Comparison::Greater,
                    Comparison::Greater => Comparison::LessOrEqual,
                    Comparison::GreaterOrEqual => Comparison::Less,
                };
                Self::Compare(opposite, value)
            }
            Self::In { values, negated } => Self::In { values, negated: !negated },
            Self::Like { pattern, negated } => Self::Like { pattern, negated: !negated },
            Self::IsNull { negated } => Self::IsNull { negated: !negated },
        }
    }
}

impl Predicate {
    /// The columns that it reads, with repeats.
    pub fn columns(&self) -> Vec<&Column> {
        match self {
            Self::Column(column, _) => vec![column],
            Self::And(left, right) | Self::Or(left, right) => [left.columns(), right.columns()].concat(),
        }
    }
}
