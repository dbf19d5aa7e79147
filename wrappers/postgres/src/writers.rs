//! Finds the open writers of tables by their locks, which anybody may see and which takes none that they could want.
//!
//! `FOR SHARE` would miss inserts. `LOCK TABLE` would block writers, and needs the right to write.

use fedgate_api::{Backend, Dialect, Error, Result, TableName, Watch, Writer, postgres_literal};

use crate::dialect::PostgresDialect;
use crate::transaction::INSTANCE;
use crate::wire::Wire;

/// What a read of some relations reads: the tables of views and of row security policies, and child tables. Then the
/// partitioned tables above those, through which a statement may be about to reach them. With each, whether it is a
/// foreign table, and whether it calls a function that could read any table.
const RELATIONS: &str = "
WITH RECURSIVE rules (relation, class, object) AS (
    SELECT ev_class, w.tableoid, w.oid FROM pg_rewrite w JOIN pg_class c ON c.oid = ev_class AND relkind = 'v'
    WHERE ev_type = '1'
    UNION ALL SELECT polrelid, tableoid, oid FROM pg_policy),
read (oid) AS (
    SELECT to_regclass(name)::oid FROM unnest({tables}) name
    UNION
    SELECT next FROM read, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = read.oid
        UNION ALL
        SELECT refobjid FROM rules JOIN pg_depend ON (classid, objid) = (class, object)
        WHERE relation = read.oid AND refclassid = 'pg_class'::regclass) step (next)),
above (oid) AS (
    TABLE read
    UNION
    SELECT inhparent FROM above JOIN pg_class USING (oid) JOIN pg_inherits ON inhrelid = above.oid WHERE relispartition)
SELECT c.oid, c.oid::regclass, relkind = 'f', EXISTS (
    SELECT FROM rules JOIN pg_depend ON (classid, objid) = (class, object)
    LEFT JOIN pg_operator o ON (o.tableoid, o.oid) = (refclassid, refobjid)
    JOIN pg_proc p ON p.oid = CASE WHEN refclassid = 'pg_proc'::regclass THEN refobjid ELSE o.oprcode::oid END
    WHERE relation = c.oid AND (provolatile <> 'i' OR prokind = 'a')
    UNION ALL
    SELECT FROM pg_rewrite, regexp_matches(ev_action::text, ':funcid ([0-9]+)', 'g') id JOIN pg_proc p ON p.oid = id[1]::oid
    WHERE ev_class = c.oid AND relkind = 'v' AND proname ~ '_to_xml|^ts_(stat|rewrite)$'), pg_is_in_recovery()
FROM above JOIN pg_class c USING (oid) WHERE relkind <> 'S'";

const ALL_TABLES: &str = "SELECT oid FROM pg_class WHERE relkind IN ('r', 'p', 'm', 'v') AND relpersistence <> 't'";

/// The transactions whose locks meet a condition: the virtual id, the real ids, a name, the pid, and those it waits
/// for. A prepared transaction has no pid. The locks of a serializable one outlast it.
const HOLDERS: &str = "
SELECT virtual, ids, coalesce(pid::text, (SELECT 'prepared ' || min(quote_literal(gid)) FROM pg_prepared_xacts
                                          WHERE transaction::text = ANY (string_to_array(ids, ' '))), virtual),
    pid, (WITH RECURSIVE behind (pid) AS (
        SELECT unnest(pg_blocking_pids(holders.pid)) UNION SELECT unnest(pg_blocking_pids(pid)) FROM behind)
     SELECT string_agg(pid::text, ' ') FROM behind), {instance}
FROM (SELECT virtualtransaction AS virtual, min(pid) AS pid, string_agg(id, ' ') AS ids
      FROM (SELECT *, CASE WHEN mode = 'ExclusiveLock' THEN transactionid::text END AS id FROM pg_locks) locks
      WHERE granted AND mode <> 'SIReadLock' AND pid IS DISTINCT FROM pg_backend_pid()
      GROUP BY 1 HAVING {condition}) holders
ORDER BY pid";

/// `opening` pins the search path for one request.
pub async fn list(wire: &mut Wire, opening: &str, watch: &Watch) -> Result<Vec<Writer>> {
    let condition = match watch {
        Watch::Among(writers) => {
            let keys = text_array(writers.iter().flat_map(|writer| writer.keys.iter().cloned()));
            format!("virtualtransaction = ANY ({keys}) OR bool_or(id = ANY ({keys}))")
        }
        Watch::Tables { tables, whole_database } => {
            let relations = relations(wire, opening, tables).await?.filter(|_| !whole_database);
            let here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())";
            let on_them = format!("{here} AND relation IN ({})", relations.as_deref().unwrap_or(ALL_TABLES));
            // ATTACH PARTITION takes only VACUUM's lock on the parent, but has a transaction id, which VACUUM has not.
            format!(
                "bool_or({on_them} AND (mode ~ 'ExclusiveLock$' AND mode <> 'ShareUpdateExclusiveLock'))
                 OR bool_or({on_them} AND mode = 'ShareUpdateExclusiveLock') AND count(id) > 0"
            )
        }
    };
    let sql = HOLDERS.replace("{instance}", INSTANCE).replace("{condition}", &condition);
    let writer = |row: Vec<Option<String>>| {
        let [virtual_id, ids, name, pid, behind, instance] =
            row.try_into().ok().map(|row: [_; 6]| row.map(Option::unwrap_or_default))?;
        let backend = |pid: &str| Some(Backend { instance: instance.clone(), pid: pid.parse().ok()? });
        let (backend, behind) = (backend(&pid), behind.split_whitespace().map(backend).collect::<Option<_>>()?);
        Some(Writer {
            keys: ids.split_whitespace().map(str::to_owned).chain([virtual_id]).collect(),
            name,
            backend,
            behind,
        })
    };
    let rows = wire.ask(&format!("{opening}; {sql}")).await?.rows;
    rows.into_iter().map(|row| writer(row).ok_or_else(|| wire.garbled())).collect()
}

/// Their OIDs as a list in SQL, or `None` if there is no telling which they are.
async fn relations(wire: &mut Wire, opening: &str, tables: &[TableName]) -> Result<Option<String>> {
    let names = text_array(tables.iter().map(|table| PostgresDialect.table(table)));
    let (mut oids, mut known) = (vec!["0".to_owned()], true);
    for row in wire.ask(&format!("{opening}; {}", RELATIONS.replace("{tables}", &names))).await?.rows {
        let [Some(oid), Some(name), Some(foreign), Some(opaque), Some(standby)] = &row[..] else {
            return Err(wire.garbled());
        };
        if standby == "t" {
            return Err(Error::cannot_wait(
                &wire.server,
                "it is a hot standby, which does not see its primary's writers",
            ));
        } else if foreign == "t" {
            return Err(Error::cannot_wait(
                &wire.server,
                &format!("{name} is a foreign table, whose writers are elsewhere"),
            ));
        }
        known &= opaque == "f";
        oids.push(oid.parse::<u32>().map_err(|_| wire.garbled())?.to_string());
    }
    Ok(known.then(|| oids.join(", ")))
}

pub fn text_array(items: impl Iterator<Item = String>) -> String {
    format!("ARRAY[{}]::text[]", items.map(|item| postgres_literal(&item)).collect::<Vec<_>>().join(", "))
}
