//! Functions that return a set of rows.
#![allow(dead_code)]

use std::sync::Arc;

use fedgate_api::Result;
use fedgate_api::types::{Type, Value, Zone};

use super::Typed;

/// Made as they are read, so that a LIMIT can end a long series.
pub type SetRows = Box<dyn Iterator<Item = Result<Vec<Value<'static>>>> + Send>;
pub type SetBody = Arc<dyn Fn(&[Value]) -> Result<SetRows> + Send + Sync>;

pub struct SetFunction {
    /// A column without a name takes the alias, or else the function's name.
    pub columns: Vec<(Option<&'static str>, Type)>,
    /// The operands, cast to what `body` takes. It is also called for NULLs.
    pub arguments: Vec<Typed>,
    pub body: SetBody,
}

/// `None` if the engine has no such variant.
pub fn function(_name: &str, _operands: &[Typed], _zone: &Zone) -> Result<Option<SetFunction>> {
    Ok(None)
}
