//! CREATE QUEUE and CREATE SUBSCRIPTION: what their names stand for, and whether their servers are fit.

use std::collections::BTreeSet;
use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState, Table, TableName, quote_if_needed};
use fedgate_catalog::{Computation, DATABASE, Id, Nickname, Queue, ReplicationChange, Snapshot, Subscription, Tables};
use fedgate_replication::{Formula, Link, check_agents, check_queue, check_subscription, create_target};

use crate::context::Context;
use crate::replicas::{GatewayHost, formula};
use crate::sql::ast::{Expr, SelectItem};
use crate::sql::{Name, NewSubscription, Replicate, fold};
use crate::{dump, sources};

type Selection = (Option<Vec<(String, String)>>, Option<Computation>);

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
            let subscription = Box::new(subscription(&new, context).await?);
            ReplicationChange::CreateSubscription { subscription, options: new.options, existing: new.existing }
        }
    })
}

async fn subscription(new: &NewSubscription, context: &Context) -> Result<Subscription> {
    let (queue, written) = (context.catalog.queue(&new.queue)?, Name::of(formula::parts(&new.query)?.0)?);
    let (described, read) = new.described.as_ref().map(|text| dump::tables(text, context)).transpose()?.unzip();
    let read = read.flatten().unwrap_or(written);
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
    let tables = match described {
        Some(tables) => tables,
        None => {
            let (columns, computation) = selection(new, &nickname, &link(queue, &context.catalog, context), context)?;
            // The server may spell it otherwise.
            let target = context.lease(queue.target).await?.find(&target).await?.map_or(target, |table| table.name);
            Tables { source: nickname.table.name.clone(), target, columns, computation }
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
        peering: Default::default(),
    })
}

/// What the SELECT makes of the nickname's rows, as [`Tables`] has it.
fn selection(new: &NewSubscription, nickname: &Nickname, link: &Link, context: &Context) -> Result<Selection> {
    let (select, known) = (formula::parts(&new.query)?.1, nickname.columns());
    let source = |name: &str| {
        let place = known.iter().position(|column| column.name == name);
        match place.map(|place| (&nickname.table.columns[place], known[place].ty)) {
            None => Err(crate::write::missing_column(nickname, name)),
            Some((remote, ty)) if remote.ty == ty => Ok(remote.name.clone()),
            Some(_) => {
                Err(Error::unsupported(format!("column \"{name}\", which its nickname casts, in a subscription"))
                    .with_hint("Read a nickname that has the source's own type, and cast in the SELECT."))
            }
        }
    };
    let (mut columns, mut places) = (Vec::new(), Vec::new());
    for item in &select.projection {
        match item {
            _ if formula::is_computed(item) => places.push(columns.len() + places.len()),
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                let name = match expr {
                    Expr::CompoundIdentifier(parts) => parts.last().map(fold).unwrap_or_default(),
                    Expr::Identifier(name) => fold(name),
                    _ => String::new(),
                };
                let alias = if let SelectItem::ExprWithAlias { alias, .. } = item { fold(alias) } else { name.clone() };
                columns.push((source(&name)?, alias));
            }
            _ => {
                known.iter().try_for_each(|own| source(&own.name).map(|name| columns.push((name, own.name.clone()))))?
            }
        }
    }
    let is_all = matches!(&select.projection[..], [SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)]);
    let columns = (!is_all || !nickname.listed.is_empty()).then_some(columns);
    if places.is_empty() && select.selection.is_none() {
        return Ok((columns, None));
    }
    let table = Table { columns: known.to_vec(), ..nickname.table.clone() };
    let Formula { outputs, filter_reads, .. } =
        formula::computation(&new.query, &table, &GatewayHost(context.gateway.clone()).context_of(link)?)?;
    let reads = BTreeSet::from_iter(outputs.into_iter().flat_map(|output| output.reads).chain(filter_reads));
    let names = Vec::from_iter(reads.into_iter().map(|place| known[place].name.clone()));
    let sources = names.iter().map(|name| source(name)).collect::<Result<_>>()?;
    Ok((columns, Some(Computation { sql: new.sql.clone(), table: table.with_columns(&names), sources, places })))
}

fn link(queue: &Arc<Queue>, catalog: &Snapshot, context: &Context) -> Link {
    let host = Arc::new(GatewayHost(context.gateway.clone()));
    Link { host, catalog: catalog.clone(), queue: queue.clone(), scope: context.scope.clone() }
}

/// Asks the servers about the `catalog` that the statement has made of the context's. A dump is taken on trust.
pub async fn check(replicate: &Replicate, catalog: &Snapshot, context: &Context) -> Result<Vec<Error>> {
    let link = |queue| link(queue, catalog, context);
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
        Replicate::Plain(_, ReplicationChange::AlterQueue { name, .. }) => {
            return check_agents(&link(catalog.queue(name)?)).map(|()| Vec::new());
        }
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
