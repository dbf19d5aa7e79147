//! Changes that go to a procedure or a history table.

use super::bank::die_at;
use super::{Kind, Pair, TABLE, for_each_target};

for_each_target!(a_history_table_gets_each_change_once);

const SOURCE: &str = "CREATE TABLE t (id int PRIMARY KEY, n bigint, doc text); INSERT INTO t VALUES (1, 1, 'it''s')";
const CHANGES: &str = "INSERT INTO t VALUES (2, 2); UPDATE t SET n = 3 WHERE id = 2;; UPDATE t SET id = 4 WHERE id = 2;
                       DELETE FROM t WHERE id = 1;; TRUNCATE t";
const SEEN: &str = r#"REFRESH|∅|∅
INSERT|∅|{"n": 1, "id": 1, "doc": "it's"}
INSERT|∅|{"n": 2, "id": 2, "doc": null}
UPDATE|{"id": 2}|{"n": 3, "id": 2, "doc": null}
UPDATE|{"id": 2}|{"n": 3, "id": 4, "doc": null}
DELETE|{"id": 1}|∅
TRUNCATE|∅|∅"#;

impl Pair {
    /// Has the changes of `t` go to that table or procedure, and returns its three-part name.
    async fn hand_over(&self, name: &str, target_type: &str) -> String {
        let schema = match &self.target {
            super::Target::Mysql(database) => &database.name,
            super::Target::Sqlite(_) => "main",
            super::Target::Postgres(_) => "public",
        };
        let into = format!("dst.{schema}.{name}");
        let options = format!("OPTIONS (TARGET_TYPE '{target_type}')");
        self.admin.run(&format!("CREATE SUBSCRIPTION t ON QUEUE q INTO {into} {options} AS SELECT * FROM src.t")).await;
        self.admin.run("WAIT FOR QUEUE q; STOP QUEUE q").await;
        into
    }

    /// The gateway is killed once before its commit, and once after.
    async fn change_through_crashes(&mut self) {
        for transaction in CHANGES.split(";;") {
            self.source.run(transaction).await;
        }
        die_at(self, "batch_written:1", "START QUEUE q").await;
        self.admin.run("WAIT FOR QUEUE q").await;
        self.meanwhile("").await;
        self.admin.run("WAIT FOR QUEUE q").await;
    }
}

async fn a_history_table_gets_each_change_once(kind: Kind) {
    let mut pair = Pair::of(kind, SOURCE, TABLE).await;
    let history = pair.hand_over("history", "history").await;
    pair.change_through_crashes().await;
    let rows = format!("SELECT operation, old_row::jsonb, new_row::jsonb FROM {history} ORDER BY position, sequence");
    assert_eq!(pair.admin.run(&rows).await, SEEN);
    let facts =
        format!("SELECT count(DISTINCT position), min(subscription), min(committed) > '2020-01-01' FROM {history}");
    assert_eq!(pair.admin.run(&facts).await, "4|t|t");
    pair.admin.run("REFRESH SUBSCRIPTION t; WAIT FOR QUEUE q").await;
    assert_eq!(pair.admin.run(&rows).await, format!("{SEEN}\nREFRESH|∅|∅"));
    pair.admin.fails("VERIFY SUBSCRIPTION t").await.is("0A000", &["no copy"]);
}

#[tokio::test]
async fn a_procedure_gets_each_change_within_the_transaction() {
    let postgres =
        "CREATE TABLE seen (id serial, operation text, old_row jsonb, new_row jsonb CHECK (new_row ->> 'n' <> '13'));
        CREATE PROCEDURE take(operation text, old_row json, new_row jsonb) LANGUAGE sql
        AS 'INSERT INTO seen VALUES (DEFAULT, operation, old_row, new_row)'";
    let mysql = "CREATE TABLE seen (id serial, operation text, old_row text,
        new_row text CHECK (new_row NOT LIKE '%13%'));
        CREATE PROCEDURE take(what text, old text, new text) BEGIN INSERT INTO seen VALUES (NULL, what, old, new);
            SELECT 1; END";
    for (kind, target) in [(Kind::Postgres, postgres), (Kind::Mysql, mysql)] {
        let mut pair = Pair::of(kind, SOURCE, target).await;
        pair.hand_over("take", "PROCEDURE").await;
        pair.change_through_crashes().await;
        pair.source.run("INSERT INTO t VALUES (12, 12), (13, 13)").await;
        pair.is_stopped().await.is("55000", &["seen", "SKIP TRANSACTION"]);
        assert_eq!(
            pair.admin.run("SELECT operation, old_row::jsonb, new_row::jsonb FROM dst.seen ORDER BY id").await,
            SEEN
        );
    }
}

#[tokio::test]
async fn a_history_has_computed_rows_whole_old_ones_and_new_partitions() {
    let source = "CREATE TABLE t (id int PRIMARY KEY, n float8, ok bool) PARTITION BY RANGE (id);
                  CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (10); ALTER TABLE p0 REPLICA IDENTITY FULL";
    let pair = Pair::new(source, "").await;
    let create = "CREATE SUBSCRIPTION t ON QUEUE q INTO dst.public.h OPTIONS (TARGET_TYPE 'HISTORY')
                  AS SELECT id, -n AS n, ok FROM src.t WHERE ok";
    pair.admin.run(&format!("{create}; WAIT FOR QUEUE q")).await;
    for change in [
        "INSERT INTO t VALUES (1, 'NaN', false); UPDATE t SET ok = true; UPDATE t SET n = 1.5; UPDATE t SET ok = NULL",
        "CREATE TABLE p1 (LIKE t); ALTER TABLE p1 REPLICA IDENTITY FULL; INSERT INTO p1 VALUES (10, 1, true);
         ALTER TABLE t ATTACH PARTITION p1 FOR VALUES FROM (10) TO (20)",
        "ALTER TABLE t DETACH PARTITION p1",
    ] {
        pair.source.run(change).await;
        pair.admin.run("WAIT FOR QUEUE q").await;
    }
    assert_eq!(
        pair.target.run("SELECT operation, old_row -> 'n', new_row - 'id' FROM h ORDER BY position, sequence").await,
        r#"REFRESH|∅|∅
INSERT|∅|{"n": "NaN", "ok": true}
UPDATE|"NaN"|{"n": -1.5, "ok": true}
DELETE|-1.5|∅
INSERT|∅|{"n": -1, "ok": true}
REFRESH|∅|∅"#
    );
}

#[tokio::test]
async fn an_unfit_handler_is_refused() {
    let pair = Pair::new(TABLE, &format!("{TABLE}; CREATE PROCEDURE short(a text) LANGUAGE sql AS ''")).await;
    for (into, options, state, mention) in [
        ("dst.public.short", "'PROCEDURE'", "42883", "three arguments"),
        ("dst.t", "'HISTORY'", "42703", "no column \"subscription\""),
        ("dst.public.h", "'HISTORY', OWNS 'true'", "HV024", "does not go with OWNS"),
        ("dst.public.h", "'HISTORY', CONFLICT_ACTION 'FORCE'", "HV024", "CONFLICT_ACTION"),
    ] {
        let sql = format!(
            "CREATE SUBSCRIPTION t ON QUEUE q INTO {into} OPTIONS (TARGET_TYPE {options}) AS SELECT * FROM src.t"
        );
        pair.admin.fails(&sql).await.is(state, &[mention]);
    }
    pair.subscribe("t", "").await;
    pair.admin.fails("ALTER SUBSCRIPTION t OPTIONS (ADD TARGET_TYPE 'HISTORY')").await.is("0A000", &["anew"]);
}

#[tokio::test]
async fn a_procedure_that_commits_stops_the_queue_and_loses_no_change() {
    let take = |more: &str| {
        format!(
            "DROP PROCEDURE IF EXISTS take;
             CREATE PROCEDURE take(what text, old text, new text) BEGIN INSERT INTO seen VALUES (new); {more} END"
        )
    };
    let pair = Pair::of(Kind::Mysql, TABLE, &format!("CREATE TABLE seen (new_row text); {}", take(""))).await;
    pair.hand_over("take", "PROCEDURE").await;
    pair.target.run(&take("COMMIT;")).await;
    pair.source.run("INSERT INTO t VALUES (1), (2), (3)").await;
    pair.admin.fails("START QUEUE q; WAIT FOR QUEUE q").await.is("55000", &["has ended the transaction"]);
    pair.target.run(&take("")).await;
    pair.admin.run("START QUEUE q; WAIT FOR QUEUE q").await;
    assert_eq!(pair.target.run("SELECT count(new_row), count(DISTINCT new_row) FROM seen").await, "4|3");
}
