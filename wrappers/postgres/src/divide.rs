//! Divides the scan of a table into ranges of pages, which several sessions read under one exported snapshot.
//!
//! PostgreSQL's own parallel plans pass every row through their leader, so it uses none where most rows are wanted.

use std::sync::Arc;

use fedgate_api::types::Type;
use fedgate_api::{
    Column, Comparison, Dialect, Division, Form, ReadRequest, RemoteQuery, Result, Source, Term, postgres_literal,
};

use crate::connection::PostgresConnection;
use crate::dialect::PostgresDialect;

/// More parts than readers even out a late start and an uneven filter.
const PARTS_PER_READER: u64 = 8;
/// Each part is a statement, whose planning must not count.
const FEWEST_PAGES: u64 = 512;

impl PostgresConnection {
    pub(crate) async fn divide_by_pages(&mut self, query: &RemoteQuery, readers: usize) -> Result<Option<Division>> {
        let (Some(Source::Table(alias, table)), Some(snapshot)) = (&query.select.from, self.exported.clone()) else {
            return Ok(None);
        };
        self.resume_scans().await?;
        // Before version 14, each part would read the whole table.
        let sql = format!(
            "SELECT pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class
             WHERE oid = {}::regclass AND relkind = 'r' AND NOT relhassubclass AND has_table_privilege(oid, 'SELECT')
               AND current_setting('server_version_num')::int >= 140000 AND current_setting('enable_tidscan')::bool",
            postgres_literal(&PostgresDialect.table(table))
        );
        let [pages] = self.wire.ask(&sql).await?.numbers().unwrap_or_default();
        let count = (pages / FEWEST_PAGES).min(readers as u64 * PARTS_PER_READER);
        let place = Form::Stored(*alias, Arc::new(Column::new("ctid", Type::Text, "tid")));
        let bound = |comparison: Comparison, part: u64| {
            let start = Form::Literal(Some(format!("({},0)", pages * part / count)));
            let operands = [place.clone(), start].map(|form| Term { form, ty: Type::Text });
            Term { form: Form::Operation(comparison.into(), operands.into()), ty: Type::Bool }
        };
        // Rows that the snapshot sees were written before the size was read.
        let part = |part| {
            let mut query = query.clone();
            query.select.filters.extend([bound(Comparison::GreaterOrEqual, part), bound(Comparison::Less, part + 1)]);
            query
        };
        Ok((count > 1).then(|| Division { snapshot, parts: (0..count).map(part).collect() }))
    }

    /// It takes the locks of its scans now or not at all. A session that waits for the exporter's locks would make it
    /// wait too, and the source could not see that the exporter waits for it in turn.
    pub(crate) async fn import_snapshot(&mut self, request: &ReadRequest, snapshot: &str) -> Result<()> {
        let first = self.start_reading().await?.unwrap_or_default();
        self.scan_settings = self.read_settings(&request.time_zone, &[]);
        let tables: Vec<_> = request.tables.iter().map(|table| PostgresDialect.table(table)).collect();
        let sql = format!(
            "{first} BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT {}; {};
             SET LOCAL lock_timeout = 10; SELECT FROM {} LIMIT 0; SET LOCAL lock_timeout TO DEFAULT; SAVEPOINT scan",
            postgres_literal(snapshot),
            self.scan_settings,
            tables.join(", ")
        );
        self.wire.ask(&sql).await.map(drop)
    }
}
