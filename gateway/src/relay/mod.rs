//! The relay path: a query whose tables are all on one PostgreSQL server runs there whole, and its rows pass through
//! undecoded. So it offers PostgreSQL's own SQL.

pub mod allowed;
mod change;
mod clauses;
mod extensions;
mod from;
mod grouping;
mod lookups;
mod names;
mod rewrite;
mod session;
mod types;

use std::sync::Arc;

use fedgate_api::types::{BatchBuilder, Type};
use fedgate_api::{
    BatchStream, Error, Format, Lease, Parameter, RelayEvent, RelayRequest, Result, ResultColumn, Reuse, RowsStream,
    Signature,
};
use fedgate_catalog::{Nickname, Server};
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;

pub use extensions::Extensions;

use crate::context::{Context, Reads, Resolved};
use crate::sources;

/// OIDs from here up belong to objects that a source's users made.
const FIRST_USER_OID: u32 = 16_384;
const MOST_KEPT_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct RelayPlan {
    pub server: Arc<Server>,
    pub reads: Reads,
    sql: String,
    parameters: Vec<Parameter>,
    time_zone: String,
    schemas: Vec<String>,
    reads_user_types: bool,
    /// Whether its SQL has values of the session in it, such as `now()`.
    reads_session: bool,
    reuse: Reuse,
}

/// Why a query that is on one relaying server was not relayed.
pub struct Declined(pub String);

impl RelayPlan {
    /// `None` unless all tables are on one server that relays. It fails for a query that no other path can take.
    pub fn new(
        resolved: &Resolved,
        parameters: &[Parameter],
        context: &Context,
    ) -> Result<Option<Result<Self, Declined>>> {
        match (Self::attempt(resolved, parameters, context)?, resolved.query.relay_only) {
            (None, Some(clause)) => Err(Error::unsupported(format!("{clause} in a query that is not relayed"))
                .with_hint("It works where all of a query's tables are on one PostgreSQL server.")),
            (Some(Err(Declined(reason))), Some(clause)) => {
                Err(Error::unsupported(format!("{clause} in a query that is not relayed"))
                    .with_detail(format!("The server could not be given the whole statement: {reason}.")))
            }
            (plan, _) => Ok(plan),
        }
    }

    fn attempt(
        resolved: &Resolved,
        parameters: &[Parameter],
        context: &Context,
    ) -> Result<Option<Result<Self, Declined>>> {
        let Some(server) = resolved.only_server().filter(|_| resolved.given.is_none()) else { return Ok(None) };
        let server = context.catalog.server_by_id(server)?;
        let wrapper = sources::wrapper(&server.wrapper)?;
        if !wrapper.relays() || !context.pushes_down(server) {
            return Ok(None);
        }
        let plan = |resolved: &Resolved| {
            if let Some(parameter) = parameters.iter().find(|parameter| !allowed::parameter_type(parameter.oid)) {
                return Err(Declined(format!("a parameter has the type with OID {}", parameter.oid)));
            }
            types::check_columns(resolved).and_then(|()| resolved.extensions.check_implied())?;
            let (sql, reads_session) = rewrite::remote_sql(resolved, wrapper.dialect(&server.options), context)?;
            // A view has neither.
            let is_stored = |own: &Arc<Nickname>| own.table.rows.is_some() || !own.table.primary_key.is_empty();
            let is_plain = resolved.extensions.schemas.is_empty() && resolved.tables.values().all(is_stored);
            Ok(Self {
                server: server.clone(),
                reads: resolved.reads([server.id]),
                sql,
                reads_session,
                reuse: if is_plain { Reuse::Settings } else { Reuse::Nothing },
                parameters: parameters.to_vec(),
                time_zone: context.settings.zone.name().to_owned(),
                schemas: resolved.extensions.schemas.iter().cloned().collect(),
                reads_user_types: types::user_types(resolved).next().is_some(),
            })
        };
        // What stands in the way may be something in the extensions' schemas, which the query does not need.
        Ok(Some(plan(resolved).or_else(|declined| {
            let plain = (!resolved.extensions.schemas.is_empty())
                .then(|| Resolved { extensions: Arc::default(), ..resolved.clone() });
            plain.and_then(|plain| plan(&plain).ok()).ok_or(declined)
        })))
    }

    /// A copy from which to run it [again](Self::again), unless it rests on more than the catalog or is large. A table
    /// with a three-part name, and a server's extensions, are looked up at the source each time.
    pub fn for_keeping(&self, resolved: &Resolved) -> Option<Self> {
        let asks_source = resolved.tables.values().any(|nickname| nickname.id == 0)
            || self.server.options.get(sources::EXTENSIONS.name).is_some();
        if asks_source || self.reads_session || self.sql.len() > MOST_KEPT_BYTES {
            return None;
        }
        let parameters = self.parameters.iter().map(|own| Parameter { value: None, ..*own }).collect();
        let is_lookup = self.reuse == Reuse::Settings && lookups::has_one_plan(resolved, &self.sql, &self.parameters);
        Some(Self { parameters, reuse: if is_lookup { Reuse::Plan } else { self.reuse }, ..self.clone() })
    }

    /// `None` if the parameters have other types than before.
    pub fn again(&self, parameters: &[Parameter], context: &Context) -> Option<Self> {
        let time_zone = context.settings.zone.name().to_owned();
        self.takes(parameters).then(|| Self { parameters: parameters.to_vec(), time_zone, ..self.clone() })
    }

    /// The same as a request. `None` also if the source must be asked about the [formats](Self::formats) first.
    pub fn request_again(&self, parameters: &[Parameter], formats: &[Format], time_zone: &str) -> Option<RelayRequest> {
        (self.takes(parameters) && self.passes(formats))
            .then(|| self.request_with(parameters, formats.to_vec(), time_zone))
    }

    fn takes(&self, parameters: &[Parameter]) -> bool {
        self.parameters.iter().map(|own| own.oid).eq(parameters.iter().map(|new| new.oid))
    }

    fn passes(&self, formats: &[Format]) -> bool {
        !self.reads_user_types || !formats.contains(&Format::Binary)
    }

    pub fn explain(&self) -> Vec<String> {
        vec![format!("Relay to server {}", self.server.name), format!("  Remote SQL: {}", self.sql)]
    }

    pub async fn signature(&self, lease: &Lease) -> Result<Signature> {
        self.remote_signature(lease).await.map(signature_for_client)
    }

    /// As the source describes them.
    pub async fn columns(&self, lease: &Lease) -> Result<Vec<ResultColumn>> {
        Ok(self.remote_signature(lease).await?.columns.unwrap_or_default())
    }

    /// How many rows the source expects.
    pub async fn estimate(&self, lease: &Lease) -> Result<Option<u64>> {
        let request = RelayRequest { sql: format!("EXPLAIN (FORMAT json) {}", self.sql), ..self.request(Vec::new()) };
        let plan = only_value::<serde_json::Value>(lease, request).await?;
        Ok(plan.and_then(|plan| plan[0]["Plan"]["Plan Rows"].as_u64()))
    }

    /// What to ask the source for if the client asks for `formats`: none, one for all columns, or one for each.
    pub async fn formats(&self, formats: &[Format], context: &Context) -> Result<Vec<Format>> {
        if self.passes(formats) {
            return Ok(formats.to_vec());
        }
        formats_for(&self.columns(&context.lease(self.server.id).await?).await?, formats)
    }

    /// Starts the statement for a client, in [`Self::formats`].
    pub async fn rows(self, lease: &Lease, formats: Vec<Format>) -> Result<(Vec<ResultColumn>, RowsStream)> {
        rows(lease, self.request(formats)).await
    }

    /// Starts the statement for a write that relies on the [`Self::columns`] that were `described`.
    pub fn tuples(self, lease: &Lease, described: Vec<ResultColumn>, formats: Vec<Format>) -> RowsStream {
        let rows = lease.relay(self.request(formats)).try_filter_map(move |event| {
            futures::future::ready(match event {
                RelayEvent::Columns(columns) if columns != described => {
                    Err(Error::unsupported("a remote column that changes its type during a load"))
                }
                RelayEvent::Rows(rows) => Ok(Some(rows)),
                _ => Ok(None),
            })
        });
        rows.boxed()
    }

    /// The same, with the rows decoded.
    pub fn batches(self, lease: &Lease, described: Vec<ResultColumn>) -> BatchStream {
        let types: Vec<_> = described.iter().map(|column| Type::from_oid(column.oid, column.modifier)).collect();
        let mut batch = BatchBuilder::new(described.iter().map(|column| column.name.as_str()).zip(types.clone()));
        let rows = self.tuples(lease, described, types.into_iter().map(Format::for_batches).collect());
        rows.map(move |rows| rows?.tuples().try_for_each(|tuple| batch.push_tuple(tuple)).and_then(|()| batch.finish()))
            .boxed()
    }

    async fn remote_signature(&self, lease: &Lease) -> Result<Signature> {
        let types = self.parameters.iter().map(|parameter| parameter.oid).collect();
        lease.prepare(self.sql.clone(), types, self.schemas.clone()).await
    }

    pub fn request(&self, result_formats: Vec<Format>) -> RelayRequest {
        self.request_with(&self.parameters, result_formats, &self.time_zone)
    }

    fn request_with(&self, parameters: &[Parameter], result_formats: Vec<Format>, time_zone: &str) -> RelayRequest {
        let is_exception = self.reuse == Reuse::Plan && parameters.iter().any(lookups::is_padded);
        RelayRequest {
            sql: self.sql.clone(),
            parameters: parameters.to_vec(),
            result_formats,
            time_zone: time_zone.to_owned(),
            schemas: self.schemas.clone(),
            reuse: if is_exception { Reuse::Settings } else { self.reuse },
        }
    }
}

/// Starts a query for a client.
pub async fn rows(lease: &Lease, request: RelayRequest) -> Result<(Vec<ResultColumn>, RowsStream)> {
    let mut events = lease.relay(request);
    let Some(RelayEvent::Columns(columns)) = events.try_next().await? else {
        return Err(Error::internal("a relayed query described no columns"));
    };
    let rows =
        events.try_filter_map(|event| async { Ok(if let RelayEvent::Rows(rows) = event { Some(rows) } else { None }) });
    Ok((for_client(columns), rows.boxed()))
}

/// Runs a query whose answer is one JSON value.
async fn only_value<T: DeserializeOwned>(lease: &Lease, request: RelayRequest) -> Result<Option<T>> {
    let events: Vec<_> = lease.relay(request).try_collect().await?;
    // The value follows the count of the row's columns and its own length.
    let read = |event: &RelayEvent| match event {
        RelayEvent::Rows(rows) => serde_json::from_slice(rows.tuples().next()?.get(6..)?).ok(),
        _ => None,
    };
    Ok(events.iter().find_map(read))
}

/// The client is told that a column of a source's own type is text, and text's binary form is its text form.
pub fn formats_for(columns: &[ResultColumn], asked: &[Format]) -> Result<Vec<Format>> {
    let formats = crate::plan::expand_formats(asked, columns.len())?.into_iter().zip(columns);
    Ok(formats.map(|(format, column)| if column.oid < FIRST_USER_OID { format } else { Format::Text }).collect())
}

pub fn signature_for_client(Signature { parameters, columns }: Signature) -> Signature {
    let parameters = parameters.into_iter().map(|oid| if oid < FIRST_USER_OID { oid } else { Type::Text.oid() });
    Signature { parameters: parameters.collect(), columns: columns.map(for_client) }
}

/// A source's own types are shown as text, because their OIDs mean nothing at the gateway.
pub fn for_client(mut columns: Vec<ResultColumn>) -> Vec<ResultColumn> {
    for column in columns.iter_mut().filter(|column| column.oid >= FIRST_USER_OID) {
        (column.oid, column.size, column.modifier) = (Type::Text.oid(), -1, -1);
    }
    columns
}
