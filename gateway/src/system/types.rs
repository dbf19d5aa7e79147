//! PostgreSQL's built-in types, which are all that clients are ever told of, and the other tables that never change.

use std::sync::LazyLock;

use fedgate_api::types::{Alias, Digits, Type};

use super::roles::admin;
use super::views::{Filler, PG_CATALOG};

pub const BTREE: u32 = 403;
const DEFAULT_COLLATION: u32 = 100;
/// The functions by which clients tell an array type from others.
pub const PROCEDURES: [(u32, &str); 4] =
    [(750, "array_in"), (751, "array_out"), (2400, "array_recv"), (2401, "array_send")];
/// Each with its subtype and its multirange.
const RANGES: [[u32; 3]; 6] = [
    [3904, 23, 4451],
    [3906, 1700, 4532],
    [3908, 1114, 4533],
    [3910, 1184, 4534],
    [3912, 1082, 4535],
    [3926, 20, 4536],
];
/// The SQL standard's names, each with what follows a precision.
const SPELLINGS: [(&str, &str, &str); 15] = [
    ("bool", "boolean", ""),
    ("int2", "smallint", ""),
    ("int4", "integer", ""),
    ("int8", "bigint", ""),
    ("float4", "real", ""),
    ("float8", "double precision", ""),
    ("char", "\"char\"", ""),
    ("any", "\"any\"", ""),
    ("bpchar", "character", ""),
    ("varchar", "character varying", ""),
    ("varbit", "bit varying", ""),
    ("time", "time", " without time zone"),
    ("timetz", "time", " with time zone"),
    ("timestamp", "timestamp", " without time zone"),
    ("timestamptz", "timestamp", " with time zone"),
];

#[derive(Clone)]
pub struct BuiltIn {
    pub oid: u32,
    pub name: String,
    array: u32,
    pub length: i16,
    kind: char,
    category: char,
    preferred: bool,
    pub align: char,
    pub storage: char,
    element: u32,
    pub collation: u32,
    pub is_array: bool,
}

static TYPES: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    let lines = include_str!("types.txt").lines().filter(|line| !line.starts_with('#'));
    let mut types: Vec<_> = lines.map(|line| BuiltIn::read(line).expect(line)).collect();
    types.extend(types.iter().filter_map(BuiltIn::array).collect::<Vec<_>>());
    types.sort_by_key(|ty| ty.oid);
    types
});

pub const VIEWS: &[Filler] = &[
    ("pg_catalog.pg_type", |context| {
        contents!(context, TYPES.iter(), |ty| {
            oid: ty.oid,
            typname: &ty.name,
            typnamespace: PG_CATALOG,
            typowner: admin(context),
            typlen: ty.length,
            typbyval: ty.is_by_value(),
            typtype: ty.kind,
            typcategory: ty.category,
            typispreferred: ty.preferred,
            typisdefined: true,
            typdelim: if ty.name.trim_start_matches('_') == "box" { ';' } else { ',' },
            typelem: ty.element,
            typarray: ty.array,
            typinput: ty.procedure(0),
            typoutput: ty.procedure(1),
            typreceive: ty.procedure(2),
            typsend: ty.procedure(3),
            typalign: ty.align,
            typstorage: ty.storage,
            typtypmod: -1,
            typcollation: ty.collation,
        })
    }),
    ("pg_catalog.pg_range", |context| {
        contents!(context, RANGES, |[range, subtype, multirange]| {
            rngtypid: *range,
            rngsubtype: *subtype,
            rngmultitypid: *multirange,
        })
    }),
    ("pg_catalog.pg_proc", |context| {
        contents!(context, PROCEDURES, |(oid, name)| {
            oid: *oid,
            proname | prosrc: *name,
            pronamespace: PG_CATALOG,
            proowner: admin(context),
            prokind: 'f',
        })
    }),
    ("pg_catalog.pg_collation", |context| {
        contents!(context, [(DEFAULT_COLLATION, "default"), (950, "C"), (951, "POSIX")], |(oid, name)| {
            oid: *oid,
            collname: *name,
            collnamespace: PG_CATALOG,
            collowner: admin(context),
            collprovider: if *oid == DEFAULT_COLLATION { 'd' } else { 'c' },
            collisdeterministic: true,
            collencoding: -1,
            collcollate | collctype: (*oid != DEFAULT_COLLATION).then_some(*name),
        })
    }),
    ("pg_catalog.pg_am", |context| {
        contents!(context, [(2_u32, "heap", 't'), (BTREE, "btree", 'i')], |(oid, name, kind)| {
            oid: *oid,
            amname: *name,
            amtype: *kind,
        })
    }),
];

impl BuiltIn {
    fn read(line: &str) -> Option<Self> {
        let [oid, name, array, length, kind, category, preferred, align, storage, element, collation] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            oid: oid.parse().ok()?,
            name: name.to_owned(),
            array: array.parse().ok()?,
            length: length.parse().ok()?,
            kind: kind.parse().ok()?,
            category: category.parse().ok()?,
            preferred: preferred == "t",
            align: align.parse().ok()?,
            storage: storage.parse().ok()?,
            element: element.parse().ok()?,
            collation: collation.parse().ok()?,
            is_array: false,
        })
    }

    fn array(&self) -> Option<Self> {
        let is_record = self.oid == Type::RECORD.oid();
        (self.array != 0).then(|| Self {
            oid: self.array,
            name: format!("_{}", self.name),
            array: 0,
            length: -1,
            kind: if is_record { 'p' } else { 'b' },
            category: if is_record { 'P' } else { 'A' },
            preferred: false,
            align: if self.align == 'd' { 'd' } else { 'i' },
            storage: 'x',
            element: self.oid,
            collation: self.collation,
            is_array: true,
        })
    }

    pub fn is_by_value(&self) -> bool {
        matches!(self.length, 1 | 2 | 4 | 8) && !matches!(self.name.as_str(), "macaddr8")
    }

    fn procedure(&self, index: usize) -> fedgate_api::types::Value<'static> {
        let (oid, name) = if self.is_array { PROCEDURES[index] } else { (0, "-") };
        Alias::value(oid, name)
    }

    /// A `modifier` of -1 is none, and one that is not given is unknown.
    pub fn format(&self, modifier: Option<i32>) -> String {
        if let Some(element) = by_oid(self.element).filter(|_| self.is_array) {
            return element.format(modifier) + "[]";
        }
        let standard = SPELLINGS.iter().find(|spelling| spelling.0 == self.name);
        let (name, after) = standard.map_or((self.name.as_str(), ""), |spelling| (spelling.1, spelling.2));
        match (modifier, Type::from_oid(self.oid, modifier.unwrap_or(-1))) {
            // The standard's names would mean a length of one.
            (Some(..0), Type::Char(_)) => self.name.clone(),
            (Some(..0), _) if name == "bit" => "\"bit\"".to_owned(),
            (None | Some(..0), _) => format!("{name}{after}"),
            (_, Type::Varchar(Some(length)) | Type::Char(Some(length))) => format!("{name}({length})"),
            (_, Type::Numeric(Some(Digits { precision, scale }))) => format!("{name}({precision},{scale})"),
            (Some(bits), Type::Interval) => {
                let (fields, precision) = interval_parts(bits);
                let fields = fields.map(|fields| format!(" {fields}")).unwrap_or_default();
                format!("{name}{fields}{}", precision.map(|digits| format!("({digits})")).unwrap_or_default())
            }
            (_, Type::Bool | Type::Int2 | Type::Int4 | Type::Int8 | Type::Float4 | Type::Float8) => name.to_owned(),
            (Some(size), _) => format!("{name}({size}){after}"),
        }
    }
}

/// The fields, such as `day to second`, and the precision in an interval's type modifier.
pub fn interval_parts(modifier: i32) -> (Option<String>, Option<i32>) {
    const FIELDS: [(&str, u32); 6] =
        [("year", 2), ("month", 1), ("day", 3), ("hour", 10), ("minute", 11), ("second", 12)];
    let fields: Vec<_> = FIELDS.iter().filter(|(_, bit)| modifier >> 16 >> bit & 1 == 1).map(|field| field.0).collect();
    let fields = match fields[..] {
        [only] => Some(only.to_owned()),
        [first, .., last] if fields.len() < FIELDS.len() => Some(format!("{first} to {last}")),
        _ => None,
    };
    (fields, Some(modifier & 0xffff).filter(|precision| *precision != 0xffff))
}

pub fn by_oid(oid: u32) -> Option<&'static BuiltIn> {
    TYPES.binary_search_by_key(&oid, |ty| ty.oid).ok().map(|index| &TYPES[index])
}

pub(super) fn by_name(name: &str) -> Option<&'static BuiltIn> {
    TYPES.iter().find(|ty| ty.name == name)
}

/// That of a type as SQL spells it, whatever its modifiers.
pub fn type_oid(spelling: &str) -> Option<u32> {
    let spelling = spelling.trim().to_ascii_lowercase();
    let spelling = spelling.strip_prefix("pg_catalog.").unwrap_or(&spelling);
    if let Some(element) = Type::element_name(spelling) {
        return Some(by_oid(type_oid(element)?)?.array).filter(|oid| *oid != 0);
    }
    let (before, rest) = spelling.split_once('(').unwrap_or((spelling, ")"));
    let words = format!("{before} {}", rest.split_once(')')?.1).split_whitespace().collect::<Vec<_>>().join(" ");
    let standard = SPELLINGS.iter().find(|(_, name, after)| words == format!("{name}{after}")).map(|known| known.0);
    let name = standard.or(words.starts_with("interval ").then_some("interval")).unwrap_or(words.trim_matches('"'));
    Type::from_name(spelling).map(Type::oid).or_else(|| Some(by_name(name)?.oid))
}
