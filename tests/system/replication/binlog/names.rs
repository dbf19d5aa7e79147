//! Which table an event is about.

use super::{filled, pair};
use crate::replication::{Origin, Pair, TABLE, for_each_flavor};
use crate::rig::{Flavor, MysqlServer};

for_each_flavor!(
    each_spelling_of_a_table_gets_its_changes_and_no_other_databases,
    a_name_is_known_whatever_the_clients_character_set,
    a_table_that_joins_gets_what_was_prepared_before
);

async fn each_spelling_of_a_table_gets_its_changes_and_no_other_databases(flavor: Flavor) {
    let server = MysqlServer::logged_from_birth(flavor, "--lower-case-table-names=1", "");
    let pair = Pair::flowing_from(server.logged_source(&filled()).await).await;
    let (own, other) = (pair.source.name.to_uppercase(), server.source(&filled()).await);
    let second = format!(
        "CREATE NICKNAME u FOR src.\"{own}\".t; CREATE SUBSCRIPTION u ON QUEUE q INTO dst.public.u AS SELECT * FROM u"
    );
    pair.admin.run(&format!("{second}; WAIT FOR QUEUE q")).await;
    for change in ["UPDATE ?.T SET n = 1; TRUNCATE t", "TRUNCATE ?.T; INSERT INTO ?.T (id) VALUES (1); DROP TABLE t"] {
        other.ask(&change.replace('?', &own)).await;
        pair.agrees("t").await;
        assert_eq!(pair.settled("u").await, pair.settled("t").await);
    }
    assert_eq!(pair.refreshes().await, 2);
}

async fn a_name_is_known_whatever_the_clients_character_set(flavor: Flavor) {
    let table = TABLE.replace(" t ", " é ");
    let mut pair = pair(flavor, &table, &table).await;
    pair.subscribe("é", "").await;
    // The driver sends only UTF-8, and the source logs a prepared statement in the client's character set.
    let latin = "SET NAMES latin1; PREPARE s FROM @s; EXECUTE s; SET NAMES utf8mb4";
    for (change, then) in [("TRUNCATE é", "DO 0"), ("DROP TABLE é", &table)] {
        pair.after("INSERT INTO é (id) VALUES (1)", &["é"]).await;
        pair.meanwhile(&format!("SET @s = '{change}'; {latin}; {then}")).await;
        pair.agrees("é").await;
    }
}

async fn a_table_that_joins_gets_what_was_prepared_before(flavor: Flavor) {
    let tables = format!("{TABLE}; CREATE TABLE u (n int)");
    let pair = pair(flavor, &tables, &tables).await;
    pair.subscribe("t", "").await;
    let writer = pair.source.connect().await;
    writer
        .run("XA START 'j'; INSERT INTO t (id) VALUES (1); INSERT INTO u VALUES (1); XA END 'j'; XA PREPARE 'j'")
        .await;
    pair.subscribe("u", "").await;
    crate::rig::until("waiting", async || !pair.source.sessions("`u`").await.is_empty()).await;
    writer.run("XA COMMIT 'j'").await;
    pair.after("INSERT INTO u VALUES (2)", &["t", "u"]).await;
}
