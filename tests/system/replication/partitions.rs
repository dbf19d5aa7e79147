//! Partitioned sources.

use super::{Kind, Pair, TABLE, for_each_target};
use crate::rig::assert_contains;

for_each_target!(partitions_come_and_go_without_a_refresh, kept_rows_outlast_all_that_follows_their_detaching);

const RANGES: &str = "CREATE TABLE t (id int PRIMARY KEY, n bigint, doc text) PARTITION BY RANGE (id);
    CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (100);
    CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (100) TO (200);
    INSERT INTO t VALUES (1, 1), (101, 1)";
const ATTACH: &str = "CREATE TABLE p2 (doc text, n bigint, id int NOT NULL); INSERT INTO p2 VALUES ('x', 2, 250);
    ALTER TABLE t ATTACH PARTITION p2 FOR VALUES FROM (200) TO (300); INSERT INTO t VALUES (251, 3)";

async fn partitions_come_and_go_without_a_refresh(kind: Kind) {
    let mut pair = Pair::of(kind, RANGES, TABLE).await;
    pair.subscribe("t", "").await;
    for change in [
        "",
        ATTACH,
        "UPDATE t SET id = 299, doc = 'moved' WHERE id = 1",
        "TRUNCATE p1; INSERT INTO t VALUES (101, 9)",
        "CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (777)",
        "ALTER TABLE t DETACH PARTITION p1; INSERT INTO p1 VALUES (5555); INSERT INTO t VALUES (101, 8)",
    ] {
        pair.after(change, &["t"]).await;
    }
    pair.meanwhile(
        "DROP TABLE p2;; CREATE TABLE p3 PARTITION OF t FOR VALUES FROM (250) TO (400);; INSERT INTO t VALUES (250, 4)",
    )
    .await;
    pair.agrees("t").await;
    pair.after("TRUNCATE t; INSERT INTO t VALUES (2)", &["t"]).await;
    assert_eq!(pair.refreshes().await, 1);
    assert_eq!(
        pair.events("partition attached").await,
        ["p2", "rest", "p3"].map(|name| format!("Partition public.{name} was added or attached."))
    );
    assert_contains(&pair.events("partition detached").await.concat(), &["public.p1", "public.p2"]);
    assert_eq!(
        pair.source.run("SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables").await,
        "p0 p3 rest"
    );
}

async fn kept_rows_outlast_all_that_follows_their_detaching(kind: Kind) {
    let mut pair = Pair::of(kind, RANGES, TABLE).await;
    pair.subscribe("t", "DETACH_ACTION 'KEEP'").await;
    pair.agrees("t").await;
    pair.meanwhile(
        "INSERT INTO t VALUES (2, 2);; ALTER TABLE t DETACH PARTITION p0;; DELETE FROM p0 WHERE id = 1;; TRUNCATE p0",
    )
    .await;
    let history = "1|1|∅\n2|2|∅";
    assert_eq!(pair.settled("t").await, format!("101|1|∅\n{history}"));
    pair.source.run("CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (900)").await;
    pair.admin.run("WAIT FOR QUEUE q; REFRESH SUBSCRIPTION t").await;
    assert_eq!(pair.settled("t").await, format!("101|1|∅\n{history}\n900|∅|∅"));
    assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t").await, "");
    pair.source.run("TRUNCATE t").await;
    assert_eq!(pair.settled("t").await, history);
    pair.after("INSERT INTO p0 VALUES (2, 5); ALTER TABLE t ATTACH PARTITION p0 FOR VALUES FROM (0) TO (100)", &["t"])
        .await;
    pair.meanwhile("ALTER TABLE p1 SET UNLOGGED;; INSERT INTO t VALUES (150);; ALTER TABLE p1 SET LOGGED").await;
    pair.agrees("t").await;
}

#[tokio::test]
async fn a_partitioned_target_routes_the_rows_and_says_where_it_cannot() {
    let pair = Pair::new(RANGES, &RANGES.replace("(100)", "(50)")).await;
    pair.subscribe("t", "").await;
    pair.after("UPDATE t SET id = 60 WHERE id = 1", &["t"]).await;
    pair.source.run(ATTACH).await;
    pair.is_stopped().await.is("55000", &["no partition of relation"]);
    pair.target.run("CREATE TABLE rest PARTITION OF t DEFAULT").await;
    pair.admin.run("START QUEUE q").await;
    pair.after("ALTER TABLE t DETACH PARTITION p0", &["t"]).await;
    assert_eq!(pair.refreshes().await, 1);
}

#[tokio::test]
async fn lists_and_dates_have_bounds_and_hashes_take_a_refresh() {
    let table = "CREATE TABLE t (land varchar(3), day timestamptz, id int, PRIMARY KEY (land, day, id))";
    let source = format!(
        "{table} PARTITION BY LIST (land);
         CREATE TABLE eu PARTITION OF t FOR VALUES IN ('de', 'f''r') PARTITION BY RANGE (day);
         CREATE TABLE old PARTITION OF eu FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
         CREATE TABLE new PARTITION OF eu FOR VALUES FROM ('2020-01-01') TO (MAXVALUE);
         CREATE TABLE us PARTITION OF t FOR VALUES IN ('us') PARTITION BY HASH (id);
         CREATE TABLE even PARTITION OF us FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE odd PARTITION OF us FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         INSERT INTO t SELECT land, day::timestamptz, id FROM unnest('{{de,f''r,us}}'::text[]) land,
             unnest('{{2019-01-01,2020-01-01}}'::text[]) day, generate_series(1, 4) id"
    );
    let pair = Pair::new(&source, table).await;
    pair.admin.fails(&Pair::subscription("t", "DETACH_ACTION 'KEEP'")).await.is("0A000", &["KEEP"]);
    pair.subscribe("t", "").await;
    for (change, refreshes) in
        [("", 1), ("DROP TABLE old", 1), ("TRUNCATE odd", 2), ("DROP TABLE even", 3), ("DROP TABLE eu", 3)]
    {
        pair.after(change, &["t"]).await;
        assert_eq!(pair.refreshes().await, refreshes, "{change}");
    }
}

#[tokio::test]
async fn a_new_partition_without_an_identity_is_not_published() {
    let source =
        "CREATE TABLE t (id int) PARTITION BY RANGE (id); CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (9);
                  ALTER TABLE p0 REPLICA IDENTITY FULL";
    let pair = Pair::new(source, "CREATE TABLE t (id int)").await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    pair.source
        .run("CREATE TABLE p1 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (20); UPDATE t SET id = id + 1")
        .await;
    pair.is_stopped().await.is("55000", &["ALTER TABLE public.p1 REPLICA IDENTITY FULL"]);
    pair.after("UPDATE t SET id = id + 1; ALTER TABLE p1 REPLICA IDENTITY FULL", &["t"]).await;
}

#[tokio::test]
async fn a_refresh_keeps_what_was_detached_unseen_and_replaces_its_latecomers() {
    let mut pair = Pair::new(&format!("{RANGES}; CREATE TABLE rest PARTITION OF t DEFAULT"), TABLE).await;
    pair.subscribe("t", "DETACH_ACTION 'KEEP'").await;
    pair.admin.run("WAIT FOR QUEUE q; STOP QUEUE q; REFRESH SUBSCRIPTION t").await;
    pair.meanwhile("ALTER TABLE t DETACH PARTITION p0; INSERT INTO t VALUES (5, 5)").await;
    for sql in ["START QUEUE q", "REFRESH SUBSCRIPTION t"] {
        pair.admin.run(sql).await;
        assert_eq!(pair.settled("t").await, "101|1|∅\n1|1|∅\n5|5|∅");
    }
}

#[tokio::test]
async fn a_locked_partition_holds_up_no_other() {
    let mut pair = Pair::new(RANGES, TABLE).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    pair.gateway.stop("KILL").await;
    pair.source.run(ATTACH).await;
    let holder = pair.source.connect().await;
    holder.run("BEGIN; LOCK p1").await;
    pair.source.run("INSERT INTO p0 VALUES (2)").await;
    pair.admin = pair.gateway.start().await;
    pair.target.postgres().admin.until("SELECT count(*) FROM t WHERE id = 2", "1").await;
    holder.run("COMMIT").await;
    pair.agrees("t").await;
    pair.after("DROP TABLE p2", &["t"]).await;
    assert_eq!(pair.refreshes().await, 1);
}
