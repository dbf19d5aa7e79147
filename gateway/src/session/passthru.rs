//! SET PASSTHRU: the client's statements go to one server as they are, over a connection that only this client uses.
//! That is closed afterwards, so nothing that they set or leave behind reaches the pool.

use std::sync::Arc;

use fedgate_api::{Error, Format, Lease, Parameter, RelayRequest, Result, Reuse, Signature, SqlState};
use fedgate_catalog::Server;

use super::{Outcome, Session};
use crate::branches::Held;
use crate::context::Context;
use crate::readers::Using;
use crate::relay::{formats_for, signature_for_client};
use crate::write::Results;

pub(super) struct Passthru {
    server: Arc<Server>,
    held: Arc<Held>,
}

impl Session {
    /// A `server` of `None` is RESET.
    pub(super) async fn set_passthru(&mut self, server: Option<&str>, context: &Context) -> Result<()> {
        let server = server.map(|name| context.catalog.server(name)).transpose()?;
        server.iter().try_for_each(|server| context.require_passthru(server.id))?;
        self.passthru = None;
        let Some(server) = server else { return Ok(()) };
        // Its statements could wait for the locks of this client's own cursors.
        context.readers.park(Using::Server(server.id), context).await?;
        // A transaction that has a connection there stays on it.
        let held = match context.branches.held(server.id, context).await? {
            Some(held) => held,
            None => context.branches.hold(server.id, context).await?,
        };
        held.lease.within(&context.scope).dedicate(context.settings.zone.name().to_owned()).await?;
        self.passthru = Some(Passthru { server: server.clone(), held });
        Ok(())
    }

    pub(super) async fn describe_native(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        context: &Context,
    ) -> Result<Signature> {
        prepare(&self.passthru(context)?.held.lease.within(&context.scope), sql, parameters)
            .await
            .map(signature_for_client)
    }

    /// In a transaction it counts as a write, since there is no telling.
    pub(super) async fn pass_through(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        formats: &[Format],
        context: &Context,
    ) -> Result<Outcome> {
        let Passthru { server, held } = self.passthru(context)?;
        let lease =
            match self.in_transaction_block() || context.branches.has_written() || context.branches.has(server.id) {
                true => {
                    context.branches.admit_write(server, context).await?;
                    context.branches.join(server, true, Some(held), context).await?
                }
                false => held.lease.within(&context.scope),
            };
        let mut result_formats = formats.to_vec();
        if formats.contains(&Format::Binary) {
            let columns = prepare(&lease, sql, parameters).await?.columns.unwrap_or_default();
            result_formats = formats_for(&columns, formats)?;
        }
        let request = RelayRequest {
            sql: sql.to_owned(),
            parameters: parameters.to_vec(),
            result_formats,
            time_zone: context.settings.zone.name().to_owned(),
            schemas: Vec::new(),
            reuse: Reuse::Nothing,
        };
        Results::new(lease.pass_through(request), 1, context).next().await
    }

    /// A REVOKE applies to the next statement.
    fn passthru(&self, context: &Context) -> Result<&Passthru> {
        let passthru = self.passthru.as_ref().ok_or_else(other_mode)?;
        context.require_passthru(passthru.server.id).map(|()| passthru)
    }
}

async fn prepare(lease: &Lease, sql: &str, parameters: &[Parameter]) -> Result<Signature> {
    lease.prepare_native(sql.to_owned(), parameters.iter().map(|parameter| parameter.oid).collect()).await
}

/// Drivers answer this state by preparing the statement anew.
pub(super) fn other_mode() -> Error {
    Error::new(SqlState::UNDEFINED_STATEMENT, "the statement was prepared before SET PASSTHRU")
        .with_hint("Prepare it again.")
}
