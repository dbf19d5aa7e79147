//! What the source and its sessions are set to log.

use crate::replication::{Origin, Pair, for_each_flavor};
use crate::rig::{Flavor, Gateway, Mysql, MysqlServer, PASSWORD, assert_contains};

for_each_flavor!(settings_are_checked_first_and_a_session_that_logs_less_causes_a_refresh);

const QUEUE: &str = "CREATE QUEUE r FROM SERVER src TO SERVER dst";

#[tokio::test]
async fn a_source_without_a_log_or_with_a_filter_is_refused() {
    let ((gateway, admin), filtered) = (Gateway::new().await, MysqlServer::logged(Flavor::Mariadb, "--binlog-do-db=x"));
    gateway.attach_sqlite("dst", "", "").await;
    for (source, mend) in
        [(Mysql::new("DO 0").await, "--log-bin"), (filtered.logged_source("DO 0").await, "binlog_do_db")]
    {
        admin.run(&source.definition("src", source.port, "")).await;
        admin.fails(QUEUE).await.is("55000", &["cannot read the log", mend]);
        admin.run("DROP SERVER src CASCADE").await;
    }
}

async fn settings_are_checked_first_and_a_session_that_logs_less_causes_a_refresh(flavor: Flavor) {
    let (mut pair, _server) = Pair::alone(flavor, "").await;
    let (source, user) = (&pair.source, pair.source.name.clone());
    let mut refusals = vec![
        ("SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL".to_owned(), "55000"),
        ("SET GLOBAL binlog_row_metadata = MINIMAL".to_owned(), "55000"),
        (format!("REVOKE REPLICATION SLAVE ON *.* FROM {user}"), "42501"),
        (format!("REVOKE REPLICATION CLIENT ON *.* FROM {user}"), "42501"),
    ];
    if flavor == Flavor::Mysql {
        refusals.push(("SET GLOBAL binlog_row_value_options = PARTIAL_JSON".to_owned(), "55000"));
        source.ask(&format!("REVOKE LOCK TABLES ON {user}.* FROM {user}")).await;
        let subscription = "CREATE SUBSCRIPTION u ON QUEUE q INTO dst.public.u AS SELECT * FROM src.t";
        pair.admin.fails(subscription).await.is("42501", &["GRANT LOCK TABLES"]);
        source.ask(&format!("GRANT LOCK TABLES ON {user}.* TO {user}; SET GLOBAL gtid_mode = ON_PERMISSIVE")).await;
        pair.admin.fails(QUEUE).await.is("55000", &["--gtid-mode=ON"]);
        source.ask("SET GLOBAL gtid_mode = ON").await;
    }
    for (change, state) in refusals {
        source.ask(&change).await;
        let failure = pair.admin.fails(QUEUE).await;
        let hint = failure.text.split_once("At the source, run ").unwrap().1.trim();
        failure.is(state, &["cannot read the log"]);
        source.ask(hint.split(", put that").next().unwrap().trim_end_matches('.')).await;
    }
    pair.meanwhile("").await;
    pair.agrees("t").await;

    let compression = match flavor {
        Flavor::Mariadb => "GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10",
        Flavor::Mysql => "binlog_transaction_compression = ON, binlog_rows_query_log_events = ON",
    };
    let trigger =
        "CREATE TABLE far (id int); CREATE TRIGGER g AFTER INSERT ON far FOR EACH ROW DELETE FROM t WHERE id = 9";
    let temporary = "SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE t (id int); TRUNCATE t;
        DROP TEMPORARY TABLE t; SET binlog_format = ROW";
    for (change, cause) in [
        (
            format!("{trigger}; SET binlog_format = STATEMENT; INSERT INTO far VALUES (1); SET binlog_format = ROW"),
            Some("binlog_format"),
        ),
        ("SET binlog_row_image = MINIMAL; UPDATE t SET n = 2; SET binlog_row_image = FULL".to_owned(), Some("in part")),
        (temporary.to_owned(), Some("binlog_format")),
        (format!("CREATE USER other IDENTIFIED BY '{PASSWORD}'; SET GLOBAL binlog_checksum = NONE"), None),
        (
            "UPDATE t SET n = 3; FLUSH BINARY LOGS; UPDATE t SET n = 4; SET GLOBAL binlog_checksum = CRC32".to_owned(),
            None,
        ),
        (format!("SET {compression}; UPDATE t SET doc = repeat('x', 999); DELETE FROM t WHERE id > 50"), None),
        ("TRUNCATE TABLE t; INSERT INTO t VALUES (1, 2, repeat('y', 999))".to_owned(), None),
    ] {
        pair.follows(&change, "t", cause).await;
    }
    assert_contains(&pair.gateway.log(), &["binlog_format"]);
    assert!(!pair.gateway.log().contains(PASSWORD));
    pair.meanwhile("UPDATE t SET n = 5").await;
    pair.follows("UPDATE t SET n = 6", "t", None).await;
}
