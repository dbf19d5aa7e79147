//! CONCURRENT_ACCESS_RESOLUTION 'W': a read waits for exactly those who were writing its tables.

use tokio::task::JoinHandle;

use crate::rig::{Client, Cluster, Failure, Gateway, PgBouncer, Source, assert_contains};

const WAIT: &str = ", CONCURRENT_ACCESS_RESOLUTION 'W'";
const TABLES: &str = "
    CREATE TABLE t (id int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (100) TO (200);
    CREATE TABLE loose AS SELECT 300 AS id;
    CREATE TABLE parent (id int); CREATE TABLE heir () INHERITS (parent);
    CREATE TABLE other (id int);
    CREATE VIEW front AS TABLE t; CREATE VIEW farther AS SELECT id FROM front WHERE id NOT IN (TABLE heir);
    CREATE FUNCTION hiding() RETURNS SETOF int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN QUERY TABLE public.other; END';
    CREATE VIEW opaque AS SELECT hiding() AS id;
    CREATE VIEW indirect AS SELECT unnest(xpath('//id', query_to_xml('TABLE public.other', false, false, '')))::text;
    CREATE MATERIALIZED VIEW kept AS TABLE other;
    INSERT INTO t VALUES (1)";

struct Scene {
    gateway: Gateway,
    client: Client,
    observer: Client,
    source: Source,
    writer: Client,
}

async fn scene() -> Scene {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("w", &source, WAIT).await;
    gateway.attach("plain", &source, &format!("{WAIT}, PUSHDOWN 'N'")).await;
    Scene { observer: gateway.connect().await, writer: source.connect().await, gateway, client, source }
}

impl Scene {
    /// Starts a statement, and returns once it waits.
    async fn waiting(&self, sql: &str) -> JoinHandle<Result<String, Failure>> {
        let running = self.client.start(sql);
        self.observer.until("SELECT count(blockers) FROM syscat.remote_queries", "1").await;
        running
    }

    async fn after(&self, ending: &str, running: JoinHandle<Result<String, Failure>>) -> String {
        self.writer.run(ending).await;
        running.await.unwrap().unwrap()
    }
}

#[tokio::test]
async fn a_read_sees_the_outcome_of_whatever_writes_its_tables() {
    let scene = scene().await;
    let pooler = PgBouncer::start(&scene.source, 2).await;
    scene.gateway.attach("pooled", &scene.source.via(pooler.port()), WAIT).await;
    for schema in ["w", "plain", "pooled"] {
        for (read, write, undo, rows) in [
            ("t", "INSERT INTO low VALUES (2)", "DELETE FROM t WHERE id = 2", "2"),
            ("public.low", "INSERT INTO t VALUES (2)", "DELETE FROM t WHERE id = 2", "2"),
            ("farther", "DELETE FROM t", "INSERT INTO t VALUES (1)", "0"),
            ("farther", "INSERT INTO heir VALUES (1)", "DELETE FROM heir", "0"),
            ("parent", "INSERT INTO heir VALUES (1)", "DELETE FROM heir", "1"),
            ("opaque", "INSERT INTO other VALUES (1)", "DELETE FROM other", "1"),
            ("indirect", "INSERT INTO other VALUES (1)", "DELETE FROM other", "1"),
            ("t", "TRUNCATE low", "INSERT INTO t VALUES (1)", "0"),
            ("t", "ALTER TABLE t ATTACH PARTITION loose DEFAULT", "ALTER TABLE t DETACH PARTITION loose", "2"),
        ] {
            scene.writer.run(&format!("BEGIN; {write}")).await;
            let running = scene.waiting(&format!("SELECT count(*) FROM {schema}.{read}")).await;
            assert_eq!(scene.after("COMMIT", running).await, rows, "{schema}.{read} after {write}");
            scene.writer.run(undo).await;
        }
    }
}

#[tokio::test]
async fn it_waits_for_nobody_else_and_blocks_nobody() {
    let scene = scene().await;
    let (bystander, newcomer) = (scene.source.connect().await, scene.source.connect().await);
    bystander
        .run("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO other VALUES (1); INSERT INTO high VALUES (100)")
        .await;
    assert_eq!(scene.client.run("SELECT count(*) FROM w.public.low; SELECT count(*) FROM w.kept").await, "1\n0");
    bystander.run("ROLLBACK; BEGIN; INSERT INTO other VALUES (1); SELECT * FROM t FOR UPDATE").await;

    let pid = scene.writer.run("BEGIN; INSERT INTO t VALUES (2); SELECT pg_backend_pid()").await;
    scene.client.run("ALTER SERVER w OPTIONS (ADD MAX_CONNECTIONS '1')").await;
    let running = scene.waiting("SELECT count(*) FROM w.t").await;
    let listed = scene.observer.run("LIST APPLICATIONS").await;
    assert!(
        listed.lines().any(|line| line.contains("|w|waiting for outcome|") && line.ends_with(&format!("|{pid}"))),
        "{listed}"
    );
    newcomer.run("BEGIN; INSERT INTO t VALUES (3)").await;
    scene.observer.run("INSERT INTO w.t VALUES (4)").await;
    assert_eq!(scene.after("ROLLBACK", running).await, "2");
}

#[tokio::test]
async fn a_prepared_transaction_is_a_writer_until_it_is_settled() {
    let scene = scene().await;
    scene.writer.run("BEGIN; INSERT INTO t VALUES (2)").await;
    let running = scene.waiting("SELECT count(*) FROM w.t").await;
    scene.writer.run("PREPARE TRANSACTION 'it''s'").await;
    let later = scene.gateway.connect().await.start("SELECT count(*) FROM plain.front");
    scene
        .observer
        .until("SELECT blockers FROM pg_stat_activity WHERE blockers <> ''", "prepared 'it''s'\nprepared 'it''s'")
        .await;
    assert_eq!(scene.after("COMMIT PREPARED 'it''s'", running).await, "2");
    assert_eq!(later.await.unwrap().unwrap(), "2");
}

#[tokio::test]
async fn each_way_of_reading_waits_and_a_connection_can_choose() {
    let scene = scene().await;
    scene.gateway.attach_sqlite("lite", "CREATE TABLE t (id integer)", "").await;
    scene.client.run("DECLARE c CURSOR FOR SELECT count(*) FROM w.t; CREATE VIEW own AS TABLE w.t").await;
    for (read, answer) in [
        ("FETCH c", "2"),
        ("SELECT count(*) FROM own LEFT JOIN lite.t USING (id)", "3"),
        ("INSERT INTO w.other SELECT count(*) FROM w.t RETURNING id", "4"),
        ("INSERT INTO lite.t SELECT count(*) FROM w.t RETURNING id", "5"),
        ("LOAD FROM (SELECT count(*) FROM plain.t) OF CURSOR REPLACE INTO lite.t; TABLE lite.t", "\n6"),
    ] {
        scene.writer.run("BEGIN; INSERT INTO t VALUES (2)").await;
        let running = scene.waiting(read).await;
        assert!(scene.after("COMMIT", running).await.ends_with(answer), "{read}");
    }
    scene.writer.run("BEGIN; INSERT INTO t VALUES (2)").await;
    let set = |value| {
        format!("SET SERVER OPTION CONCURRENT_ACCESS_RESOLUTION TO '{value}' FOR SERVER w; SELECT count(*) FROM w.t")
    };
    assert_eq!(scene.client.run(&set("C")).await, "6");
    scene.client.run("ALTER SERVER w OPTIONS (DROP CONCURRENT_ACCESS_RESOLUTION); UPDATE plain.t SET id = 1").await;
    let running = scene.waiting(&set("w")).await;
    assert_eq!(scene.after("COMMIT", running).await, "7");
}

#[tokio::test]
async fn a_transaction_waits_for_others_but_not_for_itself() {
    let scene = scene().await;
    assert_eq!(scene.client.run("BEGIN; INSERT INTO w.t VALUES (2); SELECT count(*) FROM w.t").await, "2");
    assert_eq!(scene.client.run("SELECT count(*) FROM plain.t").await, "1");
    scene.writer.run("BEGIN; INSERT INTO t VALUES (3)").await;
    let running = scene.waiting("SELECT count(*) FROM w.t; ROLLBACK").await;
    assert_eq!(scene.after("COMMIT", running).await, "3");

    // One snapshot has to serve every later table too.
    scene.writer.run("BEGIN; INSERT INTO other VALUES (1)").await;
    let running = scene.waiting("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM w.t").await;
    assert_eq!(scene.after("COMMIT", running).await, "2");
    scene.writer.run("BEGIN; INSERT INTO other VALUES (2)").await;
    assert_eq!(scene.client.run("TABLE w.other; COMMIT").await, "1");

    let set =
        |value| format!("SET LOCAL SERVER OPTION CONCURRENT_ACCESS_RESOLUTION TO '{value}' FOR SERVER w; TABLE w.t;");
    let late = format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {} {}", set("C"), set("W"));
    scene.client.fails(&late).await.is("0A000", &["snapshot"]);
}

#[tokio::test]
async fn one_of_two_who_wait_for_each_other_gives_way() {
    let (scene, elsewhere) = (scene().await, Source::new("CREATE TABLE t (id int)").await);
    scene.gateway.attach("far", &elsewhere, WAIT).await;
    for (first, second) in [("w", "w"), ("w", "plain"), ("w", "far")] {
        let clients = [(scene.client.clone(), first, second), (scene.gateway.connect().await, second, first)];
        for (client, own, _) in &clients {
            client.run(&format!("BEGIN; INSERT INTO {own}.t VALUES (2)")).await;
        }
        let reads = clients.iter().map(|(client, _, other)| client.start(&format!("TABLE {other}.t; ROLLBACK")));
        let outcomes = futures::future::join_all(reads).await;
        let states: Vec<_> =
            outcomes.into_iter().filter_map(|outcome| outcome.unwrap().err()).map(|failure| failure.state).collect();
        assert_eq!(states, ["40P01"]);
        scene.client.run("ROLLBACK").await;
    }

    // The writer waits for a row that the reader has locked.
    scene.client.run("BEGIN; UPDATE w.t SET id = 2").await;
    let blocked = scene.writer.start("UPDATE t SET id = 3");
    scene
        .source
        .admin
        .until(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
            "1",
        )
        .await;
    scene.client.fails("TABLE w.t").await.is("40P01", &["outcome"]);
    blocked.await.unwrap().unwrap();

    // And for a table that the reader's cursor is in the middle of.
    scene.client.run("ROLLBACK; INSERT INTO w.other SELECT generate_series(1, 500000)").await;
    scene.client.run("BEGIN; DECLARE c CURSOR FOR SELECT repeat('x', 100) FROM w.other; FETCH c").await;
    scene.writer.run("BEGIN; INSERT INTO t VALUES (4)").await;
    let blocked = scene.writer.start("TRUNCATE other");
    scene.client.fails("TABLE w.t").await.is("40P01", &["outcome"]);
    blocked.await.unwrap().unwrap();
}

#[tokio::test]
async fn it_is_refused_where_the_writers_cannot_be_seen() {
    let (mut cluster, (gateway, client)) = (Cluster::start(), Gateway::new().await);
    let source = cluster.source("", "CREATE TABLE t AS SELECT 1 AS id").await;
    let foreign = "CREATE FOREIGN DATA WRAPPER none; CREATE SERVER s FOREIGN DATA WRAPPER none;
        CREATE FOREIGN TABLE f (id int) SERVER s; CREATE VIEW v AS TABLE f; GRANT SELECT ON v TO PUBLIC";
    source.admin.run(foreign).await;
    gateway.attach("w", &source, WAIT).await;
    client.fails("TABLE w.v").await.is("0A000", &["public.f is a foreign table"]);
    cluster.demote().await;
    let failure = client.fails("TABLE w.t").await;
    failure.is("0A000", &["hot standby"]);
    let mend = failure.text.split_once("now: ").unwrap().1.trim_end_matches('.');
    assert_eq!(client.run(&format!("{mend}; TABLE w.t")).await, "1");
}

#[tokio::test]
async fn a_sqlite_read_waits_for_the_files_writer() {
    let scene = scene().await;
    for (name, mode) in [("logged", "wal"), ("journaled", "delete")] {
        let file = scene
            .gateway
            .attach_sqlite(name, &format!("PRAGMA journal_mode = {mode}; CREATE TABLE t (id integer)"), WAIT)
            .await;
        file.execute_batch("BEGIN; INSERT INTO t VALUES (1)").unwrap();
        let running = scene.waiting(&format!("SELECT min(id) FROM {name}.t")).await;
        // Each transaction follows the last with no gap.
        crate::rig::until("read", async || {
            file.execute_batch("COMMIT; BEGIN IMMEDIATE; INSERT INTO t VALUES (2)").unwrap();
            running.is_finished()
        })
        .await;
        assert_eq!(running.await.unwrap().unwrap(), "1");
        file.execute_batch("ROLLBACK").unwrap();
        assert_contains(&scene.client.run(&format!("INSERT INTO {name}.t VALUES (3); TABLE {name}.t")).await, &["3"]);
    }
}
