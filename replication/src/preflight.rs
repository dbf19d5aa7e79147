//! What is checked while a queue or a subscription is being defined, so that the statement can give the mend.

use std::sync::Arc;

use fedgate_api::{Error, Log, NewTable, Result, SourceTable, SqlState, Wanted};
use fedgate_catalog::Subscription;
use futures::TryStreamExt;

use crate::host::Link;
use crate::position::PositionTable;
use crate::refresh::{AT_ONCE, loads_fill_pool};
use crate::route::{Route, selected};
use crate::target;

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
    log(link, None).await?;
    PositionTable::open(link).await.map(drop)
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
    let table = source_table(link, subscription).await?;
    let mut columns = selected(subscription, &table)?;
    columns.retain(|(source, _)| !source.generated);
    let renamed =
        |name: &String| columns.iter().find(|(source, _)| source.name == *name).map(|(_, own)| own.to_string());
    let key = table
        .key
        .iter()
        .map(|name| renamed(name).ok_or_else(|| crate::route::lacks_key(name)))
        .collect::<Result<_>>()?;
    let columns = columns.iter().map(|(source, name)| (name.to_string(), source.ty)).collect();
    target::ensure(link, NewTable { name: subscription.tables.target.clone(), columns, key }).await.map(drop)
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
    let notice = |name| Error::new(SqlState::SUCCESS, format!("the generated column \"{name}\" is not replicated"));
    Ok(left_out.map(|column| notice(&column.name)).collect())
}
