//! REPLACE changes its target and nothing else.

use crate::rig::{Client, Gateway, Source};

const TABLE: &str = "CREATE TABLE t (id integer PRIMARY KEY, code text UNIQUE, note text DEFAULT 'none');
                     INSERT INTO t VALUES (1, 'a', 'old'), (2, 'b', 'old'), (3, 'c', 'old')";
const OLD: &str = "1|a|old\n2|b|old\n3|c|old";

async fn scene(more: &str) -> (Gateway, Client, Source) {
    let (target, (gateway, client)) = (Source::new(&format!("{TABLE}; {more}")).await, Gateway::new().await);
    gateway.attach("pg", &target, "").await;
    (gateway, client, target)
}

fn replace(rows: &str, table: &str) -> String {
    format!("LOAD FROM (VALUES {rows}) OF CURSOR REPLACE INTO {table} (id, code)")
}

fn child(action: &str) -> String {
    format!("CREATE TABLE child (parent integer REFERENCES t {action}); INSERT INTO child VALUES (1)")
}

#[tokio::test]
async fn rows_that_others_refer_to_stay_referred_to() {
    for (action, state) in [
        ("", "23503"),
        ("INITIALLY DEFERRED", "23503"),
        ("ON DELETE RESTRICT", "23503"),
        ("ON DELETE CASCADE ON UPDATE CASCADE", "2BP01"),
        ("ON DELETE SET NULL", "2BP01"),
    ] {
        let (_gateway, client, target) = scene(&child(action)).await;
        client.fails(&replace("(2, 'b')", "pg.t")).await.is(state, &["child"]);
        client.fails(&replace("(1, 'x'), (1, 'y')", "pg.t")).await.is("23505", &[]);
        assert_eq!(target.admin.run("TABLE t ORDER BY id").await, OLD);
        assert!(client.run(&replace("(1, 'x'), (4, 'b')", "pg.t")).await.starts_with("2|2|3|"), "{action}");
        assert_eq!(target.admin.run("TABLE t ORDER BY id; TABLE child").await, "1|x|none\n4|b|none\n1");
    }
}

#[tokio::test]
async fn what_could_cascade_unseen_is_refused() {
    for (more, columns) in [
        ("CREATE TABLE child (code text REFERENCES t (code) ON DELETE CASCADE ON UPDATE CASCADE)", "(id, code)"),
        ("CREATE TABLE child (id integer REFERENCES t ON DELETE CASCADE)", "(note, code)"),
        ("CREATE TABLE child () INHERITS (t)", "(id, code)"),
    ] {
        let (_gateway, client, target) = scene(more).await;
        client.fails(&replace("(1, 'z')", "pg.t").replace("(id, code)", columns)).await.is("2BP01", &["child"]);
        assert_eq!(target.admin.run("TABLE t ORDER BY id").await, OLD);
    }
    let hidden = "; ALTER TABLE child ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY";
    let (_gateway, client, target) = scene(&(child("ON DELETE CASCADE") + hidden)).await;
    client.fails(&replace("(2, 'b')", "pg.t")).await.is("42501", &["child"]);
    assert_eq!(target.admin.run("TABLE child").await, "1");
}

#[tokio::test]
async fn a_row_that_begins_to_refer_during_the_load_is_seen() {
    let (_gateway, client, target) = scene(&child("ON DELETE CASCADE")).await;
    let rival = target.connect().await;
    rival.run("BEGIN; INSERT INTO child VALUES (2)").await;
    let running = client.start(&replace("(1, 'a')", "pg.t"));
    target.until_waiting("transactionid").await;
    rival.run("COMMIT").await;
    running.await.unwrap().unwrap_err().is("2BP01", &["child", "(2)"]);
}

#[tokio::test]
async fn partitions_and_self_references_are_the_target_itself() {
    let more = "CREATE TABLE p (id integer PRIMARY KEY, code text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF p DEFAULT;
        INSERT INTO p VALUES (1, 'old'), (2, 'old'), (20, 'old');
        CREATE TABLE child (parent integer REFERENCES p ON DELETE CASCADE); INSERT INTO child VALUES (1);
        CREATE TABLE lower (parent integer REFERENCES high ON DELETE CASCADE); INSERT INTO lower VALUES (20);
        CREATE TABLE tree (id integer PRIMARY KEY, code integer REFERENCES tree ON DELETE CASCADE);
        INSERT INTO tree VALUES (1, NULL), (2, 1)";
    let (_gateway, client, target) = scene(more).await;
    client.fails(&replace("(20, 'new')", "pg.p")).await.is("2BP01", &["child"]);
    client.fails(&replace("(1, 'new')", "pg.p")).await.is("2BP01", &["lower"]);
    client.fails(&replace("(2, 'new')", "pg.public.low")).await.is("2BP01", &["child"]);
    client.run(&replace("(1, 'new'), (20, 'new'), (30, 'new')", "pg.p")).await;
    assert_eq!(target.admin.run("TABLE p ORDER BY id; TABLE child; TABLE lower").await, "1|new\n20|new\n30|new\n1\n20");
    assert!(client.run(&replace("(4, 3), (3, NULL)", "pg.tree")).await.starts_with("2|2|2|"));
}

#[tokio::test]
async fn the_target_stays_the_same_table() {
    let (_gateway, client, target) = scene("CREATE VIEW front AS TABLE t; GRANT SELECT ON t TO PUBLIC").await;
    let facts =
        "SELECT relname, oid, relfilenode, relacl FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1";
    let (before, reader) = (target.admin.run(facts).await, target.connect().await);
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    client.run(&replace("(9, 'z')", "pg.t")).await;
    assert_eq!((target.admin.run(facts).await, target.admin.run("TABLE front").await), (before, "9|z|none".to_owned()));
    assert_eq!(reader.run("TABLE t ORDER BY id").await, OLD);
    client
        .fails(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {}", replace("(1, 'a')", "pg.t")))
        .await
        .is("0A000", &["READ COMMITTED"]);
}

#[tokio::test]
async fn a_load_from_the_target_itself_loses_no_concurrent_write() {
    let (_gateway, client, target) = scene("").await;
    let rival = target.connect().await;
    rival.run("BEGIN; INSERT INTO t VALUES (4, 'd')").await;
    let running = client.start("LOAD FROM (SELECT id, upper(code) FROM pg.t) OF CURSOR REPLACE INTO pg.t (id, code)");
    target.until_waiting("relation").await;
    rival.run("COMMIT").await;
    running.await.unwrap().unwrap();
    assert_eq!(target.admin.run("SELECT string_agg(code, '' ORDER BY id) FROM t").await, "ABCD");
}

#[tokio::test]
async fn sqlite_checks_references_at_the_end_and_refuses_actions() {
    let (gateway, client) = Gateway::new().await;
    gateway.attach_sqlite("plain", &format!("{TABLE}; {}", child("")), "").await;
    gateway.attach_sqlite("acting", &format!("{TABLE}; {}", child("ON DELETE CASCADE")), "").await;
    client.fails(&replace("(2, 'b')", "plain.t")).await.is("23503", &[]);
    client.fails(&replace("(1, 'a')", "acting.t")).await.is("2BP01", &["child"]);
    assert_eq!(client.run("TABLE plain.t ORDER BY id; TABLE acting.child").await, format!("{OLD}\n1"));
    assert!(client.run(&replace("(1, 'x')", "plain.t")).await.starts_with("1|1|3|"));
}

#[tokio::test]
async fn a_tables_own_keys_never_touch_the_new_rows() {
    for (own, outside, outcome) in [
        ("", "", Ok(())),
        ("", "ON DELETE CASCADE", Ok(())),
        ("ON DELETE SET NULL", "INITIALLY DEFERRED", Ok(())),
        ("ON DELETE CASCADE", "", Err("23503")),
        ("ON DELETE SET NULL", "ON DELETE CASCADE", Err("2BP01")),
    ] {
        let tables = format!(
            "CREATE TABLE tree (id integer PRIMARY KEY, code integer REFERENCES tree {own});
             INSERT INTO tree VALUES (1, NULL), (2, 1), (4, 2);
             CREATE TABLE child (id integer REFERENCES tree {outside}); INSERT INTO child VALUES (2)"
        );
        let (_gateway, client, target) = scene(&tables).await;
        let got = client.attempt(&replace("(2, 3), (3, NULL), (4, 2)", "pg.tree")).await;
        assert_eq!(got.as_ref().map(drop).map_err(|failure| &*failure.state), outcome, "{own}, {outside}");
        let rows = if outcome.is_ok() { "2|3\n3|∅\n4|2" } else { "1|∅\n2|1\n4|2" };
        assert_eq!(target.admin.run("TABLE tree ORDER BY id").await, rows);
    }
}

#[tokio::test]
async fn old_rows_never_stay_behind() {
    let keep = "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN nullif(old, (2, ''b'', ''old'')::t); END';
                CREATE TRIGGER soft BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION keep()";
    for (more, obstacle) in [("CREATE RULE soft AS ON DELETE TO t DO INSTEAD NOTHING", "rule"), (keep, "trigger")] {
        let (gateway, client, target) = scene(more).await;
        client.fails(&replace("(9, 'z')", "pg.t")).await.is("0A000", &[obstacle]);
        assert_eq!(target.admin.run("TABLE t ORDER BY id").await, OLD);
        gateway.attach("plain", &target, ", PUSHDOWN 'N'").await;
        assert_eq!(client.outcome("DELETE FROM plain.t").await, if more == keep { "count 2" } else { "count 0" });
    }
}
