//! CREATE QUEUE and CREATE SUBSCRIPTION: what their names stand for, and whether their servers are fit.

use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState, TableName, quote_if_needed};
use fedgate_catalog::{DATABASE, Id, Nickname, Queue, ReplicationChange, Snapshot, Subscription, Tables};
use fedgate_replication::{Link, check_queue, check_subscription, create_target};

use crate::context::Context;
use crate::replicas::GatewayHost;
use crate::sql::ast::{Expr, SelectItem, SetExpr, TableFactor};
use crate::sql::{Name, NewSubscription, Query, Replicate, fold};
use crate::{dump, sources};

pub async fn change(replicate: Replicate, context: &Context) -> Result<ReplicationChange> {
    let catalog = &context.catalog;
    catalog.require_superuser(context.user.id, "to change a queue or a subscription")?;
    Ok(match replicate {
        Replicate::Plain(_, change) => change,
        Replicate::CreateQueue { name, source, target, options, described, existing } => {
            let is_stopped = described.map(|text| dump::is_stopped(&text, context)).transpose()?.unwrap_or(false);
            let (source, target, token) =
                (catalog.server(&source)?.id, catalog.server(&target)?.id, fedgate_replication::token());
            let queue =
                Queue { id: 0, name, source, target, options: Default::default(), token, is_stopped, starts: 0 };
            ReplicationChange::CreateQueue { queue, options, existing }
        }
        Replicate::CreateSubscription(new) => {
            let subscription = subscription(&new, context).await?;
            ReplicationChange::CreateSubscription { subscription, options: new.options, existing: new.existing }
        }
    })
}

async fn subscription(new: &NewSubscription, context: &Context) -> Result<Subscription> {
    let (queue, (read, items)) = (context.catalog.queue(&new.queue)?, parts(&new.query)?);
    let (_, nickname) = context.nickname(&read)?;
    let on = |server: Id, wanted: Id, name: &Name, side: &str| {
        let message = format!("\"{name}\" is not on the {side} server of queue \"{}\"", queue.name);
        let hint = format!("Name a table on server {}.", context.catalog.server_by_id(wanted)?.name);
        if server == wanted { Ok(()) } else { Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message).with_hint(hint)) }
    };
    on(nickname.server, queue.source, &read, "source")?;
    let (target_nickname, target) = match &new.target.0[..] {
        [server, schema, table] if server != DATABASE => {
            on(context.catalog.server(server)?.id, queue.target, &new.target, "target")?;
            (None, TableName::new(schema, table))
        }
        _ => {
            let target = context.target(&new.target, &[], None).await?;
            on(target.server, queue.target, &new.target, "target")?;
            (Some(target.id), target.table.name.clone())
        }
    };
    let tables = match &new.described {
        Some(text) => dump::tables(text, context)?,
        None => {
            // The server may spell it otherwise.
            let target = context.lease(queue.target).await?.find(&target).await?.map_or(target, |table| table.name);
            Tables { source: nickname.table.name.clone(), target, columns: columns(items, &nickname)? }
        }
    };
    let (name, options, is_restored) = (new.name.clone(), Default::default(), new.described.is_some());
    Ok(Subscription {
        id: 0,
        name,
        queue: queue.id,
        nickname: nickname.id,
        target_nickname,
        tables,
        options,
        refreshes: 0,
        is_restored,
    })
}

fn refusal(what: &str) -> Error {
    Error::unsupported(format!("{what} in a subscription"))
        .with_hint("Write SELECT * or SELECT column [AS name], ... FROM one nickname.")
}

/// The nickname that a query reads, and its select list. It must have nothing else.
fn parts(query: &Query) -> Result<(Name, &[SelectItem])> {
    if let SetExpr::Select(select) = &*query.tree.body
        && let [from] = &select.from[..]
        && let TableFactor::Table { name, alias, args: None, sample: None, .. } = &from.relation
        && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
        && let list = Vec::from_iter(select.projection.iter().map(ToString::to_string)).join(", ")
        && query.tree.to_string() == format!("SELECT {list} FROM {}", from.relation)
        && query.relay_only.is_none()
    {
        return Ok((Name::of(name)?, &select.projection));
    }
    Err(refusal("a filter, a join or another clause"))
}

/// As [`Tables::columns`].
fn columns(items: &[SelectItem], nickname: &Nickname) -> Result<Option<Vec<(String, String)>>> {
    let is_all = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    if matches!(items, [only] if is_all(only)) && nickname.listed.is_empty() {
        return Ok(None);
    }
    let (known, mut columns) = (nickname.columns(), Vec::new());
    let mut add = |place: usize, name: String| match &nickname.table.columns[place] {
        remote if remote.ty != known[place].ty => Err(refusal("a column that its nickname casts")),
        remote => {
            columns.push((remote.name.clone(), name));
            Ok(())
        }
    };
    for item in items {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(fold(alias))),
            _ => {
                known.iter().enumerate().try_for_each(|(place, column)| add(place, column.name.clone()))?;
                continue;
            }
        };
        let name = match expr {
            Expr::Identifier(name) => fold(name),
            Expr::CompoundIdentifier(parts) if let Some(name) = parts.last() => fold(name),
            _ => return Err(refusal("an expression")),
        };
        let place = known.iter().position(|column| column.name == name);
        add(place.ok_or_else(|| crate::write::missing_column(nickname, &name))?, alias.unwrap_or(name))?;
    }
    Ok(Some(columns))
}

/// Asks the servers about the `catalog` that the statement has made of the context's. A dump is taken on trust.
pub async fn check(replicate: &Replicate, catalog: &Snapshot, context: &Context) -> Result<Vec<Error>> {
    let link = |queue: &Arc<Queue>| {
        let host = Arc::new(GatewayHost(context.gateway.clone()));
        Link { host, catalog: catalog.clone(), queue: queue.clone(), scope: context.scope.clone() }
    };
    let (name, is_new) = match replicate {
        Replicate::CreateQueue { name, described: None, .. } if context.catalog.queue(name).is_err() => {
            return check_queue(&link(catalog.queue(name)?)).await.map(|()| Vec::new());
        }
        Replicate::CreateSubscription(NewSubscription { name, described: None, .. })
            if context.catalog.subscription(name).is_err() =>
        {
            (name, true)
        }
        Replicate::Plain(_, ReplicationChange::AlterSubscription { name, .. }) => (name, false),
        _ => return Ok(Vec::new()),
    };
    let subscription = catalog.subscription(name)?;
    let queue = catalog.queue_by_id(subscription.queue)?;
    let (source, option) = (catalog.server_by_id(queue.source)?, sources::CONCURRENT_ACCESS.name);
    if subscription.load_type() == "CURSOR" && source.options.get(option) != Some("W") {
        let name = quote_if_needed(&source.name);
        return Err(Error::new(
            SqlState::WRONG_STATE,
            format!("LOAD_TYPE 'CURSOR' needs {option} 'W' on server \"{}\"", source.name),
        )
        .with_hint(format!("Run ALTER SERVER {name} OPTIONS (SET {option} 'W'), or use LOAD_TYPE 'AUTO'.")));
    } else if is_new && !subscription.loads() && context.gateway.replication().is_ok_and(|own| own.is_stopped(queue)) {
        return Err(Error::new(
            SqlState::WRONG_STATE,
            format!("LOAD_TYPE 'NONE' cannot start on the stopped queue \"{}\"", queue.name),
        )
        .with_hint(format!("Run START QUEUE {} first.", queue.name)));
    }
    if is_new && subscription.target_nickname.is_none() {
        create_target(&link(queue), subscription).await?;
    }
    check_subscription(&link(queue), subscription).await
}
