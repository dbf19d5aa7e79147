//! LOAD and CREATE TABLE AS: the writes that report their progress.

use std::time::Duration;

use fedgate_api::{Action, Error, LoadMode, NewTable, Result, SqlState, WriteCounts};
use fedgate_catalog::{Nickname, Server};

use super::feed::{Delivery, Feed};
use super::loaded_columns;
use crate::context::Context;
use crate::plan::Plan;
use crate::sql::{CreateTable, Load};
use crate::system::LoadEntry;

/// Notices come ever less often, from the first pause to the last.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LAST_PAUSE: Duration = Duration::from_secs(10);

/// Also returns how many rows it read.
pub async fn load(load: &Load, target: &Nickname, plan: Plan, context: &Context) -> Result<(u64, WriteCounts)> {
    let (server, columns) =
        (context.catalog.server_by_id(target.server)?, loaded_columns(target, load.columns.as_deref())?);
    let mode = if load.mode == LoadMode::Replace { "REPLACE" } else { "INSERT" };
    watched(server, load.target.to_string(), mode, context, async |entry| {
        let feed = Feed::open(plan, server.id, context).await?;
        if feed.columns.len() != columns.len() {
            let (has, wanted, name) = (feed.columns.len(), columns.len(), &load.target);
            let message = format!("the query has {has} columns, but {wanted} of \"{name}\" are to be loaded");
            return Err(Error::new(SqlState::SYNTAX_ERROR, message).with_hint(
                "List the target's columns after its name, in the query's order. Leave out generated ones.",
            ));
        }
        // Before the query starts, so that no write to the target is lost in a load from that table itself, and of two
        // loads the later one has the newer rows.
        if load.mode == LoadMode::Replace {
            feed.target().lock(target.table.name.clone()).await?;
        }
        fill(feed, target, columns, load.mode, entry, context).await
    })
    .await
}

/// Returns the command tag.
pub async fn create_table(create: &CreateTable, plan: Plan, context: &Context) -> Result<String> {
    const NO_ROWS: &str = "CREATE TABLE AS";
    let (server, name) = (context.catalog.server(&create.server)?, &create.table);
    context.require_passthru(server.id)?;
    if create.if_not_exists && context.lease(server.id).await?.find(name).await?.is_some() {
        context
            .notices
            .push(Error::new(SqlState::SUCCESS, format!("relation \"{}\" already exists, skipping", name.name)));
        return Ok(NO_ROWS.to_owned());
    }
    let creating = watched(server, format!("{}.{name}", server.name), "CREATE", context, async |entry| {
        let feed = Feed::open(plan, server.id, context).await?;
        if create.columns.len() > feed.columns.len() {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "too many column names were specified"));
        }
        let mut columns = feed.columns.clone();
        columns.iter_mut().zip(&create.columns).for_each(|((name, _), given)| name.clone_from(given));
        feed.target().create(NewTable { name: name.clone(), columns, key: Vec::new() }).await?;
        if !create.with_data {
            return Ok(WriteCounts::default());
        }
        let target = Nickname::unnamed(server.id, context.describe_table(server, name).await?);
        fill(feed, &target, target.table.columns.clone(), LoadMode::Insert, entry, context).await
    });
    let (_, counts) = creating.await?;
    Ok(if create.with_data { format!("SELECT {}", counts.written) } else { NO_ROWS.to_owned() })
}

async fn fill(
    feed: Feed,
    target: &Nickname,
    columns: Vec<fedgate_api::Column>,
    mode: LoadMode,
    entry: &LoadEntry,
    context: &Context,
) -> Result<WriteCounts> {
    entry.expect(feed.estimate().await?);
    let (action, rows_read) = (Action::Load(mode), entry.rows_read.clone());
    Ok(feed.deliver(Delivery { target, columns, action, returning: false, rows_read }, context).await?.0)
}

/// Runs a load under an entry in `syscat.loads`, which then waits for the transaction's end.
async fn watched(
    server: &Server,
    target: String,
    mode: &'static str,
    context: &Context,
    work: impl AsyncFnOnce(&LoadEntry) -> Result<WriteCounts>,
) -> Result<(u64, WriteCounts)> {
    let entry = context.gateway.loads.start(context.handle, context.user.clone(), &server.name, target, mode);
    let reporting = async {
        let mut pause = FIRST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            context.notices.push(entry.progress());
            pause = LAST_PAUSE.min(pause * 2);
        }
    };
    let outcome = tokio::select! {
        outcome = context.scope.run(work(&entry)) => outcome,
        never = reporting => never,
    };
    let (counts, read) = (outcome.inspect_err(|error| entry.end(Some(error)))?, entry.read());
    entry.written(counts);
    context.branches.add_load(entry);
    Ok((read, counts))
}
