//! What the log has only as SQL text.

use super::{filled, pair};
use crate::replication::{Origin, Pair, TABLE, for_each_flavor};
use crate::rig::{Flavor, Mysql};

for_each_flavor!(
    what_may_change_rows_is_a_reload_and_the_rest_is_not,
    columns_and_cascades_that_come_later_are_noticed,
    no_space_or_comment_hides_a_statement
);

async fn what_may_change_rows_is_a_reload_and_the_rest_is_not(flavor: Flavor) {
    let mut pair = Pair::flowing_from(Mysql::logged(flavor, &filled()).await).await;
    let (altered, replaced) = (Some("altered"), Some("renamed or replaced"));
    for (change, cause) in [
        ("CREATE INDEX i ON t (n); ALTER TABLE t DROP INDEX i, ENGINE = InnoDB; OPTIMIZE TABLE t", None),
        ("CREATE TABLE u LIKE t; INSERT INTO u (id) VALUES (7); ALTER TABLE u MODIFY n bigint", None),
        ("CREATE TABLE v AS SELECT * FROM t; ANALYZE TABLE t; DROP TABLE v", None),
        ("CREATE TEMPORARY TABLE t (id int); TRUNCATE t; DROP TEMPORARY TABLE t", None),
        ("ALTER TABLE t PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (10), PARTITION b VALUES LESS THAN (20),
            PARTITION c VALUES LESS THAN (30), PARTITION d VALUES LESS THAN MAXVALUE);
            UPDATE t SET id = 0 WHERE id = 50", None),
        ("ALTER TABLE t EXCHANGE PARTITION a WITH TABLE u", altered),
        ("ALTER TABLE t TRUNCATE PARTITION b", altered),
        ("/*!50100 ALTER TABLE \"t\" DROP PARTITION c */", altered),
        ("RENAME TABLE t TO old, u TO t", replaced),
    ] {
        pair.follows(&format!("{change}; UPDATE t SET n = n + 1"), "t", cause).await;
    }
    pair.meanwhile(&format!("UPDATE t SET n = 1; DROP TABLE t; {TABLE}; INSERT INTO t (id) VALUES (3)")).await;
    pair.agrees("t").await;
    pair.meanwhile("UPDATE t SET n = 1; ALTER TABLE t DROP doc; ALTER TABLE t ADD doc text DEFAULT ('new')").await;
    pair.agrees("t").await;

    pair.admin.run("ALTER SUBSCRIPTION t OPTIONS (ADD CAPTURE_LOAD 'W')").await;
    pair.source.ask("RENAME TABLE t TO u, old TO t").await;
    pair.is_stopped().await.is("55000", &["stale", "renamed", "REFRESH SUBSCRIPTION t"]);
    assert_eq!(pair.target.run("TABLE t").await, "3|1|new");
}

async fn columns_and_cascades_that_come_later_are_noticed(flavor: Flavor) {
    let parent = "CREATE TABLE p (n bigint PRIMARY KEY); INSERT INTO p VALUES (100)";
    let pair = pair(flavor, &format!("{}; {parent}", filled()), TABLE).await;
    pair.subscribe("t", "").await;
    pair.admin.run("CREATE SUBSCRIPTION u ON QUEUE q INTO dst.public.u AS SELECT id, doc FROM src.t").await;
    pair.agrees("t").await;
    pair.after("ALTER TABLE t ADD more int DEFAULT 4; INSERT INTO t VALUES (0, NULL, 'x', 5)", &["t"]).await;
    assert_eq!((pair.target.run("SELECT doc FROM u WHERE id = 0").await, pair.refreshes().await), ("x".to_owned(), 3));
    pair.source.ask("ALTER TABLE t MODIFY more int unsigned").await;
    pair.is_stopped().await.is("55000", &["\"more\" has changed", "REFRESH SUBSCRIPTION t"]);
    pair.admin.run("REFRESH SUBSCRIPTION t").await;
    pair.agrees("t").await;
    pair.source.ask("ALTER TABLE t ADD CONSTRAINT k FOREIGN KEY (n) REFERENCES p (n) ON DELETE CASCADE").await;
    pair.is_stopped().await.is("55000", &["cascade", "RESTRICT"]);
    pair.after("DELETE FROM p; ALTER TABLE t DROP FOREIGN KEY k", &["t"]).await;
    assert_eq!(pair.target.run("TABLE t").await, "0|∅|x|5");
}

async fn no_space_or_comment_hides_a_statement(flavor: Flavor) {
    let pair = Pair::flowing_from(Mysql::logged(flavor, &filled()).await).await;
    pair.source.ask("CREATE TABLE u LIKE t").await;
    for space in ["\x0b", " /*/ a */ ", " --\x7f\n"] {
        pair.follows(&format!("RENAME{space}TABLE t TO v, u TO t, v TO u"), "t", Some("renamed")).await;
    }
}
