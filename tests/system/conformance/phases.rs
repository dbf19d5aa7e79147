//! The phases in which a statement can be stopped, and how to hold one in each.

use super::{Scene, Subject};
use crate::rig::{Raw, until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Another client has the pool's connection.
    Queued,
    Connecting,
    /// Reading the columns of a three-part name.
    Describing,
    /// Asking for a prepared statement's columns.
    Preparing,
    Planning,
    Locked,
    /// The same for two scans, while a second server has its transaction open.
    LockedJoin,
    /// Before the first row.
    Silent,
    MidResult,
    SlowClient,
    SuspendedPortal,
    OpenCursor,
    /// Waiting for the second FETCH's rows.
    Fetching,
    LoadingFrom,
    /// At a PostgreSQL target, in COPY.
    LoadingInto,
    TargetLocked,
    Computing,
    /// An UPDATE that waits for a lock.
    Changing,
    /// Waiting for the client's data.
    Copying,
    /// In a statement of the source's own.
    PassingThrough,
    /// For the outcome of an open writer.
    Awaiting,
    /// Between the statements of a transaction that has written.
    Written,
}

impl Phase {
    pub const ALL: [Self; 22] = [
        Self::Queued,
        Self::Connecting,
        Self::Describing,
        Self::Preparing,
        Self::Planning,
        Self::Locked,
        Self::LockedJoin,
        Self::Silent,
        Self::MidResult,
        Self::SlowClient,
        Self::SuspendedPortal,
        Self::OpenCursor,
        Self::Fetching,
        Self::LoadingFrom,
        Self::LoadingInto,
        Self::TargetLocked,
        Self::Computing,
        Self::Changing,
        Self::Copying,
        Self::PassingThrough,
        Self::Awaiting,
        Self::Written,
    ];

    /// Whether the client is between requests, in a transaction.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::SuspendedPortal | Self::OpenCursor | Self::Written)
    }

    /// Sends the request. If that has an answer, it is read.
    pub async fn start(self, client: &mut Raw, remote_schema: &str) {
        let sql = match self {
            Self::Queued | Self::Connecting | Self::Silent => "SELECT * FROM s.slow",
            Self::Describing => &format!("SELECT * FROM s.{remote_schema}.slow"),
            Self::Preparing => {
                return client.parse("", "SELECT * FROM s.guarded").describe(b'S', "").message(b'S', &[]).send().await;
            }
            Self::Planning => &long_to_plan(),
            Self::Locked => "SELECT * FROM s.guarded",
            Self::LockedJoin => "SELECT * FROM s.guarded a, s.guarded b, other.small",
            Self::MidResult => "SELECT * FROM s.halfway",
            Self::SlowClient => "SELECT * FROM s.flood",
            Self::SuspendedPortal => {
                client.parse("", "BEGIN").bind("", "", &[]).execute("", 0);
                client.parse("", "SELECT * FROM s.flood").bind("p", "", &[]).execute("p", 1);
                return assert_eq!(client.sync().await, "1 2 C(BEGIN) 1 2 D(1) s Z(T)");
            }
            Self::OpenCursor => {
                let replies = client.query("BEGIN; DECLARE c CURSOR FOR SELECT * FROM s.halfway; FETCH c").replies();
                return assert!(replies.await.ends_with("D(1) C(FETCH 1) Z(T)"));
            }
            Self::Fetching => "DECLARE f CURSOR FOR SELECT * FROM s.halfway; FETCH f; FETCH ALL f",
            Self::LoadingFrom => "LOAD FROM (SELECT * FROM s.halfway) OF CURSOR INSERT INTO other.target",
            Self::LoadingInto => "LOAD FROM (SELECT * FROM other.halfway) OF CURSOR REPLACE INTO s.target",
            Self::TargetLocked => "LOAD FROM (SELECT * FROM other.slow) OF CURSOR REPLACE INTO s.guarded",
            Self::Computing => {
                "SELECT count(*) FROM s.many, generate_series(1, 2000000000) n, other.small o WHERE many.id + n < -o.id"
            }
            Self::Changing => "UPDATE s.guarded SET id = 1",
            Self::Copying => {
                client.query("COPY s.target FROM STDIN").message(b'd', &[b"1\n"]).send().await;
                return assert_eq!(client.reply().await.unwrap(), "G");
            }
            Self::PassingThrough => "SET PASSTHRU s; SELECT * FROM slow",
            Self::Awaiting => {
                "SET SERVER OPTION CONCURRENT_ACCESS_RESOLUTION TO 'W' FOR SERVER s; SELECT * FROM s.guarded"
            }
            Self::Written => {
                let replies = client.query("BEGIN; INSERT INTO s.target VALUES (1)").replies();
                return assert_eq!(replies.await, "C(BEGIN) C(INSERT 0 1) Z(T)");
            }
        };
        client.query(sql).send().await;
    }

    pub async fn take_first_rows(self, client: &mut Raw) {
        if matches!(self, Self::MidResult | Self::Fetching) {
            client.skip_rows(20_000).await;
        }
    }

    /// What `syscat.remote_queries` says of the server `s`.
    fn sign(self) -> &'static str {
        match self {
            Self::Queued => "remote_state = 'waiting for pool'",
            Self::Connecting => "remote_state = 'connecting'",
            Self::Planning | Self::Computing => "remote_rows = 50000",
            Self::Describing | Self::TargetLocked => "remote_state = 'active' AND remote_sql IS NOT NULL",
            Self::Preparing | Self::Locked | Self::LockedJoin => {
                "remote_state = 'active' AND remote_sql LIKE '%guarded%'"
            }
            Self::Silent => "remote_state = 'active' AND remote_sql LIKE '%slow%'",
            Self::MidResult | Self::Fetching | Self::LoadingFrom | Self::LoadingInto => "remote_rows > 20000",
            Self::SlowClient | Self::SuspendedPortal => "remote_state = 'waiting for reader'",
            Self::OpenCursor => "remote_rows > 0",
            Self::Changing | Self::Copying | Self::PassingThrough => {
                "remote_state = 'active' AND remote_sql IS NOT NULL"
            }
            Self::Awaiting => "remote_state = 'waiting for outcome' AND blockers IS NOT NULL",
            Self::Written => "remote_state = 'idle'",
        }
    }

    pub(super) async fn until_reached<S: Subject>(self, scene: &Scene<S>, handle: i32) {
        if self != Self::Planning {
            let ours = format!("handle = {handle} AND server = 's' AND {}", self.sign());
            scene.observer.until(&format!("SELECT count(*) FROM syscat.remote_queries WHERE {ours}"), "1").await;
            until("at the source", async || scene.subject.is_busy(self).await != Some(false)).await;
        } else {
            let ours = format!("pid = {handle} AND state = 'active' AND query LIKE 'WITH%'");
            scene.observer.until(&format!("SELECT count(*) FROM pg_stat_activity WHERE {ours}"), "1").await;
        }
        match self {
            Self::Planning | Self::Computing => scene.gateway.until_computing().await,
            Self::SlowClient => scene.gateway.until_resting().await,
            _ => {}
        }
    }
}

/// A short text that takes minutes to plan, as each of its constants is computed then.
fn long_to_plan() -> String {
    let costly = ["length(reverse(repeat('ab', 500000)))"; 100].join(", ");
    let uses = ["SELECT * FROM w"; 500].join(" UNION ALL ");
    format!("WITH w AS (SELECT {costly} FROM s.small, other.small o) {uses}")
}
