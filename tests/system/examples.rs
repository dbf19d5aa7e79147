//! The demo, `examples/`, and the SQL in the documentation.

use tokio::process::Command;

use crate::rig::{Gateway, PASSWORD, Source, assert_contains, java, output, program, project_file, psql, sql_blocks};

#[tokio::test]
async fn the_demo_tours_then_serves() {
    let mut gateway = Gateway::unstarted();
    gateway.launch(gateway.command("demo").env("TMPDIR", gateway.dir.path()), "jdbc:postgresql://127.0.0.1:").await;
    let shown = gateway.log();
    assert_contains(
        &shown,
        &["Office |    358 | 20277.00", "Remote SQL", "SQLSTATE 57014", "3 |           3 |            1"],
    );
    assert_contains(&shown, &["Office |        0430 | 2026-05-31 | 20000.00 |", " 277.00\n"]);

    let url = shown.lines().find_map(|line| line.strip_prefix("psql ")).unwrap();
    let mut psql = program("psql");
    assert_eq!(output(psql.args([url, "-XAtc", "SELECT sum(orders) FROM warehouse.revenue"])).await, "750\n");
    assert!(gateway.stop("INT").await.success());
    assert_eq!(std::fs::read_dir(gateway.dir.path()).unwrap().count(), 1, "only the log is left");
}

/// The examples' sources, with a function that points an example at them.
async fn sources(gateway: &Gateway) -> (Source, impl Fn(&str) -> String + use<>) {
    let source = Source::logical(&project_file("examples/erp.postgres.sql")).await;
    let file = rusqlite::Connection::open(gateway.path("music.db")).unwrap();
    file.execute_batch(&project_file("examples/music.sqlite.sql")).unwrap();
    (source.clone(), move |sql: &str| {
        let sql = sql.replace("'5432'", &format!("'{}'", source.port)).replace("'change me'", &format!("'{PASSWORD}'"));
        sql.replace("DBNAME 'erp'", &format!("DBNAME '{}'", source.name))
            .replace("'app'", &format!("'{}'", source.name))
    })
}

#[tokio::test]
async fn the_examples_run() {
    let mut gateway = Gateway::unstarted();
    let (source, localize) = sources(&gateway).await;
    std::fs::write(gateway.path("init.sql"), localize(&project_file("examples/init.sql"))).unwrap();
    let mut serve = gateway.command("serve");
    gateway.serve(serve.args(["--init", "init.sql"]).env("ERP_PASSWORD", PASSWORD)).await;
    assert_contains(
        &output(psql(&gateway).args(["-At", "-f", "examples/refresh.sql"])).await,
        &["2|2|0|", "Jazz|8.94\nFolk|2.58", "sales.genre_revenue|committed|2"],
    );
    assert_eq!(
        output(&mut java("examples/Report.java", &gateway)).await,
        "Blue Harbour 5\nNorth Road 2\nSlow Tram 1\n"
    );
    assert_eq!(output(&mut java("examples/Loader.java", &gateway)).await, "read 4, loaded 4, deleted 0\n");

    // The loader waits for this order, and has it.
    let (client, clerk) = (gateway.connect().await, source.connect().await);
    clerk.run("BEGIN; INSERT INTO orders VALUES (5, 2, 1, '2026-03-05')").await;
    let committing = async {
        client.until("SELECT count(blockers) FROM pg_stat_activity", "1").await;
        clerk.run("COMMIT").await;
    };
    let mut pages = java("examples/PagedLoader.java", &gateway);
    assert_eq!(tokio::join!(output(&mut pages), committing).0, "2 rows\n4 rows\n5 rows\n");
    assert_eq!(client.run("SELECT count(*) FROM order_copy").await, "5");

    let mut shown = Command::new("examples/lost_row.sh");
    let path = format!("{}:{}", std::env::var("PG_BIN").unwrap(), std::env::var("PATH").unwrap());
    let erp = format!("postgresql://{0}:{PASSWORD}@127.0.0.1:{1}/{0}", source.name, source.port);
    assert_eq!(
        output(shown.args([&gateway.url(), &erp]).env("PATH", path)).await,
        "With 'C' the copy lacks 1 of the orders.\nWith 'W' the copy lacks 0 of the orders.\n"
    );
}

#[tokio::test]
async fn the_sql_in_the_documentation_runs() {
    let pages =
        ["clients", "migrating", "operations", "security", "sql", "writing"].map(|name| format!("docs/{name}.md"));
    for page in pages.iter().map(String::as_str).chain(["README.md"]) {
        let (gateway, client) = Gateway::new().await;
        let ((_, localize), text) = (sources(&gateway).await, project_file(page));
        let blocks = sql_blocks(&text);
        assert!(!blocks.is_empty());
        for block in blocks {
            client.run(&localize(block)).await;
        }
    }
}

/// Each paragraph is a request. Comments that start a line have its rows, or its error.
#[tokio::test]
async fn the_documented_examples_give_their_rows() {
    for page in ["docs/replication.md", "docs/conflicts.md", "docs/xml.md"] {
        let ((gateway, client), branch) = (Gateway::new().await, Source::logical("").await);
        let ((_, localize), own) = (sources(&gateway).await, format!("'{}'", branch.name));
        let text = localize(&project_file(page)).replace("'branch'", &own).replace("'clerk'", &own);
        let examples = Vec::from_iter(sql_blocks(&text).into_iter().flat_map(|block| block.split("\n\n")));
        assert!(examples.len() > 5);
        for example in examples {
            let shown = Vec::from_iter(example.lines().filter_map(|line| line.strip_prefix("-- "))).join("\n");
            match (client.attempt(example).await, shown.is_empty()) {
                (Ok(_), true) => {}
                (Ok(rows), false) => assert_eq!(rows.replace('∅', ""), shown, "{example}"),
                (Err(failure), _) => {
                    assert_eq!(format!("ERROR {}", failure.state), shown, "{example}\n{}", failure.text)
                }
            }
        }
    }
}

/// `cargo test` builds the example, unless it is told to build only some targets.
#[tokio::test]
async fn the_example_wrapper_answers_and_stops() {
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_fedgate")).with_file_name("examples/calendar");
    let (mut gateway, page) = (Gateway::unstarted(), project_file("docs/wrappers.md"));
    gateway.serve(&mut gateway.command_of(&program, "serve")).await;
    let (client, sql) = (gateway.connect().await, sql_blocks(&page)[0]);
    assert_eq!(client.run(sql).await, "2024-09-13\n2024-12-13\n2025-06-13");
    assert_eq!(client.remote_sql("SELECT weekday FROM days LIMIT 2").await, ["2 days: weekday"]);
    client.fails("INSERT INTO days VALUES ('2024-01-01')").await.is("0A000", &["writing"]);
    client.fails("ALTER SERVER cal OPTIONS (SET LAST_YEAR '1')").await.is("HV024", &["server \"cal\"", "before"]);

    client.run("ALTER SERVER cal OPTIONS (SET LAST_YEAR '5000000')").await;
    let (counting, observer) = (client.start("SELECT count(DISTINCT weekday) FROM days"), gateway.connect().await);
    observer.until("SELECT remote_rows > 0 FROM syscat.remote_queries", "t").await;
    client.cancel().await;
    counting.await.unwrap().unwrap_err().is("57014", &[]);
    observer.until("SELECT count(*) FROM syscat.remote_queries", "0").await;
}
