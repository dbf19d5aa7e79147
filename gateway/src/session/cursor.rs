//! Cursors. DECLARE resolves the query's names; the first FETCH or a LOAD runs it, and takes the snapshot.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fedgate_api::{Error, Format, Parameter, Result, ResultColumn, Scope, ScopeGuard, SqlState};
use fedgate_catalog::Nickname;
use futures::{StreamExt, stream};
use tokio::sync::Mutex;

use super::named::{Kept, parameter_bytes};
use super::{RowStream, Session};
use crate::context::{Context, Resolved};
use crate::plan::{Plan, expand_formats};
use crate::readers::Using;
use crate::sql::{Query, Statement};

pub(super) struct Cursor {
    pub query: Resolved,
    pub parameters: Vec<Parameter>,
    life: Life,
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
    rows: Arc<Mutex<RowStream>>,
}

impl Kept for Cursor {
    const PLURAL: &str = "cursors";
    const MOST: usize = 1000;

    fn bytes(&self) -> usize {
        self.query.query.bytes + parameter_bytes(&self.parameters)
    }
}

impl Cursor {
    /// Starts its query, unless that has been done. `context` has the cursor's scope.
    async fn open(&mut self, formats: &[Format], context: Context) -> Result<&Open> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let plan = Plan::new(&self.query, &self.parameters, &context).await?;
                let (columns, chunks) = plan.rows(formats, &context).await?;
                let rows = Arc::new(Mutex::new(RowStream::counted("FETCH", columns.clone(), chunks, context.scope)));
                Open { formats: expand_formats(formats, columns.len())?, columns, rows }
            }
        };
        Ok(self.open.insert(open))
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
        name: &str,
        hold: bool,
        query: &Arc<Query>,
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
        let life = if hold || !self.in_transaction_block() { Life::Pending } else { Life::Transaction };
        let scope = self.application.scope.owned_child();
        self.cursors.insert(
            name.to_owned(),
            Cursor { query, parameters: parameters.to_vec(), life, era: self.era, scope, open: None },
        )
    }

    pub async fn cursor_columns(&mut self, name: &str, scope: &Scope) -> Result<Vec<ResultColumn>> {
        let context = self.context(scope);
        let Cursor { query, parameters, open, .. } = self.cursor(name)?;
        if let Some(open) = open {
            return Ok(open.columns.clone());
        }
        let describing = async { Plan::new(query, parameters, &context).await?.signature(&context).await };
        Ok(scope.run(describing).await?.columns.unwrap_or_default())
    }

    /// A FETCH that does not run to its end closes the cursor, since rows may have been lost with it.
    pub(super) async fn fetch(
        &mut self,
        name: &str,
        count: Option<u64>,
        formats: &[Format],
        scope: &Scope,
    ) -> Result<RowStream> {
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

        let open = scope.run(self.cursor(name)?.open(formats, context)).await?;
        if expand_formats(formats, open.columns.len())? != open.formats {
            return Err(Error::unsupported("changing between text and binary results in one cursor"));
        }
        let chunks = stream::try_unfold((open.rows.clone(), count.unwrap_or(u64::MAX)), move |(rows, wanted)| {
            let finished = finished.clone();
            async move {
                let chunk = if wanted == 0 { None } else { rows.lock().await.next(wanted).await? };
                finished.store(chunk.as_ref().is_none_or(|chunk| chunk.count == wanted), Ordering::Release);
                Ok(chunk.map(|chunk| {
                    let left = wanted - chunk.count;
                    (chunk, (rows, left))
                }))
            }
        });
        Ok(RowStream::counted("FETCH", open.columns.clone(), chunks.boxed(), scope.clone()))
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
            let target = scope.run(context.table(&target)).await?;
            let is_target =
                |table: &Arc<Nickname>| (table.server, &table.table.name) == (target.server, &target.table.name);
            for name in &unread {
                let cursor = self.cursor(name)?;
                if cursor.query.tables.values().any(is_target) {
                    let own = Context { scope: cursor.scope.clone(), ..context.clone() };
                    scope.run(cursor.open(&[], own)).await?;
                    context.readers.park(Using::Server(target.server), &context).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn close(&mut self, name: Option<&str>) -> Result<()> {
        match name {
            Some(name) => drop(self.cursors.remove(name).ok_or_else(|| missing(name))?),
            None => self.cursors.clear(),
        }
        Ok(())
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
