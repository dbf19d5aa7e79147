//! What the gateway tells about itself: `pg_catalog`, `information_schema` and `syscat`, and the functions that read
//! them.
//!
//! A system table has no storage. Each mention of one lists its subjects from the statement's catalog snapshot, and the
//! engine computes only the columns that the query uses.

#[macro_use]
mod contents;

mod activity;
mod aliases;
mod applications;
mod classes;
mod federation;
mod information;
mod loads;
mod privileges;
mod relations;
mod replication;
mod roles;
mod routines;
mod session;
mod types;
mod views;

pub use aliases::{alias_by_name, alias_by_oid};
pub use applications::{Application, Applications, Peer, Registration, State, Stop};
pub use contents::Contents;
pub use loads::{LoadEntry, Loads};
pub use routines::{Body, routine};
pub use types::type_oid;
pub use views::{View, view};
