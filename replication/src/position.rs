//! A queue's row in the target's position table.
//!
//! Every transaction of the queue moves that row from where it was left, and fails if it is not there. So the rows and
//! the position cannot part, and of two appliers only one gets a transaction in.
//!
//! Each agent after the first has a row too, which lists what it has applied of the last batch that it had a share in.
//! The first commits last, and moves the queue's row past that batch. Until then the lists say what to leave out.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{
    Column, Edit, EditKind, Error, NewTable, Result, Row, Shape, SqlState, Table, TableName, postgres_literal,
};
use fedgate_catalog::{Id, Queue, Snapshot};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::host::{Client, Host, Link};
use crate::replica::Replica;
use crate::target::{self, Expectation, Step, Writing};

const TABLE: &str = "fedgate_position";
const COLUMNS: [(&str, Type); 4] =
    [("source_id", Type::Varchar(Some(100))), ("thread_id", Type::Int4), ("trx_id", Type::Int8), ("state", Type::Text)];
/// Of the table, and of the JSON in its last column.
const FORMAT: u32 = 2;
/// That of a row which only marks its transaction, and is deleted at once.
const NO_THREAD: &str = "-1";
const RETIRED: &str = "-1";
/// That of the transactions which move the position.
pub const ROLE: &str = "apply";

/// By subscription.
pub type Replicas = BTreeMap<Id, Replica>;

#[derive(Default, Serialize, Deserialize)]
struct State<'a> {
    format: u32,
    /// For whoever reads the table.
    queue: String,
    /// In the queue's own row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replicas: Option<Cow<'a, Replicas>>,
    /// In an agent's: the positions of its transactions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    done: Vec<u64>,
}

#[derive(Clone, Default)]
pub struct Position {
    pub slot: String,
    /// All transactions before this are applied.
    pub trx_id: u64,
    pub replicas: Replicas,
    /// For each agent after the first, where its last batch ended.
    pub agents: Vec<u64>,
}

impl Position {
    /// No transaction from there on is applied.
    pub fn reach(&self) -> u64 {
        self.agents.iter().copied().fold(self.trx_id, u64::max)
    }
}

pub fn role(agent: usize) -> String {
    if agent == 0 { ROLE.to_owned() } else { format!("agent {agent}") }
}

/// The token of the queue that has written a row with these fields, if it is of a position table.
pub fn writer(fields: &[String], row: &Row) -> Option<String> {
    let source_id = row.fields().next().filter(|_| fields.iter().eq(COLUMNS.map(|(name, _)| name)))?;
    Some(Type::utf8(source_id.bytes()).ok()?.split_once('/')?.0.to_owned())
}

pub struct PositionTable {
    name: TableName,
    columns: Vec<Column>,
    queue: Arc<Queue>,
}

impl PositionTable {
    /// It is created if it is missing.
    pub async fn open(link: &Link) -> Result<Self> {
        let name = Self::name(&*link.host, &link.catalog, &link.queue)?;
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

    pub fn name(host: &dyn Host, catalog: &Snapshot, queue: &Queue) -> Result<TableName> {
        let server = catalog.server_by_id(queue.target)?;
        let usual = host.wrapper(catalog, server.id)?.position_schema(&server.options).ok_or_else(|| {
            Error::unsupported(format!("replicating to server \"{}\"", server.name))
                .with_hint("A queue's target is PostgreSQL, MySQL or SQLite. For others, use LOAD.")
        })?;
        Ok(TableName::new(queue.options.get(Queue::POSITION_SCHEMA).unwrap_or(usual), TABLE))
    }

    /// The rows that are not retired, as the client's transaction sees them, and the later transactions that agents
    /// have applied.
    pub async fn read(&self, client: &dyn Client) -> Result<Option<(Position, BTreeSet<u64>)>> {
        let condition = format!("{} AND trx_id >= 0", own_rows(&self.queue));
        let rows = client.select(self.queue.target, &self.name, &COLUMNS.map(|(name, _)| name), &condition).await?;
        let rows: Vec<_> = rows.try_collect().await?;
        let mut threads =
            rows.iter().flat_map(Row::all).map(|row| self.thread(&row)).collect::<Result<BTreeMap<_, _>>>()?;
        let Some((slot, trx_id, state)) = threads.remove(&0) else { return Ok(None) };
        let replicas = state.replicas.ok_or_else(|| self.damaged())?.into_owned();
        if !threads.keys().copied().eq(1..=threads.len()) {
            return Err(self.damaged());
        }
        let done =
            threads.values().flat_map(|(.., state)| &state.done).filter(|own| **own >= trx_id).copied().collect();
        Ok(Some((
            Position { slot, trx_id, replicas, agents: threads.values().map(|(_, own, _)| *own).collect() },
            done,
        )))
    }

    /// A row's agent, and its slot, position and state.
    fn thread(&self, row: &Row) -> Result<(usize, (String, u64, State<'static>))> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let texts: Vec<_> = row.fields().map(|field| Type::utf8(field.bytes())).collect::<Result<_>>()?;
        let [source_id, thread, trx_id, state] = texts[..] else { return Err(self.damaged()) };
        let Head { format } = serde_json::from_str(state).map_err(|_| self.damaged())?;
        if format > FORMAT {
            return Err(Error::newer_format(format_args!("the position table {}", self.name), format, FORMAT));
        }
        let read = || {
            let slot = source_id.split_once('/')?.1.to_owned();
            Some((thread.parse().ok()?, (slot, trx_id.parse().ok()?, serde_json::from_str(state).ok()?)))
        };
        read().ok_or_else(|| self.damaged())
    }

    fn damaged(&self) -> Error {
        Error::new(SqlState::INVALID_TEXT, format!("the queue's row in {} is damaged", self.name))
            .with_hint("Delete the queue's rows, and run REFRESH SUBSCRIPTION for each of its subscriptions.")
    }

    /// The compare-and-set. The replicas are written only if they are given. The rows of the agents from `idle` on must
    /// be as they were, too.
    pub fn advance(&self, position: &Position, to: u64, replicas: Option<&Replicas>, idle: usize) -> Result<Vec<Step>> {
        let state = replicas.map(|own| self.state(State { replicas: Some(Cow::Borrowed(own)), ..State::default() }));
        let own = self.update(&position.slot, 0, position.trx_id, &to.to_string(), state.transpose()?.as_deref());
        let others = position.agents.iter().zip(1..).filter(|(_, agent)| *agent >= idle);
        Ok([own]
            .into_iter()
            .chain(others.map(|(at, agent)| self.update(&position.slot, agent, *at, &at.to_string(), None)))
            .collect())
    }

    /// The same for an agent after the first.
    pub fn record(&self, position: &Position, agent: usize, to: u64, done: Vec<u64>) -> Result<Step> {
        let state = self.state(State { done, ..State::default() })?;
        Ok(self.update(&position.slot, agent, position.agents[agent - 1], &to.to_string(), Some(&state)))
    }

    /// Lets the log show at once that a transaction is the queue's, where the position moves only at its end.
    pub fn mark(&self, role: &str) -> Vec<Step> {
        let source_id = self.source_id(role);
        let adding = self.step(EditKind::Insert, 0, 0..4, Row::of_texts(&[&source_id, NO_THREAD, RETIRED, ""]));
        vec![adding, self.step(EditKind::Delete, 2, 0..0, Row::of_texts(&[&source_id, NO_THREAD]))]
    }

    /// Puts the row of a new slot in the place of the old one's.
    pub fn replace(&self, old: Option<&Position>, new: &Position) -> Result<Vec<Step>> {
        let state = self.state(State { replicas: Some(Cow::Borrowed(&new.replicas)), ..State::default() })?;
        let retirement = old.map(|old| self.update(&old.slot, 0, old.trx_id, RETIRED, Some("")));
        Ok(retirement.into_iter().chain([self.no_agents(), self.insert(new, 0, &state)]).collect())
    }

    /// Makes the rows of the agents anew, with nothing done.
    pub fn enlist(&self, position: &Position, agents: usize) -> Result<Vec<Step>> {
        let state = self.state(State::default())?;
        Ok([self.no_agents()]
            .into_iter()
            .chain((1..agents).map(|agent| self.insert(position, agent, &state)))
            .collect())
    }

    /// For a queue that has been dropped.
    pub async fn forget(link: &Link) -> Result<()> {
        let (writing, name) = (Writing::begin(link, ROLE).await?, Self::name(&*link.host, &link.catalog, &link.queue)?);
        writing.run(vec![Step::Delete(name, own_rows(&link.queue))]).await?;
        writing.commit().await
    }

    fn no_agents(&self) -> Step {
        Step::Delete(self.name.clone(), format!("{} AND thread_id > 0", own_rows(&self.queue)))
    }

    fn insert(&self, Position { slot, trx_id, .. }: &Position, agent: usize, state: &str) -> Step {
        let row = Row::of_texts(&[&self.source_id(slot), &agent.to_string(), &trx_id.to_string(), state]);
        self.step(EditKind::Insert, 0, 0..4, row)
    }

    fn update(&self, slot: &str, agent: usize, from: u64, trx_id: &str, state: Option<&str>) -> Step {
        let (source_id, thread, old) = (self.source_id(slot), agent.to_string(), from.to_string());
        let values = Vec::from_iter([&source_id, &thread, &old, trx_id].into_iter().chain(state));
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

    fn state(&self, state: State) -> Result<String> {
        serde_json::to_string(&State { format: FORMAT, queue: self.queue.name.clone(), ..state })
            .map_err(Error::internal)
    }
}

fn own_rows(queue: &Queue) -> String {
    format!("source_id LIKE {}", postgres_literal(&format!("{}/%", queue.token)))
}
