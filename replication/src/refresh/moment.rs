//! A snapshot of some tables, and the place in the trail from which all that it lacks can be read.
//!
//! The order matters. The tables are published, so the log has every writer that begins later. The trail is pinned.
//! The writers that are open then are waited for, since the log may have only some of their rows. Only then comes the
//! snapshot. Its place in the log is not a position, because a commit can be in the log before others see it; so
//! transactions are told apart by whether the snapshot sees them.

use std::sync::Arc;

use fedgate_api::{Error, Lease, Part, RelayEvent, Result, Row, SourceTable, Visibility, failpoint};
use futures::future::ok;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::job::changed;
use crate::capture::{Capture, Pin, Tables, View};
use crate::host::{Client, Link};
use crate::peers;
use crate::replay::{Lane, Replay};
use crate::route::Route;
use crate::trail::Reader;

/// The first half: the trail is pinned.
pub struct Approach {
    client: Box<dyn Client>,
    tables: Vec<SourceTable>,
    reader: Reader,
    pin: Pin,
    /// The log's, when it began.
    pub head: u64,
}

pub struct Moment {
    /// As the snapshot has them.
    pub tables: Vec<SourceTable>,
    visibility: Visibility,
    /// All transactions that the snapshot sees are before this.
    pub head: u64,
    reader: Reader,
    pub pin: Pin,
    source: Option<(Lease, Box<dyn Client>)>,
}

impl Moment {
    /// `pick` gives the tables, each with the parts that are to be read. If it `waits`, they are published and their
    /// open writers have ended.
    pub async fn approach(
        link: &Link,
        capture: &Capture,
        pick: impl Fn(&Tables) -> Result<Vec<SourceTable>>,
        waits: bool,
    ) -> Result<Approach> {
        let view = if waits { published(capture, &pick).await? } else { capture.renewed().await? };
        let (tables, trail) = (pick(&view.tables)?, &view.epoch.ok_or_else(changed)?.trail);
        let (pin, client) = (capture.pin(0), link.client()?);
        // Without the wait, the trail may already have a commit that the snapshot will not see.
        let reader = Reader::new(trail, if waits { trail.end.borrow().position } else { trail.last_floor() });
        pin.set(reader.position());
        if waits {
            client.await_writers(link.queue.source, parts(&tables).map(|part| part.name.clone()).collect()).await?;
        }
        Ok(Approach { client, tables, reader, pin, head: view.head })
    }

    /// The changes that the snapshot lacks.
    pub fn replay(&self, lanes: Vec<Lane>) -> Replay {
        let mut replay = Replay::new(self.reader.clone(), Some(self.visibility.clone()));
        replay.set_lanes(lanes);
        replay
    }

    /// A position after all changes that were applied before it, and before all that it lacks.
    pub fn position(&self) -> u64 {
        self.reader.position().saturating_sub(1)
    }

    /// The rows of some of its parts that pass the route's filter, in its columns.
    pub fn rows(&self, parts: Vec<Part>, route: &Arc<Route>) -> BoxStream<'static, Result<Vec<Row>>> {
        let (columns, route) = (Vec::from_iter(route.selection.inputs().cloned()), route.clone());
        let copies =
            self.read(|lease| stream::iter(parts).flat_map(move |own| lease.copy(own.name, columns.clone())).boxed());
        copies.map(move |rows| Ok(route.rows(&rows?)?.into_iter().flatten().collect())).boxed()
    }

    /// As [`fedgate_api::Versions::read`] gives them, for the columns that the route reads.
    pub fn versions(&self, route: &Route) -> BoxStream<'static, Result<Vec<Row>>> {
        let (table, columns) = (peers::at_source(route), route.selection.inputs().cloned().collect());
        self.read(|lease| lease.read_versions(table, columns))
    }

    /// It starts when it is first polled, since the lease does one thing at a time.
    fn read(
        &self,
        start: impl FnOnce(Lease) -> BoxStream<'static, Result<RelayEvent>> + Send + 'static,
    ) -> BoxStream<'static, Result<Vec<Row>>> {
        let Some((lease, _)) = &self.source else {
            return stream::iter([Err(Error::internal("a snapshot is read after its end"))]).boxed();
        };
        let rows = |event| ok(if let RelayEvent::Rows(rows) = event { Some(Row::all(&rows).collect()) } else { None });
        stream::iter([(start, lease.clone())]).flat_map(|(start, lease)| start(lease)).try_filter_map(rows).boxed()
    }

    /// Ends the transaction at the source.
    pub fn release(&mut self) {
        self.source = None;
    }
}

impl Approach {
    /// `pick` is as before.
    pub async fn arrive(
        self,
        link: &Link,
        capture: &Capture,
        pick: impl Fn(&Tables) -> Result<Vec<SourceTable>>,
    ) -> Result<Moment> {
        let Self { client, tables: before, reader, pin, .. } = self;
        let lease = client.lease(link.queue.source).await?;
        let visibility = lease.begin_copy(parts(&before).map(|part| part.name.clone()).collect()).await;
        failpoint("snapshot_taken");
        // The parts are locked now, so this survey shows them as they are in the snapshot.
        let view = capture.renewed().await?;
        let mut tables = pick(&view.tables)?;
        let is_same = |a: &Part, b: &Part| a.is(b) && (&a.name, a.membership) == (&b.name, b.membership);
        for (now, before) in tables.iter_mut().zip(&before) {
            now.parts.retain(|part| before.parts.iter().any(|own| is_same(own, part)));
            if now.id != before.id || now.parts.len() != before.parts.len() {
                return Err(changed());
            }
        }
        Ok(Moment { tables, visibility: visibility?, head: view.head, reader, pin, source: Some((lease, client)) })
    }
}

/// The view once the log shows the tables that `pick` gives.
pub async fn published(capture: &Capture, pick: impl Fn(&Tables) -> Result<Vec<SourceTable>>) -> Result<View> {
    let (mut views, mut view) = (capture.view.subscribe(), capture.renewed().await?);
    while parts(&pick(&view.tables)?).any(|part| part.membership.is_none()) {
        views.changed().await.map_err(Error::internal)?;
        view = views.borrow_and_update().clone();
    }
    Ok(view)
}

fn parts(tables: &[SourceTable]) -> impl Iterator<Item = &Part> {
    tables.iter().flat_map(|table| &table.parts)
}
