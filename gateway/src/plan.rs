//! Chooses a query's path: the relay if it can take it, else the engine.

use std::collections::BTreeSet;
use std::time::Instant;

use fedgate_api::types::Type;
use fedgate_api::{BatchStream, Error, Format, Parameter, Result, ResultColumn, Rows, Signature, SqlState};
use fedgate_catalog::Id;
use futures::future::ready;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::context::{Context, Resolved};
use crate::engine::{EnginePlan, Work};
use crate::relay::{self, Declined, RelayPlan};
use crate::sources::Leases;
use crate::sql;
use crate::wire::rows;

pub enum Plan {
    Relay(RelayPlan),
    /// With what it was made from, since the result formats may call for another.
    Engine(EnginePlan, Resolved, Vec<Parameter>),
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
        let planning = engine_plan(resolved, parameters, Vec::new(), context);
        planning.await.map(|plan| Self::Engine(plan, resolved.clone(), parameters.to_vec())).map_err(|error| {
            match declined {
                Some(reason) if error.state == SqlState::NOT_SUPPORTED => Error::new(error.state, &error.message)
                    .with_detail(format!("The server could not be given the whole statement: {reason}."))
                    .with_hint("Put that part in a view at the source, and make a nickname for the view."),
                _ => error,
            }
        })
    }

    pub fn servers(&self) -> BTreeSet<Id> {
        match self {
            Self::Relay(plan) => [plan.server.id].into(),
            Self::Engine(plan, ..) => plan.servers(),
        }
    }

    pub async fn signature(&self, context: &Context) -> Result<Signature> {
        match self {
            Self::Relay(plan) => plan.signature(&context.lease(plan.server.id).await?).await,
            Self::Engine(plan, ..) => {
                Ok(Signature { parameters: plan.parameter_types.clone(), columns: Some(columns(plan)) })
            }
        }
    }

    /// With `analyze` the query runs, and its rows are dropped.
    pub async fn explain(self, analyze: bool, context: &Context) -> Result<Vec<String>> {
        let started = Instant::now();
        let mut lines = match self {
            Self::Relay(plan) => {
                let mut lines =
                    vec![format!("Relay to server {}", plan.server.name), format!("  Remote SQL: {}", plan.sql)];
                if analyze {
                    let add = |work: Work, rows: Rows| {
                        ready(Ok(Work {
                            rows: work.rows + rows.count,
                            bytes: work.bytes + rows.messages.len() as u64,
                            ..work
                        }))
                    };
                    let work = Self::Relay(plan).rows(&[], context).await?.1.try_fold(Work::default(), add).await?;
                    lines.push(format!("  {}", Work { runs: 1, time: started.elapsed(), ..work }));
                }
                lines
            }
            Self::Engine(plan, ..) => {
                let explanation = plan.explanation.clone();
                if analyze {
                    let leases = context.leases(&plan.servers()).await?;
                    plan.batches(&leases, context).try_for_each(|_| ready(Ok(()))).await?;
                }
                explanation.lines(analyze, context)?
            }
        };
        lines.extend(analyze.then(|| format!("Execution Time: {:.3} ms", started.elapsed().as_secs_f64() * 1e3)));
        Ok(lines)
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
            Self::Engine(mut plan, resolved, parameters) => {
                let (columns, zone) = (columns(&plan), context.settings.zone.clone());
                let formats = expand_formats(formats, columns.len())?;
                let needs_source =
                    |place: &usize| formats[*place] == Format::Binary && !plan.columns[*place].1.has_binary_form();
                let in_binary: Vec<_> = (0..formats.len()).filter(needs_source).collect();
                if !in_binary.is_empty() {
                    plan = engine_plan(&resolved, &parameters, in_binary, context).await?;
                }
                let layout: Vec<_> = plan.types().into_iter().zip(formats).collect();
                let leases = context.leases(&plan.servers()).await?;
                let batches = plan.batches(&leases, context);
                let rows = batches.and_then(move |batch| ready(rows::encode(&batch, &layout, &zone)));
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
            Self::Engine(plan, ..) => Ok((plan.types(), plan.batches(leases, context))),
        }
    }
}

async fn engine_plan(
    resolved: &Resolved,
    parameters: &[Parameter],
    in_binary: Vec<usize>,
    context: &Context,
) -> Result<EnginePlan> {
    context
        .plan_apart(resolved, parameters, |r, p, c| async move { EnginePlan::new(&r, &p, &in_binary, &c).await })
        .await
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
