//! WAIT FOR QUEUE, VERIFY SUBSCRIPTION, SWITCH SERVER, SKIP TRANSACTION and CLEAR EXCEPTIONS.

use fedgate_api::types::{Type, Value};
use fedgate_api::{Error, Format, Result, Scope, SqlState};
use fedgate_catalog::{Change, Draft, OptionEdit};
use fedgate_replication::{Difference, Verdict};

use super::{Outcome, Session, output};
use crate::context::Context;
use crate::sources;
use crate::sql::Oversight;

pub(super) const COLUMNS: [(&str, Type); 2] = [("key", Type::Text), ("difference", Type::Text)];

impl Session {
    pub(super) async fn oversee(
        &mut self,
        statement: &Oversight,
        formats: &[Format],
        scope: &Scope,
    ) -> Result<Outcome> {
        let context = self.context(scope);
        context.catalog.require_superuser(context.user.id, "to oversee replication")?;
        // Replication cannot see what this transaction has done, and might wait for it.
        let is_open = context.is_draft || context.branches.has_written();
        if self.in_transaction_block() && (is_open || statement.deed().is_some()) {
            return Err(Error::new(
                SqlState::ACTIVE_TRANSACTION,
                "this statement cannot run inside this transaction block",
            )
            .with_hint("COMMIT first."));
        } else if is_open {
            self.end_implicit_transaction(scope).await?;
        }
        let audited = statement.deed().map(|text| self.gateway.audit.ddl(self.actor(), text));
        let outcome = self.carry_out(statement, formats, scope).await;
        audited.into_iter().for_each(|audited| audited.end(outcome.as_ref().err()));
        outcome
    }

    async fn carry_out(&mut self, statement: &Oversight, formats: &[Format], scope: &Scope) -> Result<Outcome> {
        let context = self.context(scope);
        let (replication, catalog) = (context.gateway.replication()?, &context.catalog);
        match statement {
            Oversight::Wait(queue) => {
                scope.run(replication.wait(catalog.queue(queue)?.id, None)).await?;
                Ok(Outcome::Done("WAIT".to_owned()))
            }
            Oversight::Verify(name) => {
                let Verdict { differences, notices } =
                    scope.run(replication.verify(catalog.subscription(name)?, scope)).await?;
                notices.into_iter().for_each(|notice| self.notices.push(notice));
                let row = |Difference { key, kind }| vec![Value::Text(String::into(key)), Value::Text(kind.into())];
                output::table("VERIFY", &COLUMNS, differences.into_iter().map(row).collect(), formats)
            }
            Oversight::Switch(server, options, _) => {
                switch(server, options, &context).await?.into_iter().for_each(|warning| self.notices.push(warning));
                Ok(Outcome::Done("SWITCH SERVER".to_owned()))
            }
            Oversight::Skip(queue, _) => {
                scope.run(replication.skip(catalog.queue(queue)?)).await?;
                Ok(Outcome::Done("SKIP TRANSACTION".to_owned()))
            }
            Oversight::Clear(last, _) => Ok(Outcome::Done(format!("CLEAR {}", replication.clear_exceptions(*last)?))),
        }
    }
}

/// Returns warnings.
async fn switch(name: &str, options: &[OptionEdit], context: &Context) -> Result<Vec<Error>> {
    let (server, gateway) = (context.catalog.server(name)?, &context.gateway);
    let (mut draft, specs) =
        (Draft::new(context.catalog.clone()), sources::server_options(sources::wrapper(&server.wrapper)?));
    draft.apply(Change::AlterServer { name: name.to_owned(), options: options.to_vec(), specs }, context.user.id)?;
    let switched = draft.snapshot().clone();
    sources::check_options(switched.server(name)?, &switched)?;
    let commit = async { gateway.commit(draft, &context.scope).await.map(drop) };
    gateway.replication()?.switch(server.id, &switched, commit, &context.scope).await
}
