//! Replication as a client of the gateway. Each of its transactions has a context of its own, with no session.

pub mod formula;

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use async_trait::async_trait;
use fedgate_api::{
    Column, Error, Isolation, Lease, Pool, Result, RowsStream, Scope, ScopeGuard, SqlState, TableName,
    TransactionRequest, Wrapper, quote_identifier,
};
use fedgate_catalog::{Computation, Id, Snapshot};
use fedgate_replication::{Client, Formula, Host, Link};

use crate::branches::Branches;
use crate::context::{Context, Reads};
use crate::gateway::Gateway;
use crate::plan::Plan;
use crate::session::{Settings, Shared};
use crate::sql::ast::{BinaryOperator, Expr, SetExpr, Value};
use crate::sql::{Query, Script, fold};
use crate::write::ChangePlan;
use crate::{sources, waits};

pub struct GatewayHost(pub Arc<Gateway>);

struct OwnClient {
    context: Context,
    _scope: ScopeGuard,
}

impl GatewayHost {
    fn context(&self, catalog: &Snapshot, user: Id, scope: &Scope) -> Result<Context> {
        /// They are negative, so that none is a connection's.
        static HANDLES: AtomicI32 = AtomicI32::new(0);
        let user = catalog.user_by_id(user)?.clone();
        let settings = Arc::new(Settings::new(user.clone()));
        Ok(Context {
            gateway: self.0.clone(),
            catalog: catalog.clone(),
            is_draft: true,
            shared: Shared::new(settings.clone()),
            settings,
            user,
            logins: Arc::default(),
            handle: !(HANDLES.fetch_add(1, Ordering::Relaxed) & i32::MAX),
            now: jiff::Timestamp::now().as_microsecond(),
            isolation: Isolation::ReadCommitted,
            branches: Branches::new(scope),
            readers: Default::default(),
            notices: Default::default(),
            scope: scope.clone(),
        })
    }

    /// It has no settings of any user's, so that a formula means the same for all.
    pub fn context_of(&self, link: &Link) -> Result<Context> {
        self.context(&link.catalog, link.owner()?, &link.scope)
    }
}

impl Host for GatewayHost {
    fn client(&self, catalog: &Snapshot, user: Id, scope: &Scope) -> Result<Box<dyn Client>> {
        let scope = scope.owned_child();
        Ok(Box::new(OwnClient { context: self.context(catalog, user, &scope)?, _scope: scope }))
    }

    fn computation(&self, link: &Link, computation: &Computation) -> Result<Formula> {
        let query = Query::parse(&computation.sql, 0)?;
        formula::computation(&query, &computation.table, &self.context_of(link)?).map_err(Error::without_place)
    }

    fn judgement(&self, link: &Link, condition: &str, columns: &[Column]) -> Result<Formula> {
        formula::judgement(&*only_query(&format!("SELECT FROM t WHERE {condition}"))?, columns, &self.context_of(link)?)
    }

    fn equalities(&self, condition: &str) -> Result<Vec<(String, String)>> {
        // It is parsed by itself, so its parentheses match before it is put in others.
        let query = only_query(&format!("SELECT 1 WHERE {condition}")).map_err(|error| error.about("option OWNS"))?;
        let SetExpr::Select(select) = &*query.tree.body else { return Ok(Vec::new()) };
        let (mut pending, mut found) = (Vec::from_iter(&select.selection), Vec::new());
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::Nested(inner) => pending.push(inner),
                Expr::BinaryOp { left, op: BinaryOperator::And, right } => pending.extend([&**left, right]),
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                    found.extend(equality(left, right).or(equality(right, left)))
                }
                _ => {}
            }
        }
        Ok(found)
    }

    fn wrapper(&self, catalog: &Snapshot, server: Id) -> Result<&'static dyn Wrapper> {
        sources::wrapper(&catalog.server_by_id(server)?.wrapper)
    }
}

impl OwnClient {
    /// With this CONCURRENT_ACCESS_RESOLUTION, whatever the server's own is.
    fn context_with(&self, server: Id, access: &str) -> Result<Context> {
        let mut context = self.context.clone();
        Arc::make_mut(&mut context.settings).set_server_option(
            server,
            sources::CONCURRENT_ACCESS.name,
            Some(access),
        )?;
        Ok(context)
    }

    fn statement(&self, verb: &str, server: Id, table: &TableName, condition: &str) -> Result<Arc<Query>> {
        let name = [&self.context.catalog.server_by_id(server)?.name, &table.schema, &table.name]
            .map(|own| quote_identifier(own));
        only_query(&format!("{verb} FROM {} WHERE {condition}", name.join(".")))
    }
}

fn equality(column: &Expr, constant: &Expr) -> Option<(String, String)> {
    let (Expr::Identifier(name), Expr::Value(constant)) = (column, constant) else { return None };
    let value = match &constant.value {
        value @ (Value::Number(..) | Value::Boolean(_)) => value.to_string(),
        other => other.clone().into_string()?,
    };
    Some((fold(name), value))
}

/// An error has no position, since the text is not the client's.
fn only_query(sql: &str) -> Result<Arc<Query>> {
    let script = Script::parse(sql, false).map_err(|error| Error::new(error.state, &error.message))?;
    let query = script.statements.first().filter(|_| script.statements.len() == 1).and_then(|only| only.query());
    query.cloned().ok_or_else(|| Error::new(SqlState::SYNTAX_ERROR, "syntax error at \";\""))
}

#[async_trait]
impl Client for OwnClient {
    fn pool(&self, server: Id) -> Result<Arc<Pool>> {
        self.context.pool(server)
    }

    async fn lease(&self, server: Id) -> Result<Lease> {
        self.context.lease(server).await
    }

    async fn await_writers(&self, server: Id, tables: Vec<TableName>) -> Result<()> {
        waits::for_outcome(&Reads::from([(server, tables)]), &self.context_with(server, "W")?).await
    }

    async fn begin(&self, server: Id, TransactionRequest { isolation, writes }: TransactionRequest) -> Result<Lease> {
        let context = Context { isolation, ..self.context.clone() };
        context.branches.join(context.catalog.server_by_id(server)?, writes, None, &context).await
    }

    async fn delete(&self, server: Id, table: &TableName, condition: &str) -> Result<()> {
        let (query, context) = (self.statement("DELETE", server, table, condition)?, self.context_with(server, "C")?);
        ChangePlan::new(&query, &[], &[], &context).await?.run(&[], &context).await.map(drop)
    }

    async fn select(&self, server: Id, table: &TableName, columns: &[&str], condition: &str) -> Result<RowsStream> {
        let list = Vec::from_iter(columns.iter().map(|name| quote_identifier(name))).join(", ");
        let (query, context) =
            (self.statement(&format!("SELECT {list}"), server, table, condition)?, self.context_with(server, "C")?);
        Ok(Plan::new(&context.resolve(&query).await?, &[], &context).await?.rows(&[], &context).await?.1)
    }
}
