//! A query that comes again skips parsing, planning and most of what a source does for it. None of that may show.

use std::collections::HashSet;

use crate::oracle::difference;
use crate::rig::{Client, Gateway, PgBouncer, Proxy, Raw, Source, assert_contains};

const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, kind int, word text, padded char(4), at timestamptz, span interval, ratio real);
    INSERT INTO t SELECT n, n % 2, 'w' || n, 'p', '2020-01-01 00:00Z', '1 year', 0.1 FROM generate_series(1, 5000) n;
    INSERT INTO t (id, word) VALUES (0, 'it''s = 5'), (-1, 'a\\b');
    CREATE VIEW prepared AS SELECT statement FROM pg_prepared_statements;
    ANALYZE";
const LOOK_UP: &str = "SELECT word FROM t WHERE id = 7";
/// Enough for a text to be seen, planned, prepared at the source and run from there.
const TIMES: usize = 4;

/// With one connection to the source, which each statement therefore shares with the one before.
async fn scene(source: &Source) -> (Gateway, Client) {
    let (gateway, client) = Gateway::new().await;
    gateway.add_server("pg", source, ", MAX_CONNECTIONS '1'").await;
    client.run("IMPORT FOREIGN SCHEMA public FROM SERVER pg INTO public").await;
    (gateway, client)
}

async fn often(client: &Client, query: &str, rows: &str) {
    for _ in 0..TIMES {
        assert_eq!(client.run(query).await, rows, "{query}");
    }
}

#[tokio::test]
async fn a_query_answers_alike_each_time_and_for_each_constant() {
    let source = Source::new(TABLES).await;
    let (_gateway, client) = scene(&source).await;
    let constants =
        ["1", "0", "007", "5000000000", "99999999999999999999", "1.0", "-1", "'2'", "'w3'", "'it''s = 5'", "''", "'é'"];
    let mut differences = Vec::new();
    for shape in [
        "SELECT * FROM t WHERE id = #",
        "select word from t where id=# and kind<>#;",
        "SELECT id FROM t WHERE word = # ORDER BY 1 LIMIT 2",
        "SELECT count(*) FROM t WHERE id <= # OR # > id",
        "SELECT count(*) FROM t WHERE padded = # OR ratio >= #",
        "SELECT id = # FROM t WHERE id < 3 GROUP BY id = # ORDER BY 1",
        "SELECT count(*) FROM t WHERE span = #::interval year",
        "SELECT id FROM t WHERE id = # + 1",
        "SELECT id AS \"a = 1\", 'b = 2' FROM t WHERE id = # -- id = 9",
        "SELECT id FROM t WHERE word = E'a\\\\b' OR id = #",
        "SELECT id FROM t WHERE word = $$it's = 5$$ AND id = #",
        "SELECT id FROM t WHERE word = 'w'\n'1' OR id = #",
        "SELECT make_interval(days => #) FROM t WHERE id = 1",
        "SELECT 1 / kind FROM t WHERE id = #",
        "SELECT count(*) FROM t WHERE # = #",
        "WITH own AS (SELECT * FROM t WHERE id = #) SELECT a.word FROM own a JOIN t b ON b.id = a.id AND b.kind = 1",
        "SELECT id FROM t WHERE id = #; SELECT 2",
    ] {
        for query in constants.iter().chain(&constants).map(|constant| shape.replace('#', constant)) {
            let (got, wanted) = (client.attempt(&query).await, source.admin.attempt(&query).await);
            let [got, wanted] = [got, wanted].map(|rows| rows.map(|rows| format!("\n{rows}")));
            differences.extend(difference(&got, &wanted).map(|how| format!("{query}\n{how}")));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    let error = client.simple_query("SELECT * FROM t WHERE id = 'x'").await.unwrap_err();
    assert_eq!(error.as_db_error().unwrap().position(), Some(&tokio_postgres::error::ErrorPosition::Original(28)));
}

#[tokio::test]
async fn only_look_ups_by_key_are_prepared_at_the_source_and_only_so_many() {
    let source = Source::new(TABLES).await;
    let proxy = Proxy::to(source.port).await;
    let (_gateway, client) = scene(&source.via(proxy.port)).await;
    often(&client, "SELECT count(*) FROM t WHERE kind = 1", "2500").await;
    often(&client, "SELECT count(*) FROM t WHERE id > 10", "4990").await;
    often(&client, LOOK_UP, "w7").await;
    let before = proxy.round_trips();
    assert_eq!(client.run("SELECT word FROM t WHERE id = 8").await, "w8");
    assert_eq!(proxy.round_trips(), before + 1);
    assert_eq!(client.run("SELECT right(statement, 7) FROM prepared").await, "id = $1");

    for number in (0..130).chain([0]) {
        often(&client, &format!("SELECT {number} FROM t WHERE id = 1"), &number.to_string()).await;
    }
    assert_eq!(client.run("SELECT count(*) FROM prepared").await, "100");
}

#[tokio::test]
async fn a_kept_plan_follows_the_catalog_and_the_session() {
    let source = Source::new(&format!("{TABLES}; CREATE TABLE u AS SELECT 7 AS id, 'other' AS word")).await;
    let (gateway, admin) = scene(&source).await;
    let ann = gateway.add_user("ann").await;
    admin.run("GRANT SELECT ON t TO ann; CREATE SCHEMA s; CREATE NICKNAME s.t FOR pg.public.u").await;
    let statement = admin.prepare(LOOK_UP).await.unwrap();
    let both = async |word: &str| {
        often(&admin, LOOK_UP, word).await;
        for _ in 0..TIMES {
            assert_eq!(admin.query_one(&statement, &[]).await.unwrap().get::<_, &str>(0), word);
        }
    };
    both("w7").await;
    for (change, undo) in [
        ("SET search_path = s", "RESET search_path"),
        ("BEGIN; CREATE OR REPLACE NICKNAME t FOR pg.public.u", "ROLLBACK"),
        ("CREATE OR REPLACE NICKNAME t FOR pg.public.u", "CREATE OR REPLACE NICKNAME t FOR pg.public.t"),
        ("BEGIN; UPDATE t SET word = 'other' WHERE id = 7", "ROLLBACK"),
    ] {
        admin.run(change).await;
        both("other").await;
        admin.run(undo).await;
        both("w7").await;
    }
    often(&ann, LOOK_UP, "w7").await;
    admin.run("REVOKE SELECT ON t FROM ann").await;
    ann.fails(LOOK_UP).await.is("42501", &[]);
    both("w7").await;
    admin.run("SET ROLE ann").await;
    admin.fails(LOOK_UP).await.is("42501", &[]);
    assert!(admin.query_one(&statement, &[]).await.is_err());
    admin.run("RESET ROLE").await;
    admin.run("BEGIN").await;
    admin.fails("SELECT 1 / 0").await;
    admin.fails(LOOK_UP).await.is("25P02", &[]);
    admin.run("ROLLBACK").await;

    let (moment, setting) = ("SELECT at FROM t WHERE id = 1", "SELECT current_setting('app.x') FROM t WHERE id = 1");
    for (zone, shown) in [("UTC", "2020-01-01 00:00:00+00"), ("Asia/Tokyo", "2020-01-01 09:00:00+09")] {
        admin.run(&format!("SET TimeZone = '{zone}'; SET app.x = '{zone}'")).await;
        often(&admin, moment, shown).await;
        often(&admin, "SELECT at - timestamptz '2020-01-01' FROM t WHERE id = 1", &format!("{}:00", &shown[11..16]))
            .await;
        often(&admin, setting, zone).await;
    }
    for clock in ["now()", "timestamptz 'Now'"] {
        let mut moments = HashSet::new();
        for _ in 0..TIMES {
            assert!(moments.insert(admin.run(&format!("SELECT {clock} FROM t WHERE id = 1")).await), "{clock}");
        }
    }
}

#[tokio::test]
async fn a_look_up_outlasts_changes_at_its_source() {
    let keyed =
        "CREATE TABLE k (day date, word text, PRIMARY KEY (day, word)); INSERT INTO k VALUES ('2024-01-01', 'a')";
    let source = Source::new(&format!("{TABLES}; {keyed}")).await;
    let (_gateway, client) = scene(&source).await;
    for (test, change, before) in
        [("day = '2024-01-01 10:00'", "day TYPE timestamp", 1), ("word = 'a '", "word TYPE char(2)", 0)]
    {
        let query = format!("SELECT count(*) FROM k WHERE {test}");
        often(&client, &query, &before.to_string()).await;
        source.admin.run(&format!("ALTER TABLE k ALTER {change}")).await;
        often(&client, &query, &(1 - before).to_string()).await;
    }
    for (change, word) in [
        ("SELECT", "w7"),
        ("ALTER TABLE t ALTER word TYPE int USING id * 2", "14"),
        (
            &format!("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = '{}'", source.name),
            "14",
        ),
    ] {
        source.admin.run(change).await;
        often(&client, LOOK_UP, word).await;
    }
    source.admin.run("ALTER TABLE t RENAME TO gone").await;
    client.fails(LOOK_UP).await.is("42P01", &["id = 7"]);
}

#[tokio::test]
async fn the_settings_that_look_ups_keep_reach_no_write_and_no_view_changes_them() {
    let script = "
        CREATE TABLE log (id int);
        CREATE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (NEW.id); RETURN NEW; END';
        CREATE TRIGGER logs AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION logged();
        CREATE VIEW meddling AS SELECT set_config('bytea_output', 'escape', false)";
    let source = Source::new(&format!("{TABLES}; {script}")).await;
    let (_gateway, client) = scene(&source).await;
    let bytes = "SELECT word::bytea FROM t WHERE id = 7";
    for other in ["TABLE meddling", "UPDATE t SET kind = 0 WHERE id = 1", "SET PASSTHRU pg; INSERT INTO log VALUES (2)"]
    {
        often(&client, bytes, "\\x7737").await;
        client.run(other).await;
    }
    assert_eq!(source.admin.run("TABLE log").await, "1\n2");
}

#[tokio::test]
async fn behind_a_pooler_nothing_is_kept() {
    let source = Source::new(TABLES).await;
    let pooler = PgBouncer::start(&source, 1).await;
    let (_gateway, client) = scene(&source.via(pooler.port())).await;
    often(&client, LOOK_UP, "w7").await;
    let other = Client::connect(pooler.port(), &source.name, &source.name, crate::rig::PASSWORD).await.unwrap();
    assert_eq!(other.run("SELECT count(*), current_setting('transaction_read_only') FROM prepared").await, "0|off");
}

#[tokio::test]
async fn a_look_up_that_waits_is_listed_and_can_be_stopped_in_each_way() {
    let source = Source::new(TABLES).await;
    let ((gateway, admin), locker) = (scene(&source).await, source.connect().await);
    for way in ["cancel", "timeout", "leave"] {
        let client = gateway.connect().await;
        often(&client, LOOK_UP, "w7").await;
        locker.run("BEGIN; LOCK TABLE t").await;
        if way == "timeout" {
            client.run("SET statement_timeout = 50").await;
            client.fails(LOOK_UP).await.is("57014", &["timeout"]);
        } else {
            let mut raw = Raw::log_in(&gateway).await;
            raw.query(LOOK_UP).send().await;
            source.until_waiting("relation").await;
            assert_contains(&admin.run("TABLE syscat.remote_queries").await, &["active", "id = $1"]);
            assert_contains(&admin.run("SELECT query FROM pg_stat_activity").await, &[LOOK_UP]);
            if way == "cancel" {
                Raw::cancel(&gateway, raw.handle, &raw.key).await;
                assert_contains(&raw.replies().await, &["57014"]);
            }
        }
        source.until_idle().await;
        locker.run("ROLLBACK").await;
    }
    often(&admin, LOOK_UP, "w7").await;
}

#[tokio::test]
async fn a_long_answer_and_a_wait_for_writers_work_as_the_first_time() {
    let source = Source::new(TABLES).await;
    let ((gateway, client), writer) = (scene(&source).await, source.connect().await);
    let long = "SELECT id, repeat(word, 40) FROM t WHERE id > 0 ORDER BY id";
    for long in [long, "SELECT repeat(word, 50000) FROM t WHERE id = 7"] {
        often(&client, long, &source.admin.run(long).await).await;
    }
    for (change, word) in [
        ("SET SERVER OPTION CONCURRENT_ACCESS_RESOLUTION TO 'W' FOR SERVER pg", "w7"),
        ("RESET ALL; ALTER SERVER pg OPTIONS (ADD CONCURRENT_ACCESS_RESOLUTION 'W')", "w7+"),
    ] {
        often(&client, LOOK_UP, word).await;
        client.run(change).await;
        often(&client, LOOK_UP, word).await;
        writer.run("BEGIN; UPDATE t SET word = word || '+' WHERE id = 7").await;
        let waiting = client.start(LOOK_UP);
        gateway
            .connect()
            .await
            .until("SELECT count(*) FROM syscat.remote_queries WHERE blockers IS NOT NULL", "1")
            .await;
        writer.run("COMMIT").await;
        assert_eq!(waiting.await.unwrap().unwrap(), format!("{word}+"));
    }
}
