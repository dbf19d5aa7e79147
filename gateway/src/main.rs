//! The fedgate gateway. `docs/architecture.md` follows one statement through these modules.

mod branches;
mod compute;
mod config;
mod context;
mod demo;
mod engine;
mod gateway;
mod plan;
mod readers;
mod relay;
mod server;
mod session;
mod sources;
mod sql;
mod system;
mod views;
mod waits;
mod wire;
mod write;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use fedgate_api::{Error, Result};
use tracing_subscriber::EnvFilter;

use compute::Threads;
use config::{Config, LogFormat};
use server::{FirstStart, Server};

/// Planning recurses over a statement's tree, whose depth `sql` limits. Only the pages in use take memory.
const STACK_SIZE: usize = 256 << 20;
/// Statements must not queue for threads, since one may hold its thread while it waits for another.
const MAX_THREADS: usize = 1 << 16;

/// A federated query gateway: connect as to PostgreSQL, and query tables that live in other databases.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the gateway
    #[command(after_help = "The first start creates the superuser admin, with the password in FEDGATE_ADMIN_PASSWORD \
                            or else a generated one that is shown once.")]
    Serve {
        /// Where the catalog is kept
        #[arg(long, env = "FEDGATE_DATA_DIR", value_name = "DIR", default_value = "fedgate-data")]
        data_dir: PathBuf,
        #[command(flatten)]
        config: Config,
        /// An SQL script to run on the first start only
        #[arg(long, env = "FEDGATE_INIT", value_name = "FILE")]
        init: Option<PathBuf>,
    },
    /// Show a join, a cancel and a full refresh on throwaway sources, then keep serving them
    Demo(Config),
}

fn main() -> ExitCode {
    let command = Command::parse();
    match &command {
        Command::Serve { config, .. } => start_log("info", config.log_format),
        Command::Demo(config) => start_log("warn", config.log_format),
    }
    // Many systems allow 1024 open files by default, and far more on request.
    if let Err(cause) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%cause, "could not raise the limit on open files");
    }
    match run_on_threads(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fedgate: {error}");
            ExitCode::FAILURE
        }
    }
}

fn start_log(default_filter: &str, format: LogFormat) {
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("FEDGATE_LOG").unwrap_or_else(|_| default_filter.into()))
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string);
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        tracing::error!(cause = panic.payload_as_str(), place, backtrace = trace.map(display), "panicked");
    }));
}

fn run_on_threads(command: Command) -> Result<()> {
    let runtime = |name| {
        let built = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_name(name)
            .thread_stack_size(STACK_SIZE)
            .max_blocking_threads(MAX_THREADS)
            .build();
        built.map_err(|cause| Error::io("start threads", cause))
    };
    let (connections, engine) = (runtime("connections")?, runtime("engine")?);
    let outcome = connections.block_on(connections.spawn(run(command, Threads(engine.handle().clone()))));
    connections.shutdown_background();
    engine.shutdown_background();
    outcome.map_err(Error::internal)?
}

async fn run(command: Command, threads: Threads) -> Result<()> {
    match command {
        Command::Serve { data_dir, config, init } => {
            let first_start = FirstStart { password: std::env::var("FEDGATE_ADMIN_PASSWORD").ok(), script: init };
            Server::start(&data_dir, &config, first_start, threads).await?.serve().await;
            Ok(())
        }
        Command::Demo(config) => demo::run(&config, threads).await,
    }
}
