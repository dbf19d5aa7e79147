//! Settings, transactions, cursors and LIST APPLICATIONS.

use crate::rig::{Client, Gateway, Source, assert_contains};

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
    client.fails("BEGIN ISOLATION LEVEL SERIALIZABLE").await.is("0A000", &["REPEATABLE READ"]);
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

#[tokio::test]
async fn a_server_option_is_set_for_one_connection_like_any_setting() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t AS SELECT 1 AS n").await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    let pushes_down = async |client: &Client, before: &str| {
        client.run(before).await;
        client.remote_sql("SELECT sum(n) FROM erp.t").await.concat().contains("sum(")
    };
    let off = "SET SERVER OPTION pushdown TO 'n' FOR SERVER erp";
    for (statements, expected) in [
        (off.to_owned(), false),
        ("SET SERVER OPTION PUSHDOWN TO DEFAULT FOR SERVER erp".to_owned(), true),
        (format!("BEGIN; {off}; ROLLBACK"), true),
        (format!("{off}; RESET ALL"), true),
        ("BEGIN; SET LOCAL SERVER OPTION PUSHDOWN TO 'N' FOR SERVER erp".to_owned(), false),
        ("COMMIT".to_owned(), true),
        (format!("{off}; ALTER SERVER erp RENAME TO crm"), false),
    ] {
        assert_eq!(pushes_down(&client, &statements).await, expected, "{statements}");
    }
    let other = gateway.connect().await;
    assert!(pushes_down(&other, "").await);
    assert!(!pushes_down(&other, "ALTER SERVER crm OPTIONS (PUSHDOWN 'N')").await);
    assert!(pushes_down(&other, "SET SERVER OPTION PUSHDOWN TO 'Y' FOR SERVER crm").await);

    for option in ["HOST", "REMOTE_PASSWORD", "MAX_CONNECTIONS", "NOPE"] {
        let statement = format!("SET SERVER OPTION {option} TO '1' FOR SERVER crm");
        client.fails(&statement).await.is("HV00D", &[option, "Valid options: CONCURRENT_ACCESS_RESOLUTION, PUSHDOWN"]);
    }
    client.fails("SET SERVER OPTION PUSHDOWN TO 'maybe' FOR SERVER crm").await.is("HV024", &["'Y', 'N'"]);
    client.fails(off).await.is("42704", &["\"erp\""]);
}

#[tokio::test]
async fn a_relayed_query_is_told_of_the_gateways_session() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t AS SELECT 1 AS n").await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    let query =
        "SELECT now(), current_timestamp::text, localtimestamp, current_date, current_user, (user), session_user,
        current_role, current_schema, current_catalog, current_database(), version(), pg_backend_pid(),
        current_setting('search_path')";
    let relayed = format!("{query} FROM erp.t");
    client.run("BEGIN; SET TIME ZONE 'Asia/Kolkata'").await;
    assert!(client.run(&format!("EXPLAIN ({relayed})")).await.starts_with("Relay"));
    assert_eq!(client.run(&relayed).await, client.run(query).await);
    let (got, wanted) = (client.prepare(&relayed).await.unwrap(), source.admin.prepare(query).await.unwrap());
    for (got, wanted) in got.columns().iter().zip(wanted.columns()) {
        assert_eq!((got.name(), got.type_()), (wanted.name(), wanted.type_()));
    }
}

#[tokio::test]
async fn forms_that_repeat_their_operands_are_bounded() {
    let (_gateway, client) = Gateway::new().await;
    let symmetric = "(".repeat(30) + "true" + &" BETWEEN SYMMETRIC true AND false)".repeat(30);
    client.fails(&format!("SELECT {symmetric}")).await.is("54001", &[]);
    client.fails(&format!("SELECT 1 GROUP BY GROUPING SETS (CUBE ({}1))", "1, ".repeat(70))).await.is("54001", &[]);
}

#[tokio::test]
async fn the_relay_lets_no_name_reach_the_sources_catalog() {
    let script = "CREATE TYPE secret AS ENUM ('a'); CREATE TABLE t AS SELECT 1 AS n, 'port'::text AS setting";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    for (items, state) in [
        ("greatest(pg_typeof(n), 'secret') FROM erp.t", "0A000"),
        ("greatest(t.pg_typeof, 'secret') FROM erp.t", "42703"),
        ("greatest((t).pg_typeof, 'secret') FROM erp.t", "0A000"),
        ("pg_typeof(n) FROM erp.t UNION SELECT 'secret'", "0A000"),
        ("enum_range(NULL::public.secret) FROM erp.t", "0A000"),
        ("regclass 't' FROM erp.t", "42P01"),
        ("1 FROM erp.t, json_to_record('{}') AS r (a regclass)", "0A000"),
        ("1 FROM erp.t, XMLTABLE('/a' PASSING '<a/>' COLUMNS a regclass)", "0A000"),
        ("1 FROM erp.t, ROWS FROM (lower('a'), pg_show_all_settings())", "0A000"),
        ("lower.current_setting FROM erp.t, ROWS FROM (lower('port'))", "0A000"),
        ("1 FROM erp.t TABLESAMPLE SYSTEM (pg_relation_size('t'))", "0A000"),
        ("xmlelement(name a, current_setting(setting)) FROM erp.t, ROWS FROM (lower('a'))", "0A000"),
        ("(setting).current_setting FROM erp.t", "42809"),
    ] {
        assert_eq!(client.fails(&format!("SELECT {items}")).await.state, state, "{items}");
    }
}

#[tokio::test]
async fn cursors_prepared_statements_settings_and_foreign_tables_on_the_relay() {
    crate::peer::replay("session", "").await;
}

#[tokio::test]
async fn cursors_prepared_statements_settings_and_foreign_tables_in_the_engine() {
    crate::peer::replay("session", "ALTER SERVER far OPTIONS (PUSHDOWN 'N')").await;
}
