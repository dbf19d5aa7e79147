//! A source with the tables of TPC-H.

use std::fmt::Display;
use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};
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
    let (admin, words) = (&source.admin, Distributions::static_default());
    // The standard pool of comments is 300 MB, and slow to make.
    let pool = TextPool::new(1 << 20, words);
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
    scaled!("orders" OrderGenerator, "lineitem" LineItemGenerator);
    admin.run("ANALYZE").await;
    source
}
