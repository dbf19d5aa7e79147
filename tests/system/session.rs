//! Settings, transactions, cursors and LIST APPLICATIONS.

use crate::rig::{Gateway, Source, assert_contains};

#[tokio::test]
async fn settings_are_set_shown_and_reset() {
    let (_gateway, client) = Gateway::new().await;
    for (assignment, name, shown, default) in [
        (
            "search_path TO Sales, \"My, \"\"Schema\", 'x y'",
            "search_path",
            "sales, \"My, \"\"Schema\", \"x y\"",
            "\"$user\", public",
        ),
        ("TimeZone = 'europe/berlin'", "TIME ZONE", "Europe/Berlin", "UTC"),
        ("statement_timeout = 120000", "statement_timeout", "2min", "0"),
        ("SESSION statement_timeout TO '90.5 s'", "statement_timeout", "90500ms", "0"),
    ] {
        assert_eq!(client.run(&format!("SET {assignment}; SHOW {name}")).await, shown);
        assert_eq!(client.run(&format!("RESET {name}; SHOW {name}")).await, default);
    }
    for (zone, shown) in
        [("'Asia/Kolkata'", "05:30:00+05:30"), ("'GMT-02:00'", "02:00:00+02"), ("-3.5", "20:30:00-03:30")]
    {
        assert!(
            client.run(&format!("SET TIME ZONE {zone}; SELECT timestamptz '2024-01-02 00:00Z'")).await.ends_with(shown)
        );
    }
    client.fails("SET TimeZone = 'Mars/Olympus'").await.is("22023", &["Mars/Olympus"]);
    client.fails("SET statement_timeout = 'soon'").await.is("22023", &["statement_timeout"]);
    client.fails("SET work_mem = '1GB'").await.is("42704", &["search_path"]);
    client.fails("SET DateStyle = 'German'").await.is("55P02", &["ISO, MDY"]);
    client.fails("SET client_encoding = 'LATIN1'").await.is("22023", &["UTF8"]);
}

#[tokio::test]
async fn settings_follow_their_transaction() {
    let (_gateway, client) = Gateway::new().await;
    assert_eq!(client.run("BEGIN; SET TimeZone = 'Asia/Tokyo'; ROLLBACK; SHOW TimeZone").await, "UTC");
    client.run("BEGIN; SET TimeZone = 'Asia/Tokyo'; SET LOCAL TimeZone = 'Asia/Dubai'").await;
    assert_eq!(client.run("SHOW TimeZone; COMMIT; SHOW TimeZone").await, "Asia/Dubai\nAsia/Tokyo");
    client.fails("BEGIN READ ONLY; CREATE SCHEMA s").await.is("25006", &[]);
    client.run("ROLLBACK; CREATE SCHEMA s").await;
    client.fails("BEGIN ISOLATION LEVEL REPEATABLE READ").await.is("0A000", &["READ COMMITTED"]);
}

#[tokio::test]
async fn a_transaction_reads_what_is_committed_and_holds_no_source() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t AS SELECT 1 AS n").await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    assert_eq!(client.run("BEGIN; SET search_path = nowhere, erp; SELECT count(*) FROM t").await, "1");
    source.until_idle().await;
    source.admin.run("INSERT INTO t VALUES (2)").await;
    assert_eq!(client.run("SELECT count(*) FROM t; COMMIT").await, "2");
}

#[tokio::test]
async fn cursors_are_fetched_in_pages_and_live_as_long_as_declared() {
    let script = "CREATE VIEW flood AS SELECT generate_series(1, 2000000000) AS n";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    client.run("DECLARE free CURSOR FOR SELECT * FROM generate_series(1, 4)").await;
    client.fails("DECLARE free CURSOR FOR SELECT 1").await.is("42P03", &[]);
    client.fails("DECLARE broken CURSOR FOR SELECT nope FROM erp.flood").await.is("42703", &[]);
    client.run("BEGIN; DECLARE brief CURSOR FOR SELECT * FROM erp.flood; DECLARE held CURSOR WITH HOLD FOR SELECT * FROM erp.flood").await;
    assert_eq!(
        client.run("FETCH 2 FROM brief; FETCH free; FETCH NEXT held; FETCH FORWARD 1 IN brief").await,
        "1\n2\n1\n1\n3"
    );
    client.run("COMMIT").await;
    client.fails("FETCH brief").await.is("34000", &[]);
    client.fails("LOAD FROM free OF CURSOR INSERT INTO erp.flood").await.is("55000", &["fetched"]);
    assert_eq!(client.run("FETCH held; FETCH ALL free; FETCH free").await, "2\n2\n3\n4");
    client.run("CLOSE ALL").await;
    source.until_idle().await;
}

#[tokio::test]
async fn cancelling_a_fetch_stops_its_source() {
    let (source, (gateway, client)) =
        (Source::new("CREATE VIEW asleep AS SELECT 1 FROM pg_sleep(600)").await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    client.run("DECLARE c CURSOR FOR SELECT * FROM erp.asleep").await;
    let running = client.start("FETCH c");
    source.until_waiting("PgSleep").await;
    client.cancel().await;
    running.await.unwrap().unwrap_err().is("57014", &[]);
    source.until_idle().await;
    client.fails("FETCH c").await.is("34000", &[]);
}

#[tokio::test]
async fn applications_are_listed_by_their_backend_pid() {
    let (gateway, client) = Gateway::new().await;
    let other = gateway.connect().await;
    let handle = other.run("SET application_name = 'report'; BEGIN; SELECT pg_backend_pid()").await;
    let listed = client.run("LIST APPLICATIONS").await;
    let [own, others] = listed.lines().collect::<Vec<_>>()[..] else { panic!("{listed}") };
    assert_contains(own, &["|active|", "|LIST APPLICATIONS"]);
    assert!(others.starts_with(&format!("{handle}|admin|report|127.0.0.1:")), "{others}");
    assert_contains(others, &["|idle in transaction|", "pg_backend_pid()"]);
    assert_eq!(client.run("FORCE APPLICATION ALL; SELECT 'spared'").await, "spared");
    other.fails("SELECT 1").await;
}
