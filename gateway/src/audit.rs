//! The audit log: one JSON object a line, for each login, each DDL statement and each SET PASSTHRU.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState};
use serde::Serialize;

use crate::system::{Application, Peer};

/// A stranger chooses the name that a failed login records.
const LONGEST_NAME: usize = 128;

#[derive(Clone)]
pub struct Audit(Arc<Path>);

#[derive(Clone, Default, Serialize)]
pub struct Actor {
    user: String,
    /// The one whose privileges count, where that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    address: Option<String>,
    tls: bool,
    handle: Option<i32>,
}

#[derive(Serialize)]
struct Record<'a> {
    time: String,
    event: &'a str,
    #[serde(flatten)]
    actor: &'a Actor,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    outcome: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    sqlstate: Option<&'a str>,
}

/// A DDL statement whose transaction is open. If it is dropped, it was rolled back.
pub struct Pending(Option<(Audit, Actor, Arc<str>)>);

impl Actor {
    pub fn new(user: &str, peer: Option<Peer>) -> Self {
        let (user, tls) =
            (user[..user.floor_char_boundary(LONGEST_NAME)].to_owned(), peer.is_some_and(|own| own.tls.is_some()));
        Self { user, address: peer.map(|peer| peer.address.to_string()), tls, ..Self::default() }
    }

    pub fn of(Application { user, peer, handle, .. }: &Application, role: &str) -> Self {
        Self {
            role: (role != user.name).then(|| role.to_owned()),
            handle: Some(*handle),
            ..Self::new(&user.name, *peer)
        }
    }
}

impl Audit {
    /// Fails unless the file can be written.
    pub fn open(path: &Path) -> Result<Self> {
        let audit = Self(path.into());
        audit.file().map(|_| audit).map_err(|cause| {
            Error::io(format_args!("write the audit log {}", path.display()), cause)
                .with_hint("Name another with --audit-log.")
        })
    }

    pub fn login(&self, actor: &Actor, error: Option<&Error>) {
        self.record("login", actor, None, "succeeded", error);
    }

    pub fn passthru(&self, actor: &Actor, server: &str, error: Option<&Error>) {
        self.record("passthru", actor, Some(server), "succeeded", error);
    }

    pub fn ddl(&self, actor: Actor, statement: &Arc<str>) -> Pending {
        Pending(Some((self.clone(), actor, statement.clone())))
    }

    /// `outcome` is for when there is no error.
    fn record(&self, event: &str, actor: &Actor, subject: Option<&str>, outcome: &str, error: Option<&Error>) {
        let failure = |error: &Error| if error.state == SqlState::OUTCOME_UNKNOWN { "unknown" } else { "failed" };
        let (outcome, sqlstate) =
            (error.map_or(outcome, |error| failure(error)), error.map(|error| error.state.code()));
        let record = Record { time: jiff::Timestamp::now().to_string(), event, actor, subject, outcome, sqlstate };
        let line = serde_json::to_string(&record).map_err(io::Error::from);
        if let Err(cause) = line.and_then(|line| self.file()?.write_all((line + "\n").as_bytes())) {
            tracing::error!(%cause, event, user = actor.user, outcome, "could not write the audit log");
        }
    }

    /// It is opened for each line, so it can be rotated by renaming it.
    fn file(&self) -> io::Result<File> {
        File::options().append(true).create(true).mode(0o600).open(&self.0)
    }
}

impl Pending {
    /// Without an error, it has committed.
    pub fn end(mut self, error: Option<&Error>) {
        self.record("committed", error);
    }

    fn record(&mut self, outcome: &str, error: Option<&Error>) {
        if let Some((audit, actor, statement)) = self.0.take() {
            audit.record("ddl", &actor, Some(&statement), outcome, error);
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.record("rolled back", None);
    }
}
