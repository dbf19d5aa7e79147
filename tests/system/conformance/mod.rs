//! The suite that every wrapper passes. To join it, implement [`Subject`] and add a line to `subjects!`.

mod phases;
mod plans;
mod postgres;
mod sqlite;
mod stopping;

use crate::rig::{Client, Gateway, Source, until};
use phases::Phase;

/// A source, as seen from its own side. It has these tables, each with an integer `id`:
///
/// | Table | Rows |
/// |---|---|
/// | `small` | 1, 2 and 3 |
/// | `many` | 1 to 50,000 |
/// | `guarded` | none; behind a lock in [`Phase::Locked`] |
/// | `slow` | none for far longer than the tests' patience |
/// | `halfway` | 1 to 30,000, then as `slow` |
/// | `flood` | without end, of 500 bytes each |
/// | `broken` | an error with the SQLSTATE 22003 |
/// | `target` | none; it can be written |
trait Subject: Sized {
    /// The remote schema of the tables.
    const SCHEMA: &str;
    /// The phases that cannot be made to last at this source.
    const LACKS: &[Phase];

    async fn create(gateway: &Gateway) -> Self;

    /// Makes it the server `s`, with one connection, and imports its tables into the schema `s`.
    fn definition(&self) -> String;

    /// Sets up what keeps a statement in the phase, if the statement does not see to that itself.
    async fn obstruct(&self, phase: Phase);

    async fn clear_obstructions(&self);

    /// Whether the gateway has a statement running or a transaction open here. `None` if the source cannot tell.
    async fn is_busy(&self, phase: Phase) -> Option<bool>;
}

/// A gateway with the subject as the server `s`, and the PostgreSQL server `other`, which has the same tables.
struct Scene<S> {
    gateway: Gateway,
    observer: Client,
    subject: S,
    other: Source,
}

impl<S: Subject> Scene<S> {
    async fn new(settings: &[(&str, &str)]) -> Self {
        let (other, (gateway, observer)) = (Source::new(postgres::TABLES).await, Gateway::with(settings).await);
        let subject = S::create(&gateway).await;
        gateway.attach("other", &other, "").await;
        observer.run(&subject.definition()).await;
        Self { gateway, observer, subject, other }
    }

    async fn until_sources_are_free(&self, phase: Phase) {
        until("stopped at the source", async || self.subject.is_busy(phase).await != Some(true)).await;
        self.other.until_idle().await;
    }

    /// Nothing is left at the sources or in the gateway, and the pool's one connection can be had.
    async fn until_clean(&self) {
        self.until_sources_are_free(Phase::Silent).await;
        self.observer.until("SELECT count(*) FROM syscat.remote_queries", "0").await;
        assert_eq!(
            self.observer.run("SELECT count(*) FROM s.small UNION ALL SELECT count(*) FROM s.target").await,
            "3\n0"
        );
    }
}

macro_rules! subjects {
    ($($name:ident: $subject:ty,)*) => {$(
        mod $name {
            subjects!(@triggers $subject:
                cancel_request_3_0 CancelRequest30, cancel_request_3_2 CancelRequest32,
                statement_timeout StatementTimeout, idle_in_transaction_timeout IdleTimeout,
                disconnect Disconnect, silent_client Silence,
                pg_cancel_backend CancelBackend, pg_terminate_backend TerminateBackend, force_application Force,
                close Close, rollback Rollback, commit Commit,
                drop_server DropServer, sigterm Sigterm, kill Kill,
            );
            subjects!(@plans $subject:
                a_satisfied_limit_stops_the_source,
                a_failing_sibling_stops_the_source,
                more_scans_than_connections_do_not_deadlock,
                a_stalled_reader_costs_little_memory,
                a_storm_of_cancels_spares_a_bystander,
            );
        }
    )*};
    (@triggers $subject:ty: $($test:ident $trigger:ident,)*) => {$(
        #[tokio::test]
        async fn $test() {
            super::stopping::in_every_phase::<$subject>(super::stopping::Trigger::$trigger).await;
        }
    )*};
    (@plans $subject:ty: $($test:ident,)*) => {$(
        #[tokio::test]
        async fn $test() {
            super::plans::$test::<$subject>().await;
        }
    )*};
}

subjects! {
    postgres_relayed: super::postgres::Postgres<true, false>,
    postgres_scanned: super::postgres::Postgres<false, false>,
    pgbouncer_relayed: super::postgres::Postgres<true, true>,
    sqlite_file: super::sqlite::Sqlite,
}
