//! The views of the connection that asks: its settings, prepared statements and cursors.

use fedgate_api::types::Value;

use super::types::by_oid;
use super::views::Filler;

pub const VIEWS: &[Filler] = &[
    ("pg_catalog.pg_settings", |context| {
        contents!(context, context.settings.all(), |(name, value, is_fixed)| {
            name: *name,
            setting: value,
            category | short_desc: "",
            context: if *is_fixed { "internal" } else { "user" },
            vartype: if matches!(value.as_str(), "on" | "off") { "bool" } else { "string" },
            source: if context.shared.login.show(name).is_ok_and(|own| own.1 == *value) { "default" } else { "session" },
            boot_val | reset_val: context.shared.login.show(name).ok().map(|own| own.1),
            pending_restart: false,
        })
    }),
    ("pg_catalog.pg_prepared_statements", |context| {
        contents!(context, context.shared.statements.lock().clone(), |(name, entry)| {
            name: name,
            statement: &entry.text,
            prepare_time: entry.since,
            parameter_types: entry.types.iter().map(type_name).collect::<Vec<_>>(),
            from_sql: entry.is_from_sql,
        })
    }),
    ("pg_catalog.pg_cursors", |context| {
        contents!(context, context.shared.cursors.lock().clone(), |(name, entry)| {
            name: name,
            statement: &entry.text,
            is_holdable: entry.is_held,
            is_binary: entry.is_binary,
            is_scrollable: entry.scrolls,
            creation_time: entry.since,
        })
    }),
    ("pg_catalog.pg_timezone_names", |context| {
        let now = jiff::Timestamp::from_microsecond(context.now).unwrap_or_default();
        let state = |name: jiff::tz::TimeZoneName| {
            let zone = jiff::tz::db().get(name.as_str()).ok()?;
            let info = zone.to_offset_info(now);
            Some((name.to_string(), info.abbreviation().to_owned(), info.offset().seconds(), info.dst().is_dst()))
        };
        contents!(context, jiff::tz::db().available().filter_map(state), |(name, abbreviation, offset, is_dst)| {
            name: name,
            abbrev: abbreviation,
            utc_offset: Value::Interval(fedgate_api::types::Interval { months: 0, days: 0, micros: i64::from(*offset) * 1_000_000 }),
            is_dst: *is_dst,
        })
    }),
];

fn type_name(oid: &u32) -> String {
    by_oid(*oid).map_or_else(|| "unknown".to_owned(), |ty| ty.format(None))
}
