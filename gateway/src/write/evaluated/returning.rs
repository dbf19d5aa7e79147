//! RETURNING, computed from the rows that the target sends back.

use std::ops::ControlFlow;

use fedgate_api::{Error, Format, Parameter, Result, Signature, Spooled, SqlState};
use futures::TryStreamExt;

use super::{part, quoted, refusal};
use crate::context::{Context, Resolved};
use crate::plan::{Plan, expand_formats};
use crate::relay::allowed;
use crate::session::{Outcome, RowStream};
use crate::sql::ast::{self, Expr, SelectItem, SetExpr, TableAlias, TableFactor};
use crate::sql::{self, Change, Query, TableReference, function_name};

pub struct Returning {
    /// It reads the target's mention, whose rows are to be given.
    query: Resolved,
    mention: TableReference,
    parameters: Vec<Parameter>,
    formats: Vec<Format>,
    pub signature: Signature,
}

impl Returning {
    pub async fn new(
        change: &Change<'_>,
        resolved: &Resolved,
        parameters: &[Parameter],
        formats: &[Format],
        context: &Context,
    ) -> Result<Option<Self>> {
        let Some(items) = change.returning else { return Ok(None) };
        let reads_others = || refusal("RETURNING of other columns than the target's");
        if !change.others.is_empty() && items.iter().any(|item| matches!(item, SelectItem::Wildcard(_))) {
            return Err(reads_others());
        }
        let mut tree = Query::parse("SELECT FROM t t", 0)?.tree;
        if let SetExpr::Select(select) = &mut *tree.body
            && let TableFactor::Table { name, alias, .. } = &mut select.from[0].relation
        {
            (*name, select.projection) = (change.table.clone(), items.to_vec());
            *alias = alias
                .take()
                .filter(|_| change.has_alias)
                .map(|alias| TableAlias { name: quoted(&change.alias), ..alias });
        }
        if sql::mentions(&tree).len() > 1 {
            return Err(reads_others());
        }
        let over_rows = |expr: &Expr| match expr {
            Expr::Function(call) if call.over.is_some() => ControlFlow::Break((SqlState::WINDOWING_ERROR, "window")),
            Expr::Function(call) if function_name(&call.name).is_ok_and(|name| allowed::aggregate(&name)) => {
                ControlFlow::Break((SqlState::GROUPING_ERROR, "aggregate"))
            }
            _ => ControlFlow::Continue(()),
        };
        if let ControlFlow::Break((state, kind)) = ast::visit_expressions(&tree, over_rows) {
            return Err(Error::new(state, format!("{kind} functions are not allowed in RETURNING")));
        }
        let (mut query, mention) = (part(resolved, tree)?, TableReference::of(change.table));
        query.given = Some((mention, None));
        let plan = Plan::new(&query, parameters, context).await.map_err(|error| match error.state {
            SqlState::UNDEFINED_TABLE if !change.others.is_empty() => reads_others(),
            _ => error,
        })?;
        let signature = plan.signature(context).await?;
        expand_formats(formats, signature.columns.as_ref().map_or(0, Vec::len))?;
        Ok(Some(Self { query, mention, parameters: parameters.to_vec(), formats: formats.to_vec(), signature }))
    }

    /// All of them are computed now, so that an error in one fails the statement.
    pub async fn rows(mut self, tag: String, returned: Spooled, context: &Context) -> Result<Outcome> {
        let (mut batches, mut spool) = (returned.replay(), context.gateway.sources.spool());
        while let Some(batch) = batches.try_next().await? {
            self.query.given = Some((self.mention, Some(batch)));
            let (_, mut rows) =
                Plan::new(&self.query, &self.parameters, context).await?.rows(&self.formats, context).await?;
            while let Some(rows) = rows.try_next().await? {
                spool.push_rows(rows).await?;
            }
        }
        let rows = spool.replay_rows().await?;
        Ok(Outcome::Rows(RowStream::complete(tag, self.signature.columns.unwrap_or_default(), rows)))
    }
}
