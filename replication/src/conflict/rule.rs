//! CONFLICT_ACTION, but for 'LATEST': whether a change that meets a conflict is applied all the same.

use fedgate_api::{Error, Field, Result, Row, SqlState};
use fedgate_catalog::ConflictAction;

use super::Stored;
use super::exception::{Conflict, Exception};
use crate::host::{Formula, Link};
use crate::replay::{Change, Entry, Lane};
use crate::route::{Route, needs_old_rows};
use crate::target;

pub enum Rule {
    Stop,
    Force,
    Ignore,
    Latest,
    /// The source's change wins where it holds.
    Judged(Formula),
}

impl Rule {
    pub fn new(link: &Link, route: &Route) -> Result<Self> {
        let (subscription, has_old_rows) = (&route.subscription, route.table.has_old_rows);
        let action = subscription.conflict_action();
        if route.key.is_empty() && (action != ConflictAction::Stop || (subscription.merges() && subscription.loads())) {
            let what = if action == ConflictAction::Stop { "the first load of a peer" } else { "this CONFLICT_ACTION" };
            return Err(Error::unsupported(format!("{what} for a table without a key")).with_hint(
                "Give it a primary key. Without one, it takes CONFLICT_ACTION 'STOP', and among peers \
                 LOAD_TYPE 'NONE'.",
            ));
        }
        let compared = |column, operator| {
            let own =
                if has_old_rows { format!("coalesce(new.{column}, old.{column})") } else { format!("new.{column}") };
            format!("{own} {operator} target.{column} OR target.{column} IS NULL")
        };
        let condition = match action {
            ConflictAction::Stop => return Ok(Self::Stop),
            ConflictAction::Force => return Ok(Self::Force),
            ConflictAction::Ignore => return Ok(Self::Ignore),
            ConflictAction::Latest => return check_latest(link, route).map(|()| Self::Latest),
            ConflictAction::Min(column) => compared(column, "<="),
            ConflictAction::Max(column) => compared(column, ">="),
            ConflictAction::Condition(condition) => condition.to_owned(),
        };
        let formula = link.host.judgement(link, &condition, &route.columns).map_err(|error| {
            error.without_place().about("option CONFLICT_ACTION").with_hint(
                "Valid values: 'STOP', 'FORCE', 'IGNORE', 'LATEST', 'MIN(column)', 'MAX(column)', or a condition on \
                 old.column, new.column and target.column.",
            )
        })?;
        let is_old = |place: &usize| *place < route.columns.len() && !route.key.contains(place);
        if !has_old_rows && formula.filter_reads.iter().any(is_old) {
            return Err(needs_old_rows(subscription, "a CONFLICT_ACTION that reads the old row"));
        }
        Ok(Self::Judged(formula))
    }
}

fn check_latest(link: &Link, route: &Route) -> Result<()> {
    let (what, hint) = if !link.source_wrapper()?.relays() || !link.target_wrapper()?.relays() {
        ("with other servers than PostgreSQL", "Keep a time in a column, and use 'MAX(column)'.")
    } else if route.table.is_partitioned {
        ("for a partitioned table", "Subscribe to each of its partitions.")
    } else if !route.is_keyed_alike {
        ("for a target whose primary key is not the source's", "Give both tables the same key.")
    } else if !route.table.has_old_rows {
        return Err(needs_old_rows(&route.subscription, "CONFLICT_ACTION 'LATEST'"));
    } else {
        return Ok(());
    };
    Err(Error::unsupported(format!("CONFLICT_ACTION 'LATEST' {what}")).with_hint(hint))
}

/// Returns what is to be done for the entry, none of which meets a conflict.
pub fn settle(lane: &Lane, entry: Entry, stored: &mut Stored, exceptions: &mut Vec<Exception>) -> Result<Vec<Change>> {
    let route = &*lane.route;
    // The row that it is to change, and another that has the key which it is to give.
    let (own, other) = match &entry.change {
        Change::Insert { key, .. } => (None, stored.get(key)),
        Change::Update { old_key, key, .. } => (stored.get(old_key), stored.get(key).filter(|_| old_key != key)),
        Change::Delete { key } => (stored.get(key), None),
        Change::Clear(_) => return Ok(vec![entry.change]),
    };
    let new = entry.change.row().map(|row| row.clone().over(own));
    let is_there = |row: &Row| new.as_ref().is_some_and(|new| !route.differ(new, row));
    let is_differing = |row: &Row| entry.old.as_ref().is_some_and(|old| route.differ(old, row)) && !is_there(row);
    let conflict = match (&entry.change, own, other) {
        // The target has followed the row that this one refers to.
        (Change::Delete { .. }, None, _) if lane.rules.follows => return Ok(Vec::new()),
        (Change::Update { .. }, None, Some(_)) if lane.rules.follows => None,
        (Change::Insert { row, .. }, _, Some(other))
            if route.subscription.peering.is_peer && route.agree(row, other) =>
        {
            return Ok(Vec::new());
        }
        (_, _, Some(_)) => Some(Conflict::Duplicate),
        (Change::Insert { .. }, ..) => None,
        (_, None, _) => Some(Conflict::Missing),
        (_, Some(own), _) => is_differing(own).then_some(Conflict::Differing),
    };
    let target = other.or(own);
    let wins = match (&route.rule, conflict) {
        (Rule::Judged(formula), _)
            if conflict.is_some() || own.is_some_and(|own| is_doubtful(formula, route, &entry, own)) =>
        {
            holds(formula, route, [entry.old_row(route).as_ref(), new.as_ref(), target])?
        }
        (_, None) | (Rule::Force, _) => true,
        _ => false,
    };
    if conflict.is_some() || !wins {
        let conflict = conflict.unwrap_or(Conflict::Differing);
        let lacks_values = wins && new.as_ref().is_some_and(Row::is_partial);
        let exception = Exception::of(route, &entry).meeting(route, conflict, target);
        let stop = match route.rule {
            Rule::Stop => Some(refusal(route, &entry.change, conflict, &exception.key)),
            _ if lacks_values => {
                Some(needs_old_rows(&route.subscription, format_args!("restoring the row {}", exception.key)))
            }
            _ => None,
        };
        exceptions.push(exception.settled(stop.is_none().then_some(wins)));
        stop.map_or(Ok(()), Err)?;
    }
    if !wins {
        return Ok(Vec::new());
    }
    let (has_own, has_other) = (own.is_some(), other.is_some());
    let mut keys = entry.change.keys().cloned();
    let old_key = keys.next().ok_or_else(|| Error::internal("a change has no key"))?;
    let key = keys.next().unwrap_or_else(|| old_key.clone());
    let displaced = stored.remove(&key);
    stored.remove(&old_key);
    stored.extend(new.clone().map(|row| (key.clone(), row.over(displaced.as_ref()))));
    Ok(match new {
        _ if conflict.is_none() => vec![entry.change.clone()],
        None => Vec::from_iter(has_own.then_some(Change::Delete { key })),
        Some(row) if has_other => {
            let update = Change::Update { old_key: key.clone(), key, row };
            has_own.then_some(Change::Delete { key: old_key }).into_iter().chain([update]).collect()
        }
        Some(row) if has_own => vec![Change::Update { old_key, key, row }],
        Some(row) => vec![Change::Insert { key, row }],
    })
}

/// Whether only the rule can tell if the target's row should stay: the log lacks the old values, or one of those that
/// the rule reads differs as it might by rounding.
fn is_doubtful(formula: &Formula, route: &Route, entry: &Entry, own: &Row) -> bool {
    let is_read = |place: usize| formula.filter_reads.iter().any(|read| read % route.columns.len() == place);
    match &entry.old {
        Some(old) if route.table.has_old_rows => route.unequal(old, own).any(is_read),
        _ => entry.change.row().is_some_and(|new| !route.agree(new, own)),
    }
}

/// A row that is missing has NULL in each column.
fn holds(formula: &Formula, route: &Route, rows: [Option<&Row>; 3]) -> Result<bool> {
    let fields = rows.into_iter().flat_map(|row| {
        row.into_iter().flat_map(Row::fields).chain(std::iter::repeat(Field::Null)).take(route.columns.len())
    });
    let about =
        |error: Error| error.about(format_args!("subscription \"{}\": CONFLICT_ACTION", route.subscription.name));
    Ok((formula.evaluate)(&[Row::new(Vec::from_iter(fields))], &[]).map_err(about)?.pop().flatten().is_some())
}

fn refusal(route: &Route, change: &Change, conflict: Conflict, key: &str) -> Error {
    let verb = change.operation().to_ascii_lowercase();
    let (state, problem) = match conflict {
        Conflict::Missing => (SqlState::NO_DATA_FOUND, format!("has no row with {key} to {verb}")),
        Conflict::Duplicate => (SqlState::UNIQUE_VIOLATION, format!("has a duplicate key for the {verb} of {key}")),
        Conflict::Differing => {
            (SqlState::INTEGRITY_VIOLATION, format!("has other values than the source had in the row {key} to {verb}"))
        }
    };
    target::conflict(route, state, &problem)
}
