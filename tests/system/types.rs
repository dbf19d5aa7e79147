//! Every kind of type comes through the engine as PostgreSQL has it: in results, parameters and loads.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::rig::{Client, Gateway, Source};

/// Types whose values the gateway can make itself, each with an awkward value.
const COMPUTED: &[(&str, &str)] = &[
    ("bool", "t"),
    ("int2", "-32768"),
    ("int8", "9223372036854775807"),
    ("float4", "-0"),
    ("float8", "1e-320"),
    ("numeric", "-0.000000000000000000000000000000000000000000100"),
    ("numeric(9,2)", "NaN"),
    ("text", "NULL"),
    ("varchar(9)", " \"é\\{,} "),
    ("char(4)", "a"),
    ("name", ""),
    ("bytea", "\\x005c22"),
    ("uuid", "f0000000-0000-0000-0000-00000000000a"),
    ("date", "0044-03-15 BC"),
    ("time", "24:00"),
    ("timestamp", "-infinity"),
    ("timestamptz", "1880-01-01 00:00:00.5+00"),
    ("interval", "-1 year 2 days -00:00:00.000001"),
    ("json", " {\"b\" : 1e2, \"b\": \"\\u00e9\"}"),
    ("jsonb", "{\"bb\": [1.50, null], \"c\": \"\\n\"}"),
    ("oid", "4294967295"),
    ("inet", "::1.2.3.4/120"),
    ("cidr", "10.1.2.3/32"),
];

/// Those that only pass through.
const CARRIED: &[(&str, &str)] = &[
    ("money", "12.34"),
    ("bit varying", "101"),
    ("timetz", "01:02+05:45"),
    ("macaddr", "08:00:2b:01:02:03"),
    ("box", "(1,2),(0,0)"),
    ("tsvector", "a:1 b"),
    ("int4range", "[1,5]"),
    ("tstzmultirange", "{[2024-01-01 00:00+00,)}"),
    ("\"char\"", "x"),
    ("xml", "<a b=\"c\"/>"),
];

/// Clients are told that these are text.
const USER_DEFINED: &[(&str, &str)] = &[("mood", "so so"), ("pair", "(,)"), ("good_mood", "glad")];

const DEFINITIONS: &str = "
    CREATE TYPE mood AS ENUM ('sad', 'so so', 'glad');
    CREATE DOMAIN good_mood AS mood CHECK (VALUE > 'sad');
    CREATE TYPE pair AS (a int, b text);
    CREATE TABLE ids AS SELECT generate_series(1, 3) AS id;";

/// A value in binary form, whatever its type.
#[derive(Debug, PartialEq)]
struct Bytes(Vec<u8>);

impl FromSql<'_> for Bytes {
    fn from_sql(_: &Type, bytes: &[u8]) -> Result<Self, Box<dyn Error + Send + Sync>> {
        Ok(Self(bytes.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Bytes {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Send + Sync>> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

async fn binary(client: &Client, query: &str) -> Vec<Vec<(Type, Option<Bytes>)>> {
    let rows = client.query(query, &[]).await.expect(query);
    let cell = |row: &tokio_postgres::Row, index: usize| (row.columns()[index].type_().clone(), row.get(index));
    rows.iter().map(|row| (0..row.len()).map(|index| cell(row, index)).collect()).collect()
}

/// For each type a table `t0`, `t1` and so on, with a value and arrays of it, on another server than `ids`.
async fn tables(types: &[(&str, &str)]) -> (Gateway, Client, Source) {
    let table = |(index, (ty, value)): (usize, &(&str, &str))| {
        format!(
            "CREATE TABLE t{index} (id int, one {ty}, many {ty}[]);
             INSERT INTO t{index} VALUES (1, '{value}', ARRAY[['{value}'], [NULL]]::{ty}[]), (2, NULL, '{{}}'), (3, NULL, NULL);"
        )
    };
    let script = DEFINITIONS.to_owned() + &types.iter().enumerate().map(table).collect::<String>();
    let (source, (gateway, client)) = (Source::new(&script).await, Gateway::new().await);
    gateway.attach("near", &source, "").await;
    gateway.attach("far", &source, "").await;
    client.run("DROP NICKNAME near.ids; SET search_path = near, far").await;
    for session in [&client, &source.admin] {
        session.run("SET TimeZone = 'Asia/Kathmandu'").await;
    }
    (gateway, client, source)
}

fn joined(index: usize) -> String {
    format!("SELECT t.* FROM t{index} t JOIN ids USING (id) ORDER BY id")
}

#[tokio::test]
async fn values_pass_through_a_join_and_a_load_as_text() {
    let types = [COMPUTED, CARRIED, USER_DEFINED].concat();
    let (_gateway, client, source) = tables(&types).await;
    for (index, (ty, _)) in types.iter().enumerate() {
        let (query, wanted) = (joined(index), source.admin.run(&joined(index)).await);
        assert_eq!(client.run(&query).await, wanted, "{ty}");
        source
            .connect()
            .await
            .run(&format!("CREATE TABLE copy{index} (LIKE t{index}); GRANT ALL ON copy{index} TO PUBLIC"))
            .await;
        client.run(&format!("LOAD FROM ({query}) OF CURSOR INSERT INTO far.public.copy{index}")).await;
        assert_eq!(source.admin.run(&format!("TABLE copy{index} ORDER BY id")).await, wanted, "{ty}");
    }
}

#[tokio::test]
async fn values_pass_through_a_join_in_binary_form() {
    let types = [COMPUTED, CARRIED].concat();
    let (_gateway, client, source) = tables(&types).await;
    for (index, (ty, _)) in types.iter().enumerate() {
        assert_eq!(binary(&client, &joined(index)).await, binary(&source.admin, &joined(index)).await, "{ty}");
    }
}

#[tokio::test]
async fn binary_parameters_are_read_as_postgres_reads_them() {
    let (_gateway, client, source) = tables(COMPUTED).await;
    for (index, (ty, _)) in COMPUTED.iter().enumerate() {
        let row = source.admin.query_one(&format!("SELECT one, many FROM t{index} WHERE id = 1"), &[]).await.unwrap();
        let (one, many): (Bytes, Bytes) = (row.get(0), row.get(1));
        let query = format!("SELECT concat($1::{ty}, '|', $2::{ty}[])");
        let answer =
            async |client: &Client| client.query_one(&query, &[&one, &many]).await.expect(ty).get::<_, String>(0);
        assert_eq!(answer(&client).await, answer(&source.admin).await, "{ty}");
    }
    // A count of elements with none behind it, elements of another type, and a negative length.
    let words = |words: &[i32]| Bytes(words.iter().flat_map(|word| word.to_be_bytes()).collect());
    let broken = [
        (words(&[1, 0, 23, i32::MAX, 1]), "22P03"),
        (words(&[0, 0, 25]), "42804"),
        (words(&[1, 0, 23, 1, 1, -2]), "22P03"),
    ];
    for (array, state) in broken {
        let error = client.query("SELECT $1::int[]", &[&array]).await.unwrap_err();
        assert_eq!(error.code().unwrap().code(), state);
    }
}

#[tokio::test]
async fn a_driver_sends_a_list_as_one_parameter() {
    let (_gateway, client, _source) = tables(USER_DEFINED).await;
    let query =
        "SELECT count(*) FROM t0 JOIN ids USING (id), generate_series(1, 20000) n WHERE n = ANY ($1) AND one = $2";
    let statement = client.prepare(query).await.unwrap();
    assert_eq!(statement.params(), [Type::INT4_ARRAY, Type::TEXT]);
    let even: Vec<i32> = (1..=50_000).map(|half| half * 2).collect();
    assert_eq!(client.query_one(&statement, &[&even, &"so so"]).await.unwrap().get::<_, i64>(0), 10_000);
}

#[tokio::test]
async fn an_enum_is_one_type_in_two_databases_until_its_labels_differ() {
    let script = format!("{DEFINITIONS} CREATE TABLE t AS SELECT unnest(enum_range(NULL::mood)) AS m");
    let (one, two, (gateway, client)) = (Source::new(&script).await, Source::new(&script).await, Gateway::new().await);
    gateway.attach("one", &one, ", PUSHDOWN 'N'").await;
    gateway.attach("two", &two, ", PUSHDOWN 'N'").await;
    let joined = "SELECT m FROM one.t JOIN two.t USING (m) ORDER BY m";
    assert_eq!(client.run(joined).await, "sad\nso so\nglad");

    one.admin.run("ALTER TYPE mood ADD VALUE 'tired' BEFORE 'so so'").await;
    one.admin.run("INSERT INTO t VALUES ('tired')").await;
    let sorted = "SELECT m FROM one.t ORDER BY m";
    client.fails(sorted).await.is("42804", &["tired", "ALTER NICKNAME ... REFRESH"]);
    client.run("ALTER NICKNAME one.t REFRESH").await;
    assert_eq!(client.run(sorted).await, "sad\ntired\nso so\nglad");
    client.fails(joined).await.is("42883", &["different labels"]);
}

#[tokio::test]
async fn strings_in_arrays_and_jsonb_sort_in_their_databases_collation() {
    let script =
        "CREATE TABLE t AS SELECT ARRAY[w] AS list, jsonb_build_object(w, w) AS keyed, jsonb_build_array(w) AS doc
                  FROM unnest('{b,A,ö,z,a,B}'::text[]) w";
    let source = Source::with_options("LOCALE_PROVIDER icu ICU_LOCALE 'de'", script).await;
    let (gateway, client) = Gateway::new().await;
    gateway.attach("one", &source, ", PUSHDOWN 'N'").await;
    for key in ["list", "list[1]", "unnest(list)", "keyed", "doc", "doc ->> 0", "to_jsonb(list[1] COLLATE \"C\")"] {
        let sorted = client.run(&format!("SELECT list[1] FROM one.t ORDER BY {key}")).await;
        assert_eq!(sorted, source.admin.run(&format!("SELECT list[1] FROM t ORDER BY {key}")).await, "{key}");
    }
}

#[tokio::test]
async fn values_past_the_limits_are_refused() {
    let (_gateway, client) = Gateway::new().await;
    let deep = "(repeat('[', 100000) || repeat(']', 100000))";
    assert_eq!(client.run(&format!("SELECT json_array_length({deep}::json)")).await, "1");
    client.fails(&format!("SELECT {deep}::jsonb")).await.is("54001", &["200 levels"]);
    client.fails("SELECT ('[' || repeat('1e-16000,', 1000) || '0]')::jsonb").await.is("54000", &["exponents"]);
    client
        .fails("SELECT array_to_string(string_to_array(repeat('a', 1000), NULL), repeat('b', 1000000))")
        .await
        .is("54000", &[]);
}
