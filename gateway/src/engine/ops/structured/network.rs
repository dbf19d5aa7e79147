//! Functions and operators of `inet` and `cidr`.

use fedgate_api::Result;
use fedgate_api::types::{Network, Type, Value, Zone};

use super::{Body, call};
use crate::engine::ops::Typed;
use crate::engine::ops::function::{Arguments, Function, text_value};

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    if !operands.iter().any(|operand| matches!(operand.ty, Type::INET | Type::CIDR)) {
        return Ok(None);
    }
    let (result, body): (_, Body) = match (name, operands.len()) {
        ("host", 1) => (Type::Text, |a| text_value(read(a, 0)?.address_text())),
        ("masklen", 1) => (Type::Int4, |a| Ok(Value::Int(read(a, 0)?.bits.into()))),
        ("family", 1) => (Type::Int4, |a| Ok(Value::Int(if read(a, 0)?.address.is_ipv4() { 4 } else { 6 }))),
        ("<<", 2) => (Type::Bool, |a| overlap(a, u8::gt)),
        ("<<=", 2) => (Type::Bool, |a| overlap(a, u8::ge)),
        (">>", 2) => (Type::Bool, |a| overlap(a, u8::lt)),
        (">>=", 2) => (Type::Bool, |a| overlap(a, u8::le)),
        ("&&", 2) => (Type::Bool, |a| overlap(a, |_, _| true)),
        _ => return Ok(None),
    };
    call(Function::new(name, result, body), operands, &[Type::INET; 2], zone)
}

fn read(arguments: &[Value], index: usize) -> Result<Network> {
    Network::parse(arguments.text(index)?)
}

/// Whether one network lies in the other, and the lengths of their masks pass `test`.
fn overlap(arguments: &[Value], test: fn(&u8, &u8) -> bool) -> Result<Value<'static>> {
    let (a, b) = (read(arguments, 0)?, read(arguments, 1)?);
    let start = |network: Network| (network.address.is_ipv4(), network.prefix(a.bits.min(b.bits)));
    Ok(Value::Bool(start(a) == start(b) && test(&a.bits, &b.bits)))
}
