//! Queues and subscriptions. A [`Pair`] is a source, a target of any kind, and the queue `q` between them.

mod agents;
mod bank;
mod binlog;
mod changes;
mod conflicts;
mod faults;
mod handlers;
mod handover;
mod partitions;
mod peers;
mod queues;
mod reloads;
mod seeing;
mod switchover;
mod transformations;

use std::time::Duration;

use rusqlite::types::ValueRef;

use crate::rig::{Client, Failure, Gateway, Mysql, Proxy, Source};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n bigint, doc text)";
const FILLED: &str = "CREATE TABLE t (id int PRIMARY KEY, n bigint, doc text);
                      INSERT INTO t SELECT i, 100 FROM generate_series(1, 100) i";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Postgres,
    Mysql,
    Sqlite,
}

/// Makes a test of the function for each kind of target.
macro_rules! for_each_target {
    ($($name:ident),*) => {$(
        mod $name {
            #[tokio::test]
            async fn postgres() {
                super::$name(crate::replication::Kind::Postgres).await
            }

            #[tokio::test]
            async fn mysql() {
                super::$name(crate::replication::Kind::Mysql).await
            }

            #[tokio::test]
            async fn sqlite() {
                super::$name(crate::replication::Kind::Sqlite).await
            }
        }
    )*};
}
use for_each_target;

/// The same for each kind of source that has a binary log.
macro_rules! for_each_flavor {
    ($($name:ident),*) => {$(
        mod $name {
            #[tokio::test]
            async fn from_mariadb() {
                super::$name(crate::rig::Flavor::Mariadb).await
            }

            #[tokio::test]
            async fn from_mysql() {
                super::$name(crate::rig::Flavor::Mysql).await
            }
        }
    )*};
}
use for_each_flavor;

/// A kind of source.
trait Origin {
    async fn define(&self, gateway: &Gateway);

    async fn proxy(&self) -> Proxy;

    async fn ask(&self, sql: &str) -> String;

    /// Runs statements on a connection of its own.
    async fn session(&self) -> impl AsyncFn(&str) -> String + use<Self>;
}

impl Origin for Source {
    async fn define(&self, gateway: &Gateway) {
        gateway.attach("src", self, "").await;
    }

    async fn proxy(&self) -> Proxy {
        Proxy::to(self.port).await
    }

    async fn ask(&self, sql: &str) -> String {
        self.run(sql).await
    }

    async fn session(&self) -> impl AsyncFn(&str) -> String + use<> {
        let client = self.connect().await;
        async move |sql: &str| client.run(sql).await
    }
}

impl Origin for Mysql {
    async fn define(&self, gateway: &Gateway) {
        self.attach(gateway, "src", "").await;
    }

    async fn proxy(&self) -> Proxy {
        Proxy::to_other(self.port).await
    }

    async fn ask(&self, sql: &str) -> String {
        if sql.is_empty() { String::new() } else { self.admin.run(sql).await }
    }

    async fn session(&self) -> impl AsyncFn(&str) -> String + use<> {
        let client = self.connect().await;
        async move |sql: &str| client.run(sql).await
    }
}

enum Target {
    Postgres(Source),
    Mysql(Mysql),
    Sqlite(rusqlite::Connection),
}

impl Target {
    /// Past the gateway. Rows are as [`Client::run`] gives them.
    async fn run(&self, sql: &str) -> String {
        let file = match self {
            Self::Postgres(database) => return database.run(sql).await,
            Self::Mysql(database) => return database.admin.run(sql).await,
            Self::Sqlite(file) if sql.starts_with("SELECT") => file,
            Self::Sqlite(file) => return file.execute_batch(sql).map(|()| String::new()).unwrap(),
        };
        let mut statement = file.prepare(sql).unwrap();
        let value = |value: ValueRef| match value {
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Null => "∅".to_owned(),
            other => other.as_str().unwrap().to_owned(),
        };
        let rows = statement.query_map([], |row| {
            Ok(Vec::from_iter((0..row.as_ref().column_count()).map(|place| value(row.get_ref_unwrap(place)))).join("|"))
        });
        Vec::from_iter(rows.unwrap().map(Result::unwrap)).join("\n")
    }

    fn postgres(&self) -> &Source {
        let Self::Postgres(database) = self else { panic!("another kind of target") };
        database
    }
}

struct Pair<S = Source> {
    gateway: Gateway,
    admin: Client,
    /// The server and the schema `src`, and likewise `dst`.
    source: S,
    target: Target,
}

impl Pair {
    async fn new(source: &str, target: &str) -> Self {
        Self::of(Kind::Postgres, source, target).await
    }

    async fn of(kind: Kind, source: &str, target: &str) -> Self {
        Self::with(kind, Source::logical(source).await, target, &[]).await
    }

    /// [`FILLED`] is replicated to [`TABLE`].
    async fn flowing() -> Self {
        let pair = Self::new(FILLED, TABLE).await;
        pair.subscribe("t", "").await;
        pair.agrees("t").await;
        pair
    }

    /// The subscription has the table's name.
    fn subscription(table: &str, options: &str) -> String {
        let options = if options.is_empty() { String::new() } else { format!("OPTIONS ({options})") };
        format!("CREATE SUBSCRIPTION {table} ON QUEUE q INTO dst.{table} {options} AS SELECT * FROM src.{table}")
    }
}

impl<S: Origin> Pair<S> {
    async fn with(kind: Kind, source: S, script: &str, settings: &[(&str, &str)]) -> Self {
        let (gateway, admin) = Gateway::with(settings).await;
        source.define(&gateway).await;
        let target = match kind {
            Kind::Postgres => {
                let database = Source::new(script).await;
                gateway.attach("dst", &database, "").await;
                Target::Postgres(database)
            }
            Kind::Mysql => {
                let database = Mysql::new(&format!("{script}; DO 0")).await;
                database.attach(&gateway, "dst", "").await;
                Target::Mysql(database)
            }
            Kind::Sqlite => {
                let file = gateway.attach_sqlite("dst", &format!("PRAGMA journal_mode = WAL; {script}"), "").await;
                file.busy_timeout(Duration::from_secs(30)).unwrap();
                Target::Sqlite(file)
            }
        };
        admin.run("CREATE QUEUE q FROM SERVER src TO SERVER dst").await;
        Self { gateway, admin, source, target }
    }

    async fn subscribe(&self, table: &str, options: &str) {
        self.admin.run(&Pair::subscription(table, options)).await;
    }

    /// The target's rows, sorted as text, once it has everything.
    async fn settled(&self, table: &str) -> String {
        self.admin.run("WAIT FOR QUEUE q").await;
        sorted(&self.target.run(&format!("SELECT * FROM {table}")).await)
    }

    async fn agrees(&self, table: &str) {
        assert_eq!(
            self.settled(table).await,
            sorted(&self.source.ask(&format!("SELECT * FROM {table}")).await),
            "{table}"
        );
    }

    async fn after(&self, change: &str, tables: &[&str]) {
        self.source.ask(change).await;
        for table in tables {
            self.agrees(table).await;
        }
    }

    async fn is_stopped(&self) -> Failure {
        self.admin.fails("WAIT FOR QUEUE q").await
    }

    /// The messages of one kind.
    async fn events(&self, kind: &str) -> Vec<String> {
        let sql = format!("SELECT message FROM syscat.events WHERE kind = '{kind}' ORDER BY id");
        self.admin.run(&sql).await.lines().map(str::to_owned).collect()
    }

    async fn refreshes(&self) -> usize {
        self.events("loaded").await.iter().filter(|message| message.contains("full refresh")).count()
    }

    /// Makes the change while the gateway is dead.
    async fn meanwhile(&mut self, change: &str) {
        self.gateway.stop("KILL").await;
        for transaction in change.split(";;") {
            self.source.ask(transaction).await;
        }
        self.admin = self.gateway.start().await;
    }

    /// Puts a proxy before the source, and one before the target unless that is a file.
    async fn proxies(&self) -> Vec<Proxy> {
        let mut proxies = vec![self.source.proxy().await];
        match &self.target {
            Target::Postgres(database) => proxies.push(Proxy::to(database.port).await),
            Target::Mysql(database) => proxies.push(Proxy::to_other(database.port).await),
            Target::Sqlite(_) => {}
        }
        for (server, proxy) in ["src", "dst"].iter().zip(&proxies) {
            self.admin.run(&format!("ALTER SERVER {server} OPTIONS (SET PORT '{}')", proxy.port)).await;
        }
        proxies
    }
}

fn sorted(rows: &str) -> String {
    let mut lines = Vec::from_iter(rows.lines());
    lines.sort_unstable();
    lines.join("\n")
}
