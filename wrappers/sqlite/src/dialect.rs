//! SQLite's SQL. A test is pushed down only where the column's affinity makes SQLite compare as PostgreSQL does.
//!
//! A filter must not hide a value that does not fit its column. So each one also lets through values of the wrong
//! storage class, and the scan reads the filter's columns, even those that the query does not return, and reports them.

use fedgate_api::types::{DECIMAL_NAN, Type, Value, Zone};
use fedgate_api::{Column, Comparison, Condition, Dialect, Fidelity, Predicate, RemoteQuery, Test, quote_identifier};

use crate::types::Affinity;

/// The digits that survive a trip through an eight-byte float.
const FLOAT_DIGITS: u16 = 15;

pub struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn test(&self, column: &Column, test: &Test) -> Option<Condition> {
        let (name, affinity) = (quote_identifier(&column.name), Affinity::of(&column.declared));
        // Text sorts after every number, and blobs after all text. These ranges can use an index; typeof() could not.
        let (not_a_number, not_text) = (format!("{name} >= ''"), format!("{name} COLLATE BINARY >= x''"));
        let (sql, misfits, fidelity) = match (column.ty, test) {
            (_, Test::IsNull { negated }) => {
                let sql = format!("{name} IS {}NULL", if *negated { "NOT " } else { "" });
                return Some(Condition { sql, fidelity: Fidelity::Exact });
            }
            (ty, _) if ty.is_integer() && affinity.makes_numbers() => {
                (plain(&name, test)?, not_a_number, Fidelity::Exact)
            }
            (Type::Float8, _) if affinity == Affinity::Real => (plain(&name, test)?, not_a_number, Fidelity::Superset),
            (Type::Numeric(Some(digits)), Test::Compare(comparison, Value::Decimal(number)))
                if affinity.makes_numbers() && digits.precision <= FLOAT_DIGITS && *number != DECIMAL_NAN =>
            {
                (widened(&name, column.ty, *comparison, *number)?, not_a_number, Fidelity::Superset)
            }
            // The order of text depends on the file's encoding, and LIKE ignores case.
            (
                Type::Text | Type::Varchar(_),
                Test::In { .. } | Test::Compare(Comparison::Equal | Comparison::NotEqual, _),
            ) if affinity == Affinity::Text => {
                (plain(&format!("{name} COLLATE BINARY"), test)?, not_text, Fidelity::Exact)
            }
            _ => return None,
        };
        Some(Condition { sql: format!("({sql} OR {misfits})"), fidelity })
    }

    fn select_list(&self, query: &RemoteQuery) -> Vec<String> {
        selected(query).into_iter().map(|column| quote_identifier(&column.name)).collect()
    }
}

/// The query's columns, then those that only its filters read.
pub fn selected(query: &RemoteQuery) -> Vec<&Column> {
    let mut columns: Vec<_> = query.columns.iter().collect();
    for column in query.filters.iter().flat_map(Predicate::columns) {
        if !columns.contains(&column) {
            columns.push(column);
        }
    }
    columns
}

fn plain(operand: &str, test: &Test) -> Option<String> {
    match test {
        Test::Compare(comparison, value) => Some(format!("{operand} {} {}", comparison.symbol(), constant(value)?)),
        Test::In { values, negated } => {
            let values: Vec<_> = values.iter().map(constant).collect::<Option<_>>()?;
            Some(format!("{operand} {}IN ({})", if *negated { "NOT " } else { "" }, values.join(", ")))
        }
        Test::Like { .. } | Test::IsNull { .. } => None,
    }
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

/// A stored float is only near the decimal that it stands for, so the bounds give it a unit of the last place.
fn widened(name: &str, ty: Type, comparison: Comparison, number: i128) -> Option<String> {
    let bound = |step: i128| ty.to_text(&Value::Decimal(number + step), &Zone::utc()).ok();
    Some(match comparison {
        Comparison::Equal => format!("{name} > {} AND {name} < {}", bound(-1)?, bound(1)?),
        Comparison::Less | Comparison::LessOrEqual => format!("{name} < {}", bound(1)?),
        Comparison::Greater | Comparison::GreaterOrEqual => format!("{name} > {}", bound(-1)?),
        Comparison::NotEqual => return None,
    })
}
