//! The server option EXTENSIONS.

use crate::rig::{Gateway, Source};

const SCRIPT: &str = "
    CREATE EXTENSION citext; CREATE EXTENSION pg_trgm; CREATE DOMAIN address AS citext;
    CREATE TABLE people (id int, name citext, mail address, aliases citext[]);
    INSERT INTO people VALUES (1, 'Ada', 'A@x', '{Countess}'), (2, 'ADA', 'b@x', '{}'), (3, 'bob', 'a@X', '{}');
    CREATE TABLE plain AS SELECT 1 AS n";

#[tokio::test]
async fn named_extensions_are_relayed() {
    let (source, (gateway, client)) = (Source::new(SCRIPT).await, Gateway::new().await);
    gateway.attach("erp", &source, "").await;
    client.run("SET search_path = erp").await;
    client.fails("SELECT similarity('a', 'b') FROM plain").await.is("0A000", &["similarity"]);
    client.fails("SELECT id FROM people WHERE name = 'ada'").await.is("0A000", &["EXTENSIONS"]);
    client.run("ALTER SERVER erp OPTIONS (EXTENSIONS 'citext, pg_trgm')").await;
    for query in [
        "SELECT id, name = 'ada', name IN ('BOB'), name LIKE 'a%', 'countess' = ANY (aliases) FROM people ORDER BY 1",
        "SELECT count(*), count(DISTINCT mail) FROM people a JOIN people b USING (mail)",
        "SELECT similarity(name, 'adam'), public.show_trgm(name), name::text % 'adam' FROM people ORDER BY id",
        "SELECT 'A'::citext = 'a', 'A'::public.citext = 'a' FROM plain",
    ] {
        assert_eq!(client.run(query).await, source.admin.run(query).await, "{query}");
    }
    let rows = client.query("SELECT name FROM people WHERE name = $1 ORDER BY id", &[&"ada"]).await.unwrap();
    assert_eq!(rows.iter().map(|row| row.get(0)).collect::<Vec<&str>>(), ["Ada", "ADA"]);
    client.run("ALTER SERVER erp OPTIONS (SET EXTENSIONS 'citext, nope')").await;
    client.fails("TABLE plain").await.is("42704", &["\"nope\"", "EXTENSIONS"]);
}

#[tokio::test]
async fn nothing_else_in_an_extensions_schema_can_be_reached() {
    let (source, (gateway, client)) = (Source::new(SCRIPT).await, Gateway::new().await);
    gateway.attach("erp", &source, ", EXTENSIONS 'citext, pg_trgm'").await;
    let others = "
        CREATE FUNCTION lower(int) RETURNS text RETURN 'reached';
        CREATE FUNCTION shown(anyelement) RETURNS text LANGUAGE sql AS $$SELECT 'reached'$$;
        CREATE FUNCTION both_of(int, text) RETURNS bool RETURN true;
        CREATE OPERATOR ### (FUNCTION = both_of, LEFTARG = int, RIGHTARG = text)";
    source.admin.run(others).await;
    for (item, state) in [("lower(n)", "42883"), ("p.shown", "42703"), ("n ### 'a'", "42883"), ("shown(n)", "0A000")] {
        assert_eq!(client.fails(&format!("SELECT {item} FROM erp.plain p")).await.state, state, "{item}");
    }
    assert_eq!(client.run("SELECT lower('A') FROM erp.plain").await, "a");
    source.admin.run("CREATE OPERATOR = (FUNCTION = both_of, LEFTARG = int, RIGHTARG = text)").await;
    client.fails("SELECT n IN ('a'::text) FROM erp.plain").await.is("42883", &[]);
}
