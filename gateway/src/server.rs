//! The life of the process: the first start, accepting clients, and shutdown.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, Scope, SqlState};
use fedgate_catalog::{ADMIN, Catalog, Draft};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::TaskTracker;

use crate::compute::Threads;
use crate::config::Config;
use crate::gateway::Gateway;
use crate::session::{Outcome, Session, Settings};
use crate::sql::Script;
use crate::{metrics, password, wire};

/// How long a shutdown waits for sources to confirm that their statements have ended.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// The pause after a failed accept, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What is used only if the data directory is new.
pub struct FirstStart {
    /// Without one, it is taken from the environment or else generated.
    pub password: Option<String>,
    pub script: Option<PathBuf>,
}

pub struct Server {
    gateway: Arc<Gateway>,
    listener: TcpListener,
    pub address: SocketAddr,
    metrics: Option<(TcpListener, SocketAddr)>,
}

impl Server {
    pub async fn start(data_dir: &Path, config: &Config, first_start: FirstStart, threads: Threads) -> Result<Self> {
        let (catalog, (listener, address)) =
            (Catalog::open(data_dir)?, listen(&config.listen, "--listen", config).await?);
        let metrics = match &config.metrics_listen {
            Some(address) => Some(listen(address, "--metrics-listen", config).await?),
            None => None,
        };
        let gateway = Gateway::new(catalog, data_dir, config, address.port(), threads)?;
        stop_on_signal(&gateway).map_err(|cause| Error::io("watch for signals", cause))?;
        if !gateway.catalog.is_set_up()?
            && let Err(error) = set_up(&gateway, first_start).await
            && gateway.scope.check().is_ok()
        {
            return Err(error);
        }
        if gateway.catalog.is_set_up()? {
            gateway.start_replication(config.replication(data_dir))?;
        }
        Ok(Self { gateway, listener, address, metrics })
    }

    /// Serves until a signal arrives, then stops all remote work.
    pub async fn serve(self) {
        let Self { gateway, listener, address, metrics } = self;
        if let Some((listener, address)) = metrics {
            let is_open = address.ip().is_loopback() || gateway.takes_plaintext;
            let tls = gateway.tls.as_ref().filter(|_| !is_open).map(wire::Tls::acceptor);
            tracing::info!("metrics at {}://{address}/metrics", if is_open { "http" } else { "https" });
            tokio::spawn(metrics::serve(gateway.clone(), listener, tls));
        }
        let own = gateway.clone();
        tokio::spawn(async move { own.sources.end_orphans(&own.catalog, &own.scope).await });
        tracing::info!("listening on {address}");
        let connections = TaskTracker::new();
        while let Some((socket, peer)) = accept(&listener, &gateway.scope).await {
            connections.spawn(wire::serve(gateway.clone(), socket, peer));
        }
        drop(listener);
        connections.close();
        let draining = async {
            connections.wait().await;
            gateway.sources.drain().await;
        };
        if tokio::time::timeout(SHUTDOWN_GRACE, draining).await.is_err() {
            tracing::warn!("a source did not confirm the end of its work; closing its connections");
        }
    }
}

/// Nothing is bound before the address has passed.
async fn listen(address: &str, flag: &str, config: &Config) -> Result<(TcpListener, SocketAddr)> {
    let failed = |cause| {
        Error::io(format_args!("listen on {address}"), cause)
            .with_hint(format!("Choose another address with {flag} HOST:PORT."))
    };
    let candidates: Vec<_> = lookup_host(address).await.map_err(failed)?.collect();
    if config.tls_files().is_none() && !config.allow_plaintext && candidates.iter().any(|own| !own.ip().is_loopback()) {
        return Err(Error::new(
            SqlState::CONFIGURATION,
            format!("{flag} {address} would serve other machines without TLS"),
        )
        .with_hint("Give --tls-cert and --tls-key, or on a network that you trust, --allow-plaintext."));
    }
    let listener = TcpListener::bind(&candidates[..]).await.map_err(failed)?;
    listener.local_addr().map(|bound| (listener, bound)).map_err(failed)
}

/// `None` once the scope has fired.
pub async fn accept(listener: &TcpListener, scope: &Scope) -> Option<(TcpStream, SocketAddr)> {
    loop {
        match scope.run(async { Ok(listener.accept().await) }).await.ok()? {
            Ok(accepted) => return Some(accepted),
            Err(cause) => tracing::warn!(%cause, "could not accept a connection"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}

fn stop_on_signal(gateway: &Gateway) -> std::io::Result<()> {
    // A file that reaches the process's limit is then an error like a full disk, and not the end of the gateway.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, scope) = (signal(kind)?, gateway.scope.clone());
        tokio::spawn(async move {
            signals.recv().await;
            tracing::info!("shutting down");
            scope.cancel(Error::new(
                SqlState::ADMIN_SHUTDOWN,
                "terminating connection because the gateway is shutting down",
            ));
        });
    }
    Ok(())
}

/// If this fails or is interrupted, the next start begins again with an empty catalog.
async fn set_up(gateway: &Arc<Gateway>, first_start: FirstStart) -> Result<()> {
    let given = first_start.password.map_or_else(password::from_environment, |own| Ok(Some(own)))?;
    let password = given.clone().unwrap_or_else(password::generate);
    let verifier = password::verifier(&password);
    gateway.commit(Draft::first(gateway.catalog.snapshot(), verifier.clone())?, &gateway.scope).await?;
    if let Some(path) = &first_start.script {
        let outcome = run_script(gateway, path).await;
        outcome
            .map_err(|error| error.with_context("The catalog is not kept. The next start runs the script again."))?;
    }
    // Shown first: a password that was stored and never shown would lock the user out.
    let is_kept =
        gateway.catalog.snapshot().user(ADMIN)?.verifier.as_ref().is_some_and(|own| own.salt == verifier.salt);
    if given.is_none() && is_kept {
        println!("The password of {ADMIN} is {password}\nIt is not shown again.");
    }
    gateway.catalog.finish_set_up()
}

async fn run_script(gateway: &Arc<Gateway>, path: &Path) -> Result<()> {
    let text = std::fs::read_to_string(path).map_err(|cause| {
        Error::io(format_args!("read the script {}", path.display()), cause).with_hint("Name a UTF-8 file with --init.")
    })?;
    let text = text.trim_start_matches('\u{feff}');
    let at_line = |error: Error, line: usize| error.about(format_args!("{}, line {line}", path.display()));
    let script = Script::parse_file(text).map_err(|error| {
        let before = text.chars().take(error.position.unwrap_or(1) - 1);
        at_line(error, 1 + before.filter(|character| *character == '\n').count())
    })?;
    let admin = gateway.catalog.snapshot().user(ADMIN)?.clone();
    let mut session = Session::new(gateway, admin.clone(), Settings::new(admin), None, gateway.scope.child())?;
    for (statement, line) in script.statements.iter().zip(script.lines) {
        let scope = session.application.scope.owned_child();
        let _running = session.running(&scope, &script.shown);
        let running = async {
            match session.execute(statement, &[], &[], &scope).await? {
                Outcome::Rows(mut rows) => while rows.next(u64::MAX).await?.is_some() {},
                Outcome::CopyIn(_) | Outcome::CopyOut(_) => {
                    return Err(Error::unsupported("COPY in a start-up script").with_hint("Use INSERT."));
                }
                Outcome::Done(_) => {}
            }
            session.end_implicit_transaction(&scope).await
        };
        running.await.map_err(|error| at_line(error, line))?;
        for warning in session.notices.take().into_iter().filter(|notice| notice.state != SqlState::SUCCESS) {
            tracing::warn!("{}", at_line(warning, line));
        }
    }
    if session.in_transaction_block() {
        return Err(Error::new(SqlState::ACTIVE_TRANSACTION, format!("{} ends inside a transaction", path.display()))
            .with_hint("Add COMMIT."));
    }
    Ok(())
}
