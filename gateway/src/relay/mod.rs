//! The relay path: a query whose tables are all on one PostgreSQL server runs there whole, and its rows pass through
//! undecoded. So it offers PostgreSQL's own SQL.

pub mod allowed;
mod clauses;
mod extensions;
mod from;
mod grouping;
mod rewrite;
mod session;
mod types;

use std::sync::Arc;

use fedgate_api::types::{BatchBuilder, Type};
use fedgate_api::{
    BatchStream, Error, Format, Lease, Parameter, RelayEvent, RelayRequest, Result, ResultColumn, Rows, Signature,
};
use fedgate_catalog::Server;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

pub use extensions::Extensions;

use crate::context::{Context, Resolved};
use crate::sources;

/// OIDs from here up belong to objects that a source's users made.
const FIRST_USER_OID: u32 = 16_384;

pub struct RelayPlan {
    pub server: Arc<Server>,
    pub sql: String,
    parameters: Vec<Parameter>,
    time_zone: String,
    schemas: Vec<String>,
    reads_user_types: bool,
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
        let Some(server) = resolved.only_server() else { return Ok(None) };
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
            Ok(Self {
                server: server.clone(),
                sql: rewrite::remote_sql(resolved, wrapper.dialect(), context)?,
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

    pub async fn signature(&self, lease: &Lease) -> Result<Signature> {
        let Signature { parameters, columns } = self.remote_signature(lease).await?;
        let parameters = parameters.into_iter().map(|oid| if oid < FIRST_USER_OID { oid } else { Type::Text.oid() });
        Ok(Signature { parameters: parameters.collect(), columns: columns.map(for_client) })
    }

    /// Starts the statement. `formats` has none, one for all columns, or one for each.
    pub async fn rows(
        self,
        lease: Lease,
        formats: &[Format],
    ) -> Result<(Vec<ResultColumn>, BoxStream<'static, Result<Rows>>)> {
        let mut formats = formats.to_vec();
        if self.reads_user_types && formats.contains(&Format::Binary) {
            // The client is told that such a column is text, and text's binary form is its text form.
            let columns = self.remote_signature(&lease).await?.columns.unwrap_or_default();
            formats = crate::plan::expand_formats(&formats, columns.len())?;
            for (format, _) in formats.iter_mut().zip(columns).filter(|(_, column)| column.oid >= FIRST_USER_OID) {
                *format = Format::Text;
            }
        }
        let (columns, rows) = self.start(&lease, formats).await?;
        Ok((for_client(columns), rows))
    }

    /// Starts the statement and decodes its rows.
    pub async fn batches(self, lease: &Lease) -> Result<(Vec<Type>, BatchStream)> {
        let described = self.remote_signature(lease).await?.columns.unwrap_or_default();
        let types: Vec<_> = described.iter().map(|column| Type::from_oid(column.oid, column.modifier)).collect();
        let format = |ty: &Type| if ty.travels_as_text() { Format::Text } else { Format::Binary };
        let events = lease.relay(self.request(types.iter().map(format).collect()));
        let mut batch = BatchBuilder::new(described.iter().map(|column| column.name.as_str()).zip(types.clone()));
        let batches = events.try_filter_map(move |event| {
            futures::future::ready(match event {
                RelayEvent::Columns(columns) if columns == described => Ok(None),
                RelayEvent::Columns(_) => {
                    Err(Error::unsupported("a remote column that changes its type during a load"))
                }
                RelayEvent::Rows(rows) => {
                    rows.tuples().try_for_each(|tuple| batch.push_tuple(tuple)).and_then(|()| batch.finish().map(Some))
                }
            })
        });
        Ok((types, batches.boxed()))
    }

    async fn remote_signature(&self, lease: &Lease) -> Result<Signature> {
        let types = self.parameters.iter().map(|parameter| parameter.oid).collect();
        lease.prepare(self.sql.clone(), types, self.schemas.clone()).await
    }

    fn request(self, result_formats: Vec<Format>) -> RelayRequest {
        RelayRequest {
            sql: self.sql,
            parameters: self.parameters,
            result_formats,
            time_zone: self.time_zone,
            schemas: self.schemas,
        }
    }

    async fn start(
        self,
        lease: &Lease,
        formats: Vec<Format>,
    ) -> Result<(Vec<ResultColumn>, BoxStream<'static, Result<Rows>>)> {
        let mut events = lease.relay(self.request(formats));
        let Some(RelayEvent::Columns(columns)) = events.try_next().await? else {
            return Err(Error::internal("a relayed query described no columns"));
        };
        let rows = events
            .try_filter_map(|event| async { Ok(if let RelayEvent::Rows(rows) = event { Some(rows) } else { None }) });
        Ok((columns, rows.boxed()))
    }
}

/// A source's own types are shown as text, because their OIDs mean nothing at the gateway.
pub fn for_client(mut columns: Vec<ResultColumn>) -> Vec<ResultColumn> {
    for column in columns.iter_mut().filter(|column| column.oid >= FIRST_USER_OID) {
        (column.oid, column.size, column.modifier) = (Type::Text.oid(), -1, -1);
    }
    columns
}
