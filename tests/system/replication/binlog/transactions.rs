//! Rows that are in the log, and may yet be rolled back. Snapshots among commits.

use std::cell::Cell;

use super::{filled, pair};
use crate::replication::{Origin, Pair, for_each_flavor};
use crate::rig::{Flavor, Mysql};

for_each_flavor!(only_what_is_committed_arrives, a_snapshot_among_writers_that_overlap_is_exact);

async fn only_what_is_committed_arrives(flavor: Flavor) {
    let source = Mysql::logged(flavor, &format!("{}; CREATE TABLE plain (id int) ENGINE = MyISAM", filled())).await;
    let mut pair = Pair::flowing_from(source).await;
    let (first, second) = (pair.source.connect().await, pair.source.connect().await);
    let prepare = |name: &str, change: &str| format!("XA START {name}; {change}; XA END {name}; XA PREPARE {name}");
    for is_killed in [false, true] {
        first.run(&prepare("'kept', 'b', 7", "UPDATE t SET n = n + 1 WHERE id = 1")).await;
        second.run(&prepare("'undone'", "DELETE FROM t WHERE id = 2")).await;
        pair.follows("UPDATE t SET n = n + 1 WHERE id = 3", "t", None).await;
        if is_killed {
            pair.meanwhile("").await;
        }
        tokio::join!(first.run("XA COMMIT 'kept', 'b', 7"), second.run("XA ROLLBACK 'undone'"));
        pair.agrees("t").await;
    }
    // After a write that it cannot take back, MariaDB logs the rows that it rolls back.
    let undone = "INSERT INTO plain VALUES (1); UPDATE t SET n = n + 1; SAVEPOINT Aa; DELETE FROM t; ROLLBACK TO aA";
    for change in [
        "XA START 'x'; DELETE FROM t WHERE id = 4; XA END 'x'; XA COMMIT 'x' ONE PHASE".to_owned(),
        format!("{}; XA COMMIT 'x'", prepare("'x'", "SELECT * FROM t")),
        format!("BEGIN; {undone}; COMMIT"),
        format!("BEGIN; {undone}; ROLLBACK"),
        format!("{}; XA COMMIT 'x'", prepare("'x'", "UPDATE t SET n = 6; SAVEPOINT a; DELETE FROM t; ROLLBACK TO a")),
    ] {
        pair.follows(&change, "t", None).await;
    }
    assert_eq!(pair.refreshes().await, 1);
    let files = pair.source.ask("SHOW BINARY LOGS").await;
    let shown = files.lines().map(|file| format!("SHOW BINLOG EVENTS IN '{}'", file.split('|').next().unwrap()));
    let events = pair.source.ask(&Vec::from_iter(shown).join("; ")).await;
    assert!(flavor == Flavor::Mysql || events.lines().any(|own| own.contains("ROLLBACK TO") && own.contains("aA")));
}

#[tokio::test]
async fn what_is_too_large_to_hold_back_arrives_unless_its_outcome_is_open() {
    let (pair, _server) = Pair::alone(Flavor::Mariadb, "").await;
    pair.source.ask("ALTER TABLE t ADD pad mediumtext; CREATE TABLE plain (id int) ENGINE = MyISAM").await;
    let narrow = "DROP SUBSCRIPTION t; CREATE SUBSCRIPTION t ON QUEUE q INTO dst.t AS SELECT id, n, doc FROM src.t";
    pair.admin.run(&format!("{narrow}; WAIT FOR QUEUE q")).await;
    let large = "UPDATE t SET n = n + 1, pad = repeat('x', 700000)";
    let (half, lasting) = ("UPDATE t SET n = n + 1 WHERE id <= 50", "INSERT INTO plain VALUES (1)");
    for (change, sum, refreshes) in [
        (large.to_owned(), "10100", 0),
        (format!("XA START 'x'; {half}; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'"), "10150", 1),
        (
            format!("BEGIN; DELETE FROM t WHERE id = 100; SAVEPOINT a; {half}; {lasting}; ROLLBACK TO a; COMMIT"),
            "10049",
            2,
        ),
    ] {
        pair.source.ask(&change).await;
        pair.admin.run("WAIT FOR QUEUE q").await;
        assert_eq!(pair.target.run("SELECT sum(n) FROM t").await, sum);
        assert_eq!(pair.events("refresh").await.iter().filter(|own| own.contains("a rollback")).count(), refreshes);
    }
}

/// In a table without a key, a row that came twice or never would show.
async fn a_snapshot_among_writers_that_overlap_is_exact(flavor: Flavor) {
    let table = "CREATE TABLE t (n int)";
    let (pair, is_done) = (pair(flavor, table, table).await, Cell::new(false));
    let writing = futures::future::join_all((0..3).map(async |writer| {
        let session = pair.source.connect().await;
        while !is_done.get() {
            session.run(&format!("BEGIN; INSERT INTO t VALUES ({writer}); DO SLEEP(0.002); COMMIT")).await;
        }
    }));
    let refreshing = async {
        pair.subscribe("t", "").await;
        for _ in 0..3 {
            assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t; REFRESH SUBSCRIPTION t; WAIT FOR QUEUE q").await, "");
        }
        is_done.set(true);
    };
    tokio::join!(writing, refreshing);
    pair.agrees("t").await;
}
