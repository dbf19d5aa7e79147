//! Tells the statements that a source may plan once for all values of their parameters.
//!
//! For a range, or a column with few values, such a plan can be far slower than one made for the value at hand.

use std::ops::ControlFlow;

use fedgate_api::{Column, Table};

use crate::context::Resolved;
use crate::sql::ast::{BinaryOperator, Expr, Value, ValueWithSpan, visit_expressions};
use crate::sql::fold;

/// Whether each parameter is only tested for equality with a key. It goes by columns' names, as a mistake costs
/// nothing but time.
pub fn has_one_plan(resolved: &Resolved) -> bool {
    let is_parameter = |expr: &Expr| matches!(expr, Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }));
    let is_key = |expr: &Expr| {
        let name = match expr {
            Expr::Identifier(name) => fold(name),
            Expr::CompoundIdentifier(parts) if let Some(name) = parts.last() => fold(name),
            _ => return false,
        };
        resolved.tables.values().any(|nickname| has_key(&nickname.table, &name))
    };
    let mut others = 0;
    let _ = visit_expressions(&resolved.query.tree, |expr| {
        match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                others -= i64::from(is_parameter(right) && is_key(left) || is_parameter(left) && is_key(right));
            }
            _ => others += i64::from(is_parameter(expr)),
        }
        ControlFlow::<()>::Continue(())
    });
    others == 0
}

fn has_key(table: &Table, name: &str) -> bool {
    let finds_few = |column: &Column| {
        column.indexed
            && table.rows.zip(column.distinct).is_some_and(|(rows, values)| Column::is_selective(rows, values))
    };
    let mut columns = table.columns.iter().enumerate();
    columns.any(|(place, column)| column.name == name && (table.primary_key.contains(&place) || finds_few(column)))
}
