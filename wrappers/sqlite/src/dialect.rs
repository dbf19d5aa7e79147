//! SQLite's SQL: the columns of one table, with filters and a limit. A test is pushed down only where the column's
//! affinity makes SQLite compare as PostgreSQL does.
//!
//! A filter must not hide a value that does not fit its column. So each one also lets through values of the wrong
//! storage class, and the scan reads the filter's columns, even those that the query does not return, and reports them.

use fedgate_api::types::{DECIMAL_NAN, Numeric, Type, Value, Zone};
use fedgate_api::{
    Column, Comparison, Dialect, Fidelity, Form, KeySet, Operation, RemoteQuery, Select, Source, Term, quote_identifier,
};

use crate::types::{Affinity, FLOAT_DIGITS};

/// SQLite's parser takes only so many nested parentheses, and operators in a row.
const MAX_DEPTH: usize = 20;
const MAX_OPERANDS: usize = 40;

pub struct SqliteDialect;

type Condition = (String, Fidelity);

impl Dialect for SqliteDialect {
    fn write(&self, query: &RemoteQuery) -> Option<String> {
        let Select { from: Some(Source::Table(_, table)), groups: None, offset: 0, filters, order, limit, .. } =
            &query.select
        else {
            return None;
        };
        let names: Vec<_> = selected(query)?.iter().map(|column| quote_identifier(&column.name)).collect();
        let names = if names.is_empty() { "NULL".to_owned() } else { names.join(", ") };
        let mut sql = format!("SELECT {names} FROM {}", self.table(table));
        let filters = filters.iter().map(|filter| Some(condition(filter, false, MAX_DEPTH)?.0));
        let keys = query.keys.iter().enumerate().map(|(index, keys)| key_filter(keys, index + 1));
        let filters: Vec<_> = filters.chain(keys).collect::<Option<_>>()?;
        if !filters.is_empty() {
            sql += &format!(" WHERE {}", filters.join(" AND "));
        }
        if let Some(limit) = limit {
            sql += &format!(" LIMIT {}", limit.min(&(i64::MAX as usize)));
        }
        (order.is_empty() && filters.len() <= MAX_OPERANDS).then_some(sql)
    }

    fn fidelity(&self, filter: &Term) -> Option<Fidelity> {
        Some(condition(filter, false, MAX_DEPTH)?.1)
    }
}

/// The query's columns, then those that only its filters read.
pub fn selected(query: &RemoteQuery) -> Option<Vec<&Column>> {
    let mut columns: Vec<_> = query.select.outputs.iter().map(stored).collect::<Option<_>>()?;
    for column in query.tables.iter().flat_map(|(_, used)| used) {
        if !columns.contains(&&**column) {
            columns.push(column);
        }
    }
    Some(columns)
}

fn stored(term: &Term) -> Option<&Column> {
    if let Form::Stored(_, column) = &term.form { Some(column) } else { None }
}

/// A NOT is carried down to the tests, since the negation of a superset is not a superset.
fn condition(filter: &Term, negated: bool, depth: usize) -> Option<Condition> {
    let Form::Operation(operation, operands) = &filter.form else { return None };
    match (operation, &operands[..]) {
        (Operation::Not, [inner]) => condition(inner, !negated, depth.checked_sub(1)?),
        (Operation::And | Operation::Or, parts) if parts.len() <= MAX_OPERANDS => {
            let parts = parts.iter().map(|part| condition(part, negated, depth.checked_sub(1)?));
            let (parts, fidelities): (Vec<_>, Vec<_>) = parts.collect::<Option<_>>()?;
            let word = if (*operation == Operation::And) != negated { " AND " } else { " OR " };
            Some((format!("({})", parts.join(word)), fidelities.into_iter().min()?))
        }
        (Operation::IsNull | Operation::IsNotNull, [column]) => {
            let not = if (*operation == Operation::IsNull) == negated { "NOT " } else { "" };
            Some((format!("{} IS {not}NULL", quote_identifier(&stored(column)?.name)), Fidelity::Exact))
        }
        (Operation::In, [column, list @ ..]) => {
            let column = stored(column)?;
            let list: Vec<_> = list.iter().map(|item| constant(&value(item, column.ty)?)).collect::<Option<_>>()?;
            test(column, &format!("{}IN ({})", if negated { "NOT " } else { "" }, list.join(", ")), false)
        }
        (_, [left, right]) => {
            let comparison = operation.comparison()?;
            let comparison = if negated { comparison.negated() } else { comparison };
            match stored(left) {
                Some(column) => compare(column, comparison, right),
                None => compare(stored(right)?, comparison.mirrored(), left),
            }
        }
        _ => None,
    }
}

fn key_filter(keys: &KeySet, number: usize) -> Option<String> {
    let values: Vec<_> = keys.values.iter().map(constant).collect::<Option<_>>()?;
    let list = if values.is_empty() { format!("${number}") } else { values.join(", ") };
    let (sql, fidelity) = test(stored(&keys.term)?, &format!("IN ({list})"), false)?;
    (fidelity == Fidelity::Exact).then_some(sql)
}

fn compare(column: &Column, comparison: Comparison, other: &Term) -> Option<Condition> {
    let (name, ty) = (quote_identifier(&column.name), column.ty);
    let (Type::Numeric(Some(digits)), Value::Decimal(number)) = (ty, value(other, ty)?) else {
        let tail = format!("{} {}", comparison.symbol(), constant(&value(other, ty)?)?);
        return test(column, &tail, comparison.needs_order());
    };
    // A stored float is only near the decimal that it stands for, so the bounds give it a unit of the last place.
    let bound = |step: i128| ty.to_text(&Value::Decimal(number.checked_add(step)?), &Zone::utc()).ok();
    let sql = match comparison {
        Comparison::Equal => format!("{name} > {} AND {name} < {}", bound(-1)?, bound(1)?),
        Comparison::Less | Comparison::LessOrEqual => format!("{name} < {}", bound(1)?),
        Comparison::Greater | Comparison::GreaterOrEqual => format!("{name} > {}", bound(-1)?),
        Comparison::NotEqual => return None,
    };
    (Affinity::of(&column.declared).makes_numbers() && digits.precision <= FLOAT_DIGITS && number != DECIMAL_NAN)
        .then(|| (format!("({sql} OR {name} >= '')"), Fidelity::Superset))
}

/// `tail` is what follows the column's name.
fn test(column: &Column, tail: &str, needs_order: bool) -> Option<Condition> {
    let (name, affinity) = (quote_identifier(&column.name), Affinity::of(&column.declared));
    // Text sorts after every number, and blobs after all text. These ranges can use an index; typeof() could not.
    let (operand, misfits, fidelity) = match column.ty {
        ty if ty.is_integer() && affinity.makes_numbers() => (name, "''", Fidelity::Exact),
        Type::Float8 if affinity == Affinity::Real => (name, "''", Fidelity::Superset),
        // The order of text depends on the file's encoding.
        Type::Text | Type::Varchar(_) if affinity == Affinity::Text && !needs_order => {
            (format!("{name} COLLATE BINARY"), "x''", Fidelity::Exact)
        }
        _ => return None,
    };
    Some((format!("({operand} {tail} OR {operand} >= {misfits})"), fidelity))
}

/// A constant as a value of a column's type, if it compares with the column just as it did.
fn value(term: &Term, ty: Type) -> Option<Value<'static>> {
    let (utc, exact) = (Zone::utc(), |ty: Type| ty.is_integer() || matches!(ty, Type::Numeric(_)));
    let text = match &term.form {
        Form::Literal(text) => text.clone()?,
        Form::Constant(Value::Null) => return None,
        Form::Constant(Value::Text(text)) if matches!(term.ty, Type::Text | Type::Varchar(_)) => text.to_string(),
        Form::Constant(value) if exact(term.ty) || (term.ty, ty) == (Type::Float8, Type::Float8) => {
            term.ty.to_text(value, &utc).ok()?
        }
        _ => return None,
    };
    let value = if ty.is_string() { Type::Text } else { ty }.parse(&text, &utc).ok()?.into_owned();
    (!exact(ty) || Numeric::from_value(&value, ty).ok()? == Numeric::parse(&text).ok()?).then_some(value)
}

fn constant(value: &Value) -> Option<String> {
    match value {
        Value::Int(number) => Some(number.to_string()),
        // Only those that SQLite's own conversion from decimal is sure to get exactly.
        Value::Float(number) if (number * 1024.0).fract() == 0.0 && number.abs() < 1e5 => Some(format!("{number:?}")),
        Value::Text(text) => Some(format!("'{}'", text.replace('\'', "''"))),
        _ => None,
    }
}
