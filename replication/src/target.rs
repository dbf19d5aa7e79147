//! A transaction at a queue's target, and the steps that it takes.

use std::sync::Arc;

use fedgate_api::{
    Edit, EditKind, Error, Isolation, Lease, NewTable, Result, SqlState, Table, TableName, TransactionRequest,
};
use fedgate_catalog::Id;

use crate::host::{Client, Link};
use crate::route::Route;

pub const WRITES: TransactionRequest = TransactionRequest { isolation: Isolation::ReadCommitted, writes: true };

pub enum Step {
    Edit(Edit, Expectation),
    /// Of two updates of one row, the second is made only if the first finds nothing.
    Either(Edit, Edit, Arc<Route>),
    /// Deletes the rows that meet a condition.
    Delete(TableName, String),
}

pub enum Expectation {
    /// Each of the edit's rows finds one.
    Rows(Arc<Route>),
    /// The same, unless the target has deleted it already.
    Remaining(Arc<Route>),
    /// The position is where it was left.
    Position,
    Nothing,
}

impl Step {
    /// Without a condition it deletes all rows.
    pub fn clear(route: &Route, condition: Option<String>) -> Self {
        match condition {
            Some(condition) => Self::Delete(route.target.clone(), condition),
            None => Self::Edit(route.edit(EditKind::Clear, [], Vec::new()), Expectation::Nothing),
        }
    }
}

/// It rolls back if it is dropped.
pub struct Writing {
    pub client: Box<dyn Client>,
    pub lease: Lease,
    server: Id,
    token: String,
}

impl Writing {
    /// One at a time of a queue's transactions has each `role`.
    pub async fn begin(link: &Link, role: &str) -> Result<Self> {
        let (client, server) = (link.client()?, link.queue.target);
        let writing =
            Self { lease: client.begin(server, WRITES).await?, client, server, token: link.queue.token.clone() };
        writing.claim(role).await.map(|()| writing)
    }

    pub async fn claim(&self, role: &str) -> Result<()> {
        self.lease.claim(format!("fedgate {} {role}", self.token)).await
    }

    pub async fn run(&self, steps: Vec<Step>) -> Result<()> {
        let mut steps = steps.into_iter().peekable();
        while steps.peek().is_some() {
            let mut run = Vec::new();
            while let Some(Step::Edit(edit, expectation)) = steps.next_if(|step| matches!(step, Step::Edit(..))) {
                run.push((edit, expectation));
            }
            self.edit(run).await?;
            match steps.next() {
                Some(Step::Either(first, second, route)) if self.lease.edit(vec![first.clone()]).await? == [0] => {
                    self.edit(vec![(second, Expectation::Rows(route))]).await?;
                }
                Some(Step::Delete(table, condition)) => self.client.delete(self.server, &table, &condition).await?,
                _ => {}
            }
        }
        Ok(())
    }

    async fn edit(&self, run: Vec<(Edit, Expectation)>) -> Result<()> {
        let split = |(edit, expectation): (Edit, _)| {
            let sample = Edit { shape: edit.shape.clone(), rows: edit.rows.iter().take(1).cloned().collect() };
            ((sample, edit.rows.len() as u64, expectation), edit)
        };
        let (checks, edits): (Vec<_>, Vec<_>) = run.into_iter().map(split).unzip();
        let counts = if edits.is_empty() { Vec::new() } else { self.lease.edit(edits).await? };
        checks.into_iter().zip(counts).try_for_each(|((sample, rows, expectation), count)| match expectation {
            Expectation::Rows(route) if count != rows => Err(miscount(&route, &sample, rows, count)),
            Expectation::Remaining(route) if count > rows => Err(miscount(&route, &sample, rows, count)),
            Expectation::Position if count != rows => {
                Err(Error::new(SqlState::OBJECT_IN_USE, "the queue's position in the target is not where it was left")
                    .with_hint("If this recurs, another gateway runs on a copy of this one's data directory. Stop it."))
            }
            _ => Ok(()),
        })
    }

    pub async fn commit(self) -> Result<()> {
        self.lease.commit().await
    }
}

/// `sample` has the first of so many `rows`.
fn miscount(route: &Route, sample: &Edit, rows: u64, found: u64) -> Error {
    let key = sample
        .rows
        .first()
        .filter(|_| rows == 1)
        .map(|row| route.shown(row.fields()))
        .unwrap_or("the changed keys".to_owned());
    let (state, problem) = match sample.shape.kind {
        EditKind::Insert => (SqlState::NO_DATA_FOUND, "has skipped a new row, by a trigger or a rule".to_owned()),
        _ if found > rows => (SqlState::CARDINALITY_VIOLATION, format!("has more than one row with {key}")),
        EditKind::Update => (SqlState::NO_DATA_FOUND, format!("has no row with {key} to update")),
        _ => (SqlState::NO_DATA_FOUND, format!("has no row with {key} to delete")),
    };
    conflict(route, state, &problem)
}

/// The `problem` is what the target table has, or lacks.
pub fn conflict(route: &Route, state: SqlState, problem: &str) -> Error {
    let (name, table) = (&route.subscription.name, &route.target);
    Error::new(state, format!("subscription \"{name}\": the target table {table} {problem}"))
        .with_hint(format!("Mend the target and run START QUEUE, or run REFRESH SUBSCRIPTION {name}."))
}

pub async fn find(link: &Link, table: &TableName) -> Result<Option<Table>> {
    let client = link.client()?;
    let lease = client.lease(link.queue.target).await?;
    let Some(found) = lease.find(table).await? else { return Ok(None) };
    // This refuses a view, and a table that has no transactions.
    lease.row_identity(found.name.clone()).await.map(|_| Some(found))
}

pub async fn describe(link: &Link, table: &TableName) -> Result<Table> {
    find(link, table).await?.ok_or_else(|| {
        let message = format!("the target table {table} does not exist on server \"{}\"", link.target_name());
        Error::new(SqlState::UNDEFINED_TABLE, message).with_hint("Create it, and run REFRESH SUBSCRIPTION.")
    })
}

/// Creates it unless it is there.
pub async fn ensure(link: &Link, table: NewTable) -> Result<Table> {
    let name = table.name.clone();
    if let Some(found) = find(link, &name).await? {
        return Ok(found);
    }
    let creating = async {
        let client = link.client()?;
        let lease = client.begin(link.queue.target, WRITES).await?;
        lease.create(table).await?;
        lease.commit().await
    };
    match creating.await {
        Ok(()) => describe(link, &name).await,
        // Another queue may have been faster.
        Err(error) => find(link, &name).await?.ok_or(error),
    }
}
