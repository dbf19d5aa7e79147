//! INSERT, UPDATE, DELETE and TRUNCATE do what they would in PostgreSQL, and reach nothing but nicknames.

use crate::rig::{Client, Gateway, Proxy, Raw, Source, assert_contains, project_file};

const CONTENTS: &str = "TABLE items; TABLE moves; TABLE offers";

/// What a statement answers and leaves behind.
async fn effect(client: &Client, sql: &str) -> String {
    client.run("BEGIN").await;
    let effect = format!("{}\n{}", client.outcome(sql).await, client.outcome(CONTENTS).await);
    client.run("ROLLBACK").await;
    effect
}

#[tokio::test]
async fn every_statement_does_as_in_postgres() {
    let cases = project_file("tests/cases/writes.sql");
    let (tables, statements) = cases.split_once("\n\n").unwrap();
    let (source, (gateway, client)) = (Source::new(tables).await, Gateway::new().await);
    gateway.attach("relayed", &source, ", MAX_CONNECTIONS '1'").await;
    gateway.attach("plain", &source, ", PUSHDOWN 'N', MAX_CONNECTIONS '1'").await;
    gateway.attach_sqlite("lite", tables, ", MAX_CONNECTIONS '1'").await;
    client.run("CREATE SCHEMA far; CREATE NICKNAME far.offers FOR lite.main.offers").await;
    client.run("CREATE SCHEMA near; CREATE NICKNAME near.offers FOR relayed.public.offers").await;
    let mut differences = Vec::new();
    for sql in statements.lines() {
        let wanted = effect(&source.admin, sql).await;
        for path in ["relayed", "plain", "lite", "far, relayed", "near, lite"] {
            client.run(&format!("SET search_path = {path}")).await;
            let got = effect(&client, sql).await;
            let excused = path != "relayed" && sql.ends_with("-- relayed") && got.starts_with("error 0A000");
            differences
                .extend((got != wanted && !excused).then(|| format!("{path}: {sql}\n{got}\n-- wanted\n{wanted}")));
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n\n"));
}

#[tokio::test]
async fn parameters_take_their_columns_types() {
    let tables = "CREATE TABLE t (id integer PRIMARY KEY, name varchar(4), weight double precision)";
    let (source, (gateway, client)) = (Source::new(tables).await, Gateway::new().await);
    gateway.attach("pg", &source, "").await;
    gateway.attach_sqlite("lite", tables, "").await;
    for table in ["pg.t", "lite.t"] {
        let insert = format!("INSERT INTO {table} VALUES ($1, $2, $3) RETURNING weight * $4, name");
        let row = client.query_one(&insert, &[&1, &"it's", &0.5, &4.0]).await.unwrap();
        assert_eq!((row.get(0), row.get(1)), (2.0, "it's"));
        let update = format!("UPDATE {table} SET weight = $1 WHERE id = $2");
        assert_eq!(client.execute(&update, &[&None::<f64>, &1]).await.unwrap(), 1);
        assert_eq!(client.run(&format!("TABLE {table}")).await, "1|it's|∅");

        // A statement is done however few of its rows are fetched.
        let mut raw = Raw::log_in(&gateway).await;
        raw.parse("", &format!("INSERT INTO {table} SELECT generate_series(2, 20000) RETURNING id")).bind("", "", &[]);
        assert_eq!(raw.execute("", 1).sync().await, "1 2 D(2) s Z(I)");
        assert_eq!(client.run(&format!("SELECT count(*) FROM {table}")).await, "20000");
        assert_contains(&client.run(&format!("EXPLAIN DELETE FROM {table} WHERE id = 7")).await, &["Remote SQL", "7"]);
    }
}

#[tokio::test]
async fn a_batch_is_one_round_trip_and_stops_at_its_first_error() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t (id int PRIMARY KEY)").await, Gateway::new().await);
    let proxy = Proxy::to(source.port).await;
    gateway.attach("pg", &source.via(proxy.port), "").await;
    let (mut raw, before) = (Raw::log_in(&gateway).await, proxy.round_trips());
    raw.parse("insert", "INSERT INTO pg.t VALUES ($1)");
    for id in 1..=500 {
        raw.bind("", "insert", &[&id.to_string()]).describe(b'P', "").execute("", 1);
        raw.parse("", &format!("UPDATE pg.t SET id = -id WHERE id = {id} RETURNING id"))
            .bind("", "", &[])
            .execute("", 0);
    }
    let replies = raw.sync().await;
    assert!(
        replies.starts_with("1 2 n C(INSERT 0 1) 1 2 D(-1) C(UPDATE 1) 2 n")
            && replies.ends_with("D(-500) C(UPDATE 1) Z(I)")
    );
    assert!(proxy.round_trips() - before < 40, "{} round trips", proxy.round_trips() - before);

    for (bad, state) in [("-1", "23505"), ("x", "22P02")] {
        for id in ["1", bad, "3"] {
            raw.bind("", "insert", &[id]).execute("", 0);
        }
        raw.parse("late", "SELECT 1");
        assert_eq!(raw.sync().await, format!("2 C(INSERT 0 1) 2 E({state}) Z(I)"));
    }
    raw.bind("", "insert", &["1"]).execute("", 0).parse("", "DELETE FROM nowhere").bind("", "", &[]).execute("", 0);
    assert_eq!(raw.sync().await, "2 C(INSERT 0 1) 1 2 E(42P01) Z(I)");
    raw.bind("", "insert", &["1"]).execute("", 0).parse("late", "SELECT max(id) FROM pg.t").bind("", "late", &[]);
    assert_eq!(raw.execute("", 0).sync().await, "2 C(INSERT 0 1) 1 2 D(1) C(SELECT 1) Z(I)");
    assert_eq!(client.run("SELECT count(*) FROM pg.t").await, "501");
}

#[tokio::test]
async fn a_write_reaches_only_its_nicknames_columns_while_triggers_keep_their_path() {
    let script = "CREATE TABLE t (id int CONSTRAINT positive CHECK (id > 0)); CREATE TABLE audit (id int);
        CREATE FUNCTION lower(int) RETURNS text LANGUAGE sql AS 'SELECT ''leak''';
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO audit VALUES (new.id); RAISE NOTICE ''noted''; RETURN new; END';
        CREATE TRIGGER now AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
        CREATE CONSTRAINT TRIGGER later AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("pg", &source, "").await;
    source.admin.run("ALTER TABLE t ADD secret text DEFAULT 'hidden'").await;
    client.run("CREATE VIEW v AS TABLE pg.t; BEGIN; INSERT INTO pg.t VALUES (1); TABLE pg.t; COMMIT").await;
    let replies = Raw::log_in(&gateway).await.query("INSERT INTO pg.t VALUES (2)").replies().await;
    assert_eq!(
        (replies.as_str(), source.admin.run("SELECT count(*) FROM audit").await.as_str()),
        ("N(00000) C(INSERT 0 1) Z(I)", "4")
    );
    assert_eq!(client.run("UPDATE pg.t SET id = id WHERE id = 1 RETURNING *, t.*").await, "1|1");
    for (sql, state) in [
        ("INSERT INTO pg.t VALUES (3, 'mine')", "42601"),
        ("INSERT INTO pg.t SELECT *, 'mine' FROM pg.t", "42703"),
        ("UPDATE pg.t SET secret = 'mine'", "42703"),
        ("DELETE FROM pg.t WHERE secret LIKE 'h%'", "42703"),
        ("DELETE FROM pg.t x WHERE EXISTS (SELECT 1 WHERE x.secret = '')", "42703"),
        ("DELETE FROM pg.t RETURNING secret", "42703"),
        ("DELETE FROM pg.t RETURNING t", "42703"),
        ("DELETE FROM pg.t RETURNING to_json(t.*)", "42703"),
        ("DELETE FROM pg.t RETURNING t.to_json", "42703"),
        ("DELETE FROM pg.t RETURNING (t).secret", "42703"),
        ("DELETE FROM pg.t USING pg.audit RETURNING *", "42703"),
        ("DELETE FROM pg.t RETURNING ctid", "42703"),
        ("DELETE FROM pg.t RETURNING lower(id)", "42883"),
        ("DELETE FROM pg.t RETURNING pg_stat_get_numscans(id)", "0A000"),
        ("WITH pg_class AS (SELECT 1) DELETE FROM pg_class USING pg.t", "42809"),
        ("DELETE FROM v", "42809"),
        ("DELETE FROM syscat.loads", "42809"),
        ("TRUNCATE v", "42809"),
        ("TRUNCATE pg.t CASCADE", "0A000"),
        ("DECLARE c CURSOR FOR WITH d AS (DELETE FROM pg.t RETURNING 1) TABLE d", "0A000"),
        ("EXPLAIN ANALYZE DELETE FROM pg.t", "0A000"),
    ] {
        assert_eq!(client.fails(sql).await.state, state, "{sql}");
    }
    let error = client.simple_query("INSERT INTO pg.t VALUES (0)").await.unwrap_err();
    assert_eq!(error.as_db_error().unwrap().constraint(), Some("positive"));
}

#[tokio::test]
async fn rows_from_another_server_meet_the_targets_rules() {
    let script = "CREATE TYPE mood AS ENUM ('calm', 'wild');
        CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED, m mood);
        CREATE VIEW small AS SELECT n FROM t WHERE n < 5 WITH CHECK OPTION;
        CREATE TABLE guarded (n int); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY even ON guarded USING (n % 2 = 0);
        CREATE TABLE parts (n int, label text) PARTITION BY LIST (n);
        CREATE TABLE one PARTITION OF parts FOR VALUES IN (1); CREATE TABLE rest PARTITION OF parts DEFAULT;
        INSERT INTO parts VALUES (1, 'a'), (2, 'b')";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("pg", &source, "").await;
    gateway.attach_sqlite("lite", "CREATE TABLE n (n integer); INSERT INTO n VALUES (2)", "").await;
    assert_eq!(client.run("INSERT INTO pg.t (n, m) SELECT n, 'wild' FROM lite.n RETURNING *").await, "1|2|4|wild");
    client.fails("INSERT INTO pg.t (id) SELECT n FROM lite.n").await.is("428C9", &["id"]);
    client.run("LOAD FROM (SELECT 7, n, 'calm' FROM lite.n) OF CURSOR INSERT INTO pg.t").await;
    assert_eq!(client.outcome("INSERT INTO pg.small SELECT n FROM lite.n").await, "count 1");
    client.fails("INSERT INTO pg.small SELECT n + 5 FROM lite.n").await.is("44000", &[]);
    client.fails("DELETE FROM pg.small USING lite.n").await.is("42809", &["view"]);
    assert_eq!(client.run("SELECT id, twice, m FROM pg.t ORDER BY id").await, "1|4|wild\n2|4|∅\n7|4|calm");

    client.run("LOAD FROM (TABLE lite.n) OF CURSOR INSERT INTO pg.guarded").await;
    client.fails("INSERT INTO pg.guarded SELECT n + 1 FROM lite.n").await.is("42501", &["row-level security"]);
    client.fails("LOAD FROM (TABLE lite.n) OF CURSOR REPLACE INTO pg.guarded").await.is("0A000", &["row security"]);

    // Both rows are the first of their partition.
    client.run("UPDATE pg.parts p SET label = 'c' FROM lite.n WHERE p.n = n.n").await;
    assert_eq!(client.run("SELECT label FROM pg.parts ORDER BY n").await, "a\nc");
    let rival = source.connect().await;
    rival.run("BEGIN; UPDATE parts SET label = 'rival'").await;
    let running = client.start("UPDATE pg.parts p SET label = label || 'd' FROM lite.n WHERE p.n = n.n");
    source.until_waiting("transactionid").await;
    rival.run("COMMIT").await;
    running.await.unwrap().unwrap_err().is("40001", &["again"]);
}

#[tokio::test]
async fn sqlite_rows_are_found_whatever_their_key() {
    let tables = "CREATE TABLE keyed (a text, b date, n integer, PRIMARY KEY (a, b)) WITHOUT ROWID;
        INSERT INTO keyed VALUES ('x', '2024-01-01', 1), ('y', '2024-01-01', 2), ('z', '2024-1-1', 3);
        CREATE TABLE odd (_rowid_ text, n integer); INSERT INTO odd VALUES ('same', 1), ('same', 2);
        CREATE TABLE parent (id integer PRIMARY KEY AUTOINCREMENT); CREATE TABLE child (id integer REFERENCES parent)";
    let (gateway, client) = Gateway::new().await;
    gateway.attach_sqlite("lite", tables, "").await;
    client.run("SET search_path = lite").await;
    assert_eq!(client.run("UPDATE keyed SET a = 'w', n = 9 WHERE n = 1 RETURNING *").await, "w|2024-01-01|9");
    client.fails("DELETE FROM keyed").await.is("0A000", &["unusual form"]);
    assert_eq!(client.run("DELETE FROM odd WHERE n = 1; TABLE odd").await, "same|2");
    client.run("INSERT INTO parent DEFAULT VALUES; INSERT INTO child VALUES (1)").await;
    client.fails("DELETE FROM parent").await.is("23503", &[]);
    client.fails("TRUNCATE parent").await.is("0A000", &["child"]);
    assert_eq!(
        client.run("TRUNCATE parent, child RESTART IDENTITY; INSERT INTO parent DEFAULT VALUES RETURNING id").await,
        "1"
    );
}

#[tokio::test]
async fn a_schema_tells_the_target_from_its_namesakes() {
    let tables = "CREATE SCHEMA dst; CREATE TABLE dst.t (id int, v int); INSERT INTO dst.t VALUES (1), (2), (3);
                  CREATE SCHEMA stg; CREATE TABLE stg.t (id int, v int); INSERT INTO stg.t VALUES (1, 7), (5, 8)";
    let (source, (gateway, client)) = (Source::new(tables).await, Gateway::new().await);
    gateway.add_server("s", &source, "").await;
    for schema in ["dst", "stg"] {
        client
            .run(&format!("CREATE SCHEMA {schema}; IMPORT FOREIGN SCHEMA {schema} FROM SERVER s INTO {schema}"))
            .await;
    }
    for sql in [
        "DELETE FROM dst.t WHERE EXISTS (SELECT 1 FROM stg.t WHERE stg.t.id = dst.t.id)",
        "DELETE FROM dst.t WHERE NOT EXISTS (SELECT 1 FROM stg.t t WHERE t.id = dst.t.id)",
        "WITH t AS (TABLE stg.t) DELETE FROM dst.t WHERE EXISTS (SELECT 1 FROM t WHERE t.id = dst.t.id)",
        "DELETE FROM dst.t WHERE EXISTS (SELECT 1 FROM generate_series(1, 1) t (id) WHERE t.id = dst.t.id)",
        "DELETE FROM dst.t USING stg.t WHERE stg.t.id = dst.t.id RETURNING dst.t.*",
        "DELETE FROM dst.t USING stg.t WHERE stg.t.id = dst.t.id RETURNING stg.t.v",
        "UPDATE dst.t SET v = stg.t.v FROM stg.t WHERE stg.t.id = dst.t.id RETURNING dst.t.v",
        "UPDATE dst.t SET v = (SELECT stg.t.v FROM stg.t WHERE stg.t.id = dst.t.id)",
        "UPDATE dst.t SET v = dst.t.id RETURNING dst.t.*",
        "INSERT INTO dst.t SELECT stg.t.* FROM stg.t RETURNING dst.t.id",
        "SELECT id FROM dst.t WHERE EXISTS (SELECT 1 FROM (TABLE stg.t) t WHERE t.id = dst.t.id)",
    ] {
        let sql = format!("BEGIN; {sql}; TABLE dst.t; ROLLBACK");
        let (got, wanted) = (client.outcome(&sql).await, source.admin.outcome(&sql).await);
        assert_eq!(got, if sql.contains("RETURNING stg") { "error 0A000" } else { &wanted }, "{sql}");
        client.run("ROLLBACK").await;
    }
    assert_contains(&client.run("EXPLAIN UPDATE dst.t SET v = dst.t.id").await, &["Relay"]);
    assert_eq!(
        client.outcome("DELETE FROM s.dst.t WHERE EXISTS (SELECT 1 FROM s.stg.t WHERE stg.t.id = dst.t.id)").await,
        "count 1"
    );
}

#[tokio::test]
async fn a_sqlite_table_that_refers_to_itself_sees_one_statement() {
    let (gateway, client) = Gateway::new().await;
    let tree = "CREATE TABLE tree (id integer PRIMARY KEY, up integer REFERENCES tree ON DELETE CASCADE)";
    gateway.attach_sqlite("lite", tree, "").await;
    assert_eq!(
        client.run("INSERT INTO lite.tree VALUES (3, 2), (2, 1), (1, NULL) RETURNING lite.tree.id").await,
        "3\n2\n1"
    );
    client.fails("INSERT INTO lite.tree VALUES (4, 9)").await.is("23503", &[]);
    client.fails("DELETE FROM lite.tree RETURNING id").await.is("0A000", &["foreign key"]);
    assert_eq!(client.outcome("DELETE FROM lite.tree WHERE id < 3").await, "count 2");
}
