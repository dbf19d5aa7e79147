//! The 22 queries of TPC-H. `TPCH_SCALE` sets the scale factor, and `TPCH_QUERY` picks one query by its number.

use crate::oracle::{Placement, add_servers, answer, difference, place, setting};
use crate::rig::{Gateway, tpch, tpch_query};

/// Here every query finds rows. Some other scales under 0.03 repeat keys of `partsupp`.
const SCALE: f64 = 0.01;

const PLACEMENTS: [Placement; 3] = [
    ("sales_apart", &[("one", "lineitem, orders"), ("two", "part, partsupp, supplier, customer, nation, region")]),
    ("cut_across", &[("one", "lineitem, part, customer, region"), ("two", "orders, partsupp, supplier, nation")]),
    ("unpushed", &[("plain", "lineitem, orders, part, partsupp, supplier, customer, nation, region")]),
];

#[tokio::test]
async fn every_query_answers_as_postgres_does() {
    let scale = setting("TPCH_SCALE").unwrap_or(SCALE);
    let (source, (gateway, _)) = (tpch(scale).await, Gateway::new().await);
    add_servers(&gateway, &source).await;
    let mut clients = Vec::new();
    for placement in PLACEMENTS {
        clients.push((placement.0, place(&gateway, placement).await));
    }
    let mut differences = Vec::new();
    for number in setting("TPCH_QUERY").map_or(1..=22, |only| only..=only) {
        let query = tpch_query(number, scale);
        let wanted = answer(&source.admin, &query).await;
        let first_row = wanted.as_ref().expect(&query).lines().nth(1);
        assert!(scale != SCALE || first_row.is_some_and(|row| row != "∅"), "Q{number} finds nothing");
        for (name, client) in &clients {
            let how = difference(&answer(client, &query).await, &wanted);
            differences.extend(how.map(|how| format!("Q{number}, {name}: {query}\n{how}")));
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}
