//! The versions of a table's rows, for CONFLICT_ACTION 'LATEST': a table beside it, which two triggers fill through one
//! function of the same name.
//!
//! The triggers run after the row has been written, since an earlier one could not know whether it will be. They fire
//! in any `session_replication_role`, and with the rights of their owner, so that writers need no new ones.

use std::sync::Arc;

use async_trait::async_trait;
use fedgate_api::types::Type;
use fedgate_api::{
    Column, Dialect, Edit, EditKind, Error, Field, RelaySink, Result, Row, Shape, SqlState, Versioned, Versions,
    postgres_literal, quote_identifier,
};

use crate::apply::{statement, written};
use crate::connection::PostgresConnection;
use crate::dialect::PostgresDialect;
use crate::error::in_statement;
use crate::relay::{Seen, forward};
use crate::writers::text_array;

const TIME: &str = Versioned::TIME;
const NODE: &str = Versioned::NODE;
const BARE: &str = Versioned::BARE;
const PRIOR: &str = Versioned::PRIOR;
/// With a table's OID, the setting that is on while the gateway writes that table.
const APPLYING: &str = "'fedgate.applying_'";
/// Well below the usual `deadlock_timeout`, so that it is the gateway which gives way, and not a user.
const GIVE_WAY: &str = "SET LOCAL lock_timeout = 200";
/// All writers of the table wait while this does.
const HOLD_UP: &str = "SET LOCAL lock_timeout = 1000";

/// The table's name and that of its versions, as SQL.
fn names(Versioned { table, versions, .. }: &Versioned) -> [String; 2] {
    [table, versions].map(|name| PostgresDialect.table(name))
}

/// The key's columns, each as `item` writes it.
fn key(table: &Versioned, item: impl Fn(&str) -> String) -> String {
    Vec::from_iter(table.key.iter().map(|name| item(&quote_identifier(name)))).join(", ")
}

fn function_body(own: &Versioned) -> String {
    let ([table, versions], columns) = (names(own), key(own, str::to_owned));
    let [old, new] = ["OLD", "NEW"].map(|row| key(own, |name| format!("{row}.{name}")));
    // The key is set too, since equal ones may be spelled differently.
    let stamp = |rows: String| {
        format!(
            "INSERT INTO {versions} AS v ({columns}, {BARE}) {rows} ON CONFLICT ({columns}) DO UPDATE
            SET {}, {TIME} = greatest(excluded.{TIME}, v.{TIME} + 1), {NODE} = excluded.{NODE},
                {BARE} = excluded.{BARE}, {PRIOR} = v.{TIME};",
            key(own, |name| format!("{name} = excluded.{name}"))
        )
    };
    format!(
        "#variable_conflict use_column
BEGIN
    IF current_setting({APPLYING} || TG_RELID, true) = 'on' THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' AND current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE feature_not_supported USING MESSAGE = 'a table that has peers is truncated only under READ COMMITTED';
    ELSIF TG_OP = 'TRUNCATE' THEN
        {}
    ELSIF TG_OP = 'DELETE' OR (TG_OP = 'UPDATE' AND ROW({old})::text <> ROW({new})::text) THEN
        {}
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        {}
    END IF;
    RETURN NULL;
END",
        stamp(format!("SELECT {columns}, true FROM ONLY {table}")),
        stamp(format!("VALUES ({old}, false)")),
        stamp(format!("VALUES ({new}, false)")),
    )
}

/// The node; whether both triggers fire; whether the table of versions or the function is a stranger's, whose code
/// would then run with our rights; and whether the former has another key.
const STANDING: &str = "
SELECT coalesce((SELECT split_part(pg_get_expr(adbin, adrelid), chr(39), 2)
                 FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                 WHERE adrelid = v.oid AND attname = node), ''),
    (SELECT count(*) = 2 FROM pg_trigger WHERE tgrelid = t.oid AND tgfoid = f.oid AND tgenabled = 'A'),
    EXISTS (SELECT FROM pg_roles r WHERE r.oid IN (v.relowner, f.proowner) AND r.oid <> t.relowner
                                     AND rolname <> current_user AND NOT rolsuper),
    v.oid IS NOT NULL AND EXISTS (
        SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = t.oid AND attname = ANY (key)
        EXCEPT SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = v.oid)
FROM asked JOIN pg_class t ON t.oid = own::regclass LEFT JOIN pg_class v ON v.oid = to_regclass(versions)
LEFT JOIN pg_proc f ON f.oid = to_regprocedure(versions || '()')";

impl PostgresConnection {
    /// The table's node, or else nothing, and whether both triggers are in force.
    async fn versioning(&mut self, own: &Versioned) -> Result<(String, bool)> {
        let ([table, versions], key) =
            (names(own).map(|name| postgres_literal(&name)), text_array(own.key.iter().cloned()));
        let asked = format!("WITH asked (own, versions, key, node) AS (VALUES ({table}, {versions}, {key}, '{NODE}'))");
        let answer = self.wire.ask(&format!("SET LOCAL search_path = pg_catalog, pg_temp; {asked} {STANDING}")).await?;
        let [node, fires, is_foreign, is_rekeyed] = answer.row().ok_or_else(|| self.wire.garbled())?;
        let (state, cause, mend) = match (&*is_foreign, &*is_rekeyed) {
            ("t", _) => (
                SqlState::DUPLICATE_OBJECT,
                "belongs to another user",
                "Drop that table, and the function of its name.",
            ),
            (_, "t") => (
                SqlState::DATATYPE_MISMATCH,
                "has another key than its table",
                "Drop the table's subscriptions that have CONFLICT_ACTION 'LATEST', and create them anew.",
            ),
            _ => return Ok((node, fires == "t")),
        };
        Err(Error::new(state, format!("{} on server \"{}\" {cause}", own.versions, self.wire.server)).with_hint(mend))
    }
}

#[async_trait]
impl Versions for PostgresConnection {
    async fn keep(&mut self, own: &Versioned, node: &str) -> Result<String> {
        self.stop_reading().await?;
        let ([table, versions], columns) = (names(own), key(own, str::to_owned));
        if let (known, true) = self.versioning(own).await?
            && !known.is_empty()
        {
            return Ok(known);
        }
        self.execute(&format!("{HOLD_UP}; LOCK TABLE ONLY {table} IN SHARE ROW EXCLUSIVE MODE")).await?;
        if self.versioning(own).await?.0.is_empty() {
            self.execute(&format!(
                "CREATE TABLE {versions} AS SELECT {columns} FROM {table} WITH NO DATA;
                 ALTER TABLE {versions} ADD PRIMARY KEY ({columns}),
                     ADD {TIME} int8 DEFAULT extract(epoch FROM pg_catalog.clock_timestamp()) * 1000000,
                     ADD {NODE} text NOT NULL DEFAULT {}, ADD {BARE} bool NOT NULL DEFAULT false, ADD {PRIOR} int8",
                postgres_literal(node)
            ))
            .await?;
        }
        self.execute(&format!(
            "CREATE OR REPLACE FUNCTION {versions}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
                 SET search_path = pg_catalog, pg_temp AS {};
             REVOKE ALL ON FUNCTION {versions}() FROM PUBLIC;
             CREATE OR REPLACE TRIGGER fedgate_version AFTER INSERT OR UPDATE OR DELETE ON {table}
                 FOR EACH ROW EXECUTE FUNCTION {versions}();
             CREATE OR REPLACE TRIGGER fedgate_version_truncate BEFORE TRUNCATE ON {table}
                 EXECUTE FUNCTION {versions}();
             ALTER TABLE {table} ENABLE ALWAYS TRIGGER fedgate_version, ENABLE ALWAYS TRIGGER fedgate_version_truncate",
            postgres_literal(&function_body(own))
        ))
        .await?;
        Ok(self.versioning(own).await?.0)
    }

    async fn discard(&mut self, own: &Versioned) -> Result<()> {
        let [_, versions] = names(own);
        self.execute(&format!(
            "{HOLD_UP}; DROP FUNCTION IF EXISTS {versions}() CASCADE; DROP TABLE IF EXISTS {versions}"
        ))
        .await
    }

    /// The rows are locked before their versions, as a user's write does it.
    async fn reserve(&mut self, own: &Versioned, Edit { shape, rows }: &Edit) -> Result<()> {
        let table = postgres_literal(&names(own)[0]);
        let sql = format!("{GIVE_WAY}; SELECT pg_catalog.set_config({APPLYING} || {table}::regclass::oid, 'on', true)");
        self.execute(&sql).await?;
        let edit =
            |table, kind, key, columns, rows| Edit { shape: Arc::new(Shape { table, kind, key, columns }), rows };
        let locking = edit(own.table.clone(), EditKind::Fetch, shape.key.clone(), Vec::new(), rows.clone());
        let columns = shape.key.iter().cloned().chain([Column::new(TIME, Type::Int8, "bigint")]).collect();
        let timeless = rows.iter().map(|key| Row::new(key.fields().chain([Field::Null]))).collect();
        let adding = edit(own.versions.clone(), EditKind::Insert, Vec::new(), columns, timeless);
        let statements = [written(&locking), (statement(&adding.shape) + " ON CONFLICT DO NOTHING", &adding)];
        self.pipeline(&statements, |_, _| {}).await.map(drop)
    }

    async fn read(&mut self, own: &Versioned, columns: &[String], sink: &RelaySink) -> Result<()> {
        let ([table, versions], wire) = (names(own), &mut self.wire);
        let column = |name: &String| match quote_identifier(name) {
            quoted if own.key.contains(name) => format!(", coalesce(t.{quoted}, v.{quoted})"),
            quoted => format!(", t.{quoted}"),
        };
        let sql = format!(
            "SELECT v.{TIME}, v.{NODE}, t.ctid IS NOT NULL{} FROM ONLY {table} t FULL JOIN {versions} v ON ({}) = ({})
             WHERE t.ctid IS NOT NULL OR v.{TIME} IS NOT NULL",
            String::from_iter(columns.iter().map(column)),
            key(own, |name| format!("t.{name}")),
            key(own, |name| format!("v.{name}")),
        );
        wire.monitor.running(&sql);
        wire.query(&sql)?;
        forward(wire, sink, false, &mut Seen::default()).await.map_err(in_statement(&wire.server, &sql))
    }
}
