//! Tells the statements that a source may prepare once for all values of their parameters.
//!
//! For a range, or a column with few values, such a plan can be far slower than one made for the value at hand. And
//! preparing fixes what a constant such as `'today'` stands for, and the type of an open parameter.

use std::ops::ControlFlow;

use fedgate_api::types::Type;
use fedgate_api::{Column, Parameter, Table};

use crate::context::Resolved;
use crate::sql::ast::{BinaryOperator, Expr, Value, ValueWithSpan, visit_expressions};
use crate::sql::fold;

const CLOCK_WORDS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];

/// Whether each parameter is only tested for equality with a key, and `sql` is sure not to read the clock.
pub fn has_one_plan(resolved: &Resolved, sql: &str, parameters: &[Parameter]) -> bool {
    let parameter = |expr: &Expr| match expr {
        Expr::Value(ValueWithSpan { value: Value::Placeholder(mark), .. }) => {
            parameters.get(mark.get(1..)?.parse::<usize>().ok()?.checked_sub(1)?)
        }
        _ => None,
    };
    let is_key = |column: &Expr, value: &Expr| {
        let name = match column {
            Expr::Identifier(name) => fold(name),
            Expr::CompoundIdentifier(parts) if let Some(name) = parts.last() => fold(name),
            _ => return false,
        };
        let mut keys = resolved.tables.values().filter_map(|nickname| key(&nickname.table, &name));
        parameter(value).is_some_and(|own| keys.any(|key| own.oid != 0 || outlasts_a_change(key.ty)))
    };
    let mut others = 0;
    let _ = visit_expressions(&resolved.query.tree, |expr| {
        match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                others -= i64::from(is_key(left, right) || is_key(right, left))
            }
            _ => others += i64::from(parameter(expr).is_some()),
        }
        ControlFlow::<()>::Continue(())
    });
    let constants = sql.split_once('\'').map_or(String::new(), |(_, rest)| rest.to_ascii_lowercase());
    others == 0 && !CLOCK_WORDS.iter().any(|word| constants.contains(word))
}

/// Whether a parameter of a column's old type still finds the same rows if the column gets another, or else is an
/// error. A date would not: it would drop the time of day. For text, see [`is_padded`].
fn outlasts_a_change(ty: Type) -> bool {
    ty.is_integer() || matches!(ty, Type::Uuid | Type::Text | Type::Varchar(_))
}

/// As text, it would not be found in a column that has become `char(n)`.
pub fn is_padded(parameter: &Parameter) -> bool {
    parameter.oid == 0 && parameter.value.as_ref().is_some_and(|value| value.last() == Some(&b' '))
}

fn key<'t>(table: &'t Table, name: &str) -> Option<&'t Column> {
    let (place, column) = table.columns.iter().enumerate().find(|(_, column)| column.name == name)?;
    let finds_few = table.rows.zip(column.distinct).is_some_and(|(rows, values)| Column::is_selective(rows, values));
    (table.primary_key.contains(&place) || column.indexed && finds_few).then_some(column)
}
