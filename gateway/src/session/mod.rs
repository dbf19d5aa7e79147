//! One client's state, and what each statement does to it. It knows nothing of sockets or messages.

mod batch;
mod copy_out;
mod cursor;
mod define;
mod load;
mod named;
mod notices;
mod origins;
mod output;
mod oversight;
mod passthru;
mod prepared;
mod query;
mod scroll;
mod settings;
mod shared;
mod texts;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Format, Parameter, Result, Scope, Signature, SqlState};
use tokio_util::task::AbortOnDropHandle;

pub use batch::Batch;
pub use copy_out::CopyOut;
pub use notices::Notices;
pub use output::{Outcome, RowStream};
pub use prepared::{Portal, Prepared, missing_statement};
pub use query::Memo;
pub use settings::{Settings, duration};
pub use shared::Shared;
pub use texts::Texts;

use crate::context::Context;
use crate::gateway::Gateway;
use crate::plan::Plan;
use crate::readers::Readers;
use crate::sql::{Motion, Oversight, Query, Script, Statement};
use crate::system::{self, Application, Peer, Registration, State, Stop, View};
use crate::write::{self, ChangePlan};
use cursor::Cursor;
use named::Named;
use passthru::Passthru;
use transaction::Transaction;

const EXPLAIN_COLUMNS: [(&str, Type); 1] = [("QUERY PLAN", Type::Text)];
const SHOW_ALL_COLUMNS: [(&str, Type); 3] =
    [("name", Type::Text), ("setting", Type::Text), ("description", Type::Text)];

pub struct Session {
    gateway: Arc<Gateway>,
    pub application: Registration,
    pub settings: Arc<Settings>,
    shared: Shared,
    transaction: Option<Transaction>,
    cursors: Named<Cursor>,
    readers: Readers,
    pub prepared: Named<Arc<Prepared>>,
    /// They end with their transaction.
    pub portals: Named<Portal>,
    pub notices: Notices,
    /// Counts the savepoints that it has set, so that each knows what was opened after it.
    pub era: u64,
    passthru: Option<Passthru>,
}

/// Fires a scope unless it is dropped in time.
pub type Timer = Option<AbortOnDropHandle<()>>;

/// While this lives, a cancel request or the statement timeout fires the statement's scope.
pub struct Running {
    application: Arc<Application>,
    scope: Scope,
    _timer: Timer,
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Err(reason) = self.scope.check() {
            tracing::info!(state = reason.state.code(), reason = reason.message, "stopped a statement");
        }
        self.application.rest(State::InTransaction);
    }
}

impl Session {
    /// `scope` ends the connection.
    pub fn new(
        gateway: &Arc<Gateway>,
        user: Arc<fedgate_catalog::User>,
        settings: Settings,
        peer: Option<Peer>,
        scope: Scope,
    ) -> Result<Self> {
        let shared = Shared::new(Arc::new(settings));
        Ok(Self {
            gateway: gateway.clone(),
            application: gateway.applications.register(user, peer, scope)?,
            settings: shared.login.clone(),
            transaction: None,
            cursors: Named::new(shared.cursors.clone()),
            readers: Readers::default(),
            prepared: Named::new(shared.statements.clone()),
            portals: Named::new(Default::default()),
            shared,
            notices: Notices::default(),
            era: 0,
            passthru: None,
        })
    }

    pub fn running(&self, scope: &Scope, statement: &Arc<str>) -> Running {
        self.application.start(scope.clone(), statement);
        let reason = "canceling statement due to statement timeout";
        let _timer = timer(self.settings.statement_timeout, scope, SqlState::QUERY_CANCELED, reason);
        Running { application: Arc::clone(&self.application), scope: scope.clone(), _timer }
    }

    /// After a request. The timer is to be dropped when the next begins.
    pub fn idle(&self) -> Timer {
        self.application.rest(self.state());
        let (timeout, scope) = (self.settings.idle_in_transaction_timeout, &self.application.scope);
        let reason = "terminating connection due to idle-in-transaction timeout";
        self.in_transaction_block().then(|| timer(timeout, scope, SqlState::IDLE_IN_TRANSACTION, reason))?
    }

    /// A long text takes long enough to be worth a thread and to be cancelled.
    pub async fn parse(&mut self, text: String) -> Result<Script> {
        let passthru = self.passthru.is_some();
        if text.len() < crate::sql::LONG_TEXT {
            return Script::parse(&text, passthru);
        }
        let scope = self.application.scope.owned_child();
        let _running = self.running(&scope, &"(being parsed)".into());
        self.gateway.threads.run(&scope, async move { Script::parse(&text, passthru) }).await
    }

    /// The types of a statement's parameters and columns. Only the types of `parameters` are used.
    pub async fn describe(
        &mut self,
        statement: &Statement,
        parameters: &[Parameter],
        scope: &Scope,
    ) -> Result<Signature> {
        self.admit(statement, false)?;
        let context = self.context(scope);
        let describing = async {
            match (statement, statement.query()) {
                (Statement::Native { sql, .. }, _) => self.describe_native(sql, parameters, &context).await,
                (_, Some(query)) if query.writes() => {
                    ChangePlan::new(query, parameters, &[], &context).await?.signature(&context).await
                }
                (_, Some(query)) => plan(query, parameters, &context).await?.signature(&context).await,
                (_, None) => {
                    Ok(Signature { parameters: parameters.iter().map(|known| known.oid).collect(), columns: None })
                }
            }
        };
        let mut signature = scope.run(describing).await?;
        if let (Statement::Query(query), Some(columns)) = (statement, &mut signature.columns) {
            origins::Origins::of(query, &context).mark(columns);
        }
        signature.columns = match statement {
            Statement::Query(_) | Statement::Change(_) | Statement::Native { .. } => signature.columns,
            Statement::Execute { name, .. } => self.describe_prepared(&*self.executable(name)?, scope).await?.columns,
            Statement::Fetch { cursor, moves: false, .. } => Some(self.cursor_columns(cursor, scope).await?),
            Statement::Explain { .. } => Some(output::columns(&EXPLAIN_COLUMNS)),
            Statement::Load(_) => Some(output::columns(&load::COLUMNS)),
            Statement::Oversee(Oversight::Verify(_)) => Some(output::columns(&oversight::COLUMNS)),
            Statement::ListApplications => Some(output::columns(&applications()?.layout())),
            Statement::Show(None) => Some(output::columns(&SHOW_ALL_COLUMNS)),
            Statement::Show(Some(name)) => Some(output::columns(&[(self.settings.show(name)?.0, Type::Text)])),
            _ => None,
        };
        Ok(signature)
    }

    /// Starts a statement. Its rows go on being produced until `scope` fires or they are dropped.
    pub async fn execute(
        &mut self,
        statement: &Statement,
        parameters: &[Parameter],
        formats: &[Format],
        scope: &Scope,
    ) -> Result<Outcome> {
        self.admit(statement, true)?;
        if statement.may_write() {
            self.read_cursors_before(statement, scope).await?;
        }
        let context = self.context(scope);
        let done = |tag: &str| Ok(Outcome::Done(tag.to_owned()));
        let text_row = |text: String| vec![Value::Text(text.into())];
        match statement {
            Statement::Query(query) => scope.run(query::start_query(query, parameters, formats, &context)).await,
            Statement::Change(query) => {
                let changing = async {
                    ChangePlan::new(query, parameters, formats, &context).await?.run(parameters, &context).await
                };
                scope.run(changing).await
            }
            Statement::Copy(copy) => scope.run(write::copy(copy, &context)).await.map(Outcome::CopyIn),
            Statement::CopyOut(copy) => self.copy_out(copy, parameters, &context).await,
            Statement::Truncate { tables, restart_identity } => scope
                .run(write::truncate(tables, *restart_identity, &context))
                .await
                .and_then(|()| done("TRUNCATE TABLE")),
            Statement::CreateTable(create) => {
                let created = match scope.run(plan(&create.query, parameters, &context)).await {
                    Ok(plan) => write::create_table(create, plan, &context).await,
                    Err(error) => Err(error),
                };
                self.audited(&create.text, created).map(Outcome::Done)
            }
            Statement::SetPassthru(server) => {
                let outcome = self.set_passthru(server.as_deref(), &context).await;
                server
                    .iter()
                    .for_each(|server| self.gateway.audit.passthru(&self.actor(), server, outcome.as_ref().err()));
                outcome.and_then(|()| done("SET"))
            }
            Statement::Native { sql, .. } => scope.run(self.pass_through(sql, parameters, formats, &context)).await,
            Statement::Explain { query, analyze } => {
                let explaining = async {
                    match query.writes() {
                        true => ChangePlan::new(query, parameters, &[], &context).await?.explain(&context).await,
                        false => plan(query, parameters, &context).await?.explain(*analyze, &context).await,
                    }
                };
                let lines = scope.run(explaining).await?;
                output::table("EXPLAIN", &EXPLAIN_COLUMNS, lines.into_iter().map(text_row).collect(), formats)
            }
            Statement::Prepare { name, types, query } => {
                self.prepare(name, types, query, scope).await.and_then(|()| done("PREPARE"))
            }
            Statement::Execute { name, arguments } => {
                self.execute_prepared(name, arguments.as_ref(), parameters, formats, &context).await
            }
            Statement::Declare(cursor) => {
                self.declare(cursor, parameters, &context).await.and_then(|()| done("DECLARE CURSOR"))
            }
            Statement::Fetch { cursor, motion: Motion::Over(count @ 1..), moves: true }
                if let Some(portal) = self.portals.remove(cursor) =>
            {
                scope.run(self.skip_rows(cursor, portal, count.unsigned_abs())).await.map(Outcome::Done)
            }
            Statement::Fetch { cursor, motion, moves } => {
                self.fetch(cursor, *motion, (!moves).then_some(formats), scope).await
            }
            Statement::Close(Some(name)) => self.close(name).and_then(|()| done("CLOSE CURSOR")),
            Statement::Close(None) => {
                self.cursors.clear();
                done("CLOSE CURSOR ALL")
            }
            Statement::Load(load) => {
                // Bad result formats must fail the load before it commits.
                crate::plan::expand_formats(formats, load::COLUMNS.len())?;
                output::table("LOAD", &load::COLUMNS, vec![self.load(load, parameters, context).await?], formats)
            }
            Statement::Deallocate(None) => {
                self.prepared.clear();
                done("DEALLOCATE ALL")
            }
            Statement::Deallocate(Some(name)) => {
                self.prepared.remove(name).ok_or_else(|| missing_statement(name)).and_then(|_| done("DEALLOCATE"))
            }
            Statement::ListApplications => output::system_view("LIST APPLICATIONS", applications()?, formats, &context),
            Statement::Oversee(statement) => Box::pin(self.oversee(statement, formats, scope)).await,
            Statement::Force(handles) => force(handles.as_deref(), &context).and_then(|()| done("FORCE APPLICATION")),
            Statement::Set { name, value, local } => {
                let value = value.as_ref().map(|items| Settings::joined(name, items));
                self.assign(name, value.as_deref(), *local, &context.catalog).and_then(|()| done("SET"))
            }
            Statement::SetServerOption { name, value, server, local } => {
                let server = context.catalog.server(server)?;
                crate::sources::require_honoured(server, value.as_deref().map(|value| (name.as_str(), value)))?;
                self.set(*local, |settings, _| settings.set_server_option(server.id, name, value.as_deref()))?;
                done("SET")
            }
            Statement::Reset(Some(name)) => {
                self.assign(name, None, false, &context.catalog).and_then(|()| done("RESET"))
            }
            Statement::Reset(None) => self.reset_all().and_then(|()| done("RESET")),
            Statement::DiscardAll => self.discard_all(&context).and_then(|()| done("DISCARD ALL")),
            Statement::Vacuous(tag) => done(tag),
            Statement::Show(None) => {
                let row =
                    |(name, value, _): (&str, _, _)| [name.to_owned(), value, String::new()].map(text_row).concat();
                output::table("SHOW", &SHOW_ALL_COLUMNS, self.settings.all().into_iter().map(row).collect(), formats)
            }
            Statement::Show(Some(name)) => {
                let (name, value) = self.settings.show(name)?;
                output::table("SHOW", &[(name, Type::Text)], vec![text_row(value)], formats)
            }
            Statement::Begin(modes) => self.begin(*modes).and_then(|()| done("BEGIN")),
            Statement::SetModes { modes, for_session } => {
                self.set_modes(*modes, *for_session).and_then(|()| done("SET"))
            }
            Statement::Commit => done(self.end_block(true, scope).await?),
            Statement::Rollback => done(self.end_block(false, scope).await?),
            Statement::Savepoint(name) => self.set_savepoint(name).and_then(|()| done("SAVEPOINT")),
            Statement::Release(name) => {
                self.leave_savepoint(name, false, &context).await.and_then(|()| done("RELEASE"))
            }
            Statement::RollbackTo(name) => {
                self.leave_savepoint(name, true, &context).await.and_then(|()| done("ROLLBACK"))
            }
            Statement::Define(definition, text) => {
                let outcome = self.define(definition, &context).await;
                self.audited(text, outcome).and_then(|()| done(&definition.tag()))
            }
        }
    }

    fn context(&mut self, scope: &Scope) -> Context {
        let newest = self.gateway.catalog.snapshot();
        let transaction = self.transaction();
        let (now, catalog) =
            (transaction.began, transaction.draft.as_ref().map_or(newest, |draft| draft.snapshot().clone()));
        let branches = transaction.branches.clone();
        Context {
            gateway: self.gateway.clone(),
            user: catalog.user_by_id(self.settings.user().id).unwrap_or(self.settings.user()).clone(),
            catalog,
            is_draft: self.has_draft(),
            settings: self.settings.clone(),
            logins: Arc::default(),
            shared: self.shared.clone(),
            handle: self.application.handle,
            now,
            isolation: self.settings.isolation(),
            branches,
            readers: self.readers.clone(),
            notices: self.notices.clone(),
            scope: scope.clone(),
        }
    }

    /// What a pooler runs before it gives the connection to another client.
    fn discard_all(&mut self, context: &Context) -> Result<()> {
        if self.in_transaction_block() {
            return Err(Error::new(SqlState::ACTIVE_TRANSACTION, "DISCARD ALL cannot run inside a transaction block"));
        }
        self.cursors.clear();
        self.prepared.clear();
        ["session_authorization", "role"]
            .iter()
            .try_for_each(|name| self.assign(name, None, false, &context.catalog))?;
        self.reset_all()
    }

    /// An error as this user may see it. Under SET PASSTHRU the source has seen to that.
    pub fn screened(&self, error: Error) -> Error {
        let (user, catalog) = (self.settings.user().id, self.gateway.catalog.snapshot());
        if self.passthru.is_some() { error } else { crate::access::screened(error, user, &catalog) }
    }

    pub fn metrics(&self) -> &crate::metrics::Metrics {
        &self.gateway.metrics
    }
}

fn applications() -> Result<&'static View> {
    system::view("syscat", "applications").ok_or_else(|| Error::internal("a system view is missing"))
}

/// ALL is those that the user may stop. It spares the connection that asks, as in Db2.
fn force(handles: Option<&[i32]>, context: &Context) -> Result<()> {
    let applications = &context.gateway.applications;
    let named = |handle: &i32| {
        let application = applications.find(*handle).ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_OBJECT, format!("there is no application with the handle {handle}"))
                .with_hint("LIST APPLICATIONS shows the handles.")
        })?;
        application.check_stop(context).map(|()| application)
    };
    let is_meant = |other: &Arc<Application>| other.handle != context.handle && other.check_stop(context).is_ok();
    let all = || Ok(applications.all().into_iter().filter(is_meant).collect());
    let doomed: Vec<_> = handles.map_or_else(all, |handles| handles.iter().map(named).collect::<Result<_>>())?;
    doomed.iter().for_each(|application| application.stop(Stop::Connection));
    Ok(())
}

/// A `timeout` of zero is none.
fn timer(timeout: Duration, scope: &Scope, state: SqlState, reason: &'static str) -> Timer {
    (!timeout.is_zero()).then(|| {
        let scope = scope.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(timeout).await;
            scope.cancel(Error::new(state, reason));
        }))
    })
}

async fn plan(query: &Arc<Query>, parameters: &[Parameter], context: &Context) -> Result<Plan> {
    Plan::new(&context.resolve(query).await?, parameters, context).await
}
