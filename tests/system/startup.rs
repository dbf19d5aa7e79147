//! The first start, the data directory, and `--init`.

use std::os::unix::fs::PermissionsExt;

use crate::rig::{Client, Gateway, PASSWORD, Source, adbc_drivers, assert_contains, project_file, refusal};

#[tokio::test]
async fn a_generated_password_is_shown_once_and_the_files_are_private() {
    let mut gateway = Gateway::unstarted();
    gateway.serve(gateway.command("serve").env_remove("FEDGATE_ADMIN_PASSWORD")).await;
    let password = gateway.log().split_once("The password of admin is ").unwrap().1.lines().next().unwrap().to_owned();
    let mode = |name| gateway.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["data", "data/catalog.db", "data/secret.key"].map(mode), [0o700, 0o600, 0o600]);

    assert!(gateway.stop("TERM").await.success());
    gateway.serve(&mut gateway.command("serve")).await;
    assert!(!gateway.log().contains(&password));
    assert!(Client::connect(gateway.port, "fedgate", "admin", &password).await.is_ok());
    assert!(
        Client::connect(gateway.port, "fedgate", "admin", PASSWORD).await.is_err(),
        "the variable counts only once"
    );
}

#[tokio::test]
async fn a_start_is_refused_with_its_reason() {
    let (mut gateway, _client) = Gateway::new().await;
    assert_contains(&refusal(&mut gateway.command("serve")).await, &["another fedgate", "--data-dir"]);
    let taken = format!("127.0.0.1:{}", gateway.port);
    assert_contains(
        &refusal(gateway.command("serve").args(["--data-dir", "b", "--listen", &taken])).await,
        &[&taken, "--listen"],
    );
    assert_contains(
        &refusal(gateway.command("serve").args(["--data-dir", "b"]).env("FEDGATE_ADMIN_PASSWORD", "")).await,
        &["is empty"],
    );

    for (flag, value, mend) in
        [("--memory-limit", "512", "4GB"), ("--name", "café", "ASCII"), ("--tcp-timeout", "0", "1..=120")]
    {
        let output = gateway.command("serve").args([flag, value]).output().await.unwrap();
        assert_contains(&String::from_utf8_lossy(&output.stderr), &[flag, mend]);
    }

    gateway.stop("TERM").await;
    let catalog = gateway.path("data/catalog.db");
    rusqlite::Connection::open(&catalog).unwrap().execute_batch("PRAGMA user_version = 1000").unwrap();
    assert_contains(&refusal(&mut gateway.command("serve")).await, &["format 1000", "newer fedgate"]);
    std::fs::write(&catalog, "overwritten by something that is no catalog").unwrap();
    assert_contains(&refusal(&mut gateway.command("serve")).await, &["catalog.db", "backup"]);
}

#[tokio::test]
async fn the_script_runs_until_it_has_succeeded_once() {
    let mut gateway = Gateway::unstarted();
    let (script, mut command) = (gateway.path("init.sql"), gateway.command("serve"));
    command.args(["--init", "init.sql"]);
    assert_contains(&refusal(&mut command).await, &["init.sql"]);
    for (text, mention) in [
        ("CREATE SCHEMA a;\n\nCREATE INDEX b;", "init.sql, line 3: CREATE"),
        ("CREATE SCHEMA a;\n\nCREATE SCHEMA;", "init.sql, line 3: syntax error"),
        ("CREATE SCHEMA a;\nCREATE NICKNAME t\nFOR nope.main.t;", "init.sql, line 2: server \"nope\""),
        ("BEGIN; CREATE SCHEMA a;", "COMMIT"),
    ] {
        std::fs::write(&script, text).unwrap();
        assert_contains(&refusal(&mut command).await, &[mention]);
    }
    std::fs::write(&script, "\u{feff}-- as Windows saves it; with a semicolon\r\nCREATE SCHEMA a;\r\nSELECT ';'\r\n")
        .unwrap();
    gateway.serve(&mut command).await;
    gateway.connect().await.run("DROP SCHEMA a").await;
    gateway.stop("KILL").await;
    gateway.serve(&mut command).await;
    gateway.connect().await.fails("DROP SCHEMA a").await.is("3F000", &[]);
}

/// `catalog-N.sql` is a catalog in format N, and `dump-N.sql` a dump. Each stays as it is once its format is released.
fn stored(gateway: &Gateway, name: &str) -> String {
    let file = gateway.path("music.db");
    let tracks = "CREATE TABLE track AS SELECT 3000000000 AS id, 0.99 AS price";
    rusqlite::Connection::open(&file).unwrap().execute_batch(tracks).unwrap();
    project_file(&format!("tests/cases/{name}.sql")).replace("/srv/music.db", file.to_str().unwrap())
}

fn install(gateway: &Gateway, catalog: &str) {
    std::fs::create_dir(gateway.path("data")).unwrap();
    rusqlite::Connection::open(gateway.path("data/catalog.db")).unwrap().execute_batch(catalog).unwrap();
    std::fs::write(gateway.path("data/secret.key"), [b'k'; 32]).unwrap();
}

fn install_journal(gateway: &Gateway, name: &str) {
    std::fs::create_dir(gateway.path("data/replication")).unwrap();
    let journal = rusqlite::Connection::open(gateway.path("data/replication/journal.db")).unwrap();
    journal.execute_batch(&project_file(&format!("tests/cases/{name}.sql"))).unwrap();
}

#[tokio::test]
async fn format_1_opens_and_all_of_it_is_admins() {
    let (mut gateway, source) =
        (Gateway::unstarted(), Source::new("CREATE TABLE orders AS SELECT 1 AS id, 'a' AS note").await);
    let catalog = stored(&gateway, "catalog-1").replace("\"5432\"", &format!("\"{}\"", source.port));
    install(&gateway, &catalog.replace("erp_login", &source.name));
    let admin = gateway.start().await;
    assert_eq!(admin.run("SELECT * FROM sales.orders, track, overview").await, "1|a|3000000000|0.99|a|1");
    let ann = gateway.add_user("ann").await;
    ann.fails("TABLE track").await.is("42501", &[]);
    admin.run("GRANT SELECT ON overview TO ann").await;
    assert_eq!(ann.run("TABLE overview").await, "a|1");
}

#[tokio::test]
async fn format_2_opens_and_is_what_its_dump_restores() {
    let (mut opened, mut restored) = (Gateway::unstarted(), Gateway::unstarted());
    install(&opened, &stored(&opened, "catalog-2"));
    opened.start().await;
    std::fs::write(restored.path("dump.sql"), stored(&restored, "dump-1")).unwrap();
    restored.serve(restored.command("serve").args(["--init", "dump.sql"])).await;
    let query = "SELECT *, current_setting('TimeZone'), col_description('track'::regclass, 2),
        has_table_privilege('prices', 'DELETE'), pg_has_role('readers', 'MEMBER WITH ADMIN OPTION') FROM prices";
    for gateway in [opened, restored] {
        assert_eq!(gateway.connect_as("ann").await.run(query).await, "3000000000|0.99|Asia/Tokyo|net|f|t");
    }
}

/// The journal and the position table are those of this catalog. Their slot is not at the source.
#[tokio::test]
async fn format_4_opens_with_its_journal_and_its_position() {
    let (mut gateway, source) =
        (Gateway::unstarted(), Source::logical(&project_file("tests/cases/replicated.sql")).await);
    let catalog = stored(&gateway, "catalog-4").replace("\"5432\"", &format!("\"{}\"", source.port));
    install(&gateway, &catalog.replace("erp_login", &source.name));
    install_journal(&gateway, "journal-1");
    let target = rusqlite::Connection::open(gateway.path("music.db")).unwrap();
    target.execute_batch(&project_file("tests/cases/position-1.sql")).unwrap();
    gateway.serve(gateway.command("serve").arg("--start-all-queues=false")).await;
    let admin = gateway.connect().await;
    assert_eq!(admin.run("SELECT kind FROM syscat.events WHERE id < 3").await, "loaded\npartition detached");
    admin.fails("WAIT FOR QUEUE q").await.is("55000", &["has no row with (id)=(12)"]);
    admin.fails("START QUEUE q; WAIT FOR QUEUE q").await.is("55000", &["slot was lost"]);
    // Only the position row knows that the first of these is from a detached partition.
    source.run("DROP TABLE old").await;
    assert_eq!(admin.run("REFRESH SUBSCRIPTION s; WAIT FOR QUEUE q; TABLE copy ORDER BY 1").await, "1|1\n12|12");
}

/// The slot is not at the source here either.
#[tokio::test]
async fn format_5_opens_with_its_exceptions_its_agents_and_its_versions() {
    let (mut gateway, source) =
        (Gateway::unstarted(), Source::logical(&project_file("tests/cases/position-2.sql")).await);
    let catalog = stored(&gateway, "catalog-5").replace("\"5432\"", &format!("\"{}\"", source.port));
    install(&gateway, &catalog.replace("erp_login", &source.name));
    install_journal(&gateway, "journal-2");
    let admin = gateway.start().await;
    assert_eq!(
        admin.run("SELECT key, outcome, new_row FROM syscat.exceptions WHERE subscription = 'big'").await,
        r#"(id)=(2)|applied|{"n": 60, "id": 2}"#
    );
    admin.fails("WAIT FOR QUEUE q").await.is("55000", &["slot was lost"]);
    // Only its version knows that the first row has been deleted in one of the tables.
    admin.run("REFRESH SUBSCRIPTION there; REFRESH SUBSCRIPTION back; WAIT FOR QUEUE r").await;
    admin.run("REFRESH SUBSCRIPTION big; WAIT FOR QUEUE q").await;
    assert_eq!(source.run("SELECT * FROM t, u, big").await, "2|30|2|30|2|60");
}

#[tokio::test]
async fn format_3_opens_with_its_plugins_and_files() {
    let mut gateway = Gateway::unstarted();
    let catalog = stored(&gateway, "catalog-3").replace("/srv/exports", gateway.dir.path().to_str().unwrap());
    install(&gateway, &catalog);
    std::fs::write(gateway.path("sales.csv"), "Zip;Net\n01067;1,50\n").unwrap();
    gateway.serve(gateway.command("serve").args(["--wrapper-dir", &adbc_drivers()])).await;
    assert_eq!(gateway.connect().await.run("SELECT * FROM track, sales").await, "3000000000|0.99|01067|1.50");
}
