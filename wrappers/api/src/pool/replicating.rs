//! The operations of a lease that replication reads or writes through.

use futures::FutureExt;
use futures::stream::BoxStream;

use super::{Lease, produced};
use crate::types::Type;
use crate::{Apply, Connection, Edit, Error, Reference, RelayEvent, Result, TableName, Visibility};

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
        self.call(|worker| async move { applier(&mut *worker.connection)?.edit(&edits).await }.boxed()).await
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
}

fn applier(connection: &mut dyn Connection) -> Result<&mut dyn Apply> {
    connection.applier().ok_or_else(|| Error::unsupported("replicating to this kind of server"))
}
