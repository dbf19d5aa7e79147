//! Statements that stop their own sources, and those that share one connection.

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Phase, Scene, Subject};
use crate::rig::Raw;

pub(super) async fn a_satisfied_limit_stops_the_source<S: Subject>() {
    let scene = Scene::<S>::new(&[]).await;
    for query in [
        "SELECT * FROM s.halfway",
        "SELECT * FROM s.halfway WHERE id % 5000 = 0",
        "SELECT h.id FROM s.halfway h JOIN other.small o ON o.id = h.id",
        "SELECT h.id FROM other.many o JOIN s.halfway h ON o.id = h.id",
        "SELECT h.id FROM other.small o RIGHT JOIN s.halfway h ON o.id = h.id",
        "SELECT h.id FROM other.small o JOIN s.halfway h ON o.id >= h.id",
        "SELECT h.id FROM other.small, s.halfway h",
        "SELECT id FROM s.halfway WHERE id IN (SELECT id FROM other.small)",
        "SELECT h.id FROM s.halfway h JOIN other.small a ON a.id = h.id JOIN other.many b ON b.id = h.id",
        "SELECT h.id FROM s.small a JOIN s.halfway h ON a.id = h.id JOIN other.small b ON b.id = h.id",
        "SELECT h.id FROM other.halfway h JOIN s.small a ON a.id = h.id",
        "SELECT * FROM s.halfway UNION ALL SELECT * FROM other.slow",
    ] {
        assert_eq!(scene.observer.run(&format!("{query} LIMIT 3")).await.lines().count(), 3, "{query}");
        scene.until_clean().await;
    }
    // The connection goes on to the next scan, in the same snapshot.
    let limited = |rows| format!("(SELECT id FROM s.halfway WHERE id % 2 = 0 LIMIT {rows}) AS l{rows}");
    let query = format!("SELECT count(*) FROM {}, s.small, {}, other.small o", limited(5), limited(2));
    assert_eq!(scene.observer.run(&query).await, "90");
    let first = "SELECT id FROM s.halfway WHERE length(repeat('x', id % 2000)) = 0 AND id / 20000 = 1 LIMIT 1";
    let subqueries = format!("SELECT ({first}), (SELECT count(*) FROM s.small) FROM other.small LIMIT 1");
    assert_eq!(scene.observer.run(&subqueries).await, "20000|3");
    scene.until_clean().await;
}

pub(super) async fn a_failing_sibling_stops_the_source<S: Subject>() {
    let scene = Scene::<S>::new(&[]).await;
    for (phase, busy, broken) in [
        (Phase::Locked, "s.guarded", "other.broken"),
        (Phase::Silent, "s.slow", "other.broken"),
        (Phase::MidResult, "s.halfway", "other.broken"),
        (Phase::Silent, "other.slow", "s.broken"),
    ] {
        for tables in [format!("{busy} a JOIN {broken} b"), format!("{broken} b JOIN {busy} a")] {
            scene.subject.obstruct(phase).await;
            scene.observer.fails(&format!("SELECT count(*) FROM {tables} USING (id)")).await.is("22003", &[]);
            scene.until_sources_are_free(phase).await;
            scene.observer.until("SELECT count(*) FROM syscat.remote_queries", "0").await;
            scene.subject.clear_obstructions().await;
            scene.until_clean().await;
        }
    }
    let dividing = "SELECT 1 / (h.id - 20000) FROM s.halfway h JOIN other.many USING (id) LIMIT 25000";
    scene.observer.fails(dividing).await.is("22012", &[]);
    scene.until_clean().await;
}

pub(super) async fn more_scans_than_connections_do_not_deadlock<S: Subject>() {
    let scene = Scene::<S>::new(&[]).await;
    scene.observer.run("ALTER SERVER other OPTIONS (ADD MAX_CONNECTIONS '1')").await;
    let clients = (0..6).map(async |client| {
        let (one, two) = if client % 2 == 0 { ("s", "other") } else { ("other", "s") };
        let joins = format!("JOIN {two}.small b USING (id) JOIN {one}.many c USING (id) JOIN {two}.many d USING (id)");
        scene.gateway.connect().await.run(&format!("SELECT count(*) FROM {one}.many a {joins}")).await
    });
    assert_eq!(join_all(clients).await, ["3"; 6]);
    scene.until_clean().await;
}

pub(super) async fn a_stalled_reader_costs_little_memory<S: Subject>() {
    let scene = Scene::<S>::new(&[]).await;
    for query in ["SELECT * FROM s.flood", "SELECT * FROM s.flood JOIN other.many USING (id)"] {
        let mut client = Raw::log_in(&scene.gateway).await;
        client.parse("", query).bind("", "", &[]).execute("", 0).message(b'S', &[]).send().await;
        Phase::SlowClient.until_reached(&scene, client.handle).await;
        assert!(scene.gateway.peak_megabytes() < 100, "{} MB", scene.gateway.peak_megabytes());
        drop(client);
        scene.until_clean().await;
    }
}

/// The cancels come at random moments: before, during and just after their statements.
pub(super) async fn a_storm_of_cancels_spares_a_bystander<S: Subject>() {
    const QUERIES: [&str; 4] =
        ["SELECT * FROM s.slow", "SELECT * FROM s.small", "SELECT max(id) FROM s.many", "SELECT * FROM s.halfway"];
    let scene = Scene::<S>::new(&[]).await;
    let storm = join_all((0..4).map(async |seed| {
        let (client, mut random, mut stopped) = (scene.gateway.connect().await, StdRng::seed_from_u64(seed), 0);
        for _ in 0..50 {
            let mut running = client.start(QUERIES.choose(&mut random).unwrap());
            let outcome = loop {
                let delay = std::time::Duration::from_micros(random.random_range(0..30_000));
                match tokio::time::timeout(delay, &mut running).await {
                    Ok(outcome) => break outcome.unwrap(),
                    Err(_) => client.cancel().await,
                }
            };
            stopped += outcome.map_err(|failure| failure.is("57014", &["user request"])).map_or(1, |_| 0);
        }
        stopped
    }));
    let mut answered = 0;
    let standing_by = async {
        loop {
            assert_eq!(scene.observer.run("SELECT count(*), sum(id) FROM s.many").await, "50000|1250025000");
            answered += 1;
        }
    };
    let stopped: usize = tokio::select! {
        stopped = storm => stopped.into_iter().sum(),
        never = standing_by => never,
    };
    assert!(stopped > 50 && answered > 0, "{stopped} stopped, {answered} answered");
    scene.until_clean().await;
}
