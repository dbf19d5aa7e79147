//! Keeps the view's tables and the source's publication up to date: on a timer, on request, and when the log hints at
//! a change.

use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Log, Pool, Result, Scope, SourceTable, Stamp, Visibility, Wanted, failpoint};
use fedgate_catalog::Snapshot;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::{Capture, Stored, Tables};

const PAUSE: Duration = Duration::from_secs(1);
/// A commit is in the log a moment before others see it. If it waits for a standby, that may be this very capture.
const VISIBLE_WITHIN: Duration = Duration::from_secs(1);

/// Between the survey and the stream of one session.
pub struct Surveys {
    /// A table leaves these only once that is stored, and is among them before the view has it.
    pub followed: watch::Sender<Vec<SourceTable>>,
    /// That of the last survey.
    visibility: watch::Sender<Option<Visibility>>,
    wanted: Notify,
}

impl Surveys {
    pub fn new(tables: &Tables) -> Self {
        let (visibility, wanted) = Default::default();
        Self { followed: watch::Sender::new(tables.all_fit().cloned().collect()), visibility, wanted }
    }

    /// Returns when the view's tables are from after the transaction.
    pub async fn catch_up(&self, transaction: &Stamp) -> Result<()> {
        let (mut surveys, deadline) = (self.visibility.subscribe(), Instant::now() + VISIBLE_WITHIN);
        for tries in 0.. {
            let sees = surveys.borrow_and_update().as_ref().is_some_and(|survey| survey.sees(transaction));
            // The first survey may have been under way.
            if sees || (tries > 1 && Instant::now() > deadline) {
                break;
            } else if tries > 1 {
                sleep(VISIBLE_WITHIN / 100).await;
            }
            self.wanted.notify_one();
            surveys.changed().await.map_err(Error::internal)?;
        }
        Ok(())
    }
}

impl Capture {
    /// It ends without an error once the server has another pool.
    pub(super) async fn survey(
        &self,
        log: &mut dyn Log,
        mut stored: Stored,
        surveys: &Surveys,
        pool: &Arc<Pool>,
        scope: &Scope,
    ) -> Result<()> {
        let (mut catalogs, mut requests, mut flushed) = (self.shared.catalog.subscribe(), self.asked.subscribe(), 0);
        loop {
            let (asked, catalog) = (*requests.borrow_and_update(), catalogs.borrow_and_update().clone());
            if !Arc::ptr_eq(&self.pool(&catalog, scope)?.1, pool) {
                return Ok(());
            }
            let wanted = self.wanted(&catalog, &stored.tables);
            let survey = log.survey(&stored.slot.publication, &wanted).await?;
            let found = Vec::from_iter(wanted.into_iter().map(|own| own.table).zip(survey.tables));
            if found != stored.tables.found {
                stored.tables = Arc::new(Tables { position: survey.position, found });
                self.save(&stored)?;
                surveys.followed.send_replace(stored.tables.all_fit().cloned().collect());
            }
            let is_asked = self.view.borrow().answered < asked;
            let head = if is_asked { Some(log.head().await?) } else { None };
            self.view.send_modify(|view| {
                let reached = view.epoch.as_ref().map_or(0, |epoch| epoch.trail.end.borrow().position);
                (view.tables, view.is_current) = (stored.tables.clone(), reached >= flushed && flushed > 0);
                view.fault.take_if(|_| reached >= survey.flushed);
                (view.answered, view.head) = (asked, head.unwrap_or(view.head));
            });
            flushed = survey.flushed;
            surveys.visibility.send_replace(Some(survey.visibility));
            if log.publish().await? {
                failpoint("published");
                continue;
            }
            tokio::select! {
                () = sleep(PAUSE) => {}
                () = surveys.wanted.notified() => {}
                _ = requests.changed() => {}
                _ = catalogs.changed() => {}
            }
        }
    }

    fn wanted(&self, catalog: &Snapshot, last: &Tables) -> Vec<Wanted> {
        let mut wanted: Vec<Wanted> = Vec::new();
        for subscription in catalog.subscriptions_from(self.server) {
            let companions = crate::peers::companions(&*self.shared.host, catalog, subscription);
            let own = (subscription.tables.source.clone(), subscription.keeps_detached());
            for (table, exactly) in [own].into_iter().chain(companions.into_iter().map(|table| (table, false))) {
                match wanted.iter_mut().find(|own| own.table == table) {
                    Some(known) => known.exactly |= exactly,
                    None => wanted.push(Wanted { known: last.fit(&table).cloned(), table, exactly }),
                }
            }
        }
        wanted
    }
}
