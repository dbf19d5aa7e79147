//! Views over nicknames, three-part names and other views.

use crate::rig::{Client, Gateway, Source, project_file};

const TABLES: &str = "
    CREATE TABLE a (id int PRIMARY KEY, name text, spare int); INSERT INTO a VALUES (1, 'it''s', 0), (2, 'two', 0);
    CREATE TABLE b (id int, price numeric(5,2)); INSERT INTO b VALUES (1, 1.5), (1, 2), (3, 9)";

/// The tables are in the schemas `erp` and `crm`, each of its own server.
async fn two_servers() -> (Source, Gateway, Client) {
    let (source, (gateway, client)) = (Source::new(TABLES).await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    gateway.attach("crm", &source, "").await;
    (source, gateway, client)
}

async fn is_relayed(client: &Client, query: &str) -> bool {
    client.run(&format!("EXPLAIN {query}")).await.starts_with("Relay")
}

#[tokio::test]
async fn views_answer_as_in_postgres() {
    const VIEWS: &str = r#"
        CREATE VIEW named (key, "La""bel") AS SELECT id, name || '''', 'x' AS fixed FROM a -- a comment
        ;
        CREATE VIEW totals AS WITH a AS (TABLE b) SELECT id, sum(price) FROM a GROUP BY id;
        CREATE VIEW joined AS (SELECT n.*, t.sum FROM named n LEFT JOIN totals t ON t.id = n.key ORDER BY 1 LIMIT 5);
        CREATE VIEW constants AS VALUES (1, 'é'), (2, NULL)"#;
    let (source, _gateway, client) = two_servers().await;
    source.admin.run(VIEWS).await;
    for (layout, relayed) in [("DROP NICKNAME crm.a, crm.b", true), ("CREATE NICKNAME crm.b FOR crm.public.b", false)] {
        client.run(&format!("{layout}; SET search_path = public, crm, erp; {VIEWS}")).await;
        for query in [
            "SELECT * FROM joined ORDER BY 1",
            "SELECT public.joined.sum, c.* FROM public.joined, constants c (n) ORDER BY 1, 2",
            "WITH a AS (SELECT 7), b AS (SELECT 8), named AS (SELECT 9) SELECT * FROM joined, named ORDER BY 1",
            "SELECT x.k, y.\"La\"\"bel\" FROM joined x (k) JOIN joined y ON y.key > x.k",
            "SELECT id FROM a WHERE EXISTS (SELECT FROM totals WHERE totals.id = a.id)",
        ] {
            assert_eq!(client.run(query).await, source.admin.run(query).await, "{query}");

            assert_eq!(described(&client, query).await, described(&source.admin, query).await, "{query}");
            assert_eq!(is_relayed(&client, query).await, relayed, "{query}");
        }
        client.run("DROP VIEW named, joined, totals, constants").await;
    }
}

#[tokio::test]
async fn a_schema_tells_a_view_from_its_namesakes() {
    const VIEWS: &str = "
        CREATE SCHEMA one; CREATE VIEW one.a AS SELECT id, ARRAY[id] AS ids FROM a;
        CREATE SCHEMA two; CREATE VIEW two.a AS SELECT id FROM b;
        CREATE VIEW two.shared AS SELECT one.a.id FROM one.a WHERE one.a.id IN (SELECT one.a.id - two.a.id FROM two.a)";
    let (source, _gateway, client) = two_servers().await;
    source.admin.run(VIEWS).await;
    client.run(&format!("SET search_path = erp; {VIEWS}")).await;
    for (query, relayed) in [
        ("SELECT one.a.id, one.a.ids[1], one.a.* FROM one.a", true),
        ("SELECT id FROM one.a WHERE EXISTS (SELECT FROM two.a WHERE two.a.id = one.a.id)", false),
        ("SELECT id FROM one.a WHERE EXISTS (SELECT FROM b a WHERE a.id = one.a.id)", false),
        ("SELECT one.a.*, two.a.id FROM one.a JOIN two.a ON one.a.id = two.a.id", false),
        ("TABLE two.shared", false),
    ] {
        assert_eq!(client.outcome(query).await, source.admin.outcome(query).await, "{query}");
        assert_eq!(is_relayed(&client, query).await, relayed, "{query}");
    }
    client.fails("SELECT one.a.id FROM one.a a").await.is("42P01", &["one.a"]);
}

async fn described(client: &Client, query: &str) -> Vec<(String, u32)> {
    let statement = client.prepare(query).await.unwrap();
    statement.columns().iter().map(|column| (column.name().to_owned(), column.type_().oid())).collect()
}

#[tokio::test]
async fn a_view_is_checked_when_it_is_created() {
    let (_source, _gateway, client) = two_servers().await;
    client.run("CREATE VIEW v AS SELECT id, name FROM erp.a; CREATE VIEW above AS TABLE v").await;
    for (statement, state) in [
        ("CREATE VIEW w AS SELECT * FROM nowhere", "42P01"),
        ("CREATE VIEW w AS SELECT nope FROM erp.a", "42703"),
        ("CREATE VIEW w AS SELECT * FROM erp.a, crm.b", "42701"),
        ("CREATE VIEW w (x, y) AS SELECT 1", "42601"),
        ("CREATE VIEW w AS SELECT $1", "42P02"),
        ("CREATE VIEW w AS TABLE erp.a WITH CHECK OPTION", "0A000"),
        ("CREATE VIEW v AS SELECT 1", "42P07"),
        ("CREATE VIEW erp.a AS SELECT 1", "42P07"),
        ("CREATE NICKNAME v FOR erp.public.a", "42P07"),
        ("ALTER VIEW v RENAME TO above", "42P07"),
        ("CREATE OR REPLACE VIEW erp.a AS SELECT 1", "42809"),
        ("CREATE OR REPLACE NICKNAME v FOR erp.public.a", "42809"),
        ("DROP VIEW IF EXISTS erp.a", "42809"),
        ("DROP NICKNAME v", "42809"),
        ("ALTER NICKNAME v REFRESH", "42809"),
        ("LOAD FROM (SELECT 1, 'a') OF CURSOR INSERT INTO v", "42809"),
        ("DROP VIEW w", "42P01"),
        ("CREATE OR REPLACE VIEW v AS SELECT id FROM erp.a", "42P16"),
        ("CREATE OR REPLACE VIEW v AS SELECT id, name AS other FROM erp.a", "42P16"),
        ("CREATE OR REPLACE VIEW v AS SELECT id::int8, name FROM erp.a", "42P16"),
        ("CREATE OR REPLACE VIEW v AS SELECT * FROM above", "42P17"),
    ] {
        assert_eq!(client.fails(statement).await.state, state, "{statement}");
    }
    assert_eq!(client.run("CREATE VIEW IF NOT EXISTS v AS SELECT 1; SELECT count(*) FROM v").await, "2");
}

#[tokio::test]
async fn a_view_keeps_its_tables_across_renames_and_a_restart() {
    let (_source, mut gateway, client) = two_servers().await;
    let definitions = "
        SET search_path = public, erp;
        CREATE VIEW v AS SELECT a.id, erp.a.name, b.price FROM a JOIN crm.public.b USING (id);
        CREATE VIEW w AS SELECT v.name, public.v.price FROM v;
        CREATE VIEW pools AS SELECT count(*) > 0 AS any FROM syscat.pools;
        ALTER NICKNAME a RENAME TO old; CREATE NICKNAME erp.a FOR erp.public.b; ALTER SCHEMA erp RENAME TO moved;
        ALTER SERVER crm RENAME TO other; ALTER VIEW v RENAME TO u; CREATE VIEW v AS SELECT 0";
    client.run(definitions).await;
    gateway.stop("KILL").await;
    let client = gateway.start().await;
    assert_eq!(client.run("SET search_path = crm; TABLE public.w ORDER BY 2").await, "it's|1.50\nit's|2.00");
    assert_eq!(client.run("TABLE public.pools").await, "t");
}

#[tokio::test]
async fn views_are_read_from_a_catalog_in_the_first_format() {
    let (source, mut gateway) =
        (Source::new("CREATE TABLE orders AS SELECT 1 AS id, 'a' AS note").await, Gateway::unstarted());
    let stored = project_file("tests/cases/catalog-1.sql")
        .replace("\"5432\"", &format!("\"{}\"", source.port))
        .replace("erp_login", &source.name);
    std::fs::create_dir(gateway.path("data")).unwrap();
    rusqlite::Connection::open(gateway.path("data/catalog.db")).unwrap().execute_batch(&stored).unwrap();
    std::fs::write(gateway.path("data/secret.key"), [b'k'; 32]).unwrap();
    assert_eq!(gateway.start().await.run("TABLE overview").await, "a|1");
}

#[tokio::test]
async fn a_view_keeps_its_columns_when_its_tables_change() {
    let (source, _gateway, client) = two_servers().await;
    let definitions = "
        CREATE VIEW whole AS SELECT * FROM erp.a WHERE id = 2;
        CREATE VIEW narrow AS SELECT name, count(price) FROM erp.a JOIN erp.b USING (id) GROUP BY a.id;
        CREATE VIEW above AS SELECT *, 'end' AS last FROM narrow";
    client.run(definitions).await;
    source.admin.run("ALTER TABLE a ADD price int").await;
    client.run("ALTER NICKNAME erp.a REFRESH").await;
    assert_eq!(client.run("TABLE whole; TABLE above").await, "2|two|0\nit's|2|end");

    source.admin.run("ALTER TABLE a DROP spare").await;
    client.run("ALTER NICKNAME erp.a REFRESH").await;
    client.fails("SELECT id FROM whole").await.is("42703", &["view \"whole\"", "\"spare\"", "DROP"]);
    assert_eq!(client.run("TABLE above").await, "it's|2|end");

    client.run("CREATE OR REPLACE VIEW narrow AS SELECT name, 5::int8 AS count, id FROM erp.a WHERE id = 2").await;
    assert_eq!(client.run("TABLE narrow; TABLE above").await, "two|5|2\ntwo|5|end");
}

#[tokio::test]
async fn views_block_a_drop_or_go_with_it() {
    let (_source, _gateway, client) = two_servers().await;
    let definitions = "
        CREATE VIEW v AS TABLE erp.a; CREATE VIEW w AS TABLE v; CREATE VIEW direct AS TABLE crm.public.a;
        CREATE SCHEMA s; CREATE VIEW s.inside AS SELECT 1; CREATE VIEW outside AS TABLE s.inside";
    client.run(definitions).await;
    for (object, dependent) in [
        ("NICKNAME erp.a", "w"),
        ("VIEW v", "w"),
        ("SCHEMA erp", "w"),
        ("SERVER erp", "w"),
        ("SERVER crm", "direct"),
        ("SCHEMA s", "outside"),
    ] {
        client.fails(&format!("DROP {object}")).await.is("2BP01", &[&format!("view \"public.{dependent}\"")]);
        client.fails(&format!("BEGIN; DROP {object} CASCADE; TABLE {dependent}")).await.is("42P01", &[]);
        client.run(&format!("ROLLBACK; TABLE {dependent}")).await;
    }
}

#[tokio::test]
async fn concurrent_commits_leave_no_view_dangling_or_in_a_cycle() {
    let (_source, gateway, client) = two_servers().await;
    let other = gateway.connect().await;
    client.run("BEGIN; CREATE VIEW v AS TABLE erp.a").await;
    other.run("DROP NICKNAME erp.a").await;
    client.fails("COMMIT").await.is("40001", &["dropped"]);

    client.run("BEGIN; CREATE VIEW v AS SELECT 1 AS n; CREATE VIEW w AS TABLE v").await;
    other.run("CREATE VIEW x AS SELECT 2 AS n").await;
    assert_eq!(client.run("COMMIT; TABLE w").await, "1");

    client.run("BEGIN; CREATE OR REPLACE VIEW v AS TABLE x").await;
    other.run("CREATE OR REPLACE VIEW x AS TABLE w").await;
    client.fails("COMMIT").await.is("42P17", &[]);
}

#[tokio::test]
async fn views_that_expand_too_far_are_refused() {
    let (_source, _gateway, client) = two_servers().await;
    for (name, body, refused_at, limit) in
        [("wide", "SELECT id FROM V UNION SELECT id FROM V", 9, "1000"), ("deep", "SELECT id FROM V", 100, "deeply")]
    {
        client.run(&format!("CREATE VIEW {name}0 AS SELECT id FROM erp.a")).await;
        let create = |n: u32| format!("CREATE VIEW {name}{n} AS {}", body.replace('V', &format!("{name}{}", n - 1)));
        client.run(&(1..refused_at).map(create).collect::<Vec<_>>().join(";")).await;
        client.fails(&create(refused_at)).await.is("54001", &[limit]);
    }
}
