//! Transactions. One covers the session's settings, its cursors, its changes to the catalog, and its
//! [branches](crate::branches) at sources.

use std::sync::Arc;

use fedgate_api::{Error, Result, Scope, SqlState};
use fedgate_catalog::{Draft, Snapshot};

use super::{Session, Settings, passthru};
use crate::audit::{Actor, Pending};
use crate::branches::Branches;
use crate::context::Context;
use crate::sql::{Modes, Statement};
use crate::system::State;

pub(super) struct Transaction {
    /// Whether BEGIN has made it a block. Otherwise it ends with the client's request.
    block: bool,
    failed: bool,
    /// Whether it has come so far that its isolation level and READ ONLY are settled.
    under_way: bool,
    /// In microseconds since 1970.
    pub began: i64,
    pub draft: Option<Draft>,
    pub branches: Arc<Branches>,
    /// Its DDL, which the audit log gets once the outcome is known.
    audited: Vec<Pending>,
    savepoints: Vec<Savepoint>,
    settings_on_rollback: Arc<Settings>,
    /// The session's settings without what SET LOCAL did.
    settings_on_commit: Arc<Settings>,
}

struct Savepoint {
    name: String,
    /// The session's [`Session::era`] after it.
    era: u64,
    audited: usize,
    draft: Option<Draft>,
    settings: Arc<Settings>,
    settings_on_commit: Arc<Settings>,
}

impl Session {
    /// The current transaction, which starts here if there is none.
    pub(super) fn transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| Transaction {
            block: false,
            failed: false,
            under_way: false,
            began: jiff::Timestamp::now().as_microsecond(),
            draft: None,
            branches: Branches::new(&self.application.scope),
            audited: Vec::new(),
            savepoints: Vec::new(),
            settings_on_rollback: self.settings.clone(),
            settings_on_commit: self.settings.clone(),
        })
    }

    /// Whether it has changed the catalog, and sees that alone.
    pub(super) fn has_draft(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.draft.is_some())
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

    /// Whether the transaction lets this statement be described or, if it is `running`, run.
    pub(super) fn admit(&mut self, statement: &Statement, running: bool) -> Result<()> {
        self.apply_assigned()?;
        let (read_only, passing_through) = (self.settings.read_only(), self.passthru.is_some());
        let newest = self.gateway.catalog.snapshot();
        let transaction = self.transaction();
        match statement {
            Statement::Commit | Statement::Rollback | Statement::RollbackTo(_) => return Ok(()),
            _ if transaction.failed => {
                return Err(Error::new(
                    SqlState::IN_FAILED_TRANSACTION,
                    "current transaction is aborted, commands ignored until end of transaction block",
                ));
            }
            _ if passing_through && !statement.goes_with_passthru() => return Err(passthru::other_mode()),
            _ if running && read_only && statement.may_write() => {
                return Err(Error::new(SqlState::READ_ONLY_TRANSACTION, "cannot write in a read-only transaction"));
            }
            _ => {}
        }
        let reads = statement.query().is_some() || matches!(statement, Statement::Fetch { .. });
        transaction.under_way |= running && (reads || statement.may_write());
        // A transaction that has changed the catalog sees what others revoke all the same.
        transaction.draft.iter_mut().try_for_each(|draft| draft.rebase(newest.clone()))?;
        let catalog = transaction.draft.as_ref().map_or(newest, |draft| draft.snapshot().clone());
        match statement {
            Statement::Set { .. } | Statement::Reset(_) | Statement::DiscardAll | Statement::Begin(_) => Ok(()),
            _ => self.settings.check_identity(&catalog),
        }
    }

    pub(super) fn assign(&mut self, name: &str, value: Option<&str>, local: bool, catalog: &Snapshot) -> Result<()> {
        self.set(local, |settings, login| settings.assign(name, value, login, catalog))
    }

    pub(super) fn reset_all(&mut self) -> Result<()> {
        self.set(false, |settings, login| {
            settings.reset_all(login);
            Ok(())
        })
    }

    /// Does what the last statement has asked for with `set_config`.
    fn apply_assigned(&mut self) -> Result<()> {
        let assigned = std::mem::take(&mut *self.shared.assigned.lock());
        assigned.iter().try_for_each(|(name, value, local)| {
            self.assign(name, value.as_deref(), *local, &self.gateway.catalog.snapshot())
        })
    }

    pub(super) fn actor(&self) -> Actor {
        Actor::of(&self.application, &self.settings.user().name)
    }

    /// Passes on the outcome of a DDL statement.
    pub(super) fn audited<T>(&mut self, text: &Arc<str>, outcome: Result<T>) -> Result<T> {
        let pending = self.gateway.audit.ddl(self.actor(), text);
        match &outcome {
            Ok(_) => self.transaction().audited.push(pending),
            Err(error) => pending.end(Some(error)),
        }
        outcome
    }

    /// `change` gets the settings to change and those of the login.
    pub(super) fn set(&mut self, local: bool, change: impl Fn(&mut Settings, &Settings) -> Result<()>) -> Result<()> {
        let (login, mut changed) = (self.shared.login.clone(), Settings::clone(&self.settings));
        change(&mut changed, &login)?;
        if self.transaction().under_way {
            changed.keep_modes(&self.settings)?;
        }
        if !local {
            change(Arc::make_mut(&mut self.transaction().settings_on_commit), &login)?;
        }
        self.settings = Arc::new(changed);
        Ok(())
    }

    pub(super) fn begin(&mut self, modes: Modes) -> Result<()> {
        if std::mem::replace(&mut self.transaction().block, true) {
            self.notices.push(Error::new(SqlState::ACTIVE_TRANSACTION, "there is already a transaction in progress"));
        }
        if modes == Modes::default() { Ok(()) } else { self.set_modes(modes, false) }
    }

    pub(super) fn set_modes(&mut self, modes: Modes, for_session: bool) -> Result<()> {
        self.set(!for_session, |settings, _| {
            settings.set_modes(modes, for_session);
            Ok(())
        })
    }

    pub(super) fn set_savepoint(&mut self, name: &str) -> Result<()> {
        self.require_block("SAVEPOINT")?;
        self.era += 1;
        let (era, settings, transaction) = (self.era, self.settings.clone(), self.transaction());
        let (draft, settings_on_commit) = (transaction.draft.clone(), transaction.settings_on_commit.clone());
        let audited = transaction.audited.len();
        transaction.savepoints.push(Savepoint {
            name: name.to_owned(),
            era,
            audited,
            draft,
            settings,
            settings_on_commit,
        });
        transaction.branches.set_savepoint();
        transaction.under_way = true;
        Ok(())
    }

    /// RELEASE, or with `roll_back` ROLLBACK TO.
    pub(super) async fn leave_savepoint(&mut self, name: &str, roll_back: bool, context: &Context) -> Result<()> {
        self.require_block(if roll_back { "ROLLBACK TO SAVEPOINT" } else { "RELEASE SAVEPOINT" })?;
        let place = self.transaction().savepoints.iter().rposition(|savepoint| savepoint.name == name);
        let missing = || Error::new(SqlState::UNDEFINED_SAVEPOINT, format!("savepoint \"{name}\" does not exist"));
        let place = place.ok_or_else(missing)?;
        if roll_back {
            let era = self.transaction().savepoints[place].era;
            self.close_since(era);
        }
        context.branches.leave_savepoint(place + 1, roll_back, context).await?;
        let transaction = self.transaction();
        transaction.savepoints.truncate(place + usize::from(roll_back));
        if let Some(Savepoint { audited, draft, settings, settings_on_commit, .. }) = transaction.savepoints.get(place)
        {
            transaction.audited.truncate(*audited);
            (transaction.failed, transaction.draft) = (false, draft.clone());
            transaction.settings_on_commit = settings_on_commit.clone();
            self.settings = settings.clone();
        }
        Ok(())
    }

    fn require_block(&self, statement: &str) -> Result<()> {
        if self.in_transaction_block() {
            return Ok(());
        }
        Err(Error::new(SqlState::NO_ACTIVE_TRANSACTION, format!("{statement} can only be used in transaction blocks")))
    }

    /// Closes the cursors and portals that were opened in that era or later.
    fn close_since(&mut self, era: u64) {
        self.portals.retain(|portal| portal.era < era);
        self.cursors.retain(|cursor| cursor.is_from_before(era));
    }

    /// COMMIT or ROLLBACK. Returns the command tag, which says which of them it came to.
    pub(super) async fn end_block(&mut self, commit: bool, scope: &Scope) -> Result<&'static str> {
        if !self.in_transaction_block() {
            self.notices.push(Error::new(SqlState::NO_ACTIVE_TRANSACTION, "there is no transaction in progress"));
        }
        let commit = commit && !self.transaction().failed;
        self.end(commit, scope).await.map(|()| if commit { "COMMIT" } else { "ROLLBACK" })
    }

    /// At the end of a request, under the scope of its last statement.
    pub async fn end_implicit_transaction(&mut self, scope: &Scope) -> Result<()> {
        self.apply_assigned()?;
        if self.in_transaction_block() { Ok(()) } else { self.end(true, scope).await }
    }

    /// The same where that statement has ended. What is left to do at a source can be cancelled all the same.
    pub async fn sync(&mut self) -> Result<()> {
        if self.transaction.is_none() {
            self.portals.clear();
            return Ok(());
        }
        let scope = self.application.scope.owned_child();
        let is_remote = self.transaction.as_ref().is_some_and(|open| !open.block && !open.branches.is_empty());
        let _running = self.application.statement().filter(|_| is_remote).map(|last| self.running(&scope, &last));
        self.end_implicit_transaction(&scope).await
    }

    /// After any error. A block stays, failed, until the client ends it. Its remote work stops now, and unless it has a
    /// savepoint to return to, so do its branches.
    pub fn abort(&mut self) {
        self.shared.assigned.lock().clear();
        let Some(mut transaction) = self.transaction.take() else { return self.portals.clear() };
        match transaction.savepoints.last() {
            Some(savepoint) => self.close_since(savepoint.era),
            None => self.finish(&mut transaction, false),
        }
        self.transaction = transaction.block.then_some(Transaction { failed: true, ..transaction });
    }

    async fn end(&mut self, commit: bool, scope: &Scope) -> Result<()> {
        self.portals.clear();
        let remote = self.transaction.as_ref().is_some_and(|transaction| !transaction.branches.is_empty());
        let context = (commit && remote).then(|| self.context(scope));
        let Some(mut transaction) = self.transaction.take() else { return Ok(()) };
        let outcome =
            if commit { Box::pin(self.commit(transaction.draft.take(), context, scope)).await } else { Ok(()) };
        transaction.audited.drain(..).filter(|_| commit).for_each(|pending| pending.end(outcome.as_ref().err()));
        self.finish(&mut transaction, commit && outcome.is_ok());
        outcome
    }

    /// The catalog and a source cannot commit together. The source goes first, once the catalog has been seen to take
    /// the draft, so that only a race or a failing disk can part them.
    async fn commit(&mut self, draft: Option<Draft>, context: Option<Context>, scope: &Scope) -> Result<()> {
        let written = context.as_ref().is_some_and(|context| context.branches.has_written());
        if let Some(context) = context {
            self.cursors.retain(|cursor| cursor.is_held());
            draft.iter().filter(|_| written).try_for_each(|draft| self.gateway.catalog.check(draft))?;
            context.branches.commit(&context).await?;
        }
        let Some(draft) = draft else { return Ok(()) };
        let warnings = self.gateway.commit(draft, scope).await.map_err(|error| match written {
            true => error.about("the writes to the source are committed, but the changes to the catalog are not"),
            false => error,
        });
        warnings.map(|all| all.into_iter().for_each(|warning| self.notices.push(warning)))
    }

    fn finish(&mut self, transaction: &mut Transaction, committed: bool) {
        self.portals.clear();
        self.cursors.retain(|cursor| cursor.outlives_transaction(committed));
        transaction.branches.roll_back();
        transaction.draft = None;
        transaction.audited.clear();
        self.settings =
            if committed { &transaction.settings_on_commit } else { &transaction.settings_on_rollback }.clone();
        if self.settings.transaction != Modes::default() {
            Arc::make_mut(&mut self.settings).transaction = Modes::default();
        }
    }
}
