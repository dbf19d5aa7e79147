//! SET PASSTHRU sends statements as they are, and what they set stays with their client.

use crate::rig::{Client, Gateway, PgBouncer, Raw, Source, assert_contains, until};

const TABLE: &str = "CREATE TABLE t (id integer); INSERT INTO t VALUES (1)";

async fn scene() -> (Gateway, Client, Source) {
    let (source, (gateway, client)) = (Source::new(TABLE).await, Gateway::new().await);
    gateway.attach("pg", &source, ", MAX_CONNECTIONS '1'").await;
    gateway.attach_sqlite("lite", TABLE, ", MAX_CONNECTIONS '1'").await;
    (gateway, client, source)
}

#[tokio::test]
async fn each_source_gets_its_own_dialect() {
    let (gateway, client, _source) = scene().await;
    let postgres = "SET PASSTHRU pg; VACUUM t; /* é; */ CREATE FUNCTION f(n int) RETURNS text BEGIN ATOMIC
        SELECT CASE WHEN n > 0 THEN 'é;' END; END; SELECT f(id), 't'::regclass FROM t -- to the end";
    assert_eq!(client.run(postgres).await, "é;|t");
    assert_eq!(client.query_one("SELECT $1::int + id, 'x' FROM t", &[&2]).await.unwrap().get::<_, i32>(0), 3);
    client.fails("SELECT nope FROM t").await.is("42703", &["nope"]);
    for copy in ["COPY t FROM STDIN", "COPY t TO STDOUT"] {
        client.fails(copy).await.is("0A000", &["RESET"]);
    }
    let sqlite = "SET PASSTHRU lite; CREATE TRIGGER twice AFTER INSERT ON t BEGIN UPDATE [t] SET `id` = id * 2; END;
        INSERT INTO t VALUES (5); VACUUM; SELECT typeof(id), id / 4.0, x'00', NULL FROM t; SET PASSTHRU RESET; TABLE lite.t";
    assert_eq!(client.run(sqlite).await, "integer|0.5|\\x00|∅\ninteger|2.5|\\x00|∅\n2\n10");
    client.fails("SET PASSTHRU lite; SELEC 1").await.is("42601", &["SELEC"]);
    for escape in [
        "ATTACH 'data/catalog.db' AS c",
        "ATTACH 'data/' || 'catalog.db' AS c",
        "VACUUM INTO 'copy.db'",
        "PRAGMA hard_heap_limit = 1",
    ] {
        client.fails(escape).await.is("42501", &[]);
    }
    client.fails("SET PASSTHRU nowhere").await.is("42704", &["nowhere"]);

    let mut raw = Raw::log_in(&gateway).await;
    assert_eq!(raw.parse("before", "SELECT 1").sync().await, "1 Z(I)");
    let replies =
        raw.query("SET PASSTHRU pg; DO 'BEGIN RAISE WARNING ''look''; END'; UPDATE t SET id = 2").replies().await;
    assert_eq!(replies, "C(SET) N(01000) C(DO) C(UPDATE 1) Z(I)");
    assert_eq!(raw.bind("", "before", &[]).execute("", 0).sync().await, "2 E(26000) Z(I)");
}

#[tokio::test]
async fn nothing_that_it_sets_reaches_the_pool() {
    let (gateway, client, source) = scene().await;
    let state = "SET PASSTHRU pg; SET work_mem = '77MB'; CREATE TEMP TABLE mine (); SELECT pg_advisory_lock(1)";
    let held = async || {
        source.admin.run("SELECT count(*) FROM pg_locks l, pg_database d WHERE locktype = 'advisory' AND (d.oid, datname) = (l.database, current_database())").await
    };
    client.run(state).await;
    assert_eq!((client.run("SHOW work_mem; TABLE mine").await, held().await), ("77MB".to_owned(), "1".to_owned()));
    assert_eq!(
        client.run("SET PASSTHRU RESET; TABLE pg.t; SET PASSTHRU pg; SHOW work_mem; SET PASSTHRU RESET").await,
        "1\n4MB"
    );
    gateway.connect().await.run(state).await;
    until("closed", async || held().await == "0" && source.connections("true").await == 0).await;

    client.run("SET PASSTHRU lite; CREATE TEMP VIEW t AS SELECT 0; PRAGMA query_only = on; SET PASSTHRU RESET").await;
    assert_eq!(client.run("INSERT INTO lite.t VALUES (2); SELECT count(*) FROM lite.t").await, "2");

    let pooler = PgBouncer::start(&source, 1).await;
    gateway.add_server("pooled", &source.via(pooler.port()), "").await;
    client.fails("SET PASSTHRU pooled").await.is("0A000", &["pooler"]);
}

#[tokio::test]
async fn it_is_a_part_of_the_clients_transaction() {
    let (_gateway, client, _source) = scene().await;
    for (server, other) in [("pg", "lite"), ("lite", "pg")] {
        let mixed = format!(
            "BEGIN; INSERT INTO {server}.t VALUES (2); TABLE {server}.t; SET PASSTHRU {server}; SAVEPOINT a;
            DELETE FROM t; ROLLBACK TO a; INSERT INTO t VALUES (3); SELECT count(*) FROM t"
        );
        assert_eq!(client.run(&mixed).await, "1\n2\n3");
        assert_eq!(client.run("ROLLBACK; SELECT count(*) FROM t").await, "1");
        client.run("BEGIN; INSERT INTO t VALUES (4); SET PASSTHRU RESET").await;
        client.fails(&format!("SAVEPOINT a; DELETE FROM {other}.t")).await.is("0A000", &["has written"]);
        assert_eq!(client.run(&format!("ROLLBACK TO a; COMMIT; SELECT max(id) FROM {server}.t")).await, "4");
    }
    client.run("SET TimeZone = 'Asia/Tokyo'").await;
    client.run("BEGIN; INSERT INTO pg.t VALUES (5); SET PASSTHRU pg; SAVEPOINT a").await;
    client.prepare("SELECT nope").await.unwrap_err();
    assert_eq!(client.run("ROLLBACK TO a; SELECT max(id) FROM t; ROLLBACK; SHOW TimeZone").await, "5\nAsia/Tokyo");
    client.fails("SET PASSTHRU pg; BEGIN; DELETE FROM t; PREPARE TRANSACTION 'passed'").await.is("0A000", &[]);
    for setting in ["client_encoding = latin1", "DateStyle = german"] {
        client.fails(&format!("SET {setting}")).await.is("55P02", &[]);
    }
    assert_eq!(client.run("SELECT length('é'), date '2020-01-02', count(*) FROM t").await, "1|2020-01-02|2");
}

#[tokio::test]
async fn a_cancel_leaves_the_connection_as_it_was_and_passwords_stay_hidden() {
    let (gateway, client, source) = scene().await;
    client.run("SET PASSTHRU pg; CREATE TEMP TABLE mine AS SELECT 7").await;
    let running = client.start("SELECT pg_sleep(600), 'host=x password=hunter2'");
    source.until_waiting("PgSleep").await;
    let listed = gateway.connect().await.run("LIST APPLICATIONS").await;
    assert!(!listed.contains("hunter2"), "{listed}");
    assert_contains(&listed, &["|pg|active|"]);
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    assert_eq!(client.run("TABLE mine").await, "7");
}
