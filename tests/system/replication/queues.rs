//! Defining, stopping, starting and dropping.

use super::{FILLED, Kind, Pair, TABLE};
use crate::rig::{Source, assert_contains, psql};

const STATES: &str = "SELECT name, state FROM syscat.queues ORDER BY 1";
const KEPT: &str = "SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), count(*)
    FROM pg_publication";

/// The pair, and the target of a second queue `r` from its source.
async fn forked() -> (Pair, Source) {
    let (pair, second) = (Pair::flowing().await, Source::new(TABLE).await);
    pair.gateway.attach("second", &second, "").await;
    let sql = "CREATE QUEUE r FROM SERVER src TO SERVER second;
               CREATE SUBSCRIPTION u ON QUEUE r INTO second.t AS SELECT * FROM src.t; WAIT FOR QUEUE r";
    pair.admin.run(sql).await;
    (pair, second)
}

#[tokio::test]
async fn a_failing_queue_stops_alone_at_the_transaction_and_says_why() {
    let (pair, second) = forked().await;
    assert_eq!(pair.source.run(KEPT).await, "1|1");
    pair.target.run("DELETE FROM t WHERE id = 5").await;
    pair.admin.run("STOP QUEUE q").await;
    pair.is_stopped().await.is("55000", &["STOP QUEUE", "START QUEUE q"]);
    for id in 1..10 {
        pair.source.run(&format!("UPDATE t SET n = 0 WHERE id IN ({id}, 10 + {id})")).await;
    }
    pair.admin.run("START QUEUE q; WAIT FOR QUEUE r").await;
    pair.is_stopped().await.is("55000", &["queue \"q\" is stopped", "has no row with (id)=(5) to update"]);
    assert_eq!(pair.admin.run(STATES).await, "q|failed\nr|running");
    let changed = "SELECT count(*) FROM t WHERE n = 0";
    assert_eq!([pair.target.run(changed).await, second.run(changed).await], ["8", "18"]);
    pair.target.run("INSERT INTO t VALUES (5), (200)").await;
    pair.source.run("INSERT INTO t VALUES (200, 1)").await;
    pair.admin.run("START QUEUE q").await;
    pair.is_stopped().await.is("55000", &["duplicate key", "(id)=(200)"]);
    assert_eq!(pair.refreshes().await, 2);
    pair.admin.run("REFRESH SUBSCRIPTION t").await;
    pair.agrees("t").await;
}

#[tokio::test]
async fn error_action_s_stops_the_sources_queues_and_a_start_up_tries_them_again() {
    let (mut pair, _second) = forked().await;
    pair.admin
        .run("ALTER QUEUE q OPTIONS (ERROR_ACTION 'S'); CREATE QUEUE s FROM SERVER src TO SERVER dst; STOP QUEUE s")
        .await;
    pair.target.run("ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0)").await;
    pair.source.run("UPDATE t SET n = 0").await;
    pair.admin.until(STATES, "q|failed\nr|failed\ns|stopped").await;
    pair.admin.fails("WAIT FOR QUEUE r").await.is("55000", &["queue \"q\" has failed", "positive"]);
    pair.target.run("ALTER TABLE t DROP CONSTRAINT positive").await;
    let gateway = &mut pair.gateway;
    assert!(gateway.stop("TERM").await.success());
    gateway.serve(gateway.command("serve").arg("--start-all-queues=false")).await;
    pair.admin = gateway.connect().await;
    pair.is_stopped().await.is("55000", &["positive"]);
    pair.meanwhile("").await;
    pair.agrees("t").await;
    pair.admin.run("WAIT FOR QUEUE r").await;
    assert_eq!(pair.admin.run(STATES).await, "q|running\nr|running\ns|stopped");
    pair.admin.run("STOP QUEUE ALL; BEGIN; START QUEUE ALL; ROLLBACK; STOP QUEUE ALL").await;
    assert_eq!(pair.admin.run(STATES).await, "q|stopped\nr|stopped\ns|stopped");
}

#[tokio::test]
async fn a_drop_takes_the_slot_and_the_publication_with_the_last_subscription() {
    let (pair, second) = forked().await;
    pair.admin.fails("DROP QUEUE r").await.is("2BP01", &["subscription \"u\""]);
    pair.admin.fails("DROP NICKNAME src.t").await.is("2BP01", &["subscription \"t\""]);
    pair.admin.run("DROP QUEUE r CASCADE").await;
    assert_eq!([pair.source.run(KEPT).await, second.run("SELECT count(*) FROM fedgate_position").await], ["1|1", "0"]);
    pair.admin.run("DROP SUBSCRIPTION t; DROP SUBSCRIPTION IF EXISTS t; WAIT FOR QUEUE q").await;
    assert_eq!(pair.source.run(&format!("DELETE FROM t WHERE id > 3; {KEPT}")).await, "0|0");
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    pair.admin.run("DROP SERVER src CASCADE").await;
    assert_eq!(pair.source.run(KEPT).await, "0|0");
    assert_eq!(
        std::fs::read_dir(pair.gateway.path("data/replication")).unwrap().count(),
        1,
        "only the journal is left"
    );
}

#[tokio::test]
async fn a_drop_while_the_source_is_away_warns_and_is_finished_later() {
    let mut pair = Pair::flowing().await;
    let proxies = pair.proxies().await;
    pair.agrees("t").await;
    proxies[0].refuse(true);
    let shown = psql(&pair.gateway).args(["-c", "DROP QUEUE q CASCADE"]).output().await.unwrap();
    assert_contains(&String::from_utf8_lossy(&shown.stderr), &["WARNING", "SELECT pg_drop_replication_slot('fedgate_"]);
    pair.meanwhile("").await;
    proxies[0].refuse(false);
    pair.source.admin.until(KEPT, "0|0").await;
}

#[tokio::test]
async fn an_unfit_server_is_refused_with_the_mend() {
    let (pair, plain) = (Pair::new(TABLE, TABLE).await, Source::new(TABLE).await);
    pair.gateway.attach("plain", &plain, "").await;
    pair.admin.run("CREATE SERVER lake WRAPPER file OPTIONS (PATH '.')").await;
    let queue = async |rest: &str| pair.admin.fails(&format!("CREATE QUEUE r FROM SERVER {rest}")).await;
    queue("plain TO SERVER dst").await.is("55000", &["ALTER SYSTEM SET wal_level = logical"]);
    queue("lake TO SERVER dst").await.is("0A000", &["source is PostgreSQL"]);
    queue("src TO SERVER lake").await.is("0A000", &["target is PostgreSQL, MySQL or SQLite"]);
    queue("src TO SERVER dst OPTIONS (ERROR_ACTION 'X')").await.is("HV024", &["'Q', 'S'"]);
    queue("src TO SERVER dst OPTIONS (POSITION_SCHEMA 'information_schema')")
        .await
        .is("42501", &["GRANT CREATE ON SCHEMA"]);
    let (admin, user) = (&pair.source.admin, &pair.source.name);
    admin.run(&format!("REVOKE CREATE ON DATABASE {user} FROM {user}")).await;
    queue("src TO SERVER dst").await.is("42501", &[&format!("GRANT CREATE ON DATABASE {user} TO {user}")]);
    admin.run(&format!("ALTER ROLE {user} NOREPLICATION")).await;
    queue("src TO SERVER dst").await.is("42501", &[&format!("ALTER ROLE {user} REPLICATION")]);
    assert_eq!(pair.admin.run(STATES).await, "q|running");
}

#[tokio::test]
async fn an_unfit_table_or_query_is_refused_with_the_mend() {
    let source = format!(
        "{TABLE}; CREATE TABLE keyless (id int); CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
         CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY); CREATE VIEW seen AS SELECT 1 AS id;
         CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (parent);
         CREATE TABLE guarded (id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY,
             FORCE ROW LEVEL SECURITY;
         CREATE TABLE wide (id int PRIMARY KEY, more int); CREATE TABLE derived (id int PRIMARY KEY,
             n int GENERATED ALWAYS AS (id) STORED);
         RESET ROLE; CREATE TABLE alien (id int PRIMARY KEY)"
    );
    let pair = Pair::new(&source, &format!("{TABLE}; CREATE VIEW v AS TABLE t")).await;
    for (into, query, state, mend) in [
        ("dst.t", "* FROM src.keyless", "55000", "ALTER TABLE public.keyless REPLICA IDENTITY FULL"),
        ("dst.t", "* FROM src.deferred", "55000", "not deferrable"),
        ("dst.t", "* FROM src.unlogged", "55000", "ALTER TABLE public.unlogged SET LOGGED"),
        ("dst.t", "* FROM src.seen", "42809", "is not a table"),
        ("dst.t", "* FROM src.parent", "0A000", "public.heir inherits"),
        ("dst.t", "* FROM src.guarded", "42501", "BYPASSRLS"),
        ("dst.t", "* FROM src.alien", "42501", "ALTER TABLE public.alien OWNER TO"),
        ("dst.t", "* FROM src.wide", "42703", "has no column \"more\""),
        ("dst.t", "* FROM src.derived", "0A000", "generated at the source"),
        ("dst.t", "n FROM src.t", "42P17", "lacks column \"id\""),
        ("dst.t", "id, n AS id FROM src.t", "42701", "more than once"),
        ("dst.t", "nothing FROM src.t", "42703", "\"nothing\""),
        ("dst.t", "* FROM src.t, src.wide", "0A000", "one nickname"),
        ("dst.t", "DISTINCT id FROM src.t", "0A000", "one nickname"),
        ("dst.t", "* FROM src.t LIMIT 1", "0A000", "one nickname"),
        ("dst.t", "* FROM dst.t", "42809", "not on the source server"),
        ("src.wide", "id FROM src.t", "42809", "not on the target server"),
        ("dst.v", "* FROM src.t", "42809", "is a view"),
    ] {
        pair.admin
            .fails(&format!("CREATE SUBSCRIPTION s ON QUEUE q INTO {into} AS SELECT {query}"))
            .await
            .is(state, &[mend]);
    }
    pair.admin.run("CREATE QUEUE own FROM SERVER src TO SERVER src").await;
    let within = |name, into, from| {
        format!("CREATE SUBSCRIPTION {name} ON QUEUE own INTO src.{into} AS SELECT id FROM src.{from}")
    };
    pair.admin.fails(&within("a", "t", "t")).await.is("0A000", &["come back"]);
    assert_eq!(pair.source.run(&format!("UPDATE keyless SET id = 1; {KEPT}")).await, "0|0");
    pair.admin.run(&within("a", "wide", "t")).await;
    assert_eq!(pair.admin.run("INSERT INTO src.t VALUES (4); WAIT FOR QUEUE own; TABLE src.wide").await, "4|∅");
}

#[tokio::test]
async fn only_a_superuser_runs_or_sees_replication() {
    let pair = Pair::flowing().await;
    let ann = pair.gateway.add_user("ann").await;
    pair.admin.run("GRANT USAGE ON SCHEMA src TO ann; ALTER NICKNAME src.t OWNER TO ann").await;
    for sql in [
        "CREATE QUEUE r FROM SERVER src TO SERVER dst",
        &Pair::subscription("t", ""),
        "STOP QUEUE q",
        "REFRESH SUBSCRIPTION t",
        "ALTER QUEUE q RENAME TO r",
        "DROP SUBSCRIPTION t",
        "DROP NICKNAME src.t CASCADE",
        "WAIT FOR QUEUE q",
        "VERIFY SUBSCRIPTION t",
        "SWITCH SERVER src TO (PORT '1')",
    ] {
        ann.fails(sql).await.is("42501", &[]);
    }
    assert_eq!(ann.run("TABLE syscat.queues; TABLE syscat.subscriptions; TABLE syscat.events").await, "");
}

#[tokio::test]
async fn a_dump_restores_the_definitions_and_no_position() {
    let late = "; CREATE TABLE late (id int PRIMARY KEY)";
    let mut pair = Pair::of(Kind::Postgres, &[FILLED, late].concat(), &[TABLE, late].concat()).await;
    pair.admin
        .run(
            "CREATE SUBSCRIPTION t ON QUEUE q INTO dst.public.t OPTIONS (OWNS 'doc IS NULL') AS SELECT id, n,
        doc FROM src.t",
        )
        .await;
    pair.subscribe("late", "LOAD_TYPE 'NONE'").await;
    pair.admin.run("WAIT FOR QUEUE q; STOP QUEUE q").await;
    pair.source.run("DELETE FROM t WHERE id > 3; INSERT INTO late VALUES (1)").await;
    pair.admin = pair.gateway.move_by_dump().await;
    pair.admin.run("START QUEUE q").await;
    pair.is_stopped().await.is("55000", &["restored from a dump", "REFRESH SUBSCRIPTION late"]);
    pair.admin.run("REFRESH SUBSCRIPTION late").await;
    pair.after("", &["t", "late"]).await;
}
