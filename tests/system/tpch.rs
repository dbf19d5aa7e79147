//! The 22 queries of TPC-H. `TPCH_SCALE` sets the scale factor, and `TPCH_QUERY` picks one query by its number.

use tpchgen::q_and_a::queries;

use crate::oracle::{Placement, add_servers, answer, difference, place, setting};
use crate::rig::{Gateway, tpch};

/// Here every query finds rows. Some other scales under 0.03 repeat keys of `partsupp`.
const SCALE: f64 = 0.01;

const PLACEMENTS: [Placement; 3] = [
    ("sales_apart", &[("one", "lineitem, orders"), ("two", "part, partsupp, supplier, customer, nation, region")]),
    ("cut_across", &[("one", "lineitem, part, customer, region"), ("two", "orders, partsupp, supplier, nation")]),
    ("unpushed", &[("plain", "lineitem, orders, part, partsupp, supplier, customer, nation, region")]),
];

/// Each query's validation parameters, and an ending: keys that break ties, and the specification's limit on rows.
const QUERIES: [(&str, &str); 22] = [
    ("90", ""),
    ("15,BRASS,EUROPE", " limit 100"),
    ("BUILDING,1995-03-15", ", l_orderkey limit 10"),
    ("1993-07-01", ""),
    ("ASIA,1994-01-01", ""),
    ("1994-01-01,0.06,24", ""),
    ("FRANCE,GERMANY", ""),
    ("BRAZIL,AMERICA,ECONOMY ANODIZED STEEL", ""),
    ("green", ""),
    ("1993-10-01", ", c_custkey limit 20"),
    ("GERMANY,FRACTION", ", ps_partkey"),
    ("MAIL,SHIP,1994-01-01", ""),
    ("special,requests", ""),
    ("1995-09-01", ""),
    ("1996-01-01", ""),
    ("Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9", ""),
    // Not MED BOX, of which this brand has no part at a small scale.
    ("Brand#23,MED BAG", ""),
    ("300", ", o_orderkey limit 100"),
    ("Brand#12,Brand#23,Brand#34,1,10,20", ""),
    ("forest,1994-01-01,CANADA", ""),
    ("SAUDI ARABIA", " limit 100"),
    ("13,31,23,29,30,18,17", ""),
];

fn query(number: usize, scale: f64) -> String {
    let (parameters, ending) = QUERIES[number - 1];
    let mut text = queries::query(number as i32).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    // From the last, since `:1` is the start of `:10`.
    for (index, value) in parameters.split(',').enumerate().collect::<Vec<_>>().into_iter().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    text = text.replace("FRACTION", &format!("{:.10}", 0.0001 / scale)).replace("day (3)", "day").replace(":s", "");
    match text.split("; ").collect::<Vec<_>>()[..] {
        [view, select, _drop] => format!("{}) {select}", view.replace("create view", "with").replace(" as ", " as (")),
        _ => text.replace(';', ending),
    }
}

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
    for number in setting("TPCH_QUERY").map_or(1..=QUERIES.len(), |only| only..=only) {
        let query = query(number, scale);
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
