//! What an operator chooses when starting a gateway, apart from its data.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, ValueEnum, value_parser};

const LEAST_MEMORY: u64 = 32 << 20;
const LEAST_TRAIL: u64 = 1 << 20;
/// PostgreSQL keeps 63 bytes of an application name, and ours starts with `fedgate `.
const LONGEST_NAME: usize = 55;

#[derive(Args)]
pub struct Config {
    /// Where clients connect. Beyond loopback it takes TLS or --allow-plaintext
    #[arg(long, env = "FEDGATE_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:5488")]
    pub listen: String,
    /// The gateway's certificate and its chain, as PEM. Clients on other machines must then use TLS
    #[arg(long, env = "FEDGATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, as unencrypted PEM
    #[arg(long, env = "FEDGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve other machines without TLS. Whoever is on the network can then read and alter the traffic
    #[arg(long, env = "FEDGATE_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new())]
    pub allow_plaintext: bool,
    /// The only directory from which CREATE WRAPPER loads a library [default: none]
    #[arg(long, env = "FEDGATE_WRAPPER_DIR", value_name = "DIR", value_parser = directory)]
    pub wrapper_dir: Option<PathBuf>,
    /// Where to serve GET /metrics for Prometheus and GET /health [default: nowhere]
    #[arg(long, env = "FEDGATE_METRICS_LISTEN", value_name = "HOST:PORT")]
    pub metrics_listen: Option<String>,
    #[command(flatten)]
    pub audit: AuditLog,
    /// What sources see in application_name, after "fedgate" [default: this machine's name and the port]
    #[arg(long, env = "FEDGATE_NAME", value_parser = name)]
    name: Option<String>,
    /// How many clients may be connected
    #[arg(long, env = "FEDGATE_MAX_CLIENTS", value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub max_clients: u16,
    /// Memory for the sorts, groupings, joins and windows of all statements together
    #[arg(long, env = "FEDGATE_MEMORY_LIMIT", value_name = "SIZE", default_value = "1GB", value_parser = memory)]
    pub memory_limit: usize,
    /// Disk for the changes of one source that its queues have yet to apply
    #[arg(long, env = "FEDGATE_TRAIL_LIMIT", value_name = "SIZE", default_value = "10GB", value_parser = trail)]
    trail_limit: u64,
    /// Whether queues that an error has stopped are tried again at the start
    #[arg(long, env = "FEDGATE_START_ALL_QUEUES", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_value_t = true, default_missing_value = "true")]
    start_all_queues: bool,
    /// How long a client's or a source's machine may leave packets unanswered
    #[arg(long, env = "FEDGATE_TCP_TIMEOUT", value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u64).range(1..=120))]
    tcp_timeout: u64,
    /// How the log is written
    #[arg(long, env = "FEDGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Args)]
pub struct DataDir {
    /// Where the catalog is kept
    #[arg(long = "data-dir", env = "FEDGATE_DATA_DIR", value_name = "DIR", default_value = "fedgate-data")]
    pub path: PathBuf,
}

#[derive(Args)]
pub struct AuditLog {
    /// Where logins and DDL are recorded [default: audit.log in the data directory]
    #[arg(long, env = "FEDGATE_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,
}

impl AuditLog {
    pub fn file(&self, data_dir: &Path) -> PathBuf {
        self.audit_log.clone().unwrap_or_else(|| data_dir.join("audit.log"))
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Config {
    /// The certificate and its key.
    pub fn tls_files(&self) -> Option<(&Path, &Path)> {
        self.tls_cert.as_deref().zip(self.tls_key.as_deref())
    }

    pub fn tcp_timeout(&self) -> Duration {
        Duration::from_secs(self.tcp_timeout)
    }

    pub fn replication(&self, data_dir: &Path) -> fedgate_replication::Settings {
        let Self { trail_limit, start_all_queues, .. } = *self;
        fedgate_replication::Settings { dir: data_dir.join("replication"), trail_limit, start_all_queues }
    }

    pub fn application_name(&self, port: u16) -> String {
        let of_machine = || format!("{:.49}:{port}", whoami::hostname().unwrap_or_default());
        format!("fedgate {}", self.name.clone().unwrap_or_else(of_machine))
    }
}

fn name(text: &str) -> Result<String, String> {
    if (1..=LONGEST_NAME).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Ok(text.to_owned());
    }
    Err(format!("give 1 to {LONGEST_NAME} printable ASCII characters"))
}

fn directory(text: &str) -> Result<PathBuf, &'static str> {
    std::path::absolute(text).ok().filter(|path| path.is_dir()).ok_or("give a directory that exists")
}

fn memory(text: &str) -> Result<usize, &'static str> {
    let bytes = size(text).filter(|bytes| *bytes >= LEAST_MEMORY);
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("give 32MB or more, with a unit, as in 512MB or 4GB")
}

fn trail(text: &str) -> Result<u64, &'static str> {
    size(text).filter(|bytes| *bytes >= LEAST_TRAIL).ok_or("give 1MB or more, with a unit, as in 512MB or 40GB")
}

/// Units are powers of 1024, as in PostgreSQL.
fn size(text: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text).ok()
}
