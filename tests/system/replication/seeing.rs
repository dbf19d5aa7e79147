//! WAIT FOR QUEUE, VERIFY SUBSCRIPTION, the views and the metrics.

use std::cell::Cell;

use super::{FILLED, Kind, Pair, TABLE, for_each_target};
use crate::rig::{Source, assert_contains, project_file, until};

for_each_target!(verify_lists_the_keys_that_differ_while_the_source_is_written);

async fn verify_lists_the_keys_that_differ_while_the_source_is_written(kind: Kind) {
    let pair = Pair::of(kind, FILLED, TABLE).await;
    pair.subscribe("t", "").await;
    assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t").await, "");
    pair.target
        .run("DELETE FROM t WHERE id = 2; UPDATE t SET doc = '' WHERE id = 10; INSERT INTO t (id) VALUES (500)")
        .await;
    let (differences, is_done) = ("(id)=(2)|missing\n(id)=(10)|different\n(id)=(500)|extra", Cell::new(false));
    let writing = until("done", async || {
        pair.source.run("UPDATE t SET n = n + 1 WHERE id > 90; INSERT INTO t SELECT min(id) - 1 FROM t").await;
        is_done.get()
    });
    let verifying = async {
        for _ in 0..5 {
            assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t").await, differences);
        }
        is_done.set(true);
    };
    tokio::join!(writing, verifying);
    pair.admin.run("WAIT FOR QUEUE q; STOP QUEUE q").await;
    pair.source.run("INSERT INTO t SELECT generate_series(1000, 3000)").await;
    assert_eq!(pair.admin.run("VERIFY SUBSCRIPTION t").await.lines().count(), 1000);
}

#[tokio::test]
async fn a_wait_can_be_cancelled_and_never_waits_for_its_own_transaction() {
    let pair = Pair::flowing().await;
    let holder = pair.target.postgres().connect().await;
    holder.run("BEGIN; LOCK t").await;
    let waiting = pair.admin.start("UPDATE src.t SET n = 1; WAIT FOR QUEUE q");
    pair.target.postgres().until_waiting("relation").await;
    pair.admin.cancel().await;
    waiting.await.unwrap().unwrap_err().is("57014", &[]);
    let waiting = pair.admin.start("WAIT FOR QUEUE q");
    pair.gateway.connect().await.run("STOP QUEUE q").await;
    waiting.await.unwrap().unwrap_err().is("55000", &["STOP QUEUE"]);
    pair.target.postgres().until_idle().await;
    holder.run("COMMIT").await;
    pair.admin.fails("BEGIN; START QUEUE q; WAIT FOR QUEUE q").await.is("25001", &["COMMIT first"]);
    assert_eq!(pair.admin.run("ROLLBACK; START QUEUE q; WAIT FOR QUEUE q; SELECT sum(n) FROM dst.t").await, "100");
    pair.admin.fails("WAIT FOR QUEUE r").await.is("42704", &["CREATE QUEUE"]);
}

#[tokio::test]
async fn the_views_and_the_metrics_show_state_lag_and_rate() {
    let pair =
        Pair::with(Kind::Postgres, Source::logical(FILLED).await, TABLE, &[("METRICS_LISTEN", "127.0.0.1:0")]).await;
    pair.subscribe("t", "CAPTURE_LOAD 'r'").await;
    pair.agrees("t").await;
    pair.after("UPDATE t SET n = 1", &["t"]).await;
    let sql =
        "SELECT queue, source_table, target_table, state, rows_loaded, changes, options FROM syscat.subscriptions";
    assert_eq!(pair.admin.run(sql).await, "q|public.t|public.t|active|100|100|{CAPTURE_LOAD=R}");
    pair.admin
        .until("SELECT source, target, state, transactions, lag_seconds FROM syscat.queues", "src|dst|running|1|0.000")
        .await;
    let url = format!("http://127.0.0.1:{}/metrics", pair.gateway.announced("metrics at http://127.0.0.1:").unwrap());
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let metrics = agent.get(url).call().unwrap().body_mut().read_to_string().unwrap();
    let expected = [
        "queue_state{queue=\"q\",state=\"running\"} 1",
        "subscription_changes_total{subscription=\"t\"} 100",
        "queue_lag_seconds{",
    ];
    assert_contains(&metrics, &expected);
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE fedgate_")?.split(' ').next()) {
        assert_contains(&project_file("docs/operations.md"), &[&format!("`{name}`")]);
    }
    until("busy", async || {
        pair.source.run("UPDATE t SET n = 2").await;
        pair.admin.run("SELECT changes_per_second > 0 FROM syscat.queues").await == "t"
    })
    .await;
    pair.admin.run("STOP QUEUE q; ALTER SUBSCRIPTION t RENAME TO u").await;
    pair.source.run("UPDATE t SET n = 3").await;
    pair.admin
        .until("SELECT q.lag_seconds > 0, s.name, s.state FROM syscat.queues q, syscat.subscriptions s", "t|u|waiting")
        .await;
    let events = pair.admin.run("SELECT server, queue, subscription, kind FROM syscat.events ORDER BY id").await;
    assert_eq!(events, "src|q|t|loaded\nsrc|q|∅|paused");
}
