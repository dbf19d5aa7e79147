//! Writes a [`RemoteQuery`] in a source's SQL.
//!
//! There is no separate safety check to keep in step with the printer: a condition may be pushed down exactly when the
//! dialect can write it, and the written condition says how faithful it is.

use crate::{Column, Error, Predicate, RemoteQuery, Result, TableName, Test};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fidelity {
    /// The source may return more rows than PostgreSQL would, so the gateway tests them again.
    Superset,
    Exact,
}

pub struct Condition {
    pub sql: String,
    pub fidelity: Fidelity,
}

pub trait Dialect: Send + Sync {
    /// The test as SQL that binds tighter than AND, or `None` unless the source is known to agree with PostgreSQL.
    fn test(&self, column: &Column, test: &Test) -> Option<Condition>;

    /// The select list of a scan.
    fn select_list(&self, query: &RemoteQuery) -> Vec<String>;

    fn table(&self, table: &TableName) -> String {
        format!("{}.{}", quote_identifier(&table.schema), quote_identifier(&table.name))
    }

    fn condition(&self, predicate: &Predicate) -> Option<Condition> {
        let (left, word, right) = match predicate {
            Predicate::Column(column, test) => return self.test(column, test),
            Predicate::And(left, right) => (left, "AND", right),
            Predicate::Or(left, right) => (left, "OR", right),
        };
        let (left, right) = (self.condition(left)?, self.condition(right)?);
        let sql = format!("({} {word} {})", left.sql, right.sql);
        Some(Condition { sql, fidelity: left.fidelity.min(right.fidelity) })
    }

    /// The statement that a scan runs and EXPLAIN shows.
    fn select(&self, query: &RemoteQuery) -> Result<String> {
        let list = self.select_list(query);
        let list = if list.is_empty() { "NULL".to_owned() } else { list.join(", ") };
        let mut sql = format!("SELECT {list} FROM {}", self.table(&query.table));
        for (index, filter) in query.filters.iter().enumerate() {
            let condition = self.condition(filter).ok_or_else(|| Error::internal("a refused filter was pushed"))?;
            sql += if index == 0 { " WHERE " } else { " AND " };
            sql += &condition.sql;
        }
        if let Some(limit) = query.limit {
            sql += &format!(" LIMIT {}", limit.min(i64::MAX as usize));
        }
        Ok(sql)
    }
}

/// A name in standard SQL's double quotes.
pub fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A PostgreSQL string constant that means the same under either setting of `standard_conforming_strings`.
pub fn postgres_literal(text: &str) -> String {
    postgres_protocol::escape::escape_literal(text).trim_start().to_owned()
}
