//! REPLACE: the new rows take the place of the old, under a lock that keeps other writers out.
//!
//! It deletes and never truncates, so readers go on seeing the old rows until the commit. How it does so depends on the
//! foreign keys that refer to the table:
//!
//! - Only NO ACTION, some from outside: delete and insert in one statement, at whose end PostgreSQL finds each key
//!   back.
//! - Any other from outside would act on the delete, or forbid it. So the rows are merged by primary key, and the load
//!   fails if a row that others refer to would have to go.
//! - Otherwise: delete, then COPY.

use fedgate_api::{
    Chunk, Column, Error, Result, SqlState, WriteCounts, WriteRequest, column_list, postgres_literal, quote_identifier,
};
use futures::stream::BoxStream;

use crate::copy;
use crate::wire::Wire;
use crate::write::{STAGE, Target, execute, from_stage, insert, stage, unstage};

/// The table, and all below it. The next two queries follow this.
const FAMILY: &str = "
WITH RECURSIVE family (oid) AS (
    SELECT {table}::pg_catalog.regclass::pg_catalog.oid
    UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = family.oid)";

/// The foreign keys to them, each with its columns as a condition. One that a partition only has a copy of is left out,
/// unless that partition is the target.
const REFERRERS: &str = "
SELECT conrelid::pg_catalog.regclass, conrelid IN (TABLE family), confdeltype, confupdtype,
    (SELECT pg_catalog.string_agg(pg_catalog.format('r.%I = t.%I', r.attname, t.attname), ' AND ')
     FROM ROWS FROM (pg_catalog.unnest(conkey), pg_catalog.unnest(confkey)) pair (own, other)
     JOIN pg_catalog.pg_attribute r ON (r.attrelid, r.attnum) = (conrelid, own)
     JOIN pg_catalog.pg_attribute t ON (t.attrelid, t.attnum) = (confrelid, other)),
    EXISTS (SELECT FROM pg_catalog.pg_constraint k
            WHERE (k.conrelid, k.contype, k.conindid) = (f.confrelid, 'p', f.conindid))
FROM pg_catalog.pg_constraint f
WHERE contype = 'f' AND confrelid IN (TABLE family)
  AND (coalesce(pg_catalog.to_jsonb(f) ->> 'conparentid', '0') = '0' OR confrelid = {table}::pg_catalog.regclass
       AND confrelid IN (SELECT inhrelid FROM pg_catalog.pg_inherits))";

/// A table that inherits from it, whether it has a rule on DELETE, and whether a trigger could keep a row.
const OBSTACLES: &str = "
SELECT coalesce((SELECT oid::pg_catalog.regclass::pg_catalog.text FROM family JOIN pg_catalog.pg_class USING (oid)
                 WHERE oid <> {table}::pg_catalog.regclass AND NOT relispartition LIMIT 1), ''),
    EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = {table}::pg_catalog.regclass AND ev_type = '4'),
    EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid IN (TABLE family) AND tgtype & 3 = 3 AND tgtype & 24 <> 0)";

struct Referrer {
    table: String,
    /// Whether it is the target itself.
    within: bool,
    /// PostgreSQL's letters for the actions.
    on_delete: String,
    on_update: String,
    /// That the row `r` refers to the row `t`.
    condition: String,
    to_primary_key: bool,
}

/// Whether the action changes the referring rows.
fn acts(action: &str) -> bool {
    !matches!(action, "a" | "r")
}

pub async fn run(
    wire: &mut Wire,
    target: &Target,
    request: &WriteRequest,
    chunks: BoxStream<'static, Chunk>,
) -> Result<WriteCounts> {
    let (table, server) = (&target.name, wire.server.clone());
    let about_table = |sql: &str| [FAMILY, sql].concat().replace("{table}", &postgres_literal(table));
    let [heir, has_rule, may_keep] = wire.ask(&about_table(OBSTACLES)).await?.row().ok_or_else(|| wire.garbled())?;
    let refusal = |obstacle: &str| {
        Error::unsupported(format!("REPLACE of {} on server \"{server}\" under {obstacle}", request.table))
            .with_detail("Old rows could stay.")
            .with_hint("Use DELETE and LOAD ... INSERT in one transaction.")
    };
    if target.has_row_security {
        return Err(refusal("row security"));
    } else if has_rule == "t" {
        return Err(refusal("a rule on DELETE"));
    } else if !heir.is_empty() {
        return Err(request
            .would_cascade(&server, &heir, "inherits from it")
            .with_hint("Use DELETE, or DELETE FROM ONLY, and LOAD ... INSERT in one transaction."));
    }
    let count = format!("SELECT count(*) FROM {table}");
    let before = if may_keep == "t" { wire.ask_openly(&count).await?.numbers() } else { None };
    let referrer = |row: Vec<Option<String>>| {
        let [table, within, on_delete, on_update, condition, to_key] =
            row.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Referrer { table, within: within == "t", on_delete, on_update, condition, to_primary_key: to_key == "t" })
    };
    let referrers = wire.ask(&about_table(REFERRERS)).await?.rows.into_iter().map(referrer);
    let referrers: Vec<_> = referrers.collect::<Option<_>>().ok_or_else(|| wire.garbled())?;
    let counts = exchange(wire, target, request, chunks, &referrers).await?;
    match before {
        Some([before]) if before != counts.replaced => Err(refusal("a trigger that skips rows")),
        _ => Ok(counts),
    }
}

async fn exchange(
    wire: &mut Wire,
    target: &Target,
    request: &WriteRequest,
    chunks: BoxStream<'static, Chunk>,
    referrers: &[Referrer],
) -> Result<WriteCounts> {
    let (table, server) = (&target.name, wire.server.clone());
    let strict = referrers.iter().find(|referrer| !referrer.within && referrer.on_delete != "a");
    // At the end of a swap, the table's own keys would act on the new rows.
    let swaps =
        referrers.iter().any(|referrer| !referrer.within) && referrers.iter().all(|referrer| referrer.on_delete == "a");
    if strict.is_none() && !swaps {
        let replaced = execute(wire, &format!("DELETE FROM {table}")).await?;
        let written = copy::run(wire, table, &column_list(&request.columns), request, chunks).await?;
        return Ok(WriteCounts { written, replaced });
    }
    let key = strict.map(|strict| merge_key(target, request, referrers, strict, &server)).transpose()?;
    stage(wire, request, chunks).await?;
    let counts = match key {
        Some(key) => merge(wire, target, request, &key, referrers).await?,
        None => swap(wire, table, request).await?,
    };
    unstage(wire).await.map(|()| counts)
}

/// The insert waits for the count, and so for the delete.
async fn swap(wire: &mut Wire, table: &str, request: &WriteRequest) -> Result<WriteCounts> {
    let sql = format!(
        "WITH gone AS (DELETE FROM {table} RETURNING 1), \
         added AS ({} WHERE (SELECT count(*) FROM gone) >= 0 RETURNING 1) \
         SELECT (SELECT count(*) FROM added), (SELECT count(*) FROM gone)",
        insert(table, request)
    );
    let [written, replaced] = wire.ask_openly(&sql).await?.numbers().ok_or_else(|| wire.garbled())?;
    Ok(WriteCounts { written, replaced })
}

/// The primary key, if a merge by it is sure to change no referring row but by a delete.
fn merge_key<'r>(
    target: &Target,
    request: &'r WriteRequest,
    referrers: &[Referrer],
    strict: &Referrer,
    server: &str,
) -> Result<Vec<&'r Column>> {
    let in_key = |column: &&Column| target.columns.get(&column.name).is_some_and(|column| column.in_key);
    let key: Vec<_> = request.columns.iter().filter(in_key).collect();
    let risky = |referrer: &&Referrer| {
        (referrer.within && acts(&referrer.on_delete)) || (!referrer.to_primary_key && acts(&referrer.on_update))
    };
    let renumbers = target.columns.values().any(|column| column.numbered && !column.in_key);
    let (other, reason) = if let Some(referrer) = referrers.iter().find(risky) {
        (referrer, "has a foreign key to it with an action that a merge could set off")
    } else if key.is_empty() || key.len() < target.columns.values().filter(|column| column.in_key).count() {
        (strict, "has a foreign key to it with an ON DELETE action, and the load has no primary key to merge by")
    } else if renumbers {
        (strict, "has a foreign key to it with an ON DELETE action, and a merge cannot set its identity column")
    } else {
        return Ok(key);
    };
    Err(request
        .would_cascade(server, &other.table, reason)
        .with_hint("Load the primary key too, or make that foreign key NO ACTION."))
}

async fn merge(
    wire: &mut Wire,
    target: &Target,
    request: &WriteRequest,
    key: &[&Column],
    referrers: &[Referrer],
) -> Result<WriteCounts> {
    let (table, server) = (&target.name, wire.server.clone());
    let same = key.iter().map(|column| format!("t.{}", from_stage(column))).collect::<Vec<_>>().join(" AND ");
    let doomed = format!("{table} t WHERE NOT EXISTS (SELECT FROM {STAGE} s WHERE {same})");
    let key_list = column_list(key.iter().copied());
    let twice = format!("SELECT ROW({key_list}) FROM {STAGE} GROUP BY {key_list} HAVING count(*) > 1 LIMIT 1");
    if let Some([value]) = wire.ask_openly(&twice).await?.row() {
        let message = format!("duplicate key value violates the primary key of {}", request.table);
        return Err(Error::new(SqlState::UNIQUE_VIOLATION, message)
            .with_detail(format!("Key ({key_list})={value} is in the load more than once.")));
    }
    let acting: Vec<_> = referrers.iter().filter(|referrer| acts(&referrer.on_delete)).collect();
    // Once they are locked, nobody can begin to refer to them. A policy that would hide a referring row is an error.
    let lock = format!("SELECT count(*) FROM (SELECT FROM {doomed} FOR UPDATE OF t) s");
    if wire.ask_openly(&lock).await?.numbers() != Some([0]) {
        for Referrer { table: other, condition, .. } in acting {
            let referred = format!(
                "SELECT ROW({key_list}) FROM {doomed} AND EXISTS (SELECT FROM {other} r WHERE {condition}) LIMIT 1"
            );
            if let Some([value]) = wire.ask_openly(&format!("SET LOCAL row_security = off; {referred}")).await?.row() {
                let reason = format!("refers to the key {value}, which is not in the load, with an ON DELETE action");
                return Err(request
                    .would_cascade(&server, other, &reason)
                    .with_hint("Load that row too, or first delete the rows that refer to it."));
            }
        }
        wire.ask("SET LOCAL row_security TO DEFAULT").await?;
    }
    let set = target.columns.iter().filter(|(_, column)| !column.in_key && !column.generated).map(|(name, _)| {
        let loaded = request.columns.iter().find(|column| column.name == *name);
        loaded.map_or_else(|| format!("{} = DEFAULT", quote_identifier(name)), from_stage)
    });
    let set = set.collect::<Vec<_>>().join(", ");
    let kept = match set.is_empty() {
        true => format!("SELECT FROM {table} t, {STAGE} s WHERE {same}"),
        false => format!(
            "UPDATE {table} t SET {set} FROM {STAGE} s WHERE {same} AND (SELECT count(*) FROM gone) >= 0 RETURNING 1"
        ),
    };
    // One statement, so that the table's own foreign keys are checked at its end. Each step waits for the last one's
    // count.
    let sql = format!(
        "WITH gone AS (DELETE FROM {doomed} RETURNING 1), kept AS ({kept}), added AS ({} \
         WHERE NOT EXISTS (SELECT FROM {table} t WHERE {same}) AND (SELECT count(*) FROM kept) >= 0 RETURNING 1) \
         SELECT (SELECT count(*) FROM gone), (SELECT count(*) FROM kept), (SELECT count(*) FROM added)",
        insert(table, request)
    );
    let [gone, kept, added] = wire.ask_openly(&sql).await?.numbers().ok_or_else(|| wire.garbled())?;
    Ok(WriteCounts { written: kept + added, replaced: kept + gone })
}
