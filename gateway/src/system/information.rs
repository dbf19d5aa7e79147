//! The standard's views of schemas, tables, columns and keys. They show a user only what they have some right to.

use std::sync::Arc;

use fedgate_api::types::{Digits, Type};
use fedgate_catalog::{DATABASE, Nickname, Part, Privilege};

use super::Contents;
use super::classes::{Attribute, Class, key, keyed, schema_name, schemas};
use super::federation::each;
use super::relations::view_definition;
use super::roles::{owner, role_name, yes_or_no};
use super::types::interval_parts;
use super::views::Filler;
use crate::context::{Context, unwritable_column};

pub const VIEWS: &[Filler] = &[
    ("information_schema.information_schema_catalog_name", |context| {
        contents!(context, [DATABASE], |name| {
            catalog_name: *name,
        })
    }),
    ("information_schema.schemata", |context| {
        let is_usable = |(_, id): &(String, u32)| {
            let (catalog, user) = (&context.catalog, Some(context.user.id));
            let privileges = catalog.privileges_on(*id);
            privileges.is_empty() || privileges.iter().any(|own| catalog.holds(user, *own, *id, Part::Whole))
        };
        contents!(context, schemas(&context.catalog).into_iter().filter(is_usable), |(name, oid)| {
            catalog_name: DATABASE,
            schema_name: name,
            schema_owner: role_name(owner(*oid, context), &context.catalog),
        })
    }),
    ("information_schema.tables", |context| {
        let classes: Vec<_> = known(context).collect();
        named(classes.clone(), context).beside(contents!(context, classes, |class| {
            table_type: match class.kind() {
                'f' => "FOREIGN",
                'v' => "VIEW",
                _ => "BASE TABLE",
            },
            is_insertable_into: yes_or_no(matches!(class, Class::Nickname(own) if unwritable_column(own).is_none())),
            is_typed: "NO",
        }))
    }),
    ("information_schema.views", |context| {
        let views: Vec<_> = known(context).filter(|class| class.kind() == 'v').collect();
        named(views.clone(), context).beside(contents!(context, views, |class| {
            view_definition: view_definition(class).filter(|_| context.catalog.owns(context.user.id, class.oid())),
            check_option: "NONE",
            is_updatable | is_insertable_into | is_trigger_updatable | is_trigger_deletable: "NO",
            is_trigger_insertable_into: "NO",
        }))
    }),
    ("information_schema.columns", |context| {
        let all = known(context).flat_map(|class| class.attributes());
        let columns: Vec<_> = all.filter(|own| is_known(&own.class, Some(&own.name), context)).collect();
        named(columns.iter().map(|own| own.class.clone()).collect(), context).beside(
            contents!(context, columns, |own| {
                column_name: &own.name,
                ordinal_position: own.number,
                is_nullable: yes_or_no(!own.not_null),
                data_type: if own.ty.is_array { "ARRAY".to_owned() } else { own.ty.format(None) },
                character_maximum_length: own.length(),
                character_octet_length: own.octets(),
                numeric_precision: own.digits().and_then(|(precision, ..)| precision),
                numeric_precision_radix: own.digits().map(|(_, radix, _)| radix),
                numeric_scale: own.digits().and_then(|(.., scale)| scale),
                datetime_precision: own.fraction_digits(),
                interval_type: own.interval_type(),
                udt_catalog: DATABASE,
                udt_schema: "pg_catalog",
                udt_name: &own.ty.name,
                dtd_identifier: own.number.to_string(),
                is_self_referencing | is_identity | identity_cycle: "NO",
                is_generated: "NEVER",
                is_updatable: yes_or_no(own.class.kind() == 'f'),
            }),
        )
    }),
    ("information_schema.table_constraints", |context| {
        let nicknames: Vec<_> = known_keys(context).collect();
        constraints(nicknames.clone(), context).beside(contents!(context, nicknames, |nickname| {
            constraint_type: "PRIMARY KEY",
            is_deferrable | initially_deferred: "NO",
            enforced: "YES",
        }))
    }),
    ("information_schema.key_column_usage", |context| {
        let (numbers, columns) = key_columns(context);
        columns.beside(contents!(context, numbers, |number| {
            ordinal_position: *number,
        }))
    }),
    ("information_schema.constraint_column_usage", |context| key_columns(context).1),
];

/// Whether the user owns it or holds any privilege on it, or on that column.
pub fn is_known(class: &Class, column: Option<&str>, Context { catalog, user, .. }: &Context) -> bool {
    let privileges = if column.is_some() { Privilege::ON_COLUMNS } else { Privilege::ON_RELATIONS };
    let holds =
        |own: &Privilege| catalog.holds(Some(user.id), *own, class.oid(), column.map_or(Part::AnyColumn, Part::Column));
    matches!(class, Class::System(_)) || catalog.owns(user.id, class.oid()) || privileges.iter().any(holds)
}

fn known(context: &Context) -> impl Iterator<Item = Class> {
    Class::all(&context.catalog).filter(|class| class.kind() != 'i' && is_known(class, None, context))
}

fn known_keys(context: &Context) -> impl Iterator<Item = Arc<Nickname>> {
    keyed(&context.catalog).filter(|nickname| is_known(&Class::Nickname(nickname.clone()), None, context))
}

fn named(classes: Vec<Class>, context: &Context) -> Contents {
    contents!(context, classes, |class| {
        table_catalog: DATABASE,
        table_schema: schema_name(class.schema(), &context.catalog),
        table_name: class.name(),
    })
}

fn constraints(nicknames: Vec<Arc<Nickname>>, context: &Context) -> Contents {
    named(nicknames.iter().cloned().map(Class::Nickname).collect(), context).beside(
        contents!(context, nicknames, |own| {
            constraint_catalog: DATABASE,
            constraint_schema: context.catalog.schema_name(own.schema),
            constraint_name: Class::Key(own.clone()).name(),
        }),
    )
}

/// With the place of each in its key.
fn key_columns(context: &Context) -> (Vec<usize>, Contents) {
    let parts = each(known_keys(context), |own| key(own).into_iter().map(|column| column.name).zip(1..).collect());
    let (nicknames, (names, numbers)): (_, (Vec<String>, _)) = parts.into_iter().unzip();
    let names = contents!(context, names, |name| {
        column_name: name,
    });
    (numbers, constraints(nicknames, context).beside(names))
}

impl Attribute {
    fn own_type(&self) -> Type {
        Type::from_oid(self.ty.oid, self.modifier)
    }

    fn length(&self) -> Option<i64> {
        match self.own_type() {
            Type::Varchar(length) | Type::Char(length) => length.map(i64::from),
            _ => (matches!(&*self.ty.name, "bit" | "varbit") && self.modifier >= 0).then_some(self.modifier.into()),
        }
    }

    fn octets(&self) -> Option<i64> {
        matches!(self.own_type(), Type::Text | Type::Varchar(_) | Type::Char(_))
            .then(|| self.length().map_or(1 << 30, |length| length * 4))
    }

    /// The precision, its radix and the scale.
    fn digits(&self) -> Option<(Option<u16>, u16, Option<i16>)> {
        Some(match self.own_type() {
            ty @ (Type::Int2 | Type::Int4 | Type::Int8) => (Some(ty.size() as u16 * 8), 2, Some(0)),
            Type::Float4 => (Some(24), 2, None),
            Type::Float8 => (Some(53), 2, None),
            Type::Numeric(Some(Digits { precision, scale })) => (Some(precision), 10, Some(scale)),
            Type::Numeric(None) => (None, 10, None),
            _ => return None,
        })
    }

    fn fraction_digits(&self) -> Option<i32> {
        let given = Some(self.modifier).filter(|modifier| *modifier >= 0);
        match &*self.ty.name {
            "date" => Some(0),
            "time" | "timetz" | "timestamp" | "timestamptz" => Some(given.unwrap_or(6)),
            "interval" => Some(given.and_then(|bits| interval_parts(bits).1).unwrap_or(6)),
            _ => None,
        }
    }

    fn interval_type(&self) -> Option<String> {
        let spelled = (self.own_type() == Type::Interval).then(|| self.ty.format(Some(self.modifier)))?;
        spelled.strip_prefix("interval ").map(str::to_ascii_uppercase)
    }
}
