//! The fedgate gateway. `docs/architecture.md` follows one statement through these modules.

mod demo;
mod engine;
mod gateway;
mod plan;
mod relay;
mod server;
mod session;
mod sources;
mod sql;
mod system;
mod wire;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use fedgate_api::{Error, Result};
use tracing_subscriber::EnvFilter;

use engine::Engine;
use server::{FirstStart, Server};

/// Planning recurses over a statement's tree, whose depth `sql` limits. Only the pages in use take memory.
const STACK_SIZE: usize = 256 << 20;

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
        listen: Listen,
        /// An SQL script to run on the first start only
        #[arg(long, env = "FEDGATE_INIT", value_name = "FILE")]
        init: Option<PathBuf>,
    },
    /// Show a join, a cancel and a full refresh on throwaway sources, then keep serving them
    Demo(Listen),
}

#[derive(Args)]
struct Listen {
    /// Where clients connect
    #[arg(long = "listen", env = "FEDGATE_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:5488")]
    address: String,
}

fn main() -> ExitCode {
    let command = Command::parse();
    let level = if matches!(command, Command::Demo(_)) { "warn" } else { "info" };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("FEDGATE_LOG").unwrap_or_else(|_| level.into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    match run_on_threads(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fedgate: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_on_threads(command: Command) -> Result<()> {
    let runtime = |name| {
        let built = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_name(name)
            .thread_stack_size(STACK_SIZE)
            .build();
        built.map_err(|cause| Error::io("start threads", cause))
    };
    let (connections, engine) = (runtime("connections")?, runtime("engine")?);
    let outcome = connections.block_on(connections.spawn(run(command, Engine::new(engine.handle().clone()))));
    connections.shutdown_background();
    engine.shutdown_background();
    outcome.map_err(Error::internal)?
}

async fn run(command: Command, engine: Engine) -> Result<()> {
    match command {
        Command::Serve { data_dir, listen, init } => {
            let first_start = FirstStart { password: std::env::var("FEDGATE_ADMIN_PASSWORD").ok(), script: init };
            Server::start(&data_dir, &listen.address, first_start, engine).await?.serve().await;
            Ok(())
        }
        Command::Demo(listen) => demo::run(&listen.address, engine).await,
    }
}
