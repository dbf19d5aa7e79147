//! The dump, the audit log, metrics, and a lost password.

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::peer::shop;
use crate::rig::{Client, Gateway, PASSWORD, Source, assert_contains, output, project_file, psql, refusal};

const AWKWARD: &str = r#"
    CREATE SCHEMA "we'ird; "" \" AUTHORIZATION ann;
    CREATE VIEW "we'ird; "" \"."a;b" ("x y") AS SELECT title || E'\n;--' FROM shop.cheap WHERE id = 2 -- a comment
    ;
    CREATE VIEW early AS SELECT 1 AS n;
    CREATE VIEW late AS SELECT count(*)::int AS n FROM lite.books, far.public.loans, pg_database;
    CREATE OR REPLACE VIEW early AS TABLE late;
    ALTER VIEW shop.cheap RENAME TO bargains;
    ALTER NICKNAME lite.books ALTER COLUMN pages LOCAL TYPE bigint;
    ALTER NICKNAME lite.books OWNER TO bob;
    COMMENT ON ROLE ann IS E'two\nlines \\ ''; DROP SCHEMA shop; --';
    ALTER USER ann SET search_path = shop, "we'ird; "" \";
    GRANT PASSTHRU ON SERVER lite TO readers;
    SET ROLE ann; GRANT SELECT (price) ON shop.books TO bob; RESET ROLE;
    ALTER USER ann SUPERUSER"#;

async fn defined() -> (Gateway, Client, Source) {
    let ((gateway, client), library) = (Gateway::new().await, project_file("tests/cases/library.sql"));
    let source = Source::new(&library).await;
    gateway.attach_sqlite("lite", &library, "").await;
    client.run(&shop(&source)).await;
    client.run(AWKWARD).await;
    (gateway, client, source)
}

async fn assert_restored(gateway: &Gateway) {
    assert_eq!(gateway.connect().await.run(r#"SELECT * FROM early, "we'ird; "" \"."a;b""#).await, "480|salt\n;--");
    let bob = gateway.connect_as("bob").await;
    assert_eq!(bob.run("SELECT title, price FROM shop.books WHERE id = 1").await, "Salt|12.99");
    bob.fails("SELECT pages FROM shop.books").await.is("42501", &[]);
    assert_eq!(gateway.connect_as("ann").await.run("SELECT * FROM authors WHERE id = 4").await, "4|Douglas|NZ |1950");
}

#[tokio::test]
async fn a_dump_and_the_key_restore_the_catalog_without_asking_a_source() {
    let (gateway, _client, source) = defined().await;
    let dump = output(&mut gateway.command("dump")).await;
    assert!(!dump.contains(PASSWORD));
    source.admin.run(&format!("ALTER TABLE authors ADD later int; ALTER USER {} NOLOGIN", source.name)).await;

    let mut restored = Gateway::unstarted();
    std::fs::create_dir(restored.path("data")).unwrap();
    std::fs::copy(gateway.path("data/secret.key"), restored.path("data/secret.key")).unwrap();
    std::fs::write(restored.path("catalog.sql"), &dump).unwrap();
    restored.serve(restored.command("serve").args(["--init", "catalog.sql"])).await;
    source.admin.run(&format!("ALTER USER {} LOGIN", source.name)).await;
    assert_restored(&restored).await;
    assert_eq!(output(&mut restored.command("dump")).await, dump);

    let mut keyless = Gateway::unstarted();
    keyless.serve(keyless.command("serve").arg("--init").arg(restored.path("catalog.sql"))).await;
    assert_contains(&keyless.log(), &["WARN", "secret.key"]);
}

#[tokio::test]
async fn a_dump_with_passwords_runs_in_psql_whole_or_not_at_all() {
    let ((gateway, _client, _source), (restored, client)) = (defined().await, Gateway::new().await);
    let script = restored.path("catalog.sql");
    std::fs::write(&script, output(gateway.command("dump").arg("--with-passwords")).await).unwrap();
    client.run("CREATE SCHEMA shop").await;
    assert_contains(&refusal(psql(&restored).arg("-f").arg(&script)).await, &["\"shop\" already exists"]);
    assert_eq!(client.run("DROP SCHEMA shop; SELECT count(*) FROM syscat.servers").await, "0");
    output(psql(&restored).arg("-f").arg(&script)).await;
    assert_restored(&restored).await;
    assert_contains(&refusal(&mut Gateway::unstarted().command("dump")).await, &["--data-dir"]);
}

#[tokio::test]
async fn a_lost_password_is_reset_while_the_gateway_is_stopped() {
    let (mut gateway, client) = Gateway::new().await;
    client.run("CREATE SCHEMA kept; ALTER USER admin PASSWORD 'lost' VALID UNTIL '2001-01-01'").await;
    assert_contains(&refusal(&mut gateway.command("reset-password")).await, &["another fedgate"]);
    gateway.stop("TERM").await;
    let shown = output(gateway.command("reset-password").env_remove("FEDGATE_ADMIN_PASSWORD")).await;
    gateway.serve(&mut gateway.command("serve")).await;
    let password = shown.lines().next().unwrap().rsplit(' ').next().unwrap();
    Client::connect(gateway.port, "fedgate", "admin", password).await.unwrap().run("DROP SCHEMA kept").await;
    assert!(!std::fs::read_to_string(gateway.path("data/audit.log")).unwrap().contains(password));
}

#[tokio::test]
async fn the_audit_log_has_logins_and_ddl_with_their_outcomes() {
    let (gateway, admin) = Gateway::new().await;
    admin.run(&format!("CREATE USER ann PASSWORD '{PASSWORD}'; SELECT 1")).await;
    admin.run("BEGIN; CREATE SCHEMA \"a\nb\"; ROLLBACK").await;
    Client::connect(gateway.port, "fedgate", "eve\n{}", "guess").await.err().unwrap();
    gateway.connect_as("ann").await.fails("DROP SCHEMA public").await;
    std::fs::rename(gateway.path("data/audit.log"), gateway.path("old.log")).unwrap();
    admin.run("GRANT CREATE ON SCHEMA public TO ann").await;

    let read = |name| {
        let text = std::fs::read_to_string(gateway.path(name)).unwrap();
        assert!(!text.contains(PASSWORD) && !text.contains("guess"));
        let summary = |line| {
            let record: Value = serde_json::from_str(line).unwrap();
            assert!(record["address"].as_str().unwrap().starts_with("127.0.0.1:"));
            let fields = ["event", "user", "subject", "outcome", "sqlstate"].map(|name| record[name].as_str());
            Vec::from_iter(fields.into_iter().flatten()).join("|")
        };
        Vec::from_iter(text.lines().map(summary))
    };
    assert_eq!(
        read("old.log"),
        [
            "login|admin|succeeded",
            "ddl|admin|CREATE USER ann PASSWORD '***'|committed",
            "ddl|admin|CREATE SCHEMA \"a\nb\"|rolled back",
            "login|eve\n{}|failed|28P01",
            "login|ann|succeeded",
            "ddl|ann|DROP SCHEMA public|failed|42501",
        ]
    );
    assert_eq!(read("data/audit.log"), ["ddl|admin|GRANT CREATE ON SCHEMA public TO ann|committed"]);
}

#[tokio::test]
async fn metrics_and_health_have_a_port_of_their_own() {
    let (gateway, client) = Gateway::with(&[("METRICS_LISTEN", "127.0.0.1:0")]).await;
    let log = gateway.log();
    let address = log.split_once("metrics at http://").unwrap().1.split_once('/').unwrap().0;
    let get = async |path: &str| {
        let (mut socket, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
        socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: gateway\r\n\r\n").as_bytes()).await.unwrap();
        socket.read_to_string(&mut answer).await.unwrap();
        answer
    };
    let source = Source::new("CREATE VIEW asleep AS SELECT 1 AS id FROM pg_sleep(600)").await;
    client.run(&source.definition("pg", "")).await;
    client.fails("SELECT 1 / 0").await;
    let _sleeping = client.start("SELECT * FROM pg.public.asleep");
    source.until_waiting("PgSleep").await;
    let metrics = get("/metrics").await;
    assert_contains(
        &metrics,
        &[
            "fedgate_logins_total{outcome=\"succeeded\"} 1\n",
            "fedgate_errors_total{class=\"22\"} 1\n",
            "fedgate_statement_seconds_count 3\n",
            "fedgate_clients{state=\"active\"} 1\n",
            "fedgate_pool_connections{mapping=\"PUBLIC\",server=\"pg\",state=\"in_use\"} 1\n",
        ],
    );
    let manual = project_file("docs/operations.md");
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE fedgate_")?.split(' ').next()) {
        assert_contains(&manual, &[&format!("`{name}`")]);
    }
    assert_contains(&get("/health").await, &["200 OK", "\r\n\r\nok\n"]);
    assert_contains(&get("/").await, &["404", "/metrics"]);
    client.cancel().await;
}

#[tokio::test]
async fn the_manual_has_each_flag_of_the_help() {
    let (gateway, manual) = (Gateway::unstarted(), project_file("docs/operations.md"));
    assert_contains(&output(&mut gateway.command("--help")).await, &["psql -h", "CREATE SERVER", "reset-password"]);
    for command in ["serve", "dump", "reset-password"] {
        let help = output(gateway.command(command).arg("--help")).await;
        assert!(!help.contains(PASSWORD));
        let flags = help.lines().filter_map(|line| line.split_whitespace().next()).filter(|own| own.starts_with("--"));
        let flags = Vec::from_iter(flags);
        assert!(flags.contains(&"--data-dir"));
        assert_contains(&manual, &flags);
    }
}
