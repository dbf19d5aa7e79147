//! Starts a client's query. One that is relayed keeps its plan, for as long as nothing changes that the plan rests on.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use fedgate_api::{Answer, Format, LookedUp, Parameter, Pool, Result, Scope};
use fedgate_catalog::Id;
use parking_lot::Mutex;

use super::origins::Origins;
use super::{Outcome, RowStream, Session, Settings};
use crate::context::{Context, Resolved};
use crate::plan::{Plan, relayed};
use crate::relay::{self, RelayPlan};
use crate::sql::Query;

/// The last plan of a [`Query`]. A copy has none, since its tree may be changed.
#[derive(Default)]
pub struct Memo(Mutex<Option<Arc<Kept>>>);

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Memo")
    }
}

/// Grants, roles, mappings, names and options are all in the catalog, so any change to them gives it a new version.
struct Kept {
    version: u64,
    user: Id,
    search_path: Vec<String>,
    /// As [`Context::logins`].
    logins: BTreeMap<Id, Id>,
    plan: RelayPlan,
    origins: Origins,
    /// Its server's, if it was made with the server's own options and those ask for no wait.
    pool: Weak<Pool>,
}

impl Kept {
    fn suits(&self, version: u64, settings: &Settings) -> bool {
        (self.version, self.user) == (version, settings.user().id) && self.search_path == settings.search_path
    }
}

impl Session {
    /// The short way for a query with a kept plan that comes outside any transaction: straight to the pool.
    /// `None` if it has to go the usual way.
    pub async fn look_up(
        &mut self,
        query: &Query,
        parameters: &[Parameter],
        formats: &[Format],
        scope: &Scope,
    ) -> Result<Option<Outcome>> {
        let is_plain = self.transaction.is_none() && self.passthru.is_none() && self.settings.reads_plainly();
        let kept = query.memo.0.lock().clone();
        let Some(kept) = kept.filter(|kept| is_plain && kept.suits(self.gateway.catalog.version(), &self.settings))
        else {
            return Ok(None);
        };
        let request = kept.plan.request_again(parameters, formats, self.settings.zone.name());
        let Some((pool, request)) = kept.pool.upgrade().zip(request) else { return Ok(None) };
        let mut rows = match pool.look_up(self.application.handle, scope, &request).await? {
            LookedUp::Whole(Answer { columns, rows }) => {
                RowStream::whole("SELECT", relay::for_client(columns), rows, scope.clone())
            }
            LookedUp::Unfinished(lease) => {
                let (columns, rows) = scope.run(relay::rows(&lease, request)).await?;
                let rows = self.readers.add([(kept.plan.server.id, false)].into(), rows);
                RowStream::counted("SELECT", columns, rows, scope.clone())
            }
        };
        kept.origins.mark(&mut rows.columns);
        Ok(Some(Outcome::Rows(rows)))
    }
}

pub async fn start_query(
    query: &Arc<Query>,
    parameters: &[Parameter],
    formats: &[Format],
    context: &Context,
) -> Result<Outcome> {
    if let Some((plan, kept)) = recall(query, parameters, context) {
        return start(Plan::Relay(plan), &kept.origins, formats, context).await;
    }
    let resolved = context.resolve(query).await?;
    let plan = Plan::new(&resolved, parameters, context).await?;
    let origins = Origins::of(query, context);
    if let Plan::Relay(plan) = &plan {
        keep(query, plan, &origins, &resolved, context);
    }
    start(plan, &origins, formats, context).await
}

/// The same only if its plan can be kept.
pub async fn start_kept(query: &Arc<Query>, parameters: &[Parameter], context: &Context) -> Result<Option<Outcome>> {
    let mut recalled = recall(query, parameters, context);
    if recalled.is_none() {
        let resolved = context.resolve(query).await?;
        if let Ok(plan) = relayed(&resolved, parameters, context).await? {
            keep(query, &plan, &Origins::of(query, context), &resolved, context);
            recalled = recall(query, parameters, context);
        }
    }
    let Some((plan, kept)) = recalled else { return Ok(None) };
    start(Plan::Relay(plan), &kept.origins, &[], context).await.map(Some)
}

fn keep(query: &Query, plan: &RelayPlan, origins: &Origins, resolved: &Resolved, context: &Context) {
    let Some(plan) = plan.for_keeping(resolved).filter(|_| !context.is_draft) else { return };
    let is_plain = context.settings.reads_plainly() && !context.waits(&plan.server);
    let pool = context.pool(plan.server.id).ok().filter(|_| is_plain);
    *query.memo.0.lock() = Some(Arc::new(Kept {
        version: context.catalog.version,
        user: context.user.id,
        search_path: context.settings.search_path.clone(),
        logins: context.logins.lock().clone(),
        plan,
        origins: origins.clone(),
        pool: pool.as_ref().map(Arc::downgrade).unwrap_or_default(),
    }));
}

fn recall(query: &Query, parameters: &[Parameter], context: &Context) -> Option<(RelayPlan, Arc<Kept>)> {
    let kept = query.memo.0.lock().clone().filter(|kept| {
        kept.suits(context.catalog.version, &context.settings)
            && context.pushes_down(&kept.plan.server)
            && !context.is_draft
    })?;
    let plan = kept.plan.again(parameters, context)?;
    context.logins.lock().clone_from(&kept.logins);
    Some((plan, kept))
}

async fn start(plan: Plan, origins: &Origins, formats: &[Format], context: &Context) -> Result<Outcome> {
    let (mut columns, rows) = plan.rows(formats, context).await?;
    origins.mark(&mut columns);
    Ok(Outcome::Rows(RowStream::counted("SELECT", columns, rows, context.scope.clone())))
}
