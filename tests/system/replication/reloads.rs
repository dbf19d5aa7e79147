//! What the log does not show of a plain table: swaps, rewrites and changes of its columns.

use super::{FILLED, Kind, Pair, TABLE, for_each_target};

for_each_target!(an_added_column_is_carried_over);

const SWAP: &str = "CREATE TABLE fresh (LIKE t INCLUDING ALL); INSERT INTO fresh VALUES (7, 7);
                    ALTER TABLE t RENAME TO stale; ALTER TABLE fresh RENAME TO t; DELETE FROM stale";
const REWRITE: &str = "ALTER TABLE t ALTER n TYPE bigint USING n * 2";

#[tokio::test]
async fn a_swap_or_a_rewrite_is_refreshed_and_a_vacuum_is_not() {
    let mut pair = Pair::flowing().await;
    pair.source.admin.run("VACUUM FULL t").await;
    pair.after("UPDATE t SET n = 1", &["t"]).await;
    assert_eq!(pair.refreshes().await, 1);
    pair.after(REWRITE, &["t"]).await;
    pair.after(SWAP, &["t"]).await;
    pair.after("DROP TABLE stale; INSERT INTO t VALUES (8)", &["t"]).await;
    pair.meanwhile(&format!("TRUNCATE t; INSERT INTO t VALUES (1, 1);; {REWRITE}")).await;
    pair.agrees("t").await;
    pair.source.run("ALTER TABLE t RENAME TO away").await;
    pair.is_stopped().await.is("55000", &["does not exist"]);
    pair.after("INSERT INTO away VALUES (2); ALTER TABLE away RENAME TO t", &["t"]).await;
    let publication = pair.source.run("SELECT pubname FROM pg_publication").await;
    let [drop, add] = ["DROP", "ADD"].map(|verb| format!("ALTER PUBLICATION {publication} {verb} TABLE t"));
    pair.meanwhile(&format!("{drop};; INSERT INTO t VALUES (3);; {add}")).await;
    pair.agrees("t").await;
}

#[tokio::test]
async fn under_capture_load_w_the_copy_stays_and_is_marked_stale() {
    let mut pair = Pair::new(FILLED, TABLE).await;
    pair.subscribe("t", "CAPTURE_LOAD 'W'").await;
    for (reload, cause) in [(REWRITE, "rewritten"), (SWAP, "another table")] {
        let before = pair.settled("t").await;
        pair.source.run(reload).await;
        pair.is_stopped().await.is("55000", &["stale", cause]);
        pair.meanwhile("INSERT INTO t SELECT max(id) + 1 FROM t").await;
        pair.is_stopped().await.is("55000", &["stale", cause]);
        assert_eq!(super::sorted(&pair.target.run("TABLE t").await), before);
        pair.admin.run("REFRESH SUBSCRIPTION t").await;
        pair.agrees("t").await;
    }
    assert_eq!(pair.events("stale").await.len(), 2);
}

async fn an_added_column_is_carried_over(kind: Kind) {
    let mut pair = Pair::of(kind, FILLED, TABLE).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    pair.meanwhile("INSERT INTO t VALUES (200);; ALTER TABLE t ADD a int; UPDATE t SET a = 1 WHERE id < 9").await;
    pair.agrees("t").await;
    assert_eq!(pair.refreshes().await, 1);
    pair.after("ALTER TABLE t ADD b text DEFAULT 'old'", &["t"]).await;
    pair.after("ALTER TABLE t ADD c int DEFAULT random() * 9", &["t"]).await;
    assert_eq!(pair.events("column added").await.len(), 3);
}

#[tokio::test]
async fn other_changes_stop_the_subscription_with_the_reason() {
    let mut pair = Pair::flowing().await;
    for (change, mend, reason) in [
        ("ALTER n TYPE numeric", "ALTER n TYPE numeric", "\"n\" has changed from bigint to numeric"),
        ("RENAME doc TO text", "RENAME doc TO text", "\"doc\" has been dropped, renamed"),
        ("DROP text, ADD text text", "ALTER text SET DEFAULT ''", "\"text\" has been dropped, renamed or defined anew"),
        ("DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, n)", "ALTER n SET NOT NULL", "key has changed"),
    ] {
        pair.source.run(&format!("UPDATE t SET n = 2; ALTER TABLE t {change}; UPDATE t SET n = 3")).await;
        pair.is_stopped().await.is("55000", &["subscription \"t\" is stopped", reason]);
        pair.target.run(&format!("ALTER TABLE t {mend}")).await;
        pair.admin.run("REFRESH SUBSCRIPTION t").await;
        pair.agrees("t").await;
    }
    pair.meanwhile(
        "ALTER TABLE t RENAME text TO other;; UPDATE t SET other = 'x';; ALTER TABLE t RENAME other TO text",
    )
    .await;
    pair.agrees("t").await;
    // The source's updates would fail if it stayed in the publication.
    pair.source.run("ALTER TABLE t DROP CONSTRAINT t_pkey").await;
    pair.source.admin.until("SELECT count(*) FROM pg_publication_tables", "0").await;
    pair.is_stopped().await.is("55000", &["REPLICA IDENTITY FULL"]);
}
