//! The fedgate gateway. `docs/architecture.md` follows one statement through these modules.

mod access;
mod audit;
mod branches;
mod compute;
mod config;
mod context;
mod demo;
mod dump;
mod engine;
mod gateway;
mod metrics;
mod offline;
mod password;
mod plan;
mod readers;
mod relay;
mod replicas;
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
use fedgate_api::{Error, Result, Wrapper};
use tracing_subscriber::EnvFilter;

use compute::Threads;
use config::{AuditLog, Config, DataDir, LogFormat};
use server::{FirstStart, Server};

/// Planning recurses over a statement's tree, whose depth `sql` limits. Only the pages in use take memory.
const STACK_SIZE: usize = 256 << 20;
/// Statements must not queue for threads, since one may hold its thread while it waits for another.
const MAX_THREADS: usize = 1 << 16;

const FIRST_STEPS: &str = "\
First steps:
  fedgate demo                                   see it work on built-in sources
  fedgate serve                                  start a gateway; it prints the password of admin
  psql -h 127.0.0.1 -p 5488 -U admin fedgate     connect, then:

    CREATE SERVER erp WRAPPER postgres OPTIONS (HOST '127.0.0.1', PORT '5432', DBNAME 'erp');
    CREATE USER MAPPING FOR PUBLIC SERVER erp OPTIONS (REMOTE_AUTHID 'app', REMOTE_PASSWORD 'change me');
    IMPORT FOREIGN SCHEMA public FROM SERVER erp INTO public;
    CREATE USER analyst PASSWORD 'change me too';
    GRANT SELECT ON orders TO analyst;

'fedgate COMMAND --help' tells more of each command.";

const SERVING: &str = "\
The first start creates the data directory and the superuser admin, with the password in FEDGATE_ADMIN_PASSWORD or else
a generated one that is shown once. SIGTERM or Ctrl-C stops the work at every source and ends the gateway.

Examples:
  fedgate serve --init init.sql
  fedgate serve --listen 0.0.0.0:5488 --tls-cert server.crt --tls-key server.key --metrics-listen 127.0.0.1:9488";

const DUMPING: &str = "\
It works while the gateway runs. The script holds users' password verifiers, so keep it private. Remote passwords stay
encrypted, and work where the data directory has the same secret.key.

Back up:
  fedgate dump > catalog.sql && cp fedgate-data/secret.key secret.key
Restore:
  mkdir -m 700 fedgate-data && cp secret.key fedgate-data/ && fedgate serve --init catalog.sql";

/// A federated query gateway: connect as to PostgreSQL, and query tables that live in other databases.
#[derive(Parser)]
#[command(name = "fedgate", version, after_help = FIRST_STEPS)]
enum Command {
    /// Run the gateway
    #[command(after_help = SERVING)]
    Serve {
        #[command(flatten)]
        data_dir: DataDir,
        #[command(flatten)]
        config: Config,
        /// An SQL script to run on the first start only
        #[arg(long, env = "FEDGATE_INIT", value_name = "FILE")]
        init: Option<PathBuf>,
    },
    /// Show a join, a cancel and a full refresh on throwaway sources, then keep serving them
    Demo(Config),
    /// Print the catalog as an SQL script that restores it
    #[command(after_help = DUMPING)]
    Dump {
        #[command(flatten)]
        data_dir: DataDir,
        /// Write remote passwords in clear, so that the script needs no secret.key
        #[arg(long, env = "FEDGATE_WITH_PASSWORDS", value_parser = clap::builder::BoolishValueParser::new())]
        with_passwords: bool,
    },
    /// Give admin a new password, while the gateway is stopped
    #[command(after_help = "It is the one in FEDGATE_ADMIN_PASSWORD, or else a generated one that is shown once.")]
    ResetPassword {
        #[command(flatten)]
        data_dir: DataDir,
        #[command(flatten)]
        audit: AuditLog,
    },
}

/// The whole `fedgate` program, with these wrappers beside the built-in ones.
pub fn main(wrappers: &'static [&'static dyn Wrapper]) -> ExitCode {
    sources::ADDED.get_or_init(|| wrappers);
    let command = Command::parse();
    match &command {
        Command::Serve { config, .. } => start_log("info", config.log_format),
        Command::Demo(config) => start_log("warn", config.log_format),
        Command::Dump { .. } | Command::ResetPassword { .. } => {}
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
            let first_start = FirstStart { password: None, script: init };
            Server::start(&data_dir.path, &config, first_start, threads).await?.serve().await;
            Ok(())
        }
        Command::Demo(config) => demo::run(&config, threads).await,
        Command::Dump { data_dir, with_passwords } => offline::dump(&data_dir.path, with_passwords),
        Command::ResetPassword { data_dir, audit } => {
            offline::reset_password(&data_dir.path, &audit.file(&data_dir.path))
        }
    }
}
