//! The new values of an INSERT or UPDATE, as expressions that a query can compute.

use fedgate_api::types::Type;
use fedgate_api::{Column, Error, Parameter, Result, SqlState};
use fedgate_catalog::Nickname;

use super::{check_width, named, per_row, refusal, select};
use crate::sql::ast::{self, CastKind, DataType, Expr, Ident, SelectItem, SetExpr, Value};
use crate::sql::{Change, Query, assigned, is_default};

/// The query for an INSERT's rows, and the columns that are not left to their defaults.
pub fn new_rows(
    mut columns: Vec<Column>,
    source: Option<&ast::Query>,
    parameters: &[Parameter],
) -> Result<(Vec<Column>, ast::Query)> {
    let Some(mut tree) = source.cloned() else { return Ok((Vec::new(), select(Vec::new(), Vec::new(), None)?)) };
    match &mut *tree.body {
        SetExpr::Values(values) => {
            let defaults = |row: &ast::Parens<Vec<Expr>>| row.content.iter().map(is_default).collect::<Vec<_>>();
            let left_out = values.rows.first().map(defaults).unwrap_or_default();
            if values.rows.iter().any(|row| row.content.len() == left_out.len() && defaults(row) != left_out) {
                return Err(refusal("DEFAULT in only some rows of a column"));
            } else if left_out.len() > columns.len() {
                check_width(columns.len(), left_out.len())?;
            }
            let mut flags = left_out.iter();
            columns.retain(|_| flags.next() != Some(&true));
            for row in &mut values.rows {
                row.content.retain(|value| !is_default(value));
                for (value, column) in row.content.iter_mut().zip(&columns) {
                    // Each row is assigned by itself, so a text column takes values of several types.
                    settle(value, column.ty, column.ty.is_string(), parameters);
                }
            }
            if values.rows.iter().all(|row| row.content.is_empty()) {
                tree = Query::parse(&format!("SELECT FROM generate_series(1, {})", values.rows.len()), 0)?.tree;
            }
        }
        SetExpr::Select(select) => {
            for (item, column) in select.projection.iter_mut().zip(&columns) {
                let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { break };
                settle(expr, column.ty, false, parameters);
            }
        }
        _ => {}
    }
    Ok((columns, tree))
}

/// The columns that an UPDATE sets, and their values.
pub fn new_values(change: &Change, target: &Nickname, parameters: &[Parameter]) -> Result<(Vec<Column>, Vec<Expr>)> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for assignment in change.assignments() {
        names.extend_from_slice(assigned(assignment));
        match (&assignment.target, &assignment.value) {
            (ast::AssignmentTarget::ColumnName(_), value) => values.push(value.clone()),
            (_, Expr::Tuple(row)) => values.extend_from_slice(row),
            _ => return Err(refusal("setting several columns from one value")),
        }
        if names.len() != values.len() {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "number of columns does not match number of values"));
        }
    }
    if values.iter().any(is_default) {
        return Err(refusal("SET column = DEFAULT"));
    }
    per_row::check(&values, "UPDATE")?;
    let columns = named(target, &names)?;
    values.iter_mut().zip(&columns).for_each(|(value, column)| settle(value, column.ty, false, parameters));
    Ok((columns, values))
}

/// Gives a constant or a parameter whose type is open that of its column. A type that only the target can read
/// stays text.
fn settle(value: &mut Expr, ty: Type, always: bool, parameters: &[Parameter]) {
    let mut bare = &*value;
    while let Expr::Nested(inner) = bare {
        bare = inner;
    }
    let is_open = match bare {
        Expr::Value(constant) => match &constant.value {
            Value::Placeholder(mark) => {
                let parameter = mark[1..].parse().ok().and_then(|number: usize| parameters.get(number.checked_sub(1)?));
                parameter.is_some_and(|parameter| parameter.oid == 0)
            }
            other => *other == Value::Null || other.clone().into_string().is_some(),
        },
        _ => false,
    };
    if (is_open || always) && ty.is_readable() && ty != Type::Enum {
        let name = if ty.is_string() { Type::Text } else { ty.unbounded() }.to_string();
        let (expr, data_type) = (Box::new(value.clone()), DataType::Custom(vec![Ident::new(name)].into(), Vec::new()));
        *value = Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None, array: false };
    }
}
