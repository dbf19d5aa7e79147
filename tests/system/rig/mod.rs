//! Throwaway servers and small clients for the tests.

mod client;
mod drivers;
mod files;
mod gateway;
mod mysql;
mod pgbouncer;
pub mod postgres;
mod programs;
mod proxy;
mod raw;
pub mod tpch;

use std::time::{Duration, Instant};

use socket2::{SockFilter, SockRef};
use tokio::net::TcpStream;

pub use client::{Client, Failure};
pub use drivers::{adbc_drivers, odbc_drivers, run_examples};
pub use files::{gzip, write_parquet, write_parquet_with};
pub use gateway::Gateway;
pub use mysql::{Flavor, Mysql, MysqlClient, MysqlServer};
pub use pgbouncer::PgBouncer;
pub use postgres::{Cluster, Source};
pub use programs::{Terminal, java, output, program, psql, psql_at, refusal};
pub use proxy::{Fault, Proxy};
pub use raw::Raw;
pub use tpch::{tpch, tpch_query};

/// The password of every login that the tests make.
pub const PASSWORD: &str = "rig-s3cret";
/// Far longer than anything should take. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for a condition.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < PATIENCE, "still not {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it never finished")
}

/// A file of the repository, in whose root cargo runs the tests.
pub fn project_file(path: &str) -> String {
    std::fs::read_to_string(path).expect(path)
}

/// The examples of a page of the documentation.
pub fn sql_blocks(page: &str) -> Vec<&str> {
    page.split("```sql\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Makes a socket deaf to every packet, as if its machine had been switched off.
pub fn go_deaf(socket: &TcpStream) {
    const RETURN: u16 = 0x06;
    SockRef::from(socket).attach_filter(&[SockFilter::new(RETURN, 0, 0, 0)]).unwrap();
}
