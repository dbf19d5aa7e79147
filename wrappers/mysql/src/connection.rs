//! Leads each of the pool's operations to its part of [`Session`].

use std::sync::Arc;

use async_trait::async_trait;
use fedgate_api::{
    Apply, Backend, BatchSink, Canceller, Chunk, Column, Connection, Monitor, NewTable, ReadRequest, RelayRequest,
    RelaySink, RemoteQuery, Result, Savepoint, Scope, Signature, Spool, Table, TableName, TableSelection,
    TransactionRequest, TruncateRequest, Visibility, Watch, WriteCounts, WriteRequest, Writer,
};
use futures::stream::BoxStream;

use crate::describe;
use crate::session::Session;

#[async_trait]
impl Connection for Session {
    fn attach(&mut self, monitor: Monitor) {
        monitor.set_pid(Some(self.backend.pid));
        (self.wire.monitor, self.wire.has_answered) = (monitor, false);
    }

    async fn describe(&mut self, schema: &str, selection: &TableSelection) -> Result<Vec<Table>> {
        self.wire.pin().await?;
        let mut tables = describe::tables(&mut self.wire, schema, selection).await?;
        tables.retain(|table| !crate::create::is_unfinished(&table.name));
        tables.extend(self.created_table(schema, selection).await?);
        Ok(tables)
    }

    async fn begin_read(&mut self, request: &ReadRequest) -> Result<()> {
        self.start_reading(request).await
    }

    async fn scan(&mut self, query: &RemoteQuery, sink: &mut BatchSink) -> Result<()> {
        self.read(query, sink).await
    }

    async fn writers(&mut self, watch: &Watch) -> Result<Vec<Writer>> {
        self.await_writers(watch).await
    }

    async fn begin(&mut self, request: TransactionRequest) -> Result<Backend> {
        self.start(request.isolation).await.map(|()| self.backend.clone())
    }

    async fn savepoint(&mut self, savepoint: Savepoint) -> Result<()> {
        self.step(savepoint).await
    }

    async fn row_identity(&mut self, table: &TableName) -> Result<Vec<Column>> {
        self.identity(table).await
    }

    async fn lock(&mut self, table: &TableName) -> Result<()> {
        self.lock_table(table).await
    }

    async fn write(
        &mut self,
        request: &WriteRequest,
        chunks: BoxStream<'static, Chunk>,
        returned: &mut Spool,
    ) -> Result<WriteCounts> {
        self.apply(request, chunks, returned).await
    }

    async fn truncate(&mut self, request: &TruncateRequest) -> Result<()> {
        self.empty(request).await
    }

    async fn create(&mut self, table: &NewTable) -> Result<()> {
        self.create_table(table).await
    }

    async fn commit(&mut self, _scope: &Scope) -> Result<()> {
        self.finish().await
    }

    async fn rollback(&mut self) -> Result<()> {
        self.end().await
    }

    async fn dedicate(&mut self, _time_zone: &str) -> Result<()> {
        self.is_dedicated = true;
        // So that one which has died in the pool is replaced now.
        self.wire.execute("DO 0").await.map(drop)
    }

    async fn prepare_native(&mut self, sql: &str, parameter_types: &[u32]) -> Result<Signature> {
        self.signature(sql, parameter_types).await
    }

    async fn pass_through(&mut self, request: &RelayRequest, events: &RelaySink) -> Result<()> {
        self.run_native(request, events).await
    }

    async fn begin_copy(&mut self, parts: &[TableName]) -> Result<Visibility> {
        self.start_copy(parts).await
    }

    async fn copy(&mut self, part: &TableName, columns: &[String], rows: &RelaySink) -> Result<()> {
        self.copy_part(part, columns, rows).await
    }

    fn applier(&mut self) -> Option<&mut dyn Apply> {
        Some(self)
    }

    fn is_busy(&self) -> bool {
        self.wire.is_busy()
    }

    async fn settle(&mut self) -> Result<()> {
        self.wire.settle().await
    }

    fn canceller(&self) -> Arc<dyn Canceller> {
        self.killer.clone()
    }

    fn is_usable(&mut self) -> bool {
        !self.wire.is_lost()
    }

    fn is_stale(&self) -> bool {
        self.wire.is_lost() && !self.wire.has_answered
    }
}
