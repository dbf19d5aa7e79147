//! psql, pgbench and pgJDBC, with their default settings.

use crate::rig::{
    Client, Gateway, Source, Terminal, assert_contains, java, output, program, project_file, psql, psql_at, refusal,
};

async fn scene() -> (Gateway, Source) {
    let library = project_file("tests/cases/library.sql");
    let source = Source::new(&format!("{library} CREATE VIEW asleep AS SELECT 1 AS id FROM pg_sleep(600)")).await;
    let (gateway, _) = Gateway::new().await;
    gateway.attach("pg", &source, "").await;
    gateway.attach_sqlite("lite", &library, "").await;
    (gateway, source)
}

#[tokio::test]
async fn psql_queries_and_takes_connection_options() {
    let (gateway, _source) = scene().await;
    let query = "SELECT name, price FROM authors a JOIN lite.books b ON b.author_id = a.id WHERE b.id = 5";
    let mut command = psql(&gateway);
    command.env("PGOPTIONS", "-c search_path=pg").env("PGTZ", "Asia/Tokyo").args(["-c", query, "-c", "SHOW TimeZone"]);
    assert_contains(&output(&mut command).await, &[" Çedar | 999999.99\n(1 row)", "Asia/Tokyo"]);
}

#[tokio::test]
async fn ctrl_c_in_psql_stops_the_source_and_psql_carries_on() {
    let (gateway, source) = scene().await;
    let mut terminal = Terminal::psql(&gateway.url()).await;
    terminal.press("SELECT * FROM pg.asleep JOIN lite.books USING (id);\n", ";").await;
    source.until_waiting("PgSleep").await;
    terminal.press("\x03", "57014: canceling statement due to user request").await;
    source.until_idle().await;
    terminal.press("SELECT name FROM pg.authors WHERE id = 4;\n", "Douglas").await;
}

#[tokio::test]
async fn psql_completes_names_and_changes_a_password() {
    let (gateway, _source) = scene().await;
    gateway.add_user("librarian").await;
    let mut terminal = Terminal::psql(&gateway.url()).await;
    for (keys, completed) in [
        ("SELECT * FROM lite.au\t", "thors"),
        ("UPDATE pg.books SET publi\t", "shed"),
        ("DROP SERVER li\t", "te"),
        ("SET statement_t\t", "imeout"),
        ("SET timezone TO 'Asia/Tok\t", "yo"),
        ("\\password libr\t", "arian"),
    ] {
        // Ctrl-U clears the line.
        terminal.press(&format!("\x15{keys}"), completed).await;
    }
    terminal.press("\n", "Enter new password").await;
    terminal.press("pässword\n", "again").await;
    terminal.press("pässword\n", "fedgate=# ").await;
    Client::connect(gateway.port, "fedgate", "librarian", "pässword").await.unwrap();
}

#[tokio::test]
async fn psql_describes_pages_and_copies() {
    let (gateway, source) = scene().await;
    let script = r"
        SELECT b.price, a.name, a.country, 1 + b.pages AS n FROM pg.authors a, lite.books b \gdesc
        \set FETCH_COUNT 7
        SELECT l.id, b.title FROM pg.loans l JOIN lite.books b ON b.id = l.book_id ORDER BY l.id;
        \copy (SELECT id + 100, name, country FROM lite.authors) TO 'authors.csv' CSV HEADER
        \copy pg.authors (id, name, country) FROM 'authors.csv' CSV HEADER
        \copy pg.authors TO STDOUT";
    std::fs::write(gateway.path("script"), script).unwrap();
    assert_contains(
        &output(psql(&gateway).args(["-At", "-f", "script"]).current_dir(&gateway.dir)).await,
        &[
            "price|numeric(8,2)\nname|character varying(30)\ncountry|character(3)\nn|integer\n1|Salt\n",
            "59|Salt \n60|It's 100% \\ true\nCOPY 5\nCOPY 5\n",
            "103\tÇedar\t\\N\t\\N\n",
        ],
    );
    assert_eq!(source.admin.run("SELECT count(*) FROM authors").await, "10");
}

#[tokio::test]
async fn psql_points_at_the_place_of_an_error() {
    let (gateway, source) = scene().await;
    let direct = format!("postgresql://postgres@127.0.0.1:{}/{}", source.port, source.name);
    for sql in [
        "SELECT 'é', titel FROM books",
        "SELECT 1;\nSELECT title\n  FROM boks",
        "SELECT title FROM books WHERE id = = 1",
        "SELECT b.title FROM books b JOIN authors a ON a.idd = b.author_id",
        "SELECT 'unclosed",
    ] {
        let place = |report: String| Vec::from_iter(report.lines().skip(1).take(2).map(str::to_owned));
        let wanted = place(refusal(psql_at(&direct).args(["-c", sql])).await);
        assert!(wanted[1].ends_with('^'));
        for schema in ["pg", "lite"] {
            let mut command = psql(&gateway);
            command.env("PGOPTIONS", format!("-c search_path={schema}")).args(["-c", sql]);
            assert_eq!(place(refusal(&mut command).await), wanted, "{schema}");
        }
    }
}

#[tokio::test]
async fn pgbench_keeps_its_books_in_each_protocol() {
    let (source, (gateway, client)) = (Source::new("").await, Gateway::new().await);
    let port = source.port.to_string();
    output(program("pgbench").args(["-i", "-h", "127.0.0.1", "-p", &port, "-U", "postgres", &source.name])).await;
    source.admin.run(&format!("GRANT ALL ON ALL TABLES IN SCHEMA public TO {}", source.name)).await;
    gateway.add_server("bank", &source, "").await;
    client.run("IMPORT FOREIGN SCHEMA public FROM SERVER bank INTO public").await;
    for mode in ["simple", "extended", "prepared"] {
        let report = output(program("pgbench").args(["-n", "-c", "3", "-t", "10", "-M", mode, &gateway.url()])).await;
        assert_contains(&report, &["processed: 30/30"]);
    }
    let books = "SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts) FROM pgbench_history";
    assert_eq!(source.admin.run(books).await, "90|t");
}

#[tokio::test]
async fn jdbc() {
    let (gateway, source) = scene().await;
    assert_eq!(output(&mut java("tests/clients/JdbcChecks.java", &gateway)).await, "all held\n");
    source.until_idle().await;
}
