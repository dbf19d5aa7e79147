//! The protocol, message by message.

use crate::rig::{Client, Gateway, PASSWORD, Raw, Source};

/// `relayed.t` and `scanned.t` have the rows 1 to 5.
async fn scene() -> (Gateway, Client, Source) {
    let script = "CREATE TABLE t AS SELECT generate_series(1, 5) AS n";
    let (source, (gateway, client)) = (Source::new(script).await, Gateway::new().await);
    gateway.attach("relayed", &source, "").await;
    gateway.attach("scanned", &source, ", PUSHDOWN 'N'").await;
    (gateway, client, source)
}

#[tokio::test]
async fn a_login_needs_the_right_user_password_and_database() {
    let (gateway, _client) = Gateway::new().await;
    let refusal =
        async |database, user, password| Client::connect(gateway.port, database, user, password).await.err().unwrap();
    refusal("fedgate", "admin", "wrong").await.is("28P01", &["password authentication failed for user \"admin\""]);
    refusal("fedgate", "nobody", PASSWORD).await.is("28P01", &["password authentication failed for user \"nobody\""]);
    refusal("postgres", "admin", PASSWORD).await.is("3D000", &["one database: fedgate"]);
}

#[tokio::test]
async fn simple_queries() {
    let (gateway, _client) = Gateway::new().await;
    let mut raw = Raw::log_in(&gateway).await;
    assert_eq!(raw.query(" ; -- nothing").replies().await, "I Z(I)");
    assert_eq!(
        raw.query("SELECT 1; SET TimeZone = 'asia/tokyo'").replies().await,
        "T D(1) C(SELECT 1) C(SET) S(TimeZone) Z(I)"
    );
    assert_eq!(raw.query("SELECT 1; SELECT nope; SELECT 3").replies().await, "T D(1) C(SELECT 1) E(42703) Z(I)");
    assert_eq!(raw.query("COMMIT").replies().await, "N(25P01) C(COMMIT) Z(I)");
    assert_eq!(raw.query("BEGIN").replies().await, "C(BEGIN) Z(T)");
    assert_eq!(raw.message(b'Q', &[b"SELECT '\xff'\0"]).replies().await, "E(22021) Z(E)");
    assert_eq!(raw.query("SELECT 1").replies().await, "E(25P02) Z(E)");
    assert_eq!(raw.query("COMMIT").replies().await, "C(ROLLBACK) Z(I)");
}

#[tokio::test]
async fn portals_deliver_rows_in_pages() {
    let (gateway, _client, _source) = scene().await;
    let mut raw = Raw::log_in(&gateway).await;
    for server in ["relayed", "scanned"] {
        raw.parse(server, &format!("SELECT n FROM {server}.t WHERE n > $1 ORDER BY n")).describe(b'S', server);
        assert_eq!(raw.sync().await, "1 t T Z(I)");
        raw.query("BEGIN").replies().await;
        raw.bind("a", server, &["1"]).bind("b", server, &["3"]).describe(b'P', "b").execute("a", 2).execute("b", 1);
        assert_eq!(raw.sync().await, "2 2 T D(2) D(3) s D(4) s Z(T)");
        assert_eq!(raw.execute("a", i32::MAX).execute("a", 0).sync().await, "D(4) D(5) C(SELECT 2) C(SELECT 0) Z(T)");
        raw.query("COMMIT").replies().await;
        assert_eq!(raw.execute("b", 0).sync().await, "E(34000) Z(I)");
        assert_eq!(
            raw.bind("", server, &["4"]).describe(b'P', "").execute("", 0).sync().await,
            "2 T D(5) C(SELECT 1) Z(I)"
        );
    }
}

#[tokio::test]
async fn an_error_skips_to_the_next_sync() {
    let (gateway, _client) = Gateway::new().await;
    let mut raw = Raw::log_in(&gateway).await;
    assert_eq!(raw.parse("", "SELEC").bind("", "", &[]).execute("", 0).sync().await, "E(42601) Z(I)");
    assert_eq!(raw.parse("", "SELECT 1; SELECT 2").sync().await, "E(42601) Z(I)");
    assert_eq!(raw.parse("s", "SELECT $1::int").parse("s", "SELECT 2").sync().await, "1 E(42P05) Z(I)");
    assert_eq!(raw.bind("", "s", &[]).sync().await, "E(08P01) Z(I)");
    assert_eq!(raw.bind("", "s", &["x"]).execute("", 0).execute("", 0).sync().await, "2 E(22P02) Z(I)");
    assert_eq!(raw.parse("", "").bind("", "", &[]).describe(b'P', "").execute("", 0).sync().await, "1 2 n I Z(I)");
    assert_eq!(raw.query("DEALLOCATE s").replies().await, "C(DEALLOCATE) Z(I)");
    assert_eq!(raw.bind("", "s", &["1"]).sync().await, "E(26000) Z(I)");
}

#[tokio::test]
async fn parameters_take_their_types_from_the_query() {
    let (_gateway, client, source) = scene().await;
    for table in ["relayed.t", "scanned.t"] {
        let query = "SELECT n * $1, $2 || 'x', $3::date, $4 FROM t WHERE n IN ($5, 4) AND $6 AND n / 2.0 < $7 ORDER BY n LIMIT $8";
        let statement = client.prepare(&query.replace("FROM t", &format!("FROM {table}"))).await.unwrap();
        assert_eq!(statement.params(), source.admin.prepare(query).await.unwrap().params());

        let query = format!("SELECT n::int8 * $1, $2::text, $3::float8 FROM {table} WHERE n = $4");
        let row = client.query_one(&query, &[&10_i64, &"it's \\", &None::<f64>, &2]).await.unwrap();
        assert_eq!((row.get(0), row.get(1), row.get(2)), (20_i64, "it's \\", None::<f64>));
    }
}

#[tokio::test]
async fn a_prepared_statement_follows_the_catalog_but_never_changes_its_types() {
    let (_gateway, client, source) = scene().await;
    source.admin.run("CREATE TABLE words AS SELECT 'four' AS n; GRANT ALL ON words TO PUBLIC").await;
    let statement = client.prepare("SELECT max(n) FROM relayed.t").await.unwrap();
    client.run("CREATE OR REPLACE NICKNAME relayed.t FOR scanned.public.t").await;
    assert_eq!(client.query_one(&statement, &[]).await.unwrap().get::<_, i32>(0), 5);
    client.run("CREATE OR REPLACE NICKNAME relayed.t FOR relayed.public.words").await;
    crate::rig::Failure::from(client.query_one(&statement, &[]).await.unwrap_err()).is("0A000", &["result type"]);
}

#[tokio::test]
async fn a_declared_cursor_can_be_described_and_fetched_with_a_row_limit() {
    let (gateway, _client, _source) = scene().await;
    let mut raw = Raw::log_in(&gateway).await;
    raw.query("DECLARE c CURSOR FOR SELECT n FROM relayed.t ORDER BY n").replies().await;
    assert_eq!(raw.describe(b'P', "c").parse("next", "FETCH c").sync().await, "T 1 Z(I)");
    for row in 1..=3 {
        assert_eq!(raw.bind("", "next", &[]).execute("", 1).sync().await, format!("2 D({row}) s Z(I)"));
    }
}

#[tokio::test]
async fn a_portal_is_a_cursor_and_a_failed_parse_leaves_its_name_free() {
    let (gateway, _) = Gateway::new().await;
    let mut raw = Raw::log_in(&gateway).await;
    assert_eq!(raw.parse("s", "TABLE nowhere").sync().await, "E(42P01) Z(I)");
    raw.query("BEGIN").replies().await;
    assert_eq!(raw.parse("s", "SELECT generate_series(1, 9)").bind("p", "s", &[]).sync().await, "1 2 Z(T)");
    assert_eq!(raw.query("MOVE FORWARD 5 p").replies().await, "C(MOVE 5) Z(T)");
    assert_eq!(raw.execute("p", 1).sync().await, "D(6) s Z(T)");
    assert_eq!(raw.query("MOVE ALL p; CLOSE p").replies().await, "C(MOVE 3) C(CLOSE CURSOR) Z(T)");
    assert_eq!(raw.execute("p", 1).sync().await, "E(34000) Z(E)");
    assert_eq!(raw.parse("t", "SELECT 1").sync().await, "E(25P02) Z(E)");
}

#[tokio::test]
async fn a_parameter_of_a_sources_own_type_is_text_in_binary_too() {
    let (gateway, client) = Gateway::new().await;
    let tables =
        "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE TYPE pair AS (a int); CREATE TABLE t (m mood[], p pair)";
    gateway.attach("pg", &crate::rig::Source::new(tables).await, "").await;
    let row = client.query_one("INSERT INTO pg.t VALUES ($1, $2) RETURNING *", &[&"{ok,sad}", &"(1)"]).await.unwrap();
    assert_eq!([row.get::<_, &str>(0), row.get(1)], ["{ok,sad}", "(1)"]);
}
