//! Transactions. One covers the session's settings, its cursors and its changes to the catalog.
//!
//! The isolation level is READ COMMITTED, under which each statement has its own snapshot. So a transaction needs no
//! transaction at any source between its statements, and an idle one holds no remote connection.

use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::Draft;

use super::{Session, Settings};
use crate::sql::Statement;
use crate::system::State;

pub(super) struct Transaction {
    /// Whether BEGIN has made it a block. Otherwise it ends with the client's request.
    block: bool,
    failed: bool,
    /// In microseconds since 1970.
    pub began: i64,
    pub draft: Option<Draft>,
    settings_on_rollback: Arc<Settings>,
    /// The session's settings without what SET LOCAL did.
    settings_on_commit: Arc<Settings>,
}

impl Session {
    /// The current transaction, which starts here if there is none.
    pub(super) fn transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| Transaction {
            block: false,
            failed: false,
            began: jiff::Timestamp::now().as_microsecond(),
            draft: None,
            settings_on_rollback: self.settings.clone(),
            settings_on_commit: self.settings.clone(),
        })
    }

    pub fn in_transaction_block(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.block)
    }

    /// The state between requests.
    pub fn state(&self) -> State {
        match &self.transaction {
            Some(Transaction { failed: true, .. }) => State::InFailedTransaction,
            Some(Transaction { block: true, .. }) => State::InTransaction,
            _ => State::Idle,
        }
    }

    /// Whether the transaction lets this statement run.
    pub(super) fn admit(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Commit | Statement::Rollback => Ok(()),
            _ if self.transaction().failed => Err(Error::new(
                SqlState::IN_FAILED_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
            )),
            Statement::Load(_) | Statement::Define(_) if self.settings.read_only() => {
                Err(Error::new(SqlState::READ_ONLY_TRANSACTION, "cannot write in a read-only transaction"))
            }
            Statement::Load(_) if self.in_transaction_block() => {
                Err(Error::new(SqlState::ACTIVE_TRANSACTION, "LOAD cannot run inside a transaction block")
                    .with_hint("It commits by itself, all or nothing. Run it with autocommit on."))
            }
            _ => Ok(()),
        }
    }

    /// `change` gets the settings to change and those of the login.
    pub(super) fn set(&mut self, local: bool, change: impl Fn(&mut Settings, &Settings) -> Result<()>) -> Result<()> {
        let login = self.login_settings.clone();
        if !local {
            change(Arc::make_mut(&mut self.transaction().settings_on_commit), &login)?;
        }
        change(Arc::make_mut(&mut self.settings), &login)
    }

    pub(super) fn begin(&mut self, read_only: Option<bool>) {
        if std::mem::replace(&mut self.transaction().block, true) {
            self.notices.push(Error::new(SqlState::ACTIVE_TRANSACTION, "there is already a transaction in progress"));
        }
        if read_only.is_some() {
            Arc::make_mut(&mut self.settings).transaction_read_only = read_only;
        }
    }

    /// COMMIT or ROLLBACK. Returns the command tag, which says which of them it came to.
    pub(super) async fn end_block(&mut self, commit: bool) -> Result<&'static str> {
        if !self.in_transaction_block() {
            self.notices.push(Error::new(SqlState::NO_ACTIVE_TRANSACTION, "there is no transaction in progress"));
        }
        let commit = commit && !self.transaction().failed;
        self.end(commit).await.map(|()| if commit { "COMMIT" } else { "ROLLBACK" })
    }

    /// At the end of a request.
    pub async fn end_implicit_transaction(&mut self) -> Result<()> {
        if self.in_transaction_block() { Ok(()) } else { self.end(true).await }
    }

    /// After any error. A block stays, failed, until the client ends it, but its remote work stops now.
    pub fn abort(&mut self) {
        if let Some(transaction) = self.transaction.take() {
            self.finish(&transaction, false);
            self.transaction = transaction.block.then_some(Transaction { failed: true, draft: None, ..transaction });
        }
    }

    async fn end(&mut self, commit: bool) -> Result<()> {
        let Some(mut transaction) = self.transaction.take() else {
            self.portals.clear();
            return Ok(());
        };
        let outcome = match transaction.draft.take() {
            Some(draft) if commit => self.gateway.commit(draft).await,
            _ => Ok(()),
        };
        self.finish(&transaction, commit && outcome.is_ok());
        outcome
    }

    fn finish(&mut self, transaction: &Transaction, committed: bool) {
        self.portals.clear();
        self.cursors.retain(|cursor| cursor.outlives_transaction(committed));
        self.settings =
            if committed { &transaction.settings_on_commit } else { &transaction.settings_on_rollback }.clone();
        if self.settings.transaction_read_only.is_some() {
            Arc::make_mut(&mut self.settings).transaction_read_only = None;
        }
    }
}
