//! LOAD: finds its query, and the transaction that it belongs to.

use std::time::Instant;

use fedgate_api::types::{Type, Value};
use fedgate_api::{Isolation, LoadMode, Parameter, Result};
use fedgate_catalog::Privilege;

use super::Session;
use crate::context::Context;
use crate::plan::Plan;
use crate::sql::{Load, LoadSource};
use crate::write;

pub(super) const COLUMNS: [(&str, Type); 4] = [
    ("rows_read", Type::Int8),
    ("rows_loaded", Type::Int8),
    ("rows_deleted", Type::Int8),
    ("seconds", Type::decimal(18, 3)),
];

impl Session {
    /// Returns the row of [`COLUMNS`]. A cursor closes if the load succeeds, and otherwise stays for another try.
    pub(super) async fn load(
        &mut self,
        load: &Load,
        parameters: &[Parameter],
        mut context: Context,
    ) -> Result<Vec<Value<'static>>> {
        let started = Instant::now();
        let commits_itself = !self.in_transaction_block() && context.branches.is_empty();
        if commits_itself {
            context.isolation = Isolation::ReadCommitted;
        }
        let context = &context;
        let preparing = async {
            let plan = match &load.source {
                LoadSource::Query(query) => super::plan(query, parameters, context).await?,
                LoadSource::Cursor(name) => {
                    let (query, parameters) =
                        self.unread_cursor(name).map(|cursor| (&cursor.query, &cursor.parameters))?;
                    query.access.renew(context)?;
                    Plan::new(query, parameters, context).await?
                }
            };
            let needs = match load.mode {
                LoadMode::Insert => &[Privilege::Insert][..],
                LoadMode::Replace => &[Privilege::Insert, Privilege::Delete],
            };
            Ok((plan, context.target(&load.target, needs, load.columns.as_deref()).await?))
        };
        let (plan, target) = context.scope.run(preparing).await?;
        let (read, counts) = write::load(load, &target, plan, context).await?;
        if commits_itself {
            context.branches.commit(context).await?;
        }
        if let LoadSource::Cursor(name) = &load.source {
            self.cursors.remove(name);
        }
        let counts = [read, counts.written, counts.replaced].map(|count| Value::Int(count as i64));
        Ok(counts.into_iter().chain([Value::Decimal(started.elapsed().as_millis() as i128)]).collect())
    }
}
