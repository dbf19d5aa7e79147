//! SWITCH SERVER, to a real standby.

use super::{FILLED, Kind, Pair, TABLE};
use crate::rig::{Client, Cluster, Source};

struct Estate {
    pair: Pair,
    standby: Client,
    port: u16,
    clusters: [Cluster; 2],
}

impl Estate {
    async fn new() -> Self {
        let primary = Cluster::logical();
        let pair = Pair::with(Kind::Postgres, primary.source("", FILLED).await, TABLE, &[]).await;
        pair.subscribe("t", "").await;
        pair.agrees("t").await;
        let (cluster, standby) = primary.standby().await;
        Self { pair, standby, port: cluster.port(), clusters: [primary, cluster] }
    }

    async fn promote(&self) {
        let end = self.pair.source.run("SELECT pg_current_wal_lsn()").await;
        self.standby.until(&format!("SELECT pg_last_wal_replay_lsn() >= '{end}'"), "t").await;
        self.standby.run("SELECT pg_promote()").await;
    }

    fn switch(&self) -> String {
        format!("SWITCH SERVER src TO (HOST '127.0.0.1', PORT '{}')", self.port)
    }

    /// Makes the standby the pair's source, and returns the old one.
    async fn move_over(&mut self) -> Source {
        let mut new = self.pair.source.via(self.port);
        new.admin = new.connect().await;
        std::mem::replace(&mut self.pair.source, new)
    }
}

#[tokio::test]
async fn the_successor_carries_on_without_a_refresh() {
    let mut estate = Estate::new().await;
    let admin = estate.pair.admin.clone();
    admin.fails(&estate.switch()).await.is("55000", &["standby", "pg_promote"]);
    let (name, other) = (&estate.pair.source.name, estate.clusters[0].source("", FILLED).await);
    other.admin.run(&format!("GRANT CREATE ON DATABASE {} TO {name}", other.name)).await;
    admin.fails(&format!("SWITCH SERVER src TO (DBNAME '{}')", other.name)).await.is("55000", &["no former standby"]);
    admin.run("STOP QUEUE q").await;
    estate.pair.source.run("DELETE FROM t WHERE id > 50").await;
    estate.promote().await;
    admin.fails(&estate.switch()).await.is("55000", &["START QUEUE q"]);
    admin.run(&format!("START QUEUE q; {}", estate.switch())).await;
    let (old, pair) = (estate.move_over().await, &mut estate.pair);
    assert_eq!(pair.target.run("SELECT trx_id = -1 FROM fedgate_position ORDER BY 1").await, "f\nt");
    assert_eq!(old.run("SELECT count(*) FROM pg_replication_slots").await, "0");
    pair.after("UPDATE t SET n = 1", &["t"]).await;
    pair.meanwhile("INSERT INTO t VALUES (99)").await;
    pair.agrees("t").await;
    assert_eq!((pair.refreshes().await, pair.events("switched").await.len()), (1, 1));
}

#[tokio::test]
async fn a_crash_on_either_side_of_the_switch_loses_nothing() {
    let mut estate = Estate::new().await;
    estate.promote().await;
    estate.pair.gateway.stop("KILL").await;
    for failpoint in ["switch_prepared:1", "switch_committed:1"] {
        let (switch, gateway) = (estate.switch(), &mut estate.pair.gateway);
        gateway.serve(gateway.command("serve").env("FEDGATE_FAILPOINTS", failpoint)).await;
        assert_eq!(gateway.connect().await.fails(&switch).await.state, "");
        gateway.stop("KILL").await;
    }
    estate.move_over().await;
    let pair = &mut estate.pair;
    pair.source.run("UPDATE t SET n = 1").await;
    pair.admin = pair.gateway.start().await;
    pair.agrees("t").await;
    assert_eq!(pair.refreshes().await, 1);
}

#[tokio::test]
async fn a_successor_that_is_behind_or_has_been_written_is_refused() {
    let mut estate = Estate::new().await;
    estate.promote().await;
    let (admin, switch) = (estate.pair.admin.clone(), estate.switch());
    let old = estate.move_over().await;
    estate.pair.source.run("DELETE FROM t WHERE id = 1").await;
    estate.pair.source.admin.until("SELECT n_tup_del FROM pg_stat_user_tables", "1").await;
    admin.fails(&switch).await.is("55000", &["writes to public.t", "ALTER SERVER"]);
    old.run("DELETE FROM t WHERE id = 2").await;
    admin.fails(&switch).await.is("55000", &["promoted before it had all"]);
    assert_eq!(estate.standby.run("SELECT count(*) FROM pg_replication_slots").await, "0");
    admin.run(&format!("ALTER SERVER src OPTIONS (SET PORT '{}')", estate.port)).await;
    estate.pair.is_stopped().await.is("55000", &["slot was lost"]);
    admin.run("REFRESH SUBSCRIPTION t").await;
    estate.pair.agrees("t").await;
}
