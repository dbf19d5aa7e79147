//! Black-box tests: the built `fedgate`, real clients, and real sources on loopback. Run them with `tests/run`.

mod answers;
mod cancel;
mod catalog;
mod clients;
mod errors;
mod examples;
mod load;
mod protocol;
mod pushdown;
mod rig;
mod session;
mod sqlite;
mod startup;
