//! A queue's row in the target's position table.
//!
//! Every transaction of the queue moves that row from where it was left, and fails if it is not there. So the rows and
//! the position cannot part, and of two appliers only one gets a transaction in.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{
    Column, Edit, EditKind, Error, NewTable, Result, Row, Shape, SqlState, Table, TableName, postgres_literal,
};
use fedgate_catalog::{Id, Queue};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::host::{Client, Link};
use crate::replica::Replica;
use crate::target::{self, Expectation, Step, Writing};

const TABLE: &str = "fedgate_position";
const COLUMNS: [(&str, Type); 4] =
    [("source_id", Type::Varchar(Some(100))), ("thread_id", Type::Int4), ("trx_id", Type::Int8), ("state", Type::Text)];
/// Of the table, and of the JSON in its last column.
const FORMAT: u32 = 1;
const THREAD: &str = "0";
const RETIRED: &str = "-1";
/// That of the transactions which move the position.
pub const ROLE: &str = "apply";

/// By subscription.
pub type Replicas = BTreeMap<Id, Replica>;

#[derive(Serialize, Deserialize)]
struct State<T> {
    format: u32,
    /// For whoever reads the table.
    queue: String,
    replicas: T,
}

#[derive(Clone)]
pub struct Position {
    pub slot: String,
    /// All transactions before this are applied.
    pub trx_id: u64,
    pub replicas: Replicas,
}

pub struct PositionTable {
    name: TableName,
    columns: Vec<Column>,
    queue: Arc<Queue>,
}

impl PositionTable {
    /// It is created if it is missing.
    pub async fn open(link: &Link) -> Result<Self> {
        let name = Self::name(link)?;
        let columns = COLUMNS.map(|(name, ty)| (name.to_owned(), ty));
        let key = columns[..2].iter().map(|(name, _)| name.clone()).collect();
        let found = target::ensure(link, NewTable { name: name.clone(), columns: columns.into(), key }).await;
        let Table { name, columns, .. } = found.map_err(|error| match error.state {
            SqlState::INSUFFICIENT_PRIVILEGE | SqlState::UNDEFINED_SCHEMA => {
                error.about(format_args!("could not create the position table {name}")).with_hint(format!(
                    "At the target, run GRANT CREATE ON SCHEMA {} TO the mapping's user, or give the queue another \
                     POSITION_SCHEMA.",
                    name.schema
                ))
            }
            _ => error,
        })?;
        if !columns.iter().map(|column| &*column.name).eq(COLUMNS.map(|(name, _)| name)) {
            let message =
                format!("{name} on server \"{}\" is not a position table of this fedgate", link.target_name());
            return Err(
                Error::new(SqlState::DUPLICATE_TABLE, message).with_hint("Give the queue another POSITION_SCHEMA.")
            );
        }
        Ok(Self { name, columns, queue: link.queue.clone() })
    }

    fn name(link: &Link) -> Result<TableName> {
        let server = link.catalog.server_by_id(link.queue.target)?;
        let usual = link.target_wrapper()?.position_schema(&server.options).ok_or_else(|| {
            Error::unsupported(format!("replicating to server \"{}\"", server.name))
                .with_hint("A queue's target is PostgreSQL, MySQL or SQLite. For others, use LOAD.")
        })?;
        Ok(TableName::new(link.queue.options.get(Queue::POSITION_SCHEMA).unwrap_or(usual), TABLE))
    }

    /// The row that is not retired, as the client's transaction sees it.
    pub async fn read(&self, client: &dyn Client) -> Result<Option<Position>> {
        let condition = format!("{} AND trx_id >= 0", own_rows(&self.queue));
        let rows = client.select(self.queue.target, &self.name, &COLUMNS.map(|(name, _)| name), &condition).await?;
        let rows: Vec<_> = rows.try_collect().await?;
        let Some(row) = rows.iter().flat_map(Row::all).next() else { return Ok(None) };
        let damaged = || {
            Error::new(SqlState::INVALID_TEXT, format!("the queue's row in {} is damaged", self.name))
                .with_hint("Delete the row, and run REFRESH SUBSCRIPTION for each of the queue's.")
        };
        let texts: Vec<_> = row.fields().map(|field| Type::utf8(field.bytes())).collect::<Result<_>>()?;
        let [source_id, _, trx_id, state] = texts[..] else { return Err(damaged()) };
        let state: State<serde_json::Value> = serde_json::from_str(state).map_err(|_| damaged())?;
        if state.format > FORMAT {
            return Err(Error::newer_format(format_args!("the position table {}", self.name), state.format, FORMAT));
        }
        Ok(Some(Position {
            slot: source_id.split_once('/').ok_or_else(damaged)?.1.to_owned(),
            trx_id: trx_id.parse().map_err(|_| damaged())?,
            replicas: serde_json::from_value(state.replicas).map_err(|_| damaged())?,
        }))
    }

    /// The compare-and-set. The replicas are written only if they are given.
    pub fn advance(&self, slot: &str, from: u64, to: u64, replicas: Option<&Replicas>) -> Result<Step> {
        let state = replicas.map(|own| self.state(own)).transpose()?;
        Ok(self.update(slot, from, &to.to_string(), state.as_deref()))
    }

    /// Puts the row of a new slot in the place of the old one's.
    pub fn replace(&self, old: Option<&Position>, new: &Position) -> Result<Vec<Step>> {
        let row =
            Row::of_texts(&[&self.source_id(&new.slot), THREAD, &new.trx_id.to_string(), &self.state(&new.replicas)?]);
        let retirement = old.map(|old| self.update(&old.slot, old.trx_id, RETIRED, Some("")));
        Ok(retirement.into_iter().chain([self.step(EditKind::Insert, 0, 0..4, row)]).collect())
    }

    /// For a queue that has been dropped.
    pub async fn forget(link: &Link) -> Result<()> {
        let writing = Writing::begin(link, ROLE).await?;
        writing.run(vec![Step::Delete(Self::name(link)?, own_rows(&link.queue))]).await?;
        writing.commit().await
    }

    fn update(&self, slot: &str, from: u64, trx_id: &str, state: Option<&str>) -> Step {
        let (source_id, old) = (self.source_id(slot), from.to_string());
        let values = Vec::from_iter([&source_id, THREAD, &old, trx_id].into_iter().chain(state));
        self.step(EditKind::Update, 3, 2..values.len() - 1, Row::of_texts(&values))
    }

    fn step(&self, kind: EditKind, key: usize, columns: std::ops::Range<usize>, row: Row) -> Step {
        let (key, columns) = (self.columns[..key].to_vec(), self.columns[columns].to_vec());
        let shape = Arc::new(Shape { table: self.name.clone(), kind, key, columns });
        Step::Edit(Edit { shape, rows: vec![row] }, Expectation::Position)
    }

    fn source_id(&self, slot: &str) -> String {
        format!("{}/{slot}", self.queue.token)
    }

    fn state(&self, replicas: &Replicas) -> Result<String> {
        serde_json::to_string(&State { format: FORMAT, queue: self.queue.name.clone(), replicas })
            .map_err(Error::internal)
    }
}

fn own_rows(queue: &Queue) -> String {
    format!("source_id LIKE {}", postgres_literal(&format!("{}/%", queue.token)))
}
