//! Seeing who waits for what: the views, the name at the source, and the log.

use std::net::IpAddr;

use crate::rig::{Gateway, PASSWORD, PgBouncer, Source, assert_contains};

const TABLES: &str = "
    CREATE TABLE guarded (id int);
    CREATE VIEW halfway AS SELECT generate_series(1, 30000) AS id UNION ALL SELECT 0 FROM pg_sleep(600)";

#[tokio::test]
async fn each_view_shows_the_remote_statement_that_a_client_waits_for() {
    let (source, (gateway, observer)) = (Source::new(TABLES).await, Gateway::new().await);
    let pooler = PgBouncer::start(&source, 3).await;
    gateway.attach("relayed", &source, "").await;
    gateway.attach("scanned", &source, ", PUSHDOWN 'N'").await;
    gateway.attach("pooled", &source.via(pooler.port()), "").await;
    for server in ["relayed", "scanned", "pooled"] {
        let client = gateway.connect().await;
        let (handle, query) = (client.run("SELECT pg_backend_pid()").await, format!("SELECT * FROM {server}.halfway"));
        let running = client.start(&query);
        source.until_waiting("PgSleep").await;
        let sleeper =
            format!("SELECT pid FROM pg_stat_activity WHERE usename = '{}' AND wait_event = 'PgSleep'", source.name);
        let (pid, sql) = (source.admin.run(&sleeper).await, observer.remote_sql(&query).await.remove(0));

        let remote =
            "server, remote_state, remote_pid, remote_rows BETWEEN 29000 AND 30000, remote_seconds > 0, remote_sql";
        let expected = format!("{server}|active|{pid}|t|t|{sql}");
        let listed = format!("SELECT handle, user_name, {remote} FROM syscat.remote_queries");
        observer.until(&listed, &format!("{handle}|admin|{expected}")).await;
        let waiting = format!("SELECT state, wait_event, query, {remote} FROM pg_stat_activity WHERE pid = {handle}");
        observer.until(&waiting, &format!("active|RemoteQuery|{query}|{expected}")).await;
        assert_contains(&observer.run("LIST APPLICATIONS").await, &[&format!("|{query}|{server}|active|{pid}|"), &sql]);

        client.cancel().await;
        running.await.unwrap().unwrap_err();
        observer.until(&listed, "").await;
    }
}

#[tokio::test]
async fn pg_stat_activity_has_postgresqls_columns_and_takes_the_usual_queries() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("s", &source, "").await;
    let all = "SELECT * FROM pg_catalog.pg_stat_activity";
    let columns = |statement: tokio_postgres::Statement| -> Vec<_> {
        statement.columns().iter().map(|column| (column.name().to_owned(), column.type_().clone())).collect()
    };
    let (ours, theirs) =
        (columns(client.prepare(all).await.unwrap()), columns(source.admin.prepare(all).await.unwrap()));
    assert_eq!(ours[..theirs.len()], theirs);
    let own = client.query_one(&format!("{all} WHERE pid = pg_backend_pid()"), &[]).await.unwrap();
    assert_eq!((own.get("client_addr"), own.get("usesysid")), (IpAddr::from([127, 0, 0, 1]), 16_384_u32));

    let idler = gateway.connect().await;
    idler.run("SET application_name = 'idler'; BEGIN; SELECT 1").await;
    let ordered = "SELECT backend_start <= xact_start AND xact_start <= query_start AND query_start <= state_change";
    assert_eq!(
        client.run(&format!("{ordered}, wait_event FROM pg_stat_activity WHERE application_name = 'idler'")).await,
        "t|ClientRead"
    );
    let sweep = "SELECT application_name, pg_terminate_backend(pid) FROM pg_stat_activity a
                 WHERE a.state = 'idle in transaction' AND datname = current_database()
                   AND now() - xact_start > interval '1 ms' AND pid NOT IN (SELECT id FROM s.guarded)";
    client.until(sweep, "idler|t").await;
    idler.fails("SELECT 1").await;
    assert_eq!(client.run("SET search_path = syscat; SELECT server, max_connections FROM pools").await, "s|20");
    client.fails("SELECT * FROM syscat.nope").await.is("42P01", &["information_schema.tables"]);
    client.fails("FORCE APPLICATION (999)").await.is("42704", &["999", "LIST APPLICATIONS"]);
}

#[tokio::test]
async fn a_remote_statement_that_may_hold_a_password_is_hidden() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("s", &source, "").await;
    let _running =
        gateway.connect().await.start("SELECT * FROM s.halfway h (password) WHERE password::text <> 'hunter2'");
    source.until_waiting("PgSleep").await;
    let shown =
        client.run("LIST APPLICATIONS; SELECT * FROM pg_stat_activity; SELECT * FROM syscat.remote_queries").await;
    assert!(shown.contains("|s|") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn a_source_can_tell_gateways_apart() {
    let source = Source::new(TABLES).await;
    let ((plain, _), (named, _)) = (Gateway::new().await, Gateway::with(&[("NAME", "east 1")]).await);
    for gateway in [&plain, &named] {
        gateway.attach("s", &source, "").await;
    }
    assert_eq!(source.connections(&format!("application_name LIKE 'fedgate _%:{}'", plain.port)).await, 1);
    assert_eq!(source.connections("application_name = 'fedgate east 1'").await, 1);
}

#[tokio::test]
async fn the_log_says_whose_statement_was_stopped_and_where() {
    let settings = [("LOG_FORMAT", "json"), ("LOG", "info,fedgate_api=debug")];
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::with(&settings).await);
    gateway.attach("s", &source, "").await;
    let handle: i64 = client.run("SELECT pg_backend_pid()").await.parse().unwrap();
    let running = client.start("SELECT count(*) FROM s.halfway");
    source.until_waiting("PgSleep").await;
    client.cancel().await;
    running.await.unwrap().unwrap_err();
    client.until("SELECT count(*) FROM syscat.remote_queries", "0").await;

    let log = gateway.log();
    let events: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let event = |message: &str| events.iter().find(|event| event["message"] == message).expect(&log);
    let (here, there) = (event("stopped a statement"), event("stopped a remote statement"));
    assert!(here["span"]["handle"] == handle && here["state"] == "57014", "{here}");
    assert!(there["span"]["handle"] == handle && there["server"] == "s" && there["remote_pid"].is_i64(), "{there}");
    assert!(!log.contains(PASSWORD));
}
