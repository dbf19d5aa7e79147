//! Arrays and JSON.

use fedgate_api::Result;
use fedgate_api::types::Zone;

use super::Typed;

/// The functions of this module, or `None` for another name.
pub fn function(_name: &str, _operands: &[Typed], _zone: &Zone) -> Result<Option<Typed>> {
    Ok(None)
}
