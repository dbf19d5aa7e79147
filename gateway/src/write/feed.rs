//! Takes a query's rows to a target.
//!
//! Between two PostgreSQL servers they pass undecoded if each column has the binary form that its target reads. Any
//! other rows become Arrow batches, and are converted by the rules of assignment.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use fedgate_api::types::Type;
use fedgate_api::{
    Action, Chunk, Column, Format, Layout, Lease, Result, ResultColumn, Spooled, WriteCounts, WriteRequest,
};
use fedgate_catalog::{Id, Nickname};
use fedgate_replication::CursorLoad;
use futures::{StreamExt, TryStreamExt};

use crate::context::Context;
use crate::engine::Assignment;
use crate::plan::Plan;
use crate::sources::{self, Leases};

/// A query with its leases, among them the target's.
pub struct Feed {
    plan: Plan,
    leases: Leases,
    server: Id,
    /// As a relayed query's source described them.
    described: Vec<ResultColumn>,
    pub columns: Vec<(String, Type)>,
}

/// What is to be done with the rows.
pub struct Delivery<'a> {
    pub target: &'a Nickname,
    pub columns: Vec<Column>,
    pub action: Action,
    pub returning: bool,
    pub rows_read: Arc<AtomicU64>,
}

impl Feed {
    /// `server` is to be written.
    pub async fn open(plan: Plan, server: Id, context: &Context) -> Result<Self> {
        let leases = context.leases(&plan.reads(), Some(server)).await?;
        let (described, columns) = match &plan {
            Plan::Relay(relayed) => {
                let described = relayed.columns(&leases[&relayed.server.id]).await?;
                let column = |column: &ResultColumn| (column.name.clone(), Type::from_oid(column.oid, column.modifier));
                (described.clone(), described.iter().map(column).collect())
            }
            Plan::Engine(plan, ..) => (Vec::new(), plan.columns.clone()),
        };
        Ok(Self { plan, leases, server, described, columns })
    }

    pub fn target(&self) -> &Lease {
        &self.leases[&self.server]
    }

    /// How many rows its planner expects.
    pub async fn estimate(&self) -> Result<Option<u64>> {
        match &self.plan {
            Plan::Relay(plan) => plan.estimate(&self.leases[&plan.server.id]).await,
            Plan::Engine(plan, ..) => Ok(plan.estimate()),
        }
    }

    /// The query has a column for each of the action's identity and each of the delivery's columns.
    pub async fn deliver(self, delivery: Delivery<'_>, context: &Context) -> Result<(WriteCounts, Spooled)> {
        let Delivery { target, columns, action, returning, rows_read } = delivery;
        let (lease, zone) = (self.target().clone(), &context.settings.zone);
        let mut request = WriteRequest {
            table: target.table.name.clone(),
            columns,
            action,
            layout: Layout::Batches,
            returning: returning.then(|| target.table.columns.clone()),
            time_zone: zone.name().to_owned(),
        };
        let (types, fields): (Vec<_>, Vec<_>) =
            self.columns.iter().zip(request.fields()).map(|((_, ty), field)| (*ty, field.clone())).unzip();
        let mut assignment = Assignment::new(&types, &fields, matches!(request.action, Action::Load(_)), zone)?;
        let reads_target_server = self.plan.reads().contains_key(&self.server);
        let takes_tuples = sources::wrapper(&context.catalog.server_by_id(self.server)?.wrapper)?.relays();
        let formats = types.iter().zip(&fields).map(|(from, field)| undecoded(*from, field.ty));
        let formats = formats.collect::<Option<Vec<_>>>().filter(|_| takes_tuples && !fields.is_empty());
        let Self { plan, leases, described, .. } = self;
        let assign = move |batch: Result<_>| assignment.apply(&batch?).map(Chunk::Batch);
        let chunks = match (plan, formats) {
            (Plan::Relay(plan), Some(formats)) => {
                request.layout = Layout::Tuples;
                let lease = &leases[&plan.server.id];
                plan.tuples(lease, described, formats).map_ok(Chunk::Tuples).boxed()
            }
            (Plan::Relay(plan), None) => {
                let lease = &leases[&plan.server.id];
                plan.batches(lease, described).map(assign).boxed()
            }
            (Plan::Engine(plan, ..), _) => plan.batches(&leases, context).map(assign).boxed(),
        };
        drop(leases);
        CursorLoad { chunks, target: lease, request, reads_target_server, rows_read }.run().await
    }
}

/// The format in which a source's value is, as it stands, the binary form of the target's type. A length or a scale may
/// differ, since the target applies its own as an assignment would.
fn undecoded(from: Type, to: Type) -> Option<Format> {
    // These name objects of one database, or have no binary form.
    let is_portable = |name: String| {
        !["reg", "aclitem", "pg_node"].iter().any(|start| name.trim_start_matches('_').starts_with(start))
    };
    match (from, to) {
        (Type::Text | Type::Varchar(_), Type::Text | Type::Varchar(_) | Type::Char(_)) => Some(Format::Binary),
        // The binary form of these is their text.
        (Type::Opaque(_), Type::Enum | Type::Text) if from.internal_name().is_none() => Some(Format::Text),
        _ => (from.oid() == to.oid() && from.internal_name().is_some_and(is_portable)).then_some(Format::Binary),
    }
}
