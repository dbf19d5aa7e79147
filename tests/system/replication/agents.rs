//! APPLY_AGENTS.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::bank::die_at;
use super::{FILLED, Kind, Pair, TABLE};

const ROWS: &str = "SELECT count(*) FROM fedgate_position";
/// How many of the target's transactions have written the rows.
const WRITERS: &str = "SELECT count(DISTINCT xmin::text) FROM t";

impl Pair {
    /// The queue has four agents, and is stopped once the tables are loaded.
    async fn with_agents(kind: Kind, source: &str, target: &str, tables: &[&str]) -> Self {
        let pair = Self::of(kind, source, target).await;
        pair.admin.run("ALTER QUEUE q OPTIONS (ADD APPLY_AGENTS '4')").await;
        for table in tables {
            pair.subscribe(table, "").await;
        }
        pair.admin.run("WAIT FOR QUEUE q; STOP QUEUE q").await;
        pair
    }

    /// Commits the statement for each `i`.
    async fn backlog(&self, count: usize, sql: &str) {
        self.source.admin.run(&format!("DO $$ BEGIN FOR i IN 1..{count} LOOP {sql}; COMMIT; END LOOP; END $$")).await;
        // The capture goes on while the queue is stopped.
        let end = self.source.run("SELECT pg_logical_emit_message(true, '', '')").await;
        let confirmed = format!(
            "SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE database = current_database()"
        );
        self.source.admin.until(&confirmed, "t").await;
    }
}

#[tokio::test]
async fn transfers_arrive_whole_and_once_wherever_the_gateway_dies() {
    let tables = format!("{TABLE}; CREATE TABLE journal (n int)");
    let source = format!("{FILLED}; CREATE TABLE journal (n int); ALTER TABLE journal REPLICA IDENTITY FULL");
    for kind in [Kind::Postgres, Kind::Mysql] {
        let (mut pair, mut random) =
            (Pair::with_agents(kind, &source, &tables, &["t", "journal"]).await, StdRng::seed_from_u64(4));
        for failpoint in
            ["batch_written:1", "agent_committed:1", "agent_committed:2", "agent_committed:3", "batch_committed:1"]
        {
            let (from, to) = (random.random_range(1..99), random.random_range(1..99));
            let transfer = format!(
                "UPDATE t SET n = n - i WHERE id = 1 + (i + {from}) % 50 * 2; INSERT INTO journal VALUES (i);
                 UPDATE t SET n = n + i WHERE id = 2 + (i + {to}) % 50 * 2"
            );
            pair.backlog(120, &transfer).await;
            die_at(&mut pair, failpoint, "START QUEUE q").await;
            assert_eq!(pair.target.run("SELECT sum(n) FROM t").await, "10000", "{failpoint}");
            pair.agrees("t").await;
            pair.agrees("journal").await;
            pair.admin.run("STOP QUEUE q").await;
        }
        assert_eq!((&*pair.target.run(ROWS).await, pair.refreshes().await), ("4", 2));
        pair.admin.run("ALTER QUEUE q OPTIONS (SET APPLY_AGENTS '2'); START QUEUE q; WAIT FOR QUEUE q").await;
        assert_eq!((&*pair.target.run(ROWS).await, pair.events("fault").await), ("2", Vec::new()));
    }
}

#[tokio::test]
async fn only_independent_transactions_part() {
    let unique = "; CREATE UNIQUE INDEX ON t (doc)";
    let child = "; CREATE TABLE child (id int PRIMARY KEY REFERENCES t)";
    for (more, change, writers) in [
        ("", "UPDATE t SET n = i WHERE id = i", "4"),
        ("", "UPDATE t SET id = id - 1 WHERE id = i", "1"),
        (unique, "UPDATE t SET doc = i WHERE id = i", "1"),
        (child, "UPDATE t SET n = i WHERE id = i", "1"),
    ] {
        let pair = Pair::with_agents(Kind::Postgres, FILLED, &[TABLE, more].concat(), &["t"]).await;
        pair.backlog(100, change).await;
        pair.admin.run("START QUEUE q").await;
        pair.agrees("t").await;
        assert_eq!(
            (&*pair.target.run(WRITERS).await, pair.events("fault").await),
            (writers, Vec::new()),
            "{change}{more}"
        );
    }
}

#[tokio::test]
async fn agents_that_wait_for_each_other_leave_it_to_one() {
    let counting = "; CREATE TABLE total AS SELECT 0 AS n;
        CREATE FUNCTION count() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN UPDATE total SET n = n + 1; RETURN NULL; END';
        CREATE TRIGGER count AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION public.count()";
    let pair = Pair::with_agents(Kind::Postgres, FILLED, &[TABLE, counting].concat(), &["t"]).await;
    pair.backlog(100, "UPDATE t SET n = i WHERE id = i").await;
    pair.admin.run("START QUEUE q").await;
    pair.agrees("t").await;
    assert_eq!(pair.target.run("TABLE total").await, "100");
    assert!(pair.events("fault").await[0].contains("wait for each other"));
}

#[tokio::test]
async fn a_commit_that_fails_leaves_the_others_applied_once() {
    let late = "; CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''unlucky''; END';
        CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON t DEFERRABLE
            FOR EACH ROW WHEN (NEW.id = 14) EXECUTE FUNCTION refuse()";
    let pair = Pair::with_agents(Kind::Postgres, TABLE, &[TABLE, late].concat(), &["t"]).await;
    pair.backlog(40, "INSERT INTO t VALUES (i)").await;
    pair.admin.run("START QUEUE q").await;
    pair.is_stopped().await.is("55000", &["unlucky"]);
    assert_eq!(pair.target.run("SELECT count(*) FILTER (WHERE id < 14), count(*) > 13 FROM t").await, "13|t");
    pair.admin.run("SKIP TRANSACTION FOR QUEUE q").await;
    assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t").await, "(id)=(14)|missing");
}

#[tokio::test]
async fn more_agents_than_the_target_can_take_are_refused() {
    let pair = Pair::of(Kind::Sqlite, TABLE, TABLE).await;
    pair.admin.fails("ALTER QUEUE q OPTIONS (ADD APPLY_AGENTS '2')").await.is("HV024", &["one writer"]);
    pair.admin.run("ALTER SERVER src OPTIONS (ADD MAX_CONNECTIONS '6')").await;
    let queue = "CREATE QUEUE r FROM SERVER src TO SERVER src OPTIONS (APPLY_AGENTS '7')";
    pair.admin.fails(queue).await.is("HV024", &["MAX_CONNECTIONS"]);
}

#[tokio::test]
async fn a_commit_that_waits_for_the_first_agent_does_not_wait_for_ever() {
    let pair =
        Pair::with_agents(Kind::Postgres, TABLE, &format!("{TABLE}; ALTER TABLE t ADD UNIQUE (n) DEFERRABLE"), &["t"])
            .await;
    pair.backlog(2, "INSERT INTO t VALUES (i, 7)").await;
    pair.admin.fails("START QUEUE q; WAIT FOR QUEUE q").await.is("55000", &["duplicate key"]);
    assert_eq!(pair.target.run("SELECT count(*) FROM t").await, "1");
}
