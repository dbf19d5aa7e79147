//! Bad input gets an SQLSTATE, the cause and the mend, and the connection lives on.

use tokio::net::{TcpListener, TcpSocket};

use crate::rig::{Gateway, Source};

#[tokio::test]
async fn a_source_that_cannot_be_reached() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t AS SELECT 1").await, Gateway::new().await);
    gateway.attach("erp", &source, ", CONNECT_TIMEOUT '1'").await;
    let move_to = async |port| client.run(&format!("ALTER SERVER erp OPTIONS (SET PORT '{port}')")).await;

    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    move_to(closed.local_addr().unwrap().port()).await;
    for statement in ["SELECT * FROM erp.t", "SELECT current_user FROM erp.t", "CREATE NICKNAME t FOR erp.public.t"] {
        client.fails(statement).await.is("08001", &["server \"erp\"", "refused", "ALTER SERVER erp"]);
    }
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    move_to(silent.local_addr().unwrap().port()).await;
    client.fails("SELECT * FROM erp.t").await.is("08001", &["server \"erp\"", "within 1 s", "CONNECT_TIMEOUT"]);

    move_to(source.port).await;
    assert_eq!(client.run("SELECT * FROM erp.t").await, "1");
}

#[tokio::test]
async fn a_login_that_the_source_refuses() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t AS SELECT 1").await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    client.run("BEGIN; ALTER SERVER erp OPTIONS (SET DBNAME 'nope')").await;
    client.fails("SELECT * FROM erp.t").await.is("3D000", &["server \"erp\"", "nope", "SET DBNAME"]);
    client.run("ROLLBACK").await;
    for edit in ["SET REMOTE_PASSWORD 'mistaken'", "DROP REMOTE_PASSWORD"] {
        client.run(&format!("ALTER USER MAPPING FOR PUBLIC SERVER erp OPTIONS ({edit})")).await;
        let failure = client.fails("SELECT * FROM erp.t").await;
        failure.is("28P01", &["server \"erp\"", "ALTER USER MAPPING"]);
        assert!(!failure.text.contains("mistaken"));
    }
}

#[tokio::test]
async fn a_missing_remote_table() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t (id int)").await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    let file = gateway.attach_sqlite("lite", "CREATE TABLE t (id int)", "").await;
    source.admin.run("DROP TABLE t").await;
    file.execute_batch("DROP TABLE t").unwrap();
    for (server, schema) in [("erp", "public"), ("lite", "main")] {
        let named = format!("server \"{server}\"");
        client
            .fails(&format!("CREATE NICKNAME n FOR {server}.{schema}.t"))
            .await
            .is("42P01", &[&named, "Check the name"]);
        client
            .fails(&format!("IMPORT FOREIGN SCHEMA {schema} LIMIT TO (t) FROM SERVER {server} INTO public"))
            .await
            .is("42P01", &[&named]);
        client
            .fails(&format!("IMPORT FOREIGN SCHEMA nope FROM SERVER {server} INTO public"))
            .await
            .is("3F000", &[&named]);
        for statement in [
            "SELECT * FROM $.t",
            "SELECT current_user FROM $.t, $.t u",
            "LOAD FROM (SELECT 1) OF CURSOR REPLACE INTO $.t",
        ] {
            client.fails(&statement.replace('$', server)).await.is("42P01", &[&named, "CREATE OR REPLACE NICKNAME"]);
        }
    }
}

#[tokio::test]
async fn a_source_that_ends_the_session() {
    let script = "CREATE TABLE t AS SELECT 1; CREATE VIEW asleep AS SELECT 1 FROM pg_sleep(600)";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    let terminate =
        format!("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '{}'", source.name);
    let running = client.start("SELECT * FROM erp.asleep");
    source.until_waiting("PgSleep").await;
    source.admin.run(&terminate).await;
    running.await.unwrap().unwrap_err().is("08006", &["server \"erp\""]);
    assert_eq!(client.run("SELECT * FROM erp.t").await, "1");
    source.admin.run(&terminate).await;
    assert_eq!(client.run("SELECT * FROM erp.t").await, "1", "a pooled connection that has died is replaced");
}

#[tokio::test]
async fn bad_options() {
    let (_gateway, client) = Gateway::new().await;
    let create = async |rest: &str| client.fails(&format!("CREATE SERVER erp WRAPPER {rest}")).await;
    create("oracle").await.is("42704", &["server \"erp\"", "postgres, sqlite"]);
    create("postgres OPTIONS (HOST 'h', DATABASE 'd')")
        .await
        .is("HV00D", &["server \"erp\"", "DATABASE", "HOST, PORT, DBNAME"]);
    create("postgres OPTIONS (HOST 'h')").await.is("HV024", &["server \"erp\"", "DBNAME is required"]);
    create("postgres OPTIONS (host 'h', dbname 'd', port '70000')").await.is("HV024", &["PORT", "1 to 65535"]);
    create("sqlite OPTIONS (PATH 'a', PUSHDOWN 'maybe')").await.is("HV024", &["'Y', 'N'"]);
    create("sqlite OPTIONS (PATH 'a', path 'b')").await.is("42710", &["PATH"]);
    client.run("CREATE SERVER erp WRAPPER sqlite OPTIONS (PATH 'a')").await;
    client.fails("ALTER SERVER erp OPTIONS (DROP PATH)").await.is("HV024", &["PATH is required"]);
    client.fails("ALTER SERVER erp OPTIONS (DROP PUSHDOWN)").await.is("42704", &["not set"]);
    client
        .fails("CREATE USER MAPPING FOR PUBLIC SERVER erp OPTIONS (REMOTE_AUTHID 'a')")
        .await
        .is("42809", &["no user mapping"]);
}

#[tokio::test]
async fn bad_syntax() {
    let (_gateway, client) = Gateway::new().await;
    client.fails("SELEC 1").await.is("42601", &["\"SELEC\"", "SELECT"]);
    client.fails("SELECT 1 +").await.is("42601", &["end of input"]);
    client.fails("SELECT 'open").await.is("42601", &["closed"]);
    client.fails("CREATE NICKNAME t FOR erp.t").await.is("42601", &["FOR server.schema.table"]);
    client
        .fails("CREATE SERVER erp WRAPPER postgres OPTIONS (PORT 5432)")
        .await
        .is("42601", &["\"5432\"", "single quotes"]);
    client.fails("LOAD FROM c OF CURSOR INTO t").await.is("42601", &["REPLACE or INSERT"]);
    client.fails("MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE").await.is("0A000", &["ON CONFLICT"]);

    let error = client.simple_query("SELECT 'é';\nSELECT 1 1").await.unwrap_err();
    assert_eq!(error.as_db_error().unwrap().position(), Some(&tokio_postgres::error::ErrorPosition::Original(22)));
}

#[tokio::test]
async fn deep_statements_are_answered_or_refused_and_never_overflow_the_stack() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t AS SELECT 1 AS n").await, Gateway::new().await);
    gateway.attach("relayed", &source, "").await;
    gateway.attach("scanned", &source, ", PUSHDOWN 'N'").await;
    for table in ["relayed.t", "scanned.t"] {
        assert_eq!(client.run(&format!("SELECT n{} FROM {table}", " + n".repeat(40))).await, "41");
        let long: String = (2..1000).map(|n| format!("n = {n} OR ")).collect();
        assert_eq!(client.run(&format!("SELECT n FROM {table} WHERE {long} n = 1")).await, "1");
        for (open, close) in
            [("(", ")"), ("", " + n"), ("", " IS NULL"), ("", "::text"), ("NOT ", ""), ("CASE WHEN ", " THEN 1 END")]
        {
            let query = format!("SELECT {}n{} FROM {table}", open.repeat(20_000), close.repeat(20_000));
            client.fails(&query).await.is("54001", &[]);
        }
    }
    // The source has a limit of its own, which this may or may not reach.
    let deepest = format!("SELECT n{} FROM ", " + n".repeat(4990));
    assert!(
        client
            .attempt(&format!("{deepest} relayed.t"))
            .await
            .map_or_else(|failure| failure.state == "54001", |sum| sum == "4991")
    );
    client.fails(&format!("{deepest} scanned.t")).await.is("54001", &[]);
    client.fails(&format!("SELECT 1, 2{}", " UNION SELECT 1, 2".repeat(20_000))).await.is("54001", &[]);
    client
        .fails(&format!("SELECT {}n{} FROM scanned.t", "nullif(".repeat(40), ", 1)".repeat(40)))
        .await
        .is("54001", &[]);
    client.fails(&format!("SELECT {}n n n{}", "ceil(".repeat(40), ")".repeat(40))).await.is("42601", &[]);
    let doubling: String =
        (1..40).map(|n| format!(", w{n} AS (SELECT * FROM w{0} UNION ALL SELECT * FROM w{0})", n - 1)).collect();
    client.fails(&format!("WITH w0 AS (SELECT 1){doubling} SELECT * FROM w39")).await.is("54001", &[]);
    let (text, list) = ("x".repeat(1_000_000), ", z".repeat(1500));
    client.fails(&format!("SELECT z{list} FROM (SELECT '{text}' AS z) s")).await.is("54001", &["expand"]);
    client.fails(&format!("SELECT z{list}{list} FROM (SELECT 1 AS z) s")).await.is("54011", &["1664"]);
}

#[tokio::test]
async fn long_chains_of_steps_and_subqueries_are_answered() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t AS SELECT 1 AS n").await, Gateway::new().await);
    gateway.attach("one", &source, "").await;
    gateway.attach("two", &source, "").await;
    let unions = " UNION SELECT n FROM one.t UNION SELECT n FROM two.t".repeat(75);
    assert_eq!(client.run(&format!("SELECT 1{unions}")).await, "1");
    // Each level names the one before it twice.
    let levels: String = (1..40)
        .map(|n| {
            format!(
                ", w{n} AS (SELECT EXISTS (SELECT FROM one.t WHERE (n = 1) = m AND (n > 0) = m) AS m FROM w{})",
                n - 1
            )
        })
        .collect();
    let sql =
        client.remote_sql(&format!("WITH w0 AS (SELECT n = 1 AS m FROM one.t){levels} SELECT m FROM w39, two.t")).await;
    assert!(sql.concat().len() < 20_000, "{sql:?}");
}
