//! Dates, templates and patterns that PostgreSQL reads and the gateway does not are refused, not called invalid.

use crate::rig::{Gateway, Source};

#[tokio::test]
async fn valid_input_that_is_not_read_is_refused() {
    let ((_gateway, client), source) = (Gateway::new().await, Source::new("").await);
    client.run("SET TimeZone = 'UTC'").await;
    for expression in [
        "date 'today'",
        "timestamp 'now'",
        "date 'J2451187'",
        "timestamptz '2020-01-05 10:00 MSK'",
        "timestamp '2020-01-05' AT TIME ZONE 'SGT'",
        "interval 'P0001-02-03'",
        "interval '3000000 hours'",
        "to_char(date '2020-01-05', 'TMMonth')",
        "to_char(1, 'L9')",
        "to_date('21', 'CC')",
        r"'aa' ~ '(a)\1'",
        "'a' ~ '(?x) a'",
        "'a' ~ (repeat('(', 50) || repeat(')', 50))",
        "convert_to('a', 'LATIN1')",
    ] {
        let query = format!("SELECT {expression}");
        source.admin.run(&query).await;
        client.fails(&query).await.is("0A000", &["not supported"]);
    }
}
