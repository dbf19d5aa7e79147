//! CONFLICT_ACTION, exceptions, and skipping a transaction.

use super::{FILLED, Kind, Pair, TABLE, for_each_target};

for_each_target!(each_action_settles_each_conflict_and_keeps_the_loser, a_conflict_stops_the_queue_until_it_is_skipped);

const LOSERS: &str = "SELECT operation, key, conflict, outcome, target_row -> 'n' FROM syscat.exceptions";

async fn each_action_settles_each_conflict_and_keeps_the_loser(kind: Kind) {
    let actions = [
        ("force", "1|20\n2|20\n3|20\n6|20\n7|20\n9|10", "aaaaaaaa"),
        ("Ignore", "1|15\n2|25\n4|15\n6|15\n7|25\n8|10\n9|5", "iiiiiiii"),
        ("MAX(n)", "1|20\n2|25\n3|20\n4|15\n6|20\n7|25\n9|10", "aiaiaaia"),
        ("min( \"n\" )", "1|15\n2|20\n3|20\n6|15\n7|20\n8|10\n9|5", "iaaaaiai"),
        ("new.n - old.n > target.n - old.n OR new.id = 7", "1|20\n2|25\n4|15\n6|15\n7|20\n9|10", "aiiiiiaa"),
    ];
    let each = |sql: &str| String::from_iter((0..actions.len()).map(|table| sql.replace('@', &format!("t{table}"))));
    let tables = each("CREATE TABLE @ (id int PRIMARY KEY, n int);");
    let rows = each("ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ SELECT unnest('{1,2,3,4,5,8,10}'::int[]), 10;");
    let pair = Pair::of(kind, &format!("{tables}{rows}"), tables.trim_end_matches(';')).await;
    for (table, (action, ..)) in actions.iter().enumerate() {
        pair.subscribe(&format!("t{table}"), &format!("CONFLICT_ACTION '{action}'")).await;
    }
    pair.admin.run("WAIT FOR QUEUE q").await;
    let own =
        "UPDATE @ SET n = 15 WHERE id IN (1, 4); UPDATE @ SET n = 25 WHERE id = 2; DELETE FROM @ WHERE id IN (3, 5);
               INSERT INTO @ VALUES (6, 15), (7, 25), (9, 5);";
    pair.target.run(each(own).trim_end_matches(';')).await;
    let changes =
        "UPDATE @ SET n = 20 WHERE id < 4; DELETE FROM @ WHERE id IN (4, 5); INSERT INTO @ VALUES (6, 20), (7, 20);
                   UPDATE @ SET id = 9 WHERE id = 8; DELETE FROM @ WHERE id = 10;";
    pair.source.run(&each(changes)).await;
    for (table, (action, rows, outcomes)) in actions.into_iter().enumerate() {
        assert_eq!(pair.settled(&format!("t{table}")).await, rows, "{action}");
        let sql = format!(
            "SELECT string_agg(left(outcome, 1), '' ORDER BY id) FROM syscat.exceptions WHERE subscription = 't{table}'"
        );
        assert_eq!(pair.admin.run(&sql).await, outcomes, "{action}");
    }
    assert_eq!(
        pair.admin.run(&format!("{LOSERS} WHERE subscription = 't0' AND key ~ '[13568]' ORDER BY id")).await,
        "UPDATE|(id)=(1)|different values|applied|15\nUPDATE|(id)=(3)|missing row|applied|∅\n\
         DELETE|(id)=(5)|missing row|applied|∅\nINSERT|(id)=(6)|duplicate key|applied|15\n\
         UPDATE|(id)=(8)|duplicate key|applied|5"
    );
}

async fn a_conflict_stops_the_queue_until_it_is_skipped(kind: Kind) {
    let source = format!("{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1)");
    let mut pair = Pair::of(kind, &source, TABLE).await;
    pair.subscribe("t", "").await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    pair.admin.fails("SKIP TRANSACTION FOR QUEUE q").await.is("55000", &["no transaction has stopped"]);
    pair.target.run("UPDATE t SET n = 7; INSERT INTO t (id) VALUES (5)").await;
    let changes = "INSERT INTO t VALUES (2);; INSERT INTO t VALUES (3); UPDATE t SET n = 2 WHERE id = 1;;
                   INSERT INTO t VALUES (4);; INSERT INTO t VALUES (5, 5);; INSERT INTO t VALUES (6)";
    pair.meanwhile(changes).await;
    pair.is_stopped().await.is("55000", &["other values", "(id)=(1)", "SKIP TRANSACTION FOR QUEUE q"]);
    assert_eq!(pair.admin.run(LOSERS).await, "UPDATE|(id)=(1)|different values|stopped|7");
    pair.admin.run("SKIP TRANSACTION FOR QUEUE q").await;
    pair.is_stopped().await.is("55000", &["duplicate key", "(id)=(5)"]);
    pair.meanwhile("").await;
    pair.is_stopped().await.is("55000", &["duplicate key"]);
    pair.admin.fails("BEGIN; SKIP TRANSACTION FOR QUEUE q").await.is("25001", &[]);
    pair.admin.run("ROLLBACK; SKIP TRANSACTION FOR QUEUE q").await;
    assert_eq!(pair.settled("t").await, "1|7|∅\n2|∅|∅\n4|∅|∅\n5|∅|∅\n6|∅|∅");
    assert_eq!(
        pair.admin.run(&format!("{LOSERS} ORDER BY key")).await,
        "UPDATE|(id)=(1)|different values|skipped|7\nINSERT|(id)=(3)|∅|skipped|∅\n\
         INSERT|(id)=(5)|duplicate key|skipped|null"
    );
    let first = pair.admin.run("SELECT min(id) FROM syscat.exceptions").await;
    assert_eq!(
        pair.admin.run(&format!("CLEAR EXCEPTIONS THROUGH {first}; SELECT count(*) FROM syscat.exceptions")).await,
        "2"
    );
    let ann = pair.gateway.add_user("ann").await;
    ann.fails("CLEAR EXCEPTIONS").await.is("42501", &[]);
    assert_eq!(ann.run("TABLE syscat.exceptions").await, "");
    assert_eq!(pair.admin.run("CLEAR EXCEPTIONS; TABLE syscat.exceptions").await, "");
}

#[tokio::test]
async fn without_old_rows_a_rule_judges_each_update_and_a_missing_value_stops() {
    let long = "; UPDATE t SET doc = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i) WHERE id = 4";
    let pair = Pair::new(&format!("{FILLED}; DELETE FROM t WHERE id > 4{long}"), TABLE).await;
    pair.subscribe("t", "CONFLICT_ACTION 'MAX(n)'").await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    pair.target.run("UPDATE t SET n = 500 WHERE id = 1; DELETE FROM t WHERE id > 2").await;
    pair.source.run("UPDATE t SET n = 200 WHERE id < 4").await;
    assert_eq!(pair.settled("t").await, "1|500|∅\n2|200|∅\n3|200|∅");
    pair.source.run("UPDATE t SET n = 200 WHERE id = 4").await;
    pair.is_stopped().await.is("55000", &["restoring the row (id)=(4)", "REPLICA IDENTITY FULL"]);
    assert_eq!(
        pair.admin.run("SELECT string_agg(outcome, ' ' ORDER BY id) FROM syscat.exceptions").await,
        "ignored applied stopped"
    );
    pair.admin
        .run("ALTER SUBSCRIPTION t OPTIONS (SET CONFLICT_ACTION 'IGNORE'); START QUEUE q; WAIT FOR QUEUE q")
        .await;
}

#[tokio::test]
async fn a_loser_is_kept_once_through_a_crash() {
    let pair = &mut Pair::new(FILLED, TABLE).await;
    pair.subscribe("t", "CONFLICT_ACTION 'FORCE'").await;
    pair.admin.run("WAIT FOR QUEUE q; STOP QUEUE q").await;
    pair.target.run("DELETE FROM t").await;
    pair.source.run("UPDATE t SET n = 1").await;
    super::bank::die_at(pair, "batch_written:1", "START QUEUE q").await;
    pair.agrees("t").await;
    assert_eq!(pair.admin.run("SELECT count(*), count(DISTINCT key) FROM syscat.exceptions").await, "100|100");
}

#[tokio::test]
async fn what_the_target_rounds_or_cascades_is_no_conflict() {
    let tables = "CREATE TABLE parent (id int PRIMARY KEY, price numeric, at timestamp, code char(4), facts json);
                  CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE SET NULL)";
    let source = format!(
        r#"{tables}; ALTER TABLE parent REPLICA IDENTITY FULL; ALTER TABLE child REPLICA IDENTITY FULL;
           INSERT INTO parent SELECT i, 1.005, '2026-01-01 10:00:00.6', 'a', '{{"b":1,  "a":2}}'
               FROM generate_series(1, 2) i;
           INSERT INTO child VALUES (1, 1)"#
    );
    let target =
        tables.replace("numeric", "numeric(5, 2)").replace("timestamp", "timestamp(0)").replace("json", "jsonb");
    let pair = Pair::new(&source, &target.replace("char(4)", "char(6)")).await;
    pair.subscribe("parent", "").await;
    pair.subscribe("child", "").await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    pair.after("UPDATE parent SET price = 2; DELETE FROM parent WHERE id = 1", &["child"]).await;
    assert_eq!(pair.admin.run("TABLE syscat.exceptions").await, "");
}

#[tokio::test]
async fn an_action_that_cannot_work_is_refused() {
    let keyless = "; CREATE TABLE loose (n int); ALTER TABLE loose REPLICA IDENTITY FULL";
    let pair = Pair::new(&[TABLE, keyless].concat(), &[TABLE, keyless].concat()).await;
    for (table, action, state, mention) in [
        ("t", "WIN", "42703", "Valid values: 'STOP', 'FORCE'"),
        ("t", "", "42601", "Valid values"),
        ("t", "MAX(nothing)", "42703", "nothing"),
        ("t", "new.n + target.n", "42804", "boolean"),
        ("t", "true; SELECT 1", "42601", "CONFLICT_ACTION"),
        ("t", "true LIMIT 0", "0A000", "CONFLICT_ACTION"),
        ("t", "random() < 0.5", "0A000", "volatile"),
        ("t", "old.n = target.n", "55000", "REPLICA IDENTITY FULL"),
        ("t", "LATEST", "55000", "REPLICA IDENTITY FULL"),
        ("loose", "FORCE", "0A000", "without a key"),
    ] {
        pair.admin
            .fails(&Pair::subscription(table, &format!("CONFLICT_ACTION '{action}'")))
            .await
            .is(state, &[mention]);
    }
}

#[tokio::test]
async fn a_rule_sees_a_time_that_the_target_might_have_rounded() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, at timestamp, weight float8)";
    let source = format!("{table}; ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, '2026-01-01', 1)");
    let pair = Pair::of(Kind::Mysql, &source, &table.replace("timestamp", "datetime")).await;
    pair.subscribe("t", "CONFLICT_ACTION 'MAX(at)'").await;
    pair.admin.run("WAIT FOR QUEUE q").await;
    pair.target.run("UPDATE t SET at = '2026-03-01', weight = 3").await;
    pair.source.run("UPDATE t SET at = '2026-02-01', weight = 2").await;
    assert_eq!(
        pair.admin.run("WAIT FOR QUEUE q; SELECT weight, outcome FROM dst.t, syscat.exceptions").await,
        "3|ignored"
    );
}
