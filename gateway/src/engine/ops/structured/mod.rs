//! Arrays, JSON and network addresses. All are held in their text form and read where an operation needs their parts.

mod arrays;
mod build;
mod json;
mod jsonb;
mod network;
mod quantified;

use fedgate_api::types::{Type, Value, Zone};
use fedgate_api::{Error, Result, SqlState};

pub use self::arrays::read as array_argument;
pub use self::build::{Collector, collector, has_known_parts, schema_timestamp};
pub use self::json::{json_type, unquoted};
use super::Typed;
use super::cast::{self, Coercion};
use super::function::Function;

type Body = fn(&[Value]) -> Result<Value<'static>>;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let families = [
        cast::function,
        build::function,
        quantified::function,
        arrays::function,
        json::function,
        jsonb::function,
        network::function,
        append_as_text,
    ];
    families.iter().find_map(|family| family(name, operands, zone).transpose()).transpose()
}

/// The operands as the types that a function takes, or `None` if one does not convert implicitly.
pub fn coerced(operands: &[Typed], takes: &[Type], zone: &Zone) -> Result<Option<Vec<Typed>>> {
    match operands.iter().zip(takes).map(|(operand, ty)| operand.clone().coerce(*ty, zone)).collect() {
        Err::<_, Error>(error) if error.state == SqlState::DATATYPE_MISMATCH => Ok(None),
        arguments => arguments.map(Some),
    }
}

fn call(function: Function, operands: &[Typed], takes: &[Type], zone: &Zone) -> Result<Option<Typed>> {
    Ok(coerced(operands, takes, zone)?.map(|arguments| function.call(arguments)))
}

pub fn invalid_argument(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

/// `||` of a string and a value that has no such operator of its own.
fn append_as_text(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    let plain = |operand: &Typed| matches!(operand.ty, Type::JSON | Type::JSONB | Type::OID | Type::INET | Type::CIDR);
    match (name, operands) {
        ("||", [a, b]) if (plain(a) && b.ty.is_string()) || (a.ty.is_string() && plain(b)) => {
            let text = |operand: &Typed| operand.clone().cast(Type::Text, Coercion::Explicit, zone);
            super::apply(name, &[text(a)?, text(b)?], zone)
        }
        _ => Ok(None),
    }
}
