//! One MariaDB or MySQL server for the test run, and a database in it for each source.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row, Value};
use tokio::process::Command;
use tokio::sync::Mutex;

use super::postgres::Supervised;
use super::{Gateway, PASSWORD, output, patiently, until};

/// Its defaults are those that would change an answer. If it ends and there is a script `again`, that runs, and the
/// server starts again.
const SERVER: &str = r#"
    $PREPARE
    PATH=$MYSQL_BASE/bin:$MYSQL_BASE/sbin:$PATH
    set -- --no-defaults --basedir="$MYSQL_BASE" --datadir="$PWD/data" --tmpdir="$PWD" --port="$1" ${birth:-}
    if [ -e "$MYSQL_BASE/bin/mariadb-install-db" ]; then
        mariadb-install-db "$@" --auth-root-authentication-method=normal --skip-test-db --skip-name-resolve >log 2>&1
        server=mariadbd
    else
        mysqld "$@" --initialize-insecure >log 2>&1
        server=mysqld
        set -- "$@" --mysqlx=0 ${binlog:---skip-log-bin}
    fi
    while sh -c 'echo $$ >running; exec "$@"' sh \
        $server "$@" --bind-address=127.0.0.1 --socket="$PWD/socket" --pid-file="$PWD/pid" --max-connections=300 \
        --innodb-flush-log-at-trx-commit=0 --innodb-lock-wait-timeout=600 --max-allowed-packet=4M \
        --default-time-zone=+09:00 --character-set-server=utf8mb4 --collation-server=utf8mb4_general_ci \
        --sql-mode=ANSI_QUOTES,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES $OPTIONS || :
        [ -e again ]
    do
        sh again
        rm again
    done >>log 2>&1 &
    read -r _ || kill -KILL "$(cat running)"
"#;
const LOGGED: &str = "--log-bin=binlog --server-id=1 --binlog-format=ROW --binlog-row-metadata=FULL --sync-binlog=0";

#[derive(Clone, Copy, PartialEq)]
pub enum Flavor {
    Mariadb,
    Mysql,
}

pub struct MysqlServer(Supervised);

impl MysqlServer {
    /// One apart from that which the tests share.
    pub fn start(prepare: &str, options: &str) -> Self {
        Self(Supervised::start(&SERVER.replace("$PREPARE", prepare).replace("$OPTIONS", options)))
    }

    /// The same, with a log that can be replicated.
    pub fn logged(flavor: Flavor, options: &str) -> Self {
        Self::logged_from_birth(flavor, "", options)
    }

    /// For options that its data directory must be made with.
    pub fn logged_from_birth(flavor: Flavor, birth: &str, options: &str) -> Self {
        let is_there = std::env::var("MYSQL8_BASE").is_ok_and(|base| Path::new(&base).join("bin/mysqld").exists());
        assert!(is_there || flavor == Flavor::Mariadb, "there is no MySQL: see tests/tools.sh");
        let mysql = "MYSQL_BASE=$MYSQL8_BASE binlog='--gtid-mode=ON --enforce-gtid-consistency=ON'";
        let prepare = format!("birth='{birth}' {}", if flavor == Flavor::Mysql { mysql } else { "" });
        Self::start(&prepare, &format!("{LOGGED} {options}"))
    }

    /// One whose user may read the log.
    pub async fn logged_source(&self, script: &str) -> Mysql {
        let source = self.source(script).await;
        source.admin.run(&format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {}", source.name)).await;
        source
    }

    pub async fn source(&self, script: &str) -> Mysql {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let (name, port) = (format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed)), self.0.port);
        let admin = MysqlClient::connect(port, None).await;
        let user = format!("CREATE USER {name} IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON {name}.* TO {name}");
        admin.run(&format!("CREATE DATABASE {name}; USE {name}; {user}; {script}")).await;
        Mysql { name, port, admin }
    }
}

/// A database that belongs to an ordinary user of the same name, as whom the gateway logs in.
pub struct Mysql {
    pub name: String,
    pub port: u16,
    /// A connection of root's.
    pub admin: MysqlClient,
}

impl Mysql {
    pub async fn new(script: &str) -> Self {
        static SHARED: LazyLock<MysqlServer> = LazyLock::new(|| MysqlServer::start("", ""));
        SHARED.source(script).await
    }

    /// At a server that the tests share, whose log can be replicated.
    pub async fn logged(flavor: Flavor, script: &str) -> Self {
        static SHARED: [OnceLock<MysqlServer>; 2] = [const { OnceLock::new() }; 2];
        SHARED[flavor as usize].get_or_init(|| MysqlServer::logged(flavor, "")).logged_source(script).await
    }

    /// Has the signal end its server, which starts again after the commands have run in its directory.
    pub async fn restart(&mut self, signal: &str, meanwhile: &str) {
        let again = Path::new(&self.admin.run("SELECT @@pid_file").await).with_file_name("again");
        std::fs::write(&again, meanwhile).unwrap();
        let pid = std::fs::read_to_string(again.with_file_name("running")).unwrap();
        output(Command::new("sh").args(["-c", &format!("kill -{signal} {pid}")])).await;
        until("ended", async || !again.exists()).await;
        self.admin = self.connect().await;
    }

    /// The statements that make it a server at that port. `options` is empty or starts with a comma.
    pub fn definition(&self, server: &str, port: u16, options: &str) -> String {
        let name = &self.name;
        format!(
            "CREATE SERVER {server} WRAPPER mysql OPTIONS (HOST '127.0.0.1', PORT '{port}', DBNAME '{name}'{options});
             CREATE USER MAPPING FOR PUBLIC SERVER {server} OPTIONS (REMOTE_AUTHID '{name}', REMOTE_PASSWORD '{PASSWORD}')"
        )
    }

    /// Defines a server, and imports its tables into a schema of the same name.
    pub async fn attach(&self, gateway: &Gateway, server: &str, options: &str) {
        let import =
            format!("CREATE SCHEMA {server}; IMPORT FOREIGN SCHEMA {} FROM SERVER {server} INTO {server}", self.name);
        gateway.connect().await.run(&format!("{}; {import}", self.definition(server, self.port, options))).await;
    }

    pub async fn connect(&self) -> MysqlClient {
        MysqlClient::connect(self.port, Some(&self.name)).await
    }

    /// The ids of the gateway's sessions that have this text in their command, their state or their statement.
    pub async fn sessions(&self, text: &str) -> Vec<String> {
        let listed = self.admin.run("SHOW FULL PROCESSLIST").await;
        let ours = listed.lines().filter_map(|line| line.split_once(&format!("|{}|", self.name)));
        ours.filter(|(id, rest)| !id.contains('|') && rest.contains(text)).map(|(id, _)| id.to_owned()).collect()
    }
}

pub struct MysqlClient(Arc<Mutex<Conn>>);

impl MysqlClient {
    async fn connect(port: u16, database: Option<&str>) -> Self {
        let options = OptsBuilder::default().ip_or_hostname("127.0.0.1").tcp_port(port).prefer_socket(false);
        let (options, mut conn) = (options.user(Some("root")).db_name(database), None);
        until("started: MariaDB", async || {
            conn = Conn::new(options.clone()).await.ok();
            conn.is_some()
        })
        .await;
        Self(Arc::new(Mutex::new(conn.unwrap())))
    }

    /// The rows of all its statements, one a line, with `|` between values and `∅` for NULL.
    pub async fn attempt(&self, sql: &str) -> mysql_async::Result<String> {
        let (conn, sql) = (self.0.clone(), sql.to_owned());
        // The driver would lose its place in the protocol if a test dropped the future.
        patiently(tokio::spawn(async move { lines(&mut *conn.lock().await, sql).await })).await.unwrap()
    }

    pub async fn run(&self, sql: &str) -> String {
        self.attempt(sql).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
    }
}

async fn lines(conn: &mut Conn, sql: String) -> mysql_async::Result<String> {
    let shown = |value| match value {
        Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        _ => "∅".to_owned(),
    };
    let (mut result, mut lines) = (conn.query_iter(sql).await?, Vec::new());
    while !result.is_empty() {
        let rows: Vec<Row> = result.collect().await?;
        lines.extend(rows.into_iter().map(|row| Vec::from_iter(row.unwrap().into_iter().map(shown)).join("|")));
    }
    result.drop_result().await.map(|()| lines.join("\n"))
}
