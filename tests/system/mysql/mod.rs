//! What is particular to MySQL and MariaDB. The conformance suite has the rest.

mod reads;
mod sessions;
mod waiting;
mod writes;

use crate::rig::{Client, Gateway, Mysql, PASSWORD, project_file, sql_blocks};

/// A gateway that has the script's tables in its search path, from the server `my`.
async fn scene(script: &str) -> (Gateway, Client, Mysql) {
    let (source, (gateway, client)) = (Mysql::new(script).await, Gateway::new().await);
    source.attach(&gateway, "my", "").await;
    client.run("ALTER ROLE admin SET search_path TO my; SET search_path TO my").await;
    (gateway, client, source)
}

/// The outcome of a query, which must be the same with and without pushdown.
async fn either_way(client: &Client, query: &str) -> String {
    let mut outcomes = Vec::new();
    for pushdown in ['N', 'Y'] {
        client.run(&format!("SET SERVER OPTION PUSHDOWN TO '{pushdown}' FOR SERVER my")).await;
        outcomes.push(client.attempt(query).await.unwrap_or_else(|failure| failure.state));
    }
    assert_eq!(outcomes[0], outcomes[1], "{query}\n{:?}", client.remote_sql(query).await);
    outcomes.remove(0)
}

#[tokio::test]
async fn the_sql_in_the_documentation_runs() {
    let (source, (_gateway, client)) =
        (Mysql::new(&project_file("examples/shop.mysql.sql")).await, Gateway::new().await);
    let page = project_file("docs/mysql.md").replace("3306", &source.port.to_string()).replace("change me", PASSWORD);
    let named =
        |page: String, place: &str| page.replace(&place.replace('?', "shop"), &place.replace('?', &source.name));
    let page = ["DBNAME '?'", "SCHEMA ?"].into_iter().fold(page, named).replace("'app'", &format!("'{}'", source.name));
    let mut answers = Vec::new();
    for block in sql_blocks(page.split("## As the source of a queue").next().unwrap()) {
        answers.push(client.run(block).await);
    }
    assert_eq!(answers, ["Ann|2024-05-01", "Bo"]);
}
