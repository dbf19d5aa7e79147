//! GROUP BY and DISTINCT. Rows are grouped by their keys, and each group shows the value of its first row.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::{Expr, LogicalPlan, ident, lit};
use fedgate_api::types::Type;
use fedgate_api::{Error, Result, SqlState};

use super::select::Clauses;
use super::{Binder, Relation, step};
use crate::engine::ops::Typed;
use crate::engine::ops::keys::Purpose;
use crate::engine::{Planned, to_datafusion};

impl Binder<'_> {
    /// Adds the grouping and HAVING, and rewrites the later clauses to read the groups.
    pub(super) fn group(&mut self, input: LogicalPlan, clauses: &mut Clauses) -> Result<LogicalPlan> {
        let ungrouped = input.schema().clone();
        self.add_dependent_columns(clauses);
        let (mut plan, results) = self.aggregate(input, &clauses.groups, std::mem::take(&mut clauses.aggregates))?;
        let rewrite = |expr: Expr| {
            let rewritten =
                expr.transform_down(|expr| match (clauses.groups.iter().position(|group| group.expr == expr), &expr) {
                    (Some(index), _) => Ok(Transformed::new(results[index].clone(), true, TreeNodeRecursion::Jump)),
                    (None, Expr::Column(column)) if ungrouped.has_column(column) => {
                        let name = column.name.split('#').next().unwrap_or_default();
                        let message = format!(
                            "column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
                        );
                        Err(to_datafusion(Error::new(SqlState::GROUPING_ERROR, message)))
                    }
                    _ => Ok(Transformed::no(expr)),
                });
            rewritten.map(|rewritten| rewritten.data).planned()
        };
        if let Some(having) = clauses.having.take() {
            let having = rewrite(having)?;
            plan = step(plan, |plan| plan.filter(having))?;
        }
        for expr in clauses.outputs.iter_mut().map(|field| &mut field.value.expr).chain(&mut clauses.windows) {
            *expr = rewrite(std::mem::take(expr))?;
        }
        Ok(plan)
    }

    /// Grouping by a table's primary key lets the query use its other columns. Grouping by them too changes no group.
    fn add_dependent_columns(&self, clauses: &mut Clauses) {
        let grouped = |column: &Expr| clauses.groups.iter().any(|group| group.expr == *column);
        let later =
            clauses.outputs.iter().map(|field| &field.value.expr).chain(&clauses.having).chain(&clauses.windows);
        let used: Vec<_> = later.flat_map(Expr::column_refs).collect();
        let columns =
            self.keyed_tables.iter().filter(|(key, _)| key.iter().all(grouped)).flat_map(|(_, columns)| columns);
        let dependent = columns
            .filter(|column| !grouped(column) && column.try_as_col().is_some_and(|column| used.contains(&column)));
        // Passed off as a type that is its own key, since a group has only one value of each.
        let dependent: Vec<_> = dependent.map(|column| Typed::new(column.clone(), Type::Bytea)).collect();
        clauses.groups.extend(dependent);
    }

    /// One row for each distinct row of the fields, with `aggregates` computed beside them.
    pub(super) fn distinct(&mut self, input: Relation, aggregates: Vec<Expr>) -> Result<Relation> {
        let Relation { plan, mut fields } = input;
        let groups: Vec<_> = fields.iter().map(|field| field.value.clone()).collect();
        let (plan, results) = self.aggregate(plan, &groups, aggregates)?;
        fields.iter_mut().zip(results).for_each(|(field, result)| field.value.expr = result);
        Ok(Relation { plan, fields })
    }

    /// Returns the plan, and the column in it that holds each of `groups`.
    fn aggregate(
        &mut self,
        input: LogicalPlan,
        groups: &[Typed],
        mut aggregates: Vec<Expr>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let (mut keys, mut results) = (Vec::new(), Vec::new());
        for group in groups {
            let key = group.clone().key(Purpose::Equality)?.expr;
            results.push(if key != group.expr {
                let name = self.unique("first");
                aggregates.push(first_value(group.expr.clone(), Vec::new()).alias(&name));
                keys.push(key.alias(self.unique("key")));
                ident(name)
            } else if let Expr::Column(_) = key {
                // It keeps its name, by which a correlated subquery may know it.
                if !keys.contains(&key) {
                    keys.push(key.clone());
                }
                key
            } else {
                let name = self.unique("group");
                keys.push(key.alias(&name));
                ident(name)
            });
        }
        if !keys.is_empty() {
            return Ok((step(input, |plan| plan.aggregate(keys, aggregates))?, results));
        }
        // DataFusion wants at least one aggregate. And it would move a filter that reads no column below this node,
        // which gives its one row regardless; a limit stops that. A correlated one is grouped before it runs.
        aggregates.push(count(lit(1_i64)).alias(self.unique("rows")));
        let correlated = !input.all_out_ref_exprs().is_empty();
        let plan = step(input, |plan| plan.aggregate(keys, aggregates))?;
        Ok((if correlated { plan } else { step(plan, |plan| plan.limit(0, Some(1)))? }, results))
    }
}
