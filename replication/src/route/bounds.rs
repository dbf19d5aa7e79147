//! Which of the target's rows are a subscription's own, or come from some of its source's partitions.

use fedgate_api::types::Type;
use fedgate_api::{Bound, Column, Error, Part, Result};

use super::Route;
use super::selection::Item;

impl Route {
    /// The condition for the target's rows that come from these parts, if the target can tell them from the others.
    pub fn rows_of<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Option<String> {
        let bounds: Vec<_> = parts.into_iter().map(|part| self.bound(part)).collect::<Option<_>>()?;
        self.owned(Some(any(&bounds)))
    }

    /// The same for all the table's parts, beside which the `kept` rows stay. `None` is every row.
    pub fn all_rows(&self, parts: &[Part], kept: &[String]) -> Result<Option<String>> {
        if !self.subscription.keeps_detached() || !self.table.is_partitioned {
            return Ok(self.owned(None));
        }
        let bounds = parts.iter().filter(|part| part.bound != Bound::Rest).map(|part| self.bound(part));
        let Some(bounds) = bounds.collect::<Option<Vec<_>>>().filter(|_| parts.iter().all(|part| !part.is_guarded))
        else {
            return Err(Error::unsupported("DETACH_ACTION 'KEEP' for this table")
                .with_detail(
                    "It takes a primary key, and partitions by lists, or by ranges of numbers or dates, of columns \
                     that the target has under the same name and type.",
                )
                .with_hint("Use DETACH_ACTION 'DELETE'."));
        };
        let rest = format!("{} IS NOT TRUE", any(&Vec::from_iter(kept.iter().map(String::as_str))));
        let has_rest = parts.iter().any(|part| part.bound == Bound::Rest);
        Ok(self.owned(Some(any(&[bounds, Vec::from_iter(has_rest.then_some(&*rest))].concat()))))
    }

    fn bound<'a>(&self, part: &'a Part) -> Option<&'a str> {
        let (Bound::Where(condition, names), None) = (&part.bound, &self.handler) else { return None };
        let is_alike = |name: &String, (item, column): (&Item, &Column)| {
            let (from, to) = (item.ty, column.ty);
            let compares_alike = from == to
                || (from.is_integer() && to.is_integer())
                || matches!((from, to), (Type::Text | Type::Varchar(_), Type::Text | Type::Varchar(_)))
                || (from, to) == (Type::TimestampTz, Type::Timestamp);
            item.source.as_ref().is_some_and(|own| own.name == *name) && column.name == *name && compares_alike
        };
        names
            .iter()
            .all(|name| self.selection.items.iter().zip(&self.columns).any(|own| is_alike(name, own)))
            .then_some(condition)
    }

    /// The line break ends a comment.
    fn owned(&self, condition: Option<String>) -> Option<String> {
        let owns = self.subscription.owns().map(|owns| format!("({owns}\n)"));
        owns.into_iter().chain(condition).reduce(|owns, condition| format!("{owns} AND {condition}"))
    }
}

/// In halves, so that a thousand partitions do not make an expression that deep.
fn any(conditions: &[&str]) -> String {
    match conditions {
        [] => "(false)".to_owned(),
        [only] => format!("({only})"),
        _ => {
            let (first, second) = conditions.split_at(conditions.len() / 2);
            format!("({} OR {})", any(first), any(second))
        }
    }
}
