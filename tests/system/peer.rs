//! The gateway beside a PostgreSQL that has postgres_fdw, the same definitions, and an equal source of its own.

use crate::rig::{Client, Cluster, Gateway, PASSWORD, Source, project_file};

pub struct Peers {
    pub gateway: Gateway,
    /// Of PostgreSQL, whose database and superuser are named as the gateway's.
    port: u16,
    /// Roles belong to a whole cluster.
    _cluster: Cluster,
}

impl Peers {
    /// With the definitions in `shop.sql`.
    pub async fn new() -> Self {
        let (cluster, library) = (Cluster::start(), project_file("tests/cases/library.sql"));
        let ((gateway, client), own) = (Gateway::new().await, cluster.source("", &library).await);
        own.admin.run(&format!("CREATE USER admin SUPERUSER PASSWORD '{PASSWORD}'")).await;
        own.admin.run("CREATE DATABASE fedgate OWNER admin").await;
        let peers = Self { gateway, port: own.port, _cluster: cluster };
        client.run(&shop(&Source::new(&library).await)).await;
        peers.connect("admin").await[1].run(&shop(&own)).await;
        peers
    }

    /// To the gateway, and to PostgreSQL.
    pub async fn connect(&self, user: &str) -> [Client; 2] {
        [self.gateway.connect_as(user).await, Client::connect(self.port, "fedgate", user, PASSWORD).await.unwrap()]
    }

    pub fn urls(&self) -> [String; 2] {
        [self.gateway.port, self.port].map(|port| format!("postgresql://admin:{PASSWORD}@127.0.0.1:{port}/fedgate"))
    }

    pub fn jdbc_url(&self) -> String {
        format!("jdbc:postgresql://127.0.0.1:{}/fedgate?user=admin&password={PASSWORD}", self.port)
    }
}

pub fn shop(source: &Source) -> String {
    let script = project_file("tests/cases/shop.sql").replace("$password", PASSWORD);
    script.replace("$name", &source.name).replace("$port", &source.port.to_string())
}

/// Runs a file of `tests/cases/peers` at both, and compares each line's rows and count, or SQLSTATE. A line starts with
/// its user. `prelude` is for the gateway alone.
pub async fn replay(file: &str, prelude: &str) {
    let (peers, text) = (Peers::new().await, project_file(&format!("tests/cases/peers/{file}.sql")));
    peers.gateway.connect().await.run(prelude).await;
    let (mut sessions, mut differences) = (std::collections::HashMap::new(), Vec::new());
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with("--")) {
        let (user, sql) = line.split_once(": ").expect(line);
        if !sessions.contains_key(user) {
            sessions.insert(user, peers.connect(user).await);
        }
        let (got, wanted) = (sessions[user][0].outcome(sql).await, sessions[user][1].outcome(sql).await);
        assert_eq!(wanted.starts_with("error"), line.ends_with("-- fails"), "{line}\n{wanted}");
        differences.extend((got != wanted).then(|| format!("{line}\n     got: {got}\n  wanted: {wanted}")));
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}
