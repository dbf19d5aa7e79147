//! Defining, changing and dropping what the gateway knows.

use crate::rig::{Gateway, PASSWORD, Source, assert_contains, until};

const TABLES: &str = r#"
    CREATE TABLE a AS SELECT 1 AS id;
    CREATE TABLE b AS SELECT 2 AS id;
    CREATE VIEW c AS SELECT 3 AS id;
    CREATE TABLE "Odd ""name" ("the; ""col" int); INSERT INTO "Odd ""name" VALUES (4);
    CREATE TABLE whole (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF whole DEFAULT"#;

#[tokio::test]
async fn nicknames_are_created_replaced_renamed_and_dropped() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.add_server("erp", &source, "").await;
    assert_eq!(client.run("CREATE NICKNAME T FOR Erp.Public.A; SELECT * FROM fedgate.public.t").await, "1");
    client.fails("CREATE NICKNAME t FOR erp.public.b").await.is("42P07", &["public.t"]);
    assert_eq!(client.run("CREATE NICKNAME IF NOT EXISTS t FOR erp.public.b; SELECT public.t.id FROM t").await, "1");
    assert_eq!(client.run("CREATE OR REPLACE NICKNAME t FOR erp.public.c; SELECT * FROM t").await, "3");
    assert_eq!(client.run("ALTER NICKNAME t RENAME TO u; SELECT * FROM u").await, "3");
    client.run("DROP NICKNAME IF EXISTS t, nowhere.t, u").await;
    client.fails("SELECT * FROM u").await.is("42P01", &["CREATE NICKNAME"]);
    client.fails("DROP NICKNAME u").await.is("42P01", &[]);
    assert_eq!(client.run("SELECT * FROM erp.public.c").await, "3", "the remote view is still there");

    client.run(r#"CREATE NICKNAME odd FOR erp.public."Odd ""name""#).await;
    assert_eq!(client.run("SELECT * FROM odd").await, "4");
    assert_eq!(client.run(r#"SELECT "the; ""col" FROM odd WHERE "the; ""col" = 4"#).await, "4");
}

#[tokio::test]
async fn import_takes_all_some_or_the_rest_or_nothing() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.add_server("erp", &source, "").await;
    for (clause, expected) in [("", "a b c whole"), ("LIMIT TO (b, part)", "b part"), ("EXCEPT (a, c)", "b whole")] {
        client.run(&format!("DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s; IMPORT FOREIGN SCHEMA public {clause} FROM SERVER erp INTO s")).await;
        let mut found = Vec::new();
        for table in ["a", "b", "c", "whole", "part"] {
            found.extend(client.attempt(&format!("SELECT * FROM s.{table}")).await.map(|_| table));
        }
        assert_eq!(found.join(" "), expected);
    }
    client.fails("IMPORT FOREIGN SCHEMA public FROM SERVER erp INTO s").await.is("42P07", &["already exists"]);
    client.fails("SELECT * FROM s.a").await.is("42P01", &[]);
}

#[tokio::test]
async fn a_drop_takes_dependents_only_with_cascade() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    client.fails("DROP SERVER erp").await.is("2BP01", &["nickname \"erp.a\"", "user mapping for PUBLIC", "CASCADE"]);
    client.fails("DROP SCHEMA erp RESTRICT").await.is("2BP01", &[]);
    assert_eq!(
        client.run("ALTER SERVER erp RENAME TO crm; ALTER SCHEMA erp RENAME TO s; SELECT * FROM s.a").await,
        "1"
    );
    client.run("DROP SERVER crm CASCADE; DROP SCHEMA s").await;
    until("disconnected", async || source.connections("true").await == 0).await;
    client.fails("CREATE SCHEMA pg_catalog").await.is("42939", &[]);
}

#[tokio::test]
async fn changes_are_transactional() {
    let (gateway, client) = Gateway::new().await;
    let other = gateway.connect().await;
    client.run("BEGIN; CREATE SCHEMA s; SET search_path = s").await;
    assert_eq!(client.run("SELECT current_schema").await, "s");
    other.fails("DROP SCHEMA s").await.is("3F000", &[]);
    client.run("ROLLBACK").await;
    client.fails("CREATE SCHEMA s; SELECT 1 / 0").await.is("22012", &[]);

    client.run("BEGIN; CREATE SCHEMA s; CREATE SCHEMA t").await;
    other.run("CREATE SCHEMA t").await;
    client.fails("COMMIT").await.is("42P06", &["\"t\""]);
    client.run("BEGIN; CREATE SCHEMA s").await;
    other.run("CREATE SCHEMA u").await;
    client.run("COMMIT; DROP SCHEMA s, t, u").await;
}

#[tokio::test]
async fn the_catalog_survives_a_kill_and_holds_no_clear_password() {
    let (source, (mut gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    client.run("DROP NICKNAME erp.b").await;
    gateway.stop("KILL").await;
    let client = gateway.start().await;
    assert_eq!(client.run("SELECT * FROM erp.a").await, "1");
    client.fails("SELECT * FROM erp.b").await.is("42P01", &[]);

    let files = std::fs::read_dir(gateway.path("data")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|path| path.is_file()).chain([gateway.path("log")]) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(PASSWORD), "{file:?}");
    }

    gateway.stop("TERM").await;
    std::fs::remove_file(gateway.path("data/secret.key")).unwrap();
    let client = gateway.start().await;
    client.fails("SELECT * FROM erp.a").await.is("28000", &["server \"erp\"", "secret.key"]);
    client.run(&format!("ALTER USER MAPPING FOR PUBLIC SERVER erp OPTIONS (SET REMOTE_PASSWORD '{PASSWORD}')")).await;
    assert_eq!(client.run("SELECT * FROM erp.a").await, "1");
}

#[tokio::test]
async fn a_password_can_come_from_a_file_or_a_variable() {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    let alter = async |edits: &str| {
        client.attempt(&format!("ALTER USER MAPPING FOR PUBLIC SERVER erp OPTIONS ({edits})")).await
    };
    alter("ADD REMOTE_PASSWORD_FILE 'pw'").await.unwrap_err().is("HV024", &["exclude each other"]);
    alter("DROP REMOTE_PASSWORD, ADD REMOTE_PASSWORD_FILE 'pw'").await.unwrap();
    client.fails("SELECT * FROM erp.a").await.is("28000", &["server \"erp\"", "/pw", "REMOTE_PASSWORD_FILE"]);
    std::fs::write(gateway.path("pw"), format!("{PASSWORD}\r\n")).unwrap();
    assert_eq!(client.run("SELECT * FROM erp.a").await, "1");

    alter("DROP REMOTE_PASSWORD_FILE, REMOTE_PASSWORD_ENV 'UNSET'").await.unwrap();
    client.fails("SELECT * FROM erp.a").await.is("28000", &["no variable UNSET"]);
    alter("SET REMOTE_PASSWORD_ENV 'FEDGATE_ADMIN_PASSWORD'").await.unwrap();
    assert_eq!(client.run("SELECT * FROM erp.a").await, "1");
}

#[tokio::test]
async fn a_users_own_mapping_comes_before_the_public_one() {
    let (source, (gateway, client)) =
        (Source::new("CREATE VIEW who AS SELECT session_user::text").await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    client.run("CREATE USER MAPPING FOR USER SERVER erp OPTIONS (REMOTE_AUTHID 'postgres')").await;
    assert_eq!(client.run("SELECT * FROM erp.who").await, "postgres");
    client.run("DROP USER MAPPING FOR admin SERVER erp").await;
    assert_eq!(client.run("SELECT * FROM erp.who").await, source.name);
    client.run("DROP USER MAPPING FOR PUBLIC SERVER erp").await;
    client.fails("SELECT * FROM erp.who").await.is("42704", &["server \"erp\"", "CREATE USER MAPPING"]);
}

#[tokio::test]
async fn a_remote_change_shows_after_a_refresh_and_is_never_misread() {
    let (source, (gateway, client)) = (Source::new("CREATE TABLE t AS SELECT 7 AS n").await, Gateway::new().await);
    gateway.attach("relayed", &source, "").await;
    gateway.attach("scanned", &source, ", PUSHDOWN 'N'").await;
    source.admin.run("ALTER TABLE t ALTER n TYPE real, ADD added text DEFAULT 'new'").await;
    assert_eq!(client.run("SELECT * FROM relayed.t").await, "7");
    client.fails("SELECT added FROM relayed.t").await.is("42703", &["REFRESH"]);
    client.fails("SELECT * FROM scanned.t").await.is("42804", &["column \"n\"", "server \"scanned\"", "REFRESH"]);
    for server in ["relayed", "scanned"] {
        assert_eq!(client.run(&format!("ALTER NICKNAME {server}.t REFRESH; SELECT * FROM {server}.t")).await, "7|new");
    }
}

#[tokio::test]
async fn a_statement_with_a_password_is_not_shown_to_others() {
    let (source, (gateway, client)) = (Source::new("").await, Gateway::new().await);
    gateway.add_server("erp", &source, "").await;
    client.run("ALTER USER MAPPING FOR PUBLIC SERVER erp OPTIONS (SET REMOTE_PASSWORD 'hunter2')").await;
    let listed = gateway.connect().await.run("LIST APPLICATIONS").await;
    assert_contains(&listed, &["hidden"]);
    let mistyped = client.fails("ALTER USER MAPPING FOR PUBLIC SERVER erp OPTIONS (SET REMOTE_PASSWORD hunter2)").await;
    let misplaced = client.fails("ALTER SERVER erp OPTIONS (PASSWORD 'hunter2')").await;
    let listed = listed + &gateway.connect().await.run("LIST APPLICATIONS").await;
    assert!(![listed, mistyped.text, misplaced.text, gateway.log()].concat().contains("hunter2"));
}

#[tokio::test]
async fn a_foreign_table_refuses_what_it_could_not_do_exactly() {
    let ((gateway, client), source) = (Gateway::new().await, Source::new("CREATE TABLE t (id int, note text)").await);
    gateway.add_server("s", &source, "").await;
    for (columns, state, mention) in
        [("nope int", "42703", "nope"), ("note varchar(3)", "42804", "text"), ("id int DEFAULT 1", "0A000", "DEFAULT")]
    {
        client.fails(&format!("CREATE FOREIGN TABLE t ({columns}) SERVER s")).await.is(state, &[mention]);
    }
    client.run("CREATE FOREIGN TABLE t (note int OPTIONS (column_name 'id')) SERVER s").await;
    client.fails("INSERT INTO t VALUES (1)").await.is("0A000", &["another name"]);
    assert_eq!(
        client.run("SELECT is_insertable_into FROM information_schema.tables WHERE table_name = 't'").await,
        "NO"
    );
    client.fails("ALTER SERVER s OPTIONS (fetch_size '10')").await.is("HV00D", &["FETCH_SIZE"]);
}
