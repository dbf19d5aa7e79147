//! A source that restarts, forgets, or goes back in time.

use super::end;
use crate::replication::{Origin, Pair, for_each_flavor};
use crate::rig::{Flavor, Mysql};

for_each_flavor!(
    restarts_are_outlasted_and_a_log_that_is_not_the_same_is_found_out,
    a_source_that_was_seen_to_leave_changes_out_is_not_trusted
);

const CHANGE: &str = "UPDATE t SET n = n + 1";

/// MariaDB keeps a file until its commits are synced, and its reader gone.
async fn purge(source: &Mysql) {
    source.ask("FLUSH BINARY LOGS").await;
    let sql = format!("FLUSH ENGINE LOGS; PURGE BINARY LOGS TO '{}'", end(source).await.0);
    crate::rig::until("purged", async || source.ask(&format!("{sql}; SHOW BINARY LOGS")).await.lines().count() == 1)
        .await;
}

async fn demands_a_refresh(pair: &mut Pair<Mysql>) {
    let before = pair.target.run("TABLE t").await;
    pair.admin = pair.gateway.start().await;
    pair.is_stopped().await.is("55000", &["binary log", "turned back", "REFRESH SUBSCRIPTION t"]);
    assert_eq!(pair.target.run("TABLE t").await, before);
    pair.admin.run("REFRESH SUBSCRIPTION t").await;
    pair.agrees("t").await;
}

async fn restarts_are_outlasted_and_a_log_that_is_not_the_same_is_found_out(flavor: Flavor) {
    let (mut pair, _server) = Pair::alone(flavor, "--sync-binlog=1 --innodb-flush-log-at-trx-commit=1").await;
    for (signal, meanwhile) in [("KILL", ""), ("TERM", "cp -a data backup")] {
        pair.source.ask(&format!("{CHANGE}; FLUSH BINARY LOGS; {CHANGE}")).await;
        pair.source.restart(signal, meanwhile).await;
        pair.after(CHANGE, &["t"]).await;
    }
    assert_eq!(pair.refreshes().await, 1);

    // The restored source gives the same GTID to another change, of the same size and at the same place.
    pair.gateway.stop("KILL").await;
    pair.source.restart("KILL", "rm -r data; mv backup data").await;
    pair.source.ask("UPDATE t SET n = n + 2; UPDATE t SET n = n + 2").await;
    demands_a_refresh(&mut pair).await;

    // One that does not sync its commits is trusted after a shutdown, and not after a crash.
    for (signal, cause) in [("TERM", "asked for"), ("KILL", "has crashed")] {
        pair.gateway.stop("KILL").await;
        pair.source.restart(signal, "").await;
        pair.source.ask("SET GLOBAL sync_binlog = 0").await;
        pair.admin = pair.gateway.start().await;
        pair.after(CHANGE, &["t"]).await;
        assert!(pair.events("refresh").await.pop().unwrap().contains(cause), "{signal}");
    }

    // What has been read may go, even with the last transaction.
    pair.source.ask("FLUSH BINARY LOGS").await;
    pair.agrees("t").await;
    let file = end(&pair.source).await.0;
    pair.meanwhile(&format!("PURGE BINARY LOGS TO '{file}'; {CHANGE}")).await;
    pair.agrees("t").await;
    pair.gateway.stop("KILL").await;
    pair.source.ask(CHANGE).await;
    purge(&pair.source).await;
    demands_a_refresh(&mut pair).await;

    // The second time, the new file has the name of the one that is being read.
    for _ in 0..2 {
        if pair.source.admin.attempt("RESET MASTER").await.is_err() {
            pair.source.ask("RESET BINARY LOGS AND GTIDS").await;
        }
        pair.source.ask("UPDATE t SET n = n + 1 WHERE id = 5").await;
        assert!(pair.admin.attempt("WAIT FOR QUEUE q").await.is_err());
        pair.admin.until("SELECT state FROM syscat.subscriptions", "stopped").await;
        pair.admin.until("SELECT state FROM syscat.queues", "running").await;
        pair.admin.run("REFRESH SUBSCRIPTION t").await;
        pair.after(CHANGE, &["t"]).await;
    }

    // The log no longer has the rows of a prepared transaction.
    let writer = pair.source.connect().await;
    writer.run("XA START 'x'; DELETE FROM t WHERE id = 1; XA END 'x'; XA PREPARE 'x'").await;
    pair.after("FLUSH BINARY LOGS; FLUSH BINARY LOGS", &["t"]).await;
    pair.meanwhile("").await;
    writer.run("XA COMMIT 'x'").await;
    pair.agrees("t").await;
    assert!(pair.events("refresh").await.pop().unwrap().contains("XA transaction"));
}

async fn a_source_that_was_seen_to_leave_changes_out_is_not_trusted(flavor: Flavor) {
    let (mut pair, _server) = Pair::alone(flavor, "$(cat options 2>/dev/null)").await;
    let filter = format!("--binlog-ignore-db={}", pair.source.name);
    let replica = match flavor {
        Flavor::Mariadb => ("", "SET GLOBAL gtid_slave_pos = '7-2-1'", "--log-slave-updates"),
        Flavor::Mysql => ("--skip-log-bin", "", "log_bin is off"),
    };
    for (option, change, mend) in [(&*filter, CHANGE, "binlog_ignore_db"), replica] {
        pair.source.restart("TERM", &format!("echo {option} >options")).await;
        pair.source.ask(change).await;
        let is_told = async || pair.admin.attempt("WAIT FOR QUEUE q").await.is_err_and(|own| own.text.contains(mend));
        crate::rig::until("told", is_told).await;
        pair.gateway.stop("KILL").await;
        pair.source.restart("TERM", "echo --log-slave-updates >options").await;
        demands_a_refresh(&mut pair).await;
    }
}
