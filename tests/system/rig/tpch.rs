//! The tables and queries of TPC-H.

use std::fmt::Display;
use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};
use tpchgen::q_and_a::queries;
use tpchgen::text::TextPool;

use super::{Client, Source, project_file};

async fn copy(client: &Client, table: &str, rows: impl Iterator<Item = impl Display>) {
    let mut sink = pin!(client.copy_in(&format!("COPY {table} FROM STDIN (DELIMITER '|')")).await.unwrap());
    for row in rows {
        sink.feed(Bytes::from(format!("{}\n", row.to_string().trim_end_matches('|')))).await.unwrap();
    }
    sink.finish().await.unwrap();
}

pub async fn tpch(scale: f64) -> Source {
    let source = Source::new(&project_file("tests/cases/tpch_tables.sql")).await;
    fill_tpch(&source.admin, scale, true).await;
    source
}

/// `with_sales` is for `orders` and `lineitem`.
pub async fn fill_tpch(admin: &Client, scale: f64, with_sales: bool) {
    let words = Distributions::static_default();
    // The standard pool of comments is 300 MB, and slow to make.
    let pool = TextPool::new(if scale < 1.0 { 1 << 20 } else { 300 << 20 }, words);
    copy(admin, "region", RegionGenerator::new_with_distributions_and_text_pool(words, &pool).iter()).await;
    copy(admin, "nation", NationGenerator::new_with_distributions_and_text_pool(words, &pool).iter()).await;
    copy(admin, "partsupp", PartSuppGenerator::new_with_text_pool(scale, 1, 1, &pool).iter()).await;
    macro_rules! scaled {
        ($($table:literal $generator:ident),*) => {$(
            let rows = $generator::new_with_distributions_and_text_pool(scale, 1, 1, words, &pool);
            copy(admin, $table, rows.iter()).await;
        )*};
    }
    scaled!("part" PartGenerator, "supplier" SupplierGenerator, "customer" CustomerGenerator);
    if with_sales {
        scaled!("orders" OrderGenerator, "lineitem" LineItemGenerator);
    }
    admin.batch_execute("VACUUM (FREEZE, ANALYZE)").await.unwrap();
}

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

pub fn tpch_query(number: usize, scale: f64) -> String {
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
