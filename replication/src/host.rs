//! What replication needs of the gateway, whose client it is.

use std::sync::Arc;

use async_trait::async_trait;
use fedgate_api::types::Type;
use fedgate_api::{Column, Error, Lease, Pool, Result, Row, RowsStream, Scope, TableName, TransactionRequest, Wrapper};
use fedgate_catalog::{Computation, Id, Queue, Snapshot};

pub trait Host: Send + Sync {
    /// Its work ends when it is dropped or the scope fires.
    fn client(&self, catalog: &Snapshot, user: Id, scope: &Scope) -> Result<Box<dyn Client>>;

    /// The `column = constant` that a condition demands, each as a name and a value.
    fn equalities(&self, condition: &str) -> Result<Vec<(String, String)>>;

    fn wrapper(&self, catalog: &Snapshot, server: Id) -> Result<&'static dyn Wrapper>;

    /// It takes rows of the computation's table.
    fn computation(&self, link: &Link, computation: &Computation) -> Result<Formula>;

    /// A condition as a filter. It takes three rows in one, which it knows as `old`, `new` and `target`.
    fn judgement(&self, link: &Link, condition: &str, columns: &[Column]) -> Result<Formula>;
}

/// Expressions whose values depend on nothing but the row. What they read are places in that.
pub struct Formula {
    pub outputs: Vec<Output>,
    pub filter_reads: Vec<usize>,
    /// Gives each row's outputs, or `None` if it does not pass the filter. A value that is not known counts as NULL.
    /// The outputs at the places that come second are left out.
    pub evaluate: Box<Evaluate>,
}

pub type Evaluate = dyn Fn(&[Row], &[usize]) -> Result<Vec<Option<Row>>> + Send + Sync;

pub struct Output {
    pub name: String,
    pub ty: Type,
    pub reads: Vec<usize>,
}

/// One user's session, for at most one transaction. Conditions are in the gateway's SQL.
#[async_trait]
pub trait Client: Send + Sync {
    fn pool(&self, server: Id) -> Result<Arc<Pool>>;

    /// The transaction's, if it has begun at that server.
    async fn lease(&self, server: Id) -> Result<Lease>;

    /// Waits for the outcome of the transactions that are writing the tables.
    async fn await_writers(&self, server: Id, tables: Vec<TableName>) -> Result<()>;

    /// Its caller commits through the lease.
    async fn begin(&self, server: Id, request: TransactionRequest) -> Result<Lease>;

    async fn delete(&self, server: Id, table: &TableName, condition: &str) -> Result<()>;

    /// The rows are in text format.
    async fn select(&self, server: Id, table: &TableName, columns: &[&str], condition: &str) -> Result<RowsStream>;
}

/// A queue as one catalog defines it, and the way to its servers.
#[derive(Clone)]
pub struct Link {
    pub host: Arc<dyn Host>,
    pub catalog: Snapshot,
    pub queue: Arc<Queue>,
    pub scope: Scope,
}

impl Link {
    /// Whose user mappings it has.
    pub fn owner(&self) -> Result<Id> {
        self.catalog.properties(self.queue.id).owner.ok_or_else(|| Error::internal("a queue has no owner"))
    }

    pub(crate) fn client(&self) -> Result<Box<dyn Client>> {
        self.host.client(&self.catalog, self.owner()?, &self.scope)
    }

    pub(crate) fn source_wrapper(&self) -> Result<&'static dyn Wrapper> {
        self.host.wrapper(&self.catalog, self.queue.source)
    }

    pub(crate) fn target_wrapper(&self) -> Result<&'static dyn Wrapper> {
        self.host.wrapper(&self.catalog, self.queue.target)
    }

    pub(crate) fn target_name(&self) -> &str {
        self.catalog.server_by_id(self.queue.target).map_or("", |server| &server.name)
    }
}
