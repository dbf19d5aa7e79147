//! CREATE TABLE AS. MySQL commits at every CREATE TABLE, so the table is made and filled under a working name, and the
//! commit renames it.

use fedgate_api::types::Type;
use fedgate_api::{Caller, Error, Isolation, NewTable, Result, SqlState, Table, TableName, TableSelection};

use crate::session::Session;
use crate::types::{declaration, key_declaration};
use crate::wire::Wire;
use crate::{describe, text};

const UNFINISHED: &str = "fedgate_new_";

pub fn working_name(caller: &Caller, own: &str) -> String {
    format!("{UNFINISHED}{}_{own}", caller.instance)
}

pub fn is_unfinished(table: &TableName) -> bool {
    table.name.starts_with(UNFINISHED)
}

/// Those of this gateway's earlier runs.
pub async fn drop_leftovers(wire: &mut Wire, caller: &Caller) -> Result<()> {
    let [any_run, this_run] = ["", &caller.run].map(|run| working_name(caller, run).replace('_', "\\_"));
    let sql = format!(
        "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES \
         WHERE TABLE_NAME LIKE '{any_run}%' AND TABLE_NAME NOT LIKE '{this_run}%'"
    );
    for [schema, name] in wire.rows(&sql).await? {
        // Another user mapping may be the one that has the right to.
        wire.attempt(&format!("DROP TABLE IF EXISTS {}", text::table(&TableName::new(schema, name)))).await?;
    }
    Ok(())
}

impl Session {
    pub async fn create_table(&mut self, table: &NewTable) -> Result<()> {
        let NewTable { name, columns, key } = table;
        self.require_transaction().await?;
        if self.transaction.has_changes || self.transaction.isolation != Some(Isolation::ReadCommitted) {
            return Err(self.not_alone());
        } else if describe::standing(&mut self.wire, name).await?.is_some() {
            let message = format!("table {name} already exists on server \"{}\"", self.wire.server);
            return Err(Error::new(SqlState::DUPLICATE_TABLE, message));
        }
        self.transaction.types = columns.iter().map(|(_, ty)| *ty).collect();
        let column = |(name, ty): &(String, Type)| {
            let ty = if key.contains(name) { key_declaration(*ty, key.len()) } else { declaration(*ty) };
            format!("{} {ty}", text::name(name))
        };
        let (columns, now) =
            (Vec::from_iter(columns.iter().map(column)), TableName::new(&name.schema, &self.working_name));
        let sql = format!(
            "CREATE TABLE {} ({}{}) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_bin",
            text::table(&now),
            columns.join(", "),
            table.key_clause(text::name)
        );
        self.transaction.created = Some([name.clone(), now]);
        self.transaction.has_changes = true;
        self.wire.watched(&sql).await?;
        self.start(Isolation::ReadCommitted).await
    }

    /// The table that the transaction has created, if it is among the selected.
    pub async fn created_table(&mut self, schema: &str, selection: &TableSelection) -> Result<Option<Table>> {
        let created = self.transaction.created.clone();
        let Some([name, now]) = created.filter(|[own, _]| own.schema == schema && selection.includes(&own.name)) else {
            return Ok(None);
        };
        let mut table = Table { name, ..describe::table(&mut self.wire, &now, None).await? };
        for (column, ty) in table.columns.iter_mut().zip(&self.transaction.types) {
            // So that its rows are neither rounded nor moved to the client's time zone on their way.
            if matches!(ty, Type::Numeric(_) | Type::TimestampTz) {
                column.ty = *ty;
            }
        }
        Ok(Some(table))
    }

    pub fn not_alone(&self) -> Error {
        let what = format!(
            "CREATE TABLE on server \"{}\" beside other writes, savepoints or REPEATABLE READ",
            self.wire.server
        );
        Error::unsupported(what)
            .with_detail("MySQL could not commit it together with the rest of the transaction.")
            .with_hint("Give it a transaction of its own.")
    }
}
