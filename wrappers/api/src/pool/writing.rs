//! The operations of a lease that holds a client's transaction.

use std::time::Duration;

use futures::future::{pending, try_join};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::mpsc;

use super::lease::{IN_FLIGHT, lost, relay_of};
use super::{Lease, Spooled, produced};
use crate::{
    Backend, Chunk, Column, Error, NewTable, RelayEvent, RelayRequest, Result, Savepoint, Signature, SqlState,
    TableName, TransactionRequest, TruncateRequest, WriteCounts, WriteRequest,
};

/// How long a statement that is stopped during its commit still waits to learn the outcome.
const COMMIT_GRACE: Duration = Duration::from_secs(1);

/// None of these that writes is ever tried twice.
impl Lease {
    pub async fn begin(&self, request: TransactionRequest) -> Result<Backend> {
        self.open(request, |connection, request| connection.begin(*request)).await
    }

    pub async fn savepoint(&self, savepoint: Savepoint) -> Result<()> {
        self.call(move |worker| worker.connection.savepoint(savepoint)).await
    }

    pub async fn row_identity(&self, table: TableName) -> Result<Vec<Column>> {
        self.open(table, |connection, table| connection.row_identity(table)).await
    }

    pub async fn lock(&self, table: TableName) -> Result<()> {
        self.call(|worker| async move { worker.connection.lock(&table).await }.boxed()).await
    }

    pub async fn truncate(&self, request: TruncateRequest) -> Result<()> {
        self.call(|worker| async move { worker.connection.truncate(&request).await }.boxed()).await
    }

    pub async fn create(&self, table: NewTable) -> Result<()> {
        self.call(|worker| async move { worker.connection.create(&table).await }.boxed()).await
    }

    /// Also returns the rows that the request asks to have back.
    pub async fn write(
        &self,
        request: WriteRequest,
        mut chunks: BoxStream<'static, Result<Chunk>>,
    ) -> Result<(WriteCounts, Spooled)> {
        // Only an explicit `None` ends the target's input. A source that fails must not look like one that is done.
        let (sender, receiver) = mpsc::channel::<Option<Chunk>>(IN_FLIGHT);
        let input = stream::unfold(receiver, |mut receiver| async {
            match receiver.recv().await {
                Some(chunk) => Some((chunk?, receiver)),
                None => pending().await,
            }
        });
        let (monitor, mut returned) = (self.monitor.clone(), self.spool());
        let input = input.inspect(move |chunk| monitor.count(chunk.rows())).boxed();
        let writing = self.call(|worker| {
            async move {
                let counts = worker.connection.write(&request, input, &mut returned).await?;
                Ok((counts, returned.finish().await?))
            }
            .boxed()
        });
        let feeding = async {
            loop {
                let chunk = chunks.try_next().await?;
                let last = chunk.is_none();
                if sender.send(chunk).await.is_err() || last {
                    return Ok(());
                }
            }
        };
        Ok(try_join(writing, feeding).await?.0)
    }

    pub fn relay_changes(&self, requests: Vec<RelayRequest>) -> BoxStream<'static, Result<RelayEvent>> {
        let (sink, events) = self.relay_sink();
        let changing = self
            .call(|worker| async move { relay_of(&mut *worker.connection)?.change(&requests, &sink).await }.boxed());
        produced(events, changing)
    }

    /// From now on the connection may be in any state, so it is closed when the lease ends.
    pub async fn dedicate(&self, time_zone: String) -> Result<()> {
        self.open(time_zone, |connection, time_zone| connection.dedicate(time_zone)).await?;
        self.call(|worker| {
            worker.dedicated = true;
            async { Ok(()) }.boxed()
        })
        .await
    }

    pub async fn prepare_native(&self, sql: String, parameter_types: Vec<u32>) -> Result<Signature> {
        self.call(|worker| async move { worker.connection.prepare_native(&sql, &parameter_types).await }.boxed()).await
    }

    pub fn pass_through(&self, request: RelayRequest) -> BoxStream<'static, Result<RelayEvent>> {
        let (sink, events) = self.relay_sink();
        produced(
            events,
            self.call(|worker| async move { worker.connection.pass_through(&request, &sink).await }.boxed()),
        )
    }

    /// Once the commit itself has started, it runs to its end whatever the scope does. If the scope fires and the
    /// source does not answer soon, the caller is told that the outcome is unknown.
    pub async fn commit(&self) -> Result<()> {
        let ticket = self.call(|worker| worker.connection.prepare_commit()).await?;
        let (scope, statement) = (self.scope.clone(), self.statement.clone());
        let outcome = self.submit(|worker| {
            async move {
                scope.check().and(statement.check())?;
                match (worker.connection.commit(&statement).await, ticket) {
                    (Err(unknown), Some(ticket)) if unknown.state == SqlState::OUTCOME_UNKNOWN => {
                        match statement.run(worker.pool.outcome(&ticket)).await {
                            Ok(true) => Ok(()),
                            Ok(false) => Err(Error::not_committed(&worker.pool.endpoint.server)),
                            Err(_) => Err(unknown),
                        }
                    }
                    (outcome, _) => outcome,
                }
            }
            .boxed()
        });
        let giving_up = async {
            let reason = self.statement.cancelled().await;
            tokio::time::sleep(COMMIT_GRACE).await;
            reason
        };
        tokio::select! {
            biased;
            outcome = outcome => outcome.unwrap_or_else(|_| Err(lost(&self.scope))),
            reason = giving_up => Err(Error::outcome_unknown(&reason)),
        }
    }

    /// For a lease that outlasts its transaction. Nobody has to wait for it.
    pub fn roll_back(&self) {
        let scope = self.scope.clone();
        drop(self.submit(|worker| async move { scope.run(worker.connection.rollback()).await }.boxed()));
    }
}
