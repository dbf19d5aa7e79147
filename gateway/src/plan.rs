//! Chooses a query's path: the relay if it can take it, else the engine.

use std::collections::BTreeSet;

use fedgate_api::types::Type;
use fedgate_api::{BatchStream, Error, Format, Parameter, Result, ResultColumn, Rows, Signature, SqlState};
use fedgate_catalog::Id;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::context::{Context, Resolved};
use crate::engine::EnginePlan;
use crate::relay::{self, Declined, RelayPlan};
use crate::sources::Leases;
use crate::sql;
use crate::wire::rows;

pub enum Plan {
    Relay(RelayPlan),
    Engine(EnginePlan),
}

impl Plan {
    pub async fn new(resolved: &Resolved, parameters: &[Parameter], context: &Context) -> Result<Self> {
        let relayed = if resolved.query.bytes < sql::LARGE_TREE {
            RelayPlan::new(resolved, parameters, context)?
        } else {
            context.plan_apart(resolved, parameters, |r, p, c| async move { RelayPlan::new(&r, &p, &c) }).await?
        };
        let declined = match relayed {
            Some(Ok(plan)) => return Ok(Self::Relay(plan)),
            Some(Err(Declined(reason))) => Some(reason),
            None => None,
        };
        let planning =
            context.plan_apart(resolved, parameters, |r, p, c| async move { EnginePlan::new(&r, &p, &c).await });
        planning.await.map(Self::Engine).map_err(|error| match declined {
            Some(reason) if error.state == SqlState::NOT_SUPPORTED => Error::new(error.state, &error.message)
                .with_detail(format!("The server could not be given the whole statement: {reason}."))
                .with_hint("Put that part in a view at the source, and make a nickname for the view."),
            _ => error,
        })
    }

    pub fn servers(&self) -> BTreeSet<Id> {
        match self {
            Self::Relay(plan) => [plan.server.id].into(),
            Self::Engine(plan) => plan.servers(),
        }
    }

    pub async fn signature(&self, context: &Context) -> Result<Signature> {
        match self {
            Self::Relay(plan) => plan.signature(&context.lease(plan.server.id).await?).await,
            Self::Engine(plan) => {
                Ok(Signature { parameters: plan.parameter_types.clone(), columns: Some(columns(plan)) })
            }
        }
    }

    pub async fn explain(self, analyze: bool, _context: &Context) -> Result<Vec<String>> {
        if analyze {
            return Err(Error::unsupported("EXPLAIN ANALYZE"));
        }
        match self {
            Self::Relay(plan) => {
                Ok(vec![format!("Relay to server {}", plan.server.name), format!("  Remote SQL: {}", plan.sql)])
            }
            Self::Engine(plan) => plan.explain(),
        }
    }

    /// Starts the query for a client.
    pub async fn rows(
        self,
        formats: &[Format],
        context: &Context,
    ) -> Result<(Vec<ResultColumn>, BoxStream<'static, Result<Rows>>)> {
        match self {
            Self::Relay(plan) => {
                let lease = context.lease(plan.server.id).await?;
                plan.rows(lease, formats).await
            }
            Self::Engine(plan) => {
                let (columns, zone) = (columns(&plan), context.settings.zone.clone());
                let layout: Vec<_> = plan.types().into_iter().zip(expand_formats(formats, columns.len())?).collect();
                let leases = context.leases(&plan.servers()).await?;
                let batches = plan.batches(&leases, context).await?;
                let rows = batches.and_then(move |batch| futures::future::ready(rows::encode(&batch, &layout, &zone)));
                Ok((columns, rows.boxed()))
            }
        }
    }

    /// Starts the query for a load. `leases` covers [`Plan::servers`].
    pub async fn batches(self, leases: &Leases, context: &Context) -> Result<(Vec<Type>, BatchStream)> {
        match self {
            Self::Relay(plan) => {
                let lease = &leases[&plan.server.id];
                plan.batches(lease).await
            }
            Self::Engine(plan) => Ok((plan.types(), plan.batches(leases, context).await?)),
        }
    }
}

fn columns(plan: &EnginePlan) -> Vec<ResultColumn> {
    relay::for_client(plan.columns.iter().map(|(name, ty)| rows::column(name, *ty)).collect())
}

/// The protocol's lists of formats have none for all text, one for all, or one for each.
pub fn expand_formats(formats: &[Format], count: usize) -> Result<Vec<Format>> {
    match formats {
        [] => Ok(vec![Format::Text; count]),
        [only] => Ok(vec![*only; count]),
        each if each.len() == count => Ok(each.to_vec()),
        _ => Err(Error::new(
            SqlState::PROTOCOL_VIOLATION,
            format!("{} formats were given for {count} values", formats.len()),
        )),
    }
}
