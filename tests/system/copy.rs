//! COPY FROM STDIN takes what PostgreSQL takes, into either kind of server.

use futures::TryStreamExt;

use crate::oracle::{Layout, library};
use crate::rig::{Client, Failure, Gateway, Raw, Source, assert_contains, output, psql};

const TABLE: &str =
    "CREATE TABLE t (id integer PRIMARY KEY, name varchar(8) DEFAULT 'none', day date, price numeric(4,1))";

/// The end of the statement, and the data.
const CASES: &[(&str, &[u8])] = &[
    ("FROM STDIN", b"1\ta\\tb\\\\\t2024-02-29\t1.25\n2\t\\N\t\\N\t\\N\n3\t\tMarch 1, 2024\t-0"),
    ("(id, name) FROM STDIN", b"1\t\\101\\x42\\q\\xg\r\n2\t\\\\N\r\n"),
    ("(id, name) FROM STDIN", b"1\ta\\\nb\n2\t\\303\\251\\b\\v\n\\.\nignored"),
    ("(id, name) FROM STDIN WITH DELIMITER AS '|' NULL AS ''", b"1|\n2|a\\|b\n"),
    ("(id, name) FROM STDIN", b"1\ta\\\n"),
    ("(id) FROM STDIN", b""),
    ("(id) FROM STDIN", b"1\n\n2\n"),
    ("(id) FROM STDIN", b"1\n1\n"),
    ("(id) FROM STDIN", b"1\t2\n"),
    ("(id, name) FROM STDIN", b"1\n"),
    ("(id, name) FROM STDIN", b"1\ttoo long by far\n"),
    ("(id, name) FROM STDIN", b"1\ta\n2\tb\rc\n"),
    ("(id, name) FROM STDIN", b"1\t\xe9\n"),
    ("(id, name) FROM STDIN", b"1\t\\0\n"),
    ("(id, day) FROM STDIN", b"1\t31.12.2024\n"),
    ("(id, name) FROM STDIN CSV HEADER", b"id,name\r\n1,\r\n2,\"\"\r\n3,\"a\"\"\r\n,b\"\r\n4, x\"y\"z \r\n5,\\N"),
    ("(id, name) FROM STDIN (FORMAT csv, DELIMITER ';', NULL 'nil')", b"1;nil\n2;\"nil\"\n3;a,b\n4;\n"),
    ("(id, name) FROM STDIN (FORMAT csv, QUOTE '''', ESCAPE '\\')", b"1,'a\\'b\\\\'\n2,'\\x\n'\n3,\\\n"),
    ("(id, name) FROM STDIN (FORMAT csv, FORCE_NULL (name))", b"1,\"\"\n2,\n"),
    ("(id, name) FROM STDIN (FORMAT csv, FORCE_NOT_NULL (name))", b"1,\"\"\n2,\n"),
    ("(id, name) FROM STDIN (FORMAT csv, HEADER match)", b"id,\"name\"\n1,a\n"),
    ("(id, name) FROM STDIN (FORMAT csv, HEADER match)", b"name,id\n1,a\n"),
    ("(id, name) FROM STDIN (FORMAT csv, HEADER)", b"A title\nid,name\n1,a\n"),
    ("(id, name) FROM STDIN (FORMAT csv)", b"1\n"),
    ("(id, name) FROM STDIN (FORMAT csv)", b"1,\"open\n2,b\n"),
    ("(id) FROM STDIN (FORMAT binary)", b"1\n"),
    ("(id) FROM STDIN (FORMAT binary)", b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x02"),
    ("(id) FROM STDIN (FORMAT binary)", b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\x04\0\0"),
];

async fn scene() -> (Gateway, Client, Source) {
    let (source, (gateway, client)) = (Source::new(TABLE).await, Gateway::new().await);
    gateway.attach("pg", &source, "").await;
    gateway.attach_sqlite("lite", TABLE, "").await;
    (gateway, client, source)
}

async fn effect(client: &Client, table: &str, (how, data): (&str, &[u8]), piece: usize) -> String {
    let outcome = client.copy(&format!("COPY {table} {how}"), data, piece).await.map_err(|failure| failure.state);
    format!("{outcome:?}\n{}", client.outcome(&format!("DELETE FROM {table} RETURNING *")).await)
}

#[tokio::test]
async fn each_format_is_read_as_postgres_reads_it() {
    let (_gateway, client, source) = scene().await;
    let rows = "COPY (VALUES (1, 'é', date '2024-02-29', 1.25), (2, NULL, NULL, NULL)) TO STDOUT (FORMAT binary)";
    let binary = source.admin.copy_out(rows).await.unwrap().try_collect::<Vec<_>>().await.unwrap().concat();
    let mut differences = Vec::new();
    for case in CASES.iter().copied().chain([("FROM STDIN (FORMAT binary)", &binary[..])]) {
        let wanted = effect(&source.admin, "t", case, 1000).await;
        for (table, piece) in [("pg.t", 1000), ("lite.t", 1000), ("lite.t", 1)] {
            let (got, data) = (effect(&client, table, case, piece).await, case.1.escape_ascii());
            differences
                .extend((got != wanted).then(|| format!("{table} {} {data}\n{got}\n-- wanted\n{wanted}", case.0)));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    for options in ["FORMAT xml", "QUOTE '-'", "HEADER, HEADER", "FORMAT csv, FORCE_NULL (name)"] {
        let copy = |table| format!("COPY {table} (id) FROM STDIN ({options})");
        assert_eq!(client.outcome(&copy("lite.t")).await, source.admin.outcome(&copy("t")).await);
    }
}

#[tokio::test]
async fn psql_copies_a_spreadsheets_file() {
    let (gateway, client, _source) = scene().await;
    let lines: String = (1..=30_000).map(|id| format!("n{id};{id}\r\n")).collect();
    std::fs::write(gateway.path("saved.csv"), format!("\u{feff}{lines}")).unwrap();
    for table in ["pg.t", "lite.t"] {
        let copy = format!(
            "\\copy {table} (name, id) FROM '{}' (FORMAT csv, DELIMITER ';')",
            gateway.path("saved.csv").display()
        );
        assert_eq!(output(psql(&gateway).args(["-c", &copy])).await, "COPY 30000\n");
        assert_eq!(client.run(&format!("SELECT name FROM {table} WHERE id = 1")).await, "n1");
        let failure = client.copy(&format!("COPY {table} (id, name) FROM STDIN CSV"), b"-1,a\n-2\n", 100).await;
        failure.unwrap_err().is("22P04", &["column \"name\"", "line 2"]);
    }
}

#[tokio::test]
async fn a_copy_that_the_client_gives_up_writes_nothing() {
    let (gateway, client, source) = scene().await;
    for table in ["pg.t", "lite.t"] {
        let (mut raw, copy) = (Raw::log_in(&gateway).await, format!("COPY {table} (id) FROM STDIN"));
        raw.query(&copy).message(b'd', &[b"1\n"]).message(b'f', &[b"no more\0"]);
        assert_eq!(raw.replies().await, "G E(57014) Z(I)");
        raw.query(&copy).message(b'd', &[b"1\n"]).query("SELECT 1").message(b'c', &[]);
        assert_eq!(raw.replies().await, "G E(08P01) Z(I)");
        raw.query(&format!("{copy}; SELECT 1 / 0")).message(b'd', &[b"1\n"]).message(b'c', &[]);
        assert_contains(&raw.replies().await, &["G C(COPY 1)", "E(22012)"]);
        assert_eq!(client.run(&format!("SELECT count(*) FROM {table}")).await, "0");
    }
    source.until_idle().await;
    for sql in ["COPY pg.t FROM '/etc/passwd'", "COPY pg.t FROM PROGRAM 'true'", "COPY pg.t TO '/tmp/t'"] {
        client.fails(sql).await.is("0A000", &["FROM STDIN"]);
    }
}

#[tokio::test]
async fn a_bad_line_far_into_the_data_undoes_only_its_savepoint() {
    let (_gateway, client, _source) = scene().await;
    let lines: String = (1..=50_000).map(|id| format!("{id}\n")).chain(["bad\n".to_owned()]).collect();
    for table in ["pg.t", "lite.t"] {
        client.run(&format!("BEGIN; INSERT INTO {table} VALUES (0); SAVEPOINT a")).await;
        let failure = client.copy(&format!("COPY {table} (id) FROM STDIN"), lines.as_bytes(), 1 << 20).await;
        failure.unwrap_err().is("22P02", &["50001", "id"]);
        assert_eq!(client.run(&format!("ROLLBACK TO a; COMMIT; SELECT id FROM {table}")).await, "0");
    }
}

#[tokio::test]
async fn copy_to_writes_the_bytes_that_postgres_does() {
    let read = async |client: &Client, sql: &str| {
        let pieces: Vec<_> = client.copy_out(sql).await?.try_collect().await?;
        Ok::<_, Failure>(pieces)
    };
    for layout in [Layout::OneServer, Layout::PostgresAndSqlite] {
        let (_gateway, client, oracle) = library(layout).await;
        for source in [
            "(SELECT * FROM books ORDER BY id)",
            "authors (name, country)",
            r#"(SELECT title AS name FROM books WHERE id = 6 UNION ALL VALUES ('\.'), ('N'), (E'a\n\t"\b;|,') ORDER BY 1)"#,
            "(SELECT name, taken, ARRAY[title] FROM authors a JOIN books b ON a.id = author_id JOIN loans l ON l.id = b.id ORDER BY l.id)",
            "(SELECT name FROM authors WHERE false)",
            "(SELECT FROM authors)",
        ] {
            for options in [
                "",
                "BINARY",
                "CSV HEADER",
                "(HEADER, DELIMITER '|', NULL 'N')",
                r"(FORMAT csv, DELIMITER ';', NULL 'N', QUOTE 'a', ESCAPE '\')",
                "(FORMAT csv, FORCE_QUOTE *)",
                "(FORMAT csv, FORCE_QUOTE (country))",
                "(FORMAT csv, FORCE_NULL (name))",
                "(FORMAT binary, HEADER)",
                "(FORMAT csv, DELIMITER '\"')",
            ] {
                let sql = format!("COPY {source} TO STDOUT {options}");
                let [got, wanted] = [read(&client, &sql).await, read(&oracle, &sql).await];
                let [got, wanted] = [got, wanted].map(|outcome| outcome.map_err(|failure| failure.state));
                assert!(
                    got == wanted || matches!((&got, &wanted), (Err(_), Err(state)) if state == "42703"),
                    "{sql}\n{got:?}\n{wanted:?}"
                );
            }
        }
        client.fails("COPY books TO '/tmp/books'").await.is("0A000", &["\\copy"]);
    }
}
