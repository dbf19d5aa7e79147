//! Cursors. DECLARE resolves the query's names; the first FETCH or a LOAD runs it, and takes the snapshot.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fedgate_api::{Error, Format, Parameter, Result, ResultColumn, Scope, ScopeGuard, SqlState};
use fedgate_catalog::Nickname;
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::named::{Kept, parameter_bytes};
use super::scroll::Position;
use super::shared::Entry;
use super::{Outcome, RowStream, Session};
use crate::context::{Context, Relation, Resolved};
use crate::plan::{Plan, expand_formats};
use crate::readers::Using;
use crate::sql::{Declaration, Motion, Statement};

pub(super) struct Cursor {
    pub query: Resolved,
    pub parameters: Vec<Parameter>,
    life: Life,
    entry: Entry,
    /// The [`Session::era`] of its DECLARE.
    era: u64,
    /// Ends its remote work. It is the connection's child, since a cursor outlasts the statements that read it.
    scope: ScopeGuard,
    open: Option<Open>,
}

enum Life {
    Transaction,
    /// WITH HOLD, until its transaction commits.
    Pending,
    Session,
}

struct Open {
    columns: Vec<ResultColumn>,
    formats: Vec<Format>,
    position: Arc<Mutex<Position>>,
}

impl Kept for Cursor {
    const PLURAL: &str = "cursors";
    const MOST: usize = 1000;

    fn bytes(&self) -> usize {
        self.query.query.bytes + parameter_bytes(&self.parameters)
    }

    fn entry(&self) -> Option<Entry> {
        Some(self.entry.clone())
    }
}

impl Cursor {
    /// Starts its query, unless that has been done. `context` has the cursor's scope.
    async fn open(&mut self, formats: &[Format], context: Context) -> Result<&Open> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                self.query.access.renew(&context)?;
                let plan = Plan::new(&self.query, &self.parameters, &context).await?;
                let (columns, chunks) = plan.rows(formats, &context).await?;
                let rows = RowStream::counted("FETCH", columns.clone(), chunks, context.scope);
                let position = Position::new(rows, self.entry.scrolls.then(|| context.gateway.sources.spool_dir()))?;
                Open { formats: expand_formats(formats, columns.len())?, columns, position: Arc::new(position.into()) }
            }
        };
        Ok(self.open.insert(open))
    }

    /// Those of a FETCH that names none.
    fn formats(&self) -> &'static [Format] {
        if self.entry.is_binary { &[Format::Binary] } else { &[] }
    }

    /// Whether a commit leaves it open.
    pub fn is_held(&self) -> bool {
        !matches!(self.life, Life::Transaction)
    }

    /// Whether a return to the start of that era leaves it open.
    pub fn is_from_before(&self, era: u64) -> bool {
        self.era < era && self.scope.check().is_ok()
    }

    pub fn outlives_transaction(&mut self, committed: bool) -> bool {
        if committed && matches!(self.life, Life::Pending) {
            self.life = Life::Session;
        }
        matches!(self.life, Life::Session) && self.scope.check().is_ok()
    }
}

impl Session {
    pub(super) async fn declare(
        &mut self,
        Declaration { cursor: name, binary, scroll, hold, query }: &Declaration,
        parameters: &[Parameter],
        context: &Context,
    ) -> Result<()> {
        if self.cursor(name).is_ok() {
            return Err(Error::new(SqlState::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists"))
                .with_hint("CLOSE it first."));
        }
        let checking = async {
            let query = context.resolve(query).await?;
            Plan::new(&query, parameters, context).await?.signature(context).await?;
            Ok(query)
        };
        let query = context.scope.run(checking).await?;
        let life = if *hold || !self.in_transaction_block() { Life::Pending } else { Life::Transaction };
        let scope = self.application.scope.owned_child();
        let entry = Entry {
            text: self.application.statement().unwrap_or_default(),
            since: jiff::Timestamp::now(),
            is_held: matches!(life, Life::Pending),
            is_binary: *binary,
            scrolls: *scroll,
            ..Entry::default()
        };
        let cursor = Cursor { query, parameters: parameters.to_vec(), life, entry, era: self.era, scope, open: None };
        self.cursors.insert(name.to_owned(), cursor)
    }

    /// Those of a statement in the simple protocol.
    pub fn formats(&self, statement: &Statement) -> &'static [Format] {
        let Statement::Fetch { cursor, .. } = statement else { return &[] };
        self.cursors.get(cursor).map_or(&[], Cursor::formats)
    }

    pub async fn cursor_columns(&mut self, name: &str, scope: &Scope) -> Result<Vec<ResultColumn>> {
        let context = self.context(scope);
        let Cursor { query, parameters, open, .. } = self.cursor(name)?;
        if let Some(open) = open {
            return Ok(open.columns.clone());
        }
        query.access.renew(&context)?;
        let describing = async { Plan::new(query, parameters, &context).await?.signature(&context).await };
        Ok(scope.run(describing).await?.columns.unwrap_or_default())
    }

    /// A FETCH that does not run to its end closes the cursor, since rows may have been lost with it. MOVE has no
    /// `formats`.
    pub(super) async fn fetch(
        &mut self,
        name: &str,
        motion: Motion,
        formats: Option<&[Format]>,
        scope: &Scope,
    ) -> Result<Outcome> {
        let position = self.cursor(name)?.open.as_ref().map(|open| open.position.clone());
        if let (None, Motion::Over(0) | Motion::Relative(0)) = (formats, motion) {
            let is_on_a_row = position.is_some_and(|own| own.try_lock().is_ok_and(|own| own.is_on_a_row()));
            return Ok(Outcome::Done(format!("MOVE {}", u8::from(is_on_a_row))));
        }
        let cursor_scope = Scope::clone(&self.cursor(name)?.scope);
        let context = self.context(&cursor_scope);
        let finished = Arc::new(AtomicBool::new(false));
        let (statement, watched) = (scope.clone(), finished.clone());
        tokio::spawn(async move {
            let reason = statement.cancelled().await;
            if !watched.load(Ordering::Acquire) {
                cursor_scope.cancel(reason);
            }
        });

        let cursor = self.cursor(name)?;
        let open = scope.run(cursor.open(formats.unwrap_or(cursor.formats()), context)).await?;
        let (columns, position) = (open.columns.clone(), open.position.clone());
        if formats.map(|own| expand_formats(own, columns.len())).transpose()?.is_some_and(|own| own != open.formats) {
            return Err(Error::unsupported("changing between text and binary results in one cursor"));
        }
        let walk = scope.run(async { position.lock().await.start(motion).await }).await?;
        finished.store(walk.left == 0, Ordering::Release);
        let chunks = stream::try_unfold((position, walk, finished), |(position, mut walk, finished)| async move {
            let chunk = position.lock().await.step(&mut walk).await?;
            finished.store(walk.left == 0, Ordering::Release);
            Ok(chunk.map(|chunk| (chunk, (position, walk, finished))))
        });
        if formats.is_some() {
            return Ok(Outcome::Rows(RowStream::counted("FETCH", columns, chunks.boxed(), scope.clone())));
        }
        let count = scope.run(chunks.try_fold(0, |count, rows| ready(Ok(count + rows.count)))).await?;
        Ok(Outcome::Done(format!("MOVE {count}")))
    }

    /// A cursor must not see what its connection writes after DECLARE. So one that has not been read yet, and has a
    /// table that the statement is about to write, is read to its end now.
    pub(super) async fn read_cursors_before(&mut self, statement: &Statement, scope: &Scope) -> Result<()> {
        let unread = self.cursors.names(|cursor| cursor.open.is_none() && cursor.scope.check().is_ok());
        if unread.is_empty() {
            return Ok(());
        }
        let context = self.context(scope);
        for target in statement.targets()? {
            let Relation::Table(target) = scope.run(context.relation(&target)).await? else { continue };
            let is_target =
                |table: &Arc<Nickname>| (table.server, &table.table.name) == (target.server, &target.table.name);
            for name in &unread {
                let cursor = self.cursor(name)?;
                if cursor.query.tables.values().any(is_target) {
                    let own = Context { scope: cursor.scope.clone(), logins: Arc::default(), ..context.clone() };
                    scope.run(cursor.open(cursor.formats(), own)).await?;
                    context.readers.park(Using::Server(target.server), &context).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn close(&mut self, name: &str) -> Result<()> {
        self.cursors.remove(name).map(drop).or_else(|| self.portals.remove(name).map(drop)).ok_or_else(|| missing(name))
    }

    /// A cursor from which no row has been taken.
    pub(super) fn unread_cursor(&mut self, name: &str) -> Result<&Cursor> {
        let cursor = self.cursor(name)?;
        if cursor.open.is_some() {
            return Err(Error::new(
                SqlState::WRONG_STATE,
                format!("cursor \"{name}\" has been fetched from, or a table of it written"),
            )
            .with_hint("A load takes all of a cursor's rows. CLOSE it and DECLARE it again."));
        }
        Ok(cursor)
    }

    fn cursor(&mut self, name: &str) -> Result<&mut Cursor> {
        let cursor = self.cursors.get_mut(name).ok_or_else(|| missing(name))?;
        let ended = |reason: Error| missing(name).with_detail(format!("It was closed: {}.", reason.message));
        cursor.scope.check().map(|()| cursor).map_err(ended)
    }
}

fn missing(name: &str) -> Error {
    Error::new(SqlState::UNDEFINED_CURSOR, format!("cursor \"{name}\" does not exist"))
        .with_hint("DECLARE it in this connection. A LOAD that succeeds closes its cursor.")
}
