//! RETURNING, computed from the rows that the target sends back.

use fedgate_api::{Format, Parameter, Result, Signature, Spooled, SqlState};
use futures::TryStreamExt;

use super::{part, per_row, quoted, refusal};
use crate::context::{Context, Resolved};
use crate::plan::{Plan, expand_formats};
use crate::session::{Outcome, RowStream};
use crate::sql::ast::{SelectItem, SetExpr, TableAlias, TableFactor};
use crate::sql::{self, Change, Query, TableReference};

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
        items.iter().try_for_each(|item| per_row::check(item, "RETURNING"))?;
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
