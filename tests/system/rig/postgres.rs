//! One PostgreSQL cluster for the test run, and a database in it for each source.

use std::fs::Permissions;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Client, PASSWORD, until};

/// PostgreSQL and PgBouncer refuse to run as root, so root runs them as this user.
const NOBODY: u32 = 65_534;

/// Each line of input names a signal that stops the server, and may go on with a command to run before it starts again.
const POSTGRES: &str = r#"
    mkdir locales
    localedef -i en_US -f UTF-8 locales/en_US.UTF-8
    export LOCPATH="$PWD/locales" LC_ALL=C
    $PREPARE
    trap '' INT
    while
        "$PG_BIN/postgres" -D data -h 127.0.0.1 -p "$1" -k '' \
            -c fsync=off -c timezone=UTC -c max_connections=300 -c max_prepared_transactions=10 2>>log &
        read -r signal meanwhile
    do
        kill -"$signal" $!
        wait
        eval "$meanwhile"
    done
    # A server that has only just started still ignores the signal.
    while kill -INT $! 2>/dev/null; do sleep 0.1; done
"#;

const NEW: &str = r#"
    "$PG_BIN/initdb" --no-sync -A trust -U postgres -E UTF8 --locale=C data >/dev/null
    printf 'host all,replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n' \
     >data/pg_hba.conf
"#;
const LOGICAL: &str =
    r"printf 'wal_level = logical\nmax_replication_slots = 200\nmax_wal_senders = 50\n' >>data/postgresql.conf";

/// A shell script that runs a server on the port `$1`, in a directory of its own. The script is to stop the server when
/// its input closes, which is however the tests end.
pub(super) struct Supervised {
    pub port: u16,
    dir: PathBuf,
    shell: Child,
}

impl Supervised {
    pub fn start(script: &str) -> Self {
        std::env::var("PG_BIN").expect("PG_BIN is not set: run the tests with tests/run");
        let (dir, port) = (tempfile::tempdir().unwrap().keep(), lasting_port());
        let (mut command, script) = (Command::new("sh"), format!("set -e\n{script}\nwait\nrm -rf \"$PWD\""));
        command.args(["-c", &script, "sh", &port.to_string()]).current_dir(&dir).stdin(Stdio::piped());
        if dir.metadata().unwrap().uid() == 0 {
            chown(&dir, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        Self { port, dir, shell: command.spawn().unwrap() }
    }
}

/// A free port below those that the system hands out, so that it is still free when its server gets to it.
pub fn lasting_port() -> u16 {
    let candidates = std::iter::repeat_with(|| rand::random_range(10_000..32_000));
    candidates.into_iter().find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub struct Cluster(Supervised);

static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);
static LOCALES: LazyLock<PathBuf> = LazyLock::new(|| CLUSTER.0.dir.join("locales"));

impl Cluster {
    /// One apart from that which the tests share.
    pub fn start() -> Self {
        Self::prepared(NEW)
    }

    /// The same, with a log that can be replicated.
    pub fn logical() -> Self {
        Self::prepared(&[NEW, LOGICAL].concat())
    }

    /// A streaming standby of this one, with a superuser's connection.
    pub async fn standby(&self) -> (Self, Client) {
        let copy =
            format!("\"$PG_BIN/pg_basebackup\" -h 127.0.0.1 -p {} -U postgres -D data -R -N -c fast", self.0.port);
        let standby = Self::prepared(&copy);
        let client = standby.connect().await;
        (standby, client)
    }

    fn prepared(script: &str) -> Self {
        Self(Supervised::start(&POSTGRES.replace("$PREPARE", script)))
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// Returns when the server takes connections again. A command may follow the signal.
    pub async fn restart(&mut self, signal: &str) {
        let witness = self.connect().await;
        writeln!(self.0.shell.stdin.as_mut().unwrap(), "{signal}").unwrap();
        until("stopped", async || witness.attempt("SELECT 1").await.is_err()).await;
        self.connect().await;
    }

    /// From then on it is a hot standby, though of no primary.
    pub async fn demote(&mut self) {
        std::fs::write(self.0.dir.join("data/standby.signal"), "").unwrap();
        self.restart("INT").await;
    }

    /// Writes files of its data directory, then restarts.
    pub async fn reconfigure(&mut self, files: &[(&str, &str)]) {
        self.connect().await;
        let owner = self.0.dir.metadata().unwrap();
        for (name, text) in files {
            let path = self.0.dir.join("data").join(name);
            std::fs::write(&path, text).unwrap();
            std::fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
            chown(&path, Some(owner.uid()), Some(owner.gid())).unwrap();
        }
        self.restart("INT").await;
    }

    async fn connect(&self) -> Client {
        let mut client = None;
        until("started: PostgreSQL", async || {
            client = Client::connect(self.0.port, "postgres", "postgres", "").await.ok();
            client.is_some()
        })
        .await;
        client.unwrap()
    }

    /// `options` are those of CREATE DATABASE.
    pub async fn source(&self, options: &str, script: &str) -> Source {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let (name, port) = (format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed)), self.0.port);
        let cluster = self.connect().await;
        cluster.run(&format!("CREATE USER {name} PASSWORD '{PASSWORD}' REPLICATION")).await;
        cluster.run(&format!("CREATE DATABASE {name} OWNER {name} TEMPLATE template0 {options}")).await;
        let admin = Client::connect(port, &name, "postgres", "").await.unwrap();
        admin.run(&format!("SET ROLE {name}; {script}; RESET ROLE")).await;
        Source { name, port, admin }
    }
}

/// Where the libc locale en_US.UTF-8 is, once a [`Source`] exists.
pub fn locales() -> &'static Path {
    &LOCALES
}

/// A database that belongs to an ordinary user of the same name, as whom the gateway logs in.
#[derive(Clone)]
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
        CLUSTER.source(options, script).await
    }

    /// One whose log can be replicated. A new slot waits for every open writer of its cluster, so that is another.
    pub async fn logical(script: &str) -> Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(Cluster::logical);
        SHARED.source("", script).await
    }

    /// Runs statements as the database's owner.
    pub async fn run(&self, sql: &str) -> String {
        self.admin.run(&format!("SET LOCAL ROLE {}; {sql}", self.name)).await
    }

    /// The statements that make it a server. `options` is empty or starts with a comma.
    pub fn definition(&self, server: &str, options: &str) -> String {
        let Self { name, port, .. } = self;
        format!(
            "CREATE SERVER {server} WRAPPER postgres OPTIONS (HOST '127.0.0.1', PORT '{port}', DBNAME '{name}'{options});
             CREATE USER MAPPING FOR PUBLIC SERVER {server} OPTIONS (REMOTE_AUTHID '{name}', REMOTE_PASSWORD '{PASSWORD}')"
        )
    }

    /// The same database, for the gateway to reach through a proxy or a pooler.
    pub fn via(&self, port: u16) -> Self {
        Self { port, ..self.clone() }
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
