//! Copies data between sources. It knows no query engine: rows reach it as a stream of Arrow batches.

mod load;

pub use load::{CursorLoad, LoadOutcome};
