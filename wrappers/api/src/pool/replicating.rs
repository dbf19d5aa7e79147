//! The operations of a lease that replication reads or writes through.

use futures::FutureExt;
use futures::stream::BoxStream;

use super::{Lease, produced};
use crate::types::Type;
use crate::{
    Apply, Connection, Edit, Error, Reference, RelayEvent, Result, Row, TableName, Versioned, Versions, Visibility,
};

/// Freeing more takes so long that the target should not wait for it.
const MANY_ROWS: usize = 5000;

impl Lease {
    pub async fn begin_copy(&self, parts: Vec<TableName>) -> Result<Visibility> {
        self.open(parts, |connection, parts| connection.begin_copy(parts)).await
    }

    pub fn copy(&self, part: TableName, columns: Vec<String>) -> BoxStream<'static, Result<RelayEvent>> {
        let (sink, events) = self.relay_sink();
        produced(
            events,
            self.call(|worker| async move { worker.connection.copy(&part, &columns, &sink).await }.boxed()),
        )
    }

    pub async fn claim(&self, name: String) -> Result<()> {
        self.call(|worker| async move { applier(&mut *worker.connection)?.claim(&name).await }.boxed()).await
    }

    pub async fn edit(&self, edits: Vec<Edit>) -> Result<Vec<u64>> {
        self.call(|worker| {
            async move {
                let counts = applier(&mut *worker.connection)?.edit(&edits).await;
                if edits.iter().any(|edit| edit.rows.len() > MANY_ROWS) {
                    tokio::task::spawn_blocking(|| drop(edits));
                }
                counts
            }
            .boxed()
        })
        .await
    }

    pub async fn fetch(&self, fetches: Vec<Edit>) -> Result<Vec<Vec<Option<Row>>>> {
        self.call(|worker| async move { applier(&mut *worker.connection)?.fetch(&fetches).await }.boxed()).await
    }

    pub async fn add_column(&self, table: TableName, name: String, ty: Type) -> Result<()> {
        self.call(move |worker| {
            async move { applier(&mut *worker.connection)?.add_column(&table, &name, ty).await }.boxed()
        })
        .await
    }

    pub async fn references(&self) -> Result<Vec<Reference>> {
        self.open((), |connection, ()| async move { applier(connection)?.references().await }.boxed()).await
    }

    pub async fn unique_keys(&self, table: TableName) -> Result<u64> {
        self.open(table, |connection, table| async move { applier(connection)?.unique_keys(table).await }.boxed()).await
    }

    pub async fn has_procedure(&self, name: TableName, arguments: usize) -> Result<bool> {
        self.open((name, arguments), |connection, (name, arguments)| {
            async move { applier(connection)?.has_procedure(name, *arguments).await }.boxed()
        })
        .await
    }

    pub async fn keep_versions(&self, table: Versioned, node: String) -> Result<String> {
        self.call(|worker| async move { versions(&mut *worker.connection)?.keep(&table, &node).await }.boxed()).await
    }

    pub async fn discard_versions(&self, table: Versioned) -> Result<()> {
        self.call(|worker| async move { versions(&mut *worker.connection)?.discard(&table).await }.boxed()).await
    }

    pub async fn reserve_versions(&self, table: Versioned, fetch: Edit) -> Result<()> {
        self.call(|worker| async move { versions(&mut *worker.connection)?.reserve(&table, &fetch).await }.boxed())
            .await
    }

    pub fn read_versions(&self, table: Versioned, columns: Vec<String>) -> BoxStream<'static, Result<RelayEvent>> {
        let (sink, events) = self.relay_sink();
        let reading = self.call(|worker| {
            async move { versions(&mut *worker.connection)?.read(&table, &columns, &sink).await }.boxed()
        });
        produced(events, reading)
    }
}

fn applier(connection: &mut dyn Connection) -> Result<&mut dyn Apply> {
    connection.applier().ok_or_else(|| Error::unsupported("replicating to this kind of server"))
}

fn versions(connection: &mut dyn Connection) -> Result<&mut dyn Versions> {
    applier(connection)?.versions().ok_or_else(|| Error::unsupported("keeping versions at this kind of server"))
}
