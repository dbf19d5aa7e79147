//! The life of the process: the first start, accepting clients, and shutdown.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::{Catalog, Change, Draft, Existing};
use rand::distr::{Alphanumeric, SampleString};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::TaskTracker;

use crate::compute::Threads;
use crate::config::Config;
use crate::gateway::Gateway;
use crate::session::{Outcome, Session, Settings};
use crate::sql::Script;
use crate::wire;

pub const ADMIN: &str = "admin";
/// How long a shutdown waits for sources to confirm that their statements have ended.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// The pause after a failed accept, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What is used only if the data directory is new.
pub struct FirstStart {
    pub password: Option<String>,
    pub script: Option<PathBuf>,
}

pub struct Server {
    gateway: Arc<Gateway>,
    listener: TcpListener,
    pub address: SocketAddr,
}

impl Server {
    pub async fn start(data_dir: &Path, config: &Config, first_start: FirstStart, threads: Threads) -> Result<Self> {
        let (catalog, address) = (Catalog::open(data_dir)?, &config.listen);
        let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|cause| {
            Error::io(format_args!("listen on {address}"), cause)
                .with_hint("Choose another address with --listen HOST:PORT.")
        })?;
        let gateway = Gateway::new(catalog, data_dir, config, address.port(), threads)?;
        stop_on_signal(&gateway).map_err(|cause| Error::io("watch for signals", cause))?;
        if !gateway.catalog.is_set_up()?
            && let Err(error) = set_up(&gateway, first_start).await
            && gateway.scope.check().is_ok()
        {
            return Err(error);
        }
        Ok(Self { gateway, listener, address })
    }

    /// Serves until a signal arrives, then stops all remote work.
    pub async fn serve(self) {
        let Self { gateway, listener, address } = self;
        tracing::info!("listening on {address}");
        let connections = TaskTracker::new();
        while let Ok(accepted) = gateway.scope.run(async { Ok(listener.accept().await) }).await {
            match accepted {
                Ok((socket, peer)) => drop(connections.spawn(wire::serve(gateway.clone(), socket, peer))),
                Err(cause) => {
                    tracing::warn!(%cause, "could not accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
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

fn stop_on_signal(gateway: &Gateway) -> std::io::Result<()> {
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

pub fn generate_password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 20)
}

/// If this fails or is interrupted, the next start begins again with an empty catalog.
async fn set_up(gateway: &Arc<Gateway>, first_start: FirstStart) -> Result<()> {
    let password = first_start.password.clone().unwrap_or_else(generate_password);
    if password.is_empty() {
        return Err(Error::new(SqlState::INVALID_PASSWORD, "FEDGATE_ADMIN_PASSWORD is empty")
            .with_hint("Give it a value, or unset it to have a password generated."));
    }
    let mut draft = Draft::new(gateway.catalog.snapshot());
    draft.apply(Change::CreateUser { name: ADMIN.to_owned(), superuser: true, verifier: wire::verifier(&password) })?;
    draft.apply(Change::CreateSchema { name: "public".to_owned(), existing: Existing::Fail })?;
    gateway.commit(draft).await?;
    if let Some(path) = &first_start.script {
        let outcome = run_script(gateway, path).await;
        outcome
            .map_err(|error| error.with_context("The catalog is not kept. The next start runs the script again."))?;
    }
    // Shown first: a password that was stored and never shown would lock the user out.
    if first_start.password.is_none() {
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
    let mut session = Session::new(gateway, admin, Settings::default(), None, gateway.scope.child())?;
    for (statement, line) in script.statements.iter().zip(script.lines) {
        let scope = session.application.scope.owned_child();
        let _running = session.running(&scope, &script.shown);
        let running = async {
            match session.execute(statement, &[], &[], &scope).await? {
                Outcome::Rows(mut rows) => while rows.next(u64::MAX).await?.is_some() {},
                Outcome::CopyIn(_) => {
                    return Err(Error::unsupported("COPY in a start-up script").with_hint("Use INSERT."));
                }
                Outcome::Done(_) => {}
            }
            session.end_implicit_transaction(&scope).await
        };
        running.await.map_err(|error| at_line(error, line))?;
    }
    if session.in_transaction_block() {
        return Err(Error::new(SqlState::ACTIVE_TRANSACTION, format!("{} ends inside a transaction", path.display()))
            .with_hint("Add COMMIT."));
    }
    Ok(())
}
