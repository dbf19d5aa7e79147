//! The views of what the gateway is doing. Each use of one is a snapshot, taken when the query is planned.

use std::collections::HashMap;
use std::sync::Arc;

use fedgate_api::types::{Type, Value};
use fedgate_api::{Phase, RemoteWork, abridged};

use super::applications::{Activity, Application, State};
use super::loads::Load;
use crate::gateway::{DATABASE, Gateway};
use crate::sources::PoolReport;
use crate::sql::{HIDDEN, hints_at_password};

pub type Row = Vec<Value<'static>>;

pub struct View {
    pub schema: &'static str,
    pub name: &'static str,
    pub columns: fn() -> Vec<(&'static str, Type)>,
    pub rows: fn(&Gateway) -> Vec<Row>,
}

/// A column's name, its type, and how to get it from what the view lists.
type Column<T> = (&'static str, Type, fn(&T) -> Value<'static>);

const SECONDS: Type = Type::decimal(18, 3);
const OID: Type = Type::Opaque(26);
const XID: Type = Type::Opaque(28);
const INET: Type = Type::Opaque(869);

const VIEWS: &[View] = &[
    View {
        schema: "pg_catalog",
        name: "pg_stat_activity",
        columns: || [layout(STAT_ACTIVITY), layout(REMOTE)].concat(),
        rows: |gateway| with_remote(gateway, STAT_ACTIVITY),
    },
    View {
        schema: "syscat",
        name: "remote_queries",
        columns: || [layout(OWNER), layout(REMOTE)].concat(),
        rows: remote_queries,
    },
    View {
        schema: "syscat",
        name: "pools",
        columns: || layout(POOLS),
        rows: |gateway| gateway.sources.report().iter().map(|pool| row(POOLS, Some(pool))).collect(),
    },
    View {
        schema: "syscat",
        name: "loads",
        columns: || layout(LOADS),
        rows: |gateway| gateway.loads.all().iter().map(|load| row(LOADS, Some(&**load))).collect(),
    },
];

/// What LIST APPLICATIONS answers.
pub const APPLICATIONS: View = View {
    schema: "",
    name: "",
    columns: || [layout(APPLICATION), layout(REMOTE)].concat(),
    rows: |gateway| with_remote(gateway, APPLICATION),
};

pub fn view(schema: &str, name: &str) -> Option<&'static View> {
    VIEWS.iter().find(|view| (view.schema, view.name) == (schema, name))
}

/// An application at one moment.
struct Client {
    application: Arc<Application>,
    activity: Activity,
    /// Of the lease that it is most likely waiting for.
    phase: Option<Phase>,
}

const APPLICATION: &[Column<Client>] = &[
    ("handle", Type::Int4, |c| Value::Int(c.application.handle.into())),
    ("user_name", Type::Text, |c| text(&c.application.user.name)),
    ("application_name", Type::Text, |c| text(&c.activity.name)),
    ("client_address", Type::Text, |c| maybe(c.application.address, text)),
    ("state", Type::Text, |c| text(c.activity.state.name())),
    ("seconds", SECONDS, |c| Value::Decimal(jiff::Timestamp::now().duration_since(c.activity.since).as_millis())),
    ("statement", Type::Text, |c| maybe(c.activity.statement.as_deref().map(abridged), text)),
];

/// PostgreSQL 15's columns.
const STAT_ACTIVITY: &[Column<Client>] = &[
    ("datid", OID, |_| Value::Null),
    ("datname", Type::Name, |_| text(DATABASE)),
    ("pid", Type::Int4, |c| Value::Int(c.application.handle.into())),
    ("leader_pid", Type::Int4, |_| Value::Null),
    ("usesysid", OID, |c| text(c.application.user.id)),
    ("usename", Type::Name, |c| text(&c.application.user.name)),
    ("application_name", Type::Text, |c| text(&c.activity.name)),
    ("client_addr", INET, |c| maybe(c.application.address, |address| text(address.ip().to_canonical()))),
    ("client_hostname", Type::Text, |_| Value::Null),
    ("client_port", Type::Int4, |c| maybe(c.application.address, |address| Value::Int(address.port().into()))),
    ("backend_start", Type::TimestampTz, |c| moment(c.application.connected)),
    ("xact_start", Type::TimestampTz, |c| maybe(c.activity.transaction_start, moment)),
    ("query_start", Type::TimestampTz, |c| maybe(c.activity.statement_start, moment)),
    ("state_change", Type::TimestampTz, |c| moment(c.activity.since)),
    ("wait_event_type", Type::Text, |c| maybe(c.wait_event(), |(kind, _)| text(kind))),
    ("wait_event", Type::Text, |c| maybe(c.wait_event(), |(_, event)| text(event))),
    ("state", Type::Text, |c| text(c.activity.state.name())),
    ("backend_xid", XID, |_| Value::Null),
    ("backend_xmin", XID, |_| Value::Null),
    ("query_id", Type::Int8, |_| Value::Null),
    ("query", Type::Text, |c| text(abridged(c.activity.statement.as_deref().unwrap_or_default()))),
    ("backend_type", Type::Text, |_| text("client backend")),
];

/// A handle, and its user while it is connected.
const OWNER: &[Column<(i32, Option<String>)>] = &[
    ("handle", Type::Int4, |(handle, _)| Value::Int((*handle).into())),
    ("user_name", Type::Text, |(_, user)| maybe(user.as_ref(), text)),
];

const REMOTE: &[Column<RemoteWork>] = &[
    ("server", Type::Text, |r| text(&r.server)),
    ("remote_state", Type::Text, |r| text(r.progress.phase.name())),
    ("remote_pid", Type::Int8, |r| maybe(r.progress.pid, Value::Int)),
    ("remote_rows", Type::Int8, |r| Value::Int(r.progress.rows as i64)),
    ("remote_seconds", SECONDS, |r| Value::Decimal(r.progress.since.elapsed().as_millis() as i128)),
    ("remote_sql", Type::Text, |r| maybe(r.progress.sql.as_deref(), remote_sql)),
    ("blockers", Type::Text, |r| maybe(r.progress.blockers.as_ref(), text)),
];

const POOLS: &[Column<PoolReport>] = &[
    ("server", Type::Text, |p| text(&p.server)),
    ("mapping", Type::Text, |p| maybe(p.mapping.as_ref(), text)),
    ("max_connections", Type::Int8, |p| Value::Int(p.size as i64)),
    ("in_use", Type::Int8, |p| Value::Int(p.in_use as i64)),
    ("idle", Type::Int8, |p| Value::Int(p.idle as i64)),
    ("waiting", Type::Int8, |p| Value::Int(p.waiting as i64)),
    ("abandoned_cancels", Type::Int8, |p| Value::Int(p.abandoned as i64)),
];

const LOADS: &[Column<Load>] = &[
    ("id", Type::Int8, |l| count(l.id)),
    ("handle", Type::Int4, |l| Value::Int(l.handle.into())),
    ("user_name", Type::Text, |l| text(&l.user)),
    ("server", Type::Text, |l| text(&l.server)),
    ("target", Type::Text, |l| text(&l.target)),
    ("mode", Type::Text, |l| text(l.mode)),
    ("state", Type::Text, |l| text(l.state())),
    ("started", Type::TimestampTz, |l| moment(l.started)),
    ("seconds", SECONDS, |l| Value::Decimal(l.time().as_millis() as i128)),
    ("rows_read", Type::Int8, |l| count(l.read())),
    ("rows_per_second", Type::Int8, |l| count(l.rate())),
    ("rows_estimated", Type::Int8, |l| maybe(l.facts.lock().estimate, count)),
    ("percent", Type::Int8, |l| maybe(l.percent(), count)),
    ("rows_loaded", Type::Int8, |l| maybe(l.facts.lock().counts, |counts| count(counts.written))),
    ("rows_deleted", Type::Int8, |l| maybe(l.facts.lock().counts, |counts| count(counts.replaced))),
    ("sqlstate", Type::Text, |l| maybe(l.facts.lock().error.as_ref(), |error| text(error.state.code()))),
    ("error", Type::Text, |l| maybe(l.facts.lock().error.as_ref(), |error| text(abridged(&error.message)))),
];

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

/// A row for each application, followed by the remote statement that it is most likely waiting for.
fn with_remote(gateway: &Gateway, columns: &[Column<Client>]) -> Vec<Row> {
    let mut work = gateway.sources.ledger().list();
    work.sort_by_key(|work| std::cmp::Reverse((work.progress.phase, work.progress.since)));
    let foremost: HashMap<_, _> = work.iter().map(|work| (work.client, work)).collect();
    let describe = |application: Arc<Application>| {
        let work = foremost.get(&application.handle).copied();
        let client = Client { activity: application.activity(), application, phase: work.map(|w| w.progress.phase) };
        [row(columns, Some(&client)), row(REMOTE, work)].concat()
    };
    gateway.applications.all().into_iter().map(describe).collect()
}

fn remote_queries(gateway: &Gateway) -> Vec<Row> {
    let describe = |work: &RemoteWork| {
        let user = gateway.applications.find(work.client).map(|application| application.user.name.clone());
        [row(OWNER, Some(&(work.client, user))), row(REMOTE, Some(work))].concat()
    };
    gateway.sources.ledger().list().iter().map(describe).collect()
}

fn layout<T>(columns: &[Column<T>]) -> Vec<(&'static str, Type)> {
    columns.iter().map(|(name, ty, _)| (*name, *ty)).collect()
}

fn row<T>(columns: &[Column<T>], subject: Option<&T>) -> Row {
    columns.iter().map(|(_, _, value)| maybe(subject, value)).collect()
}

fn maybe<T>(subject: Option<T>, value: impl FnOnce(T) -> Value<'static>) -> Value<'static> {
    subject.map_or(Value::Null, value)
}

fn text(value: impl ToString) -> Value<'static> {
    Value::Text(value.to_string().into())
}

/// Without a string in it, it can hold no password, though it may name a column of them.
fn remote_sql(sql: &str) -> Value<'static> {
    text(if sql.contains('\'') && hints_at_password(sql) { HIDDEN } else { sql })
}

fn count(number: u64) -> Value<'static> {
    Value::Int(number.try_into().unwrap_or(i64::MAX))
}

fn moment(time: jiff::Timestamp) -> Value<'static> {
    Value::Int(time.as_microsecond())
}
