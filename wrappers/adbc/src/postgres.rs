//! The types that PostgreSQL's driver gets wrong. It flattens arrays, gives money and oids as other numbers, has no
//! infinite dates, and gives the types that it does not know in their binary form. So all those are read as text.

use arrow::datatypes::DataType;
use fedgate_api::Column;
use fedgate_api::bridge;
use fedgate_api::types::Type;

/// The type of a column whose layout says nothing true of it. `name` is PostgreSQL's own, such as `_int4`.
pub fn hidden_type(layout: &DataType, name: &str) -> Option<Type> {
    let is_hidden = match layout {
        DataType::Binary => !["bytea", "uuid"].contains(&name),
        _ => layout.is_nested() || ["money", "oid", "regproc"].contains(&name),
    };
    let spelled = name.strip_prefix('_').map_or_else(|| name.to_owned(), |element| format!("{element}[]"));
    // Without quotes that would be another type.
    is_hidden.then(|| Type::from_name(&spelled).filter(|_| name != "_char").unwrap_or(Type::Text))
}

pub fn misreads(column: &Column) -> bool {
    match column.ty {
        Type::Date | Type::Timestamp | Type::TimestampTz | Type::Interval | Type::OID | Type::INET | Type::CIDR => true,
        Type::XML => true,
        Type::Text => !bridge::is_comparable(column),
        ty => ty.element().is_some(),
    }
}
