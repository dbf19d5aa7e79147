//! LOAD: pairs a query with a target, and hands both to the cursor load.

use std::time::Instant;

use fedgate_api::types::{Type, Value};
use fedgate_api::{Column, Error, Lease, LoadRequest, Parameter, Result, SqlState, TableName, TableSelection};
use fedgate_catalog::{Nickname, Server};
use fedgate_replication::CursorLoad;
use futures::StreamExt;

use super::Session;
use crate::context::Context;
use crate::engine::Assignment;
use crate::plan::Plan;
use crate::sources;
use crate::sql::{Load, LoadSource};

pub(super) const COLUMNS: [(&str, Type); 4] = [
    ("rows_read", Type::Int8),
    ("rows_loaded", Type::Int8),
    ("rows_deleted", Type::Int8),
    ("seconds", Type::decimal(18, 3)),
];

impl Session {
    /// Returns the row of [`COLUMNS`]. A cursor closes if the load succeeds, and otherwise stays for another try.
    pub(super) async fn load(
        &mut self,
        load: &Load,
        parameters: &[Parameter],
        context: &Context,
    ) -> Result<Vec<Value<'static>>> {
        let started = Instant::now();
        let preparing = async {
            let plan = match &load.source {
                LoadSource::Query(query) => super::plan(query, parameters, context).await?,
                LoadSource::Cursor(name) => {
                    let (query, parameters) =
                        self.unread_cursor(name).map(|cursor| (&cursor.query, &cursor.parameters))?;
                    Plan::new(query, parameters, context).await?
                }
            };
            prepare(load, plan, context).await
        };
        let outcome = context.scope.run(preparing).await?.run(&context.scope).await?;
        if let LoadSource::Cursor(name) = &load.source {
            self.cursors.remove(name);
        }
        let counts =
            [outcome.rows_read, outcome.rows_loaded, outcome.rows_deleted].map(|count| Value::Int(count as i64));
        Ok(counts.into_iter().chain([Value::Decimal(started.elapsed().as_millis() as i128)]).collect())
    }
}

async fn prepare(load: &Load, plan: Plan, context: &Context) -> Result<CursorLoad> {
    let target = context.table(&load.target).await?;
    let columns = target_columns(&target, load.columns.as_deref())?;
    let mut servers = plan.servers();
    let reads_target_server = !servers.insert(target.server);
    let server = context.catalog.server_by_id(target.server)?;
    refuse_to_wait_for_own_cursor(server, context).await?;
    let leases = context.leases(&servers).await?;
    check_unchanged(&leases[&server.id], server, &target.table.name, &columns).await?;
    let (types, rows) = plan.batches(&leases, context).await?;
    if types.len() != columns.len() {
        let message = format!(
            "the query has {} columns, but {} of \"{}\" are to be loaded",
            types.len(),
            columns.len(),
            load.target
        );
        return Err(Error::new(SqlState::SYNTAX_ERROR, message)
            .with_hint("List the target's columns after its name, in the query's order."));
    }
    let zone = &context.settings.zone;
    let assignment = Assignment::new(&types, &columns, zone)?;
    Ok(CursorLoad {
        rows: rows.map(move |batch| assignment.apply(&batch?)).boxed(),
        target: leases[&target.server].clone(),
        request: LoadRequest {
            table: target.table.name.clone(),
            columns,
            mode: load.mode,
            time_zone: zone.name().to_owned(),
        },
        reads_target_server,
    })
}

async fn refuse_to_wait_for_own_cursor(server: &Server, context: &Context) -> Result<()> {
    let pool = context.pool(server.id)?;
    if sources::wrapper(&server.wrapper)?.readers_block_commits() && pool.is_held_by(context.handle).await {
        let message = format!("a cursor of this connection is still reading server \"{}\"", server.name);
        return Err(Error::new(SqlState::OBJECT_IN_USE, message)
            .with_hint("CLOSE it first: the load's commit would wait for it."));
    }
    Ok(())
}

/// Values are rounded to the nickname's types, which must not be narrower than the table's have become.
async fn check_unchanged(lease: &Lease, server: &Server, table: &TableName, columns: &[Column]) -> Result<()> {
    let described = lease.describe(table.schema.clone(), TableSelection::Only(vec![table.name.clone()])).await?;
    for current in described.iter().flat_map(|table| &table.columns) {
        if let Some(known) =
            columns.iter().find(|known| known.name == current.name && known.declared != current.declared)
        {
            return Err(table.changed(&server.name, &known.name, &known.declared, &current.declared));
        }
    }
    Ok(())
}

fn target_columns(target: &Nickname, names: Option<&[String]>) -> Result<Vec<Column>> {
    let Some(names) = names else { return Ok(target.table.columns.clone()) };
    let column = |(index, name): (usize, &String)| match target.table.columns.iter().find(|column| column.name == *name)
    {
        Some(_) if names[..index].contains(name) => {
            Err(Error::new(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once")))
        }
        Some(column) => Ok(column.clone()),
        None => Err(Error::new(
            SqlState::UNDEFINED_COLUMN,
            format!("column \"{name}\" of nickname \"{}\" does not exist", target.name),
        )
        .with_hint("Check the name. If the remote table has changed, run ALTER NICKNAME ... REFRESH.")),
    };
    names.iter().enumerate().map(column).collect()
}
