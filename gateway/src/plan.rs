//! Chooses a query's path: the relay if it can take it, else the engine.

use std::time::Instant;

use fedgate_api::{Error, Format, Parameter, Result, ResultColumn, Rows, RowsStream, Signature, SqlState};
use futures::future::ready;
use futures::{StreamExt, TryStreamExt};

use crate::context::{Context, Reads, Resolved};
use crate::engine::{EnginePlan, Work};
use crate::relay::{self, Declined, RelayPlan};
use crate::sql;
use crate::wire::rows;

pub enum Plan {
    Relay(RelayPlan),
    /// With what it was made from, since the result formats may call for another.
    Engine(EnginePlan, Box<Resolved>, Vec<Parameter>),
}

impl Plan {
    pub async fn new(resolved: &Resolved, parameters: &[Parameter], context: &Context) -> Result<Self> {
        let declined = match relayed(resolved, parameters, context).await? {
            Ok(plan) => return Ok(Self::Relay(plan)),
            Err(declined) => declined,
        };
        let plan = engine_plan(resolved, parameters, Vec::new(), context).await;
        let plan = plan.map_err(|error| explained(error, declined))?;
        Ok(Self::Engine(plan, Box::new(resolved.clone()), parameters.to_vec()))
    }

    pub fn reads(&self) -> Reads {
        match self {
            Self::Relay(plan) => plan.reads.clone(),
            Self::Engine(plan, resolved, _) => resolved.reads(plan.servers()),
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
                let mut lines = plan.explain();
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
            Self::Engine(plan, resolved, _) => {
                let explanation = plan.explanation.clone();
                if analyze {
                    let leases = context.leases(&resolved.reads(plan.servers()), None).await?;
                    plan.batches(&leases, context).try_for_each(|_| ready(Ok(()))).await?;
                }
                explanation.lines(analyze, context)?
            }
        };
        lines.extend(analyze.then(|| format!("Execution Time: {:.3} ms", started.elapsed().as_secs_f64() * 1e3)));
        Ok(lines)
    }

    /// Starts the query for a client.
    pub async fn rows(self, formats: &[Format], context: &Context) -> Result<(Vec<ResultColumn>, RowsStream)> {
        let (columns, rows, leases) = match self {
            Self::Relay(plan) => {
                let formats = plan.formats(formats, context).await?;
                let (leases, server) = (context.leases(&plan.reads, None).await?, plan.server.id);
                let (columns, rows) = plan.rows(&leases[&server], formats).await?;
                (columns, rows, leases)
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
                let leases = context.leases(&resolved.reads(plan.servers()), None).await?;
                let batches = plan.batches(&leases, context);
                (columns, batches.and_then(move |batch| ready(rows::encode(&batch, &layout, &zone))).boxed(), leases)
            }
        };
        let servers = leases.into_keys().map(|server| (server, context.branches.has(server)));
        Ok((columns, context.readers.add(servers.collect(), rows)))
    }
}

/// The relay's plan, or why it declined if it could have had one.
pub async fn relayed(
    resolved: &Resolved,
    parameters: &[Parameter],
    context: &Context,
) -> Result<Result<RelayPlan, Option<Declined>>> {
    let relayed = if resolved.query.bytes < sql::LARGE_TREE {
        RelayPlan::new(resolved, parameters, context)?
    } else {
        context.plan_apart(resolved, parameters, |r, p, c| async move { RelayPlan::new(&r, &p, &c) }).await?
    };
    Ok(relayed.map_or(Err(None), |plan| plan.map_err(Some)))
}

/// Adds to the engine's refusal why the relay did not take the statement.
pub fn explained(error: Error, declined: Option<Declined>) -> Error {
    match declined {
        Some(Declined(reason)) if error.state == SqlState::NOT_SUPPORTED => Error::new(error.state, &error.message)
            .with_detail(format!("The server could not be given the whole statement: {reason}."))
            .with_hint("Put that part in a view at the source, and make a nickname for the view."),
        _ => error,
    }
}

pub async fn engine_plan(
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
