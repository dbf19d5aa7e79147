//! MySQL and MariaDB as sources. A test that would leave gaps in others' logs has a server of its own.

mod damage;
mod faults;
mod names;
mod settings;
mod statements;
mod transactions;
mod values;

use super::{Kind, Origin, Pair, TABLE, for_each_flavor};
use crate::rig::{Flavor, Gateway, Mysql, MysqlServer, PASSWORD, Source, project_file, sql_blocks};

for_each_flavor!(
    changes_flow_and_are_verified_and_dropping_needs_no_source,
    what_the_log_cannot_follow_is_refused,
    nothing_comes_back_from_a_peer,
    the_sql_in_the_documentation_runs
);

pub fn filled() -> String {
    format!(
        "{TABLE}; INSERT INTO t (id, n) VALUES {}",
        Vec::from_iter((1..=100).map(|id| format!("({id}, 100)"))).join(", ")
    )
}

pub async fn pair(flavor: Flavor, source: &str, target: &str) -> Pair<Mysql> {
    Pair::with(Kind::Postgres, Mysql::logged(flavor, source).await, target, &[]).await
}

/// The log's last file, and its length.
async fn end(source: &Mysql) -> (String, u64) {
    let files = source.ask("SHOW BINARY LOGS").await;
    let [file, length, ..] = Vec::from_iter(files.lines().last().unwrap().split('|'))[..] else { panic!("{files}") };
    (file.to_owned(), length.parse().unwrap())
}

impl Pair<Mysql> {
    /// [`filled`] is replicated to [`TABLE`].
    async fn flowing_from(source: Mysql) -> Self {
        let pair = Self::with(Kind::Postgres, source, TABLE, &[]).await;
        pair.subscribe("t", "").await;
        pair.agrees("t").await;
        pair
    }

    async fn alone(flavor: Flavor, options: &str) -> (Self, MysqlServer) {
        let server = MysqlServer::logged(flavor, options);
        (Self::flowing_from(server.logged_source(&filled()).await).await, server)
    }

    /// The table agrees after the change, and has been refreshed for the cause, or else not at all.
    async fn follows(&self, change: &str, table: &str, cause: Option<&str>) {
        let before = self.events("refresh").await.len();
        self.after(change, &[table]).await;
        let causes = self.events("refresh").await.split_off(before);
        let is_expected = cause.map_or(causes.is_empty(), |cause| causes.iter().any(|own| own.contains(cause)));
        assert!(is_expected, "{change}: {causes:?}");
    }
}

async fn changes_flow_and_are_verified_and_dropping_needs_no_source(flavor: Flavor) {
    let more = "CREATE TABLE bag (a int, b varchar(9)); CREATE TABLE coded (a int, b varchar(9) NOT NULL UNIQUE)";
    let source = Mysql::logged(flavor, &format!("{}; {more}; CREATE TABLE other (id int)", filled())).await;
    let pair = Pair::with(Kind::Sqlite, source, &format!("{TABLE}; {more}"), &[]).await;
    let tables = ["t", "bag", "coded"];
    pair.admin.run(&tables.map(|table| Pair::subscription(table, "")).join("; ")).await;
    for change in [
        "",
        "INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (1, 'X'), (NULL, NULL)",
        "INSERT INTO coded VALUES (1, 'x'), (2, 'y'); UPDATE coded SET b = upper(b)",
        "DELETE FROM bag WHERE BINARY b = 'x' LIMIT 1; UPDATE bag SET b = 'y' WHERE a IS NULL",
        "UPDATE t SET id = id + 1000, doc = 'moved' WHERE id < 10; REPLACE INTO t VALUES (50, 1, 'new'), (500, 2, '')",
        "INSERT INTO t (id) VALUES (51), (501) ON DUPLICATE KEY UPDATE n = 0; INSERT INTO other VALUES (1)",
        "UPDATE t, coded SET n = 3, a = 4 WHERE id = 60; TRUNCATE bag; INSERT INTO bag VALUES (2, 'z'); TRUNCATE other",
    ] {
        pair.after(change, &tables).await;
    }
    assert_eq!(pair.refreshes().await, 3);
    pair.target.run("UPDATE t SET n = -1 WHERE id = 70").await;
    assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t; VERIFY SUBSCRIPTION bag").await, "(id)=(70)|different");
    pair.target.run("UPDATE t SET n = 100 WHERE id = 70").await;

    let proxies = pair.proxies().await;
    pair.follows("DELETE FROM t WHERE id = 71", "t", None).await;
    let switch = format!("SWITCH SERVER src TO (PORT '{}')", pair.source.port);
    pair.admin.fails(&switch).await.is("0A000", &["SWITCH SERVER", "ALTER SERVER"]);
    proxies[0].refuse(true);
    pair.admin.run("DROP QUEUE q CASCADE").await;
    assert!(!pair.events("fault").await.concat().contains("slot"));
}

async fn what_the_log_cannot_follow_is_refused(flavor: Flavor) {
    let mut cases = vec![
        ("TABLE ? (id int) ENGINE = MyISAM", "55000", "ENGINE = InnoDB"),
        ("VIEW ? AS SELECT 1 AS id", "42809", "not a table"),
        ("TABLE ? (id int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)", "0A000", "RESTRICT"),
        ("TABLE ? (id int, FOREIGN KEY (id) REFERENCES t (id) ON UPDATE SET NULL)", "0A000", "RESTRICT"),
        ("TABLE ? (id varchar(9) CHARACTER SET sjis)", "0A000", "utf8mb4"),
        ("TABLE ? (id int) PARTITION BY HASH (id)", "0A000", "DETACH_ACTION 'DELETE'"),
    ];
    if flavor == Flavor::Mariadb {
        cases.push(("TABLE ? (id int) WITH SYSTEM VERSIONING", "0A000", "history"));
        cases.push(("TABLE ? (id text COMPRESSED)", "0A000", "COMPRESSED"));
    }
    let created =
        cases.iter().enumerate().map(|(place, case)| format!("; CREATE {}", case.0.replace('?', &format!("r{place}"))));
    let pair = pair(flavor, &format!("{TABLE}{}", String::from_iter(created)), "").await;
    for (place, (_, state, text)) in cases.into_iter().enumerate() {
        let sql = format!(
            "CREATE SUBSCRIPTION s ON QUEUE q INTO dst.public.r OPTIONS (DETACH_ACTION 'KEEP')
             AS SELECT * FROM src.r{place}"
        );
        pair.admin.fails(&sql).await.is(state, &["cannot replicate", text]);
    }
}

async fn nothing_comes_back_from_a_peer(flavor: Flavor) {
    let ((gateway, admin), source) = (Gateway::new().await, Mysql::logged(flavor, &filled()).await);
    let peer = Source::logical(&format!("{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL")).await;
    tokio::join!(source.define(&gateway), gateway.attach("dst", &peer, ""));
    let forth = format!("CREATE QUEUE q FROM SERVER src TO SERVER dst; {}", Pair::subscription("t", ""));
    let back = "CREATE QUEUE r FROM SERVER dst TO SERVER src;
        CREATE SUBSCRIPTION u ON QUEUE r INTO src.t AS SELECT * FROM dst.t";
    let waits = "WAIT FOR QUEUE q; WAIT FOR QUEUE r;".repeat(2);
    admin.run(&format!("{forth}; WAIT FOR QUEUE q; {back}; {waits}")).await;
    source.ask("UPDATE t SET n = 1 WHERE id = 1; DELETE FROM t WHERE id > 98").await;
    peer.run("UPDATE t SET n = 2 WHERE id = 2; INSERT INTO t VALUES (0)").await;
    admin.run(&waits).await;
    let rows = "SELECT * FROM t ORDER BY id";
    assert_eq!(source.ask(rows).await, peer.run(rows).await);
    assert_eq!(admin.run("SELECT name, changes FROM syscat.queues ORDER BY 1").await, "q|3\nr|2");
}

async fn the_sql_in_the_documentation_runs(flavor: Flavor) {
    let (source, target) =
        (Mysql::logged(flavor, &project_file("examples/shop.mysql.sql")).await, Source::new("").await);
    let ((gateway, client), page) = (Gateway::new().await, project_file("docs/mysql.md"));
    gateway.attach("dw", &target, "").await;
    let names = [("3306", source.port.to_string()), ("change me", PASSWORD.to_owned())];
    let own = ["DBNAME 'shop'", "SCHEMA shop", "'app'"]
        .map(|place| (place, place.replace("shop", &source.name).replace("app", &source.name)));
    let page = names.into_iter().chain(own).fold(page, |page, (place, text)| page.replace(place, &text));
    let (start, section) = page.split_once("## As the source of a queue").unwrap();
    client.run(&sql_blocks(start).concat()).await;
    assert_eq!(client.run(sql_blocks(section)[0]).await, "Ann|2024-05-01\nBo|2026-03-05");
}
