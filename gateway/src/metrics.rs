//! The gateway's figures for Prometheus, and the HTTP port that has them and the health check.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fedgate_replication::{QueueReport, SubscriptionReport};
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus::core::Collector;
use prometheus::{GaugeVec, Histogram, HistogramOpts, IntCounterVec, Opts, Registry, TextEncoder};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::gateway::Gateway;
use crate::server::accept;
use crate::system::State;

/// For a whole connection, which takes one request.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_CONNECTIONS: usize = 64;
/// The least that hyper takes.
const MOST_REQUEST_BYTES: usize = 8192;
const SECONDS: [f64; 9] = [0.0005, 0.002, 0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 300.0];

/// Those that count events. The others are read when they are asked for.
pub struct Metrics {
    pub logins: IntCounterVec,
    pub statements: Histogram,
    pub errors: IntCounterVec,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let statements = HistogramOpts::new("statement_seconds", "Time from a statement's start to its last row");
        let logins = IntCounterVec::new(Opts::new("logins_total", "Logins, by outcome"), &["outcome"])?;
        ["succeeded", "failed"].iter().for_each(|outcome| logins.with_label_values(&[outcome]).reset());
        Ok(Self {
            logins,
            statements: Histogram::with_opts(statements.buckets(SECONDS.into()))?,
            errors: IntCounterVec::new(
                Opts::new("errors_total", "Errors, by the class of their SQLSTATE"),
                &["class"],
            )?,
        })
    }
}

fn exposition(gateway: &Gateway) -> prometheus::Result<String> {
    let (registry, Metrics { logins, statements, errors }) =
        (Registry::new_custom(Some("fedgate".into()), None)?, &gateway.metrics);
    let gauge = |name, help, labels| {
        gauge(&registry, name, help, labels).map(|set| move |labels: &[&str], value: usize| set(labels, value as f64))
    };
    gauge("build_info", "Always 1", &["version"])?(&[env!("CARGO_PKG_VERSION")], 1);
    gauge("start_time_seconds", "When it started, since 1970", &[])?(&[], gateway.started.as_second() as usize);
    gauge("memory_bytes", "Held by sorts, groupings, joins and windows", &[])?(&[], gateway.engine.memory_in_use());
    gauge("loads_running", "LOAD and CREATE TABLE AS under way", &[])?(&[], gateway.loads.running());
    let (clients, states) = (
        gauge("clients", "Connected clients", &["state"])?,
        Vec::from_iter(gateway.applications.all().iter().map(|own| own.state())),
    );
    State::NAMES.iter().for_each(|state| clients(&[state], states.iter().filter(|own| *own == state).count()));

    let connections = gauge("pool_connections", "Connections to sources", &["server", "mapping", "state"])?;
    let size = gauge("pool_max_connections", "The option MAX_CONNECTIONS", &["server", "mapping"])?;
    let waiting = gauge("pool_waiting", "Statements that wait for a connection", &["server", "mapping"])?;
    let abandoned =
        counter(&registry, "abandoned_cancels_total", "Cancels that a source never confirmed", &["server", "mapping"])?;
    for pool in gateway.sources.report() {
        let labels @ [server, mapping] = [&pool.server, pool.mapping.as_deref().unwrap_or_default()];
        connections(&[server, mapping, "in_use"], pool.in_use);
        connections(&[server, mapping, "idle"], pool.idle);
        size(&labels, pool.size);
        waiting(&labels, pool.waiting);
        abandoned(&labels, pool.abandoned);
    }
    replication(&gateway.replication().and_then(|own| own.report()).unwrap_or_default(), &registry)?;
    let counted: [Box<dyn Collector>; _] =
        [Box::new(logins.clone()), Box::new(statements.clone()), Box::new(errors.clone())];
    counted.into_iter().try_for_each(|collector| registry.register(collector))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn replication(queues: &[QueueReport], registry: &Registry) -> prometheus::Result<()> {
    let state = gauge(registry, "queue_state", "1 for the state that it is in", &["queue", "state"])?;
    let lag = gauge(registry, "queue_lag_seconds", "How old the target may be", &["queue"])?;
    let trail = gauge(registry, "trail_bytes", "A source's changes on the gateway's disk", &["server"])?;
    let own_state = gauge(registry, "subscription_state", "1 for the state that it is in", &["subscription", "state"])?;
    let transactions = counter(registry, "queue_transactions_total", "Source transactions applied", &["queue"])?;
    let changes = counter(registry, "subscription_changes_total", "Changes of rows applied", &["subscription"])?;
    for queue in queues {
        let name = queue.queue.name.as_str();
        QueueReport::STATES.iter().for_each(|own| state(&[name, own], (*own == queue.state).into()));
        queue.lag.iter().for_each(|own| lag(&[name], own.as_secs_f64()));
        queue.source.iter().for_each(|source| trail(&[&source.server], source.trail_bytes as f64));
        transactions(&[name], queue.transactions);
        for report in &queue.subscriptions {
            let name = report.subscription.name.as_str();
            SubscriptionReport::STATES.iter().for_each(|own| own_state(&[name, own], (*own == report.state).into()));
            changes(&[name], report.changes);
        }
    }
    Ok(())
}

/// Registers it, and returns what sets it. So does the next.
fn gauge(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
) -> prometheus::Result<impl Fn(&[&str], f64) + use<>> {
    let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
    registry.register(Box::new(gauge.clone()))?;
    Ok(move |labels: &[&str], value| gauge.with_label_values(labels).set(value))
}

fn counter(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
) -> prometheus::Result<impl Fn(&[&str], u64) + use<>> {
    let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
    registry.register(Box::new(counter.clone()))?;
    Ok(move |labels: &[&str], value| counter.with_label_values(labels).inc_by(value))
}

/// Until the gateway stops.
pub async fn serve(gateway: Arc<Gateway>, listener: TcpListener, tls: Option<TlsAcceptor>) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await
        && let Some((socket, _)) = accept(&listener, &gateway.scope).await
    {
        let conversing = tokio::time::timeout(PATIENCE, converse(gateway.clone(), socket, tls.clone()));
        tokio::spawn(async move { (conversing.await, place) });
    }
}

async fn converse(gateway: Arc<Gateway>, socket: TcpStream, tls: Option<TlsAcceptor>) -> Option<()> {
    let socket = match tls {
        Some(tls) => Either::Right(tls.accept(socket).await.ok()?),
        None => Either::Left(socket),
    };
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&request, &gateway))));
    let mut http = http1::Builder::new();
    http.keep_alive(false).max_buf_size(MOST_REQUEST_BYTES).serve_connection(TokioIo::new(socket), service).await.ok()
}

fn answer<T>(request: &Request<T>, gateway: &Gateway) -> Response<String> {
    let (status, text) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/health") => (StatusCode::OK, "ok\n".to_owned()),
        (&Method::GET | &Method::HEAD, "/metrics") => match exposition(gateway) {
            Ok(text) => (StatusCode::OK, text),
            Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()),
        },
        _ => (StatusCode::NOT_FOUND, "There are GET /health and GET /metrics.\n".to_owned()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, hyper::header::HeaderValue::from_static(prometheus::TEXT_FORMAT));
    response
}
