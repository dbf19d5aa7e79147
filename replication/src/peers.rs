//! What a subscription needs beside its own tables if it is a peer or has CONFLICT_ACTION 'LATEST'.
//!
//! Each of a queue's transactions starts with a change to its position table. So a source's log, if it shows that
//! table, tells which queue has made a transaction. It tells each change's version by the table of versions.

use std::cmp::Reverse;

use fedgate_api::types::{NAME_BYTES, Type};
use fedgate_api::{Field, Result, Row, SourceTable, TableName, Versioned};
use fedgate_catalog::{Id, Queue, Snapshot, Subscription};

use crate::capture::Tables;
use crate::host::{Host, Link};
use crate::position::PositionTable;
use crate::refresh::changed;
use crate::route::Route;
use crate::target::WRITES;

#[derive(Clone)]
pub struct Version {
    /// In microseconds. It is 0 for a row that has not changed since its table has had versions.
    pub time: i64,
    pub node: String,
    /// The time of the one that it has replaced at that node, if the log says so.
    pub prior: i64,
}

impl Version {
    /// The greater wins. At the same time that is the node which has joined first.
    pub fn rank(&self) -> (i64, Reverse<&str>) {
        (self.time, Reverse(&self.node))
    }

    pub fn is_first(&self) -> bool {
        self.time == 0
    }

    /// From a time and a node. Without a time it is the first of that node, or of the one that is given.
    pub fn stored<'a>(mut fields: impl Iterator<Item = Field<'a>>, node: Option<&str>) -> Option<Self> {
        let (time, own) =
            (number(fields.next()?), Type::utf8(fields.next()?.bytes()).ok().filter(|own| !own.is_empty()));
        Some(Self { time: time.unwrap_or(0), node: own.or(node)?.to_owned(), prior: 0 })
    }

    /// From a row of the source's versions, with its key and whether it is bare. `None` if it has no time.
    pub fn logged(route: &Route, names: &[String], row: &Row) -> Option<(Row, Self, bool)> {
        let field = |name: &str| row.fields().nth(names.iter().position(|own| own == name)?);
        let (time, prior) = (number(field(Versioned::TIME)?)?, number(field(Versioned::PRIOR)?).unwrap_or(0));
        let version = Self { time, node: Type::utf8(field(Versioned::NODE)?.bytes()).ok()?.to_owned(), prior };
        let key = route.table.key.iter().zip(&route.key).map(|(name, place)| Some(route.adapt(*place, field(name)?)));
        Some((Row::new(key.collect::<Option<Vec<_>>>()?), version, field(Versioned::BARE)?.bytes() == b"t"))
    }
}

fn number(field: Field) -> Option<i64> {
    Type::utf8(field.bytes()).ok()?.parse().ok()
}

pub fn versions_table(table: &TableName) -> TableName {
    let mut name = format!("fedgate_versions_{}", table.name);
    if name.len() > NAME_BYTES {
        let sum = format!("_{:08x}", crc32fast::hash(table.name.as_bytes()));
        name.replace_range(name.floor_char_boundary(NAME_BYTES - sum.len()).., &sum);
    }
    TableName::new(&table.schema, name)
}

pub fn versioned(table: &TableName, key: Vec<String>) -> Versioned {
    Versioned { table: table.clone(), versions: versions_table(table), key }
}

pub fn at_source(route: &Route) -> Versioned {
    versioned(&route.subscription.tables.source, route.table.key.clone())
}

pub fn at_target(route: &Route) -> Versioned {
    versioned(&route.target, route.key.iter().map(|place| route.columns[*place].name.clone()).collect())
}

/// Its source and its target, each with its server.
pub fn ends<'a>(subscription: &'a Subscription, queue: &Queue) -> [(Id, &'a TableName); 2] {
    [(queue.source, &subscription.tables.source), (queue.target, &subscription.tables.target)]
}

/// Has both its tables keep versions. Returns the source's node.
pub async fn keep_versions(link: &Link, route: &Route) -> Result<String> {
    let keep = async |server: Id, table: Versioned| {
        let others = link.catalog.subscriptions().filter(|own| own.is_versioned());
        let joined = others.filter_map(|own| {
            let ends = ends(own, link.catalog.queue_by_id(own.queue).ok()?);
            Some((own.id, ends.iter().position(|end| *end == (server, &table.table))?))
        });
        let (subscription, end) = joined.min().unwrap_or_default();
        let (client, node) = (link.client()?, format!("{subscription:010x}{end}{}", crate::token()));
        let lease = client.begin(server, WRITES).await?;
        let node = lease.keep_versions(table, node).await?;
        lease.commit().await.map(|()| node)
    };
    keep(link.queue.target, at_target(route)).await?;
    keep(link.queue.source, at_source(route)).await
}

/// The other tables that the log of its source must show.
pub fn companions(host: &dyn Host, catalog: &Snapshot, subscription: &Subscription) -> Vec<TableName> {
    let muted = catalog.queues().filter(|queue| subscription.peering.muted.contains(&queue.token));
    let positions = muted.filter_map(|queue| PositionTable::name(host, catalog, queue).ok());
    positions.chain(subscription.is_versioned().then(|| versions_table(&subscription.tables.source))).collect()
}

pub fn surveyed(tables: &Tables, names: &[TableName]) -> Result<Vec<SourceTable>> {
    names.iter().map(|name| tables.get(name).cloned().ok_or_else(changed)?).collect()
}
