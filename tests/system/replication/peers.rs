//! Queues in both directions.

use std::cell::Cell;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::TABLE;
use crate::rig::{Client, Gateway, Source, until};

const LATEST: &str = "OPTIONS (CONFLICT_ACTION 'LATEST')";
const BOTH_WAYS: [(usize, usize); 2] = [(0, 1), (1, 0)];
const STAR: [(usize, usize); 4] = [(0, 1), (1, 0), (0, 2), (2, 0)];
const MESH: [(usize, usize); 6] = [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)];

/// The servers and the schemas are `n0` and so on. The queue from that to `n1` and its subscription are `q01`.
struct Group {
    gateway: Gateway,
    admin: Client,
    nodes: Vec<Source>,
}

impl Group {
    /// Each node has [`TABLE`], and then runs its script.
    async fn new(scripts: &[&str]) -> Self {
        let ((gateway, admin), mut nodes) = (Gateway::new().await, Vec::new());
        for (node, script) in scripts.iter().enumerate() {
            nodes.push(Source::logical(&format!("{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL; {script}")).await);
            gateway.attach(&format!("n{node}"), &nodes[node], "").await;
        }
        Self { gateway, admin, nodes }
    }

    fn link((from, to): (usize, usize), options: &str) -> String {
        format!(
            "CREATE QUEUE IF NOT EXISTS q{from}{to} FROM SERVER n{from} TO SERVER n{to};
             CREATE SUBSCRIPTION q{from}{to} ON QUEUE q{from}{to} INTO n{to}.t {options} AS SELECT * FROM n{from}.t"
        )
    }

    async fn join(&self, links: &[(usize, usize)], options: &str) {
        for link in links {
            self.admin.run(&Self::link(*link, options)).await;
        }
    }

    /// The rows that all nodes have, once each change has had the time for two steps and an echo.
    async fn settled(&self, table: &str) -> String {
        let waits = self.admin.run("SELECT string_agg('WAIT FOR QUEUE ' || name || ';', '') FROM syscat.queues").await;
        self.admin.run(&waits.repeat(3)).await;
        let sql = format!("SELECT * FROM {table} ORDER BY 1");
        let rows = join_all(self.nodes.iter().map(|node| node.run(&sql))).await;
        assert!(rows.iter().all(|own| *own == rows[0]), "{rows:#?}");
        rows[0].clone()
    }

    async fn changes(&self) -> String {
        self.admin.run("SELECT sum(changes) FROM syscat.queues").await
    }

    async fn losers(&self) -> String {
        let columns = "queue, operation, key, conflict, outcome, new_row -> 'n', target_row -> 'n'";
        self.admin.run(&format!("SELECT {columns} FROM syscat.exceptions ORDER BY key, queue")).await
    }
}

#[tokio::test]
async fn no_change_and_no_refresh_comes_back() {
    for links in [&BOTH_WAYS[..], &STAR, &MESH] {
        let count = if links.len() == 2 { 2 } else { 3 };
        let group = Group::new(&["INSERT INTO t SELECT i, 0 FROM generate_series(0, 2) i", "", ""][..count]).await;
        for link in links {
            group.join(&[*link], "").await;
            group.admin.run(&format!("WAIT FOR QUEUE q{}{}", link.0, link.1)).await;
        }
        for (id, node) in group.nodes.iter().enumerate() {
            node.run(&format!("UPDATE t SET n = n + 1 WHERE id = {id}; INSERT INTO t VALUES (10 + {id})")).await;
        }
        assert_eq!(group.settled("t WHERE n = 1 OR id > 9").await.lines().count(), 2 * count);
        assert_eq!(group.changes().await, (2 * count * (count - 1)).to_string());

        let untouched = async || group.nodes[0].run("SELECT xmin, * FROM t ORDER BY id").await;
        let before = untouched().await;
        group.admin.run("REFRESH SUBSCRIPTION q01").await;
        group.settled("t").await;
        assert_eq!((untouched().await, group.losers().await), (before, String::new()));
    }
}

#[tokio::test]
async fn a_peers_first_load_loses_no_row_and_later_ones_wait_to_be_asked() {
    let group = Group::new(&["INSERT INTO t VALUES (1, 1), (2, 1)", "INSERT INTO t VALUES (2, 2), (3, 2)"]).await;
    group.admin.run(&BOTH_WAYS.map(|link| Group::link(link, "OPTIONS (CONFLICT_ACTION 'MAX(n)')")).join(";")).await;
    assert_eq!(group.settled("t").await, "1|1|∅\n2|2|∅\n3|2|∅");
    assert!(group.losers().await.contains("q10|REFRESH|(id)=(2)|duplicate key|applied|2|1"));
    group.nodes[0].run("ALTER TABLE t ALTER n TYPE bigint USING n + 1").await;
    group.admin.fails("WAIT FOR QUEUE q01").await.is("55000", &["stale", "REFRESH SUBSCRIPTION q01"]);
    group.admin.run("REFRESH SUBSCRIPTION q01").await;
    assert_eq!(group.settled("t").await, "1|2|∅\n2|3|∅\n3|3|∅");
}

#[tokio::test]
async fn a_third_table_gets_the_changes_of_both_peers() {
    let group = Group::new(&["", "", ""]).await;
    group.join(&[(0, 1), (1, 0), (0, 2)], "").await;
    group.settled("t").await;
    group.nodes[0].run("INSERT INTO t VALUES (0)").await;
    group.nodes[1].run("INSERT INTO t VALUES (1)").await;
    assert_eq!(group.settled("t").await, "0|∅|∅\n1|∅|∅");
    group.admin.run("STOP QUEUE q10").await;
    group.nodes[0].run("INSERT INTO t VALUES (2)").await;
    // What the dropped subscription has written is still in the trail of the other.
    group.admin.run("WAIT FOR QUEUE q01; DROP QUEUE q01 CASCADE; START QUEUE q10").await;
    assert_eq!(group.settled("t").await.lines().count(), 3);
}

#[tokio::test]
async fn a_ring_and_unalike_peers_are_refused() {
    let group = Group::new(&["", "", ""]).await;
    group.join(&[(0, 1), (1, 2)], "").await;
    group.admin.fails(&Group::link((2, 0), "")).await.is("0A000", &["come back", "not a ring"]);
    group.admin.fails(&Group::link((1, 0), LATEST)).await.is("42P17", &["only one of the peers"]);
    group.join(&[(1, 0), (2, 1), (2, 0)], "").await;
    group.admin.fails("DROP SUBSCRIPTION q10, q21").await.is("0A000", &["come back"]);
    let alter = "ALTER SUBSCRIPTION q01 OPTIONS (ADD CONFLICT_ACTION 'latest')";
    group.admin.fails(alter).await.is("0A000", &["create it anew"]);
}

/// Sets a node's clock.
fn skew(hours: i64) -> String {
    let time = format!("extract(epoch FROM clock_timestamp()) * 1e6 + {hours} * 3600e6");
    format!("ALTER TABLE fedgate_versions_t ALTER fedgate_time SET DEFAULT {time}")
}

#[tokio::test]
async fn the_latest_write_wins_and_none_loses_to_one_that_it_has_seen() {
    let rows = "INSERT INTO t SELECT i, 0 FROM generate_series(1, 5) i";
    let group = Group::new(&[rows, "INSERT INTO t VALUES (1, 9), (9, 9)"]).await;
    group.admin.run(&BOTH_WAYS.map(|link| Group::link(link, LATEST)).join(";")).await;
    assert_eq!(group.settled("t WHERE id IN (1, 9)").await, "1|0|∅\n9|9|∅");
    assert!(group.losers().await.contains("q01|REFRESH|(id)=(1)|duplicate key|applied|0|9"));
    let [first, second] = &group.nodes[..] else { unreachable!() };
    first.run(&format!("{}; UPDATE t SET n = 1 WHERE id = 1", skew(1))).await;
    group.settled("t").await;
    second.run("UPDATE t SET n = n + 1 WHERE id = 1; UPDATE t SET id = 8 WHERE id = 9").await;
    assert_eq!(group.settled("t WHERE id IN (1, 8, 9)").await, "1|2|∅\n8|9|∅");

    group.admin.run("CLEAR EXCEPTIONS; STOP QUEUE ALL").await;
    first.run("UPDATE t SET n = 1 WHERE id IN (2, 3); DELETE FROM t WHERE id = 4; INSERT INTO t VALUES (6, 1)").await;
    second.run("UPDATE t SET n = 2 WHERE id IN (2, 4); DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (6, 2)").await;
    group.admin.run("START QUEUE ALL").await;
    assert_eq!(group.settled("t WHERE id BETWEEN 2 AND 6").await, "2|1|∅\n3|1|∅\n5|0|∅\n6|1|∅");
    assert_eq!(
        group.losers().await,
        "q01|UPDATE|(id)=(2)|different values|applied|1|2\nq10|UPDATE|(id)=(2)|different values|ignored|2|1\n\
         q01|UPDATE|(id)=(3)|missing row|applied|1|∅\nq10|DELETE|(id)=(3)|different values|ignored|∅|1\n\
         q01|DELETE|(id)=(4)|different values|applied|∅|2\nq10|UPDATE|(id)=(4)|missing row|ignored|2|∅\n\
         q01|INSERT|(id)=(6)|duplicate key|applied|1|2\nq10|INSERT|(id)=(6)|duplicate key|ignored|2|1"
    );
    group.admin.run("CLEAR EXCEPTIONS; STOP QUEUE q01").await;
    first.run(&format!("{}; UPDATE t SET n = 5 WHERE id = 5", skew(0))).await;
    second.run("TRUNCATE t; INSERT INTO t VALUES (7)").await;
    group.admin.run("START QUEUE q01").await;
    assert_eq!(group.settled("t").await, "7|∅|∅");
    let lost = "q01|UPDATE|(id)=(5)|missing row|ignored|5|∅\nq10|DELETE|(id)=(5)|different values|applied|∅|5";
    assert_eq!(group.losers().await, lost);
}

#[tokio::test]
async fn versions_come_with_their_triggers_and_go_with_them() {
    let parts = "SELECT (SELECT count(*) FROM pg_trigger WHERE tgname ~ 'fedgate'), (SELECT count(*) FROM pg_proc
        WHERE proname ~ 'fedgate'),
                 to_regclass('fedgate_versions_t')";
    let child = "CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE);
                 ALTER TABLE child REPLICA IDENTITY FULL";
    let group = Group::new(&[
        &format!("{child}; INSERT INTO t VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 2)"),
        child,
    ])
    .await;
    for link in BOTH_WAYS {
        let child =
            Group::link(link, LATEST).replace(".t ", ".child ").replace("SUBSCRIPTION q", "SUBSCRIPTION c") + "_";
        group.admin.run(&format!("{}; {}", Group::link(link, LATEST), child.replace(".t_", ".child"))).await;
    }
    group.settled("child").await;
    assert_eq!(group.nodes[1].run(parts).await, "4|2|fedgate_versions_t");
    group.nodes[1].run("UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2").await;
    assert_eq!((&*group.settled("child").await, &*group.losers().await), ("1|3", ""));

    // A writer needs no rights on the versions, and one that gets round the trigger is found out.
    let guest = format!("guest_{}", group.nodes[0].name);
    group.nodes[0]
        .admin
        .run(&format!(
            "CREATE ROLE {guest}; GRANT INSERT ON t TO {guest}; SET ROLE {guest}; INSERT INTO t VALUES (4); RESET ROLE"
        ))
        .await;
    group.nodes[0].run("ALTER TABLE t DISABLE TRIGGER fedgate_version; UPDATE t SET n = 5").await;
    assert_eq!(group.settled("t").await, "3|5|∅\n4|5|∅");

    group.admin.run("DROP QUEUE q01 CASCADE").await;
    assert_eq!(group.nodes[0].run(parts).await, "4|2|fedgate_versions_t");
    group.admin.run("DROP QUEUE q10 CASCADE").await;
    assert_eq!(join_all(group.nodes.iter().map(|node| node.run(parts))).await, ["0|0|∅"; 2]);
}

#[tokio::test]
async fn two_nodes_converge() {
    converge(2, &BOTH_WAYS).await;
}

#[tokio::test]
async fn a_mesh_converges() {
    converge(3, &MESH).await;
}

#[tokio::test]
async fn a_star_converges() {
    converge(3, &STAR).await;
}

/// All nodes write a few keys, while their clocks differ by hours, queues pause and refresh, and the gateway is killed.
async fn converge(count: usize, links: &[(usize, usize)]) {
    let seed = std::env::var("PEERS_SEED").map_or(3, |seed| seed.parse().unwrap());
    let scripts = [1, 2, 3].map(|node| format!("INSERT INTO t SELECT i * {node}, {node} FROM generate_series(1, 9) i"));
    let mut group = Group::new(&scripts.each_ref().map(String::as_str)[..count]).await;
    group.admin.run(&Vec::from_iter(links.iter().map(|link| Group::link(*link, LATEST))).join(";")).await;
    group.admin.run("ALTER QUEUE q10 OPTIONS (ADD APPLY_AGENTS '2')").await;
    group.settled("t").await;
    let (writers, mut random) = (join_all(group.nodes.iter().map(Source::connect)).await, StdRng::seed_from_u64(seed));
    for round in 0..4 {
        for writer in &writers {
            writer.run(&skew(random.random_range(-2..=2) * i64::from(round % 2))).await;
        }
        let (written, (from, to)) = (Cell::new(0), links[random.random_range(0..links.len())]);
        let writing = join_all(writers.iter().map(|writer| write(writer, random.random(), &written)));
        let mishap = async {
            until("under way", async || written.get() > 30).await;
            match round {
                0 => drop(group.admin.run(&format!("STOP QUEUE q{from}{to}")).await),
                1 => drop(group.admin.run(&format!("REFRESH SUBSCRIPTION q{from}{to}")).await),
                2 => {
                    group.gateway.stop("KILL").await;
                    group.admin = group.gateway.start().await;
                }
                _ => {}
            }
        };
        tokio::join!(writing, mishap);
        group.admin.run("START QUEUE ALL").await;
        group.settled("t").await;
        group.settled("(SELECT id, fedgate_time, fedgate_node FROM fedgate_versions_t WHERE fedgate_time > 0) v").await;
    }
    let outcomes = "SELECT count(DISTINCT outcome), count(DISTINCT conflict) FROM syscat.exceptions";
    assert_eq!(group.admin.run(outcomes).await, "2|3", "seed {seed}");
    let refreshes = "SELECT count(*) FROM syscat.events WHERE kind = 'refresh'";
    assert_eq!(group.admin.run(refreshes).await, "1", "seed {seed}");
}

async fn write(writer: &Client, seed: u64, written: &Cell<usize>) {
    let mut random = StdRng::seed_from_u64(seed);
    let mut statement = || {
        let (id, other, n) = (random.random_range(0..12), random.random_range(0..12), random.random_range(0..1000));
        match random.random_range(0..6) {
            0 | 1 => format!("INSERT INTO t VALUES ({id}, {n}) ON CONFLICT (id) DO UPDATE SET doc = {n};"),
            2 => format!("DELETE FROM t WHERE id = {id};"),
            3 => format!("UPDATE t SET id = {other} WHERE id = {id};"),
            _ => format!("UPDATE t SET n = n + {n} WHERE id IN ({id}, {other});"),
        }
    };
    for turn in 0..80 {
        if let Err(failure) = writer.attempt(&String::from_iter((0..=turn % 3).map(|_| statement()))).await {
            failure.is("23505", &[]);
        }
        written.set(written.get() + 1);
    }
}

#[tokio::test]
async fn a_node_that_joins_undoes_no_change_that_is_on_its_way() {
    let group = Group::new(&["INSERT INTO t SELECT i, 0 FROM generate_series(1, 4) i", ""]).await;
    group.join(&[(0, 1)], "").await;
    group.admin.run("WAIT FOR QUEUE q01").await;
    group.admin.run("STOP QUEUE q01").await;
    group.nodes[1].run("INSERT INTO t VALUES (9, 9)").await;
    group.nodes[0].run("DELETE FROM t WHERE id = 1; UPDATE t SET n = 1 WHERE id = 2").await;
    group.join(&[(1, 0)], "").await;
    group.admin.fails("WAIT FOR QUEUE q10").await.is("55000", &["must arrive first", "START QUEUE q01"]);
    group.admin.run("START QUEUE ALL").await;
    assert_eq!((&*group.settled("t").await, &*group.losers().await), ("2|1|∅\n3|0|∅\n4|0|∅\n9|9|∅", ""));
}

#[tokio::test]
async fn a_mesh_forms_while_a_node_is_written() {
    let group = Group::new(&["INSERT INTO t SELECT i, 0 FROM generate_series(1, 300) i", "", ""]).await;
    let (writer, is_done) = (group.nodes[0].connect().await, Cell::new(false));
    let mut random = StdRng::seed_from_u64(5);
    let writing = until("done", async || {
        let id = random.random_range(1..300);
        let change = format!("DELETE FROM t WHERE id = {id}; UPDATE t SET n = n + 1 WHERE id % 9 = {id} % 9");
        writer.run(&format!("{change}; INSERT INTO t VALUES ({id} + 1, 0) ON CONFLICT DO NOTHING")).await;
        is_done.get()
    });
    let joining = async {
        for (from, to) in MESH {
            group.join(&[(from, to)], "").await;
            group.admin.run(&format!("WAIT FOR QUEUE q{from}{to}")).await;
        }
        is_done.set(true);
    };
    tokio::join!(writing, joining);
    group.settled("t").await;
    assert_eq!(group.losers().await, "");
}

#[tokio::test]
async fn a_row_stays_the_same_row_through_moves_and_spellings_of_its_key() {
    let numeric = "ALTER TABLE t ALTER id TYPE numeric";
    let own = format!("{numeric}; CREATE TABLE own (t numeric REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE)");
    for options in ["", "OPTIONS (CONFLICT_ACTION 'FORCE')", LATEST] {
        let group = Group::new(&[&format!("{numeric}; INSERT INTO t VALUES (1), (5)"), &own]).await;
        group.join(&[(0, 1)], options).await;
        group.settled("t").await;
        group.nodes[1].run("INSERT INTO own VALUES (1), (5)").await;
        let moves =
            "UPDATE t SET id = 2 WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2; UPDATE t SET id = 5.0 WHERE id = 5";
        group.nodes[0].run(moves).await;
        assert_eq!((&*group.settled("t").await, &*group.losers().await), ("3|∅|∅\n5.0|∅|∅", ""), "{options}");
        assert_eq!(group.nodes[1].run("SELECT sum(t)::int FROM own").await, "8", "{options}");
    }
}

#[tokio::test]
async fn a_hub_passes_on_a_row_that_has_only_a_key_and_what_a_dropped_link_has_not() {
    let bare = "ALTER TABLE t DROP n, DROP doc; INSERT INTO t VALUES (1)";
    let group = Group::new(&[bare; 3]).await;
    group.join(&MESH, LATEST).await;
    group.settled("t").await;
    group.admin.run("STOP QUEUE q12").await;
    group.nodes[1].run("INSERT INTO t VALUES (2)").await;
    group.admin.run("WAIT FOR QUEUE q10; WAIT FOR QUEUE q02; DROP QUEUE q12, q21 CASCADE").await;
    assert_eq!(group.settled("t").await, "1\n2");
    group.admin.run("STOP QUEUE q20").await;
    group.nodes[2].run("DELETE FROM t").await;
    group.nodes[1].run("DELETE FROM t; INSERT INTO t VALUES (1)").await;
    group.admin.run("WAIT FOR QUEUE q10; START QUEUE q20").await;
    assert_eq!(group.settled("t").await, "1");
}

#[tokio::test]
async fn versions_that_are_a_strangers_or_of_another_key_are_refused() {
    let group = Group::new(&["", ""]).await;
    let stranger = format!("stranger_{}", group.nodes[1].name);
    let planted = format!(
        "CREATE ROLE {stranger}; CREATE TABLE fedgate_versions_t (); ALTER TABLE fedgate_versions_t OWNER TO {stranger}"
    );
    group.nodes[1].admin.run(&planted).await;
    group.join(&[(0, 1)], LATEST).await;
    group.admin.fails("WAIT FOR QUEUE q01").await.is("55000", &["belongs to another user"]);
    group.nodes[1].admin.run("DROP TABLE fedgate_versions_t").await;
    group.admin.run("START QUEUE q01; WAIT FOR QUEUE q01").await;
    group.nodes[0].run("ALTER TABLE t ALTER id TYPE bigint").await;
    group.admin.fails("REFRESH SUBSCRIPTION q01; WAIT FOR QUEUE q01").await.is("55000", &["another key", "anew"]);
}

#[tokio::test]
async fn restored_peers_merge_by_their_versions_or_wait_to_be_told_which_is_right() {
    for options in [LATEST, ""] {
        let mut group = Group::new(&["INSERT INTO t VALUES (1), (2)", "", ""]).await;
        group.join(&[(0, 1), (1, 0), (1, 2), (2, 1)], options).await;
        group.settled("t").await;
        group.admin.run("STOP QUEUE ALL").await;
        group.nodes[0].run("DELETE FROM t WHERE id = 1").await;
        group.admin = group.gateway.move_by_dump().await;
        group.admin.run("START QUEUE ALL").await;
        match options {
            LATEST => assert_eq!(group.settled("t").await, "2|∅|∅"),
            _ => group.admin.fails("WAIT FOR QUEUE q10").await.is("55000", &["restored from a dump"]),
        }
    }
}

#[tokio::test]
async fn the_gateway_gives_way_to_a_user_whom_it_would_deadlock() {
    let group = Group::new(&["INSERT INTO t VALUES (1, 0), (2, 0)", ""]).await;
    group.join(&BOTH_WAYS, LATEST).await;
    group.settled("t").await;
    let user = group.nodes[1].connect().await;
    user.run("BEGIN; UPDATE t SET n = 2 WHERE id = 2").await;
    group.nodes[0].run("UPDATE t SET n = 1").await;
    group.nodes[1].until_waiting("transactionid").await;
    user.run("UPDATE t SET n = 2 WHERE id = 1; COMMIT").await;
    assert_eq!(group.settled("t").await, "1|2|∅\n2|1|∅");
    assert_eq!(group.admin.run("SELECT message FROM syscat.events WHERE kind = 'fault'").await, "");
}

#[tokio::test]
async fn a_refresh_loses_no_write_at_its_target_and_a_lost_link_is_told() {
    let group = Group::new(&["INSERT INTO t VALUES (0, 0)"; 3]).await;
    group.join(&BOTH_WAYS, "").await;
    group.settled("t").await;
    let (writer, is_done, count) = (group.nodes[1].connect().await, Cell::new(false), Cell::new(0));
    let writing = until("done", async || {
        writer.run("UPDATE t SET n = n + 1 WHERE id = 0; INSERT INTO t SELECT n FROM t WHERE id = 0").await;
        count.set(count.get() + 1);
        is_done.get()
    });
    let refreshing = async {
        for _ in 0..4 {
            group.admin.run("REFRESH SUBSCRIPTION q01; WAIT FOR QUEUE q01").await;
        }
        is_done.set(true);
    };
    tokio::join!(writing, refreshing);
    group.admin.run("WAIT FOR QUEUE q10").await;
    for node in &group.nodes[..2] {
        assert_eq!(node.run("SELECT count(*) - 1, max(n) FROM t").await, format!("{0}|{0}", count.get()));
    }

    group.nodes[2].run("DELETE FROM t").await;
    group.join(&[(0, 2), (2, 0), (1, 2), (2, 1)], "").await;
    assert_eq!(group.settled("t").await.lines().count(), count.get() + 1);
    group.admin.fails("DROP QUEUE q12 CASCADE; WAIT FOR QUEUE q02").await.is("55000", &["stale", "is gone"]);
}
