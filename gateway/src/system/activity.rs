//! The views of what the gateway is doing. A user sees only their own work, and that of roles whose rights they have.

use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::{Phase, RemoteWork, abridged};
use fedgate_catalog::{DATABASE, DATABASE_ID};

use super::Contents;
use super::applications::{Activity, Application, State};
use super::views::Filler;
use crate::context::Context;
use crate::sql::{HIDDEN, hints_at_password};

pub const VIEWS: &[Filler] = &[
    ("pg_catalog.pg_stat_activity", |context| {
        let (clients, work) = clients(context);
        let own = contents!(context, clients, |c| {
            datid: DATABASE_ID,
            datname: DATABASE,
            pid: c.application.handle,
            usesysid: c.application.user.id,
            usename: &c.application.user.name,
            application_name: &c.activity.name,
            client_addr: c.application.peer.map(|peer| peer.address.ip().to_canonical().to_string()),
            client_port: c.application.peer.map(|peer| peer.address.port()),
            backend_start: c.application.connected,
            xact_start: c.activity.transaction_start,
            query_start: c.activity.statement_start,
            state_change: c.activity.since,
            wait_event_type: c.wait_event().map(|(kind, _)| kind),
            wait_event: c.wait_event().map(|(_, event)| event),
            state: c.activity.state.name(),
            query: abridged(c.activity.statement.as_deref().unwrap_or_default()),
            backend_type: "client backend",
        });
        own.beside(work)
    }),
    ("pg_catalog.pg_stat_ssl", |context| {
        contents!(context, context.gateway.applications.seen_by(context), |application| {
            pid: application.handle,
            ssl: application.peer.is_some_and(|peer| peer.tls.is_some()),
            version: application.peer.and_then(|peer| peer.tls),
        })
    }),
    ("syscat.applications", |context| {
        let (clients, work) = clients(context);
        let own = contents!(context, clients, |c| {
            handle: c.application.handle,
            user_name: &c.application.user.name,
            application_name: &c.activity.name,
            client_address: c.application.peer.map(|peer| peer.address.to_string()),
            state: c.activity.state.name(),
            seconds: jiff::Timestamp::now().duration_since(c.activity.since).unsigned_abs(),
            statement: c.activity.statement.as_deref().map(abridged),
        });
        own.beside(work)
    }),
    ("syscat.remote_queries", |context| {
        let (gateway, sees_all) = (&context.gateway, context.catalog.is_superuser(context.user.id));
        let owned = gateway
            .sources
            .ledger()
            .list()
            .into_iter()
            .map(|work| ((work.client, gateway.applications.find(work.client)), Some(work)));
        let is_seen =
            |owner: &Option<Arc<Application>>| sees_all || owner.as_ref().is_some_and(|own| own.is_seen_by(context));
        let (owners, work): (Vec<_>, _) = owned.filter(|((_, owner), _)| is_seen(owner)).unzip();
        let own = contents!(context, owners, |(handle, owner)| {
            handle: *handle,
            user_name: owner.as_ref().map(|owner| &owner.user.name),
        });
        own.beside(remote(work, context))
    }),
    ("syscat.pools", |context| {
        contents!(context, context.gateway.sources.report(), |pool| {
            server: &pool.server,
            mapping: pool.mapping.as_ref(),
            max_connections: pool.size,
            in_use: pool.in_use,
            idle: pool.idle,
            waiting: pool.waiting,
            abandoned_cancels: pool.abandoned,
        })
    }),
    ("syscat.loads", |context| {
        let loads = context.gateway.loads.all().into_iter();
        contents!(context, loads.filter(|load| context.catalog.acts_as(context.user.id, load.user.id)), |load| {
            id: load.id,
            handle: load.handle,
            user_name: &load.user.name,
            server: &load.server,
            target: &load.target,
            mode: load.mode,
            state: load.state(),
            started: load.started,
            seconds: load.time(),
            rows_read: load.read(),
            rows_per_second: load.rate(),
            rows_estimated: load.facts.lock().estimate,
            percent: load.percent(),
            rows_loaded: load.facts.lock().counts.map(|counts| counts.written),
            rows_deleted: load.facts.lock().counts.map(|counts| counts.replaced),
            sqlstate: load.facts.lock().error.as_ref().map(|error| error.state.code()),
            error: load.facts.lock().error.as_ref().map(|error| abridged(&error.message)),
        })
    }),
];

/// An application at one moment.
struct Client {
    application: Arc<Application>,
    activity: Activity,
    /// Of the lease that it is most likely waiting for.
    phase: Option<Phase>,
}

impl Client {
    fn wait_event(&self) -> Option<(&'static str, &'static str)> {
        match (&self.activity.state, self.phase) {
            (State::Active(_), Some(Phase::Awaiting)) => Some(("Extension", "RemoteOutcome")),
            (State::Active(_), Some(Phase::Queued)) => Some(("Extension", "RemotePool")),
            (State::Active(_), Some(Phase::Connecting)) => Some(("Extension", "RemoteConnect")),
            (State::Active(_), Some(Phase::Active)) => Some(("Extension", "RemoteQuery")),
            (State::Active(_), _) => None,
            _ => Some(("Client", "ClientRead")),
        }
    }
}

/// The applications, and for each the remote statement that it is most likely waiting for.
fn clients(context: &Context) -> (Vec<Client>, Contents) {
    let mut work = context.gateway.sources.ledger().list();
    work.sort_by_key(|work| std::cmp::Reverse((work.progress.phase, work.progress.since)));
    let mut foremost: HashMap<_, _> = work.into_iter().map(|work| (work.client, work)).collect();
    let describe = |application: Arc<Application>| {
        let work = foremost.remove(&application.handle);
        (Client { activity: application.activity(), application, phase: work.as_ref().map(|w| w.progress.phase) }, work)
    };
    let (clients, work) = context.gateway.applications.seen_by(context).into_iter().map(describe).unzip();
    (clients, remote(work, context))
}

fn remote(work: Vec<Option<RemoteWork>>, context: &Context) -> Contents {
    contents!(context, work, |work| {
        server: work.as_ref().map(|work| &work.server),
        remote_state: work.as_ref().map(|work| work.progress.phase.name()),
        remote_pid: work.as_ref().and_then(|work| work.progress.pid),
        remote_rows: work.as_ref().map(|work| work.progress.rows),
        remote_seconds: work.as_ref().map(|work| work.progress.since.elapsed()),
        remote_sql: work.as_ref().and_then(|work| work.progress.sql.as_deref()).map(remote_sql),
        blockers: work.as_ref().and_then(|work| work.progress.blockers.as_ref()).map(ToString::to_string),
    })
}

/// Without a string in it, it can hold no password, though it may name a column of them.
fn remote_sql(sql: &str) -> &str {
    if sql.contains('\'') && hints_at_password(sql) { HIDDEN } else { sql }
}
