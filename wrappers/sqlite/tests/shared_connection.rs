//! Scans that share a lease, read in an order that no connection could serve by itself.

use std::time::Duration;

use fedgate_api::{
    BatchStream, Caller, Column, Endpoint, Form, Ledger, Options, Pool, PoolHost, Quota, ReadRequest, RemoteQuery,
    Scope, Select, Source, TableSelection, Term, Wrapper,
};
use fedgate_sqlite::Sqlite;
use futures::TryStreamExt;
use tokio_util::task::TaskTracker;

const ROWS: usize = 100_000;

async fn count(batches: BatchStream) -> usize {
    let counting = batches.try_fold(0, |rows, batch| async move { Ok(rows + batch.num_rows()) });
    tokio::time::timeout(Duration::from_secs(60), counting).await.expect("the scans wait for each other").unwrap()
}

#[tokio::test]
async fn a_later_scan_can_be_read_before_an_earlier_one() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("numbers.db");
    let script = format!(
        "CREATE TABLE t (n integer);
         WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {ROWS}) INSERT INTO t SELECT n FROM s"
    );
    rusqlite::Connection::open(&path).unwrap().execute_batch(&script).unwrap();
    let mut options = Options::default();
    options.insert("PATH", path.display().to_string());
    let caller = Caller::default();
    let host = PoolHost {
        runtime: tokio::runtime::Handle::current(),
        tasks: TaskTracker::new(),
        ledger: Ledger::default(),
        spool_dir: dir.path().into(),
        caller,
    };
    let connector = Sqlite.connector("numbers", &options).unwrap();
    let endpoint = Endpoint { server_id: 1, server: "numbers".into(), connector, login: Box::new(|| Ok(None)) };
    let pool = Pool::new(endpoint, &options, Quota::new(&options), host);

    let lease = pool.lease(1, &Scope::default()).await.unwrap();
    let table = lease.describe("main".to_owned(), TableSelection::Except(Vec::new())).await.unwrap().remove(0);
    lease
        .begin_read(ReadRequest {
            tables: vec![table.name.clone()],
            single: false,
            bulk: false,
            divided: false,
            time_zone: "UTC".to_owned(),
        })
        .await
        .unwrap();
    let output = |column: Column| Term { ty: column.ty, form: Form::Stored(1, column.into()) };
    let (outputs, from) = (table.columns.into_iter().map(output).collect(), Some(Source::Table(1, table.name.clone())));
    let query = RemoteQuery {
        select: Select { outputs, from, ..Select::default() },
        keys: Vec::new(),
        tables: vec![(table.name, Vec::new())],
    };
    let (earlier, later) = (lease.scan(query.clone()), lease.scan(query));
    assert_eq!((count(later).await, count(earlier).await), (ROWS, ROWS));
}
