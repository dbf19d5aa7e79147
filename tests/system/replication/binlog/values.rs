//! The log, a refresh and a query give each value in the same form.

use super::pair;
use crate::replication::{Origin, for_each_flavor};
use crate::rig::Flavor;

for_each_flavor!(each_type_comes_as_a_query_gives_it, a_value_that_does_not_fit_stops_its_subscription);

/// Each with values, between bars.
const TYPES: &[(&str, &str)] = &[
    ("tinyint", "-128|127|0"),
    ("tinyint(3) unsigned zerofill", "255|7"),
    ("year", "0|1901|2155"),
    ("smallint", "-32768|32767"),
    ("smallint unsigned", "65535"),
    ("mediumint", "-8388608|8388607|-1"),
    ("mediumint unsigned", "16777215"),
    ("int unsigned", "4294967295"),
    ("bigint", "-9223372036854775808|9223372036854775807"),
    ("bigint unsigned", "18446744073709551615|0"),
    ("bit(1)", "0|1"),
    ("bit(11)", "2047|256"),
    ("bit(64)", "18446744073709551615|1"),
    ("decimal(5,2)", "-999.99|0|0.01|-0.5"),
    ("decimal(9,9)", "0.000000001|-0.1|0"),
    ("decimal(18,0)", "0|1000000000|-100000000000000001"),
    ("decimal(65,30)", "-12345678901234567890123456789012345.123456789012345678901234567891|1000000000.000000001|0"),
    ("float", "0.1|-3.4e38|1e-38|16777217|-0e0"),
    ("float(7,2)", "12345.67|0.1"),
    ("double", "0.1|1.7976931348623157e308|5e-324|1e15|-0e0"),
    ("double(9,3)", "1.0005|-123456.789"),
    ("date", "'0001-01-01'|'9999-12-31'|'0000-00-00'|'2024-00-10'"),
    ("time", "'00:00:00'|'24:00:00'|'23:59:59'"),
    ("time(1)", "'01:02:03.4'"),
    ("time(4)", "'01:02:03.0405'"),
    ("time(6)", "'23:59:59.999999'"),
    ("datetime", "'1000-01-01 00:00:00'|'0000-00-00 00:00:00'"),
    ("datetime(3)", "'9999-12-31 23:59:59.999'|'1969-12-31 23:59:59.010'"),
    ("timestamp NULL", "'1970-01-01 09:00:01'|'2038-01-19 12:14:07'|0"),
    ("timestamp(5) NULL", "'2024-02-29 01:02:03.00001'"),
    ("point", "Point(1, 2)"),
    ("char(0)", "''"),
    ("char(4)", "'a '|''|' é😀'"),
    ("char(255)", "repeat('😀', 255)|'x'"),
    ("char(3) CHARACTER SET ucs2", "'é '|'Ġ'"),
    ("varchar(9)", "'a  '|''|'\\\t\\N'"),
    ("varchar(300) CHARACTER SET latin1", "repeat('é', 300)|'€'|X'818D9D'"),
    ("varchar(9) CHARACTER SET cp1251", "'Жук'|X'98'"),
    ("varchar(9) CHARACTER SET ascii", "'plain'"),
    ("varchar(9) CHARACTER SET utf8mb3", "'€'"),
    ("varchar(9) CHARACTER SET utf16", "'😀é'"),
    ("varchar(9) CHARACTER SET utf16le", "'😀é'"),
    ("tinytext CHARACTER SET utf32", "'😀é'"),
    ("mediumtext", "repeat('x', 70000)"),
    ("binary(4)", "X'01'|X''|X'20202020'|X'000000FF'"),
    ("varbinary(9)", "X'00FF00'|X''"),
    ("longblob", "X'005C'"),
    ("enum('a', 'it''s', 'é,', '') CHARACTER SET latin1", "'it''s'|'é,'|''|'none'"),
    ("set('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', '€')", "'€,a'|''|'b'"),
    ("set('', 'a', 'b')", "3|5|1"),
    ("enum('é', 'b') CHARACTER SET utf16", "1|2"),
    ("set('é', 'b') CHARACTER SET ucs2", "3"),
    ("decimal(6,2) zerofill", "1.5"),
    (
        "json",
        r#"'{"bb": [1, -70000, 18446744073709551615, true, null, {}], "c": "\"\\\n\u0001\u007f/é😀", "aaa": []}'|'null'|
        '[1.0, 0.1, -0.0, 1e14, 1e15, 1.5e300, 1e-15, 1e-16, 1234567890123456.5, 1.2345678901234567e-14]'|
        JSON_ARRAY(1.50, -0.001, DATE '2024-01-02', TIME '-01:02:03.5', TIMESTAMP '2024-01-02 03:04:05')|
        JSON_OBJECT('large', JSON_ARRAY(repeat('x', 70000), 70000, 1))"#,
    ),
];
const ONLY_MARIADB: &[(&str, &str)] = &[
    ("uuid", "'123e4567-e89b-12d3-a456-426655440000'|'f47ac10b-58cc-4372-a567-0e02b2c3d479'|repeat('0', 32)"),
    ("inet4", "'10.0.0.0'|'0.0.0.0'"),
    (
        "inet6",
        "'::'|'::1'|'::1.2.3.4'|'::ffff:1.2.3.4'|'1:0:2:3:4:0:5:6'|'1:0:0:2:0:0:3:0'|'1:2:3:4:5:6:7:0'|'::1:0:0'",
    ),
    ("varchar(9) COLLATE utf8mb4_uca1400_ai_ci", "'é'"),
    ("text UNIQUE", "NULL"),
];
const ONLY_MYSQL: &[(&str, &str)] =
    &[("json", "JSON_ARRAY(CAST(repeat('x', 57) AS BINARY), CAST(repeat('y', 99) AS BINARY), X'')")];

async fn each_type_comes_as_a_query_gives_it(flavor: Flavor) {
    let types = [TYPES, if flavor == Flavor::Mariadb { ONLY_MARIADB } else { ONLY_MYSQL }].concat();
    let list = |each: &dyn Fn(usize, &str, &str) -> String| {
        Vec::from_iter(types.iter().enumerate().map(|(place, (ty, values))| each(place, ty, values))).join(", ")
    };
    let row = |id| format!("({id}, {})", list(&|_, _, values| values.split('|').nth(id).unwrap_or("NULL").to_owned()));
    let insert = format!("INSERT INTO t VALUES {}", Vec::from_iter((0..9).map(row)).join(", "));
    let index = if flavor == Flavor::Mysql { ", INDEX ((id + 1))" } else { "" };
    let columns = list(&|place, ty, _| format!("c{place} {ty}"));
    let source = format!("CREATE TABLE t (id int PRIMARY KEY, {columns}, unseen int INVISIBLE DEFAULT 5{index})");
    let texts = format!("CREATE TABLE texts (id int, {}, unseen text)", list(&|place, _, _| format!("c{place} text")));
    let pair = pair(flavor, &source, &texts).await;
    pair.source
        .ask("ALTER TABLE t ADD stored_sum int AS (id + 1) STORED, ADD virtual_sum int AS (id + 2) VIRTUAL")
        .await;
    let subscribing = "ALTER SERVER src OPTIONS (ADD ZERO_DATES 'NULL');
        CREATE SUBSCRIPTION typed ON QUEUE q INTO dst.public.typed AS SELECT * FROM src.t;
        CREATE SUBSCRIPTION texts ON QUEUE q INTO dst.texts AS SELECT * FROM src.t; WAIT FOR QUEUE q";
    pair.admin.run(subscribing).await;
    let names = list(&|place, _, _| format!("c{place}"));
    pair.source.ask(&insert.replace("t VALUES", &format!("t (id, {names}) VALUES"))).await;
    pair.source.ask("UPDATE t SET unseen = id").await;
    let logged = pair.settled("texts").await;
    for name in names.split(", ").chain(["unseen"]) {
        let values = async |table| pair.admin.run(&format!("SELECT {name} FROM {table} ORDER BY id")).await;
        assert_eq!(values("dst.public.typed").await, values("src.t").await, "{name}");
    }
    assert_eq!(pair.refreshes().await, 2);
    pair.admin.run("REFRESH SUBSCRIPTION texts").await;
    assert_eq!(pair.settled("texts").await, logged);
}

async fn a_value_that_does_not_fit_stops_its_subscription(flavor: Flavor) {
    let table = "CREATE TABLE t (id int PRIMARY KEY, day date, span time(2))";
    let pair = pair(flavor, table, table).await;
    pair.subscribe("t", "").await;
    for (values, mend) in
        [("'0000-00-00', NULL", "ZERO_DATES"), ("NULL, '-00:00:00.01'", "span"), ("NULL, '25:00'", "span")]
    {
        pair.agrees("t").await;
        pair.source.ask(&format!("INSERT INTO t VALUES (1, {values})")).await;
        pair.is_stopped().await.is("55000", &["its load has failed", mend]);
        pair.source.ask("DELETE FROM t").await;
        pair.admin.run("REFRESH SUBSCRIPTION t").await;
    }
}

#[tokio::test]
async fn an_empty_document_and_an_index_of_arrays_come_from_mysql() {
    let source = "CREATE TABLE t (id int PRIMARY KEY, a json, b json NOT NULL, INDEX ((CAST(a AS char(9) ARRAY))))";
    let pair = pair(Flavor::Mysql, source, "CREATE TABLE t (id int PRIMARY KEY, a json, b json)").await;
    pair.subscribe("t", "").await;
    pair.agrees("t").await;
    pair.follows("INSERT IGNORE INTO t VALUES (1, '[\"x\"]', NULL); UPDATE t SET a = '[]'", "t", None).await;
}
