//! fedgate beside its peers, on servers of its own on loopback. Each part prints tables for `docs/performance.md`.
//!
//! The routes of a comparison take turns, so they share any noise, and their answers must agree.

mod agents;
mod cancel;
mod chart;
mod duckdb;
mod fdw;
mod figures;
mod load;
mod lookups;
mod mariadb;
mod replication;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../system/rig/mod.rs"]
mod rig;
mod rows;
mod tpch;
mod trino;

use tokio::sync::OnceCell;

const PARTS: [&str; 9] = ["tpch", "lookups", "rows", "cancel", "load", "refresh", "replication", "agents", "mariadb"];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    assert!(asked.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {PARTS:?}");
    let data = OnceCell::new();
    let data = || data.get_or_init(|| rig::tpch(1.0));
    for part in PARTS.into_iter().filter(|part| asked.is_empty() || asked.iter().any(|own| own == part)) {
        println!("\n## {part}");
        match part {
            "tpch" => tpch::run(data().await).await,
            "lookups" => lookups::run().await,
            "rows" => rows::run(data().await).await,
            "cancel" => cancel::run().await,
            "load" => load::beside_peers(data().await).await,
            "refresh" => load::at_length(data().await).await,
            "replication" => replication::run().await,
            "agents" => agents::run().await,
            _ => mariadb::run().await,
        }
    }
}
