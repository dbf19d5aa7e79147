//! PostgreSQL as the target of a queue.
//!
//! An edit is one statement, whose rows come as an array of text for each column, and a run of edits is one round trip.
//! Many inserts go by COPY.

use async_trait::async_trait;
use bytes::BufMut;
use fedgate_api::types::Type;
use fedgate_api::{
    Action, Apply, CLAIM_PATIENCE, Chunk, Column, CopyOptions, Dialect, Edit, EditKind, Error, Field, Format, Layout,
    LoadMode, Parameter, Reference, Result, Row, Shape, TableName, Versions, WriteRequest, column_list,
    postgres_literal, quote_identifier,
};
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::connection::PostgresConnection;
use crate::dialect::PostgresDialect;
use crate::error::in_statement;
use crate::wire::{COMMAND_COMPLETE, DATA_ROW};
use crate::{copy, write};

/// From so many rows on, COPY is worth its two round trips.
const COPIED: usize = 200;

/// A partition's key also counts as that of the table at the top.
const REFERENCES: &str = "
WITH named (oid, name) AS NOT MATERIALIZED (
    SELECT c.oid, jsonb_build_object('schema', nspname, 'name', relname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace)
SELECT coalesce(jsonb_agg(DISTINCT jsonb_build_array(child.name, parent.name,
    ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)),
    confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))), '[]')
FROM pg_constraint
JOIN named child ON child.oid = ANY (ARRAY[conrelid, pg_partition_root(conrelid)])
JOIN named parent ON parent.oid = ANY (ARRAY[confrelid, pg_partition_root(confrelid)])
WHERE contype = 'f' AND conparentid = 0";

#[async_trait]
impl Apply for PostgresConnection {
    async fn claim(&mut self, name: &str) -> Result<()> {
        self.stop_reading().await?;
        let key = format!("pg_catalog.hashtextextended({}, 0)", postgres_literal(name));
        let own = [("row_security", "off"), ("jit", "off"), ("idle_in_transaction_session_timeout", "0")];
        let settings = self.settings("UTC", &own);
        let take =
            format!("{settings}; SET CONSTRAINTS ALL DEFERRED; SELECT pg_catalog.pg_try_advisory_xact_lock({key})");
        let evict = format!(
            "SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_locks
             WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = {key}"
        );
        let deadline = Instant::now() + CLAIM_PATIENCE;
        while self.wire.ask(&take).await?.row().is_none_or(|[taken]| taken != "t") {
            if Instant::now() > deadline {
                self.wire.ask(&evict).await?;
            }
            sleep(CLAIM_PATIENCE / 200).await;
        }
        Ok(())
    }

    async fn edit(&mut self, edits: &[Edit]) -> Result<Vec<u64>> {
        self.stop_reading().await?;
        let is_copied = |edit: &Edit| edit.shape.kind == EditKind::Insert && edit.rows.len() >= COPIED;
        let mut counts = Vec::new();
        for run in edits.chunk_by(|a, b| !is_copied(a) && !is_copied(b)) {
            match run {
                [edit] if is_copied(edit) => counts.push(self.copy_in(edit).await?),
                _ => counts.extend(self.pipeline(&Vec::from_iter(run.iter().map(written)), |_, _| {}).await?),
            }
        }
        Ok(counts)
    }

    async fn fetch(&mut self, fetches: &[Edit]) -> Result<Vec<Vec<Option<Row>>>> {
        self.stop_reading().await?;
        let mut found = Vec::from_iter(fetches.iter().map(|fetch| vec![None; fetch.rows.len()]));
        let take = |fetch: usize, row: Row| {
            let place = row.fields().next().and_then(|field| Type::utf8(field.bytes()).ok()?.parse::<usize>().ok());
            if let Some(slot) = place.and_then(|place| found[fetch].get_mut(place)) {
                *slot = Some(Row::new(row.fields().skip(1)));
            }
        };
        self.pipeline(&Vec::from_iter(fetches.iter().map(written)), take).await?;
        Ok(found)
    }

    async fn add_column(&mut self, table: &TableName, name: &str, ty: Type) -> Result<()> {
        let (table, column) = (PostgresDialect.table(table), write::declaration(name, ty));
        self.execute(&format!("ALTER TABLE {table} ADD COLUMN IF NOT EXISTS {column}")).await
    }

    async fn references(&mut self) -> Result<Vec<Reference>> {
        let found: Vec<_> = self.look_at_catalog(REFERENCES).await?;
        Ok(found.into_iter().map(|(child, parent, columns, acts)| Reference { child, parent, columns, acts }).collect())
    }

    /// The most that it or one of its partitions has.
    async fn unique_keys(&mut self, table: &TableName) -> Result<u64> {
        let table = postgres_literal(&PostgresDialect.table(table));
        self.look_at_catalog(&format!(
            "SELECT coalesce(max(keys), 0) FROM (
                 SELECT count(*) FROM pg_index WHERE (indisunique OR indisexclusion)
                     AND (indrelid = {table}::regclass OR indrelid IN (SELECT relid FROM pg_partition_tree({table})))
                 GROUP BY indrelid) counts (keys)"
        ))
        .await
    }

    async fn has_procedure(&mut self, name: &TableName, arguments: usize) -> Result<bool> {
        let [schema, name] = [&name.schema, &name.name].map(|part| postgres_literal(part));
        self.look_at_catalog(&format!(
            "SELECT to_json(count(*) = 1) FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
             WHERE nspname = {schema} AND proname = {name} AND prokind = 'p' AND pronargs = {arguments}
               AND has_function_privilege(p.oid, 'EXECUTE')"
        ))
        .await
    }

    fn versions(&mut self) -> Option<&mut dyn Versions> {
        Some(self)
    }
}

impl PostgresConnection {
    /// The only value of the answer, which is JSON.
    async fn look_at_catalog<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T> {
        let opening = self.start_reading().await?.unwrap_or_default().to_owned() + &self.read_settings("UTC", &[]);
        let [found] = self.wire.ask(&format!("{opening}; {sql}")).await?.row().ok_or_else(|| self.wire.garbled())?;
        serde_json::from_str(&found).map_err(Error::internal)
    }

    async fn copy_in(&mut self, Edit { shape, rows }: &Edit) -> Result<u64> {
        let mut lines = Vec::new();
        rows.iter().for_each(|row| row.write_line(&mut lines));
        let request = WriteRequest {
            table: shape.table.clone(),
            columns: Vec::new(),
            action: Action::Load(LoadMode::Insert),
            layout: Layout::Copy(CopyOptions::text()),
            returning: None,
            time_zone: String::new(),
        };
        let (table, chunks) = (PostgresDialect.table(&shape.table), stream::iter([Chunk::Copy(lines.into())]).boxed());
        copy::run(&mut self.wire, &table, &column_list(&shape.columns), &request, chunks).await
    }

    /// Runs each statement on the rows of its edit. `take` gets the rows that they give, with their places.
    pub(crate) async fn pipeline(
        &mut self,
        statements: &[(String, &Edit)],
        mut take: impl FnMut(usize, Row),
    ) -> Result<Vec<u64>> {
        let (wire, is_call) = (&mut self.wire, |edit: &Edit| edit.shape.kind == EditKind::Call);
        wire.monitor.running(&Vec::from_iter(statements.iter().map(|(sql, _)| &**sql)).join("; "));
        wire.request(|request| {
            statements.iter().try_for_each(|(sql, edit)| match is_call(edit) {
                true => request.prepare("", sql, &[]).and_then(|()| {
                    let mut call =
                        |row| request.bind_prepared("", "", &arguments(row), &[]).and_then(|()| request.run(""));
                    edit.rows.iter().try_for_each(&mut call)
                }),
                false => request.bind("", sql, &arrays(edit), &[]).and_then(|()| request.run("")),
            })
        })?;
        let (mut counts, mut calls, server) = (Vec::new(), 0, wire.server.clone());
        loop {
            let (sql, edit) = statements.get(counts.len()).map_or(("", None), |(sql, edit)| (sql, Some(*edit)));
            let Some(message) = wire.next().await.map_err(in_statement(&server, sql))? else { return Ok(counts) };
            match (message.tag, edit.filter(|edit| is_call(edit))) {
                (COMMAND_COMPLETE, Some(edit)) => {
                    calls = (calls + 1) % edit.rows.len();
                    counts.extend((calls == 0).then_some(edit.rows.len() as u64));
                }
                (COMMAND_COMPLETE, None) => counts.push(message.row_count().unwrap_or(0)),
                (DATA_ROW, _) => take(counts.len(), Row(message.body)),
                _ => {}
            }
        }
    }
}

pub(crate) fn written(edit: &Edit) -> (String, &Edit) {
    (statement(&edit.shape), edit)
}

/// The procedure says which types they are.
fn arguments(row: &Row) -> Vec<Parameter> {
    let value = |field| if let Field::Text(text) = field { Some(row.0.slice_ref(text)) } else { None };
    row.fields().map(|field| Parameter { oid: 0, format: Format::Text, value: value(field) }).collect()
}

/// A `text[]` in binary form for each field.
fn arrays(Edit { shape, rows }: &Edit) -> Vec<Parameter> {
    let header = [1, 1, Type::Text.oid(), rows.len() as u32, 1].map(u32::to_be_bytes).concat();
    let mut arrays = vec![header; shape.fields().count()];
    for row in rows {
        for (field, array) in row.fields().zip(&mut arrays) {
            array.put_i32(if let Field::Text(text) = field { text.len() as i32 } else { -1 });
            array.put_slice(field.bytes());
        }
    }
    let oid = Type::TEXT_ARRAY.oid();
    arrays.into_iter().map(|array| Parameter { oid, format: Format::Binary, value: Some(array.into()) }).collect()
}

/// A field as the column's type. The length is left to the assignment, since a cast would cut a longer string.
fn typed(place: usize, column: &Column) -> String {
    match column.ty.internal_name() {
        Some(name) => format!("s.c{place}::pg_catalog.{}", quote_identifier(&name)),
        None => format!("s.c{place}::{}", column.declared),
    }
}

fn list(fields: &[(usize, &Column)], item: impl Fn(usize, &Column) -> String, separator: &str) -> String {
    Vec::from_iter(fields.iter().map(|(place, column)| item(*place, column))).join(separator)
}

/// The arrays are hidden from the planner, which then expects few rows and finds each by the table's index. Knowing of
/// thousands, it would read the whole table for each batch.
pub(crate) fn statement(shape: &Shape) -> String {
    let (table, fields) = (PostgresDialect.table(&shape.table), Vec::from_iter(shape.fields().enumerate()));
    let (key, values) = fields.split_at(shape.key.len());
    let rows = format!(
        "ROWS FROM ({}){} s ({})",
        list(&fields, |place, _| format!("pg_catalog.unnest((SELECT ${}))", place + 1), ", "),
        if shape.kind == EditKind::Fetch { " WITH ORDINALITY" } else { "" },
        list(&fields, |place, _| format!("c{place}"), ", ")
    );
    let equals = |place, column: &Column| format!("{} = {}", quote_identifier(&column.name), typed(place, column));
    let same = |fields: &[_]| list(fields, |place, column| format!("t.{}", equals(place, column)), " AND ");
    match shape.kind {
        EditKind::Insert => {
            let (names, values) = (column_list(&shape.columns), list(values, typed, ", "));
            format!("INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE SELECT {values} FROM {rows}")
        }
        EditKind::Update => {
            // A column that cannot be set must have the value already.
            let (kept, set): (Vec<_>, Vec<_>) =
                values.iter().partition(|(_, own)| own.numbered && !shape.key.contains(own));
            let (set, named) =
                (list(if set.is_empty() { &key[..1] } else { &set }, equals, ", "), [key, &kept].concat());
            format!("UPDATE {table} t SET {set} FROM {rows} WHERE {}", same(&named))
        }
        EditKind::Delete => format!("DELETE FROM {table} t USING {rows} WHERE {}", same(key)),
        // Text tells 1.0 from 1.00, and compares types that have no equality.
        EditKind::DeleteAlike => {
            let given = list(key, |place, column| format!("s.c{place}::{}", column.declared), ", ");
            let stored = list(key, |_, column| format!("t.{}", quote_identifier(&column.name)), ", ");
            format!(
                "DELETE FROM {table} t USING (
                     SELECT t.tableoid, t.ctid, s.wanted, row_number() OVER (PARTITION BY s.image) AS turn
                     FROM {table} t
                     JOIN (SELECT ROW({given})::text COLLATE \"C\", count(*) FROM {rows} GROUP BY 1) s (image, wanted)
                       ON ROW({stored})::text COLLATE \"C\" = s.image) s
                 WHERE t.tableoid = s.tableoid AND t.ctid = s.ctid AND s.turn <= s.wanted"
            )
        }
        EditKind::Clear => format!("DELETE FROM {table}"),
        EditKind::Call => format!("CALL {table}({})", list(values, |place, _| format!("${}", place + 1), ", ")),
        EditKind::Fetch => {
            let stored =
                String::from_iter(shape.columns.iter().map(|own| format!(", t.{}", quote_identifier(&own.name))));
            format!(
                "SELECT s.ordinality - 1{stored} FROM {rows} JOIN {table} t ON {} FOR NO KEY UPDATE OF t",
                same(key)
            )
        }
    }
}
