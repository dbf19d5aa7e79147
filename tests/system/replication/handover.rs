//! From a full refresh to the log.

use super::{FILLED, Kind, Origin, Pair, TABLE, binlog, for_each_flavor, for_each_target};
use crate::rig::Flavor;

for_each_target!(
    an_open_writer_is_waited_for_while_the_other_tables_flow,
    a_refresh_removes_only_the_rows_that_it_owns,
    shards_with_the_same_keys_are_told_apart_by_owns
);
for_each_flavor!(an_open_writer_is_waited_for_in_the_binary_log_too);

const LATE: &str = "; CREATE TABLE late (id int PRIMARY KEY)";
const STATES: &str = "SELECT name, state FROM syscat.subscriptions ORDER BY 1";

async fn an_open_writer_is_waited_for_while_the_other_tables_flow(kind: Kind) {
    let pair = Pair::of(kind, &[FILLED, LATE].concat(), &[TABLE, LATE].concat()).await;
    open_writer(pair, "SELECT count(blockers) FROM syscat.remote_queries").await;
}

async fn an_open_writer_is_waited_for_in_the_binary_log_too(flavor: Flavor) {
    let pair = binlog::pair(flavor, &[&binlog::filled(), LATE].concat(), &[TABLE, LATE].concat()).await;
    open_writer(pair, "SELECT count(*) FROM syscat.remote_queries WHERE remote_sql LIKE '%late%SHARE MODE'").await;
}

/// The query counts the loads that are `waiting`.
async fn open_writer(pair: Pair<impl Origin>, waiting: &str) {
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    let writer = pair.source.session().await;
    writer("BEGIN; INSERT INTO late VALUES (1)").await;
    pair.subscribe("late", "").await;
    pair.admin.until(waiting, "1").await;
    pair.source.ask("UPDATE t SET n = 7").await;
    crate::rig::until("flowing", async || pair.target.run("SELECT sum(n) FROM t").await == "700").await;
    assert_eq!(pair.admin.run(STATES).await, "late|loading\nt|active");
    writer("INSERT INTO late VALUES (2); COMMIT").await;
    assert_eq!(pair.settled("late").await, "1\n2");
}

#[tokio::test]
async fn what_changes_during_a_load_arrives_with_it_and_the_other_tables_flow() {
    let keyless =
        "; CREATE TABLE late (id int); ALTER TABLE late REPLICA IDENTITY FULL; INSERT INTO late VALUES (1), (2)";
    let pair = Pair::new(&[FILLED, keyless].concat(), &[TABLE, LATE, "; INSERT INTO late VALUES (99)"].concat()).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    let holder = pair.target.postgres().connect().await;
    holder.run("BEGIN; SELECT FROM late FOR UPDATE").await;
    pair.subscribe("late", "").await;
    pair.target.postgres().until_waiting("transactionid").await;
    pair.source.run("INSERT INTO late VALUES (3); DELETE FROM late WHERE id = 1; UPDATE t SET n = 7").await;
    pair.target.postgres().admin.until("SELECT sum(n), (TABLE late) FROM t", "700|99").await;
    holder.run("COMMIT").await;
    assert_eq!(pair.settled("late").await, "2\n3");
}

/// A commit that waits for a standby is in the log, and in no snapshot.
#[tokio::test]
async fn a_commit_that_is_logged_but_not_visible_is_applied_once() {
    let cluster = crate::rig::Cluster::logical();
    let source = cluster.source("", "CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL").await;
    let pair = Pair::with(Kind::Postgres, source, "CREATE TABLE t (id int)", &[]).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    let (admin, writer) = (&pair.source.admin, pair.source.connect().await);
    admin.run("ALTER SYSTEM SET synchronous_standby_names = 'absent'").await;
    admin.run("SELECT pg_reload_conf()").await;
    writer.until("SHOW synchronous_standby_names", "absent").await;
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    // The checkpointer takes the setting up in its own time.
    let mut inserting = writer.start("INSERT INTO t VALUES (1)");
    crate::rig::until("waiting for the standby", async || {
        if inserting.is_finished() {
            inserting = writer.start("INSERT INTO t VALUES (1)");
        }
        admin.run(&format!("SELECT count(*) {waiting}")).await == "1"
    })
    .await;
    pair.admin.run("WAIT FOR QUEUE q; REFRESH SUBSCRIPTION t").await;
    pair.admin.until("SELECT count(blockers) FROM syscat.remote_queries", "1").await;
    admin.run(&format!("SELECT pg_cancel_backend(pid) {waiting}")).await;
    inserting.await.unwrap().unwrap();
    pair.agrees("t").await;
}

#[tokio::test]
async fn load_types_are_as_specified() {
    let pair =
        Pair::new(&[FILLED, LATE].concat(), &[TABLE, LATE, "; INSERT INTO t VALUES (1, 100), (500, 0)"].concat()).await;
    let cursor = Pair::subscription("late", "LOAD_TYPE 'cursor'");
    pair.admin.fails(&cursor).await.is("55000", &["ALTER SERVER src OPTIONS (SET CONCURRENT_ACCESS_RESOLUTION 'W')"]);
    pair.admin
        .run(&format!("ALTER SERVER src OPTIONS (SET CONCURRENT_ACCESS_RESOLUTION 'W'); {cursor}; STOP QUEUE q"))
        .await;
    pair.admin.fails(&Pair::subscription("t", "LOAD_TYPE 'NONE'")).await.is("55000", &["START QUEUE q"]);
    pair.admin.run("START QUEUE q").await;
    pair.subscribe("t", "LOAD_TYPE 'NONE'").await;
    pair.source.run("UPDATE t SET n = 1 WHERE id = 1").await;
    assert_eq!(pair.settled("t").await, "1|1|∅\n500|0|∅");
    pair.source.run("ALTER TABLE t ALTER n TYPE bigint USING n + 1").await;
    pair.is_stopped().await.is("55000", &["stale", "rewritten", "REFRESH SUBSCRIPTION t"]);
    pair.admin.run("REFRESH SUBSCRIPTION t").await;
    pair.agrees("t").await;
}

#[tokio::test]
async fn a_load_that_fails_leaves_the_old_rows_and_stops_only_its_subscription() {
    let strict = "; CREATE TABLE late (id int CONSTRAINT small CHECK (id < 5)); INSERT INTO late VALUES (0)";
    let pair =
        Pair::new(&[FILLED, LATE, "; INSERT INTO late VALUES (1), (7)"].concat(), &[TABLE, strict].concat()).await;
    pair.subscribe("t", "").await;
    pair.subscribe("late", "").await;
    pair.is_stopped().await.is("55000", &["subscription \"late\" is stopped", "small"]);
    pair.source.run("UPDATE t SET n = 7").await;
    pair.target.postgres().admin.until("SELECT sum(n), (TABLE late) FROM t", "700|0").await;
    pair.admin.until(STATES, "late|stopped\nt|active").await;
    pair.target.run("ALTER TABLE late DROP CONSTRAINT small").await;
    pair.admin.run("START QUEUE q").await;
    pair.agrees("late").await;
}

async fn a_refresh_removes_only_the_rows_that_it_owns(kind: Kind) {
    let pair = Pair::of(
        kind,
        &format!("{TABLE}; INSERT INTO t VALUES (1)"),
        &format!("{TABLE}; INSERT INTO t (id) VALUES (3), (-1)"),
    )
    .await;
    let other = crate::rig::Source::logical(&format!("{TABLE}; INSERT INTO t VALUES (2)")).await;
    pair.gateway.attach("other", &other, "").await;
    pair.subscribe("t", "OWNS 'id % 2 = 1 -- odd'").await;
    let second =
        |options: &str| format!("CREATE SUBSCRIPTION u ON QUEUE r INTO dst.t {options} AS SELECT * FROM other.t");
    pair.admin.run("CREATE QUEUE r FROM SERVER other TO SERVER dst").await;
    pair.admin.fails(&second("")).await.is("42P17", &["Give u the option OWNS"]);
    for (owns, state) in
        [("true) OR (true", "42601"), ("true; DELETE FROM dst.t", "42601"), ("nothing = 1", "42703"), ("id", "42804")]
    {
        pair.admin.fails(&second(&format!("OPTIONS (OWNS '{owns}')"))).await.is(state, &["option OWNS"]);
    }
    pair.admin.run(&format!("{}; WAIT FOR QUEUE r", second("OPTIONS (OWNS 'id % 2 = 0')"))).await;
    pair.admin.fails("ALTER SUBSCRIPTION t OPTIONS (DROP OWNS)").await.is("42P17", &["OWNS"]);
    assert_eq!(pair.settled("t").await, "-1|∅|∅\n1|∅|∅\n2|∅|∅");
    pair.source.run("TRUNCATE t; INSERT INTO t VALUES (5)").await;
    assert_eq!(pair.settled("t").await, "-1|∅|∅\n2|∅|∅\n5|∅|∅");
    assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t; VERIFY SUBSCRIPTION u").await, "");
    assert_eq!(pair.target.run("SELECT count(*) FROM fedgate_position WHERE trx_id > 0").await, "2");
}

#[tokio::test]
async fn a_refresh_spares_the_targets_own_tables() {
    let own = "; INSERT INTO t VALUES (1), (500); CREATE TABLE own (id int REFERENCES t ON DELETE CASCADE);
        INSERT INTO own VALUES (1), (500)";
    let pair = Pair::new(FILLED, &[TABLE, own].concat()).await;
    pair.subscribe("t", "").await;
    pair.is_stopped().await.is("55000", &["would change rows of"]);
    pair.target.run("DELETE FROM own WHERE id = 500").await;
    pair.admin.run("REFRESH SUBSCRIPTION t").await;
    pair.agrees("t").await;
    assert_eq!(pair.target.run("TABLE own").await, "1");
}

async fn shards_with_the_same_keys_are_told_apart_by_owns(kind: Kind) {
    let shard = |region| {
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, region text, n int);
             INSERT INTO t VALUES (1, '{region}', 0), (2, '{region}', 0)"
        )
    };
    let pair =
        Pair::of(kind, &shard("eu"), "CREATE TABLE t (region varchar(2), id int, n int, PRIMARY KEY (region, id))")
            .await;
    pair.gateway.attach("us", &crate::rig::Source::logical(&shard("us")).await, "").await;
    pair.admin.fails(&Pair::subscription("t", "OWNS 'region <> ''us'''")).await.is("42P17", &["region = ..."]);
    pair.subscribe("t", "OWNS 'region = ''eu'' AND id > 0'").await;
    let other = "CREATE QUEUE r FROM SERVER us TO SERVER dst;
        CREATE SUBSCRIPTION u ON QUEUE r INTO dst.t OPTIONS (OWNS '(''us'' = region)') AS SELECT * FROM us.t;
            WAIT FOR QUEUE r; WAIT FOR QUEUE q";
    pair.admin.run(other).await;
    pair.source.run("UPDATE t SET n = 5, id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2").await;
    assert_eq!(pair.settled("t").await, "eu|3|5\nus|1|0\nus|2|0");
}

#[tokio::test]
async fn many_loads_share_a_small_pool() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let tables = names.map(|name| format!("CREATE TABLE {name} (id int PRIMARY KEY);")).concat();
    let pair = Pair::new(
        &[tables.clone(), names.map(|name| format!("INSERT INTO {name} VALUES (1);")).concat()].concat(),
        &tables,
    )
    .await;
    for (most, statements) in [
        (2, names.map(|name| Pair::subscription(name, ""))),
        (1, names.map(|name| format!("REFRESH SUBSCRIPTION {name}"))),
    ] {
        let limit =
            ["src", "dst"].map(|server| format!("ALTER SERVER {server} OPTIONS (SET MAX_CONNECTIONS '{most}')"));
        pair.admin.run(&[&limit[..], &statements].concat().join("; ")).await;
        pair.after("", &names).await;
    }
}

/// The trigger makes the applier wait for the load, which waits for the applier.
#[tokio::test]
async fn a_load_gives_way_to_a_batch_that_waits_for_its_locks() {
    let trigger = "; INSERT INTO late VALUES (0);
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE late SET id = id; RETURN NULL; END';
        CREATE TRIGGER touch AFTER UPDATE ON t EXECUTE FUNCTION touch()";
    let pair =
        Pair::new(&[FILLED, LATE, "; INSERT INTO late VALUES (1)"].concat(), &[TABLE, LATE, trigger].concat()).await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    let (target, holder) = (pair.target.postgres(), pair.target.postgres().connect().await);
    holder.run("BEGIN; INSERT INTO late VALUES (1)").await;
    pair.subscribe("late", "").await;
    target.until_waiting("transactionid").await;
    pair.source.run("UPDATE t SET n = 7").await;
    crate::rig::until("both waiting", async || target.connections("wait_event = 'transactionid'").await == 2).await;
    holder.run("ROLLBACK").await;
    pair.after("", &["t", "late"]).await;
}
