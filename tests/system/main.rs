//! Black-box tests: the built `fedgate`, real clients, and real sources on loopback. Run them with `tests/run`.

mod activity;
mod aggregates;
mod answers;
mod cancel;
mod catalog;
mod clients;
mod conformance;
mod errors;
mod examples;
mod generated;
mod limits;
mod load;
mod memory;
mod oracle;
mod plans;
mod pool;
mod properties;
mod protocol;
mod pushdown;
mod rig;
mod session;
mod sqlite;
mod startup;
mod tpch;
mod types;
mod views;
