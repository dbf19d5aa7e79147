//! Arrays and JSON.

mod build;

use fedgate_api::Result;
use fedgate_api::types::Zone;

#[allow(unused_imports)]
pub use self::build::{Collector, collector};
use super::Typed;

/// The functions of this module, or `None` for another name.
pub fn function(name: &str, operands: &[Typed], zone: &Zone) -> Result<Option<Typed>> {
    build::function(name, operands, zone)
}
