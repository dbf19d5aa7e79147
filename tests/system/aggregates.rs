//! Aggregates on more rows than the cases have.

use crate::rig::Gateway;

#[tokio::test]
async fn a_grouping_that_spills_keeps_each_state_and_the_order_of_its_rows() {
    let (_gateway, client) = Gateway::with(&[("MEMORY_LIMIT", "32MB")]).await;
    let rows = "(SELECT n % 20000 AS k, n / 20000 AS v FROM generate_series(0, 99999) n) t";
    for (calls, each) in [
        ("replace(string_agg(lpad(v::text, 100), ','), ' ', ''), var_pop(v)", "0,1,2,3,4|2.0000000000000000"),
        ("array_agg(DISTINCT v / 2) FILTER (WHERE v > 1), round(var_pop(v::float8))", "{1,2}|2"),
        ("percentile_disc(0.5) WITHIN GROUP (ORDER BY v * interval '1 day'), bit_or(v)", "2 days|7"),
    ] {
        let summary =
            format!("SELECT count(*), a, b FROM (SELECT {calls} FROM {rows} GROUP BY k) g (a, b) GROUP BY a, b");
        assert_eq!(client.run(&summary).await, format!("20000|{each}"));
    }
}

#[tokio::test]
async fn a_window_whose_results_grow_without_bound_fails() {
    let (_gateway, client) = Gateway::new().await;
    let growing = "SELECT string_agg(repeat('x', 1000), '') OVER (ORDER BY n) AS s FROM generate_series(1, 5000) n";
    client.fails(&format!("SELECT max(length(s)) FROM ({growing}) w")).await.is("54000", &["string_agg", "512 MB"]);
}

#[tokio::test]
async fn rows_that_chance_picks_are_not_picked_twice() {
    let (_gateway, client) = Gateway::new().await;
    for call in ["avg(n) FILTER (WHERE random() < 0.5)", "string_agg((n + 1)::text, ',') FILTER (WHERE random() < 0.5)"]
    {
        client.fails(&format!("SELECT {call} FROM generate_series(1, 9) n")).await.is("0A000", &["volatile"]);
    }
}

#[tokio::test]
async fn a_range_frame_does_not_move_an_infinity() {
    let (_gateway, client) = Gateway::new().await;
    let counts = |ty| {
        format!(
            "SELECT count(*) OVER (ORDER BY x::{ty} RANGE BETWEEN 1 FOLLOWING AND 2 FOLLOWING)
                 FROM (VALUES ('1'), ('2'), ('Infinity'), ('NaN'), ('NaN')) v (x)"
        )
    };
    assert_eq!(client.run(&counts("float8")).await, "1\n0\n1\n2\n2");
    client.fails(&counts("numeric")).await.is("0A000", &["infinity"]);
}

#[tokio::test]
async fn grouping_sets_do_not_confuse_two_outputs_of_one_column() {
    let (_gateway, client) = Gateway::new().await;
    let twice = "SELECT n AS x, n AS y FROM generate_series(1, 3) n GROUP BY x, ROLLUP (y)";
    client.fails(twice).await.is("0A000", &["repeats"]);
}
