//! Reads tables and their columns from the source's system catalogs.

use fedgate_api::types::{Array, Type, Zone};
use fedgate_api::{Collation, Column, Error, Result, SqlState, Table, TableName, TableSelection, postgres_literal};

use crate::wire::Wire;

/// One row for each column, after one without a column for the table itself. Domains resolve to their base type.
/// Collations are read through JSON because their columns were renamed between versions.
const COLUMNS: &str = "
SELECT c.relname,
       CASE WHEN c.relkind = 'v' THEN NULL WHEN c.reltuples >= 0 THEN c.reltuples::int8
            ELSE nullif(pg_stat_get_live_tuples(c.oid), 0) END,
       a.attname, base.oid, base.modifier, format_type(a.atttypid, a.atttypmod), a.attnotnull,
       (SELECT array_position(k.conkey, a.attnum) FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'p'),
       CASE WHEN base.category = 'S' AND base.oid >= 16384 THEN 'extension'
            WHEN NOT (l ->> 'collisdeterministic')::bool OR coalesce(l ->> 'collicurules', l ->> 'daticurules') <> ''
                THEN 'special'
            WHEN l IS NOT NULL THEN coalesce(l ->> 'collprovider', l ->> 'datlocprovider', 'c') END,
       coalesce(l ->> 'colllocale', l ->> 'colliculocale', l ->> 'datlocale', l ->> 'daticulocale',
                l ->> 'collcollate', l ->> 'datcollate'),
       coalesce(l ->> 'collctype', l ->> 'datctype'), getdatabaseencoding(),
       s.*,
       EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indkey[0] = a.attnum AND i.indpred IS NULL),
       CASE WHEN base.category = 'E' THEN
           ARRAY(SELECT e.enumlabel FROM pg_enum e WHERE e.enumtypid = base.oid ORDER BY e.enumsortorder) END,
       l ->> 'collname', a.generated, a.numbered,
       (SELECT description FROM pg_description WHERE (objoid, classoid, objsubid) = (c.oid, c.tableoid, a.attnum))
FROM pg_namespace n
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {selection}
LEFT JOIN LATERAL (
    SELECT attnum, attname, atttypid, atttypmod, attnotnull, attcollation,
           coalesce(to_jsonb(pg_attribute) ->> 'attgenerated', '') <> '' AS generated, attidentity = 'a' AS numbered
    FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 0, NULL, NULL, NULL, NULL, 100, false, false
) a ON true
LEFT JOIN LATERAL (
    WITH RECURSIVE chain (oid, modifier) AS (
        SELECT a.atttypid, a.atttypmod
        UNION ALL
        SELECT t.typbasetype, t.typtypmod FROM chain JOIN pg_type t USING (oid) WHERE t.typtype = 'd')
    SELECT oid, modifier, t.typcategory AS category FROM chain JOIN pg_type t USING (oid) WHERE t.typtype <> 'd'
) base ON true
LEFT JOIN LATERAL (
    SELECT to_jsonb(d) FROM pg_database d WHERE a.attcollation = 100 AND d.datname = current_database()
    UNION ALL
    SELECT to_jsonb(o) FROM pg_collation o WHERE a.attcollation <> 100 AND o.oid = a.attcollation
) locale (l) ON true
LEFT JOIN LATERAL (
    SELECT n_distinct, CASE WHEN ranged THEN histogram_bounds::text END, CASE WHEN ranged THEN most_common_vals::text END,
           CASE WHEN ranged THEN most_common_freqs END, null_frac
    FROM pg_stats s, LATERAL (SELECT c.reltuples >= 1000 AND base.category IN ('N', 'D')) wanted (ranged)
    WHERE (s.schemaname, s.tablename, s.attname) = (n.nspname, c.relname, a.attname) ORDER BY s.inherited DESC LIMIT 1
) s ON true
WHERE n.nspname = {schema}
ORDER BY c.relname, a.attnum";

pub async fn tables(wire: &mut Wire, opening: &str, schema: &str, selection: &TableSelection) -> Result<Vec<Table>> {
    let list = |names: &[String]| names.iter().map(|name| postgres_literal(name)).collect::<Vec<_>>().join(", ");
    let selection = match selection {
        TableSelection::Only(names) => format!("c.relname = ANY (ARRAY[{}]::name[])", list(names)),
        // A partition's rows are read through its parent, unless it is asked for by name.
        TableSelection::Except(names) => {
            format!("c.relname <> ALL (ARRAY[{}]::name[]) AND NOT c.relispartition", list(names))
        }
    };
    let (head, tail) = COLUMNS.split_once("{selection}").expect("in the template");
    let sql = format!("{head}{selection}{}", tail.replace("{schema}", &postgres_literal(schema)));
    wire.monitor.running(sql.trim_start());
    // The planner overrates this query enough to spend a second on compiling it.
    let rows = wire.ask(&format!("{opening}; SET LOCAL jit = off; {sql}")).await?.rows;
    if rows.is_empty() {
        let message = format!("schema \"{schema}\" does not exist on server \"{}\"", wire.server);
        return Err(Error::new(SqlState::UNDEFINED_SCHEMA, message)
            .with_hint("Check the name and the server's DBNAME. A name with capitals needs double quotes."));
    }
    let tables = rows.chunk_by(|a, b| a.first() == b.first()).filter(|rows| matches!(rows[0].first(), Some(Some(_))));
    tables.map(|rows| table(schema, rows).ok_or_else(|| wire.garbled())).collect()
}

fn table(schema: &str, rows: &[Vec<Option<String>>]) -> Option<Table> {
    let [name, size, ..] = &rows[0][..] else { return None };
    let (name, size) = (name.clone()?, size.as_ref().and_then(|size| size.parse().ok()));
    let (mut columns, mut key, mut default, mut own_comment) = (Vec::new(), Vec::new(), Collation::Bytes, None);
    for row in rows {
        let (head, [indexed, labels, own, generated, numbered, comment]) = row.split_last_chunk()?;
        let (head, [provider, locale, ctype, encoding, distinct, spread @ ..]) = head.split_last_chunk::<9>()?;
        let [_, _, name, oid, modifier, declared, not_null, key_position] = head else { return None };
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let collation = collation(&text(provider), text(locale), &text(ctype), &text(encoding));
        let Some(name) = name else {
            (default, own_comment) = (collation, comment.clone());
            continue;
        };
        if let Some(position) = key_position {
            key.push((position.parse::<u16>().ok()?, columns.len()));
        }
        // A negative estimate is a share of the rows, and zero is none.
        let distinct = text(distinct).parse().unwrap_or(0.0_f64);
        let distinct = if distinct < 0.0 { -distinct * size.unwrap_or(0) as f64 } else { distinct };
        let modifier = modifier.as_ref()?.parse().ok()?;
        let (ty, collation) = match labels {
            Some(labels) => {
                let labels = Array::parse(labels).ok()?.elements.into_iter().flatten();
                (Type::Enum, Collation::Labels(labels.map(String::from).collect()))
            }
            None => {
                let ty = Type::from_oid(oid.as_ref()?.parse().ok()?, modifier);
                (ty, if ty.holds_jsonb() { default.clone() } else { collation })
            }
        };
        columns.push(Column {
            name: name.clone(),
            ty,
            declared: declared.clone()?,
            not_null: not_null.as_ref()? == "t",
            collation,
            declared_collation: own.clone(),
            distinct: (distinct >= 1.0).then_some(distinct as u64),
            quantiles: quantiles(ty, spread),
            indexed: indexed.as_ref()? == "t",
            generated: generated.as_ref()? == "t",
            numbered: numbered.as_ref()? == "t",
            modifier: (modifier != ty.modifier()).then_some(modifier),
            comment: comment.clone(),
        });
    }
    key.sort_unstable();
    Some(Table {
        name: TableName::new(schema, name),
        columns,
        primary_key: key.into_iter().map(|(_, column)| column).collect(),
        rows: size,
        collation: default,
        comment: own_comment,
    })
}

/// PostgreSQL's histogram leaves out the commonest values, which it lists with their shares of the rows.
fn quantiles(ty: Type, [bounds, common, shares, null_share]: &[Option<String>; 4]) -> Vec<f32> {
    const PARTS: usize = 16;
    let utc = Zone::utc();
    let numbers = |list: &Option<String>, ty: Type| {
        let elements = list.as_deref().and_then(|list| Array::parse(list).ok()).map(|list| list.elements);
        let number = |text: &str| ty.magnitude(&ty.parse(text, &utc).ok()?);
        Vec::from_iter(elements.unwrap_or_default().iter().map(|text| number(text.as_deref()?)))
    };
    let (bounds, shares) = (numbers(bounds, ty), Vec::from_iter(numbers(shares, Type::Float8).into_iter().flatten()));
    let null_share = null_share.as_ref().and_then(|share| share.parse().ok()).unwrap_or(0.0);
    let each = (1.0 - null_share - shares.iter().sum::<f64>()).max(0.0) / bounds.len() as f64;
    let points = bounds.into_iter().map(|bound| (bound, each)).chain(numbers(common, ty).into_iter().zip(shares));
    let mut points: Vec<_> = points.filter_map(|(value, share)| Some((value?, share))).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut total = 0.0;
    for (_, share) in &mut points {
        total += *share;
        *share = total;
    }
    let at = |part: usize| {
        let first = points.partition_point(|(_, so_far)| *so_far < total * part as f64 / PARTS as f64);
        points.get(first).or(points.last()).map(|(value, _)| *value as f32)
    };
    (0..=PARTS).filter_map(at).collect()
}

fn collation(provider: &str, locale: String, ctype: &str, encoding: &str) -> Collation {
    let is_c = |locale: &str| matches!(locale, "C" | "POSIX");
    match provider {
        "" => Collation::Bytes,
        "extension" => Collation::Extension,
        "i" => Collation::Icu(locale),
        // The bytes of other encodings are not in the order of UTF-8's. No such locale exists, so sorting is refused.
        "c" if is_c(&locale) && !matches!(encoding, "UTF8" | "LATIN1" | "SQL_ASCII") => {
            Collation::Libc(format!("C.{encoding}"))
        }
        "c" if is_c(&locale) && is_c(ctype) => Collation::Bytes,
        "c" if !is_c(&locale) => Collation::Libc(locale),
        "b" if is_c(&locale) => Collation::Bytes,
        // Byte order, but with Unicode's upper and lower case.
        "b" | "c" => Collation::Libc("C.UTF-8".to_owned()),
        _ => Collation::SourceOnly,
    }
}
