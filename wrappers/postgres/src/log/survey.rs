//! Reads the layout of tables from the system catalogs, and works out what the publication must hold.
//!
//! The publication lists each partition, not the table above them. A partition that is added later would otherwise be
//! published at once, and if it had no replica identity, the source would refuse its updates. Only a table that is
//! wanted exactly is listed itself; it has a primary key, which gives every partition an identity.

use std::collections::{BTreeMap, HashMap};

use fedgate_api::{
    Bound, Dialect, Result, SourceTable, SqlState, Survey, TableName, Wanted, postgres_literal, quote_identifier,
};

use super::layout::{Relation, table};
use super::{Keeper, snapshot};
use crate::dialect::PostgresDialect;
use crate::writers::text_array;

/// A snapshot, two positions, the user, the publication's tables, and each wanted table with all below it. It calls no
/// function that locks a table.
const LAYOUT: &str = "
WITH RECURSIVE tree (place, oid, attachment) AS (
    SELECT place - 1, c.oid, '' FROM wanted JOIN pg_namespace n ON nspname = schema
    JOIN pg_class c ON relnamespace = n.oid AND relname = name
    UNION ALL
    SELECT place, inhrelid, attachment || '/' || i.xmin FROM tree JOIN pg_inherits i ON inhparent = tree.oid
    WHERE NOT inhdetachpending),
wanted AS (SELECT * FROM unnest({schemas}, {names}) WITH ORDINALITY w (schema, name, place)),
members AS (
    SELECT r.oid, prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
        AND pubname = {publication})
SELECT json_build_array(pg_current_snapshot()::text, pg_current_wal_insert_lsn() - '0/0',
    pg_current_wal_flush_lsn() - '0/0', quote_ident(current_user),
    ARRAY(SELECT json_build_array(prrelid::int8, oid::int8, prrelid::regclass) FROM members),
    ARRAY(SELECT json_build_object(
        'place', place, 'id', c.oid::int8, 'name', json_build_object('schema', nspname, 'name', relname),
        'shown', c.oid::regclass, 'kind', relkind, 'is_partition', relispartition, 'is_logged', relpersistence = 'p',
        'is_owned', pg_has_role(relowner, 'USAGE'), 'has_policy', row_security_active(c.oid),
        'logs_all', relreplident = 'f', 'file', relfilenode::int8, 'attachment', attachment,
        'hides_identity', relreplident = 'f' AND a.generates IS TRUE
            AND current_setting('server_version_num')::int >= 180000,
        'definition', coalesce(a.definition, 0), 'backfilled', coalesce(a.backfilled, '{}'),
        'columns', ARRAY(
            SELECT json_build_array(attname, attnum, format_type(atttypid, atttypmod), attgenerated <> '',
                base.oid::int8, modifier)
            FROM pg_attribute, LATERAL (
                WITH RECURSIVE chain (oid, modifier) AS (
                    SELECT atttypid, atttypmod
                    UNION ALL
                    SELECT typbasetype, typtypmod FROM chain JOIN pg_type USING (oid) WHERE typtype = 'd')
                SELECT oid, modifier FROM chain JOIN pg_type USING (oid) WHERE typtype <> 'd') base
            WHERE attachment = '' AND attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        'keys', ARRAY(
            SELECT json_build_object('columns', columns, 'is_primary', indisprimary,
                'is_logged', CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident ELSE false END)
            FROM pg_index, LATERAL (
                SELECT array_agg(attname ORDER BY at), bool_and(attnotnull)
                FROM unnest(indkey::int2[]) WITH ORDINALITY k (attnum, at) JOIN pg_attribute USING (attnum)
                WHERE attrelid = c.oid AND at <= indnkeyatts) parts (columns, has_no_null)
            WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL
              AND indexprs IS NULL AND has_no_null
            ORDER BY indisprimary DESC, indexrelid))
        FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace, LATERAL (
            SELECT sum(xmin::text::int8), array_agg(attname) FILTER (WHERE atthasmissing), bool_or(attgenerated <> '')
            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) a (definition, backfilled, generates)
        ORDER BY place, attachment <> '', c.oid))";

/// For each partition: its condition, the columns in that, whether it means the same elsewhere, and how far above it a
/// default partition is. Hashes, expressions, users' types and the order of text do not mean the same.
const BOUNDS: &str = "
SELECT coalesce(json_agg(bound), '[]') FROM (
    SELECT json_build_array(leaf::int8, pg_get_partition_constraintdef(leaf), array_remove(array_agg(attname), NULL),
        bool_and(attname IS NOT NULL AND atttypid < 16384 AND partstrat <> 'h'
                 AND (coll = 0 OR partstrat = 'l' AND (SELECT collisdeterministic FROM pg_collation WHERE oid = coll))),
        max(up.at - 1) FILTER (WHERE partdefid IN (SELECT relid FROM pg_partition_ancestors(leaf))))
    FROM unnest({leaves}::oid[]) leaf, pg_partition_ancestors(leaf) WITH ORDINALITY up (relid, at)
    JOIN pg_partitioned_table ON partrelid = relid
    CROSS JOIN unnest(partattrs::int2[], partcollation::oid[]) k (number, coll)
    LEFT JOIN pg_attribute ON attrelid = relid AND attnum = number
    GROUP BY leaf) bounds (bound)";

type FoundBound = (u32, Option<String>, Vec<String>, bool, Option<u32>);
type Members = Vec<(u32, u32, String)>;

impl Keeper {
    pub(super) async fn look(&mut self, publication: &str, wanted: &[Wanted]) -> Result<Survey> {
        let array = |part: fn(&TableName) -> &String| text_array(wanted.iter().map(|own| part(&own.table).clone()));
        let (head, rest) = LAYOUT.split_once("{schemas}, {names}").expect("in the template");
        let rest = rest.replace("{publication}", &postgres_literal(publication));
        let sql = format!("{head}{}, {}{rest}", array(|table| &table.schema), array(|table| &table.name));
        let (snapshot, position, flushed, user, members, relations) =
            self.json::<(String, u64, u64, String, Members, Vec<Relation>)>(&sql).await?;
        let memberships: HashMap<_, _> = members.iter().map(|(table, id, _)| (*table, *id)).collect();
        let (mut tables, mut needed) = (Vec::new(), BTreeMap::new());
        for (place, wanted) in wanted.iter().enumerate() {
            let [start, end] = [place, place + 1].map(|place| relations.partition_point(|own| own.place < place));
            let mut table = table(wanted, &relations[start..end], &user, &self.wire.server);
            if let Ok(table) = &mut table {
                let by_root = wanted.exactly && table.is_partitioned && relations[start].has_primary_key();
                for part in &mut table.parts {
                    let (id, name) = if by_root { (table.id, &wanted.table) } else { (part.id, &part.name) };
                    (part.membership, part.is_guarded) = (memberships.get(&id).copied(), !by_root);
                    needed.insert(id, PostgresDialect.table(name));
                }
                needed.extend(by_root.then(|| (table.id, PostgresDialect.table(&wanted.table))));
                self.add_bounds(table, wanted.known.as_ref()).await?;
            }
            tables.push(table);
        }
        let alter =
            |verb, table| format!("ALTER PUBLICATION {} {verb} TABLE ONLY {table}", quote_identifier(publication));
        let surplus = members.iter().filter(|(id, ..)| !needed.contains_key(id)).map(|(.., name)| alter("DROP", name));
        let missing = needed.iter().filter(|(id, _)| !memberships.contains_key(id)).map(|(_, name)| alter("ADD", name));
        self.due = surplus.chain(missing).collect();
        Ok(Survey {
            tables,
            position,
            flushed,
            visibility: snapshot::visibility(&snapshot).ok_or_else(|| self.wire.garbled())?,
        })
    }

    /// Reading them takes locks. So the `known` ones stay while the partitions are the same, or one of those is locked.
    async fn add_bounds(&mut self, table: &mut SourceTable, known: Option<&SourceTable>) -> Result<()> {
        if !table.is_partitioned {
            return Ok(());
        }
        let known = known.filter(|known| known.columns == table.columns).map_or(&[][..], |known| &known.parts);
        for part in &mut table.parts {
            part.bound = part.among(known).map_or(Bound::Unread, |known| known.bound.clone());
        }
        if known.len() == table.parts.len() && table.parts.iter().all(|part| part.bound != Bound::Unread) {
            return Ok(());
        }
        let leaves = text_array(table.parts.iter().map(|part| part.id.to_string()));
        let sql = format!("SET LOCAL lock_timeout = 200; {}", BOUNDS.replace("{leaves}", &leaves));
        let found: Vec<FoundBound> = match self.json(&sql).await {
            Err(error) if error.state == SqlState::LOCK_NOT_AVAILABLE => return Ok(()),
            found => found?,
        };
        // The log gives no sign when rows begin to go to the partitions of a default partition.
        let is_plain = found.iter().all(|(.., default)| default.is_none_or(|height| height == 1));
        let bound = |(id, condition, columns, is_portable, default): FoundBound| match (condition, default) {
            (_, Some(_)) if is_plain => (id, Bound::Rest),
            (Some(condition), _) if is_plain && is_portable => (id, Bound::Where(condition, columns)),
            _ => (id, Bound::Local),
        };
        let mut bounds: HashMap<_, _> = found.into_iter().map(bound).collect();
        table.parts.iter_mut().for_each(|part| part.bound = bounds.remove(&part.id).unwrap_or(Bound::Unread));
        Ok(())
    }
}
