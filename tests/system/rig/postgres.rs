//! One PostgreSQL cluster for the test run, and a database in it for each source.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Client, PASSWORD, until};

/// PostgreSQL refuses to run as root, so root runs it as this user.
const NOBODY: u32 = 65_534;

/// The shell stops the server and removes its files when its input closes, which is however the tests end.
const SUPERVISOR: &str = r#"
    set -e
    mkdir locales
    localedef -i en_US -f UTF-8 locales/en_US.UTF-8
    "$PG_BIN/initdb" --no-sync -A trust -U postgres -E UTF8 --locale=C data >/dev/null
    printf 'host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n' >data/pg_hba.conf
    "$PG_BIN/postgres" -D data -h 127.0.0.1 -p "$1" -k '' -c fsync=off -c timezone=UTC -c max_connections=300 2>log &
    trap '' INT
    read -r _ || kill -INT $!
    wait
    rm -rf "$PWD"
"#;

struct Cluster {
    port: u16,
    locales: PathBuf,
    _supervisor: Child,
}

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    std::env::var("PG_BIN").expect("PG_BIN is not set: run the tests with tests/run");
    let dir = tempfile::tempdir().unwrap().keep();
    let (port, locales) = (TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(), dir.join("locales"));
    let mut command = Command::new("sh");
    command.args(["-c", SUPERVISOR, "sh", &port.to_string()]).current_dir(&dir).stdin(Stdio::piped());
    command.env("LOCPATH", &locales).env("LC_ALL", "C");
    if dir.metadata().unwrap().uid() == 0 {
        chown(&dir, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    Cluster { port, locales, _supervisor: command.spawn().unwrap() }
});

/// Where the libc locale en_US.UTF-8 is, once a [`Source`] exists.
pub fn locales() -> &'static Path {
    &CLUSTER.locales
}

/// A database that belongs to an ordinary user of the same name, as whom the gateway logs in.
pub struct Source {
    pub name: String,
    pub port: u16,
    /// A superuser's connection.
    pub admin: Client,
}

impl Source {
    pub async fn new(script: &str) -> Self {
        Self::with_options("", script).await
    }

    /// `options` are those of CREATE DATABASE.
    pub async fn with_options(options: &str, script: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let (name, port) = (format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed)), CLUSTER.port);
        until("started: PostgreSQL", async || Client::connect(port, "postgres", "postgres", "").await.is_ok()).await;
        let cluster = Client::connect(port, "postgres", "postgres", "").await.unwrap();
        cluster.run(&format!("CREATE USER {name} PASSWORD '{PASSWORD}'")).await;
        cluster.run(&format!("CREATE DATABASE {name} OWNER {name} TEMPLATE template0 {options}")).await;
        let admin = Client::connect(port, &name, "postgres", "").await.unwrap();
        admin.run(&format!("SET ROLE {name}; {script}; RESET ROLE")).await;
        Self { name, port, admin }
    }

    pub async fn connect(&self) -> Client {
        Client::connect(self.port, &self.name, "postgres", "").await.unwrap()
    }

    /// How many of the gateway's connections meet a condition on `pg_stat_activity`.
    pub async fn connections(&self, condition: &str) -> usize {
        let sql = format!("SELECT count(*) FROM pg_stat_activity WHERE usename = '{}' AND {condition}", self.name);
        self.admin.run(&sql).await.parse().unwrap()
    }

    /// Waits until one of the gateway's statements waits for the `wait_event`.
    pub async fn until_waiting(&self, event: &str) {
        until(event, async || self.connections(&format!("wait_event = '{event}' AND state = 'active'")).await > 0)
            .await;
    }

    /// Waits until the gateway runs no statement here and holds no transaction open.
    pub async fn until_idle(&self) {
        until("idle at the source", async || self.connections("state <> 'idle'").await == 0).await;
    }
}
