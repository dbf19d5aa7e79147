//! Starts a client's query. One that is relayed keeps its plan, for as long as nothing changes that the plan rests on.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use fedgate_api::{Format, Parameter, Result};
use fedgate_catalog::Id;
use parking_lot::Mutex;

use super::origins::Origins;
use super::{Outcome, RowStream};
use crate::context::{Context, Resolved};
use crate::plan::{Plan, relayed};
use crate::relay::RelayPlan;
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
    // Apart, so that a look-up does not carry the state of planning around.
    Box::pin(async {
        let resolved = context.resolve(query).await?;
        let plan = Plan::new(&resolved, parameters, context).await?;
        if let Plan::Relay(plan) = &plan {
            keep(query, plan, &resolved, context);
        }
        start(plan, &Origins::of(query, context), formats, context).await
    })
    .await
}

/// The same only if its plan can be kept.
pub async fn start_kept(query: &Arc<Query>, parameters: &[Parameter], context: &Context) -> Result<Option<Outcome>> {
    let mut recalled = recall(query, parameters, context);
    if recalled.is_none() {
        let resolved = Box::pin(context.resolve(query)).await?;
        if let Ok(plan) = Box::pin(relayed(&resolved, parameters, context)).await? {
            keep(query, &plan, &resolved, context);
            recalled = recall(query, parameters, context);
        }
    }
    let Some((plan, kept)) = recalled else { return Ok(None) };
    start(Plan::Relay(plan), &kept.origins, &[], context).await.map(Some)
}

/// A table with a three-part name, and a server's extensions, are looked up at the source each time.
fn keep(query: &Query, plan: &RelayPlan, resolved: &Resolved, context: &Context) {
    let asks_source = resolved.tables.values().any(|nickname| nickname.id == 0)
        || plan.server.options.get(crate::sources::EXTENSIONS.name).is_some();
    if !asks_source && !plan.reads_session && !context.is_draft {
        *query.memo.0.lock() = Some(Arc::new(Kept {
            version: context.catalog.version,
            user: context.user.id,
            search_path: context.settings.search_path.clone(),
            logins: context.logins.lock().clone(),
            plan: plan.for_keeping(resolved),
            origins: Origins::of(query, context),
        }));
    }
}

fn recall(query: &Query, parameters: &[Parameter], context: &Context) -> Option<(RelayPlan, Arc<Kept>)> {
    let kept = query.memo.0.lock().clone().filter(|kept| {
        (kept.version, kept.user) == (context.catalog.version, context.user.id)
            && kept.search_path == context.settings.search_path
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
