//! Each kind of change and of value, at each kind of target.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{FILLED, Kind, Pair, TABLE, for_each_target, sorted};
use crate::rig::assert_contains;

for_each_target!(
    large_values_outlast_updates_and_changes_of_key,
    unique_values_and_keys_are_swapped,
    twins_without_a_key_are_told_apart,
    foreign_keys_hold,
    a_created_target_has_every_value,
    random_transactions_end_equal
);

async fn large_values_outlast_updates_and_changes_of_key(kind: Kind) {
    let pair =
        Pair::of(kind, FILLED, &TABLE.replace("text", if kind == Kind::Mysql { "longtext" } else { "text" })).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    let large = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 9000) i)";
    for change in [
        &format!(
            "UPDATE t SET doc = {large} WHERE id < 3; UPDATE t SET doc = repeat('z', 90000) WHERE id = 3;
                UPDATE t SET n = 1 WHERE id = 1"
        ),
        "UPDATE t SET n = 2 WHERE id < 5",
        "UPDATE t SET id = -id WHERE id < 3; UPDATE t SET id = 1 WHERE id = -2;
         INSERT INTO t VALUES (2, 0, E'a\\\\b''c')",
        "ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 3, id = id - 1000 WHERE id < 5",
        "INSERT INTO t VALUES (500); TRUNCATE t; INSERT INTO t VALUES (5, 5)",
    ] {
        pair.after(change, &["t"]).await;
    }
    assert_eq!(pair.refreshes().await, 1);
}

async fn unique_values_and_keys_are_swapped(kind: Kind) {
    let table = "CREATE TABLE t (id int PRIMARY KEY, seat int, CONSTRAINT once UNIQUE (seat)";
    let source = format!("{table} DEFERRABLE); INSERT INTO t SELECT i, i FROM generate_series(1, 9) i");
    let pair = Pair::of(kind, &source, &format!("{table})")).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    pair.admin.run("STOP QUEUE q").await;
    for change in [
        "UPDATE t SET seat = 0 WHERE id = 1; UPDATE t SET seat = 1 WHERE id = 2; UPDATE t SET seat = 2 WHERE id = 1",
        "UPDATE t SET id = 0 WHERE id = 3; UPDATE t SET id = 3 WHERE id = 4; UPDATE t SET id = 4 WHERE id = 0",
        "DELETE FROM t WHERE id = 9; INSERT INTO t VALUES (10, 9)",
        "UPDATE t SET seat = 10 - seat",
    ] {
        pair.source.run(change).await;
    }
    pair.admin.run("START QUEUE q").await;
    pair.agrees("t").await;
}

async fn twins_without_a_key_are_told_apart(kind: Kind) {
    let table = "CREATE TABLE t (name varchar(9), n int)";
    let rows = "INSERT INTO t VALUES ('a', 1), ('A', 1), ('a ', 1), ('a', 1), ('a', 1), (NULL, NULL), (NULL, NULL),
        ('', NULL)";
    let pair = Pair::of(kind, &format!("{table}; ALTER TABLE t REPLICA IDENTITY FULL; {rows}"), table).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    for change in [
        "DELETE FROM t WHERE name = 'a '",
        "UPDATE t SET n = 2 WHERE name = 'A'",
        "DELETE FROM t WHERE ctid IN (SELECT ctid FROM t WHERE name = 'a' LIMIT 2)",
        "UPDATE t SET n = 7 WHERE ctid = (SELECT min(ctid) FROM t WHERE name IS NULL); INSERT INTO t SELECT * FROM t",
    ] {
        pair.after(change, &["t"]).await;
    }
}

async fn foreign_keys_hold(kind: Kind) {
    let tables = "
        CREATE TABLE team (id int PRIMARY KEY);
        CREATE TABLE member (id int PRIMARY KEY, team int, boss int,
            FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE desk (team int, n int, PRIMARY KEY (team, n),
            FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE badge (id int PRIMARY KEY, member int, copy int,
            FOREIGN KEY (member) REFERENCES member (id), FOREIGN KEY (copy) REFERENCES badge (id))";
    let rows = "INSERT INTO team VALUES (3), (2), (1); INSERT INTO member VALUES (1, 1), (2, 2), (3, 3);
                INSERT INTO desk VALUES (1, 1), (2, 1), (3, 1); INSERT INTO badge VALUES (1, 1, 2), (2, 1, NULL)";
    let (pair, all) = (Pair::of(kind, &format!("{tables}; {rows}"), tables).await, ["badge", "desk", "member", "team"]);
    for table in all {
        pair.subscribe(table, "").await;
    }
    for change in [
        "",
        "INSERT INTO team VALUES (9); INSERT INTO member VALUES (9, 9); INSERT INTO badge VALUES (9, 9, 1)",
        "UPDATE team SET id = id + 1",
        "UPDATE member SET team = 2 WHERE id = 2; DELETE FROM team WHERE id IN (3, 4); INSERT INTO team VALUES (3)",
        "INSERT INTO member VALUES (8, 3); UPDATE badge SET member = 8 WHERE id = 9; DELETE FROM member WHERE id = 9",
        "UPDATE desk SET n = 5",
    ] {
        pair.after(change, &all).await;
    }
    pair.admin.run("REFRESH SUBSCRIPTION member").await;
    pair.after("", &all).await;
    assert_contains(&pair.events("refresh").await.join("\n"), &["a foreign key ties it to subscription member"]);
    pair.after("TRUNCATE team CASCADE; INSERT INTO team VALUES (1)", &all).await;
}

async fn a_created_target_has_every_value(kind: Kind) {
    let table = r#"CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN short AS varchar(3);
        CREATE TABLE t ("Name" text, id uuid, b bool, f float4, d float8, n numeric, m numeric(30,4), c char(3), s short, y bytea,
            day date, tm time, ts timestamp(3), tz timestamptz, span interval, j json, jb jsonb, a int[], e mood,
                x xml, bits bit(3),
            PRIMARY KEY ("Name", id));
        CREATE TABLE loose (LIKE t); ALTER TABLE loose REPLICA IDENTITY FULL"#;
    let row = r#"E'tab\t, line\n, \\N, é 日本', gen_random_uuid(), true, 0.1, 1e-300, 1.50, 12345678901234567890.5,
        'a', 'abc', '\x00ff',
        '2024-02-29', '23:59:59.5', '1999-01-01 10:00:00.123', '2020-06-01 00:00+05', '1 mon -2 days',
            '{"b": 1,  "a": [2]}', '{"k": null}',
        '{1,NULL}', 'ok', '<a/>', '101'"#;
    let insert = format!(
        "INSERT INTO t VALUES ({row}), ('', gen_random_uuid(){}); INSERT INTO loose SELECT * FROM t",
        ", NULL".repeat(19)
    );
    let pair = Pair::of(kind, &format!("{table}; {insert}"), "CREATE TABLE other (id int)").await;
    pair.source
        .admin
        .run(&format!(
            "ALTER ROLE {} SET DateStyle = German; ALTER ROLE {0} SET extra_float_digits = -3",
            pair.source.name
        ))
        .await;
    let schema = match &pair.target {
        super::Target::Postgres(_) => "public",
        super::Target::Mysql(database) => &database.name,
        super::Target::Sqlite(_) => "main",
    };
    for table in ["t", "loose"] {
        pair.admin
            .run(&format!(
                "CREATE SUBSCRIPTION {table} ON QUEUE q INTO dst.{schema}.{table} AS SELECT * FROM src.{table}"
            ))
            .await;
    }
    for change in ["", &insert, "UPDATE t SET b = false; UPDATE loose SET b = false", "DELETE FROM loose WHERE d > 0"] {
        pair.admin.run("WAIT FOR QUEUE q").await;
        pair.source.run(change).await;
        assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t; VERIFY SUBSCRIPTION loose").await, "");
    }
    let shown = r#"id::text, b, f::float4, d, m, c, s, y, day, tm, ts, tz::timestamp, span::text, a::text, e::text,
        bits::text"#;
    let [source, target] =
        ["src.t".to_owned(), format!("dst.{schema}.t")].map(|table| format!("SELECT {shown} FROM {table}"));
    assert_eq!(sorted(&pair.admin.run(&target).await), sorted(&pair.admin.run(&source).await));
    assert_eq!(pair.admin.run(&format!("SELECT count(*) FROM dst.{schema}.loose")).await, "3");
}

/// Few keys and few unique values, so that the changes of a batch meet often.
async fn random_transactions_end_equal(kind: Kind) {
    let tables = "CREATE TABLE up (id int PRIMARY KEY, u int UNIQUE);
        CREATE TABLE down (id int PRIMARY KEY, up int,
            FOREIGN KEY (up) REFERENCES up (id) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE free (id int PRIMARY KEY, u int UNIQUE); CREATE TABLE bag (id int, u int)";
    let (pair, all) = (
        Pair::of(kind, &format!("{tables}; ALTER TABLE bag REPLICA IDENTITY FULL"), tables).await,
        ["up", "down", "free", "bag"],
    );
    pair.admin.run(&all.map(|table| Pair::subscription(table, "")).join("; ")).await;
    let seed = std::env::var("BANK_SEED").map_or(3, |seed| seed.parse().unwrap());
    let mut random = StdRng::seed_from_u64(seed);
    for _ in 0..5 {
        pair.admin.run("WAIT FOR QUEUE q; STOP QUEUE q").await;
        for _ in 0..40 {
            let mut statement = || {
                let (table, [a, b]) = (all[random.random_range(0..4)], [(); 2].map(|()| random.random_range(1..7)));
                let sql = match random.random_range(0..40) {
                    0..16 => format!("INSERT INTO {table} VALUES ({a}, {b})"),
                    16..24 => {
                        format!("UPDATE {table} SET {} = {b} WHERE id = {a}", if table == "down" { "up" } else { "u" })
                    }
                    24..33 => format!("UPDATE {table} SET id = {b} WHERE id = {a}"),
                    33..39 => format!("DELETE FROM {table} WHERE id = {a}"),
                    _ => format!("TRUNCATE {table} CASCADE"),
                };
                format!("BEGIN {sql}; EXCEPTION WHEN integrity_constraint_violation THEN END;")
            };
            pair.source.run(&format!("DO $$ BEGIN {} END $$", String::from_iter((0..6).map(|_| statement())))).await;
        }
        pair.admin.run("START QUEUE q").await;
        pair.after("", &all).await;
    }
    assert_eq!(pair.events("refresh").await, [""; 0], "seed {seed}");
}

#[tokio::test]
async fn columns_map_by_name_and_the_targets_others_stay() {
    let target =
        "CREATE TABLE t (note text DEFAULT 'new', total varchar(3), id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)";
    let pair = Pair::new(FILLED, target).await;
    pair.admin
        .run("CREATE SUBSCRIPTION t ON QUEUE q INTO dst.t AS SELECT s.id, n AS total FROM src.t s; WAIT FOR QUEUE q")
        .await;
    pair.target.run("UPDATE t SET note = 'mine' WHERE id = 1").await;
    pair.source
        .run(
            "DELETE FROM t WHERE id > 1; UPDATE t SET n = 5; INSERT INTO t VALUES (7, 7);
        ALTER TABLE t DROP doc, ADD more int DEFAULT 1",
        )
        .await;
    assert_eq!(pair.settled("t").await, "mine|5|1\nnew|7|7");
    pair.source.run("UPDATE t SET n = 1234").await;
    pair.is_stopped().await.is("55000", &["value too long"]);
}

#[tokio::test]
async fn a_transaction_larger_than_memory_streams_through_whole() {
    let pair = Pair::flowing().await;
    let before = pair.gateway.peak_megabytes();
    pair.source.run("ALTER TABLE t ALTER doc SET STORAGE EXTERNAL").await;
    pair.source
        .run(
            "INSERT INTO t SELECT i, 0, repeat(md5(i::text), 3000) FROM generate_series(101, 2600) i;
        UPDATE t SET n = 1",
        )
        .await;
    let waiting = pair.admin.start("WAIT FOR QUEUE q");
    crate::rig::until("applied", async || {
        assert!(["100", "2600"].contains(&&*pair.target.run("SELECT count(*) FROM t").await));
        waiting.is_finished()
    })
    .await;
    assert_eq!(pair.target.run("SELECT sum(length(doc)), sum(n) FROM t").await, "240000000|2600");
    assert!(pair.gateway.peak_megabytes() < before + 170, "{} MB", pair.gateway.peak_megabytes());
}

#[tokio::test]
async fn an_identity_column_outside_the_key_keeps_the_sources_numbers() {
    let table = "CREATE TABLE t (code text PRIMARY KEY, serial int GENERATED ALWAYS AS IDENTITY (START 7), n int)";
    let pair = Pair::new(&format!("{table}; INSERT INTO t (code) VALUES ('a')"), &table.replace('7', "1")).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    pair.after("UPDATE t SET n = 1; INSERT INTO t (code) VALUES ('b')", &["t"]).await;
    pair.source.run("UPDATE t SET serial = DEFAULT").await;
    pair.is_stopped().await.is("55000", &["has no row with (code)=(a)"]);
}
