//! The contract between the gateway and a source.
//!
//! A wrapper crate implements [`Wrapper`] and the traits it leads to. It sees no query engine: the gateway asks for a
//! [`RemoteQuery`] and gets Arrow batches of the [`types`] that PostgreSQL would use. Nor does it manage lifetimes: a
//! [`Pool`] owns every [`Connection`], and stops its work when the statement's [`Scope`] fires.

mod apply;
mod blocking;
pub mod bridge;
mod dialect;
mod error;
mod libraries;
mod log;
mod options;
mod panics;
mod pool;
mod query;
mod relay;
mod row;
mod scope;
pub mod subset;
mod table;
pub mod tcp;
pub mod tls;
mod transaction;
pub mod types;
mod wrapper;
mod write;

pub use apply::{Apply, CLAIM_PATIENCE, Edit, EditKind, Reference, Shape, Versioned, Versions};
pub use blocking::{Blocking, Outlet, Stop};
pub use dialect::{Dialect, Fidelity, column_list, postgres_literal, quote_identifier, quote_if_needed};
pub use error::{Error, Place, Report, Result, SqlState};
pub use libraries::WrapperDir;
pub use log::{
    Bound, Followed, Gap, Log, LogEvent, LogStream, Part, Slot, SourceColumn, SourceTable, Stamp, Survey, Visibility,
    Wanted,
};
pub use options::{OptionKind, OptionSpec, Options};
pub use panics::{catch_panic, failpoint};
pub use pool::{
    BatchSink, Claim, Endpoint, Lease, Ledger, Listing, LookedUp, Monitor, Phase, Pool, PoolHost, Progress, Quota,
    RelaySink, RemoteWork, Spool, Spooled, abridged, produced,
};
pub use query::{
    Alias, Call, Comparison, Form, Frame, FrameBound, FrameUnits, JoinKind, KeySet, Operation, Over, RemoteQuery,
    Select, SortKey, Source, Term,
};
pub use relay::{
    Answer, Format, Parameter, Relay, RelayEvent, RelayRequest, ResultColumn, Reuse, Rows, RowsStream, Signature,
    TextRows,
};
pub use row::{Field, Row};
pub use scope::{Scope, ScopeGuard};
pub use table::{Collation, Column, Table, TableDefinition, TableName, TableSelection};
pub use transaction::{Backend, Isolation, Savepoint, TransactionRequest, Watch, Writer};
pub use wrapper::{
    BatchStream, Caller, Canceller, Connection, Connector, Division, Login, LoginUse, ReadRequest, Wrapper,
};
pub use write::{
    Action, Chunk, Conflict, CopyFormat, CopyHeader, CopyOptions, Layout, LoadMode, NewTable, TruncateRequest,
    WriteCounts, WriteRequest,
};
