//! The views of the connection that asks: its settings, prepared statements and cursors.

use fedgate_api::types::{Interval, Value};

use super::types::by_oid;
use super::views::Filler;
use crate::context::Context;
use crate::session::duration;

pub const VIEWS: &[Filler] = &[
    ("pg_catalog.pg_settings", |context| {
        contents!(context, context.settings.all(), |(name, value, is_fixed)| {
            name: *name,
            setting: milliseconds(name, value).unwrap_or_else(|| value.clone()),
            unit: milliseconds(name, value).map(|_| "ms"),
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
        contents!(context, zones(context), |(name, abbreviation, offset, is_dst)| {
            name: name,
            abbrev: abbreviation,
            utc_offset: offset.clone(),
            is_dst: *is_dst,
        })
    }),
];

fn milliseconds(name: &str, value: &str) -> Option<String> {
    duration(value).ok().filter(|_| name.ends_with("_timeout")).map(|time| time.as_millis().to_string())
}

fn type_name(oid: &u32) -> String {
    by_oid(*oid).map_or_else(|| "unknown".to_owned(), |ty| ty.format(None))
}

/// Each with its abbreviation, its offset and whether that is for summer, as of now.
pub fn zones(context: &Context) -> impl Iterator<Item = (String, String, Value<'static>, bool)> {
    let now = jiff::Timestamp::from_microsecond(context.now).unwrap_or_default();
    jiff::tz::db().available().filter_map(move |name| {
        let zone = jiff::tz::db().get(name.as_str()).ok()?;
        let info = zone.to_offset_info(now);
        let offset = Interval { months: 0, days: 0, micros: i64::from(info.offset().seconds()) * 1_000_000 };
        Some((name.to_string(), info.abbreviation().to_owned(), Value::Interval(offset), info.dst().is_dst()))
    })
}
