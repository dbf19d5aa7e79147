//! A load that gives the target each row as a change: to a handler, or to a peer whose own rows are to stay.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fedgate_api::{Edit, Error, Result, Row, SourceTable, Stamp};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::Moment;
use super::joining::Sieve;
use crate::conflict;
use crate::host::Link;
use crate::peers::Version;
use crate::position::PositionTable;
use crate::replay::{Change, Changes, Entry, Lane, Origin, Way};
use crate::standing::Standing;
use crate::target::{Expectation, Step, Writing};

/// About so many rows go in one round.
const ROWS: usize = 2000;
/// How often a round that commits by itself is tried, while the target's own writers get in its way.
const TRIES: u32 = 10;

pub struct Feed {
    lanes: Arc<[Lane]>,
    chunks: BoxStream<'static, Result<Vec<Row>>>,
    /// The source's, if the rows have versions.
    node: Option<String>,
    sieve: Option<Sieve>,
    /// That of the last row.
    origin: Origin,
    is_refresh: bool,
    standing: Arc<Standing>,
}

impl Feed {
    pub fn new(
        lane: Lane,
        moment: &Moment,
        table: &SourceTable,
        node: Option<String>,
        sieve: Option<Sieve>,
        is_refresh: bool,
        standing: &Arc<Standing>,
    ) -> Self {
        let route = &lane.route;
        let chunks = if node.is_some() { moment.versions(route) } else { moment.rows(table.parts.clone(), route) };
        let stamp = Stamp { position: moment.position(), time: jiff::Timestamp::now().as_microsecond(), id: 0 };
        standing.counters(route.subscription.id).loaded.store(0, Relaxed);
        let (origin, standing) = (Origin { stamp, ordinal: 0, is_load: true }, standing.clone());
        Self { lanes: [lane].into(), chunks: chunks.fuse().boxed(), node, sieve, origin, is_refresh, standing }
    }

    /// A row with its version can be applied at any time, and any number of times. So the target's writers need not
    /// wait for the load's end, unless other rows must come with it.
    pub fn may_commit(&self) -> bool {
        self.node.is_some() && !self.lanes[0].rules.is_tied
    }

    /// Gives the rows that are left.
    pub async fn run(&mut self, writing: &Writing) -> Result<()> {
        let route = self.lanes[0].route.clone();
        if let Some(handler) = route.handler.as_ref().filter(|_| self.is_refresh) {
            let rows = vec![handler.row(&route, "REFRESH", self.origin, [None, None])];
            writing.run(vec![Step::Edit(Edit { shape: handler.shape.clone(), rows }, Expectation::Nothing)]).await?;
        }
        while let Some(mut rows) = self.next().await? {
            if let Some(sieve) = &mut self.sieve {
                rows = sieve.sift(&route, rows).await?;
            }
            conflict::apply(self.changes(&rows)?, Vec::new(), writing, &self.standing).await?;
        }
        Ok(())
    }

    /// The same, in transactions of their own.
    pub async fn run_apart(&mut self, link: &Link, table: &PositionTable, role: &str) -> Result<()> {
        while let Some(rows) = self.next().await? {
            for failures in 1.. {
                let (changes, standing) = (self.changes(&rows)?, self.standing.clone());
                let round = async {
                    let writing = Writing::begin(link, role).await?;
                    conflict::apply(changes, table.mark(role), &writing, &standing).await?;
                    writing.commit().await
                };
                match round.await {
                    Err(error) if failures < TRIES && crate::is_contention(&error) => {
                        sleep(crate::backoff(failures / 2)).await
                    }
                    Err(error) => return Err(error),
                    Ok(()) => break,
                }
            }
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        let mut rows = Vec::new();
        while rows.len() < ROWS && rows.iter().map(|row: &Row| row.0.len()).sum::<usize>() < ROWS << 10 {
            let Some(more) = self.chunks.try_next().await? else { break };
            rows.extend(more);
        }
        self.origin.ordinal += rows.len() as u64;
        Ok((!rows.is_empty()).then_some(rows))
    }

    /// Of the rows that came last.
    fn changes(&mut self, rows: &[Row]) -> Result<Changes> {
        let (route, mut entries) = (&self.lanes[0].route, Vec::new());
        for (row, ordinal) in rows.iter().zip(self.origin.ordinal + 1 - rows.len() as u64..) {
            let (row, versions, is_there) = match &self.node {
                None => (row.clone(), Vec::new(), true),
                Some(node) => {
                    let adapted = row.fields().skip(3).enumerate().map(|(place, field)| route.adapt(place, field));
                    let version =
                        Version::stored(row.fields(), Some(node)).ok_or_else(|| Error::internal("a bad version"))?;
                    (Row::new(adapted), vec![version], row.fields().nth(2).is_some_and(|own| own.bytes() == b"t"))
                }
            };
            let key = route.key_of(&row);
            let change = if is_there { Change::Insert { key, row } } else { Change::Delete { key } };
            entries.push(Entry { lane: 0, change, old: None, versions, origin: Origin { ordinal, ..self.origin } });
        }
        self.standing.counters(route.subscription.id).loaded.store(self.origin.ordinal, Relaxed);
        Ok(Changes { lanes: self.lanes.clone(), way: Way::Merged, checks_all: true, entries })
    }
}
