//! How long a client takes to get all rows of a MariaDB table, directly and through the gateway, and how much memory
//! the gateway needs for that.

use crate::figures::{Runs, heading, shell, timed, watched};
use crate::rig::{Gateway, MysqlServer, PASSWORD};

const ROWS: usize = 1_000_000;
const ROUNDS: usize = 9;
const TABLES: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, customer bigint, total decimal(12,2), weight double, state char(1),
        placed date, changed datetime, note varchar(80));
    INSERT INTO orders SELECT seq, seq * 7919 % 150000, seq * 31 % 1000000 / 100, seq % 9973 / 8, ELT(1 + seq % 3, 'O', 'F', 'P'),
        '2020-01-01' + INTERVAL seq % 2000 DAY, '2020-01-01' + INTERVAL seq * 97 SECOND, CONCAT('order ', MD5(seq))
    FROM seq_1_to_1000000;
    CREATE TABLE numbers (id int PRIMARY KEY, a int, b int, c bigint);
    INSERT INTO numbers SELECT seq, seq % 100, seq * 3, seq * 99991 FROM seq_1_to_1000000;
    CREATE VIEW tenfold AS SELECT o.* FROM seq_1_to_10 STRAIGHT_JOIN orders o";

pub async fn run() {
    let server = MysqlServer::start("", "--innodb-buffer-pool-size=1G");
    let (source, (gateway, _)) = (server.source(TABLES).await, Gateway::new().await);
    source.attach(&gateway, "my", "").await;
    let (name, port) = (&source.name, source.port);
    let mariadb =
        format!("\"$MYSQL_BASE/bin/mariadb\" --no-defaults -h 127.0.0.1 -P {port} -u {name} -p{PASSWORD} {name} -BN");
    let psql = format!("\"$PG_BIN/psql\" {} -XAt -c", gateway.url());
    heading(&["Table", "Client", "Median, s", "Range, s", "Over `mariadb`", "Gateway's memory, MB"]);
    for table in ["orders", "numbers"] {
        let routes = [
            ("`mariadb`", format!("{mariadb} -e 'SELECT * FROM {table}'")),
            ("`mariadb --quick`", format!("{mariadb} --quick -e 'SELECT * FROM {table}'")),
            ("psql, `SELECT`", format!("{psql} 'SELECT * FROM my.{table}'")),
            ("psql, `COPY`", format!("{psql} 'COPY my.{table} TO STDOUT'")),
        ];
        compare(table, &routes, &gateway).await;
    }
    let (seconds, memory) = print_all(&format!("{psql} 'COPY my.tenfold TO STDOUT'"), 10 * ROWS, &gateway).await;
    println!("| orders, ten times | psql, `COPY` | {seconds:.2} | | | {memory} |");
}

/// Each route has a name and a script.
async fn compare(table: &str, routes: &[(&str, String)], gateway: &Gateway) {
    let mut runs = vec![(Runs::default(), 0); routes.len()];
    for _ in 0..ROUNDS {
        for ((_, script), (runs, most)) in routes.iter().zip(&mut runs) {
            let (seconds, memory) = print_all(script, ROWS, gateway).await;
            runs.0.push(seconds);
            *most = memory.max(*most);
        }
    }
    for ((route, _), (own, memory)) in routes.iter().zip(&runs) {
        let memory = if route.starts_with("psql") { memory.to_string() } else { String::new() };
        println!("| {table} | {route} | {} | {memory} |", own.beside(&runs[0].0, 2));
    }
}

/// In seconds and megabytes.
async fn print_all(script: &str, rows: usize, gateway: &Gateway) -> (f64, u64) {
    let ((count, seconds), memory) = watched(gateway, timed(shell(&format!("{script} | wc -l")))).await;
    assert_eq!(count, format!("{rows}\n"));
    (seconds, memory)
}
