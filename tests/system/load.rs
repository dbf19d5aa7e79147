//! LOAD puts all of a query's rows in the target, or none.

use crate::rig::{Client, Gateway, Raw, Source, assert_contains, project_file, until};

const TARGET: &str = "CREATE TABLE copy (id integer PRIMARY KEY, label varchar(4) DEFAULT 'none', amount numeric(5,2));
                      INSERT INTO copy VALUES (0, 'old', 0)";
const SOURCE: &str = "
    CREATE TABLE fresh AS SELECT i AS id, 'n' || i AS label, i / 8.0 AS amount FROM generate_series(1, 3) i;
    CREATE VIEW halfway AS SELECT generate_series(1, 30000) AS id UNION ALL SELECT -1 FROM pg_sleep(600)";
const OLD: &str = "0|old|0.00";
const FRESH: &str = "1|n1|0.13\n2|n2|0.25\n3|n3|0.38";
const TARGETS: [&str; 2] = ["pg.copy", "lite.copy"];

struct Scene {
    gateway: Gateway,
    client: Client,
    source: Source,
    target: Source,
    file: rusqlite::Connection,
}

async fn scene() -> Scene {
    let (source, target, (gateway, client)) =
        (Source::new(SOURCE).await, Source::new(TARGET).await, Gateway::new().await);
    gateway.attach("src", &source, "").await;
    gateway.attach("pg", &target, ", MAX_CONNECTIONS '1'").await;
    let file = gateway.attach_sqlite("lite", TARGET, ", MAX_CONNECTIONS '1'").await;
    Scene { gateway, client, source, target, file }
}

async fn contents(client: &Client, table: &str) -> String {
    client.run(&format!("SELECT * FROM {table} ORDER BY id")).await
}

/// The counts of a load that succeeds.
async fn load(client: &Client, source: &str, how: &str) -> String {
    let answer = client.run(&format!("LOAD FROM {source} OF CURSOR {how}")).await;
    answer.rsplit_once('|').unwrap().0.to_owned()
}

#[tokio::test]
async fn replace_and_insert() {
    let Scene { client, gateway: _gateway, .. } = scene().await;
    for target in TARGETS {
        client.run("DECLARE c CURSOR FOR SELECT * FROM src.fresh").await;
        assert_eq!(load(&client, "c", &format!("REPLACE INTO {target}")).await, "3|3|1");
        assert_eq!(contents(&client, target).await, FRESH);
        client.fails(&format!("LOAD FROM c OF CURSOR INSERT INTO {target}")).await.is("34000", &[]);

        assert_eq!(
            load(&client, "(VALUES ('1.5', 7.6), (NULL, 9))", &format!("INSERT INTO {target} (amount, id)")).await,
            "2|2|0"
        );
        assert_eq!(contents(&client, target).await, format!("{FRESH}\n8|none|1.50\n9|none|∅"));
        assert_eq!(
            load(&client, "(SELECT * FROM src.fresh LIMIT 0)", &format!("REPLACE INTO {target}")).await,
            "0|0|5"
        );
    }
    let statement = client
        .prepare("LOAD FROM (SELECT * FROM src.fresh WHERE id > $1) OF CURSOR REPLACE INTO pg.public.copy")
        .await
        .unwrap();
    let names: Vec<_> = statement.columns().iter().map(|column| column.name()).collect();
    assert_eq!(names, ["rows_read", "rows_loaded", "rows_deleted", "seconds"]);
    assert_eq!(client.query_one(&statement, &[&1]).await.unwrap().get::<_, i64>("rows_loaded"), 2);
}

#[tokio::test]
async fn a_table_can_be_loaded_from_itself_over_one_connection() {
    let Scene { client, gateway: _gateway, .. } = scene().await;
    for target in TARGETS {
        load(&client, "(SELECT n FROM generate_series(1, 40000) n)", &format!("REPLACE INTO {target} (id)")).await;
        let shifted = format!("(SELECT a.id + 1 FROM {target} a JOIN {target} b USING (id))");
        assert_eq!(load(&client, &shifted, &format!("REPLACE INTO {target} (id)")).await, "40000|40000|40000");
        assert_eq!(client.run(&format!("SELECT min(id), max(id) FROM {target}")).await, "2|40001");
    }
}

#[tokio::test]
async fn a_load_that_fails_changes_nothing() {
    let Scene { client, gateway: _gateway, .. } = scene().await;
    for target in TARGETS {
        for (query, columns, state, mention) in [
            ("SELECT n % 20000 FROM generate_series(1, 20001) n", "(id)", "23505", "copy"),
            ("SELECT 1000000 / (20000 - n) * 0 + n FROM generate_series(1, 20000) n", "(id)", "22012", "zero"),
            ("SELECT id, repeat('x', id + 2) FROM src.fresh", "(id, label)", "22001", "column \"label\""),
            ("SELECT id, 1000 FROM src.fresh", "(id, amount)", "22003", "column \"amount\""),
            ("SELECT label FROM src.fresh", "(id)", "22P02", "column \"id\""),
            ("SELECT date '2020-01-01'", "(id)", "42804", "column \"id\""),
            ("SELECT 1", "", "42601", "1 columns"),
            ("SELECT 1", "(nope)", "42703", "nope"),
            ("SELECT 1, 2", "(id, id)", "42701", "id"),
        ] {
            client
                .fails(&format!("LOAD FROM ({query}) OF CURSOR REPLACE INTO {target} {columns}"))
                .await
                .is(state, &[mention]);
            assert_eq!(contents(&client, target).await, OLD);
        }
    }
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_named_by_row_and_column() {
    let Scene { gateway, client, source, .. } = scene().await;
    let late = "CREATE TABLE late AS SELECT n AS id, n::int8 AS wide, CASE n WHEN 20000 THEN 'too long' END AS label
                FROM generate_series(1, 30000) n";
    source.admin.run(&format!("{late}; GRANT SELECT ON late TO PUBLIC")).await;
    gateway.add_server("plain", &source, ", PUSHDOWN 'N'").await;
    for target in TARGETS {
        for query in
            ["id, label FROM src.public.late", "wide, label FROM src.public.late", "id, label FROM plain.public.late"]
        {
            let failure =
                client.fails(&format!("LOAD FROM (SELECT {query}) OF CURSOR REPLACE INTO {target} (id, label)")).await;
            failure.is("22001", &["row 20000, column \"label\""]);
        }
        let twice = format!("LOAD FROM (VALUES (5), (6), (5)) OF CURSOR INSERT INTO {target} (id)");
        client.fails(&twice).await.is("23505", &["row 3"]);
        assert_eq!(contents(&client, target).await, OLD);
    }
}

#[tokio::test]
async fn a_load_joins_an_open_transaction_and_otherwise_commits_by_itself() {
    let Scene { client, gateway: _gateway, .. } = scene().await;
    for target in TARGETS {
        let replace = format!("LOAD FROM (SELECT * FROM src.fresh) OF CURSOR REPLACE INTO {target}");
        client.run(&format!("BEGIN; {replace}")).await;
        assert_eq!(contents(&client, target).await, FRESH);
        client.run("ROLLBACK").await;
        client.fails(&format!("INSERT INTO {target} VALUES (9); {replace}; SELECT 1 / 0")).await.is("22012", &[]);
        assert_eq!(contents(&client, target).await, OLD);
    }
    let both = TARGETS.map(|target| format!("LOAD FROM (SELECT * FROM src.fresh) OF CURSOR REPLACE INTO {target};"));
    client.fails(&(both.concat() + "SELECT 1 / 0")).await.is("22012", &[]);
    for target in TARGETS {
        assert_eq!(contents(&client, target).await, FRESH);
    }
}

#[tokio::test]
async fn matching_rows_pass_undecoded_and_progress_shows() {
    let Scene { gateway, client, target, .. } = scene().await;
    let mut loader = Raw::log_in(&gateway).await;
    loader.query("LOAD FROM (SELECT * FROM src.halfway) OF CURSOR REPLACE INTO pg.copy (id)").send().await;
    assert_eq!(loader.reply().await.unwrap(), "N(00000)");
    until("copying", async || target.connections("query LIKE 'COPY % (FORMAT binary)'").await == 1).await;
    let running = "SELECT target, mode, state, rows_estimated, rows_per_second > 0, percent BETWEEN 60 AND 99
                   FROM syscat.loads WHERE rows_read > 20000";
    client.until(running, "pg.copy|REPLACE|running|30001|t|t").await;
    client.run(&format!("SELECT pg_cancel_backend({})", loader.handle)).await;
    assert_contains(&loader.replies().await, &["E(57014)"]);

    client.run("BEGIN; LOAD FROM (SELECT 1) OF CURSOR INSERT INTO pg.copy (id); SAVEPOINT a").await;
    client.run("LOAD FROM (SELECT 2) OF CURSOR REPLACE INTO pg.copy (id); ROLLBACK TO a").await;
    let outcomes = "SELECT state, rows_loaded, rows_deleted, sqlstate FROM syscat.loads ORDER BY id";
    assert_eq!(client.run(outcomes).await, "failed|∅|∅|57014\nuncommitted|1|0|∅\nrolled back|1|2|∅");
    assert_contains(&client.run(&format!("COMMIT; {outcomes}")).await, &["\ncommitted|1|0"]);
    client.run(&"LOAD FROM (SELECT 0 WHERE false) OF CURSOR INSERT INTO pg.copy (id);".repeat(105)).await;
    assert_eq!(client.run("SELECT count(*), max(id) FROM syscat.loads").await, "100|108");
}

#[tokio::test]
async fn a_large_load_takes_little_memory() {
    let Scene { gateway, client, source, target, .. } = scene().await;
    source.admin.run("CREATE VIEW wide AS SELECT generate_series(1, 1500) AS id, repeat('x', 100000) AS pad; GRANT SELECT ON wide TO PUBLIC").await;
    target.admin.run("CREATE TABLE wide (id int, pad text); GRANT ALL ON wide TO PUBLIC").await;
    for query in ["* FROM src.public.wide", "id::int8, pad FROM src.public.wide", "* FROM pg.public.wide"] {
        assert_contains(
            &load(&client, &format!("(SELECT {query})"), "REPLACE INTO pg.public.wide").await,
            &["1500|1500"],
        );
    }
    assert!(gateway.peak_megabytes() < 75, "{} MB", gateway.peak_megabytes());
}

#[tokio::test]
async fn create_table_as_makes_a_target_that_holds_every_value() {
    let (portable, (gateway, client)) = (project_file("tests/cases/library.sql"), Gateway::new().await);
    let source = Source::new(&(portable + &project_file("tests/cases/postgres_types.sql"))).await;
    let target = Source::new("").await;
    gateway.attach("src", &source, "").await;
    gateway.add_server("pg", &target, "").await;
    gateway.attach_sqlite("lite", "CREATE TABLE t (a)", "").await;
    let everywhere =
        ["authors", "books", "loans"].into_iter().flat_map(|table| [("pg.public", table), ("lite.main", table)]);
    for (place, table) in everywhere.chain(["numbers", "moments", "words", "others"].map(|table| ("pg.public", table)))
    {
        client.run(&format!("CREATE TABLE {place}.{table} AS SELECT * FROM src.{table}")).await;
        assert_eq!(contents(&client, &format!("{place}.{table}")).await, contents(&source.admin, table).await);
    }
    let types = "SELECT string_agg(format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'books'::regclass";
    assert_eq!(target.admin.run(types).await, source.admin.run(types).await);

    for place in ["pg.public", "lite.main"] {
        let exact =
            format!("CREATE TABLE {place}.exact (third, \"Big\") AS SELECT 1 / 3.0, 1e30::numeric(40,2), 'x' AS plain");
        assert_eq!(client.outcome(&exact).await, "count 1");
        let row = client.run(&format!("SELECT *, third * 3 FROM {place}.exact")).await;
        assert_eq!(row, "0.33333333333333333333|1000000000000000000000000000000.00|x|0.99999999999999999999");
        client.fails(&exact).await.is("42P07", &["exact"]);
        client.run(&exact.replace("TABLE", "TABLE IF NOT EXISTS")).await;
        client.run(&format!("CREATE TABLE {place}.empty AS SELECT 1 AS n WITH NO DATA")).await;
        assert_eq!(client.run(&format!("SELECT count(*) FROM {place}.empty")).await, "0");
        client
            .fails(&format!(
                "CREATE TABLE {place}.half AS SELECT 1 / (20000 - n) AS q FROM generate_series(1, 20000) n"
            ))
            .await
            .is("22012", &[]);
        client.fails(&format!("SELECT * FROM {place}.half")).await.is("42P01", &[]);
    }
    client.fails("CREATE TABLE t AS SELECT 1").await.is("0A000", &["server.schema.table"]);
}

#[tokio::test]
async fn an_interrupted_load_changes_nothing_and_readers_never_see_it() {
    let Scene { mut gateway, mut client, source, target, file } = scene().await;
    file.busy_timeout(std::time::Duration::ZERO).unwrap();
    let in_file = || file.query_one("SELECT group_concat(label) FROM copy", [], |row| row.get::<_, String>(0)).unwrap();
    let file_is_free = || file.execute_batch("BEGIN IMMEDIATE; COMMIT").is_ok();
    for table in TARGETS {
        for fault in ["cancel", "source lost", "gateway killed"] {
            let running =
                client.start(&format!("LOAD FROM (SELECT * FROM src.halfway) OF CURSOR REPLACE INTO {table} (id)"));
            source.until_waiting("PgSleep").await;
            until("writing", async || {
                !file_is_free() || target.connections("query LIKE 'COPY%' AND state = 'active'").await == 1
            })
            .await;
            assert_eq!((contents(&target.admin, "copy").await.as_str(), in_file().as_str()), (OLD, "old"));
            match fault {
                "cancel" => client.cancel().await,
                "source lost" => {
                    let sql = format!(
                        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{}'",
                        source.name
                    );
                    source.admin.run(&sql).await;
                }
                _ => {
                    gateway.stop("KILL").await;
                    client = gateway.start().await;
                }
            }
            running.await.unwrap().unwrap_err();
            source.until_idle().await;
            target.until_idle().await;
            assert_eq!(contents(&client, table).await, OLD, "{fault}");
        }
    }
}

#[tokio::test]
async fn a_sqlite_file_can_be_read_during_a_load_of_some_size() {
    let Scene { client, file, gateway: _gateway, .. } = scene().await;
    client
        .run("BEGIN; CREATE TABLE lite.main.wide AS SELECT repeat('x', 10000) AS pad FROM generate_series(1, 1000)")
        .await;
    assert_eq!(file.query_one("SELECT label FROM copy", [], |row| row.get::<_, String>(0)).unwrap(), "old");
}

#[tokio::test]
async fn a_lost_target_stops_the_source() {
    let Scene { client, source, target, gateway: _gateway, .. } = scene().await;
    let running = client.start("LOAD FROM (SELECT * FROM src.halfway) OF CURSOR INSERT INTO pg.copy (id)");
    source.until_waiting("PgSleep").await;
    until("writing", async || target.connections("query LIKE 'COPY%'").await == 1).await;
    target
        .admin
        .run(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{}'", target.name))
        .await;
    running.await.unwrap().unwrap_err().is("08006", &["server \"pg\""]);
    source.until_idle().await;
}

#[tokio::test]
async fn two_replaces_at_once_leave_the_rows_of_one() {
    let Scene { gateway, client, target, .. } = scene().await;
    gateway.attach("again", &target, "").await;
    target.admin.run("BEGIN; LOCK TABLE copy").await;
    let watcher = Source { admin: target.connect().await, ..target.clone() };
    let first = client.start("LOAD FROM (SELECT 1) OF CURSOR REPLACE INTO pg.copy (id)");
    let second = gateway.connect().await.start("LOAD FROM (SELECT 2) OF CURSOR REPLACE INTO again.copy (id)");
    until("both waiting", async || watcher.connections("wait_event = 'relation'").await == 2).await;
    target.admin.run("COMMIT").await;
    first.await.unwrap().and(second.await.unwrap()).unwrap();
    assert_eq!(target.admin.run("SELECT count(*) FROM copy").await, "1");
}

#[tokio::test]
async fn every_value_arrives_unchanged() {
    let (portable, (gateway, client)) = (project_file("tests/cases/library.sql"), Gateway::new().await);
    let script = portable.clone() + &project_file("tests/cases/postgres_types.sql");
    let (source, target) = (Source::new(&script).await, Source::new(&script).await);
    gateway.attach("relayed", &source, "").await;
    gateway.attach("scanned", &source, ", PUSHDOWN 'N'").await;
    gateway.attach("target", &target, "").await;
    gateway.attach_sqlite("lite", &portable, "").await;
    client.run("SET TimeZone = 'Asia/Kathmandu'").await;
    for table in ["authors", "books", "loans", "numbers", "moments", "words", "others"] {
        let mut paths = vec![("relayed", "target"), ("scanned", "target")];
        if portable.contains(&format!("TABLE {table}")) {
            paths.extend([("relayed", "lite"), ("lite", "target")]);
        }
        for (from, to) in paths {
            load(&client, &format!("(SELECT * FROM {from}.{table})"), &format!("REPLACE INTO {to}.{table}")).await;
            assert_eq!(contents(&target.admin, table).await, contents(&source.admin, table).await, "{from} to {to}");
        }
    }
}

#[tokio::test]
async fn a_view_or_a_changed_table_is_refused() {
    let Scene { client, target, file, gateway: _gateway, .. } = scene().await;
    let changes = "CREATE VIEW front AS SELECT id FROM copy; ALTER TABLE copy DROP amount; ALTER TABLE copy ADD amount numeric(9,4)";
    target.admin.run(changes).await;
    file.execute_batch(changes).unwrap();
    for (table, view) in [("pg.copy", "pg.public.front"), ("lite.copy", "lite.main.front")] {
        client.fails(&format!("LOAD FROM (SELECT 1) OF CURSOR REPLACE INTO {view}")).await.is("42809", &["view"]);
        let precise = format!("LOAD FROM (SELECT 1, 1.2345) OF CURSOR REPLACE INTO {table} (id, amount)");
        client.fails(&precise).await.is("42804", &["column \"amount\"", "REFRESH"]);
        client.run(&format!("ALTER NICKNAME {table} REFRESH; {precise}")).await;
        assert_eq!(contents(&client, table).await, "1|none|1.2345");
    }
}

#[tokio::test]
async fn a_connection_never_waits_for_its_own_cursor() {
    let Scene { client, gateway: _gateway, .. } = scene().await;
    let one_more = |table| format!("LOAD FROM (SELECT 0) OF CURSOR INSERT INTO {table} (id)");
    for (table, write) in [("pg.copy", "TRUNCATE pg.copy".to_owned()), ("lite.copy", one_more("lite.copy"))] {
        load(&client, "(SELECT * FROM generate_series(1, 100000))", &format!("REPLACE INTO {table} (id)")).await;
        client.run(&format!("DECLARE c CURSOR FOR SELECT * FROM {table}; FETCH c")).await;
        if table == "pg.copy" {
            client.fails(&one_more(table)).await.is("53300", &["cursor"]);
        }
        client.run(&write).await;
        assert_eq!(client.run("FETCH ALL FROM c; CLOSE c").await.lines().count(), 99_999);
    }
}

#[tokio::test]
async fn a_sqlite_targets_triggers_keep_their_own_conflict_rules() {
    let Scene { client, file, gateway: _gateway, .. } = scene().await;
    let trigger = "CREATE TABLE latest (k PRIMARY KEY, id);
                   CREATE TRIGGER note AFTER INSERT ON copy BEGIN INSERT OR REPLACE INTO latest VALUES (1, new.id); END";
    file.execute_batch(trigger).unwrap();
    assert_eq!(load(&client, "(VALUES (1), (2))", "INSERT INTO lite.copy (id)").await, "2|2|0");
}
