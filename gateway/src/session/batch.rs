//! Relayed writes that a client sends one after another without waiting. They go to their server together.

use std::sync::Arc;

use fedgate_api::{Format, RelayRequest, Result, Scope};

use super::named::parameter_bytes;
use super::{Portal, Prepared, Session};
use crate::sql::Statement;
use crate::write::{RelayedChange, Results};

const MOST_STATEMENTS: usize = 1000;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Batch {
    requests: Vec<RelayRequest>,
    bytes: usize,
    /// The last plan, and what it was made for.
    last: Option<(Arc<RelayedChange>, Arc<Prepared>, Vec<Format>)>,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.requests.len() >= MOST_STATEMENTS || self.bytes >= MOST_BYTES
    }

    fn plan_for(&self, portal: &Portal) -> Option<Arc<RelayedChange>> {
        let (plan, prepared, formats) = self.last.as_ref()?;
        (Arc::ptr_eq(prepared, &portal.prepared) && *formats == portal.formats && plan.takes(&portal.parameters))
            .then(|| plan.clone())
    }

    fn add(&mut self, plan: Arc<RelayedChange>, portal: &Portal) {
        let request = plan.request(&portal.parameters);
        self.bytes += request.sql.len() + parameter_bytes(&portal.parameters);
        self.requests.push(request);
        self.last = Some((plan, portal.prepared.clone(), portal.formats.clone()));
    }
}

impl Session {
    /// Adds a portal that has not started to the batch, if it can go with what is there. Returns whether it could.
    pub async fn postpone(&mut self, portal: &mut Portal, batch: &mut Batch) -> Result<bool> {
        let Some(statement @ Statement::Change(query)) = &portal.prepared.statement else { return Ok(false) };
        self.admit(statement, true)?;
        let plan = match batch.plan_for(portal) {
            Some(plan) => plan,
            None => {
                let _running = self.running(&portal.scope, &portal.prepared.shown);
                self.read_cursors_before(statement, &portal.scope).await?;
                let context = self.context(&portal.scope);
                let planning = async {
                    RelayedChange::new(&context.resolve(query).await?, &portal.parameters, &portal.formats, &context)
                        .await
                };
                let Ok(plan) = portal.scope.run(planning).await? else { return Ok(false) };
                let elsewhere = batch.last.as_ref().is_some_and(|(last, ..)| last.server() != plan.server());
                if elsewhere || !plan.can_follow(&context) {
                    return Ok(false);
                }
                Arc::new(plan)
            }
        };
        batch.add(plan, portal);
        Ok(true)
    }

    /// `None` if it is empty.
    pub async fn start_batch(&mut self, batch: Batch, scope: &Scope) -> Result<Option<Results>> {
        let Some((plan, ..)) = batch.last else { return Ok(None) };
        scope.run(plan.start(batch.requests, &self.context(scope))).await.map(Some)
    }
}
