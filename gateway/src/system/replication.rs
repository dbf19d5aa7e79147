//! The views of replication. They have rows only for superusers, since errors quote values.

use fedgate_api::types::Json;
use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::Id;
use fedgate_replication::Replication;

use super::Contents;
use super::roles::role_name;
use super::views::Filler;
use crate::context::Context;

pub const VIEWS: &[Filler] = &[
    ("syscat.queues", |context| {
        let queues = seen(context, Replication::report);
        let errors = errors(queues.iter().map(|own| own.error.clone()), context);
        errors.beside(contents!(context, queues, |own| {
            name: &own.queue.name,
            source: server_name(own.queue.source, context),
            target: server_name(own.queue.target, context),
            state: own.state,
            lag_seconds: own.lag,
            transactions: own.transactions,
            transactions_per_second: own.transactions_per_second,
            changes: own.subscriptions.iter().map(|own| own.changes).sum::<u64>(),
            changes_per_second: own.subscriptions.iter().map(|own| own.changes_per_second).sum::<u64>(),
            position: own.position,
            slot: own.source.as_ref().map(|source| &source.slot),
            trail_bytes: own.source.as_ref().map(|source| source.trail_bytes),
            error_action: own.queue.error_action(),
            owner: context.catalog.properties(own.queue.id).owner.map(|id| role_name(id, &context.catalog)),
        }))
    }),
    ("syscat.subscriptions", |context| {
        let all = Vec::from_iter(seen(context, Replication::report).into_iter().flat_map(|queue| queue.subscriptions));
        let errors = errors(all.iter().map(|own| own.error.clone()), context);
        errors.beside(contents!(context, all, |own| {
            name: &own.subscription.name,
            queue: context.catalog.queue_by_id(own.subscription.queue).ok().map(|queue| &queue.name),
            source_table: own.subscription.tables.source.to_string(),
            target_table: own.subscription.tables.target.to_string(),
            state: own.state,
            lag_seconds: own.lag,
            rows_loaded: own.rows_loaded,
            changes: own.changes,
            changes_per_second: own.changes_per_second,
            options: Vec::from_iter(own.subscription.options.iter().map(|(name, value)| format!("{name}={value}"))),
        }))
    }),
    ("syscat.exceptions", |context| {
        let (shown, has_more) = seen(context, Replication::exceptions);
        if let Some(last) = shown.last().filter(|_| has_more) {
            let message = format!("syscat.exceptions has room only for the oldest {}", shown.len());
            let hint = format!("Save those, and run CLEAR EXCEPTIONS THROUGH {} to see the next.", last.id);
            context.notices.push(Error::new(SqlState::WARNING, message).with_hint(hint));
        }
        contents!(context, shown, |kept| {
            id: kept.id,
            time: kept.time,
            queue: &kept.queue,
            subscription: &kept.exception.subscription,
            operation: &kept.exception.operation,
            key: &kept.exception.key,
            conflict: kept.exception.conflict.as_ref(),
            outcome: &kept.exception.outcome,
            old_row: jsonb(&kept.exception.rows[0]),
            new_row: jsonb(&kept.exception.rows[1]),
            target_row: jsonb(&kept.exception.rows[2]),
            position: kept.exception.position,
            committed: kept.exception.committed,
        })
    }),
    ("syscat.events", |context| {
        contents!(context, seen(context, Replication::events), |event| {
            id: event.id,
            time: event.time,
            server: &event.server,
            queue: event.queue.as_ref(),
            subscription: event.subscription.as_ref(),
            kind: &event.kind,
            message: &event.message,
        })
    }),
];

fn seen<T: Default>(context: &Context, list: fn(&Replication) -> Result<T>) -> T {
    let replication = context.gateway.replication().ok().filter(|_| context.catalog.is_superuser(context.user.id));
    let listed = replication.map(|own| list(own).inspect_err(|error| tracing::warn!("replication: {error}")));
    listed.and_then(Result::ok).unwrap_or_default()
}

fn jsonb(row: &Option<String>) -> Option<String> {
    row.as_ref().map(|row| Json::normalize(row).unwrap_or_else(|_| Json::quote(row)))
}

fn server_name(id: Id, context: &Context) -> Option<&String> {
    context.catalog.server_by_id(id).ok().map(|server| &server.name)
}

fn errors(errors: impl Iterator<Item = Option<Error>>, context: &Context) -> Contents {
    let told = |error: &Error| error.detail.iter().fold(error.message.clone(), |text, more| text + ". " + more);
    contents!(context, errors.map(|error| error.map(|error| (told(&error), error))), |own| {
        sqlstate: own.as_ref().map(|(_, error)| error.state.code()),
        error: own.as_ref().map(|(text, _)| text),
        hint: own.as_ref().and_then(|(_, error)| error.hint.as_ref()),
    })
}
