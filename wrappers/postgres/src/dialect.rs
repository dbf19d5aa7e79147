//! PostgreSQL's SQL. It is the oracle, so every test on a column is exact.

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Column, Condition, Dialect, Fidelity, RemoteQuery, Test, postgres_literal, quote_identifier};

pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn test(&self, column: &Column, test: &Test) -> Option<Condition> {
        let name = quote_identifier(&column.name);
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        let sql = match test {
            // IS NULL would also hold for a row value whose fields are all NULL.
            Test::IsNull { negated } if column.ty.travels_as_text() => {
                format!("num_nonnulls({name}) = {}", u8::from(*negated))
            }
            Test::IsNull { negated } => format!("{name} IS {}NULL", not(negated)),
            Test::Compare(comparison, value) => {
                format!("{name} {} {}", comparison.symbol(), constant(column.ty, value)?)
            }
            Test::In { values, negated } => {
                let values: Vec<_> = values.iter().map(|value| constant(column.ty, value)).collect::<Option<_>>()?;
                format!("{name} {}IN ({})", not(negated), values.join(", "))
            }
            Test::Like { pattern, negated } => format!("{name} {}LIKE {}", not(negated), postgres_literal(pattern)),
        };
        Some(Condition { sql, fidelity: Fidelity::Exact })
    }

    fn select_list(&self, query: &RemoteQuery) -> Vec<String> {
        let item = |column: &Column| match (quote_identifier(&column.name), column.ty) {
            // concat calls the type's output function. A cast to text does not always: inet gains a mask.
            (name, ty) if ty.travels_as_text() => format!("CASE WHEN num_nonnulls({name}) = 1 THEN concat({name}) END"),
            (name, _) => name,
        };
        query.columns.iter().map(item).collect()
    }
}

/// Numbers go bare where that is exact; other values are quoted and take the type of the column beside them.
fn constant(ty: Type, value: &Value) -> Option<String> {
    let text = ty.to_text(value, &Zone::utc()).ok()?;
    match ty {
        _ if ty.travels_as_text() => None,
        Type::Int2 | Type::Int4 | Type::Int8 => Some(text),
        Type::Numeric(_) if text.ends_with(|last: char| last.is_ascii_digit()) => Some(text),
        _ => Some(postgres_literal(&text)),
    }
}
