//! What is checked while a queue or a subscription is being defined, so that the statement can give the mend.

use std::sync::Arc;

use fedgate_api::{Error, Log, NewTable, Result, SourceTable, SqlState, Table, Wanted};
use fedgate_catalog::{Subscription, TargetType};
use futures::TryStreamExt;

use crate::handler::Handler;
use crate::host::Link;
use crate::position::PositionTable;
use crate::refresh::{AT_ONCE, loads_fill_pool};
use crate::route::{Route, Selection};
use crate::{peers, target};

/// It creates the position table.
pub async fn check_queue(link: &Link) -> Result<()> {
    let source = link.catalog.server_by_id(link.queue.source)?;
    if !link.host.wrapper(&link.catalog, source.id)?.has_log() {
        return Err(Error::unsupported(format!("replicating from server \"{}\"", source.name))
            .with_hint("A queue's source is PostgreSQL, MySQL or MariaDB. For others, use LOAD."));
    } else if source.id == link.queue.target && loads_fill_pool(source) {
        return Err(Error::new(
            SqlState::TOO_MANY_CONNECTIONS,
            format!("a queue within one server takes more than {AT_ONCE} connections"),
        )
        .with_hint(format!("Raise MAX_CONNECTIONS with ALTER SERVER {}.", source.name)));
    }
    check_agents(link)?;
    log(link, None).await?;
    PositionTable::open(link).await.map(drop)
}

pub fn check_agents(link: &Link) -> Result<()> {
    let (agents, target) = (link.queue.agents(), link.catalog.server_by_id(link.queue.target)?);
    let (cause, mend) = match target.options.number::<usize>("MAX_CONNECTIONS") {
        _ if agents > 1 && link.target_wrapper()?.readers_block_commits() => {
            ("has one writer at a time", "Leave it out.")
        }
        Some(most) if agents > most => ("has fewer MAX_CONNECTIONS", "Lower it, or raise those with ALTER SERVER."),
        _ => return Ok(()),
    };
    let message = format!("APPLY_AGENTS '{agents}' is too many for server \"{}\", which {cause}", target.name);
    Err(Error::new(SqlState::INVALID_OPTION_VALUE, message).with_hint(mend))
}

/// The source's log, if it can be read for one more subscription.
async fn log(link: &Link, new: Option<&Subscription>) -> Result<Box<dyn Log>> {
    let needs_slot =
        link.catalog.subscriptions_from(link.queue.source).all(|own| new.is_some_and(|new| new.id == own.id));
    let mut log = link.client()?.pool(link.queue.source)?.log().await?;
    log.check(needs_slot).await.map(|()| log)
}

async fn source_table(link: &Link, subscription: &Subscription) -> Result<SourceTable> {
    let wanted =
        Wanted { table: subscription.tables.source.clone(), exactly: subscription.keeps_detached(), known: None };
    let survey = log(link, Some(subscription)).await?.survey("", &[wanted]).await?;
    survey.tables.into_iter().next().unwrap_or_else(|| Err(Error::internal("a table was not surveyed")))
}

/// Creates the target table unless it is there.
pub async fn create_target(link: &Link, subscription: &Subscription) -> Result<()> {
    let new = match subscription.target_type() {
        TargetType::Procedure => return Ok(()),
        TargetType::History => Handler::history_table(subscription),
        TargetType::Table => {
            let source = source_table(link, subscription).await?;
            let Table { name, columns, primary_key, .. } =
                Selection::new(link, subscription, &source)?.table(subscription, &source)?;
            let key = primary_key.iter().map(|place| columns[*place].name.clone()).collect();
            NewTable { name, columns: columns.into_iter().map(|column| (column.name, column.ty)).collect(), key }
        }
    };
    target::ensure(link, new).await.map(drop)
}

/// Returns notices.
pub async fn check_subscription(link: &Link, subscription: &Arc<Subscription>) -> Result<Vec<Error>> {
    let table = source_table(link, subscription).await?;
    let route = Route::bind(link, subscription, &table, |_| false).await?;
    if let Some(condition) = route.all_rows(&table.parts, &[])? {
        let client = link.client()?;
        let trial = async {
            let rows = client.select(link.queue.target, &route.target, &[], &format!("false AND {condition}")).await?;
            rows.try_collect::<Vec<_>>().await
        };
        trial.await.map_err(|error| error.without_place().about("option OWNS"))?;
    }
    let left_out = table.columns.iter().filter(|column| column.generated && subscription.tables.columns.is_none());
    let mut notices =
        Vec::from_iter(left_out.map(|own| format!("the generated column \"{}\" is not replicated", own.name)));
    let (tables, versions) = (&subscription.tables, peers::versions_table(&subscription.tables.source).name);
    notices.extend(subscription.is_versioned().then(|| {
        format!(
            "for CONFLICT_ACTION 'LATEST', {} at the source and {} at the target each get the triggers fedgate_version \
             and fedgate_version_truncate, and a function and a table such as {versions}",
            tables.source, tables.target
        )
    }));
    Ok(notices.into_iter().map(|notice| Error::new(SqlState::SUCCESS, notice)).collect())
}
