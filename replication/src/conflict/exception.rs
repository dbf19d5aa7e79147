//! What is kept of a conflict or a skipped change, in the journal. A change that is tried again replaces its own
//! record.

use fedgate_api::types::Type;
use fedgate_api::{Field, Result, Row};

use crate::journal::Journal;
use crate::replay::{Entry, Origin};
use crate::route::{Route, object, shown};

const SHOWN_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub enum Conflict {
    Missing,
    Duplicate,
    Differing,
}

pub struct Exception {
    pub subscription: String,
    /// Those of the source's transaction, and the change's place in it.
    pub position: i64,
    pub committed: jiff::Timestamp,
    pub(super) ordinal: i64,
    pub operation: String,
    pub key: String,
    pub conflict: Option<String>,
    /// What became of the change: `applied`, `ignored`, `stopped` or `skipped`.
    pub outcome: String,
    /// The source's old and new row and the target's, as JSON.
    pub rows: [Option<String>; 3],
}

pub struct Kept {
    pub id: i64,
    pub time: jiff::Timestamp,
    pub queue: String,
    pub exception: Exception,
}

fn time(microseconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(microseconds).unwrap_or_default()
}

impl Exception {
    fn new(
        route: &Route,
        Origin { stamp, ordinal, .. }: Origin,
        operation: &str,
        key: String,
        [old, new]: [Option<String>; 2],
    ) -> Self {
        Self {
            subscription: route.subscription.name.clone(),
            position: stamp.position as i64,
            committed: time(stamp.time),
            ordinal: ordinal as i64,
            operation: operation.to_owned(),
            key,
            conflict: None,
            outcome: "skipped".to_owned(),
            rows: [old, new, None],
        }
    }

    /// It counts as skipped until it is settled.
    pub fn of(route: &Route, entry: &Entry) -> Self {
        let key = entry.change.keys().next().map(|key| route.shown(key.fields())).unwrap_or_default();
        let rows = [entry.old_row(route).as_ref(), entry.change.row()].map(|row| row.map(|row| route.json(row)));
        let operation = if entry.origin.is_load { "REFRESH" } else { entry.change.operation() };
        Self::new(route, entry.origin, operation, key, rows)
    }

    /// For a skipped change of which no row for the target can be made. It has the source's own `fields`.
    pub fn uncomputed(
        route: &Route,
        origin: Origin,
        fields: &[String],
        rows: [Option<&Row>; 2],
        is_update: bool,
    ) -> Self {
        let ty =
            |name: &String| route.table.columns.iter().find(|own| own.name == *name).map_or(Type::Text, |own| own.ty);
        let json = |row: &Row| object(fields.iter().zip(row.fields()).map(|(name, field)| (&**name, ty(name), field)));
        let values = rows.into_iter().flatten().take(1).flat_map(Row::fields);
        let key = fields
            .iter()
            .zip(values)
            .filter(|(name, field)| route.table.key.contains(name) && *field != Field::Unchanged);
        let operation = match rows {
            _ if is_update => "UPDATE",
            [None, _] => "INSERT",
            _ => "DELETE",
        };
        Self::new(
            route,
            origin,
            operation,
            shown(key.map(|(name, field)| (&**name, field))),
            rows.map(|row| row.map(json)),
        )
    }

    pub fn meeting(mut self, route: &Route, conflict: Conflict, target: Option<&Row>) -> Self {
        let conflict = match conflict {
            Conflict::Missing => "missing row",
            Conflict::Duplicate => "duplicate key",
            Conflict::Differing => "different values",
        };
        (self.conflict, self.rows[2]) = (Some(conflict.to_owned()), target.map(|row| route.json(row)));
        self
    }

    /// By whether the change wins. `None` stops the queue.
    pub fn settled(self, wins: Option<bool>) -> Self {
        Self { outcome: wins.map_or("stopped", |wins| if wins { "applied" } else { "ignored" }).to_owned(), ..self }
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        500 + self.rows.iter().flatten().map(String::len).sum::<usize>()
    }
}

impl Journal {
    /// A change that has stopped its queue and is then skipped keeps its conflict.
    pub fn keep(&self, queue: &str, exceptions: &[Exception]) -> Result<()> {
        let sql = "INSERT INTO exceptions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
            SET (time, outcome) = (excluded.time, excluded.outcome), conflict = coalesce(excluded.conflict, conflict),
                target_row = iif(excluded.conflict IS NULL, target_row, excluded.target_row)";
        let now = jiff::Timestamp::now().as_microsecond();
        self.with(|database| {
            let transaction = database.unchecked_transaction()?;
            for Exception { subscription, position, committed, ordinal, operation, key, conflict, outcome, rows } in
                exceptions
            {
                let (committed, [old, new, target]) = (committed.as_microsecond(), rows);
                let row = (
                    now,
                    queue,
                    subscription,
                    position,
                    committed,
                    ordinal,
                    operation,
                    key,
                    conflict,
                    outcome,
                    old,
                    new,
                    target,
                );
                transaction.prepare_cached(sql)?.execute(row)?;
            }
            transaction.commit()
        })
    }

    /// The oldest, as far as they fit in [`SHOWN_BYTES`], and whether there are more.
    pub fn exceptions(&self) -> Result<(Vec<Kept>, bool)> {
        let kept = |row: &rusqlite::Row| {
            let (
                id,
                now,
                queue,
                subscription,
                position,
                committed,
                ordinal,
                operation,
                key,
                conflict,
                outcome,
                old,
                new,
                target,
            ) = row.try_into()?;
            let (committed, rows) = (time(committed), [old, new, target]);
            let exception =
                Exception { subscription, position, committed, ordinal, operation, key, conflict, outcome, rows };
            Ok(Kept { id, time: time(now), queue, exception })
        };
        self.with(|database| {
            let (mut query, mut shown, mut bytes) =
                (database.prepare("SELECT * FROM exceptions ORDER BY id")?, Vec::new(), 0);
            for own in query.query_map([], kept)? {
                if bytes > SHOWN_BYTES {
                    return Ok((shown, true));
                }
                let own = own?;
                bytes += own.exception.bytes();
                shown.push(own);
            }
            Ok((shown, false))
        })
    }

    /// Returns how many there were up to that id.
    pub fn clear_exceptions(&self, last: i64) -> Result<usize> {
        self.with(|database| database.execute("DELETE FROM exceptions WHERE id <= ?", [last]))
    }
}
