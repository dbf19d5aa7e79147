//! The ADBC wrapper with the drivers of DuckDB, PostgreSQL and SQLite, beyond the conformance suite.

use tokio::process::Command;

use crate::rig::{Client, Gateway, PASSWORD, Source, adbc_drivers, assert_contains, output, run_examples, until};

async fn with_drivers() -> (Gateway, Client) {
    Gateway::with(&[("WRAPPER_DIR", &adbc_drivers())]).await
}

async fn duckdb(script: &str) -> (Gateway, Client) {
    let (gateway, client) = with_drivers().await;
    gateway.attach_duckdb("d", script).await;
    (gateway, client)
}

#[tokio::test]
async fn the_sql_in_the_manual_runs() {
    let ((_gateway, client), source) =
        (with_drivers().await, Source::new("CREATE TABLE orders AS SELECT 1 AS id").await);
    run_examples("docs/adbc.md", &client, &source).await;
    assert_eq!(client.run("SELECT count(*) FROM analytics.orders").await, "1");
}

#[tokio::test]
async fn duckdbs_values_are_exact_or_refused() {
    let cases = [
        ("255::utinyint", "smallint", "255"),
        ("4294967295::uinteger", "bigint", "4294967295"),
        ("18446744073709551615::ubigint", "numeric", "18446744073709551615"),
        ("-99999999999999999999999999999999999999::hugeint", "numeric", "-99999999999999999999999999999999999999"),
        ("-0.5::decimal(4,3)", "numeric", "-0.500"),
        ("0.1::float", "real", "0.1"),
        ("'nan'::double", "double precision", "NaN"),
        ("true", "boolean", "t"),
        ("'🌳 木'", "text", "🌳 木"),
        ("'b'::enum('a', 'b')", "text", "b"),
        ("'\\x00\\xFF'::blob", "bytea", "\\x00ff"),
        ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("'-infinity'::date", "date", "-infinity"),
        ("'24:00'::time", "time without time zone", "24:00:00"),
        ("'infinity'::timestamp", "timestamp without time zone", "infinity"),
        ("'1969-12-31 23:59:59'::timestamp_s", "timestamp without time zone", "1969-12-31 23:59:59"),
        ("'2024-02-29 01:02:03.000004'::timestamp_ns", "timestamp without time zone", "2024-02-29 01:02:03.000004"),
        ("'2024-02-29 01:00+02'::timestamptz", "timestamp with time zone", "2024-02-28 23:00:00+00"),
        ("interval '14 months 3 days 1.5 seconds'", "interval", "1 year 2 mons 3 days 00:00:01.5"),
        ("['a b', NULL, '\"']", "text[]", r#"{"a b",NULL,"\""}"#),
        ("[1.5, 2.0]", "numeric[]", "{1.5,2.0}"),
        ("{'a': [[1], []], 'b': 'x\"', 'c': NULL::date}", "json", r#"{"a":[[1],[]],"b":"x\"","c":null}"#),
        ("map {'k': 1}", "json", r#"[{"key":"k","value":1}]"#),
    ];
    let misfits = [
        ("170141183460469231731687303715884105727::hugeint", "22003"),
        ("'2024-02-29 01:02:03.000000004'::timestamp_ns", "22000"),
        ("'12:00:00+01'::timetz", "0A000"),
        ("{'at': '12:00:00+01'::timetz}", "0A000"),
        ("'101'::bit", "0A000"),
        ("'a' || chr(0)", "22021"),
    ];
    let values = cases.iter().map(|case| case.0).chain(misfits.map(|case| case.0)).enumerate();
    let values = Vec::from_iter(values.map(|(place, value)| format!("{value} AS c{place}"))).join(", ");
    let (_gateway, client) = duckdb(&format!("CREATE TABLE t AS SELECT {values}; INSERT INTO t DEFAULT VALUES")).await;
    client.run("SET TIME ZONE 'UTC'").await;
    for (place, (_, ty, shown)) in cases.iter().enumerate() {
        let found = client.run(&format!("SELECT pg_typeof(c{place}), c{place} FROM d.t")).await;
        assert_eq!(found, format!("{ty}|{shown}\n{ty}|∅"));
    }
    for ((_, state), place) in misfits.iter().zip(cases.len()..) {
        client
            .fails(&format!("SELECT c{place} FROM d.t"))
            .await
            .is(state, &[&format!("column \"c{place}\" of main.t")]);
    }

    let plain = Vec::from_iter((0..19).filter(|place| ![12, 14].contains(place)).map(|place| format!("c{place}")));
    let (plain, all) =
        (plain.join(", "), async |columns: &str| client.run(&format!("SELECT {columns} FROM d.t")).await);
    client.fails("INSERT INTO d.t (c0) VALUES (1), (256)").await.is("22003", &["row 2, column \"c0\""]);
    client.fails("INSERT INTO d.t (c4) VALUES ('NaN')").await.is("22003", &["column \"c4\""]);
    client.fails("INSERT INTO d.t (c15) VALUES ('2024-01-01 00:00:00.5')").await.is("22003", &["column \"c15\""]);
    client.fails("INSERT INTO d.t (c19) VALUES ('{}')").await.is("0A000", &["column \"c19\""]);
    let before = all(&plain).await;
    client.run(&format!("LOAD FROM (SELECT {plain} FROM d.t) OF CURSOR REPLACE INTO d.t ({plain})")).await;
    assert_eq!(all(&plain).await, before);

    client.fails("SET PASSTHRU d; SELECT 1, '12:00:00+01'::timetz AS t1").await.is("0A000", &["column \"t1\"", "Cast"]);
    client.run("BEGIN; WITH one AS (SELECT 1) INSERT INTO t (c0) FROM one; COMMIT").await;
    assert_eq!(client.run("SELECT count(*) FROM t").await, "3");
}

#[tokio::test]
async fn only_what_no_database_gets_wrong_is_pushed_down() {
    let (_gateway, client) = duckdb(
        "CREATE TABLE t (id integer, word varchar COLLATE nocase, u uuid, price decimal(6,2), born date,
            seen timestamp);
         INSERT INTO t VALUES (1, 'oak', NULL, 1.50, '2024-02-29', '2024-02-29 10:00:00.5'), (2, 'OAK', NULL,
            2, NULL, NULL)",
    )
    .await;
    for (filter, sent, rows) in [
        ("word = 'oak'", r#"t."word" = 'oak'"#, "1"),
        ("NOT (word <> 'OAK' AND id <> 7)", r#"(t."word" = 'OAK' OR t."id" = 7)"#, "2"),
        ("price >= 2 AND id NOT IN (1, 3)", r#"t."price" >= 2.00 AND t."id" NOT IN (1, 3)"#, "2"),
        ("born > '2024-01-01'", r#"t."born" > DATE '2024-01-01'"#, "1"),
        ("seen < '2024-02-29 10:00:00.4'", r#"t."seen" <= TIMESTAMP '2024-02-29 10:00:01'"#, ""),
        ("word <> 'oak'", "", "2"),
        ("word < 'a'", "", "2"),
        ("word IN ('oak', '')", "", "1"),
        ("word = 'a\\' OR word = 'ö' OR word = 'it''s'", "", ""),
        ("price = 1.499", "", ""),
        ("u IS NULL AND born < '1000-01-01'", "", ""),
        ("true LIMIT 1", "", "1"),
    ] {
        let query = format!("SELECT id FROM d.t WHERE {filter}");
        let remote = client.remote_sql(&query).await.concat();
        assert_eq!(
            remote.split_once(" t").unwrap().1.split_once(" WHERE ").map_or("", |(_, own)| own),
            sent,
            "{remote}"
        );
        assert!(!remote.contains("LIMIT"));
        assert_eq!(client.run(&query).await, rows, "{filter}");
    }
    for (keys, rows) in [("(VALUES ('oak'), ('elm'))", "1"), ("(VALUES ('OAK'), ('ö\\'))", "2")] {
        assert_eq!(client.run(&format!("SELECT id FROM d.t JOIN {keys} k (word) USING (word)")).await, rows);
    }
    assert_eq!(client.run("SELECT id FROM d.t JOIN generate_series(2, 3000) k (id) USING (id)").await, "2");
}

#[tokio::test]
async fn duckdb_is_stopped_and_its_transaction_is_not_lost_in_silence() {
    let (gateway, client) = duckdb(
        "CREATE TABLE t (id integer);
         CREATE VIEW slow AS SELECT range AS id FROM range(1000000000000000) WHERE hash(range) = 1;
         CREATE VIEW flood AS SELECT range AS id FROM range(1000000000000000);
         CREATE VIEW broken AS SELECT (range // 500000 + 2147483647)::integer AS id FROM range(600000)",
    )
    .await;
    let observer = gateway.connect().await;
    let cancel = async |sql: &str| {
        let running = client.start(sql);
        observer.until("SELECT count(*) FROM syscat.remote_queries WHERE remote_sql LIKE '%slow%'", "1").await;
        gateway.until_computing().await;
        client.cancel().await;
        running.await.unwrap().unwrap_err().is("57014", &[]);
        gateway.until_resting().await;
    };
    cancel("SELECT * FROM d.slow").await;
    cancel("LOAD FROM (SELECT * FROM d.slow) OF CURSOR REPLACE INTO d.t").await;
    client.fails("SELECT max(id) FROM d.broken").await.is("22000", &["out of range"]);
    assert_eq!(client.run("SELECT (SELECT id FROM d.flood LIMIT 1), (SELECT count(*) FROM d.t)").await, "0|0");

    client.run("BEGIN; INSERT INTO d.t VALUES (1); SAVEPOINT a").await;
    cancel("SELECT * FROM d.slow").await;
    client.run("ROLLBACK TO a").await;
    client.fails("COMMIT").await.is("40001", &["server \"d\"", "rolled back"]);
    assert_eq!(client.run("SELECT count(*) FROM d.t").await, "0");
    observer.until("SELECT count(*) FROM syscat.remote_queries", "0").await;
}

#[tokio::test]
async fn a_statement_never_reads_duckdb_in_two_snapshots() {
    let (gateway, client) = duckdb(
        "CREATE TABLE t (id integer);
         CREATE VIEW slow AS SELECT range AS id FROM range(1000000000000000) WHERE hash(range) = 1",
    )
    .await;
    let (source, other) = (Source::new("CREATE TABLE gate (id int)").await, gateway.connect().await);
    client.run(&source.through_adbc("p", "")).await;
    // Once the gate turns out to be empty, the endless scan is interrupted.
    let read_during = async |sql: &str| {
        source.admin.run("BEGIN; LOCK TABLE gate").await;
        let reading = client.start("SELECT count(*) FROM d.slow, p.gate UNION ALL SELECT count(*) FROM d.t");
        other.until("SELECT count(*) FROM syscat.remote_queries WHERE remote_sql LIKE '%slow%'", "1").await;
        gateway.until_computing().await;
        other.run(sql).await;
        source.admin.run("COMMIT").await;
        reading.await.unwrap()
    };
    assert_eq!(read_during("TABLE d.t").await.unwrap(), "0\n0");
    read_during("INSERT INTO d.t VALUES (1)").await.unwrap_err().is("40001", &["snapshot", "server \"d\""]);
    assert_eq!(client.run("TABLE d.t").await, "1");
}

#[tokio::test]
async fn a_load_into_duckdb_is_whole_or_nothing() {
    let (gateway, client) =
        duckdb("CREATE TABLE t (id integer PRIMARY KEY, note text DEFAULT 'new', n integer); CREATE VIEW v AS FROM t")
            .await;
    let (other, summary) = (gateway.connect().await, "SELECT count(*), sum(id), min(note), sum(n) FROM d.t");
    let load = |query: &str, columns: &str| format!("LOAD FROM ({query}) OF CURSOR REPLACE INTO d.t {columns}");
    client.run(&load("SELECT 1, 'x', g FROM generate_series(1, 20000) g", "(n, note, id)")).await;
    assert_eq!(client.run(summary).await, "20000|200010000|x|20000");
    for (query, columns, state) in [
        ("SELECT g % 19000, 'y', 2 FROM generate_series(1, 20000) g", "", "23505"),
        ("SELECT g % 19000 FROM generate_series(1, 20000) g", "(id)", "23505"),
        ("SELECT g + 0 / (g - 19000) FROM generate_series(1, 20000) g", "(id)", "22012"),
        ("SELECT NULL::int", "(id)", "23502"),
    ] {
        client.fails(&load(query, columns)).await.is(state, &[]);
        assert_eq!(client.run(summary).await, "20000|200010000|x|20000");
    }
    client.run(&format!("BEGIN; {}", load("SELECT id FROM d.t WHERE id > 10000", "(id)"))).await;
    assert_eq!(client.run(summary).await, "10000|150005000|new|∅");
    assert_eq!(other.run(summary).await, "20000|200010000|x|20000");
    client.run("COMMIT; TRUNCATE d.t").await;

    // The second waits for the first, or the table would have the rows of both.
    client.run(&format!("BEGIN; {}", load("VALUES (1)", "(id)"))).await;
    let second = other.start(&load("VALUES (2)", "(id)"));
    client.until("SELECT count(*) FROM syscat.remote_queries WHERE remote_state = 'active'", "1").await;
    client.run("COMMIT").await;
    second.await.unwrap().unwrap();
    assert_eq!(client.run("SELECT id FROM d.t").await, "2");

    client.fails("CREATE TABLE d.main.made AS SELECT 1 / (3 - g) FROM generate_series(1, 3) g").await.is("22012", &[]);
    client.fails("CREATE TABLE d.main.made AS SELECT 1.5::numeric AS n").await.is("0A000", &["column \"n\"", "Cast"]);
    client
        .run("CREATE TABLE d.main.made AS SELECT id, 1.5::numeric(4,2) AS \"a \"\"b\", '\\x00'::bytea FROM d.t")
        .await;
    assert_eq!(client.run("SELECT * FROM d.main.made").await, "2|1.50|\\x00");
    client.fails("INSERT INTO d.v VALUES (1)").await.is("42809", &["view"]);
    for sql in [
        "UPDATE d.t SET n = 1",
        "DELETE FROM d.t",
        "INSERT INTO d.t VALUES (2) ON CONFLICT DO NOTHING",
        "INSERT INTO d.t VALUES (3) RETURNING id",
        "BEGIN; SAVEPOINT a; INSERT INTO d.t VALUES (3)",
    ] {
        client.fails(sql).await.is("0A000", &[]);
    }
    assert_eq!(client.run("ROLLBACK; SELECT id FROM d.t").await, "2");
}

#[tokio::test]
async fn duckdbs_file_is_opened_once_and_is_all_that_it_reaches() {
    let (gateway, client) = duckdb("CREATE TABLE t AS SELECT 1 AS id, 'x' AS word").await;
    let twin = "CREATE WRAPPER plain LIBRARY 'libduckdb.so';
        CREATE SERVER twin WRAPPER plain OPTIONS (URI 'file:d.duckdb', DRIVER_OPTIONS 'threads=2')";
    client.run(twin).await;
    client.fails("TABLE twin.main.t").await.is("0A000", &["PATH"]);
    client.fails("CREATE SERVER m WRAPPER duck OPTIONS (PATH ':memory:')").await.is("HV024", &["Name a file"]);
    client.run("ALTER SERVER twin OPTIONS (SET URI './d.duckdb')").await;
    let (reader, count) = (gateway.connect().await, "SELECT count(*) FROM d.t");
    assert_eq!(reader.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {count}")).await, "1");
    client.run("ALTER SERVER d OPTIONS (ADD MAX_CONNECTIONS '3')").await;
    client.run("INSERT INTO twin.main.t VALUES (2)").await;
    assert_eq!((client.run(count).await, reader.run(count).await), ("2".into(), "1".into()));
    reader.run("COMMIT").await;

    std::fs::write(gateway.path("rows.csv"), "n\n5\n").unwrap();
    client.fails("SET PASSTHRU d; SELECT * FROM 'rows.csv'").await.is("42501", &[]);
    assert_eq!(client.outcome("UPDATE t SET word = 'y'").await, "count 2");
    client.run("ALTER TABLE t ALTER id TYPE decimal(4,1)").await;
    client.run("ALTER TABLE t DROP word; SET PASSTHRU RESET").await;
    client.fails("SELECT count(*) FROM d.t WHERE id > 1").await.is("42804", &["column \"id\"", "REFRESH"]);
    client.fails("INSERT INTO d.t (id) VALUES (1)").await.is("42804", &["column \"id\"", "REFRESH"]);
    client.fails("SELECT word FROM d.t").await.is("42703", &["REFRESH"]);
    client.fails("IMPORT FOREIGN SCHEMA nowhere FROM SERVER d INTO d").await.is("3F000", &[]);

    client.run("DROP SERVER twin; ALTER SERVER d OPTIONS (SET DRIVER_OPTIONS 'enable_external_access=true')").await;
    assert_eq!(client.run("SET PASSTHRU d; SELECT * FROM 'rows.csv'").await, "5");
}

#[tokio::test]
async fn sqlites_driver_reads_by_declared_types_and_loads() {
    let (gateway, client) = with_drivers().await;
    let file = rusqlite::Connection::open(gateway.path("s.db")).unwrap();
    let script = "CREATE TABLE t (id integer PRIMARY KEY, word text DEFAULT 'new', price numeric(6,2),
            born date, f real, raw blob);
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 3000)
            INSERT INTO t (id, word) SELECT i, NULL FROM n;
        INSERT INTO t VALUES (3001, 'öak', 1.1, '2024-02-29', 0.30000000000000004, x'00');
        CREATE TABLE odd (n integer); INSERT INTO odd VALUES (1), (2.5);
        CREATE TABLE kid (id integer REFERENCES t)";
    file.execute_batch(script).unwrap();
    let definition = "CREATE WRAPPER lite LIBRARY 'libadbc_driver_sqlite.so';
        CREATE SERVER s WRAPPER lite OPTIONS (URI 's.db'); IMPORT FOREIGN SCHEMA main FROM SERVER s INTO public";
    client.run(definition).await;
    let (last, row) =
        ("SELECT * FROM t ORDER BY id DESC LIMIT 1", "3001|öak|1.10|2024-02-29|0.30000000000000004|\\x00");
    assert_eq!(client.run(last).await, row);
    client.fails("SELECT * FROM odd").await.is("22P02", &["column \"n\"", "2.5"]);

    client.fails("LOAD FROM (VALUES (1), (1)) OF CURSOR REPLACE INTO t (id)").await.is("23505", &[]);
    assert!(client.run(&format!("LOAD FROM ({last}) OF CURSOR REPLACE INTO t")).await.starts_with("1|1|3001|"));
    client
        .run("BEGIN; INSERT INTO t (id) VALUES (1); SAVEPOINT a; INSERT INTO t (id) VALUES (2); ROLLBACK TO a; COMMIT")
        .await;
    assert_eq!(client.run("SELECT * FROM t").await, format!("1|new|∅|∅|∅|∅\n{row}"));
    client.run("CREATE TABLE s.main.copy AS SELECT * FROM t; INSERT INTO kid VALUES (1)").await;
    assert_eq!(client.run("SELECT * FROM s.main.copy WHERE word <> 'new'").await, row);
    client.fails("TRUNCATE t").await.is("0A000", &["\"kid\" references"]);
    gateway.require_exact_sqlite().await;
    client.fails("SET PASSTHRU s").await.is("0A000", &["WRAPPER sqlite"]);
}

#[tokio::test]
async fn postgresqls_driver_keeps_types_and_snapshots() {
    let source = Source::new(
        r#"CREATE TYPE mood AS ENUM ('sad');
        CREATE TABLE t (id int PRIMARY KEY, n numeric, p numeric(50,2), c char(3), u uuid, j jsonb, a int[],
            m mood, i interval);
        INSERT INTO t VALUES (1, 1.500, 'NaN', 'a', gen_random_uuid(), '{"a": 1}', '{1,NULL}', 'sad', '1 day 1 s');
        CREATE TABLE kid (id int REFERENCES t ON DELETE CASCADE);
        CREATE TYPE pair AS (a int, b int[]);
        CREATE TABLE odd AS SELECT 1.5::money AS m, '{{1,2},{3,4}}'::int[] AS a, '[0:0]={1.50}'::numeric[] AS n,
            ARRAY[gen_random_uuid()] AS u, '1.2.3.4'::inet AS ip, B'101' AS b, '(,)'::pair AS p, 4000000000::oid AS o,
            '12:00+01'::timetz AS tz, '1 mon -1 s'::interval AS i, 'infinity'::date AS d,
            xml '<a>é</a>' AS x, ARRAY[xml '<a/>'] AS xs;
        INSERT INTO odd DEFAULT VALUES; CREATE TABLE odd_copy (LIKE odd);
        CREATE TABLE early (id int); CREATE TABLE late (id int)"#,
    )
    .await;
    let ((_gateway, client), locker) = (with_drivers().await, source.connect().await);
    client.run(&source.through_adbc("p", "")).await;
    let rows = source.admin.run("SELECT * FROM t").await;
    client.run("LOAD FROM (SELECT * FROM p.t) OF CURSOR REPLACE INTO p.t; INSERT INTO p.kid VALUES (1)").await;
    assert_eq!(client.run("SELECT * FROM p.t WHERE c = 'a' AND m = 'sad' GROUP BY id").await, rows);
    assert_eq!(source.admin.run("SELECT * FROM t").await, rows);
    client.fails("LOAD FROM (SELECT * FROM p.t) OF CURSOR REPLACE INTO p.t").await.is("2BP01", &["public.kid"]);

    let odd = source.admin.run("TABLE odd").await;
    assert_eq!(client.run("TABLE p.odd").await, odd);
    assert_eq!(client.run("SELECT a[2][1], n[0] + 1 FROM p.odd WHERE o IS NOT NULL").await, "3|2.50");
    let columns = "m, a, n, u, ip, b, p, o, tz, x, xs";
    client.run(&format!("INSERT INTO p.odd_copy ({columns}) SELECT {columns} FROM p.odd")).await;
    let [copied, kept] = ["odd_copy", "odd"].map(|table| format!("SELECT {columns} FROM {table}"));
    assert_eq!(source.admin.run(&copied).await, source.admin.run(&kept).await);
    assert_eq!(client.run("SET PASSTHRU p; TABLE odd").await, odd);
    assert_eq!(client.run("SHOW DateStyle; SET PASSTHRU RESET").await, "ISO, MDY");
    source.admin.run("ALTER TABLE odd ALTER a TYPE bigint[]").await;
    client.fails("SELECT a FROM p.odd").await.is("42804", &["column \"a\"", "REFRESH"]);

    locker.run("BEGIN; LOCK TABLE late; INSERT INTO early VALUES (1); INSERT INTO late VALUES (1)").await;
    let reading = client.start("SELECT id FROM p.early UNION ALL SELECT id FROM p.late");
    source.until_waiting("relation").await;
    locker.run("COMMIT").await;
    assert_ne!(reading.await.unwrap().unwrap(), "1", "the scans saw different snapshots");

    source
        .admin
        .run(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{}'", source.name))
        .await;
    until("disconnected", async || source.connections("true").await == 0).await;
    assert_eq!(client.run("SELECT id FROM p.late").await, "1");
}

#[tokio::test]
async fn a_password_comes_from_the_mapping_and_is_never_shown() {
    const ODD: &str = "p@ss/w:rd {user}&%41";
    let ((gateway, client), source) = (with_drivers().await, Source::new("CREATE TABLE t AS SELECT 1 AS id").await);
    client.run(&source.through_adbc("p", "")).await;
    let address = format!("127.0.0.1:{}/{}", source.port, source.name);
    for options in [
        format!("URI 'postgresql://app:hunter2@{address}'"),
        format!("URI 'postgresql://{address}?sslmode=disable&password=hunter2'"),
        format!("URI 'host=127.0.0.1 port={} password = hunter2'", source.port),
        "DRIVER_OPTIONS 'a=b; adbc.some.auth_token=hunter2'".to_owned(),
    ] {
        let failure = client.fails(&format!("CREATE SERVER q WRAPPER pg OPTIONS ({options})")).await;
        failure.is("HV024", &["REMOTE_PASSWORD", "{password}"]);
        assert!(!failure.text.contains("hunter2"));
    }
    for options in ["PUSHDOWN 'N'", "URI 'a', PATH 'b'", "DRIVER_OPTIONS 'a'", "DRIVER_OPTIONS 'uri=a'"] {
        client.fails(&format!("CREATE SERVER q WRAPPER pg OPTIONS ({options})")).await.is("HV024", &[]);
    }

    let mapping =
        async |options: &str| client.run(&format!("ALTER USER MAPPING FOR PUBLIC SERVER p OPTIONS ({options})")).await;
    mapping(&format!("SET REMOTE_PASSWORD '{ODD}'")).await;
    client.fails("SELECT * FROM p.t").await.is("08001", &["server \"p\"", "password authentication failed"]);
    source.admin.run(&format!("ALTER USER {} PASSWORD '{ODD}'", source.name)).await;
    assert_eq!(client.run("SELECT * FROM p.t").await, "1");

    // The driver quotes what it cannot make sense of.
    client.run(&format!("ALTER SERVER p OPTIONS (SET URI 'postgresql://{address}?sslmode={{password}}')")).await;
    let quoted = client.fails("SELECT * FROM p.t").await.text;
    assert_contains(&quoted, &["sslmode", "********"]);
    let shown = [
        quoted,
        gateway.log(),
        client.run("SELECT * FROM syscat.serveroptions; SELECT * FROM syscat.useroptions").await,
    ];
    assert!([ODD, "p%40ss", PASSWORD, "hunter2"].iter().all(|secret| !shown.concat().contains(secret)), "{shown:?}");

    mapping("ADD PASSWORD_REQUIRED 'true'").await;
    client.fails("SELECT * FROM p.t").await.is("0A000", &["PASSWORD_REQUIRED"]);
    client.run("DROP USER MAPPING FOR PUBLIC SERVER p").await;
    client.fails("SELECT * FROM p.t").await.is("42704", &["CREATE USER MAPPING"]);
}

#[tokio::test]
async fn an_unknown_driver_is_trusted_with_no_more_than_it_offers() {
    let directory = tempfile::tempdir().unwrap();
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-Wl,--no-as-needed", "tests/cases/plain_driver.c", "-o"]);
    output(compile.arg(directory.path().join("libplain.so")).arg(adbc_drivers() + "/libduckdb.so")).await;
    let (_gateway, client) = Gateway::with(&[("WRAPPER_DIR", directory.path().to_str().unwrap())]).await;
    for (name, options) in [("a", ""), ("b", "OPTIONS (ENTRYPOINT 'AdbcAutocommitInit')")] {
        let script = format!(
            "CREATE WRAPPER {name} LIBRARY 'libplain.so' {options};
             CREATE SERVER {name} WRAPPER {name} OPTIONS (PATH '{name}.duckdb');
             SET PASSTHRU {name}; CREATE TABLE t AS SELECT 1 AS id, DATE '2024-02-29' AS born;
             CREATE VIEW flood AS FROM range(1000000000000000); SET PASSTHRU RESET"
        );
        client.run(&script).await;
        let query = format!("SELECT * FROM {name}.main.t WHERE born > '2024-01-01'");
        assert_eq!(client.run(&query).await, "1|2024-02-29");
        assert!(!client.remote_sql(&query).await[0].contains("WHERE"));
        assert_eq!(client.run(&format!("SELECT * FROM {name}.main.flood LIMIT 1")).await, "0");
        client.until("SELECT count(*) FROM syscat.remote_queries", "0").await;
    }
    client.run("LOAD FROM (SELECT id + 1, born FROM b.main.t) OF CURSOR REPLACE INTO a.main.t").await;
    client.fails("CREATE TABLE a.main.made AS SELECT 1").await.is("0A000", &["undo"]);
    client.fails("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE a.main.t").await.is("0A000", &["REPEATABLE READ"]);
    client.fails("ROLLBACK; INSERT INTO b.main.t TABLE a.main.t").await.is("0A000", &["no transactions"]);
    assert_eq!(client.run("SELECT id FROM a.main.t; SELECT id FROM b.main.t").await, "2\n1");
}
