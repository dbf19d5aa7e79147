//! Copies data between sources. It knows no query engine: rows reach it as a stream.

mod load;

pub use load::CursorLoad;
