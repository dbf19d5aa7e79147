//! Applies a stream of rows to a table, inside the open transaction.
//!
//! Rows go straight into the table where COPY does what is asked. Otherwise they go into a temporary table, and one
//! statement applies them from there, so that constraints and triggers see one statement, as they would in PostgreSQL.

use std::collections::HashMap;

use fedgate_api::types::{BatchBuilder, Type};
use fedgate_api::{
    Action, Chunk, Column, Dialect, Error, Format, LoadMode, NewTable, Result, Spool, TableName, TruncateRequest,
    WriteCounts, WriteRequest, column_list, postgres_literal, quote_identifier,
};
use futures::stream::BoxStream;

use crate::dialect::{PostgresDialect, type_name};
use crate::error::in_statement;
use crate::transaction::OWN_PATH;
use crate::wire::{COMMAND_COMPLETE, DATA_ROW, Wire};
use crate::{copy, replace};

pub const STAGE: &str = "pg_temp.fedgate_rows";

/// A row for each column, after the facts of its table.
const TARGET: &str = "
SELECT relkind, row_security_active(c.oid), relhasrules, attname, format_type(atttypid, atttypmod),
       attidentity = 'a', coalesce(to_jsonb(a) ->> 'attgenerated', '') <> '',
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND attnum = ANY (conkey))
FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid AND (attnum > 0 OR attname = 'ctid') AND NOT attisdropped
WHERE c.oid = {table}::regclass";

/// The table as it is now.
pub struct Target {
    /// As SQL names it.
    pub name: String,
    /// Whether it is neither a view nor a foreign table.
    stored: bool,
    pub has_row_security: bool,
    has_rules: bool,
    pub columns: HashMap<String, TargetColumn>,
}

pub struct TargetColumn {
    declared: String,
    /// GENERATED ALWAYS AS IDENTITY.
    pub numbered: bool,
    pub generated: bool,
    pub in_key: bool,
}

impl Target {
    /// `settings` pin the search path, which is the user's own again afterwards. The table is locked against changes
    /// to its definition first.
    pub async fn read(wire: &mut Wire, settings: &str, table: &TableName) -> Result<Self> {
        let name = PostgresDialect.table(table);
        let (lock, facts) = (format!("SELECT FROM {name}"), TARGET.replace("{table}", &postgres_literal(&name)));
        wire.monitor.running(&lock);
        // Unlike LOCK TABLE, preparing a statement needs no rights and takes any kind of relation.
        wire.request(|request| {
            request.command(settings)?;
            request.describe(&lock, &[])?;
            [&facts, OWN_PATH].into_iter().try_for_each(|sql| request.command(sql))
        })?;
        let mut target =
            Self { name, stored: false, has_row_security: false, has_rules: false, columns: HashMap::new() };
        for row in wire.answer().await?.rows {
            let row: Vec<_> = row.into_iter().flatten().collect();
            let [kind, row_security, rules, column, declared, numbered, generated, in_key] = &row[..] else {
                return Err(wire.garbled());
            };
            target.stored = matches!(kind.as_str(), "r" | "p");
            (target.has_row_security, target.has_rules) = (row_security == "t", rules == "t");
            let (numbered, generated, in_key) = (numbered == "t", generated == "t", in_key == "t");
            let facts = TargetColumn { declared: declared.clone(), numbered, generated, in_key };
            target.columns.extend((column != "ctid").then(|| (column.clone(), facts)));
        }
        Ok(target)
    }

    pub fn require_stored(&self, table: &TableName, server: &str) -> Result<()> {
        if self.stored { Ok(()) } else { Err(table.is_a_view(server)) }
    }
}

/// A version of a row: another transaction's change, and a later row in the same place, both have another `xmin`.
pub async fn row_identity(wire: &mut Wire, opening: &str, table: &TableName) -> Result<Vec<Column>> {
    let name = postgres_literal(&PostgresDialect.table(table));
    let stored = format!("{opening}; SELECT FROM pg_class WHERE oid = {name}::regclass AND relkind IN ('r', 'p')");
    if wire.ask(&stored).await?.count == 0 {
        return Err(table.is_a_view(&wire.server));
    }
    let system = [("tableoid", 26, "oid"), ("ctid", 27, "tid"), ("xmin", 28, "xid")];
    Ok(system.map(|(name, oid, declared)| Column::new(name, Type::Opaque(oid), declared)).into())
}

pub async fn run(
    wire: &mut Wire,
    target: &Target,
    request: &WriteRequest,
    chunks: BoxStream<'static, Chunk>,
    returned: &mut Spool,
) -> Result<WriteCounts> {
    request.check_types(&wire.server, |name| Some(&target.columns.get(name)?.declared))?;
    let numbered = |column: &Column| target.columns.get(&column.name).is_some_and(|column| column.numbered);
    let copies = match &request.action {
        Action::Load(LoadMode::Replace) => return replace::run(wire, target, request, chunks).await,
        _ if !target.stored || target.has_row_security || request.columns.is_empty() => false,
        Action::Load(_) => true,
        // COPY would pass over rules, and take a value for an identity column.
        Action::Insert(None) => {
            request.returning.is_none() && !target.has_rules && !request.columns.iter().any(numbered)
        }
        _ => false,
    };
    if copies {
        let written = copy::run(wire, &target.name, &column_list(&request.columns), request, chunks).await?;
        return Ok(WriteCounts { written, replaced: 0 });
    }
    stage(wire, request, chunks).await?;
    let written = apply(wire, &statement(&target.name, request), request, returned).await?;
    if !request.identity().is_empty() {
        // A row that a trigger or a policy has skipped is still there. Any other must be gone by this statement.
        let (keys, same) = (keys(request).join(", "), same_row(request));
        let gone = format!(
            "SELECT count(*) FROM (SELECT DISTINCT {keys} FROM {STAGE}) s \
             WHERE NOT EXISTS (SELECT FROM {} t WHERE {same})",
            target.name
        );
        if wire.ask_openly(&gone).await?.numbers() != Some([written]) {
            return Err(request.outdated(&wire.server));
        }
    }
    unstage(wire).await.map(|()| WriteCounts { written, replaced: 0 })
}

/// The names in the temporary table of the columns of the rows' identity.
fn keys(request: &WriteRequest) -> Vec<String> {
    request.identity().iter().map(|column| format!("\"fedgate {}\"", column.name)).collect()
}

/// That the staged row `s` names the stored row `t`.
fn same_row(request: &WriteRequest) -> String {
    let pairs = request.identity().iter().zip(keys(request));
    pairs.map(|(column, key)| format!("t.{} = s.{key}", column.name)).collect::<Vec<_>>().join(" AND ")
}

/// Puts the rows into [`STAGE`].
pub async fn stage(wire: &mut Wire, request: &WriteRequest, chunks: BoxStream<'static, Chunk>) -> Result<()> {
    let own = request.columns.iter().map(|column| quote_identifier(&column.name));
    let names: Vec<_> = keys(request).into_iter().chain(own).collect();
    let columns: Vec<_> =
        names.iter().zip(request.fields()).map(|(name, column)| format!("{name} {}", column.declared)).collect();
    wire.ask_openly(&format!("CREATE TEMPORARY TABLE {STAGE} ({}) ON COMMIT DROP", columns.join(", "))).await?;
    let count = copy::run(wire, STAGE, &names.join(", "), request, chunks).await?;
    if count > BatchBuilder::FULL_ROWS as u64 {
        wire.ask_openly(&format!("ANALYZE {STAGE}")).await?;
    }
    Ok(())
}

pub async fn unstage(wire: &mut Wire) -> Result<()> {
    wire.ask(&format!("DROP TABLE {STAGE}")).await.map(drop)
}

/// Inserts the staged rows. A load gives identity columns its own values, as COPY does.
pub fn insert(table: &str, request: &WriteRequest) -> String {
    let list = column_list(&request.columns);
    let overriding = if matches!(request.action, Action::Load(_)) { " OVERRIDING SYSTEM VALUE" } else { "" };
    let named = if list.is_empty() { String::new() } else { format!(" ({list}){overriding}") };
    format!("INSERT INTO {table} AS t{named} SELECT {list} FROM {STAGE} s")
}

/// `column = s.column`, for SET.
pub fn from_stage(column: &Column) -> String {
    format!("{0} = s.{0}", quote_identifier(&column.name))
}

fn statement(table: &str, request: &WriteRequest) -> String {
    let same = same_row(request);
    let sql = match &request.action {
        Action::Insert(Some(conflict)) => insert(table, request) + &conflict.clause(),
        Action::Insert(None) | Action::Load(_) => insert(table, request),
        Action::Update(_) => {
            let set: Vec<_> = request.columns.iter().map(from_stage).collect();
            format!("UPDATE {table} t SET {} FROM {STAGE} s WHERE {same}", set.join(", "))
        }
        Action::Delete(_) => format!("DELETE FROM {table} t USING {STAGE} s WHERE {same}"),
    };
    let Some(columns) = &request.returning else { return sql };
    let columns: Vec<_> = columns.iter().map(|column| format!("t.{}", quote_identifier(&column.name))).collect();
    format!("{sql} RETURNING {}", columns.join(", "))
}

/// Returns how many rows the statement changed.
async fn apply(wire: &mut Wire, sql: &str, request: &WriteRequest, returned: &mut Spool) -> Result<u64> {
    let columns = request.returning.as_deref().unwrap_or_default();
    let formats: Vec<_> = columns.iter().map(|column| Format::for_batches(column.ty)).collect();
    let (mut batch, mut count) = (BatchBuilder::new(columns.iter().map(|column| (&*column.name, column.ty))), 0);
    wire.monitor.running(sql);
    wire.request(|request| request.select(sql, &[], &formats))?;
    while let Some(message) = wire.next().await.map_err(in_statement(&wire.server.clone(), sql))? {
        match message.tag {
            DATA_ROW => batch.push_tuple(&message.body)?,
            COMMAND_COMPLETE => count = message.row_count().unwrap_or(0),
            _ => {}
        }
        if batch.is_full() || (message.tag == COMMAND_COMPLETE && !batch.is_empty()) {
            returned.push(batch.finish()?).await?;
        }
    }
    Ok(count)
}

/// Runs a statement of the gateway's own making, and returns its count of rows.
pub async fn execute(wire: &mut Wire, sql: &str) -> Result<u64> {
    Ok(wire.ask_openly(sql).await.map_err(in_statement(&wire.server, sql))?.count)
}

pub fn truncate(TruncateRequest { tables, restart_identity }: &TruncateRequest) -> String {
    let name =
        |(table, only): &(_, bool)| format!("{}{}", if *only { "ONLY " } else { "" }, PostgresDialect.table(table));
    let names: Vec<_> = tables.iter().map(name).collect();
    format!("TRUNCATE {}{}", names.join(", "), if *restart_identity { " RESTART IDENTITY" } else { "" })
}

/// A type of another database's users becomes text.
pub fn declaration(name: &str, ty: Type) -> String {
    format!("{} {}", quote_identifier(name), type_name(ty).unwrap_or_else(|| "text".to_owned()))
}

pub fn create(table: &NewTable) -> Result<String> {
    if let Some((name, _)) = table.columns.iter().find(|(_, ty)| ty.internal_name().as_deref() == Some("record")) {
        return Err(Error::unsupported(format!("column \"{name}\" of type record")).with_hint("Cast it to text."));
    }
    let columns: Vec<_> = table.columns.iter().map(|(name, ty)| declaration(name, *ty)).collect();
    Ok(format!(
        "CREATE TABLE {} ({}{})",
        PostgresDialect.table(&table.name),
        columns.join(", "),
        table.key_clause(quote_identifier)
    ))
}
