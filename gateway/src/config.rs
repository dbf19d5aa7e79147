//! What an operator chooses when starting a gateway, apart from its data.

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};

const LEAST_MEMORY: u64 = 32 << 20;
/// PostgreSQL keeps 63 bytes of an application name, and ours starts with `fedgate `.
const LONGEST_NAME: usize = 55;

#[derive(Args)]
pub struct Config {
    /// Where clients connect
    #[arg(long, env = "FEDGATE_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:5488")]
    pub listen: String,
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
    /// How long a client's or a source's machine may leave packets unanswered
    #[arg(long, env = "FEDGATE_TCP_TIMEOUT", value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u64).range(1..=120))]
    tcp_timeout: u64,
    /// How the log is written
    #[arg(long, env = "FEDGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Config {
    pub fn tcp_timeout(&self) -> Duration {
        Duration::from_secs(self.tcp_timeout)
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

/// Units are powers of 1024, as in PostgreSQL.
fn memory(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok().filter(|bytes| *bytes >= LEAST_MEMORY);
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("give 32MB or more, with a unit, as in 512MB or 4GB")
}
