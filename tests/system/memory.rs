//! What the engine holds: it spills or fails at the limit, and wide rows come in small batches.

use std::path::Path;

use crate::rig::{Gateway, Raw, Source, until};

const LIMIT: [(&str, &str); 1] = [("MEMORY_LIMIT", "32MB")];
/// 120 MB, in no order.
const LARGE: &str =
    "(SELECT n * 7919 % 120000 AS k, lpad(n::text, 1000) AS pad FROM generate_series(1, 120000) n OFFSET 0)";

fn files_in(dir: &Path) -> usize {
    let entries = std::fs::read_dir(dir).unwrap().flatten();
    entries.map(|entry| if entry.path().is_dir() { files_in(&entry.path()) } else { 1 }).sum()
}

#[tokio::test]
async fn sorts_and_groupings_spill() {
    let (gateway, client) = Gateway::with(&LIMIT).await;
    let numbered = format!("SELECT k, pad, row_number() OVER (ORDER BY k) AS place FROM {LARGE} t");
    let in_place = format!("SELECT count(*), sum(length(pad)) FROM ({numbered}) s WHERE place = k + 1");
    assert_eq!(client.run(&in_place).await, "120000|120000000");
    let groups =
        "SELECT lpad((n % 400000)::text, 60) AS k, count(*) AS size FROM generate_series(1, 800000) n GROUP BY 1";
    let sorted = format!("SELECT k, size, row_number() OVER (ORDER BY k) AS place FROM ({groups}) g");
    let checked = format!("SELECT count(*), min(size), max(size) FROM ({sorted}) s WHERE place = k::int + 1");
    assert_eq!(client.run(&checked).await, "400000|2|2");
    assert!(gateway.peak_megabytes() < 120, "{} MB", gateway.peak_megabytes());
    until("removed", async || files_in(&gateway.path("data/spill")) == 0).await;
}

#[tokio::test]
async fn temporary_files_outlast_neither_a_cancel_nor_a_kill() {
    let (mut gateway, client) = Gateway::with(&LIMIT).await;
    let (dir, sort) = (
        gateway.path("data/spill"),
        "SELECT lpad('', 999 + n % 2) FROM generate_series(1, 2000000000) n ORDER BY n, 1",
    );
    let running = client.start(sort);
    until("spilling", async || files_in(&dir) > 1).await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    until("removed", async || files_in(&dir) == 0).await;

    let _running = client.start(sort);
    until("spilling", async || files_in(&dir) > 1).await;
    gateway.stop("KILL").await;
    let client = gateway.start().await;
    assert_eq!(files_in(&dir), 0);

    std::fs::remove_dir_all(&dir).unwrap();
    client.fails(sort).await.is("58030", &["temporary file"]);
}

#[tokio::test]
async fn what_cannot_spill_fails_and_gives_its_memory_back() {
    let (gateway, client) = Gateway::with(&LIMIT).await;
    let fitting = LARGE.replace("1, 120000", "1, 12000");
    for query in [
        format!("SELECT max(a.pad), max(b.pad) FROM {LARGE} a JOIN {LARGE} b USING (k)"),
        format!("SELECT max(a.pad), max(b.pad) FROM {LARGE} a JOIN {LARGE} b ON a.k < b.k - 200000"),
        format!("SELECT max(pad), max(n) FROM (SELECT pad, count(*) OVER () AS n FROM {LARGE} t) w"),
        format!("SELECT max(pad), max(n) FROM (SELECT pad, lead(k, 200000) OVER () AS n FROM {LARGE} t) w"),
        format!("SELECT length(string_agg(pad, '')) FROM {LARGE} t"),
    ] {
        client.fails(&query).await.is("53200", &["32 MB", "--memory-limit"]);
        let join = format!("SELECT count(*) FROM {fitting} a JOIN {fitting} b ON a.pad = b.pad");
        assert_eq!(client.run(&join).await, "12000");
    }
    assert!(gateway.peak_megabytes() < 150, "{} MB", gateway.peak_megabytes());
}

#[tokio::test]
async fn a_stalled_reader_of_four_gigabytes_of_wide_rows_costs_little() {
    let script = "CREATE TABLE keys AS SELECT generate_series(1, 4096) AS id; ANALYZE keys;
                  CREATE VIEW wide AS SELECT id, repeat('x', 1048576 + id % 2) AS pad FROM keys";
    let (source, (gateway, observer)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("relayed", &source, "").await;
    gateway.attach("scanned", &source, ", PUSHDOWN 'N'").await;
    for query in [
        "SELECT * FROM relayed.wide",
        "SELECT * FROM scanned.wide WHERE id > 0",
        "SELECT * FROM scanned.wide JOIN relayed.keys USING (id)",
        "SELECT * FROM relayed.keys k JOIN scanned.wide w ON k.id >= w.id",
        "SELECT * FROM relayed.keys, (SELECT pad FROM scanned.wide LIMIT 1) w",
        "SELECT repeat('x', 1048576 + id % 2) FROM scanned.keys",
        "SELECT * FROM (SELECT n, repeat('x', 1048576 * least(n, 1)) FROM generate_series(0, 4096) n) w JOIN relayed.keys ON id = n",
    ] {
        let mut client = Raw::log_in(&gateway).await;
        client.query(query).send().await;
        client.skip_rows(1).await;
        gateway.until_resting().await;
        assert!(gateway.peak_megabytes() < 100, "{query}: {} MB", gateway.peak_megabytes());
        drop(client);
        observer.until("SELECT count(*) FROM syscat.remote_queries", "0").await;
    }
}

#[tokio::test]
async fn many_small_sorts_are_held_to_the_limit_too() {
    let (_gateway, client) = Gateway::with(&LIMIT).await;
    let sort = "SELECT lpad(n::text, 1000) FROM generate_series(1, 6000) n ORDER BY 1";
    let cursors: String = (0..40).map(|n| format!("DECLARE c{n} CURSOR FOR {sort}; FETCH c{n};")).collect();
    client.fails(&cursors).await.is("53200", &[]);
}

#[tokio::test]
async fn a_join_changes_sides_when_its_estimate_proves_wrong() {
    let script =
        "CREATE TABLE grown (k int, pad text); CREATE TABLE keys AS SELECT generate_series(-2, 9) AS k; ANALYZE;
                  CREATE VIEW hidden AS TABLE grown; CREATE VIEW hidden_keys AS TABLE keys";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::with(&LIMIT).await);
    gateway.attach("one", &source, ", PUSHDOWN 'N'").await;
    gateway.attach("two", &source, "").await;
    source.admin.run("INSERT INTO grown SELECT nullif(n, 5), repeat('x', 1000) FROM generate_series(1, 40000) n").await;
    for tables in [
        "one.grown g JOIN two.keys s ON g.k = s.k",
        "one.grown g LEFT JOIN two.keys s ON g.k = s.k",
        "one.grown g FULL JOIN two.keys s ON g.k = s.k",
        "one.grown g JOIN two.keys s ON g.k < s.k",
        "one.grown g, (SELECT k FROM two.keys WHERE k = 1) s",
        "(SELECT * FROM one.grown WHERE k NOT IN (SELECT k FROM two.keys)) g, (VALUES (1)) s (k)",
        "two.hidden_keys s JOIN one.hidden g ON g.k = s.k",
    ] {
        let totals = format!("SELECT count(*), sum(g.k), sum(s.k), sum(length(pad)) FROM {tables}");
        assert_eq!(client.run(&totals).await, source.admin.run(&totals.replace("one.", "").replace("two.", "")).await);
        assert_eq!(client.run(&format!("SELECT s.k, pad FROM {tables} OFFSET 1 LIMIT 3")).await.lines().count(), 3);
    }
}
