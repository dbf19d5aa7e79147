//! Recognises the filters that can be put to a source. Whether the source takes one is for its dialect to say.

use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use fedgate_api::types::Value;
use fedgate_api::{Column, Comparison, Predicate, Test};

use super::ops::{compare, constant_value};

/// A deeper tree of AND, OR and NOT stays in the gateway: SQLite's parser takes only so many nested parentheses.
const MAX_DEPTH: usize = 20;

pub fn predicate<'a>(filter: &Expr, columns: &impl Fn(&str) -> Option<&'a Column>) -> Option<Predicate> {
    Recogniser(columns).predicate(filter, false, MAX_DEPTH)
}

struct Recogniser<F>(F);

impl<'a, F: Fn(&str) -> Option<&'a Column>> Recogniser<F> {
    /// A NOT is carried down to the tests, which holds for NULL too.
    fn predicate(&self, filter: &Expr, negated: bool, depth: usize) -> Option<Predicate> {
        let part = |expr, negated| self.predicate(expr, negated, depth.checked_sub(1)?);
        match filter {
            Expr::Not(inner) => part(inner, !negated),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let join = if (*op == Operator::And) != negated { Predicate::And } else { Predicate::Or };
                Some(join(Box::new(part(left, negated)?), Box::new(part(right, negated)?)))
            }
            _ => {
                let (operand, test) = self.test(filter)?;
                Some(Predicate::Column(self.column(operand)?.clone(), if negated { test.negated() } else { test }))
            }
        }
    }

    fn column(&self, expr: &Expr) -> Option<&'a Column> {
        self.0(&expr.try_as_col()?.name)
    }

    fn test<'e>(&self, filter: &'e Expr) -> Option<(&'e Expr, Test)> {
        let value = |expr| constant_value(expr).filter(|value| *value != Value::Null);
        Some(match filter {
            Expr::Column(_) => (filter, Test::Compare(Comparison::Equal, Value::Bool(true))),
            Expr::IsNull(operand) => (operand, Test::IsNull { negated: false }),
            Expr::IsNotNull(operand) => (operand, Test::IsNull { negated: true }),
            Expr::InList(InList { expr, list, negated }) => {
                (expr, Test::In { values: list.iter().map(value).collect::<Option<_>>()?, negated: *negated })
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let comparison = compare::from_operator(*op)?;
                let (operand, comparison, constant) = match **left {
                    Expr::Literal(..) => (right, comparison.mirrored(), left),
                    _ => (left, comparison, right),
                };
                // DataFusion's operators order text by bytes, which an explicit COLLATE can ask of any column.
                if comparison.needs_order() && self.column(operand)?.collation != fedgate_api::Collation::Bytes {
                    return None;
                }
                (operand, Test::Compare(comparison, value(constant)?))
            }
            _ => return None,
        })
    }
}
